"""The float functions. The common ones are written out here, so that they vectorise; the rest call the C library.

Scalars use the same formulas as vectors, so a result does not depend on how its loop was scheduled. The coefficients
that are not terms of a Taylor series are minimax fits on the interval where they are used.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import factorial, inf, log, nan, pi

from tvmscript.backend.llvm.values import DOUBLE, FLOAT, I32, Builder, Number, Value, element_of, lanes_of

# The first parts of ln 2 and pi are short, so that their products with small integers are exact.
_LN2_SINGLE = (0.693359375, -2.1219444005469057e-4)
_LN2_DOUBLE = (0.6931471803691238, 1.9082149292705877e-10)
_PI = (3.1415926534682512, 1.2154201013012384e-10)
_SINE = tuple([(-1) ** term / factorial(2 * term + 1) for term in range(7)])
_EXP_SINGLE = (1.0, 1.0, 0.50000001, 0.166665187, 0.0416662053, 0.00836890842, 0.00139505218)
_EXP_DOUBLE = tuple([1 / factorial(power) for power in range(14)])
_TANH_NEAR_ZERO = (-0.333332839, 0.133314912, -0.0537434953, 0.020650579, -0.00571703656)
_ERF_NEAR_ZERO = (0.128379166, -0.376126271, 0.112836002, -0.0268544446, 0.00518953534, -0.000802084128, 7.88911953e-05)
_LOG_ERFC_PAST_ONE = (
    -1.84960552,
    -2.63896615,
    -0.843127526,
    -0.0414586422,
    0.00981068271,
    -0.00176051555,
    1.66681007e-4,
)


def _is_single(x: Number) -> bool:
    return bool(element_of(x.value.type) == FLOAT)


def _polynomial(x: Number, coefficients: Sequence[float]) -> Number:
    total = Number(x.builder, x.of(coefficients[-1]))
    for coefficient in coefficients[-2::-1]:
        total = total.call("fmuladd", x, coefficient)
    return total


def _exp(x: Number) -> Number:
    low, high, mantissa, bias, ln2, series = (
        (-104.0, 89.0, 23, 127, _LN2_SINGLE, _EXP_SINGLE)
        if _is_single(x)
        else (-746.0, 710.0, 52, 1023, _LN2_DOUBLE, _EXP_DOUBLE)
    )
    x = x.unless(x < low, low)
    x = x.unless(x > high, high)
    # Adding this rounds to an integer, and leaves that integer in the low bits.
    rounder = 1.5 * 2.0**mantissa + 2 * bias
    shifted = x.call("fmuladd", 1 / log(2), rounder)
    power = shifted - rounder
    rest = power.call("fmuladd", -ln2[1], power.call("fmuladd", -ln2[0], x))
    # Two factors reach the subnormals and infinity, which one cannot.
    exponents = shifted.bits()
    half = exponents >> 1
    return _polynomial(rest, series) * (half << mantissa).as_float() * (exponents - half << mantissa).as_float()


def _log(x: Number) -> Number:
    mantissa, bias, ln2, root_half, terms = (
        (23, 127, _LN2_SINGLE, 0x3F3504F3, 4) if _is_single(x) else (52, 1023, _LN2_DOUBLE, 0x3FE6A09E667F3BCD, 10)
    )
    subnormal = x < 2.0 ** (1 - bias)
    bits = x.unless(subnormal, x * 2.0**mantissa).bits() - root_half
    power = (bits >> mantissa).converted("trunc", I32).converted("sitofp", element_of(x.value.type))
    power = power.unless(subnormal, power - mantissa)
    # log(1 + f) is 2 atanh(s), and 2s is f - s f.
    f = ((bits & (1 << mantissa) - 1) + root_half).as_float() - 1
    s = f / (f + 2)
    square = s * s
    tail = _polynomial(square, [2 / (2 * term + 3) for term in range(terms)]) * square
    result = power.call("fmuladd", ln2[0], s.call("fmuladd", tail - f, power * ln2[1]) + f)
    return x.unless((x > 0) & (x < inf), result).unless(x < 0, nan).unless(x.compare("==", 0), -inf)


def _tanh(x: Number) -> Number:
    size, square = abs(x), x * x
    near = (_polynomial(square, _TANH_NEAR_ZERO) * square).call("fmuladd", size, size)
    return (1 - 2 / (_exp(size + size) + 1)).unless(size < 0.625, near).call("copysign", x)


def _erf(x: Number) -> Number:
    size = abs(x)
    near = _polynomial(x * x, _ERF_NEAR_ZERO).call("fmuladd", size, size)
    far = 1 - _exp(_polynomial(size.unless(size > 4, 4) - 1, _LOG_ERFC_PAST_ONE))
    return far.unless(size < 1, near).call("copysign", x)


def _sigmoid(x: Number) -> Number:
    small = _exp(-abs(x))
    return small.unless(x > 0, 1) / (small + 1)


def _sine(name: str, x: Number) -> Number:
    """The sine or cosine of a float32, computed in float64. The C library reduces the rare huge argument."""
    b, wide, shift = x.builder, x.converted("fpext", DOUBLE), 0.5 * (name == "cos")
    rounder = 1.5 * 2.0**52
    shifted = wide.call("fmuladd", 1 / pi, shift) + rounder
    turns = shifted - rounder - shift
    rest = turns.call("fmuladd", -_PI[1], turns.call("fmuladd", -_PI[0], wide))
    value = ((_polynomial(rest * rest, _SINE) * rest).bits() ^ (shifted.bits() << 63)).as_float()
    near, is_huge, before = value.converted("fptrunc", FLOAT), abs(x) > 1e5, b.block
    near = near if shift else near.unless(x.compare("==", 0), x)
    with b.if_then(b.any_lane(is_huge.value), likely=False):
        far, inside = near.unless(is_huge, Number(b, call_library(b, name, [x.value]))), b.block
    result = b.phi(x.value.type)
    result.add_incoming(near.value, before)
    result.add_incoming(far.value, inside)
    return Number(b, result)


def _in_double(formula: Callable[[Number], Number], is_odd: bool = True) -> Callable[[Number], Number]:
    """A function of a float32, for which float64 has the digits that a plain formula cancels.

    An odd one is computed for positive numbers, and near 0 it is its argument.
    """

    def function(x: Number) -> Number:
        result = formula((abs(x) if is_odd else x).converted("fpext", DOUBLE)).converted("fptrunc", FLOAT)
        return result.call("copysign", x).unless(abs(x) < 1e-4, x) if is_odd else result

    return function


def whole_power(x: Number, exponent: int) -> Number:
    """A float32 to a small power. The product is made in float64, so it is rounded as the C library's is."""
    return reduce(Number.__mul__, [x.converted("fpext", DOUBLE)] * exponent).converted("fptrunc", FLOAT)


