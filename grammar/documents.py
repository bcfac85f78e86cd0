"""The Python in a file: all of it, the code fences of Markdown, or the code cells of a notebook."""

from __future__ import annotations

import re

from tvmscript.errors import ScriptError, Source, Span

_PYTHON_FENCES = ("", "python", "python3", "py", "ipython", "ipython3", "tvmscript")
_SCRIPT_DECORATOR = re.compile(r"^\s*@[\w.]*\b(?:prim_func|function|ir_module|tir)\b", re.MULTILINE)
_MAGIC = re.compile(r"^([ \t]*)(?:(\w+[ \t]*=[ \t]*)[%!]|%%?[a-z]|![^=]|\?).*", re.MULTILINE)


def is_markdown(source: Source) -> bool:
    return source.name.lower().endswith((".md", ".markdown"))


def is_notebook(source: Source) -> bool:
    return source.name.lower().endswith(".ipynb")


def seems_to_have_script(source: Source) -> bool:
    return bool(_SCRIPT_DECORATOR.search(source.text))


def python_pieces(source: Source) -> list[Source]:
    """Each is named and numbered so that a place in it can be found in the file."""
    return _fences(source) if is_markdown(source) else _cells(source) if is_notebook(source) else [source]


def _fences(source: Source) -> list[Source]:
    from markdown_it import MarkdownIt

    return [
        Source(token.content, source.name, source.first_line + token.map[0] + 1)
        for token in MarkdownIt().disable("inline").parse(source.text)
        if token.type == "fence" and token.map and re.match(r"\W*(\w*)", token.info.lower())[1] in _PYTHON_FENCES  # type: ignore[index]
    ]


def _cells(source: Source) -> list[Source]:
    import json

    try:
        cells = [
            (number, "".join(cell["source"]))
            for number, cell in enumerate(json.loads(source.text)["cells"], 1)
            if cell["cell_type"] == "code"
        ]
    except json.JSONDecodeError as error:
        raise ScriptError.at(Span(source, error.pos, error.pos + 1), f"this is not a notebook: {error.msg}") from None
    except (LookupError, TypeError, RecursionError):
        raise ScriptError.at(None, f"{source.name} is not a notebook of format 4: it has no list of cells") from None
    return [Source(_without_magics(text.replace("\r\n", "\n")), f"{source.name}[cell {number}]") for number, text in cells]


def _without_magics(text: str) -> str:
    """IPython's own lines become Python that cannot be followed."""
    return _MAGIC.sub(lambda line: f"{line[1]}{line[2] or ''}get_ipython()", text)
