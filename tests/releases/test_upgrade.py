"""`tvmscript upgrade`"""

import difflib
import json
import os
import re

import pytest

from tvmscript.cli import main
from tvmscript.errors import Source
from tvmscript.upgrade import upgrade

# Each «old|new» is what the upgrade changes. All else must stay.
FILE = '''"""Uses T.block and out_sinfo=."""
import tvm
from tvm.script import «tir|tirx» as T, relax as R  # noqa

N = 4  # größe
settings = {"tir.noalias": True}


@T.macro
def put(A, i):
    twice«|: T.let» = i * 2
    A[i] = twice


@T.prim_func«|(s_tir=True)»
def kernel(A: T.Buffer((N,), "int32")):
    T.func_attr({«'tir.noalias'|'tirx.noalias'»: True})
    T.func_attr({"target": T.target(«"llvm -mcpu=x"|{"kind": "llvm", "mcpu": "x"}»)})
    T.func_attr({"on": T.target("cuda", host=«"llvm -mcpu=x"|{"kind": "llvm", "mcpu": "x"}»)})
    B = T.«alloc_buffer|sblock_alloc_buffer»((N,), "int32")
    for i in range(N):
        with T.«block|sblock»("größe"):  # the block
            v = T.axis.spatial(N, i)
            x«|: T.let» = A[v] + 1
            y: «|T.let[»T.int32«|]» = x * 2
            x = «|T.bind(»x + y«|)»
            B[v] = x
            put(A, v)


@T.prim_func(private=True«|, s_tir=True»)
def lowered(n: T.int32) -> T.int32:
    p = T.«allocate|alloc_buffer»([4], "int32", «|scope=»"local")
    B = T.«Buffer|decl_buffer»((4,), "int32", data=p«|.data», scope="local")
    B[0] = n
    «T.evaluate(T.ret(|return »B[0]«))|»


def factory(size):
    @T.prim_func«|(s_tir=True)»
    def made(a: T.handle):
        m = T.int32(«is_size_var=True|»)
        A = T.match_buffer(a, (size, m))
        first«|: T.let» = A[0, 0]
        A[1, 1] = first

    return made


@R.function
def graph(x: R.Tensor(("n", 4), "float32"), other: R.Object):
    n = «T.var("int64")|T.int64()»
    y = R.matmul(x, R.permute_dims(x), out_dtype=«"void"|None»)
    return R.call_dps_packed("f", (y,), «out_sinfo|out_ty»=R.Tensor((n,), "float32"))
'''


def side(which, text=FILE):
    return re.sub("«(.*?)\\|(.*?)»", lambda match: match[which], text)


def test_only_what_must_change_changes():
    result = upgrade(Source(side(1)))
    assert result.text == side(2)
    assert (result.left, result.proved, result.scripts) == ([], 3, 4)
    assert upgrade(Source(result.text)).text == result.text


@pytest.mark.parametrize("release", ["0.24", "0.25", "0.26"])
def test_upgrading_in_steps_is_proved_at_each(release):
    first = upgrade(Source(side(1)), release)
    second = upgrade(Source(first.text))
    assert (first.left, first.proved, second.left) == ([], 3, [])


def test_line_ends_encoding_mode_and_links_stay(tmp_path):
    def saved(text):
        return text.replace("\n", "\r\n", 9).rstrip().encode("utf-8-sig")

    file, link = tmp_path / "file.py", tmp_path / "link.py"
    file.write_bytes(saved(side(1)))
    file.chmod(0o750)
    link.symlink_to(file)
    assert main(["upgrade", str(link)]) == 0
    assert file.read_bytes() == saved(side(2))
    assert (file.stat().st_mode & 0o777, link.is_symlink(), len(os.listdir(tmp_path))) == (0o750, True, 2)


@pytest.mark.parametrize("option", ["--check", "--diff"])
def test_a_dry_run_writes_nothing(tmp_path, capsys, option):
    (tmp_path / "file.py").write_text(side(1), "utf-8")
    assert main(["upgrade", option, str(tmp_path)]) == 1
    assert (tmp_path / "file.py").read_text("utf-8") == side(1)
    assert ("+@T.prim_func(s_tir=True)" in capsys.readouterr().out) == (option == "--diff")
    (tmp_path / "file.py").write_text(side(2), "utf-8")
    assert main(["upgrade", option, str(tmp_path)]) == 0


def test_what_cannot_be_done_is_listed_by_line(tmp_path, capsys):
    file = tmp_path / "file.py"
    file.write_text('@T.prim_func\ndef f(A: T.Buffer((4,))):\n    T.realize(A[0:4], "")\n    A[0] = 0.0\n')
    assert main(["upgrade", str(file)]) == 1
    assert "file.py:3:5: error: TVM 0.27 has no T.realize" in capsys.readouterr().err
    once = file.read_text()
    assert (main(["upgrade", str(file)]), file.read_text()) == (1, once)


