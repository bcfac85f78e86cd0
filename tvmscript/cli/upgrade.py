"""`tvmscript upgrade`"""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
import tempfile
import tokenize
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import groupby

from tvmscript import terminal
from tvmscript.cli import FINE, FOUND_SOMETHING, WRONG_CALL
from tvmscript.cli.files import files_at
from tvmscript.cli.options import release_name
from tvmscript.errors import Diagnostic, ScriptError, counted, printable
from tvmscript.grammar import load_source
from tvmscript.releases import NEWEST, PRINTED
from tvmscript.upgrade import upgrade

_CONTEXT_LINES = 3


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, or a folder to search")
    parser.add_argument(
        "--to",
        choices=PRINTED,
        default=NEWEST.name,
        metavar="RELEASE",
        help=f"the release to write for ({NEWEST.name})",
    )
    parser.add_argument(
        "--from", dest="old", type=release_name, metavar="RELEASE", help="the release of text that has no cues"
    )
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a file would change")
    parser.add_argument("--diff", action="store_true", help="as --check, and print the changes")


def main(arguments: Namespace) -> int:
    status = FINE
    for path in files_at(arguments.paths):
        try:
            status = max(status, _upgrade_file(path, arguments))
        except ScriptError as error:
            _report(error.diagnostics)
            status = max(status, FOUND_SOMETHING)
        except OSError as error:
            _report([Diagnostic(f"{path}: {error.strerror}")])
            status = WRONG_CALL
    return status


def _upgrade_file(path: str, arguments: Namespace) -> int:
    source, is_dry = load_source(path), arguments.check or arguments.diff
    result = upgrade(source, arguments.to, arguments.old)
    is_changed = result.text != source.text
    if is_changed and not is_dry:
        _write(path, result.text)
    if is_changed and arguments.diff:
        for line in _patch(path, source.text, result.text):
            shown = "\t".join(map(printable, line.removesuffix("\n").split("\t")))
            print(shown if line.endswith("\n") else f"{shown}\n\\ No newline at end of file")
    if is_changed:
        proof = f"{result.proved} of {counted(result.scripts, 'script')} proved to mean the same"
        stream = sys.stderr if arguments.diff else sys.stdout
        print(f"{'would upgrade' if is_dry else 'upgraded'} {printable(path)}: {proof}", file=stream)
    _report(result.left)
    return FOUND_SOMETHING if result.left or (is_changed and is_dry) else FINE


def _patch(path: str, old: str, new: str) -> Iterator[str]:
    """A unified diff. An upgrade keeps each line in its place, which difflib would take quadratic time to find out."""
    pairs = list(zip(*[re.findall(r".*\n|.+", text) for text in (old, new)]))
    changed = [at for at, (before, after) in enumerate(pairs) if before != after]
    shown = {near for at in changed for near in range(at - _CONTEXT_LINES, at + _CONTEXT_LINES + 1)}
    yield from (f"--- {path}\n", f"+++ {path}\n")
    for is_shown, places in groupby(range(len(pairs)), shown.__contains__):
        if is_shown:
            hunk = list(places)
            yield "@@ -{0},{1} +{0},{1} @@\n".format(hunk[0] + 1, len(hunk))
            for is_same, run in groupby([pairs[at] for at in hunk], lambda pair: pair[0] == pair[1]):
                yield from [sign + line for sign, side in zip(" " if is_same else "-+", zip(*run)) for line in side]


def _report(diagnostics: list[Diagnostic]) -> None:
    sys.stdout.flush()
    for diagnostic in diagnostics:
        print(terminal.coloured_diagnostics(str(diagnostic), sys.stderr), end="\n\n", file=sys.stderr)


def _write(path: str, text: str) -> None:
    """Replace the file at once, keeping its encoding, its mode and the end of each line."""
    path = os.path.realpath(path)
    # Opened for writing, so that a read-only file is refused.
    with open(path, "r+b") as file:
        data = file.read()
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    ends = iter(re.findall(r"\r\n|\r|\n", data.decode(encoding)))
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path), prefix=".upgrade-") as folder:
        with open(draft := os.path.join(folder, "draft"), "wb") as file:
            file.write(re.sub("\n", lambda _: next(ends), text).encode(encoding))
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(path, draft)
        os.replace(draft, path)
