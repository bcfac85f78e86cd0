"""Operators between real numbers and narrow codes for them."""

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import cast, is_constant, value_range
from tvmscript.ops.arrays import clamped
from tvmscript.ops.checks import require_choice, require_float
from tvmscript.ops.kernels import Array, like, math
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import DType, Int, Tensor
from tvmscript.ops.shapes import ZERO, axis_of, shown, written
from tvmscript.symbolic import provably_different


def _converted_type(data: Tensor, scale: Tensor, zero_point: Tensor, axis: int, out_dtype: str) -> ir.Type:
    require_float(scale, "scale")
    at = axis_of(axis, data.ndim) if data.ndim > 0 else 0
    for name, dims in (("scale", scale.dims), ("zero_point", zero_point.dims)):
        if dims and data.dims and not is_constant(dims[0], 1) and provably_different(dims[0], data.dims[at]):
            wanted = f"1 or {shown(data.dims[at])} elements, one for each along axis {at}"
            raise Mistake(f"`{name}` must have {wanted}, got {shown(dims[0])}")
    return data.replace(dtype=data.dtype and scale.dtype and zero_point.dtype and out_dtype)


def _for_channel(parameter: Array, at: tuple[ir.Expr, ...], axis: int) -> ir.Expr:
    if sum([not is_constant(size, 1) for size in parameter.shape]) > min(len(at), 1):
        wanted = "be single or go along one axis" if at else "be single, as `data` is"
        raise Mistake(f"`scale` and `zero_point` must {wanted}, got shape {written(parameter.shape)}")
    return parameter[[ZERO if is_constant(size, 1) else at[axis] for size in parameter.shape]]


def _saturated(value: ir.Expr, dtype: str) -> ir.Expr:
    low, high = value_range(ir.prim_type(dtype))
    return clamped(value, like(low, value), like(high, value))


@operator("quantize", prints="out_dtype axis")
def quantize(data: Tensor, scale: Tensor, zero_point: Tensor, axis: Int = -1, out_dtype: DType = "int8") -> ir.Type:
    """round(data / scale) + zero_point, limited to `out_dtype`; the two are single or go along `axis`."""
    require_float(data)
    require_choice("out_dtype", out_dtype, ("int8", "uint8", "int16", "uint16", "float8_e4m3fn", "float8_e5m2"))
    return _converted_type(data, scale, zero_point, axis, out_dtype)


@quantize.lowering
def _quantize(out: Any, data: Array, scale: Array, zero_point: Array, axis: int, out_dtype: str) -> Array:
    def element(*at: ir.Expr) -> ir.Expr:
        steps = cast(data[at] / _for_channel(scale, at, axis), ir.FLOAT32)
        steps = math("nearbyint", steps) if "int" in out_dtype else steps
        return _saturated(steps + cast(_for_channel(zero_point, at, axis), ir.FLOAT32), out_dtype)

    return Array(out.shape, element)


@operator("dequantize", prints="out_dtype axis")
def dequantize(
    data: Tensor, scale: Tensor, zero_point: Tensor, axis: Int = -1, out_dtype: DType = "float32"
) -> ir.Type:
    """(data - zero_point) * scale; the two are single or go along `axis`."""
    require_choice("out_dtype", out_dtype, ("float16", "float32"))
    return _converted_type(data, scale, zero_point, axis, out_dtype)


@dequantize.lowering
def _dequantize(out: Any, data: Array, scale: Array, zero_point: Array, axis: int, out_dtype: str) -> Array:
    exact = ir.INT32 if data.ty.is_integer and zero_point.ty.is_integer else ir.FLOAT32

    def element(*at: ir.Expr) -> ir.Expr:
        steps = cast(data[at], exact) - cast(_for_channel(zero_point, at, axis), exact)
        value = cast(steps, ir.FLOAT32) * cast(_for_channel(scale, at, axis), ir.FLOAT32)
        return value if out_dtype == "float32" else _saturated(value, out_dtype)

    return Array(out.shape, element)
