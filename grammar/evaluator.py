"""Evaluating the expressions of a script, without running any of its text as Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, NeedsRunning, counted, did_you_mean
from tvmscript.grammar import python_values
from tvmscript.grammar import syntax as s
from tvmscript.grammar.blame import blame_argument, blame_index, blamed, misuse
from tvmscript.grammar.members import has_member, member_of
from tvmscript.grammar.reading import CONTAINERS
from tvmscript.grammar.reading import Reading as Reading
from tvmscript.grammar.values import FAILED, MISSING, Builtin, Namespace, Scope, SizeName, Unavailable, name_variable
from tvmscript.nodes import arithmetic
from tvmscript.nodes.arithmetic import BY_SYMBOL, describe, index_arithmetic
from tvmscript.nodes.indexing import Slices, subscript
from tvmscript.ops import Operator, find_operator
from tvmscript.ops.relations import call_result, dims_of
from tvmscript.ops.values import as_int, as_text, as_value

_PYTHON_FAILURES = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)
_REMEMBERED = frozenset({ir.IntImm, ir.FloatImm, ir.Constant, ir.ShapeExpr, ir.TensorType, ir.TupleType, ir.ShapeType})
_TENSOR_OPERATORS = {
    **{"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "floor_divide", "%": "mod", "**": "power"},
    **{"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "@": "matmul"},
}
_TENSOR_FUNCTIONS = {
    **{"==": "equal", "!=": "not_equal", "and": "logical_and", "or": "logical_or"},
    **{"&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor", "<<": "left_shift", ">>": "right_shift"},
}


class Closure:
    """A lambda with the names that it can see."""

    description = "a lambda"

    def __init__(self, syntax: s.Lambda, scope: Scope) -> None:
        self.syntax = syntax
        self.outer = Scope(scope.outer, dict(scope.names))


class Evaluator:
    """Turns syntax into Python values and IR. `integer` is the type of an integer literal that stands alone.

    `sizes` are the symbolic sizes that a signature, a TypeVar or a quoted extent made; `declarations` come from the
    likes of `T.int64()`.
    """

    language = ""
    integer = ir.INT32
    in_function = False

    def __init__(self, reading: Reading, outer: Callable[[str], Any]) -> None:
        self.reading = reading
        self.scope = self.function_scope = Scope(outer)
        self.sizes: set[ir.Var] = set()
        self.declarations: set[ir.Var] = set()
        self.effects = 0
        self.names_read: list[str] = []
        self._size_type: ir.PrimType | None = None

    def evaluate(self, syntax: Any) -> Any:
        try:
            return _RULES[syntax.__class__](self, syntax)
        except Mistake as mistake:
            blamed(mistake, syntax)
            raise

    def evaluate_all(self, items: Sequence[Any]) -> list[Any]:
        values: list[Any] = []
        for item in items:
            cls = item.__class__
            if cls is s.Name and (value := self.scope.names.get(item.id)).__class__ in _PLAIN:
                self.names_read.append(item.id)
                values.append(value)
            elif cls is s.Starred:
                values += self.items_of(self.evaluate(item.value))
            else:
                values.append(self.evaluate(item))
        return values

    def quoted(self, text: str, size_type: ir.PrimType) -> Any:
        """An extent written as a string, in which an unknown name is a new symbolic size."""
        if text.isidentifier() and not isinstance(self.scope.find(text), ir.Expr):
            # A Python variable that happens to have this name is not what the quotes mean.
            self.scope.bind(text, self._new_size(text, size_type))
        outer, self._size_type = self._size_type, size_type
        try:
            return self.evaluate(self.reading.parser.expression(text))
        finally:
            self._size_type = outer

    def items_of(self, value: Any) -> Sequence[Any]:
        """What a loop over `value`, or unpacking it, gives."""
        if isinstance(value, ir.Expr) and isinstance(value.ty, ir.TupleType):
            value = [self.index(value, position) for position in range(len(value.ty.fields))]
        elif isinstance(value, ir.Expr) and isinstance(value.ty, ir.ShapeType) and value.ty.values is not None:
            value = value.ty.values
        elif isinstance(value, dict):
            value = list(value)
        elif self.reading.live and isinstance(value, Iterable) and not isinstance(value, ir.Node):
            value = self.reading.live.call(self, list, [value], {})
        if not isinstance(value, python_values.SEQUENCES):
            raise Mistake(f"{describe(value)} cannot be unpacked or looped over")
        self.reading.spend(0 if self.reading.live else len(value))
        return value

    def unpack(self, target: s.Syntax, value: Any) -> Iterator[tuple[Any, Any]]:
        """Pairs each single target in `target` with its part of `value`."""
        if not isinstance(target, s.Display):
            yield target, value
            return
        items = list(self.items_of(value))
        for position, part in enumerate(target.items):
            if isinstance(part, s.Starred) and (spare := len(items) - len(target.items) + 1) >= 0:
                items[position : position + spare] = [items[position : position + spare]]
        if len(items) != len(target.items):
            names, values = counted(len(target.items), "name"), counted(len(items), "value")
            raise blamed(Mistake(f"{names} cannot take {values}"), target)
        for part, item in zip(target.items, items):
            yield from self.unpack(part.value if isinstance(part, s.Starred) else part, item)

    def bind_arguments(
        self, parameters: Sequence[s.Parameter], args: Sequence[Any], keywords: dict[str, Any]
    ) -> dict[str, Any]:
        """The values of the parameters of a lambda or a macro."""
        bound: dict[str, Any] = {}
        rest, keywords = list(args), dict(keywords)
        for parameter in parameters:
            if parameter.stars == "**":
                bound[parameter.name], keywords = keywords, {}
            elif parameter.stars and parameter.name:
                bound[parameter.name], rest = tuple(rest), []
            elif parameter.stars:
                continue
            elif rest or parameter.name in keywords:
                bound[parameter.name] = rest.pop(0) if rest else keywords.pop(parameter.name)
            elif parameter.default:
                bound[parameter.name] = self.evaluate(parameter.default)
            else:
                raise Mistake(f"this call needs a value for `{parameter.name}`", _listing(parameters))
        if rest or keywords:
            problem = f"no parameter takes `{next(iter(keywords))}`" if keywords else "this call has too many arguments"
            raise Mistake(problem, _listing(parameters))
        return bound

    def call(self, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if function.__class__ is Builtin:
            if function.language and function.language != self.language:
                raise Mistake(f"{function.name} can only be used inside {function.language}")
            self.effects += not function.pure
            try:
                return function.function(self, *args, **keywords)
            except Mistake:
                raise
            except _PYTHON_FAILURES as failure:
                raise misuse(function, args, keywords, failure) from None
        if isinstance(function, Closure):
            self.reading.spend(100)
            outer, self.scope = self.scope, Scope(function.outer.find)
            try:
                self.scope.names.update(self.bind_arguments(function.syntax.parameters, args, keywords))
                return self.evaluate(function.syntax.body)
            finally:
                self.scope = outer
        self.effects += 1
        if isinstance(function, ir.Buffer):
            raise Mistake("a buffer cannot be called", f"index it with square brackets: `{function.name}[...]`")
        if isinstance(function, ir.Expr) and not keywords:
            return self.call_function(function, args)
        if hasattr(type(function), "is_macro"):
            return function.expand(self, args, keywords)
        if self.reading.live and callable(function):
            return self.reading.live.call(self, function, args, keywords)
        raise Mistake(f"{describe(function)} cannot be called{' with keywords' * isinstance(function, ir.Expr)}")

    def call_function(self, function: ir.Expr, args: Sequence[Any]) -> ir.Expr:
        operands = tuple([as_value(arg) for arg in args])
        return ir.Call(function, operands, None, (), call_result(function.ty, operands))

    def call_operator(self, operator: Operator | None, args: Sequence[Any], keywords: dict[str, Any]) -> ir.Call:
        assert operator is not None
        if self.integer is ir.INT32 and self.in_function:
            hint = "a PrimFunc computes with scalars: use Python's operators and the members of T"
            raise Mistake(f"R.{operator.name} is a Relax operator, and cannot be used inside {self.language}", hint)
        return operator.call(args, keywords, self.reading.known_types)

    def operate(self, symbol: str, a: Any, b: Any) -> Any:
        if not (isinstance(a, ir.Expr | Slices) or isinstance(b, ir.Expr | Slices)) or symbol in ("is", "is not"):
            return self._operate_on_plain(symbol, a, b)
        if symbol in _TENSOR_OPERATORS and (_is_tensor(a) or _is_tensor(b)):
            return self.call_operator(find_operator(_TENSOR_OPERATORS[symbol]), (a, b), {})
        if symbol in _TENSOR_FUNCTIONS and (_is_tensor(a) or _is_tensor(b)):
            raise Mistake(f"`{symbol}` is not defined for tensors", f"write R.{_TENSOR_FUNCTIONS[symbol]}(a, b)")
        if symbol == "+" and (hasattr(a, "offset_by") or hasattr(b, "offset_by")):
            return a.offset_by(b) if hasattr(a, "offset_by") else b.offset_by(a)
        if symbol in BY_SYMBOL:
            return arithmetic.operate(symbol, a, b)
        if symbol == "@" and hasattr(b, "along"):
            return b.along(a)
        hint = "write T.pow(a, b)" if symbol == "**" else None
        raise Mistake(f"`{symbol}` is not defined for scalar expressions", hint)

    def _operate_on_plain(self, symbol: str, a: Any, b: Any) -> Any:
        reading = self.reading
        if reading.live and symbol == "%" and isinstance(a, str):
            return reading.live.call(self, a.__mod__, [b], {})
        result = python_values.operate(symbol, a, b)
        if not reading.live and not (isinstance(a, int | float) and isinstance(b, int | float)):
            reading.spend((reading.weight(result) if symbol in "+*" else reading.weight(a) + reading.weight(b)) - 1)
        return result

    def index(self, value: Any, index: Any) -> Any:
        if isinstance(value, ir.Expr) and isinstance(value.ty, ir.TupleType):
            position, count = as_int(index), len(value.ty.fields)
            if not -count <= position < count:
                raise Mistake(f"index {position} is out of range for a tuple of {count}")
            if isinstance(value, ir.Tuple) and self.integer is ir.INT32:
                return value.fields[position]
            return ir.TupleGetItem(value, position % count)
        if isinstance(value, ir.Expr) and isinstance(value.ty, ir.ShapeType) and dims_of(value.ty) is not None:
            value = value.ty.values
        if isinstance(value, Builtin) and value.subscript:
            return self.call(Builtin(value.name, value.subscript), [index], {})
        if value.__class__ is ir.Buffer:
            return subscript(value, index)
        if isinstance(value, ir.IRModule) and isinstance(index, str) and index in value:
            return value[index]
        if isinstance(value, ir.Node) or not hasattr(value, "__getitem__"):
            hint = "take a part of a tensor with R.strided_slice or R.take" if _is_tensor(value) else None
            raise Mistake(f"{describe(value)} cannot be indexed", hint)
        try:
            item = value[index.value if isinstance(index, ir.IntImm) and not isinstance(value, Slices) else index]
        except Mistake:
            raise
        except _PYTHON_FAILURES:
            raise Mistake(f"{describe(value)} has no item at {describe(index)}") from None
        return self.adopted(self.reading.live.take(item)) if self.reading.live else item

    def _name(self, syntax: s.Name) -> Any:
        name = syntax.id
        self.names_read.append(name)
        value = self.scope.names.get(name, MISSING)
        return value if value.__class__ in _PLAIN else self._unusual_name(name, value)

    def _unusual_name(self, name: str, value: Any) -> Any:
        if value is MISSING:
            value = self.adopted(self.scope.outer(name))
        is_hidden = isinstance(value, Builtin) and (self._size_type or self.declared_type(name))
        if value is MISSING or is_hidden or isinstance(value, Unavailable):
            if size_type := self.declared_type(name) or (value is not FAILED and self._size_type):
                value = self._new_size(name, size_type)
            elif isinstance(value, Unavailable):
                raise value.error(name)
            else:
                raise self.undefined(name)
        elif value.__class__ is ir.Var and value.ty.__class__ is ir.PrimType:
            name_variable(value, name)
        else:
            self.reading.charge(value)
        self.scope.names[name] = value
        return value

    def undefined(self, name: str) -> Mistake:
        if name in self.scope.ended:
            hint = "a name ends with the loop, branch or block that assigns it"
            return Mistake(f"`{name}` is not defined here", hint)
        if name in python_values.UNEVALUATED:
            return NeedsRunning(f"Python's `{name}` is not evaluated when text is read", "import the file instead")
        if name == "print":
            return Mistake("Python's `print` is no part of a script", "R.print prints when a Relax function runs")
        return Mistake(f"`{name}` is not defined", self.hint_for_undefined(name))

    def hint_for_undefined(self, name: str) -> str | None:
        return did_you_mean(name, list(self.scope.names)[-2000:])

    def adopted(self, value: Any) -> Any:
        """A value from outside the function, with the function's own size in the place of each `SizeName`."""
        if isinstance(value, TypeVar):
            value = ir.Var(SizeName(value.__name__), ir.INT64)
        if value.__class__ in (Namespace, Builtin):
            return value
        if value.__class__ is ir.Var and self.in_function and isinstance(value.name, SizeName):
            return self._new_size(str(value.name), value.ty)
        if value.__class__ in (tuple, list) and any(isinstance(item, TypeVar | ir.Node | tuple) for item in value):
            return value.__class__([self.adopted(item) for item in value])
        is_scalar = isinstance(value, ir.Expr) and value.ty.__class__ is ir.PrimType
        if not self.in_function or not (is_scalar or isinstance(value, ir.Type | ir.Buffer | ir.ShapeExpr)):
            return value
        shared = [var for var in ir.variables_in(value) if isinstance(var.name, SizeName)]
        return ir.substitute(value, {var: self._new_size(str(var.name), var.ty) for var in shared})

    def need_buffers(self) -> None:
        """Refuse to go on, in a language that has no buffers."""

    def declared_type(self, name: str) -> ir.Type | None:
        """While a signature is read, the type with which the body goes on to declare `name`."""
        return None

    def _new_size(self, name: str, ty: ir.Type) -> ir.Var:
        size = self.function_scope.names.get(name)
        if not isinstance(size, ir.Var) or size not in self.sizes:
            size = ir.Var(name, self.declared_type(name) or ty) if self.in_function else ir.Var(SizeName(name), ty)
            self.function_scope.names[name] = size
            self.sizes.add(size)
        return size

    def _attribute(self, syntax: s.Attribute) -> Any:
        value = self.evaluate(syntax.value)
        if value.__class__ is Namespace:
            return value.member(syntax.name)
        if isinstance(value, Builtin) and value.members:
            return value.members(syntax.name)
        is_foreign = not isinstance(value, ir.Node | Slices | Builtin)
        if self.reading.live and (is_foreign or (not has_member(value, syntax.name) and hasattr(value, syntax.name))):
            self.effects += 1
            if (found := self.reading.live.call(self, getattr, [value, syntax.name, MISSING], {})) is MISSING:
                raise Mistake(
                    f"{describe(value)} has no attribute `{syntax.name}`", did_you_mean(syntax.name, dir(value))
                )
            return self.adopted(found)
        return member_of(value, syntax.name)

    def _call(self, syntax: s.Call) -> Any:
        scope = self.scope
        result = scope.memo.get(syntax)
        if result is not None:
            return result
        effects, names_before = self.effects, len(self.names_read)
        function = self.evaluate(syntax.function)
        args, keywords = [], {}
        for argument in syntax.arguments:
            cls = argument.__class__
            if cls is s.Keyword:
                if argument.name in keywords:  # type: ignore[attr-defined]
                    raise blamed(Mistake("this keyword is given twice"), argument)
                keywords[argument.name] = self.evaluate(argument.value)  # type: ignore[attr-defined]
            elif keywords and cls is not s.Starred:
                raise blamed(Mistake("a positional argument cannot follow a keyword argument"), argument)
            elif cls is s.Literal or cls is s.String:
                args.append(argument.value)  # type: ignore[attr-defined]
            elif cls is not s.Starred:
                args.append(self.evaluate(argument))
            elif argument.stars == "*":  # type: ignore[attr-defined]
                args += self.evaluate_all([argument])
            else:
                keywords.update({as_text(k): v for k, v in self._dictionary(s.Dictionary([argument])).items()})
        try:
            result = self.call(function, args, keywords)
        except Mistake as mistake:
            blame_argument(mistake, syntax, args, keywords)
            raise
        if result.__class__ in _REMEMBERED and effects == self.effects:
            scope.memo[syntax] = result
            scope.watched.update(self.names_read[names_before:])
        return result

    def _subscript(self, syntax: s.Subscript) -> Any:
        base = syntax.value
        # Taking an item costs only as much as the item, however long the list.
        if base.__class__ is s.Name and (value := self.scope.names.get(base.id)).__class__ in _INDEXED:
            self.names_read.append(base.id)
        else:
            value = self.evaluate(base)
        items = self.evaluate_all(syntax.items)
        index = tuple(items) if syntax.is_tuple else items[0]
        try:
            if value.__class__ is ir.Buffer:
                return subscript(value, index)
            item = self.index(value, index)
            self.reading.charge(item)
            return item
        except Mistake as mistake:
            blame_index(mistake, syntax, items)
            raise

    def _slice(self, syntax: s.Slice) -> slice:
        return slice(*[part and self.evaluate(part) for part in (syntax.start, syntax.stop, syntax.step)])

    def _display(self, syntax: s.Display) -> Any:
        items = self.evaluate_all(syntax.items)
        if syntax.bracket == "{" and all(isinstance(item, str | int) for item in items):
            return tuple(dict.fromkeys(items))
        return items if syntax.bracket == "[" else tuple(items)

    def _dictionary(self, syntax: s.Dictionary) -> dict[Any, Any]:
        entries = {}
        for entry in syntax.entries:
            if isinstance(entry, s.Entry):
                key = self.evaluate(entry.key)
                if not isinstance(key, str | int | ir.Node):
                    raise Mistake(f"{describe(key)} cannot be the key of a dict")
                entries[key] = self.evaluate(entry.value)
            elif isinstance(more := self.evaluate(entry.value), dict):  # type: ignore[attr-defined]
                entries.update(more)
            else:
                raise Mistake(f"`**` needs a dict, got {describe(more)}")
        return entries

    def _unary(self, syntax: s.Unary) -> Any:
        return self.apply_unary(syntax.operator, self.evaluate(syntax.operand))

    def apply_unary(self, symbol: str, value: Any) -> Any:
        if symbol == "-" and _is_tensor(value):
            return self.call_operator(find_operator("negative"), (value,), {})
        if isinstance(value, ir.Expr | Slices) and symbol in _UNARY:
            return _UNARY[symbol](arithmetic.as_scalar(value))
        if symbol == "not":
            return not value
        if symbol not in _UNARY or not isinstance(value, int if symbol == "~" else int | float):
            raise Mistake(f"`{symbol}` cannot be applied to {describe(value)}")
        return -value if symbol == "-" else ~int(value) if symbol == "~" else value

    def _binary(self, syntax: s.Binary) -> Any:
        symbol, left = syntax.operator, self.evaluate(syntax.left)
        if symbol not in ("and", "or") or isinstance(left, ir.Expr | Slices):
            operand = syntax.right
            right = operand.value if operand.__class__ is s.Literal else self.evaluate(operand)
            return index_arithmetic(symbol, left, right) or self.operate(symbol, left, right)
        is_decided = bool(left) != (symbol == "and")
        try:
            right = None if is_decided and not isinstance(left, bool) else self.evaluate(syntax.right)
        except Mistake:
            if not is_decided:
                raise
            return left
        if isinstance(left, bool) and isinstance(right, ir.Expr):
            return self.operate(symbol, left, right)
        return left if is_decided else right

    def _comparisons(self, syntax: s.Comparisons) -> Any:
        values = self.evaluate_all(syntax.operands)
        self.reading.charge(values[1:-1])
        result: Any = True
        for symbol, a, b in zip(syntax.operators, values, values[1:]):
            step = self.operate(symbol, a, b)
            result = self.operate("and", result, step) if isinstance(result, ir.Expr) else result and step
        return result

    def _conditional(self, syntax: s.Conditional) -> Any:
        condition = self.evaluate(syntax.condition)
        if not isinstance(condition, ir.Expr | Slices):
            return self.evaluate(syntax.value if condition else syntax.otherwise)
        return arithmetic.if_then_else(
            condition, self.evaluate(syntax.value), self.evaluate(syntax.otherwise), self.integer
        )

    def _lambda(self, syntax: s.Lambda) -> Closure:
        self.reading.spend(len(self.scope.names) // 20)
        return Closure(syntax, self.scope)

    def _comprehension(self, syntax: s.Comprehension) -> Any:
        results: list[Any] = []
        element = s.Dictionary([syntax.element]) if isinstance(syntax.element, s.Entry) else syntax.element

        def run(clauses: list[s.ForClause]) -> None:
            if not clauses:
                results.append(self.evaluate(element))
                return
            for item in self.items_of(self.evaluate(clauses[0].iterable)):
                for target, value in self.unpack(clauses[0].target, item):
                    self.scope.bind(name_of(target), value)
                if all([self.evaluate(condition) for condition in clauses[0].conditions]):  # noqa: C419
                    run(clauses[1:])

        mark = self.scope.mark()
        try:
            run(syntax.clauses)
        finally:
            self.scope.restore(mark)
        return (
            results if element is syntax.element else {key: value for entry in results for key, value in entry.items()}
        )

    def _format_string(self, syntax: s.FormatString) -> str:
        from tvmscript.grammar.format_strings import formatted

        def value_of(field: str) -> Any:
            value = self.evaluate(self.reading.parser.expression(field))
            is_foreign = self.reading.live and not isinstance(value, ir.Node | str | int | float | None)
            return str(value) if is_foreign else value

        return "".join([formatted(part, value_of) if is_format else part for is_format, part in syntax.parts])

    def _unsupported(self, syntax: s.Syntax) -> None:
        what = {s.Starred: "`*`", s.Alias: "`as`"}.get(syntax.__class__) or getattr(syntax, "what", "this")
        raise Mistake(f"{what} cannot be used here in a script")


def name_of(target: s.Syntax) -> str:
    if not isinstance(target, s.Name):
        raise blamed(Mistake("only a name can be assigned to here"), target)
    return target.id


def _listing(parameters: Sequence[s.Parameter]) -> str:
    return f"the parameters are: {', '.join(parameter.stars + parameter.name for parameter in parameters) or 'none'}"


def _is_tensor(value: Any) -> bool:
    return isinstance(getattr(value, "ty", None), ir.TensorType | ir.DTensorType)


def _literal(evaluator: Evaluator, syntax: s.Literal | s.String) -> Any:
    return syntax.value


_PLAIN = frozenset({ir.Var, ir.DataflowVar, ir.Buffer, Namespace, Builtin, int, float})
"""Values that a name yields without more ado."""
_INDEXED = frozenset({ir.Buffer, *CONTAINERS})
_UNARY: dict[str, Callable[[ir.Expr], ir.Expr]] = {
    "-": arithmetic.negate,
    "+": lambda value: value,
    "~": arithmetic.invert,
    "not": lambda value: ir.Not(arithmetic.as_condition(value)),
}
_RULES: dict[type, Callable[[Evaluator, Any], Any]] = {
    s.Name: Evaluator._name,
    s.Literal: _literal,
    s.String: _literal,
    s.FormatString: Evaluator._format_string,
    s.Attribute: Evaluator._attribute,
    s.Call: Evaluator._call,
    s.Subscript: Evaluator._subscript,
    s.Slice: Evaluator._slice,
    s.Display: Evaluator._display,
    s.Dictionary: Evaluator._dictionary,
    s.Unary: Evaluator._unary,
    s.Binary: Evaluator._binary,
    s.Comparisons: Evaluator._comparisons,
    s.Conditional: Evaluator._conditional,
    s.Lambda: Evaluator._lambda,
    s.Comprehension: Evaluator._comprehension,
    **dict.fromkeys((s.Starred, s.Alias, s.Unsupported), Evaluator._unsupported),
}
