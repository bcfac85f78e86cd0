"""What the readers of one text share: its release, its diagnostics, and the budget for evaluating it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, Mistake
from tvmscript.grammar.parser import Parser
from tvmscript.limits import MAX_EVALUATION_STEPS
from tvmscript.releases import Release

CONTAINERS = (tuple, list, dict)
_FREE_WEIGHT = 64


class Program(Protocol):
    """A running Python program, whose values a script may use."""

    def take(self, value: Any) -> Any: ...
    def call(self, reader: Any, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any: ...


class Reading:
    """Only a decorator gives `live`: text alone can reach nothing of Python's. See `without_tensors` for `cut_out`."""

    def __init__(self, release: Release, check: bool = True, live: Program | None = None) -> None:
        self.release = release
        self.check = check
        self.live = live
        self.parser = Parser()
        self.cut_out: Mapping[str, str] = {}
        self.has_todays_dtypes = False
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

    def charge(self, value: Any) -> None:
        """Count a value that is being used again. By sharing parts, a short text can describe an enormous tree."""
        if not self.live and (weight := self.weight(value)) > _FREE_WEIGHT:
            self.spend(weight)

    def weight(self, value: Any) -> int:
        """The number of items or nodes in a value at any depth. One held twice counts twice, as it would cost."""
        known = self._weights.get(id(value))
        if known:
            return known[1]
        if value.__class__ in CONTAINERS:
            parts = value.values() if isinstance(value, dict) else value
        elif isinstance(value, ir.Expr | ir.Type) and not isinstance(value, ir.Variable | ir.Function):
            parts = [getattr(value, name) for name in value.child_fields]
        else:
            return len(value) if isinstance(value, range) else 1 + len(value) // 100 if isinstance(value, str) else 1
        weight = max(1, sum([self.weight(part) for part in parts]))
        self._weights[id(value)] = value, weight
        return weight
