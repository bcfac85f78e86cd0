"""Steps that many type rules share."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import is_constant
from tvmscript.symbolic import provably_equal

Dims = tuple[ir.Expr, ...]


def written(dims: Sequence[ir.Expr]) -> str:
    """A shape as messages show it."""
    return ir.TensorType(tuple(dims)).script().removeprefix("R.Tensor(")[:-1]


def axis_of(axis: int, ndim: int) -> int:
    """`axis` counted from the front."""
    if not -ndim <= axis < ndim:
        raise Mistake(f"axis {axis} is out of range for a tensor of {ndim} dimensions")
    return axis % ndim


def common_dtype(a: ir.TensorType, b: ir.TensorType) -> str | None:
    if a.dtype and b.dtype and a.dtype != b.dtype:
        raise Mistake(f"the dtypes {a.dtype} and {b.dtype} differ", "convert one operand with R.astype")
    return a.dtype and b.dtype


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
