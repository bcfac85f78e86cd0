"""Code for calls of intrinsics: one rule for each."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.abi import is_number, item_bytes
from tvmscript.backend.llvm import calls, dtypes, mathematics, memory
from tvmscript.backend.llvm.emitter import Emitter, Rule, emits
from tvmscript.backend.llvm.expressions import branch, choose, picked_lanes
from tvmscript.backend.llvm.values import I1, I32, I64, NULL, Number, Value, element_of, lanes_of, literal, vector_of
from tvmscript.backend.passes.blocks import WINDOW_INDEX
from tvmscript.backend.passes.ranges import TRANSPARENT_CALLS
from tvmscript.backend.passes.syntax import JUMPS
from tvmscript.backend.passes.terms import number, times
from tvmscript.nodes.arithmetic import cast

_RULES: dict[str, tuple[Callable[..., Any], str]] = {}
_LLVM_NAMES = {"ctpop": "popcount", "ctlz": "clz", "fmuladd": "fma", "roundeven": "round"}


def _intrinsic(*names: str, operands: str = ".*") -> Callable[[Rule], Rule]:
    """`operands` is a regular expression over the letters that `_kind` gives."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, (rule, operands)))
        return rule

    return register


def _kind(operand: ir.Expr) -> str:
    """Integer, float, buffer, string or pointer, by its initial."""
    if is_number(operand.ty):
        return "f" if operand.ty.kind == "float" else "i"
    return "b" if isinstance(operand, ir.Buffer) else "s" if isinstance(operand, ir.StringImm) else "p"


@emits(ir.PrimCall)
def _call(e: Emitter, call: ir.PrimCall) -> Any:
    if isinstance(call.op, ir.GlobalVar):
        return calls.call_function(e, call.op.name, call.args, call.ty)
    if call.op not in _RULES:
        raise e.refusal(f"`T.{call.op}` cannot run on a CPU")
    rule, operands = _RULES[call.op]
    if not re.fullmatch(operands, "".join([_kind(arg) for arg in call.args])):
        given = ", ".join(
            ["a string" if _kind(arg) == "s" else arg.dtype if is_number(arg.ty) else "a pointer" for arg in call.args]
        )
        raise e.refusal(f"`T.{call.op}` cannot take these arguments: ({given})")
    return rule(e, call)


def _converted(e: Emitter, expr: ir.Expr, ty: ir.PrimType) -> Value:
    return dtypes.convert(e.b, e.number(expr), expr.ty, ty)


@_intrinsic(*mathematics.FUNCTIONS)
def _float_function(e: Emitter, call: Any) -> Value:
    if call.ty.kind != "float" or len(call.args) != mathematics.C_LIBRARY.get(call.op, 1):
        raise e.refusal(f"`{call.op}` takes {mathematics.C_LIBRARY.get(call.op, 1)} floats")
    args = [_converted(e, arg, call.ty) for arg in call.args]
    exponent = call.args[1].value if call.op == "pow" and isinstance(call.args[1], ir.FloatImm) else None
    if exponent == 2:
        return dtypes.rounded(e.b, e.b.fmul(args[0], args[0]), call.ty)
    if exponent in (3, 4, 5, 6) and call.ty.bits <= 32:
        return dtypes.rounded(e.b, mathematics.whole_power(Number(e.b, args[0]), int(exponent)).value, call.ty)
    return dtypes.rounded(e.b, mathematics.apply(e.b, call.op, args), call.ty)


@_intrinsic("ldexp", operands="[if]{2}")
def _ldexp(e: Emitter, call: Any) -> Value:
    ty = call.ty if call.ty.kind == "float" else ir.prim_type("float64")
    b, x, power = e.b, _converted(e, call.args[0], ty), _converted(e, call.args[1], ir.INT64)
    power = b.intrinsic("smax", b.intrinsic("smin", power, literal(power.type, 4096)), literal(power.type, -4096))
    x, power = b.alike(x, b.resized(power, I32, True))
    return dtypes.convert(b, b.intrinsic("ldexp", x, power, overloads=[x.type, power.type]), ty, call.ty)


@_intrinsic("isnan", operands="[if]")
def _isnan(e: Emitter, call: Any) -> Value:
    x = e.number(call.args[0])
    return e.b.fcmp_unordered("!=", x, x) if call.args[0].ty.kind == "float" else e.b.spread(I1(0), lanes_of(x))


@_intrinsic("popcount", "clz", operands="i")
def _count_bits(e: Emitter, call: Any) -> Value:
    if not call.ty.is_integer:
        raise e.refusal(f"`T.{call.op}` is defined only for integers")
    x = e.number(call.args[0])
    count = e.b.intrinsic("ctpop", x) if call.op == "popcount" else e.b.intrinsic("ctlz", x, I1(0))
    return e.b.resized(count, dtypes.register_type(call.ty), False)


