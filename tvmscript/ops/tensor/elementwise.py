"""Operators that work on each element alone."""

from typing import Any

from tvmscript import nodes as ir
from tvmscript.ops.kernels import Element, pointwise
from tvmscript.ops.operator import Operator
from tvmscript.ops.parameters import Tensor
from tvmscript.ops.shapes import broadcast, common_dtype, common_vdevice


def _binary(x1: Tensor, x2: Tensor) -> ir.Type:
    shape = broadcast(x1.dims, x2.dims) if x1.dims is not None and x2.dims is not None else None
    rank = -1 if -1 in (x1.ndim, x2.ndim) else max(x1.ndim, x2.ndim)
    return ir.TensorType(shape, common_dtype(x1, x2), rank, common_vdevice(x1, x2))


def _define(name: str, rule: Any, doc: str, element: Element) -> None:
    Operator(name, rule, doc).lowering(lambda out, *arrays: pointwise(out.shape, element, *arrays))


_define("add", _binary, "The sum.", lambda a, b: a + b)
_define("multiply", _binary, "The product.", lambda a, b: a * b)
