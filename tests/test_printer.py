import runpy
from pathlib import Path

import pytest

import tvmscript
from tvmscript import nodes as ir

KERNEL = tvmscript.parse("""
@T.prim_func(s_tir=True)
def scale(A: T.Buffer((4, 8), "float32"), n: T.int32):
    for i, j in T.grid(4, 8):
        with T.sblock("b"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi, vj] = A[vi, vj] * 2.0 + n
""")
GRAPH = tvmscript.parse("""
n = TypeVar("n")
@R.function
def main(x: R.Tensor((n, 4), "float32")):
    y = R.add(x, x)
    return y
""")
INNER_LOOP = KERNEL.body[0].body[0].body[0]
STORE = INNER_LOOP.body[0].body[0]
INNER_EXTENT = ir.AccessPath.root().attr("body").item(0).attr("body").item(0).attr("body").item(0).attr("extent")


def underlined(text):
    lines = text.split("\n")
    pairs = [(above, line) for above, line in zip(lines, lines[1:]) if set(line.strip()) - {" "} == {"^"}]
    return ["".join(c for c, mark in zip(above, line) if mark == "^") for above, line in pairs]


def test_a_statement_prints_after_its_free_variables():
    assert STORE.script().split("\n") == [
        "A = T.Buffer((4, 8))",
        "vi = T.int32()",
        "vj = T.int32()",
        "n = T.int32()",
        'A[vi, vj] = A[vi, vj] * T.float32(2.0) + T.Cast("float32", n)',
    ]


def test_an_expression_declares_its_variables_only_when_asked():
    assert STORE.value.b.script() == 'T.Cast("float32", n)'
    assert STORE.value.b.script(verbose_expr=True) == 'n = T.int32()\nT.Cast("float32", n)'


@pytest.mark.parametrize("root", [KERNEL, GRAPH])
def test_every_single_node_prints(root):
    assert all(node.script() for node in ir.walk(root))


def test_underline_by_path_reaches_into_sugar():
    assert underlined(KERNEL.script(path_to_underline=[INNER_EXTENT])) == ["8"]


def test_underline_by_object():
    assert underlined(KERNEL.script(obj_to_underline=[STORE.value.a])) == ["A[vi, vj] * T.float32(2.0)"]


def test_annotations_become_comments():
    assert KERNEL.script(obj_to_annotate={STORE.value: "hot"}).endswith("  # hot")
    assert "    # too small\n    for i, j in" in KERNEL.script(path_to_annotate={INNER_EXTENT: "too small"})


def test_context_lines_and_line_numbers():
    text = KERNEL.script(path_to_underline=[INNER_EXTENT], num_context_lines=0, print_line_numbers=True)
    assert text.split("\n") == [
        "(... 6 lines skipped ...)",
        " 7     for i, j in T.grid(4, 8):",
        "                             ^",
        "(... 5 lines skipped ...)",
    ]


@pytest.mark.parametrize(
    ("node", "options", "expected"),
    [
        (KERNEL, {"syntax_sugar": False}, "for j in range(8):"),
        (KERNEL, {"syntax_sugar": False}, "vj = T.axis.spatial(8, j)"),
        (KERNEL, {"extra_config": {"tirx.prefix": "tir"}}, "@tir.prim_func"),
        (KERNEL, {"indent_spaces": 2}, "\n  for i, j"),
        (KERNEL, {"int_dtype": "int64"}, "T.grid(T.int32(4), T.int32(8))"),
        (KERNEL, {"float_dtype": "float32"}, "A[vi, vj] * 2.0"),
        (KERNEL, {"name": "other"}, "def other("),
        (GRAPH, {"show_all_ty": False}, "    y = R.add(x, x)"),
        (GRAPH, {"relax_prefix": "rx"}, "rx.add(x, x)"),
        (GRAPH, {"extra_config": {"script.use_pep695": True}}, "def main[n](x: R.Tensor((n, 4)"),
    ],
)
def test_options(node, options, expected):
    assert expected in node.script(**options)


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="no option 'indent'"):
        KERNEL.script(indent=2)


def test_large_constants_go_in_a_metadata_section():
    function = tvmscript.parse("@R.function\ndef f():\n    return R.const([0.5 * i for i in range(100)])")
    text = function.script()
    assert text.startswith("metadata = tvm.ir.load_json(")
    assert tvmscript.structural_equal(tvmscript.parse(text), function)


def test_tensors_are_cut_out_of_the_metadata_section_alone():
    function = tvmscript.parse("@R.function\ndef f():\n    return R.const([0.5 * i for i in range(100)])")
    text = function.script()
    saved = text[text.index("{") : text.index('"""', 40)].replace('\\"', '"')
    function = function.with_attr("saved", saved)
    again = tvmscript.parse(function.script())
    assert again.attrs["saved"] == saved and tvmscript.structural_equal(again, function)
    assert function.script().split("\n")[again.span.line - 1].startswith("def f(")


def test_underlines_keep_their_place_below_a_metadata_section():
    function = tvmscript.parse("@R.function\ndef f():\n    return R.const([0.5 * i for i in range(100)])")
    *_, line, carets = function.script(obj_to_underline=[function.body.result]).split("\n")
    assert line[carets.index("^") :] == 'metadata["ir.GenericConst"][0]' and len(carets) == len(line)


def test_omitted_metadata_stays_opaque():
    text = '@R.function\ndef f():\n    return metadata["ir.GenericConst"][{}]'
    first, second = (tvmscript.parse(text.format(index)) for index in (0, 1))
    assert first.script().endswith("# Metadata omitted. Use show_meta=True in script() method to show it.")
    assert tvmscript.structural_equal(tvmscript.parse(first.script()), first)
    assert not tvmscript.structural_equal(first, second)


def test_a_node_and_a_token_can_be_added_from_outside():
    function = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "custom_node.py"))["function"]
    assert function.script().endswith("    with hexadecimal():\n        flags[0xa] = 0xff\n    flags[10] = 255")
