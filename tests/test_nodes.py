import os
import subprocess
import sys

import pytest

import tvmscript
from tvmscript import nodes as ir

COPY = """
@T.prim_func(private=True, s_tir=True)
def copy({a}: T.Buffer((4, 4), "float32"), {b}: T.Buffer((4, 4), "float32")):
    for {i}, {j} in T.grid(4, 4):
        {b}[{i}, {j}] = {a}[{indices}]
"""


def copy(a="A", b="B", i="i", j="j", indices=None):
    return tvmscript.parse(COPY.format(a=a, b=b, i=i, j=j, indices=indices or f"{i}, {j}"))


def evaluated(expression):
    parameters = "n: T.int32, m: T.int64, c: T.int8, u: T.uint8, h: T.float16, x: T.float32"
    return tvmscript.parse(f"@T.prim_func(s_tir=True)\ndef f({parameters}):\n    return {expression}").body[0].value


def test_bound_variables_match_by_position():
    renamed = copy("src", "dst", "j", "i")
    assert ir.structural_equal(copy(), renamed)
    assert ir.structural_hash(copy()) == ir.structural_hash(renamed)


def test_swapped_variables_differ_at_their_path():
    path = ir.first_mismatch(copy(), copy(indices="j, i"))
    assert repr(path) == "<root>.body[0].body[0].body[0].value.indices[0]"
    assert path.resolve(copy()).name == "i"
    assert ir.structural_hash(copy()) != ir.structural_hash(copy(indices="j, i"))


def test_free_variables_are_mapped_only_on_request():
    x, y = ir.Var("x"), ir.Var("y")
    assert not ir.structural_equal(x + y, y + x)
    assert ir.structural_equal(x + y, y + x, map_free_vars=True)
    assert not ir.structural_equal(x + y, x + x, map_free_vars=True)


def test_attribute_values_compare_by_type():
    assert not ir.structural_equal({"a": 1}, {"a": True})
    assert not ir.structural_equal({"a": 1}, {"a": 1.0})


def test_the_hash_is_the_same_in_another_process():
    code = "import sys, tvmscript; print(tvmscript.structural_hash(tvmscript.parse(sys.stdin.read())))"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", code], input=copy().script(), text=True, env=environment)
    assert int(output) == ir.structural_hash(copy())


def test_nodes_are_immutable():
    with pytest.raises(AttributeError, match="immutable"):
        copy().body = ()


def test_statements_know_their_lines():
    store = next(node for node in ir.walk(copy()) if isinstance(node, ir.BufferStore))
    assert (store.span.line, store.span.column, store.span.text) == (5, 9, "B[i, j] = A[i, j]")


def test_rewrite_keeps_variables_consistent():
    def widen(node):
        return node.replace(element=ir.prim_type("float64")) if isinstance(node, ir.Buffer) else None

    widened = ir.rewrite(copy(), widen)
    assert ir.structural_equal(widened, tvmscript.parse(copy().script().replace("float32", "float64")))


def test_rewrite_splices_statements_and_shares_the_rest():
    function = copy()
    doubled = ir.rewrite(function, lambda node: (node, node) if isinstance(node, ir.BufferStore) else None)
    assert len(doubled.body[0].body[0].body) == 2
    assert doubled.params is function.params
    assert ir.rewrite(function, lambda node: None) is function


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("n * 1 + 0", "n"),
        ("T.int32(2) * 3", "6"),
        ("n - n", "n - n"),
        ("n + 1 + 2", "n + 1 + 2"),
        ("-n", "n * -1"),
        ("T.Add(n, 0)", "T.Add(n, 0)"),
        ("T.int8(127) + T.int8(1)", "T.int8(-128)"),
        ("m + 1", "m + T.int64(1)"),
        ("c + 1", 'T.Cast("int32", c) + 1'),
        ("u & 1", "u & T.uint8(1)"),
        ("h * 0.5", 'T.Cast("float32", h) * T.float32(0.5)'),
        ("x * 0.0", "T.Mul(x, T.float32(0.0))"),
        ("2**40", "T.int64(1099511627776)"),
        ("(n < 1) == (n < 2)", "(n < 1) == (n < 2)"),
    ],
)
def test_folding_and_promotion(written, printed):
    assert evaluated(written).script() == printed


def test_attributes_are_changed_on_a_copy():
    named = copy().with_attr("global_symbol", "moved").with_attrs({"sizes": [1, 2]})
    assert named.attrs == {"global_symbol": "moved", "sizes": (1, 2)}
    assert ir.structural_equal(named.without_attr("sizes").without_attr("global_symbol"), copy())
