"""What a loop nest reads and writes, and which of its loops have iterations that are independent of one another.

Nothing is taken on trust: neither the kind of a loop nor that of a block's axis proves independence.
"""

from __future__ import annotations

from functools import reduce
from math import inf
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.backend.passes.blocks import WINDOW_INDEX
from tvmscript.backend.passes.ranges import TRANSPARENT_CALLS, Ranges
from tvmscript.backend.passes.syntax import declared_in, is_jump, reads_memory, statements_in
from tvmscript.backend.passes.terms import (
    atoms_of,
    coefficient_of,
    compact_strides,
    lone_atom,
    minus,
    number,
    plus,
    times,
)
from tvmscript.backend.passes.work import UNKNOWN_EXTENT
from tvmscript.nodes.buffers import MEMORY_AXIS
from tvmscript.nodes.layouts import has_default_layout
from tvmscript.nodes.polynomial import Terms, constant_of
from tvmscript.ops.intrinsics import INTRINSICS, Result

LANES = "tvmscript.lanes"
"""On a vectorised loop: how many iterations run at once."""
SHUFFLES = "tvmscript.shuffles"
"""On a vectorised loop: it shuffles its loads, and would have to shuffle a mask too."""
WORK = "tvmscript.work"
"""On a parallel loop with symbolic extents: its cost, which must reach `PARALLEL_WORK` for threads to be woken."""
PARALLEL_WORK = 60_000

_PURE_CALLS = {
    *[name for name, intrinsic in INTRINSICS.items() if intrinsic.result is Result.FLOAT],
    *(*TRANSPARENT_CALLS, WINDOW_INDEX, "if_then_else", "isnan", "popcount", "clz", "ldexp", "reinterpret"),
    *("q_multiply_shift", "q_multiply_shift_per_axis"),
}
_COMMUTATIVE = (ir.Add, ir.Mul, ir.Min, ir.Max, ir.And, ir.Or, ir.BitwiseAnd, ir.BitwiseOr, ir.BitwiseXor)


def declared_strides(buffer: ir.Buffer) -> tuple[ir.Expr, ...] | None:
    """The strides that a buffer or its layout gives: none if it is compact, and None if no strides describe it."""
    layout = buffer.layout
    if layout is None or buffer.strides or has_default_layout(buffer):
        return buffer.strides
    if not isinstance(layout, ir.TileLayout) or layout.replica or layout.offset:
        return None
    in_memory = all(step.axis == MEMORY_AXIS for step in layout.shard)
    one_for_each_axis = ir.same(tuple([step.extent for step in layout.shard]), buffer.shape)
    return tuple([step.stride for step in layout.shard]) if in_memory and one_for_each_axis else None


class Update(NamedTuple):
    """A store of the form `x = operation(x, term)`."""

    operation: type
    term: ir.Expr


def as_update(store: ir.BufferStore) -> Update | None:
    value: Any = store.value
    if value.__class__ in _COMMUTATIVE and value.ty is store.buffer.element:
        for own, term in ((value.a, value.b), (value.b, value.a)):
            if own.__class__ is ir.BufferLoad and own.buffer is store.buffer and ir.same(own.indices, store.indices):
                return Update(value.__class__, term)
    return None


def shared_updates(loop: ir.For) -> dict[ir.BufferStore, Update]:
    """The updates that every iteration of `loop` makes to one and the same element."""
    inner, updates = declared_in(loop), {}
    for store in statements_in(loop):
        update = as_update(store) if isinstance(store, ir.BufferStore) and store.buffer not in inner else None
        if update and inner.isdisjoint(ir.walk(store.indices)) and not reads_memory(store.indices):
            updates[store] = update
    return updates


class Access(NamedTuple):
    node: Any
    indices: list[Terms]
    offset: Terms
    loops: tuple[ir.For, ...]
    is_conditional: bool
    is_in_range: bool

    @property
    def buffer(self) -> ir.Buffer:
        return self.node.buffer  # type: ignore[no-any-return]

    @property
    def writes(self) -> bool:
        return self.node.__class__ is ir.BufferStore


