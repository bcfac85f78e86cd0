"""What a surveyed nest costs as scalars, and with one of its loops along the lanes of vectors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import ceil, prod
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.abi import item_bytes
from tvmscript.backend.llvm import target
from tvmscript.backend.passes.dependence import Access, Survey
from tvmscript.backend.passes.stretches import stretches
from tvmscript.backend.passes.work import statement_cost, trips
from tvmscript.nodes.polynomial import constant_of

GATHER_COST = 2.5


def register_lanes(survey: Survey) -> int:
    """How many of the nest's widest elements fill a register. Narrow floats are computed as float32."""
    types = [buffer.element for buffer in survey.by_buffer]
    widest = max([max(item_bytes(ty), 4 * (ty.kind == "float")) for ty in types], default=4)
    return max(2, target.vector_registers()[1] // widest)


def lanes_for(loop: ir.For, most: int) -> int:
    return max(2, min(most, 1 << (trips(loop) - 1).bit_length()))


def weight(access: Access) -> int:
    return prod(map(trips, access.loops))


def scalar_cost(survey: Survey) -> float:
    return sum([weight(a) * (statement_cost(a.node) if a.writes else 1) for a in survey.accesses])


def pieces_of(survey: Survey, access: Access, loop: ir.For) -> int | None:
    """The instructions that an access takes for a register's worth of `loop`; None if it is a gather or a scatter."""
    stride = {} if access.buffer in survey.locals else survey.stride(access, loop.var)
    step = None if stride is None else constant_of(stride)
    if step in (0, 1):
        return 1
    if step is None or access.writes:
        return None
    return cost_of_stretches(range(0, step * register_lanes(survey), step), access.buffer.element)


def cost_of_stretches(distances: Sequence[int], element: ir.PrimType) -> int | None:
    """The instructions that move lanes at these distances; None if they take a gather or a scatter."""
    runs = stretches(distances, element)
    if runs is None:
        return None
    is_in_order = len({*distances}) == 1 or all(b - a == 1 for a, b in pairwise(distances))
    return len(runs) + (0 if is_in_order else len(runs))


def vector_cost(survey: Survey, loop: ir.For, shares: dict[Any, float] | None = None) -> float:
    """The cost of the nest with `loop` along the lanes. `shares` has the part that remains of some accesses."""
    share = ceil(trips(loop) / register_lanes(survey)) / max(1, trips(loop))
    cost = 0.0
    for access in survey.accesses:
        pieces = pieces_of(survey, access, loop)
        own = (share * pieces if pieces else GATHER_COST) * (shares or {}).get(access.node, 1)
        cost += weight(access) * (own + share * (statement_cost(access.node) if access.writes else 0))
    return cost
