"""The regions that a block reads and writes, for blocks that do not declare them."""

from __future__ import annotations

from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import binary
from tvmscript.nodes.indexing import point
from tvmscript.nodes.polynomial import difference
from tvmscript.symbolic.simplifier import simplify


class Interval(NamedTuple):
    """Both ends are included."""

    low: ir.Expr
    high: ir.Expr


Box = list[Interval | None]


def _extreme(cls: type[ir.Binary], a: ir.Expr, b: ir.Expr) -> ir.Expr:
    gap = difference(a, b)
    return simplify(binary(cls, a, b) if gap is None else a if (gap <= 0) == (cls is ir.Min) else b)


class _Accesses:
    def __init__(self, block: ir.Block) -> None:
        self.loops: dict[ir.Var, Interval] = {}
        self.values: dict[ir.Var, ir.Expr] = {}
        self.hidden = set(block.alloc_buffers)
        self.windows = {match.buffer: match.source for match in block.match_buffers}
        self.reads: dict[ir.Buffer, Box] = {}
        self.writes: dict[ir.Buffer, Box] = {}

    def interval(self, expr: Any) -> Interval | None:
        if not self.loops or not any(var in self.loops for var in ir.variables_in(expr)):
            return Interval(expr, expr)
        if expr in self.loops:
            return self.loops[expr]
        if not isinstance(expr, ir.Binary) or not (a := self.interval(expr.a)) or not (b := self.interval(expr.b)):
            return None
        cls = type(expr)
        if cls is ir.Sub:
            return Interval(a.low - b.high, a.high - b.low)
        if cls is ir.FloorMod and b.low is b.high:
            return Interval(ir.IntImm(0, expr.ty), b.low - 1)
        if cls in (ir.Add, ir.Min, ir.Max) or (cls in (ir.Mul, ir.FloorDiv) and b.low is b.high):
            return Interval(binary(cls, a.low, b.low), binary(cls, a.high, b.high))
        return None

    def covering(self, span: ir.Range) -> Interval | None:
        span = ir.substitute(span, self.values)
        low = self.interval(span.min)
        if isinstance(span.extent, ir.IntImm) and span.extent.value == 1:
            return low
        high = self.interval(span.min + span.extent - 1)
        return low and high and Interval(low.low, high.high)

    def record(self, found: dict[ir.Buffer, Box], buffer: ir.Buffer, ranges: Any) -> None:
        if buffer in self.windows:
            source = self.windows[buffer]
            skipped = len(source.ranges) - len(ranges)
            inner = [ir.Range(outer.min + r.min, r.extent) for outer, r in zip(source.ranges[skipped:], ranges)]
            buffer, ranges = source.buffer, (*source.ranges[:skipped], *inner)
        if buffer in self.hidden:
            return
        box = [self.covering(span) for span in ranges]
        if buffer in found:
            box = [
                a and b and Interval(_extreme(ir.Min, a.low, b.low), _extreme(ir.Max, a.high, b.high))
                for a, b in zip(found[buffer], box)
            ]
        found[buffer] = box

    def visit(self, root: Any) -> None:
        for item in ir.walk(root, lambda item: not isinstance(item, ir.For | ir.Block | ir.Buffer)):
            if isinstance(item, ir.BufferLoad | ir.BufferStore):
                found = self.reads if isinstance(item, ir.BufferLoad) else self.writes
                self.record(found, item.buffer, [point(index) for index in item.indices])
            elif isinstance(item, ir.Bind):
                self.values[item.var] = ir.substitute(item.value, self.values)
            elif isinstance(item, ir.For):
                self.loops[item.var] = Interval(item.min, item.min + item.extent - 1)
                self.visit((item.min, item.extent, item.body))
                del self.loops[item.var]
            elif isinstance(item, ir.Block):
                self.values |= {axis.var: axis.value for axis in item.axes}
                for found, regions in ((self.reads, item.reads), (self.writes, item.writes)):
                    for region in regions:
                        self.record(found, region.buffer, region.ranges)


def _region(buffer: ir.Buffer, box: Box) -> ir.BufferRegion:
    ranges = []
    for interval, size in zip(box, buffer.shape):
        if interval is None:
            ranges.append(ir.Range(ir.IntImm(0, size.ty), size))
        elif difference(*interval) == 0:
            ranges.append(point(interval.low))
        else:
            ranges.append(ir.Range(simplify(interval.low), simplify(interval.high + 1 - interval.low)))
    return ir.BufferRegion(buffer, tuple(ranges))


def accessed_regions(block: ir.Block) -> tuple[tuple[ir.BufferRegion, ...], tuple[ir.BufferRegion, ...]]:
    """What `block` reads and what it writes, with its inner loops widened to ranges."""
    accesses = _Accesses(block)
    accesses.visit((block.init, block.body))
    # A reduction's accumulator counts as written only.
    reads = [
        _region(*entry) for entry in accesses.reads.items() if block.init is None or entry[0] not in accesses.writes
    ]
    return tuple(reads), tuple([_region(*entry) for entry in accesses.writes.items()])
