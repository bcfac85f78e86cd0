"""Comparing IR."""

from tvmscript.compare.mismatch import assert_structural_equal

__all__ = ["assert_structural_equal"]
