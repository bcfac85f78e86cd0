"""Markers for automatic differentiation, and the gradients of pooling and of `take`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import cast, constant, select
from tvmscript.ops.arrays import converted, flattened, padded, widened
from tvmscript.ops.checks import require_positive, require_shape
from tvmscript.ops.kernels import Array, like, reduced, stored, updated
from tvmscript.ops.nn.layouts import layout_of, parse_layout, relaid, require_layout
from tvmscript.ops.nn.pooling import PRINTED_ATTRIBUTES, elements_counted
from tvmscript.ops.nn.spatial import Slide, SpatialOperator, slides
from tvmscript.ops.operator import Operator, operator
from tvmscript.ops.parameters import Flag, Ints, OptionalInt, OptionalText, Tensor, Text, Value
from tvmscript.ops.shapes import axis_of, product, shown
from tvmscript.ops.values import as_int, as_size
from tvmscript.symbolic import provably_equal, simplify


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


def _zeros(shape: Sequence[ir.Expr], ty: ir.PrimType) -> Array:
    return Array(shape, lambda *at: constant(0, ty))


def _winners(image: Array, along: Sequence[Slide], shape: Sequence[ir.Expr]) -> Array:
    """The number of the first maximum in each window. A NaN beats all else."""
    margins = {axis: (slide.before, slide.after + slide.stride) for axis, slide in enumerate(along, 2)}
    framed = stored(padded(image, margins, constant(-math.inf, image.ty)), "framed")
    window = [slide.window for slide in along]
    peaks = reduced(ir.Max, shape, window, lambda at, tap: framed[_met(along, at, tap)], "peaks")

    def number(at: Sequence[ir.Expr], tap: Sequence[ir.Expr]) -> ir.Expr:
        value = framed[_met(along, at, tap)]
        wins = ir.Or(ir.EQ(value, peaks[at]), ir.NE(value, value))
        return select(wins, cast(tap[0] * window[1] + tap[1], ir.INT32), math.prod(window))

    return reduced(ir.Min, shape, window, number, "winners")


def _met(along: Sequence[Slide], at: Sequence[ir.Expr], tap: Sequence[ir.Expr]) -> list[ir.Expr]:
    """The place in the padded image of one element of the window at `at`."""
    return [*at[:2], *[i * slide.stride + k * slide.dilation for slide, i, k in zip(along, at[2:], tap)]]


def _in_nchw(name: str, array: Array, text: str) -> Array:
    require_layout(name, array.ndim, layout := layout_of(text, "NCHW"))
    array = relaid(array, layout, parse_layout("NCHW"))
    return widened(array) if array.ty.kind == "float" else converted(array, ir.FLOAT32)


def _unpool(
    is_max: bool,
    out: Any,
    output_grad: Array,
    data: Array,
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
    image, grad = _in_nchw("data", data, layout), _in_nchw("output_grad", output_grad, out_layout)
    require_positive("pool_size", *pool_size)
    require_positive("dilation", *dilation)
    along = slides(pool_size, strides, dilation, padding)
    spare = [simplify(size - given) for size, given in zip(image.shape[:2], grad.shape)]
    spare += [
        simplify(slide.positions(size, (slide.stride - 1) * ceil_mode) - given)
        for slide, size, given in zip(along, image.shape[2:], grad.shape[2:])
    ]
    if not all(isinstance(count, ir.IntImm) for count in spare):
        return NotImplemented
    if any(not 0 <= as_int(count) <= (ceil_mode and axis > 1) for axis, count in enumerate(spare)):
        given, pooled = [", ".join(map(shown, array.shape)) for array in (output_grad, data)]
        raise Mistake(f"`output_grad` has shape ({given}), which pooling ({pooled}) does not give")

    def share(*at: ir.Expr) -> ir.Expr:
        sides = [
            elements_counted(slide, i, size, False, ceil_mode) for slide, i, size in zip(along, at[2:], image.shape[2:])
        ]
        return grad[at] / cast(as_size(math.prod(pool_size)) if count_include_pad else product(sides), grad.ty)

    shares = grad if is_max else stored(Array(grad.shape, share), "shares")
    winners = _winners(image, along, grad.shape) if is_max else None

    def add(total: Array, n: ir.Expr, c: ir.Expr, row: ir.Expr, column: ir.Expr, *position: ir.Expr) -> Any:
        at = (n, c, *position)
        place, part = _met(along, at, (row, column)), shares[at]
        if winners:
            part = select(ir.EQ(winners[at], cast(row * pool_size[1] + column, ir.INT32)), part, like(0, part))
        return place, total[place] + part

    frame = [simplify(size + (s.before + s.after + s.stride)) for s, size in zip(along, image.shape[2:])]
    zeros = _zeros([*image.shape[:2], *frame], grad.ty)
    total = updated(zeros, "SSOOSS", [*grad.shape[:2], *map(as_size, pool_size), *grad.shape[2:]], add, "unpool")
    result = Array(image.shape, lambda n, c, h, w: total[n, c, h + along[0].before, w + along[1].before])
    return relaid(result, parse_layout("NCHW"), parse_layout(layout))


for _kind in ("max", "avg"):
    _doc = f"The gradient of `{_kind}_pool2d` with respect to the data."
    _backward = SpatialOperator(f"grad.{_kind}_pool2d_backward", 2, _pooled_gradient, _doc, prints=PRINTED_ATTRIBUTES)
    _backward.lowering(partial(_unpool, _kind == "max"))


def _without_mode(output_grad: Any, x: Any, indices: Any, axis: Any = None, mode: Any = "") -> dict[str, Any]:
    """TVM prints an empty `mode`, which means nothing and which its own parser refuses."""
    return {"*": (output_grad, x, indices, axis)}


@operator("grad.take_backward", adapt=_without_mode)
def take_backward(output_grad: Tensor, x: Tensor, indices: Tensor, axis: OptionalInt = None) -> ir.Type:
    """The gradient of `take` with respect to its source."""
    return x


@take_backward.lowering
def _take_backward(out: Any, output_grad: Array, x: Array, indices: Array, axis: int | None) -> Any:
    grad, shape = widened(output_grad), flattened(x).shape if axis is None else x.shape
    first = axis_of(axis or 0, len(shape))
    end, taken = first + indices.ndim, (*shape[:first], *indices.shape, *shape[first + 1 :])
    require_shape(ir.TensorType(grad.shape), "output_grad", taken)
    if not all(map(provably_equal, grad.shape, taken)):
        return NotImplemented

    def add(total: Array, *at: ir.Expr) -> Any:
        place = (*at[:first], indices[at[first:end]], *at[end:])
        return place, total[place] + grad[at]

    kinds = "S" * first + "O" * indices.ndim + "S" * (grad.ndim - end)
    total = updated(_zeros(shape, grad.ty), kinds, grad.shape, add, "untake")
    if total.ndim == x.ndim:
        return total
    return Array(x.shape, lambda *at: total[sum([i * product(x.shape[n + 1 :]) for n, i in enumerate(at)])])
