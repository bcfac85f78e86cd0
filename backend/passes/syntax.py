"""What the passes share for taking statements apart and putting them together."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir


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
