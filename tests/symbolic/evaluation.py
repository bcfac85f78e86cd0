"""The value of an integer expression, computed plainly, to check reasoning against."""

import operator

from tvmscript import nodes as ir

MEANINGS = {
    **{ir.Add: operator.add, ir.Sub: operator.sub, ir.Mul: operator.mul, ir.Min: min, ir.Max: max},
    **{ir.FloorDiv: operator.floordiv, ir.FloorMod: operator.mod},
    **{
        ir.LT: operator.lt,
        ir.LE: operator.le,
        ir.GT: operator.gt,
        ir.GE: operator.ge,
        ir.EQ: operator.eq,
        ir.NE: operator.ne,
    },
    ir.Div: lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    ir.Mod: lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
}


def value_of(expr, values):
    if isinstance(expr, ir.Var | ir.IntImm):
        return expr.value if isinstance(expr, ir.IntImm) else values[expr]
    if isinstance(expr, ir.Select):
        return value_of(expr.true_value if value_of(expr.condition, values) else expr.false_value, values)
    return MEANINGS[type(expr)](value_of(expr.a, values), value_of(expr.b, values))
