"""What a view shows of a file: a section for each function or text, with its dull stretches folded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tvmscript.compare.review.results import FileDiff
from tvmscript.compare.views import ViewOptions
from tvmscript.compare.views.headings import title_of
from tvmscript.compare.views.lines import Line, shortened
from tvmscript.compare.views.omissions import omissible_runs
from tvmscript.compare.views.rows import Row, function_rows, text_rows
from tvmscript.errors import counted, printable

_MAX_INDENT = 64
_MAX_NAMED = 12


class Note(NamedTuple):
    text: str


class Pair(NamedTuple):
    old: Line | None
    new: Line | None
    is_changed: bool


class Fold(NamedTuple):
    text: str
    rows: Sequence[Row]


class Section(NamedTuple):
    """`changes` is how many the section announces. Text that is no script has no syntax colours."""

    title: str
    changes: int
    items: Sequence[Note | Pair | Fold]
    is_text: bool = False


def sections(file: FileDiff, options: ViewOptions, longest_unfolded: int = 0) -> Iterator[Section]:
    """A fold of more than `longest_unfolded` rows can only be counted, since some of them may have no text."""
    for script in file.scripts:
        announced = set(script.diff.changes)
        repeating = []
        for pair in script.diff.pairs:
            count = len(announced.intersection(pair.changes))
            if count or options.full:
                runs = [] if options.full else omissible_runs(pair, max(options.context, 0) + 2, longest_unfolded)
                items = _folded(function_rows(pair, script.diff, announced, runs), options, pair.new is None)
                yield Section(title_of(file, script, pair), count, list(items))
            else:
                repeating.append(title_of(file, script, pair))
        if repeating:
            names = ", ".join(repeating[:_MAX_NAMED]) + ", …" * (len(repeating) > _MAX_NAMED)
            note = Note(f"only repeats of the changes above: {names}")
            yield Section(counted(len(repeating), "more function"), 0, [note])
        if script.outcomes:
            notes = [Note(printable(str(outcome))) for outcome in script.outcomes]
            yield Section(printable(f"{script.name} run on the same inputs".strip()), 0, notes)
    for text in file.texts:
        items = _folded(text_rows(text), options, is_text=True)
        yield Section("text", 1, [Note(printable(text.reason)), *items], True)


def _folded(
    rows: list[Row], options: ViewOptions, is_removed: bool = False, is_text: bool = False
) -> Iterator[Note | Pair | Fold]:
    shown = _shown(rows, options, is_removed)
    for is_shown, group in groupby(zip(shown, rows), key=lambda entry: entry[0]):
        run = [row for _, row in group]
        if not is_shown:
            yield Fold(_fold_text(run, is_removed), run)
            continue
        for row, pair in zip(run, pairs_of(run, options, is_text)):
            yield from [Note(change.summary) for change in row.changes]
            yield pair


def _shown(rows: list[Row], options: ViewOptions, is_removed: bool) -> list[bool]:
    if options.full or is_removed:
        return [options.full or index < 2 for index in range(len(rows))]
    shown = [False] * len(rows)
    for order in (range(len(rows)), range(len(rows) - 1, -1, -1)):
        reach = 0
        for index in order:
            row = rows[index]
            is_wanted = row.changes or (row.is_changed and not row.is_repeat)
            reach = options.context + 1 if is_wanted else 0 if row.is_repeat else reach - 1
            shown[index] |= reach > 0
    # Saying that one line is folded takes as much room as showing it.
    around = [True, *shown, True]
    return [own or (a and b and not row.is_repeat) for row, own, a, b in zip(rows, shown, around, around[2:])]


def _fold_text(rows: list[Row], is_removed: bool) -> str:
    if is_removed:
        return counted(len(rows), "more removed line")
    repeats = sum([row.is_repeat for row in rows])
    words = [f"{counted(repeats, 'line')} with repeats of the changes above"] if repeats else []
    return ", ".join(words + [counted(len(rows) - repeats, "unchanged line")] * (len(rows) > repeats))


def pairs_of(rows: Sequence[Row], options: ViewOptions, is_text: bool) -> Iterator[Pair]:
    """Rows as they are drawn."""
    for row in rows:
        old, new = row.sides(is_text)
        if not options.full:
            may_shorten = not row.is_changed or any(line and line.marks for line in (old, new))
            old, new = (line and _outdented(shortened(line) if may_shorten else line) for line in (old, new))
        yield Pair(old, new, row.is_changed)


def _outdented(line: Line) -> Line:
    """Very deep nesting is written as a number, so that the code stays in sight."""
    indent = line.indent
    if indent <= _MAX_INDENT or any(start < indent for start, _ in line.marks):
        return line
    margin = f"⇥ {indent} ".rjust(_MAX_INDENT)
    shift = indent - _MAX_INDENT
    return Line(line.number, margin + line.text[indent:], [(start - shift, end - shift) for start, end in line.marks])
