"""Operators that copy a tensor and change it at positions held in tensors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import binary, constant
from tvmscript.ops.arrays import replaced
from tvmscript.ops.checks import require_choice, require_dtype, require_integers, require_shape
from tvmscript.ops.kernels import Array, pointwise, updated
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Flag, Int, Tensor, Tensors, Text
from tvmscript.ops.shapes import axis_of, common_rank, shaped
from tvmscript.ops.tensor.indices import counted_from_end, in_range, require_leading_indices, require_reach

_COMBINERS: dict[str, Callable[[ir.Expr, ir.Expr], ir.Expr]] = {
    **{"add": ir.Add, "mul": ir.Mul, "min": ir.Min, "max": ir.Max, "mean": ir.Add},
    "update": lambda old, new: new,
}


def _changed_type(data: ir.TensorType, indices: ir.TensorType, updates: ir.TensorType, reduction: str) -> ir.Type:
    require_integers(indices, "indices")
    require_dtype(updates, "updates", data.dtype)
    require_choice("reduction", reduction, _COMBINERS)
    return shaped(data, data.dims, data.ndim)


def _changed(data: Array, kinds: str, updates: Array, place_of: Callable[..., Sequence[Any]], reduction: str) -> Array:
    """`data` with each of `updates` combined into it at its place."""

    def update(result: Array, *at: ir.Expr) -> tuple[Any, ir.Expr]:
        place = list(place_of(*at))
        return place, _COMBINERS[reduction](result[place], updates[at])

    result = updated(data, kinds, updates.shape, update, "scattered")
    if reduction != "mean":
        return result
    ones, steps = [Array(array.shape, lambda *at: constant(1, ir.INT32)) for array in (data, updates)]
    return pointwise(data.shape, partial(binary, ir.Div), result, _changed(ones, kinds, steps, place_of, "add"))


@operator("scatter_elements")
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, axis: Int = 0, reduction: Text = "update"
) -> ir.Type:
    """Put or combine `updates` where `gather_elements` would read; negative indices count from the end."""
    if (rank := common_rank(data, indices, updates)) != -1:
        axis_of(axis, rank)
    if indices.dims:
        require_shape(updates, "updates", indices.dims)
    return _changed_type(data, indices, updates, reduction)


@scatter_elements.lowering
def _scatter_elements(out: Any, data: Array, indices: Array, updates: Array, axis: int, reduction: str) -> Array:
    along = axis % data.ndim

    def place_of(*at: ir.Expr) -> Sequence[ir.Expr]:
        return replaced(at, [along], [counted_from_end(indices[at], data.shape[along])])

    return _changed(data, "".join(replaced("S" * data.ndim, [along], "O")), updates, place_of, reduction)


@operator("scatter_nd")
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, reduction: Text = "update") -> ir.Type:
    """Put or combine `updates` where `gather_nd` would read."""
    if data.dims is not None and indices.dims and isinstance(width := indices.dims[-1], ir.IntImm):
        require_reach(data, width.value)
        require_shape(updates, "updates", indices.dims[:-1] + data.dims[width.value :])
    return _changed_type(data, indices, updates, reduction)


@scatter_nd.lowering
def _scatter_nd(out: Any, data: Array, indices: Array, updates: Array, reduction: str) -> Array:
    count = indices.ndim - 1
    width = data.ndim - updates.ndim + count

    def place_of(*at: ir.Expr) -> Sequence[ir.Expr]:
        return [*[indices[(*at[:count], axis)] for axis in range(width)], *at[count:]]

    return _changed(data, "O" * count + "S" * (updates.ndim - count), updates, place_of, reduction)


@operator("index_put")
def index_put(data: Tensor, indices: Tensors, values: Tensor, accumulate: Flag = False) -> ir.Type:
    """Put or add `values` where `index_tensor` would read."""
    require_leading_indices(data, indices)
    require_dtype(values, "values", data.dtype)
    return shaped(data, data.dims, data.ndim)


@index_put.in_library
def _index_put(np: Any, data: Any, indices: Sequence[Any], values: Any, accumulate: bool) -> Any:
    places = tuple([in_range(index, data, axis, from_end=True) for axis, index in enumerate(indices)])
    result = data.copy()
    if accumulate:
        np.add.at(result, places, values)
    else:
        result[places] = values
    return result
