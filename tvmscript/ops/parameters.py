"""The kinds of parameter that an operator can have. Each is used as an annotation on its type rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import constant
from tvmscript.ops.shapes import checked_rank
from tvmscript.ops.values import (
    as_flag,
    as_float,
    as_int,
    as_prim_type,
    as_sequence,
    as_shape,
    as_text,
    as_type,
    as_value,
    expected,
)


class Operand(NamedTuple):
    """Kept in `Call.args`, unless left out. `view` gives what the type rule sees of it.

    `by_type` says that the view follows from the operand's type alone, so that inference can be reused.
    """

    convert: Callable[[Any], ir.Expr]
    view: Callable[[Any], Any] = lambda expr: expr
    by_type: bool = False


class Attribute(NamedTuple):
    """Kept in `Call.attrs`, and printed as a keyword. None passes without conversion where it is the default."""

    convert: Callable[[Any], Any]


class TypeArguments(NamedTuple):
    """Kept in `Call.ty_args`."""

    convert: Callable[[Any], tuple[ir.Type, ...]]


def tensor_type(expr: ir.Expr) -> ir.TensorType:
    return _tensor(expr.ty, expr)


def _tensor(ty: ir.Type, expr: ir.Expr) -> ir.TensorType:
    if isinstance(ty, ir.DTensorType):
        return ty.tensor
    if not isinstance(ty, ir.TensorType):
        if isinstance(expr, ir.MetadataRef):
            return ir.TensorType()
        hint = "make a scalar into a tensor with R.const" if isinstance(expr, ir.IntImm | ir.FloatImm) else None
        raise Mistake(f"expected a tensor, got {ty.script()}", hint, expr)
    return ty


def _tensor_types(expr: ir.Expr) -> tuple[ir.TensorType, ...]:
    if not isinstance(expr.ty, ir.TupleType):
        raise expected("a tuple of tensors", expr)
    if not expr.ty.fields:
        raise Mistake("expected at least one tensor, got an empty tuple", culprit=expr)
    if isinstance(expr, ir.Tuple):
        return tuple([tensor_type(field) for field in expr.fields])
    return tuple([_tensor(field, expr) for field in expr.ty.fields])


def _tensor_or_scalar_type(expr: ir.Expr) -> ir.TensorType | ir.PrimType:
    return expr.ty if isinstance(expr.ty, ir.PrimType) else tensor_type(expr)


def _as_scalar(value: Any) -> ir.Expr:
    scalar = as_value(value)
    if not isinstance(scalar.ty, ir.PrimType):
        raise expected("a number or a scalar expression", value)
    return scalar


def _as_integer(value: Any) -> ir.Expr:
    scalar = _as_scalar(value)
    if not scalar.ty.is_integer:
        raise expected("an integer", value)
    return scalar


def checked_shape(expr: ir.Expr) -> ir.Expr:
    if not isinstance(expr.ty, ir.ShapeType):
        raise expected("a shape", expr)
    checked_rank(expr.ty.ndim)
    return expr


def as_tuple(value: Any) -> ir.Expr:
    """A tuple, or a value of tuple type; any other value is a tuple of one."""
    value = as_value(value)
    return value if isinstance(value.ty, ir.TupleType) else ir.Tuple((value,))


def as_callee(value: Any) -> ir.Expr:
    callee = ir.ExternFunc(value) if isinstance(value, str) else as_value(value)
    if not isinstance(callee.ty, ir.FuncType | ir.AnyType | ir.StringType):
        raise expected("a function, or the name of a packed one", value)
    return callee


def as_ints(value: Any) -> tuple[int, ...]:
    return tuple([as_int(item) for item in as_sequence(value)])


def as_float32(value: Any) -> ir.Expr:
    """A number that an attribute holds as a literal with its dtype."""
    return constant(as_float(value), ir.FLOAT32)


def as_types(value: Any) -> tuple[ir.Type, ...]:
    return tuple([as_type(item) for item in as_sequence(value)])


def as_optional_dtype(value: Any) -> str | None:
    return None if value is None else as_dtype(value)


def as_dtype(value: Any) -> str:
    return as_prim_type(value).dtype


Tensor = Annotated[ir.TensorType, Operand(as_value, tensor_type, by_type=True)]
OptionalTensor = Annotated[ir.TensorType | None, Operand(as_value, tensor_type, by_type=True)]
Tensors = Annotated[tuple[ir.TensorType, ...], Operand(as_tuple, _tensor_types)]
TensorOrScalar = Annotated[ir.TensorType | ir.PrimType, Operand(as_value, _tensor_or_scalar_type, by_type=True)]
Scalar = Annotated[ir.Expr, Operand(_as_scalar)]
Integer = Annotated[ir.Expr, Operand(_as_integer)]
OptionalInteger = Annotated[ir.Expr | None, Operand(_as_integer)]
Shape = Annotated[ir.Expr, Operand(as_shape, checked_shape)]
Value = Annotated[ir.Expr, Operand(as_value)]
OptionalValue = Annotated[ir.Expr | None, Operand(as_value)]
Values = Annotated[ir.Expr, Operand(as_tuple)]
Callee = Annotated[ir.Expr, Operand(as_callee)]

Int = Annotated[int, Attribute(as_int)]
OptionalInt = Annotated[int | None, Attribute(lambda value: None if value is None else as_int(value))]
Ints = Annotated[tuple[int, ...], Attribute(as_ints)]
OptionalInts = Annotated[tuple[int, ...] | None, Attribute(as_ints)]
Float = Annotated[float, Attribute(as_float)]
Flag = Annotated[bool, Attribute(as_flag)]
Text = Annotated[str, Attribute(as_text)]
OptionalText = Annotated[str | None, Attribute(as_text)]
DType = Annotated[str, Attribute(as_dtype)]
OptionalDType = Annotated[str | None, Attribute(as_optional_dtype)]

Types = Annotated[tuple[ir.Type, ...], TypeArguments(as_types)]
