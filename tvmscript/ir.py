"""The namespace that scripts import as `I`."""

from tvmscript.decorators import Live
from tvmscript.grammar.modules import I as _namespace

__getattr__ = Live(_namespace).__getattr__
