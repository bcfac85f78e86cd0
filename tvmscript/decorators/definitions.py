"""Reading the `def` or `class` that a decorator was given."""

from __future__ import annotations

import builtins
import re
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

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
from tvmscript.nodes.arithmetic import describe
from tvmscript.releases import NEWEST, Release
from tvmscript.releases.dating import date

_HOST = Host()
_parsers: WeakKeyDictionary[Source, Parser] = WeakKeyDictionary()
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


class Definition(NamedTuple):
    """The statement that defined a Python function or class, and the variables around it."""

    statement: s.Statement
    names: ChainMap[str, Any]

    @classmethod
    def of(cls, defined: FunctionType | type, frame: FrameType) -> Definition:
        while hasattr(defined, "__wrapped__"):
            defined = defined.__wrapped__
        source, line = _place(defined, frame)
        name = defined.__name__ if isinstance(defined, type) else defined.__code__.co_name
        if not source.text:
            raise ScriptError.at(None, f"Python kept no source for `{name}`", _NO_SOURCE)
        statements = read_statements(source, _parser_of(source), start_of_line(source, line), just_one=True)
        header = statements[0].syntax if statements else None
        if isinstance(header, s.Broken):
            raise header.error
        if getattr(header, "name", None) != name:
            hint = "if the file has changed since it was imported, import it again"
            raise ScriptError.at(None, f"`{name}` is not defined at line {line} of {source.name}", hint)
        return cls(statements[0], names_around(frame, defined))

    def mentioned(self, pattern: str = r"\w+") -> dict[str, Any]:
        words = set(re.findall(pattern, self.statement.extent.text))
        return {name: self.names[name] for name in words if name in self.names}

    def with_names(self, names: dict[str, Any]) -> Definition:
        return self._replace(names=self.names.new_child(names))

    def frozen(self) -> Definition:
        """With the values that its names have now. Those that have none yet, such as its own, are found later."""
        return self.with_names(self.mentioned())

    def read(self, decoration: Decoration, release: Release) -> ir.Node:
        reading, outer = live_reading(release), partial(_look_up, self.names)
        reading.parser = _parser_of(self.statement.span.source)
        reading.release = self._dated(reading.parser, release)
        token = READER.set(None)
        try:
            with deep_work:
                return read_script(reading, outer, self.statement, decoration)
        except (Mistake, AlreadyReported) as failure:
            with suppress(TooManyErrors), deep_work:
                Reader(reading, outer).report(failure, self.statement)
        except TooManyErrors:
            pass
        finally:
            READER.reset(token)
        raise ScriptError(sorted(reading.diagnostics, key=lambda found: found.span.start if found.span else 0))

    def _dated(self, parser: Parser, release: Release) -> Release:
        """The release, judged as in a file that is read as text: by the cues, and by how `T` is imported."""
        spans, source = [self.statement.extent], self.statement.span.source
        prefixes = [self.names.get("T"), *self.mentioned(r"@\s*(\w+)").values()]
        imported = {value.__name__ for value in prefixes if isinstance(value, ModuleType)}
        dialect = "tir" if release is not NEWEST or "tvmscript.tir" in imported else "tirx"
        if dialect == "tir" or "tvmscript.tirx" in imported:
            line = f"from tvmscript import {dialect}"
            match = re.compile(rf"{line}\b.*").search(source.text, 0, _IMPORTS_WITHIN)
            spans.append(Span(source, *match.span()) if match else Span(Source(line, "<import>"), 0, len(line)))
            parser.expression(dialect)
        return date(spans, parser)


def decorate(defined: Any, decoration: Decoration, release: Release, frame: FrameType) -> Any:
    """What a function or a class becomes. `frame` is the one that applies the decorator."""
    if not isinstance(defined, FunctionType | type) or defined.__name__ == "<lambda>":
        raise TypeError(f"{decoration.kind} decorates a `def` or a `class`, not {describe(defined)}")
    if decoration.kind == "pyfunc" or is_module_body(frame, release):
        return defined
    definition = Definition.of(defined, frame)
    if decoration.kind == "macro":
        return PythonMacro(definition.statement, partial(_look_up, definition.frozen().names), **decoration.options)
    return definition.read(decoration, release)


def _parser_of(source: Source) -> Parser:
    """The scripts of one file share a parser, so that what they repeat is parsed once."""
    return _parsers.get(source) or _parsers.setdefault(source, Parser())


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
