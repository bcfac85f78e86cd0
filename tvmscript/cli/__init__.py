"""The `tvmscript` command. Each subcommand is a module with `configure(parser)` and `main(arguments)`."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from tvmscript import __version__
from tvmscript.errors import RunError, ScriptError, printable

FINE, FOUND_SOMETHING, WRONG_CALL, INTERRUPTED, PIPE_CLOSED = 0, 1, 2, 130, 141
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


def release_name(text: str) -> str:
    from tvmscript.releases import release_named

    try:
        return release_named(text).name
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_release_option(parser: argparse.ArgumentParser) -> None:
    summary = "the TVM release that the text was written for, such as 0.23 (default: judged from the text)"
    parser.add_argument("--release", type=release_name, help=summary)


@contextmanager
def _ending_at_ctrl_c() -> Iterator[None]:
    """Python's own handler would wait for a running kernel to return, which may be never."""
    import signal

    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="tvmscript", description="Parse, print, diff and run TVMScript without TVM.")
    parser.add_argument("--version", action="version", version=f"tvmscript {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if argv and argv[0] == name:
            command = import_module(f"{__name__}.{name}")
            command.configure(subparser)
    if not argv:
        parser.print_help(sys.stderr)
        return WRONG_CALL
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        runs_kernels = arguments.command == "run" or vars(arguments).get("run") or vars(arguments).get("roundtrip")
        with _ending_at_ctrl_c() if runs_kernels else nullcontext():
            status: int = command.main(arguments)
        sys.stdout.flush()
        return status
    except (ScriptError, RunError) as error:
        from tvmscript.terminal import coloured_diagnostics

        text = str(error) if "error: " in str(error).partition("\n")[0] else f"error: {error}"
        print(coloured_diagnostics(text, sys.stderr), file=sys.stderr)
        return FOUND_SOMETHING
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (OSError, UsageError) as error:
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print(f"error: {printable(reason)}", file=sys.stderr)
        return WRONG_CALL
    except KeyboardInterrupt:
        return INTERRUPTED
