"""Mending the types that are inferred as TVM does, but that results may not have.

The length of `x[2:-2]` is negative if `x` is short, and suppression for ONNX gives only the rows that it selects.
"""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import Binding, all_bindings
from tvmscript.ops import find_operator
from tvmscript.ops.relations import contains, dims_of
from tvmscript.ops.shapes import ZERO
from tvmscript.symbolic import Bounds, nonnegative, provably_at_most

_DOUBTFUL = ("strided_slice", "vision.all_class_non_max_suppression")


def with_true_types(function: ir.Function) -> ir.Function:
    """`function` with such types mended, and those that follow from them inferred again."""
    bindings = list(all_bindings(function.body))
    if not (calls := [binding.value for binding in bindings if getattr(binding.value, "op", None) in _DOUBTFUL]):
        return function
    matched = [*function.params, *[binding.var for binding in bindings if isinstance(binding, ir.MatchCast)]]
    types = [ty for var in matched for ty in ir.walk(var.ty) if isinstance(ty, ir.TensorType | ir.ShapeType)]
    retyper = _Retyper(nonnegative([size for ty in types for size in dims_of(ty) or ()]))
    return function if all(retyper.mended(call) is call for call in calls) else retyper.function(function)


def _following(ty: ir.Type, before: list[ir.Type], after: list[ir.Type]) -> Any:
    """The type of a function's or a choice's result, once the types of its bodies have changed."""
    if all(map(ir.same, before, after)) or not all(contains(ty, old) for old in before):
        return ty
    if all(ir.same(ty, old) and ir.same(new, after[0]) for old, new in zip(before, after)):
        return after[0]
    return ir.rewrite(ty, lambda it: it.replace(shape=None, rank=it.ndim) if isinstance(it, ir.TensorType) else None)


class _Retyper:
    def __init__(self, sizes: dict[ir.Var, Bounds]) -> None:
        self.sizes = sizes
        self.renewed: dict[Any, ir.Var] = {}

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
        return sequence.replace(blocks=tuple(blocks), result=ir.substitute(sequence.result, self.renewed))

    def binding(self, binding: Binding) -> Binding:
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
            return ir.If(ir.substitute(old.condition, self.renewed), first, second, ty)
        new = ir.substitute(old, self.renewed)
        if new is not old and isinstance(new, ir.Call) and isinstance(new.op, str) and not new.ty_args:
            operator = find_operator(new.op)
            new = operator.typed(new.args, new.attrs) if operator else new
        return self.mended(new) if getattr(new, "op", None) in _DOUBTFUL else new
