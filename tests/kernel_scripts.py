"""Short ways for tests to write and compile PrimFuncs."""

import re
import textwrap

import numpy as np

import tvmscript
from tvmscript.backend.kernels import Kernel

SHORT_NAMES = {"f32": "float32", "f64": "float64", "i32": "int32", "i64": "int64"}


def source(params, body, sizes="", result=""):
    """`params` may write a buffer as `A: f32[4, n]`; each letter of `sizes` is a symbolic size."""
    header = [f"{size} = T.int64()" for size in sizes]

    def handle(match):
        name, dtype, shape = match.groups()
        header.append(
            f'{name} = T.match_buffer({name}_, ({shape}{"," * bool(shape)}), "{SHORT_NAMES.get(dtype, dtype)}")'
        )
        return f"{name}_: T.handle"

    params = re.sub(r"(\w+): (\w+)\[(.*?)\]", handle, params)
    lines = "\n".join([*header, textwrap.dedent(body).strip("\n")])
    return f"@T.prim_func(s_tir=True)\ndef main({params}){result}:\n{textwrap.indent(lines, '    ')}\n"


def function(*args, **options):
    return tvmscript.parse(source(*args, **options))


def kernel(*args, **options):
    return Kernel(function(*args, **options))


def elementwise(formula, result, **arrays):
    """`formula` of the arrays, in which each stands for its element; the same with and without optimisation."""
    size = len(next(iter(arrays.values())))
    params = ", ".join(f"{name}: {array.dtype.name}[{size}]" for name, array in arrays.items())
    formula = re.sub(rf"(?<![\w.])({'|'.join(arrays)})\b", r"\1[i]", formula)
    parsed = function(
        f"{params}, Out: {np.dtype(result).name}[{size}]", f"for i in range({size}):\n    Out[i] = {formula}"
    )
    outputs = [np.zeros(size, result), np.zeros(size, result)]
    for optimize, output in zip((True, False), outputs):
        Kernel(parsed, optimize=optimize)(*arrays.values(), output)
    assert_same(*outputs)
    return outputs[0]


def assert_same(actual, expected):
    """Equal values of one dtype, where NaN equals NaN and the zeros differ."""
    assert actual.dtype == expected.dtype
    if actual.dtype.kind in "iub":
        return np.testing.assert_array_equal(actual, expected)
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype("float64"), expected.astype("float64")
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


def random(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(dtype)
