"""Activation functions."""

from tvmscript import nodes as ir
from tvmscript.ops.kernels import Element, like, math, pointwise
from tvmscript.ops.operator import Operator
from tvmscript.ops.parameters import Tensor


def _same_type(data: Tensor) -> ir.Type:
    return data


def _define(name: str, doc: str, element: Element) -> None:
    Operator(name, _same_type, doc).lowering(lambda out, data: pointwise(out.shape, element, data))


_define("nn.relu", "The greater of x and 0.", lambda x: ir.Max(x, like(0, x)))
_define(
    "nn.gelu",
    "x times the normal distribution function of x.",
    lambda x: x * (like(0.5, x) + math("erf", x * like(0.5**0.5, x)) * like(0.5, x)),
)
