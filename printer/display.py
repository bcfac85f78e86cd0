"""Showing IR to a person, in a terminal or a notebook."""

from __future__ import annotations

import os
import sys
from typing import Any

from tvmscript import nodes as ir
from tvmscript import terminal
from tvmscript.printer import script

STYLES = ("light", "dark")
MAX_NOTEBOOK_LINES = 1000


def chosen_style(style: str | None = None) -> str | None:
    """The style that was asked for, here or in `TVMSCRIPT_STYLE`. None leaves it to the terminal or the browser."""
    if style is not None and style not in STYLES:
        raise ValueError(f"unknown style {style!r}; the styles are: {', '.join(STYLES)}")
    preferred = os.environ.get("TVMSCRIPT_STYLE")
    return style or (preferred if preferred in STYLES else None)


def for_people(node: ir.Node, release: str | None = None, **options: Any) -> str:
    """The text that `show` displays."""
    return script(node, release, **{"line_width": terminal.width(), "for_people": True, **options})


def highlight(text: str, style: str | None = None) -> str:
    """TVMScript with a terminal's colour codes."""
    from tvmscript.printer.highlighting import for_terminal

    return for_terminal(text, chosen_style(style))


def show(
    node: ir.Node, release: str | None = None, *, style: str | None = None, pager: bool = True, **options: Any
) -> None:
    # TVM's `show` takes these too.
    if options.pop("black_format", True) is False:
        options.setdefault("line_width", None)
    text, style = for_people(node, release, **options), chosen_style(style)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        from tvmscript.printer.highlighting import for_notebook

        shell.display_pub.publish({"text/plain": text, "text/html": for_notebook(text, style)})  # type: ignore[union-attr]
    else:
        terminal.write(highlight(text, style) if terminal.has_colour(sys.stdout) else text, pager)


def notebook_html(node: ir.Node) -> str:
    """What a notebook shows for a node that is the value of a cell."""
    from tvmscript.printer.highlighting import for_notebook

    lines = represent(node).split("\n")
    if (more := len(lines) - MAX_NOTEBOOK_LINES) > 0:
        lines[MAX_NOTEBOOK_LINES:] = [f"# ... and {more:,} more lines, which .show() displays"]
    return for_notebook("\n".join(lines), chosen_style())


def represent(node: ir.Node) -> str:
    try:
        return for_people(node)
    except Exception:
        # A debugger must be able to show a node that has no printing rule, or was built with the wrong fields.
        fields = [f"{name}={getattr(node, name, ...)!r}" for name in node.given_fields if name != "span"]
        return f"{type(node).__name__}({', '.join(fields)})"
