"""Operators that make tensors from shapes and numbers."""

from functools import partial
from math import ceil, isfinite, tau
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import binary, cast, constant, promote
from tvmscript.ops.checks import require_integers, require_least_rank, require_positive, require_rank
from tvmscript.ops.kernels import Array, like, math
from tvmscript.ops.operator import Operator, operator
from tvmscript.ops.parameters import DType, Int, Integer, OptionalDType, Scalar, Shape, Tensor
from tvmscript.ops.shapes import ZERO, axis_of, ceildiv, shaped, with_shape
from tvmscript.ops.values import as_size, as_value
from tvmscript.symbolic import simplify

_DOUBLE = ir.prim_type("float64")


def _of_shape(shape: Shape, dtype: DType) -> ir.Type:
    return with_shape(shape, dtype)


def _like(x: Tensor, dtype: OptionalDType = None) -> ir.Type:
    return x.replace(dtype=dtype) if dtype else x


def _all(number: int, out: Any, *_: Any) -> Array:
    return Array(out.shape, lambda *indices: constant(number, ir.prim_type(out.dtype)))


for _name, _number in (("zeros", 0), ("ones", 1)):
    Operator(_name, _of_shape, f"A tensor of {_name}.").lowering(partial(_all, _number))
    Operator(f"{_name}_like", _like, f"A tensor of {_name} with the shape of `x`.").lowering(partial(_all, _number))


@operator("full")
def full(shape: Shape, fill_value: Tensor, dtype: OptionalDType = None) -> ir.Type:
    """A tensor that has `fill_value` everywhere."""
    require_rank(fill_value, "fill_value", 0)
    return with_shape(shape, dtype or fill_value.dtype, fill_value.vdevice)


@operator("full_like")
def full_like(x: Tensor, fill_value: Tensor, dtype: OptionalDType = None) -> ir.Type:
    """A tensor with the shape of `x` that has `fill_value` everywhere."""
    require_rank(fill_value, "fill_value", 0)
    return _like(x, dtype)


@full.lowering
@full_like.lowering
def _full(out: Any, _: Any, fill_value: Array, dtype: str | None) -> Array:
    return Array(out.shape, lambda *indices: fill_value[()])


def _eye_arguments(n: Any, m: Any = None, k: Any = 0, dtype: Any = "float32") -> dict[str, Any]:
    return {"*": (n, n if m is None else m, k, dtype)}


@operator("eye", adapt=_eye_arguments)
def eye(n: Integer, m: Integer, k: Integer, dtype: DType) -> ir.Type:
    """An n by m matrix with ones on the diagonal that lies `k` above the main one."""
    return ir.TensorType((as_size(n), as_size(m)), dtype)


@operator("eye_like")
def eye_like(x: Tensor, k: Integer = ZERO, dtype: OptionalDType = None) -> ir.Type:
    """`eye` with the shape of `x`."""
    require_rank(x, "x", 2)
    return _like(x, dtype)


@eye_like.lowering
def _diagonal(out: Any, x: Any, k: ir.Expr, dtype: str | None) -> Array:
    one, zero = [constant(number, ir.prim_type(out.dtype)) for number in (1, 0)]
    return Array(out.shape, lambda row, column: ir.Select(binary(ir.EQ, column - row, k), one, zero))


eye.lowering(lambda out, n, m, k, dtype: _diagonal(out, None, k, dtype))


def _triangle_type(x: Tensor, k: Integer = ZERO) -> ir.Type:
    require_least_rank(x, "x", 2)
    return x


def _triangle(keep: type[ir.Binary], out: Any, x: Array, k: ir.Expr) -> Array:
    return Array(out.shape, lambda *at: ir.Select(binary(keep, at[-1] - at[-2], k), x[at], constant(0, x.ty)))


for _name, _side, _keep in (("tril", "above", ir.LE), ("triu", "below", ir.GE)):
    Operator(_name, _triangle_type, f"Each matrix with zeros {_side} its diagonal `k`.").lowering(
        partial(_triangle, _keep)
    )


def _arange_arguments(start: Any, end: Any = None, step: Any = 1, dtype: Any = None) -> dict[str, Any]:
    bounds = [as_value(value) for value in ((0, start, step) if end is None else (start, end, step))]
    are_integers = all(getattr(bound.ty, "is_integer", False) for bound in bounds)
    return {"*": (*bounds, dtype or ("int64" if are_integers else "float32"))}


