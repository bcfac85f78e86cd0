"""Filling the lanes of vectors from two loops at once, where one is too short or strides through memory.

A vector then holds several short rows, or a small block of a transpose.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import ceil, inf, prod
from typing import NamedTuple

from tvmscript import nodes as ir
from tvmscript.backend.abi import item_bytes
from tvmscript.backend.llvm import target
from tvmscript.backend.passes.costs import GATHER_COST, cost_of_stretches, lanes_for, register_lanes, weight
from tvmscript.backend.passes.dependence import Access
from tvmscript.backend.passes.stretches import uneven_part, values_of
from tvmscript.backend.passes.terms import minus
from tvmscript.backend.passes.tiling import Tiled, Tiling, in_lanes
from tvmscript.backend.passes.work import statement_cost, trips
from tvmscript.nodes.arithmetic import binary, cast, is_constant
from tvmscript.nodes.polynomial import constant_of

_MOST_REGISTERS = 4
# LLVM is slow to compile shuffles of more.
_MOST_LANES = 64


class _Side(NamedTuple):
    """`size` iterations of `loop` from `first` on, for each iteration of `tiles`."""

    loop: ir.For
    size: int
    tiles: list[ir.For]
    first: ir.Expr


class Packing:
    """The lane loop of `tiling`, `width` iterations at a time, in each of `height` iterations of `row`."""

    def __init__(self, tiling: Tiling, row: ir.For, height: int, width: int) -> None:
        self.tiling, self.survey = tiling, tiling.survey
        self.row, self.height, self.width = row, height, width
        self.cost = self._cost()

    def _cost(self) -> float:
        survey, count = self.survey, self.height * self.width
        registers, cost = ceil(count / register_lanes(survey)), 0.0
        for access in survey.accesses:
            own = self._access_cost(access) or GATHER_COST * count
            own *= self.tiling.share_of(access)
            cost += weight(access) * (own + registers * (statement_cost(access.node) if access.writes else 0))
        return cost / count

    def _access_cost(self, access: Access) -> float | None:
        if access.buffer in self.survey.locals:
            return 1
        rows = self._distances(access, self.row, self.height)
        columns = self._distances(access, self.tiling.lane, self.width)
        if not rows or not columns:
            return inf
        if access.is_conditional and item_bytes(access.buffer.element) < 4 and not target.has_mask_registers():
            return None
        cost = cost_of_stretches([row + column for row in rows for column in columns], access.buffer.element)
        # A mask must be moved as well as the lanes.
        return cost and cost * (3 if access.is_conditional else 1)

    def _distances(self, access: Access, loop: ir.For, size: int) -> list[int] | None:
        """How far an access moves in `size` iterations of a loop, if that is the same in every tile."""
        survey = self.survey
        stride = survey.stride(access, loop.var)
        if stride is not None:
            return None if (step := constant_of(stride)) is None else [step * count for count in range(size)]
        part = uneven_part(survey.ranges, access.offset, survey.counters[loop.var])
        rest = access._replace(offset=minus(access.offset, part))
        is_whole = is_constant(loop.extent, size) and survey.stride(rest, loop.var) == {}
        return values_of(survey.ranges, part, range(size)) if is_whole else None

    def apply(self) -> Iterator[tuple[Tiled, float]]:
        """A nest for the whole tiles, and others for what they leave; each with its share of the work."""
        tiling, lanes = self.tiling, register_lanes(self.survey)
        others = [loop for loop in tiling.others if loop is not self.row]
        for rows, columns in product(_sides(self.row, self.height), _sides(tiling.lane, self.width)):
            count = rows.size * columns.size
            lane = ir.Var(f"{self.row.var.name}_{tiling.lane.var.name}", ir.INT64)
            places = {
                side.loop.var: cast(side.first + step, side.loop.var.ty)
                for side, step in ((rows, lane // columns.size), (columns, lane % columns.size))
            }
            loop = ir.For(lane, ir.IntImm(0, ir.INT64), ir.IntImm(count, ir.INT64), (), span=tiling.lane.span)
            width = ceil(count / lanes) * lanes if count > lanes else lanes_for(loop, lanes)
            body = (in_lanes(loop, width, ir.substitute(tiling.lane_body(), places)),)
            tiles = [*rows.tiles, *columns.tiles]
            share = count * prod(map(trips, tiles)) / (trips(self.row) * trips(tiling.lane))
            yield Tiled([*others, *tiles], body), share


def _sides(loop: ir.For, size: int) -> Iterator[_Side]:
    zero, extent = ir.IntImm(0, ir.INT64), binary(ir.Max, cast(loop.extent, ir.INT64), 0)
    whole, rest = extent // size, extent % size
    tile = ir.Var(f"{loop.var.name}_tile", ir.INT64)
    if is_constant(whole, 1):
        yield _Side(loop, size, [], zero)
    else:
        yield _Side(loop, size, [ir.For(tile, zero, whole, (), span=loop.span)], tile * size)
    if not isinstance(rest, ir.IntImm):
        single = tile.replace()
        yield _Side(loop, 1, [ir.For(single, zero, rest, (), span=loop.span)], whole * size + single)
    elif rest.value:
        yield _Side(loop, rest.value, [], whole * size)


def best_packing(tilings: list[Tiling]) -> Packing | None:
    """The cheapest way to pack the loop of the first of `tilings`, which is innermost, with that of another."""
    usable = [tiling for tiling in tilings if tiling.is_possible and is_constant(tiling.lane.min, 0)]
    if not usable or usable[0] is not tilings[0] or not isinstance(tilings[0].lane.extent, ir.IntImm):
        return None
    inner, lanes = usable[0], min(register_lanes(usable[0].survey), _MOST_LANES // _MOST_REGISTERS)
    width = trips(inner.lane) if trips(inner.lane) <= lanes else lanes // 2
    packings = [
        Packing(inner, row, height, width)
        for row in [tiling.lane for tiling in usable[1:]]
        for height in sorted({min(trips(row), count * lanes // width) for count in range(1, _MOST_REGISTERS + 1)})
    ]
    return min(packings, key=lambda packing: packing.cost, default=None)
