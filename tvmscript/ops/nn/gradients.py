"""Markers for automatic differentiation, and the gradients of pooling and of `take`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.arrays import wide
from tvmscript.ops.checks import require_positive
from tvmscript.ops.nn.layouts import layout_of, packed, require_layout, unpacked
from tvmscript.ops.nn.pooling import PRINTED_ATTRIBUTES
from tvmscript.ops.nn.spatial import SpatialOperator, slides, taps
from tvmscript.ops.operator import Operator, operator
from tvmscript.ops.parameters import Flag, Ints, OptionalInt, OptionalText, Tensor, Text, Value
from tvmscript.ops.shapes import axis_of


def _marked(input: Value) -> ir.Type:
    return input.ty  # type: ignore[no-any-return]


for _name, _doc in {
    "no_grad": "The value itself, through which no gradient flows.",
    "start_checkpoint": "The value itself; what follows from it is computed again in the backward pass.",
    "end_checkpoint": "The value itself, which ends what the backward pass computes again.",
}.items():
    Operator(f"grad.{_name}", _marked, _doc).in_library(lambda np, value: value)


def _pooled_gradient(
    output_grad: Tensor,
    data: Tensor,
    pool_size: Ints = (1, 1),
    strides: Ints = (1, 1),
    padding: Ints = (0, 0, 0, 0),
    dilation: Ints = (1, 1),
    ceil_mode: Flag = False,
    count_include_pad: Flag = False,
    layout: Text = "NCHW",
    out_layout: OptionalText = None,
) -> ir.Type:
    return data


def _unpool(
    is_max: bool,
    np: Any,
    output_grad: Any,
    data: Any,
    pool_size: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
    layout: str,
    out_layout: str,
) -> Any:
    """Each window's gradient goes to the first of its maxima, or in equal shares to all that its mean counts."""
    require_layout("data", data.ndim, layout_of(layout, "NCHW"))
    require_layout("output_grad", output_grad.ndim, layout_of(out_layout, "NCHW"))
    image, grad = unpacked(data, layout, "NCHW"), wide(np, unpacked(output_grad, out_layout, "NCHW"))
    require_positive("dilation", *dilation)
    along = slides(pool_size, strides, dilation, padding)
    sizes, counts = image.shape[2:], grad.shape[2:]
    most = [slide.positions(size, (slide.stride - 1) * ceil_mode) for slide, size in zip(along, sizes)]
    if grad.shape[:2] != image.shape[:2] or any(not 0 <= limit - n <= ceil_mode for n, limit in zip(counts, most)):
        raise Mistake(f"`output_grad` has shape {output_grad.shape}, which pooling {data.shape} does not give")
    margins = [(slide.before, slide.after + slide.stride) for slide in along]
    windows = list(taps(along, counts))
    if is_max:
        framed = np.pad(wide(np, image), [(0, 0), (0, 0), *margins], constant_values=-math.inf)
        winners = np.stack([framed[met] for met in windows]).argmax(0)
    elif count_include_pad:
        grad = grad / len(windows)
    else:
        inside = np.pad(np.ones(sizes, grad.dtype), margins)
        grad = grad / np.maximum(sum(inside[met] for met in windows), 1)
    result = np.zeros((*image.shape[:2], *[size + sum(margin) for size, margin in zip(sizes, margins)]), grad.dtype)
    for number, met in enumerate(windows):
        result[met] += np.where(winners == number, grad, 0) if is_max else grad
    result = result[(..., *[slice(slide.before, slide.before + size) for slide, size in zip(along, sizes)])]
    return packed(np, result, "NCHW", layout)


for _kind in ("max", "avg"):
    _doc = f"The gradient of `{_kind}_pool2d` with respect to the data."
    _backward = SpatialOperator(f"grad.{_kind}_pool2d_backward", 2, _pooled_gradient, _doc, prints=PRINTED_ATTRIBUTES)
    _backward.in_library(partial(_unpool, _kind == "max"))


def _without_mode(output_grad: Any, x: Any, indices: Any, axis: Any = None, mode: Any = "") -> dict[str, Any]:
    """TVM prints an empty `mode`, which means nothing and which its own parser refuses."""
    return {"*": (output_grad, x, indices, axis)}


@operator("grad.take_backward", adapt=_without_mode)
def take_backward(output_grad: Tensor, x: Tensor, indices: Tensor, axis: OptionalInt = None) -> ir.Type:
    """The gradient of `take` with respect to its source."""
    return x


@take_backward.in_library
def _take_backward(np: Any, output_grad: Any, x: Any, indices: Any, axis: int | None) -> Any:
    grad = output_grad if output_grad.dtype.kind in "iu" else wide(np, output_grad)
    result = np.zeros(x.size if axis is None else x.shape, grad.dtype)
    axis = axis_of(axis or 0, result.ndim)
    if grad.shape != (taken := (*result.shape[:axis], *indices.shape, *result.shape[axis + 1 :])):
        raise Mistake(f"`output_grad` must have the shape of what was taken, {taken}, got {grad.shape}")
    outside = indices[(indices < 0) | (indices >= result.shape[axis])]
    if outside.size:
        raise Mistake(f"the index {outside[0]} is out of range for an axis of extent {result.shape[axis]}")
    np.add.at(result, (*[slice(None)] * axis, indices), grad)
    return result.reshape(x.shape)
