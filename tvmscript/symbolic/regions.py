"""The regions that a block reads and writes, for blocks that do not declare them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.limits import deep_work
from tvmscript.nodes.arithmetic import binary, cast, integer_range
from tvmscript.nodes.indexing import point, range_to
from tvmscript.symbolic.intervals import EVERYTHING, Interval, Intervals
from tvmscript.symbolic.simplifier import INDEX_TYPES, Simplifier, provably_equal, simplify

Box = Sequence[Interval]
Accesses = dict[ir.Buffer, list[Box]]

_LEAVES = frozenset({ir.Var, ir.IntImm, ir.FloatImm, ir.StringImm, ir.PrimType, str, int, bool, float, type(None)})
_BINARY = frozenset(ir.BINARY_NODES)
_READS, _WRITES = 1, 2


class _Collector(Intervals):
    """Gathers accesses in the order in which TVM lists their buffers: a value's before its indices'."""

    def __init__(self, block: ir.Block) -> None:
        super().__init__()
        self.own: set[ir.Buffer] = set()
        self.windows: dict[ir.Buffer, ir.BufferRegion] = {}
        self._enter(block)
        self.views: dict[ir.Buffer, ir.Buffer] = {}
        self.reads: Accesses = {}
        self.writes: Accesses = {}

    def _enter(self, block: ir.Block) -> None:
        self.own.update(block.alloc_buffers)
        self.windows.update([(match.buffer, match.source) for match in block.match_buffers])
        self.changing.update(block.alloc_buffers, [match.buffer for match in block.match_buffers])

    def _forget(self) -> None:
        super()._forget()
        self._visited: set[ir.Expr] = set()

    def record(self, accesses: Accesses, buffer: ir.Buffer, box: Box) -> None:
        while buffer in self.windows:
            source = self.windows[buffer]
            inner = [_range(interval, size) for interval, size in zip(box, buffer.shape)]
            skipped = len(source.ranges) - len(inner)
            buffer, box = source.buffer, [self.of(outer.min) for outer in source.ranges[:skipped]]
            for outer, part in zip(source.ranges[skipped:], inner):
                box.append(self.covering(binary(ir.Add, outer.min, part.min), part.extent))
        if buffer in self.views:
            self.record(accesses, self.views[buffer], [EVERYTHING] * len(self.views[buffer].shape))
        elif buffer not in self.own:
            accesses.setdefault(buffer, []).append(box)

    def visit(self, item: Any) -> None:
        cls = item.__class__
        if cls in _BINARY:
            if item not in self._visited:
                self._visited.add(item)
                self.visit(item.a)
                self.visit(item.b)
        elif cls is ir.BufferLoad or cls is ir.BufferStore:
            box = [self.of(index) for index in item.indices]
            self.record(self.reads if cls is ir.BufferLoad else self.writes, item.buffer, box)
            if cls is ir.BufferStore:
                self.visit(item.value)
            self.visit(item.indices)
        elif cls is tuple:
            for part in item:
                if part.__class__ not in _LEAVES:
                    self.visit(part)
        elif cls not in _LEAVES:
            self._visit_other(item)

    def _visit_other(self, item: Any) -> None:
        match item:
            case ir.For(var, start, extent, body):
                self.visit((start, extent))
                self.vary(var, start, extent)
                self.visit(body)
            case ir.PrimCall("if_then_else", (condition, then, otherwise)) | ir.IfThenElse(condition, then, otherwise):
                self.visit(condition)
                for holds, branch in ((True, then), (False, otherwise)):
                    if self.loops:
                        with self.assuming(condition, holds):
                            self.visit(branch)
                    else:
                        self.visit(branch)
            case ir.PrimCall():
                self._visit_call(item)
            case ir.Block():
                self._enter(item)
                for axis in item.axes:
                    self.define(axis.var, axis.value)
                for accesses, regions in ((self.reads, item.reads), (self.writes, item.writes)):
                    for region in regions:
                        self._record_region(accesses, region)
            case ir.Bind(var, value) | ir.Let(var, value):
                self.visit(value)
                self.define(var, value)
                self.visit(getattr(item, "body", None))
            case ir.LaunchThread(var, _, extent, body):
                self.vary(var, ir.IntImm(0, extent.ty), extent)
                self.visit(body)
            case ir.AllocBuffer(buffer) | ir.DeclBuffer(buffer):
                self.own.add(buffer)
                self.changing.add(buffer)
                self.visit(buffer.shape)
                if isinstance(data := getattr(item, "data", None), ir.BufferData):
                    self.views[buffer] = data.buffer
                else:
                    self.visit(data)
            case ir.BufferData(buffer):
                self._record_whole(buffer, _READS | _WRITES)
            case ir.BufferRegion():
                self._record_region(self.reads, item)
                self._record_region(self.writes, item)
            case ir.AttrStmt(_, _, value, body):
                self.visit((value, body))
            case ir.Node() if not isinstance(item, ir.Variable):
                self.visit(tuple([getattr(item, name) for name in item.child_fields]))

    def _visit_call(self, call: ir.PrimCall) -> None:
        match call.op, call.args:
            case "tvm_access_ptr", (_, ir.BufferData(buffer), _, _, ir.IntImm(mask)):
                self._record_whole(buffer, mask)
            case "masked_load", (ir.Buffer() as buffer, *indices, mask) if len(indices) == len(buffer.shape):
                self.record(self.reads, buffer, [self.of(index) for index in indices])
                self.visit((*indices, mask))
            case "masked_store", (ir.Buffer() as buffer, value, *indices, mask) if len(indices) == len(buffer.shape):
                self.record(self.writes, buffer, [self.of(index) for index in indices])
                self.visit((value, *indices, mask))
            case _:
                self.visit(tuple([arg.data if isinstance(arg, ir.Buffer) else arg for arg in call.args]))

    def _record_region(self, accesses: Accesses, region: ir.BufferRegion) -> None:
        self.record(accesses, region.buffer, [self.covering(part.min, part.extent) for part in region.ranges])

    def _record_whole(self, buffer: ir.Buffer, mask: int) -> None:
        for accesses, bit in ((self.reads, _READS), (self.writes, _WRITES)):
            if mask & bit:
                self.record(accesses, buffer, [EVERYTHING] * len(buffer.shape))


def _hull(intervals: Sequence[Interval]) -> Interval:
    """The least interval around several."""
    first = intervals[0]
    if first.low.__class__ is ir.Var and all(low is high is first.low for low, high in intervals):
        return first
    ends: list[Any] = [end for interval in intervals for end in interval]
    if all(ends):
        types = {end.ty for end in ends}
        ty = ends[0].ty if len(types) == 1 and ends[0].ty in INDEX_TYPES else ir.INT64
        simplifier = Simplifier()
        with suppress(OverflowError, Mistake):
            low, high, *rest = [simplifier.form(cast(end, ty)) for end in ends]
            for other_low, other_high in zip(rest[::2], rest[1::2]):
                low, high = simplifier.extreme(ir.Min, low, other_low), simplifier.extreme(ir.Max, high, other_high)
            least = low.expr(ty)
            return Interval(least, least if low.key == high.key else high.expr(ty))
    return EVERYTHING


def _range(interval: Interval, size: ir.Expr) -> ir.Range:
    low, high = interval
    if low is None or high is None:
        return range_to(size)
    if low is high or provably_equal(low, high):
        return point(low)
    extent = binary(ir.Sub, binary(ir.Add, high, 1), low)
    start, extent = simplify(cast(low, extent.ty)), simplify(extent)
    if isinstance(start, ir.IntImm) and isinstance(extent, ir.IntImm):
        least, most = integer_range(extent.ty)
        if not least <= start.value + extent.value <= most:
            return range_to(size)
    return ir.Range(start, extent)


def _region(buffer: ir.Buffer, boxes: list[Box]) -> ir.BufferRegion:
    box = boxes[0] if len(boxes) == 1 else map(_hull, zip(*boxes))
    return ir.BufferRegion(buffer, tuple(map(_range, box, buffer.shape)))


def accessed_regions(block: ir.Block) -> tuple[tuple[ir.BufferRegion, ...], tuple[ir.BufferRegion, ...]]:
    """What `block` reads and what it writes, with its inner loops widened to ranges."""
    with deep_work:
        found = _Collector(block)
        for axis in block.axes:
            if axis.domain.extent.__class__ not in _LEAVES or axis.domain.min.__class__ not in _LEAVES:
                found.visit(axis.domain)
        for region in (*block.reads, *block.writes, *found.windows.values()):
            found.visit(region.ranges)
        found.visit((block.init, block.body))
        # A reduction's accumulator counts as written only.
        reads = [_region(*entry) for entry in found.reads.items() if block.init is None or entry[0] not in found.writes]
        return tuple(reads), tuple([_region(*entry) for entry in found.writes.items()])
