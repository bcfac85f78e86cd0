"""Products of tensors."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import cast
from tvmscript.ops.arrays import static_count, widened
from tvmscript.ops.checks import require_rank
from tvmscript.ops.kernels import Array, reduced
from tvmscript.ops.operator import operator, shorthand
from tvmscript.ops.parameters import OptionalDType, OptionalValue, Tensor, Tensors, Text, Value
from tvmscript.ops.placement import AxisMaps
from tvmscript.ops.shapes import agreed_vdevice, broadcast, checked_rank, common_dtype, shown, written
from tvmscript.ops.tensor.elementwise import add
from tvmscript.ops.tensor.manipulate import permute_dims
from tvmscript.ops.tensor.reductions import LONG_SUM
from tvmscript.symbolic import provably_different, provably_equal

_MOST_KERNEL_PRODUCTS = 1 << 24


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
    return ir.TensorType(shape, out_dtype or common_dtype(x1, x2), rank, agreed_vdevice(x1, x2))


@matmul.carrying_axes
def _matmul_axes(out: ir.TensorType, x1: Any, x2: Any, out_dtype: str | None = None) -> AxisMaps:
    batch = max(x1.ndim, x2.ndim, 2) - 2
    left, right = [{axis: axis + batch + 2 - x.ndim for axis in range(x.ndim - 2)} for x in (x1, x2)]
    rows = {x1.ndim - 2: batch} if x1.ndim > 1 else {}
    columns = {x2.ndim - 1: out.ndim - 1} if x2.ndim > 1 else {}
    return left | rows, right | columns


@matmul.lowering
def _lower_matmul(out: Any, x1: Array, x2: Array, out_dtype: str | None) -> Any:
    """The dispatch stage has taken the products that BLAS is better at. Narrow floats are widened in the library."""
    ty = ir.prim_type(out.dtype)
    suits_kernel = ty.is_integer or (ty.bits >= 32 and x1.ty is x2.ty is ty)
    if not suits_kernel or not provably_equal(x1.shape[-1], x2.shape[-2:][0]):
        return NotImplemented
    batch = max(x1.ndim, x2.ndim, 2) - 2

    def term(at: Sequence[ir.Expr], inner: Sequence[ir.Expr]) -> ir.Expr:
        a = x1.broadcast([*at[: batch + 1], *inner]) if x1.ndim > 1 else x1[inner]
        b = x2.broadcast([*at[:batch], *inner, at[-1]]) if x2.ndim > 1 else x2[inner]
        return ir.Mul(cast(a, ty), cast(b, ty))

    return reduced(ir.Add, out.shape, x1.shape[-1:], term, "matmul")


def _for_blas(np: Any, array: Any, dtype: str) -> Any:
    """`array` in the dtype in which a product of `dtype` is computed."""
    is_narrow = "float" in dtype and dtype != "float64" and array.dtype.char != "d"
    return array.astype(np.float32 if is_narrow else np.result_type(array.dtype, dtype), copy=False)


@matmul.in_library
def _matmul(np: Any, x1: Any, x2: Any, out_dtype: str | None) -> Any:
    if out_dtype or x1.dtype.char not in "fd":
        dtype = out_dtype or x1.dtype.name
        x1, x2 = _for_blas(np, x1, dtype), _for_blas(np, x2, dtype)
    if x1.ndim > 2 and x2.ndim == 2 and x1.size and x1.flags.c_contiguous:
        # One large product is faster than one for each matrix of the batch.
        return (x1.reshape(-1, x1.shape[-1]) @ x2).reshape(*x1.shape[:-1], x2.shape[1])
    return x1 @ x2


@shorthand("linear")
def linear(data: Value, weight: Value, bias: OptionalValue = None, out_dtype: OptionalDType = None) -> ir.Call:
    """Short for `R.matmul(data, R.permute_dims(weight)) + bias`."""
    result = matmul.call((data, permute_dims.call((weight,), {}), out_dtype), {})
    return result if bias is None else add.call((result, bias), {})


@operator("outer")
def outer(x1: Tensor, x2: Tensor) -> ir.Type:
    """The product of each element of one vector with each of another."""
    a, b = require_rank(x1, "x1", 1), require_rank(x2, "x2", 1)
    return ir.TensorType(a + b if a and b else None, x1.dtype, 2)


outer.lowering(lambda out, x1, x2: Array(out.shape, lambda i, j: x1[i] * x2[j]))


def _terms(subscripts: str, count: int) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with "." for an ellipsis."""
    inputs, arrow, output = subscripts.replace(" ", "").replace("...", "*").partition("->")
    terms = inputs.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\*[a-zA-Z]*)?", term) for term in (*terms, output)):
        raise Mistake(f"{subscripts!r} are not valid subscripts", 'write them like "ij,jk->ik"')
    if len(terms) != count:
        raise Mistake(f"the subscripts are for {len(terms)} operands, got {count}")
    if not arrow:
        output = "*" + "".join(sorted(label for label in set(inputs) if label.isalpha() and inputs.count(label) == 1))
    for label in output.replace("*", ""):
        if label not in inputs or output.count(label) > 1:
            raise Mistake(f"the result's label {label!r} must appear in an operand, and only once in the result")
    return [term.replace("*", ".") for term in terms], output.replace("*", ".")


