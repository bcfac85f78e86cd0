"""Finding the text and the surrounding names of running code."""

from __future__ import annotations

import linecache
import re
import weakref
from collections import ChainMap
from contextlib import suppress
from itertools import islice
from types import CodeType, FrameType, FunctionType
from typing import Any

from tvmscript.errors import Source, Span

_CO_OPTIMIZED = 1
_PROMPTS = ("<stdin>", "<console>")
# Hashing a code object takes as long as reading it, so these go by identity.
_by_code: dict[int, Source] = {}
_by_file: dict[str, tuple[list[str], Source]] = {}


def source_of(code: CodeType, globals: dict[str, Any]) -> Source:
    """The text that `code` was compiled from; empty if Python did not keep it."""
    if id(code) not in _by_code:
        _by_code[id(code)] = _find_source(code, globals)
        weakref.finalize(code, _by_code.pop, id(code), None)
    return _by_code[id(code)]


def _find_source(code: CodeType, globals: dict[str, Any]) -> Source:
    name = code.co_filename
    if name == "<string>":
        from tvmscript.decorators.history import command_text

        return Source(command_text(code), name)
    linecache.checkcache(name)
    lines = linecache.getlines(name, globals)
    if not lines and hasattr(linecache, "_getlines_from_code"):
        # Where Python keeps what is typed at its prompt, from 3.13.3 on.
        lines = linecache._getlines_from_code(code)
    if not lines and name in _PROMPTS:
        from tvmscript.decorators.history import typed_statement

        return Source(typed_statement(code), name)
    if name not in _by_file or _by_file[name][0] is not lines:
        _by_file[name] = lines, Source("".join(lines), name)
    return _by_file[name][1]


def start_of_line(source: Source, line: int) -> int:
    return source.line_starts[min(line, len(source.line_starts)) - 1]


def last_line_matching(pattern: str, source: Source, line: int) -> int | None:
    """The nearest line, from `line` upward, that starts with `pattern` after its indentation."""
    match = re.compile(rf"[^\S\n]*{pattern}").match
    return next((n for n in range(line, 0, -1) if match(source.text, start_of_line(source, n))), None)


def running_span(frame: FrameType, instruction: int | None = None) -> Span | None:
    """The expression that `frame` is evaluating, or was at the offset `instruction`."""
    source = source_of(frame.f_code, frame.f_globals)
    first, last, start, end = next(islice(frame.f_code.co_positions(), (instruction or frame.f_lasti) // 2, None))
    if not source.text or not first or not last:
        return None

    def offset(line: int, utf8_column: int | None) -> int:
        begin = start_of_line(source, line)
        head = source.text[begin : begin + (utf8_column or 0)].encode()[:utf8_column]
        return begin + len(head.decode(errors="ignore"))

    return Span(source, offset(first, start), offset(last, end))


def is_class_body(frame: FrameType) -> bool:
    return not frame.f_code.co_flags & _CO_OPTIMIZED and "__qualname__" in frame.f_locals


def names_around(frame: FrameType, definition: Any = None) -> ChainMap[str, Any]:
    """The variables that `definition`, or else the code of `frame`, can see.

    A closure lacks names that only annotations use, so the frames of the enclosing functions are searched too.
    """
    cells: dict[str, Any] = {}
    globals, qualname = frame.f_globals, getattr(definition, "__qualname__", frame.f_code.co_qualname)
    if isinstance(definition, FunctionType):
        globals = definition.__globals__
        for name, cell in zip(definition.__code__.co_freevars, definition.__closure__ or ()):
            with suppress(ValueError):
                cells[name] = cell.cell_contents
    scopes = [cells]
    enclosing = {qualname[: match.start()] for match in re.finditer(r"\.<locals>", qualname)}
    owner = qualname.rpartition(".")[0] or "<module>"
    if frame.f_globals is globals and (definition is None or frame.f_code.co_qualname == owner):
        scopes.append(frame.f_locals)
    caller: FrameType | None = frame
    while caller and enclosing:
        if caller.f_globals is globals and caller.f_code.co_qualname in enclosing:
            enclosing.remove(caller.f_code.co_qualname)
            scopes.append(caller.f_locals)
        caller = caller.f_back
    return ChainMap(*scopes, globals)
