"""`tvmscript diff` on files, folders, dumps and repositories."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tvmscript
from tvmscript import nodes as ir
from tvmscript.cli import main
from tvmscript.nodes.tensors import from_array

MANUAL = Path(__file__).parents[2] / "docs" / "reviewing.md"
SCALE = """@T.prim_func(s_tir=True)
def scale(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for i in range(4):
        B[i] = A[i] + T.float32(2)
"""
EDITED = SCALE.replace("float32(2)", "float32(2.5)")
OTHER = SCALE.replace("scale", "other").replace("+", "*")
GRAPH = """n = TypeVar("n")
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((n, 4), "float32"), y: R.Tensor((n, 4), "float32")):
        a = R.subtract(x, y)
        b = R.add(a, R.const(1, "float32"))
        return (a, b)
"""


@pytest.fixture
def review(tmp_path, monkeypatch, capsys):
    """Writes files, runs the command in their folder, and gives its status and its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(files, *words):
        write(files)
        status = main(["diff", "--format", "json", *(words or files)])
        captured = capsys.readouterr()
        return status, json.loads(captured.out) if captured.out else captured.err

    return run


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def kinds(result):
    return [(change["kind"], change["script"]) for change in result[1]["changes"]]


def test_statuses(review):
    assert review({"a.py": SCALE, "b.py": "\ufeff" + SCALE.replace("\n", "\r\n")})[0] == 0
    assert review({"a.py": SCALE, "b.py": EDITED})[0] == 1
    assert review({}, "a.py", "missing.py") == (2, "error: missing.py: No such file or directory\n")
    assert review({"a.py": SCALE, "b.py": b"\xff\xfe\0"}) == (2, "error: b.py is not UTF-8 text\n")
    assert review({}, "a.py")[0] == 2


def test_scripts_are_paired_by_name(review):
    assert kinds(review({"a.py": f"{SCALE}\n\n{OTHER}", "b.py": f"{OTHER}\n{EDITED}"})) == [("changed", "scale")]
    assert kinds(review({"a.py": SCALE, "b.py": SCALE + OTHER})) == [("added", "other")]
    renamed = SCALE.replace("scale", "shift")
    assert kinds(review({"a.py": SCALE + OTHER, "b.py": renamed + OTHER})) == [("renamed", "shift")]


def test_namesakes_keep_their_partners_when_one_is_added(review):
    def tests(*numbers):
        bodies = [textwrap.indent(SCALE.replace("(2)", f"({number})"), "    ") for number in numbers]
        return "".join(f"def test_{number}():\n{body}" for number, body in zip(numbers, bodies))

    result = review({"a.py": tests(2, 3, 4), "b.py": tests(1, 2, 3, 4)})
    assert [kind for kind, _ in kinds(result)] == ["added", "text"]


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("import os\n" + SCALE, "import sys\n" + SCALE, "import sys"),
        (SCALE, SCALE + "# a remark\n", "# a remark"),
        ("@slow\n" + SCALE, "@fast\n" + SCALE, "@fast"),
        (GRAPH, GRAPH.replace("Module", "Model"), "class Model:"),
        ("", "print(1)\n", "print(1)"),
    ],
)
def test_the_python_around_scripts_is_compared_as_text(review, old, new, added):
    status, result = review({"a.py": old, "b.py": new})
    assert status == 1
    assert [line for change in result["changes"] for _, line in change["added"]] == [added]


def test_plain_python_inside_a_module_is_not_hidden(review):
    old = GRAPH + "\n    def helper(self):\n        return 1\n"
    status, result = review({"a.py": old, "b.py": old.replace("return 1", "return 2")})
    assert status == 1
    assert "return 2" in json.dumps(result)