@_intrinsic(*TRANSPARENT_CALLS, operands=".")
def _operand(e: Emitter, call: Any) -> Any:
    return e.value(call.args[0])


@_intrinsic("if_then_else", operands="i..")
def _if_then_else(e: Emitter, call: Any) -> Value:
    return choose(e, *call.args)


@_intrinsic("undef", "assume", "prefetch", "start_profile_intrinsic", "end_profile_intrinsic", "tvm_warp_activemask")
def _hint(e: Emitter, call: Any) -> Any:
    return None if call.ty is ir.VOID else dtypes.constant(0 if call.op == "undef" else -1, call.ty)


@_intrinsic("vscale", operands="")
def _vector_scale(e: Emitter, call: Any) -> Value:
    """A script with scalable vectors is right for any scale, so they get their least length."""
    return I32(1)


@_intrinsic(WINDOW_INDEX, operands="iis")
def _window_index(e: Emitter, call: Any) -> Value:
    b, index, extent = e.b, *[_converted(e, arg, ir.INT64) for arg in call.args[:2]]
    name = getattr(call.args[2], "value", "")
    message = ["index ", index, f" is out of range for an axis of `{name}` with extent ", extent]
    e.fail_if(b.icmp_unsigned(">=", *b.alike(index, extent)), *message, kind="IndexError")
    return dtypes.convert(b, index, ir.INT64, call.ty) if is_number(call.ty) else None


@_intrinsic("reinterpret", operands="[ifbp]")
def _reinterpret(e: Emitter, call: Any) -> Any:
    b, source, target = e.b, call.args[0].ty, call.ty
    if isinstance(source, ir.PointerType) and isinstance(target, ir.PointerType):
        return e.value(call.args[0])
    if not isinstance(source, ir.PrimType) or not isinstance(target, ir.PrimType):
        raise e.refusal("`T.reinterpret` between a pointer and a number cannot run here")
    if source.bits * source.lanes != target.bits * target.lanes:
        raise e.refusal(f"`T.reinterpret` needs dtypes of one size, got {source.dtype} and {target.dtype}")
    bits = dtypes.to_memory(b, e.number(call.args[0]), source)
    if source.bits < 8:
        bits = b.resized(bits, ll.IntType(source.bits), False)
    lanes, element = lanes_of(bits) * source.bits // target.bits, dtypes.memory_type(target)
    bits = b.bitcast(bits, vector_of(element if target.bits >= 8 else ll.IntType(target.bits), lanes))
    return dtypes.from_memory(b, bits if element_of(bits.type) == element else b.resized(bits, element, False), target)


@_intrinsic("vectorlow", "vectorhigh", "vectorcombine", operands="i+|f+")
def _part_of_vectors(e: Emitter, call: Any) -> Value:
    start = call.ty.lanes * (call.op == "vectorhigh")
    if any(arg.ty.element is not call.ty.element for arg in call.args):
        raise e.refusal(f"`T.{call.op}` cannot change the dtype of the lanes")
    return picked_lanes(e, call.args, range(start, start + call.ty.lanes))


@_intrinsic("get_active_lane_mask", operands="ii")
def _active_lanes(e: Emitter, call: Any) -> Value:
    base, limit = [cast(arg, ir.INT64) for arg in call.args]
    return _converted(e, ir.Ramp(base, ir.IntImm(1, ir.INT64), call.ty.lanes, call.ty.scalable) < limit, call.ty)


@_intrinsic("masked_load", operands="bi+")
def _masked_load(e: Emitter, call: Any) -> Value:
    buffer, *indices, mask = call.args
    return choose(e, mask, ir.BufferLoad(buffer, tuple(indices)), cast(ir.IntImm(0), call.ty))


@_intrinsic("masked_store", operands="b[if]i+")
def _masked_store(e: Emitter, call: Any) -> None:
    buffer, value, *indices, mask = call.args
    branch(e, mask, lambda: memory.store(e, buffer, tuple(indices), e.number(value)), None)


