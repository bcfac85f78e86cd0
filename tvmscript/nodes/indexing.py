"""What `buffer[...]` means: an element, a region, or a vector of elements."""

from __future__ import annotations

from typing import Any

from tvmscript.errors import Mistake, counted
from tvmscript.nodes.arithmetic import (
    as_scalar,
    binary,
    cast,
    checked_operands,
    constant,
    integer_range,
    is_constant,
    promote,
)
from tvmscript.nodes.buffers import Buffer, BufferLoad, BufferRegion
from tvmscript.nodes.equality import same
from tvmscript.nodes.expressions import Add, Expr, IntImm, Mul, PrimCall, Ramp, Range, Sub
from tvmscript.nodes.polynomial import Polynomials, collect, constant_of
from tvmscript.nodes.types import INT32, VOID, PrimType

VSCALE = PrimCall("vscale", (), INT32)


def extent_between(start: Expr, stop: Expr) -> Expr:
    """The extent that prints as `stop` after `start`."""
    if start.ty is not stop.ty:
        start, stop = promote(start, stop)
    if is_constant(start, 0):
        return stop
    if isinstance(stop, Add) and same(stop.a, start):
        return stop.b
    # Nothing is known of what a device intrinsic gives, so it cannot be simplified.
    if VOID in (start.ty, stop.ty):
        return Sub(stop, start)
    polynomials = Polynomials()
    terms = polynomials.terms(Sub(stop, start))
    if (extent := constant_of(terms)) is None:
        return polynomials.expr(terms, stop.ty)
    # Wrapping around would make an empty range a long one.
    return constant(extent if extent >= integer_range(stop.ty)[0] else 0, stop.ty)


def range_between(start: Any, stop: Any) -> Range:
    start, stop = checked_operands(Add, as_bound(start), as_bound(stop))
    return Range(start, extent_between(start, stop))


def range_to(stop: Any) -> Range:
    """The range from zero, in the type of `stop`."""
    stop = as_bound(stop)
    return Range(IntImm(0, INT32 if stop.ty is VOID else stop.ty), stop)


def as_bound(value: Any) -> Expr:
    """An end of a range."""
    bound = as_index(value)
    if not bound.ty.is_scalar:
        raise Mistake(f"the bound of a range must be a scalar, got dtype {bound.ty.dtype}")
    return bound


def as_index(value: Any) -> Expr:
    index = as_scalar(value)
    if not index.ty.is_integer and index.ty.kind not in ("bool", "void"):
        raise Mistake(f"an index or extent must be an integer, got dtype {index.ty.dtype}")
    return index


def lanes_of(count: Any) -> tuple[int, bool]:
    """A number of lanes, written `4` or `T.vscale() * 4`, and whether it is scalable."""
    match collect(as_index(count)):
        case IntImm(lanes) if 1 < lanes < 65536:
            return lanes, False
        case Mul(PrimCall("vscale"), IntImm(lanes)) if 0 < lanes < 65536:
            return lanes, True
    raise Mistake("the number of lanes must be a constant above 1, or a multiple of T.vscale()")


def lanes_expr(lanes: int, scalable: bool) -> Expr:
    return Mul(VSCALE, IntImm(lanes)) if scalable else IntImm(lanes)


def ramp(base: Any, stride: Any, lanes: Any) -> Ramp:
    base = as_scalar(base)
    return Ramp(base, cast(as_scalar(stride), base.ty), *lanes_of(lanes))


