"""Entry points in TVM's packed convention: `int f(void* handle, TVMFFIAny* args, int count, TVMFFIAny* result)`."""

from __future__ import annotations

import os
from itertools import combinations
from typing import Any

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend import abi
from tvmscript.backend.abi import Argument, Context, DLTensor, FFIType, is_number
from tvmscript.backend.arguments import Signature
from tvmscript.backend.llvm.emitter import Emitter, Failure, listed
from tvmscript.backend.llvm.parameters import field_of
from tvmscript.backend.llvm.unit import Unit
from tvmscript.backend.llvm.values import DOUBLE, I1, I8, I32, I64, NULL, POINTER, VOID, Builder, Number, Value
from tvmscript.backend.passes import is_finalized
from tvmscript.errors import printable
from tvmscript.nodes.arithmetic import integer_range

_PACKED = ll.FunctionType(I32, [POINTER, POINTER, I32, POINTER])
_REPORT = "report_failure"
_MESSAGE_BYTES = 2048
_ANY_WORDS = 2


def export(unit: Unit, function: ir.PrimFunc, symbol: str) -> None:
    kernel = unit.function(function)
    kernel.linkage = "internal"
    e = Emitter(unit, ll.Function(unit.code, _PACKED, abi.FFI_SYMBOL_PREFIX + symbol), function)
    b, (_, args, count, result), params = e.b, e.function.args, function.params
    e.context, frame = e.slot(I64, abi.CONTEXT_WORDS), e.slot(I64, abi.ARGUMENT_WORDS * max(1, len(params)))
    b.intrinsic("memset", e.context, I8(0), I64(8 * abi.CONTEXT_WORDS), I1(0), result=VOID, overloads=[POINTER, I64])
    miscounted = b.icmp_signed("!=", count, I32(len(params)))
    e.fail_if(miscounted, f"`{symbol}` takes {len(params)} arguments, got ", b.sext(count, I64), kind="TypeError")
    extents = {}
    for position, param in enumerate(params):
        tag = Number(b, b.load(b.field(args, _ANY_WORDS * position), typ=I32))
        word = b.load(b.field(args, _ANY_WORDS * position + 1), typ=I64)
        fields = [_number(e, param, tag, word)] if is_number(param.ty) else _tensor(e, param, tag, word)
        for field, value in zip((Argument.value, Argument.shape, Argument.strides, Argument.room), fields):
            b.store(value, field_of(b, frame, position, field))
        if len(fields) > 1:
            extents[param] = Number(b, fields[0]), Number(b, b.add(fields[0], fields[-1]))
    signature, overlap = Signature(function), I1(0)
    for first, second in combinations(extents, 2):
        if signature.may_write(first) or signature.may_write(second):
            (start, end), (other_start, other_end) = extents[first], extents[second]
            overlap = b.or_(overlap, ((start < other_end) & (other_start < end)).value)
    if is_finalized(function) or (function.attrs or {}).get("tirx.noalias"):
        e.fail_if(overlap, f"the arguments of `{symbol}` overlap in memory", kind="ValueError")
    elif not isinstance(overlap, ll.Constant):
        in_order = unit.function(function, may_alias=True)
        in_order.linkage = "internal"
        with b.if_then(overlap, likely=False):
            _call(e, in_order, frame, result)
            e.leave(I32(0))
    _call(e, kernel, frame, result)
    e.finish()
    with b.if_then(b.icmp_signed("!=", e.status, I32(0)), likely=False):
        b.external(_REPORT, VOID, e.context)
        b.ret(I32(-1))
    b.ret(I32(0))


