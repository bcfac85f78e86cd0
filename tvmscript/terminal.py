"""What the terminal can do: its width, colour, and a pager."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from typing import TextIO

WIDTH_ELSEWHERE = 100
_SEVERITY_COLOURS = {"error": 31, "warning": 33, "note": 36, "help": 32}


def width() -> int:
    from shutil import get_terminal_size

    return get_terminal_size((WIDTH_ELSEWHERE, 0)).columns


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(text: str, may_page: bool = True) -> None:
    """Print `text`, through `$PAGER` if it is longer than the screen that a person is looking at."""
    from shutil import get_terminal_size, which

    is_long = may_page and sys.stdout.isatty() and sys.stdin.isatty() and text.count("\n") >= get_terminal_size().lines
    pager = is_long and os.environ.get("TERM") != "dumb" and os.environ.get("PAGER", "less").strip()
    if not pager or not which(pager.split()[0]):
        print(text)
        return
    import subprocess

    sys.stdout.flush()
    # As git does: let colours through, and leave the text on the screen.
    with subprocess.Popen(pager, shell=True, stdin=subprocess.PIPE, env={"LESS": "FRX", **os.environ}) as process:
        with suppress(KeyboardInterrupt):
            process.communicate((text + "\n").encode(sys.stdout.encoding, "backslashreplace"))
        while process.returncode is None:
            # Ctrl-C belongs to the pager, which uses it to end a search.
            with suppress(KeyboardInterrupt):
                process.wait()


def coloured_diagnostics(text: str, stream: TextIO) -> str:
    """The text of diagnostics, in colour if `stream` shows it."""
    if not has_colour(stream):
        return text
    colour = _SEVERITY_COLOURS["error"]

    def paint(match: re.Match[str]) -> str:
        nonlocal colour
        if match["severity"]:
            colour = _SEVERITY_COLOURS[match["severity"]]
            return f"{match['place']}\x1b[1;{colour}m{match['severity']}\x1b[0;1m{match['message']}\x1b[0m"
        carets = f"\x1b[1;{colour}m{match['carets']}\x1b[0m" if match["carets"] else ""
        return f"\x1b[34m{match['gutter']}\x1b[0m{carets}"

    gutter = r"^(?P<gutter> [\d ]+\|)(?P<carets> +\^+$)?"
    return re.sub(
        rf"(?m){gutter}|^(?P<place>|.*?:\d+: )(?P<severity>error|warning|note|help)(?P<message>: .*)", paint, text
    )