def test_what_cannot_be_read_is_shown_with_the_reason(review):
    status, result = review(
        {"a.py": SCALE + OTHER, "b.py": SCALE.replace("A[i]", "Z[i]") + OTHER.replace("(2)", "(3)")}
    )
    structural, text = result["changes"]
    assert (status, structural["function"]) == (1, "other")
    assert re.match(r"`scale` cannot be read as a script: b.py:4:\d+: .*`Z`", text["summary"])
    assert text["added"] == [[4, "        B[i] = Z[i] + T.float32(2)"]]
    (text,) = review({"a.py": SCALE, "b.py": SCALE.replace("range(4)", "range(4")})[1]["changes"]
    assert "cannot be read" in text["summary"]
    assert text["added"] == [[3, "    for i in range(4:"]]


def test_nothing_under_review_is_run(review):
    trap = "open('trap', 'w').close()\n"
    assert review({"a.py": trap + SCALE, "b.py": trap + EDITED}, "--run", "a.py", "b.py")[0] == 1
    assert not Path("trap").exists()


def test_a_weight_in_the_metadata_is_one_change(review):
    def dump(weights):
        constant = from_array(weights)
        return ir.rewrite(
            tvmscript.parse(GRAPH.replace("(n, 4)", "(n, 100)")),
            lambda node: constant if isinstance(node, ir.Constant) else None,
        ).script()

    weights = np.zeros(100, "float32")
    old = dump(weights)
    weights[70] = 0.5
    (change,) = review({"a.py": old, "b.py": re.sub(r"\bn\b(?!\\)", "m", dump(weights))})[1]["changes"]
    assert (change["kind"], change["differing"], change["size"], change["largest"]) == ("constant", 1, 100, 0.5)


def test_markdown_and_notebooks(review):
    def notebook(prose, code):
        cells = [{"cell_type": "markdown", "source": [prose]}, {"cell_type": "code", "source": [code]}]
        return json.dumps({"cells": cells, "nbformat": 4})

    pages = {"a.md": f"One\n\n```python\n{SCALE}```\n", "b.md": f"Two\n\n```python\n{EDITED}```\n"}
    for files in (pages, {"a.ipynb": notebook("One", SCALE), "b.ipynb": notebook("Two", EDITED)}):
        changed, text = review(files)[1]["changes"]
        assert (changed["function"], text["added"]) == ("scale", [[1, "Two"]])


def test_folders(review):
    files = {"old/k.py": SCALE, "new/k.py": EDITED, "old/gone.py": OTHER, "new/come.py": GRAPH, "new/w.bin": b"\0\1"}
    changes = review(files | {"old/same.py": SCALE, "new/same.py": SCALE}, "old", "new")[1]["changes"]
    assert [(change["old_file"], change["new_file"], change["kind"]) for change in changes] == [
        *[(None, "come.py", "added"), ("gone.py", None, "removed")],
        *[("k.py", "k.py", "changed"), (None, "w.bin", "text")],
    ]


def test_steps_are_in_the_order_of_their_numbers(review, capsys):
    files = {"dumps/9_Start.py": SCALE, "dumps/10_Idle.py": SCALE, "dumps/11_Tune.py": EDITED}
    (change,) = review(files, "--steps", "dumps")[1]["changes"]
    assert (change["old_file"], change["new_file"]) == ("10_Idle.py", "11_Tune.py")
    main(["diff", "--steps", "dumps", "--stat"])
    assert "9_Start.py → 10_Idle.py: no changes" in capsys.readouterr().out


def test_run_gives_the_largest_difference_of_each_output(review):
    def runs(old, new, *words):
        result = review({"a.py": old, "b.py": new}, "--run", *words, "a.py", "b.py")[1]
        return {run["output"]: run["problem"] or (run["differing"], round(run["largest"], 5)) for run in result["runs"]}

    assert runs(SCALE, EDITED) == {"B": (4, 0.5)}
    assert runs(GRAPH, GRAPH.replace("const(1", "const(3"), "--size", "n=5") == {"result0": (0, 0), "result1": (20, 2)}
    swapped = GRAPH.replace("main(x", "main(y").replace("), y:", "), x:")
    assert runs(GRAPH, swapped) == {"result0": (0, 0), "result1": (0, 0)}
    assert "the new side fails" in runs(SCALE, SCALE.replace("A[i]", "A[i + 1]"))[None]
    assert "not compared" in runs(SCALE, SCALE.replace("A: T.Buffer((4,)", "A: T.Buffer((8,)"))[None]


