"""Declaring variables that nothing binds, in the innermost frame around all their uses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.schema import Closed
from tvmscript.printer.docs import AssignDoc, ExprDoc
from tvmscript.printer.docsifier import Frame, IRDocsifier

_Nesting = tuple[Any, "_Nesting | None", int]
"""What owns a frame, the nesting around that, and the depth."""


def _common(a: Any, b: Any) -> Any:
    while a is not b:
        a, b = (a[1], b) if a[2] >= b[2] else (a, b[1])
    return a


def _homes(root: Any) -> dict[ir.Node, _Nesting]:
    homes: dict[ir.Node, _Nesting] = {}
    stack: list[tuple[Any, _Nesting]] = [(root, (None, None, 0))]
    while stack:
        value, nesting = stack.pop()
        if isinstance(value, ir.Variable):
            is_known = value in homes
            homes[value] = _common(homes[value], nesting) if is_known else nesting
            if is_known:
                continue
        if isinstance(value, ir.Node):
            inner = (
                (value, nesting, nesting[2] + 1) if hasattr(value, "body") and isinstance(value, ir.Stmt) else nesting
            )
            for name in reversed(value.child_fields):
                part = getattr(value, name)
                is_suite = name in ("then_body", "else_body", "init")
                stack.append((part, (part, inner, inner[2] + 1) if is_suite else inner))
        elif isinstance(value, tuple | dict):
            stack += [(item, nesting) for item in reversed(value.values() if isinstance(value, dict) else value)]
    return homes


def function_frame(d: IRDocsifier) -> Frame:
    """The frame of the innermost function; for a fragment, the outermost frame."""
    for frame in reversed(d.frames):
        if isinstance(frame.owner, Closed):
            return frame
    return d.frames[0]


def owners_around(d: IRDocsifier, variable: ir.Node) -> set[int]:
    """The ids of the statements and suites that hold every use of a variable."""
    owners, nesting = set(), function_frame(d).once(_homes).get(variable)
    while nesting and nesting[1]:
        owners.add(id(nesting[0]))
        nesting = nesting[1]
    return owners


def declare_free(d: IRDocsifier, variable: ir.Node, value: Callable[[], ExprDoc]) -> ExprDoc:
    owners = owners_around(d, variable)
    frame = next((frame for frame in reversed(d.frames) if id(frame.owner) in owners), None) or function_frame(d)
    name = d.define(variable, frame)
    frame.statements.append(AssignDoc(name, value()))
    return d.variables[variable]