def _call(e: Emitter, kernel: Any, frame: Value, result: Value) -> None:
    b, ty = e.b, e.unit.result_type(e.source)
    e.pass_on_failure(b.call(kernel, [e.context, frame]))
    tag = FFIType.NONE if ty is None else {"float": FFIType.FLOAT, "bool": FFIType.BOOL}.get(ty.kind, FFIType.INT)
    b.store(I32(int(tag)), result)
    b.store(I32(0), b.offset(result, I8, I64(abi.FFIAny.zero_padding.offset)))
    b.store(b.load(b.field(e.context, Context.result.offset // 8), typ=I64), b.field(result, 1))


def _is(tag: Number, kind: FFIType) -> Number:
    return tag.compare("==", int(kind))


def _number(e: Emitter, param: Any, tag: Number, word: Value) -> Value:
    b, ty = e.b, param.ty
    is_integer = _is(tag, FFIType.INT) | _is(tag, FFIType.BOOL)
    is_right = is_integer | _is(tag, FFIType.FLOAT) if ty.kind == "float" else is_integer
    e.fail_if(b.not_(is_right.value), f"argument `{param.name}` must be a number of dtype {ty.dtype}", kind="TypeError")
    if ty.kind == "float":
        return b.select(is_integer.value, b.bitcast(b.sitofp(word, DOUBLE), I64), word)
    if ty.bits < 64:
        (low, high), value = integer_range(ty), Number(b, word)
        message = f"argument `{param.name}` must fit {ty.dtype}, got "
        e.fail_if(((value < low) | (value > high)).value, message, word, kind="ValueError")
    return word


def _dl_dtype(e: Emitter, ty: ir.PrimType) -> int:
    code = abi.DL_TYPE_CODES.get(ty.element.dtype, abi.DL_TYPE_CODES[ty.kind])
    if ty.bits != 8 * abi.item_bytes(ty):
        raise e.refusal(f"a library cannot take {ty.dtype}, whose elements DLPack packs into parts of bytes")
    return code | ty.bits << 8 | ty.lanes << 16


def _tensor(e: Emitter, param: Any, tag: Number, word: Value) -> list[Value]:
    """The address, shape, strides and room of a tensor, which is checked."""
    b, subject = e.b, f"argument `{param.name}`"
    is_tensor = _is(tag, FFIType.TENSOR) | _is(tag, FFIType.DLTENSOR_POINTER)
    e.fail_if(b.not_(is_tensor.value), f"{subject} must be a tensor", kind="TypeError")
    header = b.select(_is(tag, FFIType.TENSOR).value, I64(abi.FFITensor.tensor.offset), I64(0))
    tensor = b.inttoptr(b.add(word, header), POINTER)

    def read(field: Any, ty: Any = I64) -> Value:
        return b.load(b.offset(tensor, I8, I64(field.offset)), typ=ty)

    on_cpu = b.icmp_signed("==", read(DLTensor.device_type, I32), I32(abi.DL_CPU))
    e.fail_if(b.not_(on_cpu), f"{subject} must be on the CPU", kind="ValueError")
    rank, dtype = b.sext(read(DLTensor.ndim, I32), I64), Number(b, b.zext(read(DLTensor.dtype, I32), I64))
    bits, lanes = (dtype >> 8) & 0xFF, dtype >> 16
    if isinstance(param, ir.Buffer):
        received = ["DLPack's (code, bits, lanes) ", *listed([(dtype & 0xFF).value, bits.value, lanes.value])]
        wrong = dtype.compare("!=", _dl_dtype(e, param.element)).value
        e.fail_if(wrong, f"{subject} must have dtype {param.dtype}, got ", *received, kind="TypeError")
        wrong = b.icmp_signed("!=", rank, I64(len(param.shape)))
        e.fail_if(wrong, f"{subject} must have {len(param.shape)} dimensions, got ", rank, kind="ValueError")
    shape, strides = read(DLTensor.shape, POINTER), read(DLTensor.strides, POINTER)
    strides, span = _measure(e, param, rank, shape, strides)
    address = b.add(read(DLTensor.data), read(DLTensor.byte_offset))
    return [address, shape, strides, ((Number(b, span) * bits * lanes) >> 3).value]


def _measure(e: Emitter, param: Any, rank: Value, shape: Value, given: Value) -> tuple[Value, Value]:
    """A tensor's strides, which DLPack may leave out, and the elements that it spans."""
    b, is_strided = e.b, bool(getattr(param, "strides", ()))
    strides = e.slot(I64, len(param.shape)) if is_strided else NULL
    count, span, is_wrong = e.slot(I64), e.slot(I64), e.slot(I1)
    for slot, start in ((count, I64(1)), (span, I64(1)), (is_wrong, I1(0))):
        b.store(start, slot)
    with e.counting(I64(0), rank, I64(1)) as counter:
        axis = b.sub(b.sub(rank, I64(1)), counter)
        size, compact = Number(b, b.load(b.offset(shape, I64, axis), typ=I64)), Number(b, b.load(count, typ=I64))
        source = b.select(b.icmp_unsigned("==", given, NULL), count, b.offset(given, I64, axis))
        stride = Number(b, b.load(source, typ=I64))
        if is_strided:
            b.store(stride.value, b.offset(strides, I64, axis))
        wrong = (size > 1) & (stride < 0 if is_strided else stride.compare("!=", compact))
        b.store(b.or_(b.load(is_wrong, typ=I1), wrong.value), is_wrong)
        b.store((compact * size).value, count)
        b.store(b.add(b.load(span, typ=I64), ((size - 1) * stride).value), span)
    has_elements = b.icmp_signed(">", b.load(count, typ=I64), I64(0))
    message = f"argument `{param.name}` must {'have no negative stride' if is_strided else 'be contiguous'}"
    e.fail_if(b.and_(has_elements, b.load(is_wrong, typ=I1)), message, kind="ValueError")
    return strides, b.select(has_elements, b.load(span, typ=I64), I64(0))


def _text(unit: Unit, text: str) -> Value:
    data = bytearray(printable(text).encode() + b"\0")
    variable = ll.GlobalVariable(unit.code, ll.ArrayType(I8, len(data)), unit.code.get_unique_name("text"))
    variable.initializer, variable.global_constant, variable.linkage = variable.value_type(data), True, "private"
    variable.type = POINTER
    return variable


def _format(failure: Failure) -> str:
    parts = [f"{failure.span!r}: " * bool(failure.span), *failure.parts]
    return "".join(["%lld" if part is None else part.replace("%", "%%") for part in parts])


def define_reporting(unit: Unit) -> None:
    """Write the function that raises a failed check through tvm-ffi. Call this when all checks are written."""
    if _REPORT not in unit.code.globals:
        return
    function = unit.code.globals[_REPORT]
    function.linkage = "internal"
    b, context = Builder(function.append_basic_block()), function.args[0]
    texts = [_text(unit, text) for failure in unit.failures for text in (failure.kind, _format(failure))]
    table = ll.GlobalVariable(unit.code, ll.ArrayType(POINTER, len(texts)), "failures")
    table.initializer, table.global_constant, table.linkage = table.value_type(texts), True, "private"
    row = b.offset(table, I64, b.mul(b.sub(b.load(context, typ=I64), I64(1)), I64(2)))
    kind, form = [b.load(b.field(row, column), typ=POINTER) for column in range(2)]
    most = max([failure.parts.count(None) for failure in unit.failures])
    values = [b.load(b.field(context, Context.values.offset // 8 + position), typ=I64) for position in range(most)]
    message = b.alloca(I8, I32(_MESSAGE_BYTES))
    message.type = POINTER
    write = ll.Function(unit.code, ll.FunctionType(I32, [POINTER, I64, POINTER], var_arg=True), "snprintf")
    b.call(write, [message, I64(_MESSAGE_BYTES), form, *values])
    # The library finds tvm-ffi when it first fails, so that it needs none to be built or loaded.
    handle = b.external("dlopen", POINTER, _text(unit, abi.FFI_LIBRARY), I32(os.RTLD_LAZY))
    setter = b.external("dlsym", POINTER, handle, _text(unit, "TVMFFIErrorSetRaisedFromCStr"))
    with b.if_then(b.icmp_unsigned("!=", setter, NULL)):
        setter = b.inttoptr(b.ptrtoint(setter, I64), ll.PointerType(ll.FunctionType(VOID, [POINTER, POINTER])))
        b.call(setter, [kind, message])
    b.ret_void()
