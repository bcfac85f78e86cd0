"""Operators that copy a tensor and change it at positions held in tensors."""

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.nn.checks import require_choice, require_dtype, require_shape, shaped
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Flag, Int, Tensor, Tensors, Text
from tvmscript.ops.shapes import axis_of, common_rank
from tvmscript.ops.tensor.indices import along_axis, in_range, require_integers

_UFUNCS = {"update": None, "add": "add", "mul": "multiply", "min": "minimum", "max": "maximum", "mean": "add"}


def _changed_type(data: ir.TensorType, indices: ir.TensorType, updates: ir.TensorType, reduction: str) -> ir.Type:
    require_integers(indices, "indices")
    require_dtype(updates, "updates", data.dtype)
    require_choice("reduction", reduction, _UFUNCS)
    return shaped(data, data.dims, data.ndim)


def _changed(np: Any, data: Any, places: tuple[Any, ...], updates: Any, reduction: str) -> Any:
    result = data.copy()
    if ufunc := _UFUNCS[reduction]:
        getattr(np, ufunc).at(result, places, updates)
    else:
        result[places] = updates
    return result / _changed(np, np.ones(data.shape), places, 1, "add") if reduction == "mean" else result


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


@scatter_elements.in_library
def _scatter_elements(np: Any, data: Any, indices: Any, updates: Any, axis: int, reduction: str) -> Any:
    return _changed(np, data, along_axis(np, indices, data, axis, from_end=True), updates, reduction)


@operator("scatter_nd")
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, reduction: Text = "update") -> ir.Type:
    """Put or combine `updates` where `gather_nd` would read."""
    if data.dims is not None and indices.dims and isinstance(width := indices.dims[-1], ir.IntImm):
        if width.value > data.ndim:
            raise Mistake(f"the indices reach {width.value} dimensions, but `data` has {data.ndim}")
        require_shape(updates, "updates", indices.dims[:-1] + data.dims[width.value :])
    return _changed_type(data, indices, updates, reduction)


@scatter_nd.in_library
def _scatter_nd(np: Any, data: Any, indices: Any, updates: Any, reduction: str) -> Any:
    places = [in_range(place, data, axis) for axis, place in enumerate(np.moveaxis(indices, -1, 0))]
    return _changed(np, data, tuple(places), updates, reduction)


@operator("index_put")
def index_put(data: Tensor, indices: Tensors, values: Tensor, accumulate: Flag = False) -> ir.Type:
    """Put or add `values` where `index_tensor` would read."""
    if -1 < data.ndim < len(indices):
        raise Mistake(f"{len(indices)} indices are too many for a tensor of {data.ndim} dimensions")
    for index in indices:
        require_integers(index, "indices")
    require_dtype(values, "values", data.dtype)
    return shaped(data, data.dims, data.ndim)


@index_put.in_library
def _index_put(np: Any, data: Any, indices: Sequence[Any], values: Any, accumulate: bool) -> Any:
    places = [in_range(index, data, axis, from_end=True) for axis, index in enumerate(indices)]
    return _changed(np, data, tuple(places), values, "add" if accumulate else "update")