def _count(start: ir.Expr, end: ir.Expr, step: ir.Expr) -> ir.Expr:
    if isinstance(step, ir.IntImm | ir.FloatImm) and step.value == 0:
        raise Mistake("`step` cannot be 0")
    if start.ty.is_integer and end.ty.is_integer and step.ty.is_integer:
        is_downward = isinstance(step, ir.IntImm) and step.value < 0
        count = simplify(as_size(ceildiv(start - end, -step) if is_downward else ceildiv(end - start, step)))
        return ZERO if isinstance(count, ir.IntImm) and count.value < 0 else count
    numbers = [bound.value for bound in (start, end, step) if isinstance(bound, ir.IntImm | ir.FloatImm)]
    if len(numbers) < 3:
        return cast(math("ceil", binary(ir.Div, cast(end - start, ir.FLOAT32), step)), ir.INT64)
    if not isfinite(steps := (numbers[1] - numbers[0]) / numbers[2]):
        raise Mistake("the range must be finite")
    return as_size(max(ceil(steps), 0))


@operator("arange", adapt=_arange_arguments)
def arange(start: Scalar, end: Scalar, step: Scalar, dtype: DType) -> ir.Type:
    """Evenly spaced numbers from `start` up to, but without, `end`; given one number, from 0 up to it."""
    return ir.TensorType((_count(start, end, step),), dtype)


@arange.lowering
def _arange(out: Any, start: ir.Expr, end: ir.Expr, step: ir.Expr, dtype: str) -> Array:
    ty = _DOUBLE if promote(start, step)[0].ty.kind == "float" else ir.INT64
    return Array(out.shape, lambda index: cast(start, ty) + cast(index, ty) * cast(step, ty))


@operator("hamming_window")
def hamming_window(window_size: Integer, periodic: Scalar, alpha: Scalar, beta: Scalar, dtype: DType) -> ir.Type:
    """alpha - beta * cos(2 pi i / n), where n is `window_size` if `periodic` and one less if not."""
    if ir.prim_type(dtype).kind != "float":
        raise Mistake(f"`dtype` must be a float dtype, got {dtype}")
    if isinstance(window_size, ir.IntImm):
        require_positive("window_size", window_size.value)
    return ir.TensorType((simplify(as_size(window_size)),), dtype)


@hamming_window.lowering
def _hamming_window(out: Any, size: ir.Expr, periodic: ir.Expr, alpha: ir.Expr, beta: ir.Expr, dtype: str) -> Array:
    period = cast(as_size(size) - 1 + cast(periodic, ir.INT64), _DOUBLE)

    def element(index: ir.Expr) -> ir.Expr:
        wave = math("cos", ir.Div(cast(index, _DOUBLE) * like(tau, period), period))
        return ir.Select(size > 1, cast(alpha, _DOUBLE) - cast(beta, _DOUBLE) * wave, like(1, period))

    return Array(out.shape, element)


@operator("one_hot")
def one_hot(indices: Tensor, on_value: Scalar, off_value: Scalar, depth: Int, axis: Int = -1) -> ir.Type:
    """Along a new axis of extent `depth`, `on_value` at each index and `off_value` elsewhere."""
    require_integers(indices, "indices")
    require_positive("depth", depth)
    if on_value.ty is not off_value.ty:
        raise Mistake(f"`on_value` and `off_value` have the dtypes {on_value.ty.dtype} and {off_value.ty.dtype}")
    if indices.ndim == -1:
        return shaped(indices, None, -1, on_value.ty.dtype)
    at, dims = axis_of(axis, indices.ndim + 1), indices.dims
    shape = None if dims is None else (*dims[:at], as_size(depth), *dims[at:])
    return shaped(indices, shape, indices.ndim + 1, on_value.ty.dtype)


@one_hot.lowering
def _one_hot(out: Any, indices: Array, on_value: ir.Expr, off_value: ir.Expr, depth: int, axis: int) -> Array:
    new = axis % out.ndim
    return Array(
        out.shape,
        lambda *at: ir.Select(ir.EQ(cast(indices[at[:new] + at[new + 1 :]], ir.INT64), at[new]), on_value, off_value),
    )
