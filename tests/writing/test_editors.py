import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tvmscript import stubs

ROOT = Path(__file__).parents[2]


def test_the_stubs_are_current(request):
    for name, text in stubs.generated().items():
        ast.parse(text)
        if request.config.getoption("refresh"):
            (stubs.FOLDER / name).write_text(text, encoding="utf-8")
        assert (stubs.FOLDER / name).read_text(encoding="utf-8") == text, "run `python -m tvmscript.stubs`"


def test_pyright_finds_true_mistakes_and_none_in_the_examples(tmp_path):
    pytest.importorskip("pyright")
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    settings = json.loads((folder / "pyrightconfig.json").read_text())
    (folder / "pyrightconfig.json").write_text(json.dumps({**settings, "extraPaths": [str(ROOT)]}))
    (folder / "wrong.py").write_text("from tvmscript import relax as R\nR.nn.softmax(0, axes=1)\nR.matmal\n")
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    found = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)["generalDiagnostics"]
    assert [(Path(item["file"]).name, item["range"]["start"]["line"]) for item in found] == [
        ("wrong.py", 1),
        ("wrong.py", 2),
    ]
