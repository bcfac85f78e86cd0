"""Building scalar expressions as a script does: literals get a dtype, operands are promoted, constants fold."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from typing import Any

from tvmscript.errors import Mistake
from tvmscript.nodes.buffers import BufferLoad
from tvmscript.nodes.expressions import (
    BINARY_NODES,
    DIVISIONS,
    EQ,
    GE,
    GT,
    LE,
    LT,
    NE,
    Add,
    And,
    Binary,
    BitwiseAnd,
    BitwiseNot,
    BitwiseOr,
    BitwiseXor,
    Broadcast,
    Cast,
    Comparison,
    Div,
    Expr,
    FloatImm,
    FloorDiv,
    FloorMod,
    IntImm,
    LShift,
    Max,
    Min,
    Mod,
    Mul,
    Not,
    Or,
    PrimCall,
    Ramp,
    RShift,
    Select,
    Sub,
    Var,
)
from tvmscript.nodes.schema import Node
from tvmscript.nodes.types import BOOL, FLOAT32, INT32, INT64, LARGEST_FLOATS, VOID, PointerType, PrimType, prim_type

BY_SYMBOL = {cls.symbol: cls for cls in BINARY_NODES if cls.symbol}
TRUE, FALSE = IntImm(1, BOOL), IntImm(0, BOOL)
# TVM's bound on bfloat16 literals is above the type's range, and its T.max_value writes one that is, too.
_LARGEST_LITERALS = {"bfloat16": 3.895313892515354e38, **{key: LARGEST_FLOATS[key] for key in ("float16", "float32")}}
_INTEGER_ONLY = frozenset({BitwiseAnd, BitwiseOr, BitwiseXor, LShift, RShift})
_PLAIN = {symbol: BY_SYMBOL[symbol] for symbol in ("+", "-", "*", "//", "%", "<", "<=", ">", ">=", "==", "!=")}
_VARYING: frozenset[Any] = frozenset({Var, BufferLoad, Cast, PrimCall, *BINARY_NODES})


def describe(value: object) -> str:
    """What kind of thing `value` is, for messages."""
    if isinstance(value, Expr) and type(value.ty) is PrimType:
        return f"a value of dtype {value.ty.dtype}"
    if isinstance(value, Expr) and type(value).__name__ in ("Var", "DataflowVar", "Call"):
        return f"a value of type {value.ty.script()}"
    if value is None or isinstance(value, bool | float) or (isinstance(value, str | int) and len(f"{value}") < 40):
        return repr(value)
    name = getattr(value, "description", None) if not isinstance(value, Node) else None
    return name or f"a{'n' * (type(value).__name__[0] in 'AEIOUaeiou')} {type(value).__name__}"


def integer_range(ty: PrimType) -> tuple[int, int]:
    if ty.kind == "int":
        return -(1 << ty.bits - 1), (1 << ty.bits - 1) - 1
    return 0, 1 if ty.kind == "bool" else (1 << ty.bits) - 1


def value_range(ty: PrimType) -> tuple[float, float]:
    """The least and the greatest finite value of a scalar type."""
    return (-LARGEST_FLOATS[ty.dtype], LARGEST_FLOATS[ty.dtype]) if ty.kind == "float" else integer_range(ty)


def constant(value: float, ty: PrimType) -> Expr:
    """The number `value` as an expression of type `ty`, which it must fit."""
    if not ty.is_scalar:
        return Broadcast(constant(value, ty.element), ty.lanes, ty.scalable)
    if ty.kind == "float":
        if abs(value) > _LARGEST_LITERALS.get(ty.dtype, LARGEST_FLOATS["float64"]) and abs(value) != math.inf:
            raise Mistake(f"{value} does not fit {ty.dtype}")
        return FloatImm(float(value), ty)
    if ty.kind == "bool":
        return TRUE if value else FALSE
    low, high = integer_range(ty)
    if not ty.is_integer or not low - 1 < value < high + 1:
        raise Mistake(f"{value} does not fit {ty.dtype}")
    return IntImm(int(value), ty)


def as_scalar(value: Any, integer: PrimType = INT32) -> Expr:
    """`value` as a scalar or vector expression. A Python integer gets the type `integer`, or int64 if it needs it."""
    cls = value.__class__
    if cls is int:
        return IntImm(value, integer) if -0x80000000 <= value <= 0x7FFFFFFF else constant(value, INT64)
    if isinstance(value, Expr) and value.ty.__class__ is PrimType:
        return value
    if cls is float:
        return FloatImm(
            value, FLOAT32 if not LARGEST_FLOATS["float32"] < abs(value) < math.inf else prim_type("float64")
        )
    if cls is bool:
        return TRUE if value else FALSE
    if cls.__module__ == "numpy" and value.shape == ():
        return as_scalar(value.item(), integer)
    if vector := getattr(value, "as_vector", None):
        return vector()  # type: ignore[no-any-return]
    raise Mistake(f"expected a number or a scalar expression, got {describe(value)}")


def wrapped(value: int, ty: PrimType) -> IntImm:
    low, high = integer_range(ty)
    return IntImm(value if low <= value <= high else (value - low) % (high - low + 1) + low, ty)


def cast(value: Expr, ty: PrimType) -> Expr:
    """`value` converted to `ty`; constants fold and a conversion that changes nothing is dropped."""
    if value.ty is ty:
        return value
    if ty.is_scalar and isinstance(value, IntImm | FloatImm):
        return constant(value.value, ty)
    if not ty.is_scalar and value.ty.is_scalar:
        return Broadcast(cast(value, ty.element), ty.lanes, ty.scalable)
    if (value.ty.lanes, value.ty.scalable) != (ty.lanes, ty.scalable):
        raise Mistake(f"cannot convert {value.ty.dtype} to {ty.dtype}: their lanes differ")
    if isinstance(value, Broadcast):
        return Broadcast(cast(value.value, ty.element), ty.lanes, ty.scalable)
    if isinstance(value, Ramp) and ty.is_integer:
        return Ramp(cast(value.base, ty.element), cast(value.stride, ty.element), ty.lanes, ty.scalable)
    return Cast(ty, value)


def _rank(ty: PrimType) -> tuple[int, bool, int, bool]:
    """Of two types, an operation takes the one that ranks higher."""
    is_standard_float = ty.element.dtype in ("float16", "float32", "float64")
    return (
        ("void", "handle", "bool", "int", "float").index(ty.kind.lstrip("u")),
        is_standard_float,
        ty.bits,
        ty.kind == "uint",
    )


def promote(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Two operands converted to their common type."""
    if a.ty is b.ty:
        return a, b
    if a.ty is VOID or b.ty is VOID:
        # The result of a device intrinsic that we know nothing about.
        return a, b
    common = max(a.ty, b.ty, key=_rank).with_lanes_of(b.ty if a.ty.is_scalar else a.ty)
    if a.ty.is_scalar and not b.ty.is_scalar:
        a = Broadcast(a, common.lanes, common.scalable)
    elif b.ty.is_scalar and not a.ty.is_scalar:
        b = Broadcast(b, common.lanes, common.scalable)
    return cast(a, common), cast(b, common)


