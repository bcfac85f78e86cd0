"""Reading the Python around scripts: enough of it to find them, and the names that they use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, Mistake, Span
from tvmscript.grammar import syntax as s
from tvmscript.grammar.evaluator import Reading, name_of
from tvmscript.grammar.metadata import Metadata, load_json
from tvmscript.grammar.modules import I, read_script
from tvmscript.grammar.python_values import MATH, PYTHON_NAMES
from tvmscript.grammar.reader import Reader, bound_names
from tvmscript.grammar.relax import R
from tvmscript.grammar.tir import T
from tvmscript.grammar.tir.tiles import AXES
from tvmscript.grammar.values import MISSING, AlreadyReported, Namespace, Scope, Unavailable

_RUN_TIME_VALUE = Unavailable(
    "is known only when the file runs", "give it a constant value, or import the file instead"
)


def _namespace(name: str, **members: Any) -> Namespace:
    namespace = Namespace(name)
    namespace.members.update(members)
    return namespace


_SCRIPT = _namespace("tvm.script", tir=T, tirx=T, relax=R, ir=I, ir_module=I.members["ir_module"])
_LAYOUT = _namespace(
    "tvm.tirx.layout", Axis=AXES, **{name: T.members[name] for name in ("S", "R", "TileLayout", "ComposeLayout")}
)
_TVM = _namespace("tvm", script=_SCRIPT, tirx=_namespace("tvm.tirx", layout=_LAYOUT))
_TVM.part("ir").define("load_json")(load_json)
_MODULES = _namespace(
    "", tvm=_TVM, tvmscript=_SCRIPT, math=MATH, typing=_namespace("typing", TypeVar=PYTHON_NAMES["TypeVar"])
)
PREDEFINED = {
    **PYTHON_NAMES,
    "T": T,
    "R": R,
    "I": I,
    "Tx": T.members["tile"],
    "Axis": AXES,
    "tvm": _TVM,
    "metadata": Metadata({}),
}


def predefined(name: str) -> Any:
    return PREDEFINED.get(name, MISSING)


class Script(NamedTuple):
    """A script in a file: its node, or else what is wrong with it. `span` covers its whole text."""

    name: str
    node: ir.Node | None
    span: Span
    diagnostics: list[Diagnostic]


class FileReader(Reader):
    """Collects `scripts`. Other statements are followed where their effect is plain, and otherwise only noted."""

    def __init__(self, reading: Reading, outer: Callable[[str], Any] = predefined) -> None:
        super().__init__(reading, outer)
        self.scripts: list[Script] = []

    def _definition(self, statement: s.Statement) -> None:
        name, before = statement.syntax.name, len(self.reading.diagnostics)
        try:
            decoration = self.decoration(statement)
            if decoration is None:
                self._plain_definition(statement)
            elif decoration.kind == "macro":
                self.define_macro(statement, decoration)
            else:
                node = read_script(self.reading, self.scope.find, statement, decoration)
                self.scripts.append(Script(name, node, statement.extent, []))
                self.scope.bind(name, node)
        except (Mistake, AlreadyReported) as failure:
            self.report(failure, statement)
            self.scripts.append(Script(name, None, statement.extent, self.reading.diagnostics[before:]))
            del self.reading.diagnostics[before:]
            self.scope.bind(name, Unavailable("could not be read"))

    def _plain_definition(self, statement: s.Statement) -> None:
        self.scope.bind(statement.syntax.name, _RUN_TIME_VALUE)
        outer = self.scope
        self.scope = Scope(
            outer.find, {parameter.name: _RUN_TIME_VALUE for parameter in getattr(statement.syntax, "parameters", ())}
        )
        self.read(statement.body)
        self.scope = outer

    def _assign(self, statement: s.Statement) -> None:
        syntax = statement.syntax
        try:
            if syntax.value:
                value = self.evaluate(syntax.value)
                for whole in syntax.targets:
                    for target, part in self.unpack(whole, value):
                        self.scope.bind(name_of(target), part)
        except (Mistake, AlreadyReported):
            self._opaque(statement)

    def _opaque(self, statement: s.Statement) -> None:
        """A statement whose effect only running it would show. Scripts inside it are still read."""
        for name in bound_names(statement.syntax):
            self.scope.bind(name, _RUN_TIME_VALUE)
        for suite in (statement.body, statement.orelse):
            mark = self.scope.mark()
            self.read(suite)
            for name, value in self.scope.restore(mark).items():
                self.scope.bind(name, value if isinstance(value, Namespace) else _RUN_TIME_VALUE)

    def _import(self, statement: s.Statement) -> None:
        module = statement.syntax.module
        for item in statement.syntax.names:
            path = _dotted(item.value if isinstance(item, s.Alias) else item)
            if not isinstance(item, s.Alias):
                path = path[:1]
            value: Any = _MODULES
            for step in [*(module.split(".") if module else ()), *path]:
                value = value.members.get(step, _RUN_TIME_VALUE) if isinstance(value, Namespace) else _RUN_TIME_VALUE
            self.scope.bind(name_of(item.target) if isinstance(item, s.Alias) else path[0], value)

    rules = {
        **dict.fromkeys((s.Def, s.Class), _definition),
        **dict.fromkeys(
            (s.Clause, s.For, s.Augmented, s.ExpressionStatement, s.Return, s.Assert, s.KeywordStatement), _opaque
        ),
        s.Assign: _assign,
        s.Import: _import,
    }


def _dotted(syntax: s.Syntax) -> list[str]:
    return [*_dotted(syntax.value), syntax.name] if isinstance(syntax, s.Attribute) else [name_of(syntax)]
