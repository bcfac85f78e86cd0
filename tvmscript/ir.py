"""The namespace that scripts import as `I`."""

from tvmscript import decorators as _decorators
from tvmscript.grammar import modules as _home

_decorators.expose(globals(), _home.I)
