"""Checks on tensors of indices: on their types, and on their values while a program runs."""

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, RunError
from tvmscript.ops.checks import require_integers
from tvmscript.ops.values import as_size


def require_leading_indices(data: ir.TensorType, indices: Sequence[ir.TensorType]) -> None:
    """That `indices` can index the leading axes of `data`, one each."""
    for index in indices:
        require_integers(index, "indices")
    if -1 < data.ndim < len(indices):
        raise Mistake(f"{len(indices)} indices are too many for a tensor of {data.ndim} dimensions")


def require_reach(data: ir.TensorType, count: int) -> None:
    """That `data` has the `count` axes to which coordinates reach."""
    if count > data.ndim:
        raise Mistake(f"the indices reach {count} dimensions, but `data` has {data.ndim}")


def counted_from_end(index: ir.Expr, extent: ir.Expr) -> ir.Expr:
    """The place that a negative index names. One that is out of range stays as it is, for the error to show."""
    wide = as_size(index)
    return ir.Select(ir.And(wide < 0, wide >= -extent), wide + extent, wide) if index.ty.kind == "int" else wide


def in_range(indices: Any, data: Any, axis: int, from_end: bool = False) -> Any:
    """`indices`, if all lie along `axis` of `data`. With `from_end`, negative ones count from its end."""
    extent = data.shape[axis]
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not -extent * from_end <= index < extent:
            raise RunError(f"index {index} is out of range for axis {axis % data.ndim} of shape {data.shape}")
    return indices
