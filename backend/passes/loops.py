"""Scheduling loops: choosing, by estimated cost, which to reorder, vectorise and spread over threads.

Afterwards a loop is "parallel" or "vectorized" only if that was proved not to change the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, prod
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.backend.passes.blocks import REDUCTION, is_reduction
from tvmscript.backend.passes.costs import lanes_for, register_lanes, scalar_cost, vector_cost, weight
from tvmscript.backend.passes.dependence import PARALLEL_WORK, WORK, Survey, as_update, shared_updates
from tvmscript.backend.passes.fusion import merged
from tvmscript.backend.passes.packing import best_packing
from tvmscript.backend.passes.ranges import Ranges, declare_parameters
from tvmscript.backend.passes.syntax import bodies_of, nested, statements_in
from tvmscript.backend.passes.terms import number, times
from tvmscript.backend.passes.tiling import Tiled, Tiling, blocked, in_lanes
from tvmscript.backend.passes.work import UNKNOWN_EXTENT, statement_cost, total_work, trips
from tvmscript.nodes.arithmetic import cast, is_constant

# A nest is surveyed again at each of its levels, so only so many levels, and so large a nest, are looked at.
_TALLEST_NEST = 24
_LARGEST_NEST = 4000
_LEAST_WORK = 32
_ENOUGH_TASKS = 32
_COST_OF_COMBINING_LANES = 12
_SERIAL_LATENCY = 3
_FEW_ROWS = 24
_WORTH_PACKING = 500


class _Choice(NamedTuple):
    body: ir.Body
    cost: float


def schedule_loops(function: ir.PrimFunc, optimize: bool = True) -> ir.PrimFunc:
    scheduler = _Scheduler(function)
    body = scheduler.as_serial(function.body)[0]
    return function.replace(body=scheduler.body(body, 1, True).body if optimize else body)


class _Scheduler:
    def __init__(self, function: ir.PrimFunc) -> None:
        self.ranges = Ranges()
        declare_parameters(self.ranges, function)
        self.owners: dict[Any, Any] = {param: param for param in function.params}
        self.asked_parallel: set[ir.Var] = set()
        self.too_tall: set[ir.Var] = set()

    def as_serial(self, body: ir.Body) -> tuple[ir.Body, int]:
        """`body` with every loop serial, and how deeply it nests."""
        result, height = [], 0
        for statement in body:
            changes: dict[str, Any] = {}
            inside = 0
            for name, inner in bodies_of(statement).items():
                changes[name], below = self.as_serial(inner)
                inside = max(inside, below + 1)
            if isinstance(statement, ir.For):
                changes["kind"] = "serial"
                self.asked_parallel.update([statement.var] * (statement.kind == "parallel"))
                self.too_tall.update([statement.var] * (inside > _TALLEST_NEST))
            elif isinstance(statement, ir.DeclBuffer) and statement.data is not None:
                self.share(statement.buffer, statement.data)
            elif isinstance(statement, ir.Bind) and not isinstance(statement.var.ty, ir.PrimType):
                self.share(statement.var, statement.value)
            result.append(statement.replace(**changes) if changes else statement)
            height = max(height, inside)
        return tuple(result), height

    def share(self, view: Any, pointer: ir.Expr) -> None:
        # The first buffer or pointer that an address mentions is the one that it points into.
        sources = [
            it for it in ir.walk(pointer) if isinstance(it, ir.Var | ir.Buffer) and type(it.ty) is not ir.PrimType
        ]
        if sources:
            self.owners[view] = self.owners.get(sources[0], sources[0])

    def body(self, body: ir.Body, repeats: int, may_thread: bool) -> _Choice:
        """The best form of `body`, which runs about `repeats` times, and the cost of running it once."""
        result: list[ir.Stmt] = []
        cost = 0.0
        with self.ranges.scope():
            for statement in body:
                choice = self.statement(statement, repeats, may_thread)
                for each in choice.body:
                    both = merged(result[-1], each, self.ranges, self.owners) if result else None
                    result[len(result) - bool(both) :] = [both or each]
                cost += choice.cost
        return _Choice(tuple(result), cost)

    def statement(self, statement: Any, repeats: int, may_thread: bool) -> _Choice:
        if isinstance(statement, ir.For):
            return self.nest(statement, repeats, may_thread) or self.inside(
                [statement], statement.body, repeats, may_thread
            )
        if isinstance(statement, ir.Bind) and getattr(statement.var.ty, "is_integer", False):
            self.ranges.bind(statement.var, self.ranges.terms(cast(statement.value, statement.var.ty)))
        bodies = bodies_of(statement)
        if not bodies:
            waits = isinstance(statement, ir.BufferStore) and as_update(statement) is not None
            loads = sum([isinstance(item, ir.BufferLoad) for item in ir.walk(statement)])
            return _Choice((statement,), _SERIAL_LATENCY * waits + loads + statement_cost(statement))
        repeats *= UNKNOWN_EXTENT if isinstance(statement, ir.While) else 1
        choices = {name: self.body(inner, repeats, may_thread) for name, inner in bodies.items()}
        changed = statement.replace(**{name: choice.body for name, choice in choices.items()})
        return _Choice((changed,), sum([choice.cost for choice in choices.values()]))

    def inside(self, loops: Sequence[ir.For], body: ir.Body, repeats: int, may_thread: bool) -> _Choice:
        """Leave `loops` as they are, and schedule what is in them."""
        count = min(prod(map(trips, loops)), 1 << 60)
        with self.ranges.scope():
            for loop in loops:
                self.ranges.declare_counter(loop.var, self.ranges.terms(loop.min), self.ranges.terms(loop.extent))
            inner = self.body(body, min(repeats * count, 1 << 60), may_thread)
        return _Choice(nested(loops, inner.body), inner.cost * count)

    def nest(self, loop: ir.For, repeats: int, may_thread: bool) -> _Choice | None:
        if loop.var in self.too_tall or loop.step or repeats * total_work((loop,)) < _LEAST_WORK:
            return None
        if sum([1 for _ in zip(range(_LARGEST_NEST), ir.walk(loop))]) == _LARGEST_NEST:
            return None
        survey = Survey(self.ranges, loop, self.owners)
        chain = self.chain(loop, survey)
        if survey.has_effects or not chain or not survey.written:
            return None
        if (
            len(survey.counters) == len(chain)
            and survey.is_independent(chain[-1])
            and (parted := self.parted(chain, survey))
        ):
            return self.nest(parted, repeats, may_thread)
        free = [each for each in chain if survey.is_independent(each)]
        if not free:
            joined = self.joined(chain, chain[-1].body, survey)
            return self.nest(joined, repeats, may_thread) if joined else self.across_lanes(loop, survey)
        body = nested([each for each in chain if each not in free], chain[-1].body)
        if joined := self.joined(free, body, survey):
            return self.nest(joined, repeats, may_thread)
        tilings = [Tiling(survey, free, lane, body) for lane in reversed(free)] if survey.fits_in_lanes else []
        costs = {tiling: tiling.cost() for tiling in tilings if tiling.is_possible}
        best = min(costs, key=costs.__getitem__, default=None)
        if chain[0] not in free and not (best and best.row):
            return None
        has_tasks = prod(map(trips, free)) >= 4 and may_thread
        # An operand that must be gathered into a panel pays only with enough rows, which a symbolic size may not give.
        rows = best.row.extent if best and best.row and best.gathers and chain[0] in free else None
        is_doubtful = rows is not None and not isinstance(rows, ir.IntImm)
        tiled = best and self.threaded(best.apply(), costs[best], survey, may_thread)
        if tiled and not any(tiling.row for tiling in costs) and repeats * tiled.cost >= _WORTH_PACKING:
            tiled = self.packed(tilings, tiled.cost, may_thread) or tiled
        if tiled and not is_doubtful and (tiled.cost <= scalar_cost(survey) / 8 or chain[0] not in free):
            return tiled
        inner = self.inside(free, body, repeats, may_thread and not has_tasks)
        innermost: Any = inner.body
        for _ in free:
            innermost = innermost[0].body
        plain = self.threaded(blocked(survey, free, innermost), inner.cost, survey, has_tasks)
        if not tiled or plain.cost <= tiled.cost:
            return plain
        if rows is not None and is_doubtful:
            return _Choice((ir.IfThenElse(rows < _FEW_ROWS, plain.body, tiled.body, loop.span),), tiled.cost)
        return tiled

    def packed(self, tilings: list[Tiling], rival: float, may_thread: bool) -> _Choice | None:
        """The nest with two loops along the lanes, if that costs clearly less than `rival`."""
        packing = best_packing(tilings)
        if not packing or packing.cost > 0.8 * rival:
            return None
        parts = [
            self.threaded(part, share * packing.cost, packing.survey, may_thread) for part, share in packing.apply()
        ]
        return _Choice(tuple([nest for part in parts for nest in part.body]), packing.cost)

    def chain(self, loop: Any, survey: Survey) -> list[ir.For]:
        """The loops that are directly inside one another from `loop` on, and can be put in any order."""
        chain: list[ir.For] = []
        while isinstance(loop, ir.For) and not loop.step and loop.var not in survey.jumping:
            bounds = (loop.min, loop.extent)
            if {each.var for each in chain} & survey.sources(bounds) or survey.sources(bounds) & {*survey.written}:
                break
            if not all(self.ranges.is_pure(self.ranges.terms(bound)) for bound in bounds) and chain:
                break
            chain.append(loop)
            loop = loop.body[0] if len(loop.body) == 1 else None
        return chain

    def parted(self, chain: list[ir.For], survey: Survey) -> ir.For | None:
        """The nest with its last loop as two, if its accesses are uneven only because they divide its counter."""
        *outer, loop = chain
        if not is_constant(loop.min, 0) or not isinstance(loop.extent, ir.IntImm) or not survey.fits_in_lanes:
            return None
        indices = [access.node.indices for access in survey.accesses if survey.stride(access, loop.var) is None]
        divisions = [item for item in ir.walk(indices) if isinstance(item, ir.FloorDiv | ir.FloorMod)]
        count = loop.extent.value
        sizes = [it.b.value for it in divisions if isinstance(it.b, ir.IntImm) and it.a is loop.var]
        size = min([size for size in sizes if 1 < size < count and count % size == 0], default=0)
        if not size:
            return None
        high, low = [ir.Var(f"{loop.var.name}_{digit}", loop.var.ty) for digit in ("high", "low")]
        loops = [loop.replace(var=var, extent=ir.IntImm(n, var.ty)) for var, n in ((high, count // size), (low, size))]
        if loop.var in self.asked_parallel:
            self.asked_parallel.add(high)
        return nested([*outer, *loops], ir.substitute(loop.body, {loop.var: high * size + low}))[0]  # type: ignore[return-value]

    def joined(self, loops: list[ir.For], body: ir.Body, survey: Survey) -> ir.For | None:
        """The nest with its last two loops as one, if the last is too short for vectors and memory runs on past it."""
        if len(loops) < 2 or not survey.fits_in_lanes or any(isinstance(s, ir.For) for s in statements_in(body)):
            return None
        outer, inner = loops[-2:]
        lanes, count = register_lanes(survey), trips(inner)
        if not (0 < count < 4 * lanes and count % lanes and is_constant(outer.min, 0) and is_constant(inner.min, 0)):
            return None
        for access in survey.accesses:
            step = survey.stride(access, inner.var)
            if step is None or survey.stride(access, outer.var) != times(step, number(count)):
                return None
        # Only in an index does the division that parts the two counters cancel out.
        values = [getattr(item, "condition", None) or getattr(item, "value", None) for item in statements_in(body)]
        if not {outer.var, inner.var}.isdisjoint(ir.walk(values, lambda item: not isinstance(item, ir.BufferLoad))):
            return None
        both, zero = ir.Var(f"{outer.var.name}_{inner.var.name}", ir.INT64), ir.IntImm(0, ir.INT64)
        parts = {outer.var: cast(both // count, outer.var.ty), inner.var: cast(both % count, inner.var.ty)}
        marks = {REDUCTION: True} if is_reduction(outer) and is_reduction(inner) else None
        loop = ir.For(both, zero, cast(outer.extent, ir.INT64) * count, (), annotations=marks, span=outer.span)
        return nested([*loops[:-2], loop], ir.substitute(body, parts))[0]  # type: ignore[return-value]

    def across_lanes(self, loop: ir.For, survey: Survey) -> _Choice | None:
        """An innermost loop that reduces, with a partial result in each lane."""
        if len(survey.counters) > 1 or not survey.fits_in_lanes or trips(loop) < 8:
            return None
        updates = {store.buffer: update for store, update in shared_updates(loop).items()}
        for buffer in survey.written:
            if survey.separates(loop.var, buffer) and buffer not in updates:
                continue
            accesses, ty = survey.by_buffer[buffer], buffer.element
            if buffer not in updates or len(accesses) != 2 or not accesses[1].is_in_range:
                return None
            # Floats round, so their sums are reordered only where a block says that they may be.
            may_round = is_reduction(loop) and ty.bits >= 32
            if ty.kind == "float" and updates[buffer].operation not in (ir.Min, ir.Max) and not may_round:
                return None
        cost = vector_cost(survey, loop) + _COST_OF_COMBINING_LANES
        if cost >= scalar_cost(survey):
            return None
        lanes = register_lanes(survey)
        is_light = total_work(loop.body) < 4 and getattr(loop.extent, "value", 0) >= 16 * lanes and lanes <= 16
        return _Choice((in_lanes(loop, lanes_for(loop, lanes * (2 if is_light else 1)), loop.body),), cost)

    def threaded(self, tiled: Tiled, cost: float, survey: Survey, may_thread: bool) -> _Choice:
        outer, inner = list(tiled.outer), list(tiled.inner)
        felt = cost * (1 if self.asked_parallel.isdisjoint(survey.counters) else 16)
        work = self.work(felt, survey)
        # A threaded nest takes longer to compile, so a symbolic one must be likely to be large, or be a flat array.
        is_flat = len(survey.counters) == 1 and not isinstance(work, ir.IntImm)
        if may_thread and (felt >= PARALLEL_WORK / (1 if isinstance(work, ir.IntImm) else 2) or is_flat):
            loops = outer if prod(map(trips, outer)) >= min(4, prod(map(trips, inner))) else inner
            tasks = 1
            for position, loop in enumerate(loops):
                if tasks < _ENOUGH_TASKS and prod(map(trips, loops)) > 1:
                    annotations = None if position or isinstance(work, ir.IntImm) else {WORK: work}
                    loops[position] = loop.replace(kind="parallel", annotations=annotations)
                    tasks *= trips(loop) if isinstance(loop.extent, ir.IntImm) else 4
        return _Choice(nested(outer, (*tiled.prologue, *nested(inner, tiled.body))), cost)

    def work(self, cost: float, survey: Survey) -> ir.Expr:
        """`cost`, with the real extents in place of those that were guessed."""
        extents = [loop.extent for loop in max(survey.accesses, key=weight).loops if trips(loop) == UNKNOWN_EXTENT]
        known = {*self.ranges.variables} - {*survey.counters}
        extents = [e for e in extents if not isinstance(e, ir.IntImm) and {*survey.sources(e)} <= known]
        work: ir.Expr = ir.IntImm(min(ceil(16 * cost / UNKNOWN_EXTENT ** len(extents)), 1 << 60), ir.INT64)
        for extent in extents:
            work = work * cast(extent, ir.INT64)
        return work // 16
