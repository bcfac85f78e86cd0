import runpy
import sys
from pathlib import Path

import pytest

from tvmscript.cli import main

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "printed"),
    [("kernel_factory", "T.max("), ("symbolic_batch", "a batch of 5"), ("custom_pass", "2 before, 1 after")],
)
def test_an_example_runs(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out


def test_check_accepts_the_examples():
    assert main(["check", str(ROOT / "examples")]) == 0


def test_the_notebook_runs_in_jupyter_and_shows_html(tmp_path, monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=120).execute()
    value, shown, total, verdicts = [cell.outputs[0].data for cell in notebook.cells if cell.cell_type == "code"]
    assert "<span style" in value["text/html"] and "T.reads" in value["text/plain"]
    assert "<span style" in shown["text/html"] and "T.reads" not in shown["text/plain"]
    assert "[8., 8., 8., 8.]" in total["text/plain"] and verdicts["text/plain"] == "(True, False)"
