"""Scripts among other Python, in Markdown and in notebooks."""

import json
from textwrap import indent

import pytest

import tvmscript
from tvmscript import ScriptError
from tvmscript.cli import main

KERNEL = '@T.prim_func\ndef f(A: T.Buffer(SHAPE, "float32")):\n    A[0] = 1.0\n'


def kernel(shape="shape"):
    return KERNEL.replace("SHAPE", shape)


def read(tmp_path, text, name="file.py"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tvmscript.parse_file(tmp_path / name)


def extent(function):
    return function.params[0].shape[0].value


@pytest.mark.parametrize(
    "before",
    [
        "shape = [8]",
        "n = 4\nn *= 2\nshape = (n,)",
        "n, m = 2, 4\nshape = [n * m]",
        "import numpy as np\nshape = [8]\ndata = np.zeros(shape)\nprint(shape)",
        'sizes = {"n": 8}\ndef size():\n    return sizes["n"]\nshape = [sizes["n"]]',
        "shape = [8]\ndef other():\n    shape = [1]\n    shape.append(2)",
        "shape = (8,)\nunknown(shape)",
        "n = 1\nmake = lambda: [n]\nn = 8\nshape = make()",
        "shape = [8]\nfor size in shape:\n    print(size)",
    ],
)
def test_a_constant_is_followed(tmp_path, before):
    assert extent(read(tmp_path, f"{before}\n{kernel()}")["f"]) == 8


@pytest.mark.parametrize(
    "before",
    [
        "shape = [8]\nshape.append(2)",
        "shape = [8]\nshape[0] = 2",
        "shape = [8]\nshape[0] += 2",
        "shape = [8]\nshape += [2]",
        "shape = [8, 1]\ndel shape[0]",
        "shape = [8]\nalias = shape\nalias[0] = 2",
        "shape = [8]\nboth = {'a': shape}\nboth['a'].pop()",
        "shape = [8]\nchange(shape)",
        "shape = [8]\nresult = change(sizes=shape)",
        "shape = [8]\nfor each in [shape]:\n    each.clear()",
        "shape = [8]\ndef grow():\n    shape.append(1)\ngrow()",
        "def grow():\n    shape.append(1)\nshape = [8]\ngrow()",
        "def pick():\n    global shape\n    shape = (2,)\nshape = (8,)\npick()",
        "shape = (8,)\nif unknown():\n    shape = (2,)",
        "shape = (8,)\nprint(shape := (2,))",
        "shape = (8,)\nwith thing() as shape:\n    pass",
        "shape = (8,)\nmatch thing():\n    case [shape]:\n        pass",
        "shape = (8,)\nfrom settings import *",
        "shape = (8,)\nfrom settings import shape",
        "shape = (8,)\ndel shape",
        "shape = [8]\nclass Holder:\n    held = shape\nHolder.held.clear()",
    ],
)
def test_a_value_that_may_have_changed_is_never_used(tmp_path, before):
    with pytest.raises(ScriptError, match="`shape` is known only when the file runs"):
        read(tmp_path, f"{before}\n{kernel()}")


@pytest.mark.parametrize(
    "text",
    [
        "shape = (8,)\ndef make():\nBODY\nshape = (2,)\n",
        "shape = (8,)\nfor _ in range(2):\nBODY\n    shape = (2,)\n",
        "shape = (8,)\ndef make(shape=(2,)):\nBODY",
    ],
)
def test_a_script_that_runs_later_does_not_see_an_earlier_value(tmp_path, text):
    with pytest.raises(ScriptError, match="`shape` is known only when the file runs"):
        read(tmp_path, text.replace("BODY", indent(kernel(), "    ")))


def test_a_function_sees_a_constant_that_is_defined_after_it(tmp_path):
    assert extent(read(tmp_path, f"def make():\n{indent(kernel(), '    ')}\nshape = (8,)\n")["f"]) == 8


def test_scripts_with_one_name_are_all_kept_in_order(tmp_path):
    scripts = read(tmp_path, f"def test():\n{indent(kernel('(1,)'), '    ')}\n{kernel('(2,)')}\n{kernel('(3,)')}")
    assert {name: extent(script) for name, script in scripts.items()} == {"f": 1, "f#2": 2, "f#3": 3}


def test_the_others_are_read_when_one_needs_a_run_time_value(tmp_path):
    factory = f"def make(shape):\n{indent(kernel().replace('def f', 'def made'), '    ')}"
    with pytest.warns(UserWarning, match="`shape` is known only"):
        scripts = read(tmp_path, f"{factory}\n{kernel('(2,)')}")
    assert list(scripts) == ["f"]
    with pytest.raises(ScriptError, match="`shape` is known only"):
        scripts["made"]


@pytest.mark.parametrize(
    ("imports", "prefix"),
    [
        ("from tvm.script import tirx as K", "K"),
        ("import tvm.script.tirx as K", "K"),
        ("from tvm.script.parser import tirx", "tirx"),
        ("import tvm", "tvm.script.tirx"),
        ("from tvm import script\nK = script.tirx", "K"),
        ("try:\n    from tvm.script import tirx as K\nexcept ImportError:\n    K = None", "K"),
    ],
)
def test_imports_and_aliases(tmp_path, imports, prefix):
    assert extent(read(tmp_path, f"{imports}\n{kernel('(8,)').replace('T.', prefix + '.')}")["f"]) == 8


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: indent(text, "        ").encode(),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    ],
)
def test_a_file_as_editors_save_it(tmp_path, saved):
    text = kernel("(8,)").replace("A", "größe")
    assert read(tmp_path, saved(text))["f"].script() == tvmscript.parse(text).script()


