"""Scheduled loops give what the loops as written give."""

import random as randomness

import numpy as np
import pytest
from kernel_scripts import function, random, source

import tvmscript
from tvmscript import nodes as ir
from tvmscript.backend.abi import numpy_dtype
from tvmscript.backend.kernels import Kernel
from tvmscript.backend.llvm import target
from tvmscript.backend.passes import finalize_function, loops
from tvmscript.errors import RunError

SIDE = 160


class RandomNest:
    """Integer loop nests with reductions, stencils, conditions, and stores that may or may not collide."""

    def __init__(self, seed):
        self.pick, self.chance = (generator := randomness.Random(seed)).choice, generator.random
        self.sample = generator.sample
        self.lines, self.names = [], 0
        self.nest([], [], 0, self.pick([1, 2, 2, 3, 3, 3]))
        if self.chance() < 0.3:
            # A second stage over the same loops, which reads what the first wrote.
            self.lines += [line.translate(str.maketrans(self.pick(["BC", "AC"]), "CD")) for line in self.lines]

    def index(self, counters):
        a, b = self.pick(counters), self.pick(counters)
        unusual = [
            f"{a} + 1",
            f"{a} + {b}",
            f"{a} * 2",
            f"{a} // 3",
            f"{a} % 5",
            f"99 - {a}",
            "2",
            f"{a} % 4 * 8 + {b} % 8",
        ]
        return a if self.chance() < 0.7 else self.pick([*unusual, f"T.max({a} - 2, 0)", f"A[{a}, 0] + 3", f"{a} - 1"])

    def element(self, buffers, counters):
        if len(counters) > 1 and self.chance() < 0.5:
            return "{}[{}, {}]".format(self.pick(buffers), *self.sample(counters, 2))
        if self.chance() < 0.15:
            flat = f"({self.pick(counters)} * {self.pick([3, 7, 16, 33, 70])} + {self.pick(counters)})"
            return f"{self.pick(buffers)}[{flat} // {SIDE}, {flat} % {SIDE}]"
        return f"{self.pick(buffers)}[{self.index(counters)}, {self.index(counters)}]"

    def condition(self, counters):
        left = self.index(counters) if self.chance() < 0.7 else self.element("AB", counters)
        return f"{left} {self.pick(['<', '>=', '!=', '>', '=='])} {self.pick(['1', '9', 'n - 4', self.pick(counters)])}"

    def value(self, counters, scalars, depth=2):
        if not depth or self.chance() < 0.25:
            return self.element("AAAABBBBBBBBCD", counters) if self.chance() < 0.85 else self.pick(counters + scalars)
        a, b = self.value(counters, scalars, depth - 1), self.value(counters, scalars, depth - 1)
        return self.pick(
            [
                f"({a} + {b})",
                f"{a} * {b}",
                f"{a} * {b}",
                f"T.max({a}, {b})",
                f"T.if_then_else({self.condition(counters)}, {a}, {b})",
            ]
        )

    def loop(self, counters, level):
        self.names += 1
        extent = self.pick(["1", "3", "7", "16", "33", "70", "n", "n", *counters[-1:] * (self.chance() < 0.3)])
        kind = self.pick(["serial"] * 4 + ["parallel", "vectorized"])
        self.lines.append(" " * level + f"for i{self.names} in T.{kind}({self.pick('0002')}, {extent}):")
        return [*counters, f"i{self.names}"]

    def nest(self, counters, scalars, level, depth):
        if depth:
            return self.nest(self.loop(counters, level), scalars, level + 1, depth - 1)
        for _ in range(self.pick([1, 1, 1, 2])):
            kind, margin, place = self.chance(), " " * level, self.element("CCCD", counters[: self.pick([1, 2, 2, 3])])
            if kind < 0.12:
                self.lines.append(f"{margin}if {self.condition(counters)}:")
                self.nest(counters, scalars, level + 1, 0)
            elif kind < 0.2:
                self.names += 1
                self.lines.append(
                    f"{margin}t{self.names}{self.pick(['', ': T.let[T.int32]'])} = {self.value(counters, scalars)}"
                )
                self.nest(counters, [*scalars, f"t{self.names}"], level, 0)
            elif kind < 0.55 and len(counters) < 3:
                self.lines += [f"{margin}{place} = 0"] * (self.chance() < 0.6)
                inner = self.loop(counters, level)
                self.lines.append(f"{margin} {place} = {place} + {self.value(inner, scalars)}")
            else:
                update = self.pick(["{1}", "{0} + {1}", "T.min({0}, {1})"]).format(place, self.value(counters, scalars))
                self.lines.append(f"{margin}{place} = {update}")

    @property
    def text(self):
        buffers = ", ".join(f"{name}: i32[{SIDE}, {SIDE}]" for name in "ABCD")
        return source(f"{buffers}, Size: i32[n]", "\n".join(self.lines), "n").replace("T.int64()", "T.int32()")


