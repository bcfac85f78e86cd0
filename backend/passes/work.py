"""Estimates of how long statements run, in operations."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.passes.syntax import statements_in

UNKNOWN_EXTENT = 512
_CALL_COST = 16
_BRIEF = 5000


def trips(loop: ir.For) -> int:
    extent: Any = loop.extent
    if isinstance(extent, ir.Min):
        extent = extent.a if isinstance(extent.a, ir.IntImm) else extent.b
    return max(extent.value, 0) if isinstance(extent, ir.IntImm) else UNKNOWN_EXTENT


def statement_cost(statement: Any) -> int:
    """One for a plain statement, and more for each function that it calls."""
    parts = ir.walk(getattr(statement, "value", ()), lambda item: item.__class__ is not ir.BufferLoad)
    calls = [item for item in parts if isinstance(item, ir.PrimCall) and item.op not in ("if_then_else", "fma")]
    return 1 + _CALL_COST * len(calls)


def total_work(body: ir.Body) -> int:
    work = 0
    for statement in body:
        if isinstance(statement, ir.For):
            work += trips(statement) * total_work(statement.body)
        elif isinstance(statement, ir.While):
            work += UNKNOWN_EXTENT**2 * total_work(statement.body)
        elif isinstance(statement, ir.IfThenElse):
            work += total_work(statement.then_body + statement.else_body)
        elif isinstance(statement, ir.AttrStmt | ir.Block):
            work += total_work(statement.body)
        else:
            work += statement_cost(statement)
    return work


def scalar_work(body: ir.Body) -> int:
    """The work in loops that have nothing vectorised inside them."""
    work = 0
    for statement in body:
        if not any(isinstance(item, ir.For) and item.kind == "vectorized" for item in statements_in(statement)):
            work += total_work((statement,))
    return work


def is_brief(function: ir.PrimFunc) -> bool:
    """Whether a function surely ends within microseconds."""
    for count, item in enumerate(ir.walk(function.body, lambda item: item.__class__ is not ir.BufferRegion)):
        if isinstance(item, ir.While | ir.LaunchThread | ir.AllocBuffer) or count > _BRIEF:
            return False
        if isinstance(item, ir.For) and not isinstance(item.extent, ir.IntImm):
            return False
        if isinstance(item, ir.GlobalVar | ir.StringImm) or (isinstance(item, ir.Block) and item.alloc_buffers):
            return False
    return total_work(function.body) < _BRIEF
