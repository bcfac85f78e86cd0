"""Places in source text, and the errors that point at them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

_EXCERPT_WIDTH = 160


class Source:
    """Text under a name. `first_line` numbers text that was cut out of a larger file."""

    def __init__(self, text: str, name: str = "<script>", first_line: int = 1) -> None:
        self.text = text
        self.name = name
        self.first_line = first_line

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]


class Span(NamedTuple):
    """A range of characters in a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start) - 1 + self.source.first_line

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __repr__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The span's first line, numbered, with carets under the span."""
        from wcwidth import wcswidth

        text = self.source.text
        line_end = text.find("\n", self.start) % (len(text) + 1)
        marked_end = min(self.end, line_end, self.start + _EXCERPT_WIDTH)
        before = text[self.start - self.column + 1 : self.start]
        after = text[marked_end:line_end]
        margin = _EXCERPT_WIDTH // 2
        before = printable(before if len(before) <= margin else "..." + before[-margin:])
        after = printable(after if len(after) <= margin else after[:margin] + "...")
        marked = printable(text[self.start : marked_end])
        carets = " " * wcswidth(before) + "^" * max(1, wcswidth(marked))
        number = str(self.line)
        return f" {number} | {before}{marked}{after}\n {' ' * len(number)} | {carets}"


def printable(text: str) -> str:
    """`text` with nothing left in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else "    " if c == "\t" else ascii(c)[1:-1] for c in text)


class Diagnostic(NamedTuple):
    """One finding about a script. `related` are other places that explain it, each with a label.

    With `needs_running`, the script may be right, but uses a value that only running its file would give.
    """

    message: str
    span: Span | None = None
    hint: str | None = None
    severity: str = "error"
    related: tuple[tuple[str, Span], ...] = ()
    needs_running: bool = False

    def __str__(self) -> str:
        lines = [f"{self.severity}: {printable(self.message)}"]
        if self.span:
            lines = [f"{printable(repr(self.span))}: {lines[0]}", self.span.excerpt()]
        for label, span in self.related:
            lines += [f"{printable(repr(span))}: note: {printable(label)}", span.excerpt()]
        if self.hint:
            lines.append(f"help: {printable(self.hint)}")
        return "\n".join(lines)


class ScriptError(Exception):
    """A script cannot be read, printed or compiled; `diagnostics` says why and where."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    @classmethod
    def at(cls, span: Span | None, message: str, hint: str | None = None) -> ScriptError:
        return cls([Diagnostic(message, span, hint)])

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))

    def _render_traceback_(self) -> list[str]:
        """What IPython and Jupyter show in place of a traceback."""
        return str(self).split("\n")


class RunError(Exception):
    """A compiled program was given wrong arguments, or failed while it ran."""


class Mistake(ValueError):
    """Something wrong with IR being built. A reader adds the place and reports it as a `ScriptError`.

    `trail` is the syntax inside which it arose, innermost first, and leads to that place.
    """

    related: tuple[tuple[str, Span], ...] = ()

    def __init__(self, message: str, hint: str | None = None, culprit: object = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.culprit = culprit
        self.trail: list[Any] = []


class NeedsRunning(Mistake):
    """A script uses Python that is not evaluated when text is read. A decorator would have its value."""


class _HiddenInternals:
    """A context that cuts our own frames out of the traceback of an error that is about the user's script."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ScriptError):
            error.__traceback__ = error.__context__ = None


hidden_internals = _HiddenInternals()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str | None:
    from difflib import get_close_matches

    names = list(known)
    letters = sorted(word[:100].lower())
    shuffled = [name for name in names if len(name) == len(word) and sorted(name.lower()) == letters]
    matches = get_close_matches(word[:100], shuffled, 1, 0) or get_close_matches(word[:100], names, 1, 0.65)
    return f"did you mean `{prefix}{matches[0]}`?" if matches else None
