"""Simplifying and comparing shapes and indices."""

from tvmscript.nodes import Expr, IntImm, Var
from tvmscript.nodes.polynomial import collect, difference


def simplify(expr: Expr) -> Expr:
    return expr if isinstance(expr, IntImm | Var) else collect(expr)


def provably_equal(a: Expr, b: Expr) -> bool:
    return difference(a, b) == 0


def provably_different(a: Expr, b: Expr) -> bool:
    return bool(difference(a, b))
