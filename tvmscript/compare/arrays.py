"""How far two arrays are apart. Importing this loads NumPy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.tensors import to_array


class Distance(NamedTuple):
    """`largest` is the greatest absolute difference. It is infinite where only one side is NaN."""

    differing: int
    size: int
    largest: float

    def __str__(self) -> str:
        if not self.differing:
            return "identical"
        verb = "differs" if self.differing == 1 else "differ"
        return f"{self.differing:,} of {self.size:,} elements {verb}, by at most {self.largest:.6g}"


def distance(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> Distance:
    """Of two arrays of one shape."""
    a, b = a.reshape(-1), b.reshape(-1)
    if a.dtype == b.dtype and a.dtype.kind in "iu":
        # Unsigned subtraction is exact even where the signed one overflows.
        gaps = (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64))[a != b]
    else:
        with np.errstate(all="ignore"):
            x, y = a.astype(np.float64), b.astype(np.float64)
            differs = ((x != y) | (np.signbit(x) != np.signbit(y))) & ~(np.isnan(x) & np.isnan(y))
            gaps = np.nan_to_num(np.abs(x[differs] - y[differs]), nan=np.inf, posinf=np.inf)
    return Distance(gaps.size, a.size, float(gaps.max(initial=0)))


def constant_distance(a: ir.Constant, b: ir.Constant) -> Distance | None:
    """None unless the two can be compared element by element."""
    try:
        return distance(to_array(a), to_array(b)) if a.shape == b.shape else None
    except Mistake:
        return None
