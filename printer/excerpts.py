"""Printed text with underlines, line numbers, and distant lines left out."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript.errors import counted


def decorate(text: str, underlines: Sequence[tuple[int, int]], numbered: bool, context: int) -> str:
    """`underlines` are ranges of characters. With `context` of 0 or more, only lines that near to one are kept."""
    from wcwidth import wcwidth

    lines = text.split("\n")
    marked = bytearray(len(text) + 1)
    for start, end in underlines:
        marked[start:end] = b"\1" * (end - start)
    carets, offset = {}, 0
    for number, line in enumerate(lines):
        flags, indent = marked[offset : offset + len(line)], len(line) - len(line.lstrip())
        if any(flags[indent:]):
            row = [
                ("^" if flag and column >= indent else " ") * wcwidth(c)
                for column, (c, flag) in enumerate(zip(line, flags))
            ]
            carets[number] = "".join(row).rstrip()
        offset += len(line) + 1
    everything = context < 0 or not carets
    kept = {near for number in carets for near in range(number - context, number + context + 1)}
    width = len(str(len(lines))) + 1 if numbered else 0
    result, skipped = [], 0
    for number, line in enumerate([*lines, None]):  # type: ignore[assignment]
        if line is not None and not everything and number not in kept:
            skipped += 1
            continue
        if skipped:
            result.append(f"(... {counted(skipped, 'line')} skipped ...)")
            skipped = 0
        if line is not None:
            result.append(f"{number + 1:>{width - 1}} {line}" if numbered else line)
        if number in carets:
            result.append(" " * width + carets[number])
    return "\n".join(result)
