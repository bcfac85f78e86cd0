"""Comparing two versions of a file: its scripts by structure, and everything else as text."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from importlib.util import decode_source
from typing import NamedTuple

from tvmscript.compare.diffs import Diff
from tvmscript.compare.review.pairing import has_symbol, paired, written_name
from tvmscript.compare.review.results import FileDiff, NumberedLines, ScriptDiff, TextDiff
from tvmscript.errors import Diagnostic, ScriptError, Source, Span
from tvmscript.grammar import read_source
from tvmscript.grammar.documents import is_notebook, seems_to_have_script
from tvmscript.grammar.files import Script

# What a printer writes around a script. It has no effect but through the script, where any change in it shows.
_PREAMBLE = re.compile(
    r"^(?:# from (?:typing|tvm[\w.]*) import [\w ]+|# Metadata omitted\..*|\w+ = TypeVar\(\"\w+\"\)"
    r'|metadata = tvm\.ir\.load_json\("""(?:[^"\\]++|\\.|"(?!""))*+"""\))[^\S\n]*$',
    re.MULTILINE,
)
_DEFINITION = re.compile(r"\s*(?:def|class) ")
_SCRIPT_DECORATOR = re.compile(r"\s*@[\w.]*\b(?:prim_func|function|ir_module|tir)\b")

Place = tuple[str, int]


class Version(NamedTuple):
    """A file's name, which decides how it is read, and its content."""

    name: str
    data: bytes

    def text(self) -> str | None:
        """None for a file that is not text."""
        try:
            return None if b"\0" in self.data else decode_source(self.data)
        except (SyntaxError, UnicodeError, LookupError):
            return None


class _Side:
    def __init__(self, name: str, text: str, release: str | None) -> None:
        self.source = Source(text, name)
        self.scripts: list[Script] = []
        self.problems: list[Diagnostic] = []
        if self.source.name.lower().endswith((".py", ".ipynb")) or seems_to_have_script(self.source):
            self.scripts, self.problems = read_source(self.source, release, check=False)

    def lines(self) -> dict[Place, str]:
        """Each line, by the name of its source and its number there."""
        name, text = self.source.name, self.source.text
        if not is_notebook(self.source) or (self.problems and not self.scripts):
            written = text.removesuffix("\n").split("\n") if text else []
            return {(name, number): line for number, line in enumerate(written, 1)}
        notebook, lines = json.loads(text), {}
        for number, cell in enumerate(notebook.pop("cells"), 1):
            source = cell.pop("source", "")
            source = "".join(map(str, source)) if isinstance(source, list) else str(source)
            written = source.replace("\r\n", "\n").split("\n")
            for at, line in enumerate([f"# %% {json.dumps(cell)}", *written]):
                lines[f"{name}[cell {number}]", at] = line
        return lines | {(name, 0): f"# {json.dumps(notebook)}"}

    def around(self, scripts: list[Script], renamed: set[Span]) -> NumberedLines:
        """The lines outside `scripts`. Decorators of other libraries are among them, and so are changed names."""
        lines = self.lines()
        covered: set[Place] = set()
        for script in scripts:
            places = [place for place in _places(script.span) if place in lines]
            name = next((at for at, place in enumerate(places) if _DEFINITION.match(lines[place])), 0)
            is_own = True
            for place in places[:name] if script.node else ():
                is_own = bool(_SCRIPT_DECORATOR.match(lines[place])) if "@" in lines[place].lstrip()[:1] else is_own
                covered.update([place] * is_own)
            covered.update(places[name + (script.span in renamed) :] if script.node else places)
        if all(script.node for script in self.scripts):
            for source in {script.span.source for script in scripts}:
                for match in _PREAMBLE.finditer(source.text):
                    covered.update(_places(Span(source, *match.span())))
        for order in (list(lines), list(reversed(lines))):
            for before, place in zip(order, order[1:]):
                if before in covered and not lines[place].strip():
                    covered.add(place)
        return [(place[1] or None, line) for place, line in lines.items() if place not in covered]


# In a series of dumps, each is the new side of one step and then the old side of the next.
_read = lru_cache(maxsize=1)(_Side)


def _places(span: Span) -> list[Place]:
    last = span.line + span.text.rstrip().count("\n")
    return [(span.source.name, number) for number in range(span.line, last + 1)]


def compare_files(old: Version | None, new: Version | None, release: str | None = None) -> FileDiff:
    old_name, new_name = (version.name if version else None for version in (old, new))
    old_text, new_text = (version.text() if version else "" for version in (old, new))
    is_same = old and new and old.data == new.data
    if old_text is None or new_text is None:
        return FileDiff(
            old_name, new_name, (), () if is_same else [TextDiff("the file changed, and is not UTF-8 text")]
        )
    a, b = _read(old_name or "", old_text, release), _read(new_name or "", new_text, release)
    scripts, texts = [], []
    # A script is not added or removed just because the other side broke off before it.
    pairs = [(x, y) for x, y in paired(a.scripts, b.scripts) if (x or not a.problems) and (y or not b.problems)]
    for x, y in pairs:
        if unread := [script for script in (x, y) if script and not script.node]:
            reason = f"`{unread[-1].name}` cannot be read as a script: {_reason(unread[-1].diagnostics)}"
            texts.append(TextDiff(reason, _own_lines(x), _own_lines(y)))
        elif named := y or x:
            scripts.append(ScriptDiff(named.name, Diff(x.node if x else None, y.node if y else None)))
    # A public function's name is a part of it. Any other script's name belongs to the Python around it.
    renames = [(x, y) for x, y in pairs if x and y and written_name(x) != written_name(y)]
    renamed = {script.span for pair in renames for script in pair if not has_symbol(script)}
    reason = "the Python around the scripts" if pairs else "the file holds no script"
    if problems := b.problems or a.problems:
        reason = f"the file cannot be read in full: {_reason(problems)}"
    around = a.around([x for x, _ in pairs if x], renamed), b.around([y for _, y in pairs if y], renamed)
    texts = [text for text in [*texts, TextDiff(reason, *around)] if _differs(text)]
    if not texts and not pairs and not is_same and (old or new):
        texts = [TextDiff("only line endings or the encoding differ" if old and new else "the file is empty")]
    return FileDiff(old_name, new_name, scripts, texts)


def _differs(text: TextDiff) -> bool:
    return [line for _, line in text.old] != [line for _, line in text.new]


def _own_lines(script: Script | None) -> NumberedLines:
    if script is None:
        return []
    margin = " " * (script.span.column - 1)
    return list(enumerate((margin + script.span.text.rstrip()).split("\n"), script.span.line))


def _reason(diagnostics: list[Diagnostic]) -> str:
    return str(ScriptError(diagnostics[:1])).partition("\n")[0].replace("error: ", "", 1)
