"""Comparing IR: `matching` finds what changed, `views` show it, and `review` applies both to files."""

from tvmscript.compare.changes import Change
from tvmscript.compare.diffs import Diff, diff
from tvmscript.compare.mismatch import assert_structural_equal

__all__ = ["Change", "Diff", "assert_structural_equal", "diff"]
