"""Operators that combine the elements along axes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import cast, is_constant
from tvmscript.ops.arrays import converted, flattened, static_count, widened
from tvmscript.ops.kernels import Array, math, pointwise, reduced_over, scanned, stored
from tvmscript.ops.operator import Operator, operator
from tvmscript.ops.parameters import Flag, OptionalDType, OptionalInt, OptionalInts, Shape, Tensor
from tvmscript.ops.placement import AxisMaps
from tvmscript.ops.relations import dims_of
from tvmscript.ops.shapes import ONE, ZERO, axis_in, distinct_axes, product, shaped, with_shape, written
from tvmscript.symbolic import bounds, provably_different, provably_equal

Reducer = Callable[[Array, Sequence[int]], Array]
"""Combines an array along some axes, which stay with extent 1."""

# Past this many terms, the rounding errors of a running float32 sum begin to show.
LONG_SUM = 4096


def _axes(axis: Sequence[int] | None, ndim: int) -> Sequence[int]:
    return range(ndim) if axis is None else distinct_axes(axis, ndim)


def reduction_type(x: Tensor, axis: OptionalInts = None, keepdims: Flag = False) -> ir.TensorType:
    if x.ndim == -1:
        return shaped(x, () if axis is None and not keepdims else None, -1)
    axes = _axes(axis, x.ndim)
    kept = [at for at in range(x.ndim) if keepdims or at not in axes]
    if x.dims is None and kept and axis is not None:
        return shaped(x, None, len(kept))
    return shaped(x, [x.dims[at] if x.dims and at not in axes else ONE for at in kept], len(kept))


def _kept_axes(out: ir.TensorType, x: ir.TensorType, axis: Sequence[int] | None, keepdims: bool) -> AxisMaps:
    kept = sorted(set(range(x.ndim)) - set(_axes(axis, x.ndim)))
    return [{at: at if keepdims else place for place, at in enumerate(kept)}]


def _sum(x: Array, axes: Sequence[int]) -> Array:
    if x.ty is ir.BOOL:
        return reduced_over(ir.Or, x, axes, "any")
    is_long = x.ty.kind == "float" and static_count([x.shape[at] for at in axes]) > LONG_SUM
    return reduced_over(ir.Add, converted(x, ir.prim_type("float64")) if is_long else widened(x), axes, "sum")


def _prod(x: Array, axes: Sequence[int]) -> Array:
    return reduced_over(ir.And if x.ty is ir.BOOL else ir.Mul, widened(x), axes, "prod")


def _extreme(combine: type[ir.Binary], x: Array, axes: Sequence[int]) -> Array:
    return reduced_over(combine, x, axes, combine.__name__.lower())


def _mean(x: Array, axes: Sequence[int]) -> Array:
    total = _sum(x if x.ty.kind == "float" else converted(x, ir.INT64), axes)
    count = cast(product([x.shape[at] for at in axes]), total.ty)
    return pointwise(total.shape, lambda value: ir.Div(value, count), total)


def _variance(x: Array, axes: Sequence[int]) -> Array:
    x = widened(x) if x.ty.kind == "float" else converted(x, ir.prim_type("float64"))
    mean = stored(_mean(x, axes), "mean", x.ty)
    return _mean(pointwise(x.shape, lambda value, centre: (value - centre) * (value - centre), x, mean), axes)


def _std(x: Array, axes: Sequence[int]) -> Array:
    variance = _variance(x, axes)
    return pointwise(variance.shape, partial(math, "sqrt"), variance)


def _lowering(reducer: Reducer, out: Any, x: Array, axis: Sequence[int] | None, keepdims: bool) -> Array:
    axes = _axes(axis, x.ndim)
    result = reducer(x, axes)

    def element(*indices: ir.Expr) -> ir.Expr:
        remaining = iter(indices)
        return result[[ZERO if at in axes else next(remaining) for at in range(x.ndim)]]

    return result if keepdims else Array(out.shape, element)


_REDUCTIONS: dict[str, tuple[str, Reducer]] = {
    "sum": ("The sum", _sum),
    "prod": ("The product", _prod),
    "max": ("The largest element, or NaN if there is one,", partial(_extreme, ir.Max)),
    "min": ("The smallest element, or NaN if there is one,", partial(_extreme, ir.Min)),
    "mean": ("The mean", _mean),
    "variance": ("The mean squared distance from the mean", _variance),
    "std": ("The square root of the variance", _std),
}
for _name, (_doc, _reducer) in _REDUCTIONS.items():
    _operator = Operator(_name, reduction_type, f"{_doc} along some axes; by default, all.")
    _operator.lowering(partial(_lowering, _reducer))
    _operator.carrying_axes(_kept_axes)


def _position_type(x: Tensor, axis: OptionalInt = None, keepdims: Flag = False) -> ir.Type:
    return reduction_type(x, None if axis is None else (axis,), keepdims).replace(dtype="int64")


def _position(extreme: type[ir.Binary], out: Any, x: Array, axis: int | None, keepdims: bool) -> Any:
    """NumPy is fast along the last axis alone, and also reports an empty one."""
    if axis is None or axis % x.ndim == x.ndim - 1 or bounds(x.shape[axis])[0] < 1:
        return NotImplemented
    best = reduced_over(extreme, x, [axis], "best")

    def candidate(*at: ir.Expr) -> ir.Expr:
        is_best = ir.Or(ir.EQ(x[at], best.broadcast(at)), ir.NE(x[at], x[at]))
        return ir.Select(is_best, at[axis], x.shape[axis])

    return _lowering(partial(_extreme, ir.Min), out, Array(x.shape, candidate), [axis], keepdims)


_combine: type[ir.Binary]
for _name, _combine, _doc in (("argmax", ir.Max, "largest"), ("argmin", ir.Min, "smallest")):
    _operator = Operator(
        _name, _position_type, f"Where the first {_doc} element is, along an axis or in row-major order."
    )
    _operator.lowering(partial(_position, _combine))
    _operator.in_library(lambda np, x, axis, keepdims, name=_name: getattr(x, name)(axis, keepdims=keepdims))


def _scan_type(data: Tensor, axis: OptionalInt = None, dtype: OptionalDType = None, exclusive: Flag = False) -> ir.Type:
    if axis is None:
        return shaped(data, None if data.dims is None else (product(data.dims),), 1, dtype)
    axis_in(data, axis)
    return data.replace(dtype=dtype or data.dtype)


def _scan(combine: type[ir.Binary], out: Any, data: Array, axis: int | None, dtype: str | None, lags: bool) -> Array:
    terms = widened(converted(data if axis is not None or data.ndim == 1 else flattened(data), ir.prim_type(out.dtype)))
    along = (axis or 0) % terms.ndim
    if terms.ty is ir.BOOL:
        combine = ir.Or if combine is ir.Add else ir.And

    return scanned(combine, terms, along, lags, ir.prim_type(out.dtype))


for _name, _combine, _doc in (("cumsum", ir.Add, "sums"), ("cumprod", ir.Mul, "products")):
    Operator(
        _name, _scan_type, f"Running {_doc} along an axis or in row-major order; `exclusive` ones lag by an element."
    ).lowering(partial(_scan, _combine))


def _check_collapse(data: ir.TensorType, target: ir.Type) -> None:
    old, new = dims_of(data) or (), dims_of(target) or ()
    if any(not is_constant(b, 1) and provably_different(a, b) for a, b in zip(reversed(old), reversed(new))):
        raise Mistake(f"the shape {written(old)} cannot be summed down to {written(new)}")


@operator("collapse_sum_to")
def collapse_sum_to(data: Tensor, shape: Shape) -> ir.Type:
    """Sum along the axes that broadcasting from `shape` would have filled."""
    _check_collapse(data, shape.ty)
    return with_shape(shape, data.dtype, data.vdevice)


@operator("collapse_sum_like")
def collapse_sum_like(data: Tensor, collapse_target: Tensor) -> ir.Type:
    """`collapse_sum_to` the shape of another tensor."""
    _check_collapse(data, collapse_target)
    return collapse_target.replace(dtype=data.dtype)


@collapse_sum_to.lowering
@collapse_sum_like.lowering
def _collapse(out: Any, data: Array, target: Any) -> Array:
    rank = max(data.ndim, out.ndim)
    sizes = (ONE,) * (rank - out.ndim) + out.shape
    whole = Array((ONE,) * (rank - data.ndim) + data.shape, lambda *indices: data[indices[rank - data.ndim :]])
    if not all(is_constant(new, 1) or provably_equal(old, new) for old, new in zip(whole.shape, sizes)):
        raise Mistake(f"it is not known which axes of {written(data.shape)} to sum to get {written(out.shape)}")
    total = _sum(whole, [at for at in range(rank) if is_constant(sizes[at], 1)])
    return Array(out.shape, lambda *indices: total[(ZERO,) * (rank - out.ndim) + indices])
