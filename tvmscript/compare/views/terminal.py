"""Diffs for a terminal, unified or side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from tvmscript import terminal
from tvmscript.compare.review.results import FileDiff
from tvmscript.compare.views import ViewOptions
from tvmscript.compare.views.headings import file_title, headline
from tvmscript.compare.views.lines import Line, pieces
from tvmscript.compare.views.sections import Fold, Note, Pair, sections

_SYNTAX = {"": "", "keyword": "35", "type": "36", "call": "34", "string": "32", "number": "33", "comment": "2"}
_TITLE, _BOLD, _FAINT, _NOTE = "1;4", "1", "2", "1;33"
_SIGNS = {"-": "1;31", "+": "1;32", " ": ""}
# Marks set both ink and ground, so that they can be read on a light screen and on a dark one.
_MARKS = {"-": "1;38;5;231;48;5;124", "+": "1;38;5;231;48;5;28"}
_MIN_COLUMN = 16


class _Painter:
    def __init__(self, options: ViewOptions) -> None:
        self.options = options
        self.width = options.width or terminal.width()
        self.digits = 1
        self.is_code = True

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if style and self.options.colour else text

    def number(self, line: Line | None, sign: str) -> str:
        return self.paint(str(line and line.number or "").rjust(self.digits), _SIGNS[sign] or _FAINT)

    def styled(self, line: Line, sign: str) -> list[tuple[str, str]]:
        stretches = pieces(line, self.options.colour and self.is_code)
        return [(text, _MARKS[sign] if is_marked else _SYNTAX[colour]) for text, colour, is_marked in stretches]

    def unified(self, pair: Pair) -> Iterator[str]:
        sides = [("-", pair.old, None), ("+", None, pair.new)] if pair.is_changed else [(" ", pair.old, pair.new)]
        for sign, old, new in sides:
            if line := new or old:
                code = "".join([self.paint(*stretch) for stretch in self.styled(line, sign)])
                yield f"{self.number(old, sign)} {self.number(new, sign)} {self.paint(sign, _SIGNS[sign])} {code}"

    def side_by_side(self, pair: Pair) -> Iterator[str]:
        column = max(_MIN_COLUMN, (self.width - 3) // 2 - self.digits - 3)
        signs = "-+" if pair.is_changed else "  "
        halves = [self._cell(line, sign, column) if line else [] for line, sign in zip(pair[:2], signs)]
        for left, right in zip_longest(*halves, fillvalue=" " * (column + self.digits + 3)):
            yield f"{left} {self.paint('│', _FAINT)} {right}".rstrip()

    def _cell(self, line: Line, sign: str, column: int) -> list[str]:
        """A line wrapped to a column. What it runs on to is indented further."""
        hanging = min(line.indent + 2, column // 3)
        rows, room = [""], column
        for text, style in self.styled(line, sign):
            start = 0
            while start < len(text):
                part, cells = _fitting(text[start : start + room], room)
                if part:
                    rows[-1] += self.paint(part, style)
                    start, room = start + len(part), room - cells
                else:
                    rows[-1] += " " * room
                    rows.append(" " * hanging)
                    room = column - hanging
        rows[-1] += " " * room
        mark = self.paint(sign, _SIGNS[sign])
        return [f"{self.number(None if index else line, sign)} {mark} {row}" for index, row in enumerate(rows)]

    def draw(self, files: Sequence[FileDiff], draw_pair: Callable[[Pair], Iterator[str]]) -> str:
        lines = []
        for file in files:
            if file.title:
                lines += [self.paint(file_title(file), _TITLE), ""]
            for section in sections(file, self.options):
                pairs = [item for item in section.items if isinstance(item, Pair)]
                numbers = [line.number or 0 for pair in pairs for line in pair[:2] if line]
                self.digits, self.is_code = len(str(max(numbers, default=0))), not section.is_text
                lines.append(self.paint(f"── {section.title} ".ljust(min(self.width, 100), "─"), _BOLD))
                for item in section.items:
                    if isinstance(item, Note):
                        lines.append(self.paint(f"● {item.text}", _NOTE))
                    elif isinstance(item, Fold):
                        lines.append(self.paint(f"{'⋯':>{self.digits}} {item.text}", _FAINT))
                    else:
                        lines += draw_pair(item)
                lines.append("")
        return "\n".join([*lines, headline(files)])


def _fitting(text: str, room: int) -> tuple[str, int]:
    """The start of `text` that fits in `room` cells, and how many it takes."""
    if text.isascii():
        return text, len(text)
    from wcwidth import wcwidth

    cells = 0
    for index, character in enumerate(text):
        if cells + wcwidth(character) > room:
            return text[:index], cells
        cells += wcwidth(character)
    return text, cells


def unified(files: Sequence[FileDiff], options: ViewOptions) -> str:
    painter = _Painter(options)
    return painter.draw(files, painter.unified)


def side_by_side(files: Sequence[FileDiff], options: ViewOptions) -> str:
    painter = _Painter(options)
    return painter.draw(files, painter.side_by_side)
