"""Pooling regions of interest to a fixed size. Each region is a row of batch index, left, top, right and bottom."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.arrays import wide
from tvmscript.ops.checks import require_choice, require_positive, require_shape
from tvmscript.ops.nn.layouts import axis_sizes, dims_in, packed, parse_layout, unpacked
from tvmscript.ops.nn.spatial import SpatialOperator
from tvmscript.ops.parameters import Flag, Float, Int, Ints, Tensor, Text
from tvmscript.ops.shapes import shaped
from tvmscript.ops.values import as_size

_MOST_SAMPLES = 1 << 14
"""Along one axis of one region. More than this comes of a corrupt region, and would exhaust memory."""


def _pooled_type(data: ir.TensorType, rois: ir.TensorType, pooled_size: Sequence[int], layout: str) -> ir.Type:
    require_choice("layout", layout, ("NCHW", "NHWC"))
    sizes = axis_sizes(data, "data", parse_layout(layout))
    regions = require_shape(rois, "rois", (None, 5))
    sizes = (
        sizes | {"N": regions[0], "H": as_size(pooled_size[0]), "W": as_size(pooled_size[1])}
        if sizes and regions
        else None
    )
    return shaped(data, dims_in(sizes, parse_layout(layout)), 4)


def _each_region(
    np: Any, data: Any, rois: Any, pooled_size: Sequence[int], scale: float, layout: str, pool: Callable[..., Any]
) -> Any:
    """`pool` gets an image indexed by row, column and channel, then the bounds of the rows and of the columns."""
    require_positive("pooled_size", *pooled_size)
    images = np.ascontiguousarray(wide(np, unpacked(data, layout, "NHWC")))
    rois = wide(np, rois)
    result = np.empty((len(rois), *pooled_size, images.shape[3]), images.dtype)
    for number, (batch, corners) in enumerate(zip(rois[:, 0].tolist(), rois[:, 1:] * scale)):
        if not -1 < batch < len(images):
            raise Mistake(f"region {number} is of image {batch:g}, but the batch has {len(images)}")
        if not np.isfinite(corners).all():
            raise Mistake(f"region {number} has a corner that is not finite")
        result[number] = pool(images[int(batch)], corners[1::2], corners[::2])
    return packed(np, result, "NHWC", layout)


def _aligned_type(
    data: Tensor,
    rois: Tensor,
    pooled_size: Ints,
    spatial_scale: Float,
    sample_ratio: Int = -1,
    aligned: Flag = False,
    layout: Text = "NCHW",
    mode: Text = "avg",
) -> ir.Type:
    """The mean or the maximum of evenly spaced bilinear samples in each bin of each region."""
    require_choice("mode", mode, ("avg", "max"))
    return _pooled_type(data, rois, pooled_size, layout)


roi_align = SpatialOperator("vision.roi_align", 2, _aligned_type)


def _sampling(np: Any, bounds: Any, bins: int, size: int, sample_ratio: int, aligned: bool) -> tuple[slice, Any]:
    """The pixels of one axis that a region samples, and their weights by bin, sample and pixel."""
    start, end = bounds
    width = (end - start if aligned else max(end - start, bounds.dtype.type(1))) / bins
    samples = sample_ratio if sample_ratio > 0 else max(0, math.ceil(width))
    if bins * samples > _MOST_SAMPLES:
        raise Mistake(f"a region needs {bins * samples} samples along one axis; the limit is {_MOST_SAMPLES}")
    within = (np.arange(samples, dtype=bounds.dtype) + 0.5) * width / max(samples, 1)
    points = (start + np.arange(bins, dtype=bounds.dtype) * width)[:, None] + within
    counts = (points >= -1) & (points <= size)
    points = points.clip(0, size - 1)
    first, last = int(points.min(initial=size)), min(size, int(points.max(initial=0)) + 2)
    nearness = 1 - abs(points[..., None] - np.arange(first, last, dtype=bounds.dtype))
    return slice(first, last), nearness.clip(0) * counts[..., None]


@roi_align.in_library
def _roi_align(
    np: Any,
    data: Any,
    rois: Any,
    pooled_size: Sequence[int],
    spatial_scale: float,
    sample_ratio: int,
    aligned: bool,
    layout: str,
    mode: str,
) -> Any:
    def pool(image: Any, *bounds: Any) -> Any:
        (rows, down), (columns, across) = (
            _sampling(np, *axis, sample_ratio, aligned) for axis in zip(bounds, pooled_size, image.shape)
        )
        if mode == "avg":
            down, across = (weights.sum(1, keepdims=True) / max(1, weights.shape[1]) for weights in (down, across))
        by_row = np.tensordot(down, image[rows, columns], 1)
        return (across @ by_row[:, :, None]).max((1, 3), initial=-math.inf)

    return _each_region(np, data, rois, pooled_size, spatial_scale, layout, pool)


def _quantised_type(
    data: Tensor, rois: Tensor, pooled_size: Ints, spatial_scale: Float, layout: Text = "NCHW"
) -> ir.Type:
    """The maximum of the whole pixels in each bin of each region; 0 for an empty bin."""
    return _pooled_type(data, rois, pooled_size, layout)


roi_pool = SpatialOperator("vision.roi_pool", 2, _quantised_type)


@roi_pool.in_library
def _roi_pool(np: Any, data: Any, rois: Any, pooled_size: Sequence[int], spatial_scale: float, layout: str) -> Any:
    def bins_of(bounds: Any, bins: int, size: int) -> list[slice]:
        start, end = np.floor(bounds + 0.5)
        edges = np.arange(bins + 1, dtype=bounds.dtype) * (max(end - start + 1, bounds.dtype.type(1)) / bins)
        firsts, lasts = ((start + rounded).clip(0, size).astype(int) for rounded in (np.floor(edges), np.ceil(edges)))
        return list(map(slice, firsts[:-1], lasts[1:]))

    def maxima(array: Any, bins: list[slice]) -> Any:
        """Over the bins of the first axis, which become the second."""
        empty = np.zeros_like(array, shape=array.shape[1:])
        return np.stack([array[part].max(0) if part.stop > part.start else empty for part in bins], 1)

    def pool(image: Any, *bounds: Any) -> Any:
        rows, columns = map(bins_of, bounds, pooled_size, image.shape)
        return maxima(maxima(image[:, : columns[-1].stop], rows), columns)

    return _each_region(np, data, rois, pooled_size, spatial_scale, layout, pool)
