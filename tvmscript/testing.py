"""Checks for test suites that hold scripts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend import Program
from tvmscript.backend.program import as_module
from tvmscript.compare import assert_structural_equal
from tvmscript.errors import RunError, ScriptError
from tvmscript.grammar import parse
from tvmscript.inputs import Runnable, make_inputs, outputs


def assert_roundtrip(
    node: ir.Node,
    *,
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
    packed: Mapping[str, Callable[..., Any]] | None = None,
) -> dict[str, str]:
    """Print `node`, parse the text, compare the two, and run each function of both on the same seeded inputs.

    A function that cannot run, such as one with GPU instructions, must fail on both sides. Returns the names of
    such functions, each with the reason.
    """
    __tracebackhide__ = True
    again = parse(node.script(), getattr(node, "release", None))
    assert_structural_equal(node, again)
    programs = [Program(as_module(side), packed) for side in (node, again)]
    not_run = {}
    for name, function in programs[0].module.functions.items():
        if not isinstance(function, Runnable):
            continue
        first, second = [_outcome(program, name, function, sizes, seed) for program in programs]
        if isinstance(first, str) and isinstance(second, str):
            not_run[name] = first
        elif isinstance(first, str) or isinstance(second, str):
            when, reason = ("before", first) if isinstance(first, str) else ("after", second)
            raise AssertionError(f"`{name}` fails only {when} a round trip: {reason}")
        elif differing := [key for key in first | second if not _identical(first.get(key), second.get(key))]:
            raise AssertionError(f"`{name}` computes another `{differing[0]}` after a round trip")
    return not_run


def _outcome(
    program: Program, name: str, function: Runnable, sizes: Mapping[str, int] | None, seed: int
) -> dict[str, Any] | str:
    try:
        call = program[name]
        arguments, _ = make_inputs(function, sizes, seed)
        with redirect_stdout(StringIO()) as printed:
            result = call(*arguments)
        return outputs(function, arguments, result) | {"printed text": np.array(printed.getvalue())}
    except (RunError, ScriptError) as error:
        return str(error)


def _identical(a: Any, b: Any) -> bool:
    """Bit for bit, so that NaN equals itself in every dtype."""
    is_alike = isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and (a.dtype, a.shape) == (b.dtype, b.shape)
    return is_alike and a.tobytes() == b.tobytes()