def test_an_edit_that_would_change_the_meaning_is_not_made():
    # The key is in a constant, which is surrounding Python.
    text = (
        'from tvm.script import tir as T\nKEYS = {"tir.noalias": True}\n@T.prim_func\ndef f():\n    T.func_attr(KEYS)\n'
    )
    result = upgrade(Source(text))
    assert result.text == text
    assert "would change its meaning" in result.left[0].message


def test_a_scope_becomes_a_statement():
    text = """@T.prim_func«|(s_tir=True)»
def f(A: T.Buffer((4,), "int32")):
    «with T.LetStmt(A[0]) as x:|x = T.bind(A[0])»
    «    |»# Scratch memory.
    «    with T.decl_buffer((4,), "int32") as B:|B = T.decl_buffer((4,), "int32")»
    «        |»B[0] = x
    A[1] = 0
"""
    assert upgrade(Source(side(1, text)))[:3] == (side(2, text), [], 1)


def test_a_vector_load_becomes_a_ramp():
    text = """@T.prim_func«|(s_tir=True)»
def f(A: T.Buffer((16,), "int32"), i: T.int32):
    with T.«block|sblock»("b"):
        T.reads(A[0:16])
        A[0:4] = A[«i * 4 : i * 4 + 4|T.Ramp(i * 4, 1, 4)»] + A[«0:8:2|T.Ramp(0, 2, 4)»]
"""
    assert upgrade(Source(side(1, text)))[:3] == (side(2, text), [], 1)


def test_tir_vars_move_before_the_outputs():
    text = """@I.ir_module
class Module:
    @T.prim_func«|(s_tir=True)»
    def add(A: T.Buffer(4, "int64"), «B: T.Buffer(4, "int64"), n: T.int64|n: T.int64, B: T.Buffer(4, "int64")»):
        with T.«block|sblock»("b"):
            B[0] = A[0] + n

    @R.function
    def main(x: R.Tensor((4,), "int64"), s: R.Shape(["n"])):
        n = T.int64()
        return R.call_tir(Module.add, [x«|, n * 2»], R.Tensor((4,), "int64")«, tir_vars=R.shape([n * 2])|»)
"""
    assert upgrade(Source(side(1, text)))[:3] == (side(2, text), [], 1)


def test_text_without_cues_needs_its_release():
    text = "@T.prim_func\ndef f(A: T.Buffer((4,))):\n    x = A[0]\n    A[1] = x\n"
    assert upgrade(Source(text)).text == text
    once = upgrade(Source(text), written_for="0.23").text
    assert "x: T.let = A[0]" in once
    assert upgrade(Source(once), written_for="0.23").text == once


def test_markdown():
    def page(code):
        return "T.block is prose.\n\n> ```python\n" + "".join(f"> {line}\n" for line in code.split("\n")) + "> ```\n"

    assert upgrade(Source(page(side(1)), "page.md")).text == page(side(2))


@pytest.mark.parametrize("as_lines", [True, False])
def test_notebook(as_lines):
    def book(code):
        cells = [
            {"cell_type": "markdown", "source": ["T.block"], "metadata": {"source": "me"}},
            *[
                {
                    "cell_type": "code",
                    "source": part.splitlines(True) if as_lines else part,
                    "outputs": [{"text": side(1)}],
                }
                for part in ("%load_ext x\n" + code).split("\n\n\n")
            ],
        ]
        return json.dumps({"cells": cells}, indent=1, ensure_ascii=False)

    assert upgrade(Source(book(side(1)), "book.ipynb")).text == book(side(2))


def test_a_printed_header_with_trailing_spaces_is_upgraded():
    text = '# from tvm.script import tir as T  \n\n@T.prim_func\ndef f(A: T.Buffer((1,), "int32")):\n    A[0] = 1\n'
    assert upgrade(Source(text)).text == text.replace("tir as", "tirx as").replace("_func", "_func(s_tir=True)")


@pytest.mark.parametrize("end", ["", "\n"])
def test_the_patch_is_the_one_that_difflib_gives(tmp_path, capsys, end):
    lines = [f"    A[{at}] = {at}" if at not in (5, 12, 20, 21, 29) else f"    x{at} = A[0]" for at in range(30)]
    old = '@T.prim_func\ndef f(A: T.Buffer((30,), "int32")):\n' + "\n".join(lines) + end
    (file := tmp_path / "file.py").write_text(old)
    assert main(["upgrade", "--diff", "--from", "0.23", str(file)]) == 1
    sides = [text.splitlines() for text in (old, upgrade(Source(old), written_for="0.23").text)]
    printed, marker = capsys.readouterr().out.splitlines(), "\\ No newline at end of file"
    assert [line for line in printed if line != marker] == list(
        difflib.unified_diff(*sides, str(file), str(file), lineterm="")
    )
    assert printed.count(marker) == (0 if end else 2)


def test_a_long_sum_is_upgraded():
    text = f'@T.prim_func\ndef f(A: T.Buffer((1,), "int32")):\n    A[0] = {" + ".join(["A[0]"] * 1500)}\n'
    result = upgrade(Source(text), written_for="0.12")
    assert result.proved == 1 and result.text == text.replace("_func", "_func(private=True, s_tir=True)")
