"""Showing IR to a person."""

from __future__ import annotations

import os
import sys
from typing import Any

from tvmscript import nodes as ir
from tvmscript.printer import script


def highlight(text: str) -> str:
    """TVMScript with a terminal's colour codes."""
    from pygments import highlight as colour
    from pygments.formatters.terminal import TerminalFormatter
    from pygments.lexers.python import PythonLexer

    return colour(text, PythonLexer(ensurenl=False), TerminalFormatter())


def show(node: ir.Node, release: str | None = None, **options: Any) -> None:
    text = script(node, release, **options)
    print(highlight(text) if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text)


def represent(node: ir.Node) -> str:
    return script(node)
