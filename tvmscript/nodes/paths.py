"""Access paths: where a value stands inside a node."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tvmscript.nodes.schema import Node


class Item(NamedTuple):
    """A step into a tuple or a dict. A plain string is a step into a field."""

    key: int | str


Step = str | Item


class AccessPath:
    """Steps from a root, written like `<root>.functions["main"].body[0].extent`."""

    __slots__ = ("_hash", "depth", "parent", "step")

    def __init__(self, parent: AccessPath | None = None, step: Step = "") -> None:
        self.parent = parent
        self.step = step
        self.depth: int = parent.depth + 1 if parent else 0
        self._hash: int = hash((parent._hash, step)) if parent else 0

    @staticmethod
    def root() -> AccessPath:
        return AccessPath()

    def attr(self, name: str) -> AccessPath:
        return AccessPath(self, name)

    def item(self, key: int | str) -> AccessPath:
        return AccessPath(self, Item(key))

    def extend(self, *steps: Step) -> AccessPath:
        path = self
        for step in steps:
            path = AccessPath(path, step)
        return path

    @property
    def steps(self) -> tuple[Step, ...]:
        steps, path = [], self
        while path.parent:
            steps.append(path.step)
            path = path.parent
        return tuple(reversed(steps))

    def resolve(self, root: Any) -> Any:
        """The value that this path leads to."""
        for step in self.steps:
            root = getattr(root, step) if isinstance(step, str) else root[step.key]
        return root

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AccessPath) and self._hash == other._hash and self.steps == other.steps

    def __repr__(self) -> str:
        return "<root>" + "".join(f".{step}" if isinstance(step, str) else f"[{step.key!r}]" for step in self.steps)


def steps_from(value: Any) -> Iterator[tuple[Step, Any]]:
    """Each compared part of a node, tuple or dict, with the step that leads to it."""
    if isinstance(value, Node):
        return ((field.name, getattr(value, field.name)) for field in value.compared_fields)
    if isinstance(value, tuple):
        return ((Item(index), item) for index, item in enumerate(value))
    if isinstance(value, dict):
        return ((Item(key), item) for key, item in value.items())
    return iter(())
