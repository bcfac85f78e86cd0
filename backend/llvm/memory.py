"""Buffers and pointers. Every access is proved to be in range here, or checked when it runs."""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.abi import is_number, item_bytes
from tvmscript.backend.llvm.dtypes import from_memory, memory_type, register_type, to_memory
from tvmscript.backend.llvm.emitter import Emitter, Pointer, emits, listed
from tvmscript.backend.llvm.stretches import Spread, load_spread, store_spread
from tvmscript.backend.llvm.values import (
    DOUBLE,
    I1,
    I8,
    I32,
    I64,
    NULL,
    POINTER,
    VOID,
    FirstLanes,
    Value,
    Written,
    integers,
    lanes_of,
    vector_of,
)
from tvmscript.backend.passes.dependence import declared_strides
from tvmscript.backend.passes.filling import FILLED
from tvmscript.backend.passes.stretches import stretches, uneven_part, values_of
from tvmscript.backend.passes.terms import atoms_of, coefficient_of, compact_strides, minus, number, plus, times
from tvmscript.nodes.polynomial import Terms, constant_of

ALIGNMENT = 64
_LARGEST_STACK_BUFFER = 4 * 1024
_LARGEST_SIZE = 2.0**56


class View(NamedTuple):
    """How a buffer's indices map to memory. Unless it `fits` there, each access is also checked against the room."""

    pointer: Pointer
    shape: list[Terms]
    strides: list[Terms]
    offset: Terms
    fits: bool = True


class Cell(NamedTuple):
    """A one-element buffer inside a vectorised loop: each lane has its own. `mask` is that of its allocation."""

    slot: Value
    mask: Value


class Place(NamedTuple):
    """Where `lanes` values are: side by side from `address` on, `spread` around it, or at a vector of addresses."""

    address: Value
    lanes: int
    spread: Spread | None = None


def element_bytes(buffer: ir.Buffer) -> int:
    return item_bytes(buffer.element) * buffer.element.lanes


def geometry(e: Emitter, buffer: ir.Buffer, pointer: Pointer) -> View:
    if not is_number(buffer.element):
        raise e.refusal(f"buffer `{buffer.name}` has dtype {buffer.dtype}, which cannot run here")
    if (declared := declared_strides(buffer)) is None:
        raise e.refusal(f"buffer `{buffer.name}` has a layout for a device, which cannot run on a CPU")
    shape = [settled(e, size) for size in buffer.shape]
    strides = [settled(e, stride) for stride in declared] or compact_strides(shape)
    if len(strides) != len(shape):
        raise e.refusal(f"buffer `{buffer.name}` needs one stride for each of its dimensions")
    # An offset that nothing binds is one that a device compiler would fill in.
    unbound = isinstance(buffer.elem_offset, ir.Var) and buffer.elem_offset not in e.ranges.variables
    return View(pointer, shape, strides, {} if unbound or not buffer.elem_offset else settled(e, buffer.elem_offset))


def settled(e: Emitter, expr: ir.Expr) -> Terms:
    """`expr` as a polynomial whose atoms are computed now, so that later stores cannot change it."""
    terms = e.ranges.terms(expr)
    if any(e.varies(atom) for atom in atoms_of(terms)):
        raise e.refusal("a size or an offset cannot differ between the lanes of a vector")
    return terms


def span_of(view: View) -> Terms:
    """The elements from a view's pointer to just past its last one."""
    if view.strides == compact_strides(view.shape):
        return plus(reduce(times, view.shape, number(1)), view.offset)
    return reduce(
        plus, [times(plus(n, -1), stride) for n, stride in zip(view.shape, view.strides)], plus(view.offset, 1)
    )


def refuse_overflow(e: Emitter, terms: Terms, *message: Any) -> None:
    """Fail if computing `terms` may overflow. Proofs take sizes to be exact."""
    if sum([max(map(abs, e.ranges.interval({m: c}))) for m, c in terms.items()]) < _LARGEST_SIZE:
        return
    b, total = e.b, DOUBLE(0.0)
    for monomial, coefficient in terms.items():
        factors = [b.sitofp(e.atom(atom), DOUBLE) for atom in monomial]
        product = reduce(b.fmul, factors, DOUBLE(float(min(abs(coefficient), 1 << 64))))
        total = b.fadd(total, b.intrinsic("fabs", product))
    e.fail_if(b.fcmp_ordered(">", total, DOUBLE(_LARGEST_SIZE)), *message, kind="MemoryError")


