"""`diff`, and the result that it gives."""

from __future__ import annotations

import sys
from typing import Any

from tvmscript import nodes as ir
from tvmscript.compare.changes import grouped
from tvmscript.limits import deep_work


class Diff:
    """The `changes` from one script to another. It is false when there are none. A missing side is None."""

    def __init__(self, old: ir.Node | None, new: ir.Node | None) -> None:
        from tvmscript.compare.matching.modules import ModuleMatch

        self.old, self.new = old, new
        with deep_work:
            match = ModuleMatch(old, new)
            self.pairs, self.renames = match.pairs, match.renames
            self.changes = grouped([change for pair in match.pairs for change in pair.changes])

    def __len__(self) -> int:
        return len(self.changes)

    def render(self, format: str = "unified", **options: Any) -> str:
        """The diff in one of `views.FORMATS`. The options are the fields of `views.ViewOptions`."""
        from tvmscript.compare import views
        from tvmscript.compare.review.results import FileDiff, ScriptDiff

        return views.render([FileDiff("", "", [ScriptDiff("", self)])], format, views.ViewOptions(**options))

    def show(self, format: str = "unified", **options: Any) -> None:
        """Print the diff, in colour where that is possible."""
        from tvmscript import terminal

        terminal.write(self.render(format, **{"colour": terminal.has_colour(sys.stdout), **options}))

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return self.render("html", whole_page=False)


def diff(old: Any, new: Any) -> Diff:
    """What changed from `old` to `new`. Each is a node, the text of a script, or an object of TVM's."""
    return Diff(_as_node(old), _as_node(new))


def _as_node(value: Any) -> ir.Node:
    if isinstance(value, ir.Node):
        return value
    from tvmscript.grammar import parse

    if isinstance(value, str):
        return parse(value, check=False)
    if not callable(getattr(value, "script", None)):
        raise TypeError(f"diff takes nodes, TVMScript text or TVM objects, not {type(value).__name__}")
    return parse(value.script(show_meta=True), check=False)