@pytest.fixture
def git(review, tmp_path, monkeypatch):
    """A repository whose last commit changes, adds, deletes and renames a file. `tvmscript` is on PATH."""
    if not shutil.which("git") or os.name != "posix":
        pytest.skip("needs git and a POSIX shell")
    write({"bin/tvmscript": f'#!/bin/sh\nexec "{sys.executable}" -m tvmscript "$@"\n', ".gitignore": "bin\n"})
    Path("bin/tvmscript").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(tvmscript.__file__).parent.parent), os.pathsep)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)

    def run(command):
        return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout

    write({"k.py": SCALE, "gone.py": GRAPH, "-old name.py": OTHER.replace("+", "-") + "# moved\n" * 20})
    commit = "git add -A && git -c user.name=a -c user.email=a@example.org commit -qm step"
    run(f"git init -q && {commit} && git rm -q gone.py && git mv -- '-old name.py' moved.py")
    write({"k.py": EDITED, "come.py": "x = 1\n"})
    run(commit)
    return run


def test_revisions(review, git):
    changes = review({}, "HEAD~", "HEAD")[1]["changes"]
    assert {(change["old_file"], change["new_file"]) for change in changes} == {
        *[("k.py", "k.py"), ("gone.py", None), (None, "come.py"), ("-old name.py", "moved.py")]
    }
    assert kinds(review({}, "HEAD~...HEAD", "k.py")) == [("changed", "scale")]
    assert kinds(review({}, "HEAD~:k.py", "HEAD:k.py")) == [("changed", "scale")]
    assert review({}, "HEAD")[0] == 0
    assert kinds(review({"k.py": EDITED + OTHER}, "HEAD")) == [("added", "other")]
    assert review({}, "HEAD", "mistyped")[0] == 2


def test_the_ci_recipe_of_the_manual(git):
    commands = re.findall(r'(?m)^tvmscript diff "origin/.*', MANUAL.read_text("utf-8"))
    git(" && ".join(["git update-ref refs/remotes/origin/main HEAD~", "BASE=main", *commands]))
    for name in ("summary.md", "diff.html"):
        assert "removed function main" in Path(name).read_text("utf-8")


def test_the_git_recipes_of_the_manual(git):
    manual = MANUAL.read_text("utf-8")
    git(" && ".join(re.findall(r"(?m)^(?:git config|echo .*gitattributes).*", manual)))
    for command in (
        "git diff HEAD~ HEAD",
        "git difftool -y -t tvmscript HEAD~ HEAD",
        "git difftool -d -t tvmscript HEAD~ HEAD",
    ):
        text = git(f"{command} || [ $? = 1 ]")
        assert "T.float32(2.0) → T.float32(2.5)" in text
        assert "removed function main" in text
        assert "x = 1" in text
    assert "-old name.py → moved.py" in git("git diff HEAD~ HEAD")


def test_spaces_after_what_a_printer_puts_around_a_script_make_no_change(review):
    printed = tvmscript.parse(GRAPH).script()
    assert review({"a.py": printed, "b.py": printed.replace("\n", "  \n")}, "a.py", "b.py")[0] == 0


def test_a_notebook_with_a_damaged_cell_is_compared(review):
    old, new = (json.dumps({"cells": [{"cell_type": "markdown", "source": source}]}) for source in ("text", None))
    assert review({"a.ipynb": old, "b.ipynb": new}, "a.ipynb", "b.ipynb")[0] == 1
