"""Operators that sort and search."""

from collections.abc import Sequence
from math import prod
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import RunError
from tvmscript.nodes.arithmetic import FALSE, TRUE
from tvmscript.ops.arrays import replaced
from tvmscript.ops.checks import require_choice, require_float, require_integers, require_rank, require_shape
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import (
    DType,
    Flag,
    Int,
    OptionalDType,
    OptionalInteger,
    OptionalInts,
    Scalar,
    Tensor,
    Text,
)
from tvmscript.ops.shapes import ONE, axis_in, shaped
from tvmscript.ops.tensor.indices import in_range
from tvmscript.ops.tensor.reductions import reduction_type
from tvmscript.ops.values import as_flag, as_size


def _sortable(np: Any, x: Any) -> Any:
    """NumPy does not order the NaNs of dtypes that it only borrows."""
    return x if x.dtype.isbuiltin == 1 else x.astype(np.float32)


def _keys(np: Any, x: Any) -> Any:
    """Integers in the range of int32 that are ordered as `x` is."""
    if x.dtype.kind == "f":
        # Adding zero makes the two zeros one. The bits of negative floats run backwards.
        bits = (x.astype(np.float32) + np.float32(0)).view(np.int32)
        x = np.where(np.isnan(x), 0x7FFFFFFF, bits ^ (bits >> 31 & 0x7FFFFFFF))
    return x.astype(np.int64, order="C") - (2**31 if x.dtype.kind == "u" else 0)