@emits(ir.AllocBuffer)
def allocate(e: Emitter, statement: ir.AllocBuffer) -> None:
    buffer, b = statement.buffer, e.b
    view = geometry(e, buffer, Pointer(NULL, {}, buffer))
    size = times(span_of(view), number(element_bytes(buffer)))
    if e.lanes > 1:
        if any(extent != number(1) for extent in view.shape) or not buffer.element.is_scalar:
            raise e.refusal("a vectorised loop can allocate only scalars")
        slot = e.slot(ty := vector_of(register_type(buffer.element), e.lanes))
        b.store(Written(ty, "zeroinitializer"), slot)
        return e.define(buffer, Cell(slot, e.mask))
    message = [f"cannot allocate `{buffer.name}` with shape ", *listed(view.shape), f" and dtype {buffer.dtype}"]
    for part in (*view.shape, *(view.strides if declared_strides(buffer) else ()), view.offset):
        e.require(part, *message, kind="ValueError")
    known = constant_of(size)
    if known is not None and 0 <= known <= min(_LARGEST_STACK_BUFFER, e.stack_left):
        e.stack_left -= known
        address = e.slot(ll.ArrayType(I8, known))
        address.align = ALIGNMENT if known >= ALIGNMENT else 16
        # LLVM may assume anything of a stack value that was never written, so a mark in the script is not enough.
        is_filled = False
    else:
        refuse_overflow(e, size, *message)
        e.heap_slots.append(slot := e.slot(POINTER))
        e.entry.store(NULL, slot)
        if e.loop_exits:
            e.release(slot)
        whole_lines = b.and_(e.index(plus(size, ALIGNMENT)), I64(-ALIGNMENT))
        b.store(address := b.external("aligned_alloc", POINTER, I64(ALIGNMENT), whole_lines), slot)
        address.callee.attributes.add("nobuiltin")
        e.fail_if(b.icmp_unsigned("==", address, NULL), *message, kind="MemoryError")
        is_filled = FILLED in (statement.annotations or {})
    if not is_filled:
        b.intrinsic("memset", address, I8(0), e.index(size), I1(0), result=VOID, overloads=[POINTER, I64])
    e.define(buffer, view._replace(pointer=Pointer(address, size, buffer)))


@emits(ir.DeclBuffer)
def declare(e: Emitter, statement: ir.DeclBuffer) -> None:
    if statement.data is None:
        return allocate(e, ir.AllocBuffer(statement.buffer))
    e.define(
        statement.buffer, fitted(e, statement.buffer, geometry(e, statement.buffer, pointer_of(e, statement.data)))
    )


def fitted(e: Emitter, buffer: ir.Buffer, view: View) -> View:
    spare = minus(view.pointer.room, times(span_of(view), number(element_bytes(buffer))))
    return view._replace(fits=all(e.ranges.holds(part) for part in (spare, view.offset, *view.strides)))


def pointer_of(e: Emitter, expr: ir.Expr) -> Pointer:
    value = e.value(expr)
    if not isinstance(value, Pointer):
        raise e.refusal("a pointer into a buffer is needed here")
    return value


@emits(ir.Buffer, ir.BufferData)
def data(e: Emitter, expr: Any) -> Pointer:
    view = e.lookup(expr.buffer if isinstance(expr, ir.BufferData) else expr)
    if not isinstance(view, View):
        raise e.refusal("the address of a scalar cannot be taken inside a vectorised loop")
    return view.pointer


def advanced(e: Emitter, pointer: Pointer, distance: Terms) -> Pointer:
    """`pointer` moved on by a number of bytes, which must leave it in the memory that it points into."""
    message = ["a pointer is moved by ", distance, f" bytes, out of `{pointer.owner.name}`"]
    if any(e.varies(atom) for atom in atoms_of(distance)):
        raise e.refusal("a pointer cannot differ between the lanes of a vector")
    e.require(distance, *message, kind="IndexError")
    e.require(room := minus(pointer.room, distance), *message, kind="IndexError")
    return Pointer(e.b.offset(e.own(pointer.address), I8, e.index(distance)), room, pointer.owner)


