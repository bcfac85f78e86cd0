"""Operators that rearrange elements."""

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.kernels import Array
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import OptionalInts, Shape, Tensor
from tvmscript.ops.shapes import axis_of


def _permutation(axes: Sequence[int] | None, ndim: int) -> list[int]:
    order = list(reversed(range(ndim))) if axes is None else [axis_of(axis, ndim) for axis in axes]
    if sorted(order) != list(range(ndim)):
        raise Mistake(f"{list(axes or ())} is not a permutation of {ndim} axes")
    return order


@operator("permute_dims")
def permute_dims(x: Tensor, axes: OptionalInts = None) -> ir.Type:
    """Reorder the axes; by default, reverse them."""
    if x.dims is None:
        return x.replace(shape=None, rank=x.ndim)
    return x.replace(shape=tuple([x.dims[axis] for axis in _permutation(axes, x.ndim)]))


@permute_dims.lowering
def _permute_dims(out: Any, x: Array, axes: Sequence[int] | None) -> Array:
    order = _permutation(axes, x.ndim)
    return Array(out.shape, lambda *indices: x[[indices[order.index(axis)] for axis in range(x.ndim)]])


@operator("reshape")
def reshape(x: Tensor, shape: Shape) -> ir.Type:
    """The same elements in another shape."""
    return x.replace(shape=shape.values if isinstance(shape, ir.ShapeExpr) else shape, rank=shape.ty.ndim)


@reshape.in_library
def _reshape(np: Any, x: Any, shape: Any) -> Any:
    return x.reshape(shape)
