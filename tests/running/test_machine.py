import re
import textwrap
from pathlib import Path

import kernel_scripts
import ml_dtypes
import numpy as np
import pytest

import tvmscript
from tvmscript import RunError, ScriptError
from tvmscript import nodes as ir
from tvmscript.backend import Pipeline, dlpack, register_packed
from tvmscript.backend.abi import DLTensor
from tvmscript.backend.relax import machine

CASES = Path(__file__).parents[1] / "cases"
VECTOR = 'R.Tensor(("n",), "float32")'
INCREMENT = """
@T.prim_func(s_tir=True)
def increment(X: T.Buffer((4,), "float32")):
    for i in range(4):
        X[i] = X[i] + T.float32(1)
"""


def module(*functions):
    return tvmscript.parse("@I.ir_module\nclass Module:" + textwrap.indent("".join(functions), "    "))


def function(params, *lines, name="main", pure=True, returns=""):
    body = "".join(f"    {line}\n" for line in lines)
    return f"\n@R.function(pure={pure})\ndef {name}({params}){returns and ' -> ' + returns}:\n{body}"


def main_of(*functions, **options):
    return tvmscript.compile(module(*functions), **options)["main"]


def floats(*values):
    return np.array(values, "float32")


def kernels_in(node):
    return [name for name, f in Pipeline()(node, "legalize").functions.items() if isinstance(f, ir.PrimFunc)]


@pytest.mark.parametrize(
    ("case", "arguments", "expected"),
    [
        ("match_cast_in_if", (True, [1, 2]), [1, 2]),
        ("match_cast_in_if", (False, [1, 2]), [2, 4]),
        ("metadata_tensor", ([1, 1, 1],), [1.5, -1.0, 9.0]),
        ("symbolic_shape", ([1, 2], [3]), [1, 2, 3]),
    ],
)
def test_cases(case, arguments, expected):
    (script,) = tvmscript.parse_file(CASES / f"{case}.py").values()
    assert tvmscript.compile(script)["main"](*arguments).tolist() == expected


def test_one_compilation_serves_every_size():
    main = main_of(function('x: R.Tensor(("n * 2",), "float32"), s: R.Shape(["n"])', "return (R.exp(x), s)"))
    for n in (0, 1, 37):
        result, shape = main(np.ones(2 * n, "float32"), (n,))
        np.testing.assert_allclose(result, np.full(2 * n, np.e), rtol=1e-6)
        assert shape == (n,)


def test_unknown_shapes_ranks_and_dtypes_are_specialised():
    main = main_of(function("x: R.Tensor, y: R.Tensor", "return R.sum(R.add(x, y), axis=[0])"))
    for shapes, dtype in [((3, 3), "int8"), (((2, 1), (4,)), "float64"), ((5, 1), ml_dtypes.bfloat16)]:
        x, y = (np.ones(shape, dtype) for shape in shapes)
        assert main(x, y).dtype == dtype
        np.testing.assert_array_equal(main(x, y), (x + y).sum(0))
    with pytest.raises(RunError, match=r"<script>:5:\d+: error: R.add: .*do not broadcast"):
        main(floats(1, 2), floats(1, 2, 3))


def test_varying_shapes_soon_share_a_kernel(monkeypatch):
    built, build = [], machine.legalize
    monkeypatch.setattr(machine, "legalize", lambda node: built.append(node) or build(node))
    main = main_of(function('x: R.Tensor("int32", ndim=2), y: R.Tensor("int32", ndim=1)', "return x * y"))
    for n in range(3, 20):
        x, y = np.ones((2, n), "int32"), np.arange(n, dtype="int32")
        np.testing.assert_array_equal(main(x, y), x * y)
    assert len(built) == 3
    with pytest.raises(RunError, match="do not broadcast"):
        main(x, y[1:])


def test_a_size_that_depends_on_data():
    lines = "m = T.int64()", 'u = R.match_cast(R.unique(x), R.Tensor((m,), "float32"))', "return (u + u, R.shape([m]))"
    doubled, shape = main_of(function(f"x: {VECTOR}", *lines))(floats(3, 1, 3))
    assert (doubled.tolist(), shape) == ([2, 6], (2,))


