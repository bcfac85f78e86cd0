import subprocess
import sys

import pytest
from operators.oracle import function_of

import tvmscript

OPERANDS = {
    "x": 'R.Tensor(("n", 4), "float32")',
    "y": 'R.Tensor(("m", 4), "float32")',
    "fixed": 'R.Tensor((2, 3), "float32")',
    "i": 'R.Tensor(("n",), "int32")',
    "ranked": 'R.Tensor(ndim=3, dtype="float32")',
    "unknown": "R.Tensor",
    "gpu": 'R.Tensor((4,), "float32", "cuda:0")',
    "s": "R.Shape(ndim=2)",
}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("R.add(x, y)", 'R.Tensor(dtype="float32", ndim=2)'),
        ("R.add(x, unknown)", "R.Tensor"),
        ("R.less(x, unknown)", 'R.Tensor(dtype="bool")'),
        ("R.add(x, gpu)", 'R.Tensor((n, 4), dtype="float32", vdevice="cuda:0:global")'),
        ('R.add(x, metadata["ir.GenericConst"][0])', "R.Tensor"),
        ("R.exp(R.zeros(s, 'float16'))", 'R.Tensor(s, dtype="float16")'),
        ("R.matmul(ranked, x)", 'R.Tensor(dtype="float32", ndim=3)'),
        ("R.reshape(x, (-1, 2))", 'R.Tensor((n * 2, 2), dtype="float32")'),
        ("R.concat((x, y))", 'R.Tensor((n + m, 4), dtype="float32")'),
        ("R.concat((x, y), 1)", 'R.Tensor(dtype="float32", ndim=2)'),
        ("R.sum(unknown)", "R.Tensor(())"),
        ("R.sum(ranked, keepdims=True)", 'R.Tensor((1, 1, 1), dtype="float32")'),
        ("R.squeeze(x)", 'R.Tensor(dtype="float32")'),
        ("R.take(fixed, i, 1)", 'R.Tensor((2, n), dtype="float32")'),
        ("R.strided_slice(x, [0], [0], [3])", 'R.Tensor((T.min(3, n), 4), dtype="float32")'),
        ("R.split(x, 2)[0]", 'R.Tensor(((n + 1) // 2, 4), dtype="float32")'),
        ('R.einsum((ranked,), "abc->ca")', 'R.Tensor(dtype="float32", ndim=2)'),
        ("R.layout_transform(x, T.index_map(lambda a, b: (a * 4 + b,)))", 'R.Tensor((n * 4,), dtype="float32")'),
    ],
)
def test_inferred_type(expression, expected):
    assert f"out: {expected} = " in function_of(expression, OPERANDS).script()


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("R.add(x, fixed)", r"shapes \(n, 4\) and \(2, 3\) do not broadcast"),
        ("R.add(x, i)", "dtypes float32 and int32 differ"),
        ("R.add(i, 0.5)", "dtypes int32 and float32 differ"),
        ("R.add(x)", "R.add needs `x2`"),
        ("R.exp(i)", "must have a float dtype"),
        ("R.exp(s)", "expected a tensor"),
        ("R.reshape(fixed, (4, -1))", "they have 6 and 4 elements"),
        ("R.reshape(fixed, (-1, -1))", "only one extent can be -1"),
        ("R.reshape(ranked, (-1,))", "need the shape of `x` to be known"),
        ("R.sum(x, [1, -1])", "one axis twice"),
        ("R.concat((x, fixed))", "differ along axis 1"),
        ("R.concat(())", "at least one tensor"),
        ("R.split(fixed, 10**9)", "number of sections"),
        ("R.strided_slice(x, [0], [0], [1], [0])", "stride cannot be 0"),
        ("R.take(x, y, 0)", "must have an integer dtype"),
        ('R.einsum((x, fixed), "ij,kj")', "label 'j' has the extents 4 and 3"),
        ("R.arange(0, 4, 0)", "`step` cannot be 0"),
        ("R.repeat(fixed, 2**63 - 1, 0)", "does not fit int64"),
    ],
)
def test_mistake(expression, message):
    with pytest.raises(tvmscript.ScriptError, match=message):
        function_of(expression, OPERANDS)


def _placed(expression):
    return tvmscript.parse(f"""
@I.ir_module
class Module:
    I.module_global_infos({{"mesh": [R.device_mesh((2, 2), I.Range(0, 4))]}})

    @R.function
    def main(
        x: R.DTensor((8, 6), "float32", "mesh[0]", "S[0], R"),
        w: R.DTensor((6, 6), "float32", "mesh[0]", "R, S[1]"),
        v: R.DTensor((6,), "float32", "mesh[0]", "R, S[0]"),
        local: R.Tensor((6,), "float32"),
    ):
        out = {expression}
        return out
""")["main"].body.result.ty


@pytest.mark.parametrize(
    ("expression", "placement"),
    [
        ("R.exp(x)", "S[0], R"),
        ("R.add(x, v)", "S[0], S[1]"),
        ("R.matmul(x, w)", "S[0], S[1]"),
        ("R.matmul(x, v)", "S[0], R"),
        ("R.permute_dims(x)", "S[1], R"),
        ("R.reshape(w, (2, 3, 3, 2))", "R, S[2]"),
        ("R.sum(w, 0)", "R, S[0]"),
        ("R.sum(w, 1)", "R, R"),
        ("R.nn.softmax(R.add(x, v))", "S[0], R"),
    ],
)
def test_placement(expression, placement):
    assert _placed(expression).placement == placement


def test_distributed_and_local_tensors_do_not_mix():
    with pytest.raises(tvmscript.ScriptError, match="cannot be combined"):
        _placed("R.add(x, local)")


def test_defining_every_operator_does_not_load_numpy():
    program = "import sys, tvmscript.ops; tvmscript.ops.all_operators(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
