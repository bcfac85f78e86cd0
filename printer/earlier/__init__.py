"""The rules that differ in earlier releases, each under the feature that calls for it. Loaded only for those."""

from tvmscript.printer.earlier import expressions, relax, statements  # noqa: F401  (each adds its rules)
from tvmscript.printer.earlier.expressible import check_expressible

__all__ = ["check_expressible"]
