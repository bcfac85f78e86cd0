"""Indices that are provably out of range: there is an iteration in which, if the access runs, it misses its buffer."""

from __future__ import annotations

from collections import deque
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Span
from tvmscript.nodes.arithmetic import cast
from tvmscript.symbolic import provably_at_most, simplify
from tvmscript.symbolic.intervals import MAX_SIZE, Intervals
from tvmscript.symbolic.simplifier import INDEX_TYPES
from tvmscript.verify.findings import Findings, applications, shown

_EXITS = frozenset({"break_loop", "continue_loop", "thread_return", "ret", "tvm_throw_last_error"})
_ZERO = ir.IntImm(0, ir.INT64)


def check_indices(function: ir.PrimFunc, findings: Findings) -> None:
    _IndexChecker(findings, function).visit(function.body, function.span)


def _distinct_nodes(root: Any) -> set[ir.Node]:
    """Unlike a plain walk, this opens a shared part once."""
    seen: set[ir.Node] = set()

    def is_new(item: ir.Node) -> bool:
        before = len(seen)
        seen.add(item)
        return len(seen) > before

    deque(ir.walk(root, is_new), maxlen=0)
    return seen


class _IndexChecker(Intervals):
    """`restricted` are the loops of which some iterations may not get here; the others reach both their ends."""

    def __init__(self, findings: Findings, function: ir.PrimFunc) -> None:
        super().__init__()
        self.findings = findings
        self.restricted: list[ir.Var] = []
        self.guards = 0
        self._leaves_early = False
        self._reported: set[tuple[ir.Buffer, Span | None]] = set()
        self._visited: set[ir.Node] = set()
        self._sources: dict[ir.Var, set[ir.Var]] = {}
        self._collect_facts(function.body)

    def _collect_facts(self, body: ir.Body) -> None:
        for item in _distinct_nodes(body):
            if isinstance(item, ir.BufferStore):
                self.changing.add(item.buffer)
            self._leaves_early |= isinstance(item, ir.Return) or (isinstance(item, ir.PrimCall) and item.op in _EXITS)

    def _loops_in(self, expr: Any) -> set[ir.Var]:
        """The loops that `expr` may depend on: all of them, if it reads memory that the kernel writes."""
        found: set[ir.Var] = set()
        for item in _distinct_nodes(expr):
            if item in self.changing:
                return set(self.loops)
            if isinstance(item, ir.Var):
                found |= self._sources.get(item, set())
        return found

    def _guarded(self, condition: Any, body: Any, span: Span | None) -> None:
        mark = len(self.restricted)
        self.restricted += self._loops_in(condition)
        self.guards += 1
        self.visit(body, span)
        self.guards -= 1
        del self.restricted[mark:]

    def _named(self, var: ir.Var, value: ir.Expr) -> None:
        self._sources[var] = self._loops_in(value)
        self.define(var, value)

    def _loop(self, var: ir.Var, start: ir.Expr, extent: ir.Expr, is_dense: bool, body: ir.Body) -> None:
        if provably_at_most(extent, ir.IntImm(0, extent.ty)):
            return
        mark, outer = len(self.restricted), self._loops_in((start, extent))
        # A loop whose bounds vary may be empty just when an outer one is at its end.
        self.restricted += [*outer, var] if outer or not is_dense else []
        self._sources[var] = {var}
        self.vary(var, start, extent)
        self.visit(body, None)
        del self.restricted[mark:], self.loops[var]

    def visit(self, item: Any, span: Span | None) -> None:
        if isinstance(item, tuple):
            for part in item:
                self.visit(part, span)
        elif isinstance(item, ir.Node) and not isinstance(item, ir.Variable | ir.Type) and item not in self._visited:
            self._visited.add(item)
            self._visit_node(item, item.span or span)

    def _visit_node(self, item: ir.Node, span: Span | None) -> None:
        match item:
            case ir.For():
                self._loop(item.var, item.min, item.extent, item.step is None, item.body)
            case ir.LaunchThread(var, _, extent, body) if var not in self.loops:
                self._loop(var, ir.IntImm(0, extent.ty), extent, True, body)
            case ir.Block():
                for axis in item.axes:
                    self._named(axis.var, axis.value)
                if item.init:
                    self._guarded(tuple([axis.var for axis in item.axes if axis.kind == "reduce"]), item.init, span)
                if item.predicate:
                    self._guarded(item.predicate, item.body, span)
                else:
                    self.visit(item.body, span)
            case ir.IfThenElse() | ir.While() | ir.Select() | ir.And() | ir.Or():
                test, *rest = [getattr(item, name) for name in item.child_fields]
                self.visit(test, span)
                self._guarded(test, tuple(rest), span)
            case ir.Bind(var, value):
                self.visit(value, span)
                self._named(var, value)
            case ir.PrimCall("if_then_else", (test, *values)):
                self.visit(test, span)
                self._guarded(test, tuple(values), span)
            case ir.PrimCall("address_of" | "prefetch") | ir.TileCall():
                pass
            case _:
                if isinstance(item, ir.BufferLoad | ir.BufferStore):
                    self._access(item, span)
                self.visit(tuple([getattr(item, name) for name in item.child_fields]), span)

    def _access(self, access: ir.BufferLoad | ir.BufferStore, span: Span | None) -> None:
        buffer = access.buffer
        if (buffer, span) in self._reported:
            return
        for axis, (index, size) in enumerate(zip(access.indices, buffer.shape)):
            if index.ty.element not in INDEX_TYPES or size.ty not in INDEX_TYPES or self.size_of(index) > MAX_SIZE:
                continue
            if (miss := self._miss(index, cast(size, ir.INT64))) is None:
                continue
            self._reported.add((buffer, span))
            where = f" in dimension {axis}" if len(buffer.shape) > 1 else ""
            verb = "is" if self.of(index).point else "reaches"
            message = f"the index of `{buffer.name}`{where} {verb} {shown(miss)}, but its extent is {shown(size)}"
            hint = (
                "negative indices do not count from the end"
                if isinstance(index, ir.IntImm) and index.value < 0
                else None
            )
            self.findings.add(message, _place(span, access), hint, refused=False)

    def _miss(self, index: ir.Expr, size: ir.Expr) -> ir.Expr | None:
        """A value outside `range(size)` that `index` takes."""
        ends = self.of(index)
        low, high = ends.mapped(lambda end: cast(end, ir.INT64))
        is_below = low and provably_at_most(low + 1, _ZERO)
        is_above = high and provably_at_most(size, high)
        if not (is_below or is_above):
            return None
        always = (high and provably_at_most(high + 1, _ZERO)) or (low and provably_at_most(size, low))
        if (always and not self.guards) or (not self._leaves_early and self._reaches_ends(index)):
            return simplify(ends.low if is_below else ends.high)  # type: ignore[arg-type]
        return None

    def _reaches_ends(self, index: ir.Expr) -> bool:
        """Whether `index` rises or falls with each loop in it, mentions each once, and no iteration is skipped."""
        pending, loops = [index], []
        for part in pending:
            match part:
                case ir.Var() if part in self.values:
                    pending.append(self.values[part])
                case ir.Var() if part in self.loops:
                    loops.append(part)
                    if not all(self.loops[part]):
                        return False
                case ir.Add(a, b) | ir.Sub(a, b) | ir.Min(a, b) | ir.Max(a, b):
                    pending += a, b
                case ir.Mul(a, ir.IntImm()) | ir.Mul(ir.IntImm(), a) | ir.FloorDiv(a, ir.IntImm()):
                    pending.append(a)
                case ir.Cast(_, a) | ir.Ramp(a, ir.IntImm()) | ir.Broadcast(a):
                    pending.append(a)
                case _ if not self.of(part).point or self._loops_in(part):
                    return False
        return len(set(loops)) == len(loops) and set(loops).isdisjoint(self.restricted)


def _place(span: Span | None, access: ir.BufferLoad | ir.BufferStore) -> Span | None:
    """The subscript in the statement that spells `access`; of several that do not, none is picked."""
    candidates = applications(span, access.buffer.name, "[")
    wanted = "".join(f"{access.buffer.name}[{','.join(map(shown, access.indices))}]".split())
    spelled = [place for place in candidates if "".join(place.text.split()) == wanted]
    if not spelled and (len(candidates) == 1 or isinstance(access, ir.BufferStore)):
        spelled = candidates
    return spelled[0] if spelled else span
