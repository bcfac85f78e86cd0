"""Looking things up by the structure of IR."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from tvmscript import nodes as ir

V = TypeVar("V")


class StructuralDict(Generic[V]):
    """A dict whose keys are IR, compared by structure."""

    def __init__(self) -> None:
        self._entries: dict[int, list[tuple[Any, V]]] = {}

    def get(self, key: Any) -> V | None:
        for known, value in self._entries.get(ir.structural_hash(key), ()):
            if ir.structural_equal(known, key):
                return value
        return None

    def __setitem__(self, key: Any, value: V) -> None:
        self._entries.setdefault(ir.structural_hash(key), []).append((key, value))
