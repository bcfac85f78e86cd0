"""Showing diffs. `sections` decides what is shown and what is folded, and each format only draws that."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from tvmscript.compare.review.results import FileDiff
from tvmscript.limits import deep_work

FORMATS = {
    "unified": "terminal.unified",
    "side-by-side": "terminal.side_by_side",
    "stat": "stat.as_counts",
    "json": "data.as_json",
    "markdown": "markdown.as_markdown",
    "html": "page.as_html",
}


class ViewOptions(NamedTuple):
    """`context` is how many unchanged lines stand around a change. With `full`, nothing is folded or shortened."""

    context: int = 2
    full: bool = False
    colour: bool = False
    width: int | None = None
    whole_page: bool = True


def render(files: Sequence[FileDiff], format: str, options: ViewOptions) -> str:
    if format not in FORMATS:
        raise ValueError(f"unknown format {format!r}; the formats are: {', '.join(FORMATS)}")
    module, _, name = FORMATS[format].partition(".")
    with deep_work:
        return str(getattr(import_module(f"{__name__}.{module}"), name)(files, options))
