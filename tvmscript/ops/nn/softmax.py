"""Softmax and its logarithm."""

from typing import Any

from tvmscript import nodes as ir
from tvmscript.ops.arrays import widened
from tvmscript.ops.checks import require_float
from tvmscript.ops.kernels import Array, like, math, pointwise, reduced_over, stored
from tvmscript.ops.operator import Operator
from tvmscript.ops.parameters import Int, Tensor
from tvmscript.ops.shapes import axis_of


def _along_axis(data: Tensor, axis: Int = -1) -> ir.Type:
    if data.ndim >= 0:
        require_float(data)
        axis_of(axis, data.ndim)
    return data


softmax = Operator("nn.softmax", _along_axis, "Exponentials that sum to 1 along an axis.")
log_softmax = Operator("nn.log_softmax", _along_axis, "The logarithm of the softmax along an axis.")


def _below_peak(data: Array, axis: int) -> Array:
    """The data less its maximum, so that no exponential overflows."""
    data = widened(data)
    return pointwise(data.shape, ir.Sub, data, reduced_over(ir.Max, data, [axis], "peak"))


@softmax.lowering
def lower_softmax(out: Any, data: Array, axis: int) -> Array:
    powers = stored(pointwise(data.shape, lambda x: math("exp", x), _below_peak(data, axis)), "powers")
    total = reduced_over(ir.Add, powers, [axis], "total")
    return pointwise(data.shape, lambda power, total: power * (like(1, total) / total), powers, total)


@log_softmax.lowering
def _log_softmax(out: Any, data: Array, axis: int) -> Array:
    shifted = _below_peak(data, axis)
    total = reduced_over(ir.Add, pointwise(data.shape, lambda x: math("exp", x), shifted), [axis], "total")
    logarithm = stored(pointwise(total.shape, lambda x: math("log", x), total), "logarithm")
    return pointwise(data.shape, ir.Sub, shifted, logarithm)
