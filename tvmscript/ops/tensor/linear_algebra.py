"""Products of tensors."""

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import OptionalDType, Tensor
from tvmscript.ops.shapes import broadcast, common_dtype, common_vdevice, written
from tvmscript.symbolic import provably_different


@operator("matmul")
def matmul(x1: Tensor, x2: Tensor, out_dtype: OptionalDType = None) -> ir.Type:
    """The matrix product, with batch dimensions broadcast as in NumPy."""
    if 0 in (x1.ndim, x2.ndim):
        raise Mistake("the operands must have at least one dimension")
    rank = -1 if -1 in (x1.ndim, x2.ndim) else max(x1.ndim, x2.ndim, 2) - (x1.ndim == 1) - (x2.ndim == 1)
    a, b, shape = x1.dims, x2.dims, None
    if a and b:
        if provably_different(a[-1], b[-2:][0]):
            raise Mistake(f"cannot multiply shapes {written(a)} and {written(b)}: the inner extents differ")
        if (batch := broadcast(a[:-2], b[:-2])) is not None:
            shape = batch + a[-2:-1] + b[1:][-1:]
    return ir.TensorType(shape, out_dtype or common_dtype(x1, x2), rank, common_vdevice(x1, x2))


@matmul.in_library
def _matmul(np: Any, x1: Any, x2: Any, out_dtype: str | None) -> Any:
    return np.matmul(x1, x2, dtype=out_dtype)