def test_a_failed_match_cast_has_its_line():
    main = main_of(function("x: R.Any", 'y = R.match_cast(x, R.Tensor((2,), "float32"))', "return y"))
    with pytest.raises(RunError, match=r"(?s)<script>:5:.*\(2,\).*got float32 \(3,\).*R.match_cast"):
        main(floats(1, 2, 3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((floats(1),), r"takes 3 arguments \(x, y, k\), got 1"),
        ((np.ones(1), floats(1), 0), r'`x` must be R.Tensor\(\(n,\), dtype="float32"\), got float64 \(1,\)'),
        ((floats(1), floats(1, 2), 0), r"`y` must be .*here of shape \(1,\), got float32 \(2,\)"),
        ((floats([1]), floats(1), 0), r"`x` must be .*got float32 \(1, 1\)"),
        ((None, floats(1), 0), "`x` must be .*got None"),
        ((floats(1), floats(1), 1.5), "`k` must be T.int8, got 1.5"),
        ((floats(1), floats(1), 128), "`k` must be T.int8, got 128"),
    ],
)
def test_arguments_are_checked(arguments, message):
    with pytest.raises(RunError, match=message):
        main_of(function(f"x: {VECTOR}, y: {VECTOR}, k: T.int8", "return x"))(*arguments)


def test_arrays_in_any_layout():
    main = main_of(function(f"x: {VECTOR}", "return x + x"))
    read_only = np.broadcast_to(np.float32(1), (3,))
    for x in (np.arange(6, dtype="float32")[::-2], read_only, np.arange(3, dtype=">f4"), [1, 2.5]):
        np.testing.assert_array_equal(main(x), np.multiply(x, 2))


def test_dlpack_arguments_are_not_copied():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = floats(1, 2, 3, 4)
    call = 'R.call_tir_inplace(Module.increment, (x,), [0], R.Tensor((4,), "float32"))'
    result = main_of(INCREMENT, function('x: R.Tensor((4,), "float32")', f"return {call}"))(Foreign(x))
    assert x.tolist() == result.tolist() == [2, 3, 4, 5]


def test_bfloat16_through_dlpack():
    class Foreign:
        def __dlpack__(self, **options):
            capsule = x.view("uint16").__dlpack__()
            DLTensor.from_address(dlpack._capsule_pointer(capsule, b"dltensor")).dtype += 3
            return capsule

    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    assert np.shares_memory(dlpack.from_dlpack(Foreign()), x)
    assert main_of(function('x: R.Tensor((2,), "bfloat16")', "return x + x"))(Foreign()).tolist() == [3, -4]
    assert kernel_scripts.kernel("X: bfloat16[2]", "return X[1]", result=" -> T.bfloat16")(Foreign()) == -2


def test_results_share_no_memory():
    main = main_of(function('x: R.Tensor((2,), "float32")', "return (R.reshape(x, (2, 1)), R.const([1, 2]), x + x)"))
    x = floats(1, 2)
    for array in main(x):
        array[...] = 0
    assert [array.ravel().tolist() for array in main(x)] == [[1, 2], [1, 2], [2, 4]]


def test_a_large_result_is_reused_only_after_its_last_view_is_gone():
    main = main_of(function(f"x: {VECTOR}", "return x + x"))
    x = np.ones(2**18, "float32")
    whole, view, exported = main(x), main(x + 1)[:2], np.from_dlpack(main(x + 2))
    address = main(x + 3).ctypes.data
    assert main(x + 4).ctypes.data == address
    assert (whole[0], view[0], exported[0]) == (2, 4, 6)


def test_overwriting_a_tensor_leaves_what_was_computed_from_it():
    main = main_of(
        INCREMENT,
        function(
            'x: R.Tensor((4,), "float32")',
            "square = R.reshape(x, (2, 2))",
            "negated = R.negative(x)",
            "Module.increment(x)",
            "return (square, R.abs(negated), x)",
            pure=False,
        ),
    )
    assert [a.ravel().tolist() for a in main(floats(1, 2, 3, 4))] == [[1, 2, 3, 4], [1, 2, 3, 4], [2, 3, 4, 5]]


