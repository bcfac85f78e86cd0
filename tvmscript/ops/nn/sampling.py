"""Sampling an image at a grid of points, whose coordinates run from -1 to 1 with the last spatial axis first."""

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import binary, cast, if_then_else, select
from tvmscript.ops.arrays import all_of, clamped, converted, widened
from tvmscript.ops.checks import require_choice, require_rank, require_shape
from tvmscript.ops.kernels import Array, like, math, reduced, stored
from tvmscript.ops.nn.interpolation import coordinate_type, neighbours, summed
from tvmscript.ops.nn.layouts import axis_sizes, dims_in, layout_of, parse_layout, relaid
from tvmscript.ops.nn.spatial import SpatialOperator
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Flag, Shape, Tensor, Text
from tvmscript.ops.shapes import shaped
from tvmscript.ops.values import as_size

_BICUBIC_ALPHA = -0.75
_NEIGHBOURS = {"nearest": 1, "bilinear": 2, "bicubic": 4}


def _spatial_axes(layout: str) -> str:
    return "DHW" if "D" in layout else "HW"


@operator("image.grid_sample")
def grid_sample(
    data: Tensor,
    grid: Tensor,
    method: Text = "bilinear",
    layout: Text = "NCHW",
    padding_mode: Text = "zeros",
    align_corners: Flag = False,
) -> ir.Type:
    """The data at the points of a grid, which is indexed by batch, coordinate, then space."""
    axes = _spatial_axes(layout)
    arranged = layout_of(layout, "NC" + axes)
    sizes = axis_sizes(data, "data", arranged)
    points = sizes and grid.dims and require_rank(grid, "grid", len(axes) + 2)
    sizes = sizes | dict(zip(axes, points[2:])) if sizes and points else None
    return shaped(data, dims_in(sizes, arranged), len(arranged.dimensions))


def _brought_inside(x: ir.Expr, size: ir.Expr, padding_mode: str, align_corners: bool) -> ir.Expr:
    if padding_mode == "zeros":
        return x
    last = cast(size - 1, x.ty)
    if padding_mode == "reflection":
        # The mirrors stand at the centres of the edge pixels, or else at their outer sides.
        margin = like(0 if align_corners else 0.5, x)
        length = binary(ir.Max, last + margin + margin, like(1, x))
        phase = x + margin - math("floor", (x + margin) / (length + length)) * (length + length)
        x = length - math("fabs", phase - length) - margin
    return clamped(x, like(0, x), last)


def _taps(
    coordinates: Array, size: ir.Expr, method: str, padding_mode: str, align_corners: bool
) -> tuple[Array, Array]:
    """Along one axis, the index and weight of each point's neighbours, by neighbour and then point."""

    def near(at: Sequence[ir.Expr]) -> list[tuple[ir.Expr, ir.Expr]]:
        x = coordinates[at]
        if method == "bicubic":
            return [
                (_brought_inside(cast(index, x.ty), size, padding_mode, align_corners), weight)
                for index, weight in neighbours(x, _BICUBIC_ALPHA)
            ]
        return neighbours(x) if method == "bilinear" else [(math("nearbyint", x), like(1, x))]

    def table(part: int, name: str, ty: ir.PrimType) -> Array:
        def element(neighbour: ir.Expr, *at: ir.Expr) -> ir.Expr:
            *others, chosen = [cast(pair[part], ty) for pair in near(at)]
            for number, value in enumerate(others):
                chosen = select(binary(ir.EQ, neighbour, number), value, chosen)
            return chosen

        return stored(Array([_NEIGHBOURS[method], *coordinates.shape], element), name)

    return table(0, "indices", ir.INT64), table(1, "weights", coordinates.ty)


@grid_sample.lowering
def _grid_sample(
    out: Any, data: Array, grid: Array, method: str, layout: str, padding_mode: str, align_corners: bool
) -> Array:
    require_choice("method", method, _NEIGHBOURS)
    require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    source, plain = parse_layout(layout), parse_layout("NC" + _spatial_axes(layout))
    image = converted(relaid(data, source, plain), coordinate_type(data.ty))
    grid = converted(grid, coordinate_type(grid.ty))
    sizes = image.shape[2:]
    require_shape(ir.TensorType(grid.shape), "grid", [image.shape[0], len(sizes), *[None] * len(sizes)])

    def along(axis: int, size: ir.Expr) -> tuple[Array, Array]:
        def coordinate(batch: ir.Expr, *point: ir.Expr) -> ir.Expr:
            x = grid[[batch, len(sizes) - 1 - axis, *point]]
            half, one = like(0.5, x), like(1, x)
            x = (x + one) * cast(size - 1, x.ty) * half if align_corners else (x + one) * cast(size, x.ty) * half - half
            return x if method == "bicubic" else _brought_inside(x, size, padding_mode, align_corners)

        coordinates = stored(Array([grid.shape[0], *grid.shape[2:]], coordinate), "coordinates")
        return _taps(coordinates, size, method, padding_mode, align_corners)

    tables = [along(axis, size) for axis, size in enumerate(sizes)]

    def term(at: Sequence[ir.Expr], chosen: Sequence[ir.Expr]) -> ir.Expr:
        batch, channel, *point = at
        indices = [table[[neighbour, batch, *point]] for (table, _), neighbour in zip(tables, chosen)]
        value = image[[batch, channel, *[clamped(index, 0, size - 1) for index, size in zip(indices, sizes)]]]
        for (_, weights), neighbour in zip(tables, chosen):
            value *= cast(weights[[neighbour, batch, *point]], value.ty)
        inside = all_of([bound for index, size in zip(indices, sizes) for bound in (index >= 0, index < size)])
        return if_then_else(inside, value, like(0, value))

    shape = [*image.shape[:2], *grid.shape[2:]]
    return relaid(reduced(ir.Add, shape, [_NEIGHBOURS[method]] * len(sizes), term, "sampled"), plain, source)


def _grid_type(data: Tensor, size: Shape, align_corners: Flag = True) -> ir.Type:
    """The grid that an affine transform for each batch makes of evenly spaced points."""
    rank = size.ty.ndim
    if rank not in (2, 3):
        raise Mistake("`size` must be known to have 2 or 3 extents")
    dims = require_shape(data, "data", (None, rank, rank + 1))
    known = (dims[0], as_size(rank), *size.values) if dims and isinstance(size, ir.ShapeExpr) else None
    return shaped(data, known, rank + 2)


affine_grid = SpatialOperator("image.affine_grid", 2, _grid_type)


@affine_grid.lowering
def _affine_grid(out: Any, data: Array, size: Sequence[ir.Expr], align_corners: bool) -> Array:
    transform = widened(data)

    def spaced(index: ir.Expr, count: ir.Expr) -> ir.Expr:
        steps = binary(ir.Max, count - 1, 1) if align_corners else count
        return cast(2 * index + 1 - count, transform.ty) / cast(steps, transform.ty)

    def element(batch: ir.Expr, row: ir.Expr, *point: ir.Expr) -> ir.Expr:
        coordinates = reversed(list(map(spaced, point, size)))
        terms = [transform[batch, row, column] * x for column, x in enumerate(coordinates)]
        return summed([transform[batch, row, len(size)], *terms])

    return Array([data.shape[0], len(size), *size], element)
