"""Reading statements: what the readers of both languages, and of the Python around them, have in common."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, Mistake, NeedsRunning, ScriptError, Span
from tvmscript.grammar import syntax as s
from tvmscript.grammar.blame import blamed
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.grammar.parser import locate
from tvmscript.grammar.values import FAILED, AlreadyReported, Builtin, Namespace, Scope
from tvmscript.ops.values import as_type
from tvmscript.releases import steps_between
from tvmscript.releases.dating import date

_MAX_DIAGNOSTICS = 50
_MAX_MACRO_DEPTH = 200
_NO_SCRIPTS = ("jit", "meta_class")
_STATEMENTS = {
    s.For: "a `for` loop",
    s.Assert: "`assert`",
    s.Return: "`return`",
    s.Import: "`import`",
    s.Class: "a class",
    s.Def: "a function",
    s.Augmented: "this assignment",
}
_IN_RELAX = {
    s.For: "put the loop in a PrimFunc and call that with R.call_tir, or use recursion",
    s.Assert: "use R.assert_op",
}


class TooManyErrors(Exception):
    pass


class _BrokenSignature(AlreadyReported):
    """The mistakes in a signature have been recorded. `reader` can still look for others in the body."""

    def __init__(self, reader: Reader, statement: s.Statement) -> None:
        self.reader = reader
        self.statement = statement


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
        self._end = definition.extent.end
        self.hygienic = hygienic

    def expand(self, reader: Reader, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        reader.reading.spend(0 if reader.reading.live else 20 + (self._end - self.definition.span.end) // 2)
        if len(reader.macro_calls) >= _MAX_MACRO_DEPTH:
            raise Mistake(f"macros call one another over the limit of {_MAX_MACRO_DEPTH} deep")
        reader.expansions[self] = reader.expansions.get(self, 0) + 1
        saved = reader.scope, reader.span, reader.macro_result
        reader.scope, reader.macro_result = Scope(self.outer if self.hygienic else reader.scope.find), []
        try:
            reader.scope.names.update(reader.bind_arguments(self.definition.syntax.parameters, args, keywords))
            reader.macro_calls.append((self, saved[1], reader.expansions[self] - 1))
            try:
                if not reader.read(self.definition.body):
                    raise AlreadyReported
            finally:
                reader.macro_calls.pop()
            return reader.macro_result[0] if reader.macro_result else None
        finally:
            reader.scope, reader.span, reader.macro_result = saved


class Reader(Evaluator):
    """Reads statements by the methods in `rules`. A mistake is recorded, and reading goes on with the next one."""

    rules: ClassVar[dict[type, Callable[[Any, s.Statement], None]]]
    params: dict[Any, int]
    """Each parameter of the function, with its position."""
    span: Span | None = None
    macro_result: list[Any] | None = None
    _body_ahead: Sequence[s.Statement] = ()
    _assigned_ahead: dict[str, s.Call] | None = None

    @cached_property
    def macro_calls(self) -> list[tuple[Macro, Span | None, int]]:
        """The macros being expanded, each with the place of its call and the number of its earlier calls."""
        return []

    @cached_property
    def expansions(self) -> dict[Macro, int]:
        return {}

    @property
    def block_suffix(self) -> str:
        """What tells the blocks of a macro's second call from those of its first."""
        earlier = self.macro_calls[-1][2] if self.macro_calls else 0
        return f"_{earlier}" if earlier else ""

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
            except OverflowError:
                self.report(Mistake("a number in this statement is too large for its type"), statement)
                clean = False
            if self.macro_result:
                break
            if self.macro_result is None:
                self.names_read.clear()
        return clean

    def report(self, failure: Exception, statement: s.Statement) -> None:
        """Record a mistake in `statement`, and keep the names that it binds from causing more."""
        if isinstance(failure, Mistake):
            self._record_mistake(failure, statement)
        for name in bound_names(statement.syntax):
            self.scope.bind(name, FAILED)
        if isinstance(failure, _BrokenSignature) and failure.statement is statement:
            failure.reader.read(statement.body)
        is_branch = self.in_function and getattr(statement.syntax, "keyword", None) in ("if", "elif", "while")
        if is_branch and isinstance(failure, Mistake) and failure.trail[-1:] == [statement.syntax.value]:
            self.read([*statement.body, *statement.orelse])

    def _record_mistake(self, mistake: Mistake, statement: s.Statement) -> None:
        syntax = statement.syntax
        likeliest = getattr(syntax, "iterable", None) or getattr(syntax, "annotation", None)
        place = locate(statement.span, mistake.trail[::-1] or [likeliest] * bool(likeliest), syntax)
        calls = [
            (f"in this call of `{macro.definition.syntax.name}`", span)
            for macro, span, _ in dict.fromkeys([*self.macro_calls[-1:], *self.macro_calls[:1]])
            if span
        ]
        related = (*mistake.related, *calls)
        if " has no parameter " in mistake.message or " has no member " in mistake.message:
            mistake.hint = self._older_spelling(statement) or mistake.hint
        self.record(
            Diagnostic(mistake.message, place, mistake.hint, "error", related, isinstance(mistake, NeedsRunning))
        )

    def _older_spelling(self, statement: s.Statement) -> str | None:
        with suppress(ScriptError):
            last, read_as = date([statement.span], self.reading.parser), self.reading.release
            if steps_between(last, read_as) > 0:
                return (
                    f"this is the spelling of TVM {last.name} and earlier, but the text is read as {read_as.name}; "
                    "`tvmscript upgrade` rewrites it"
                )
        return None

    def record(self, *diagnostics: Diagnostic) -> None:
        recorded = self.reading.diagnostics
        known = [diagnostic[:2] for diagnostic in recorded]
        recorded += [diagnostic for diagnostic in diagnostics if diagnostic[:2] not in known]
        if len(recorded) >= _MAX_DIAGNOSTICS or self.reading.is_exhausted:
            raise TooManyErrors

    def decoration(self, statement: s.Statement) -> Decoration | None:
        """The script decorator of a `def` or `class`, if it has one."""
        for decorator in statement.decorators:
            syntax = decorator.syntax.value
            if not self.marker(decorator.syntax):
                self._refuse_misspelling(decorator)
            else:
                try:
                    return self.evaluate(syntax if isinstance(syntax, s.Call) else s.Call(syntax, []))  # type: ignore[no-any-return]
                except Mistake as mistake:
                    self.report(mistake, decorator)
                    raise AlreadyReported from None
        return None

    def _refuse_misspelling(self, decorator: s.Statement) -> None:
        """`@T.primfunc` must not pass for some other library's decorator."""
        syntax = decorator.syntax.value
        syntax = syntax.function if isinstance(syntax, s.Call) else syntax
        if isinstance(syntax, s.Attribute) and isinstance(syntax.value, s.Name):
            owner = self.scope.find(syntax.value.id)
            if isinstance(owner, Namespace) and owner.name in ("T", "R", "I") and syntax.name not in _NO_SCRIPTS:
                try:
                    self.evaluate(syntax)
                except Mistake as mistake:
                    self.report(mistake, decorator)
                    raise AlreadyReported from None

    def hint_for_undefined(self, name: str) -> str | None:
        text, end = (self.span.source.text, self.span.start) if self.span else ("", 0)
        start = text.rfind("\nclass ", 0, end)
        header = re.compile(r"\s*class\s+(\w+)").match(text, max(start, 0))
        if header and isinstance(module := self.scope.find(header[1]), Namespace):
            if name == "cls":
                return f"begin the function with `cls = {header[1]}`"
            if name in module.names():
                return f"a function of the module is called as `{header[1]}.{name}`"
        if self._body_ahead:
            return f'for a symbolic size, write "{name}" in quotes, or define `{name} = TypeVar("{name}")`'
        for prefix in ("R", "T") if self.integer is ir.INT64 else ("T",):
            namespace = self.scope.find(prefix)
            if len(name) > 2 and isinstance(namespace, Namespace) and name in namespace.names():
                return f"did you mean `{prefix}.{name}`?"
        return super().hint_for_undefined(name)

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
            params = self._read_parameters(statement, make)
            try:
                result = as_type(self.evaluate(header.returns)) if header.returns else default_result
            except Mistake as mistake:
                self._record_mistake(blamed(mistake, header.returns), statement)
                params += (None,)
        finally:
            self._body_ahead, self._assigned_ahead = (), {}
        self.params = dict(zip(params, range(len(params))))
        if None in self.params:
            raise _BrokenSignature(self, statement)
        return params, result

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

    def _read_parameters(self, statement: s.Statement, make: Callable[[str, Any], Any]) -> tuple[Any, ...]:
        """A parameter with a mistake is None. Scalars and shapes are read first, since any type may mention them."""
        header = statement.syntax
        self.in_function = True
        for size in header.type_parameters:
            self._new_size(size.name, ir.INT64)
        made: dict[str, Any] = {}
        for parameter in sorted(header.parameters, key=_may_mention_others):
            name, value = parameter.name, None
            try:
                self._check_parameter(parameter, name in made)
                try:
                    value = make(name, self.evaluate(parameter.annotation))
                except Mistake as mistake:
                    raise blamed(mistake, parameter.annotation) from None
            except Mistake as mistake:
                self._record_mistake(blamed(mistake, parameter), statement)
            except AlreadyReported:
                pass
            made[name] = value
            self.scope.bind(name, FAILED if value is None else value)
        return tuple([made[parameter.name] for parameter in header.parameters])

    def _check_parameter(self, parameter: s.Parameter, is_repeated: bool) -> None:
        name = parameter.name
        if parameter.stars:
            raise Mistake(f"the parameters of {self.language} are plain names, without `{parameter.stars}`")
        if parameter.annotation is None and name in ("self", "cls"):
            raise Mistake(
                f"a function of a module takes no `{name}`", "remove it, and call the others as `Module.name`"
            )
        if parameter.annotation is None:
            example = "R.Tensor" if self.integer is ir.INT64 else "T.Buffer"
            raise Mistake(f"the parameter `{name}` needs a type", f'such as `{name}: {example}((4,), "float32")`')
        if parameter.default:
            raise Mistake(f"the parameter `{name}` cannot have a default")
        if is_repeated:
            raise Mistake(f"there are two parameters called `{name}`")

    def _refuse(self, statement: s.Statement) -> None:
        syntax = statement.syntax
        if isinstance(syntax, s.Broken):
            self.record(*syntax.error.diagnostics)
            raise AlreadyReported
        if getattr(syntax, "keyword", None) not in ("pass", "global", "nonlocal"):
            what = _STATEMENTS.get(syntax.__class__) or f"`{getattr(syntax, 'keyword', 'this')}`"
            hint = _IN_RELAX.get(syntax.__class__) if self.integer is ir.INT64 else None
            raise blamed(Mistake(f"{what} cannot be used inside {self.language or 'a module'}", hint), syntax)


def _may_mention_others(parameter: s.Parameter) -> bool:
    ty = parameter.annotation
    return isinstance(ty, s.Call) and not all(getattr(argument, "name", "") == "ndim" for argument in ty.arguments)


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
    if isinstance(syntax, s.Broken):
        return syntax.names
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
