"""Operators that call kernels, packed functions and closures."""

from collections.abc import Sequence
from typing import Annotated, Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.operator import Operator, Spelling, operator
from tvmscript.ops.parameters import Attribute, Callee, Ints, Operand, Text, TypeArguments, Types, Value, Values
from tvmscript.ops.relations import contradicts
from tvmscript.ops.values import as_attributes, as_type, as_value


def _as_outputs(value: Any) -> tuple[ir.Type]:
    types = [as_type(item) for item in value] if isinstance(value, list | tuple) else [as_type(value)]
    return (types[0] if len(types) == 1 else ir.TupleType(tuple(types)),)


def _as_kernel(value: Any) -> ir.Expr:
    if isinstance(value, str):
        raise Mistake("a kernel cannot be named by a string", "call a packed function with R.call_dps_packed")
    return as_value(value)


Outputs = Annotated[tuple[ir.Type, ...], TypeArguments(_as_outputs)]
Kernel = Annotated[ir.Expr, Operand(_as_kernel)]
Options = Annotated[dict[str, Any] | None, Attribute(lambda value: as_attributes(value, ir.INT64))]


def declared_result(ty_args: Sequence[ir.Type]) -> ir.Type:
    """What a packed function returns: anything, unless the call says otherwise."""
    if not ty_args:
        return ir.ANY
    return ty_args[0] if len(ty_args) == 1 else ir.TupleType(tuple(ty_args))


def outputs_of(result: ir.Type) -> tuple[ir.Type, ...]:
    """The tensors that a call in destination-passing style writes."""
    return result.fields if isinstance(result, ir.TupleType) else (result,)


def _check_overwritten(indices: Sequence[int], args: Sequence[ir.Type], outputs: Sequence[ir.Type]) -> None:
    reused = [index for index in indices if index != -1]
    if outputs and len(indices) != len(outputs):
        raise Mistake(f"there are {len(outputs)} outputs but {len(indices)} in-place indices")
    if not reused:
        raise Mistake("at least one in-place index must name an argument")
    if len(set(reused)) != len(reused):
        raise Mistake("two outputs cannot overwrite one argument")
    for index in reused:
        if not 0 <= index < len(args):
            raise Mistake(f"in-place index {index} is out of range for {len(args)} arguments")
    for index, output in zip(indices, outputs):
        if index != -1 and contradicts(args[index], output):
            raise Mistake(f"an output of type {output.script()} cannot overwrite {args[index].script()}")


def _spell_with_outputs(call: ir.Call) -> Spelling:
    callee, args = call.args
    (out,) = call.ty_args
    outputs = outputs_of(out)
    name = str(call.op)
    if name == "call_tir" and any(isinstance(output, ir.DTensorType) for output in outputs):
        name = "dist.call_tir"
    keywords = {"out_ty": outputs if len(outputs) != 1 else out}
    keywords |= {key: value for key, value in (call.attrs or {}).items() if value is not None}
    if name == "call_dps_packed" and isinstance(callee, ir.ExternFunc) and callee.is_untyped:
        return Spelling(name, (callee.symbol, args), keywords)
    return Spelling(name, (callee, args), keywords)


@operator("call_tir", spell=_spell_with_outputs, aliases=["dist.call_tir"])
def call_tir(gvar: Kernel, args: Values, out_ty: Outputs) -> ir.Type:
    """Allocate outputs, and call a PrimFunc that writes into them."""
    return out_ty[0]


Operator(
    "dist.call_tir_local_view", call_tir.rule, "Call a PrimFunc on each device's shard.", spell=_spell_with_outputs
)


@operator("call_tir_inplace", spell=_spell_with_outputs)
def call_tir_inplace(gvar: Kernel, args: Values, inplace_indices: Ints, out_ty: Outputs) -> ir.Type:
    """Call a PrimFunc that overwrites some of its arguments; index -1 asks for a fresh output."""
    _check_overwritten(inplace_indices, args.ty.fields, outputs_of(out_ty[0]))
    return out_ty[0]


@operator("call_tir_with_grad", spell=_spell_with_outputs)
def call_tir_with_grad(
    gvar: Kernel, args: Values, out_ty: Outputs, te_grad_name: Text, te_grad_kwargs: Options = None
) -> ir.Type:
    """R.call_tir, naming the function that differentiates it."""
    return out_ty[0]


@operator("call_dps_packed", spell=_spell_with_outputs)
def call_dps_packed(func: Callee, args: Values, out_ty: Outputs) -> ir.Type:
    """Allocate outputs, and call a packed function that writes into them."""
    return out_ty[0]


@operator("call_pure_packed")
def call_pure_packed(func: Callee, *args: Value, ty_args: Types = ()) -> ir.Type:
    """Call a packed function that has no side effects."""
    return declared_result(ty_args)


@operator("call_inplace_packed")
def call_inplace_packed(func: Callee, *args: Value, inplace_indices: Ints, ty_args: Types = ()) -> ir.Type:
    """Call a packed function whose only effect is to overwrite some of its arguments."""
    _check_overwritten(inplace_indices, [arg.ty for arg in args], ())
    return declared_result(ty_args)


def _python_call(py_func_name: Any, *args: Any, out_ty: Any = None, ty_args: Any = None) -> dict[str, Any]:
    # Scripts list the arguments and give `out_ty`; TVM prints them as one tuple, with `ty_args`.
    if out_ty is None and ty_args is None:
        raise Mistake("`out_ty` must be given")
    is_printed = out_ty is None and len(args) == 1
    return {"func": py_func_name, "args": args[0] if is_printed else args, "out_ty": out_ty or ty_args}


@operator("call_py_func", adapt=_python_call)
def call_py_func(func: Value, args: Values, out_ty: Outputs) -> ir.Type:
    """Call a Python function that was registered under a name."""
    return out_ty[0]


@operator("call_builtin_with_ctx", pure=False)
def call_builtin_with_ctx(func: Callee, args: Values, *, ty_args: Types = ()) -> ir.Type:
    """Call a builtin of the virtual machine, passing the machine first."""
    return ty_args[0] if ty_args else ir.UNIT


@operator("make_closure")
def make_closure(func: Value, args: Values) -> ir.Type:
    """A function with its last arguments fixed."""
    return ir.ANY


@operator("invoke_closure", pure=False)
def invoke_closure(closure: Value, args: Values, ty_args: Types = ()) -> ir.Type:
    """Call a closure."""
    return declared_result(ty_args)


Operator("invoke_pure_closure", invoke_closure.rule, "Call a closure that has no side effects.")


@operator("vm.call_tir_dyn", pure=False)
def call_tir_dyn(func: Callee, args: Values) -> ir.Type:
    """Call a PrimFunc, spreading a final shape over its last scalar parameters."""
    return ir.UNIT
