"""Running Relax functions on top of compiled kernels."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend.kernels import Kernel, match_shape, size_of
from tvmscript.errors import RunError
from tvmscript.nodes.tensors import to_array
from tvmscript.ops import find_operator


class Program(dict[str, Any]):
    """A module's functions by name, each compiled when it is first needed."""

    def __init__(self, module: ir.IRModule) -> None:
        self.module = module

    def __missing__(self, name: str) -> Any:
        function = self.module[name]
        return self.setdefault(
            name, Kernel(function) if isinstance(function, ir.PrimFunc) else partial(self._run, function)
        )

    def _run(self, function: ir.Function, *arguments: Any) -> Any:
        values: dict[Any, Any] = dict(zip(function.params, arguments, strict=True))
        for param in function.params:
            match_shape(param.name, param.ty.shape, param.ty.dtype, values[param], values)
        for block in function.body.blocks:
            for binding in block.bindings:
                values[binding.var] = self._value(binding.value, values)
        return self._value(function.body.result, values)

    def _value(self, expr: Any, values: dict[Any, Any]) -> Any:
        match expr:
            case ir.Var():
                return values[expr]
            case ir.Constant():
                return to_array(expr)
            case ir.Tuple():
                return tuple([self._value(field, values) for field in expr.fields])
            case ir.ShapeExpr():
                return tuple([size_of(size, values) for size in expr.values])
            case ir.Call("call_tir", (ir.GlobalVar(name), args)):
                out = np.empty([size_of(size, values) for size in expr.ty.shape], expr.ty.dtype)
                self[name](*[np.asarray(arg, order="C") for arg in self._value(args, values)], out)
                return out
            case ir.Call(str(name)) if (operator := find_operator(name)) and operator.library:
                return operator.apply(
                    partial(operator.library, np), [self._value(arg, values) for arg in expr.args], expr.attrs
                )
        raise RunError(f"cannot run {expr.script()}")
