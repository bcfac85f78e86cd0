"""Softmax, and the layers that normalise their input."""

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import cast
from tvmscript.ops.kernels import Array, like, math, pointwise, product, reduced_over, stored
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Flag, Float, Int, Ints, Tensor


@operator("nn.softmax")
def softmax(data: Tensor, axis: Int = -1) -> ir.Type:
    """Exponentials that sum to 1 along an axis."""
    return data


@softmax.lowering
def _softmax(out: Any, data: Array, axis: int) -> Array:
    peak = reduced_over(ir.Max, data, [axis], "peak")
    powers = stored(pointwise(data.shape, lambda x, top: math("exp", x - top), data, peak), "powers")
    return pointwise(data.shape, ir.Div, powers, reduced_over(ir.Add, powers, [axis], "total"))


def _mean(data: Array, axes: Sequence[int], name: str) -> Array:
    total = reduced_over(ir.Add, data, axes, name)
    count = product([data.shape[axis] for axis in axes])
    return pointwise(total.shape, lambda x: x / cast(count, x.ty), total)


def _rescaled(data: Array, weight: Array, axes: Sequence[int], epsilon: float) -> Array:
    square = _mean(pointwise(data.shape, lambda x: x * x, data), axes, "squares")
    scale = stored(pointwise(square.shape, lambda x: math("rsqrt", x + like(epsilon, x)), square), "scale")
    return Array(data.shape, lambda *i: data[i] * scale.broadcast(i) * weight[[i[axis] for axis in axes]])


@operator("nn.rms_norm")
def rms_norm(data: Tensor, weight: Tensor, axes: Ints = (-1,), epsilon: Float = 1e-5) -> ir.Type:
    """Divide by the root mean square over some axes, then scale."""
    return data


@rms_norm.lowering
def _rms_norm(out: Any, data: Array, weight: Array, axes: Sequence[int], epsilon: float) -> Array:
    return _rescaled(data, weight, axes, epsilon)


@operator("nn.layer_norm")
def layer_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    axes: Ints,
    epsilon: Float = 1e-5,
    center: Flag = True,
    scale: Flag = True,
) -> ir.Type:
    """Standardise over some axes, then scale and shift."""
    return data


@layer_norm.lowering
def _layer_norm(
    out: Any, data: Array, gamma: Array, beta: Array, axes: Sequence[int], epsilon: float, *_: bool
) -> Array:
    scaled = _rescaled(pointwise(data.shape, ir.Sub, data, _mean(data, axes, "mean")), gamma, axes, epsilon)
    return Array(data.shape, lambda *i: scaled[i] + beta[[i[axis] for axis in axes]])
