"""Reasoning about integer expressions: simplifying them, comparing them, and bounding them."""

from tvmscript.symbolic.simplifier import provably_different, provably_equal, simplify

__all__ = ["provably_different", "provably_equal", "simplify"]
