"""A pass written from scratch: it turns division by a power of two into multiplication, which is exact and faster."""

import math

import numpy as np

import tvmscript
from tvmscript import nodes
from tvmscript import tirx as T


@T.prim_func(s_tir=True)
def average(A: T.Buffer((8, 4), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(8):
        B[i] = (A[i, 0] + A[i, 1] + A[i, 2] + A[i, 3]) / 4.0 + A[i, 0] / 3.0


def multiply_instead(node):
    """The replacement for one node, or None to keep it."""
    match node:
        case nodes.Div(a, nodes.FloatImm(divisor, ty)) if math.frexp(divisor)[0] == 0.5 and 1 <= divisor <= 1024:
            return nodes.Mul(a, nodes.FloatImm(1 / divisor, ty))
    return None


def count_divisions(function):
    return sum(isinstance(node, nodes.Div) for node in nodes.walk(function))


if __name__ == "__main__":
    faster = nodes.rewrite(average, multiply_instead)
    faster.show()
    print(f"divisions: {count_divisions(average)} before, {count_divisions(faster)} after")
    assert not tvmscript.structural_equal(average, faster)

    rows = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")
    before, after = np.empty(8, "float32"), np.empty(8, "float32")
    average(rows, before)
    faster(rows, after)
    np.testing.assert_array_equal(before, after)
