"""Edits of Python text at the places of its syntax nodes. No edit adds or removes a line."""

from __future__ import annotations

import ast
import re
from typing import Any

from tvmscript.errors import Diagnostic, Source, Span

_NESTING = "if 1:\n"


class Editor:
    """Collects edits of a source, and notes on what was `left` as it is. Raises SyntaxError if it is not Python."""

    def __init__(self, source: Source) -> None:
        self.source = source
        first = re.search(r"^([ \t]*)[^\s#]", source.text, re.MULTILINE)
        self._extra_lines = 1 if first and first[1] else 0
        self.tree = ast.parse(_NESTING * self._extra_lines + source.text)
        self.left: list[Diagnostic] = []
        self._edits: list[tuple[int, int, str]] = []

    def _offset(self, line: int, utf8_column: int) -> int:
        start = self.source.line_starts[line - 1 - self._extra_lines]
        if self.source.text.isascii():
            return start + utf8_column
        return start + len(self.source.text[start : start + utf8_column].encode()[:utf8_column].decode())

    def span(self, node: Any) -> Span:
        start, end = self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)
        return Span(self.source, start, end)

    def replace_range(self, start: int, end: int, text: str) -> None:
        """Line ends in the range are kept after `text`, so a range with any must be inside brackets."""
        self._edits.append((start, end, text + "\n" * self.source.text.count("\n", start, end)))

    def replace(self, node: ast.AST, text: str) -> None:
        self.replace_range(*self.span(node)[1:], text)

    def surround(self, node: ast.AST, before: str, after: str = "") -> None:
        _, start, end = self.span(node)
        self._edits += [(start, start, before), (end, end, after)]

    def replace_text(self, node: ast.Constant, text: str) -> None:
        """Change a string, and keep its quotes."""
        quote = self.span(node).text[-1]
        self.replace(node, f"{quote}{text}{quote}")

    def rename_attribute(self, node: ast.Attribute, name: str) -> None:
        end = self.span(node).end
        self.replace_range(end - len(node.attr), end, name)

    def rename_keyword(self, keyword: ast.keyword, name: str) -> None:
        start = self.span(keyword).start
        self.replace_range(start, start + len(keyword.arg or ""), name)

    def _arguments(self, call: ast.Call) -> list[Span]:
        return sorted([self.span(item) for item in (*call.args, *call.keywords)], key=lambda span: span.start)

    def add_keywords(self, call: ast.Call, text: str) -> None:
        arguments, close = self._arguments(call), self.span(call).end - 1
        end = arguments[-1].end if arguments else close
        # The last argument may stand in parentheses of its own.
        end += re.match(r"(?:\s*\))*", self.source.text[end:close]).end()  # type: ignore[union-attr]
        self._edits.append((end, end, f", {text}" if arguments else text))

    def remove_argument(self, argument: ast.AST) -> None:
        _, start, end = self.span(argument)
        text = self.source.text
        if comma := re.compile(r"[ \t]*,[ \t]*").match(text, end):
            end = comma.end()
        elif comma := re.search(r",[ \t]*\Z", text[max(0, start - 20) : start]):
            start -= len(comma[0])
        self.replace_range(start, end, "")

    def unnest(self, statement: Any) -> bool:
        """Dedent the suite of a statement to stand beside it, if that can be done line by line."""
        text, first = self.source.text, self.span(statement.body[0])
        outer, inner = (text[span.start - span.column + 1 : span.start] for span in (self.span(statement), first))
        end = self.span(statement).end
        if inner.strip() or not inner.startswith(outer) or re.search("\"\"\"|'''", text[first.start : end]):
            return False
        start = text.index("\n", self.span(statement.items[-1].context_expr).end)
        for line in re.compile(rf"\n{inner}").finditer(text, start, end):
            self.replace_range(line.start() + 1 + len(outer), line.end(), "")
        return True

    def leave(self, node: ast.AST, message: str, hint: str | None = None) -> None:
        self.left.append(Diagnostic(message, self.span(node), hint))

    def result(self) -> str:
        parts, position = [], 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            if start >= position:
                parts += [self.source.text[position:start], text]
                position = end
        return "".join([*parts, self.source.text[position:]])
