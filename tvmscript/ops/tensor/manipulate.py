"""Operators that give a tensor's elements another shape or order."""

from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import is_constant
from tvmscript.nodes.polynomial import Polynomials
from tvmscript.ops.arrays import replaced
from tvmscript.ops.kernels import Array
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Int, Ints, OptionalInts, Shape, Tensor, tensor_type
from tvmscript.ops.placement import AxisMaps
from tvmscript.ops.relations import dims_of
from tvmscript.ops.shapes import (
    ONE,
    Dims,
    axis_in,
    axis_of,
    checked_rank,
    distinct_axes,
    product,
    shaped,
    shown,
    with_shape,
    written,
)
from tvmscript.ops.values import as_shape, as_value
from tvmscript.symbolic import provably_different, provably_equal, simplify


def _permutation(axes: Sequence[int] | None, ndim: int) -> list[int]:
    order = list(reversed(range(ndim))) if axes is None else [axis_of(axis, ndim) for axis in axes]
    if sorted(order) != list(range(ndim)):
        raise Mistake(f"{list(axes or ())} is not a permutation of {ndim} axes")
    return order


@operator("permute_dims")
def permute_dims(x: Tensor, axes: OptionalInts = None) -> ir.Type:
    """Reorder the axes; by default, reverse them."""
    if x.ndim == -1 and axes is None:
        return shaped(x, None, -1)
    order = _permutation(axes, len(axes or ()) if x.ndim == -1 else x.ndim)
    if order == sorted(order):
        return x
    return shaped(x, x.dims and [x.dims[axis] for axis in order], x.ndim)


permute_dims.in_library(lambda np, x, axes: x.transpose(axes))
permute_dims.carrying_axes(lambda out, x, axes: [{old: new for new, old in enumerate(_permutation(axes, x.ndim))}])


@permute_dims.lowering
def _permute_dims(out: Any, x: Array, axes: Sequence[int] | None) -> Array:
    order = _permutation(axes, x.ndim)
    return Array(out.shape, lambda *indices: x[[indices[order.index(axis)] for axis in range(x.ndim)]])


