"""Operators that read a tensor's description, or turn shapes into tensors and back."""

from collections.abc import Callable
from math import prod
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.operator import Operator, operator
from tvmscript.ops.parameters import Shape, Tensor, Value
from tvmscript.ops.relations import dims_of
from tvmscript.ops.shapes import checked_rank
from tvmscript.ops.values import expected

# DLDataTypeCode in dlpack.h.
_TYPE_CODES = {
    **{"int": 0, "uint": 1, "float": 2, "bfloat16": 4, "bool": 6, "float8_e3m4": 7, "float8_e4m3": 8},
    **{"float8_e4m3b11fnuz": 9, "float8_e4m3fn": 10, "float8_e4m3fnuz": 11, "float8_e5m2": 12, "float8_e5m2fnuz": 13},
    **{"float8_e8m0fnu": 14, "float6_e2m3fn": 15, "float6_e3m2fn": 16, "float4_e2m1fn": 17},
}


@operator("shape_of")
def shape_of(expr: Tensor) -> ir.Type:
    """The shape of a tensor."""
    return ir.ShapeType(expr.dims, expr.ndim)


@operator("size")
def size(expr: Tensor) -> ir.Type:
    """The number of elements in a tensor."""
    return ir.TensorType((), "int64")


@operator("tensor_to_shape")
def tensor_to_shape(expr: Tensor) -> ir.Type:
    """The shape whose extents are the elements of a vector."""
    if expr.ndim not in (-1, 1):
        raise Mistake(f"expected a vector, got a tensor of {expr.ndim} dimensions")
    (length,) = dims_of(expr) or (None,)
    return ir.ShapeType(None, checked_rank(max(length.value, -1)) if isinstance(length, ir.IntImm) else -1)


@operator("shape_to_tensor")
def shape_to_tensor(expr: Shape) -> ir.Type:
    """The extents of a shape, as a vector."""
    # For a shape of unknown rank TVM writes the extent -1, which the backend reads as unknown.
    return ir.TensorType((ir.IntImm(expr.ty.ndim, ir.INT64),), "int64")


shape_of.in_library(lambda np, expr: expr.shape)
size.in_library(lambda np, expr: expr.size)
tensor_to_shape.in_library(lambda np, expr: tuple([int(extent) for extent in expr]))
shape_to_tensor.in_library(lambda np, expr: np.array(expr, "int64"))


def _field(name: str, dtype: str, doc: str, read: Callable[[Any], int]) -> None:
    def rule(tensor: Tensor) -> ir.Type:
        return ir.prim_type(dtype)

    Operator(f"inspect.tensor_{name}", rule, doc).in_library(lambda np, tensor: read(tensor))


def _field_of_axis(name: str, doc: str, read: Callable[[Any, int], int]) -> None:
    def rule(tensor: Tensor, axis: Value) -> ir.Type:
        if not isinstance(axis.ty, ir.PrimType):
            raise expected("an integer axis", axis)
        if isinstance(axis, ir.IntImm) and tensor.ndim != -1:
            _check_axis(axis.value, tensor.ndim)
        return ir.INT64

    def run(np: Any, tensor: Any, axis: int) -> int:
        _check_axis(axis, tensor.ndim)
        return read(tensor, axis)

    Operator(f"inspect.tensor_{name}", rule, doc).in_library(run)


def _check_axis(axis: int, ndim: int) -> None:
    if not 0 <= axis < ndim:
        raise Mistake(f"axis {axis} is out of range for a tensor of {ndim} dimensions")


def _type_code(tensor: Any) -> int:
    name = tensor.dtype.name
    return _TYPE_CODES[name if name in _TYPE_CODES else ir.prim_type(name).kind]


_field("dtype_code", "uint8", "DLPack's code for the kind of a tensor's dtype.", _type_code)
_field("dtype_bits", "uint8", "The width of a tensor's dtype.", lambda tensor: ir.prim_type(tensor.dtype.name).bits)
_field("dtype_lanes", "uint16", "The number of lanes in a tensor's dtype.", lambda tensor: 1)
_field("ndim", "int32", "The number of a tensor's dimensions.", lambda tensor: tensor.ndim)
# While a program runs, each tensor is compact and its pointer is to its first element.
_field("byte_offset", "uint64", "The bytes between a tensor's pointer and its first element.", lambda tensor: 0)
_field("elem_offset", "uint64", "The elements between a tensor's pointer and its first element.", lambda tensor: 0)
_field_of_axis("shape_i", "The extent of one axis.", lambda tensor, axis: tensor.shape[axis])
_field_of_axis("stride_i", "The stride of one axis, in elements.", lambda tensor, axis: prod(tensor.shape[axis + 1 :]))
