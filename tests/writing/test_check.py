import io
import json
import sys

import pytest

import tvmscript
from tvmscript.cli import check, main

KERNEL = '@T.prim_func(s_tir=True)\ndef {}(A: T.Buffer((4,), "float32")):\n    {}\n'
GOOD, BAD = KERNEL.format("good", "A[0] = A[1] + 1"), KERNEL.format("bad", "A[0] = T.sqr(A[1])")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def checked(capsys, *arguments):
    status = main(["check", "--format", "json", *arguments])
    return status, json.loads(capsys.readouterr().out)


def test_a_folder_is_searched_but_not_its_environments(folder, capsys):
    files = {"a/good.py": GOOD, "b/bad.py": GOOD + BAD, "python2.py": "print 1", ".git/x.py": BAD, "env/x.py": BAD}
    for name, text in {**files, "env/pyvenv.cfg": ""}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    status, report = checked(capsys, ".", "a/good.py")
    assert (status, report["files"], report["scripts"]) == (1, 2, 3)
    (found,) = report["diagnostics"]
    assert [found[key] for key in ("file", "line", "column", "end_column")] == ["b/bad.py", 6, 12, 17]
    assert checked(capsys, ".", "--jobs", "2") == (status, report)


def test_github_annotations_are_escaped(folder, capsys):
    (folder / "a,b.py").write_text(BAD)
    assert main(["check", "--format", "github", "a,b.py"]) == 1
    assert capsys.readouterr().out.startswith(
        "::error file=a%2Cb.py,line=3,endLine=3,col=12,endColumn=17::T has no member `sqr`%0Ahelp: did you mean"
    )


def test_warnings_and_unchecked_scripts_fail_only_when_strict(folder, capsys):
    factory = "def make(size):\n" + "".join(f"    {line}\n" for line in KERNEL.format("f", "A[0] = size").splitlines())
    (folder / "a.py").write_text(KERNEL.format("beyond", "A[4] = 0") + factory)
    status, report = checked(capsys, "a.py")
    assert (status, [item["severity"] for item in report["diagnostics"]]) == (0, ["warning", "note"])
    assert checked(capsys, "a.py", "--strict")[0] == 1


def test_roundtrip_runs_each_script(folder, capsys):
    (folder / "a.py").write_text(GOOD)
    (folder / "b.py").write_text(KERNEL.format("fails", 'assert A[0] != A[0], "never"'))
    assert checked(capsys, "a.py", "--roundtrip")[0] == checked(capsys, "b.py")[0] == 0
    assert "never" in checked(capsys, "b.py", "--roundtrip")[1]["diagnostics"][0]["message"]


def test_roundtrip_reports_a_script_that_comes_back_different(folder, capsys, monkeypatch):
    (folder / "a.py").write_text(GOOD)
    monkeypatch.setattr(tvmscript.nodes.PrimFunc, "script", lambda *_, **options: GOOD.replace("+ 1", "+ 2"))
    status, report = checked(capsys, "a.py", "--roundtrip")
    assert status == 1 and "fails the round-trip test" in report["diagnostics"][0]["message"]


def test_a_missing_file_does_not_stop_the_others(folder, capsys):
    (folder / "a.py").write_text(BAD)
    status, report = checked(capsys, "missing.py", "a.py")
    assert (status, len(report["diagnostics"])) == (2, 2)


def test_standard_input_as_windows_saves_it(capsys, monkeypatch):
    data = b"\xef\xbb\xbf" + BAD.replace("\n", "\r\n").encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert checked(capsys, "-")[1]["diagnostics"][0]["line"] == 3


def test_a_long_run_shows_progress(folder, capsys, monkeypatch):
    monkeypatch.setitem(check._SECONDS_BETWEEN_UPDATES, "log", 0)
    for name in ("a.py", "b.py"):
        (folder / name).write_text(GOOD)
    assert main(["check", "."]) == 0
    assert capsys.readouterr() == ("checked 2 scripts in 2 files: no mistakes\n", "checked 1 of 2 files\n")


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"tvmscript {tvmscript.__version__}\n"
