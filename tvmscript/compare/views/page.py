"""Diffs as HTML that needs no script and loads nothing."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from pathlib import Path

from tvmscript.compare.review.results import FileDiff
from tvmscript.compare.views import ViewOptions
from tvmscript.compare.views.headings import file_title, headline
from tvmscript.compare.views.lines import Line, pieces
from tvmscript.compare.views.sections import Fold, Note, Pair, Section, pairs_of, sections

# Longer stretches are only counted, so that the page grows with the changes and not with the model.
_MAX_UNFOLDED = 300
_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
{style}
<body style="margin: 0">{diff}</body>
</html>"""


def _cell(line: Line | None, side: str, is_text: bool) -> str:
    if line is None:
        return f'<div class="{side} empty"></div>'
    parts = []
    for text, colour, is_marked in pieces(line, not is_text):
        piece = f'<span class="{colour}">{escape(text, False)}</span>' if colour else escape(text, False)
        parts.append(f"<mark>{piece}</mark>" if is_marked else piece)
    code = "".join(parts).replace("</mark><mark>", "")
    return f'<div class="{side}"><i>{line.number or ""}</i><code style="--indent:{line.indent}ch">{code}</code></div>'


def _row(pair: Pair, is_text: bool) -> str:
    cells = _cell(pair.old, "old", is_text) + _cell(pair.new, "new", is_text)
    return f'<div class="row {"changed" if pair.is_changed else "same"}">{cells}</div>'


def _section(section: Section, anchor: str, options: ViewOptions) -> str:
    parts = [f"<h3>{escape(section.title)}</h3>"]
    for item in section.items:
        if isinstance(item, Note):
            parts.append(f'<p class="note">{escape(item.text)}</p>')
        elif not isinstance(item, Fold):
            parts.append(_row(item, section.is_text))
        elif len(item.rows) > _MAX_UNFOLDED:
            parts.append(f'<p class="fold">{item.text}</p>')
        else:
            rows = "\n".join([_row(pair, section.is_text) for pair in pairs_of(item.rows, options, section.is_text)])
            parts.append(f'<details><summary class="fold">{item.text}</summary>{rows}</details>')
    pairs = [item for item in section.items if isinstance(item, Pair)]
    is_one_sided = not any(pair.old for pair in pairs) or not any(pair.new for pair in pairs)
    return "\n".join([f'<section id="{anchor}" class="{"one-sided" * is_one_sided}">', *parts, "</section>"])


def as_html(files: Sequence[FileDiff], options: ViewOptions) -> str:
    links, body = [], []
    for file in files:
        if title := escape(file_title(file)):
            links.append(f"<h2>{title}</h2>")
            body.append(f"<h2>{title}</h2>")
        for section in sections(file, options, _MAX_UNFOLDED):
            anchor = f"section-{len(body)}"
            links.append(f'<a href="#{anchor}"><span>{escape(section.title)}</span><b>{section.changes or ""}</b></a>')
            body.append(_section(section, anchor, options))
    title = headline(files).capitalize()
    header = f'<header><h1>{title}</h1><label><input type="checkbox" class="unified"> unified</label></header>'
    navigation = f'<nav aria-label="Functions">{"".join(links)}</nav>' * options.whole_page
    diff = "\n".join(['<div class="tvmscript-diff">', header, navigation, "<main>", *body, "</main></div>"])
    style = f"<style>\n{Path(__file__).with_suffix('.css').read_text('utf-8')}</style>"
    html = _PAGE.format(title=title, style=style, diff=diff) if options.whole_page else style + diff
    # Character references keep the page right whatever encoding it is saved in.
    return html.encode("ascii", "xmlcharrefreplace").decode()