def _rounding_product(x: ir.Expr, y: ir.Expr, q: ir.Expr, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    wide = ir.INT64.with_lanes_of(x.ty)
    x, y, q, left, right = [cast(part, wide) for part in (x, y, q, left, right)]
    return ((x << left) * y + (cast(ir.IntImm(1), wide) << (right + q - 1))) >> (right + q)


@_intrinsic("q_multiply_shift", operands="i{4}")
def _fixed_point_product(e: Emitter, call: Any) -> Value:
    x, y, q, shift = call.args
    zero = cast(ir.IntImm(0), shift.ty)
    return _converted(e, _rounding_product(x, y, q, ir.Max(shift, zero), ir.Max(zero - shift, zero)), call.ty)


@_intrinsic("q_multiply_shift_per_axis", operands="i{7}")
def _fixed_point_product_per_axis(e: Emitter, call: Any) -> Value:
    x, y, left, right, q, shifts_left, _ = call.args
    left = ir.Select(cast(shifts_left, ir.BOOL), left, cast(ir.IntImm(0), left.ty))
    return _converted(e, _rounding_product(x, y, q, left, right), call.ty)


@_intrinsic("dp4a", operands="iii")
def _dot_product(e: Emitter, call: Any) -> Value:
    x, y, start = [_converted(e, arg, ir.INT32) for arg in call.args]
    if (lanes_of(x), lanes_of(y)) != (4, 4) or lanes_of(start) > 1:
        raise e.refusal("`T.dp4a` takes two vectors of four lanes, and a scalar")
    return e.b.add(start, e.b.intrinsic("vector.reduce.add", e.b.mul(x, y), result=I32))


@_intrinsic(*JUMPS, operands="")
def _jump(e: Emitter, call: Any) -> None:
    if not e.loop_exits or e.lanes > 1:
        raise e.refusal(f"`{call.op.removesuffix('_loop')}` is not inside a serial loop")
    e.b.branch(e.loop_exits[-1][call.op == "continue_loop"])
    e.b.position_at_end(e.b.append_basic_block())


@_intrinsic("address_of", operands=".")
def _address_of(e: Emitter, call: Any) -> Any:
    target = call.args[0]
    if isinstance(target, ir.Buffer):
        return memory.address_of(e, target, ())
    if not isinstance(target, ir.BufferLoad):
        raise e.refusal("`T.address_of` takes a buffer or one of its elements")
    return memory.address_of(e, target.buffer, target.indices)


@_intrinsic("tvm_access_ptr", operands="[if][bp]iii")
def _access_pointer(e: Emitter, call: Any) -> Any:
    ty = call.args[0].ty
    distance = times(e.ranges.terms(call.args[2]), number(item_bytes(ty) * ty.lanes))
    return memory.advanced(e, memory.pointer_of(e, call.args[1]), distance)


@_intrinsic("handle_add_byte_offset", "ptr_byte_offset", operands="[bp]i.?")
def _moved_pointer(e: Emitter, call: Any) -> Any:
    return memory.advanced(e, memory.pointer_of(e, call.args[0]), e.ranges.terms(call.args[1]))


@_intrinsic("isnullptr", operands="[bp]")
def _is_null(e: Emitter, call: Any) -> Value:
    return e.b.icmp_unsigned("==", e.own(memory.pointer_of(e, call.args[0]).address), NULL)


def _callee(e: Emitter, call: Any) -> str:
    if not call.args or not isinstance(call.args[0], ir.StringImm):
        raise e.refusal(f"`T.{call.op}` needs the name of a function")
    return call.args[0].value


@_intrinsic("call_extern", "call_pure_extern")
def _extern(e: Emitter, call: Any) -> Any:
    name, args = _callee(e, call), call.args[1:]
    if function := e.unit.exported.get(name):
        return calls.call_function(e, function, args, call.ty)
    base = name if name in mathematics.C_LIBRARY else name.removesuffix("f")
    if mathematics.C_LIBRARY.get(base) != len(args):
        hint = "T.call_extern calls the module's functions and those of <math.h>; use T.call_packed for your own"
        raise e.refusal(f"the external function `{name}` cannot be called with these arguments", hint)
    ty = ir.prim_type("float64" if base == name else "float32")
    result = mathematics.call_library(e.b, base, [_converted(e, arg, ty) for arg in args])
    return None if call.ty is ir.VOID else dtypes.convert(e.b, result, ty, call.ty)


@_intrinsic("call_llvm_intrin", "call_llvm_pure_intrin")
def _llvm_intrinsic(e: Emitter, call: Any) -> Any:
    full_name, args = _callee(e, call), call.args[1:]
    name = full_name.removeprefix("llvm.").split(".")[0]
    name = _LLVM_NAMES.get(name, name)
    arity = 1 if name in ("popcount", "clz") else mathematics.C_LIBRARY.get(name)
    if name == "prefetch":
        return _hint(e, call)
    if arity is None or len(args) < arity:
        raise e.refusal(f"the LLVM intrinsic `{full_name}` cannot run here")
    # Older releases write the number of the arguments before them.
    args = args[1:] if len(args) > arity + (name == "clz") else args
    if full_name.split(".")[1:2] == ["round"]:
        return _extern(e, ir.PrimCall("call_extern", (ir.StringImm("round"), *args), call.ty))
    return _call(e, ir.PrimCall(name, args[:arity], call.ty))


@_intrinsic("call_packed", "call_cpacked")
def _packed(e: Emitter, call: Any) -> Any:
    name = _callee(e, call)
    if function := e.unit.exported.get(name):
        result = calls.call_function(e, function, call.args[1:], call.ty)
        return e.b.resized(I64(0), I32, True) if result is None else result
    return calls.call_packed(e, name, call.args[1:], call.ty)
