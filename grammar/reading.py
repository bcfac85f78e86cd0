"""What the readers of one text share: its release, its diagnostics, and the budget for evaluating it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, Mistake
from tvmscript.grammar.parser import Parser
from tvmscript.limits import MAX_EVALUATION_STEPS
from tvmscript.releases import Release

CONTAINERS = (tuple, list, dict)


class Program(Protocol):
    """A running Python program, whose values a script may use."""

    def take(self, value: Any) -> Any: ...
    def call(self, reader: Any, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any: ...


class Reading:
    """Only a decorator gives `live`: text alone can reach nothing of Python's."""

    def __init__(self, release: Release, check: bool = True, live: Program | None = None) -> None:
        self.release = release
        self.check = check
        self.live = live
        self.parser = Parser()
        self.diagnostics: list[Diagnostic] = []
        self.known_types: dict[Any, ir.Type] = {}
        self._steps = 0
        self._weights: dict[int, tuple[Any, int]] = {}

    @property
    def is_exhausted(self) -> bool:
        return self._steps > MAX_EVALUATION_STEPS + self.parser.characters

    def spend(self, steps: int) -> None:
        """Count work that the length of the text does not bound."""
        self._steps += steps
        if self.is_exhausted:
            raise Mistake(f"evaluating this takes over the limit of {MAX_EVALUATION_STEPS:,} steps")

    def weight(self, value: Any) -> int:
        """The number of items in a container at any depth. One that is held twice counts twice, as it would cost."""
        if value.__class__ not in CONTAINERS:
            return len(value) if isinstance(value, range) else 1 + len(value) // 100 if isinstance(value, str) else 1
        if id(value) not in self._weights:
            items = value.values() if isinstance(value, dict) else value
            self._weights[id(value)] = value, max(1, sum([self.weight(item) for item in items]))
        return self._weights[id(value)][1]
