"""The oracle that every result of these operators goes through."""

import numpy as np
import pytest

import tvmscript

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-4, "float64": 1e-10}


def _annotation(name, array, symbolic):
    sizes = [f'"{name}{axis}"' if axis in symbolic.get(name, ()) else str(n) for axis, n in enumerate(array.shape)]
    return f'{name}: R.Tensor(({"".join(size + ", " for size in sizes)}), "{array.dtype}")'


def _run(call, symbolic=None, **arrays):
    parameters = ", ".join(_annotation(name, array, symbolic or {}) for name, array in arrays.items())
    function = tvmscript.parse(f"@R.function\ndef main({parameters}):\n    result = R.{call}\n    return result\n")
    tvmscript.assert_structural_equal(tvmscript.parse(function.script()), function)
    return tvmscript.compile(function)(*arrays.values())


def _assert_close(actual, expected):
    if isinstance(expected, tuple):
        for one, other in zip(actual, expected, strict=True):
            _assert_close(one, other)
        return
    assert actual.shape == np.shape(expected)
    tolerance = TOLERANCES.get(actual.dtype.name, 0)
    np.testing.assert_allclose(actual.astype("float64"), np.asarray(expected, "float64"), tolerance, tolerance)


@pytest.fixture
def run():
    """`run(call, **arrays)` computes `R.<call>`. `symbolic` lists, by operand, the axes of unknown extent."""
    return _run


@pytest.fixture
def check():
    """`check(call, expected, **arrays)` compares that with `expected`, to the precision of its dtype."""
    return lambda call, expected, **arrays: _assert_close(_run(call, **arrays), expected)


@pytest.fixture
def normal():
    generator = np.random.default_rng(0)
    return lambda *shape, dtype="float32": np.asarray(generator.standard_normal(shape)).astype(dtype)
