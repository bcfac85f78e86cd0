"""Operators that pick elements at positions held in tensors."""

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, RunError
from tvmscript.ops.arrays import replaced
from tvmscript.ops.checks import require_choice, require_integers, require_rank, require_shape
from tvmscript.ops.kernels import Array, in_memory
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Int, OptionalInt, Tensor, TensorOrScalar, Tensors, Text
from tvmscript.ops.shapes import axis_of, broadcast_type, common_rank, distinct_axes, shaped
from tvmscript.ops.tensor.indices import counted_from_end, in_range, require_leading_indices, require_reach
from tvmscript.ops.values import as_size


@operator("take")
def take(x: Tensor, indices: TensorOrScalar, axis: OptionalInt = None, mode: Text = "fast") -> ir.Type:
    """The slices at `indices` along an axis. An index outside is an error, unless `mode` is "clip", "wrap" or "nan"."""
    require_integers(indices, "indices")
    require_choice("mode", mode, ("fast", "clip", "wrap", "nan"))
    picks = indices if isinstance(indices, ir.TensorType) else ir.TensorType(())
    if axis is None and x.ndim not in (-1, 1):
        raise Mistake(f"`axis` must be given for a tensor of {x.ndim} dimensions")
    if -1 in (x.ndim, picks.ndim):
        return shaped(x, None, -1)
    at = axis_of(axis or 0, x.ndim)
    shape = None if x.dims is None or picks.dims is None else x.dims[:at] + picks.dims + x.dims[at + 1 :]
    return shaped(x, shape, x.ndim + picks.ndim - 1)


@take.lowering
def _lower_take(out: Any, x: Array, indices: Array | ir.Expr, axis: int | None, mode: str) -> Any:
    if mode != "fast" or not isinstance(indices, Array):
        return NotImplemented
    source, first = in_memory(x), (axis or 0) % x.ndim
    end = first + indices.ndim
    return Array(out.shape, lambda *at: source[(*at[:first], indices[at[first:end]], *at[end:])])


@take.in_library
def _take(np: Any, x: Any, indices: Any, axis: int | None, mode: str) -> Any:
    indices, axis = np.asarray(indices), (axis or 0) % x.ndim
    if mode == "fast" or not x.shape[axis]:
        in_range(indices, x, axis)
    indices = indices.astype(np.int64, copy=False)
    result = x.take(indices % x.shape[axis] if mode == "wrap" else indices, axis, mode="clip")
    if mode != "nan":
        return result
    outside = ((indices < 0) | (indices >= x.shape[axis])).reshape(indices.shape + (1,) * (x.ndim - axis - 1))
    if x.dtype.kind in "iub" and outside.any():
        raise RunError(f"an index is out of range, and dtype {x.dtype} has no NaN")
    return np.where(outside, np.nan, result) if outside.any() else result


@operator("gather_elements")
def gather_elements(data: Tensor, indices: Tensor, axis: Int = 0) -> ir.Type:
    """For each of `indices`, the element that it names along `axis`, at its own position along the other axes."""
    require_integers(indices, "indices")
    if -1 in (data.ndim, indices.ndim):
        return shaped(data, None, -1)
    axis_of(axis, common_rank(data, indices))
    return indices.replace(dtype=data.dtype, vdevice=data.vdevice)


@gather_elements.lowering
def _gather_elements(out: Any, data: Array, indices: Array, axis: int) -> Array:
    source = in_memory(data)
    return Array(out.shape, lambda *at: source[replaced(at, [axis % data.ndim], [indices[at]])])


@operator("gather_nd")
def gather_nd(data: Tensor, indices: Tensor, batch_dims: Int = 0) -> ir.Type:
    """The slices whose coordinates lie along the last axis of `indices`, after `batch_dims` shared axes."""
    require_integers(indices, "indices")
    if batch_dims < 0 or -1 < indices.ndim <= batch_dims or -1 < data.ndim < batch_dims:
        raise Mistake(f"batch_dims={batch_dims} does not fit the dimensions of `data` and `indices`")
    if data.ndim == -1 or not indices.dims or not isinstance(width := indices.dims[-1], ir.IntImm):
        return shaped(data, None, -1)
    used = batch_dims + width.value
    require_reach(data, used)
    shape = None if data.dims is None else indices.dims[:-1] + data.dims[used:]
    return shaped(data, shape, indices.ndim - 1 + data.ndim - used)


@gather_nd.lowering
def _gather_nd(out: Any, data: Array, indices: Any, batch_dims: int) -> Array:
    source, rank, parts = in_memory(data), indices.ndim - 1, range(indices.shape[-1].value)
    return Array(
        out.shape, lambda *at: source[(*at[:batch_dims], *[indices[(*at[:rank], n)] for n in parts], *at[rank:])]
    )


@operator("index_tensor")
def index_tensor(data: Tensor, indices: Tensors) -> ir.Type:
    """`data[indices]` as in NumPy: one tensor for each leading axis, in which negative indices count from the end."""
    require_leading_indices(data, indices)
    picks = broadcast_type(indices, None, None).dims
    if picks is None or data.ndim == -1:
        return shaped(data, None, -1)
    return shaped(data, data.dims and picks + data.dims[len(indices) :], len(picks) + data.ndim - len(indices))


@index_tensor.lowering
def _index_tensor(out: Any, data: Array, indices: Sequence[Array]) -> Array:
    source, rank = in_memory(data), out.ndim - data.ndim + len(indices)

    def element(*at: ir.Expr) -> ir.Expr:
        places = [counted_from_end(index.broadcast(at[:rank]), size) for index, size in zip(indices, data.shape)]
        return source[(*places, *at[rank:])]

    return Array(out.shape, element)


@operator("reverse_sequence")
def reverse_sequence(data: Tensor, seq_lengths: Tensor, seq_axis: Int = 1, batch_axis: Int = 0) -> ir.Type:
    """Reverse the first `seq_lengths[b]` elements along `seq_axis`, for each b along `batch_axis`."""
    require_integers(seq_lengths, "seq_lengths")
    require_rank(seq_lengths, "seq_lengths", 1)
    if data.ndim != -1:
        distinct_axes((seq_axis, batch_axis), data.ndim)
        require_shape(seq_lengths, "seq_lengths", [data.dims[batch_axis] if data.dims else None])
    return data


@reverse_sequence.lowering
def _reverse_sequence(out: Any, data: Array, seq_lengths: Array, seq_axis: int, batch_axis: int) -> Array:
    source = in_memory(data)

    def element(*at: ir.Expr) -> ir.Expr:
        step, length = at[seq_axis], as_size(seq_lengths[at[batch_axis]])
        return source[replaced(at, [seq_axis % data.ndim], [ir.Select(step < length, length - 1 - step, step)])]

    return Array(out.shape, element)
