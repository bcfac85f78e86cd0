import re
import shlex
import shutil
from pathlib import Path

import pytest

from tvmscript.cli import main

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "running.md").read_text()


def test_the_python_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("command", re.findall(r"^\$ tvmscript (.*)", PAGE, re.MULTILINE))
def test_the_commands_run(command, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command)) == 0