def _filled_in(sizes: Dims, old: Dims) -> Dims:
    """`sizes` with the old extent for each 0, and what is left over for a -1."""
    copied = [old[axis] if is_constant(size, 0) and axis < len(old) else size for axis, size in enumerate(sizes)]
    rest = [size for size in copied if not is_constant(size, -1)]
    if len(rest) == len(sizes):
        # An empty tensor's zeros may be meant as they stand.
        return sizes if is_constant(product(old), 0) and not is_constant(product(rest), 0) else tuple(copied)
    if len(rest) < len(sizes) - 1:
        raise Mistake("only one extent can be -1")
    missing = simplify(product(old) // product([size for size in rest if not is_constant(size, 0)]))
    return tuple([missing if is_constant(size, -1) else size for size in copied])


def _reshape_arguments(x: Any, shape: Any) -> dict[str, Any]:
    x, shape = as_value(x), as_shape(shape)
    lowest = min([size.value for size in getattr(shape, "values", ()) if size.__class__ is ir.IntImm], default=1)
    if lowest < -1:
        raise Mistake(f"an extent cannot be {lowest}")
    if lowest < 1:
        if (old := dims_of(tensor_type(x))) is None:
            raise Mistake("0 and -1 need the shape of `x` to be known", "name its extents with R.match_cast")
        shape = ir.ShapeExpr(_filled_in(shape.values, old))
    return {"*": (x, shape)}


@operator("reshape", adapt=_reshape_arguments)
def reshape(x: Tensor, shape: Shape) -> ir.Type:
    """The same elements in another shape, in which 0 keeps an extent and -1 stands for what is left."""
    old, new = dims_of(x), shape.ty.values
    if old is not None and new is not None and provably_different(product(old), product(new)):
        counts = f"{shown(product(old))} and {shown(product(new))}"
        raise Mistake(f"cannot reshape {written(old)} to {written(new)}: they have {counts} elements")
    return with_shape(shape, x.dtype, x.vdevice) if new is None else shaped(x, new, len(new))


reshape.in_library(lambda np, x, shape: x.reshape(shape))


@reshape.carrying_axes
def _reshape_axes(out: ir.TensorType, x: ir.TensorType, shape: ir.Expr) -> AxisMaps:
    """An axis becomes the last one that starts as many elements."""
    polynomials = Polynomials()

    def counts(dims: Dims | None) -> Sequence[Hashable]:
        """For each axis, the number of elements from it on, in a form that equal numbers share."""
        totals = accumulate(reversed(dims or ()), ir.Mul)
        return [frozenset(polynomials.terms(total).items()) for total in totals][::-1]

    new = {count: axis for axis, count in enumerate(counts(out.dims))}
    return [{axis: new[count] for axis, count in enumerate(counts(x.dims)) if count in new}]


@operator("flatten")
def flatten(x: Tensor) -> ir.Type:
    """The elements in one dimension."""
    if x.ndim in (0, 1):
        return x if x.ndim else shaped(x, (ONE,), 1)
    return shaped(x, x.dims and (product(x.dims),), 1)


flatten.in_library(lambda np, x: x.reshape(-1))


@operator("expand_dims")
def expand_dims(x: Tensor, axis: Ints) -> ir.Type:
    """Put axes of extent 1 at these places of the result."""
    if not axis or x.ndim == -1:
        return shaped(x, None, -1) if axis else x
    rank = checked_rank(x.ndim + len(axis))
    new, old = distinct_axes(axis, rank), iter(x.dims or ())
    return shaped(x, None if x.dims is None else [ONE if place in new else next(old) for place in range(rank)], rank)


@expand_dims.in_library
def _expand_dims(np: Any, x: Any, axis: Sequence[int]) -> Any:
    index: list[Any] = [slice(None)] * (x.ndim + len(axis))
    for place in axis:
        index[place] = None
    return x[(*index, ...)]


@operator("squeeze")
def squeeze(x: Tensor, axis: OptionalInts = None) -> ir.Type:
    """Drop those of these axes that have extent 1; by default, all such axes."""
    if axis == ():
        return x
    dims = dims_of(x)
    if x.ndim == -1 or (axis is None and (dims is None or not all(isinstance(size, ir.IntImm) for size in dims))):
        return shaped(x, None, -1)
    named = range(x.ndim) if axis is None else distinct_axes(axis, x.ndim)
    if dims is None:
        return shaped(x, None, x.ndim - len(named))
    kept = [
        size for at, size in enumerate(dims) if at not in named or (isinstance(size, ir.IntImm) and size.value != 1)
    ]
    if len(kept) == x.ndim:
        return x
    return shaped(x, kept, len(kept)) if x.dims else shaped(x, None, -1 if axis is None else len(kept))


squeeze.in_library(lambda np, x, axis: x.squeeze(axis and tuple([at for at in axis if x.shape[at] == 1])))


@operator("broadcast_to")
def broadcast_to(x: Tensor, shape: Shape) -> ir.Type:
    """Repeat the elements as broadcasting does, to fill `shape`."""
    if -1 < shape.ty.ndim < x.ndim:
        raise Mistake(f"a tensor of {x.ndim} dimensions cannot be broadcast to {shape.ty.ndim}")
    old, new = dims_of(x) or (), shape.ty.values or ()
    if any(not is_constant(a, 1) and provably_different(a, b) for a, b in zip(reversed(old), reversed(new))):
        raise Mistake(f"the shape {written(old)} cannot be broadcast to {written(new)}")
    return with_shape(shape, x.dtype, x.vdevice)


broadcast_to.in_library(lambda np, x, shape: np.broadcast_to(x, shape))


@broadcast_to.lowering
def _broadcast_to(out: Any, x: Array, shape: Any) -> Any:
    """Where a symbolic extent may turn out to be 1, only the values tell."""
    if all(is_constant(a, 1) or provably_equal(a, b) for a, b in zip(reversed(x.shape), reversed(out.shape))):
        return Array(out.shape, lambda *indices: x.broadcast(indices))
    return NotImplemented


@operator("flip")
def flip(data: Tensor, axis: Int) -> ir.Type:
    """Reverse the order along an axis."""
    axis_in(data, axis)
    return data


@flip.lowering
def _flip(out: Any, data: Array, axis: int) -> Array:
    return Array(out.shape, lambda *at: data[replaced(at, [axis % data.ndim], [data.shape[axis] - 1 - at[axis]])])
