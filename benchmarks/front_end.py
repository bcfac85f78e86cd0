"""Parsing, printing, equality and start-up, beside TVM 0.27 in one run.

    python benchmarks/front_end.py [SCRIPT.py ...] [--corpus CASES.jsonl.xz]

Needs apache-tvm in the same environment. Each time is the best of several runs; each ratio is TVM's time over ours.
"""

import argparse
import json
import lzma
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import programs
import tvm
import tvm.relax
import tvm_ffi

import tvmscript

SECONDS_PER_FIGURE = 1.0


def best(job: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS_PER_FIGURE:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def times(
    texts: list[str], parse: Callable[[str], object], equal: Callable[..., bool], **options: bool
) -> dict[str, float]:
    nodes, twins = ([parse(text) for text in texts] for _ in range(2))
    result = {
        "parse": best(lambda: [parse(text) for text in texts]),
        "print": best(lambda: [n.script(**options) for n in nodes]),
    }
    result["both"] = result["parse"] + result["print"]
    return result | {"equal": best(lambda: list(map(equal, nodes, twins)))}


def compare(label: str, texts: list[str], **options: bool) -> None:
    ours = times(texts, tvmscript.parse, tvmscript.structural_equal, **options)
    theirs = times(texts, tvm.script.from_source, tvm_ffi.structural_equal, **options)
    print(f"{label:24}", *[f"{job} {ours[job] * 1000:8.2f} ms {theirs[job] / ours[job]:6.2f}x |" for job in ours])


def whole_process(*arguments: str) -> tuple[float, float]:
    """The best wall time and the peak megabytes of a command. A small parent keeps our own memory out of the figure."""
    parent = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", parent, sys.executable, *arguments]
    runs = [subprocess.check_output(command, env=environment).split() for _ in range(7)]
    return min((float(seconds), float(megabytes)) for seconds, megabytes in runs)


def compare_processes() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.py")
        path.write_text(programs.SMALL_KERNEL)
        ours = whole_process("-m", "tvmscript", "show", str(path))
        code = "import sys, tvm.script; print(tvm.script.from_source(open(sys.argv[1]).read()).script())"
        theirs = whole_process("-c", code, str(path))
    speed = f"{ours[0] * 1000:.0f} ms {theirs[0] / ours[0]:.1f}x"
    print(f"{'whole process':24} {speed} | {ours[1]:.0f} MB, {ours[1] / theirs[1]:.2f} of TVM's {theirs[1]:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", type=Path)
    parser.add_argument("--corpus", type=Path, help="recorded cases, of which one in ten is timed")
    arguments = parser.parse_args()
    for path in arguments.scripts:
        compare(path.name, [path.read_text()])
    compare("10-line kernel", [programs.SMALL_KERNEL])
    compare("varied TIR", [programs.varied_statements(500)])
    compare("2,000 Relax bindings", [programs.relax_bindings(2_000)])
    compare("200 small kernels", [programs.many_functions(200)])
    compare("4 MB constant", [programs.large_constant(1_000_000)], show_meta=True)
    if arguments.corpus:
        with lzma.open(arguments.corpus, "rt") as lines:
            cases = [case for case in map(json.loads, lines) if case["reloads"]]
        for group in ("relax", "tir", "lowered"):
            compare(f"corpus, {group}", [case["text"] for case in cases if case["group"] == group][::10])
    compare_processes()


if __name__ == "__main__":
    main()
