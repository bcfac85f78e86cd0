"""Checks on tensors of indices: on their types, and on their values while a program runs."""

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, RunError


def require_integers(tensor: ir.TensorType | ir.PrimType, name: str) -> None:
    if tensor.dtype and not ir.prim_type(tensor.dtype).is_integer:
        raise Mistake(f"`{name}` must have an integer dtype, got {tensor.dtype}", "convert it with R.astype")


def in_range(indices: Any, data: Any, axis: int, from_end: bool = False) -> Any:
    """`indices`, if all lie along `axis` of `data`. With `from_end`, negative ones count from its end."""
    extent = data.shape[axis]
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not -extent * from_end <= index < extent:
            raise RunError(f"index {index} is out of range for axis {axis % data.ndim} of shape {data.shape}")
    return indices
