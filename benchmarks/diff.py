"""Times `diff` against parsing its two sides, and shows how it and its views grow with the input.

python benchmarks/diff.py [BINDINGS]
"""

from __future__ import annotations

import random
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import programs

import tvmscript

UNARY = ("R.nn.relu", "R.exp", "R.tanh", "R.sigmoid", "R.negative", "R.abs")
BINARY = ("R.add", "R.multiply", "R.subtract", "R.maximum")
TYPE = 'R.Tensor((n, 64), dtype="float32")'
VIEWS = ("unified", "json", "html")


def graph(size: int, seed: int, edits: int = 0) -> str:
    """A random dataflow graph as TVM prints it. Each edit inserts a binding, which renumbers all that follow."""
    choices = random.Random(seed)
    edited = set(random.Random(0).sample(range(size), edits))
    lines: list[str] = []
    values = ["x", "y"]

    def bind(value: str) -> str:
        lines.append(f"            lv{len(lines)}: {TYPE} = {value}")
        return f"lv{len(lines) - 1}"

    for index in range(size):
        operand = bind(f"R.sqrt({values[-1]})") if index in edited else values[-1]
        if choices.random() < 0.5:
            values.append(bind(f"{choices.choice(UNARY)}({operand})"))
        else:
            values.append(bind(f"{choices.choice(BINARY)}({operand}, {choices.choice(values[-20:])})"))
    head = ['n = TypeVar("n")', "@I.ir_module", "class Module:", "    @R.function"]
    head += [f"    def main(x: {TYPE}, y: {TYPE}):", "        with R.dataflow():"]
    return "\n".join([*head, *lines, f"            R.output({values[-1]})", f"        return {values[-1]}"])


def with_one_edit(text: str, old: str, new: str) -> str:
    middle = len(text) // 2
    return text[:middle] + text[middle:].replace(old, new, 1)


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def report(name: str, old: str, new: str) -> None:
    parsing, sides = timed(lambda: (tvmscript.parse(old), tvmscript.parse(new)))
    matching, diff = timed(lambda: tvmscript.diff(*sides))
    views = "".join([f"{timed(partial(diff.render, view), 1)[0]:9.3f}" for view in VIEWS])
    print(f"{name:<32}{len(diff):8}{parsing:9.3f}{matching:9.3f}{matching / parsing:12.2f}{views}", flush=True)


def main() -> None:
    largest = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    tvmscript.diff(graph(10, 1), graph(10, 2)).render("html")
    titles = "".join([f"{view:>9}" for view in VIEWS])
    print(f"{'seconds of CPU':<32}{'changes':>8}{'parse':>9}{'diff':>9}{'diff/parse':>12}{titles}")
    for size in (largest // 10, largest):
        report(f"{size:,} bindings, 3 edits", graph(size, 1), graph(size, 1, 3))
    for size in (largest // 10, largest):
        report(f"{size:,} bindings, unrelated", graph(size, 1), graph(size, 2))
    for make, name, size, edit in (
        (programs.long_sum, "terms", 10_000, (" + A[7]", "")),
        (programs.nested_statements, "levels", 1_000, ("range(1)", "range(2)")),
        (programs.sequential_bindings, "lets", 5_000, (" + ", " * ")),
    ):
        for scaled in (size // 10, size):
            report(f"{scaled:,} {name}, 1 edit", make(scaled), with_one_edit(make(scaled), *edit))


if __name__ == "__main__":
    main()
