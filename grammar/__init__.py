"""Text to IR. Nothing that is read here is ever run."""

from __future__ import annotations

import os
from contextlib import suppress

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, ScriptError, Source
from tvmscript.grammar.evaluator import Reading
from tvmscript.grammar.files import FileReader, Script
from tvmscript.grammar.lines import read_statements
from tvmscript.grammar.reader import TooManyErrors
from tvmscript.limits import deep_work
from tvmscript.releases import release_named


def read_source(
    source: Source, release: str | None = None, check: bool = True
) -> tuple[list[Script], list[Diagnostic]]:
    """The scripts of a source, read or not, and the errors in the text around them."""
    reading = Reading(release_named(release), check)
    reader = FileReader(reading)
    try:
        with deep_work, suppress(TooManyErrors):
            reader.read(read_statements(source, reading.parser))
    except ScriptError as error:
        return reader.scripts, error.diagnostics
    return reader.scripts, reading.diagnostics


def load_source(path: str | os.PathLike[str]) -> Source:
    """A file's text, decoded as Python would."""
    from importlib.util import decode_source

    with open(path, "rb") as file:
        data = file.read()
    try:
        return Source(decode_source(data), os.fspath(path))
    except (SyntaxError, UnicodeError, LookupError):
        raise ScriptError.at(None, f"{os.fspath(path)} is not UTF-8 text") from None


def _read_or_raise(source: Source, release: str | None, check: bool) -> list[Script]:
    scripts, diagnostics = read_source(source, release, check)
    if problems := [*diagnostics, *[diagnostic for script in scripts for diagnostic in script.diagnostics]]:
        raise ScriptError(sorted(problems, key=lambda problem: problem.span.start if problem.span else 0))
    return scripts


def parse(text: str, release: str | None = None, check: bool = True) -> ir.Node:
    """The one script in `text`. `check=False` skips the checks of well-formedness."""
    source = Source(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    scripts = _read_or_raise(source, release, check)
    if not scripts:
        raise ScriptError.at(
            None, "the text has no script", "a script starts with @T.prim_func, @R.function or @I.ir_module"
        )
    if len(scripts) > 1:
        raise ScriptError.at(scripts[1].span, f"the text has {len(scripts)} scripts", "read them all with parse_file")
    return scripts[0].node  # type: ignore[return-value]


def parse_file(path: str | os.PathLike[str], release: str | None = None, check: bool = True) -> dict[str, ir.Node]:
    """Every script in a file, by name."""
    return {script.name: script.node for script in _read_or_raise(load_source(path), release, check) if script.node}


from_source = parse
