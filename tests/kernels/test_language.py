"""Each construct of a PrimFunc runs, and what cannot run is named with its line."""

import numpy as np
import pytest
from kernel_scripts import function, kernel, random, source

import tvmscript
from tvmscript import nodes as ir
from tvmscript.backend.kernels import Kernel, compile_kernels
from tvmscript.backend.llvm.target import Effort
from tvmscript.backend.llvm.unit import Unit
from tvmscript.backend.passes import finalize
from tvmscript.errors import RunError, ScriptError

CALLS = """
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def factorial(n: T.int64) -> T.int64:
        if n <= 1:
            return T.int64(1)
        return n * Module.factorial(n - 1)

    @T.prim_func(s_tir=True)
    def shift(X: T.Buffer((64,), "int64"), Y: T.Buffer((64,), "int64")):
        for i in range(63):
            Y[i + 1] = X[i] + 1

    @T.prim_func(s_tir=True)
    def fill(p: T.handle("int64"), count: T.int32):
        P = T.decl_buffer((count,), "int64", data=p)
        for i in range(count):
            P[i] = Module.factorial(T.Cast("int64", i))

    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((64,), "int64"), count: T.int32):
        Module.shift(A.data, A.data)
        Module.fill(T.address_of(A[60]), count)
"""
WINDOWS = """
for i, j in T.grid(2, 2):
    with T.sblock("tile"):
        vi, vj = T.axis.remap("SS", [i, j])
        W = T.match_buffer(A[1, vi * 4 : vi * 4 + 4, vj * 4 : vj * 4 + 4], (4, 4), "int32")
        for x in range(count):
            W[x, x] = vi * 2 + vj + 1
"""


def test_while_break_continue_and_steps():
    body = """
    for i in range(1, 20, 3):
        if i == 4:
            continue
        if i > 14:
            break
        Y[i] = 0
        while Y[i] * Y[i] < i:
            Y[i] = Y[i] + 1
    """
    output = np.full(20, -1, "int32")
    kernel("Y: i32[20]", body)(output)
    assert {i: x for i, x in enumerate(output) if x >= 0} == {1: 1, 7: 3, 10: 4, 13: 4}


@pytest.mark.parametrize(("dtype", "value"), [("float32", 0.5), ("uint64", 2**64 - 1), ("int8", -3), ("bool", True)])
def test_numbers_go_in_and_out(dtype, value):
    result = kernel(f"x: T.{dtype}", "return x", result=f" -> T.{dtype}")(value)
    assert (result, type(result)) == (value, type(value))


def test_vectors():
    body = """
    V[0] = A[T.Ramp(0, 2, 4)] * T.Broadcast(T.float32(2), 4)
    V[1] = T.Shuffle([A[0:4], V[0]], [7, 0, 5, 1])
    A[T.Ramp(7, -1, 4)] = T.exp(V[1] * T.Broadcast(T.float32(0), 4)) + T.Cast("float32x4", T.Ramp(0, 1, 4))
    """
    a, v = np.arange(8, dtype="float32"), np.zeros((2, 4), "float32")
    kernel("A: f32[8], V: float32x4[2]", body)(a, v)
    assert (v.tolist(), a.tolist()) == ([[0, 4, 8, 12], [12, 0, 4, 1]], [0, 1, 2, 3, 4, 3, 2, 1])


def test_scalable_vectors_and_masks():
    body = """
    for i in range(T.ceildiv(10, 4 * T.vscale())):
        at: T.let[T.int32] = i * 4 * T.vscale()
        mask = T.meta_var(T.get_active_lane_mask("boolxvscalex4", at, 10))
        lanes = T.meta_var(T.Ramp(at, 1, 4 * T.vscale()))
        T.masked_store(A, T.Cast("float32xvscalex4", lanes), lanes, mask)
    """
    kernel("A: f32[10]", body)(array := np.zeros(10, "float32"))
    assert array.tolist() == list(range(10))


def test_matched_buffers_are_windows_with_their_own_bounds():
    run, array = kernel("A: i32[2, 16, 16], count: T.int32", WINDOWS), np.zeros((2, 16, 16), "int32")
    run(array, 4)
    assert (array[1, :8, :8] == np.kron([[1, 2], [3, 4]], np.eye(4))).all() and array.sum() == 40
    with pytest.raises(RunError, match="index 4 is out of range for an axis of `W` with extent 4"):
        run(array, 5)


def test_views_share_memory_and_stay_inside_it():
    body = 'V = T.decl_buffer((100,), "uint8", data=A.data, elem_offset=4)\nV[at] = T.uint8(9)'
    run, array = kernel("A: i32[2], at: T.int32", body), np.zeros(2, "int32")
    run(array, 1)
    assert array.view("uint8").tolist() == [0, 0, 0, 0, 0, 9, 0, 0]
    with pytest.raises(RunError, match=r"index \[4\] of `V` lies outside the memory of `A`"):
        run(array, 4)


def test_declared_strides_take_an_array_as_it_is():
    body = """
    A = T.match_buffer(a, (4, 40), "float32", strides=(s, t))
    for i, j in T.grid(4, 40):
        A[i, j] = s * 1000 + t
    """
    array = np.zeros((8, 120), "float32")
    kernel("a: T.handle", body, "st")(array[::2, ::3])
    assert (array[::2, ::3] == 240_003).all() and np.count_nonzero(array) == 160


