"""Merging neighbouring parallel loops, so that a row goes through all its stages while it is in the cache."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.passes.dependence import WORK, Survey
from tvmscript.backend.passes.ranges import Ranges
from tvmscript.backend.passes.syntax import nested, reads_memory

_MOST_STATEMENTS = 16


def _parallel_loops(statement: Any) -> list[ir.For]:
    if not isinstance(statement, ir.For) or statement.kind != "parallel":
        return []
    return [statement, *(_parallel_loops(statement.body[0]) if len(statement.body) == 1 else ())]


def merged(first: ir.Stmt, second: ir.Stmt, ranges: Ranges, owners: dict[Any, Any]) -> ir.Stmt | None:
    """One nest that does both, if they count alike and no iteration then touches what another writes."""
    ours, theirs = _parallel_loops(first), _parallel_loops(second)
    if not ours or len(ours[-1].body) >= _MOST_STATEMENTS:
        return None
    bounds = [tuple([(loop.var.ty, loop.min, loop.extent) for loop in loops]) for loops in (ours, theirs)]
    if not ir.same(*bounds) or reads_memory(bounds):
        return None
    later = ir.substitute(theirs[-1].body, {old.var: new.var for old, new in zip(theirs, ours)})
    works = [(loops[0].annotations or {}).get(WORK) for loops in (ours, theirs)]
    ours[0] = ours[0].replace(annotations={WORK: works[0] + works[1]} if works[0] and works[1] else None)
    nest: Any = nested(ours, ours[-1].body + later)[0]
    survey = Survey(ranges, nest, owners)
    return nest if all(map(survey.is_independent, ours)) else None