def test_what_a_kernel_leaves_unwritten_is_zero():
    kernel = '\n@T.prim_func(s_tir=True)\ndef first(Y: T.Buffer((64,), "int32")):\n    Y[0] = 7\n'
    main = main_of(kernel, function("", 'return R.call_tir(Module.first, (), R.Tensor((64,), "int32"))'))
    main()[:] = 1
    assert main().tolist() == [7] + [0] * 63


def test_a_reduction_that_reads_ahead_in_its_output_finds_zeros():
    ahead = """
@T.prim_func(s_tir=True)
def ahead(Y: T.Buffer((64,), "int32")):
    for i, k in T.grid(64, 2):
        with T.sblock("Y"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Y[vi] = 1
            Y[vi] = Y[vi] + Y[63]
"""
    main = main_of(ahead, function("", 'return R.call_tir(Module.ahead, (), R.Tensor((64,), "int32"))'))
    main()[:] = 9
    assert main().tolist() == [1] * 63 + [4]


def test_equal_kernels_fail_in_their_own_words():
    text = '\n@T.prim_func(private=True)\ndef {0}({0}_: T.Buffer((4,), "int32"), i: T.int32):\n    {0}_[i] = 0\n'
    program = tvmscript.compile(module(text.format("a"), text.format("b")))
    for name in program:
        with pytest.raises(RunError, match=f"out of range for `{name}_`"):
            program[name](np.zeros(4, "int32"), 4)


def test_deep_recursion_with_scalars():
    lines = ["if n <= 0:", "    r = total", "else:", "    r = Module.main(n - 1, total + n)", "return r"]
    main = main_of(function("n: T.int64, total: T.int64", *lines, returns="T.int64"))
    assert main(50_000, 0) == sum(range(50_001))


def test_endless_recursion_is_an_error():
    lines = "again = R.make_closure(Module.main, ())", "return R.invoke_pure_closure(again, (n,), ty_args=T.int64)"
    with pytest.raises(RunError, match="nest too deeply"):
        main_of(function("n: T.int64", *lines, returns="T.int64"))(0)


def test_local_functions_capture_and_recurse():
    scalar = 'R.Tensor((), "int32")'
    main = main_of(
        function(
            f"base: {scalar}, count: {scalar}",
            "@R.function",
            f"def power(k: {scalar}) -> {scalar}:",
            "    if R.equal(k, R.const(0)):",
            "        r = R.const(1)",
            "    else:",
            "        r = base * power(k - R.const(1))",
            "    return r",
            "return (power(count), power)",
        )
    )
    result, power = main(3, 4)
    assert (result, power(2)) == (81, 9)


def test_scalars_mean_what_they_do_in_kernels():
    main = main_of(function("a: T.int8, b: T.float32, c: T.int64", "d = c * c", "return (a + a, T.sqrt(b), d)"))
    assert main(100, 2, 2**32 + 1) == (-56, float(np.sqrt(np.float32(2))), 2**33 + 1)


def test_packed_functions():
    main = main_of(
        function(
            f"x: {VECTOR}",
            "n = T.int64()",
            'y = R.call_dps_packed("test.fill", (x,), R.Tensor((n,), "float32"))',
            'return R.call_pure_packed("test.late", y, R.str("key"), ty_args=R.Tensor((n,), "float32"))',
        ),
        packed={"test.fill": lambda x, out: np.negative(x, out=out)},
    )
    with pytest.raises(RunError, match="<script>:7:.*no packed function 'test.late'"):
        main(floats(1))
    register_packed("test.late")(lambda y, key: y * len(key))
    assert main(floats(1, 2)).tolist() == [-3, -6]
    register_packed("test.late", lambda y, key: y[1:])
    with pytest.raises(RunError, match=r"the result of test.late must be .*got float32 \(1,\)"):
        main(floats(1, 2))
    register_packed("test.late", lambda y, key: 1 / 0)
    with pytest.raises(RunError, match="<script>:7:") as caught:
        main(floats(1))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_print_and_assert(capsys):
    lines = 'R.print(x, R.shape_of(x), format="{1} {0} {0.real} \\x1b")', 'R.assert_op(ok, [x], "bad {}")', "return x"
    main = main_of(function(f"x: {VECTOR}, ok: T.bool", *lines, pure=False))
    main(floats(1), True)
    assert capsys.readouterr().out == "(1) [1.] {0.real} \\x1b\n"
    with pytest.raises(RunError, match=r"<script>:6:.*assertion failed: bad \[1.\]"):
        main(floats(1), False)


