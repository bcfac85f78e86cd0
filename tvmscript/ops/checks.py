"""What type rules require of their operands. Each complains only of what is provably wrong."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, counted, did_you_mean
from tvmscript.ops.shapes import ZERO, Dims, shown
from tvmscript.ops.values import as_size
from tvmscript.symbolic import provably_different, simplify


def require_float(tensor: ir.TensorType, name: str = "data") -> None:
    if tensor.dtype and ir.prim_type(tensor.dtype).kind != "float":
        raise Mistake(f"`{name}` must have a float dtype, got {tensor.dtype}", "convert it with R.astype")


def require_integers(tensor: ir.TensorType | ir.PrimType, name: str) -> None:
    if tensor.dtype and not ir.prim_type(tensor.dtype).is_integer:
        raise Mistake(f"`{name}` must have an integer dtype, got {tensor.dtype}", "convert it with R.astype")


def require_dtype(tensor: ir.TensorType, name: str, dtype: str | None) -> None:
    if tensor.dtype and dtype and tensor.dtype != dtype:
        raise Mistake(f"`{name}` must have dtype {dtype}, got {tensor.dtype}", "convert it with R.astype")


def require_rank(tensor: ir.TensorType, name: str, ndim: int) -> Dims | None:
    """The extents of a tensor that must have `ndim` of them."""
    if tensor.ndim not in (-1, ndim):
        raise Mistake(f"`{name}` must have {counted(ndim, 'dimension')}, got {tensor.ndim}")
    return tensor.dims


def require_least_rank(tensor: ir.TensorType, name: str, ndim: int) -> None:
    if -1 < tensor.ndim < ndim:
        raise Mistake(f"`{name}` must have at least {ndim} dimensions, got {tensor.ndim}")


def require_shape(tensor: ir.TensorType, name: str, sizes: Sequence[ir.Expr | int | None]) -> Dims | None:
    """The extents of a tensor that must have `sizes`, in which None stands for any."""
    dims = require_rank(tensor, name, len(sizes))
    for axis, (found, wanted) in enumerate(zip(dims or (), sizes)):
        if wanted is not None and provably_different(found, as_size(wanted) if isinstance(wanted, int) else wanted):
            raise Mistake(f"axis {axis} of `{name}` must have extent {shown(wanted)}, got {shown(found)}")
    return dims


def require_multiple(size: ir.Expr, what: str, factor: ir.Expr | int, factor_name: str) -> None:
    if provably_different(simplify(size % factor), ZERO):
        raise Mistake(f"{what}, {shown(size)}, is not a multiple of {factor_name}, {shown(factor)}")


def require_positive(name: str, *numbers: int) -> None:
    if min(numbers) < 1:
        raise Mistake(f"`{name}` must be positive, got {min(numbers)}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise Mistake(f"`{name}` must be one of {listed}, got {value!r}", did_you_mean(value, choices))
