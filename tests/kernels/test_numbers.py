"""Arithmetic, casts and functions give NumPy's results, as scalars and as vectors."""

import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from kernel_scripts import assert_same, elementwise, kernel

import tvmscript
from tvmscript.backend.kernels import Kernel
from tvmscript.backend.llvm import dtypes
from tvmscript.nodes.types import NARROW_FLOATS

CASES = Path(__file__).parent.parent / "cases"
INF, NAN = math.inf, math.nan
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.5, -7.5, 0.1, 1e-7, 300.0, -6e4, INF, -INF, NAN]
OPERATORS = {"a + b": np.add, "a - b": np.subtract, "a * b": np.multiply, "a // b": np.floor_divide, "a % b": np.mod}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def pairs(values, dtype):
    a, b = np.meshgrid(np.array(values, dtype), np.array(values, dtype))
    return {"a": a.ravel(), "b": b.ravel()}


def integers(dtype):
    info = np.iinfo(dtype)
    return [x for x in (info.min, info.min + 1, -7, -1, 1, 2, 7, 31, 64, info.max) if x >= info.min and x]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("bool_literal", [[True, False]], [[False, True, True]]),
        ("branch_scope", [[-3, 4]], [[3, 40]]),
        ("float_identities", [[INF, NAN, 2]], [[NAN, NAN, 0], [NAN, NAN, 0]]),
        ("float_precision", [], [[1e-30, 1.2345678901234567e-09, 0.30000000000000004], [1.17549435e-38, 1e-20]]),
        ("inf_nan", [], [[INF, -INF, NAN, -0.0]]),
        ("long_sum", [[3]], [[1200]]),
        ("loop_target_reuse", [], [[105, 106, 107]]),
        ("max_nan", [NAN, 3], [[NAN] * 4]),
        ("root_block", [], [[9]]),
        ("round_ties", [[4.5, -6.5, 7.5]], [[4, -6, 8, 4]]),
        ("unfolded_constants", [-7], [[11, -7, -3, -4]]),
    ],
)
def test_reported_cases(name, arguments, expected):
    function = tvmscript.parse_file(CASES / f"{name}.py")["main"]
    values = [np.array(x, p.dtype) if isinstance(x, list) else x for x, p in zip(arguments + expected, function.params)]
    outputs = [np.ones_like(value) for value in values[len(arguments) :]]
    Kernel(function)(*values[: len(arguments)], *outputs)
    for output, wanted in zip(outputs, values[len(arguments) :]):
        assert_same(output, wanted)


def test_offsets_have_64_bits():
    array = np.zeros((32769, 65536), "int8")
    Kernel(tvmscript.parse_file(CASES / "index_overflow.py")["main"])(array, 32768)
    assert array[32768, 65535] == 7 and array[32768].sum() == 7


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_integer_operators(dtype):
    arrays = pairs(integers(dtype), dtype)
    extra = {"a << b": np.left_shift, "a >> b": np.right_shift, "T.max(a, b)": np.maximum, "a < b": np.less}
    for formula, reference in {**OPERATORS, **extra, "T.truncmod(a, b)": np.fmod}.items():
        expected = reference(*arrays.values())
        assert_same(elementwise(formula, expected.dtype, **arrays), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "bfloat16"])
def test_float_operators(dtype):
    arrays = pairs(SPECIAL, dtype)
    extra = {"a / b": np.divide, "a != b": np.not_equal, "a <= b": np.less_equal, "a * b + a": lambda a, b: a * b + a}
    for formula, reference in {**OPERATORS, **extra}.items():
        expected = reference(*arrays.values())
        assert_same(elementwise(formula, expected.dtype, **arrays), expected)
    smaller = elementwise("T.min(a, b)", dtype, **arrays).astype("float64")
    np.testing.assert_array_equal(smaller, np.minimum(*arrays.values()).astype("float64"))


@pytest.mark.parametrize("dtype", [*NARROW_FLOATS, "bfloat16", "float16"])
def test_narrow_floats_convert_as_ml_dtypes_does(dtype):
    dtype, bits = np.dtype(dtype), ml_dtypes.finfo(dtype).bits
    codes = np.arange(1 << bits, dtype=f"uint{8 * dtype.itemsize}").view(dtype)
    values = codes.astype("float32")
    assert_same(elementwise('T.Cast("float32", a)', "float32", a=codes), values)
    finite = np.sort(values[np.isfinite(values)])
    ties = finite[:-1] / 2 + finite[1:] / 2
    samples = np.concatenate([finite, ties, np.nextafter(ties, 0), finite * 1.3, SPECIAL[:-1]], dtype="float32")
    assert_same(elementwise(f'T.Cast("{dtype.name}", a)', dtype, a=samples), samples.astype(dtype))


