"""The layers that normalise their input.

As in TVM's kernels, only `batch_norm` heeds `center` and `scale`: the others always apply `gamma` and `beta`.
"""

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import cast
from tvmscript.ops.arrays import widened
from tvmscript.ops.checks import require_dtype, require_float, require_multiple, require_positive, require_shape
from tvmscript.ops.kernels import Array, like, math, pointwise, reduced_over, stored
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Flag, Float, Int, Ints, Tensor
from tvmscript.ops.shapes import axis_of, distinct_axes, is_multiple, product, shaped
from tvmscript.symbolic import provably_equal, simplify


def _fit(data: ir.TensorType, axes: Sequence[int], **parameters: ir.TensorType) -> bool:
    """Checks that each parameter has the extents of `data` along `axes`; False if that rests on symbolic sizes."""
    if data.ndim >= 0:
        axes = distinct_axes(axes, data.ndim)
    sizes = None if data.dims is None else tuple([data.dims[axis] for axis in axes])
    proved = True
    for name, parameter in parameters.items():
        require_dtype(parameter, name, data.dtype)
        dims = require_shape(parameter, name, sizes or [None] * len(axes))
        sizes = sizes or dims
        proved = proved and all(map(provably_equal, sizes or (), dims or ()))
    return proved


def _normalised_type(data: ir.TensorType, axes: Sequence[int], **parameters: ir.TensorType) -> ir.TensorType:
    require_float(data)
    return data if _fit(data, axes, **parameters) else shaped(data, None, data.ndim)


def _check_channels(data: ir.TensorType, channel_axis: int, axes: Sequence[int], **parameters: ir.TensorType) -> None:
    if data.ndim >= 0 and axis_of(channel_axis, data.ndim) in distinct_axes(axes, data.ndim):
        raise Mistake(f"the axes {list(axes)} include the channel axis, {channel_axis}")
    _fit(data, [channel_axis], **parameters)


def _spans(data: Array, axis: int, *parameters: Array) -> bool:
    return all(provably_equal(parameter.shape[0], data.shape[axis]) for parameter in parameters)


def _mean(data: Array, axes: Sequence[int], name: str) -> Array:
    total = reduced_over(ir.Add, data, axes, f"{name}_sum")
    count = product([data.shape[axis] for axis in axes])
    return stored(pointwise(total.shape, lambda x: x / cast(count, x.ty), total), name)


def _mean_square(data: Array, axes: Sequence[int]) -> Array:
    return _mean(pointwise(data.shape, lambda x: x * x, data), axes, "mean_square")


def _over_root(data: Array, square: Array, epsilon: float) -> Array:
    factor = stored(pointwise(square.shape, lambda x: math("rsqrt", x + like(epsilon, x)), square), "factor")
    return pointwise(data.shape, ir.Mul, data, factor)


def _standardised(data: Array, axes: Sequence[int], epsilon: float) -> Array:
    # Two passes: the mean of squares less the square of the mean cancels when the mean is large.
    data = widened(data)
    centred = pointwise(data.shape, ir.Sub, data, _mean(data, axes, "mean"))
    return _over_root(centred, _mean_square(centred, axes), epsilon)


def _each(combine: type[ir.Binary], data: Array, parameter: Array, axes: Sequence[int]) -> Array:
    """`data` combined with a parameter that runs along `axes`."""
    parameter = widened(parameter)
    return Array(data.shape, lambda *indices: combine(data[indices], parameter[[indices[axis] for axis in axes]]))


def _affine(data: Array, gamma: Array, beta: Array, axes: Sequence[int]) -> Array:
    return _each(ir.Add, _each(ir.Mul, data, gamma, axes), beta, axes)


@operator("nn.rms_norm")
def rms_norm(data: Tensor, weight: Tensor, axes: Ints = (-1,), epsilon: Float = 1e-5) -> ir.Type:
    """Divide by the root mean square over some axes, then scale."""
    return _normalised_type(data, axes, weight=weight)


@rms_norm.lowering
def _rms_norm(out: Any, data: Array, weight: Array, axes: Sequence[int], epsilon: float) -> Array:
    data = widened(data)
    return _each(ir.Mul, _over_root(data, _mean_square(data, axes), epsilon), weight, axes)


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
    return _normalised_type(data, axes, gamma=gamma, beta=beta)


@layer_norm.lowering
def _layer_norm(
    out: Any, data: Array, gamma: Array, beta: Array, axes: Sequence[int], epsilon: float, *_: bool
) -> Array:
    return _affine(_standardised(data, axes, epsilon), gamma, beta, axes)


