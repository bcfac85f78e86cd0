"""The manual's examples run as written. A block marked `py`, not `python`, is a fragment."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from tvmscript.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
COMMANDS = [
    match
    for text in PAGES.values()
    for match in re.findall(r"(?m)^\$ tvmscript (.*examples/.*)\n((?:(?!\$ |```).*\n)*)", text)
]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "```python" in text])
def test_the_python_runs_and_prints_what_the_page_shows(page, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    Path("page.py").write_text("\n".join(re.findall(r"(?s)```python\n(.*?)```", PAGES[page])), encoding="utf-8")
    runpy.run_path(str(Path("page.py").resolve()))
    printed = capsys.readouterr().out
    assert [shown for shown in re.findall(r"(?s)```\n\n```text\n(.*?)```", PAGES[page]) if shown not in printed] == []


@pytest.mark.parametrize(("command", "shown"), COMMANDS, ids=[command for command, _ in COMMANDS])
def test_the_commands_print_what_the_page_shows(command, shown, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "72")
    assert main(shlex.split(command)) == command.startswith("diff")
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    assert [
        link for link in re.findall(r"\]\((\.*[\w/][\w./]*)(?:#[\w-]+)?\)", PAGES[page]) if not (folder / link).exists()
    ] == []
