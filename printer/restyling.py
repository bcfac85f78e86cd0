"""Printed text made easier on the eye: long lines broken as Black breaks them, and floats without spare digits."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tvmscript.printer.docs import PRECEDENCES
from tvmscript.printer.options import Options
from tvmscript.printer.rendering import Range

_TRIPLE_QUOTED = r'"""(?:[^"\\]++|\\.|"(?!""))*+"""'
_STRING = _TRIPLE_QUOTED + r'|"(?:[^"\\\n]++|\\.)*+"'
_LINES = re.compile(rf'^[^\n"#]*+{_TRIPLE_QUOTED}|^( *+)([^#\n].*)', re.MULTILINE)
_LONG_FLOAT = r"(?<![\w.])(?=[\d.]{15})\d+\.\d+(?:e[-+]\d+)?"
# Each match takes in all the text before its float, which is several times as fast as searching.
_LONG_FLOATS = re.compile(rf'(?:[^"#\d]++|{_STRING}|#.*|"|(?!{_LONG_FLOAT})\d++)*+({_LONG_FLOAT})?')
_SLICE_PRIORITY = 1
_TOKENS = re.compile(
    rf"{_STRING}|  #.*|[][(){{}},]|:(?=\S)|\blambda\b[^:]*:| (?:{'|'.join(map(re.escape, PRECEDENCES))}|=) "
)
_KEYWORD = re.compile(r"(?:if|while|assert|return) ")
# What is indented so far as to leave less than this is not broken further, so the text grows no faster than the IR.
_LEAST_ROOM = 16


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def restyled(text: str, ranges: Sequence[Range], options: Options) -> tuple[str, list[Range]]:
    """The text as `options` ask for it, and where `ranges` of it have moved to."""
    if options.for_people:
        floats = [
            _Edit(*match.span(1), repr(float(match[1])).replace("+", ""))
            for match in _LONG_FLOATS.finditer(text)
            if match[1]
        ]
        text, ranges = _edited(text, ranges, floats)
    if options.line_width:
        text, ranges = _edited(text, ranges, list(_breaks(text, options.line_width, options.indent_spaces)))
    return text, list(ranges)


def _edited(text: str, ranges: Sequence[Range], edits: list[_Edit]) -> tuple[str, list[Range]]:
    pieces: list[str] = []
    position = 0
    for start, end, new in edits:
        pieces += (text[position:start], new)
        position = end
    ends = [edit.end for edit in edits]
    shifts = [0, *accumulate([len(new) - end + start for start, end, new in edits])]
    moved = []
    for start, end in ranges:
        before_end = bisect_left(ends, end)
        before_end += before_end < len(edits) and edits[before_end].start < ends[before_end] == end
        moved.append((start + shifts[bisect_right(ends, start)], end + shifts[before_end]))
    return "".join(pieces) + text[position:], moved


def _breaks(text: str, width: int, step: int) -> Iterator[_Edit]:
    for line in _LINES.finditer(text):
        if line[2] and len(line[0]) > width:
            yield from _Line(text, line.start(2), line.end(), width, step).broken(len(line[1]))


class _Brackets:
    """A pair of brackets, with the commas, operators and brackets that stand directly in it."""

    __slots__ = ("close", "commas", "inner", "open", "operators")

    def __init__(self, open: int) -> None:
        self.open = self.close = open
        self.commas: list[int] = []
        self.operators: list[tuple[int, int]] = []
        self.inner: list[_Brackets] = []


class _Line:
    """Finds the edits that make one line fit, in the order of their places."""

    value_start: int | None

    def __init__(self, text: str, start: int, end: int, width: int, step: int) -> None:
        self.text, self.start, self.end, self.width, self.step = text, start, end, width, step
        self.edits: list[_Edit] = []
        self.top = _Brackets(start)
        self.value_start = keyword.end() if (keyword := _KEYWORD.match(text, start)) else None
        opened = [self.top]
        for token in _TOKENS.finditer(text, start, end):
            piece, position = token[0], token.start()
            if piece in "([{":
                opened[-1].inner.append(brackets := _Brackets(position))
                opened.append(brackets)
            elif piece in ")]}":
                opened.pop().close = position
            elif piece == ",":
                opened[-1].commas.append(position)
            elif piece == " = ":
                self.value_start = token.end()
            elif piece.startswith("  #"):
                self.end = position
            elif piece == ":":
                opened[-1].operators.append((position, _SLICE_PRIORITY))
            elif piece[0] == " ":
                opened[-1].operators.append((position, PRECEDENCES[piece.strip()]))

    def broken(self, indent: int) -> list[_Edit]:
        text, top, start, end, value = self.text, self.top, self.start, self.end, self.value_start
        if self._fits(start, end, indent):
            return []
        if text.startswith("def ", start) and (parameters := next(b for b in top.inner if text[b.open] == "(")):
            if parameters.close > parameters.open + 1:
                self._open(parameters, indent, is_signature=True)
                start = parameters.close
            self._fit(top, start, end, indent, False)
        elif value and top.commas and top.commas[0] < value and not self._fits(start, value + 1, indent):
            targets = _Brackets(start - 1)
            targets.close, targets.commas = value - len(" = "), [comma for comma in top.commas if comma < value]
            self.edits.append(_Edit(start, start, "("))
            self._open(targets, indent)
            self.edits.append(_Edit(targets.close, targets.close, ")"))
            self._fit(top, targets.close, end, indent, False, 1)
        elif value is not None and (stop := self._end_of_bare_value(value, indent)):
            self._fit(top, start, value, indent, False, 1)
            self.edits.append(_Edit(value, value, "(" + self._newline(indent + self.step)))
            self._fit(top, value, stop, indent + self.step, True)
            self.edits.append(_Edit(stop, stop, self._newline(indent) + ")"))
            self._fit(top, stop, end, indent, False, 1)
        else:
            self._fit(top, start, end, indent, False)
        return self.edits

    def _end_of_bare_value(self, value: int, indent: int) -> int | None:
        """Where the value of the statement ends, if it is better off in parentheses of its own."""
        stop = self.end - (self.text[self.end - 1] == ":")
        if commas := [comma for comma in self.top.commas if comma > value]:
            if not self.text.startswith("assert ", self.start):
                return None
            stop = commas[0]
        operators = [priority for position, priority in self.top.operators if value < position < stop]
        last = self.top.inner[-1] if self.top.inner else None
        opens_in_time = last and last.close == stop - 1 and self._fits(self.start, last.open + 1, indent)
        if operators:
            if operators.count(min(operators)) > 1 or self._fits(value, stop, indent + self.step):
                return stop
            first = next((inner for inner in self.top.inner if inner.open >= value), None)
            return None if opens_in_time or (first and first.open == value) else stop
        has_brackets = last is not None and last.open >= value
        is_helped = self._fits(value, last.open + 1 if last and has_brackets else stop, indent + self.step)
        return (
            stop if is_helped and self._fits(self.start, value + 1, indent) and not (opens_in_time or commas) else None
        )

    def _fits(self, start: int, end: int, indent: int) -> bool:
        return indent + end - start <= self.width

    def _newline(self, indent: int) -> str:
        return "\n" + " " * indent

    def _fit(self, around: _Brackets, start: int, end: int, indent: int, enclosed: bool, extra: int = 0) -> None:
        """Break a stretch of what stands in `around`. Only if `enclosed` in brackets can it break at operators."""
        if self._fits(start, end + extra, indent) or indent + _LEAST_ROOM > max(self.width, 2 * _LEAST_ROOM):
            return
        operators = around.operators[bisect_left(around.operators, (start,)) : bisect_left(around.operators, (end,))]
        if enclosed and operators:
            loosest = min(priority for _, priority in operators)
            is_slice = loosest == _SLICE_PRIORITY
            for position, priority in operators:
                if priority == loosest:
                    self._fit(around, start, position, indent, True)
                    self.edits.append(_Edit(position, position + 1, self._newline(indent) + ":" * is_slice))
                    start = position + 1
            indent += is_slice
            self._fit(around, start, end, indent, True, extra)
            return
        first, last = (bisect_left(around.inner, edge, key=lambda inner: inner.open) for edge in (start, end))
        candidates = [inner for inner in around.inner[first:last] if inner.close > inner.open + 1][::-1]
        if candidates:
            roomy = (
                inner
                for inner in candidates
                if self._fits(start, inner.open + 1, indent) and self._fits(inner.close, end + extra, indent)
            )
            chosen = next(roomy, candidates[0])
            self._fit(around, start, chosen.open, indent, False, 1)
            self._open(chosen, indent)

    def _open(self, brackets: _Brackets, indent: int, is_signature: bool = False) -> None:
        """Put what the brackets hold on lines of its own: on one if it fits there, else one item on each."""
        start, end, inner = brackets.open + 1, brackets.close, indent + self.step
        before = self.text[brackets.open - 1] if brackets.open > self.start else " "
        is_display = not (before.isidentifier() or before.isdigit() or before in ")]")
        has_comma = self.text[end - 1] == ","
        explodes = bool(brackets.commas) and (is_display or not self._fits(start, end, inner))
        adds_comma = not has_comma and (explodes or (is_signature and not brackets.commas))
        self.edits.append(_Edit(start, start, self._newline(inner)))
        for comma in brackets.commas[: len(brackets.commas) - has_comma] if explodes else ():
            self._fit(brackets, start, comma + 1, inner, True)
            self.edits.append(_Edit(comma + 1, comma + 2, self._newline(inner)))
            start = comma + 2
        self._fit(brackets, start, end, inner, True, adds_comma)
        self.edits.append(_Edit(end, end, "," * adds_comma + self._newline(indent)))
