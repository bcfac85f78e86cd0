"""Convolution of NumPy arrays as matrix products over patches. Arrays are indexed by batch, channel, then space."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from tvmscript.errors import Mistake
from tvmscript.ops.nn.spatial import Slide, taps

_PATCH_ELEMENTS = 1 << 19
"""Patches are gathered about this many elements at a time, so that they stay in cache and memory stays bounded."""


def convolve(np: Any, image: Any, filters: Any, along: Sequence[Slide], groups: int) -> Any:
    """`filters` is indexed by output channel, input channel within the group, then space."""
    batch, channels, *sizes = image.shape
    outputs, inputs, *window = filters.shape
    _check_channels(channels, inputs * groups, outputs, groups)
    positions = _checked([slide.positions(size) for slide, size in zip(along, sizes)])
    if any(slide.before or slide.after for slide in along):
        image = _framed(np, image, [(slide.before, slide.after) for slide in along])
    steps = image.strides[2:]
    patches = np.lib.stride_tricks.as_strided(
        image,
        (batch, channels, *window, *positions),
        (
            *image.strides[:2],
            *[step * slide.dilation for step, slide in zip(steps, along)],
            *[step * slide.stride for step, slide in zip(steps, along)],
        ),
    )
    depth, row = inputs * math.prod(window), math.prod(positions[1:])
    matrices = filters.reshape(groups, outputs // groups, depth)
    result = np.empty((batch, groups, outputs // groups, positions[0] * row), image.dtype)
    buffer = None
    for images, start, stop in _pieces(batch, positions[0], groups * depth * row):
        piece = patches[(images, slice(None), *[slice(None)] * len(window), slice(start, stop))]
        if not piece.flags.c_contiguous:
            # One buffer serves every piece, since fresh memory costs more to touch than the product to compute.
            buffer = np.empty(piece.size, image.dtype) if buffer is None else buffer
            piece, scattered = buffer[: piece.size].reshape(piece.shape), piece
            piece[...] = scattered
        columns = piece.reshape(len(piece), groups, depth, (stop - start) * row)
        np.matmul(matrices, columns, out=result[images, ..., start * row : stop * row])
    return result.reshape(batch, outputs, *positions)


def convolve_transposed(
    np: Any, image: Any, filters: Any, along: Sequence[Slide], groups: int, output_padding: Sequence[int]
) -> Any:
    """`filters` is indexed by input channel, output channel within the group, then space."""
    batch, channels, *sizes = image.shape
    inputs, outputs, *window = filters.shape
    _check_channels(channels, inputs, inputs, groups)
    covered = _checked([slide.covered(size) for slide, size in zip(along, sizes)])
    columns = np.ascontiguousarray(image).reshape(batch, groups, inputs // groups, math.prod(sizes))
    by_offset = filters.reshape(groups, inputs // groups, outputs, math.prod(window)).transpose(3, 0, 2, 1)
    result = np.zeros((batch, groups * outputs, *covered), image.dtype)
    for matrices, met in zip(np.ascontiguousarray(by_offset), taps(along, sizes)):
        result[met] += (matrices @ columns).reshape(batch, groups * outputs, *sizes)
    return _framed(np, result, [(-slide.before, extra - slide.after) for slide, extra in zip(along, output_padding)])


def _pieces(batch: int, rows: int, row_elements: int) -> Iterator[tuple[slice, int, int]]:
    """Images and the range of their rows: several small images at a time, or part of a large one."""
    row_step = max(1, _PATCH_ELEMENTS // max(1, row_elements))
    image_step = max(1, row_step // max(1, rows))
    for first in range(0, batch, image_step):
        for start in range(0, rows, row_step):
            yield slice(first, first + image_step), start, min(rows, start + row_step)


def _framed(np: Any, image: Any, margins: Sequence[tuple[int, int]]) -> Any:
    """`image` with margins of zeros; a negative margin crops it."""
    sizes = image.shape[2:]
    grown = [size + max(before, 0) + max(after, 0) for size, (before, after) in zip(sizes, margins)]
    kept = _checked([size + before + after for size, (before, after) in zip(sizes, margins)])
    if grown != list(sizes):
        canvas = np.zeros((*image.shape[:2], *grown), image.dtype)
        canvas[_box([max(before, 0) for before, _ in margins], sizes)] = image
        image = canvas
    return image[_box([max(-before, 0) for before, _ in margins], kept)]


def _box(starts: Sequence[int], sizes: Sequence[int]) -> tuple[Any, ...]:
    return (..., *[slice(start, start + size) for start, size in zip(starts, sizes)])


def _checked(sizes: list[int]) -> list[int]:
    if min(sizes) < 0:
        raise Mistake(f"the window and the padding leave the result a negative extent, {min(sizes)}")
    return sizes


def _check_channels(channels: int, taken: int, grouped: int, groups: int) -> None:
    if channels != taken:
        raise Mistake(f"`data` has {channels} channels, but `weight` takes {taken}")
    if grouped % groups:
        raise Mistake(f"{grouped} channels of `weight` do not divide into {groups} groups")
