"""IR to machine code, and running it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.legalize import legalize
from tvmscript.backend.machine import Program


def compile(node: ir.Node) -> Any:
    """A module as a `Program`, whose functions are called by name; a function as something to call."""
    if isinstance(node, ir.IRModule):
        return Program(legalize(node))
    if not isinstance(node, ir.PrimFunc | ir.Function):
        raise TypeError(f"only a module or a function can be compiled, not {type(node).__name__}")
    return compile(ir.IRModule({"main": node}))["main"]


compiled = lru_cache(maxsize=128)(compile)
