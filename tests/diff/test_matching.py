"""What counts as a change, and as how many."""

import re

import numpy as np
import pytest

import tvmscript
from tvmscript import nodes as ir
from tvmscript.compare.sequences import align
from tvmscript.nodes.tensors import from_array

MODEL = """
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def double(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4, 8), "float32")):
        for i, j in T.grid(4, 8):
            B[i, j] = A[i, j] * T.float32(2)

    @R.function
    def main(x: R.Tensor((4, 8), "float32"), w: R.Tensor((8, 8), "float32")):
        cls = Module
        with R.dataflow():
            a = R.matmul(x, w)
            b = R.call_tir(cls.double, (a,), out_ty=R.Tensor((4, 8), "float32"))
            c = R.exp(x)
            d = R.add(b, c)
            e = R.nn.softmax(d, axis=-1)
            f = R.multiply(e, R.const(0.5, "float32"))
            g = R.subtract(f, d)
            R.output(g)
        return g
"""
KERNEL = """
@T.prim_func(s_tir=True)
def main(A: T.Buffer((64, 64), "float32"), B: T.Buffer((64, 64), "float32"), C: T.Buffer((64, 64), "float32")):
    T.func_attr({"level": 1})
    for i, j in T.grid(32, 32):
        with T.sblock("scale"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * T.float32(2)
    for k in range(16):
        C[k, 0] = A[k, 0] + A[k, 1] + A[k, 2]
        C[k, 1] = T.exp(A[k, 3])
        C[k, 2] = T.float32(0)
"""


def edited(text, *edits):
    for old, new in zip(edits[::2], edits[1::2]):
        assert old in text
        text = text.replace(old, new)
    return text


def summaries(text, *edits):
    return [change.summary for change in tvmscript.diff(text, edited(text, *edits)).changes]


def test_names_sugar_and_inferred_annotations_are_no_change():
    renamed = re.sub(r"\b([a-gxwij])\b", r"my_\1", MODEL).replace("my_c =", 'my_c: R.Tensor((4, 8), "float32") =')
    assert not tvmscript.diff(MODEL, renamed)
    assert not tvmscript.diff(KERNEL, tvmscript.parse(KERNEL).script(syntax_sugar=False))


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (("R.exp(x)", "R.tanh(x)"), ["replaced R.exp with R.tanh"]),
        (("axis=-1", "axis=0"), ["changed attribute axis of binding e: -1 → 0"]),
        (("R.add(b, c)", "R.add(c, b)"), ["changed operand of binding d: [b, c] → [c, b]"]),
        (("R.exp(x)", "R.exp(a)"), ["rewired binding c: x → a"]),
        (
            ("d = R.add(b, c)", "t = R.add(b, c)\n            d = R.abs(t)"),
            ["added binding d: R.abs", "rewired binding e and 1 other use: t → d"],
        ),
        (
            ("g = R.subtract(f, d)", "t = R.subtract(f, d)\n            g = R.abs(t)"),
            ["added binding g: R.abs", "rewired result: t → g"],
        ),
        (
            ("            c = R.exp(x)\n", "", "R.add(b, c)", "R.add(b, x)"),
            ["removed binding c: R.exp", "rewired binding d: c → x"],
        ),
        (
            ("            c = R.exp(x)\n", "", "a = R.matmul", "c = R.exp(x)\n            a = R.matmul"),
            ["moved binding c from line 15"],
        ),
        (("double", "twice"), ["renamed function double → twice; 1 call follows"]),
        (("def main", "def forward"), ["renamed function main → forward"]),
        (("R.output(g)", "R.output(f, g)"), ["f is now a dataflow output"]),
        (("(x: R", '(unused: R.Tensor((1,), "int32"), x: R'), ["added parameter unused"]),
        (
            ("class Module:\n", 'class Module:\n    I.module_attrs({"k": 1})\n'),
            ["added attribute k: 1"],
        ),
    ],
)
def test_edits_of_a_graph(edits, expected):
    assert summaries(MODEL, *edits) == expected


def test_a_function_renamed_and_edited():
    changes = tvmscript.diff(MODEL, edited(MODEL, "double", "triple", "T.float32(2)", "T.float32(3)")).changes
    assert [(change.kind, change.function) for change in changes] == [("renamed", "triple"), ("changed", "triple")]


