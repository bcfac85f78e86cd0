"""Calling a program's own Python functions from a script, and the values that pass between the two."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from types import BuiltinMethodType, ModuleType
from typing import Any

from tvmscript import nodes as ir
from tvmscript.decorators.sources import running_span
from tvmscript.errors import Mistake, ScriptError
from tvmscript.grammar.evaluator import Closure, Evaluator
from tvmscript.grammar.members import has_member, member_of
from tvmscript.grammar.reader import TooManyErrors
from tvmscript.grammar.tir import T
from tvmscript.grammar.values import AlreadyReported, Builtin, MetaValue, Namespace
from tvmscript.nodes.arithmetic import describe
from tvmscript.nodes.indexing import Slices

READER: ContextVar[Evaluator | None] = ContextVar("reader", default=None)
"""The reader of the script that called the helper which is running."""


class Lent:
    """Something of a script's, as Python code holds it."""

    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value = value


def _operator(symbol: str, reflected: bool = False) -> Callable[[Operand, Any], Any]:
    def method(self: Operand, other: Any) -> Any:
        a, b = (take(other), self._value) if reflected else (self._value, take(other))
        if symbol in ("==", "!=") and (b is None or isinstance(b, str)):
            return NotImplemented
        return self._lend(self._reader.operate(symbol, a, b))

    return method


class Operand(Lent):
    """An IR value in a helper, where it behaves as in a script. A bare node would not: its `==` is identity."""

    __slots__ = ("_reader",)

    def __init__(self, value: Any, reader: Evaluator) -> None:
        self._value = value
        self._reader = reader

    def _lend(self, value: Any) -> Any:
        return lend(value, self._reader)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __getattr__(self, name: str) -> Any:
        return self._lend((member_of if has_member(self._value, name) else getattr)(self._value, name))

    def __getitem__(self, index: Any) -> Any:
        return self._lend(self._reader.index(self._value, take(index)))

    def __setitem__(self, index: Any, value: Any) -> None:
        if not hasattr(self._reader, "store"):
            raise Mistake("only a PrimFunc can store to a buffer")
        self._reader.store(take(self[index]), take(value))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._lend(self._reader.call(self._value, take(args), take(keywords)))

    def __iter__(self) -> Iterator[Any]:
        return map(self._lend, self._reader.items_of(self._value))

    def __len__(self) -> int:
        return len(self._reader.items_of(self._value))

    def _number(self) -> Any:
        if not isinstance(self._value, ir.IntImm | ir.FloatImm):
            raise Mistake(
                f"Python needs to know {describe(self._value)}, which is computed only when the program runs",
                "choose between values with T.if_then_else, T.min or T.max",
            )
        return self._value.value

    def __bool__(self) -> bool:
        value = self._value
        if isinstance(value, ir.EQ | ir.NE):
            # Lists and dicts search with `==`, and a helper may ask whether an offset is plainly zero.
            return ir.same(value.a, value.b) == isinstance(value, ir.EQ)
        return not isinstance(value.ty, ir.PrimType) or bool(self._number())

    def __index__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __hash__(self) -> int:
        return hash(self._value)

    def __repr__(self) -> str:
        return repr(self._value)

    def __neg__(self) -> Any:
        return self._lend(self._reader.apply_unary("-", self._value))

    def __invert__(self) -> Any:
        return self._lend(self._reader.apply_unary("~", self._value))

    def __abs__(self) -> Any:
        return self._lend(self._reader.call(T.member("abs"), [self._value], {}))

    __array_ufunc__ = None


for _name, _symbol in {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"},
    **{"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"},
}.items():
    setattr(Operand, f"__{_name}__", _operator(_symbol))
    setattr(Operand, f"__r{_name}__", _operator(_symbol, reflected=True))
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    setattr(Operand, f"__{_name}__", _operator(_symbol))


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """`value` with its items converted; itself if none changes, so that a helper can still append to a list."""
    cls = type(value)
    if cls is slice:
        return slice(convert(value.start), convert(value.stop), convert(value.step))
    if cls not in (tuple, list, dict):
        return value
    old = [item for entry in value.items() for item in entry] if cls is dict else value
    new = [convert(item) for item in old]
    if all(a is b for a, b in zip(old, new)):
        return value
    return dict(zip(new[::2], new[1::2])) if cls is dict else cls(new)


def lend(value: Any, reader: Evaluator) -> Any:
    """A script's value as a helper gets it."""
    if type(value) is Operand or isinstance(value, ir.Function):
        return value
    if isinstance(value, ir.Expr | Slices):
        return Operand(value, reader)
    if isinstance(value, Builtin | Namespace | Closure):
        from tvmscript.decorators.members import Member

        return Member(value, reader.reading.release)
    return _converted(value, lambda item: lend(item, reader))


def take(value: Any) -> Any:
    """A program's value as a script gets it."""
    if issubclass(type(value), Lent):
        return value._value
    if isinstance(value, ModuleType):
        return vars(value).get("_namespace", value)
    if isinstance(value, MetaValue):
        return MetaValue(take(value.value))
    if isinstance(value, ir.Expr | ir.Type) and not isinstance(value, ir.Function) and READER.get():
        # A helper may have put what it was lent into nodes that it made by hand.
        return _without_operands(value, {})
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.dtype):
        return value.name if isinstance(value, numpy.dtype) else value.item()
    return _converted(value, take)


def _without_operands(value: Any, done: dict[ir.Node, ir.Node]) -> Any:
    if type(value) is Operand:
        return value._value
    if not isinstance(value, ir.Node):
        return _converted(value, lambda item: _without_operands(item, done))
    if value not in done:
        fields = [(name, getattr(value, name)) for name in value.given_fields]
        changes = {name: new for name, old in fields if (new := _without_operands(old, done)) is not old}
        done[value] = value.replace(**changes) if changes else value
    return done[value]


class Host:
    """The running program, as an evaluator uses it."""

    take = staticmethod(take)

    def call(self, reader: Evaluator, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        owner = function.__self__ if isinstance(function, BuiltinMethodType) else None
        if isinstance(owner, list | dict) or str(getattr(function, "__module__", "")).startswith("tvmscript."):
            given, named = args, keywords
        else:
            given, named = lend(list(args), reader), lend(keywords, reader)
        token = READER.set(reader)
        try:
            return take(function(*given, **named))
        except (AlreadyReported, TooManyErrors, RecursionError):
            raise
        except Exception as failure:
            raise _blame(function, failure) from None
        finally:
            READER.reset(token)
            for mine, theirs in zip([*args, *keywords.values()], [*given, *named.values()]):
                if mine is not theirs and type(mine) in (list, dict):
                    mine.__init__(take(theirs))


def _blame(function: Any, failure: Exception) -> Mistake:
    """A helper's exception as a mistake of the script that called it, with the place in the helper."""
    name = getattr(function, "__name__", "this call")
    if isinstance(failure, ScriptError):
        first = failure.diagnostics[0]
        mistake = Mistake(first.message, first.hint)
        mistake.related = (("in the script that this call defines", first.span),) if first.span else ()
        return mistake
    mistake = (
        failure if isinstance(failure, Mistake) else Mistake(f"`{name}` raised {type(failure).__name__}: {failure}")
    )
    traceback, place = failure.__traceback__, None
    while traceback:
        frame = traceback.tb_frame
        if frame.f_globals is getattr(function, "__globals__", None):
            place = frame, traceback.tb_lasti
        traceback = traceback.tb_next
    if place and (span := running_span(*place)):
        mistake.related += ((f"in `{place[0].f_code.co_name}`", span),)
    return mistake
