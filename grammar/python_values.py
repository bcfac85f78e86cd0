"""The part of Python that works on plain values in a script, kept within the limits."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.values import Builtin, Namespace, SizeName
from tvmscript.limits import MAX_EVALUATION_STEPS, MAX_EXPRESSION_DEPTH, MAX_INTEGER_BITS, MAX_SEQUENCE_LENGTH
from tvmscript.nodes.arithmetic import binary, describe
from tvmscript.ops.values import as_int, as_text

# At this price, what `sum` or `max` builds stays within the limit on depth.
_STEPS_PER_LEVEL = MAX_EVALUATION_STEPS // MAX_EXPRESSION_DEPTH
SEQUENCES = (tuple, list, str, range)
UNEVALUATED = frozenset(
    {
        "isinstance",
        "type",
        "hasattr",
        "getattr",
        "callable",
        "map",
        "filter",
        "set",
        "next",
        "iter",
        "repr",
        "ord",
        "chr",
        "format",
    }
)
"""Built-in functions that a script may well use under a decorator."""
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv},
    **{"%": operator.mod, "**": operator.pow, "<<": operator.lshift, ">>": operator.rshift, "@": operator.matmul},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor, "==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "is": operator.is_},
    **{"is not": operator.is_not, "in": lambda a, b: a in b, "not in": lambda a, b: a not in b},
}


def operate(symbol: str, a: Any, b: Any) -> Any:
    if symbol not in _OPERATORS or (symbol == "%" and isinstance(a, str)):
        raise Mistake(f"`{symbol}` cannot be used like this in a script")
    if isinstance(a, int) and isinstance(b, int):
        bits = {"**": (a.bit_length() - 1) * b, "<<": a.bit_length() + b, "*": a.bit_length() + b.bit_length()}
        if bits.get(symbol, 0) > MAX_INTEGER_BITS:
            raise Mistake(f"this integer is over the limit of {MAX_INTEGER_BITS} bits")
    elif symbol == "*" and isinstance(a if isinstance(b, SEQUENCES) else b, int) and not isinstance(a, float):
        sequence, count = (b, a) if isinstance(b, SEQUENCES) else (a, b)
        check_length(len(sequence) * count if isinstance(sequence, SEQUENCES) else 0)
    elif symbol == "+" and isinstance(a, SEQUENCES) and isinstance(b, SEQUENCES):
        check_length(len(a) + len(b))
    try:
        return _OPERATORS[symbol](a, b)
    except TypeError:
        raise Mistake(f"`{symbol}` cannot combine {describe(a)} and {describe(b)}") from None
    except (ArithmeticError, ValueError) as failure:
        raise Mistake(str(failure.args[-1])) from None


def check_length(length: int) -> None:
    if length > MAX_SEQUENCE_LENGTH:
        raise Mistake(f"this sequence is over the limit of {MAX_SEQUENCE_LENGTH:,} items")


def _number(value: Any) -> Any:
    return value.value if isinstance(value, ir.IntImm | ir.FloatImm) else value


def _extreme(cls: type[ir.Binary], plain: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(reader: Any, *values: Any) -> Any:
        items = reader.items_of(values[0]) if len(values) == 1 else values
        if not any(isinstance(item, ir.Expr) for item in items):
            return plain(items)
        result = items[0]
        for item in items[1:]:
            reader.reading.spend(_STEPS_PER_LEVEL)
            result = binary(cls, result, item)
        return result

    return extreme


def _fold(symbol: str, initial: int) -> Callable[..., Any]:
    def fold(reader: Any, values: Any, start: Any = initial) -> Any:
        for item in reader.items_of(values):
            start = reader.operate(symbol, start, item)
            reader.reading.spend(_STEPS_PER_LEVEL * isinstance(start, ir.Expr))
        return start

    return fold


def _range(reader: Any, start: Any, stop: Any = None, step: Any = 1) -> range:
    numbers = range(as_int(start)) if stop is None else range(as_int(start), as_int(stop), as_int(step))
    check_length(len(numbers[: MAX_SEQUENCE_LENGTH + 1]))
    return numbers


def _on_items(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda reader, values=(), *rest: function(reader.items_of(values), *rest)


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda reader, *values: function(*map(_number, values))


def as_string(value: Any) -> str:
    value = _number(value)
    if not isinstance(value, str | int | float | None):
        raise Mistake(f"{describe(value)} has no text in a script")
    return str(value)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: _on_numbers(function) for function in (int, float, bool, abs, divmod)},
    **{function.__name__: _on_items(function) for function in (len, tuple, list, sorted, any, all)},
    "round": lambda reader, value: round(_number(value)),
    "str": lambda reader, value: as_string(value),
    "range": _range,
    "slice": lambda reader, *bounds: slice(*bounds),
    "dict": lambda reader, **entries: entries,
    "reversed": _on_items(lambda items: items[::-1]),
    "enumerate": _on_items(lambda items, start=0: list(enumerate(items, start))),
    "zip": lambda reader, *values: list(zip(*[reader.items_of(value) for value in values])),
    "min": _extreme(ir.Min, min),
    "max": _extreme(ir.Max, max),
    "sum": _fold("+", 0),
    "pow": lambda reader, a, b: reader.operate("**", a, b),
    "TypeVar": lambda reader, name: ir.Var(SizeName(as_text(name)), ir.INT64),
}
PYTHON_NAMES = {name: Builtin(name, function) for name, function in _FUNCTIONS.items()}

MATH = Namespace("math")
MATH.members.update(pi=math.pi, e=math.e, inf=math.inf, nan=math.nan, prod=Builtin("math.prod", _fold("*", 1)))
for _function in (math.sqrt, math.exp, math.log, math.log2, math.floor, math.ceil, math.pow, math.gcd):
    MATH.define(_function.__name__)(_on_numbers(_function))
