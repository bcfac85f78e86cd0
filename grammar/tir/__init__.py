"""Reading TensorIR and TIRx."""

from tvmscript.grammar.tir import buffers, statements, tiles  # noqa: F401  (each adds its part of `T`)
from tvmscript.grammar.tir.expressions import T
from tvmscript.grammar.tir.reader import TirReader

__all__ = ["T", "TirReader"]
