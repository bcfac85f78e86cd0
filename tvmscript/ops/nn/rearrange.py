"""Operators that move elements without arithmetic: padding, pixel shuffling and flattening."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import binary, cast, constant, if_then_else
from tvmscript.ops.arrays import all_of, clamped, padded
from tvmscript.ops.checks import require_choice, require_least_rank, require_multiple, require_positive
from tvmscript.ops.kernels import Array
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Float, Int, Ints, Tensor, Text
from tvmscript.ops.shapes import checked_rank, is_multiple, product, shaped


def _mirrored(index: ir.Expr, size: ir.Expr) -> ir.Expr:
    period = binary(ir.Max, 2 * (size - 1), 1)
    return binary(ir.Min, index % period, period - index % period)


_SOURCE_INDEX: dict[str, Callable[[ir.Expr, ir.Expr], ir.Expr]] = {
    "reflect": _mirrored,
    "replicate": lambda index, size: clamped(index, 0, size - 1),
    "circular": lambda index, size: index % size,
}


@operator("nn.pad", prints="pad_width pad_value pad_mode")
def pad(data: Tensor, pad_width: Ints, pad_mode: Text = "constant", pad_value: Float = 0.0) -> ir.Type:
    """Extend each axis, by the two widths that `pad_width` lists for it in turn."""
    if len(pad_width) % 2 or data.ndim not in (-1, len(pad_width) // 2):
        raise Mistake(f"`pad_width` needs two numbers for each dimension of `data`, got {len(pad_width)} numbers")
    if data.dims is None:
        return ir.TensorType(None, data.dtype, checked_rank(len(pad_width) // 2))
    widths = zip(data.dims, pad_width[::2], pad_width[1::2])
    return ir.TensorType(tuple([size + (before + after) for size, before, after in widths]), data.dtype)


@pad.lowering
def _pad(out: Any, data: Array, pad_width: Sequence[int], pad_mode: str, pad_value: float) -> Array:
    require_choice("pad_mode", pad_mode, ("constant", *_SOURCE_INDEX))
    margins = list(zip(pad_width[::2], pad_width[1::2]))
    if pad_mode == "constant":
        return padded(data, dict(enumerate(margins)), cast(constant(pad_value, ir.prim_type("float64")), data.ty))

    def source(index: ir.Expr, size: ir.Expr, margin: tuple[int, int]) -> ir.Expr:
        # Clamping changes nothing, but shows the index to be in range.
        return clamped(_SOURCE_INDEX[pad_mode](index - margin[0], size), 0, size - 1) if any(margin) else index

    def element(*indices: ir.Expr) -> ir.Expr:
        found = list(map(source, indices, data.shape, margins))
        if not margins or not any(margins[-1]):
            return data[found]
        # Within a row, elements lie side by side and need not be gathered.
        column = indices[-1] - margins[-1][0]
        return if_then_else(all_of([column >= 0, column < data.shape[-1]]), data[[*found[:-1], column]], data[found])

    return Array(out.shape, element)


@operator("nn.pixel_shuffle")
def pixel_shuffle(data: Tensor, upscale_factor: Int) -> ir.Type:
    """Spread channels over squares of pixels, in a tensor whose last axes are channel, height and width."""
    require_positive("upscale_factor", upscale_factor)
    require_least_rank(data, "data", 3)
    if data.dims is None:
        return ir.TensorType(None, data.dtype, data.ndim)
    *batch, channels, height, width = data.dims
    square = upscale_factor**2
    require_multiple(channels, "the number of channels", square, "the square of `upscale_factor`")
    return ir.TensorType((*batch, channels // square, height * upscale_factor, width * upscale_factor), data.dtype)


@pixel_shuffle.lowering
def _pixel_shuffle(out: Any, data: Array, factor: int) -> Any:
    if not is_multiple(data.shape[-3], factor**2):
        return NotImplemented

    def element(*indices: ir.Expr) -> ir.Expr:
        *batch, channel, y, x = indices
        return data[[*batch, (channel * factor + y % factor) * factor + x % factor, y // factor, x // factor]]

    return Array(out.shape, element)


@operator("nn.batch_flatten")
def batch_flatten(data: Tensor) -> ir.Type:
    """Merge every axis but the first."""
    require_least_rank(data, "data", 2)
    return data if data.ndim == 2 else shaped(data, data.dims and (data.dims[0], product(data.dims[1:])), 2)


@batch_flatten.in_library
def _batch_flatten(np: Any, data: Any) -> Any:
    return data.reshape(len(data), math.prod(data.shape[1:]))
