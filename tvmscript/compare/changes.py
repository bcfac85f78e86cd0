"""What a diff consists of."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from tvmscript.compare.arrays import Distance
    from tvmscript.compare.matching.outline import Outline, Statement
    from tvmscript.nodes import AccessPath

Kind = Literal[
    "added", "removed", "replaced", "changed", "rewired", "moved", "renamed", "wrapped", "unwrapped", "constant"
]
MIN_GROUP = 4


class Site(NamedTuple):
    """One side of a change: the value at `path`, in the first of the `statements` that the change covers."""

    outline: Outline
    path: AccessPath
    value: Any
    statements: Sequence[Statement]

    @property
    def function(self) -> str | None:
        return self.outline.name

    @property
    def line(self) -> int | None:
        return self.statements[0].line


class Change:
    """One difference. `subject` says what it is about: "binding", "loop", "extent", "function" and so on.

    `followers` counts the types, regions or calls that changed only because of it. Changes with one `pattern` are
    the same rewrite. If it was made in many places, this is the first, and `repeats` are the others.
    """

    __slots__ = ("followers", "kind", "new", "old", "pattern", "repeats", "subject")

    def __init__(self, kind: Kind, subject: str, old: Site | None, new: Site | None, pattern: Hashable = None) -> None:
        self.kind = kind
        self.subject = subject
        self.old = old
        self.new = new
        self.pattern = pattern
        self.followers = 0
        self.repeats: Sequence[Change] = ()

    @property
    def site(self) -> Site:
        """The new side if there is one, else the old."""
        return self.new or self.old  # type: ignore[return-value]

    @property
    def function(self) -> str | None:
        return self.site.function

    @property
    def count(self) -> int:
        return 1 + len(self.repeats)

    @property
    def old_path(self) -> AccessPath | None:
        return self.old.path if self.old else None

    @property
    def new_path(self) -> AccessPath | None:
        return self.new.path if self.new else None

    @property
    def old_line(self) -> int | None:
        return self.old.line if self.old else None

    @property
    def new_line(self) -> int | None:
        return self.new.line if self.new else None

    @property
    def distance(self) -> Distance | None:
        """For a constant that kept its shape: how many elements differ, and by how much at most."""
        if self.kind != "constant" or not self.old or not self.new:
            return None
        from tvmscript.compare.arrays import constant_distance

        return constant_distance(self.old.value, self.new.value)

    @property
    def summary(self) -> str:
        """The change in a line of words."""
        from tvmscript.compare.views.summaries import summary

        return summary(self)

    def __repr__(self) -> str:
        return f"<Change in {self.function}: {self.summary}>"


def grouped(changes: list[Change]) -> list[Change]:
    """`changes`, with each rewrite that is repeated many times folded into its first occurrence."""
    groups: dict[Hashable, list[Change]] = {}
    for change in changes:
        if change.pattern is not None:
            groups.setdefault((change.kind, change.subject, change.pattern), []).append(change)
    folded: set[Change] = set()
    for first, *others in groups.values():
        if 1 + len(others) >= MIN_GROUP:
            first.repeats = others
            folded.update(others)
    return [change for change in changes if change not in folded]
