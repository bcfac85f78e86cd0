"""What the passes share for taking statements apart and putting them together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir

JUMPS = ("break_loop", "continue_loop")


def statements_in(body: Any) -> list[Any]:
    return [item for item in ir.walk(body, lambda item: isinstance(item, ir.Stmt)) if isinstance(item, ir.Stmt)]


def declared_in(body: Any) -> set[Any]:
    """The variables and buffers that the statements of `body` introduce."""
    statements = statements_in(body)
    variables = {item.var for item in statements if isinstance(item, ir.For | ir.Bind)}
    return variables | {item.buffer for item in statements if isinstance(item, ir.AllocBuffer | ir.DeclBuffer)}


def reads_memory(expr: Any) -> bool:
    return any(item.__class__ in (ir.BufferLoad, ir.PrimCall) for item in ir.walk(expr))


def nested(loops: Sequence[ir.For], body: ir.Body) -> ir.Body:
    for loop in reversed(loops):
        body = (loop.replace(body=body),)
    return body


def bodies_of(statement: ir.Stmt) -> dict[str, ir.Body]:
    """The bodies directly inside a statement, by the names of their fields."""
    return {name: getattr(statement, name) for name in statement.child_fields if name.endswith("body")}


def is_jump(statement: Any) -> bool:
    return statement.__class__ is ir.Evaluate and getattr(statement.value, "op", None) in JUMPS
