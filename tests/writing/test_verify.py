import itertools
import random
from textwrap import indent

import pytest

import tvmscript
from tvmscript import nodes as ir
from tvmscript.errors import ScriptError
from tvmscript.verify import has_effects, verify, warnings

VECTOR = 'R.Tensor((2,), "float32")'


def kernel(body, options="s_tir=True"):
    params = 'A: T.Buffer((8,), "float32"), B: T.Buffer((4, "n"), "float32"), n: T.int32'
    return f"@T.prim_func({options})\ndef f({params}):\n{indent(body, '    ')}\n"


def function(body, options="", returns=""):
    params = f'x: {VECTOR}, y: R.Tensor((3,), "float32"), s: R.Tensor(("n",), "int32"), c: R.Tensor((), "bool")'
    return f"@R.function({options})\ndef main({params}){returns}:\n{indent(body, '    ')}\n"


def module(body):
    callee = """@T.prim_func(s_tir=True)
def add(a: T.handle, b: T.handle, out: T.handle):
    k = T.int64()
    A = T.match_buffer(a, (k,))
    B = T.match_buffer(b, (k,))
    Out = T.match_buffer(out, (k,))
    Out[0] = A[0] + B[0]
"""
    return "@I.ir_module\nclass M:\n" + indent(callee + function(f"z = {body}\nreturn z"), "    ")


def dataflow(line):
    return f"with R.dataflow():\n{indent(line, '    ')}\n    R.output(z)\nreturn z"


BLOCK = 'for i in range(8):\n    with T.sblock("b"):\n        vi = T.axis.spatial(8, i)\n        '
PACKED = 'R.call_packed("g", x, ty_args=R.Any)'
FORCED = 'R.func_attr({"relax.force_pure": True})\n'

# TVM 0.27 refuses each of these. After the script: what is underlined, and part of what is said.
ERRORS = [
    (kernel("m = T.int32()\nA[m] = 0.0"), "m", "nothing gives it a value"),
    (kernel('t = T.env_thread("threadIdx.x")\nA[t] = 0.0'), "t", "T.launch_thread"),
    (kernel('C = T.Buffer((2,), "float32")\nA[0] = C[0]'), "C", "T.alloc_buffer"),
    (kernel(BLOCK + "A[i] = 0.0"), "i", "use the axis `vi`"),
    (kernel(BLOCK + "vj = T.axis.spatial(8, vi)\n        A[vj] = 0.0"), "vi", "own axis"),
    (kernel('with T.sblock("b"):\n    A[0] = 0.0', ""), 'T.sblock("b")', "s_tir=True"),
    (function(dataflow("w = R.add(x, x)\nz = w") + ", w"), "w", "R.output(w)"),
    (function(f"z = {PACKED}\nreturn z"), PACKED, "R.call_pure_packed"),
    (function("R.print(x)\nreturn x"), "R.print(x)", "pure=False"),
    (function(FORCED + dataflow(f"z = {PACKED}")), PACKED, "dataflow block forbids"),
    (function(dataflow("if c:\n    z = R.add(x, x)\nelse:\n    z = x")), "if c:", "cannot hold an `if`"),
    (function("return s", returns=' -> R.Tensor(("m",), "int32")'), "m", "R.match_cast"),
    (function(f"z = R.match_cast(y, {VECTOR})\nreturn z"), f"R.match_cast(y, {VECTOR})", "always fails"),
    (module("M.add(x, x, x)"), "M.add(x, x, x)", "side effects"),
    (module(f"R.call_tir(M.add, (x, s), {VECTOR})"), "s", "parameter `B` of `add`"),
    (module(f"R.call_tir(M.add, (x,), {VECTOR})"), f"R.call_tir(M.add, (x,), {VECTOR})", "1 argument and 1 output"),
    (module(f"R.call_tir(M.add, (y, y), {VECTOR})"), f"R.call_tir(M.add, (y, y), {VECTOR})", "the output is declared"),
    (module('I.GlobalVar("sub")(x)'), "sub", "no function `sub`"),
]

# TVM 0.27 accepts each of these.
WARNINGS = [
    (kernel("break"), "break", "outside any loop"),
    (kernel("for i in range(8):\n    A[i] = A[i + 1]"), "A[i + 1]", "reaches 8, but its extent is 8"),
    (kernel("for i in range(n):\n    B[0, i + 1] = 0.0"), "B[0, i + 1]", "dimension 1 reaches n,"),
    (kernel(BLOCK + "A[vi] = A[vi - 1]"), "A[vi - 1]", "reaches -1"),
    (kernel("A[-1] = 0.0"), "A[-1]", "do not count from the end"),
    (function("return y", returns=f" -> {VECTOR}"), "return y", "declared to return"),
    (function('z: R.Tensor(("n + 1",), "int32") = s\nreturn z'), 'z: R.Tensor(("n + 1",), "int32") = s', "annotated"),
    (module(f"R.call_tir(M.add, (x, y), {VECTOR})"), "y", "here R.Tensor((2,)"),
]