def test_types_follow_their_cause():
    text = edited(MODEL, 'R.call_tir(cls.double, (a,), out_ty=R.Tensor((4, 8), "float32"))', "R.abs(a)")
    (change,) = tvmscript.diff(text, edited(text, "x: R.Tensor((4, 8)", "x: R.Tensor((2, 8)")).changes
    assert (change.kind, change.subject, change.followers) == ("changed", "type", 8)


def test_an_annotation_that_says_less_than_inference_is_a_change():
    changes = tvmscript.diff(MODEL, edited(MODEL, "g = ", 'g: R.Tensor(dtype="float32", ndim=2) = ')).changes
    assert [(change.subject, change.new_line) for change in changes] == [("type", 19)]


@pytest.mark.parametrize(
    ("edits", "subject", "kind"),
    [
        (("T.grid(32, 32)", "T.grid(32, 16)"), "extent", "changed"),
        (("range(16)", "T.parallel(16)"), "kind", "changed"),
        (("range(16)", 'T.thread_binding(16, thread="threadIdx.x")'), "kind", "changed"),
        (("= A[vi, vj]", "= A[vj, vi]"), "index", "changed"),
        (("A[k, 3]", "A[k, 4]"), "index", "changed"),
        (('"level": 1', '"level": 2'), "attribute", "changed"),
        (('"scale"', '"times"'), "name", "changed"),
        (("+ A[k, 1] +", "+ A[k, 1] + B[k, 9] +"), "value", "added"),
        (("+ A[k, 1] +", "- A[k, 1] +"), "operator", "changed"),
        (("T.exp(A[k, 3])", "T.exp(T.exp(A[k, 3]))"), "value", "changed"),
        (("for i, j in T.grid(32, 32)", "for i, t, j in T.grid(32, 32, 32)"), "loop", "wrapped"),
        (("for k in range(16)", "for t, k in T.grid(2, 16)"), "loop", "wrapped"),
        (("for i, j in", "for j, i in"), "loop", "moved"),
        (("        C[k, 2] = T.float32(0)\n", ""), "store", "removed"),
        (
            (
                "        C[k, 2] = T.float32(0)\n",
                "",
                "        C[k, 0]",
                "        C[k, 2] = T.float32(0)\n        C[k, 0]",
            ),
            "store",
            "moved",
        ),
        (
            ("        C[k, 2] = T.float32(0)\n", "        if k < 3:\n            C[k, 2] = T.float32(0)\n"),
            "if",
            "wrapped",
        ),
        (("C: T.Buffer((64, 64)", "C: T.Buffer((64, 32)"), "shape", "changed"),
        (("            B[vi", "            T.reads(A[0:64, vj])\n            B[vi"), "reads", "changed"),
    ],
)
def test_an_edit_of_a_kernel_is_one_change(edits, subject, kind):
    old, new = KERNEL, edited(KERNEL, *edits)
    assert [(change.subject, change.kind) for change in tvmscript.diff(old, new).changes] == [(subject, kind)]
    opposite = {"wrapped": "unwrapped", "added": "removed", "removed": "added"}.get(kind, kind)
    assert [(change.subject, change.kind) for change in tvmscript.diff(new, old).changes] == [(subject, opposite)]


def test_a_change_has_a_path_and_a_line_on_each_side():
    old, new = tvmscript.parse(KERNEL), tvmscript.parse("\n" + edited(KERNEL, "A[k, 3]", "A[k, 4]"))
    (change,) = tvmscript.diff(old, new).changes
    assert (change.function, change.old_line, change.new_line) == ("main", 11, 12)
    assert (change.old_path.resolve(old).value, change.new_path.resolve(new).value) == (3, 4)


def with_constant(array):
    constant = from_array(array)
    return ir.rewrite(tvmscript.parse(MODEL), lambda node: constant if isinstance(node, ir.Constant) else None)


def test_a_constant_says_how_far_it_moved():
    weights = np.arange(4096, dtype="float32").reshape(64, 64)
    tuned = weights.copy()
    tuned[40, :3] += (0.25, -2, 1)
    diff = tvmscript.diff(with_constant(weights), with_constant(tuned))
    assert [(change.kind, change.distance) for change in diff.changes] == [("constant", (3, 4096, 2.0))]
    assert "3 of 4,096 elements differ, by at most 2" in diff.render()
    assert re.search(r"(?m)^\+.*R\.const", diff.render("markdown"))
    ends = np.array([np.iinfo("int64").min, np.iinfo("int64").max])
    assert tvmscript.diff(with_constant(ends), with_constant(ends[::-1])).changes[0].distance == (2, 2, 2.0**64)