def outcome(parsed, seed, optimize):
    generator = np.random.default_rng(seed)
    arrays = generator.integers(-3, 4, (4, SIDE, SIDE), "int32")
    try:
        Kernel(parsed, optimize=optimize)(*arrays, np.zeros(generator.choice([0, 5, 37, 66]), "int32"))
    except RunError:
        return None
    return arrays


@pytest.fixture(params=["this CPU", "small registers"])
def eager(request, monkeypatch):
    """Threads for the smallest loops, and the schedules that a CPU without masks gets."""
    monkeypatch.setattr(loops, "PARALLEL_WORK", 1)
    monkeypatch.setattr("tvmscript.backend.llvm.parallel.PARALLEL_WORK", 1)
    if request.param == "small registers":
        monkeypatch.setattr(target, "has_mask_registers", lambda: False)
    return 1000 * (request.param == "small registers")


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_nests_agree_with_optimisation_on_and_off(first, eager):
    for seed in range(eager + first, eager + first + 20):
        parsed = tvmscript.parse(text := RandomNest(seed).text)
        np.testing.assert_array_equal(outcome(parsed, seed, True), outcome(parsed, seed, False), err_msg=text)


def reduction(shapes, extents, update, sizes=""):
    axes = "ijk"[3 - len(extents) :]
    body = f"""
    for {", ".join(f"{axis}_" for axis in axes)} in T.grid({", ".join(map(str, extents))}):
        with T.sblock("total"):
            {", ".join(axes)} = T.axis.remap("{"SSR"[3 - len(axes) :]}", [{", ".join(f"{axis}_" for axis in axes)}])
            with T.init():
                {update.split(" = ")[0]} = 0.0
            {update}
    """
    return function(shapes, body, sizes)


def kinds(parsed):
    return {item.kind for item in ir.walk(finalize_function(parsed)) if isinstance(item, ir.For)}


@pytest.mark.parametrize("transposed", [False, True])
def test_matrix_products_of_any_size(transposed):
    shapes = f"A: f32[m, r], B: f32[{'n, r' if transposed else 'r, n'}], C: f32[m, n]"
    parsed = reduction(shapes, "mnr", f"C[i, j] = C[i, j] + A[i, k] * B[{'j, k' if transposed else 'k, j'}]", "mnr")
    assert {"parallel", "vectorized"} <= kinds(parsed)
    run = Kernel(parsed)
    for m, n, r in [(1, 1, 1), (0, 4, 4), (5, 3, 0), (7, 65, 33), (130, 257, 190)]:
        a, b, c = random(m, r), random(r, n), np.ones((m, n), "float32")
        run(a, b.T.copy() if transposed else b, c)
        np.testing.assert_allclose(c, a @ b, atol=1e-4)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("combine", ["{} + {}", "T.max({}, {})"])
def test_row_and_column_reductions_keep_nan(axis, combine):
    update = "Y[j] = " + combine.format("Y[j]", "X[j, k]" if axis else "X[k, j]")
    parsed = reduction("X: f32[700, 700], Y: f32[700]", (700, 700), update)
    assert "vectorized" in kinds(parsed)
    x, y = random(700, 700), np.ones(700, "float32")
    x[3, 699] = x[650, 0] = np.nan
    Kernel(parsed)(x, y)
    np.testing.assert_allclose(y, x.max(axis) if "max" in combine else x.sum(axis), atol=1e-4)


