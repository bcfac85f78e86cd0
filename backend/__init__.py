"""IR to machine code, and running it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.pipeline import Pipeline
from tvmscript.backend.program import Program, as_module
from tvmscript.backend.relax.packed import register_packed

__all__ = ["Pipeline", "Program", "compile", "register_packed"]


def compile(
    node: ir.Node, *, packed: Mapping[str, Callable[..., Any]] | None = None, pipeline: Pipeline | None = None
) -> Any:
    """A module as a `Program`, whose functions are called by name; a function as something to call.

    `packed` has functions that the script calls by name, beside those given to `register_packed`.
    """
    program = Program(as_module(node), packed, pipeline)
    return program if isinstance(node, ir.IRModule) else program[next(iter(program))]


compiled = lru_cache(maxsize=128)(compile)
