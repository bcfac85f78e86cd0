"""IR to Docs: rules looked up by dispatch token and node class, frames, and the names of variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from keyword import kwlist
from typing import Any, TypeVar

from tvmscript import nodes as ir
from tvmscript.printer.docs import CommentDoc, ExprDoc, IdDoc, StmtDoc
from tvmscript.printer.names import legal_name
from tvmscript.printer.options import Options
from tvmscript.releases import NEWEST, RELEASES, Release

Rule = Callable[..., Any]
F = TypeVar("F", bound=Rule)
T = TypeVar("T")

_RULES: dict[tuple[str, type], dict[str, Rule]] = {}
"""By token and class, and then by the feature that a release must have; none for today's rule."""
_USED_BY_SCRIPTS = ("range", "metadata", "TypeVar", "Axis", "float", "async")


class _Table(dict[type, Rule]):
    """The rules of one token. A class without one there uses the default token's, and then those of its bases."""

    def __init__(self, token: str, release: Release) -> None:
        self.token = token
        self.release = release

    def __missing__(self, cls: type) -> Rule:
        for base in cls.__mro__:
            for token in (self.token, ""):
                for feature, found in reversed(_RULES.get((token, base), {}).items()):
                    if not feature or getattr(self.release, feature):
                        return self.setdefault(cls, found)
        raise TypeError(f"no printing rule for {cls.__name__} under the dispatch token {self.token!r}")


_TABLES: dict[tuple[str, str, str], _Table] = {}


def _table(token: str, release: Release, without: str = "") -> _Table:
    key = (token, release.name, without)
    if key not in _TABLES:
        release = RELEASES[release.name]
        _TABLES[key] = _Table(token, release._replace(**{without: False}) if without else release)  # type: ignore[arg-type]
    return _TABLES[key]


def todays_rule(d: IRDocsifier, node: Any, without: str = "") -> Any:
    """The Doc that the newest release has for this one node, or that `d`'s would have without a feature."""
    return _table(d.token, d.tvm if without else NEWEST, without)[node.__class__](d, node)


def rule(*classes: type, token: str = "", when: str = "") -> Callable[[F], F]:
    """Decorates `function(docsifier, node) -> Doc` to print nodes of `classes` while `token` is the dispatch token.

    With `when`, the rule takes the place of the usual one in the releases that have this feature.
    """

    def register(function: F) -> F:
        for cls in classes:
            if _RULES.setdefault((token, cls), {}).setdefault(when, function) is not function:
                raise ValueError(f"{cls.__name__} has a printing rule for the dispatch token {token!r} already")
        for table in _TABLES.values():
            table.clear()
        return function

    return register


class Frame:
    """A scope of the printed text, entered with `with`. It collects statements, and frees its names when it ends."""

    def __init__(self, docsifier: IRDocsifier, owner: Any = None, token: str | None = None) -> None:
        self.docsifier = docsifier
        self.owner = owner
        self.token = token
        self.statements: list[StmtDoc] = []
        self.variables: list[Any] = []
        self.has_module_alias = False
        self._callbacks: list[Callable[[], None]] = []
        self._found: dict[Callable[[Any], Any], Any] = {}

    def once(self, find: Callable[[Any], T]) -> T:
        """What `find` makes of the frame's owner, or of the root if it has none. It is called the first time only."""
        if find not in self._found:
            self._found[find] = find(self.owner or self.docsifier.root)
        return self._found[find]  # type: ignore[no-any-return]

    def on_exit(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)

    def __enter__(self) -> Frame:
        docsifier = self.docsifier
        docsifier.frames.append(self)
        if self.token is not None:
            outer = docsifier.token
            docsifier.use_token(self.token)
            self.on_exit(lambda: docsifier.use_token(outer))
        return self

    def __exit__(self, *_: object) -> None:
        for callback in self._callbacks:
            callback()
        self.docsifier.release(self.variables)
        self.docsifier.frames.pop()


class Prefix(dict[str, ExprDoc]):
    """`prefix["nn.relu"]` is the Doc of `R.nn.relu`. A prefix that was never used needs no import."""

    def __init__(self, name: str, usual_name: str, release: Release) -> None:
        self.name = name
        self.usual_name = usual_name
        self.release = release

    def __missing__(self, path: str) -> ExprDoc:
        spelled = path
        if self.release.is_earlier:
            spelling = self.release.spellings.get(f"{self.usual_name}.{path}")
            spelled = spelling.partition(".")[2] if spelling else self.release.dtype(path)
        doc = self[path] = IdDoc(f"{self.name}.{spelled}")
        return doc