def _order(np: Any, x: Any, axis: int, descending: bool = False) -> Any:
    """The indices that sort `x`. Equal elements keep their order in either direction."""
    x = _sortable(np, x)
    if x.itemsize <= 4 and x.size > 256 and x.shape[axis] < 2**32:
        # Sorting each key with its index in the low bits is many times as fast as NumPy's stable argsort.
        keys = _keys(np, x.swapaxes(axis, -1))
        packed = (~keys if descending else keys) << 32 | np.arange(x.shape[axis])
        packed.sort()
        return (packed & 0xFFFFFFFF).swapaxes(axis, -1)
    if not descending:
        return x.argsort(axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


@operator("sort")
def sort(x: Tensor, axis: Int = -1, descending: Flag = False) -> ir.Type:
    """Sort along an axis; NaN is the largest value."""
    axis_in(x, axis)
    return x


@sort.in_library
def _sort(np: Any, x: Any, axis: int, descending: bool) -> Any:
    result = np.sort(_sortable(np, x), axis)
    return np.flip(result, axis) if descending else result


@operator("argsort")
def argsort(data: Tensor, axis: Int = -1, descending: Flag = False, dtype: OptionalDType = "int32") -> ir.Type:
    """The indices that sort along an axis; equal elements keep their order."""
    return sort.rule(data, axis).replace(dtype=dtype or data.dtype)


argsort.in_library(lambda np, data, axis, descending, dtype: _order(np, data, axis, descending))


@operator("topk")
def topk(
    data: Tensor,
    k: Int = 1,
    axis: Int = -1,
    ret_type: Text = "both",
    largest: Flag = True,
    dtype: OptionalDType = "int32",
) -> ir.Type:
    """The `k` largest or smallest elements along an axis, in order, and their indices; all if `k` is below 1."""
    require_choice("ret_type", ret_type, ("both", "values", "indices"))
    at = axis_in(data, axis)
    dims = data.dims
    if dims and k > 0 and not (isinstance(extent := dims[at], ir.IntImm) and extent.value <= k):
        dims = tuple(replaced(dims, [at], [as_size(k)]))
    values, indices = shaped(data, dims, data.ndim), shaped(data, dims, data.ndim, dtype)
    return {"both": ir.TupleType((values, indices)), "values": values, "indices": indices}[ret_type]


def _top_indices(np: Any, rows: Any, k: int, largest: bool) -> Any:
    """The start of each row's order. Where few are wanted and none ties with one left out, only those are sorted."""
    count = rows.shape[-1]
    if 0 < 8 * k < count:
        edge = count - k if largest else k - 1
        threshold = np.partition(rows, edge)[..., edge : edge + 1]
        chosen = ~(rows < threshold) if largest else rows <= threshold
        if (chosen.sum(-1) == k).all():
            indices = (np.flatnonzero(chosen) % count).reshape(*rows.shape[:-1], k)
            return np.take_along_axis(indices, _order(np, np.take_along_axis(rows, indices, -1), -1, largest), -1)
    return _order(np, rows, -1, largest)[..., : k if k > 0 else None]


@topk.in_library
def _topk(np: Any, data: Any, k: int, axis: int, ret_type: str, largest: bool, dtype: str | None) -> Any:
    indices = _top_indices(np, _sortable(np, data).swapaxes(axis, -1), k, largest).swapaxes(axis, -1)
    values = np.take_along_axis(data, indices, axis)
    return {"both": (values, indices), "values": values, "indices": indices}[ret_type]


@operator("median")
def median(x: Tensor, axis: OptionalInts = None, keepdims: Flag = False) -> ir.Type:
    """The middle element, or the lower of two; along a single axis, with its index."""
    values = reduction_type(x, axis, keepdims)
    return ir.TupleType((values, values.replace(dtype="int64"))) if axis and len(axis) == 1 else values


@median.in_library
def _median(np: Any, x: Any, axis: Sequence[int] | None, keepdims: bool) -> Any:
    axes = tuple(range(x.ndim) if axis is None else axis)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    if not (count := prod([x.shape[at] for at in axes])):
        raise RunError("an empty axis has no median")
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], count)
    indices = _order(np, rows, -1)[..., (count - 1) // 2]
    values = np.take_along_axis(rows, indices[..., None], -1)[..., 0]
    if keepdims:
        values, indices = np.expand_dims(values, axes), np.expand_dims(indices, axes)
    return (values, indices) if axis and len(axis) == 1 else values


@operator("bucketize")
def bucketize(input_tensor: Tensor, boundaries: Tensor, out_int32: Flag = False, right: Flag = False) -> ir.Type:
    """For each element, how many of the sorted `boundaries` are less than it, or with `right`, at most it."""
    require_rank(boundaries, "boundaries", 1)
    return shaped(input_tensor, input_tensor.dims, input_tensor.ndim, "int32" if out_int32 else "int64")


bucketize.in_library(
    lambda np, x, boundaries, out_int32, right: boundaries.searchsorted(x, "right" if right else "left")
)


@operator("unique")
def unique(
    x: Tensor,
    sorted: Scalar = TRUE,
    return_index: Scalar = FALSE,
    return_inverse: Scalar = FALSE,
    return_counts: Scalar = FALSE,
    axis: OptionalInteger = None,
) -> ir.Type:
    """The distinct elements or slices, sorted or as first met, and on request where and how often they occur."""
    if isinstance(axis, ir.IntImm):
        axis_in(x, axis.value)
    shape = (ONE,) if x.ndim == 0 else None
    values = shaped(x, shape, 1 if axis is None else x.ndim)
    extras = [shaped(x, shape, 1, "int64") for flag in (return_index, return_inverse, return_counts) if as_flag(flag)]
    return ir.TupleType((values, *extras)) if extras else values


@unique.in_library
def _unique(np: Any, x: Any, is_sorted: bool, index: bool, inverse: bool, counts: bool, axis: int | None) -> Any:
    if is_sorted and not (index or inverse or counts):
        return np.unique(x, axis=axis)
    values, first, places, totals = np.unique(x, True, True, True, axis)
    if not is_sorted:
        order = first.argsort()
        values, first, places, totals = values.take(order, axis), first[order], order.argsort()[places], totals[order]
    extras = [extra for extra, wanted in ((first, index), (places.reshape(-1), inverse), (totals, counts)) if wanted]
    return (values, *extras) if extras else values


@operator("nonzero")
def nonzero(x: Tensor) -> ir.Type:
    """The coordinates of the nonzero elements: a row for each axis, and a column for each element."""
    return shaped(x, None, 2, "int64")


nonzero.in_library(lambda np, x: np.stack(np.atleast_1d(x).nonzero()))


@operator("multinomial_from_uniform")
def multinomial_from_uniform(
    prob: Tensor, uniform_sample: Tensor, sample_indices: Tensor, dtype: DType = "int64"
) -> ir.Type:
    """For each sample, where the running sum of its row of `prob` first exceeds it."""
    require_float(prob, "prob")
    require_float(uniform_sample, "uniform_sample")
    require_integers(sample_indices, "sample_indices")
    rows = require_rank(prob, "prob", 2)
    samples = require_shape(uniform_sample, "uniform_sample", (None, 1))
    picks = require_shape(sample_indices, "sample_indices", samples or (None, 1))
    rank = -1 if -1 in (prob.ndim, uniform_sample.ndim, sample_indices.ndim) else 2
    return shaped(prob, rows and picks and samples, rank, dtype)


@multinomial_from_uniform.in_library
def _multinomial_from_uniform(np: Any, prob: Any, uniform_sample: Any, sample_indices: Any, dtype: str) -> Any:
    totals = prob.cumsum(1, np.float64)[in_range(sample_indices[:, 0], prob, 0)]
    return np.minimum((totals <= uniform_sample).sum(1, keepdims=True), prob.shape[1] - 1)
