"""The namespaces as Python sees them: decorators that read their source, and members to call in annotations."""

from __future__ import annotations

import linecache
import sys
from types import FrameType
from typing import Any

from tvmscript.errors import Mistake, ScriptError, Source
from tvmscript.grammar.evaluator import Evaluator, Reading
from tvmscript.grammar.files import predefined
from tvmscript.grammar.lines import read_statements
from tvmscript.grammar.modules import read_script
from tvmscript.grammar.reader import Decoration, TooManyErrors
from tvmscript.grammar.values import MISSING, AlreadyReported, Namespace
from tvmscript.limits import deep_work
from tvmscript.releases import NEWEST


class Live:
    """A member of a namespace, for Python code to use."""

    def __init__(self, member: Any) -> None:
        self.member = member

    def __getattr__(self, name: str) -> Any:
        try:
            return Live(self.member.member(name)) if isinstance(self.member, Namespace) else getattr(self.member, name)
        except Mistake as mistake:
            raise AttributeError(mistake.message) from None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        evaluator = Evaluator(Reading(NEWEST, live=True), predefined)
        evaluator.language = "Python"
        if not hasattr(self.member, "marks_script"):
            return evaluator.call(self.member, [_size(arg, evaluator) for arg in args], keywords)
        decoration = evaluator.call(self.member, (), keywords)
        if args:
            return _decorate(args[0], decoration, sys._getframe(1))
        return lambda definition: _decorate(definition, decoration, sys._getframe(1))


def _size(value: Any, evaluator: Evaluator) -> Any:
    return tuple([getattr(item, "__name__", item) for item in value]) if isinstance(value, tuple) else value


def _decorate(definition: Any, decoration: Decoration, frame: FrameType) -> Any:
    if "__qualname__" in frame.f_locals:
        return definition
    source = Source("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)), frame.f_code.co_filename)
    if not source.text:
        raise ScriptError.at(
            None, f"Python kept no source for `{definition.__name__}`", "pass its text to tvmscript.parse"
        )
    names = {**frame.f_globals, **frame.f_locals}

    def outer(name: str) -> Any:
        value = names.get(name, MISSING)
        value = getattr(value, "_namespace", value) if isinstance(value, type(sys)) else value
        return predefined(name) if value is MISSING else value.member if isinstance(value, Live) else value

    reading = Reading(NEWEST, live=True)
    (statement,) = read_statements(source, reading.parser, source.line_starts[frame.f_lineno - 1], just_one=True)
    try:
        with deep_work:
            return read_script(reading, outer, statement, decoration)
    except (AlreadyReported, TooManyErrors):
        raise ScriptError(reading.diagnostics) from None