def test_float64_is_rounded_to_float16_once():
    values = np.full(40, 1 + 2.0**-11 + 2.0**-40)
    assert_same(elementwise('T.Cast("float16", a)', "float16", a=values), values.astype("float16"))


@pytest.mark.parametrize("source", ["bool", "int8", "uint32", "float32", "float64"])
def test_casts(source):
    values = np.array([0, 1, 2.7, 100, 127.9] * 8).astype(source)
    for target in ("bool", "uint8", "int64", "uint64", "float16", "float64"):
        assert_same(elementwise(f'T.Cast("{target}", a)', target, a=values), values.astype(target))


def test_indices_that_wrap_do_so_as_in_numpy():
    output = np.zeros(64, "int32")
    kernel("Y: i32[64]", "for i in range(64):\n    Y[i] = T.Select(i * 1103515245 > 0, i * 1103515245 // 7, 0)")(output)
    products = np.arange(64, dtype="int32") * np.int32(1103515245)
    assert_same(output, np.where(products > 0, products // 7, 0))


@pytest.mark.parametrize(
    ("name", "dtype", "reference", "ulps"),
    [
        ("exp", "float32", np.exp, 2),
        ("log", "float32", np.log, 2),
        ("tanh", "float32", np.tanh, 2),
        ("erf", "float32", np.vectorize(math.erf), 2),
        ("sin", "float32", np.sin, 1),
        ("cos", "float32", np.cos, 1),
        ("tan", "float32", np.tan, 3),
        *[(name, "float32", getattr(np, name), 1) for name in ("sinh", "cosh", "asinh", "acosh", "atanh", "log1p")],
        ("sigmoid", "float32", lambda x: 1 / (1 + np.exp(-x)), 4),
        ("exp", "float64", np.exp, 2),
        ("log", "float64", np.log, 2),
    ],
)
def test_written_out_functions_keep_their_error_bounds(name, dtype, reference, ulps):
    generator = np.random.default_rng(0)
    anything = np.frombuffer(generator.bytes(1 << 18), dtype)
    x = np.concatenate(
        [anything, *[generator.uniform(-top, top, 50_000) for top in (1, 5, 110, 750)], SPECIAL], dtype=dtype
    )
    actual, exact = elementwise(f"T.{name}(a)", dtype, a=x), reference(x.astype("float64"))
    finite = np.isfinite(exact.astype(dtype))
    assert_same(actual[~finite], exact.astype(dtype)[~finite])
    assert (abs(actual - exact) / np.spacing(abs(exact).astype(dtype)))[finite].max() <= ulps


def test_other_functions():
    a = np.linspace(0.1, 0.9, 40)
    formulas = {
        "T.sin(a) + T.atan2(a, a + 1) + T.pow(a, a)": np.sin(a) + np.arctan2(a, a + 1) + a**a,
        "T.rsqrt(a) + T.exp10(a) + T.log1p(a) + T.ldexp(a, 3)": a**-0.5 + 10**a + np.log1p(a) + a * 8,
        'T.call_pure_extern("float64", "cbrt", a) + T.call_extern("float64", "expm1", a)': np.cbrt(a) + np.expm1(a),
        'T.call_llvm_pure_intrin("float64", "llvm.sqrt", a)': np.sqrt(a),
    }
    for formula, expected in formulas.items():
        np.testing.assert_allclose(elementwise(formula, "float64", a=a), expected, rtol=1e-14)


def test_small_whole_powers():
    a = np.array([*SPECIAL, *np.linspace(-9, 9, 50)], "float32")
    assert_same(elementwise("T.pow(a, 3.0)", "float32", a=a), (a.astype("float64") ** 3).astype("float32"))


def test_bit_functions():
    a = np.arange(40, dtype="int32") ** 5
    assert elementwise("T.clz(a)", "int32", a=a).tolist() == [32 - int(x).bit_length() for x in a]
    assert elementwise("T.popcount(a)", "int32", a=a).tolist() == np.bitwise_count(a).tolist()
    assert_same(elementwise('T.reinterpret("float32", a)', "float32", a=a), a.view("float32"))
    assert elementwise("T.q_multiply_shift(a, 1073741824, 31, -1)", "int32", a=a).tolist() == ((a + 2) // 4).tolist()


def test_float16_is_converted_on_a_cpu_without_instructions_for_it(monkeypatch):
    monkeypatch.setattr(dtypes, "converts_float16", lambda: False)
    body = "for i in range(65536):\n    Wide[i] = T.Cast('float32', X[i])\n    Y[i] = X[i] * T.float16(1.7)"
    run = kernel("X: float16[65536], Wide: f32[65536], Y: float16[65536]", body)
    x = np.arange(65536, dtype="uint16").view("float16")
    run(x, wide := np.empty(65536, "float32"), y := np.empty_like(x))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, x.astype("float32"))
        np.testing.assert_array_equal(y, x * np.float16(1.7))