def _instruction(name: str) -> Callable[..., Number]:
    return lambda x, *others: x.call(name, *others)


_FORMULAS: dict[str, Callable[..., Number]] = {
    **{name: _instruction(name) for name in ("sqrt", "floor", "ceil", "trunc", "fabs", "copysign", "fma")},
    **dict.fromkeys(("round", "nearbyint"), _instruction("roundeven")),
    "exp": _exp,
    "log": _log,
    "rsqrt": lambda x: 1 / x.call("sqrt"),
    "sigmoid": _sigmoid,
    "exp10": lambda x: Number(x.builder, call_library(x.builder, "pow", [x.of(10.0), x.value])),
}
_SINGLE_FORMULAS: dict[str, Callable[..., Number]] = {
    "tanh": _tanh,
    "erf": _erf,
    "sin": partial(_sine, "sin"),
    "cos": partial(_sine, "cos"),
    "tan": lambda x: _sine("sin", x) / _sine("cos", x),
    "sinh": _in_double(lambda x: ((power := _exp(x)) - 1 / power) * 0.5),
    "cosh": _in_double(lambda x: ((power := _exp(x)) + 1 / power) * 0.5, is_odd=False),
    "asinh": _in_double(lambda x: _log(x + (x * x + 1).call("sqrt"))),
    "acosh": _in_double(lambda x: _log(x + (x * x - 1).call("sqrt")).unless(x < 1, nan), is_odd=False),
    "atanh": _in_double(lambda x: _log((x + 1) / (1 - x)) * 0.5),
    "log1p": _in_double(lambda x: _log(x + 1).unless(abs(x) < 1e-8, x), is_odd=False),
}

C_LIBRARY = {
    **dict.fromkeys(
        [
            "exp",
            "exp2",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
            "logb",
            "erf",
            "erfc",
            "tgamma",
            "lgamma",
            "sqrt",
            "cbrt",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
            "asin",
            "acos",
            "atan",
            "asinh",
            "acosh",
            "atanh",
            "floor",
            "ceil",
            "trunc",
            "round",
            "rint",
            "nearbyint",
            "fabs",
        ],
        1,
    ),
    **dict.fromkeys(["pow", "atan2", "hypot", "copysign", "nextafter", "fmod", "remainder", "fmax", "fmin", "fdim"], 2),
    "fma": 3,
}
"""The functions of <math.h> on floats alone, with the number of their arguments."""

FUNCTIONS = {*_FORMULAS, *C_LIBRARY}


def call_library(b: Builder, name: str, args: Sequence[Value]) -> Value:
    element = element_of(args[0].type)
    name += "f" * (element != DOUBLE)
    lanes = range(max(map(lanes_of, args)))
    return b.gathered([b.external(name, element, *[b.lane(arg, lane) for arg in args]) for lane in lanes])


def apply(b: Builder, name: str, args: Sequence[Value]) -> Value:
    numbers = [Number(b, arg) for arg in b.alike(*args)]
    formula = _FORMULAS.get(name) or (_SINGLE_FORMULAS.get(name) if _is_single(numbers[0]) else None)
    return formula(*numbers).value if formula else call_library(b, name, args)
