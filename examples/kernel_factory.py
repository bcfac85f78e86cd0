"""A factory of matrix kernels: Python chooses the sizes, the dtype and the last step while the script is read."""

import numpy as np

from tvmscript import tirx as T


def leaky_relu(x):
    """An ordinary Python function. Called from a script, it builds an expression."""
    return T.max(x, x * T.FloatImm(x.dtype, 0.01))


@T.inline
def accumulate(total, left, right, i, j, depth):
    """A macro: its statements are put in wherever it is called."""
    total[i, j] = 0
    for k in range(depth):
        total[i, j] += left[i, k] * right[k, j]


def make_matmul(rows, depth, columns, dtype="float32", activation=None):
    @T.prim_func(s_tir=True)
    def matmul(
        A: T.Buffer((rows, depth), dtype), B: T.Buffer((depth, columns), dtype), C: T.Buffer((rows, columns), dtype)
    ):
        for i, j in T.grid(rows, columns):
            accumulate(C, A, B, i, j, depth)
            if activation is not None:
                C[i, j] = activation(C[i, j])

    return matmul


if __name__ == "__main__":
    kernel = make_matmul(2, 3, 4, "float64", leaky_relu)
    kernel.show()

    a, b, c = np.arange(6.0).reshape(2, 3), np.arange(-6.0, 6.0).reshape(3, 4), np.empty((2, 4))
    kernel(a, b, c)
    np.testing.assert_allclose(c, np.maximum(a @ b, 0.01 * (a @ b)))
    print(c)
