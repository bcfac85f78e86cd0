"""Operators that make a larger tensor from several, or from copies of one."""

from collections.abc import Sequence
from itertools import accumulate
from math import inf
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.limits import MAX_EXPRESSION_DEPTH
from tvmscript.nodes.arithmetic import if_then_else
from tvmscript.ops.arrays import flattened, replaced, static_count
from tvmscript.ops.checks import require_choice, require_rank
from tvmscript.ops.kernels import Array
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Int, Ints, OptionalInt, Tensor, Tensors, Text
from tvmscript.ops.shapes import (
    ONE,
    ZERO,
    Dims,
    agreed_vdevice,
    axis_in,
    axis_of,
    checked_rank,
    common_dtype,
    common_rank,
    product,
    shaped,
    written,
)
from tvmscript.ops.values import as_size
from tvmscript.symbolic import provably_different, provably_equal, simplify

_MOST_TERMS = MAX_EXPRESSION_DEPTH // 2
"""In the sum that is a joined extent, which must stay shallow enough to be read back."""
_MOST_IN_KERNEL = 8


def _matching_shapes(tensors: Sequence[ir.TensorType], free_axis: int | None) -> list[Dims] | None:
    """The tensors' shapes, if they are known to agree on every axis but `free_axis`."""
    shapes = [tensor.dims for tensor in tensors if tensor.dims is not None]
    is_known = len(shapes) == len(tensors)
    for shape in shapes[1:]:
        for axis, (a, b) in enumerate(zip(shapes[0], shape)):
            if axis != free_axis and not provably_equal(a, b):
                if provably_different(a, b):
                    raise Mistake(f"the shapes {written(shapes[0])} and {written(shape)} differ along axis {axis}")
                is_known = False
    return shapes if is_known else None


def _total(sizes: Sequence[ir.Expr]) -> ir.Expr:
    if all(ir.same(size, sizes[0]) for size in sizes):
        return sizes[0] * len(sizes)
    if len(sizes) > _MOST_TERMS and not all(isinstance(size, ir.IntImm) for size in sizes):
        raise Mistake(f"{len(sizes)} tensors of symbolic sizes are over the limit of {_MOST_TERMS:,}")
    return sum(sizes, ZERO)


@operator("concat")
def concat(tensors: Tensors, axis: OptionalInt = 0) -> ir.Type:
    """Join tensors along an axis; with None, join vectors."""
    rank = common_rank(*tensors, *([ir.TensorType(rank=1)] if axis is None else []))
    shape = None
    if rank != -1:
        at = axis_of(axis or 0, rank)
        if shapes := _matching_shapes(tensors, at):
            shape = tuple(replaced(shapes[0], [at], [_total([dims[at] for dims in shapes])]))
    if len(tensors) == 1:
        return tensors[0]
    return ir.TensorType(shape, common_dtype(*tensors), rank, agreed_vdevice(*tensors))


def _joined(shape: Dims, tensors: Sequence[Array], axis: int) -> Any:
    """Each element costs a test for each tensor, so NumPy copies where there are many."""
    if len(tensors) > _MOST_IN_KERNEL:
        return NotImplemented
    starts = [ZERO, *accumulate([tensor.shape[axis] for tensor in tensors])]

    def element(*at: ir.Expr) -> ir.Expr:
        *others, value = [tensor[replaced(at, [axis], [at[axis] - start])] for tensor, start in zip(tensors, starts)]
        for other, end in reversed(list(zip(others, starts[1:]))):
            value = if_then_else(at[axis] < end, other, value)
        return value

    return Array(shape, element)


concat.lowering(lambda out, tensors, axis: _joined(out.shape, tensors, (axis or 0) % out.ndim))
concat.in_library(lambda np, tensors, axis: np.concatenate(tensors, axis))


@operator("stack")
def stack(tensors: Tensors, axis: OptionalInt = 0) -> ir.Type:
    """Join tensors of one shape along a new axis."""
    rank, shape = common_rank(*tensors), None
    if rank != -1:
        rank = checked_rank(rank + 1)
        at = axis_of(axis or 0, rank)
        if shapes := _matching_shapes(tensors, None):
            shape = (*shapes[0][:at], as_size(len(tensors)), *shapes[0][at:])
    return ir.TensorType(shape, common_dtype(*tensors), rank, agreed_vdevice(*tensors))