def test_views_and_storage_share_memory():
    main = main_of(
        INCREMENT,
        function(
            "offset: T.int64",
            'storage = R.memory.alloc_storage(R.shape([32]), 0, "global", "float32")',
            'whole = R.memory.alloc_tensor(storage, 0, R.shape([8]), "float32")',
            "part = R.memory.view(whole, (4,), relative_byte_offset=offset)",
            "Module.increment(part)",
            "R.memory.kill_tensor(part)",
            "return whole",
            pure=False,
        ),
    )
    assert main(8).tolist() == [0, 0, 1, 1, 1, 1, 0, 0]
    with pytest.raises(RunError, match="R.memory.view: .* at byte 20 does not fit in 32 bytes"):
        main(20)


def test_builtins_of_lowered_modules():
    main = main_of(
        function(
            "x: R.Any",
            'heap = R.call_builtin_with_ctx("vm.builtin.alloc_shape_heap", (1,), ty_args=R.Tensor("int64", ndim=1))',
            'R.call_packed("vm.builtin.check_tensor_info", x, 2, R.dtype("float32"), R.str("x"), ty_args=R.Tuple)',
            'R.call_packed("vm.builtin.match_shape", x, heap, 2, 1, 0, 0, 2, R.str("x"), ty_args=R.Tuple)',
            'shape = R.call_packed("vm.builtin.make_shape", heap, 2, 0, 2, 1, 0, ty_args=R.Shape(ndim=2))',
            'return R.call_packed("vm.builtin.reshape", x, shape, ty_args=R.Tensor)',
            pure=False,
        )
    )
    assert main(np.ones((3, 2), "float32")).shape == (2, 3)
    with pytest.raises(RunError, match="x: expected 2, got 3"):
        main(np.ones((3, 3), "float32"))


def test_a_cache_does_not_change_earlier_results():
    create = 'R.call_packed("vm.builtin.attention_kv_cache_create", x, R.shape([1]), 0, ty_args=R.Any)'
    update = 'same = R.call_packed("vm.builtin.attention_kv_cache_update", cache, x, ty_args=R.Any)'
    view = 'return R.call_packed("vm.builtin.attention_kv_cache_view", same, ty_args=R.Tensor)'
    program = tvmscript.compile(
        module(
            function(f"x: {VECTOR}", f"return {create}", name="create", pure=False),
            function(f"cache: R.Any, x: {VECTOR}", update, view, pure=False),
        )
    )
    cache = program["create"](floats(0))
    first, second = program["main"](cache, floats(1, 2)), program["main"](cache, floats(3, 4))
    assert (first.tolist(), second.tolist()) == ([1, 2], [3, 4])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("R.ccl.allreduce(x)", "R.ccl.allreduce cannot run"),
        ('metadata["relax.expr.Constant"][0]', "leaves out the value of metadata"),
    ],
)
def test_what_cannot_run_spoils_no_other_function(value, message):
    broken = function(f"x: {VECTOR}", f"y: {VECTOR} = {value}", "return y", name="broken")
    program = tvmscript.compile(module(broken, function(f"x: {VECTOR}", "return x")))
    assert program["main"](floats(1)) == 1
    with pytest.raises(ScriptError, match=f"<script>:5:.*{message}"):
        program["broken"]


def test_chains_fuse_and_equal_kernels_are_shared():
    lines = ["a = R.sum(R.abs(x - y), axis=[0])", "b = R.sum(R.abs(y - x), axis=[0])", "return (a, b)"]
    node = module(function(f"x: {VECTOR}, y: {VECTOR}", *lines))
    assert kernels_in(node) == ["subtract_abs_sum"]
    assert tvmscript.compile(node)["main"](floats(1, 5), floats(2, 3)) == (3, 3)


