"""What `check` finds in one file."""

from __future__ import annotations

from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.cli.files import read_text
from tvmscript.errors import Diagnostic, RunError, ScriptError, Span
from tvmscript.grammar import read_source
from tvmscript.verify import warnings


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


def check_file(path: str, release: str | None = None, roundtrip: bool = False) -> Report:
    try:
        source = read_text(path)
    except ScriptError as error:
        return Report(path, 0, [_finding(path, diagnostic) for diagnostic in error.diagnostics])
    except OSError as error:
        return Report(path, 0, [_finding(path, Diagnostic(f"{path}: {error.strerror}"))], is_readable=False)
    scripts, diagnostics = read_source(source, release, abridge=True)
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
