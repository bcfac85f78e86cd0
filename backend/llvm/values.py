"""LLVM values that are scalars or vectors alike: a scalar stands for the same value in every lane."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from llvmlite import ir as ll

from tvmscript.errors import Mistake

Value = Any
I1, I8, I16, I32, I64 = map(ll.IntType, (1, 8, 16, 32, 64))
HALF, FLOAT, DOUBLE = ll.HalfType(), ll.FloatType(), ll.DoubleType()
POINTER, VOID = ll.PointerType(), ll.VoidType()
NULL = ll.Constant(POINTER, None)


class Written(ll.FormattedConstant):  # type: ignore[misc]
    """A vector constant in LLVM's own short notation. llvmlite would make an object of each lane."""

    def __init__(self, ty: Any, text: str) -> None:
        self.type = ty
        self.constant = text


@cache
def vector_of(element: Any, lanes: int) -> Any:
    return element if lanes == 1 else ll.VectorType(element, lanes)


def lanes_of(value: Value) -> int:
    return getattr(value.type, "count", 1)


def element_of(ty: Any) -> Any:
    return getattr(ty, "element", ty)


def shaped(element: Any, value: Value) -> Any:
    """The type of `element`s with the lanes of `value`."""
    return vector_of(element, lanes_of(value))


def literal(ty: Any, number: float) -> Value:
    scalar = ll.Constant(element_of(ty), number)
    return Written(ty, f"splat ({scalar})") if isinstance(ty, ll.VectorType) else scalar


@cache
def lane_numbers(element: Any, lanes: int) -> Value:
    return integers(element, range(lanes))


def integers(element: Any, numbers: Sequence[int]) -> Value:
    text = ", ".join([f"{element} {number}" for number in numbers])
    return Written(ll.VectorType(element, len(numbers)), f"<{text}>")


class FirstLanes(Written):
    """The mask that has the first `active` lanes on."""

    def __init__(self, active: int, lanes: int) -> None:
        super().__init__(vector_of(I1, lanes), integers(I1, [int(lane < active) for lane in range(lanes)]).constant)
        self.active = active


def _mangled(ty: Any) -> str:
    if isinstance(ty, ll.VectorType):
        return f"v{ty.count}{_mangled(ty.element)}"
    return str(ty.intrinsic_name)


class Builder(ll.IRBuilder):  # type: ignore[misc]
    def spread(self, value: Value, lanes: int) -> Value:
        if lanes == 1 or lanes_of(value) == lanes:
            return value
        if lanes_of(value) > 1:
            raise Mistake(f"vectors of {lanes_of(value)} and {lanes} lanes cannot be combined")
        ty = vector_of(value.type, lanes)
        if isinstance(value, ll.Constant):
            return Written(ty, f"splat ({value})")
        first = self.insert_element(Written(ty, "poison"), value, I32(0))
        return self.shuffled(first, first, Written(vector_of(I32, lanes), "zeroinitializer"))

    def alike(self, *values: Value) -> Sequence[Value]:
        lanes = max([lanes_of(value) for value in values])
        return values if lanes == 1 else [self.spread(value, lanes) for value in values]

    def shuffled(self, a: Value, b: Value, picks: Value) -> Value:
        # IRBuilder.shuffle_vector wants each pick as an object of its own, which is slow for wide vectors.
        return self.instruction(vector_of(a.type.element, picks.type.count), "shufflevector", a, b, picks)

    def instruction(self, ty: Any, name: str, *operands: Value) -> Value:
        instruction = _TypedOperands(self.block, ty, name, operands)
        self._insert(instruction)
        return instruction

    def lane(self, value: Value, index: Any) -> Value:
        if lanes_of(value) == 1:
            return value
        return self.extract_element(value, I32(index) if isinstance(index, int) else index)

    def gathered(self, scalars: Sequence[Value]) -> Value:
        if len(scalars) == 1:
            return scalars[0]
        vector = Written(vector_of(scalars[0].type, len(scalars)), "poison")
        for index, scalar in enumerate(scalars):
            vector = self.insert_element(vector, scalar, I32(index))
        return vector

    def choose(self, condition: Value, a: Value, b: Value) -> Value:
        return self.select(*self.alike(condition, a, b))

    def mask_bits(self, mask: Value) -> Value:
        return self.bitcast(mask, ll.IntType(lanes_of(mask)))

    def any_lane(self, mask: Value) -> Value:
        if lanes_of(mask) == 1:
            return mask
        bits = self.mask_bits(mask)
        return self.icmp_unsigned("!=", bits, bits.type(0))

    def invert(self, value: Value) -> Value:
        return self.xor(value, literal(value.type, -1))

    def resized(self, value: Value, element: Any, signed: bool) -> Value:
        resize = self.trunc if element.width < element_of(value.type).width else self.sext if signed else self.zext
        return resize(value, shaped(element, value))

    def offset(self, pointer: Value, element: Any, index: Value) -> Value:
        """The address of the `index`th `element` from `pointer`; a vector of indices gives a vector of addresses."""
        return self.instruction(shaped(POINTER, index), f"getelementptr {element},", pointer, index)

    def field(self, pointer: Value, word: int) -> Value:
        return self.offset(pointer, I64, I64(word)) if word else pointer

    def load_under(self, address: Value, ty: Any, mask: Value) -> Value:
        """The lanes that `mask` has on, or all if it is None, from one address or from a vector of them."""
        if lanes_of(address) == 1 and mask is None:
            return self.load(address, typ=ty, align=1)
        name = "masked.load" if lanes_of(address) == 1 else "masked.gather"
        operands = address, mask or literal(vector_of(I1, ty.count), 1), Written(ty, "zeroinitializer")
        return self.intrinsic(name, *operands, result=ty, overloads=[ty, address.type])

    def store_under(self, value: Value, address: Value, mask: Value) -> Value:
        if lanes_of(address) == 1 and mask is None:
            return self.store(value, address, align=1)
        name = "masked.store" if lanes_of(address) == 1 else "masked.scatter"
        operands = value, address, mask or literal(shaped(I1, value), 1)
        return self.intrinsic(name, *operands, result=VOID, overloads=[value.type, address.type])

    def external(self, name: str, result: Any, *args: Value, **options: Any) -> Value:
        callee = self.module.globals.get(name)
        if callee is None:
            callee = ll.Function(self.module, ll.FunctionType(result, [arg.type for arg in args]), name)
        return self.call(callee, args, **options)

    def intrinsic(
        self, name: str, *args: Value, result: Any = None, overloads: Sequence[Any] = (), **options: Any
    ) -> Value:
        suffix = ".".join([_mangled(ty) for ty in overloads or [args[0].type]])
        return self.external(f"llvm.{name}.{suffix}", result or args[0].type, *args, **options)


