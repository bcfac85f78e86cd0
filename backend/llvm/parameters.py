"""A kernel taking its arguments: reading them, solving for symbolic sizes, and checking shapes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.abi import ARGUMENT_WORDS, Argument, is_number
from tvmscript.backend.llvm import dtypes, memory
from tvmscript.backend.llvm.emitter import Emitter, Pointer, listed
from tvmscript.backend.llvm.values import DOUBLE, I64, POINTER, Builder, Value
from tvmscript.backend.passes.dependence import declared_strides
from tvmscript.backend.passes.ranges import declare_parameters
from tvmscript.backend.passes.terms import atoms_of, coefficient_of, minus, number, times
from tvmscript.nodes.arithmetic import integer_range
from tvmscript.nodes.polynomial import Terms, constant_of

_FLOAT64 = ir.prim_type("float64")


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
