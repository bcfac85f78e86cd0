"""Facts about TIRx buffers and layouts that reading and printing share."""

from __future__ import annotations

from tvmscript.nodes.arithmetic import is_constant
from tvmscript.nodes.buffers import DEFAULT_ALIGNMENT, Buffer, LayoutIter, TileLayout
from tvmscript.nodes.equality import same
from tvmscript.nodes.expressions import Expr, IntImm
from tvmscript.nodes.polynomial import collect
from tvmscript.nodes.types import PrimType

THREAD_AXES = frozenset(
    {"pid", "bx", "by", "bz", "cbx", "cby", "cbz", "tx", "warpid", "laneid", "wgid", "tid_in_wg", "wid_in_wg"}
)


def row_major(shape: tuple[Expr, ...]) -> TileLayout:
    """The layout that a TIRx buffer has unless it names one."""
    iters = []
    stride: Expr = IntImm(1, shape[-1].ty.element) if shape and shape[-1].ty.is_integer else IntImm(1)
    for extent in reversed(shape):
        iters.append(LayoutIter(extent, stride))
        stride = stride * extent
    return TileLayout(tuple(reversed(iters)))


def is_implied_in(scope: str) -> bool:
    """Whether a TIRx buffer in this scope is row-major unless it says otherwise. Trainium's have no layout."""
    return not scope.startswith("trn.")


def has_default_layout(buffer: Buffer) -> bool:
    return buffer.layout is not None and same(buffer.layout, row_major(buffer.shape))


def scalar_buffer(name: str, element: PrimType, scope: str = "local") -> Buffer:
    """The one-element buffer behind a mutable scalar."""
    return Buffer(name, (IntImm(1),), element, scope=scope, layout=row_major((IntImm(1),)))


def is_scalar(buffer: Buffer) -> bool:
    """Whether the buffer is written as a plain name, without an index."""
    return (
        buffer.layout is not None
        and len(buffer.shape) == 1
        and is_constant(buffer.shape[0], 1)
        and (buffer.strides, buffer.align, buffer.offset_factor, buffer.allocated_addr)
        == ((), DEFAULT_ALIGNMENT, 1, ())
        and has_default_layout(buffer)
    )


def thread_share(buffer: Buffer) -> tuple[Expr, Expr] | None:
    """How many elements one thread holds, and the storage that they span; None unless the layout has thread axes."""
    layout = buffer.layout
    if not isinstance(layout, TileLayout) or not any(i.axis in THREAD_AXES for i in layout.shard + layout.replica):
        return None
    size: Expr = IntImm(1)
    span: Expr = IntImm(1)
    for step in layout.shard + layout.replica:
        if step.axis not in THREAD_AXES:
            size = size * step.extent if step in layout.shard else size
            span = span + (step.extent - 1) * step.stride
    for axis, offset in layout.offset:
        span = span if axis in THREAD_AXES else span + offset
    return collect(size), collect(span)


def reshaped(parent: Buffer, shape: tuple[Expr, ...]) -> Buffer:
    """`parent.view(*shape)`"""
    view = parent.replace(
        name="", shape=shape, layout=row_major(shape) if has_default_layout(parent) else parent.layout
    )
    offset = parent.elem_offset or IntImm(0, parent.index_type)
    return view.replace(elem_offset=None if same(offset, IntImm(0, view.index_type)) else offset)


def retyped(parent: Buffer, element: PrimType) -> Buffer:
    """`parent.view(dtype)`: the same bytes, with the last extent scaled to fit."""
    shape = (
        *parent.shape[:-1],
        parent.shape[-1] * (parent.element.bits * parent.element.lanes) // (element.bits * element.lanes),
    )
    return reshaped(parent, shape).replace(element=element)


def permuted(parent: Buffer, order: tuple[int, ...]) -> Buffer:
    """`parent.permute(*order)`"""
    layout = parent.layout if isinstance(parent.layout, TileLayout) else row_major(parent.shape)
    return parent.replace(
        name="",
        shape=tuple([parent.shape[axis] for axis in order]),
        layout=layout.replace(shard=tuple([layout.shard[axis] for axis in order])),
    )
