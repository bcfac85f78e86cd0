"""The namespace that scripts import as `R`."""

from tvmscript import decorators as _decorators
from tvmscript.grammar import relax as _home

_decorators.expose(globals(), _home.R)