FINE = [
    kernel("for i in range(9):\n    if i < 8:\n        A[i] = 0.0"),
    kernel("for i in range(9):\n    if i == 8:\n        break\n    A[i] = 0.0"),
    kernel("for i in range(8):\n    A[i] = T.if_then_else(i > 0, A[i - 1], 0.0)"),
    kernel("for i in range(9):\n    for j in range(8 - i):\n        A[i] = 0.0"),
    kernel("for i in range(0, 10, 7):\n    A[i] = 0.0"),
    kernel("for i in range(64):\n    A[i - i // 8 * 8] = 0.0"),
    kernel("for i in range(n):\n    A[i] = 0.0"),
    kernel("for i in range(8):\n    k: T.int32 = i\n    if k < 7:\n        A[i + 1] = 0.0"),
    function(FORCED + f"z = {PACKED}\nreturn z"),
    function(f"z = {PACKED}\nreturn z", "pure=False"),
    function('m = T.int64()\nz = R.match_cast(s, R.Tensor((m,), "int32"))\nw = R.shape([m * 2])\nreturn w'),
    module(f"R.call_tir(M.add, (x, x), {VECTOR})"),
]


@pytest.mark.parametrize(("text", "culprit", "words"), ERRORS, ids=[row[2] for row in ERRORS])
def test_errors(text, culprit, words):
    with pytest.raises(ScriptError) as caught:
        tvmscript.parse(text, release="0.27")
    (error,) = caught.value.diagnostics
    assert error.span.text == culprit and words in f"{error.message} {error.hint}"
    assert error.message not in [w.message for w in warnings(tvmscript.parse(text, release="0.27", check=False))]


@pytest.mark.parametrize(("text", "culprit", "words"), WARNINGS, ids=[row[2] for row in WARNINGS])
def test_warnings(text, culprit, words):
    (warning,) = warnings(tvmscript.parse(text, release="0.27"))
    assert warning.severity == "warning"
    assert warning.span.text == culprit and words in f"{warning.message} {warning.hint}"


@pytest.mark.parametrize("text", FINE, ids=range(len(FINE)))
def test_nothing_is_said_of_what_may_be_right(text):
    assert warnings(tvmscript.parse(text, release="0.27")) == []


def test_what_an_older_release_accepted_is_a_warning():
    script = tvmscript.parse(module(f"R.call_tir(M.add, (x,), {VECTOR})"), check=False).replace(release="0.17")
    assert verify(script) == [] and "3 parameters" in warnings(script)[0].message


def test_a_variable_is_defined_once():
    built = tvmscript.parse(kernel("for i in range(8):\n    A[i] = 0.0"))
    assert [error.message for error in verify(built.replace(body=built.body * 2))] == ["`i` is defined twice"]
    built = tvmscript.parse(function("z = R.add(x, x)\nreturn z"))
    doubled = built.replace(body=built.body.replace(blocks=built.body.blocks * 2))
    assert [error.message for error in verify(doubled)] == ["`z` is defined twice"]


def test_a_loop_variable_does_not_outlive_its_loop():
    built = tvmscript.parse(kernel("for i in range(8):\n    A[i] = 0.0"))
    (error,) = verify(built.replace(body=(*built.body, ir.Evaluate(built.body[0].var))))
    assert "`i` is used outside" in error.message


@pytest.mark.parametrize(
    ("body", "expected"),
    [("A[0] = 0.0", True), ('T.call_extern("int32", "g")', True), ("x: T.float32 = T.exp(A[0])", False)],
)
def test_effects(body, expected):
    assert has_effects(tvmscript.parse(kernel(body))) is expected


def test_an_index_is_reported_only_if_it_does_miss():
    rng, reported = random.Random(0), 0
    for _ in range(300):
        shapes = ["{} + {}", "{} - {}", "{} * 2 + {}", "{} // 2 - {}", "{} % 4 + {}", "min({}, {})", "{} * {}"]
        index = rng.choice(shapes).format(
            f"({rng.choice(shapes).format(*rng.choices('ij13', k=2))})", rng.choice("ij2")
        )
        extent, test = rng.choice(["3", "5", "i", "4 - i"]), rng.choice(["True", "True", "i < 3", "j > 0", "i != j"])
        text = f"for i in range(5):\n    for j in range({extent}):\n        if {test}:\n            A[{index}] = 0.0"
        if warnings(tvmscript.parse(kernel(text.replace("min", "T.min")))):
            points = [{"i": i, "j": j} for i, j in itertools.product(range(5), repeat=2) if j < eval(extent, {"i": i})]
            assert any(eval(test, at) and not 0 <= eval(index, at) < 8 for at in points), text
            reported += 1
    assert reported > 20
