"""The files that a command line names: finding them, reading them, and keeping them from being overwritten."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator

from tvmscript.cli import UsageError
from tvmscript.errors import ScriptError, Source
from tvmscript.grammar import load_source

STANDARD_INPUT = "-"
_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "site-packages")
_MAY_HOLD_A_SCRIPT = re.compile(rb"prim_func|ir_module|@\s*\w+\.function\b|@[TRI]\.|tvm\.script|tvmscript")


def read_text(path: str) -> Source:
    """The source at `path`; `-` is standard input."""
    if path != STANDARD_INPUT:
        return load_source(path)
    from importlib.util import decode_source

    try:
        return Source(decode_source(sys.stdin.buffer.read()), "<stdin>")
    except (SyntaxError, UnicodeError, LookupError):
        raise ScriptError.at(None, "standard input is not UTF-8 text") from None


def files_at(paths: Iterable[str]) -> list[str]:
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


def check_not_overwritten(output: str | None, *sources: str) -> None:
    for source in sources:
        if output and os.path.isfile(output) and os.path.exists(source) and os.path.samefile(output, source):
            raise UsageError(f"writing {output} would overwrite an input")
