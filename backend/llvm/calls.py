"""Both ends of a call: a kernel taking its arguments, and a kernel calling another or a packed function."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeGuard

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.abi import ARGUMENT_WORDS, Argument, Context
from tvmscript.backend.llvm import dtypes, memory
from tvmscript.backend.llvm.emitter import Emitter, Pointer, listed
from tvmscript.backend.llvm.values import DOUBLE, I32, I64, POINTER, Builder, Value, lanes_of
from tvmscript.backend.passes.dependence import compact_strides, declared_strides
from tvmscript.backend.passes.ranges import (
    atoms_of,
    coefficient_of,
    declare_parameters,
    minus,
    number,
    times,
)
from tvmscript.errors import Span
from tvmscript.nodes.arithmetic import integer_range
from tvmscript.nodes.polynomial import Terms, constant_of

MAX_CALL_DEPTH = 1000
_FLOAT64 = ir.prim_type("float64")


class PackedCall(NamedTuple):
    """A call of a registered function. Each argument is text, a scalar's type, or a buffer's element type and rank."""

    name: str
    arguments: tuple[str | ir.PrimType | tuple[ir.PrimType, int], ...]
    span: Span | None


def is_number(ty: Any) -> TypeGuard[ir.PrimType]:
    return isinstance(ty, ir.PrimType) and ty.kind not in ("void", "handle")


def to_word(b: Builder, value: Value, ty: ir.PrimType) -> Value:
    if ty.kind == "float":
        return b.bitcast(dtypes.convert(b, value, ty, _FLOAT64), I64)
    return b.resized(value, I64, ty.kind == "int")


def from_word(b: Builder, word: Value, ty: ir.PrimType) -> Value:
    if ty.kind == "float":
        return dtypes.convert(b, b.bitcast(word, DOUBLE), _FLOAT64, ty)
    return b.resized(word, dtypes.register_type(ty), ty.kind == "int")


def field_of(b: Builder, frame: Value, position: int, field: Any) -> Value:
    return b.field(frame, position * ARGUMENT_WORDS + field.offset // 8)


def take_arguments(e: Emitter, frame: Value, is_inner: bool) -> None:
    """Bind the parameters and the sizes that they mention, and check each shape. An inner caller has only pointers."""
    b, params = e.b, e.source.params
    atoms = declare_parameters(e.ranges, e.source)
    unsolved: list[tuple[ir.Buffer, ir.Expr, Value, int]] = []
    given: dict[ir.Buffer, list[tuple[str, tuple[ir.Expr, ...], Value]]] = {}
    for position, param in enumerate(params):
        if isinstance(param, ir.Buffer):
            given[param] = []
            for name, declared in (("shape", param.shape), ("strides", param.strides)):
                if declared:
                    numbers = b.load(field_of(b, frame, position, getattr(Argument, name)), typ=POINTER)
                    given[param].append((name, declared, numbers))
                    unsolved += [(param, size, numbers, axis) for axis, size in enumerate(declared)]
        elif is_number(param.ty):
            if not param.ty.is_scalar:
                raise e.refusal(f"parameter `{param.name}` is a vector; pass it in a buffer")
            word = b.load(field_of(b, frame, position, Argument.value), typ=I64)
            e.define(param, from_word(b, word, param.ty))
            if param in atoms:
                e.define(atoms[param], word)
                if e.ranges.atoms[atoms[param]].bounds[0] == 0 and param.ty.kind == "int":
                    negative = b.icmp_signed("<", word, I64(0))
                    e.fail_if(negative, f"`{param.name}` is a size, but is ", word, kind="ValueError")
    _solve_sizes(e, unsolved)
    for param in given:
        if isinstance(param.elem_offset, ir.Var) and atoms.get(param.elem_offset) not in e.known:
            e.ranges.remember(e.ranges.variables, param.elem_offset, {})
    for position, param in enumerate(params):
        if isinstance(param, ir.Buffer) or not is_number(param.ty):
            address = b.load(field_of(b, frame, position, Argument.value), typ=POINTER)
            room: Terms = {}
            if is_inner or not isinstance(param, ir.Buffer):
                room = e.quantity(b.load(field_of(b, frame, position, Argument.room), typ=I64))
            pointer = Pointer(address, room, param)
            e.define(param, _view(e, param, pointer, given[param]) if isinstance(param, ir.Buffer) else pointer)


def _solve_sizes(e: Emitter, unsolved: list[tuple[ir.Buffer, ir.Expr, Value, int]]) -> None:
    """Give each symbolic size the value that it has in some extent: one that is that size alone, if there is any."""
    b, atoms = e.b, e.ranges.atoms
    unsolved = [item for item in unsolved if not isinstance(item[1], ir.IntImm)]
    unsolved.sort(key=lambda item: not isinstance(item[1], ir.Var))
    for buffer, size, numbers, axis in unsolved * 2:
        terms = e.ranges.terms(size)
        missing = [leaf for leaf in e.ranges.leaves(terms) if leaf not in e.known]
        if len(missing) != 1 or atoms[atom := missing[0]].is_opaque:
            continue
        scale = coefficient_of(terms, atom)
        rest = minus(terms, times(scale, {(atom,): 1}))
        if not scale or atom in e.ranges.leaves(rest) | e.ranges.leaves(scale):
            continue
        value = b.load(b.field(numbers, axis), typ=I64)
        if terms != {(atom,): 1}:
            divisor = e.index(scale)
            value = b.sdiv(b.sub(value, e.index(rest)), b.select(b.icmp_signed("==", divisor, I64(0)), I64(1), divisor))
        e.define(atom, value)
        var = atoms[atom].expr
        if var.ty.bits < 64:
            too_large = b.icmp_signed(">", value, I64(integer_range(var.ty)[1]))
            message = f"argument `{buffer.name}` makes `{var.name}` ", value, f", which does not fit {var.ty.dtype}"
            e.fail_if(too_large, *message, kind="ValueError")


def _view(e: Emitter, buffer: ir.Buffer, pointer: Pointer, given: list[Any]) -> memory.View:
    b, view = e.b, memory.geometry(e, buffer, pointer)
    for name, declared, numbers in given:
        wanted = view.shape if name == "shape" else view.strides
        for terms in wanted:
            if any(len(monomial) > 1 for monomial in terms):
                memory.refuse_overflow(e, terms, f"the {name} of `{buffer.name}` is too large")
        actual = [b.load(b.field(numbers, axis), typ=I64) for axis in range(len(wanted))]
        wrong = [b.icmp_signed("!=", have, e.index(want)) for have, want in zip(actual, wanted)]
        if name == "strides":
            # No step is ever taken along an axis with one element.
            wrong = [b.and_(w, b.icmp_signed(">", e.index(size), I64(1))) for w, size in zip(wrong, view.shape)]
        while len(wrong) > 1:
            wrong.append(b.or_(wrong.pop(), wrong.pop()))
        symbolic = [] if all(constant_of(terms) is not None for terms in wanted) else [*_written(declared), " = "]
        message = [f"argument `{buffer.name}` must have {name} ", *symbolic, *listed(wanted), ", got ", *listed(actual)]
        e.fail_if(wrong[0], *message, kind="ValueError")
    for size in view.shape:
        if len(atoms_of(size)) > 1 or () in size:
            e.ranges.assume(size)
    if pointer.room:
        needed = times(memory.span_of(view), number(memory.element_bytes(buffer)))
        message = [f"argument `{buffer.name}` takes ", needed, " bytes, but its memory has ", pointer.room]
        for part in (*view.shape, *view.strides, view.offset, minus(pointer.room, needed)):
            e.require(part, *message, kind="ValueError")
        return view
    # An array starts at its first element, whatever offset a device would have given it.
    view = view._replace(offset={})
    room = reduce(times, view.shape, number(memory.element_bytes(buffer)))
    if buffer.strides:
        room = e.quantity(
            b.load(field_of(b, e.function.args[1], e.source.params.index(buffer), Argument.room), typ=I64)
        )
    view = view._replace(pointer=pointer._replace(room=room))
    return view if buffer.strides or not declared_strides(buffer) else memory.fitted(e, buffer, view)


def _written(sizes: Sequence[ir.Expr]) -> list[Any]:
    return listed([_spelled(size) for size in sizes])


def _spelled(size: Any, nested: bool = False) -> str:
    if isinstance(size, ir.Binary):
        if not size.symbol:
            return f"{type(size).__name__.lower()}({_spelled(size.a)}, {_spelled(size.b)})"
        text = f"{_spelled(size.a, True)} {size.symbol} {_spelled(size.b, True)}"
        return f"({text})" if nested else text
    return (
        _spelled(size.value, nested)
        if isinstance(size, ir.Cast)
        else str(getattr(size, "name", None) or getattr(size, "value", "..."))
    )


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
