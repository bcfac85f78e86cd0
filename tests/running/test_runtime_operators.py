import numpy as np
import pytest

import tvmscript

TEMPLATE = """
@I.ir_module
class Module:
    I.module_global_infos({{"vdevice": [I.vdevice("llvm")], "mesh": [R.device_mesh((2,), I.Range(0, 2))]}})

    @R.function(pure=False)
    def main(x: R.Tensor((4, 6), "float32"), d: R.DTensor((4, 4), "float32", "mesh[0]", "S[0]"), c: T.bool):
        y = {}
        return y
"""
X = 'R.Tensor((4, 6), dtype="float32")'


def parse(call):
    return tvmscript.parse(TEMPLATE.format(call))


@pytest.mark.parametrize(
    ("call", "ty"),
    [
        ("R.shape_of(x)", "R.Shape([4, 6])"),
        ("R.size(x)", 'R.Tensor((), dtype="int64")'),
        ("R.tensor_to_shape(R.shape_to_tensor(R.shape_of(x)))", "R.Shape(ndim=2)"),
        ("R.inspect.tensor_dtype_lanes(x)", "T.uint16"),
        ("R.memory.view(x, (24,))", 'R.Tensor((24,), dtype="float32")'),
        ('R.memory.view(x, dtype="int32")', 'R.Tensor((4, 6), dtype="int32")'),
        ('R.builtin.alloc_tensor(R.shape([2]), "int8", 1)', 'R.Tensor((2,), dtype="int8")'),
        ('R.to_vdevice(x, "llvm")', 'R.Tensor((4, 6), dtype="float32", vdevice="llvm:0:global")'),
        ('R.hint_on_device(x, R.device("cuda:1"))', X),
        ("R.ccl.allgather(x, 2)", 'R.Tensor((8, 6), dtype="float32")'),
        ("R.ccl.scatter_from_worker0(x, 2, axis=1)", 'R.Tensor((4, 3), dtype="float32")'),
        ('R.dist.redistribute(d, "mesh[0]", "R")', 'R.DTensor((4, 4), "float32", "mesh[0]", "R")'),
        (f'R.call_py_func("f", x, x, out_ty={X})', X),
        (f'R.call_py_func("f", (x,), out_ty={X})', X),
        ('R.assert_op(c, [(x, x)], "{}")', "R.Tuple"),
        ('R.assert_op(c, [x, R.str("a")])', "R.Tuple"),
        ("R.print(x, c)", "R.Tuple"),
    ],
)
def test_types_and_round_trips(call, ty):
    node = parse(call)
    assert f"-> {ty}:" in node.script()
    tvmscript.assert_structural_equal(node, tvmscript.parse(node.script()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.memory.view(x, (25,))", "ends at byte 100"),
        ("R.inspect.tensor_shape_i(x, 2)", "axis 2 is out of range"),
        ("R.assert_op(x)", "expected a boolean scalar"),
        ("R.ccl.scatter_from_worker0(x, 3)", "cannot be shared equally"),
        ('R.ccl.allreduce(x, "mean")', "op_type must be one of"),
        (f'R.call_inplace_packed("f", x, inplace_indices=[1], ty_args={X})', "index 1 is out of range"),
        ('R.hint_on_device(x, R.device("abacus"))', "does not name a device"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tvmscript.ScriptError, match=message):
        parse(call)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.size(x)", 24),
        ("R.tensor_to_shape(R.shape_to_tensor(R.shape_of(x)))", (4, 6)),
        ("(R.inspect.tensor_stride_i(x, 0), R.inspect.tensor_ndim(x))", (6, 2)),
        ("(R.inspect.tensor_dtype_code(x), R.inspect.tensor_dtype_bits(x))", (2, 32)),
        ('R.memory.view(x, R.shape([]), "int32")', 0x3F800000),
    ],
)
def test_values(call, expected):
    main = tvmscript.compile(parse(call))["main"]
    assert main(np.ones((4, 6), "float32"), np.ones((4, 4), "float32"), True) == expected
