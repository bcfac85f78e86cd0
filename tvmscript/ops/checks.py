"""What type rules require of their operands. Each complains only of what is provably wrong."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, did_you_mean
from tvmscript.ops.shapes import Dims, axis_of
from tvmscript.symbolic import provably_different, provably_equal, simplify


def shown(size: ir.Expr | int) -> str:
    """An extent as messages show it."""
    if isinstance(size, int):
        return str(size)
    return str(size.value) if isinstance(size, ir.IntImm) else simplify(size).script().splitlines()[-1]


def extent(number: int) -> ir.Expr:
    return ir.IntImm(number, ir.INT64)


def require_float(tensor: ir.TensorType, name: str = "data") -> None:
    if tensor.dtype and ir.prim_type(tensor.dtype).kind != "float":
        raise Mistake(f"`{name}` must have a float dtype, got {tensor.dtype}", "convert it with R.astype")


def require_dtype(tensor: ir.TensorType, name: str, dtype: str | None) -> None:
    if tensor.dtype and dtype and tensor.dtype != dtype:
        raise Mistake(f"`{name}` must have dtype {dtype}, got {tensor.dtype}", "convert it with R.astype")


def require_rank(tensor: ir.TensorType, name: str, ndim: int) -> Dims | None:
    """The extents of a tensor that must have `ndim` of them."""
    if tensor.ndim not in (-1, ndim):
        raise Mistake(f"`{name}` must have {ndim} dimension{'s' * (ndim != 1)}, got {tensor.ndim}")
    return tensor.dims


def require_shape(tensor: ir.TensorType, name: str, sizes: Sequence[ir.Expr | int | None]) -> Dims | None:
    """The extents of a tensor that must have `sizes`, in which None stands for any."""
    dims = require_rank(tensor, name, len(sizes))
    for axis, (found, wanted) in enumerate(zip(dims or (), sizes)):
        if wanted is not None and provably_different(found, extent(wanted) if isinstance(wanted, int) else wanted):
            raise Mistake(f"axis {axis} of `{name}` must have extent {shown(wanted)}, got {shown(found)}")
    return dims


def require_multiple(size: ir.Expr, what: str, factor: ir.Expr | int, factor_name: str) -> None:
    if provably_different(simplify(size % factor), extent(0)):
        raise Mistake(f"{what}, {shown(size)}, is not a multiple of {factor_name}, {shown(factor)}")


def is_multiple(size: ir.Expr, factor: int) -> bool:
    """Whether that is provable. A lowering that cannot tell declines, and the call is checked with the real sizes."""
    return provably_equal(simplify(size % factor), extent(0))


def require_positive(name: str, *numbers: int) -> None:
    if min(numbers) < 1:
        raise Mistake(f"`{name}` must be positive, got {min(numbers)}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise Mistake(f"`{name}` must be one of {listed}, got {value!r}", did_you_mean(value, choices))


def distinct_axes(axes: Sequence[int], ndim: int) -> list[int]:
    """`axes` counted from the front."""
    positions = [axis_of(axis, ndim) for axis in axes]
    if len(set(positions)) != len(positions):
        raise Mistake(f"the axes {list(axes)} name one axis twice")
    return positions


def shaped(like: ir.TensorType, dims: Sequence[ir.Expr] | None, ndim: int, dtype: str | None = None) -> ir.TensorType:
    """A tensor on the device of `like`, and of its dtype unless another is given."""
    return ir.TensorType(None if dims is None else tuple(dims), dtype or like.dtype, ndim, like.vdevice)