def test_sizes_are_found_from_derived_extents():
    run = kernel("A: i32[2 * n + 1]", "A[0] = n", "n")
    run(array := np.zeros(9, "int32"))
    assert array[0] == 4
    with pytest.raises(RunError, match=r"must have shape .* = \(7,\), got \(8,\)"):
        run(np.zeros(8, "int32"))


def test_an_empty_reduction_gives_its_init_and_new_memory_is_zero():
    body = """
    Fresh = T.sblock_alloc_buffer((5000,))
    for i, k in T.grid(3, n):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Y[vi] = Fresh[vi] + 5.0
            Y[vi] = Y[vi] + X[vi, vk]
    """
    kernel("X: f32[3, n], Y: f32[3]", body, "n")(np.zeros((3, 0), "float32"), output := np.ones(3, "float32"))
    assert output.tolist() == [5, 5, 5]


def test_calls_between_functions():
    kernels = compile_kernels(tvmscript.parse(CALLS), ["main", "factorial"])
    kernels["main"](array := np.zeros(64, "int64"), 4)
    assert array.tolist() == [*range(60), 1, 1, 2, 6]
    assert kernels["factorial"](20) == 2432902008176640000
    with pytest.raises(RunError, match="outside the memory"):
        kernels["main"](array, 5)
    with pytest.raises(RunError, match="nested more than 1000 deep"):
        kernels["factorial"](10**9)


def test_packed_functions_get_views_and_may_raise():
    def scale(array, factor, label):
        array *= factor
        return len(label) // int(factor)

    parsed = function("A: f32[4], x: T.float32", 'A[0] = T.Cast("float32", T.call_packed("scale", A, x, "sixsix"))')
    Kernel(parsed, packed={"scale": scale}.get)(array := np.ones(4, "float32"), 2.0)
    assert array.tolist() == [3, 2, 2, 2]
    with pytest.raises(ZeroDivisionError):
        Kernel(parsed, packed={"scale": scale}.get)(array, 0.0)
    with pytest.raises(RunError, match="no packed function `scale`"):
        Kernel(parsed)(array, 1.0)


def test_equal_kernels_share_code_but_not_messages():
    first, second = [function(f"{name}: i32[4], at: T.int32", "\n" * 2 + f"{name}[at] = 1") for name in "AB"]
    kernels = compile_kernels(ir.IRModule({"first": first, "second": second}), ["first", "second"])
    assert len(kernels["first"]._code.addresses) == 1
    with pytest.raises(RunError, match="`B` with shape"):
        kernels["second"](np.zeros(4, "int32"), 4)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("T.masked_store(A.data)", "T.masked_store"),
        ("T.evaluate(T.ptx.mma(A.data))", "T.ptx.mma"),
        ('A[0] = T.call_extern("int32", "system", "ls")', "system"),
        ('A[0] = T.call_llvm_intrin("int32", "llvm.x86.rdtsc")', "llvm.x86.rdtsc"),
    ],
)
def test_what_cannot_run_is_named_with_its_line(line, name):
    with pytest.raises(ScriptError, match=f":5:5: error: .*`{name}`"):
        kernel("A: i32[4]", f"A[1] = 0\n{line}")


def test_finalised_functions_print_read_back_and_run():
    product = """
    for i, j, k in T.grid(70, n, 300):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vj, vk]
    """
    functions = {
        "product": function("A: f32[70, 300], B: f32[n, 300], C: f32[70, n]", product, "n"),
        "windows": function("A: i32[2, 16, 16], count: T.int32", WINDOWS),
    }
    final = finalize(ir.IRModule({name: each.replace(attrs=None) for name, each in functions.items()}))
    tvmscript.assert_structural_equal(finalize(final), final)
    reread = tvmscript.parse(final.script())
    tvmscript.assert_structural_equal(reread, final)
    a, b, c = random(70, 300), random(90, 300), np.zeros((70, 90), "float32")
    Kernel(reread["product"])(a, b, c)
    np.testing.assert_allclose(c, a @ b.T, atol=1e-4)


def test_a_sum_of_ten_thousand_terms():
    kernel("X: f32[2]", "X[1] = " + " + ".join(["X[0]"] * 10_000))(array := np.ones(2, "float32"))
    assert array[1] == 10_000


def test_a_thousand_levels_of_nesting():
    headers = [f"for i{level} in range(n):" if level % 2 else f"if X[0] < {level + 1}:" for level in range(1000)]
    body = "\n".join(" " * level + line for level, line in enumerate([*headers, "X[1] = 7 + i999"]))
    kernel("X: i32[2], n: T.int32", body)(array := np.zeros(2, "int32"), 1)
    assert array[1] == 7


@pytest.mark.parametrize(("count", "expected"), [(10, Effort(True, True)), (400, Effort(True, False))])
def test_only_a_small_function_gets_the_slow_loop_passes(count, expected):
    loops = [f"for i in range(99):\n    X[(i * 7 + {at}) % 64] += X[i * 3 % 64]" for at in range(count)]
    unit = Unit(None)
    unit.function(function("X: i32[64]", "\n".join(loops)))
    assert unit.effort == expected


def test_five_thousand_bindings():
    lines = [f"x{i + 1}: T.let[T.int32] = x{i} % 1000 + x{i} // 7 + 1" for i in range(5000)]
    run = Kernel(tvmscript.parse(source("x0: T.int32", "\n".join([*lines, "return x5000"]), result=" -> T.int32")))
    expected = 5
    for _ in lines:
        expected = expected % 1000 + expected // 7 + 1
    assert run(5) == expected
