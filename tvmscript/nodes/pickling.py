"""Pickling IR of any depth.

`pickle` recurses, but not into an object that it has seen. So the first node that it meets hands it all the nodes
inside, leaves first, and those then pickle plainly. Nodes shared within one pickle stay shared.
"""

from __future__ import annotations

import threading
import weakref
from typing import Any

from tvmscript.nodes.schema import Node

_state = threading.local()


class _Plan:
    """The nodes that have been handed over. It is in force until it is pickled itself, or the pickler gives up."""

    def __init__(self, covered: set[Node]) -> None:
        self.covered = covered

    def __reduce__(self) -> tuple[Any, ...]:
        self.covered = set()
        return tuple, ()


def _fields(node: Node) -> tuple[Any, ...]:
    return tuple(type(node).given_values(node))


def reduced(node: Node) -> tuple[Any, ...]:
    plan = _state.plan() if hasattr(_state, "plan") else None
    if plan and node in plan.covered:
        return type(node), _fields(node)
    inside = _leaves_first(node)[:-1]
    if not inside:
        return type(node), _fields(node)
    plan = _Plan(set(inside))
    _state.plan = weakref.ref(plan)
    return _rebuild, (inside, type(node), _fields(node), plan)


def _rebuild(inside: list[Node], cls: type[Node], fields: tuple[Any, ...], plan: object) -> Node:
    return cls(*fields)


def _leaves_first(root: Node) -> list[Node]:
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Any, bool]] = [(root, False)]
    while stack:
        value, is_done = stack.pop()
        if is_done:
            order.append(value)
        elif isinstance(value, Node) and value not in seen:
            seen.add(value)
            stack += [(value, True), (_fields(value), False)]
        elif value.__class__ in (tuple, list, dict):
            stack += [(item, False) for item in (value.values() if value.__class__ is dict else value)]
    return order
