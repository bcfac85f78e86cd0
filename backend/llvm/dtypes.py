"""How each dtype is held in registers and in memory, and conversions between dtypes.

A float of fewer than 32 bits is held as a float32 that is rounded after each operation, which is how NumPy computes.
"""

from __future__ import annotations

from functools import cache
from math import inf, nan
from typing import Any

import numpy as np
from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.abi import item_bytes, numpy_dtype
from tvmscript.backend.llvm.target import converts_float16
from tvmscript.backend.llvm.values import (
    DOUBLE,
    FLOAT,
    HALF,
    I1,
    I16,
    I32,
    I64,
    Builder,
    Number,
    Value,
    literal,
    shaped,
)


@cache
def register_type(ty: ir.PrimType) -> Any:
    """The type of one lane in a register."""
    if ty.kind == "float":
        return DOUBLE if ty.bits == 64 else FLOAT
    return I1 if ty.kind == "bool" else ll.IntType(ty.bits)


@cache
def memory_type(ty: ir.PrimType) -> Any:
    return register_type(ty) if ty.kind == "float" and ty.bits >= 32 else ll.IntType(8 * item_bytes(ty))


def is_narrow(ty: ir.PrimType) -> bool:
    return ty.kind == "float" and ty.bits < 32


def constant(number: float, ty: ir.PrimType) -> Value:
    if is_narrow(ty):
        with np.errstate(all="ignore"):
            number = float(numpy_dtype(ty).type(number))
    return ll.Constant(register_type(ty), number)


def from_memory(b: Builder, stored: Value, ty: ir.PrimType) -> Value:
    if ty.kind == "bool":
        return b.icmp_unsigned("!=", stored, literal(stored.type, 0))
    if not is_narrow(ty):
        return stored if ty.kind == "float" else b.resized(stored, register_type(ty), False)
    if ty.element.dtype == "float16" and converts_float16():
        return b.fpext(b.bitcast(stored, shaped(HALF, stored)), shaped(FLOAT, stored))
    code = Number(b, b.resized(stored, I32, False))
    return ((code << 16).as_float() if ty.element.dtype == "bfloat16" else _small_float(ty.element).decode(code)).value


def to_memory(b: Builder, value: Value, ty: ir.PrimType) -> Value:
    if not is_narrow(ty):
        return value if ty.kind == "float" else b.resized(value, memory_type(ty), False)
    if ty.element.dtype == "float16" and converts_float16():
        return b.bitcast(b.fptrunc(value, shaped(HALF, value)), shaped(I16, value))
    x = Number(b, value)
    if ty.element.dtype == "bfloat16":
        code = _nearest_even(x.bits(), 16).unless(x.compare("!=", x), 0x7FC0)
    else:
        code = _small_float(ty.element).encode(x)
    return b.resized(code.value, memory_type(ty), False)


def rounded(b: Builder, value: Value, ty: ir.PrimType) -> Value:
    return from_memory(b, to_memory(b, value, ty), ty) if is_narrow(ty) else value


def _nearest_even(bits: Number, dropped: int) -> Number:
    return (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped


class _SmallFloat:
    """A format that the CPU cannot convert. ml_dtypes tells its fields and its special codes."""

    def __init__(self, ty: ir.PrimType) -> None:
        import ml_dtypes

        dtype, codes = numpy_dtype(ty), f"u{item_bytes(ty)}"
        info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
        self.mantissa, self.least_exponent, self.largest = int(info.nmant), int(info.minexp), float(info.max)
        self.sign = 1 << ty.bits - 1 if self.mantissa else 0
        with np.errstate(all="ignore"):
            samples = np.array([self.largest, inf, nan, -0.0], np.float32).astype(dtype).view(codes)
            values = np.arange(1 << ty.bits, dtype=codes).view(dtype).astype(np.float32)
        self.largest_code, self.overflow_code, self.nan_code, self.negative_zero_code = samples.tolist()
        self.has_infinity = bool(np.isinf(values).any())
        self.has_nan = bool(np.isnan(values).any())

    def decode(self, code: Number) -> Number:
        if not self.sign:
            return (code << 23).as_float().unless(code < 1, 2.0**-127).unless(code > 254, nan)
        magnitude = code & (self.sign - 1)
        value = ((magnitude << 23 - self.mantissa) + (126 + self.least_exponent << 23)).as_float()
        tiny = magnitude.converted("sitofp", FLOAT) * 2.0 ** (self.least_exponent - self.mantissa)
        value = value.unless(magnitude < 1 << self.mantissa, tiny).unless(magnitude > self.largest_code, nan)
        if self.has_infinity:
            value = value.unless(magnitude.compare("==", self.overflow_code), inf)
        value = value.unless((code & self.sign) > 0, -value)
        return value.unless(code.compare("==", self.nan_code), nan) if self.has_nan else value

    def encode(self, x: Number) -> Number:
        if not self.sign:
            code = ((x.bits() + (1 << 22)) >> 23).unless(x < 1.5 * 2.0**-127, 0)
            return code.unless(x.compare("<=", 0) | x.compare("!=", x) | (code > 255), 255)
        size = abs(x)
        code = _nearest_even(size.bits(), 23 - self.mantissa) - (126 + self.least_exponent << self.mantissa)
        # Adding a large power of two leaves the subnormal's code, rounded, in the low bits.
        tiny = (size + 2.0 ** (self.least_exponent - self.mantissa + 23)).bits() & 0xFFFF
        code = code.unless(size < 2.0**self.least_exponent, tiny)
        code = code.unless(code > self.largest_code, self.overflow_code)
        negative = (code | self.sign).unless(code < 1, self.negative_zero_code)
        return code.unless(x.bits() < 0, negative).unless(x.compare("!=", x), self.nan_code)


_small_float = cache(_SmallFloat)


def convert(b: Builder, value: Value, source: ir.PrimType, target: ir.PrimType) -> Value:
    """`value` cast as NumPy's `astype` does."""
    element = register_type(target)
    if target.kind == "bool" and source.kind != "bool":
        return Number(b, value).compare("!=", 0).value
    if source.kind != "float":
        if target.kind != "float":
            return b.resized(value, element, source.kind == "int")
        return rounded(b, (b.sitofp if source.kind == "int" else b.uitofp)(value, shaped(element, value)), target)
    if target.kind != "float":
        return _float_to_integer(Number(b, value), target)
    if source.bits == 64 and target.element.dtype == "float16":
        value = _round_to_odd(Number(b, value)).value
    elif (source.bits == 64) != (target.bits == 64):
        value = (b.fptrunc if source.bits == 64 else b.fpext)(value, shaped(element, value))
    return rounded(b, value, target)


def _round_to_odd(x: Number) -> Number:
    """A float64 as a float32 that rounds to the same float16."""
    bits, dropped = x.bits(), (1 << 29) - 1
    return bits.unless((bits & dropped) > 0, (bits & ~dropped) | 1 << 29).as_float().converted("fptrunc", FLOAT)


def _float_to_integer(x: Number, target: ir.PrimType) -> Value:
    # LLVM leaves a value out of range undefined. It becomes the least integer, as in NumPy on x86.
    wide = I32 if target.bits + (target.kind == "uint") <= 32 else I64
    limit = 1 << wide.width - 1
    fits = abs(x) < float(limit)
    result = Number(x.builder, literal(shaped(wide, x.value), -limit)).unless(fits, x.converted("fptosi", wide))
    if target.kind == "uint" and target.bits == 64:
        result = result.unless(x.compare(">=", float(limit)) & (x < 2.0 * limit), x.converted("fptoui", wide))
    return x.builder.resized(result.value, register_type(target), True)