def layers(count, body):
    lines = [f"    {line.format(at=at, next=at + 1)}" for at in range(count) for line in body]
    weights = "".join(f', w{at}: R.Tensor((8, 8), "float32")' for at in range(count))
    return "\n".join(
        ["@R.function", f'def main(x0: R.Tensor((8, 8), "float32"){weights}):', *lines, f"    return x{count}"]
    )


def test_a_fusion_repeated_in_every_layer_is_one_change_with_its_count():
    before = layers(6, ["m{at} = R.matmul(x{at}, w{at})", "x{next} = R.nn.relu(m{at})"])
    after = layers(6, ['x{next} = R.call_dps_packed("dense", (x{at}, w{at}), R.Tensor((8, 8), "float32"))'])
    (change,) = tvmscript.diff(before, after).changes
    assert change.summary.startswith("replaced R.matmul, R.nn.relu with R.call_dps_packed")
    assert [item.new_line for item in (change, *change.repeats)] == [3, 4, 5, 6, 7, 8]


def test_a_layer_taken_out_of_the_middle():
    before = layers(6, ["m{at} = R.matmul(x{at}, w{at})", "x{next} = R.nn.relu(m{at})"])
    edits = (
        "    m2 = R.matmul(x2, w2)\n    x3 = R.nn.relu(m2)\n",
        "",
        "(x3,",
        "(x2,",
        ', w2: R.Tensor((8, 8), "float32")',
        "",
    )
    assert summaries(before, *edits) == [
        "removed parameter w2",
        "removed binding x3: R.matmul, R.nn.relu",
        "rewired binding m3: x3 → x2",
    ]


def test_kernels_renumbered_by_a_new_one_are_renamed():
    def module(*sizes):
        kernels = [
            f'    @T.prim_func(private=True, s_tir=True)\n    def fill{at}(B: T.Buffer(({size},), "int32")):\n'
            f"        B[0] = {size}\n"
            for at, size in enumerate(sizes)
        ]
        calls = [
            f'v{at} = R.call_tir(Module.fill{at}, (), R.Tensor(({size},), "int32"))' for at, size in enumerate(sizes)
        ]
        main = "\n        ".join(["    @R.function\n    def main():", *calls, f"return v{len(sizes) - 1}"])
        return "\n".join(["@I.ir_module\nclass Module:", *kernels, main])

    changes = tvmscript.diff(module(2, 3), module(1, 2, 3)).changes
    assert sorted((change.kind, change.function) for change in changes) == [
        *[("added", "fill0"), ("added", "main"), ("renamed", "fill1"), ("renamed", "fill2")]
    ]


def test_what_no_text_shows_is_still_a_change():
    kernel = tvmscript.parse(KERNEL)
    assert len(tvmscript.diff(kernel.replace(attrs=None), kernel.replace(attrs={}))) == 1


def test_objects_of_tvm_are_read_through_their_text():
    class Live:
        def script(self, show_meta=False):
            assert show_meta
            return KERNEL

    assert not tvmscript.diff(Live(), tvmscript.parse(KERNEL))
    with pytest.raises(TypeError, match="not int"):
        tvmscript.diff(1, 2)


def test_long_and_deep_scripts():
    head = '@T.prim_func(s_tir=True)\ndef main(A: T.Buffer((9,), "float32")):\n'
    terms = [f"A[{at % 9}]" for at in range(3000)]
    sums = [head + " A[0] = " + " + ".join(some) for some in (terms, terms[:1500] + terms[1501:])]
    nests = [
        head
        + "".join(f"{' ' * at}for i{at} in T.unroll({2 + (at == odd)}):\n" for at in range(1, 600))
        + " " * 600
        + "A[0] = A[1]"
        for odd in (0, 300)
    ]
    for sides in (sums, nests):
        diff = tvmscript.diff(*sides)
        assert len(diff) == 1
        assert len(diff.render()) < 2000


def test_sequences_longer_than_a_window_line_up():
    a = [at % 7 for at in range(12_000)]
    b = [*a[:3000], 9, *a[3000:9000], *a[9003:]]
    pairs = align(a, b)
    assert len(pairs) >= len(a) - 10
    assert all(a[i] == b[j] for i, j in pairs)
    assert all(i < k and j < l for (i, j), (k, l) in zip(pairs, pairs[1:]))
