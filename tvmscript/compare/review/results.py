"""What a review finds in a pair of files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tvmscript.compare.arrays import Distance
    from tvmscript.compare.diffs import Diff

NumberedLines = Sequence[tuple[int | None, str]]


class Outcome(NamedTuple):
    """How one output of a function differed between the two sides, or else why that is not known."""

    function: str
    output: str | None
    distance: Distance | None
    problem: str | None = None

    def __str__(self) -> str:
        return f"{self.function}{f', {self.output}' if self.output else ''}: {self.problem or self.distance}"


class ScriptDiff(NamedTuple):
    name: str
    diff: Diff
    outcomes: Sequence[Outcome] = ()


class TextDiff(NamedTuple):
    """Lines that differ and could be compared only as text. With no lines, `reason` is all that there is to say."""

    reason: str
    old: NumberedLines = ()
    new: NumberedLines = ()


class FileDiff(NamedTuple):
    """The name is None on a side where there is no such file."""

    old_name: str | None
    new_name: str | None
    scripts: Sequence[ScriptDiff] = ()
    texts: Sequence[TextDiff] = ()

    @property
    def change_count(self) -> int:
        return sum([len(script.diff) for script in self.scripts]) + len(self.texts)

    @property
    def title(self) -> str:
        if self.old_name is None or self.new_name is None:
            return f"{self.new_name} (added)" if self.old_name is None else f"{self.old_name} (deleted)"
        return self.new_name if self.old_name == self.new_name else f"{self.old_name} → {self.new_name}"
