"""Compiling and running, beside TVM 0.27's default build and NumPy in one run.

    python benchmarks/run.py [FOLDER] [--only TEXT]

FOLDER has more Relax modules, each timed with its symbolic sizes small and large. Needs apache-tvm in the same
environment. A run time is the best of many calls; "first" is compilation and one call, after each compiler has
compiled something else. Each ratio is TVM's time over ours, and both must have computed the same outputs.
The kernel that is scheduled by hand is shown for comparison, and left out of the last two rows.
"""

import argparse
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import kernels
import numpy as np
import tvm
import tvm.relax
from run_models import MODELS, Workload, mlp

import tvmscript
from tvmscript import nodes as ir
from tvmscript.backend.program import as_module
from tvmscript.cli.choosing import entry_of
from tvmscript.inputs import make_inputs

SECONDS_PER_FIGURE = 0.5
SYMBOLIC_SIZES = (8, 128)


class Timing(NamedTuple):
    first: float
    run: float
    outputs: list[Any]


def best(job: Callable[[], object]) -> float:
    timer = timeit.Timer(job)
    calls = max(1, int(0.002 / timer.timeit(1)))
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS_PER_FIGURE:
        times.append(timer.timeit(calls))
    return min(times) / calls


def measure(build: Callable[[], Callable[..., Any]], arguments: list[Any]) -> Timing:
    # Threads that another library left spinning would take a core from this one.
    time.sleep(0.2)
    start = time.perf_counter()
    function = build()
    result = function(*arguments)
    first = time.perf_counter() - start
    outputs = arguments if result is None else [result] if hasattr(result, "shape") else result
    copies = [np.from_dlpack(output).copy() for output in outputs if hasattr(output, "shape")]
    return Timing(first, best(lambda: function(*arguments)), copies)


def compare(workload: Workload) -> tuple[Timing, Timing, float | None]:
    module = as_module(tvmscript.parse(workload.text))
    name, theirs = entry_of(module), tvmscript.to_tvm(module)
    arguments, _ = make_inputs(module[name], workload.sizes)
    if isinstance(module[name], ir.Function):
        # Weights of a trained model's magnitude keep its activations in range.
        arguments[1:] = [array / np.float32(np.sqrt(array.shape[-1])) for array in arguments[1:]]
    tensors = [tvm.runtime.tensor(array) if isinstance(array, np.ndarray) else array for array in arguments]

    def build_theirs() -> Any:
        built = tvm.compile(theirs, target="llvm")
        return (tvm.relax.VirtualMachine(built, tvm.cpu()) if isinstance(module[name], ir.Function) else built)[name]

    ours, reference = measure(lambda: tvmscript.compile(module)[name], arguments), measure(build_theirs, tensors)
    for got, expected in zip(ours.outputs, reference.outputs, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).mean())
    in_numpy = workload.in_numpy
    return ours, reference, best(lambda: in_numpy(*arguments)) if in_numpy else None


def in_folder(folder: Path) -> Iterator[tuple[str, Workload]]:
    for path in sorted(folder.glob("*.py")):
        text = path.read_text()
        if "T.thread_binding" in text:
            print(f"{path.name} is left out: TVM cannot run GPU schedules on a CPU")
            continue
        module = as_module(tvmscript.parse(text))
        _, sizes = make_inputs(module[entry_of(module)])
        for size in SYMBOLIC_SIZES if sizes else SYMBOLIC_SIZES[:1]:
            yield path.stem + f", {size}" * bool(sizes), Workload(text, None, dict.fromkeys(sizes, size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", default="", help="the workloads whose names contain this")
    options = parser.parse_args()
    workloads = MODELS | dict(in_folder(options.folder) if options.folder else ())
    workloads |= kernels.WORKLOADS | kernels.HAND_SCHEDULED
    compare(mlp(2, 3))
    print("| Workload | Run, ms | TVM | Ratio | NumPy | First, ms | TVM | Ratio |\n|---|" + "--:|" * 7)
    ratios = {}
    for name, workload in workloads.items():
        if options.only in name:
            ours, theirs, numpy = compare(workload)
            ratios[name] = theirs.run / ours.run, theirs.first / ours.first
            run = f"{ours.run * 1e3:.4g} | {theirs.run * 1e3:.4g} | {ratios[name][0]:.1f}"
            first = f"{ours.first * 1e3:.0f} | {theirs.first * 1e3:.0f} | {ratios[name][1]:.1f}"
            print(f"| {name} | {run} | {f'{numpy * 1e3:.4g}' if numpy else ''} | {first} |", flush=True)
    unscheduled = [pair for name, pair in ratios.items() if name not in kernels.HAND_SCHEDULED]
    for label, summarize in (("geometric mean", geometric_mean), ("lowest", min)) if unscheduled else ():
        run_ratio, first_ratio = map(summarize, zip(*unscheduled))
        print(f"| {label} | | | {run_ratio:.1f} | | | | {first_ratio:.1f} |")


if __name__ == "__main__":
    main()
