"""Reading statements: what the readers of both languages, and of the Python around them, have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, Mistake, Span
from tvmscript.grammar import syntax as s
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.grammar.parser import locate
from tvmscript.grammar.values import FAILED, AlreadyReported, Builtin, Scope
from tvmscript.ops.values import as_type

_MAX_DIAGNOSTICS = 50


class TooManyErrors(Exception):
    pass


class Decoration:
    """A decorator that marks a script, with its options. `kind` is its name in its namespace."""

    def __init__(self, kind: str, **options: Any) -> None:
        self.kind = kind
        self.options = options


class Macro:
    """A function whose statements are read anew at each call. A hygienic one sees the names around its definition."""

    description = "a macro"
    is_macro = True

    def __init__(self, definition: s.Statement, outer: Callable[[str], Any], hygienic: bool = True) -> None:
        self.definition = definition
        self.outer = outer
        self.hygienic = hygienic

    def expand(self, reader: Reader, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        reader.reading.spend(200)
        saved = reader.scope, reader.span, reader.macro_result
        reader.scope, reader.macro_result = Scope(self.outer if self.hygienic else reader.scope.find), []
        try:
            reader.scope.names.update(reader.bind_arguments(self.definition.syntax.parameters, args, keywords))
            if not reader.read(self.definition.body):
                raise AlreadyReported
            return reader.macro_result[0] if reader.macro_result else None
        finally:
            reader.scope, reader.span, reader.macro_result = saved


class Reader(Evaluator):
    """Reads statements by the methods in `rules`. A mistake is recorded, and reading goes on with the next statement."""

    rules: ClassVar[dict[type, Callable[[Any, s.Statement], None]]]
    span: Span | None = None
    macro_result: list[Any] | None = None
    _body_ahead: Sequence[s.Statement] = ()
    _assigned_ahead: dict[str, s.Call] | None = None

    def read(self, statements: Sequence[s.Statement]) -> bool:
        """Whether all of `statements` were read without a mistake."""
        clean = True
        for statement in statements:
            self.span = statement.span
            try:
                self.rules.get(statement.syntax.__class__, Reader._refuse)(self, statement)
            except (Mistake, AlreadyReported) as failure:
                self.report(failure, statement)
                clean = False
            if self.macro_result:
                break
            if self.macro_result is None:
                self.names_read.clear()
        return clean

    def report(self, failure: Exception, statement: s.Statement) -> None:
        """Record a mistake in `statement`, and keep the names that it binds from causing more."""
        if isinstance(failure, Mistake):
            place = locate(statement.span, vars(failure).get("trail", [])[::-1], statement.syntax)
            self.record(Diagnostic(failure.message, place, failure.hint, related=failure.related))
        for name in bound_names(statement.syntax):
            self.scope.bind(name, FAILED)

    def record(self, *diagnostics: Diagnostic) -> None:
        recorded = self.reading.diagnostics
        recorded += [diagnostic for diagnostic in diagnostics if diagnostic not in recorded]
        if len(recorded) >= _MAX_DIAGNOSTICS or self.reading.is_exhausted:
            raise TooManyErrors

    def decoration(self, statement: s.Statement) -> Decoration | None:
        """The script decorator of a `def` or `class`, if it has one."""
        for decorator in statement.decorators:
            syntax = decorator.syntax.value
            if self.marker(decorator.syntax):
                try:
                    return self.evaluate(syntax if isinstance(syntax, s.Call) else s.Call(syntax, []))  # type: ignore[no-any-return]
                except Mistake as mistake:
                    self.report(mistake, decorator)
                    raise AlreadyReported from None
        return None

    def marker(self, decorator: s.Decorator) -> Builtin | None:
        """The member of a namespace that a decorator names, if it is one that marks a script."""
        syntax = decorator.value.function if isinstance(decorator.value, s.Call) else decorator.value
        with suppress(Mistake, AlreadyReported):
            if isinstance(marker := self.evaluate(syntax), Builtin) and hasattr(marker, "marks_script"):
                return marker
        return None

    def define_macro(self, statement: s.Statement, decoration: Decoration | None) -> None:
        if decoration is None or decoration.kind != "macro":
            raise Mistake("this function needs a decorator that can be used here, such as `@T.inline`")
        self.scope.bind(statement.syntax.name, Macro(statement, self.scope.find, **decoration.options))

    def read_signature(
        self, statement: s.Statement, make: Callable[[str, Any], Any], default_result: ir.Type
    ) -> tuple[tuple[Any, ...], ir.Type]:
        """The parameters, each bound to `make(name, annotation)`, and the type of the result."""
        header = statement.syntax
        self.span, self._body_ahead = statement.span, statement.body
        try:
            params = self.read_parameters(header, make)
            return params, as_type(self.evaluate(header.returns)) if header.returns else default_result
        finally:
            self._body_ahead, self._assigned_ahead = (), {}

    def declared_type(self, name: str) -> ir.Type | None:
        if self._assigned_ahead is None:
            self._assigned_ahead = _possible_declarations(self._body_ahead)
        call = self._assigned_ahead.pop(name, None)
        if call is None:
            return None
        with suppress(Mistake, AlreadyReported):
            function = self.evaluate(call.function)
            var = self.evaluate(call) if isinstance(function, Builtin) and function.pure else None
            if isinstance(var, ir.Var) and var in self.declarations:
                self._assigned_ahead[name] = call
                return var.ty  # type: ignore[no-any-return]
        return None

    def read_parameters(self, header: s.Def, make: Callable[[str, Any], Any]) -> tuple[Any, ...]:
        """Bind the parameters to `make(name, annotation)`. Scalars go first, since any shape may mention them."""
        self.in_function = True
        for size in header.type_parameters:
            self._new_size(size.name, ir.INT64)
        made = {}
        for parameter in sorted(header.parameters, key=lambda parameter: parameter.annotation.__class__ is s.Call):
            try:
                if parameter.annotation is None or parameter.stars or parameter.default:
                    raise Mistake(f"the parameter `{parameter.name or parameter.stars}` needs a type, and no default")
                if parameter.name in made:
                    raise Mistake(f"there are two parameters called `{parameter.name}`")
                made[parameter.name] = make(parameter.name, self.evaluate(parameter.annotation))
            except Mistake as mistake:
                vars(mistake).setdefault("trail", [parameter.annotation] * bool(parameter.annotation)).append(parameter)
                raise
            self.scope.bind(parameter.name, made[parameter.name])
        return tuple([made[parameter.name] for parameter in header.parameters])

    def _refuse(self, statement: s.Statement) -> None:
        syntax = statement.syntax
        if isinstance(syntax, s.Broken):
            self.record(*syntax.error.diagnostics)
            raise AlreadyReported
        if getattr(syntax, "keyword", None) != "pass":
            raise Mistake(f"this statement cannot be used inside {self.language or 'a module'}")


def _possible_declarations(body: Sequence[s.Statement]) -> dict[str, s.Call]:
    """The first call like `T.int64()` or `T.var("int32")` that each name is assigned."""
    calls: dict[str, s.Call] = {}
    for statement in body:
        syntax = statement.syntax
        if syntax.__class__ is s.Assign and not syntax.annotation:
            targets, values = syntax.targets[0], syntax.value
            for target, value in zip(getattr(targets, "items", [targets]), getattr(values, "items", [values])):
                if isinstance(target, s.Name) and isinstance(value, s.Call) and isinstance(value.function, s.Attribute):
                    is_bare = all(isinstance(argument, s.Keyword) for argument in value.arguments)
                    if is_bare or value.function.name in ("var", "Var", "handle"):
                        calls.setdefault(target.id, value)
    return calls


def bound_names(syntax: s.Syntax) -> list[str]:
    """The names that a statement assigns to."""
    if isinstance(syntax, s.Def | s.Class):
        return [syntax.name]
    if isinstance(syntax, s.Name):
        return [syntax.id]
    if isinstance(syntax, s.Assign | s.Display):
        return [
            name
            for part in (syntax.targets if isinstance(syntax, s.Assign) else syntax.items)
            for name in bound_names(part)
        ]
    if isinstance(syntax, s.For | s.Augmented | s.Alias):
        return bound_names(syntax.target)
    if isinstance(syntax, s.Clause) and syntax.value:
        items = syntax.value.items if isinstance(syntax.value, s.Display) else [syntax.value]
        return [name for item in items if isinstance(item, s.Alias) for name in bound_names(item)]
    return bound_names(syntax.value) if isinstance(syntax, s.Starred) else []
