"""The stage that hands matrix products to BLAS."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import Binding, count_uses, is_known, map_blocks, map_functions, may_write
from tvmscript.backend.relax.retyping import with_true_types
from tvmscript.ops.tensor.linear_algebra import matmul
from tvmscript.ops.values import as_shape

MATMUL = "tvmscript.blas.matmul"
_BLAS_DTYPES = ("float32", "float64")
# The elements of a matrix that stays in the cache.
MAX_KERNEL_MATRIX = 2**16
_product: Any = matmul.library

Axes = tuple[int, ...]


def dispatch(module: ir.IRModule) -> ir.IRModule:
    """Make each large floating-point R.matmul a call of BLAS, which reads permuted operands where they lie."""
    module = with_true_types(module)
    return map_functions(module, lambda function: map_blocks(function, partial(_dispatch, uses=count_uses(function))))


def blas_matmul(a: Any, b: Any, a_axes: Axes, b_axes: Axes) -> Any:
    """The product of two operands, each with its axes in the given order if there is one."""
    if a_axes:
        a = a.transpose(a_axes)
    if b_axes:
        b = b.transpose(b_axes)
    return np.asarray(_product(np, a, b, None), order="C")


def _is_blas_product(call: ir.Call) -> bool:
    types: list[Any] = [call.ty, *[arg.ty for arg in call.args]]
    if call.op != "matmul" or any(not isinstance(ty, ir.TensorType) or ty.dtype != call.ty.dtype for ty in types):
        return False
    return call.ty.dtype in _BLAS_DTYPES and not (is_known(call.ty) and _suits_kernel(types[1], types[2]))


def _suits_kernel(left: ir.TensorType, right: ir.TensorType) -> bool:
    """A kernel made for a small matrix beats BLAS, unless its rows are many and too short for a vector."""
    match left.dims, right.dims:
        case (*_, ir.IntImm()), (ir.IntImm(rows), ir.IntImm(columns)):
            return rows * columns <= MAX_KERNEL_MATRIX and (columns >= 8 or rows <= 256)
        case (*_, ir.IntImm(rows), ir.IntImm(columns)), (ir.IntImm(),):
            return rows * columns <= MAX_KERNEL_MATRIX
    return False


def _permutation(call: ir.Call) -> Axes | None:
    ndim = getattr(call.args[0].ty, "ndim", -1) if call.op == "permute_dims" else -1
    if ndim < 1:
        return None
    return tuple([axis % ndim for axis in (call.attrs or {}).get("axes") or reversed(range(ndim))])


def _dispatch(block: ir.BindingBlock, uses: Counter[ir.Var]) -> list[Binding]:
    permuted: dict[ir.Expr, tuple[ir.Expr, Axes]] = {}
    bindings: list[Binding] = []
    absorbed: Counter[Any] = Counter()
    for binding in block.bindings:
        call = binding.value
        if may_write(call):
            permuted.clear()
        elif isinstance(binding, ir.VarBinding) and isinstance(call, ir.Call) and (axes := _permutation(call)):
            source, earlier = permuted.get(call.args[0], (call.args[0], range(len(axes))))
            permuted[binding.var] = source, tuple([earlier[axis] for axis in axes])
        elif isinstance(call, ir.Call) and _is_blas_product(call):
            absorbed.update([arg for arg in call.args if arg in permuted])
            (a, a_axes), (b, b_axes) = [permuted.get(arg, (arg, ())) for arg in call.args]
            args = (ir.ExternFunc(MATMUL), a, b, as_shape(a_axes), as_shape(b_axes))
            uses.update([source for source, arg in zip((a, b), call.args) if source is not arg])  # type: ignore[misc]
            binding = binding.replace(value=ir.Call("call_pure_packed", args, None, (call.ty,), call.ty))
        bindings.append(binding)
    kept: list[Binding] = []
    for binding in reversed(bindings):
        call = binding.value
        if isinstance(call, ir.Call) and _permutation(call) and 0 < absorbed[binding.var] == uses[binding.var]:
            absorbed[call.args[0]] += 1
        else:
            kept.append(binding)
    return kept[::-1]
