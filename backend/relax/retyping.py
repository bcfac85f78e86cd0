"""Mending the types that are inferred as TVM does, but that results may not have.

The length of `x[2:-2]` is negative if `x` is short, and suppression for ONNX gives only the rows that it selects.
"""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import Binding, all_bindings, mentions
from tvmscript.ops import find_operator
from tvmscript.ops.relations import call_result, contains, dims_of
from tvmscript.ops.shapes import ZERO
from tvmscript.symbolic import nonnegative, provably_at_most

_DOUBTFUL = ("strided_slice", "vision.all_class_non_max_suppression")


def with_true_types(module: ir.IRModule) -> ir.IRModule:
    """`module` with such types mended, and those that follow from them inferred again."""
    functions = _Functions(module)
    if not any(map(functions.has_untrue_type, module.functions)):
        return module
    return module.replace(functions={name: functions.retyped(name) for name in module.functions})


def _without_shapes(ty: ir.Type) -> Any:
    if isinstance(ty, ir.FuncType):
        return ty.replace(ret=_without_shapes(ty.ret))
    if isinstance(ty, ir.TupleType):
        return ir.TupleType(tuple(map(_without_shapes, ty.fields)))
    if isinstance(ty, ir.ShapeType):
        return ir.ShapeType(None, ty.ndim)
    return ty.replace(shape=None, rank=ty.ndim) if isinstance(ty, ir.TensorType) else ty


def _following(ty: ir.Type, before: list[ir.Type], after: list[ir.Type]) -> Any:
    """The type of a function's or a choice's result, once the types of its bodies have changed."""
    if all(map(ir.same, before, after)) or not all(contains(ty, old) for old in before):
        return ty
    if all(ir.same(ty, old) and ir.same(new, after[0]) for old, new in zip(before, after)):
        return after[0]
    return _without_shapes(ty)


class _Functions:
    """Retypes each function once, callees first."""

    def __init__(self, module: ir.IRModule) -> None:
        self.module = module
        self.done: dict[str, Any] = {}

    def has_untrue_type(self, name: str) -> bool:
        function = self.module[name]
        bindings = all_bindings(function.body) if isinstance(function, ir.Function) else ()
        if not (calls := [binding.value for binding in bindings if getattr(binding.value, "op", None) in _DOUBTFUL]):
            return False
        retyper = _Retyper(function, self)
        return any(retyper.mended(call) is not call for call in calls)

    def retyped(self, name: str) -> Any:
        function = self.module[name]
        if isinstance(function, ir.Function) and name not in self.done:
            # This is what a recursive call sees.
            self.done[name] = function.replace(ret=_without_shapes(function.ret))
            self.done[name] = _Retyper(function, self).function(function)
        return self.done.get(name, function)

    def reference(self, var: ir.GlobalVar) -> ir.GlobalVar:
        function: Any = self.retyped(var.name) if var.name in self.module else None
        is_changed = isinstance(function, ir.Function) and function.ret is not self.module[var.name].ret
        return var.replace(ty=function.ty) if is_changed else var


class _Retyper:
    def __init__(self, function: ir.Function, functions: _Functions) -> None:
        casts = [binding.var for binding in all_bindings(function.body) if isinstance(binding, ir.MatchCast)]
        types = ir.walk([var.ty for var in (*function.params, *casts)])
        self.sizes = nonnegative([size for ty in types if isinstance(ty, ir.Type) for size in dims_of(ty) or ()])
        self.functions = functions
        self.renewed: dict[Any, ir.Var] = {}

    def renew(self, value: Any) -> Any:
        return ir.rewrite(
            value, lambda it: self.functions.reference(it) if isinstance(it, ir.GlobalVar) else self.renewed.get(it)
        )

    def mended(self, call: Any) -> Any:
        if call.op != "strided_slice":
            if call.attrs["output_format"] != "onnx":
                return call
            rows, count = call.ty.fields
            return call.replace(ty=ir.TupleType((rows.replace(shape=None, rank=2), count)))
        dims, whole = getattr(call.ty, "dims", None) or (), getattr(call.args[0].ty, "dims", None) or ()
        lengths = tuple([n if n in whole or provably_at_most(ZERO, n, self.sizes) else ir.Max(n, ZERO) for n in dims])
        return call if lengths == dims else call.replace(ty=call.ty.replace(shape=lengths))

    def function(self, function: ir.Function) -> ir.Function:
        body = self.sequence(function.body)
        return function.replace(body=body, ret=_following(function.ret, [function.body.ty], [body.ty]))

    def sequence(self, sequence: ir.SeqExpr) -> ir.SeqExpr:
        blocks = [block.replace(bindings=tuple([self.binding(b) for b in block.bindings])) for block in sequence.blocks]
        return sequence.replace(blocks=tuple(blocks), result=self.renew(sequence.result))

    def binding(self, binding: Binding) -> Binding:
        if isinstance(binding.value, ir.Function) and binding.var in mentions(binding.value):
            var = self.renewed[binding.var] = binding.var.replace(ty=_without_shapes(binding.var.ty))
            return binding.replace(var=var, value=self.function(binding.value))
        var, value = binding.var, self.value(binding.value)
        if isinstance(binding, ir.VarBinding) and not ir.same(value.ty, binding.value.ty):
            var = self.renewed[binding.var] = var.replace(ty=value.ty)
        return binding.replace(var=var, value=value)

    def value(self, old: Any) -> Any:
        if isinstance(old, ir.Function):
            return self.function(old)
        if isinstance(old, ir.If):
            first, second = self.sequence(old.true_branch), self.sequence(old.false_branch)
            ty = _following(old.ty, [old.true_branch.ty, old.false_branch.ty], [first.ty, second.ty])
            return ir.If(self.renew(old.condition), first, second, ty)
        new = self.renew(old)
        if new is not old and isinstance(new, ir.Call) and not new.ty_args:
            if isinstance(getattr(new.op, "ty", None), ir.FuncType):
                new = new.replace(ty=call_result(new.op.ty, new.args))  # type: ignore[union-attr]
            elif isinstance(new.op, str) and (operator := find_operator(new.op)):
                new = operator.typed(new.args, new.attrs)
        return self.mended(new) if getattr(new, "op", None) in _DOUBTFUL else new
