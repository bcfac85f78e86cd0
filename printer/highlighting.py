"""TVMScript in colour. The lexer is also a Pygments plugin, under the name `tvmscript`."""

from __future__ import annotations

import keyword
import re
from html import escape

import pygments
from pygments.lexer import RegexLexer, bygroups
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

_PYGMENTS_STYLES = {"light": "default", "dark": "one-dark"}
_TYPES = r"Buffer|D?Tensor|Shape|Tuple|Callable|Prim|Object|Any|handle|void|bool\w*|u?int\d\w*|b?float\d\w*"


class TVMScriptLexer(RegexLexer):
    """Python in which the types and the operations of `T`, `R` and `I` stand out."""

    name = "TVMScript"
    aliases = ["tvmscript", "tensorir", "relax"]
    filenames = ["*.tvmscript"]
    mimetypes = ["text/x-tvmscript"]
    tokens = {
        "root": [
            (r"[][(){},:;]+[ \n]*", Punctuation),
            (r"\s+", Text),
            (rf"[TR]\.(?:{_TYPES})\b", Keyword.Type),
            (r"(?:Tx?|R|I)(?:\.\w+)+", Name.Builtin),
            (r"0[xXoObB]\w+|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", Number),
            (r"""[rRbBfFuU]{0,2}("{3}|'{3})(?:\\[\s\S]|(?!\1)[^\\][^"'\\]*+)*+\1""", String),
            (r"""[rRbBfFuU]{0,2}(?:"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')""", String),
            (r"(def|class)(\s+)(\w+)", bygroups(Keyword, Text, Name.Function)),  # type: ignore[no-untyped-call]
            (r"(?:True|False|None)\b", Keyword.Constant),
            (rf"(?:{'|'.join(keyword.kwlist)})\b", Keyword),
            (r"\w+", Name),
            (r"@[^\W\d][\w.]*", Name.Decorator),
            (r"#.*", Comment.Single),
            (r"[-+*/%&|^~<>=!@.]+", Operator),
            (r".", Text),
        ]
    }

    def analyse_text(text: str) -> float:  # type: ignore[misc, override]
        return 1.0 if re.search(r"(?m)^\s*@(T\.prim_func|R\.function|I\.ir_module)\b", text) else 0.0


def _lexer() -> TVMScriptLexer:
    return TVMScriptLexer(stripnl=False, ensurenl=False)


def for_terminal(text: str, style: str | None = None) -> str:
    """Without a style, the colours are the terminal's own, which suit its background."""
    from pygments.formatters.terminal import TerminalFormatter
    from pygments.formatters.terminal256 import Terminal256Formatter

    if style:
        return pygments.highlight(text, _lexer(), Terminal256Formatter(style=_PYGMENTS_STYLES[style]))
    colours = {Comment: "faint", Keyword: "magenta", Keyword.Type: "cyan", Name.Builtin: "blue", String: "green"}
    colours |= {Name.Decorator: "yellow", Name.Function: "bold", Number: "yellow", pygments.token.Token: ""}
    scheme = {token: (colour, colour) for token, colour in colours.items()}
    return pygments.highlight(text, _lexer(), TerminalFormatter(colorscheme=scheme))


def for_notebook(text: str, style: str | None = None) -> str:
    """An element that carries its own colours, background included."""
    from pygments.formatters.html import HtmlFormatter

    ink = "#abb2bf" if style == "dark" else "#1f2328"
    block = f"color: {ink}; background: none; margin: 0; padding: 0.6em; overflow-x: auto; white-space: pre"
    formatter = HtmlFormatter(style=_PYGMENTS_STYLES[style or "light"], noclasses=True, prestyles=block)
    return pygments.highlight(text, _lexer(), formatter)


def as_page(text: str, title: str, style: str | None = None) -> str:
    """A whole HTML document. Without a style, it follows the reader's preference for light or dark."""
    from pygments.formatters.html import HtmlFormatter

    def rules(name: str) -> str:
        return str(HtmlFormatter(style=_PYGMENTS_STYLES[name]).get_style_defs("body"))  # type: ignore[no-untyped-call]

    css = (
        rules(style)
        if style
        else "".join(f"@media (prefers-color-scheme: {n}) {{{rules(n)}}}" for n in _PYGMENTS_STYLES)
    )
    code = pygments.highlight(text, _lexer(), HtmlFormatter(nowrap=True))
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{escape(title)}</title>\n'
        f'<meta name="viewport" content="width=device-width">\n<style>\n{css}\n</style>\n'
        f"<body><pre>{code}</pre></body>\n</html>"
    )
