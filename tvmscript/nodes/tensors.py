"""Tensor constants to and from NumPy arrays. Importing this loads NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from tvmscript.errors import Mistake
from tvmscript.nodes.graph import Constant
from tvmscript.nodes.types import NARROW_FLOATS, prim_type


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype == "bfloat16" or dtype in NARROW_FLOATS:
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, dtype)
        return np.dtype(scalar)
    ty = prim_type(dtype)
    if not ty.is_scalar or ty.bits not in (8, 16, 32, 64) or ty.kind == "handle" or dtype == "float8":
        raise Mistake(f"NumPy has no dtype {dtype}")
    return np.dtype(dtype)


def from_array(array: np.ndarray[Any, Any]) -> Constant:
    return Constant(
        array.shape, prim_type(array.dtype.name).dtype, array.astype(array.dtype.name, copy=False).tobytes()
    )


def to_array(constant: Constant) -> np.ndarray[Any, Any]:
    """A read-only view of the constant's elements."""
    return np.frombuffer(constant.data, numpy_dtype(constant.element)).reshape(constant.shape)
