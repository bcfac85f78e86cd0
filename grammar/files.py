"""Reading the Python around scripts: enough of it to find them, and the names that they use."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, Mistake, Span
from tvmscript.grammar import effects
from tvmscript.grammar import syntax as s
from tvmscript.grammar.evaluator import Closure, Reading, name_of
from tvmscript.grammar.imports import MODULES, predefined
from tvmscript.grammar.modules import read_script, script_decoration
from tvmscript.grammar.python_values import PYTHON_NAMES
from tvmscript.grammar.reader import Decoration, Macro, Reader
from tvmscript.grammar.values import MISSING, AlreadyReported, Builtin, Namespace, Scope, Unavailable

__all__ = ["FileReader", "Script", "predefined"]

_HINT = "give it a constant value, or import the file instead"
_RUN_TIME_VALUE = Unavailable("is known only when the file runs", _HINT)
_CHANGED_VALUE = Unavailable("is known only when the file runs, since other code may change it", _HINT)
_LIBRARIES = ("numpy", "torch", "tvm", "tvmscript", "math")


class Script(NamedTuple):
    """A script in a file: its node, or else what is wrong with it. `span` covers its whole text."""

    name: str
    node: ir.Node | None
    span: Span
    diagnostics: list[Diagnostic]

    @property
    def needs_running(self) -> bool:
        """Whether all that keeps it from being read is a value that only running the file would give."""
        return self.node is None and all(diagnostic.needs_running for diagnostic in self.diagnostics)


class _Level(Scope):
    """The names of a file or a function. The functions defined in it are read last, since they run at some later time.

    Those functions may rebind the names in `shared`, and change the values of those in `handed_out`.
    """

    def __init__(self, outer: Callable[[str], Any], parameters: Iterable[str] = ()) -> None:
        super().__init__(outer, dict.fromkeys(parameters, _RUN_TIME_VALUE))
        self.clock = 0
        self.rebound_at: dict[str, int] = {}
        self.functions: list[tuple[s.Statement, int]] = []
        self.shared: set[str] = set()
        self.handed_out: dict[str, bool] = {}
        self.unexamined: list[s.Statement] = []

    def bind(self, name: str, value: Any) -> None:
        self.clock += 1
        if self.find(name) is not value:
            self.rebound_at[name] = self.clock if name in self.rebound_at or name in self.names else 0
        super().bind(name, _CHANGED_VALUE if name in self.shared and not isinstance(value, Namespace) else value)

    def seen_since(self, time: int) -> Callable[[str], Any]:
        return lambda name: _CHANGED_VALUE if self.rebound_at.get(name, 0) > time else self.find(name)


class FileReader(Reader):
    """Collects `scripts`. Other statements are followed where their effect is plain, and otherwise only noted."""

    def __init__(self, reading: Reading, outer: Callable[[str], Any] = predefined) -> None:
        super().__init__(reading, outer)
        self.scope = self.level = _Level(outer)
        self._found: list[Script] = []
        self._holders: dict[int, list[tuple[Scope, str, Any]]] = {}
        self._contents: dict[int, tuple[Any, set[int]]] = {}
        self._libraries = {"print", *PYTHON_NAMES}
        self._sources: dict[Any, int] = {}

    @property
    def scripts(self) -> list[Script]:
        """In the order of the text. The second one called `f` is called `f#2`."""
        counts: Counter[str] = Counter()
        scripts = sorted(self._found, key=lambda script: (self._sources[script.span.source], script.span.start))
        for position, script in enumerate(scripts):
            counts[script.name] += 1
            if counts[script.name] > 1:
                scripts[position] = script._replace(name=f"{script.name}#{counts[script.name]}")
        return scripts

    def read_piece(self, statements: Sequence[s.Statement]) -> None:
        """Read a file, or the next of its cells."""
        if statements:
            self._sources.setdefault(statements[0].span.source, len(self._sources))
        self.read(statements)

    def read_functions(self) -> None:
        """Read the scripts inside the functions met so far."""
        level, scope = self.level, self.scope
        functions, level.functions = level.functions, []
        for statement, time in functions:
            parameters = [parameter.name for parameter in statement.syntax.parameters]
            self.scope = self.level = _Level(level.seen_since(time), parameters)
            self.read(statement.body)
            self.read_functions()
        self.level, self.scope = level, scope

    def forget(self, names: Iterable[str]) -> None:
        """Note that code which cannot be followed may have assigned to `names` or changed their values."""
        for name in names:
            self._hand_out([(name, True)])
            if name in self.scope.names and not isinstance(self.scope.names[name], Namespace | Builtin):
                self.scope.bind(name, _RUN_TIME_VALUE)

    def _unusual_name(self, name: str, value: Any) -> Any:
        # No copy of an outer value is kept, since it may change.
        value = self.scope.find(name)
        if value is MISSING:
            raise Mistake(f"`{name}` is not defined")
        if isinstance(value, Unavailable):
            raise value.error(name)
        self.reading.charge(value)
        return value

    def _containers(self, value: Any, whole: bool = True) -> set[int]:
        """The ids of the lists and dicts in `value`, with or without itself."""
        if not isinstance(value, list | dict | tuple):
            return set()
        if id(value) not in self._contents:
            self._contents[id(value)] = value, effects.containers_in(value)
        inner = self._contents[id(value)][1]
        self.reading.spend(len(inner))
        return inner | {id(value)} if whole and not isinstance(value, tuple) else inner

    def _bind(self, name: str, value: Any) -> None:
        self.scope.bind(name, value)
        self._libraries.discard(name)
        for key in self._containers(value):
            self._holders.setdefault(key, []).append((self.scope, name, value))
        self._examine_functions()
        if name in self.level.handed_out:
            self._hand_out([(name, self.level.handed_out[name])])

    def _hand_out(self, names: Iterable[tuple[str, bool]]) -> None:
        for name, whole in names if self._holders else ():
            for key in self._containers(self.scope.find(name), whole):
                for scope, holder, value in self._holders.pop(key, ()):
                    if scope.names.get(holder) is value:
                        scope.names[holder] = _CHANGED_VALUE
                        scope.forget()
                        self.scope.forget()

    def _handed_out_by(self, statements: Iterable[s.Statement]) -> Iterable[tuple[str, bool]]:
        def only_reads(path: list[str]) -> bool:
            return bool(path) and path[0] in self._libraries and path[-1] != "shuffle"

        for statement in statements:
            for part in (statement, *statement.decorators):
                yield from effects.handed_out(part.syntax, only_reads)

    def _outside_scripts(self, statements: Sequence[s.Statement]) -> list[s.Statement]:
        nested = effects.within(statements, lambda statement: not self._is_script(statement))
        return [statement for statement in nested if not self._is_script(statement)]

    def _is_script(self, statement: s.Statement) -> bool:
        return any(self.marker(decorator.syntax) for decorator in statement.decorators)

    def _examine_functions(self) -> None:
        """Any call might run a function of the file, so what it could change counts as changed."""
        level = self.level
        while self._holders and level.unexamined:
            function = level.unexamined.pop()
            own = effects.within(function.body, lambda statement: not effects.is_definition(statement))
            local = {name for statement in own for name in effects.rebound(statement)} - level.shared
            local.update([parameter.name for parameter in function.syntax.parameters])
            for name, whole in self._handed_out_by(self._outside_scripts(function.body)):
                if name not in local:
                    level.handed_out[name] = whole or level.handed_out.get(name, False)
                    self._hand_out([(name, whole)])

    def _definition(self, statement: s.Statement) -> None:
        name, before = statement.syntax.name, len(self.reading.diagnostics)
        try:
            decoration = script_decoration(self, statement)
            if decoration is None:
                self._plain_definition(statement)
            elif decoration.kind == "macro":
                self._macro(statement, decoration)
            else:
                node = read_script(self.reading, self.scope.find, statement, decoration)
                self._found.append(Script(name, node, statement.extent, []))
                self._bind(name, node)
        except (Mistake, AlreadyReported) as failure:
            self.report(failure, statement)
            script = Script(name, None, statement.extent, self.reading.diagnostics[before:])
            self._found.append(script)
            del self.reading.diagnostics[before:]
            self._bind(name, _RUN_TIME_VALUE if script.needs_running else Unavailable("could not be read"))

    def _macro(self, statement: s.Statement, decoration: Decoration) -> None:
        """A macro keeps the values that its names have where it is defined, except those that can still change."""
        scope = self.scope
        kept = {name: scope.find(name) for name in set(re.findall(r"\w+", statement.extent.text))}
        kept = {name: value for name, value in kept.items() if value is not MISSING}

        def outer(name: str) -> Any:
            value = kept.get(name, MISSING)
            if value is not MISSING and not self._containers(value):
                return value
            return scope.find(name) if value is MISSING or scope.find(name) is value else _CHANGED_VALUE

        self._bind(statement.syntax.name, Macro(statement, outer, **decoration.options))

    def _plain_definition(self, statement: s.Statement) -> None:
        level = self.level
        self._hand_out(self._handed_out_by([statement]))
        if isinstance(statement.syntax, s.Class):
            outer, self.scope = self.scope, Scope(level.find)
            self.read(statement.body)
            # The attributes of a class can be changed from anywhere.
            self._hand_out([(name, True) for name in list(self.scope.names)])
            self.scope = outer
        else:
            if "@" in statement.extent.text[1:]:
                level.functions.append((statement, level.clock))
            level.unexamined.append(statement)
        for name in effects.shared_names(statement) - level.shared:
            level.shared.add(name)
            level.bind(name, level.find(name))
        self._bind(statement.syntax.name, _RUN_TIME_VALUE)

    def _assign(self, statement: s.Statement) -> None:
        syntax, values = statement.syntax, None
        if syntax.value is None:
            return
        # A lambda sees names as they are when it is called, which can be followed only for one that stands alone.
        text = statement.span.text
        if isinstance(syntax.value, s.Lambda) or not (":=" in text or re.search(r"lambda\b(?<!\wlambda)", text)):
            with suppress(Mistake, AlreadyReported):
                value = self.evaluate(syntax.value)
                values = [(name_of(part), item) for whole in syntax.targets for part, item in self.unpack(whole, value)]
        if values is None or isinstance(value, Closure):
            self._opaque(statement)
        for name, value in values or ():
            if isinstance(value, Closure) and isinstance(syntax.value, s.Lambda):
                value.outer = self.scope
            self._bind(name, value)

    def _augment(self, statement: s.Statement) -> None:
        syntax, value = statement.syntax, _RUN_TIME_VALUE
        with suppress(Mistake, AlreadyReported):
            if isinstance(self.scope.find(name_of(syntax.target)), int | float | str):
                value = self.operate(syntax.operator, self.evaluate(syntax.target), self.evaluate(syntax.value))
        self._opaque(statement)
        if isinstance(syntax.target, s.Name):
            self._bind(syntax.target.id, value)

    def _opaque(self, statement: s.Statement) -> None:
        """A statement whose effect only running it would show. Scripts inside it are still read."""
        reached = [statement]
        if isinstance(statement.syntax, s.For) or getattr(statement.syntax, "keyword", "") == "while":
            # What a loop does at its end has happened before its start, too.
            reached = list(effects.within(reached, lambda item: not effects.is_definition(item)))
        self._hand_out(self._handed_out_by([item for item in reached if not self._is_script(item)]))
        for name in [name for item in reached for name in effects.rebound(item)]:
            if reached == [statement] or not isinstance(self.scope.find(name), Namespace):
                self._bind(name, _RUN_TIME_VALUE)
        for suite in filter(None, (statement.body, statement.orelse)):
            before, mark = dict(self._imported(suite)), self.scope.mark()
            self.read(suite)
            for name, value in self.scope.restore(mark).items():
                # `except ImportError: T = None` does not undo an import.
                value = before.get(name, value) if getattr(statement.syntax, "keyword", "") == "except" else value
                self.scope.bind(name, value if isinstance(value, Namespace | Builtin) else _RUN_TIME_VALUE)

    def _imported(self, suite: Sequence[s.Statement]) -> Iterable[tuple[str, Any]]:
        names = [name for statement in suite for name in effects.rebound(statement)]
        return [(name, value) for name in names if isinstance(value := self.scope.find(name), Namespace | Builtin)]

    def _import(self, statement: s.Statement) -> None:
        module = statement.syntax.module
        steps = module.split(".") if module else []
        if not statement.syntax.names:
            source = _imported_value(steps)
            if not isinstance(source, Namespace) and steps[0] not in (*_LIBRARIES, "typing"):
                self.forget(list(self.scope.names))
            for name, value in getattr(source, "members", {}).items():
                self._bind(name, value)
        for item in statement.syntax.names:
            path = effects.dotted(item.value) if isinstance(item, s.Alias) else effects.dotted(item)[:1]
            name = name_of(item.target) if isinstance(item, s.Alias) else path[0]
            self._bind(name, _imported_value([*steps, *path]))
            if [*steps, *path][0] in _LIBRARIES:
                self._libraries.add(name)

    rules = {
        **dict.fromkeys((s.Def, s.Class), _definition),
        **dict.fromkeys((s.Clause, s.For, s.ExpressionStatement, s.Return, s.Assert, s.KeywordStatement), _opaque),
        s.Assign: _assign,
        s.Augmented: _augment,
        s.Import: _import,
    }


def _imported_value(path: list[str]) -> Any:
    value: Any = MODULES
    for step in path:
        value = (value.members.get(step) or value.find(step)) if isinstance(value, Namespace) else None
    return _RUN_TIME_VALUE if value is None else value
