"""Scalar expressions in Relax functions, as Python."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.kernels import Kernel
from tvmscript.backend.relax.source import Routine, Source, tuple_of
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import integer_range

_PLAIN = (ir.Add, ir.Sub, ir.Mul, ir.FloorDiv, ir.FloorMod, ir.Comparison)
# Python's parser refuses deep nesting, so longer expressions are broken into assignments.
_LONGEST = 200


def scalar_text(expr: Any, routine: Routine, source: Source) -> str:
    """Arithmetic on sizes is left to Python. Anything else gets a kernel, so that it means what it does there."""
    if isinstance(expr, ir.Var):
        if expr not in routine.names:
            raise Mistake(f"`{expr.name}` has no value here", "a parameter or R.match_cast must give it one")
        return routine.names[expr]
    if isinstance(expr, ir.IntImm):
        return repr(bool(expr.value) if expr.ty is ir.BOOL else int(expr.value))
    if isinstance(expr, ir.FloatImm):
        return source.constant(expr.value)
    if isinstance(expr, ir.Cast) and expr.ty is ir.INT64 and expr.value.ty is ir.INT32:
        return scalar_text(expr.value, routine, source)
    if isinstance(expr, (*_PLAIN, ir.Min, ir.Max)) and expr.a.ty is ir.INT64:
        a, b = scalar_text(expr.a, routine, source), scalar_text(expr.b, routine, source)
        text = f"({a} {expr.symbol} {b})" if expr.symbol else f"{type(expr).__name__.lower()}({a}, {b})"
        return text if len(text) < _LONGEST else routine.assign(text, routine.local())
    variables = [var for var in ir.variables_in(expr) if var in routine.names]
    kernel = Kernel(ir.PrimFunc(tuple(variables), (ir.Return(expr, routine.place.span),), expr.ty))
    return source.constant(kernel) + tuple_of([routine.names[var] for var in variables])


def wrapped(text: str) -> str:
    """An int64 result as the hardware would have it."""
    low, high = integer_range(ir.INT64)
    return f"({text} - {low}) % {high - low + 1} + {low}"