@operator("einsum")
def einsum(operands: Tensors, subscripts: Text) -> ir.Type:
    """A sum of products in Einstein's notation, as in NumPy."""
    terms, output = _terms(subscripts, len(operands))
    extents: dict[str, tuple[ir.Expr, ...] | None] = {".": ()}
    spare_ranks = [0]
    for term, operand in zip(terms, operands):
        spare = operand.ndim - len(term.replace(".", ""))
        if operand.ndim != -1 and (spare < 0 or (spare and "." not in term)):
            raise Mistake(f"the labels {term.replace('.', '...')!r} do not fit a tensor of {operand.ndim} dimensions")
        spare_ranks += [max(spare, -1)] if "." in term else []
        start = 0
        for label in term if operand.dims is not None else ():
            found = (operand.dims or ())[start : start + (spare if label == "." else 1)]
            start += len(found)
            earlier = extents.get(label, found)
            try:
                extents[label] = None if earlier is None else broadcast(earlier, found)
            except Mistake:
                sizes = " and ".join(", ".join(map(shown, dims or ())) for dims in (earlier, found))
                raise Mistake(f"the label {label.replace('.', '...')!r} has the extents {sizes}") from None
    parts = [extents.get(label) for label in output]
    is_known = None not in parts and all(operand.dims is not None for operand in operands)
    shape = tuple([size for part in parts for size in part or ()]) if is_known else None
    rank = len(output) if "." not in output else -1 if -1 in spare_ranks else len(output) - 1 + max(spare_ranks)
    return ir.TensorType(shape, common_dtype(*operands), checked_rank(rank), agreed_vdevice(*operands))


@einsum.lowering
def _lower_einsum(out: Any, operands: Sequence[Array], subscripts: str) -> Any:
    """NumPy is left the products that read each element many times, which it may hand to BLAS."""
    terms, output = _terms(subscripts, len(operands))
    labelled = [pair for term, x in zip(terms, operands) for pair in zip(term, x.shape)]
    extents, output = dict(labelled), output.replace(".", "")
    if "..." in subscripts or out.dtype == "bool" or not all(provably_equal(extents[a], n) for a, n in labelled):
        return NotImplemented
    summed = [label for label in extents if label not in output]
    is_product = summed and all(len({*term}) < len(extents) for term in terms)
    if is_product and static_count(extents.values()) > _MOST_KERNEL_PRODUCTS:
        return NotImplemented

    def term(at: Sequence[ir.Expr], inner: Sequence[ir.Expr] = ()) -> ir.Expr:
        places = dict(zip([*output, *summed], [*at, *inner]))
        return reduce(ir.Mul, [widened(x)[[places[a] for a in labels]] for labels, x in zip(terms, operands)])

    if not summed:
        return Array(out.shape, lambda *at: term(at))
    sizes = [extents[label] for label in summed]
    return NotImplemented if static_count(sizes) > LONG_SUM else reduced(ir.Add, out.shape, sizes, term, "einsum")


@einsum.in_library
def _einsum(np: Any, operands: Sequence[Any], subscripts: str) -> Any:
    arrays = [_for_blas(np, operand, operand.dtype.name) for operand in operands]
    # Planning the products for BLAS takes longer than a small sum does.
    return np.einsum(subscripts, *arrays, optimize=len(arrays) > 1 and max(array.size for array in arrays) > 1024)
