"""The stage that makes allocation and order explicit."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import (
    IN_PLACE,
    Binding,
    bound,
    bound_values,
    fields_of,
    local_type,
    map_functions,
)
from tvmscript.errors import ScriptError
from tvmscript.ops.runtime.calls import outputs_of
from tvmscript.ops.runtime.memory import alloc_tensor

WITH_OUTPUTS = ("call_tir", "call_tir_inplace", "call_tir_with_grad", "call_dps_packed")
# A module attribute: no tensor is written once it has a value, so a result may be a view of an operand.
IMMUTABLE = "tvmscript.immutable_tensors"


def lower_dataflow(module: ir.IRModule) -> ir.IRModule:
    """Dissolve dataflow blocks, and turn the R.call_tir family into allocations and plain calls."""
    has_relax = any(isinstance(function, ir.Function) for function in module.functions.values())
    if has_relax and not any(_overwrites(value, module) for value in bound_values(module)):
        module = module.replace(attrs={**(module.attrs or {}), IMMUTABLE: True})
    return map_functions(module, lambda function: ir.rewrite(function, _lower))


def _overwrites(value: Any, module: ir.IRModule) -> bool:
    if not isinstance(value, ir.Call):
        return False
    if isinstance(value.op, str):
        return value.op in (*IN_PLACE, "vm.call_tir_dyn", "invoke_closure", "call_builtin_with_ctx")
    if isinstance(value.op, ir.GlobalVar):
        return not isinstance(module.functions.get(value.op.name), ir.Function)
    return True


def _lower(item: Any) -> Any:
    if isinstance(item, ir.DataflowVar):
        return ir.Var(item.name, item.ty)
    if isinstance(item, ir.SeqExpr) and item.blocks:
        bindings: list[Binding] = []
        for block in item.blocks:
            for binding in block.bindings:
                if isinstance(binding.value, ir.Call) and binding.value.op in WITH_OUTPUTS:
                    _spell_out(binding, binding.value, bindings)
                else:
                    bindings.append(binding)
        return item.replace(blocks=(ir.BindingBlock(tuple(bindings), item.span),))
    if isinstance(item, ir.Function) and item.pure:
        return item.replace(attrs={**(item.attrs or {}), "relax.force_pure": True})
    return None


def _spell_out(binding: Binding, call: ir.Call, bindings: list[Binding]) -> None:
    callee, packed = call.args
    span, (result,) = binding.span, call.ty_args
    args = [bound(field, bindings, ir.Var, span) for field in fields_of(packed)]
    types = outputs_of(result)
    is_direct = isinstance(binding, ir.VarBinding) and not isinstance(result, ir.TupleType)
    outputs: list[ir.Expr] = []
    allocated: list[ir.Var] = []
    for ty, index in zip(types, (call.attrs or {}).get("inplace_indices") or [-1] * len(types)):
        if index == -1:
            allocated.append(binding.var if is_direct else ir.Var("alloc", ty))
            bindings.append(ir.VarBinding(allocated[-1], _allocation(local_type(ty), binding), span))
        outputs.append(allocated[-1] if index == -1 else args[index])
    ty_args = (ir.UNIT,) if isinstance(callee, ir.ExternFunc) else ()
    returned = ir.UNIT if ty_args else getattr(callee.ty, "ret", ir.ANY)
    direct = ir.Call(callee, (*args, *allocated), None, ty_args, returned)
    bindings.append(ir.VarBinding(ir.Var("_", returned), direct, span))
    if binding.var not in allocated:
        bindings.append(binding.replace(value=ir.Tuple(tuple(outputs)) if types != (result,) else outputs[0]))


def _allocation(ty: Any, binding: Binding) -> ir.Call:
    if not isinstance(ty, ir.TensorType) or ty.shape is None or ty.dtype is None:
        raise ScriptError.at(
            binding.span, f"an output of type {ty.script()} cannot be allocated", "give its shape and dtype"
        )
    shape = ir.ShapeExpr(ty.shape) if isinstance(ty.shape, tuple) else ty.shape
    args = (shape, ir.DataTypeImm(ty.dtype), ir.IntImm(0, ir.INT64), ir.StringImm("global"))
    return ir.Call(alloc_tensor.name, args, None, (), ty)
