"""`from_tvm` and `to_tvm`. Those that need TVM are skipped without it."""

import numpy as np
import pytest

import tvmscript
from tvmscript import nodes as ir
from tvmscript.nodes.tensors import from_array

MODULE = """
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def double(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32")):
        for i in range(64):
            B[i] = A[i] * T.float32(2)

    @R.function
    def main(x: R.Tensor((64,), "float32")):
        y = R.call_tir(Module.double, (x,), R.Tensor((64,), "float32"))
        return R.add(y, R.const([WEIGHTS], "float32"))
"""
WEIGHTS = np.arange(64, dtype="float32") / 3
TEXT = MODULE.replace("WEIGHTS", ", ".join(map(str, WEIGHTS.tolist())))


@pytest.fixture
def tvm():
    return pytest.importorskip("tvm")


def test_a_module_crosses_over_with_its_constants(tvm):
    ours = tvmscript.from_tvm(tvm.script.from_source(TEXT))
    tvmscript.assert_structural_equal(ours, tvmscript.parse(TEXT))
    (constant,) = [item for item in ir.walk(ours) if isinstance(item, ir.Constant)]
    assert constant.data == from_array(WEIGHTS).data


def test_tvm_gets_what_it_would_have_read(tvm):
    ours, theirs = tvmscript.parse(TEXT), tvm.script.from_source(TEXT)
    tvm.ir.assert_structural_equal(tvmscript.to_tvm(ours), theirs)
    tvm.ir.assert_structural_equal(tvmscript.to_tvm(ours["double"]), theirs["double"])


def test_what_is_not_a_script_of_the_other_side_is_refused():
    with pytest.raises(TypeError, match="not IRModule"):
        tvmscript.from_tvm(tvmscript.parse(TEXT))
    with pytest.raises(TypeError, match="not str"):
        tvmscript.to_tvm(TEXT)
