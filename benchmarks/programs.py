"""Generated scripts of any size, in the spelling of TVM 0.27. Each function takes the size."""

import random

KERNEL = '@T.prim_func(s_tir=True)\ndef main(A: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32")):\n'

SMALL_KERNEL = """\
@T.prim_func(s_tir=True)
def matmul(A: T.Buffer((128, 128), "float32"), B: T.Buffer((128, 128), "float32"), C: T.Buffer((128, 128), "float32")):
    T.func_attr({"tirx.noalias": True})
    for i, j, k in T.grid(128, 128, 128):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = T.float32(0.0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
"""


def long_sum(terms: int) -> str:
    return KERNEL + "    B[0] = " + " + ".join(f"A[{term % 64}]" for term in range(terms)) + "\n"


def nested_statements(depth: int) -> str:
    headers = [f"for i{level} in range(1):" if level % 2 else "if A[0] >= 0:" for level in range(depth)]
    return KERNEL + "".join(f"{' ' * (4 + level)}{line}\n" for level, line in enumerate([*headers, "B[0] = A[1]"]))


def nested_brackets(depth: int) -> str:
    return KERNEL + f"    B[0] = {'A[1] - (' * depth}A[0]{')' * depth}\n"


def sequential_bindings(count: int) -> str:
    lines = [f"    x{at + 1}: T.let[T.int32] = x{at} + A[{at % 64}]\n" for at in range(count)]
    return f"{KERNEL}    x0: T.let[T.int32] = A[0]\n{''.join(lines)}    B[0] = x{count}\n"


def relax_bindings(count: int) -> str:
    tensor = 'R.Tensor((8, 8), dtype="float32")'
    pick, lines = random.Random(0), []
    for at in range(count):
        operator = pick.choice(["add", "multiply", "matmul"])
        lines.append(f"    x{at + 1}: {tensor} = R.{operator}(x{at}, x{pick.randint(max(0, at - 9), at)})\n")
    return f"@R.function\ndef main(x0: {tensor}):\n{''.join(lines)}    return x{count}\n"


def varied_statements(count: int) -> str:
    """TensorIR in which hardly a line or an access repeats."""
    pick = random.Random(0)

    def access(at: int) -> str:
        return f"{pick.choice('AB')}[(i{at} * {pick.randint(2, 999)} + {pick.randint(1, 999)}) % 64]"

    loops = [
        f"    for i{at} in range({pick.randint(2, 99)}):\n"
        f"        {access(at)} = T.max({access(at)} * {pick.randint(2, 999)}, {access(at)} - {pick.randint(1, 999)})\n"
        for at in range(count)
    ]
    return KERNEL + "".join(loops)


def many_functions(count: int) -> str:
    kernels = [SMALL_KERNEL.replace("128", str(8 + at)).replace("matmul", f"matmul{at}") for at in range(count)]
    return "@I.ir_module\nclass Module:\n" + "".join(f"    {line}\n" for line in "".join(kernels).splitlines())


def large_constant(elements: int) -> str:
    import numpy as np

    import tvmscript
    from tvmscript import nodes as ir
    from tvmscript.nodes.tensors import from_array

    weights = from_array(np.random.default_rng(0).standard_normal(elements, "float32"))
    function = tvmscript.parse('@R.function\ndef main():\n    return R.const(1.0, "float32")')
    return function.replace(body=ir.SeqExpr((), weights), ret=weights.ty).script()
