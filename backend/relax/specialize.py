"""Operators whose shapes, ranks or dtypes are known only when they run."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import fields_of, local_type
from tvmscript.nodes.arithmetic import constant
from tvmscript.ops import Operator
from tvmscript.ops.values import as_shape

MAX_SPECIALIZATIONS = 256


class Specializer:
    """Stands for one call. For each new kind of operands it infers the call again, and compiles it with `build`."""

    def __init__(self, operator: Operator, call: ir.Call, build: Callable[[ir.Function], Callable[..., Any]]) -> None:
        self._operator = operator
        self._call = call
        self._build = build
        self._routine_for = lru_cache(MAX_SPECIALIZATIONS)(self._compile)

    def __call__(self, *values: Any) -> Any:
        tensors: list[Any] = []
        kinds = tuple([_kind(arg, value, tensors) for arg, value in zip(self._call.args, values)])
        return self._routine_for(kinds)(tuple(tensors))

    def _compile(self, kinds: tuple[Any, ...]) -> Callable[..., Any]:
        params: list[ir.Var] = []
        args = tuple([_operand(arg, kind, params) for arg, kind in zip(self._call.args, kinds)])
        call = self._operator.typed(args, self._call.attrs, self._call.ty_args)
        result = ir.Var("result", call.ty)
        body = ir.SeqExpr((ir.BindingBlock((ir.VarBinding(result, call),)),), result)
        return self._build(ir.Function(tuple(params), body, call.ty))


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


def _operand(expr: ir.Expr, kind: Any, params: list[ir.Var]) -> ir.Expr:
    ty = local_type(expr.ty)
    if isinstance(ty, ir.TupleType):
        return ir.Tuple(tuple([_operand(field, item, params) for field, item in zip(fields_of(expr), kind)]))
    if isinstance(ty, ir.TensorType) and not isinstance(expr, ir.Constant):
        shape, dtype = kind
        params.append(ir.Var("operand", ir.TensorType(tuple([ir.IntImm(n, ir.INT64) for n in shape]), dtype.name)))
        return params[-1]
    if isinstance(ty, ir.PrimType):
        return constant(float.fromhex(kind) if isinstance(kind, str) else kind, ty)
    return as_shape(kind) if isinstance(ty, ir.ShapeType) else expr
