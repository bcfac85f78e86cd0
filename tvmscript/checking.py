"""Checking files: which ones to read, and what is found in each."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, RunError, ScriptError, Source, Span
from tvmscript.grammar import load_source, read_source

STANDARD_INPUT = "-"
_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "site-packages")
_MAY_HOLD_A_SCRIPT = re.compile(rb"prim_func|ir_module|@\s*\w+\.function\b|@[TRI]\.|tvm\.script|tvmscript")


class Finding(NamedTuple):
    """A diagnostic without its source, cheap to send between processes. `text` is for people, `record` for programs."""

    severity: str
    text: str
    record: dict[str, Any]


class Report(NamedTuple):
    path: str
    scripts: int
    findings: list[Finding]
    is_readable: bool = True


def read_text(path: str) -> Source:
    """The source at `path`; `-` is standard input."""
    if path != STANDARD_INPUT:
        return load_source(path)
    from importlib.util import decode_source

    try:
        return Source(decode_source(sys.stdin.buffer.read()), "<stdin>")
    except (SyntaxError, UnicodeError, LookupError):
        raise ScriptError.at(None, "standard input is not UTF-8 text") from None


def files_to_check(paths: Iterable[str]) -> list[str]:
    """Each path that is no folder, and the Python files and notebooks in the folders that mention a script."""
    found = [file for path in paths for file in (_in_folder(path) if os.path.isdir(path) else [path])]
    return list({os.path.realpath(path): path for path in reversed(found)}.values())[::-1]


def _in_folder(top: str) -> Iterator[str]:
    unreadable: list[OSError] = []
    for folder, folders, files in os.walk(top, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if _is_searched(folder, name))
        for name in sorted(files):
            path = os.path.normpath(os.path.join(folder, name))
            if name.endswith((".py", ".ipynb", ".tvmscript")) and os.path.isfile(path) and _may_hold_a_script(path):
                yield path
    yield from [error.filename for error in unreadable]


def _is_searched(parent: str, name: str) -> bool:
    is_environment = os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
    return not (name.startswith(".") or name in _SKIPPED_FOLDERS or is_environment)


def _may_hold_a_script(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return bool(_MAY_HOLD_A_SCRIPT.search(file.read().replace(b"\0", b"")))
    except OSError:
        return True


def check_file(path: str, release: str | None = None, roundtrip: bool = False) -> Report:
    from tvmscript.verify import warnings

    try:
        source = read_text(path)
    except ScriptError as error:
        return Report(path, 0, [_finding(path, diagnostic) for diagnostic in error.diagnostics])
    except OSError as error:
        return Report(path, 0, [_finding(path, Diagnostic(f"{path}: {error.strerror}"))], is_readable=False)
    scripts, diagnostics = read_source(source, release)
    for script in scripts:
        diagnostics += [item for item in script.diagnostics if not item.needs_running]
        if unknown := next((item for item in script.diagnostics if item.needs_running), None):
            message = f"`{script.name}` is not fully checked: {unknown.message}"
            diagnostics.append(Diagnostic(message, unknown.span, unknown.hint, "note"))
        if script.node:
            diagnostics += warnings(script.node)
            diagnostics += _round_trip(script.name, script.node, script.node.span or script.span) if roundtrip else []
    diagnostics.sort(key=lambda item: item.span.start if item.span else 0)
    return Report(path, len(scripts), [_finding(source.name, diagnostic) for diagnostic in diagnostics])


def _round_trip(name: str, node: ir.Node, span: Span) -> list[Diagnostic]:
    from tvmscript.testing import assert_roundtrip

    try:
        not_run = assert_roundtrip(node)
    except (AssertionError, RunError) as failure:
        reason = " ".join(str(failure).split())[:500]
        return [Diagnostic(f"`{name}` fails the round-trip test: {reason}", span)]
    except ScriptError as error:
        first = error.diagnostics[0]
        place = first.span if first.span and first.span.source is span.source else span
        return [Diagnostic(f"`{name}` fails the round-trip test: {first.message}", place, first.hint)]
    notes = []
    for key, reason in not_run.items():
        function = node[key] if isinstance(node, ir.IRModule) else node
        label = f"{name}.{key}" if isinstance(node, ir.IRModule) else name
        why = reason.partition("\n")[0].split("error: ", 1)[-1]
        notes.append(
            Diagnostic(f"`{label}` reads back equal, but could not be run: {why}", function.span, None, "note")
        )
    return notes


def _finding(path: str, diagnostic: Diagnostic) -> Finding:
    record = {
        "file": path,
        **_place(diagnostic.span),
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "hint": diagnostic.hint,
        "related": [{"message": label, **_place(span)} for label, span in diagnostic.related],
    }
    return Finding(diagnostic.severity, str(diagnostic), record)


def _place(span: Span | None) -> dict[str, int | None]:
    end = span and span._replace(start=span.end)
    return {
        "line": span and span.line,
        "column": span and span.column,
        "end_line": end and end.line,
        "end_column": end and end.column,
    }
