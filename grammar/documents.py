"""The Python in a file: all of it, the code fences of Markdown, or the code cells of a notebook."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tvmscript.errors import ScriptError, Source, Span
from tvmscript.grammar import syntax as s

_PYTHON_FENCES = ("", "python", "python3", "py", "ipython", "ipython3", "tvmscript")
_SCRIPT_DECORATOR = re.compile(r"^\s*@[\w.]*\b(?:prim_func|function|ir_module|tir|macro|inline)\b", re.MULTILINE)
_PRINTED = re.compile(r"\w+ *= *[\w.]*\b(?:TypeVar|load_json)\(")
_MAGIC = re.compile(r"^([ \t]*)(?:(\w+[ \t]*=[ \t]*)[%!]|%%?[a-z]|![^=]|\?).*", re.MULTILINE)


def is_markdown(source: Source) -> bool:
    return source.name.lower().endswith((".md", ".markdown"))


def is_notebook(source: Source) -> bool:
    return source.name.lower().endswith(".ipynb")


def seems_to_have_script(source: Source) -> bool:
    return bool(_SCRIPT_DECORATOR.search(source.text))


def other_python(statements: Sequence[s.Statement]) -> Iterator[Span]:
    """The lines, in order, that say nothing of a release: all but scripts, macros, imports and what TVM prints."""
    for statement in statements:
        if any(_SCRIPT_DECORATOR.match(line.span.text) for line in statement.decorators):
            continue
        if not isinstance(statement.syntax, s.Import) and not _PRINTED.match(statement.span.text):
            yield from [line.span for line in (*statement.decorators, statement)]
        yield from other_python([*statement.body, *statement.orelse])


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
    return [
        Source(_without_magics(text.replace("\r\n", "\n")), f"{source.name}[cell {number}]") for number, text in cells
    ]


def _without_magics(text: str) -> str:
    """IPython's own lines become Python that cannot be followed."""
    return _MAGIC.sub(lambda line: f"{line[1]}{line[2] or ''}get_ipython()", text)


def with_pieces(source: Source, pieces: list[Source], texts: list[str]) -> str:
    """The text of `source` with new texts for its `python_pieces`, each with as many lines as before."""
    changes = [
        {at: pair for at, pair in enumerate(zip(piece.text.split("\n"), text.split("\n"))) if pair[0] != pair[1]}
        for piece, text in zip(pieces, texts)
    ]
    if is_notebook(source):
        return _with_cells(source.text, changes)
    lines = source.text.split("\n")
    for piece, changed in zip(pieces, changes):
        for at, (old, new) in changed.items():
            line = lines[at := at + piece.first_line - source.first_line]
            # A fence in a list or a quotation has more before each line.
            if not line.endswith(old):
                # Markdown turned part of a tab into spaces.
                old, new = old.lstrip(), new.lstrip()
            lines[at] = line.removesuffix(old) + new
    return "\n".join(lines)


def _with_cells(text: str, changes: list[dict[int, tuple[str, str]]]) -> str:
    """Only the JSON strings of lines that change are written anew."""
    import json

    string = r'"(?:[^"\\]++|\\.)*+"'
    cells, remaining = iter(json.loads(text)["cells"]), iter(changes)
    changed: dict[int, tuple[str, str]] = {}
    cell, line = next(cells, None), 0

    def in_string(match: re.Match[str]) -> str:
        nonlocal line
        olds = json.loads(match[0]).split("\n")
        news = [old.replace(*changed.get(line + at, ("", "")), 1) for at, old in enumerate(olds)]
        line += len(olds) - 1
        return match[0] if news == olds else json.dumps("\n".join(news), ensure_ascii="\\u" in match[0])

    def in_source(match: re.Match[str]) -> str:
        nonlocal cell, changed, line
        if not match[2] or cell is None or json.loads(match[2]) != cell.get("source"):
            return match[0]
        changed, line = next(remaining) if cell["cell_type"] == "code" else {}, 0
        cell = next(cells, None)
        return match[1] + re.sub(string, in_string, match[2])

    return re.sub(rf'("source"\s*:\s*)({string}|\[(?:\s*{string}\s*,?)*+\s*\])|{string}', in_source, text)
