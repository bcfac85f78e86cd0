"""The Relax bindings that lie so deep in a fold that they need not be printed. Each would be one unchanged line."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from tvmscript import nodes as ir
from tvmscript.compare.matching.modules import Counterparts
from tvmscript.compare.matching.outline import Outline, Statement


def omissible_runs(pair: Counterparts, margin: int, shortest: int) -> list[list[Statement]]:
    """Runs of at least `shortest` of the old side's bindings, each with `margin` more unchanged ones on either side."""
    least = 2 * margin + max(shortest, 1)
    if not pair.old or not pair.new or len(pair.old.statements) < least:
        return []
    return [run[margin:-margin] for run in _unchanged_runs(pair, pair.old, pair.new) if len(run) >= least]


def _unchanged_runs(pair: Counterparts, old: Outline, new: Outline) -> Iterator[list[Statement]]:
    needed = {item for change in pair.changes for site in (change.old, change.new) if site for item in site.statements}
    needed.update(_first_users(old), _first_users(new))

    @cache
    def print_alike(a: ir.Type, b: ir.Type) -> bool:
        # A binding of the empty tuple takes no name.
        return old.shapes.apart(a)[0] == old.shapes.apart(b)[0] and not ir.same(a, ir.UNIT)

    run: list[Statement] = []
    for item in old.statements:
        partner = item.partner
        if item.noun != "binding" or item.node.__class__ is not ir.VarBinding or not partner:
            continue
        if item in needed or partner in needed or not print_alike(item.variable.ty, partner.variable.ty):
            continue
        if run and not (_follows(item, run[-1]) and _follows(partner, run[-1].partner)):
            yield run
            run = []
        run.append(item)
    yield run


def _follows(statement: Statement, before: Statement | None) -> bool:
    return before is not None and statement.index == before.index + 1 and statement.parent is before.parent


def _first_users(outline: Outline) -> list[Statement]:
    """Printing the first use of a symbolic size declares it."""
    users = [item for item in outline.statements if len(item.variables) > len(item.inputs)]
    return list(
        {
            variable: item
            for item in reversed(users)
            for variable in item.variables
            if variable not in outline.definers
        }.values()
    )
