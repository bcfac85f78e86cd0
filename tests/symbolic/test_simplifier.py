import random

import pytest
from symbolic.evaluation import value_of

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import binary
from tvmscript.nodes.polynomial import collect
from tvmscript.symbolic import (
    bounds,
    difference,
    nonnegative,
    provably_at_most,
    provably_different,
    provably_equal,
    simplify,
)

n, m, k = VARIABLES = [ir.Var(name) for name in "nmk"]
NAMES = {"n": n, "m": m, "k": k, "min": lambda a, b: binary(ir.Min, a, b), "max": lambda a, b: binary(ir.Max, a, b)}


def expression(text):
    value = eval(text, dict(NAMES))
    return ir.IntImm(value) if isinstance(value, int) else value


# The right-hand sides are what TVM 0.27 gives.
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("m + n", "m + n"),
        ("n * 2 + m * 3 + k * 4", "k * 4 + m * 3 + n * 2"),
        ("m - n * 2 + 3", "m + 3 - n * 2"),
        ("k - n - m - 1", "k - n - m - 1"),
        ("(n * 2) * (m * 3)", "n * m * 6"),
        ("(n + 1) * (m + 1)", "(n + 1) * (m + 1)"),
        ("n * m + n * k", "(m + k) * n"),
        ("n * m + m * n", "n * m * 2"),
        ("(n + 2 - 3) // 2 + 1", "(n - 1) // 2 + 1"),
        ("(n - 4) // 2 + 1", "n // 2 - 1"),
        ("((n - 1) // 2 + 1 - 3) // 2 + 1", "(n - 1) // 4"),
        ("(n * 4 + m) // 2", "n * 2 + m // 2"),
        ("(n * 4 + 2) // 8", "n // 2"),
        ("(n * m * 4) // (m * 2)", "n * 2"),
        ("(n + 1) * m // m", "n + 1"),
        ("n * m % m", "0"),
        ("n * 2 % 4", "n % 2 * 2"),
        ("n // 2 % 4", "n % 8 // 2"),
        ("n // 4 * 4 + n % 4", "n"),
        ("n % 8 // 4 * 4 + n % 4", "n % 8"),
        ("(n + 3) // 4 * 4 - n", "3 - (n + 3) % 4"),
        ("n % 2 + m // 2", "m // 2 + n % 2"),
        ("k + min(n, m)", "min(n, m) + k"),
        ("min(n + 1, m + 1)", "min(n, m) + 1"),
        ("min(min(n, 5), 3)", "min(n, 3)"),
        ("n - min(n, 2)", "max(0, n - 2)"),
        ("max(n // 2, m // 2)", "max(n, m) // 2"),
    ],
)
def test_simplest_form(given, expected):
    assert simplify(expression(given)).script() == expression(expected).script()


def test_extents_are_not_negative_only_when_said():
    clipped = expression("max(n, 0)")
    assert simplify(clipped, nonnegative([n])) is n
    assert ir.same(simplify(clipped), clipped)


def test_proofs_see_through_spelling():
    assert provably_equal(expression("(n - 3) // 2 + 1"), expression("(n - 1) // 2"))
    assert provably_equal(expression("(n + 1) * (m + 1)"), expression("m * n + n + m + 1"))
    assert provably_equal(ir.Cast(ir.INT64, n + 1), ir.Cast(ir.INT64, n) + 1)
    assert provably_different(n + 1, n)
    assert not provably_different(n, m) and not provably_equal(n, m)
    assert provably_at_most(expression("min(n, 2)"), expression("min(n, 4)"))
    assert not provably_at_most(n, n * 2)


def test_wrapping_integers_are_left_alone():
    byte = ir.Var("byte", ir.prim_type("uint8"))
    four = ir.IntImm(4, byte.ty)
    assert not provably_equal(byte * four // four, byte)
    assert not provably_equal(ir.Cast(ir.INT32, byte + four), ir.Cast(ir.INT32, byte) + 4)
    assert ir.same(simplify(byte * four // four), byte * four // four)


def test_weights_beyond_the_dtype_are_not_made():
    huge = n * 2**30 * 2**30
    assert simplify(huge) is huge


def random_expression(rng, depth, made):
    """Parts are often used again, since rules fire where something cancels."""
    roll = rng.random()
    if depth == 0 or roll < 0.2:
        return rng.choice(made)
    a, b = random_expression(rng, depth - 1, made), random_expression(rng, depth - 1, made)
    if roll < 0.25:
        condition = rng.choice([ir.LT, ir.LE, ir.GT, ir.EQ, ir.NE])(rng.choice(made), rng.choice(made))
        return ir.Select(condition, a, b)
    op = rng.choice([ir.Add, ir.Sub, ir.Mul, ir.FloorDiv, ir.FloorMod] * 3 + [ir.Min, ir.Max] * 2 + [ir.Div, ir.Mod])
    if rng.random() < (0.3 if op in (ir.Add, ir.Sub, ir.Min, ir.Max) else 0.75):
        b = ir.IntImm(rng.choice([-3, -1, 0, 1, 2, 2, 2, 3, 4, 4, 6, 8]))
    made.append(op(a, b))
    return made[-1]


@pytest.mark.parametrize("seed", range(4))
def test_every_answer_is_sound(seed):
    rng = random.Random(seed)
    checked = 0
    for _ in range(700):
        made = list(VARIABLES)
        expr, other = random_expression(rng, rng.randint(2, 4), made), rng.choice(made)
        ranges = {
            var: rng.choice([(0, 1), (0, 3), (1, 9), (-4, 4), (-9, -2)]) for var in VARIABLES[: rng.randint(0, 3)]
        }
        simple, (low, high) = simplify(expr, ranges), bounds(expr, ranges)
        gap, at_most = difference(expr, other), provably_at_most(expr, other, ranges)
        for _ in range(8):
            values = {var: rng.randint(*ranges.get(var, (-12, 12))) for var in VARIABLES}
            try:
                value, other_value = value_of(expr, values), value_of(other, values)
            except ZeroDivisionError:
                continue
            assert value_of(simple, values) == value, (expr.script(), simple.script())
            assert low <= value <= high, expr.script()
            assert gap in (None, value - other_value), (expr.script(), other.script())
            assert value <= other_value or not at_most, (expr.script(), other.script())
            checked += 1
    assert checked > 3000


def test_long_sums_collapse_from_either_end():
    left = right = n
    for _ in range(10_000):
        left, right = ir.Add(left, m), ir.Add(m, right)
    assert ir.same(simplify(left), m * 10_000 + n)
    assert provably_equal(left, right)


def test_shared_parts_are_visited_once():
    doubled = nested = n
    for _ in range(30):
        doubled = ir.Add(doubled, doubled)
    for _ in range(200):
        nested = ir.Max(ir.FloorDiv(nested, m), ir.FloorMod(nested, k))
    assert ir.same(simplify(doubled), n * 2**30) and ir.same(collect(doubled), n * 2**30)
    assert difference(nested + 1, nested) == 1
    assert isinstance(simplify(nested), ir.Max)
