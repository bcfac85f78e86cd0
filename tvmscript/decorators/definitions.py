"""Reading the `def` or `class` that a decorator was given."""

from __future__ import annotations

import builtins
import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from tvmscript import nodes as ir
from tvmscript.decorators.helpers import READER, Host, lend, take
from tvmscript.decorators.sources import is_class_body, last_line_matching, names_around, source_of, start_of_line
from tvmscript.errors import Mistake, ScriptError, Source, Span
from tvmscript.grammar import syntax as s
from tvmscript.grammar.evaluator import Reading
from tvmscript.grammar.files import predefined
from tvmscript.grammar.lines import logical_lines, read_statements
from tvmscript.grammar.modules import read_script
from tvmscript.grammar.parser import Parser
from tvmscript.grammar.reader import Decoration, Macro, Reader, TooManyErrors
from tvmscript.grammar.values import AlreadyReported
from tvmscript.limits import deep_work
from tvmscript.releases import NEWEST, Release
from tvmscript.releases.dating import date

_HOST = Host()
_SCRIPTS_OWN = ("range", "min", "max")
_DECORATOR = re.compile(r"\s*@")
_IMPORTS_WITHIN = 20_000
_NO_SOURCE = "write it in a file, IPython or a notebook, or pass its text to tvmscript.parse"


class PythonMacro(Macro):
    """A macro that Python code holds: helpers can call it, and it can be a method."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        reader = READER.get()
        if not isinstance(reader, Reader):
            raise TypeError(f"the macro `{self.definition.syntax.name}` can be called only from a script")
        return lend(self.expand(reader, take(args), take(keywords)), reader)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def live_reading(release: Release) -> Reading:
    return Reading(release, live=_HOST)


def _look_up(names: Mapping[str, Any], name: str) -> Any:
    if name in names:
        return take(names[name])
    return predefined(name) if name in _SCRIPTS_OWN or not hasattr(builtins, name) else getattr(builtins, name)


def is_module_body(frame: FrameType, release: Release) -> bool:
    """Whether `frame` runs the body of a class that `I.ir_module` is about to read."""
    if not is_class_body(frame) or not frame.f_back:
        return False
    source = source_of(frame.f_code, frame.f_globals)
    reader = Reader(live_reading(release), partial(_look_up, names_around(frame.f_back)))
    for _, text, span in logical_lines(source, start_of_line(source, frame.f_code.co_firstlineno)):
        if not text.startswith("@"):
            break
        decorator = reader.reading.parser.line(text, span)[0]
        if isinstance(decorator, s.Decorator) and getattr(reader.marker(decorator), "name", "") == "I.ir_module":
            return True
    return False


def decorate(definition: Any, decoration: Decoration, release: Release, frame: FrameType) -> Any:
    """What `definition` becomes. `frame` is the one that applies the decorator."""
    wanted = type if decoration.kind == "ir_module" else FunctionType
    if not isinstance(definition, FunctionType | type):
        raise TypeError(f"{decoration.kind} decorates a {wanted.__name__}, not {type(definition).__name__}")
    if is_module_body(frame, release):
        return definition
    source, line = _place(definition, frame)
    if not source.text:
        raise ScriptError.at(None, f"Python kept no source for `{definition.__name__}`", _NO_SOURCE)
    names, reading = names_around(frame, definition), live_reading(release)
    statements: Sequence[s.Statement] = read_statements(source, reading.parser, start_of_line(source, line), True)
    header = statements[0].syntax if statements else None
    if isinstance(header, s.Broken):
        raise header.error
    expected = definition.__name__ if isinstance(definition, type) else definition.__code__.co_name
    if getattr(header, "name", None) != expected:
        hint = "if the file has changed since it was imported, import it again"
        raise ScriptError.at(None, f"`{expected}` is not defined at line {line} of {source.name}", hint)
    statement = statements[0]
    mentioned = {name: names[name] for name in set(re.findall(r"\w+", statement.extent.text)) if name in names}
    if decoration.kind == "macro":
        # It keeps the values that its names have now; those that have none yet, such as its own, are found later.
        return PythonMacro(statement, partial(_look_up, ChainMap(mentioned, names)), **decoration.options)
    reading.release = _dated(statement, reading.parser, [*mentioned.values(), names.get("T")], release)
    return _read(reading, partial(_look_up, names), statement, decoration)


def _dated(statement: s.Statement, parser: Parser, values: list[Any], release: Release) -> Release:
    """The release of a script, judged as in a file that is read as text: by its cues, and by how it imports `T`."""
    spans, source = [statement.extent], statement.span.source
    imported = {value.__name__ for value in values if isinstance(value, ModuleType)}
    dialect = "tir" if release is not NEWEST or "tvmscript.tir" in imported else "tirx"
    if dialect == "tir" or "tvmscript.tirx" in imported:
        line = f"from tvmscript import {dialect}"
        match = re.compile(rf"{line}\b.*").search(source.text, 0, _IMPORTS_WITHIN)
        spans.append(Span(source, *match.span()) if match else Span(Source(line, "<import>"), 0, len(line)))
        parser.expression(dialect)
    return date(spans, parser)


def _place(definition: FunctionType | type, frame: FrameType) -> tuple[Source, int]:
    """The source of a definition, and the number of one of its decorators' lines or of its header."""
    if isinstance(definition, FunctionType):
        code = definition.__code__
        # Only the code around a function tells one that was typed at a prompt from another with other annotations.
        around = frame.f_code if frame.f_code.co_qualname == _owner(code.co_qualname) else code
        around = around if around.co_filename == code.co_filename else code
        return source_of(around, definition.__globals__), code.co_firstlineno
    source, line = source_of(frame.f_code, frame.f_globals), frame.f_lineno
    if _DECORATOR.match(source.text, start_of_line(source, line)):
        return source, line
    return source, last_line_matching(rf"class\s+{definition.__name__}\b", source, line) or line


def _owner(qualname: str) -> str:
    return qualname.rpartition(".")[0].removesuffix(".<locals>") or "<module>"


def _read(reading: Reading, outer: Callable[[str], Any], statement: s.Statement, decoration: Decoration) -> ir.Node:
    token = READER.set(None)
    try:
        with deep_work:
            return read_script(reading, outer, statement, decoration)
    except (Mistake, AlreadyReported) as failure:
        with suppress(TooManyErrors), deep_work:
            Reader(reading, outer).report(failure, statement)
    except TooManyErrors:
        pass
    finally:
        READER.reset(token)
    raise ScriptError(reading.diagnostics)
