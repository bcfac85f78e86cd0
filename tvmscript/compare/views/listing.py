"""A function as printed lines, each tied to the statements on it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from itertools import accumulate
from typing import Any

from tvmscript import nodes as ir
from tvmscript.compare.matching.outline import Outline, Statement
from tvmscript.nodes.schema import Variable
from tvmscript.printer import modules
from tvmscript.printer.abridging import abridging
from tvmscript.printer.docs import ExprDoc, IdDoc, StmtBlockDoc
from tvmscript.printer.docsifier import Frame, IRDocsifier
from tvmscript.printer.names import legal_name
from tvmscript.printer.options import Options
from tvmscript.printer.rendering import PlacingRenderer
from tvmscript.printer.restyling import restyled
from tvmscript.releases import release_named

_BOILERPLATE = re.compile(r' *+(?:#.*|\w+ = TypeVar\("\w+"\))?')


class Naming:
    """How the old side is spelled: as the new side spells the same thing, so that only real changes stand out."""

    def __init__(self, partners: Mapping[Any, Any], new_names: Mapping[Any, str], functions: Mapping[str, Any]) -> None:
        self.partners, self.new_names, self.functions = partners, new_names, functions
        self.kept = {new_names.get(partner) for partner in partners.values()}
        self.taken = set(new_names.values())

    def of(self, variable: Any) -> str | None:
        if name := self.new_names.get(self.partners.get(variable)):
            return name
        is_scalar = isinstance(variable.ty, ir.PrimType)
        return f"{variable.name}_old" if variable.name in (self.kept if is_scalar else self.taken) else None


class _ListingDocsifier(IRDocsifier):
    """Marks Docs with the statements that they stand for, and calls variables and functions by given names."""

    def prepare(self, statements: list[Statement], omitted: Collection[Statement], naming: Naming) -> None:
        self.omitted = {id(statement.node) for statement in omitted}
        self.naming = naming
        self.printed_names: dict[Any, str] = {}
        self.unprinted: dict[int, list[Statement]] = defaultdict(list)
        for statement in reversed(statements):
            # A result is often a variable, which is printed in other places too, so it is known by its sequence.
            is_result = statement.noun == "result"
            self.unprinted[-id(statement.sequence) if is_result else id(statement.node)].append(statement)

    def doc(self, value: Any, owner: Any = None) -> Any:
        if id(value) in self.omitted:
            self.define(value.var)
            return StmtBlockDoc([])
        if value.__class__ is ir.GlobalVar and isinstance(name := self.naming.functions.get(value.name), str):
            value = ir.GlobalVar(name)
        doc = self._rules[value.__class__](self, value)
        if owner.__class__ is ir.SeqExpr and not isinstance(value, ir.BindingBlock):
            return self._marked(doc, -id(owner))
        return self._marked(doc, id(value)) if id(value) in self.unprinted and not isinstance(value, Variable) else doc

    def docs(self, values: Iterable[Any], owner: Any = None) -> list[Any]:
        return [self.doc(value, owner) for value in values]

    def placed(self, doc: Any, value: Any, owner: Any = None) -> Any:
        return self._marked(doc, id(value))

    def _marked(self, doc: Any, key: int) -> Any:
        if waiting := self.unprinted.get(key):
            doc = copy(doc) if isinstance(doc, ExprDoc) else doc
            doc.paths += (waiting.pop(),)
        return doc

    def define(self, variable: Any, frame: Frame | None = None, owner: Any = None) -> ExprDoc:
        if variable not in self.variables and (name := self.naming.of(variable)):
            self.define_as(variable, IdDoc(self.unique_name(name)), frame)
        doc = super().define(variable, frame, owner)
        self.printed_names[variable] = doc.text
        return doc


class Listing:
    """`lines` of text, the `statements` that start on each, and each statement's line in `places`.

    The `omitted` bindings take their names, but get no line and no place.
    """

    def __init__(
        self, outline: Outline, release: str | None, omitted: Collection[Statement], naming: Naming | None = None
    ) -> None:
        printed = [statement for statement in outline.statements if statement not in omitted]
        options = Options(name=outline.name and legal_name(outline.name), for_people=True, hide_inferred=True)
        docsifier: Any = abridging(_ListingDocsifier)(outline.root.node, options, release_named(release))
        docsifier.prepare(printed, omitted, naming or Naming({}, {}, {}))
        layout = PlacingRenderer().layout(modules.whole_text(docsifier))
        self.names: dict[Any, str] = docsifier.printed_names
        starts = list(accumulate([len(line) + 1 for line in layout.text.split("\n")]))
        lines = restyled(layout.text, (), options)[0].split("\n")
        is_kept = [not _BOILERPLATE.fullmatch(line) for line in lines]
        self.lines = [line for line, kept in zip(lines, is_kept) if kept]
        kept_before = [0, *accumulate(is_kept)]
        self.statements: list[list[Statement]] = [[] for _ in self.lines]
        self.places: dict[Statement, int] = {}
        ranges: Mapping[Any, tuple[int, int]] = layout.places
        for statement in printed:
            if statement in ranges:
                place = min(kept_before[bisect_right(starts, ranges[statement][0])], len(self.lines) - 1)
                # A definition is known by its `def` or `class` line.
                place += self.lines[place].lstrip().startswith("@")
                self.statements[place].append(statement)
            else:
                place = self.places[statement.parent] if statement.parent else 0
            self.places[statement] = place

    def holders(self) -> list[Statement | None]:
        """For each line, the nearest statement that it is indented under."""
        holders: list[Statement | None] = []
        stack: list[tuple[int, Statement]] = []
        for line, statements in zip(self.lines, self.statements):
            indent = len(line) - len(line.lstrip())
            is_else = line.startswith("else:", indent)
            while stack and stack[-1][0] >= indent + is_else:
                stack.pop()
            holders.append(stack[-1][1] if stack else None)
            if statements:
                stack.append((indent, statements[0]))
        return holders
