"""The Python text into which Relax functions are compiled.

Nothing from a script is written into it but integers: names are numbered, and all other values are passed in.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count
from types import TracebackType
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Span

_TEMPORARY = re.compile(r"\bt\d+\b")


class Place(NamedTuple):
    """Where a line came from, and the operator that it runs, if any."""

    span: Span | None = None
    operator: str = ""


class Line(NamedTuple):
    text: str
    guard: str
    place: Place


class Routine:
    """One function, without nesting: a line inside a branch runs only if the variable called `guard` is true.

    `names` has the Python expression for each variable in scope.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: list[Line] = []
        self.names: dict[ir.Var, str] = {}
        self.guard = ""
        self.place = Place()
        self._numbers = count()

    def local(self) -> str:
        return f"v{next(self._numbers)}"

    def temporary(self) -> str:
        """A local variable that is cleared after its last use, to free what it holds."""
        return f"t{next(self._numbers)}"

    def add(self, text: str) -> None:
        self.lines.append(Line(text, self.guard, self.place))

    def assign(self, text: str, name: str = "") -> str:
        name = name or self.temporary()
        self.add(f"{name} = {text}")
        return name

    def render(self) -> Iterator[tuple[str, Place]]:
        dying: list[list[str]] = [[] for _ in self.lines]
        last_use = {name: number for number, line in enumerate(self.lines) for name in _TEMPORARY.findall(line.text)}
        for name, number in last_use.items():
            dying[number].append(name)
        yield f"def {self.name}(arguments):", Place()
        for (text, guard, place), names in zip(self.lines, dying):
            yield f" if {guard}: {text}" if guard else f" {text}", place
            if names:
                yield f" {' = '.join(names)} = None", place


class Source:
    """Routines, and the values that they refer to."""

    def __init__(self) -> None:
        self.routines: list[Routine] = []
        self.namespace: dict[str, Any] = {}
        self._constants: dict[int, str] = {}
        self._places: list[Place] = []

    def routine(self) -> Routine:
        self.routines.append(Routine(f"f{len(self.routines)}"))
        return self.routines[-1]

    def constant(self, value: Any) -> str:
        if id(value) not in self._constants:
            name = self._constants[id(value)] = f"c{len(self._constants)}"
            self.namespace[name] = value
        return self._constants[id(value)]

    def load(self) -> None:
        """Put each routine into the namespace as a Python function."""
        lines = [line for routine in self.routines for line in routine.render()]
        self._places = [place for _, place in lines]
        exec(compile("\n".join([text for text, _ in lines]), "<Relax>", "exec"), self.namespace)

    def place_of(self, traceback: TracebackType | None) -> Place:
        """Where the innermost routine in a traceback was."""
        place = Place()
        while traceback:
            if traceback.tb_frame.f_globals is self.namespace:
                place = self._places[traceback.tb_lineno - 1]
            traceback = traceback.tb_next
        return place


def tuple_of(items: list[str]) -> str:
    return f"({''.join([item + ', ' for item in items])})"