def test_markdown_fences_share_names_and_keep_their_lines(tmp_path):
    page = "# Title\n\n```python\nshape = (8,)\n```\n\n```sh\nshape=1\n```\n\n```\n$ ls (\n```\n\n1. Then:\n\n{}"
    fence = indent(f"```python\n{kernel()}```\n", "   ")
    assert extent(read(tmp_path, page.format(fence), "page.md")["f"]) == 8
    with pytest.raises(ScriptError, match=r"page\.md:20:\d+: error: `B` is not defined"):
        read(tmp_path, page.format(fence.replace("A[0]", "B[0]")), "page.md")


def test_markdown_may_show_two_releases(tmp_path):
    fences = [f"```python\nfrom tvm.script import {name} as T\n{kernel('(8,)')}```\n" for name in ("tir", "tirx")]
    assert [script.release for script in read(tmp_path, "".join(fences), "page.md").values()] == ["0.23", "0.27"]


def test_notebook_cells_are_read_past_magics(tmp_path):
    cells = [
        {"cell_type": "markdown", "source": ["shape = (1,)"]},
        {"cell_type": "code", "source": ["!pip install it's\n", "%matplotlib inline\n", "shape = (8,)"]},
        {"cell_type": "code", "source": "%%time\n" + kernel()},
    ]
    assert extent(read(tmp_path, json.dumps({"cells": cells}), "book.ipynb")["f"]) == 8
    cells[2]["source"] = kernel("(m,)")
    with pytest.raises(ScriptError, match=r"book\.ipynb\[cell 3\]:2:"):
        read(tmp_path, json.dumps({"cells": cells}), "book.ipynb")


@pytest.mark.parametrize("text", ["{", "[]", '{"cells": [1]}'])
def test_a_damaged_notebook_is_an_error(tmp_path, text):
    with pytest.raises(ScriptError, match="not a notebook"):
        read(tmp_path, text, "book.ipynb")


@pytest.mark.parametrize("name", ["नाम", "ชื่อ"])
def test_names_with_combining_marks(name):
    assert tvmscript.parse(kernel("(8,)").replace("A", name)).params[0].name == name


def test_show_prints_for_another_release(tmp_path, capsys):
    (tmp_path / "file.py").write_text(kernel("(8,)"))
    assert main(["show", str(tmp_path / "file.py"), "--from", "0.23", "--release", "0.27"]) == 0
    assert "s_tir=True" in capsys.readouterr().out
