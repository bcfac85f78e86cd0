"""Code for a vectorised loop: its iterations are the lanes of vectors, and a mask switches off the idle ones."""

from __future__ import annotations

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.llvm import dtypes, mathematics, memory, target
from tvmscript.backend.llvm.arithmetic import combine_lanes, operate
from tvmscript.backend.llvm.emitter import Emitter
from tvmscript.backend.llvm.expressions import first_lanes
from tvmscript.backend.llvm.values import I64, FirstLanes, Value, vector_of
from tvmscript.backend.passes.dependence import LANES, SHUFFLES, Update, shared_updates
from tvmscript.backend.passes.terms import minus, number, plus
from tvmscript.backend.passes.tiling import can_fuse
from tvmscript.nodes.polynomial import constant_of
from tvmscript.ops.kernels import extremes

_MAX_LANES = 256


def vector_loop(e: Emitter, loop: ir.For) -> None:
    b, lanes = e.b, (loop.annotations or {}).get(LANES)
    lanes = getattr(lanes, "value", lanes)
    if not isinstance(lanes, int) or not 2 <= lanes <= _MAX_LANES:
        raise e.refusal(f"a finalised vectorised loop needs the annotation {LANES!r}, from 2 to {_MAX_LANES}")
    start, extent = memory.settled(e, loop.min), memory.settled(e, loop.extent)
    first, stop, size = e.index(start), e.index(plus(start, extent)), constant_of(extent)
    updates = shared_updates(loop)

    def iteration(base: Value, mask: Value) -> None:
        with e.ranges.scope():
            e.first_lanes[e.ranges.declare_counter(loop.var, start, extent)] = base, lanes
            e.lanes, e.mask = lanes, mask
            e.body(loop.body)
            e.lanes, e.mask = 1, None

    with e.ranges.scope():
        for statement, update in updates.items():
            slot = e.slot(vector_of(dtypes.register_type(update.term.ty), lanes))
            b.store(b.spread(_identity(update), lanes), slot)
            e.define(statement, (update, memory.Cell(slot, None)))
        if size is not None and 0 < size <= lanes:
            iteration(first, None if size == lanes else FirstLanes(size, lanes))
        elif e.ranges.holds(minus(number(lanes), extent)):
            with b.if_then(b.icmp_signed("<", first, stop)):
                iteration(first, first_lanes(e, b.sub(stop, first), lanes))
        else:
            left_over = e.ranges.divide(ir.FloorMod, extent, number(lanes))
            # Where masks cost nothing, one copy of the body compiles sooner and runs as fast.
            if not left_over or not target.has_mask_registers() or SHUFFLES in (loop.annotations or {}):
                rest = e.index(plus(start, minus(extent, left_over)))
                with e.counting(first, rest, I64(lanes), (size or 0) > lanes) as base:
                    iteration(base, None)
                first = b.intrinsic("smax", first, rest) if left_over else rest
            if left_over:
                with e.counting(first, stop, I64(lanes), size is not None and size > 0) as base:
                    iteration(base, first_lanes(e, b.sub(stop, base), lanes))
        for statement, update in updates.items():
            slot, ty = e.known[statement][1].slot, update.term.ty
            total = combine_lanes(b, update.operation, b.load(slot, typ=slot.allocated_type), ty)
            earlier = memory.load(e, ir.BufferLoad(statement.buffer, statement.indices))
            memory.store(e, statement.buffer, statement.indices, operate(b, update.operation, earlier, total, ty))


def _identity(update: Update) -> Value:
    operation, ty = update.operation, update.term.ty
    if operation in (ir.Min, ir.Max):
        return dtypes.constant(extremes(ty)[operation is ir.Min], ty)
    if operation in (ir.And, ir.BitwiseAnd):
        return ll.Constant(dtypes.register_type(ty), -1)
    return dtypes.constant(1 if operation is ir.Mul else -0.0 if ty.kind == "float" else 0, ty)


def accumulate(e: Emitter, statement: ir.BufferStore) -> None:
    """One step of a reduction across the lanes. Each lane keeps its own total until the loop ends."""
    update, cell = e.known[statement]
    term, total = update.term, e.b.load(cell.slot, typ=cell.slot.allocated_type)
    if can_fuse(term, update.operation):
        total = mathematics.apply(e.b, "fma", [e.number(term.a), e.number(term.b), total])
    else:
        total = operate(e.b, update.operation, total, e.number(term), term.ty)
    memory.set_cell(e, cell, total)
