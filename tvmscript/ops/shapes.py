"""Steps that many type rules share."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextvars import ContextVar

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.limits import MAX_DIMENSIONS
from tvmscript.nodes.arithmetic import binary, is_constant
from tvmscript.symbolic import Bounds, nonnegative, provably_equal, simplify

Dims = tuple[ir.Expr, ...]
ZERO, ONE = ir.IntImm(0, ir.INT64), ir.IntImm(1, ir.INT64)

KNOWN_SIZES: ContextVar[Collection[ir.Var]] = ContextVar("known_sizes", default=())
"""The variables that stand for extents in the function that is being read."""


def size_ranges(dims: Dims, others: Dims = ()) -> dict[ir.Var, Bounds]:
    """That sizes are not negative: those that `dims` are made of, and the known ones in `others`."""
    return nonnegative([*ir.variables_in(dims), *[var for var in ir.variables_in(others) if var in KNOWN_SIZES.get()]])


def shown(size: ir.Expr | int) -> str:
    """An extent as messages show it."""
    if isinstance(size, int):
        return str(size)
    return str(size.value) if isinstance(size, ir.IntImm) else simplify(size).script().splitlines()[-1]


def written(dims: Sequence[ir.Expr]) -> str:
    """A shape as messages show it."""
    return ir.TensorType(tuple(dims)).script().splitlines()[-1].removeprefix("R.Tensor(")[:-1]


def axis_of(axis: int, ndim: int) -> int:
    """`axis` counted from the front."""
    if not -ndim <= axis < ndim:
        raise Mistake(f"axis {axis} is out of range for a tensor of {ndim} dimensions")
    return axis % ndim


def axis_in(tensor: ir.TensorType, axis: int) -> int:
    """`axis` counted from the front; -1 if the tensor's rank is unknown."""
    return -1 if tensor.ndim == -1 else axis_of(axis, tensor.ndim)


def distinct_axes(axes: Sequence[int], ndim: int) -> list[int]:
    """`axes` counted from the front."""
    positions = [axis_of(axis, ndim) for axis in axes]
    if len(set(positions)) != len(positions):
        raise Mistake(f"the axes {list(axes)} name one axis twice")
    return positions


def common_dtype(*tensors: ir.TensorType) -> str | None:
    """The dtype of all of `tensors`; unknown if that of any is."""
    known = [tensor.dtype for tensor in tensors if tensor.dtype]
    for dtype in known:
        if dtype != known[0]:
            raise Mistake(f"the dtypes {known[0]} and {dtype} differ", "convert one operand with R.astype")
    return known[0] if len(known) == len(tensors) else None


def common_rank(*tensors: ir.TensorType) -> int:
    ranks = sorted({tensor.ndim for tensor in tensors} - {-1})
    if len(ranks) > 1:
        raise Mistake(f"the operands must have one number of dimensions, got {ranks[0]} and {ranks[1]}")
    return ranks[0] if ranks else -1


def agreed_vdevice(*tensors: ir.TensorType) -> ir.VDevice | None:
    """The device of those tensors that have one, unless they differ."""
    devices = [tensor.vdevice for tensor in tensors if tensor.vdevice]
    return devices[0] if devices and all(ir.same(device, devices[0]) for device in devices) else None


def common_vdevice(*tensors: ir.TensorType) -> ir.VDevice | None:
    devices = [tensor.vdevice for tensor in tensors if tensor.vdevice]
    if any(device.label != devices[0].label for device in devices):
        raise Mistake("the operands are on different virtual devices", "move one with R.to_vdevice")
    return devices[0] if devices else None


def broadcast(a: Dims, b: Dims) -> Dims | None:
    """The shape that two broadcast to; None if that depends on the values of symbolic sizes."""
    shared = min(len(a), len(b))
    result = list((a if len(a) > shared else b)[: max(len(a), len(b)) - shared])
    known = True
    for x, y in zip(a[len(a) - shared :], b[len(b) - shared :]):
        if not (is_constant(x, 1) or is_constant(y, 1) or provably_equal(x, y)):
            if isinstance(x, ir.IntImm) and isinstance(y, ir.IntImm):
                raise Mistake(f"the shapes {written(a)} and {written(b)} do not broadcast")
            known = False
        result.append(y if is_constant(x, 1) else x)
    return tuple(result) if known else None


def broadcast_type(tensors: Sequence[ir.TensorType], dtype: str | None, vdevice: ir.VDevice | None) -> ir.TensorType:
    """The type of a tensor that has the shape to which `tensors` broadcast."""
    first = tensors[0]
    shape = first.shape
    for tensor in tensors[1:]:
        if tensor.shape is not shape:
            shape = broadcast(shape, tensor.dims) if isinstance(shape, tuple) and tensor.dims is not None else None
    ranks = [tensor.ndim for tensor in tensors]
    rank = -1 if -1 in ranks else max(ranks)
    # Handing on an operand's own type keeps down the number of distinct ones to parse, infer and print.
    if (shape, dtype, rank, vdevice) == (first.shape, first.dtype, first.ndim, first.vdevice):
        return first
    return ir.TensorType(shape, dtype, rank, vdevice)


def checked_rank(ndim: int) -> int:
    """The rank of a result. One over the limit could be printed, but not read back."""
    if ndim > MAX_DIMENSIONS:
        raise Mistake(f"{ndim} dimensions are over the limit of {MAX_DIMENSIONS:,}")
    return ndim


def shaped(like: ir.TensorType, dims: Sequence[ir.Expr] | None, ndim: int, dtype: str | None = None) -> ir.TensorType:
    """A tensor on the device of `like`, and of its dtype unless another is given."""
    return ir.TensorType(None if dims is None else tuple(dims), dtype or like.dtype, checked_rank(ndim), like.vdevice)


def with_shape(shape: ir.Expr, dtype: str | None, vdevice: ir.VDevice | None = None) -> ir.TensorType:
    """The type of a tensor whose shape is the value `shape`."""
    return ir.TensorType(shape.values if isinstance(shape, ir.ShapeExpr) else shape, dtype, shape.ty.ndim, vdevice)


def product(sizes: Sequence[ir.Expr]) -> ir.Expr:
    total: ir.Expr = ONE
    for size in sizes:
        total = binary(ir.Mul, total, size)
    return total


def ceildiv(a: ir.Expr, b: ir.Expr | int) -> ir.Expr:
    return (a + b - 1) // b


def is_multiple(size: ir.Expr, factor: int) -> bool:
    """Whether that is provable. A lowering that cannot tell declines, and the call is checked with the real sizes."""
    return provably_equal(simplify(size % factor), ZERO)
