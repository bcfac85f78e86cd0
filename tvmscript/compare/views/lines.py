"""Lines of a diff: their changed tokens, their colours, and their long dull stretches left out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from tvmscript.compare.sequences import align
from tvmscript.errors import printable

_TOKENS = re.compile(r'"(?:[^"\\]|\\.){0,80}+"|\d+\.\d+(?:e-?\d+)?|\w+|\s+|.')
_MIN_SHARED = 0.3
_LONG_LINE = 160
_MARGIN = 36


class Line(NamedTuple):
    """`number` is that of the source line, where there is one. `marks` are the ranges of `text` that changed."""

    number: int | None
    text: str
    marks: Sequence[tuple[int, int]] = ()

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())


def line_of(number: int | None, text: str) -> Line:
    return Line(number, printable(text))


def marked(old: Line, new: Line, with_indentation: bool = False) -> tuple[Line, Line]:
    """The two lines, with the tokens that they do not share marked, unless they share next to nothing."""
    indents = [0 if with_indentation else line.indent for line in (old, new)]
    tokens = [_TOKENS.findall(line.text, indent) for line, indent in zip((old, new), indents)]
    shared = align(*tokens)
    if len(shared) < _MIN_SHARED * min(map(len, tokens)):
        return old, new
    lines = []
    for side, line in enumerate((old, new)):
        kept = {pair[side] for pair in shared}
        starts = list(accumulate(map(len, tokens[side]), initial=indents[side]))
        marks: list[tuple[int, int]] = []
        for index in range(len(tokens[side])):
            if index not in kept:
                is_near = marks and starts[index] - marks[-1][1] <= 2
                marks.append((marks.pop()[0] if is_near else starts[index], starts[index + 1]))
        lines.append(line._replace(marks=marks))
    return lines[0], lines[1]


def shortened(line: Line) -> Line:
    """A long line, cut down to its start and what lies near its marks."""
    whole = line.text
    if len(whole) - line.indent <= _LONG_LINE:
        return line
    text, marks, position = "", [], 0
    for start, end in [*line.marks, (len(whole), len(whole))]:
        head = position + _MARGIN if position else line.indent + (_MARGIN if line.marks else _LONG_LINE - 2 * _MARGIN)
        is_long = start - head > 2 * _MARGIN
        # The cuts fall between words where they can.
        stop, resume = (
            max(whole.rfind(" ", head - 16, head), 0) or head,
            whole.find(" ", start - _MARGIN, start - 8) + 1,
        )
        tail = whole[resume or start - _MARGIN : start]
        text += f"{whole[position:stop]} … {tail}" if is_long else whole[position:start]
        if end > start:
            marks.append((len(text), len(text) + end - start))
        text += whole[start:end]
        position = end
    return Line(line.number, text, marks)


@cache
def _lexer() -> Any:
    from tvmscript.printer.highlighting import TVMScriptLexer

    return TVMScriptLexer()


@cache
def _colour_of(token: Any) -> str:
    names = {"Keyword.Type": "type", "Name.Builtin": "call", "Name.Decorator": "keyword", "Keyword": "keyword"}
    names |= {"Literal.String": "string", "Literal.Number": "number", "Comment": "comment"}
    return next((colour for prefix, colour in names.items() if str(token).startswith(f"Token.{prefix}")), "")


@lru_cache(maxsize=64)
def _coloured_runs(text: str) -> list[tuple[int, str]]:
    """The end of each stretch of one colour, with that colour."""
    runs: list[tuple[int, str]] = []
    for start, token, value in _lexer().get_tokens_unprocessed(text):
        colour = _colour_of(token)
        if runs and runs[-1][1] == colour:
            runs.pop()
        runs.append((start + len(value), colour))
    return runs


def pieces(line: Line, coloured: bool) -> Iterator[tuple[str, str, bool]]:
    """The line in stretches, each with the name of its syntax colour and whether it is marked."""
    edges = [edge for mark in reversed(line.marks) for edge in reversed(mark)]
    position = 0
    for end, colour in _coloured_runs(line.text) if coloured else [(len(line.text), "")]:
        while position < end:
            while edges and edges[-1] <= position:
                edges.pop()
            stop = min(end, edges[-1]) if edges else end
            yield line.text[position:stop], colour, len(edges) % 2 == 1
            position = stop