def address_of(e: Emitter, buffer: ir.Buffer, indices: tuple[ir.Expr, ...]) -> Pointer:
    """Taking an address reads nothing, so only the pointer as a whole must stay in range."""
    pointer = data(e, buffer)
    starts = [index.base if isinstance(index, ir.Ramp) else index for index in indices]
    offset = _flat(e.lookup(buffer), [e.ranges.terms(index) for index in starts])
    return advanced(e, pointer, times(offset, number(element_bytes(buffer))))


def _flat(view: View, indices: list[Terms]) -> Terms:
    return reduce(plus, map(times, indices, view.strides), view.offset)


def _index_terms(e: Emitter, index: ir.Expr) -> Terms:
    if not isinstance(index, ir.Ramp) or index.lanes == 1:
        return e.ranges.terms(index)
    lane = e.ranges.fresh((0, index.lanes - 1))
    e.first_lanes[lane] = I64(0), index.lanes
    return plus(e.ranges.terms(index.base), times(e.ranges.terms(index.stride), {(lane,): 1}))


def _check(e: Emitter, buffer: ir.Buffer, shape: list[Terms], indices: list[Terms]) -> None:
    b = e.b
    unproved = [(index, size) for index, size in zip(indices, shape) if not e.ranges.within(index, size)]
    wrong = [b.icmp_unsigned(">=", *b.alike(e.index(index), _at_least_zero(e, size))) for index, size in unproved]
    if wrong:
        # Computed before the branch, since they may hold checks of their own.
        for index in indices:
            e.index({(atom,): 1 for atom in atoms_of(index)})
        message = [
            "index ",
            *listed(indices, "[]"),
            f" is out of range for `{buffer.name}` with shape ",
            *listed(shape),
        ]
        e.fail_if(reduce(lambda x, y: b.or_(*b.alike(x, y)), wrong), *message, kind="IndexError")


def _at_least_zero(e: Emitter, size: Terms) -> Value:
    return e.index(size) if e.ranges.holds(size) else e.b.intrinsic("smax", e.index(size), I64(0))


