"""Maxima and means over windows, along one, two or three spatial axes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import gcd
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import binary, if_then_else
from tvmscript.ops.arrays import all_of, converted, padded, replaced, widened
from tvmscript.ops.checks import require_positive
from tvmscript.ops.kernels import Array, identity_of, like, reduced, stored
from tvmscript.ops.nn.layouts import axis_sizes, dims_in, layout_of, parse_layout, relaid
from tvmscript.ops.nn.spatial import SPATIAL_AXES, Slide, SpatialOperator, slides
from tvmscript.ops.parameters import Flag, Ints, OptionalInts, OptionalText, Tensor, Text
from tvmscript.ops.shapes import is_multiple, product, shaped
from tvmscript.ops.values import as_size
from tvmscript.symbolic import simplify

PRINTED_ATTRIBUTES = "pool_size strides dilation padding ceil_mode count_include_pad layout out_layout"


def _positions(slide: Slide, size: ir.Expr, ceil_mode: bool) -> ir.Expr:
    if not ceil_mode:
        return slide.positions(size)  # type: ignore[no-any-return]
    # Rounding up adds a last window that hangs over the end, unless it would start past the data.
    count = slide.positions(size, slide.stride - 1)
    overhang = slide.after + slide.stride - 1 - slide.span
    if overhang < 0:
        return count  # type: ignore[no-any-return]
    remainder = (size + (slide.before + overhang)) % slide.stride
    return if_then_else(remainder <= overhang if overhang else binary(ir.EQ, remainder, 0), count - 1, count)


def _pooled_type(
    data: ir.TensorType, axes: str, layout: str, out_layout: Any, resize: Callable[[int, ir.Expr], ir.Expr]
) -> ir.Type:
    """`resize` takes the number of a spatial axis and its extent to that of the result."""
    sizes = axis_sizes(data, "data", layout_of(layout, "NC" + axes))
    target = layout_of(out_layout, "NC" + axes)
    if sizes:
        sizes |= {axis: resize(number, sizes[axis]) for number, axis in enumerate(axes)}
    return shaped(data, dims_in(sizes, target), len(target.dimensions))


def _summable(data: Array) -> Array:
    """`data` in a dtype that the sum of a window does not overflow."""
    return converted(data, ir.INT32) if data.ty.kind != "float" and data.ty.bits < 32 else widened(data)


def _in_layout(
    data: Array, axes: str, layout: str, out_layout: str, pool: Callable[[Array, list[int]], Array]
) -> Array:
    """`pool` of the data and the places of its spatial axes, each of which is whole."""
    source = parse_layout(layout)
    working = source.without_blocks(axes)
    result = pool(_summable(relaid(data, source, working)), [working.dimensions.index(axis) for axis in axes])
    return relaid(result, working, parse_layout(out_layout))


def _combined(combine: type[ir.Binary], data: Array, along: Mapping[int, Slide], ceil_mode: bool) -> Array:
    """The windows that slide along some axes, given by their places."""
    counts = [simplify(_positions(slide, data.shape[axis], ceil_mode)) for axis, slide in along.items()]
    margins = {axis: (slide.before, slide.after + (slide.stride - 1) * ceil_mode) for axis, slide in along.items()}
    framed = padded(data, margins, identity_of(combine, data.ty))

    def term(at: Sequence[ir.Expr], offsets: Sequence[ir.Expr]) -> ir.Expr:
        met = [at[axis] * slide.stride + tap * slide.dilation for (axis, slide), tap in zip(along.items(), offsets)]
        return framed[replaced(at, along, met)]

    return reduced(combine, replaced(data.shape, along, counts), [s.window for s in along.values()], term, "pool")


def elements_counted(slide: Slide, position: ir.Expr, size: ir.Expr, with_padding: bool, ceil_mode: bool) -> ir.Expr:
    """How many elements of a window count towards its mean. What `ceil_mode` adds never does."""
    if not ceil_mode and (with_padding or not (slide.before or slide.after)):
        return as_size(slide.window)
    start = position * slide.stride - slide.before
    last = binary(ir.Min, (size + (slide.after * with_padding - 1) - start) // slide.dilation, slide.window - 1)
    first = 0 if with_padding else binary(ir.Max, (slide.dilation - 1 - start) // slide.dilation, 0)
    return binary(ir.Max, last - first + 1, 1)


def _lower_pool(
    combine: type[ir.Binary],
    out: Any,
    data: Array,
    pool_size: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
    layout: str,
    out_layout: str,
) -> Array:
    require_positive("pool_size", *pool_size)
    require_positive("dilation", *dilation)
    along = slides(pool_size, strides, dilation, padding)

    def pool(data: Array, spatial: list[int]) -> Array:
        placed, total = dict(zip(spatial, along)), data
        # Windows that overlap go axis by axis, which costs the sum of their sides and not the product.
        overlap = any(slide.window > slide.stride for slide in along)
        # Small ones that skip positions save too little by it, unless it also spares them strided loads.
        is_sparse = data.ndim - 1 not in spatial and all(slide.stride > 1 and slide.window <= 3 for slide in along)
        for some in [{axis: slide} for axis, slide in placed.items()] if overlap and not is_sparse else [placed]:
            total = _combined(combine, total, some, ceil_mode)
        if combine is ir.Max:
            return total

        def count(*at: ir.Expr) -> ir.Expr:
            sides = [
                elements_counted(placed[a], i, data.shape[a], count_include_pad, ceil_mode) for a, i in zip(spatial, at)
            ]
            return product(sides)

        counts = Array([total.shape[axis] for axis in spatial], count)
        if ceil_mode or (any(padding) and not count_include_pad):
            counts = stored(counts, "counts", data.ty if data.ty.kind == "float" else None)
        return Array(total.shape, lambda *at: binary(ir.Div, total[at], counts[[at[axis] for axis in spatial]]))

    return _in_layout(data, SPATIAL_AXES[len(along)], layout, out_layout, pool)


def _adaptive_window(position: ir.Expr, size: ir.Expr, count: int) -> tuple[ir.Expr, ir.Expr]:
    """The start and length of window `i` of `n`: from `i / n` of the axis to `(i + 1) / n`, rounded outwards."""
    if is_multiple(size, count):
        return position * (length := simplify(size // count)), length
    return position * size // count, (position * size % count + size + (count - 1)) // count


def _adaptive_sums(data: Array, counts: Mapping[int, int]) -> Array:
    def longest(size: ir.Expr, count: int) -> ir.Expr:
        common = count if is_multiple(size, count) else gcd(getattr(size, "value", 1), count)
        return simplify(size // count if common == count else (size + (2 * count - common - 1)) // count)

    def term(at: Sequence[ir.Expr], offsets: Sequence[ir.Expr]) -> ir.Expr:
        windows = [_adaptive_window(at[axis], data.shape[axis], count) for axis, count in counts.items()]
        value = data[replaced(at, counts, [start + offset for (start, _), offset in zip(windows, offsets)])]
        inside = [offset < n for (_, n), offset, most in zip(windows, offsets, extents) if not ir.same(n, most)]
        return if_then_else(all_of(inside), value, like(0, value))

    extents = [longest(data.shape[axis], count) for axis, count in counts.items()]
    return reduced(ir.Add, replaced(data.shape, counts, counts.values()), extents, term, "pool")


def _adaptive_mean(output_size: Sequence[int] | None, data: Array, spatial: list[int]) -> Array:
    if output_size is None:
        return data
    require_positive("output_size", *output_size)
    counts, total = dict(zip(spatial, output_size)), data
    is_even = all(is_multiple(data.shape[axis], count) for axis, count in counts.items())
    for some in [counts] if is_even else [{axis: count} for axis, count in counts.items()]:
        total = _adaptive_sums(total, some)

    def area(*at: ir.Expr) -> ir.Expr:
        return product([_adaptive_window(i, data.shape[axis], counts[axis])[1] for axis, i in zip(spatial, at)])

    areas = Array(output_size, area)
    if not is_even:
        areas = stored(areas, "counts", data.ty if data.ty.kind == "float" else None)
    return Array(total.shape, lambda *at: binary(ir.Div, total[at], areas[[at[axis] for axis in spatial]]))


def _define_pool(name: str, rank: int, combine: type[ir.Binary], doc: str, counts_padding: bool = False) -> None:
    axes, ones = SPATIAL_AXES[rank], (1,) * rank

    def rule(
        data: Tensor,
        pool_size: Ints = ones,
        strides: Ints = ones,
        padding: Ints = (0,) * rank,
        dilation: Ints = ones,
        ceil_mode: Flag = False,
        count_include_pad: Flag = counts_padding,
        layout: Text = "NC" + axes,
        out_layout: OptionalText = None,
    ) -> ir.Type:
        along = slides(pool_size, strides, dilation, padding)
        return _pooled_type(data, axes, layout, out_layout, lambda i, size: _positions(along[i], size, ceil_mode))

    SpatialOperator(name, rank, rule, doc, prints=PRINTED_ATTRIBUTES).lowering(partial(_lower_pool, combine))


def _define_adaptive_pool(name: str, rank: int, doc: str) -> None:
    axes = SPATIAL_AXES[rank]

    def rule(
        data: Tensor, output_size: OptionalInts = None, layout: Text = "NC" + axes, out_layout: OptionalText = None
    ) -> ir.Type:
        ty = _pooled_type(
            data, axes, layout, out_layout, lambda i, size: as_size(output_size[i]) if output_size else size
        )
        return data if isinstance(data.shape, ir.Expr) and not output_size and layout == out_layout else ty

    def lower(out: Any, data: Array, output_size: Sequence[int] | None, layout: str, out_layout: str) -> Array:
        return _in_layout(data, axes, layout, out_layout, partial(_adaptive_mean, output_size))

    SpatialOperator(name, rank, rule, doc).lowering(lower)


for _rank in SPATIAL_AXES:
    _define_pool(f"nn.max_pool{_rank}d", _rank, ir.Max, f"The maximum of each {_rank}-D window.")
    # TVM counts the padding by default in one and three dimensions, but not in two.
    _define_pool(f"nn.avg_pool{_rank}d", _rank, ir.Add, f"The mean of each {_rank}-D window.", _rank != 2)
    _define_adaptive_pool(
        f"nn.adaptive_avg_pool{_rank}d", _rank, f"Means of {_rank}-D windows sized to fit the result."
    )
