"""Docs as Python text. This knows precedence and indentation, and nothing about the IR."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from tvmscript.nodes import AccessPath
from tvmscript.printer import docs as D
from tvmscript.printer.names import is_plain_name

Range = tuple[int, int]
"""Where some characters of a text start and end."""
_TIGHTEST = D.ExprDoc.precedence


class Renderer:
    def __init__(self, indent_spaces: int = 4) -> None:
        self.step = " " * indent_spaces
        self.lines: list[str] = []
        self._marked: list[D.Doc] = []

    def render(self, doc: D.StmtDoc) -> str:
        self.statement(doc, "")
        return "\n".join(self.lines).rstrip()

    def text(self, doc: D.ExprDoc) -> str:
        return doc.text or _EXPRESSIONS[doc.__class__](self, doc)

    def joined(self, docs: Sequence[D.ExprDoc]) -> str:
        return ", ".join([doc.text or _EXPRESSIONS[doc.__class__](self, doc) for doc in docs])

    def operand(self, doc: D.ExprDoc, precedence: int) -> str:
        return self.text(doc) if doc.precedence >= precedence else f"({self.text(doc)})"

    def call(self, doc: D.CallDoc) -> str:
        inside = self.joined(doc.args)
        if doc.keywords:
            keywords = ", ".join(
                [
                    f"{name}={self.text(value)}" if is_plain_name(name) else self._unpacked(name, value)
                    for name, value in doc.keywords.items()
                ]
            )
            inside = f"{inside}, {keywords}" if inside else keywords
        return self.remembered(doc, f"{self.text(doc.callee)}({inside})")

    def _unpacked(self, name: str, value: D.ExprDoc) -> str:
        return "**" + self.text(D.DictDoc([(D.LiteralDoc(name), value)]))

    def remembered(self, doc: D.ExprDoc, text: str) -> str:
        # Types and literals share their Docs, so each is rendered once.
        if len(text) < 1000:
            doc.text = text
        return text

    def binary(self, doc: D.BinaryDoc) -> str:
        # A long sum leans left; walking down that side keeps the time linear.
        openings: list[str] = []
        pieces, level = [], doc.precedence
        while True:
            pieces.append(f" {doc.symbol} {self.operand(doc.right, level + 1)}")
            left = doc.left
            if not isinstance(left, D.BinaryDoc) or left.precedence != level or level == D.COMPARISON:
                pieces.append(self.operand(left, level + (level == D.COMPARISON)))
                return "".join([*openings, *reversed(pieces)])
            if left.paths:
                openings.append(self._opening(left))
                pieces.append("\x03")
            doc = left

    def _opening(self, doc: D.Doc) -> str:
        """The mark before a Doc that has paths, which only those given to a `PlacingRenderer` have."""
        self._marked.append(doc)
        return f"\x01{len(self._marked) - 1}\x02"

    def unparenthesized(self, doc: D.ExprDoc) -> str:
        return self.joined(doc.items) if isinstance(doc, D.TupleDoc) and len(doc.items) > 1 else self.text(doc)

    def assignment(self, doc: D.AssignDoc) -> str:
        text = self.unparenthesized(doc.target)
        if doc.annotation:
            text = f"{text}: {self.text(doc.annotation)}"
        return f"{text} = {self.unparenthesized(doc.value)}" if doc.value else text

    def statement(self, doc: Any, indent: str) -> None:
        if one_liner := _ONE_LINERS.get(doc.__class__):
            line = indent + one_liner(self, doc)
            self.lines.append(f"{line}  # {' '.join(doc.comment.splitlines())}" if doc.comment else line)
            return
        if doc.comment:
            self.lines += [f"{indent}# {line}" for line in doc.comment.splitlines()]
        _COMPOUNDS[doc.__class__](self, doc, indent)

    def block(self, doc: D.StmtBlockDoc, indent: str) -> None:
        for item in doc.body:
            self.statement(item, indent)

    def suite(self, header: str, body: Sequence[D.StmtDoc], indent: str) -> None:
        self.lines.append(f"{indent}{header}:")
        inner = indent + self.step
        for item in body:
            self.statement(item, inner)
        if not body:
            self.lines.append(inner + "pass")

    def scope(self, doc: D.ScopeDoc, indent: str) -> None:
        self.suite(
            f"with {self.text(doc.value)}{f' as {self.text(doc.target)}' if doc.target else ''}", doc.body, indent
        )

    def loop(self, doc: D.ForDoc, indent: str) -> None:
        self.suite(f"for {self.joined(doc.targets)} in {self.text(doc.iterable)}", doc.body, indent)

    def branch(self, doc: D.BranchDoc, indent: str) -> None:
        self.suite(f"{doc.keyword} {self.text(doc.condition)}", doc.body, indent)
        if doc.otherwise:
            self.suite("else", doc.otherwise, indent)

    def function(self, doc: D.FunctionDoc, indent: str) -> None:
        self.lines.append(f"{indent}@{self.text(doc.decorator)}")
        sizes = f"[{', '.join(doc.type_params)}]" if doc.type_params else ""
        params = ", ".join([self.assignment(param) for param in doc.params])
        self.suite(
            f"def {doc.name}{sizes}({params}){f' -> {self.text(doc.returns)}' if doc.returns else ''}", doc.body, indent
        )
        self.lines.append("")

    def class_(self, doc: D.ClassDoc, indent: str) -> None:
        self.lines.append(f"{indent}@{self.text(doc.decorator)}")
        self.suite(f"class {doc.name}", doc.body, indent)


_EXPRESSIONS: dict[type, Callable[[Renderer, Any], str]] = {
    D.CallDoc: Renderer.call,
    D.BinaryDoc: Renderer.binary,
    D.AttrDoc: lambda r, doc: r.remembered(doc, f"{r.operand(doc.value, _TIGHTEST)}.{doc.name}"),
    D.IndexDoc: lambda r, doc: f"{r.operand(doc.value, _TIGHTEST)}[{r.joined(doc.items) or '()'}]",
    D.SliceDoc: lambda r, doc: ":".join([r.text(part) for part in doc.parts]),
    D.UnaryDoc: lambda r, doc: f"{doc.symbol}{' ' * (doc.symbol == 'not')}{r.operand(doc.operand, doc.precedence)}",
    D.LambdaDoc: lambda r, doc: f"lambda {r.joined(doc.params)}: {r.text(doc.body)}",
    D.TupleDoc: lambda r, doc: f"({r.joined(doc.items)}{',' * (len(doc.items) == 1)})",
    D.ListDoc: lambda r, doc: f"[{r.joined(doc.items)}]",
    D.DictDoc: lambda r, doc: "{" + ", ".join([f"{r.text(key)}: {r.text(value)}" for key, value in doc.entries]) + "}",
    D.QuotedDoc: lambda r, doc: '"' + r.text(doc.value).replace("\\", "\\\\").replace('"', '\\"') + '"',
}
_ONE_LINERS: dict[type, Callable[[Renderer, Any], str]] = {
    D.AssignDoc: lambda r, doc: r.assignment(doc),
    D.ExprStmtDoc: lambda r, doc: f"{doc.keyword} {r.joined(doc.values)}" if doc.keyword else r.joined(doc.values),
}
_COMPOUNDS: dict[type, Callable[[Renderer, Any, str], None]] = {
    D.StmtBlockDoc: Renderer.block,
    D.CommentDoc: lambda r, doc, indent: r.lines.append(f"{indent}# {doc.text}" if doc.text else indent),
    D.ScopeDoc: Renderer.scope,
    D.ForDoc: Renderer.loop,
    D.BranchDoc: Renderer.branch,
    D.FunctionDoc: Renderer.function,
    D.ClassDoc: Renderer.class_,
}


class Layout:
    """Rendered text, and the range of characters that each access path became."""

    def __init__(self, text: str, places: dict[AccessPath, Range]) -> None:
        self.text = text
        self.places = places

    def place(self, path: AccessPath | None) -> Range:
        """The range of `path`, or of the nearest thing around it that was printed."""
        while path is not None and path not in self.places:
            path = path.parent
        return self.places[path] if path is not None else (0, len(self.text))


class PlacingRenderer(Renderer):
    """Also finds places, by marking the text with characters that no literal holds, and taking them out at the end."""

    _MARKS = re.compile("\x01(\\d+)\x02( *)|\x03")

    def _around(self, doc: D.Doc, text: str) -> str:
        return f"{self._opening(doc)}{text}\x03" if doc.paths else text

    def text(self, doc: D.ExprDoc) -> str:
        return self._around(doc, super().text(doc))

    def joined(self, docs: Sequence[D.ExprDoc]) -> str:
        return ", ".join([self.text(doc) for doc in docs])

    def remembered(self, doc: D.ExprDoc, text: str) -> str:
        return text

    def assignment(self, doc: D.AssignDoc) -> str:
        return self._around(doc, super().assignment(doc))

    def statement(self, doc: Any, indent: str) -> None:
        first = len(self.lines)
        super().statement(doc, indent)
        last = len(self.lines) - 1
        while last >= first and not self.lines[last].strip():
            last -= 1
        if doc.paths and last >= first:
            self.lines[first] = self._opening(doc) + self.lines[first]
            self.lines[last] += "\x03"

    def layout(self, doc: D.StmtDoc) -> Layout:
        marked = self.render(doc)
        places: dict[AccessPath, Range] = {}
        opened: list[tuple[D.Doc, int]] = []
        removed = 0
        for mark in self._MARKS.finditer(marked):
            position = mark.start() - removed
            if mark[1]:
                opened.append((self._marked[int(mark[1])], position + len(mark[2])))
                removed += len(mark[1]) + 2
                continue
            removed += 1
            inner, start = opened.pop()
            for path in inner.paths:
                places.setdefault(path, (start, position))
        return Layout(self._MARKS.sub(lambda mark: mark[2] or "", marked), places)
