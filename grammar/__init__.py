"""Text to IR. Nothing that is read here is ever run."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, ScriptError, Source, Span
from tvmscript.grammar.documents import is_markdown, python_pieces, seems_to_have_script
from tvmscript.grammar.evaluator import Reading
from tvmscript.grammar.files import FileReader, Script
from tvmscript.grammar.lines import read_statements
from tvmscript.grammar.reader import TooManyErrors
from tvmscript.limits import deep_work
from tvmscript.releases import Release, release_named
from tvmscript.releases.dating import date, more_lenient


def read_source(
    source: Source, release: str | None = None, check: bool = True
) -> tuple[list[Script], list[Diagnostic]]:
    """The scripts of a source, read or not, and the errors in the text around them.

    A source whose name ends in ".md" or ".ipynb" is Markdown or a notebook.
    """
    reading = Reading(release_named(release), check)
    reader = FileReader(reading)
    try:
        with deep_work, suppress(TooManyErrors):
            _read_pieces(reader, source, release is None)
    except ScriptError as error:
        return reader.scripts, [*reading.diagnostics, *error.diagnostics]
    scripts = reader.scripts
    if release is None and reading.release.is_earlier and any(script.diagnostics for script in scripts):
        # What TVM printed was valid in the release that printed it.
        with suppress(ScriptError):
            if older := more_lenient(Span(source, 0, len(source.text)), reading.parser, reading.release):
                again, diagnostics = read_source(source, older.name, check)
                if all(script.node for script in again):
                    return again, diagnostics
    return scripts, reading.diagnostics


def _read_pieces(reader: FileReader, source: Source, needs_dating: bool) -> None:
    reading, pieces = reader.reading, python_pieces(source)
    parsed = []
    for piece in pieces:
        try:
            parsed.append(read_statements(piece, reading.parser))
        except ScriptError as error:
            reading.diagnostics += error.diagnostics if piece is source or seems_to_have_script(piece) else ()
            parsed.append([])
    is_mixed = False
    try:
        reading.release = _dated(pieces, reading) if needs_dating else reading.release
    except ScriptError:
        # A page may well show one release beside another.
        if not is_markdown(source):
            raise
        is_mixed = True
    for piece, statements in zip(pieces, parsed):
        before = len(reading.diagnostics)
        if is_mixed:
            reading.release = _dated([piece], reading)
        reader.read_piece(statements)
        if is_mixed:
            reader.read_functions()
        if piece is not source and (not statements or len(reading.diagnostics) > before):
            reader.forget(set(re.findall(r"\w+", piece.text)))
            if not seems_to_have_script(piece):
                del reading.diagnostics[before:]
    reader.read_functions()


def _dated(pieces: Sequence[Source], reading: Reading) -> Release:
    return date([Span(piece, 0, len(piece.text)) for piece in pieces], reading.parser)


def load_source(path: str | os.PathLike[str]) -> Source:
    """A file's text, decoded as Python would."""
    from importlib.util import decode_source

    with open(path, "rb") as file:
        data = file.read()
    try:
        return Source(decode_source(data), os.fspath(path))
    except (SyntaxError, UnicodeError, LookupError):
        raise ScriptError.at(None, f"{os.fspath(path)} is not UTF-8 text", "save it as UTF-8") from None


def _raise_any(scripts: Sequence[Script], diagnostics: Sequence[Diagnostic]) -> None:
    if problems := [*diagnostics, *[diagnostic for script in scripts for diagnostic in script.diagnostics]]:
        raise ScriptError(sorted(problems, key=lambda problem: problem.span.start if problem.span else 0))


def parse(text: str, release: str | None = None, check: bool = True) -> ir.Node:
    """The one script in `text`. `check=False` skips the checks of well-formedness."""
    source = Source(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    scripts, diagnostics = read_source(source, release, check)
    _raise_any(scripts, diagnostics)
    if not scripts:
        raise ScriptError.at(
            None, "the text has no script", "a script starts with @T.prim_func, @R.function or @I.ir_module"
        )
    if len(scripts) > 1:
        raise ScriptError.at(scripts[1].span, f"the text has {len(scripts)} scripts", "read them all with parse_file")
    return scripts[0].node  # type: ignore[return-value]


class Scripts(dict[str, ir.Node]):
    """Scripts by name. Asking for one of those in `unread` raises the error that says why it is not here."""

    unread: dict[str, list[Diagnostic]]

    def __missing__(self, name: str) -> NoReturn:
        raise ScriptError(self.unread[name])


def parse_file(path: str | os.PathLike[str], release: str | None = None, check: bool = True) -> Scripts:
    """Every script in a file, by name. One that needs a value known only at run time is left out, with a warning."""
    scripts, diagnostics = read_source(load_source(path), release, check)
    result = Scripts({script.name: script.node for script in scripts if script.node})
    _raise_any([script for script in scripts if not (result and script.needs_running)], diagnostics)
    result.unread = {script.name: script.diagnostics for script in scripts if script.node is None}
    for name, reasons in result.unread.items():
        warnings.warn(f"`{name}` was left out\n{ScriptError(reasons)}", stacklevel=2)
    return result


from_source = parse
