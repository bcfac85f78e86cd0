"""The weights with which a value between grid points is made from its neighbours along one axis."""

from collections.abc import Sequence
from functools import reduce

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import cast
from tvmscript.ops.kernels import like, math


def coordinate_type(ty: ir.PrimType) -> ir.PrimType:
    """The float type in which values of type `ty` are interpolated."""
    return ty if ty.dtype == "float64" else ir.FLOAT32


def summed(terms: Sequence[ir.Expr]) -> ir.Expr:
    return reduce(ir.Add, terms)


def neighbours(x: ir.Expr, cubic_alpha: float | None = None) -> list[tuple[ir.Expr, ir.Expr]]:
    """The index and weight of the two neighbours of `x`, or of four under Keys' cubic with the given alpha."""
    floor = math("floor", x)
    below, past, one = cast(floor, ir.INT64), x - floor, like(1, x)
    if cubic_alpha is None:
        return [(below, one - past), (below + 1, past)]

    def inner(distance: ir.Expr) -> ir.Expr:
        return (like(cubic_alpha + 2, x) * distance - like(cubic_alpha + 3, x)) * distance * distance + one

    def outer(beyond: ir.Expr) -> ir.Expr:
        return like(cubic_alpha, x) * beyond * (one - beyond) * (one - beyond)

    weights = (outer(past), inner(past), inner(one - past), outer(one - past))
    return [(below + offset, weight) for offset, weight in enumerate(weights, -1)]
