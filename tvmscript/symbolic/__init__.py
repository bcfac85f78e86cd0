"""Reasoning about integer expressions: simplifying them, comparing them, and bounding them."""

from tvmscript.symbolic.forms import Bounds
from tvmscript.symbolic.simplifier import (
    bounds,
    difference,
    nonnegative,
    provably_at_most,
    provably_different,
    provably_equal,
    simplify,
)

__all__ = [
    "Bounds",
    "bounds",
    "difference",
    "nonnegative",
    "provably_at_most",
    "provably_different",
    "provably_equal",
    "simplify",
]
