"""`T` with the spelling and the meaning that it had up to TVM 0.23."""

from tvmscript import decorators as _decorators
from tvmscript.grammar import tir as _home

_decorators.expose(globals(), _home.T, "0.23")
