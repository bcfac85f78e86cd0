"""Each file in `tests/mistakes` has a mistake that a user would make, and beside it what `tvmscript check` says.

`pytest --refresh` rewrites the expected texts; read the difference before committing it.
"""

from pathlib import Path

import pytest

from tvmscript.cli import main

FOLDER = Path(__file__).parents[1] / "mistakes"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_message(path, capsys, monkeypatch, request):
    monkeypatch.chdir(FOLDER)
    first_line = path.read_text(encoding="utf-8").partition("\n")[0]
    options = first_line[2:].split() if first_line.startswith("# --") else []
    assert main(["check", "--strict", *options, path.name]) == 1
    said, expected = capsys.readouterr().out, path.with_suffix(".txt")
    if request.config.getoption("refresh"):
        expected.write_text(said, encoding="utf-8")
    assert said == expected.read_text(encoding="utf-8")
