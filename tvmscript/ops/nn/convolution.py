"""Convolutions and their transposes, over one, two or three spatial axes.

Static sizes get a generated kernel, which needs no copy of the patches. Symbolic ones run as matrix products in
BLAS, unless there are too few channels to pay for that copy, as in a depthwise group or a colour image.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import binary, constant, if_then_else
from tvmscript.ops.arrays import accumulator, all_of, converted, padded, replaced, static_count
from tvmscript.ops.checks import require_multiple, require_positive
from tvmscript.ops.kernels import Array, like, reduced, stored
from tvmscript.ops.nn import patches
from tvmscript.ops.nn.layouts import axis_sizes, dims_in, layout_of, packed, parse_layout, relaid, sizes_in, unpacked
from tvmscript.ops.nn.spatial import SPATIAL_AXES, Slide, SpatialOperator, slides
from tvmscript.ops.parameters import Int, Ints, OptionalDType, OptionalText, Tensor, Text
from tvmscript.ops.shapes import common_dtype, common_vdevice, is_multiple, shown
from tvmscript.symbolic import provably_different, provably_equal, simplify

_MOST_SPARSE_PRODUCTS = 4_000_000
_FEWEST_BLAS_INPUTS = 5
_FEWEST_BLAS_OUTPUTS = 16

Sizes = Mapping[str, ir.Expr]


class _Convolution(NamedTuple):
    """The attributes of a call. Only a transpose has `output_padding`."""

    strides: Sequence[int]
    padding: Sequence[int]
    output_padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    data_layout: str
    kernel_layout: str
    out_layout: Any
    out_dtype: str | None

    @property
    def axes(self) -> str:
        return SPATIAL_AXES[len(self.strides)]

    def slides(self, window: Sequence[Any]) -> list[Slide]:
        return slides(window, self.strides, self.dilation, self.padding)


def _result_type(data: ir.TensorType, weight: ir.TensorType, conv: _Convolution) -> ir.Type:
    require_positive("groups", conv.groups)
    image = axis_sizes(data, "data", layout_of(conv.data_layout, "NC" + conv.axes))
    kernel = axis_sizes(weight, "weight", layout_of(conv.kernel_layout, "OI" + conv.axes))
    layout = layout_of(conv.out_layout, "NC" + conv.axes)
    dtype = common_dtype(data, weight) if conv.out_dtype in (None, "void") else conv.out_dtype
    sizes = _result_sizes(image, kernel, conv) if image and kernel else None
    return ir.TensorType(dims_in(sizes, layout), dtype, len(layout.dimensions), common_vdevice(data, weight))


def _result_sizes(image: Sizes, kernel: Sizes, conv: _Convolution) -> Sizes:
    inputs = kernel["I"] if conv.output_padding else kernel["I"] * conv.groups
    if provably_different(image["C"], inputs):
        grouping = f" in its {conv.groups} groups" * (conv.groups > 1)
        raise Mistake(f"`data` has {shown(image['C'])} channels, but `weight` takes {shown(inputs)}{grouping}")
    along = dict(zip(conv.axes, conv.slides([kernel[axis] for axis in conv.axes])))
    if not conv.output_padding:
        require_multiple(kernel["O"], "the number of output channels", conv.groups, "`groups`")
        return {"N": image["N"], "C": kernel["O"]} | {axis: along[axis].positions(image[axis]) for axis in along}
    require_multiple(inputs, "the number of input channels", conv.groups, "`groups`")
    if any(extra >= stride for extra, stride in zip(conv.output_padding, conv.strides)):
        raise Mistake(
            f"`output_padding`, {list(conv.output_padding)}, must be less than `strides`, {list(conv.strides)}"
        )
    return {"N": image["N"], "C": kernel["O"] * conv.groups} | {
        axis: slide.covered(image[axis]) + (extra - slide.before - slide.after)
        for (axis, slide), extra in zip(along.items(), conv.output_padding)
    }


def _suits_a_kernel(conv: _Convolution, products: float, inputs: ir.Expr, outputs: ir.Expr) -> bool:
    is_thin = static_count([inputs]) < _FEWEST_BLAS_INPUTS or static_count([outputs]) < _FEWEST_BLAS_OUTPUTS
    if conv.output_padding and max(conv.strides) > 1:
        # The kernel of such a transpose mostly multiplies by the zeros between elements; the library does not.
        return products <= _MOST_SPARSE_PRODUCTS or (is_thin and conv.groups > 1)
    return products < math.inf or is_thin


def _lower(out: ir.TensorType, data: Array, weight: Array, conv: _Convolution) -> Any:
    source, kernel_layout, target = map(parse_layout, (conv.data_layout, conv.kernel_layout, conv.out_layout))
    require_positive("dilation", *conv.dilation)
    given, kernel = sizes_in(data.shape, source), sizes_in(weight.shape, kernel_layout)
    sizes = {axis: simplify(size) for axis, size in _result_sizes(given, kernel, conv).items()}
    window = [kernel[axis] for axis in conv.axes]
    inputs = simplify(kernel["I"] // conv.groups if conv.output_padding else kernel["I"])
    outputs = simplify(sizes["C"] // conv.groups)
    if not (provably_equal(given["C"], inputs * conv.groups) and is_multiple(sizes["C"], conv.groups)):
        return NotImplemented
    if not _suits_a_kernel(conv, static_count([*sizes.values(), inputs, *window]), inputs, outputs):
        return NotImplemented

    ty = accumulator(ir.prim_type(out.dtype))
    plain = parse_layout(target.axes)
    spatial = [plain.axes.index(axis) for axis in conv.axes]
    channel = plain.axes.index("C")
    image = converted(relaid(data, source, plain), ty)
    filters = converted(relaid(weight, kernel_layout, parse_layout("OI" + conv.axes)), ty)
    along = conv.slides(window)
    if conv.output_padding:
        image, along = _spread(image, spatial, along, conv.output_padding)
        filters = _turned(filters, inputs, outputs, conv.groups)
    margins = {axis: (slide.before, slide.after) for axis, slide in zip(spatial, along)}
    framed = padded(image, margins, constant(0, ty))
    framed = framed if framed is data else stored(framed, "padded")

    def term(at: Sequence[ir.Expr], inner: Sequence[ir.Expr]) -> ir.Expr:
        first = at[channel] // outputs * inputs if conv.groups > 1 else 0
        met = [at[axis] * slide.stride + tap * slide.dilation for axis, slide, tap in zip(spatial, along, inner[1:])]
        return framed[replaced(at, [channel, *spatial], [first + inner[0], *met])] * filters[[at[channel], *inner]]

    result = reduced(ir.Add, [sizes[axis] for axis in plain.axes], [inputs, *window], term, "convolution")
    return relaid(result, plain, target)


def _spread(
    image: Array, spatial: Sequence[int], along: Sequence[Slide], output_padding: Sequence[int]
) -> tuple[Array, list[Slide]]:
    """A transpose is a convolution of stride 1 over the image with zeros between its elements: both of those."""

    def element(*at: ir.Expr) -> ir.Expr:
        value = image[replaced(at, spatial, [at[axis] // slide.stride for axis, slide in zip(spatial, along)])]
        on_grid = all_of([binary(ir.EQ, at[axis] % slide.stride, 0) for axis, slide in zip(spatial, along)])
        return if_then_else(on_grid, value, like(0, value))

    sizes = [simplify((image.shape[axis] - 1) * slide.stride + 1) for axis, slide in zip(spatial, along)]
    return Array(replaced(image.shape, spatial, sizes), element), [
        slide._replace(stride=1, before=slide.span - 1 - slide.before, after=slide.span - 1 - slide.after + extra)
        for slide, extra in zip(along, output_padding)
    ]


def _turned(filters: Array, inputs: ir.Expr, outputs: ir.Expr, groups: int) -> Array:
    """The filters of a transpose as those of a convolution: mirrored, and with the groups along the outputs."""
    window = filters.shape[2:]

    def element(output: ir.Expr, member: ir.Expr, *offsets: ir.Expr) -> ir.Expr:
        channels = (output % outputs, output // outputs * inputs + member) if groups > 1 else (output, member)
        return filters[[*channels, *[size - 1 - offset for size, offset in zip(window, offsets)]]]

    return Array([outputs * groups, inputs, *window], element)


def _run(np: Any, data: Any, weight: Any, conv: _Convolution) -> Any:
    require_positive("dilation", *conv.dilation)
    image = unpacked(data, conv.data_layout, "NC" + conv.axes)
    filters = unpacked(weight, conv.kernel_layout, ("IO" if conv.output_padding else "OI") + conv.axes)
    along = conv.slides(filters.shape[2:])
    is_integer = "int" in conv.out_dtype if conv.out_dtype not in (None, "void") else data.dtype.kind in "iub"
    if is_integer:
        # Sums of products of 16-bit integers are exact in float64, for which there is BLAS.
        exact = np.float64 if max(data.itemsize, weight.itemsize) <= 2 else np.int64
        image, filters = image.astype(np.int64).astype(exact), filters.astype(np.int64).astype(exact)
    else:
        dtype = np.float64 if conv.out_dtype == "float64" or data.dtype.char == "d" else np.float32
        image, filters = image.astype(dtype, copy=False), filters.astype(dtype, copy=False)
    if conv.output_padding:
        result = patches.convolve_transposed(np, image, filters, along, conv.groups, conv.output_padding)
    else:
        result = patches.convolve(np, image, filters, along, conv.groups)
    return packed(np, result.astype(np.int64) if is_integer else result, "NC" + conv.axes, conv.out_layout)


def _implement(operator: SpatialOperator, attributes: Callable[..., _Convolution]) -> None:
    operator.lowering(lambda out, data, weight, *given: _lower(out, data, weight, attributes(*given)))
    operator.in_library(lambda np, data, weight, *given: _run(np, data, weight, attributes(*given)))


def _not_transposed(strides: Sequence[int], padding: Sequence[int], *rest: Any) -> _Convolution:
    return _Convolution(strides, padding, (), *rest)


def _define(rank: int) -> None:
    axes, ones, zeros = SPATIAL_AXES[rank], (1,) * rank, (0,) * rank

    def convolution(
        data: Tensor,
        weight: Tensor,
        strides: Ints = ones,
        padding: Ints = zeros,
        dilation: Ints = ones,
        groups: Int = 1,
        data_layout: Text = "NC" + axes,
        kernel_layout: Text = "OI" + axes,
        out_layout: OptionalText = None,
        out_dtype: OptionalDType = None,
    ) -> ir.Type:
        conv = _Convolution(strides, padding, (), dilation, groups, data_layout, kernel_layout, out_layout, out_dtype)
        return _result_type(data, weight, conv)

    def transpose(
        data: Tensor,
        weight: Tensor,
        strides: Ints = ones,
        padding: Ints = zeros,
        output_padding: Ints = zeros,
        dilation: Ints = ones,
        groups: Int = 1,
        data_layout: Text = "NC" + axes,
        kernel_layout: Text = "IO" + axes,
        out_layout: OptionalText = None,
        out_dtype: OptionalDType = None,
    ) -> ir.Type:
        layouts = data_layout, kernel_layout, out_layout
        conv = _Convolution(strides, padding, output_padding, dilation, groups, *layouts, out_dtype)
        return _result_type(data, weight, conv)

    name = f"nn.conv{rank}d"
    _implement(SpatialOperator(name, rank, convolution, f"Slide filters over {rank}-D data."), _not_transposed)
    doc = f"The transpose of `conv{rank}d`: each element spreads through the filters."
    _implement(SpatialOperator(f"{name}_transpose", rank, transpose, doc), _Convolution)


for _rank in SPATIAL_AXES:
    _define(_rank)