def locate(e: Emitter, buffer: ir.Buffer, view: View, index_exprs: tuple[ir.Expr, ...], writes: bool) -> Place:
    b, width, element = e.b, buffer.element.lanes, memory_type(buffer.element)
    if len(index_exprs) != len(view.shape):
        raise e.refusal(f"`{buffer.name}` has {len(view.shape)} dimensions, but {len(index_exprs)} indices are given")
    indices = [_index_terms(e, index) for index in index_exprs]
    _check(e, buffer, view.shape, indices)
    offset = e.ranges.recombined(_flat(view, indices))
    if not view.fits:
        count = b.udiv(e.index(view.pointer.room), I64(element_bytes(buffer)))
        message = f" of `{buffer.name}` lies outside the memory of `{view.pointer.owner.name}`"
        outside = b.icmp_unsigned(">=", *b.alike(e.index(offset), count))
        e.fail_if(outside, "index ", *listed(indices, "[]"), message, kind="IndexError")
    base = e.own(view.pointer.address)
    varying = [atom for atom in atoms_of(offset) if e.varies(atom)]
    offset_in_lanes = times(offset, number(width))
    if not varying and (width == 1 or not index_exprs or index_exprs[-1].ty.is_scalar):
        return Place(b.offset(base, element, e.index(offset_in_lanes)), width)
    if len(varying) == 1 and varying[0] in e.first_lanes and coefficient_of(offset, varying[0]) == number(1):
        address = b.offset(base, element, e.index(offset_in_lanes, first_lane=True))
        return Place(address, e.first_lanes[varying[0]][1] * width)
    if width == 1 and (place := _spread_place(e, buffer, base, offset, writes)):
        return place
    offsets = e.index(offset_in_lanes)
    if width > 1:
        offsets = b.spread(offsets, index_exprs[-1].ty.lanes)
        lanes = range(lanes_of(offsets) * width)
        repeated = b.shuffled(offsets, offsets, integers(I32, [lane // width for lane in lanes]))
        offsets = b.add(repeated, integers(I64, [lane % width for lane in lanes]))
    return Place(b.offset(base, element, offsets), lanes_of(offsets))


def _active_lanes(e: Emitter) -> int | None:
    """How many lanes are on, if a mask that is known now switches off the others."""
    return e.mask.active if isinstance(e.mask, FirstLanes) else None


def _spread_place(e: Emitter, buffer: ir.Buffer, base: Value, offset: Terms, writes: bool) -> Place | None:
    """The place of lanes whose distances from one another are known now."""
    counters = e.ranges.leaves(offset) & e.first_lanes.keys()
    if len(counters) != 1:
        return None
    (counter,) = counters
    (first, lanes), part = e.first_lanes[counter], uneven_part(e.ranges, offset, counter)
    is_even, rest = [*part] == [(counter,)], minus(offset, part)
    if any(map(e.varies, atoms_of(rest))) or not (is_even or isinstance(first, ll.Constant)):
        return None
    start = 0 if is_even else first.constant
    distances = values_of(e.ranges, part, range(start, start + (_active_lanes(e) or lanes)))
    if writes and len({*distances}) < len(distances):
        return None
    runs = max(map(abs, distances)) < 1 << 62 and stretches(distances, buffer.element)
    if not runs:
        return None
    address = e.b.offset(base, memory_type(buffer.element), e.index(offset if is_even else rest, first_lane=True))
    return Place(address, lanes, Spread(distances, runs))


def _mask_for(e: Emitter, place: Place) -> Value:
    """The mask of an access, if it needs one. A spread leaves out the lanes that are always idle by itself."""
    if place.lanes == 1 or e.mask is None:
        return None
    if lanes_of(e.mask) != place.lanes:
        raise e.refusal("vectors with different numbers of lanes cannot share a condition")
    return None if place.spread and _active_lanes(e) else e.mask


@emits(ir.BufferLoad)
def load(e: Emitter, expr: ir.BufferLoad) -> Value:
    b, buffer, view = e.b, expr.buffer, e.lookup(expr.buffer)
    if isinstance(view, Cell):
        _check(e, buffer, [number(1)] * len(expr.indices), [e.ranges.terms(index) for index in expr.indices])
        return b.load(view.slot, typ=view.slot.allocated_type)
    place = locate(e, buffer, view, expr.indices, writes=False)
    ty, mask = vector_of(memory_type(buffer.element), place.lanes), _mask_for(e, place)
    if place.spread:
        stored = load_spread(b, place.address, ty, place.spread, mask)
    else:
        stored = _tagged(e, b.load_under(place.address, ty, mask), view)
    return b.spread(from_memory(b, stored, buffer.element), expr.ty.lanes)


def _tagged(e: Emitter, access: Value, view: View) -> Value:
    """Tell LLVM that different owners' memory is apart, so that it may keep a scalar in a register."""
    if e.lanes == 1 and (tag := e.unit.alias_tag((e.parent or e).function, view.pointer.owner)):
        access.set_metadata("tbaa", tag)
    return access


def store(e: Emitter, buffer: ir.Buffer, indices: tuple[ir.Expr, ...], value: Value) -> None:
    b, view = e.b, e.lookup(buffer)
    if isinstance(view, Cell):
        _check(e, buffer, [number(1)] * len(indices), [e.ranges.terms(index) for index in indices])
        return set_cell(e, view, value)
    address, lanes, spread = locate(e, buffer, view, indices, writes=True)
    if lanes == 1 and lanes_of(value) > 1:
        address = b.spread(address, lanes := lanes_of(value))
    stored = b.spread(to_memory(b, value, buffer.element), lanes)
    if lanes_of(stored) != lanes:
        raise e.refusal(f"{lanes_of(stored)} lanes cannot be stored in {lanes} of `{buffer.name}`")
    mask = _mask_for(e, Place(address, lanes, spread))
    if spread:
        store_spread(b, address, stored, spread, mask)
    else:
        _tagged(e, b.store_under(stored, address, mask), view)


def set_cell(e: Emitter, cell: Cell, value: Value) -> None:
    value = e.b.spread(value, e.lanes)
    if e.mask is not cell.mask:
        value = e.b.select(e.mask, value, e.b.load(cell.slot, typ=value.type))
    e.b.store(value, cell.slot)
