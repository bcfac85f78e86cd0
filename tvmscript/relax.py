"""The namespace that scripts import as `R`."""

from tvmscript.decorators import Live
from tvmscript.grammar.relax import R as _namespace

__getattr__ = Live(_namespace).__getattr__
