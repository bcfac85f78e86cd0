"""The namespace that scripts import as `T`."""

from tvmscript.decorators import Live
from tvmscript.grammar.tir import T as _namespace

__getattr__ = Live(_namespace).__getattr__
