"""`tvmscript check`"""

from __future__ import annotations

import os
import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from tvmscript import terminal
from tvmscript.cli import FINE, FOUND_SOMETHING, INTERRUPTED, WRONG_CALL, UsageError, ending_at_ctrl_c
from tvmscript.cli.files import STANDARD_INPUT, files_at
from tvmscript.cli.findings import Report, check_file
from tvmscript.cli.options import add_release_option
from tvmscript.errors import counted, printable

# Below this much text, starting other processes takes longer than it saves.
_BYTES_WORTH_SHARING = 200_000
_SECONDS_BETWEEN_UPDATES = {"terminal": 0.2, "log": 10.0}
_GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, a folder to search, or - for standard input")
    add_release_option(parser)
    parser.add_argument("--format", choices=("text", "json", "github"), default="text", help="github makes annotations")
    parser.add_argument("--roundtrip", action="store_true", help="also print, read back, compare and run each script")
    parser.add_argument("--strict", action="store_true", help="fail on warnings, and on scripts not fully checked")
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="how many processes to use (default: one a core)")


@ending_at_ctrl_c()
def main(arguments: Namespace) -> int:
    if arguments.jobs is not None and arguments.jobs < 1:
        raise UsageError("--jobs must be at least 1")
    files = files_at(arguments.paths)
    check = partial(check_file, release=arguments.release, roundtrip=arguments.roundtrip)
    progress, reports = _Progress(len(files)), []
    for report in _reports(check, files, arguments.jobs or _useful_jobs(files, arguments.roundtrip)):
        reports.append(report)
        if report.findings and arguments.format != "json":
            progress.clear()
            _print_findings(report, arguments.format)
        progress.show(len(reports))
    progress.clear()
    counts = Counter(finding.severity for report in reports for finding in report.findings)
    scripts = sum(report.scripts for report in reports)
    if arguments.format == "json":
        import json

        records = [finding.record for report in reports for finding in report.findings]
        print(json.dumps({"files": len(files), "scripts": scripts, "diagnostics": records}, indent=2))
    else:
        found = ", ".join(counted(counts[severity], severity) for severity in _GITHUB_LEVELS if counts[severity])
        print(f"checked {counted(scripts, 'script')} in {counted(len(files), 'file')}: {found or 'no mistakes'}")
    if not all(report.is_readable for report in reports):
        return WRONG_CALL
    return FOUND_SOMETHING if counts["error"] or (arguments.strict and counts) else FINE


def _useful_jobs(files: Sequence[str], roundtrip: bool) -> int:
    size = sum(os.path.getsize(path) for path in files if os.path.isfile(path))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if roundtrip or size > _BYTES_WORTH_SHARING else 1


def _reports(check: Callable[[str], Report], files: Sequence[str], jobs: int) -> Iterator[Report]:
    if min(jobs, len(files)) < 2 or STANDARD_INPUT in files:
        yield from map(check, files)
        return
    from concurrent.futures import ProcessPoolExecutor

    pool = ProcessPoolExecutor(min(jobs, len(files)), initializer=_start_worker)
    try:
        yield from pool.map(check, files, chunksize=min(1 + len(files) // (16 * jobs), 16))
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """A worker ends with its parent, even in the middle of an endless kernel."""
    from multiprocessing import parent_process
    from threading import Thread

    def watch() -> None:
        parent_process().join()  # type: ignore[union-attr]
        os._exit(INTERRUPTED)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=watch, daemon=True).start()


def _print_findings(report: Report, format: str) -> None:
    for finding in report.findings:
        if format == "github":
            print(_annotation(finding.record))
        else:
            stream = sys.stdout if report.is_readable else sys.stderr
            print(terminal.coloured_diagnostics(finding.text, stream), end="\n\n", file=stream)
    sys.stdout.flush()


def _annotation(record: dict[str, Any]) -> str:
    """A workflow command, which GitHub Actions shows beside the line."""

    def escaped(text: object, special: str = "%") -> str:
        return "".join(f"%{ord(c):02X}" if c in special else c for c in printable(str(text)))

    place = {"file": record["file"], "line": record["line"], "endLine": record["end_line"]}
    if record["line"] and record["line"] == record["end_line"]:
        place |= {"col": record["column"], "endColumn": record["end_column"]}
    properties = ",".join(f"{key}={escaped(value, '%:,')}" for key, value in place.items() if value)
    help = f"%0Ahelp: {escaped(record['hint'])}" if record["hint"] else ""
    return f"::{_GITHUB_LEVELS[record['severity']]} {properties}::{escaped(record['message'])}{help}"


class _Progress:
    """A count on standard error, once a run has lasted long enough to need one. A terminal's is rewritten in place."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.in_place = sys.stderr.isatty()
        self.interval = _SECONDS_BETWEEN_UPDATES["terminal" if self.in_place else "log"]
        self.due = time.monotonic() + self.interval
        self.shown = ""

    def show(self, done: int) -> None:
        if time.monotonic() >= self.due and done < self.total:
            self.due, self.shown = time.monotonic() + self.interval, f"checked {done} of {self.total} files"
            print(self.shown, end="\r" if self.in_place else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.in_place and self.shown:
            print(" " * len(self.shown), end="\r", file=sys.stderr, flush=True)
        self.shown = ""
