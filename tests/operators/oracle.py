"""Writes calls of Relax operators, and compares their results with what NumPy computes."""

import inspect
import re

import numpy as np

import tvmscript
from tvmscript import nodes as ir

_ANNOTATIONS = {
    "static": lambda name, array: f"R.Tensor({array.shape}, '{array.dtype}')",
    # Equal extents share a name, and 1 stays 1, so that broadcasting can be proved.
    "symbolic": lambda name, array: f"R.Tensor({[1 if n == 1 else f'n{n}' for n in array.shape]}, '{array.dtype}')",
    "unknown": lambda name, array: "R.Tensor",
}
SHAPES = tuple(_ANNOTATIONS)


def parameters_of(operator):
    """Those that a script sees."""
    parameters = inspect.signature(operator.adapt or operator.rule).parameters.values()
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        parameters = inspect.signature(operator.rule).parameters.values()
    return list(parameters)


def function_of(expression, annotations):
    """A function that returns `expression`. It has been seen to read back equal."""
    params = ", ".join(f"{name}: {annotation}" for name, annotation in annotations.items())
    function = tvmscript.parse(f"@R.function\ndef main({params}):\n    out = {expression}\n    return out\n")
    tvmscript.assert_structural_equal(tvmscript.parse(function.script()), function)
    return function


def evaluate(expression, arrays, shapes="static"):
    """The value of `expression` on those of `arrays` that it names, and its inferred type."""
    used = {name: array for name, array in arrays.items() if re.search(rf"(?<![\w.\"]){name}\b(?![=\"])", expression)}
    function = function_of(expression, {name: _ANNOTATIONS[shapes](name, array) for name, array in used.items()})
    copies = [array.copy() for array in used.values()]
    result = tvmscript.compile(function)(*copies)
    np.testing.assert_equal(copies, list(used.values()), err_msg="an operand was changed")
    return result, function.body.result.ty


def assert_computes(expression, expected, arrays, shapes="static"):
    _assert_matches(*evaluate(expression, arrays, shapes), expected)


def _assert_matches(result, ty, expected):
    if isinstance(expected, tuple):
        for parts in zip(result, ty.fields, expected, strict=True):
            _assert_matches(*parts)
        return
    expected = np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert ty.dtype in (None, expected.dtype.name)
    assert ty.ndim in (-1, expected.ndim)
    assert all(size.value == n for size, n in zip(ty.dims or (), expected.shape) if isinstance(size, ir.IntImm))
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(result, expected)
    else:
        tolerance = {1: 0, 2: 1e-2, 4: 1e-5, 8: 1e-12}[expected.dtype.itemsize]
        np.testing.assert_allclose(result.astype(float), expected.astype(float), rtol=tolerance, atol=tolerance / 10)
