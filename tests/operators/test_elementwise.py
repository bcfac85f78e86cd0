import math

import numpy as np
import pytest
from operators.oracle import assert_computes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = np.array([np.nan, np.inf, -np.inf, 0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.25, 1, -3, 7, 80], "float32")
INTEGERS = np.array([-7, -3, -1, 1, 2, 7, 100, 2**31 - 1], "int32")

ON_FLOATS = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "erf": np.vectorize(math.erf, otypes="f"),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
ON_NUMBERS = {
    **{name: getattr(np, name) for name in ("abs", "negative", "sign", "square", "isnan", "isinf", "isfinite")},
    **{name: lambda x, name=name: getattr(np, name)(x).astype(x.dtype) for name in ("ceil", "floor", "trunc", "round")},
    "logical_not": lambda x: np.logical_not(x).astype(x.dtype),
}
ON_PAIRS = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "floor_divide", "maximum", "minimum")},
    **{name: getattr(np, name) for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")},
    **{
        name: lambda x, y, name=name: getattr(np, name)(x, y).astype(x.dtype)
        for name in ("logical_and", "logical_or", "logical_xor")
    },
    "mod": np.fmod,
    "floor_mod": np.mod,
    "divide": lambda x, y: (x / y).astype(x.dtype),
}


@pytest.mark.parametrize("name", [*ON_FLOATS, *ON_NUMBERS])
def test_functions_of_floats(name):
    assert_computes(f"R.{name}(x)", (ON_FLOATS | ON_NUMBERS)[name](FLOATS), {"x": FLOATS})


@pytest.mark.parametrize("name", ON_NUMBERS)
@pytest.mark.parametrize("dtype", ["int32", "uint8"])
def test_functions_of_integers(name, dtype):
    x = np.append(INTEGERS, 0).astype(dtype)
    assert_computes(f"R.{name}(x)", ON_NUMBERS[name](x), {"x": x})


@pytest.mark.parametrize("name", ON_PAIRS)
@pytest.mark.parametrize("y", [FLOATS, INTEGERS], ids=["floats", "integers"])
def test_every_pair_of_numbers(name, y):
    assert_computes(f"R.{name}(x, y)", ON_PAIRS[name](y[:, None], y), {"x": y[:, None], "y": y})


x, y = FLOATS[:, None], FLOATS
i, shifts = INTEGERS[:, None], np.array([0, 1, 3, 19], "int32")
p, q = np.array([[True], [False]]), np.array([True, False])
h = FLOATS.astype("float16")
CASES = {
    "R.power(x, y)": lambda: np.power(x, y),
    "R.power(i, shifts)": lambda: np.power(i, shifts),
    "R.atan2(x, y)": lambda: np.arctan2(x, y),
    "R.log_add_exp(x, y)": lambda: np.logaddexp(x, y),
    "R.bitwise_and(i, shifts)": lambda: i & shifts,
    "R.bitwise_or(i, shifts)": lambda: i | shifts,
    "R.bitwise_xor(i, shifts)": lambda: i ^ shifts,
    "R.left_shift(i, shifts)": lambda: i << shifts,
    "R.right_shift(i, shifts)": lambda: i >> shifts,
    "R.bitwise_not(i)": lambda: ~i,
    "R.bitwise_not(p)": lambda: ~p,
    "R.bitwise_xor(p, q)": lambda: p ^ q,
    "R.add(p, q)": lambda: p + q,
    "R.multiply(p, q)": lambda: p * q,
    "R.maximum(p, q)": lambda: np.maximum(p, q),
    "R.less(p, q)": lambda: p < q,
    "R.multiply(x, q)": lambda: x * q,
    "R.add(x, 1)": lambda: x + 1,
    "R.subtract(2, i)": lambda: 2 - i,
    "R.multiply(h, 0.1)": lambda: h * 0.1,
    "R.tanh(h)": lambda: np.tanh(h),
    "R.clip(x, -1, 2.25)": lambda: np.clip(x, -1, 2.25),
    "R.clip(i, 0, 1e30)": lambda: np.maximum(i, 0),
    "R.astype(x, 'bool')": lambda: x.astype(bool),
    "R.astype(i, 'int8')": lambda: i.astype("int8"),
    "R.wrap_param(i)": lambda: i.astype("float32"),
    "R.ewise_fma(y, y, y)": lambda: y * y + y,
    "R.where(p, y, R.const(0.0))": lambda: np.where(p, y, 0),
}


@pytest.mark.parametrize("expression", CASES)
def test_expression(expression):
    arrays = {"x": x, "y": y, "i": i, "shifts": shifts, "p": p, "q": q, "h": h}
    assert_computes(expression, CASES[expression](), arrays)
