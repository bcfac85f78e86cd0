"""Operators whose shapes, ranks or dtypes are known only when they run."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import fields_of, is_known, local_type
from tvmscript.backend.relax.values import Code
from tvmscript.backend.structural import StructuralDict
from tvmscript.errors import Mistake, ScriptError
from tvmscript.nodes.arithmetic import constant
from tvmscript.ops import Operator
from tvmscript.ops.relations import contains, restricted

MAX_REMEMBERED = 256
# A call that has met this many shapes will probably meet more, so it gets kernels with symbolic sizes.
SHAPES_BEFORE_SYMBOLIC = 2


class Specializer:
    """Stands for one call. For each new kind of operands it infers the call again, and compiles it with `build`."""

    def __init__(self, operator: Operator, call: ir.Call, build: Callable[[ir.Function], Code]) -> None:
        self._operator = operator
        self._call = call
        self._build = build
        self._routine_for = lru_cache(MAX_REMEMBERED)(self._compile)
        self._symbolic: StructuralDict[Code] = StructuralDict()

    def __call__(self, *values: Any) -> Any:
        tensors: list[Any] = []
        kinds = tuple([_kind(arg, value, tensors) for arg, value in zip(self._call.args, values)])
        return self._routine_for(kinds)(tuple(tensors))

    def _compile(self, kinds: tuple[Any, ...]) -> Code:
        exact = self._function(kinds, None)
        is_varying = self._routine_for.cache_info().currsize >= SHAPES_BEFORE_SYMBOLIC
        return (is_varying and self._generalized(kinds, exact)) or self._build(exact)

    def _generalized(self, kinds: tuple[Any, ...], exact: ir.Function) -> Code | None:
        """A routine for all operands whose extents are equal where these are, if the operator allows one."""
        sizes: dict[int, ir.Var] = {}
        try:
            function = self._function(kinds, sizes)
            here = restricted(function.ret, {var: ir.IntImm(size, ir.INT64) for size, var in sizes.items()})
            if not contains(exact.ret, here) or (is_known(exact.ret) and not is_known(function.ret)):
                return None
            routine = self._symbolic.get(function)
            if routine is None:
                routine = self._symbolic[function] = self._build(function)
        except (Mistake, ScriptError):
            return None
        return routine

    def _function(self, kinds: tuple[Any, ...], sizes: dict[int, ir.Var] | None) -> ir.Function:
        params: list[ir.Var] = []
        args = tuple([_operand(arg, kind, params, sizes) for arg, kind in zip(self._call.args, kinds)])
        call = self._operator.typed(args, self._call.attrs, self._call.ty_args)
        result = ir.Var("result", call.ty)
        body = ir.SeqExpr((ir.BindingBlock((ir.VarBinding(result, call),)),), result)
        return ir.Function(tuple(params), body, call.ty)


def _kind(expr: ir.Expr, value: Any, tensors: list[Any]) -> Hashable:
    """What a kernel for an operand depends on. Tensors, which it will be passed, are added to `tensors`."""
    ty = local_type(expr.ty)
    if isinstance(ty, ir.TupleType):
        return tuple([_kind(field, item, tensors) for field, item in zip(fields_of(expr), value)])
    if isinstance(ty, ir.TensorType) and not isinstance(expr, ir.Constant):
        tensors.append(value)
        return value.shape, value.dtype
    if isinstance(ty, ir.PrimType):
        return value.hex() if isinstance(value, float) else value
    return value if isinstance(ty, ir.ShapeType) else None


def _operand(expr: ir.Expr, kind: Any, params: list[ir.Var], sizes: dict[int, ir.Var] | None) -> ir.Expr:
    """An operand of that kind. With `sizes`, each extent above 1 is the variable that it has there."""
    ty = local_type(expr.ty)
    if isinstance(ty, ir.TupleType):
        return ir.Tuple(tuple([_operand(field, item, params, sizes) for field, item in zip(fields_of(expr), kind)]))
    if isinstance(ty, ir.TensorType) and not isinstance(expr, ir.Constant):
        shape, dtype = kind
        if sizes is not None:
            sizes |= {n: ir.Var("n", ir.INT64) for n in shape if n > 1 and n not in sizes}
        params.append(ir.Var("operand", ir.TensorType(_extents(shape, sizes), dtype.name)))
        return params[-1]
    if isinstance(ty, ir.PrimType):
        return constant(float.fromhex(kind) if isinstance(kind, str) else kind, ty)
    return ir.ShapeExpr(_extents(kind, sizes)) if isinstance(ty, ir.ShapeType) else expr


def _extents(shape: tuple[int, ...], sizes: dict[int, ir.Var] | None) -> tuple[ir.Expr, ...]:
    return tuple([sizes[n] if sizes and n in sizes else ir.IntImm(n, ir.INT64) for n in shape])
