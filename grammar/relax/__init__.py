"""Reading Relax."""

from tvmscript.grammar.relax.names import R
from tvmscript.grammar.relax.reader import RelaxReader

__all__ = ["R", "RelaxReader"]
