"""Layouts such as "NHWC" and "NCHW4c": which axis of an image or a kernel each dimension of a tensor holds.

A capital is an axis. "4c" is a block of 4 split off the axis C, and "[4c2n]" is two blocks in one dimension.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import if_then_else
from tvmscript.ops.kernels import Array, like
from tvmscript.ops.shapes import ZERO, Dims, shown
from tvmscript.ops.values import as_size
from tvmscript.symbolic import provably_different, simplify

_BLOCK = r"([1-9]\d{0,8})([a-z])"
_DIMENSION = rf"[A-Z]|{_BLOCK}|\[(?:{_BLOCK})+\]"


class Layout(NamedTuple):
    text: str
    dimensions: tuple[str, ...]
    """The letters that each dimension holds: a capital, or the small letters of its blocks."""
    blocks: Mapping[str, int]
    """The size of the block, by small letter."""

    @property
    def axes(self) -> str:
        return "".join([letters for letters in self.dimensions if letters.isupper()])

    def block_of(self, axis: str) -> int:
        return self.blocks.get(axis.lower(), 1)

    def without_blocks(self, axes: str) -> Layout:
        """This layout, or that of its capitals alone if any of `axes` is split."""
        return parse_layout(self.axes) if any(axis.lower() in self.blocks for axis in axes) else self


@lru_cache(maxsize=256)
def parse_layout(text: str) -> Layout:
    pieces = [match[0] for match in re.finditer(_DIMENSION, text)]
    dimensions = tuple([re.sub(r"[^A-Za-z]", "", piece) for piece in pieces])
    letters = "".join(dimensions)
    if "".join(pieces) != text or len(set(letters)) != len(letters) or not set(letters.upper()) <= set(letters):
        raise Mistake(f"{text!r} is not a layout", 'layouts are written like "NCHW", "NHWC" or "NCHW4c"')
    return Layout(text, dimensions, {letter: int(size) for size, letter in re.findall(_BLOCK, text)})


def layout_of(text: str, axes: str) -> Layout:
    """A layout that must arrange `axes`."""
    layout = parse_layout(text)
    if sorted(layout.axes) != sorted(axes):
        raise Mistake(f"the layout {text!r} must have exactly the axes {', '.join(axes)}")
    return layout


def require_layout(name: str, ndim: int, layout: Layout) -> None:
    if ndim not in (-1, len(layout.dimensions)):
        raise Mistake(f"`{name}` has {ndim} dimensions, but its layout {layout.text!r} has {len(layout.dimensions)}")


def sizes_in(dims: Dims, layout: Layout) -> dict[str, ir.Expr]:
    """The whole extent of each axis."""
    if not layout.blocks:
        return dict(zip(layout.dimensions, dims))
    return {axis: size * layout.block_of(axis) for axis, size in zip(layout.dimensions, dims) if axis.isupper()}


def axis_sizes(tensor: ir.TensorType, name: str, layout: Layout) -> dict[str, ir.Expr] | None:
    """The whole extent of each axis of an operand, if its shape is known."""
    require_layout(name, tensor.ndim, layout)
    if tensor.dims is None:
        return None
    for letters, size in zip(layout.dimensions, tensor.dims):
        if letters.islower() and provably_different(size, as_size(_block_size(layout, letters))):
            raise Mistake(f"`{name}` has a block of {shown(size)}, which its layout {layout.text!r} does not")
    return sizes_in(tensor.dims, layout)


def dims_in(sizes: Mapping[str, ir.Expr] | None, layout: Layout) -> Dims | None:
    """The shape that holds axes of these extents. The last block of an axis may be partly filled."""
    return None if sizes is None else tuple([_dimension(sizes, layout, letters) for letters in layout.dimensions])


def _dimension(sizes: Mapping[str, ir.Expr], layout: Layout, letters: str) -> ir.Expr:
    if letters.islower():
        return as_size(_block_size(layout, letters))
    block = layout.block_of(letters)
    return simplify(sizes[letters] if block == 1 else (sizes[letters] + (block - 1)) // block)


def _block_size(layout: Layout, letters: str) -> int:
    return math.prod([layout.blocks[letter] for letter in letters])


def relaid(array: Array, source: Layout, target: Layout) -> Array:
    """`array` in another layout; zeros complete a partly filled block."""
    if source.text == target.text:
        return array
    sizes = sizes_in(array.shape, source)

    def element(*indices: ir.Expr) -> ir.Expr:
        parts = {}
        for letters, index in zip(target.dimensions, indices):
            for letter in letters[:0:-1]:
                index, parts[letter] = index // target.blocks[letter], index % target.blocks[letter]
            parts[letters[0]] = index
        at = {axis: parts[axis] * target.block_of(axis) + parts.get(axis.lower(), 0) for axis in target.axes}
        value = array[[_index(at, source, letters) for letters in source.dimensions]]
        for letter in target.blocks:
            value = if_then_else(at[letter.upper()] < sizes[letter.upper()], value, like(0, value))
        return value

    return Array([_dimension(sizes, target, letters) for letters in target.dimensions], element)


def _index(at: Mapping[str, ir.Expr], layout: Layout, letters: str) -> ir.Expr:
    if letters.isupper():
        return at[letters] // layout.block_of(letters)
    index: ir.Expr = ZERO
    for letter in letters:
        index = index * layout.blocks[letter] + at[letter.upper()] % layout.blocks[letter]
    return index


def unpacked(array: Any, text: str, axes: str) -> Any:
    """A NumPy array in the layout `text`, with a dimension for each of `axes`, in their order."""
    if text == axes:
        return array
    layout = parse_layout(text)
    letters = "".join(layout.dimensions)
    sizes = {**dict(zip(layout.dimensions, array.shape)), **layout.blocks}
    order = [letters.index(letter) for axis in axes for letter in (axis, axis.lower()) if letter in letters]
    split = array.reshape([sizes[letter] for letter in letters])
    return split.transpose(order).reshape([sizes[axis] * layout.block_of(axis) for axis in axes])


def packed(np: Any, array: Any, axes: str, text: str) -> Any:
    """The inverse of `unpacked`."""
    if text == axes:
        return array
    layout = parse_layout(text)
    if layout.blocks:
        array = np.pad(array, [(0, -size % layout.block_of(axis)) for axis, size in zip(axes, array.shape)])
    sizes = {**{axis: size // layout.block_of(axis) for axis, size in zip(axes, array.shape)}, **layout.blocks}
    letters = [letter for axis in axes for letter in (axis, axis.lower()) if letter in sizes]
    split = array.reshape([sizes[letter] for letter in letters])
    moved = split.transpose([letters.index(letter) for letter in "".join(layout.dimensions)])
    return moved.reshape([math.prod([sizes[letter] for letter in group]) for group in layout.dimensions])
