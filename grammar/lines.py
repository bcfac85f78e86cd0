"""Finding the logical lines of a source, and nesting them by indentation."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tvmscript.errors import ScriptError, Source, Span
from tvmscript.grammar import syntax as s
from tvmscript.grammar.lexer import CLOSERS, SHALLOW_BRACKETS, STRING
from tvmscript.grammar.parser import Parser
from tvmscript.limits import MAX_NESTING, MAX_SOURCE_CHARACTERS

# Blank lines and comments, then the indentation.
_LEAD = re.compile(r"(?:[^\S\n]*+(?:#[^\n]*+)?+(?:\n|\Z))*+\f*+([^\S\n]*+)")
# Text up to the next thing that changes the depth of brackets or may end the line.
_RUN = re.compile(rf"""(?:[^()\[\]{{}}"'#\\\n]++|{SHALLOW_BRACKETS}|{STRING}|\\\n?|["'])*+""")


def logical_lines(source: Source, start: int = 0) -> Iterator[tuple[str, str, Span]]:
    """The indentation, the text and the span of each logical line."""
    text = source.text
    while start < len(text):
        lead: Any = _LEAD.match(text, start)
        start = lead.end()
        end = _RUN.match(text, start).end()  # type: ignore[union-attr]
        if end < len(text) and text[end] != "\n":
            end = _end_of_line(source, end)
        if start < end:
            yield lead[1], text[start:end].rstrip(), tuple.__new__(Span, (source, start, end))
        start = end


def _end_of_line(source: Source, position: int) -> int:
    text = source.text
    opened: list[int] = []
    while position < len(text) and (opened or text[position] not in "#\n"):
        character = text[position]
        if character in CLOSERS:
            opened.append(position)
            if len(opened) > MAX_NESTING:
                raise ScriptError.at(
                    Span(source, position, position + 1), f"brackets nest over the limit of {MAX_NESTING}"
                )
        elif character in ")]}" and opened and CLOSERS[text[opened[-1]]] == character:
            opened.pop()
        elif character in ")]}":
            # The parser says what was expected instead.
            return text.find("\n", position) % (len(text) + 1)
        position = _LEAD.match(text, position).end() if character in "#\n" else position + 1  # type: ignore[union-attr]
        position = _RUN.match(text, position).end()  # type: ignore[union-attr]
    if opened:
        raise ScriptError.at(Span(source, opened[-1], opened[-1] + 1), f"this `{text[opened[-1]]}` is never closed")
    return position


def read_statements(source: Source, parser: Parser, start: int = 0, just_one: bool = False) -> list[s.Statement]:
    """The statements of `source` from the offset `start`, or only the first. That one may be indented."""
    if len(source.text) > MAX_SOURCE_CHARACTERS:
        raise ScriptError.at(None, f"{source.name} is over the limit of {MAX_SOURCE_CHARACTERS:,} characters")
    top: list[s.Statement] = []
    suites: list[tuple[int, list[s.Statement]]] = []
    awaiting: s.Statement | None = None
    decorators: list[s.Statement] = []
    previous, suite = "", top
    for indentation, text, span in logical_lines(source, start):
        width = len(indentation)
        if indentation != previous:
            if not (indentation.startswith(previous) or previous.startswith(indentation)):
                _need_no_tabs(indentation, previous, span)
            previous = indentation
        if not suites:
            suites.append((width, top))
        elif just_one and top and width <= suites[0][0]:
            break
        if awaiting and width > suites[-1][0]:
            suites.append((width, awaiting.body))  # type: ignore[arg-type]
            if len(suites) > MAX_NESTING:
                raise ScriptError.at(span, f"statements nest over the limit of {MAX_NESTING}")
        elif awaiting:
            _need_no_suite(awaiting)
        while width < suites[-1][0] and len(suites) > 1 and width <= suites[-2][0]:
            suites.pop()
        if width != suites[-1][0]:
            problem = (
                "is indented more than the one before"
                if width > suites[-1][0]
                else "is indented unlike any block around it"
            )
            raise ScriptError.at(span, f"this line {problem}")
        if decorators and suites[-1][1] is not suite:
            break
        suite, awaiting = suites[-1][1], None
        line = parser.line(text, span)
        first = line[0]
        if first.__class__ is s.Decorator:
            decorators.append(s.Statement(first, span))
        elif isinstance(first, s.Header):
            statement = s.Statement(first, span)
            statement.body = [s.Statement(simple, span) for simple in line[1:]]
            awaiting = None if statement.body else statement
            if decorators and isinstance(first, s.Def | s.Class | s.Broken):
                statement.decorators, decorators = decorators, []
            _attach(statement, suite)
        else:
            for simple in line:
                suite.append(s.Statement(simple, span))
        if decorators and first.__class__ is not s.Decorator:
            break
    if decorators:
        raise ScriptError.at(decorators[-1].span, "a decorator must be followed by `def` or `class`")
    if awaiting:
        _need_no_suite(awaiting)
    return top


def _need_no_tabs(indentation: str, previous: str, span: Span) -> None:
    """Which of two lines is deeper must not depend on the width of a tab."""
    if any((a == "\t") != (b == "\t") for a, b in zip(indentation, previous)):
        raise ScriptError.at(span, "this line and the one before mix tabs and spaces", "indent with one or the other")


def _need_no_suite(statement: s.Statement) -> None:
    if not isinstance(statement.syntax, s.Broken):
        raise ScriptError.at(statement.span, "expected an indented block after this line")


def _attach(statement: s.Statement, suite: list[s.Statement]) -> None:
    keyword = getattr(statement.syntax, "keyword", None)
    if keyword not in ("elif", "else"):
        suite.append(statement)
        return
    owner = suite[-1] if suite else None
    for _ in range(MAX_NESTING):
        if not (owner and owner.orelse and getattr(owner.orelse[0].syntax, "keyword", None) == "elif"):
            break
        owner = owner.orelse[0]
    else:
        raise ScriptError.at(statement.span, f"statements nest over the limit of {MAX_NESTING}")
    if (
        owner is None
        or owner.orelse
        or not isinstance(owner.syntax, s.Header)
        or isinstance(owner.syntax, s.Def | s.Class)
    ):
        raise ScriptError.at(statement.span, f"this `{keyword}` follows no `if`")
    owner.orelse = [statement] if keyword == "elif" else statement.body
