"""The namespace that scripts import as `T`."""

from tvmscript import decorators as _decorators
from tvmscript.grammar import tir as _home

_decorators.expose(globals(), _home.T)
