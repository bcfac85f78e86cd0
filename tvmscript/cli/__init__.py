"""The `tvmscript` command. Each subcommand is a module with `configure(parser)` and `main(arguments)`."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import TextIO

from tvmscript import __version__
from tvmscript.errors import RunError, ScriptError, printable

FINE, FOUND_SOMETHING, WRONG_CALL, INTERRUPTED, PIPE_CLOSED = 0, 1, 2, 130, 141
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_COMMANDS = {
    "show": "print the scripts in a file",
    "check": "report the mistakes in scripts",
    "diff": "show what changed between scripts",
    "run": "run a function on seeded or given inputs",
    "upgrade": "rewrite scripts in place for a newer release",
    "build": "compile a script, and write out any stage",
}


class UsageError(Exception):
    """The command line asks for something that is not there."""


@contextmanager
def ending_at_ctrl_c() -> Iterator[None]:
    """Ctrl-C ends the process at once.

    Python's own handler waits for a running kernel to return, which may be never, and NumPy turns the interruption of
    its import into an ImportError.
    """
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv`, this is the whole of a process."""
    if argv is None:
        # Looking for cycles, while modules load and again at exit, would take a fifth of a short command's time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    _prepare_streams()
    try:
        return _reporting_errors(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        _discard(sys.stdout)
        _discard(sys.stderr)
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # The caller closed it.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _reporting_errors(argv: Sequence[str]) -> int:
    try:
        try:
            return _dispatch(argv)
        finally:
            _flush_output()
    except (ScriptError, RunError) as error:
        from tvmscript.terminal import coloured_diagnostics

        text = str(error) if "error: " in str(error).partition("\n")[0] else f"error: {error}"
        print(coloured_diagnostics(text, sys.stderr), file=sys.stderr)
        return FOUND_SOMETHING
    except BrokenPipeError:
        raise
    except (OSError, UsageError) as error:
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print(f"error: {printable(reason)}", file=sys.stderr)
        return WRONG_CALL


def _dispatch(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="tvmscript", description="Parse, print, diff and run TVMScript without TVM.")
    parser.add_argument("--version", action="version", version=f"tvmscript {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if argv and argv[0] == name:
            with ending_at_ctrl_c():
                command = import_module(f"{__name__}.{name}")
            command.configure(subparser)
    if not argv:
        parser.print_help(sys.stderr)
        return WRONG_CALL
    arguments = parser.parse_args(argv)
    return int(command.main(arguments))


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        _discard(sys.stdout)
        raise


def _discard(stream: TextIO) -> None:
    """Python would try again to write what is left as it exits, and report the failure in its own way."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
