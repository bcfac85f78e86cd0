"""Steps that lowerings and library functions share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import binary, cast, constant, if_then_else
from tvmscript.ops.kernels import Array
from tvmscript.ops.shapes import product
from tvmscript.ops.values import as_size
from tvmscript.symbolic import simplify


def accumulator(ty: ir.PrimType) -> ir.PrimType:
    """The type to compute in: floats narrower than float32 would lose most of a long sum."""
    return ir.FLOAT32 if ty.kind == "float" and ty.bits < 32 else ty


def converted(array: Array, ty: ir.PrimType) -> Array:
    return array if array.ty is ty else Array(array.shape, lambda *indices: cast(array[indices], ty))


def widened(array: Array) -> Array:
    return converted(array, accumulator(array.ty))


def wide(np: Any, array: Any) -> Any:
    """A NumPy array as floats that BLAS can multiply."""
    return array if array.dtype.char in "fd" else array.astype(np.float32)


def static_count(sizes: Iterable[ir.Expr]) -> float:
    """The product of some extents; infinite if one is symbolic and none is 0."""
    factors = [size.value if isinstance(size, ir.IntImm) else math.inf for size in sizes]
    return math.prod(factors) if all(factors) else 0


def all_of(conditions: Iterable[ir.Expr]) -> ir.Expr:
    return reduce(lambda a, b: binary(ir.And, a, b), conditions, constant(True, ir.BOOL))


def clamped(value: ir.Expr, low: Any, high: Any) -> ir.Expr:
    return binary(ir.Max, binary(ir.Min, value, high), low)


def replaced(items: Sequence[Any], axes: Iterable[int], values: Iterable[Any]) -> list[Any]:
    """Indices or extents, with `values` at `axes`."""
    changes = dict(zip(axes, values))
    return [changes.get(axis, item) for axis, item in enumerate(items)]


def flattened(x: Array) -> Array:
    def element(index: ir.Expr) -> ir.Expr:
        return x[[index // product(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.ndim)]]

    return Array([product(x.shape)], element if static_count(x.shape) else lambda index: constant(0, x.ty))


def padded(array: Array, margins: Mapping[int, tuple[Any, Any]], fill: ir.Expr) -> Array:
    """`array` with so many of `fill` before and after it along some axes; `array` itself if there are none."""
    margins = {axis: margin for axis, margin in margins.items() if margin != (0, 0)}
    if not margins:
        return array

    def element(*indices: ir.Expr) -> ir.Expr:
        conditions = []
        for axis, (before, after) in margins.items():
            conditions += [indices[axis] >= before] if before != 0 else []
            conditions += [indices[axis] < array.shape[axis] + before] if after != 0 else []
        inner = replaced(indices, margins, [indices[axis] - before for axis, (before, _) in margins.items()])
        return if_then_else(all_of(conditions), array[inner], fill)

    sizes = [simplify(array.shape[axis] + as_size(before + after)) for axis, (before, after) in margins.items()]
    return Array(replaced(array.shape, margins, sizes), element)
