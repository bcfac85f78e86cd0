"""Random indices under random conditions: a kernel fails exactly when Python finds an index out of range."""

import random
from itertools import product

import numpy as np
import pytest
from kernel_scripts import kernel

from tvmscript.errors import RunError


def formula(generator, names, depth):
    if not depth or generator.random() < 0.2:
        return generator.choice(names)
    a, b, c = formula(generator, names, depth - 1), formula(generator, names, depth - 1), generator.randint(1, 9)
    shapes = ["({} + {})", "({} - {})", "({0} + {2})", "({0} - {2})", "({0} * {2})", "({0} // {2})", "({0} % {2})"]
    shapes += ["T.min({}, {})", "T.max({}, {})", "T.max({0}, 0)", "({0} % n)", "({0} // n)", "({0} * n)", "({0} & 3)"]
    return generator.choice([*shapes, "T.min({0}, n - 1)", "({0} * {2} + {1})", "({0} >> 2)"]).format(a, b, c)


class T:
    min, max = min, max


def check(seed):
    generator = random.Random(seed)
    outer, inner = generator.choice(["n", "20", formula(generator, ["n"], 2)]), generator.choice(["4", "17", "n"])
    left, right, row, column = [formula(generator, ["i", "i", "j", "j", "n"], depth) for depth in (2, 1, 2, 2)]
    condition = generator.choice([f"{left} < {right}", f"{row} < n", f"0 <= {row} and {row} <= n", f"{left} != 0"])
    height = generator.choice(["n", "n", "n + 1", "n * 4"])
    body = f"for i, j in T.grid({outer}, {inner}):\n if {condition}:\n  Y[i, j] = X[{row}, {column}]"
    run = kernel(f"N: i32[n], X: i32[{height}, 24], Y: i32[2000, 17]", body, "n")
    for n in (1, 3, 11):
        x = np.arange(eval(height) * 24, dtype="int32").reshape(-1, 24) + 1
        expected, actual, fails = np.zeros((2000, 17), "int32"), np.zeros((2000, 17), "int32"), False
        code = compile(f"({condition}), {row}, {column}", "<formula>", "eval")
        for i, j in product(range(eval(outer)), range(eval(inner))):
            taken, r, c = eval(code, {"T": T, "i": i, "j": j, "n": n})
            if fails := taken and not (0 <= r < len(x) and 0 <= c < 24 and i < 2000):
                break
            expected[i % 2000, j] = x[r, c] if taken else expected[i % 2000, j]
        if fails:
            with pytest.raises(RunError, match="out of range"):
                run(np.zeros(n, "int32"), x, actual)
        else:
            run(np.zeros(n, "int32"), x, actual)
            np.testing.assert_array_equal(actual, expected, err_msg=body)


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_checks_agree_with_python(first):
    for seed in range(first, first + 25):
        check(seed)
