"""Buffers, their layouts, and the ways to refer to their contents."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tvmscript.nodes.expressions import Expr, Range
from tvmscript.nodes.schema import Node, Variable, derived, ignored, node
from tvmscript.nodes.types import FLOAT32, INT64, PointerType, PrimType

DEFAULT_ALIGNMENT = 64
MEMORY_AXIS = "m"


@node
class LayoutIter(Node):
    """`extent` steps of `stride` along a named hardware axis."""

    extent: Expr
    stride: Expr
    axis: str = MEMORY_AXIS


class Layout(Node):
    __slots__ = ()


@node
class TileLayout(Layout):
    shard: tuple[LayoutIter, ...] = ()
    replica: tuple[LayoutIter, ...] = ()
    offset: tuple[tuple[str, Expr], ...] = ()


@node
class ComposeLayout(Layout):
    """A swizzle applied after a tile layout."""

    per_element: int
    swizzle_len: int
    atom_len: int
    tile: TileLayout
    swizzle_inner: bool = True


@node
class Buffer(Expr, Variable):
    """An array in memory. Without `strides` it is compact; without `elem_offset` it starts at its pointer.

    `axis_separators` and `broadcasts` (`buffer_type="auto"`) exist up to TVM 0.25, which also names a `handle` for it.
    """

    name: str = ignored()
    shape: tuple[Expr, ...]
    element: PrimType = FLOAT32
    strides: tuple[Expr, ...] = ()
    elem_offset: Expr | None = None
    scope: str = "global"
    align: int = DEFAULT_ALIGNMENT
    offset_factor: int = 1
    layout: Layout | None = None
    allocated_addr: tuple[Expr, ...] = ()
    axis_separators: tuple[int, ...] = ()
    broadcasts: bool = False
    handle: str | None = ignored(default=None)

    @property
    def ty(self) -> PointerType:
        return PointerType(self.element, self.scope)

    @property
    def dtype(self) -> str:
        return self.element.dtype

    @property
    def data(self) -> BufferData:
        return BufferData(self)

    @property
    def index_type(self) -> PrimType:
        return self.shape[0].ty.element if self.shape else INT64

    def __getitem__(self, index: Any) -> Any:
        return import_module("tvmscript.nodes.indexing").subscript(self, index)

    __iter__ = None


def access_type(buffer: Buffer, indices: tuple[Expr, ...]) -> PrimType:
    """The type of what `indices` pick out of `buffer`: a vector index gives a vector."""
    element = buffer.element
    if not indices or indices[-1].ty.is_scalar:
        return element
    last = indices[-1].ty
    return element.with_lanes(element.lanes * last.lanes, element.scalable or last.scalable)


@node
class BufferLoad(Expr):
    buffer: Buffer
    indices: tuple[Expr, ...]
    ty: PrimType = derived(lambda self: access_type(self.buffer, self.indices), init=False)


@node
class BufferData(Expr):
    """The pointer behind a buffer."""

    buffer: Buffer
    ty: PointerType = derived(lambda self: self.buffer.ty, init=False)


@node
class BufferRegion(Node):
    buffer: Buffer
    ranges: tuple[Range, ...]
