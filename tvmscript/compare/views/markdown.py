"""Diffs to paste into a pull request. All that comes from a script stands in code, where Markdown leaves it alone."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tvmscript.compare.review.results import FileDiff
from tvmscript.compare.views import ViewOptions
from tvmscript.compare.views.headings import file_title, headline
from tvmscript.compare.views.sections import Fold, Note, Section, sections


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *[len(run) + 1 for run in re.findall("`+", text)]])


def _code(text: str) -> str:
    fence, pad = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}"


def _lines(section: Section) -> Iterator[str]:
    for item in section.items:
        if isinstance(item, Note):
            yield f"@@ {item.text} @@"
        elif isinstance(item, Fold):
            yield f"# ⋯ {item.text}"
        else:
            sides = [("-", item.old), ("+", item.new)] if item.is_changed else [(" ", item.new)]
            yield from [f"{sign} {line.text}" for sign, line in sides if line]


def as_markdown(files: Sequence[FileDiff], options: ViewOptions) -> str:
    blocks = [f"**{headline(files).capitalize()}**"]
    for file in files:
        if file.title:
            blocks.append(f"### {_code(file_title(file))}")
        for section in sections(file, options):
            body = "\n".join(_lines(section))
            fence = _fence(body, 3)
            blocks += [f"#### {_code(section.title)}", f"{fence}diff\n{body}\n{fence}"]
    return "\n\n".join(blocks)
