"""Replacing Relax operators by calls of kernels made from their lowerings."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.ops import find_operator
from tvmscript.ops.kernels import Stored, build_kernel


def legalize(module: ir.IRModule) -> ir.IRModule:
    kernels: dict[int, ir.GlobalVar] = {}
    functions = dict(module.functions)

    def lower(call: Any) -> ir.Call | None:
        operator = find_operator(call.op) if isinstance(call, ir.Call) and isinstance(call.op, str) else None
        if not operator or not operator.lower:
            return None
        inputs = [Stored(arg.ty.shape, ir.prim_type(arg.ty.dtype), "x", None) for arg in call.args]
        result = operator.apply(
            lambda *args, **keywords: operator.lower(call.ty, *args, **keywords), inputs, call.attrs
        )  # type: ignore[misc]
        kernel = build_kernel(inputs, [result], [ir.prim_type(call.ty.dtype)])
        callee = kernels.setdefault(
            ir.structural_hash(kernel), ir.GlobalVar(f"{operator.name.replace('.', '_')}_{len(functions)}")
        )
        functions.setdefault(callee.name, kernel)
        return ir.Call("call_tir", (callee, ir.Tuple(call.args)), None, (call.ty,), call.ty)

    for name, function in module.functions.items():
        if isinstance(function, ir.Function):
            functions[name] = ir.rewrite(function, lower)
    return module.replace(functions=functions)