class _TypedOperands(ll.Instruction):  # type: ignore[misc]
    def descr(self, buffer: list[str]) -> None:
        operands = ", ".join([f"{operand.type} {operand.get_reference()}" for operand in self.operands])
        buffer.append(f"{self.opname} {operands}\n")


class Number:
    """An LLVM float or integer under Python's operators, so that a formula can be written as one."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.value = value
        self.is_float = not isinstance(element_of(value.type), ll.IntType)

    def of(self, other: Any) -> Value:
        return other.value if isinstance(other, Number) else literal(self.value.type, other)

    def _apply(self, on_integers: str, on_floats: str, a: Any, b: Any) -> Number:
        build = getattr(self.builder, on_floats if self.is_float else on_integers)
        return Number(self.builder, build(self.of(a), self.of(b)))

    def __add__(self, other: Any) -> Number:
        return self._apply("add", "fadd", self, other)

    def __sub__(self, other: Any) -> Number:
        return self._apply("sub", "fsub", self, other)

    def __rsub__(self, other: Any) -> Number:
        return self._apply("sub", "fsub", other, self)

    def __mul__(self, other: Any) -> Number:
        return self._apply("mul", "fmul", self, other)

    def __truediv__(self, other: Any) -> Number:
        return self._apply("", "fdiv", self, other)

    def __rtruediv__(self, other: Any) -> Number:
        return self._apply("", "fdiv", other, self)

    def __and__(self, other: Any) -> Number:
        return self._apply("and_", "", self, other)

    def __or__(self, other: Any) -> Number:
        return self._apply("or_", "", self, other)

    def __xor__(self, other: Any) -> Number:
        return self._apply("xor", "", self, other)

    def __lshift__(self, other: Any) -> Number:
        return self._apply("shl", "", self, other)

    def __rshift__(self, other: Any) -> Number:
        return self._apply("ashr", "", self, other)

    def __neg__(self) -> Number:
        return Number(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> Number:
        return self.call("fabs")

    def compare(self, symbol: str, other: Any) -> Number:
        b = self.builder
        build = b.icmp_signed if not self.is_float else b.fcmp_unordered if symbol == "!=" else b.fcmp_ordered
        return Number(b, build(symbol, self.value, self.of(other)))

    def __lt__(self, other: Any) -> Number:
        return self.compare("<", other)

    def __gt__(self, other: Any) -> Number:
        return self.compare(">", other)

    def call(self, intrinsic: str, *others: Any) -> Number:
        return Number(self.builder, self.builder.intrinsic(intrinsic, self.value, *map(self.of, others)))

    def unless(self, condition: Number, other: Any) -> Number:
        """This number, but `other` where `condition` holds."""
        return Number(self.builder, self.builder.select(condition.value, self.of(other), self.value))

    def converted(self, instruction: str, element: Any) -> Number:
        return Number(self.builder, getattr(self.builder, instruction)(self.value, shaped(element, self.value)))

    def bits(self) -> Number:
        return self.converted("bitcast", I32 if element_of(self.value.type) == FLOAT else I64)

    def as_float(self) -> Number:
        return self.converted("bitcast", FLOAT if element_of(self.value.type) == I32 else DOUBLE)