def test_what_is_read_many_times_is_computed_once():
    node = module(function(f'x: {VECTOR}, y: R.Tensor((8, "n"), "float32")', "return R.exp(x) + y"))
    assert kernels_in(node) == ["exp", "add"]


def test_fusion_keeps_the_rounding_of_each_step():
    x = np.linspace(0.1, 900, 50, dtype="float16")
    main = main_of(function('x: R.Tensor((50,), "float16")', 'return R.astype(x * x / x, "float32")'))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(main(x), (x * x / x).astype("float32"))


@pytest.mark.parametrize("columns", [5, 40_000])
def test_products_read_permuted_operands_in_place(columns):
    lines = "t = R.permute_dims(R.permute_dims(x, [1, 0, 2]), [0, 2, 1])", "return R.matmul(t, R.permute_dims(w))"
    node = module(function(f'x: R.Tensor((2, 3, 4), "float64"), w: R.Tensor(({columns}, 2), "float64")', *lines))
    x, w = np.arange(24.0).reshape(2, 3, 4), np.arange(2.0 * columns).reshape(columns, 2)
    assert ("permute_dims" not in Pipeline()(node, "dispatch").script()) == (columns > 5)
    np.testing.assert_array_equal(tvmscript.compile(node)["main"](x, w), x.transpose(1, 2, 0) @ w.T)


LAYERS = function(
    'x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 4), "float32"), flag: T.bool',
    "with R.dataflow():",
    "    parts = R.split(R.nn.relu(R.matmul(x, R.permute_dims(w))), 2, axis=1)",
    "    y = R.concat(parts, axis=0)",
    "    R.output(y)",
    "if flag:",
    "    z = R.nn.softmax(y)",
    "else:",
    "    z = y * R.const(2.0)",
    "return z",
)


@pytest.mark.parametrize("stage", Pipeline())
def test_each_stage_prints_reads_back_and_runs(stage):
    node, arguments = module(LAYERS), (np.ones((3, 4), "float32"), np.eye(4, dtype="float32"), True)
    lowered = Pipeline()(node, until=stage)
    again = tvmscript.parse(lowered.script())
    tvmscript.assert_structural_equal(lowered, again)
    without = Pipeline()
    del without[stage]
    for program in (tvmscript.compile(again), tvmscript.compile(node, pipeline=without)):
        np.testing.assert_array_equal(program["main"](*arguments), np.full((6, 2), 0.5))


def test_a_stage_can_be_added():
    def subtract_instead(node):
        return ir.rewrite(node, lambda item: item.replace(op="subtract") if getattr(item, "op", "") == "add" else None)

    pipeline = Pipeline()
    pipeline.insert(subtract_instead, before="legalize")
    assert list(pipeline)[:3] == ["dispatch", "subtract_instead", "legalize"]
    assert main_of(function(f"x: {VECTOR}", "return x + x"), pipeline=pipeline)(floats(5)) == 0
    pipeline["dispatch"] = lambda node: None
    with pytest.raises(TypeError, match="'dispatch' returned NoneType"):
        pipeline(module(LAYERS))


@pytest.mark.parametrize(
    ("call", "got"), [("R.squeeze(x, 0)", "(3, 4)"), ("R.topk(x, 5, 0)", "(3, 4)"), ("R.split(x, 5)", "(0, 4)")]
)
def test_a_library_result_must_have_its_inferred_shape(call, got):
    main = main_of(function('x: R.Tensor(("n", 4), "float32")', f"y = {call}", "return y"))
    with pytest.raises(RunError, match=rf"(?s):5:9: error: R\.\w+: the result must be .*got float32 {re.escape(got)}"):
        main(np.ones((3, 4), "float32"))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["z = R.exp(y)"], np.exp),
        (["z = R.nn.pad(y, [1, 1])"], lambda y: np.pad(y, 1)),
        (["pair = (y, y + y)", "z = R.negative(R.concat(pair))"], lambda y: -np.concatenate([y, y + y])),
        (["z = R.matmul(y, y)"], lambda y: y @ y),
        (["if R.const(True):", "    w = R.exp(y)", "else:", "    w = y", "z = R.negative(w)"], lambda y: -np.exp(y)),
    ],
)
def test_a_slice_of_a_short_tensor_is_empty(lines, expected):
    script = module(function(f"x: {VECTOR}", "y = R.strided_slice(x, [0], [2], [-2])", *lines, "return z"))
    dispatched = Pipeline()(script, "dispatch")
    tvmscript.assert_structural_equal(tvmscript.parse(dispatched.script()), dispatched)
    main = tvmscript.compile(script)["main"]
    for size in range(7):
        x = np.arange(size, dtype="float32")
        np.testing.assert_allclose(main(x), expected(x[2:-2]), rtol=1e-6, strict=True)


