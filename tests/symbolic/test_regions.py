import itertools
import random
import re

import pytest
from symbolic.evaluation import value_of

import tvmscript
from tvmscript import nodes as ir


def kernel(body, header=""):
    lines = "\n                ".join(body.split("\n"))
    return tvmscript.parse(f"""
@T.prim_func(s_tir=True)
def f(A: T.Buffer((128,), "float32"), B: T.Buffer((128,), "float32"), P: T.Buffer((128,), "int32"), n: T.int32):
    for i in range(16):
        with T.sblock("b"):
            vi = T.axis.spatial(16, i)
            {header}
            for j, k in T.grid(8, 4):
                {lines}
""")


def regions(body, header=""):
    return tuple(re.findall(r"T\.(?:reads|writes)\((.*)\)", kernel(body, header).script())[:2])


# The right-hand sides are what TVM 0.27 infers.
@pytest.mark.parametrize(
    ("value", "reads"),
    [
        ("A[1 + vi]", "A[1 + vi]"),
        ("A[1 + vi] + A[1 + vi]", "A[vi + 1]"),
        ("A[vi + 1] + A[vi - 1]", "A[vi - 1:vi - 1 + 3]"),
        ("A[vi] + A[0]", "A[T.min(vi, 0):T.min(vi, 0) + (T.max(vi, 0) + 1 - T.min(vi, 0))]"),
        ("A[vi * 8 + j]", "A[vi * 8:vi * 8 + 8]"),
        ("A[j * -2 + 20]", "A[6:21]"),
        ("A[j * 2 % 4]", "A[0:3]"),
        ("A[(vi * 8 + j) % 32]", "A[vi % 4 * 8:vi % 4 * 8 + 8]"),
        ("A[j * j]", "A[0:128]"),
        ("A[vi & 3]", "A[0:128]"),
        ("A[P[vi]]", "A[P[vi]], P[vi]"),
        ("A[P[j]]", "A[0:128], P[0:8]"),
        ("A[T.Select(vi < 3, vi, vi + 1)]", "A[vi:vi + 2]"),
        ("T.if_then_else(1 <= j and j < 7, A[j - 1], 0.0)", "A[0:6]"),
        ("T.if_then_else(j < 4, 0.0, A[j])", "A[4:8]"),
        ("T.if_then_else(j == 3, A[j], 0.0)", "A[3]"),
        ("T.if_then_else(j < n, A[j], 0.0)", "A[0:8]"),
        ("T.Shuffle([A[T.Ramp(vi, 2, 4)]], [0])", "A[vi:vi + 7]"),
        ('T.call_extern("float32", "g", A.access_ptr("r"))', "A[0:128]"),
    ],
)
def test_reads(value, reads):
    assert regions(f"B[vi] = {value}") == (reads, "B[vi]")


def test_a_binding_stands_for_its_value():
    assert regions("at: T.let[T.int32] = vi + j\nB[at] = A[at + 1]") == ("A[vi + 1:vi + 1 + 8]", "B[vi:vi + 8]")


def test_a_window_counts_as_its_source():
    assert regions("W[j] = 0.0", "W = T.match_buffer(B[vi * 8 : vi * 8 + 8], (8,))") == ("", "B[vi * 8:vi * 8 + 8]")


def test_inner_blocks_count_by_their_regions():
    inner = 'with T.sblock("c"):\n    vj = T.axis.spatial(8, j)\n    B[vj] = A[vi + vj]'
    assert regions(inner) == ("A[vi:vi + 8]", "B[0:8]")


def test_a_local_scalar_stays_out_of_the_regions():
    assert regions("at: T.int32 = j\nB[vi] = A[at]") == ("A[0:128]", "B[vi]")


def test_a_bare_pointer_may_be_read_and_written():
    assert regions('T.call_extern("int32", "g", A.data)') == ("A[0:128]", "A[0:128]")


def random_index(rng, depth):
    if not depth:
        return rng.choice(["j", "k", "vi", "n"])
    a, b, c = random_index(rng, depth - 1), random_index(rng, rng.randrange(depth)), rng.choice([-2, 2, 3, 4, 8])
    shapes = ["{a} + {b}", "{a} - {b}", "{a} * {c}", "{a} // {c}", "{a} % {c}", "{a} + {c}", "{a} * n"]
    shapes += ["T.min({a}, {b})", "T.max({a}, {c})", "T.truncmod({a}, {c})", "T.truncdiv({a}, {c})"]
    return f"({rng.choice(shapes).format(a=a, b=b, c=c)})"


def test_a_region_holds_every_access():
    rng = random.Random(0)
    for _ in range(150):
        test = f"j {rng.choice(['<', '>=', '==', '>'])} {rng.randrange(8)}"
        function = kernel(f"if {test}:\n    B[vi] = A[{random_index(rng, 3)}] + A[{random_index(rng, 1)}]")
        block = function.body[0].body[0].body[0]
        outer, inner = block.body[0], block.body[0].body[0]
        branch, (covered,) = inner.body[0], block.reads[0].ranges
        if covered.extent is function.params[0].shape[0]:
            continue
        for vi, n, j, k in itertools.product((0, 5), (-3, 2), range(8), range(4)):
            values = {block.axes[0].var: vi, function.params[3]: n, outer.var: j, inner.var: k}
            if value_of(branch.condition, values):
                start, extent = value_of(covered.min, values), value_of(covered.extent, values)
                for load in ir.walk(branch.then_body):
                    if isinstance(load, ir.BufferLoad):
                        assert start <= value_of(load.indices[0], values) < start + extent, function.script()


def test_a_view_declared_inside_counts_as_all_of_its_source():
    assert regions('V = T.decl_buffer((4,), "float32", data=A.data)\nB[vi] = V[k]') == ("A[0:128]", "B[vi]")
