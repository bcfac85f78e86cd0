"""Binary operations on LLVM values, with NumPy's results where LLVM's differ or are undefined."""

from __future__ import annotations

from typing import Any

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.llvm.dtypes import rounded
from tvmscript.backend.llvm.values import Builder, Number, Value, literal

_ON_FLOATS: dict[type, str] = {ir.Add: "fadd", ir.Sub: "fsub", ir.Mul: "fmul", ir.Div: "fdiv", ir.Mod: "frem"}
_ON_INTEGERS: dict[type, str] = {
    **{ir.Add: "add", ir.Sub: "sub", ir.Mul: "mul", ir.And: "and_", ir.Or: "or_"},
    **{ir.BitwiseAnd: "and_", ir.BitwiseOr: "or_", ir.BitwiseXor: "xor"},
}


def operate(b: Builder, operation: Any, x: Value, y: Value, ty: ir.PrimType) -> Value:
    """`operation` on two values of dtype `ty`. The divisor of an integer has been checked not to be zero."""
    x, y = b.alike(x, y)
    if issubclass(operation, ir.Comparison):
        if ty.kind in ("uint", "bool"):
            return b.icmp_unsigned(operation.symbol, x, y)
        return Number(b, x).compare(operation.symbol, Number(b, y)).value
    if ty.kind == "float":
        if operation in (ir.Min, ir.Max):
            first, second = Number(b, x), Number(b, y)
            chosen = second.unless(first > second if operation is ir.Max else first < second, first)
            return chosen.unless(first.compare("!=", first), first).value
        if operation in _ON_FLOATS:
            return rounded(b, getattr(b, _ON_FLOATS[operation])(x, y), ty)
        return rounded(b, _float_floor_division(operation, Number(b, x), Number(b, y)).value, ty)
    if operation is ir.Add and ty.kind == "bool":
        return b.or_(x, y)
    if operation in _ON_INTEGERS:
        return getattr(b, _ON_INTEGERS[operation])(x, y)
    if operation in (ir.Min, ir.Max):
        return b.intrinsic(("s" if ty.kind == "int" else "u") + operation.__name__.lower(), x, y)
    if operation in ir.DIVISIONS:
        return divide(b, operation, x, y, ty.kind == "int", _is_positive_literal(y))
    return _shift(b, operation, x, y, ty)


def _is_positive_literal(value: Value) -> bool:
    return isinstance(value, ll.Constant) and "-" not in value.get_reference()


def divide(b: Builder, operation: type, x: Value, y: Value, signed: bool, positive_divisor: bool) -> Value:
    is_quotient = operation in (ir.Div, ir.FloorDiv)
    if not signed:
        return (b.udiv if is_quotient else b.urem)(x, y)
    dividend, divisor = Number(b, x), Number(b, y)
    if positive_divisor:
        quotient = Number(b, b.sdiv(x, y))
    else:
        # Dividing the least integer by -1 would trap.
        negating = divisor.compare("==", -1)
        quotient = Number(b, b.sdiv(x, divisor.unless(negating, 1).value)).unless(negating, 0 - dividend)
    remainder = dividend - quotient * divisor
    if operation in (ir.Div, ir.Mod):
        return (quotient if is_quotient else remainder).value
    rounded_up = remainder < 0 if positive_divisor else remainder.compare("!=", 0) & ((remainder ^ divisor) < 0)
    if is_quotient:
        return quotient.unless(rounded_up, quotient - 1).value
    return remainder.unless(rounded_up, remainder + divisor).value


def _float_floor_division(operation: type, x: Number, y: Number) -> Number:
    """Python's `//` and `%`, which start from the exact remainder so that the two agree."""
    remainder = Number(x.builder, x.builder.frem(x.value, y.value))
    zero = Number(x.builder, x.of(0.0))
    rounded_up = remainder.compare("!=", 0) & ((y < 0) ^ (remainder < 0))
    if operation is ir.FloorMod:
        return remainder.unless(rounded_up, remainder + y).unless(remainder.compare("==", 0), zero.call("copysign", y))
    quotient = (x - remainder) / y
    quotient = quotient.unless(rounded_up, quotient - 1)
    floor = quotient.call("floor")
    floor = floor.unless(quotient - floor > 0.5, floor + 1)
    return floor.unless(quotient.compare("==", 0), zero.call("copysign", x / y)).unless(y.compare("==", 0), x / y)


def _shift(b: Builder, operation: type, x: Value, count: Value, ty: ir.PrimType) -> Value:
    last = literal(x.type, 0 if ty.kind == "bool" else ty.bits - 1)
    if operation is ir.RShift and ty.kind == "int":
        return b.ashr(x, b.intrinsic("umin", count, last))
    shifted = (b.shl if operation is ir.LShift else b.lshr)(x, count)
    return b.select(b.icmp_unsigned(">", count, last), literal(x.type, 0), shifted)


def combine_lanes(b: Builder, operation: type, vector: Value, ty: ir.PrimType) -> Value:
    element = vector.type.element
    if ty.kind == "float" and operation in (ir.Add, ir.Mul):
        name, start = ("fadd", -0.0) if operation is ir.Add else ("fmul", 1.0)
        options = {"result": element, "overloads": [vector.type], "fastmath": ["reassoc"]}
        return b.intrinsic(f"vector.reduce.{name}", element(start), vector, **options)
    if operation in (ir.Min, ir.Max):
        name = operation.__name__.lower()
        name = f"f{name}imum" if ty.kind == "float" else ("s" if ty.kind == "int" else "u") + name
    else:
        name = "or" if operation is ir.Add and ty.kind == "bool" else _ON_INTEGERS[operation].rstrip("_")
    return b.intrinsic(f"vector.reduce.{name}", vector, result=element)
