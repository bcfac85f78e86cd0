"""Rewriting a loop nest so that one independent loop runs along the lanes of vectors.

If the nest holds a reduction, its totals stay in registers; several rows share each load; and an operand that all
rows use is first copied into a small panel. That makes a matrix product or a convolution what a library would write.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, prod
from typing import Any, NamedTuple, TypeGuard

from tvmscript import nodes as ir
from tvmscript.backend.llvm import target
from tvmscript.backend.passes.blocks import is_reduction
from tvmscript.backend.passes.costs import (
    lanes_for,
    pieces_of,
    register_lanes,
    vector_cost,
)
from tvmscript.backend.passes.dependence import LANES, SHUFFLES, Access, Survey, as_update
from tvmscript.backend.passes.filling import FILLED
from tvmscript.backend.passes.syntax import declared_in, nested, statements_in
from tvmscript.backend.passes.terms import number
from tvmscript.backend.passes.unrolling import unrolled
from tvmscript.backend.passes.work import statement_cost, trips
from tvmscript.nodes.arithmetic import TRUE, binary, cast, is_constant

# More rows than this, a power of two apart, would push one another out of the cache.
_GATHERED_ROWS = 8
# Narrow elements are gathered and scattered one by one, in code that LLVM is slow to compile.
_SCATTERED_LANES = 16
_MAX_ROWS = 8
_CHUNK = 2048
_STREAMED_ELEMENTS = 1 << 17
_LARGEST_PANEL = 1 << 20


def in_lanes(loop: ir.For, lanes: int, body: ir.Body, shuffles: bool = False) -> ir.For:
    return loop.replace(
        kind="vectorized", annotations={LANES: lanes} | ({SHUFFLES: True} if shuffles else {}), body=body
    )


def _tiles(loop: ir.For, size: int) -> tuple[list[ir.For], ir.For]:
    """A loop over tiles of `size`, unless one is enough, and the loop over the iterations of a tile."""
    if isinstance(loop.extent, ir.IntImm) and loop.extent.value <= size:
        return [], loop
    tile, extent = ir.Var(f"{loop.var.name}_tile", ir.INT64), cast(loop.extent, ir.INT64)
    count = (extent + (size - 1)) // size
    is_whole = isinstance(extent, ir.IntImm) and extent.value % size == 0
    inside = ir.IntImm(size, ir.INT64) if is_whole else binary(ir.Min, size, extent - tile * size)
    start = cast(cast(loop.min, ir.INT64) + tile * size, loop.var.ty)
    return [ir.For(tile, ir.IntImm(0, ir.INT64), count, (), span=loop.span)], loop.replace(
        min=start, extent=cast(inside, loop.var.ty)
    )


class Tiled(NamedTuple):
    """Independent loops around `prologue` and more independent loops, which are around `body`."""

    outer: list[ir.For]
    body: ir.Body
    prologue: ir.Body = ()
    inner: Sequence[ir.For] = ()


def blocked(survey: Survey, loops: list[ir.For], body: ir.Body) -> Tiled:
    """`loops` in small blocks if the last one strides through memory that another runs along, as in a transpose."""
    last = loops[-1]
    if prod(map(trips, loops)) >= _STREAMED_ELEMENTS // 8 and len(survey.counters) == len(loops):
        for access in survey.accesses:
            along = [loop for loop in loops[:-1] if survey.stride(access, loop.var) == number(1)]
            if along and not pieces_of(survey, access, last) and trips(last) > 4 * _GATHERED_ROWS:
                (row_tiles, row), (tiles, column) = _tiles(along[0], 16), _tiles(last, _GATHERED_ROWS)
                others = [loop for loop in loops[:-1] if loop is not along[0]]
                return Tiled([*others, *row_tiles], nested([*tiles, row, column], body))
    return Tiled(loops, body)


class Tiling:
    """A way to run `body`, which is inside the independent `loops`, with `lane` as the vectorised one."""

    def __init__(self, survey: Survey, loops: list[ir.For], lane: ir.For, body: ir.Body) -> None:
        self.survey, self.lane, self.body = survey, lane, body
        self.others = [loop for loop in loops if loop is not lane]
        self.declared = declared_in(body)
        self.inner_loops = [item for item in statements_in(body) if isinstance(item, ir.For)]
        self.repeated = [a for a in survey.accesses if any(loop.var in self.declared for loop in a.loops)]
        self.totals = {buffer: store for buffer in survey.written if (store := self._total(buffer))}
        self.row = self._best_row()
        self.panels = self._panels(body, ()) if self.row else {}

    @property
    def is_possible(self) -> bool:
        bounds = [(loop.min, loop.extent, loop.step) for loop in self.inner_loops]
        return trips(self.lane) > 1 and not self.survey.depends(bounds, self.lane.var)

    @property
    def gathers(self) -> bool:
        return not all(pieces_of(self.survey, a, self.lane) for a in self.repeated if a.buffer not in self.totals)

    def cost(self) -> float:
        shares: dict[Any, float] = {}
        panel_loads = {item for expr in self.panels for item in ir.walk(expr)}
        for access in self.repeated:
            if access.buffer in self.totals:
                shares[access.node] = self.share_of(access)
            elif self.row and not self.survey.depends(access.node, self.row.var):
                shares[access.node] = 1 / max(1, min(trips(self.row), 1 << 30 if access.node in panel_loads else 4))
        return vector_cost(self.survey, self.lane, shares)

    def share_of(self, access: Access) -> float:
        """How much of an access remains once the totals are in registers."""
        repeats = prod([trips(loop) for loop in access.loops if loop.var in self.declared])
        return 1 / max(1, repeats) if access.buffer in self.totals else 1

    def lane_body(self) -> ir.Body:
        """What one lane does, if rows share nothing."""
        return unrolled(self._with_totals(self._fused(self.body, False)))

    def _total(self, buffer: ir.Buffer) -> ir.BufferStore | None:
        """A store to `buffer`, if the inner loops only ever touch the one element of it that it names."""
        accesses = self.survey.by_buffer[buffer]
        if any(access.indices != accesses[0].indices for access in accesses):
            return None
        if not self.inner_loops or not all(map(self.survey.ranges.is_pure, accesses[0].indices)):
            return None
        for access in accesses:
            is_sure = access.writes and not access.is_conditional and (access.is_in_range or access.node in self.body)
            if is_sure and self.declared.isdisjoint(ir.walk(access.node.indices)):
                return access.node  # type: ignore[no-any-return]
        return None

    def _best_row(self) -> ir.For | None:
        """The loop whose iterations share the most vector loads."""
        if not self.totals or len(self.totals) < len(self.survey.written):
            return None
        sources = [self.survey.sources(a.node) for a in self.repeated if not a.writes and a.buffer not in self.totals]
        vectors = [each for each in sources if self.lane.var in each]
        rows = [loop for loop in self.others if trips(loop) > 1 and any(loop.var not in each for each in vectors)]
        return max(reversed(rows), key=lambda loop: min(trips(loop), 16), default=None)

    def _panels(self, item: Any, loops: tuple[ir.For, ...]) -> dict[ir.Expr, tuple[ir.For, ...]]:
        """The expressions worth computing once for all rows, each with the inner loops around it."""
        survey, row = self.survey, self.row
        assert row
        if isinstance(item, tuple):
            return {expr: around for part in item for expr, around in self._panels(part, loops).items()}
        if isinstance(item, ir.For):
            is_plain = is_constant(item.min, 0) and not item.step and survey.is_fixed(survey.ranges.terms(item.extent))
            return self._panels(item.body, (*loops, item)) if is_plain else {}
        if isinstance(item, ir.BufferStore):
            return self._panels(item.value, loops) if loops and statement_cost(item) < 1000 else {}
        if not isinstance(item, ir.Expr) or self.lane.var not in (sources := survey.sources(item)):
            return {}
        if row.var in sources or sources & ({*survey.written} | self.declared - {loop.var for loop in loops}):
            is_strict = isinstance(item, ir.Binary) and not isinstance(item, ir.And | ir.Or)
            return self._panels((item.a, item.b) if is_strict else getattr(item, "value", ()), loops)  # type: ignore[attr-defined]
        depth = prod(map(trips, loops))
        is_cheap = any(a.node is item and survey.stride(a, self.lane.var) == number(1) for a in self.repeated)
        pays = trips(row) >= 64 and depth >= 256 if is_cheap else trips(row) > _MAX_ROWS
        return {item: loops} if pays and depth <= _LARGEST_PANEL and not isinstance(item, ir.Var) else {}

    def apply(self) -> Tiled:
        lanes = register_lanes(self.survey)
        if not self.inner_loops:
            tiles, lane = _tiles(self.lane, 4 * _CHUNK) if prod(map(trips, self.others)) < 8 else ([], self.lane)
            vector = in_lanes(lane, lanes_for(self.lane, lanes), self.body, self._most_pieces(self.survey.accesses) > 1)
            return Tiled([*self.others, *tiles], (vector,))
        body = self._fused(self.body, False)
        is_long = (
            trips(self.lane) > 4 * lanes and trips(self.lane) * max(map(trips, self.inner_loops)) > _STREAMED_ELEMENTS
        )
        if (
            not self.row
            and is_long
            and not self.gathers
            and all(isinstance(item, ir.For | ir.BufferStore) for item in statements_in(body))
        ):
            # Nothing is loaded twice, so all that matters is to go through memory in long runs.
            tiles, lane = _tiles(self.lane, min(_CHUNK, lanes_for(self.lane, 2 * _CHUNK) // 2))
            return Tiled([*self.others, *tiles], _sunk(lane, lanes, body))
        registers = target.vector_registers()[0] // 2 // max(1, len(self.totals))
        width = self._width(lanes, max(1, registers // 4))
        if not self.row and self.gathers:
            width = min(width, _GATHERED_ROWS)
        elif not self.row and self._most_pieces(self.repeated) > 4:
            # LLVM splits a shuffle of many registers badly.
            width = min(width, lanes)
        if lanes > _SCATTERED_LANES and not all(pieces_of(self.survey, a, self.lane) for a in self.survey.accesses):
            width = min(width, _SCATTERED_LANES)
        tiles, lane = _tiles(self.lane, width)
        if not self.row:
            return Tiled([*self.others, *tiles], (in_lanes(lane, width, self.lane_body()),))
        prologue, replacements = self._fill_panels(lane, width)
        body = self._fused(ir.substitute(self.body, replacements), False)
        row_tiles, rows = self._rows(max(2, min(_MAX_ROWS, registers * lanes // max(width, lanes))))
        tile = (in_lanes(lane, width, self._jammed(self._with_totals(body), rows)),)
        sources = self.survey.sources(list(self.panels))
        others = [loop for loop in self.others if loop is not self.row]
        inner = [loop for loop in others if self.panels and loop.var not in sources]
        outer = [*[loop for loop in others if loop not in inner], *tiles]
        return Tiled(outer, tile, prologue, [*inner, *row_tiles]) if prologue else Tiled([*outer, *row_tiles], tile)

    def _most_pieces(self, accesses: list[Access]) -> int:
        return max([pieces_of(self.survey, access, self.lane) or 0 for access in accesses], default=0)

    def _width(self, lanes: int, most_registers: int) -> int:
        """The widest tile that leaves few lanes idle."""
        width, count = lanes_for(self.lane, lanes << most_registers.bit_length() - 1), trips(self.lane)
        while width > lanes and ceil(count / width) * width > 1.15 * ceil(count / lanes) * lanes:
            width //= 2
        return width

    def _rows(self, count: int) -> tuple[list[ir.For], list[ir.Expr]]:
        """The loop over groups of rows, and each row of a group. A short last group computes its last row again."""
        assert self.row
        count = ceil(trips(self.row) / ceil(trips(self.row) / count))
        tiles, row = _tiles(self.row, count)
        rows = [cast(row.min + offset, row.var.ty) for offset in range(count)]
        if not isinstance(row.extent, ir.IntImm):
            last = cast(self.row.min + self.row.extent - 1, row.var.ty)
            rows[1:] = [ir.Min(each, last) for each in rows[1:]]
        return tiles, rows

    def _fill_panels(self, lane: ir.For, width: int) -> tuple[ir.Body, dict[Any, ir.Expr]]:
        statements: list[ir.Stmt] = []
        replacements: dict[Any, ir.Expr] = {}
        for expr, loops in self.panels.items():
            extents = [
                loop.extent if trips(loop) and isinstance(loop.extent, ir.IntImm) else binary(ir.Max, loop.extent, 0)
                for loop in loops
            ]
            panel = ir.Buffer("panel", (*extents, ir.IntImm(width)), expr.ty)
            place = (*[loop.var for loop in loops], lane.var - lane.min)
            fill = in_lanes(lane, width, (ir.BufferStore(panel, place, expr, self._span_of(expr)),))
            statements += [ir.AllocBuffer(panel, {FILLED: TRUE}, lane.span), *nested(loops, (fill,))]
            replacements[expr] = ir.BufferLoad(panel, place)
        return tuple(statements), replacements

    def _span_of(self, expr: ir.Expr) -> Any:
        return next(access.node.span for access in self.repeated if access.writes and expr in ir.walk(access.node))

    def _fused(self, body: ir.Body, is_reducing: bool) -> ir.Body:
        """`body` with the products in its declared sums rounded only once."""
        result = []
        for item in body:
            if isinstance(item, ir.For):
                item = item.replace(body=self._fused(item.body, is_reduction(item)))
            elif is_reducing and isinstance(item, ir.BufferStore) and (update := as_update(item)):
                term = update.term
                if can_fuse(term, update.operation):
                    operands = (term.a, term.b, ir.BufferLoad(item.buffer, item.indices))
                    item = item.replace(value=ir.PrimCall("fma", operands, term.ty))
            result.append(item)
        return tuple(result)

    def _with_totals(self, body: ir.Body) -> ir.Body:
        cells = {buffer: ir.Buffer(f"{buffer.name}_total", (), buffer.element, scope="local") for buffer in self.totals}

        def in_cell(item: Any) -> Any:
            if item.__class__ in (ir.BufferLoad, ir.BufferStore) and item.buffer in cells:
                return item.replace(buffer=cells[item.buffer], indices=())
            return None

        before: list[ir.Stmt] = []
        after: list[ir.Stmt] = []
        for buffer, store in self.totals.items():
            first = self.survey.by_buffer[buffer][0]
            before.append(ir.AllocBuffer(cells[buffer], None, store.span))
            if not (first.writes and first.node in self.body):
                before.append(ir.BufferStore(cells[buffer], (), ir.BufferLoad(buffer, store.indices), store.span))
            after.append(store.replace(value=ir.BufferLoad(cells[buffer], ())))
        return (*before, *ir.rewrite(body, in_cell), *after)

    def _jammed(self, body: ir.Body, rows: list[ir.Expr]) -> ir.Body:
        """`body` for each of `rows`, statement by statement, with the inner loops shared."""
        assert self.row
        private = declared_in(body) - {loop.var for loop in self.inner_loops}
        copies = [{self.row.var: row, **{item: item.replace() for item in private}} for row in rows]

        def jam(statements: ir.Body) -> ir.Body:
            result: list[ir.Stmt] = []
            for item in statements:
                if isinstance(item, ir.For) and copies[0].keys().isdisjoint(
                    ir.walk((item.min, item.extent, item.step))
                ):
                    result.append(item.replace(body=jam(item.body)))
                else:
                    result += [ir.substitute(item, copy) for copy in copies]
            return tuple(result)

        return jam(body)


def can_fuse(term: ir.Expr, operation: type) -> TypeGuard[ir.Mul]:
    is_product = operation is ir.Add and isinstance(term, ir.Mul) and term.ty.kind == "float" and term.ty.bits >= 32
    return is_product and target.has_fused_multiply_add()


def _sunk(lane: ir.For, lanes: int, body: ir.Body) -> ir.Body:
    """`body` with the vectorised loop moved inside its other loops."""
    return tuple(
        [
            item.replace(body=_sunk(lane, lanes, item.body))
            if isinstance(item, ir.For)
            else in_lanes(lane, lanes, (item,))
            for item in body
        ]
    )