class Slices:
    """A buffer indexed with slices. Its use decides whether it is a region or a vector."""

    description = "a buffer region"

    def __init__(self, buffer: Buffer, items: tuple[Any, ...]) -> None:
        self.buffer = buffer
        self.items = items

    def _range(self, item: slice, size: Expr) -> Range:
        stop = as_bound(size if item.stop is None else item.stop)
        if item.start is None:
            return range_to(stop)
        start = as_bound(item.start)
        return Range(start, extent_between(start, stop))

    def as_region(self) -> BufferRegion:
        ranges = []
        for item, size in zip(self.items, self.buffer.shape):
            if not isinstance(item, slice):
                ranges.append(point(as_index(item)))
            elif item.step is None or is_constant(as_index(item.step), 1):
                span = self._range(item, size)
                ranges.append(point(span.min) if is_constant(span.extent, 1) else span)
            else:
                raise Mistake("a region cannot have a step")
        return BufferRegion(self.buffer, tuple(ranges))

    def as_vector(self) -> BufferLoad:
        indices = []
        for item, size in zip(self.items, self.buffer.shape):
            if isinstance(item, slice):
                span = self._range(item, size)
                step = cast(as_index(1 if item.step is None else item.step), span.min.ty)
                lanes = collect(span.extent // step)
                if isinstance(span.extent, IntImm) and isinstance(step, IntImm):
                    lanes = IntImm(-(-span.extent.value // step.value))
                item = span.min if is_constant(lanes, 1) else ramp(span.min, step, lanes)
            indices.append(item)
        return subscript(self.buffer, tuple(indices))  # type: ignore[return-value]

    def __getitem__(self, index: Any) -> BufferLoad | Slices:
        """Indexing again counts from the start of each slice."""
        inner = list(index) if isinstance(index, tuple) else [index]
        items = []
        for item, size in zip(self.items, self.buffer.shape):
            if isinstance(item, slice) and inner:
                outer, item = self._range(item, size), inner.pop(0)
                if isinstance(item, slice):
                    part = self._range(item, outer.extent)
                    item = slice(outer.min + part.min, outer.min + part.min + part.extent)
                else:
                    item = outer.min + item
            items.append(item)
        return subscript(self.buffer, (*items, *inner))

    # Python would loop over it by indexing, without end.
    __iter__ = None


_ONES: dict[PrimType, IntImm] = {}


def point(index: Expr) -> Range:
    """The range that one scalar or contiguous vector index covers."""
    if isinstance(index, Ramp):
        return Range(index.base, binary(Mul, index.stride, lanes_expr(index.lanes, index.scalable)))
    return Range(index, _ONES.get(index.ty) or _ONES.setdefault(index.ty, IntImm(1, index.ty.element)))


def subscript(buffer: Buffer, index: Any) -> BufferLoad | Slices:
    items = index if index.__class__ is tuple else tuple(index) if index.__class__ is list else (index,)
    rank = len(buffer.shape)
    if len(items) == rank:
        for item in items:
            if not (isinstance(item, Expr) and item.ty.__class__ is PrimType and item.ty.is_integer):
                break
        else:
            return BufferLoad(buffer, items)
    if len(items) <= rank and any(item.__class__ is slice for item in items):
        return Slices(buffer, items + (slice(None),) * (rank - len(items)))
    if len(items) != rank:
        raise Mistake(f"`{buffer.name}` has {counted(rank, 'dimension')} but is indexed with {len(items)}")
    return BufferLoad(buffer, tuple([as_index(item) for item in items]))


def whole(buffer: Buffer) -> BufferRegion:
    return BufferRegion(buffer, tuple([range_to(size) for size in buffer.shape]))


def as_region(value: Any) -> BufferRegion:
    if value.__class__ is BufferLoad:
        return BufferRegion(value.buffer, tuple([point(index) for index in value.indices]))
    if isinstance(value, Slices):
        return value.as_region()
    if isinstance(value, Buffer):
        return whole(value)
    if isinstance(value, BufferRegion):
        return value
    raise Mistake("expected part of a buffer, such as `A[i, 0:8]`")


def as_part(value: Buffer | Slices) -> BufferRegion | BufferLoad:
    """A region, where an element could stand too. One of a single element prints as that element, and so is it."""
    region = as_region(value)
    if all(is_constant(part.extent, 1) for part in region.ranges):
        return BufferLoad(region.buffer, tuple([part.min for part in region.ranges]))
    return region