class IRDocsifier:
    """Turns IR into Docs. A rule asks for the Docs of a node's parts with `doc` and `docs`.

    `remembered` holds Docs that can be used again, such as those of types, until the dispatch token changes.
    """

    def __init__(self, root: Any, options: Options, release: Release) -> None:
        self.root = root
        self.options = options
        self.tvm = release
        prefixes = {"I": options.ir_prefix, "T": options.tir_prefix, "R": options.relax_prefix}
        self.I, self.T, self.R = [Prefix(name, usual_name, release) for usual_name, name in prefixes.items()]
        self.handles: dict[ir.Buffer, ExprDoc] = {}
        self.pointers: dict[ir.Buffer, ExprDoc] = {}
        self.deferred: dict[ir.Buffer, ir.Expr | None] = {}
        self.boxes_scalars = release.boxed_scalars
        self.frames: list[Frame] = []
        self.variables: dict[Any, ExprDoc] = {}
        self.remembered: dict[Any, ExprDoc] = {}
        self.type_vars: dict[str, None] = {}
        self.stored_constants: dict[ir.Constant, int] = {}
        self.scalars: set[ir.Buffer] = set()
        self.loops: dict[ir.Expr, ir.For] = {}
        self.is_concise = True
        self.signature_sizes: dict[ir.Var, None] | None = None
        self.in_dataflow = False
        self.has_type_vars = False
        self.omits_metadata = False
        self.member_names: dict[str, str] = {}
        self.function_name = options.name
        self._names = {*kwlist, *_USED_BY_SCRIPTS, self.I.name, self.T.name, self.R.name, options.module_alias}
        # For each name, a number below which every suffix is taken.
        self._suffixes: dict[str, int] = {}
        self.use_token("")

    def use_token(self, token: str) -> None:
        self.token = token
        self._rules = _table(token, self.tvm)
        self.remembered.clear()

    def doc(self, value: Any, owner: Any = None) -> Any:
        """The Doc of a part of the node being printed, or of `owner`, which is a node somewhere inside it."""
        return self._rules[value.__class__](self, value)

    def docs(self, values: Iterable[Any], owner: Any = None) -> list[Any]:
        rules = self._rules
        return [rules[value.__class__](self, value) for value in values]

    def step(self, cls: type) -> Rule:
        """The rule for a part of the text that is not a node, such as a signature."""
        return self._rules[cls]

    def placed(self, doc: Any, value: Any, owner: Any = None) -> Any:
        """`doc`, marked as standing for a part that was not printed through `doc`."""
        return doc

    def remember(self, node: Any, doc: ExprDoc) -> ExprDoc:
        self.remembered[node] = doc
        return doc

    def frame(self, owner: Any = None, token: str | None = None) -> Frame:
        return Frame(self, owner, token)

    def define(self, variable: Any, frame: Frame | None = None, owner: Any = None) -> ExprDoc:
        """Give a variable a legal name that nothing else has until `frame` ends; by default, the innermost."""
        doc = self.variables.get(variable)
        if doc is None:
            hint = variable.name or ("buffer" if isinstance(variable, ir.Buffer) else "v")
            doc = IdDoc(self.unique_name(f"{hint}_{id(variable):#x}" if self.options.show_object_address else hint))
            self.define_as(variable, doc, frame)
        return doc

    def define_as(self, variable: Any, doc: ExprDoc, frame: Frame | None = None) -> None:
        """Print a variable as `doc` until `frame` ends."""
        self.variables[variable] = doc
        (frame or self.frames[-1]).variables.append(variable)

    def unique_name(self, hint: str) -> str:
        name = base = hint if hint.isascii() and hint.isidentifier() else legal_name(hint)
        if name in self._names:
            suffix = self._suffixes.get(base, 1)
            while (name := f"{base}_{suffix}") in self._names:
                suffix += 1
            self._suffixes[base] = suffix + 1
        self._names.add(name)
        return name

    def release(self, variables: list[Any]) -> None:
        for variable in variables:
            doc = self.variables.pop(variable)
            if doc.__class__ is IdDoc:
                self._names.discard(doc.text)
                base, _, suffix = doc.text.rpartition("_")
                if base in self._suffixes and suffix.isascii() and suffix.isdigit() and len(suffix) < 10:
                    self._suffixes[base] = min(self._suffixes[base], int(suffix) or 1)

    def header(self) -> list[StmtDoc]:
        """Comments with the imports of the prefixes used so far."""
        lines = (
            ["from typing import TypeVar"]
            if (self.type_vars or self.has_type_vars) and not self.options.use_pep695
            else []
        )
        if self.I:
            lines.append(f"from tvm.script import ir as {self.I.name}")
        if self.T:
            lines.append(f"from tvm.script import {self.tvm.tir_module} as {self.T.name}")
            lines += [] if self.tvm.one_language else ["from tvm.tirx.layout import Axis"]
        if self.R:
            lines.append(f"from tvm.script import relax as {self.R.name}")
        return [CommentDoc(line) for line in [*lines, ""]]
