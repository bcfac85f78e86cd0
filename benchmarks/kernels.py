"""PrimFuncs here, in TVM's default build and in NumPy, side by side.

    python benchmarks/kernels.py [--tvm PYTHON] [--only TEXT]

TVM runs in a child process of the interpreter given, by default this one if it has TVM. Run times are the best of
several; "first" is the best of three compilations, each with its first run, in a process that has compiled before.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Workload(NamedTuple):
    """A script whose last argument is its result, and the same in NumPy."""

    text: str
    shapes: list[Shape]
    numpy: Callable[..., Any]


def function(shapes: dict[str, Any], *lines: str, sizes: str = "") -> str:
    params = ", ".join([f"{name.lower()}_: T.handle" for name in shapes])
    header = [f"{size} = T.int64()" for size in sizes]
    header += [f'{name} = T.match_buffer({name.lower()}_, {shape}, "float32")' for name, shape in shapes.items()]
    body = "\n".join(['T.func_attr({"tirx.noalias": True})', *header, *lines]).replace("\n", "\n    ")
    return f"@T.prim_func(s_tir=True)\ndef main({params}):\n    {body}\n"


def block(axes: str, kinds: str, extents: Any, update: str, init: str = "") -> str:
    loops = ", ".join([f"{axis}_" for axis in axes])
    lines = [
        f"for {loops} in T.grid({', '.join(map(str, extents))}):",
        f'    with T.sblock("{update.split("[")[0]}"):',
        f'        {", ".join(axes)} = T.axis.remap("{kinds}", [{loops}])',
    ]
    if init:
        lines += ["        with T.init():", f"            {update.split(' = ')[0]} = T.float32({init})"]
    return "\n".join([*lines, f"        {update}"])


def matmul(rows: int, columns: int, depth: int, transposed: bool = False, symbolic: bool = False) -> Workload:
    m, n, k = "mnr" if symbolic else (rows, columns, depth)
    shapes = {"A": f"({m}, {k})", "B": f"({n}, {k})" if transposed else f"({k}, {n})", "C": f"({m}, {n})"}
    update = f"C[i, j] = C[i, j] + A[i, k] * B[{'j, k' if transposed else 'k, j'}]"
    return Workload(
        function(shapes, block("ijk", "SSR", (m, n, k), update, "0"), sizes="mnr" * symbolic),
        [(rows, depth), (columns, depth) if transposed else (depth, columns), (rows, columns)],
        lambda a, b: a @ (b.T if transposed else b),
    )


def scheduled_matmul(size: int) -> Workload:
    body = f"""for io in T.parallel({size // 32}):
    for jo in range({size // 32}):
        for ii in range(32):
            for ji in T.vectorized(32):
                C[io * 32 + ii, jo * 32 + ji] = T.float32(0)
        for ko, ii, ki in T.grid({size // 4}, 32, 4):
            for ji in T.vectorized(32):
                with T.sblock("update"):
                    i = T.axis.spatial({size}, io * 32 + ii)
                    j = T.axis.spatial({size}, jo * 32 + ji)
                    k = T.axis.reduce({size}, ko * 4 + ki)
                    C[i, j] = C[i, j] + A[i, k] * B[k, j]"""
    return Workload(function(dict.fromkeys("ABC", (size, size)), body), [(size, size)] * 3, np.matmul)


def convolution(channels: int, size: int) -> Workload:
    shapes = {"X": (1, channels, size, size), "W": (channels, channels, 3, 3), "Y": (1, channels, size, size)}
    padded = (1, channels, size + 2, size + 2)
    inside = f"1 <= y and y <= {size} and 1 <= x and x <= {size}"
    update = "Y[b, f, y, x] = Y[b, f, y, x] + P[b, c, y + r, x + s] * W[f, c, r, s]"
    text = function(
        shapes,
        f"P = T.sblock_alloc_buffer({padded})",
        block("bcyx", "SSSS", padded, f"P[b, c, y, x] = T.if_then_else({inside}, X[b, c, y - 1, x - 1], T.float32(0))"),
        block("bfyxcrs", "SSSSRRR", (*shapes["Y"], channels, 3, 3), update, "0"),
    )

    def reference(x: Any, w: Any) -> Any:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
        return np.tensordot(w, windows, ((1, 2, 3), (0, 3, 4)))[None]

    return Workload(text, list(shapes.values()), reference)


def softmax(rows: int, columns: int, symbolic: bool = False) -> Workload:
    m, n = extents = "mn" if symbolic else (rows, columns)
    text = function(
        dict.fromkeys("XY", f"({m}, {n})"),
        *[f"{name} = T.sblock_alloc_buffer(({m},))" for name in "MS"],
        f"E = T.sblock_alloc_buffer(({m}, {n}))",
        block("ik", "SR", extents, "M[i] = T.max(M[i], X[i, k])", "-3.4e38"),
        block("ij", "SS", extents, "E[i, j] = T.exp(X[i, j] - M[i])"),
        block("ik", "SR", extents, "S[i] = S[i] + E[i, k]", "0"),
        block("ij", "SS", extents, "Y[i, j] = E[i, j] / S[i]"),
        sizes="mn" * symbolic,
    )

    def reference(x: Any) -> Any:
        powers = np.exp(x - x.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    return Workload(text, [(rows, columns)] * 2, reference)


def total(size: int, axis: int) -> Workload:
    body = block("ik", "SR", (size, size), f"Y[i] = Y[i] + X[{'i, k' if axis else 'k, i'}]", "0")
    return Workload(function({"X": (size, size), "Y": (size,)}, body), [(size, size), (size,)], lambda x: x.sum(axis))


def pointwise(shape: tuple[int, int], formula: str, reference: Callable[..., Any]) -> Workload:
    body = block("ij", "SS", shape, "Y[i, j] = " + formula.replace("@", "X[i, j]"))
    return Workload(function(dict.fromkeys("XY", shape), body), [shape] * 2, reference)


WORKLOADS = {
    "matmul 512": matmul(512, 512, 512),
    "matmul 48": matmul(48, 48, 48),
    "matmul, symbolic 300x500x200": matmul(300, 500, 200, symbolic=True),
    "matmul, transposed 128x768x768": matmul(128, 768, 768, transposed=True),
    "matrix by vector 1024": matmul(1, 1024, 1024, transposed=True),
    "convolution 64x56x56": convolution(64, 56),
    "convolution 8x14x14": convolution(8, 14),
    "softmax 512x1024": softmax(512, 1024),
    "softmax, symbolic 40x100": softmax(40, 100, symbolic=True),
    "row sums 1024": total(1024, 1),
    "column sums 1024": total(1024, 0),
    "gelu 1024x1024": pointwise(
        (1024, 1024),
        "0.5 * @ * (1.0 + T.tanh(0.79788456 * (@ + 0.044715 * @ * @ * @)))",
        lambda x: 0.5 * x * (1 + np.tanh(0.79788456 * (x + 0.044715 * x * x * x))),
    ),
    "softplus 64x100": pointwise((64, 100), "T.log(1.0 + T.exp(@))", lambda x: np.log(1 + np.exp(x))),
    "scale 1024x1024": pointwise((1024, 1024), "@ * 2.0", lambda x: x * 2),
    "scale 4x4": pointwise((4, 4), "@ * 2.0", lambda x: x * 2),
}
HAND_SCHEDULED = {"matmul 512, scheduled by hand": scheduled_matmul(512)}


def best_time(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    repeats = max(1, int(0.003 / (time.perf_counter() - start)))
    times, deadline = list[float](), time.perf_counter() + 0.2
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        times.append((time.perf_counter() - start) / repeats)
    return min(times)


def inputs(workload: Workload) -> list[Any]:
    """Arrays aligned as TVM's are, so that all three sides read the same memory layout."""
    generator, arrays = np.random.default_rng(0), []
    for shape in workload.shapes:
        memory = generator.uniform(-1, 1, np.prod(shape) + 16).astype("float32")
        arrays.append(memory[-memory.ctypes.data % 64 // 4 :][: np.prod(shape)].reshape(shape))
    return arrays


def measure(workload: Workload, parse: Any, build: Any, wrap: Any) -> dict[str, float]:
    arrays, firsts = inputs(workload), []
    arguments = [wrap(array) for array in arrays]
    for _ in range(3):
        parsed = parse(workload.text)
        start = time.perf_counter()
        kernel = build(parsed)
        kernel(*arguments)
        firsts.append(time.perf_counter() - start)
    np.testing.assert_allclose(np.from_dlpack(arguments[-1]), workload.numpy(*arrays[:-1]), rtol=1e-3, atol=1e-3)
    return {"first": min(firsts), "run": best_time(lambda: kernel(*arguments))}


def measure_tvm(workload: Workload) -> dict[str, float]:
    import tvm

    return measure(
        workload, tvm.script.from_source, lambda f: tvm.compile(f, target="llvm")["main"], tvm.runtime.tensor
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tvm", metavar="PYTHON", default=sys.executable if importlib.util.find_spec("tvm") else None)
    parser.add_argument("--only", default="", help="run the workloads whose names hold this text")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    chosen = {name: each for name, each in (WORKLOADS | HAND_SCHEDULED).items() if options.only in name}
    if options.child:
        return print(json.dumps({name: measure_tvm(workload) for name, workload in chosen.items()}))
    import tvmscript

    command = [options.tvm, __file__, "--child", "--only", options.only]
    theirs = json.loads(subprocess.check_output(command)) if options.tvm else {}
    ours = {name: measure(each, tvmscript.parse, tvmscript.compile, lambda x: x) for name, each in chosen.items()}
    print(f"{'':32}{'run, us':>10}{'NumPy':>10}{'TVM':>11}{'ratio':>8}{'first, ms':>12}{'TVM':>8}{'ratio':>7}")
    for name, workload in chosen.items():
        arrays, here = inputs(workload)[:-1], ours[name]
        numpy = best_time(lambda: workload.numpy(*arrays))  # noqa: B023
        there = theirs.get(name, dict.fromkeys(here, float("nan")))
        print(
            f"{name:32}{here['run'] * 1e6:10.2f}{numpy * 1e6:10.2f}{there['run'] * 1e6:11.2f}"
            f"{there['run'] / here['run']:8.1f}{here['first'] * 1e3:12.1f}{there['first'] * 1e3:8.1f}"
            f"{there['first'] / here['first']:7.1f}"
        )
    for key in ("run", "first") if theirs.keys() & WORKLOADS.keys() else ():
        ratios = [theirs[name][key] / ours[name][key] for name in chosen if name in WORKLOADS]
        print(f"{key}, unscheduled: {geometric_mean(ratios):.1f}x TVM by geometric mean, {min(ratios):.1f}x at least")


if __name__ == "__main__":
    main()