@stack.lowering
def _stack(out: Any, tensors: Sequence[Array], axis: int | None) -> Any:
    new = (axis or 0) % out.ndim
    layer = replaced(out.shape, [new], [1])
    return _joined(out.shape, [Array(layer, lambda *at, x=x: x[at[:new] + at[new + 1 :]]) for x in tensors], new)


stack.in_library(lambda np, tensors, axis: np.stack(tensors, axis or 0))


def _require_counts(*repeats: int) -> None:
    if min(repeats, default=0) < 0:
        raise Mistake(f"`repeats` cannot be negative, got {min(repeats)}")


def _repeated(size: ir.Expr, count: int) -> ir.Expr:
    """Folding would wrap around, and make a vast tensor a small one."""
    return as_size(size.value * count) if isinstance(size, ir.IntImm) else simplify(size * count)


@operator("repeat")
def repeat(data: Tensor, repeats: Int, axis: OptionalInt = None) -> ir.Type:
    """Repeat each element in its place, along an axis or in row-major order."""
    _require_counts(repeats)
    if axis is None:
        return shaped(data, None if data.dims is None else [_repeated(product(data.dims), repeats)], 1)
    at = axis_in(data, axis)
    if data.dims is None:
        return data if repeats == 1 else shaped(data, None, data.ndim)
    return shaped(data, replaced(data.dims, [at], [_repeated(data.dims[at], repeats)]), data.ndim)


@repeat.lowering
def _repeat(out: Any, data: Array, repeats: int, axis: int | None) -> Any:
    if not repeats or (axis is None and static_count(data.shape) == inf):
        return NotImplemented
    if axis is None:
        data, axis = flattened(data), 0
    return Array(out.shape, lambda *at: data[replaced(at, [axis % data.ndim], [at[axis] // repeats])])


repeat.in_library(lambda np, data, repeats, axis: data.repeat(repeats, axis))


@operator("tile")
def tile(data: Tensor, repeats: Ints) -> ir.Type:
    """Repeat the whole tensor so many times along each of its last axes."""
    _require_counts(*repeats)
    rank = -1 if data.ndim == -1 else checked_rank(max(data.ndim, len(repeats)))
    if data.dims is None:
        return data if rank == data.ndim != -1 and set(repeats) <= {1} else shaped(data, None, rank)
    sizes = (ONE,) * (rank - data.ndim) + data.dims
    kept = rank - len(repeats)
    return shaped(data, [*sizes[:kept], *map(_repeated, sizes[kept:], repeats)], rank)


@tile.lowering
def _tile(out: Any, data: Array, repeats: Sequence[int]) -> Any:
    if not 0 < static_count(out.shape) < inf:
        return NotImplemented
    return Array(out.shape, lambda *at: data[[i % size for i, size in zip(at[out.ndim - data.ndim :], data.shape)]])


tile.in_library(lambda np, data, repeats: np.tile(data, repeats))


@operator("meshgrid")
def meshgrid(tensors: Tensors, indexing: Text = "ij") -> ir.Type:
    """Each vector spread over the grid that all span; "xy" swaps the grid's first two axes."""
    require_choice("indexing", indexing, ("ij", "xy"))
    sizes = [size for tensor in tensors for size in require_rank(tensor, "tensors", 1) or ()]
    if indexing == "xy":
        sizes[:2] = reversed(sizes[:2])
    shape = tuple(sizes) if len(sizes) == len(tensors) else None
    grid = ir.TensorType(shape, common_dtype(*tensors), checked_rank(len(tensors)), agreed_vdevice(*tensors))
    return ir.TupleType((grid,) * len(tensors))


@meshgrid.lowering
def _meshgrid(out: Any, tensors: Sequence[Array], indexing: str) -> tuple[Array, ...]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    return tuple([Array(out.fields[0].shape, lambda *at, x=x, a=a: x[at[a]]) for x, a in zip(tensors, axes)])
