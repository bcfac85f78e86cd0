"""Printing and asserting."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, RunError, printable
from tvmscript.ops.operator import Spelling, operator
from tvmscript.ops.parameters import Value
from tvmscript.ops.relations import contradicts
from tvmscript.ops.values import as_sequence, expected


def _text_of(value: Any) -> str:
    return f"({', '.join(map(_text_of, value))})" if isinstance(value, tuple) else str(value)


def _formatted(format: str, values: Sequence[Any], separator: str) -> str:
    """Only `{}` and `{0}` are fields: with str.format, a script could read the attributes of Python objects."""
    texts, position = [_text_of(value) for value in values], count()

    def fill(field: re.Match[str]) -> str:
        if field[1] is None:
            return field[0][0]
        index = int(field[1] or next(position))
        if index >= len(texts):
            raise Mistake(f"the format {format!r} needs more than {len(texts)} values")
        return texts[index]

    return re.sub(r"\{\{|\}\}|\{(\d{0,9})\}", fill, format) if format else separator.join(texts)


@operator(
    "print",
    pure=False,
    adapt=lambda *values, format="": {"*": (format, *values)},
    spell=lambda call: Spelling("print", call.args[1:], {"format": call.args[0]}),
)
def print_values(format: Value, *values: Value) -> ir.Type:
    """Print values, each in the place of a `{}` in the format if there is one."""
    return ir.UNIT


@print_values.in_library
def _print(np: Any, format: str, *values: Any) -> tuple[()]:
    print(re.sub(r"[^\n\t]+", lambda run: printable(run[0]), _formatted(format, values, " ")))
    return ()


def _assertion(condition: Any, *rest: Any, format_args: Any = (), format: Any = None) -> dict[str, Any]:
    # Scripts give the values as a list before the format; TVM prints them spread out.
    values = list(rest)
    if format is None and len(values) == 2 and isinstance(values[1], str | ir.StringImm):
        format = values.pop()
    if len(values) == 1 and (values[0] is None or isinstance(values[0], list | tuple)):
        format_args = values.pop()
    return {"*": (condition, "" if format is None else format, *values, *as_sequence(format_args or ()))}


def _spell_assertion(call: ir.Call) -> Spelling:
    condition, format, *values = call.args
    is_ambiguous = len(values) == 1 and isinstance(values[0], ir.Tuple)
    return Spelling("assert_op", (condition, *([tuple(values)] if is_ambiguous else values)), {"format": format})


@operator("assert_op", pure=False, adapt=_assertion, spell=_spell_assertion)
def assert_op(condition: Value, format: Value, *format_args: Value) -> ir.Type:
    """Stop the program with a message unless a condition holds."""
    if condition.ty is not ir.BOOL and contradicts(condition.ty, ir.TensorType((), "bool")):
        raise expected("a boolean scalar", condition)
    return ir.UNIT


@assert_op.in_library
def _assert(np: Any, condition: Any, format: str, *format_args: Any) -> tuple[()]:
    if not condition:
        message = _formatted(format, format_args, ", ")
        raise RunError(f"assertion failed: {message}" if message else "assertion failed")
    return ()
