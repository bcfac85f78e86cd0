"""Operators that allocate, view and free memory."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.devices import vdevice_at
from tvmscript.ops.operator import Operator, operator
from tvmscript.ops.parameters import Operand, Shape, Tensor, Types, Value, as_dtype, checked_shape
from tvmscript.ops.relations import dims_of
from tvmscript.ops.shapes import with_shape
from tvmscript.ops.values import as_shape, as_value, expected

# Equal to any other R.Any, but a rule can tell by identity that a variable holds the null value.
_NULL = ir.AnyType()


def _as_dtype_value(value: Any) -> ir.Expr:
    """Numbers and tuples print as Python's, so they are refused as those are."""
    is_literal = isinstance(value, ir.IntImm | ir.FloatImm) or (isinstance(value, ir.Tuple) and value.fields)
    return value if isinstance(value, ir.Expr) and not is_literal else ir.DataTypeImm(as_dtype(value))


DTypeValue = Annotated[ir.Expr, Operand(_as_dtype_value)]
# TVM keeps a tuple here as a tuple.
Size = Annotated[
    ir.Expr, Operand(lambda value: as_value(value) if isinstance(value, tuple | ir.Tuple) else as_shape(value))
]


def _known_dtype(dtype: ir.Expr) -> str | None:
    return dtype.value if isinstance(dtype, ir.DataTypeImm) else None


def _numpy_dtype(dtype: str) -> Any:
    from tvmscript.nodes.tensors import numpy_dtype

    return numpy_dtype(dtype)