@operator("nn.instance_norm")
def instance_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    channel_axis: Int,
    axes: Ints,
    epsilon: Float = 1e-5,
    center: Flag = True,
    scale: Flag = True,
) -> ir.Type:
    """Standardise each channel over some axes, then scale and shift it."""
    _check_channels(data, channel_axis, axes, gamma=gamma, beta=beta)
    return data


@instance_norm.lowering
def _instance_norm(
    out: Any, data: Array, gamma: Array, beta: Array, channel_axis: int, axes: Sequence[int], epsilon: float, *_: bool
) -> Any:
    require_float(out)
    if not _spans(data, channel_axis, gamma, beta):
        return NotImplemented
    return _affine(_standardised(data, axes, epsilon), gamma, beta, [channel_axis])


@operator("nn.group_norm")
def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    num_groups: Int,
    channel_axis: Int,
    axes: Ints,
    epsilon: Float = 1e-5,
    center: Flag = True,
    scale: Flag = True,
) -> ir.Type:
    """Standardise each group of channels over some axes, then scale and shift each channel."""
    require_float(data)
    require_positive("num_groups", num_groups)
    _check_channels(data, channel_axis, axes, gamma=gamma, beta=beta)
    if data.dims is not None:
        require_multiple(data.dims[channel_axis], "the number of channels", num_groups, "`num_groups`")
    return data


@group_norm.lowering
def _group_norm(
    out: Any,
    data: Array,
    gamma: Array,
    beta: Array,
    num_groups: int,
    channel_axis: int,
    axes: Sequence[int],
    epsilon: float,
    *_: bool,
) -> Any:
    at = channel_axis % data.ndim
    if not (_spans(data, at, gamma, beta) and is_multiple(data.shape[at], num_groups)):
        return NotImplemented
    members = simplify(data.shape[at] // num_groups)
    grouped = Array(
        [*data.shape[:at], num_groups, members, *data.shape[at + 1 :]],
        lambda *i: data[[*i[:at], i[at] * members + i[at + 1], *i[at + 2 :]]],
    )
    moved = [axis + (axis > at) for axis in distinct_axes(axes, data.ndim)]
    standard = _standardised(grouped, [at + 1, *moved], epsilon)
    merged = Array(data.shape, lambda *i: standard[[*i[:at], i[at] // members, i[at] % members, *i[at + 1 :]]])
    return _affine(merged, gamma, beta, [at])


@operator("nn.batch_norm")
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    axis: Int,
    epsilon: Float = 1e-5,
    center: Flag = True,
    scale: Flag = True,
    momentum: Float = 0.1,
    training: Flag = True,
) -> ir.Type:
    """Standardise each channel by the batch's statistics or the moving ones, which are returned too."""
    require_float(data)
    if _fit(data, [axis], gamma=gamma, beta=beta, moving_mean=moving_mean, moving_var=moving_var):
        return ir.TupleType((data, moving_mean, moving_var))
    return ir.TupleType((shaped(data, None, data.ndim), shaped(data, None, 1), shaped(data, None, 1)))


@batch_norm.lowering
def _batch_norm(
    out: Any,
    data: Array,
    gamma: Array,
    beta: Array,
    moving_mean: Array,
    moving_var: Array,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
    momentum: float,
    training: bool,
) -> tuple[Array, Array, Array]:
    data, axis = widened(data), axis % data.ndim
    others = [other for other in range(data.ndim) if other != axis]

    def spread(statistic: Array) -> Array:
        shape = [1 if other in others else size for other, size in enumerate(data.shape)]
        return widened(Array(shape, lambda *indices: statistic[indices[axis]]))

    def updated(moving: Array, batch: Array) -> Array:
        def element(channel: ir.Expr) -> ir.Expr:
            latest = batch[[0 if other in others else channel for other in range(data.ndim)]]
            return like(1 - momentum, latest) * widened(moving)[channel] + like(momentum, latest) * latest

        return Array(moving.shape, element) if training else moving

    mean = _mean(data, others, "mean") if training else spread(moving_mean)
    centred = pointwise(data.shape, ir.Sub, data, mean)
    variance = _mean_square(centred, others) if training else spread(moving_var)
    result = _over_root(centred, variance, epsilon)
    result = _each(ir.Mul, result, gamma, [axis]) if scale else result
    result = _each(ir.Add, result, beta, [axis]) if center else result
    return result, updated(moving_mean, mean), updated(moving_var, variance)
