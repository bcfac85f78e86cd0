"""The lines of two versions, side by side: of a function, as its statements were paired, or of plain text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable
from itertools import zip_longest

from tvmscript.compare.changes import Change
from tvmscript.compare.diffs import Diff
from tvmscript.compare.matching.modules import Counterparts
from tvmscript.compare.matching.outline import Outline, Statement
from tvmscript.compare.review.results import TextDiff
from tvmscript.compare.sequences import align, gaps
from tvmscript.compare.views.lines import Line, line_of, marked
from tvmscript.compare.views.listing import Listing, Naming
from tvmscript.errors import ScriptError

_CONSTANT = re.compile(r"R\.const\([^)]*\)?\)")


class Row:
    """`changes` are those announced above the row. `is_repeat` is set if it only repeats one announced elsewhere."""

    __slots__ = ("changes", "is_changed", "is_repeat", "new", "old")

    def __init__(self, old: Line | None, new: Line | None, is_changed: bool) -> None:
        self.old, self.new, self.is_changed = old, new, is_changed
        self.changes: list[Change] = []
        self.is_repeat = False

    def sides(self, is_text: bool) -> tuple[Line | None, Line | None]:
        """The two lines, with their changed tokens marked."""
        if not (self.is_changed and self.old and self.new):
            return self.old, self.new
        if self.old.text.strip() != self.new.text.strip() or is_text:
            return marked(self.old, self.new, is_text)
        # The texts agree where a constant differs only in the elements that are left out.
        return _constants_marked(self.old), _constants_marked(self.new)


_OMITTED = Row(None, None, False)


def _constants_marked(line: Line) -> Line:
    return line._replace(marks=[match.span() for match in _CONSTANT.finditer(line.text)])


def text_rows(text: TextDiff) -> list[Row]:
    olds, news = ([line_of(*line) for line in side] for side in (text.old, text.new))
    pairs = align(*([line for _, line in side] for side in (text.old, text.new)))
    rows = []
    for removed, added, shared in gaps(pairs, len(olds), len(news)):
        rows += [Row(a, b, True) for a, b in zip_longest([olds[i] for i in removed], [news[j] for j in added])]
        rows += [Row(olds[i], news[j], False) for i, j in shared]
    return rows


def function_rows(pair: Counterparts, diff: Diff, announced: set[Change], runs: list[list[Statement]]) -> list[Row]:
    """`runs` are bindings of the old side that will be folded. Each has a row, but no text."""
    omitted = {side for run in runs for item in run for side in (item, item.partner) if side}
    new = Listing(pair.new, _release_of(diff.new), omitted) if pair.new else None
    naming = Naming(pair.partners, new.names if new and pair.partners else {}, diff.renames)
    old = _old_listing(pair.old, diff, omitted, naming) if pair.old else None
    olds, news = _lines(old), _lines(new)
    moved = {item for change in pair.changes if change.kind == "moved" for item in change.site.statements}
    pairs = align(_keys(old, moved), _keys(new, moved)) if old and new else []
    rows: list[Row] = []
    old_rows: list[int] = []
    new_rows: list[int] = []
    for removed, added, shared in gaps(pairs, len(olds), len(news)):
        for i in removed:
            old_rows.append(len(rows))
            rows.append(Row(olds[i], None, True))
        for j in added:
            new_rows.append(len(rows))
            rows.append(Row(None, news[j], True))
        for i, j in shared:
            old_rows.append(len(rows))
            new_rows.append(len(rows))
            rows.append(Row(olds[i], news[j], olds[i].text.lstrip() != news[j].text.lstrip()))
    places = {
        statement: side[line]
        for listing, side in ((old, old_rows), (new, new_rows))
        for statement, line in (listing.places.items() if listing else ())
    }
    _assign(pair.changes, rows, places, announced)
    following = {places[pair.old.statements[run[0].index - 1]]: len(run) for run in runs if pair.old}
    return [each for at, row in enumerate(rows) for each in (row, *[_OMITTED] * following.get(at, 0))]


def _release_of(script: object) -> str | None:
    return getattr(script, "release", None)


def _old_listing(outline: Outline, diff: Diff, omitted: set[Statement], naming: Naming) -> Listing:
    """In the spelling of the new side's release, unless that release cannot say it."""
    try:
        return Listing(outline, _release_of(diff.new or diff.old), omitted, naming)
    except ScriptError:
        return Listing(outline, _release_of(diff.old), omitted, naming)


def _lines(listing: Listing | None) -> list[Line]:
    if not listing:
        return []
    return [line_of(items[0].line if items else None, text) for text, items in zip(listing.lines, listing.statements)]


def _keys(listing: Listing, moved: set[Statement]) -> list[Hashable]:
    """What a line shares with the line that it stands beside: its statement, or else its holder and its first word."""

    def identity(statement: Statement | None) -> Hashable:
        if statement and statement.partner and statement not in moved and statement.partner not in moved:
            return min(id(statement), id(statement.partner))
        return statement

    keys: list[Hashable] = []
    for text, statements, holder in zip(listing.lines, listing.statements, listing.holders()):
        statement = next((item for item in statements if item.partner), statements[0]) if statements else None
        keys.append(identity(statement) if statement else (identity(holder), text.strip().partition("(")[0]))
    return keys


def _assign(changes: list[Change], rows: list[Row], places: dict[Statement, int], announced: set[Change]) -> None:
    owners: dict[int, list[bool]] = defaultdict(list)
    for change in changes:
        own = [places[item] for site in (change.old, change.new) if site for item in site.statements]
        first = min([places[item] for item in change.site.statements] if change.kind == "moved" else own)
        if change.kind == "constant":
            rows[first].is_changed = True
        if change in announced:
            rows[0 if change.site.statements[0].parent is None else first].changes.append(change)
        for index in own:
            owners[index].append(change in announced)
    is_repeat = False
    for index, row in enumerate(rows):
        # A line without a statement, such as `T.reads(...)`, goes with the one before it.
        is_repeat = not any(owners[index]) if index in owners else is_repeat and _is_unnumbered(row)
        row.is_repeat = is_repeat and row.is_changed


def _is_unnumbered(row: Row) -> bool:
    return not any(line and line.number for line in (row.old, row.new))
