"""A kernel calling another, or a packed function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.abi import ARGUMENT_WORDS, Argument, Context, is_number
from tvmscript.backend.llvm import dtypes, memory
from tvmscript.backend.llvm.emitter import Emitter
from tvmscript.backend.llvm.parameters import (
    field_of,
    from_word,
    to_word,
)
from tvmscript.backend.llvm.values import I32, I64, POINTER, Value, lanes_of
from tvmscript.backend.passes.terms import compact_strides, number, times
from tvmscript.errors import Span
from tvmscript.nodes.polynomial import Terms

MAX_CALL_DEPTH = 1000


class PackedCall(NamedTuple):
    """A call of a registered function. Each argument is text, a scalar's type, or a buffer's element type and rank."""

    name: str
    arguments: tuple[str | ir.PrimType | tuple[ir.PrimType, int], ...]
    span: Span | None


def _numbers(e: Emitter, values: Sequence[Terms]) -> Value:
    slot = e.slot(I64, max(1, len(values)))
    for position, value in enumerate(values):
        e.b.store(e.index(value), e.b.field(slot, position))
    return slot


def _put(e: Emitter, frame: Value, position: int, view: memory.View) -> None:
    values = (
        e.own(view.pointer.address),
        _numbers(e, view.shape),
        _numbers(e, view.strides),
        e.index(view.pointer.room),
    )
    for field, value in zip((Argument.value, Argument.shape, Argument.strides, Argument.room), values):
        e.b.store(value, field_of(e.b, frame, position, field))


def _put_number(e: Emitter, frame: Value, position: int, arg: ir.Expr, ty: ir.PrimType) -> None:
    value = dtypes.convert(e.b, e.number(arg), arg.ty, ty)
    if lanes_of(value) > 1:
        raise e.refusal("a vector cannot be passed to a function")
    e.b.store(to_word(e.b, value, ty), field_of(e.b, frame, position, Argument.value))


def _tensor(e: Emitter, arg: Any) -> tuple[ir.PrimType, memory.View] | None:
    """The array that a buffer or a `T.tvm_stack_make_array` stands for, if `arg` is one."""
    if isinstance(arg, ir.PrimCall) and arg.op == "tvm_stack_make_array" and len(arg.args) == 6:
        data, shape, strides, _, sample, offset = arg.args
        buffer = ir.Buffer("array", getattr(shape, "args", ()), sample.ty, getattr(strides, "args", ()), offset)
        view = memory.geometry(e, buffer, memory.pointer_of(e, data))
    elif isinstance(arg, ir.Buffer):
        memory.data(e, buffer := arg)
        view = e.lookup(arg)
    else:
        return None
    start = memory.advanced(e, view.pointer, times(view.offset, number(memory.element_bytes(buffer))))
    return buffer.element, view._replace(pointer=start, offset={})


def _view_for(e: Emitter, param: Any, arg: Any, scalars: dict[Any, ir.Expr]) -> memory.View:
    if tensor := _tensor(e, arg):
        element, view = tensor
        if isinstance(param, ir.Buffer):
            if (element, len(view.shape)) != (param.element, len(param.shape)):
                raise e.refusal(f"argument `{param.name}` must be {param.dtype} with {len(param.shape)} dimensions")
            if not param.strides and view.strides != compact_strides(view.shape):
                raise e.refusal(f"argument `{param.name}` must be contiguous")
        return view
    pointer = memory.pointer_of(e, arg)
    if not isinstance(param, ir.Buffer):
        return memory.View(pointer, [], [], {})
    if all(var in scalars for var in ir.variables_in((param.shape, param.strides))):
        return memory.geometry(e, ir.substitute(param.replace(elem_offset=None, layout=None), scalars), pointer)
    if isinstance(arg, ir.BufferData):
        return _view_for(e, param, arg.buffer, scalars)
    raise e.refusal(f"a pointer does not tell the symbolic shape of `{param.name}`", "pass the buffer itself")


def _refuse_if_concurrent(e: Emitter, name: str) -> None:
    if e.parent or e.lanes > 1:
        raise e.refusal(f"a finalised function cannot call `{name}` from a parallel or vectorised loop")


def call_function(e: Emitter, name: str, args: Sequence[ir.Expr], ty: Any) -> Any:
    b, callee = e.b, e.unit.module.functions.get(name)
    _refuse_if_concurrent(e, name)
    if not isinstance(callee, ir.PrimFunc):
        raise e.refusal(f"`{name}` is not a PrimFunc of this module")
    if len(args) != len(callee.params):
        raise e.refusal(f"`{name}` takes {len(callee.params)} arguments, got {len(args)}")
    frame, owners = e.slot(I64, ARGUMENT_WORDS * max(1, len(args))), []
    scalars = {param: arg for param, arg in zip(callee.params, args) if is_number(param.ty)}
    for position, (param, arg) in enumerate(zip(callee.params, args)):
        if is_number(param.ty):
            _put_number(e, frame, position, arg, param.ty)
        else:
            _put(e, frame, position, view := _view_for(e, param, arg, scalars))
            owners.append(view.pointer.owner)
    slot = b.field(e.context, Context.depth.offset // 8)
    depth = b.load(slot, typ=I64)
    too_deep = b.icmp_signed(">=", depth, I64(MAX_CALL_DEPTH))
    e.fail_if(too_deep, f"calls are nested more than {MAX_CALL_DEPTH} deep", kind="RecursionError")
    b.store(b.add(depth, I64(1)), slot)
    may_alias = e.may_alias or len({*owners}) < len(owners)
    e.pass_on_failure(b.call(e.unit.function(callee, may_alias, is_inner=True), [e.context, frame]))
    b.store(depth, slot)
    if not is_number(callee.ret):
        return dtypes.constant(0, ty) if is_number(ty) else None
    result = from_word(b, b.load(b.field(e.context, Context.result.offset // 8), typ=I64), callee.ret)
    return dtypes.convert(b, result, callee.ret, ty) if is_number(ty) else None


def call_packed(e: Emitter, name: str, args: Sequence[ir.Expr], ty: Any) -> Value:
    b, frame = e.b, e.slot(I64, ARGUMENT_WORDS * max(1, len(args)))
    _refuse_if_concurrent(e, name)
    kinds: list[Any] = []
    for position, arg in enumerate(args):
        if isinstance(arg, ir.StringImm):
            kinds.append(arg.value)
        elif is_number(arg.ty):
            kinds.append(arg.ty)
            _put_number(e, frame, position, arg, arg.ty)
        elif tensor := _tensor(e, arg.buffer if isinstance(arg, ir.BufferData) else arg):
            kinds.append((tensor[0], len(tensor[1].shape)))
            _put(e, frame, position, tensor[1])
        else:
            raise e.refusal(f"`{name}` can be given buffers, numbers and strings, but not a bare pointer")
    e.unit.packed_calls.append(PackedCall(name, tuple(kinds), e.span))
    signature = ll.PointerType(ll.FunctionType(I32, [I64, POINTER, POINTER]))
    callback = b.load(b.field(e.context, Context.call_packed.offset // 8), typ=signature)
    e.pass_on_failure(b.call(callback, [I64(len(e.unit.packed_calls) - 1), frame, result := e.slot(I64)]))
    return dtypes.convert(b, b.load(result, typ=I64), ir.INT64, ty)
