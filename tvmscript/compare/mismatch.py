"""Saying where two nodes first differ."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import printable
from tvmscript.nodes.paths import AccessPath, Item

_CONTEXT_LINES = 3
_MAX_VALUE = 200


def assert_structural_equal(a: Any, b: Any, map_free_vars: bool = False) -> None:
    """Raise an AssertionError that shows both sides, with the first place where they differ underlined."""
    __tracebackhide__ = True
    path = ir.first_mismatch(a, b, map_free_vars)
    if path is not None:
        sides = [f"--- {label}\n{_excerpt(side, path)}" for label, side in (("left", a), ("right", b))]
        raise AssertionError("\n".join([printable(f"the two differ at {path}{_detail(a, b, path)}"), *sides]))


def _has(root: Any, path: AccessPath) -> bool:
    if not path.parent or not isinstance(path.step, Item):
        return True
    holder = path.parent.resolve(root)
    return path.step.key in (holder if isinstance(holder, dict) else range(len(holder)))


def _detail(a: Any, b: Any, path: AccessPath) -> str:
    if not _has(a, path) or not _has(b, path):
        return f", which only the {'left' if _has(a, path) else 'right'} has"
    x, y = path.resolve(a), path.resolve(b)
    if isinstance(x, bytes) and path.parent:
        from tvmscript.compare.arrays import constant_distance

        distance = constant_distance(path.parent.resolve(a), path.parent.resolve(b))
        return f": {distance}" if distance and distance.differing else ""
    if isinstance(x, ir.Node | tuple | dict) or isinstance(y, ir.Node | tuple | dict):
        return "" if type(x) is type(y) else f": {type(x).__name__} and {type(y).__name__}"
    return f": {repr(x)[:_MAX_VALUE]} and {repr(y)[:_MAX_VALUE]}"


def _excerpt(root: Any, path: AccessPath) -> str:
    if not _has(root, path) and path.parent:
        # What is missing from a sequence would follow its last item.
        key = path.step.key  # type: ignore[union-attr]
        path = path.parent.item(key - 1) if isinstance(key, int) and key else path.parent
    steps = list(path.steps)
    while steps and not isinstance(root, ir.Node):
        root = AccessPath().extend(steps.pop(0)).resolve(root)
    if not isinstance(root, ir.Node):
        return repr(root)
    underlined = [AccessPath().extend(*steps)]
    return root.script(path_to_underline=underlined, num_context_lines=_CONTEXT_LINES, for_people=True)