TRIM = "return R.strided_slice(v, [0], [2], [-2])"
TRIMMED = 'R.Tensor(("T.max(n - 2, 0) - T.min(2, n)",), "float32")'


def local(definition):
    return definition.strip().splitlines()


def recursive(callee):
    return function(
        f'v: {VECTOR}, again: R.Tensor((), "bool")',
        *("if again:", f"    w = {callee}(v, R.const(False))", "else:", TRIM.replace("return", "    w ="), "return w"),
        name="trim",
        returns=TRIMMED,
    )


@pytest.mark.parametrize(
    ("callee", "lines"),
    [
        (function(f"v: {VECTOR}", TRIM, name="trim"), ["y = Module.trim(x)"]),
        (function(f"v: {VECTOR}", TRIM, name="trim", returns=TRIMMED), ["f = Module.trim", "y = f(x)"]),
        (
            function(f"v: {VECTOR}", "return R.abs(v)", name="same"),
            ["v = x", TRIM.replace("return", "w ="), "y = Module.same(w)"],
        ),
        (recursive("Module.trim"), ["y = Module.trim(x, R.const(True))"]),
        ("", [*local(function(f"v: {VECTOR}", TRIM, name="trim")), "y = trim(x)"]),
        ("", [*local(recursive("trim")), "y = trim(x, R.const(True))"]),
    ],
)
def test_an_empty_slice_passes_between_functions(callee, lines):
    main = main_of(callee, function(f"x: {VECTOR}", *lines, "return R.exp(y)"))
    for size in range(7):
        x = np.arange(size, dtype="float32")
        np.testing.assert_allclose(main(x), np.exp(x[2:-2]), rtol=1e-6, strict=True)


def test_a_result_annotated_with_other_extents_is_not_fused():
    params = 'x: R.Tensor(("n", "m"), "float32"), v: R.Tensor((3,), "float32")'
    main = main_of(function(params, 'y: R.Tensor((2, 3), "float32") = R.negative(x)', "return R.matmul(y, v)"))
    assert main(np.ones((2, 3), "float32"), floats(1, 2, 3)).tolist() == [-6, -6]


@pytest.mark.parametrize(("axis", "kernels"), [(0, ["exp"]), (1, ["strided_slice_exp"])])
def test_a_slice_is_a_view_if_it_is_one_run_and_else_is_fused(axis, kernels):
    script = function('x: R.Tensor((99, 99), "float32")', f"return R.exp(R.strided_slice(x, [{axis}], [1], [-1]))")
    assert kernels_in(module(script)) == kernels
    x = kernel_scripts.random(99, 99)
    np.testing.assert_allclose(main_of(script)(x), np.exp(x.take(range(1, 98), axis)), rtol=1e-6)


@pytest.mark.parametrize("keepdims", [False, True])
def test_a_reduction_writes_straight_into_its_result(keepdims):
    script = module(function('x: R.Tensor((5, 3), "float32")', f"return R.max(x, [1], {keepdims})"))
    blocks = [item.name for item in ir.walk(Pipeline()(script, "legalize")["max"]) if isinstance(item, ir.Block)]
    assert blocks == ["root", "max"]


def test_an_empty_tensor_with_a_symbolic_extent_can_be_flattened():
    assert main_of(function('x: R.Tensor(("n", 0), "float32")', "return R.cumsum(x)"))(np.ones((3, 0), "f")).size == 0
