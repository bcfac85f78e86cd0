"""Collecting what the checks find, and pointing at the culprit within its statement."""

from __future__ import annotations

import re
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, Span
from tvmscript.releases import Release

_BRACKET = re.compile(r"[][()]")


class Findings:
    """Keeps the findings of one severity. `settled` has the questions that a check need not ask again."""

    def __init__(self, release: Release, severity: str, module: ir.IRModule | None) -> None:
        self.release, self.severity, self.module = release, severity, module
        self.wants_warnings = severity == "warning"
        self.diagnostics: dict[Diagnostic, None] = {}
        self.settled: dict[Any, Any] = {}

    def add(
        self, message: str, span: Span | None, hint: str | None = None, *, refused: bool = True, related: Any = ()
    ) -> None:
        """A finding is an error where TVM has `refused` the script for it, and otherwise a warning."""
        if (refused and not self.release.unchecked) != self.wants_warnings:
            places = tuple([(label, place) for label, place in related if place])
            self.diagnostics[Diagnostic(message, span, hint, self.severity, places)] = None


def mention(span: Span | None, name: str) -> Span | None:
    """The first use of `name` in a statement, or else the statement."""
    found = span and name and re.search(rf"(?<![\w.]){re.escape(name)}\b(?!\s*(=[^=]|:\s*\w+\.))", span.text)
    return Span(span.source, span.start + found.start(), span.start + found.end()) if span and found else span


def applications(span: Span | None, name: str, bracket: str = "(") -> list[Span]:
    """Each call of `name` in a statement, or each subscript, with any dotted prefix and up to its closing bracket."""
    if span is None:
        return []
    text, spans = span.text, []
    for found in re.finditer(rf"(?<![\w.])(\w+\.)*{re.escape(name)}\s*{re.escape(bracket)}", text):
        depth = 1
        for mark in _BRACKET.finditer(text, found.end()):
            depth += 1 if mark[0] in "([" else -1
            if not depth:
                spans.append(Span(span.source, span.start + found.start(), span.start + mark.end()))
                break
    return spans


def call_of(span: Span | None, name: str) -> Span | None:
    """The first call of `name` in a statement, or else the statement."""
    return next(iter(applications(span, name)), span)


def shown(node: ir.Node) -> str:
    """An expression or a type on one line, without declarations or the dtypes of literals."""
    return re.sub(r"\bT\.int64\((-?\d+)\)", r"\1", node.script().strip().rpartition("\n")[2])
