"""Activation functions."""

from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import binary, cast, select
from tvmscript.ops import find_operator
from tvmscript.ops.arrays import static_count, widened
from tvmscript.ops.checks import require_float, require_shape
from tvmscript.ops.kernels import Array, Element, like, math, pointwise
from tvmscript.ops.operator import Operator, operator, shorthand
from tvmscript.ops.parameters import Float, Int, Tensor, Value
from tvmscript.ops.shapes import axis_of
from tvmscript.symbolic import provably_equal

_SQRT_HALF = 0.7071067811865476
_SQRT_TWO_OVER_PI = 0.7978845608028654
_GELU_CUBIC = 0.044715
_SOFTPLUS_LINEAR = 40  # From here on softplus(x) rounds to x, and the exponential would soon overflow.
_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def _any_tensor(data: Tensor) -> ir.Type:
    return data


def _floats(data: Tensor) -> ir.Type:
    require_float(data)
    return data


def _floats_with_slope(data: Tensor, alpha: Float = 0.01) -> ir.Type:
    return _floats(data)


def _floats_with_sharpness(data: Tensor, beta: Float = 1.0, threshold: Float = 20.0) -> ir.Type:
    return _floats(data)


def _define(name: str, rule: Any, doc: str, element: Element) -> None:
    """`element` gets an element, then the attributes as constants of its dtype."""

    def lower(out: Any, data: Array, *attributes: float) -> Array:
        return pointwise(data.shape, lambda x: element(x, *[like(a, x) for a in attributes]), widened(data))

    Operator(name, rule, doc).lowering(lower)


def _gelu(x: ir.Expr) -> ir.Expr:
    return x * (like(0.5, x) + like(0.5, x) * math("erf", x * like(_SQRT_HALF, x)))


def _gelu_tanh(x: ir.Expr) -> ir.Expr:
    # (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and keeps its precision in the negative tail.
    return x * math("sigmoid", like(2 * _SQRT_TWO_OVER_PI, x) * x * (like(1, x) + like(_GELU_CUBIC, x) * x * x))


def _selu(x: ir.Expr) -> ir.Expr:
    return like(_SELU_SCALE, x) * select(x > like(0, x), x, like(_SELU_ALPHA, x) * (math("exp", x) - like(1, x)))


def _leaky(x: ir.Expr, slope: ir.Expr) -> ir.Expr:
    return select(x > like(0, x), x, x * cast(slope, x.ty))


def _softplus(x: ir.Expr, beta: ir.Expr, threshold: ir.Expr) -> ir.Expr:
    power = math("exp", beta * x)
    # The logarithm runs in vectors, unlike log1p. The second term restores what rounding the sum lost.
    rounded = like(1, x) + power
    logarithm = math("log", rounded) + (power - (rounded - like(1, x))) / rounded
    return select(beta * x > binary(ir.Min, threshold, like(_SOFTPLUS_LINEAR, x)), x, logarithm / beta)


_define("nn.relu", _any_tensor, "The greater of x and 0.", lambda x: ir.Max(x, like(0, x)))
_define("nn.gelu", _floats, "x times the normal distribution function of x.", _gelu)
_define("nn.gelu_tanh", _floats, "The approximation of GELU by a hyperbolic tangent.", _gelu_tanh)
_define("nn.selu", _floats, "The scaled exponential linear unit.", _selu)
_define("nn.silu", _floats, "x times the sigmoid of x.", lambda x: x * math("sigmoid", x))
_define("nn.leakyrelu", _floats_with_slope, "x where it is positive, else `alpha` times x.", _leaky)
_define("nn.softplus", _floats_with_sharpness, "A smooth ReLU, which is x past `threshold`.", _softplus)


@shorthand("nn.relu6")
def relu6(data: Value) -> Any:
    """Short for `R.clip(data, 0, 6)`."""
    clip: Any = find_operator("clip")
    return clip.call((data, 0, 6), {})


@operator("nn.prelu")
def prelu(data: Tensor, alpha: Tensor, axis: Int = 1) -> ir.Type:
    """A leaky ReLU with one slope, or one for each position along an axis."""
    if data.ndim >= 0:
        require_float(data)
        axis_of(axis, data.ndim)
    return data


@prelu.lowering
def _prelu(out: Any, data: Array, alpha: Array, axis: int) -> Any:
    if static_count(alpha.shape) != 1 or alpha.ndim != 1:
        require_shape(ir.TensorType(alpha.shape), "alpha", [data.shape[axis]])
        if not provably_equal(alpha.shape[0], data.shape[axis]):
            return NotImplemented
    return Array(data.shape, lambda *indices: _leaky(data[indices], alpha.broadcast([indices[axis]])))


@operator("nn.dropout")
def dropout(data: Tensor, rate: Float = 0.5) -> ir.Type:
    """The data and the mask of what was kept. As in TVM, running keeps everything."""
    return ir.TupleType((data, data))


@dropout.lowering
def _dropout(out: Any, data: Array, rate: float) -> tuple[Array, Array]:
    return data, pointwise(data.shape, lambda x: like(1, x), data)
