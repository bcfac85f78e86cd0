"""Recovering text that Python does not keep: `python -c`, and before 3.13 the `>>>`, from readline's history.

The history lacks empty lines and repeats of a line, so a text counts only if it compiles to the code that is running.
"""

from __future__ import annotations
import __future__

import dis
import sys
import warnings
from collections.abc import Iterator
from itertools import islice, takewhile
from types import CodeType

from tvmscript.errors import ScriptError, Source
from tvmscript.grammar.lines import read_statements
from tvmscript.grammar.parser import Parser

_OPENINGS = ("@", "def ", "async ", "class ", "for ", "while ", "if ", "with ", "try")
_MAX_STATEMENTS_BACK = 300
_MAX_LINES_BACK = 30

Step = tuple[int, int, str, str]


def typed_statement(code: CodeType) -> str:
    """The text of the statement that `code` is, or is part of; empty if the history does not have it."""
    readline = sys.modules.get("readline")
    if readline is None:
        return ""
    history = [readline.get_history_item(n + 1) or "" for n in range(readline.get_current_history_length())]
    lines = "\n".join(history).split("\n")
    starts = (n for n in reversed(range(len(lines))) if lines[n].startswith(_OPENINGS))
    wanted = _steps(code)
    for start in islice(starts, _MAX_STATEMENTS_BACK):
        # Whether the first of several decorators starts the statement is for the comparison to say.
        if text := _restored(_first_statement(lines[start:]), code, wanted):
            return text
    return ""


def command_text(code: CodeType) -> str:
    """The program given to `python -c`, if `code` is part of it and not of some string given to `exec`."""
    text = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] and len(sys.argv) <= len(sys.orig_argv) else ""
    try:
        return text if code in _nested(compile(text, code.co_filename, "exec", dont_inherit=True)) else ""
    except SyntaxError:
        return ""


def _first_statement(lines: list[str]) -> list[str]:
    source = Source("\n".join(lines))
    try:
        return lines[: source.text.count("\n", 0, read_statements(source, Parser(), just_one=True)[0].extent.end) + 1]
    except ScriptError:
        # A closing bracket may be one of the repeats that the history dropped.
        return lines


def _restored(lines: list[str], code: CodeType, wanted: list[Step]) -> str:
    """`lines` with what the history dropped put back, one line at a time."""
    agreed = _agreement(lines, code, wanted)
    while 0 <= agreed < len(wanted):
        last = min(wanted[agreed][0], len(lines))
        trials = [
            [*lines[:position], lost, *lines[position:]]
            for position in range(last, max(last - _MAX_LINES_BACK, 0), -1)
            for lost in ("", lines[position - 1])
        ]
        best, lines = max(((_agreement(trial, code, wanted), trial) for trial in trials), key=lambda pair: pair[0])
        agreed = best if best > agreed else -1
    return "\n".join(lines) + "\n" if agreed >= 0 else ""


def _agreement(lines: list[str], code: CodeType, wanted: list[Step]) -> int:
    """How many of the steps of `code` the text reproduces before they part; -1 if it is something else altogether."""
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            root = compile("\n".join(lines) + "\n", code.co_filename, "single", flags, dont_inherit=True)
    except (SyntaxError, ValueError):
        return -1
    best = -1
    for candidate in _nested(root):
        if candidate.co_qualname == code.co_qualname:
            steps = _steps(candidate)
            agreed = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(steps, wanted))))
            best = max(best, agreed if len(steps) <= len(wanted) and agreed else -1)
    return best


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _steps(code: CodeType) -> list[Step]:
    """What the code loads, stores and computes, in the order of its text."""
    steps = []
    for part in _nested(code):
        for step in dis.get_instructions(part):
            is_plain = step.opcode not in dis.hasjrel and not isinstance(step.argval, CodeType)
            is_implied = step.argval is None or step.opname == "EXTENDED_ARG"
            if is_plain and not is_implied and (place := step.positions) and place.lineno and place.end_col_offset:
                steps.append((place.lineno, place.col_offset or 0, step.opname, repr(step.argval)))
    return sorted(steps)
