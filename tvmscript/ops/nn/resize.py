"""Resizing images and volumes, one spatial axis after another."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import binary, cast, constant, select
from tvmscript.ops.arrays import all_of, clamped, converted, replaced
from tvmscript.ops.checks import require_choice
from tvmscript.ops.kernels import Array, like, math, stored
from tvmscript.ops.nn.interpolation import coordinate_type, neighbours, summed
from tvmscript.ops.nn.layouts import axis_sizes, dims_in, layout_of, parse_layout, relaid
from tvmscript.ops.nn.spatial import SPATIAL_AXES, SpatialOperator
from tvmscript.ops.parameters import Attribute, Float, Int, OptionalDType, Shape, Tensor, Text, as_float32
from tvmscript.ops.shapes import shaped
from tvmscript.ops.values import as_sequence

Region = Annotated[tuple[ir.FloatImm, ...], Attribute(lambda value: tuple(map(as_float32, as_sequence(value or 0.0))))]

_SLACK = 1e-5
"""How near a whole number a coordinate must be to count as it, when rounding down or up."""

_ROUNDINGS: dict[str, Callable[[ir.Expr], ir.Expr]] = {
    "round": lambda x: math("nearbyint", x),
    "round_prefer_floor": lambda x: math("ceil", x - like(0.5, x)),
    "round_prefer_ceil": lambda x: math("floor", x + like(0.5, x)),
    "floor": lambda x: math("floor", x + like(_SLACK, x)),
    "ceil": lambda x: math("ceil", x - like(_SLACK, x)),
}
_MODES = "half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn", "tf_crop_and_resize"


class _Axis(NamedTuple):
    """One spatial axis: its place, its extents before and after, and the part of it that is cropped."""

    place: int
    size: ir.Expr
    target: ir.Expr
    start: float
    end: float

    def coordinate(self, index: ir.Expr, mode: str) -> ir.Expr:
        """Where in the source the result's element `index` lies. In float32, whose roundings decide ties."""
        x, size, target = (cast(value, ir.FLOAT32) for value in (index, self.size, self.target))
        half, one = like(0.5, x), like(1, x)
        steps = binary(ir.Max, target - one, one)
        match mode:
            case "half_pixel":
                return (x + half) * (size / target) - half
            case "pytorch_half_pixel":
                return select(target > one, self.coordinate(index, "half_pixel"), like(0, x))
            case "tf_half_pixel_for_nn":
                return (x + half) * (size / target)
            case "asymmetric":
                return size / target * x
            case "align_corners":
                return (size - one) / steps * x
        start, end = like(self.start, x), like(self.end, x)
        cropped = start * (size - one) + x * (end - start) * (size - one) / steps
        return select(target > one, cropped, half * (start + end) * (size - one))


def _nearest(data: Array, axis: _Axis, mode: str, rounding: str) -> Array:
    rounding = rounding or ("round" if mode == "align_corners" else "floor")
    require_choice("rounding_method", rounding, _ROUNDINGS)
    rounded = Array([axis.target], lambda index: _ROUNDINGS[rounding](axis.coordinate(index, mode)))
    sources = stored(rounded, "sources", ir.INT64)

    def element(*at: ir.Expr) -> ir.Expr:
        return data[replaced(at, [axis.place], [clamped(sources[at[axis.place]], 0, axis.size - 1)])]

    return Array(replaced(data.shape, [axis.place], [axis.target]), element)


def _interpolated(data: Array, axis: _Axis, mode: str, cubic_alpha: float | None, excludes: bool) -> Array:
    """Linear, or cubic if there is an alpha. `excludes` leaves out neighbours that lie past an edge."""
    coordinates = stored(Array([axis.target], lambda index: axis.coordinate(index, mode)), "coordinates")

    def element(*at: ir.Expr) -> ir.Expr:
        near = neighbours(coordinates[at[axis.place]], cubic_alpha)
        if excludes:
            near = [(i, select(all_of([i >= 0, i < axis.size]), weight, like(0, weight))) for i, weight in near]
        total = summed([data[replaced(at, [axis.place], [clamped(i, 0, axis.size - 1)])] * w for i, w in near])
        return total / summed([weight for _, weight in near]) if excludes else total

    return stored(Array(replaced(data.shape, [axis.place], [axis.target]), element), "resized")


def _extrapolated(image: Array, along: Sequence[_Axis], fill: float) -> Array:
    def element(*at: ir.Expr) -> ir.Expr:
        inside = []
        for axis in along:
            x = axis.coordinate(at[axis.place], "tf_crop_and_resize")
            inside += [x >= like(0, x), x <= cast(axis.size - 1, x.ty)]
        return select(all_of(inside), image[at], cast(constant(fill, ir.FLOAT32), image.ty))

    return Array(image.shape, element)


def _lower(
    out: Any,
    data: Array,
    size: Sequence[ir.Expr],
    roi: Sequence[ir.FloatImm],
    layout: str,
    method: str,
    mode: str,
    rounding_method: str,
    cubic_alpha: float,
    cubic_exclude: int,
    extrapolation_value: float,
    out_dtype: str | None,
) -> Array:
    method = method.lower()
    require_choice("method", method, ("nearest_neighbor", "linear", "cubic"))
    require_choice("coordinate_transformation_mode", mode, _MODES)
    axes, source = SPATIAL_AXES[len(size)], parse_layout(layout)
    working = source.without_blocks(axes)
    image = relaid(data, source, working)
    places = [working.dimensions.index(axis) for axis in axes]
    along = [
        _Axis(place, image.shape[place], target, start.value, end.value)
        for place, target, start, end in zip(places, size, roi, roi[len(size) :])
    ]
    # The last axis needs a gather, so it goes first, while an enlarged image is still small.
    for axis in reversed(along):
        if method == "nearest_neighbor":
            image = _nearest(image, axis, mode, rounding_method)
        else:
            alpha = cubic_alpha if method == "cubic" else None
            image = converted(image, coordinate_type(data.ty))
            image = _interpolated(image, axis, mode, alpha, method == "cubic" and bool(cubic_exclude))
    if mode == "tf_crop_and_resize":
        image = _extrapolated(image, along, extrapolation_value)
    return relaid(image, working, source)


def _define(rank: int, default_rounding: str) -> None:
    axes = SPATIAL_AXES[rank]

    def rule(
        data: Tensor,
        size: Shape,
        roi: Region = (),
        layout: Text = "NC" + axes,
        method: Text = "linear",
        coordinate_transformation_mode: Text = "half_pixel",
        rounding_method: Text = default_rounding,
        cubic_alpha: Float = -0.75,
        cubic_exclude: Int = 0,
        extrapolation_value: Float = 0.0,
        out_dtype: OptionalDType = None,
    ) -> ir.Type:
        if size.ty.ndim not in (-1, rank):
            raise Mistake(f"`size` must have {rank} extents, got {size.ty.ndim}")
        arranged = layout_of(layout, "NC" + axes)
        sizes = axis_sizes(data, "data", arranged)
        sizes = sizes | dict(zip(axes, size.values)) if sizes and isinstance(size, ir.ShapeExpr) else None
        dtype = None if out_dtype == "void" else out_dtype
        return shaped(data, dims_in(sizes, arranged), len(arranged.dimensions), dtype)

    doc = f"Resize the {rank} spatial axes by nearest, linear or cubic interpolation."
    SpatialOperator(f"image.resize{rank}d", rank, rule, doc).lowering(_lower)


_define(2, "round")
_define(3, "")