class Survey:
    """One loop and all that is inside it. `owners` tells, for a buffer that is a view, whose memory it shares."""

    def __init__(self, ranges: Ranges, loop: ir.For, owners: dict[Any, Any]) -> None:
        self.ranges = ranges
        self.accesses: list[Access] = []
        self.counters: dict[ir.Var, int] = {}
        self.locals: set[ir.Buffer] = set()
        self.jumping: set[ir.Var] = set()
        self.has_effects = False
        """Whether it does anything but compute and store, so that its order may be seen."""
        self.fits_in_lanes = True
        self._first_atom = len(ranges.atoms)
        self._spans: dict[int, Terms] = {}
        self._sources: dict[Any, set[Any]] = {}
        self._loops: tuple[Any, ...] = ()
        self._determined: dict[ir.Buffer, set[int]] = {}
        self._body((loop,), False)
        self.by_buffer: dict[ir.Buffer, list[Access]] = {}
        for access in self.accesses:
            self.by_buffer.setdefault(access.buffer, []).append(access)
        stores = [access.buffer for access in self.accesses if access.writes and access.buffer not in self.locals]
        self.written = list(dict.fromkeys(stores))
        for buffer in self.written:
            sharing = [other for other in self.by_buffer if owners.get(other, other) is owners.get(buffer, buffer)]
            # Only an argument's strides are checked to keep its elements apart.
            self.has_effects |= len(sharing) > 1 or (
                declared_strides(buffer) != () and owners.get(buffer) is not buffer
            )

    def _body(self, body: ir.Body, is_conditional: bool, condition: Any = None, truth: bool = True) -> None:
        with self.ranges.scope():
            if condition is not None:
                self.ranges.assume_condition(condition, truth)
            for statement in body:
                self._statement(statement, is_conditional)

    def _statement(self, statement: Any, is_conditional: bool) -> None:
        cls, ranges = statement.__class__, self.ranges
        if cls is ir.For:
            self._value((statement.min, statement.extent, statement.step), is_conditional)
            start, extent = ranges.terms(statement.min), ranges.terms(statement.extent)
            first_access = len(self.accesses)
            with ranges.scope():
                atom = self.counters[statement.var] = ranges.declare_counter(statement.var, start, extent)
                if self.is_fixed(start) and self.is_fixed(extent):
                    self._spans[atom] = plus(extent, -1)
                self._loops += (statement,)
                self._body(statement.body, is_conditional)
                self._loops = self._loops[:-1]
            self._prove_outside(first_access, atom)
        elif cls is ir.BufferStore:
            self._value(statement.value, is_conditional)
            self._access(statement, is_conditional)
        elif cls is ir.IfThenElse:
            self._value(statement.condition, is_conditional)
            self._body(statement.then_body, True, statement.condition)
            self._body(statement.else_body, True, statement.condition, False)
        elif cls is ir.Bind and isinstance(statement.var.ty, ir.PrimType):
            self._value(statement.value, is_conditional)
            self._sources[statement.var] = self.sources(statement.value)
            if statement.var.ty.is_integer and statement.var.ty is statement.value.ty:
                ranges.bind(statement.var, ranges.terms(statement.value))
        elif cls is ir.AllocBuffer:
            self._value((statement.buffer.shape, statement.buffer.strides), is_conditional)
            self.locals.add(statement.buffer)
            self.fits_in_lanes &= all(getattr(size, "value", 0) == 1 for size in statement.buffer.shape)
        elif cls is ir.While:
            self.fits_in_lanes = False
            self._value(statement.condition, is_conditional)
            self._loops += (ir.For(ir.Var("while"), ir.IntImm(0), ir.IntImm(UNKNOWN_EXTENT), ()),)
            self._body(statement.body, True)
            self._loops = self._loops[:-1]
        elif cls is ir.AttrStmt:
            self._body(statement.body, is_conditional)
        elif is_jump(statement):
            self.fits_in_lanes = False
            self.jumping.add(self._loops[-1].var)
        elif cls is ir.Evaluate:
            self._value(statement.value, is_conditional)
        else:
            self.has_effects = True

    def _prove_outside(self, first_access: int, counter: int) -> None:
        """A store to one element may be moved out of its loop, and so cannot rely on being reached."""
        for position, access in enumerate(self.accesses[first_access:], first_access):
            if access.is_in_range and all(leaf < counter for at in access.indices for leaf in self.ranges.leaves(at)):
                self.accesses[position] = access._replace(is_in_range=self._within(access.indices, access.buffer))

    def _within(self, indices: list[Terms], buffer: ir.Buffer) -> bool:
        return all(map(self.ranges.within, indices, map(self.ranges.terms, buffer.shape)))

    def _value(self, item: Any, is_conditional: bool) -> None:
        cls = item.__class__
        if cls is tuple:
            for part in item:
                self._value(part, is_conditional)
            return
        if not isinstance(item, ir.Expr) or cls is ir.StringImm:
            return
        if item.ty.__class__ is not ir.PrimType or (cls is ir.PrimCall and item.op not in _PURE_CALLS):  # type: ignore[attr-defined]
            self.has_effects = True
            return
        self.fits_in_lanes &= item.ty.is_scalar and item.ty.bits <= 64 and cls is not ir.Shuffle
        if cls is ir.BufferLoad:
            self._access(item, is_conditional)
        elif cls is not ir.Var:
            chooses = cls in (ir.Select, ir.And, ir.Or) or getattr(item, "op", None) == "if_then_else"
            for name in item.child_fields:
                self._value(getattr(item, name), is_conditional or chooses)

    def _access(self, node: Any, is_conditional: bool) -> None:
        ranges = self.ranges
        self._value(node.indices, is_conditional)
        self.fits_in_lanes &= node.buffer.element.is_scalar
        indices = [self._index(index) for index in node.indices]
        self.has_effects |= len(indices) != len(node.buffer.shape)
        in_range = node.__class__ is ir.BufferStore and self._within(indices, node.buffer)
        strides = [ranges.terms(stride) for stride in declared_strides(node.buffer) or ()]
        strides = strides or compact_strides([ranges.terms(size) for size in node.buffer.shape])
        offset = ranges.recombined(reduce(plus, map(times, indices, strides), {}))
        self.accesses.append(Access(node, indices, offset, self._loops, is_conditional, in_range))

    def _index(self, index: ir.Expr) -> Terms:
        if not isinstance(index, ir.Ramp):
            return self.ranges.terms(index)
        lane: Terms = {(self.ranges.fresh((0, index.lanes - 1)),): 1}
        return plus(self.ranges.terms(index.base), times(self.ranges.terms(index.stride), lane))

    def sources(self, expr: Any) -> set[Any]:
        """The variables and buffers that `expr` depends on, directly or through bindings."""
        found = {
            item
            for item in ir.walk(expr, lambda item: item.__class__ is not ir.Buffer)
            if isinstance(item, ir.Variable)
        }
        return found.union(*[self._sources[item] for item in found if item in self._sources])

    def depends(self, expr: Any, var: ir.Var) -> bool:
        sources = self.sources(expr)
        return var in sources or not sources.isdisjoint(self.locals)

    def is_fixed(self, terms: Terms) -> bool:
        """Whether a polynomial has one value throughout the loop."""
        return self.ranges.is_pure(terms) and all(leaf < self._first_atom for leaf in self.ranges.leaves(terms))

    def stride(self, access: Access, var: ir.Var) -> Terms | None:
        """How far an access moves when `var` grows by one; None if that is uneven."""
        ranges, counter, offset = self.ranges, self.counters[var], access.offset
        for leaf in ranges.leaves({(atom,): 1 for atom in atoms_of(offset) - {counter}}):
            expr = ranges.atoms[leaf].expr
            if leaf == counter or (leaf >= self._first_atom and expr is not None and self.depends(expr, var)):
                return None
        return coefficient_of(offset, counter)

    def separates(self, var: ir.Var, buffer: ir.Buffer) -> bool:
        """Whether each element of `buffer` is touched for at most one value of `var`."""
        if buffer not in self._determined:
            self._determined[buffer] = self._atoms_fixed_by_element(self.by_buffer[buffer])
        return self.counters[var] in self._determined[buffer]

    def is_independent(self, loop: ir.For) -> bool:
        return not self.has_effects and all(self.separates(loop.var, buffer) for buffer in self.written)

    def _atoms_fixed_by_element(self, accesses: list[Access]) -> set[int]:
        """The atoms that have one value at all accesses of any one element."""
        axes = [_common_part(list(indices), self.ranges) for indices in zip(*[access.indices for access in accesses])]
        known = {atom for atom, span in self._spans.items() if not span}
        for _ in range(8):
            count = len(known)
            for common, spread in axes:
                self._read_digits(common, spread, known)
            for dividend in self._whole_dividends(known):
                self._read_digits(dividend, 0, known)
            if len(known) == count:
                break
        return known

    def _read_digits(self, terms: Terms, spread: float, known: set[int]) -> None:
        """Learn atoms from a known sum: a term is known if one step of it exceeds all that the rest can vary by."""
        ranges = self.ranges
        while spread != inf:
            unknown = [atom for atom in atoms_of(terms) - known if not self.is_fixed({(atom,): 1})]
            steps, reaches = {}, {}
            for atom in unknown:
                step, (low, high) = coefficient_of(terms, atom), ranges.atoms[atom].bounds
                steps[atom] = step if ranges.holds(step) else minus({}, step)
                if not self.is_fixed(step) or not ranges.holds(steps[atom]):
                    return
                span = self._spans.get(atom) or (None if high - low == inf else number(high - low))
                reaches[atom] = None if span is None else times(steps[atom], span)
            for atom in unknown:
                others: list[Any] = [reaches[other] for other in unknown if other != atom]
                if None not in others and ranges.holds(reduce(minus, others, plus(steps[atom], -1 - int(spread)))):
                    known.add(atom)
                    break
            else:
                return

    def _whole_dividends(self, known: set[int]) -> list[Terms]:
        """The polynomials whose quotient and remainder are both known."""
        atoms = [self.ranges.atoms[atom] for atom in known]
        quotients = [atom.operands for atom in atoms if atom.operation is ir.FloorDiv]
        dividends = []
        for a, b in [atom.operands for atom in atoms if atom.operation is ir.FloorMod]:
            inner = None if (lone := lone_atom(a)) is None else self.ranges.atoms[lone]
            merged = (
                (inner.operands[0], times(inner.operands[1], b)) if inner and inner.operation is ir.FloorDiv else None
            )
            if self.is_fixed(b) and ((a, b) in quotients or (merged in quotients and constant_of(b))):
                dividends.append(a)
        return dividends


def _common_part(indices: list[Terms], ranges: Ranges) -> tuple[Terms, float]:
    """The terms that all of `indices` have, and by how much what is left of them can differ."""
    common = {m: c for m, c in indices[0].items() if all(index.get(m) == c for index in indices)}
    rests = [ranges.interval(minus(index, common)) for index in indices]
    return common, max([high for _, high in rests]) - min([low for low, _ in rests])