def _truncated(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_ON_NUMBERS: dict[type[Binary], Callable[[Any, Any], Any]] = {
    **{Add: operator.add, Sub: operator.sub, Mul: operator.mul, FloorDiv: operator.floordiv, FloorMod: operator.mod},
    **{EQ: operator.eq, NE: operator.ne, LT: operator.lt, LE: operator.le, GT: operator.gt, GE: operator.ge},
    **{BitwiseAnd: operator.and_, BitwiseOr: operator.or_, BitwiseXor: operator.xor, Min: min, Max: max},
    **{And: operator.and_, Or: operator.or_, LShift: operator.lshift, RShift: operator.rshift},
    Div: lambda a, b: a / b if isinstance(a, float) else _truncated(a, b),
    Mod: lambda a, b: a - _truncated(a, b) * b,
}
# Operands that leave the other one unchanged, on the left and on the right.
_LEFT_IDENTITY: dict[type, int] = {Add: 0, Mul: 1, And: 1, Or: 0}
_RIGHT_IDENTITY: dict[type, int] = {**_LEFT_IDENTITY, Sub: 0, Div: 1, FloorDiv: 1, LShift: 0, RShift: 0}
# Integer operands that decide the result alone, by being it.
_RIGHT_ABSORBING: dict[type, int] = {Mul: 0, And: 0, Or: 1}
_LEFT_ABSORBING: dict[type, int] = {**_RIGHT_ABSORBING, Div: 0, Mod: 0, FloorDiv: 0, FloorMod: 0}


def _fold_constants(cls: type[Binary], a: Any, b: Any) -> Expr | None:
    x, y, ty = a.value, b.value, a.ty
    if (cls in DIVISIONS and y == 0) or (cls in (LShift, RShift) and not 0 <= y < ty.bits):
        return None
    if ty.kind != "float":
        result = _ON_NUMBERS[cls](x, y)
        return constant(result, BOOL) if issubclass(cls, Comparison) else wrapped(result, ty)
    if issubclass(cls, Comparison):
        return constant(_ON_NUMBERS[cls](x, y), BOOL)
    if cls in (Min, Max):
        return FloatImm(_ON_NUMBERS[cls](x, y) if x == x and y == y else math.nan, ty)
    if ty.dtype not in ("float32", "float64") or cls not in (Add, Sub, Mul, Div):
        return None
    if ty is FLOAT32:
        x, y = _single(x), _single(y)
        return FloatImm(_single(_ON_NUMBERS[cls](x, y)), ty) if y or cls is not Div else None
    return FloatImm(_ON_NUMBERS[cls](x, y), ty)


def _single(value: float) -> float:
    # Native packing, unlike the standard one, overflows to infinity.
    return struct.unpack("f", struct.pack("f", value))[0]  # type: ignore[no-any-return]


def fold(cls: type[Binary], a: Any, b: Any) -> Expr | None:
    """What the operator form of `cls` makes of two operands of one type, if that is not simply `cls(a, b)`."""
    left = a.__class__ is IntImm or a.__class__ is FloatImm
    right = b.__class__ is IntImm or b.__class__ is FloatImm
    if not (left or right):
        return None
    if (
        cls in (Mod, FloorMod)
        and a.ty not in (INT32, INT64)
        and (cls, left, right, a.ty.kind) != (FloorMod, True, True, "uint")
    ):
        # TVM takes remainders of narrow signed integers only when the program runs.
        return None
    if left and right and (folded := _fold_constants(cls, a, b)):
        return folded
    exact = a.ty.kind != "float"
    if right:
        if b.value == _RIGHT_IDENTITY.get(cls) and (exact or cls is not FloorDiv):
            return a  # type: ignore[no-any-return]
        if exact and b.value == _RIGHT_ABSORBING.get(cls):
            return b  # type: ignore[no-any-return]
        if exact and b.value == 1 and cls in (Mod, FloorMod):
            return IntImm(0, b.ty)
    if left:
        if a.value == _LEFT_IDENTITY.get(cls):
            return b  # type: ignore[no-any-return]
        if exact and a.value == _LEFT_ABSORBING.get(cls):
            return a  # type: ignore[no-any-return]
    return None


def _literal_beside(number: int, other: Expr, cls: type[Binary]) -> Expr:
    """An integer literal as an operand. Only in bit operations does it take on a type narrower than int32."""
    ty = other.ty
    if cls in _INTEGER_ONLY and ty.__class__ is PrimType and ty.is_integer:
        low, high = integer_range(ty)
        if low <= number <= high:
            return IntImm(number, ty.element)
    return as_scalar(number, INT64 if ty is INT64 else INT32)


def checked_operands(cls: type[Binary], a: Any, b: Any, integer: PrimType = INT32) -> tuple[Expr, Expr]:
    """The operands of `cls`, converted to one type that it accepts."""
    if a.__class__ is int and isinstance(b, Expr):
        a, b = _literal_beside(a, b, cls), as_scalar(b)
    elif b.__class__ is int and isinstance(a, Expr):
        a, b = as_scalar(a), _literal_beside(b, a, cls)
    elif cls in (EQ, NE) and type(getattr(a, "ty", None)) is type(getattr(b, "ty", None)) is PointerType:
        return a, b
    else:
        a, b = as_scalar(a, integer), as_scalar(b, integer)
    if a.ty is not b.ty:
        a, b = promote(a, b)
    ty = a.ty
    if not ty.is_integer or cls is And or cls is Or:
        name = f"`{cls.symbol}`" if cls.symbol else cls.__name__
        if cls in (And, Or) and ty.kind not in ("bool", "void") and ty.bits != 1:
            raise Mistake(f"{name} needs bool operands, got dtype {ty.dtype}")
        if (ty.kind == "float" and cls in _INTEGER_ONLY) or (ty.kind == "bool" and cls in DIVISIONS):
            raise Mistake(f"{name} is not defined for dtype {ty.dtype}", "cast the operands with T.Cast")
    return a, b


def binary(cls: type[Binary], a: Any, b: Any, integer: PrimType = INT32) -> Expr:
    """`cls` applied to two expressions or numbers, folded where that is possible."""
    a, b = checked_operands(cls, a, b, integer)
    if cls in DIVISIONS and b.__class__ is IntImm and b.value == 0:
        raise Mistake("division by zero")
    return fold(cls, a, b) or cls(a, b)


def index_arithmetic(symbol: str, a: Any, b: Any) -> Expr | None:
    """`operate` for what most of a kernel consists of: operands that need no conversion and cannot fold. Else None."""
    cls = _PLAIN.get(symbol)
    if cls and a.__class__ in _VARYING:
        ty = a.ty
        if b.__class__ is int:
            if 1 < b <= 0x7FFFFFFF and (ty is INT32 or ty is INT64):
                return cls(a, IntImm(b, ty))
        elif b.__class__ in _VARYING and b.ty is ty and (ty is INT32 or ty is INT64 or ty is FLOAT32):
            return cls(a, b)
    return None


def operate(symbol: str, a: Any, b: Any) -> Expr:
    """What `a <symbol> b` means in a script."""
    cls = BY_SYMBOL[symbol]
    if cls is Div and as_scalar(a).ty.is_integer and as_scalar(b).ty.is_integer:
        raise Mistake("`/` is ambiguous on integers", "write `//` to round down, or T.truncdiv to round toward zero")
    return cls(*checked_operands(cls, a, b)) if cls is And or cls is Or else binary(cls, a, b)


def negate(value: Expr) -> Expr:
    return binary(Mul, value, constant(-1, value.ty) if value.ty.kind in ("int", "float") else -1)


def logical_not(value: Any) -> Expr:
    value = as_condition(value)
    return constant(not value.value, BOOL) if isinstance(value, IntImm) else Not(value)


def invert(value: Any) -> Expr:
    value = as_scalar(value)
    if value.ty.kind == "float":
        raise Mistake(f"`~` is not defined for dtype {value.ty.dtype}")
    return BitwiseNot(value)


def as_condition(value: Any) -> Expr:
    condition = as_scalar(value)
    if condition.ty.kind not in ("bool", "void") and condition.ty.bits != 1:
        raise Mistake(f"a condition must be bool, got dtype {condition.ty.dtype}", "compare it with 0")
    return condition


def select(condition: Any, true_value: Any, false_value: Any, integer: PrimType = INT32) -> Expr:
    return Select(as_condition(condition), *checked_operands(Max, true_value, false_value, integer))


def if_then_else(condition: Any, true_value: Any, false_value: Any, integer: PrimType = INT32) -> Expr:
    """Evaluates only the value that is chosen."""
    condition = as_condition(condition)
    a, b = checked_operands(EQ, true_value, false_value, integer)
    if isinstance(condition, IntImm):
        return a if condition.value else b
    return PrimCall("if_then_else", (condition, a, b), a.ty)


def is_constant(value: Expr | None, number: int) -> bool:
    return value.__class__ is IntImm and value.value == number
