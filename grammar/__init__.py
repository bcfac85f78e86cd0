"""Text to IR. Nothing that is read here is ever run."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NoReturn

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, ScriptError, Source, Span, hidden_internals
from tvmscript.grammar.documents import is_markdown, other_python, python_pieces, seems_to_have_script
from tvmscript.grammar.evaluator import Reading
from tvmscript.grammar.files import FileReader, Script
from tvmscript.grammar.lines import read_statements
from tvmscript.grammar.metadata import without_tensors
from tvmscript.grammar.reader import TooManyErrors
from tvmscript.grammar.syntax import Statement
from tvmscript.limits import deep_work
from tvmscript.releases import NEWEST, Release, release_named
from tvmscript.releases.dating import date, more_lenient


def read_source(
    source: Source, release: str | None = None, check: bool = True, abridge: bool = False
) -> tuple[list[Script], list[Diagnostic]]:
    """The scripts of a source, read or not, and the errors in the text around them.

    A source whose name ends in ".md" or ".ipynb" is Markdown or a notebook. `abridge` is faster on large tensors,
    but spans then lie in a copy of the source that lacks them.
    """
    # The syntax is freed before the cycle collector is back, which would otherwise go through all of it.
    with deep_work:
        return _read_source(*(without_tensors(source) if abridge else (source, {})), release, check)


def _read_source(
    source: Source, cut_out: dict[str, str], release: str | None, check: bool
) -> tuple[list[Script], list[Diagnostic]]:
    reading = Reading(release_named(release), check)
    reading.cut_out, reader = cut_out, FileReader(reading)
    try:
        with suppress(TooManyErrors):
            _read_pieces(reader, source, release is None)
    except ScriptError as error:
        return reader.scripts, [*reading.diagnostics, *error.diagnostics]
    scripts = reader.scripts
    if release is None and reading.release.is_earlier and any(script.diagnostics for script in scripts):
        # It may have been valid in its day.
        with suppress(ScriptError):
            if older := more_lenient(Span(source, 0, len(source.text)), reading.parser, reading.release):
                again, diagnostics = _read_source(source, cut_out, older.name, check)
                if sum(not script.node for script in again) < sum(not script.node for script in scripts):
                    return again, diagnostics
    return scripts, reading.diagnostics


def _parsed(source: Source, reading: Reading) -> list[tuple[Source, list[Statement]]]:
    parsed = []
    for piece in python_pieces(source):
        try:
            parsed.append((piece, read_statements(piece, reading.parser)))
        except ScriptError as error:
            reading.diagnostics += error.diagnostics if piece is source or seems_to_have_script(piece) else ()
            parsed.append((piece, []))
    return parsed


def _dated(
    source: Source, parsed: list[tuple[Source, list[Statement]]], reading: Reading, newest: str = NEWEST.name
) -> list[Release]:
    spans = [Span(piece, 0, len(piece.text)) for piece, _ in parsed]
    statements = dict(parsed)

    def ignored(piece: Source) -> Iterable[Span]:
        return other_python(statements[piece])

    try:
        return [date(spans, reading.parser, newest, ignored)] * len(spans)
    except ScriptError:
        if not is_markdown(source):
            raise
        # A page may well show one release beside another.
        return [date([span], reading.parser, newest, ignored) for span in spans]


def releases_of(source: Source, newest: str | None = None) -> list[Release]:
    """The release of each of the `python_pieces` of a source; no newer than `newest`, unless its cues say otherwise."""
    reading = Reading(release_named(newest))
    with deep_work:
        return _dated(source, _parsed(source, reading), reading, reading.release.name)


def _read_pieces(reader: FileReader, source: Source, needs_dating: bool) -> None:
    reading = reader.reading
    parsed = _parsed(source, reading)
    releases = _dated(source, parsed, reading) if needs_dating else [reading.release] * len(parsed)
    for (piece, statements), release in zip(parsed, releases):
        if release is not reading.release:
            reader.read_functions()
        reading.release, before = release, len(reading.diagnostics)
        reader.read_piece(statements)
        if piece is not source and (not statements or len(reading.diagnostics) > before):
            reader.forget(set(re.findall(r"\w+", piece.text)))
            if not seems_to_have_script(piece):
                del reading.diagnostics[before:]
    reader.read_functions()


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
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    scripts, diagnostics = read_source(Source(text.removeprefix("\ufeff")), release, check, abridge=True)
    with hidden_internals:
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
    scripts, diagnostics = read_source(load_source(path), release, check, abridge=True)
    result = Scripts({script.name: script.node for script in scripts if script.node})
    with hidden_internals:
        _raise_any([script for script in scripts if not (result and script.needs_running)], diagnostics)
    result.unread = {script.name: script.diagnostics for script in scripts if script.node is None}
    for name, reasons in result.unread.items():
        warnings.warn(f"`{name}` was left out\n{ScriptError(reasons)}", stacklevel=2)
    return result


from_source = parse
