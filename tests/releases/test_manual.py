"""The examples of docs/releases.md run as written."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "releases.md"


def test_each_example_prints_what_the_page_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples, names = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL), {}
    assert len(examples) == 3
    for code, shown in examples:
        exec(code, names)
        assert capsys.readouterr().out == shown