@pytest.mark.parametrize(("row", "passes"), [("i", 1), ("1023 - i", 2)])
def test_stages_are_merged_only_if_each_row_keeps_to_itself(row, passes):
    stage = "for i, j in T.grid(1024, 1024):\n    {}\n".format
    body = stage("X[i, j] = X[i, j] + 1.0") + stage(f"Y[i, j] = X[{row}, j]")
    parsed = function("X: f32[1024, 1024], Y: f32[1024, 1024]", body)
    assert len(finalize_function(parsed).body) == passes
    x, y = random(1024, 1024), random(1024, 1024)
    Kernel(parsed)(x, y)
    np.testing.assert_array_equal(y, x if row == "i" else x[::-1])


def test_a_float_sum_outside_a_block_keeps_its_order():
    x, y = random(3, 5000), np.zeros(3, "float32")
    Kernel(function("X: f32[3, 5000], Y: f32[3]", "for i, k in T.grid(3, 5000):\n    Y[i] = Y[i] + X[i, k]"))(x, y)
    np.testing.assert_array_equal(y, x.cumsum(1)[:, -1])


@pytest.mark.parametrize("kind", ["parallel", "vectorized"])
def test_a_wrong_claim_of_independence_is_not_believed(kind):
    assert kinds(function("X: i32[1000000]", f"for i in T.{kind}(999999):\n    X[i + 1] = X[i] + 1")) == {"serial"}


@pytest.mark.parametrize(("operand", "total"), [("float16",) * 2, ("bfloat16", "float32"), ("int8", "int32")])
def test_products_in_other_dtypes_round_as_written(operand, total):
    update = f'C[i, j] = C[i, j] + T.Cast("{total}", A[i, k]) * T.Cast("{total}", B[j, k])'
    shapes = f"A: {operand}[45, 70], B: {operand}[37, 70], C: {total}[45, 37]"
    parsed = function(shapes, f"for i, j, k in T.grid(45, 37, 70):\n    {update}")
    a, b = [(random(rows, 70) * 9).astype(numpy_dtype(ir.prim_type(operand))) for rows in (45, 37)]
    actual, expected = np.zeros((2, 45, 37), total)
    Kernel(parsed)(a, b, actual)
    for k in range(70):
        expected += a[:, k, None].astype(total) * b[:, k].astype(total)
    np.testing.assert_array_equal(actual, expected)


def test_a_reshape_is_seen_to_run_along_memory():
    body = "for i, j in T.grid(9, 768):\n    Y[i, j] = X[(j // 768 + i) % 9, j % 768 // 64, j % 64]"
    parsed = function("X: f32[9, 12, 64], Y: f32[9, 768]", body)
    assert "vectorized" in kinds(parsed)
    Kernel(parsed)(x := random(9, 12, 64), y := random(9, 768))
    np.testing.assert_array_equal(y, x.reshape(9, 768))


@pytest.mark.parametrize(
    "loops",
    [
        "for i, k, r in T.grid(10, 16, 40):\n    if i < 8:\n        Y[i, k] += X[k, r]",
        "for i, k in T.grid(10, 16):\n    for r in range(8 - i):\n        Y[i, k] += X[r, k]",
        "for i, k in T.grid(10, 16):\n    for r in range(40 - i * 5):\n        Y[i, k] += X[k, r]",
    ],
)
def test_a_total_that_is_never_updated_may_be_out_of_range(loops):
    parsed = function("X: i32[16, 40], Y: i32[8, 16]", loops)
    x, expected = np.arange(640, dtype="int32").reshape(16, 40), np.zeros((8, 16), "int32")
    Kernel(parsed, optimize=False)(x, expected)
    Kernel(parsed)(x, actual := np.zeros_like(expected))
    np.testing.assert_array_equal(actual, expected)
