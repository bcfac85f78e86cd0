import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import tvmscript
from tvmscript import nodes
from tvmscript.cli import main
from tvmscript.nodes.tensors import from_array
from tvmscript.printer.highlighting import TVMScriptLexer

ROOT = Path(__file__).parents[2]
LINEAR = str(ROOT / "examples" / "linear.py")
CASES = ["long_sum", "string_escapes", "metadata_tensor", "short_tuples", "float_precision", "match_cast_in_if"]


@pytest.fixture
def linear():
    return tvmscript.parse_file(LINEAR)["Linear"]


def shown(capsys, *arguments, status=0):
    assert main(["show", *arguments]) == status
    return capsys.readouterr().out


@pytest.mark.parametrize("width", [1, 40, 88])
@pytest.mark.parametrize("path", [LINEAR, *[ROOT / "tests" / "cases" / f"{name}.py" for name in CASES]])
def test_wrapped_text_reads_back(path, width):
    for node in tvmscript.parse_file(path).values():
        for options in ({}, {"show_meta": True, "hide_inferred": True, "for_people": True}):
            tvmscript.assert_structural_equal(node, tvmscript.parse(node.script(line_width=width, **options)))


def test_repr_fits_the_terminal(linear, monkeypatch):
    monkeypatch.setenv("COLUMNS", "72")
    assert max(map(len, repr(linear).split("\n"))) <= 72 < max(map(len, linear.script().split("\n")))


def test_lines_break_as_black_breaks_them():
    text = """\
def f(
    first: T.Buffer((4,), "int32"),
    second: T.Buffer((4,), "int32"),
):
    first[0] = (
        first[1] * second[1]
        + first[2] * second[2]
        + second[3]
    )
    first[1] = T.max(
        first[0] + second[0], first[2]
    )"""
    assert tvmscript.parse(f"@T.prim_func(s_tir=True)\n{text}").script(line_width=40).endswith(text)


def test_an_underline_follows_its_text_onto_a_new_line(linear):
    call = linear["main"].body.blocks[0].bindings[0].value
    lines = linear.script(line_width=60, obj_to_underline=[call.args[1]]).split("\n")
    marked = {lines[n - 1][line.index("^") : len(line)] for n, line in enumerate(lines) if "^" in line}
    assert marked == {"weight"}


def test_floats_are_short_and_large_constants_are_summarised():
    assert repr(nodes.FloatImm(0.1, nodes.FLOAT32)) == "T.float32(0.1)"
    assert repr(from_array(np.array([0.1, 1e30], "float32"))) == 'R.const([0.1, 1e30], "float32")'
    large = from_array(np.arange(10_000, dtype="int32").reshape(100, 100))
    assert repr(large) == 'R.const([0, 1, 2, 3, ...], "int32", shape=(100, 100))'


def test_only_what_is_inferred_is_hidden(linear):
    assert not re.search(r"T\.reads|T\.writes|hidden:", linear.script(hide_inferred=True))
    wider = tvmscript.parse(linear.script().replace("T.reads(x[row, column])", "T.reads(x[row, 0:4])"))
    assert "T.reads(x[row, 0:4])" in wider.script(hide_inferred=True)


def test_a_malformed_node_still_has_a_repr():
    assert repr(nodes.Evaluate(object())).startswith("Evaluate(value=<object")


def on_a_terminal(arguments, rows=200, **environment):
    pexpect = pytest.importorskip("pexpect")
    inherited = {key: value for key, value in os.environ.items() if key not in ("NO_COLOR", "LINES", "COLUMNS")}
    environment = {**inherited, "TERM": "xterm", **environment}
    command = ["-m", "tvmscript", *arguments]
    return pexpect.spawn(sys.executable, command, env=environment, dimensions=(rows, 80), encoding="utf-8").read()


def test_colour_only_on_a_terminal(capsys):
    plain, coloured = on_a_terminal(["show", LINEAR], NO_COLOR="1"), on_a_terminal(["show", LINEAR])
    assert "\x1b" not in plain + shown(capsys, LINEAR)
    assert coloured != plain == re.sub(r"\x1b\[[\d;]*m", "", coloured)
    assert on_a_terminal(["show", LINEAR, "--style", "dark"]) != on_a_terminal(
        ["show", LINEAR], TVMSCRIPT_STYLE="light"
    )


def test_long_output_goes_through_the_pager():
    assert "paged" in on_a_terminal(["show", LINEAR], rows=5, PAGER="sed s/^/paged/")
    assert "paged" not in on_a_terminal(["show", LINEAR], PAGER="sed s/^/paged/")


def test_the_lexer_keeps_the_text_and_knows_types_from_operators(linear):
    tokens = list(TVMScriptLexer(ensurenl=False).get_tokens(linear.script()))
    assert "".join(text for _, text in tokens) == linear.script()
    kinds = {text: str(kind) for kind, text in tokens}
    assert (kinds["R.Tensor"], kinds["R.nn.relu"]) == ("Token.Keyword.Type", "Token.Name.Builtin")


def test_one_function_and_the_list(capsys, linear):
    assert "def row_sums" not in shown(capsys, LINEAR, "-f", "Linear.main")
    kernel, graph = shown(capsys, LINEAR, "--list").splitlines()
    assert kernel.startswith("@T.prim_func Linear.row_sums(x: T.Buffer(") and "Linear.main(" in graph
    assert main(["show", LINEAR, "-f", "mian"]) == 2
    assert "did you mean `main`?" in capsys.readouterr().err
    assert shown(capsys, LINEAR, "--exact") == linear.script(name="Linear") + "\n"


def test_a_scripts_text_stays_text_in_html_and_mermaid(capsys, tmp_path):
    path = tmp_path / "<b>.py"
    path.write_text("@R.function(pure=False)\ndef f(x: R.Tensor((1,))):\n    return R.call_packed('<b>\"]```', x)\n")
    assert "<b>" not in shown(capsys, str(path), "--format", "html") + tvmscript.parse_file(path)["f"]._repr_html_()
    chart = shown(capsys, str(path), "--format", "mermaid")
    assert "#60;b#62;#34;#93;#96;" in chart and "v0 --> v1" in chart


def test_a_long_function_becomes_charts_that_github_draws(capsys, tmp_path):
    path = tmp_path / "long.py"
    path.write_text('@R.function\ndef f(x: R.Tensor((1,), "float32")):\n' + "    x = x + x\n" * 1200 + "    return x")
    charts = re.findall(r"(?s)```mermaid\n(.*?)```", shown(capsys, str(path), "--format", "mermaid"))
    assert all(chart.count("-->") <= 500 and len(chart) < 50_000 for chart in charts)
    assert sum(chart.count("-->") for chart in charts) == 1201
