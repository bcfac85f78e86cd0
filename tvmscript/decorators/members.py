"""`T`, `R` and `I` as Python modules, and their members as Python objects."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from types import FrameType
from typing import Any

from tvmscript.decorators.definitions import decorate, is_module_body, live_reading
from tvmscript.decorators.helpers import READER, Lent, lend, take
from tvmscript.decorators.sources import last_line_matching, running_span, start_of_line
from tvmscript.errors import Diagnostic, Mistake, ScriptError, hidden_internals
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.grammar.files import predefined
from tvmscript.grammar.lines import logical_lines
from tvmscript.grammar.values import Builtin, Namespace
from tvmscript.releases import NEWEST, Release, release_named

PYTHON_ONLY = ("jit", "constexpr", "Optional", "meta_class")


class Member(Lent):
    """A namespace, or a function of one, for Python code to use."""

    __slots__ = ("_release",)

    def __init__(self, value: Any, release: Release) -> None:
        self._value = value
        self._release = release

    def __getattr__(self, name: str) -> Any:
        with hidden_internals:
            return self._member(name, sys._getframe(1))

    def _member(self, name: str, frame: FrameType) -> Any:
        owner = self._value
        find = owner.member if isinstance(owner, Namespace) else getattr(owner, "members", None)
        if name.startswith("_") or find is None:
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        try:
            found = find(name)
        except Mistake as mistake:
            if not READER.get() and _is_read_again(frame, self._release):
                return _Skipped()
            raise AttributeError("; ".join(filter(None, [mistake.message, mistake.hint]))) from None
        return Member(found, self._release) if isinstance(found, Builtin | Namespace) else found

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        with hidden_internals:
            frame = sys._getframe(1)
            if not hasattr(self._value, "marks_script"):
                return self._evaluate(frame, lambda reader: reader.call(self._value, *_taken(reader, args, keywords)))
            definitions = [arg for arg in args if not isinstance(arg, bool)]
            options = () if definitions else args
            decoration = self._evaluate(frame, lambda reader: reader.call(self._value, options, keywords))

            def decorator(definition: Any, frame: FrameType | None = None) -> Any:
                with hidden_internals:
                    if isinstance(decoration, _Skipped):
                        return definition
                    return decorate(definition, decoration, self._release, frame or sys._getframe(1))

            return decorator(definitions[0], frame) if definitions else decorator

    def __getitem__(self, index: Any) -> Any:
        with hidden_internals:
            return self._evaluate(
                sys._getframe(1), lambda reader: reader.index(self._value, reader.adopted(take(index)))
            )

    __iter__ = None

    def _evaluate(self, frame: FrameType, action: Callable[[Evaluator], Any]) -> Any:
        reader = READER.get()
        if reader and not is_module_body(frame, self._release):
            try:
                return lend(action(reader), reader)
            except Mistake:
                if not _is_read_again(frame, self._release):
                    raise
                return _Skipped()
        try:
            return action(Evaluator(live_reading(self._release), predefined))
        except Mistake as mistake:
            if _is_read_again(frame, self._release):
                return _Skipped()
            raise ScriptError([Diagnostic(mistake.message, running_span(frame), mistake.hint)]) from None

    def __dir__(self) -> list[str]:
        return self._value.names() if isinstance(self._value, Namespace) else []

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        from tvmscript.grammar.signatures import summary_of

        return summary_of(self._value)

    @property
    def __signature__(self) -> Any:
        from tvmscript.grammar.signatures import signature_of

        return signature_of(self._value) if isinstance(self._value, Builtin) else None

    def __repr__(self) -> str:
        return f"<{self._value.description}>"


class _Skipped:
    """Stands for a part of a script that Python evaluates to no purpose: the decorator reads it, with its context."""

    def __call__(self, *_: Any, **keywords: Any) -> _Skipped:
        return self

    __getitem__ = __call__
    __iter__ = None

    def __getattr__(self, name: str) -> _Skipped:
        if name.startswith("_") or name in ("denoted_type", "as_region"):
            raise AttributeError(name)
        return self


def _taken(reader: Evaluator, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    def taken(value: Any) -> Any:
        return take(value) if isinstance(value, Lent) else reader.adopted(take(value))

    return [taken(arg) for arg in args], {key: taken(value) for key, value in keywords.items()}


def _is_read_again(frame: FrameType, release: Release) -> bool:
    """Whether `frame` is in the body of a module, or among the annotations of a decorated function."""
    if is_module_body(frame, release):
        return True
    span = running_span(frame)
    line = span and last_line_matching(r"def\s", span.source, span.line)
    if not span or not line or frame.f_code.co_firstlineno >= line and frame.f_code.co_name != "<module>":
        return False
    _, _, header = next(logical_lines(span.source, start_of_line(span.source, line)))
    return span.end <= header.end


def expose(module: dict[str, Any], namespace: Namespace, release: str | None = None) -> None:
    """Make the module whose globals are `module` stand for `namespace`, as TVM's `release` has it."""
    root = Member(namespace, release_named(release) if release else NEWEST)

    def member(name: str) -> Any:
        if name in PYTHON_ONLY and namespace.name == "T":
            return getattr(import_module("tvmscript.decorators.templates"), name)
        with hidden_internals:
            found = root._member(name, sys._getframe(1))
            return found if isinstance(found, _Skipped) else module.setdefault(name, found)

    module.update(_namespace=namespace, __getattr__=member, __dir__=root.__dir__)
