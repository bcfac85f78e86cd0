"""Saying where two nodes first differ."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir


def assert_structural_equal(a: Any, b: Any, map_free_vars: bool = False) -> None:
    """Raise an AssertionError that shows both sides, with the first place where they differ underlined."""
    path = ir.first_mismatch(a, b, map_free_vars)
    if path is None:
        return
    sides = [
        side.script(path_to_underline=[path], num_context_lines=3) if isinstance(side, ir.Node) else repr(side)
        for side in (a, b)
    ]
    raise AssertionError(f"the two differ at {path}\n--- left\n{sides[0]}\n--- right\n{sides[1]}")
