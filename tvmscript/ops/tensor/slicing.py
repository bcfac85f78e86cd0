"""Operators that take or replace evenly spaced parts of a tensor."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, RunError
from tvmscript.limits import MAX_SEQUENCE_LENGTH
from tvmscript.nodes.arithmetic import binary, if_then_else, is_constant
from tvmscript.ops.arrays import replaced, static_count
from tvmscript.ops.checks import require_dtype, require_integers, require_positive, require_shape
from tvmscript.ops.kernels import Array
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Attribute, Flag, Int, Integer, Operand, Tensor, as_ints, as_tuple
from tvmscript.ops.relations import dims_of
from tvmscript.ops.shapes import (
    ONE,
    ZERO,
    Dims,
    axis_in,
    axis_of,
    ceildiv,
    common_rank,
    distinct_axes,
    shaped,
    size_ranges,
)
from tvmscript.ops.values import as_int, as_size, expected
from tvmscript.symbolic import simplify


def _as_positions(value: Any) -> ir.Expr:
    return value if isinstance(value, ir.Var) and value.ty is ir.ANY else as_tuple(value)


def _positions(expr: ir.Expr) -> Dims | None:
    """The integers in a tuple, if it is written out."""
    if not all(field is ir.ANY or getattr(field, "is_integer", False) for field in getattr(expr.ty, "fields", ())):
        raise expected("a tuple of integers", expr)
    is_written_out = isinstance(expr, ir.Tuple) and ir.ANY not in expr.ty.fields
    return tuple([as_size(field) for field in expr.fields]) if is_written_out else None  # type: ignore[attr-defined]


Positions = Annotated[Dims | None, Operand(_as_positions, _positions)]
Strides = Annotated[Dims | bool | None, Operand(_as_positions, lambda expr: _positions(expr) or False)]
"""False if they are not written out, and None if there are none."""


def _clamped(index: ir.Expr, extent: ir.Expr, stride: ir.Expr) -> ir.Expr:
    """Where a slice that names `index` starts or stops."""
    if index is extent and isinstance(stride, ir.IntImm) and stride.value > 0:
        return index
    low, high = if_then_else(stride < 0, -ONE, ZERO), if_then_else(stride < 0, extent - 1, extent)
    return binary(ir.Min, binary(ir.Max, if_then_else(index < 0, index + extent, index), low), high)


def _length(extent: ir.Expr, begin: ir.Expr, end: ir.Expr, stride: ir.Expr, is_inbound: bool) -> ir.Expr:
    if is_constant(stride, 0):
        raise Mistake("a stride cannot be 0")
    if not is_inbound:
        begin, end = _clamped(begin, extent, stride), _clamped(end, extent, stride)
    return if_then_else(stride < 0, ceildiv(begin - end, -stride), ceildiv(end - begin, stride))


@operator("strided_slice")
def strided_slice(
    x: Tensor, axes: Positions, begin: Positions, end: Positions, strides: Strides = None, assume_inbound: Flag = False
) -> ir.Type:
    """`x[begin:end:stride]` along some axes. With `assume_inbound`, positions outside `x` are an error."""
    if len({len(part) for part in (axes, begin, end, strides) if isinstance(part, tuple)}) > 1:
        raise Mistake("`axes`, `begin`, `end` and `strides` must have one length")
    if axes == ():
        return x
    dims = dims_of(x)
    if axes is None or begin is None or end is None or isinstance(strides, bool) or dims is None:
        return shaped(x, None, x.ndim)
    places = distinct_axes([as_int(axis) for axis in axes], x.ndim)
    ranges = size_ranges(dims, begin + end + (strides or ()))
    lengths = [
        simplify(_length(dims[axis], start, stop, stride, assume_inbound), ranges)
        for axis, start, stop, stride in zip(places, begin, end, strides or [ONE] * len(axes))
    ]
    lengths = [ZERO if isinstance(length, ir.IntImm) and length.value < 0 else length for length in lengths]
    return shaped(x, replaced(dims, places, lengths), x.ndim)


_LEAST_VIEW = 4096
_MOST_KERNEL_SECTIONS = 8


def _is_view(whole: Dims, part: Dims) -> bool:
    """Whether a box of a large tensor is one run of memory, which NumPy gives without a copy."""
    cut = [axis for axis, size in enumerate(part) if not ir.same(size, whole[axis])]
    return static_count(whole) >= _LEAST_VIEW and static_count(part[: max(cut, default=0)]) == 1


def _part(x: Array, shape: Dims, axes: Sequence[int], starts: Sequence[Any], steps: Sequence[Any]) -> Array:
    return Array(shape, lambda *at: x[replaced(at, axes, [at[a] * k + s for a, s, k in zip(axes, starts, steps)])])


@strided_slice.lowering
def _lower_slice(out: Any, x: Array, axes: Any, begin: Any, end: Any, strides: Any, assume_inbound: bool) -> Any:
    if assume_inbound or not axes:
        return NotImplemented
    steps, stops = strides or [ONE] * len(axes), [stop for stop in end if stop not in x.shape]
    if not all(isinstance(part, ir.IntImm) for part in (*axes, *begin, *stops, *steps)):
        return NotImplemented
    if all(step.value == 1 for step in steps) and _is_view(x.shape, out.shape):
        return NotImplemented
    places, steps = [axis.value % x.ndim for axis in axes], [as_size(step) for step in steps]
    starts = [_clamped(as_size(start), x.shape[at], step) for at, start, step in zip(places, begin, steps)]
    # Where nothing is taken the start does not matter, so one that counts from the front needs no clamping.
    starts = [given if given.value >= 0 < step.value else at for given, at, step in zip(begin, starts, steps)]
    return _part(x, out.shape, places, starts, steps)


@strided_slice.in_library
def _strided_slice(np: Any, x: Any, axes: Any, begin: Any, end: Any, strides: Any, assume_inbound: bool) -> Any:
    index = [slice(None)] * x.ndim
    for axis, start, stop, stride in zip(axes, begin, end, strides or [1] * len(axes), strict=True):
        if assume_inbound:
            taken = range(start, stop, stride)
            if taken and not 0 <= min(taken[0], taken[-1]) <= max(taken[0], taken[-1]) < x.shape[axis]:
                raise RunError(f"the slice {start}:{stop} is out of range for axis {axis} of shape {x.shape}")
            start, stop = (start, None if stop < 0 else stop) if taken else (0, 0)
        index[axis] = slice(start, stop, stride)
    return x[tuple(index)]


@operator("dynamic_strided_slice")
def dynamic_strided_slice(x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> ir.Type:
    """`x[begin:end:stride]` along every axis, with the positions in tensors."""
    for name, positions in (("begin", begin), ("end", end), ("strides", strides)):
        require_integers(positions, name)
        require_shape(positions, name, [None if x.ndim == -1 else x.ndim])
    return shaped(x, None, x.ndim)


dynamic_strided_slice.in_library(lambda np, x, *parts: x[tuple(map(slice, *[part.tolist() for part in parts]))])


@operator("slice_scatter")
def slice_scatter(
    input_tensor: Tensor, src: Tensor, start: Integer, end: Integer, step: Integer, axis: Int = 0
) -> ir.Type:
    """A copy with `src` in place of `start:end:step` along an axis."""
    common_rank(input_tensor, src)
    require_dtype(src, "src", input_tensor.dtype)
    if isinstance(step, ir.IntImm):
        require_positive("step", step.value)
    if input_tensor.ndim != -1:
        at = axis_of(axis, input_tensor.ndim)
        require_shape(src, "src", replaced(input_tensor.dims or [None] * input_tensor.ndim, [at], [None]))
    return input_tensor


@slice_scatter.in_library
def _slice_scatter(np: Any, input_tensor: Any, src: Any, start: int, end: int, step: int, axis: int) -> Any:
    result = input_tensor.copy()
    part = result[(slice(None),) * (axis % result.ndim) + (slice(start, end, step),)]
    if part.shape != src.shape:
        raise RunError(f"`src` has shape {src.shape}, but the slice has shape {part.shape}")
    part[...] = src
    return result


def _as_cuts(value: Any) -> int | tuple[int, ...]:
    return as_ints(value) if isinstance(value, tuple | list | range | ir.Tuple) else as_int(value)


Cuts = Annotated[int | tuple[int, ...], Attribute(_as_cuts)]
_MOST_SECTIONS = 65536
_MOST_SYMBOLIC_CUTS = 8192
"""Each gives an expression of its own to simplify."""


def _section_lengths(extent: ir.Expr, cuts: int | Sequence[int]) -> list[ir.Expr]:
    if isinstance(cuts, int):
        length = simplify(ceildiv(extent, cuts))
        last = simplify(extent - length * (cuts - 1))
        if isinstance(extent, ir.IntImm) and isinstance(last, ir.IntImm) and last.value < 0:
            raise Mistake(f"an extent of {extent.value} is too small for {cuts} sections")
        return [length] * (cuts - 1) + [last]
    if len(cuts) > _MOST_SYMBOLIC_CUTS and not isinstance(extent, ir.IntImm):
        raise Mistake(f"{len(cuts)} indices along a symbolic extent are over the limit of {_MOST_SYMBOLIC_CUTS:,}")
    edges = [ZERO, *[binary(ir.Min, as_size(max(cut, 0)), extent) for cut in cuts], extent]
    return [binary(ir.Max, right - left, 0) for left, right in zip(edges, edges[1:])]


@operator("split")
def split(x: Tensor, indices_or_sections: Cuts, axis: Int = 0) -> ir.Type:
    """Cut along an axis at some indices, or into so many sections of which the last may be shorter."""
    count = indices_or_sections if isinstance(indices_or_sections, int) else len(indices_or_sections) + 1
    if not 0 < count <= _MOST_SECTIONS:
        raise Mistake(f"the number of sections must be from 1 to {_MOST_SECTIONS}, got {count}")
    at = axis_in(x, axis)
    if count == 1:
        return x
    if x.dims is None:
        return ir.TupleType((shaped(x, None, x.ndim),) * count)
    if count * x.ndim > MAX_SEQUENCE_LENGTH:
        raise Mistake(f"the sections have {count * x.ndim} extents in all, over the limit of {MAX_SEQUENCE_LENGTH:,}")
    lengths, ranges = _section_lengths(x.dims[at], indices_or_sections), size_ranges(x.dims)
    # Equal sections share a type, which is then simplified and printed once.
    types = {length: shaped(x, replaced(x.dims, [at], [simplify(length, ranges)]), x.ndim) for length in set(lengths)}
    return ir.TupleType(tuple([types[length] for length in lengths]))


@split.lowering
def _lower_split(out: Any, x: Array, cuts: int | Sequence[int], axis: int) -> Any:
    shapes, at = [field.shape for field in getattr(out, "fields", ())], axis % x.ndim
    if not 0 < len(shapes) <= _MOST_KERNEL_SECTIONS or _is_view(x.shape, shapes[0]):
        return NotImplemented
    starts = [0, *accumulate([shape[at] for shape in shapes])]
    if not is_constant(x.shape[at], getattr(starts[-1], "value", -1)):
        return NotImplemented
    return tuple([_part(x, shape, [at], [start], [1]) for shape, start in zip(shapes, starts)])


@split.in_library
def _split(np: Any, x: Any, cuts: int | Sequence[int], axis: int) -> Any:
    if isinstance(cuts, int):
        cuts = [section * -(-x.shape[axis] // cuts) for section in range(1, cuts)]
    edges = [0, *[max(cut, 0) for cut in cuts], None]
    before = (slice(None),) * (axis % x.ndim)
    return tuple([x[(*before, slice(left, right))] for left, right in zip(edges, edges[1:])]) if cuts else x