def _bytes_of(shape: Sequence[int], dtype: str) -> int:
    ty = ir.prim_type(dtype)
    return prod(shape) * ((ty.bits * ty.lanes + 7) // 8)


def compact(tensor: Any) -> Any:
    """`tensor` in row-major order. If that takes a copy it is read-only, since a write to it would be lost."""
    if not tensor.flags.c_contiguous:
        tensor = tensor.copy()
        tensor.flags.writeable = False
    return tensor


def tensor_in(np: Any, memory: Any, offset: int, shape: Sequence[int], dtype: str) -> Any:
    """A tensor that shares the bytes of `memory` from `offset` on."""
    end = offset + _bytes_of(shape, dtype)
    if offset < 0 or min(shape, default=0) < 0 or end > memory.nbytes:
        raise Mistake(f"{dtype} {tuple(shape)} at byte {offset} does not fit in {memory.nbytes} bytes")
    return compact(memory).reshape(-1).view(np.uint8)[offset:end].view(_numpy_dtype(dtype)).reshape(shape)


@operator("null_value")
def null_value() -> ir.Type:
    """The value that stands for no object."""
    return _NULL


@operator("builtin.alloc_tensor")
def alloc_tensor(
    shape: Shape,
    dtype: DTypeValue,
    runtime_device_index: Value,
    storage_scope: Value = "global",  # type: ignore[assignment]
    *,
    ty_args: Types = (),
) -> ir.Type:
    """A tensor in memory of its own."""
    return with_shape(shape, _known_dtype(dtype), vdevice_at(runtime_device_index))


@operator("memory.alloc_storage")
def planned_storage(size: Size, virtual_device_index: Value, storage_scope: Value, dtype: DTypeValue) -> ir.Type:
    """Memory of `size` bytes, in which tensors can be placed."""
    return ir.ANY


@operator("vm.alloc_storage")
def machine_storage(
    shape: Shape,
    runtime_device_index: Value,
    dtype: DTypeValue,
    storage_scope: Value = "global",  # type: ignore[assignment]
) -> ir.Type:
    """Memory for as many elements as `shape` has, in which tensors can be placed."""
    return ir.ANY


@operator("memory.alloc_tensor")
def planned_tensor(
    storage: Value,
    offset: Value,
    shape: Shape,
    dtype: DTypeValue,
    runtime_device_ind: Value = 0,  # type: ignore[assignment]
) -> ir.Type:
    """A tensor placed in storage, at an offset in bytes."""
    return with_shape(shape, _known_dtype(dtype), vdevice_at(runtime_device_ind))


@operator("vm.alloc_tensor")
def machine_tensor(
    storage: Value,
    offset: Value,
    shape: Shape,
    dtype: DTypeValue,
    runtime_device_ind: Value = 0,  # type: ignore[assignment]
) -> ir.Type:
    """A tensor placed in the machine's storage, at an offset in bytes."""
    return ir.TensorType(shape.ty.values, _known_dtype(dtype), shape.ty.ndim, vdevice_at(runtime_device_ind))


null_value.in_library(lambda np: None)
alloc_tensor.in_library(lambda np, shape, dtype, device, scope, ty_args: np.zeros(shape, _numpy_dtype(dtype)))
planned_storage.in_library(lambda np, size, device, scope, dtype: np.zeros(prod(size), np.uint8))
machine_storage.in_library(lambda np, shape, device, dtype, scope: np.zeros(_bytes_of(shape, dtype), np.uint8))
for _placed in (planned_tensor, machine_tensor):
    _placed.in_library(lambda np, storage, offset, shape, dtype, device: tensor_in(np, storage, offset, shape, dtype))


def _kill_storage(storage: Value) -> ir.Type:
    return ir.UNIT


def _kill_tensor(tensor: Value) -> ir.Type:
    return ir.UNIT


def _kill_object(obj: Value) -> ir.Type:
    return ir.UNIT


# Memory is freed after its last use, whatever these say.
for _name, _rule, _what in (
    ("memory.kill_storage", _kill_storage, "storage"),
    ("memory.kill_tensor", _kill_tensor, "a tensor"),
    ("vm.kill_object", _kill_object, "an object"),
):
    Operator(_name, _rule, f"Say that {_what} is no longer needed.", pure=False).in_library(lambda np, value: ())


def _view_arguments(
    data: Any, shape: Any = None, dtype: Any = None, relative_byte_offset: Any = None
) -> dict[str, Any]:
    return {
        "data": data,
        "shape": () if shape is None else shape if isinstance(shape, ir.Expr) else as_shape(shape),
        "dtype": null_value.typed(()) if dtype is None else dtype,
        "relative_byte_offset": as_value(() if relative_byte_offset is None else relative_byte_offset),
    }


@operator("memory.view", adapt=_view_arguments)
def view(data: Tensor, shape: Value, dtype: DTypeValue, relative_byte_offset: Value) -> ir.Type:
    """The bytes of a tensor, from an offset on, with another shape or dtype; an empty tuple keeps what it has."""
    keeps_shape, has_no_offset = ir.same(shape.ty, ir.UNIT), ir.same(relative_byte_offset.ty, ir.UNIT)
    described = data if keeps_shape else checked_shape(shape).ty
    if not has_no_offset and relative_byte_offset.ty is not ir.INT64:
        raise expected("an int64 offset", relative_byte_offset)
    element = data.dtype if dtype.ty is _NULL or ir.same(dtype.ty, ir.UNIT) else _known_dtype(dtype)
    result = ir.TensorType(dims_of(described), element, described.ndim, data.vdevice)
    available, needed = _constant_bytes(data), _constant_bytes(result)
    offset = relative_byte_offset.value if isinstance(relative_byte_offset, ir.IntImm) else 0
    if available is not None and needed is not None and offset + needed > available:
        raise Mistake(f"the view ends at byte {offset + needed}, but the tensor has only {available}")
    return result


def _constant_bytes(ty: ir.TensorType) -> int | None:
    extents = [extent.value for extent in ty.dims or () if isinstance(extent, ir.IntImm)]
    return _bytes_of(extents, ty.dtype) if ty.dtype and len(extents) == ty.ndim else None


@view.in_library
def _view(np: Any, data: Any, shape: Any, dtype: Any, offset: Any) -> Any:
    keeps_shape = type(shape) is tuple and not shape
    return tensor_in(np, data, offset or 0, data.shape if keeps_shape else shape, dtype or data.dtype.name)


@operator("memory.ensure_zero_offset")
def ensure_zero_offset(data: Tensor) -> ir.Type:
    """The same tensor, with its pointer at its first element."""
    return data


@operator("builtin.stop_lift_params")
def stop_lift_params(x: Tensor) -> ir.Type:
    """The same tensor; what is computed from it is not moved into the preparation of parameters."""
    return x


for _identity in (ensure_zero_offset, stop_lift_params):
    _identity.in_library(lambda np, tensor: tensor)
