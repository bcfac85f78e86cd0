"""PrimFuncs for `run.py`: each is a script whose last argument is its result, and the same computation in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from run_models import Workload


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
        lambda a, b, _: a @ (b.T if transposed else b),
        {"m": rows, "n": columns, "r": depth} if symbolic else None,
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
    return Workload(function(dict.fromkeys("ABC", (size, size)), body), lambda a, b, _: a @ b)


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

    def reference(x: Any, w: Any, _: Any) -> Any:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
        return np.tensordot(w, windows, ((1, 2, 3), (0, 3, 4)))[None]

    return Workload(text, reference)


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

    def reference(x: Any, _: Any) -> Any:
        powers = np.exp(x - x.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    return Workload(text, reference, {"m": rows, "n": columns} if symbolic else None)


def total(size: int, axis: int) -> Workload:
    body = block("ik", "SR", (size, size), f"Y[i] = Y[i] + X[{'i, k' if axis else 'k, i'}]", "0")
    return Workload(function({"X": (size, size), "Y": (size,)}, body), lambda x, _: x.sum(axis))


def pointwise(shape: tuple[int, int], formula: str, reference: Callable[..., Any]) -> Workload:
    body = block("ij", "SS", shape, "Y[i, j] = " + formula.replace("@", "X[i, j]"))
    return Workload(function(dict.fromkeys("XY", shape), body), lambda x, _: reference(x))


def strided_copy(shape: tuple[int, int], step: int) -> Workload:
    result = shape[0], shape[1] // step
    body = block("ij", "SS", result, f"Y[i, j] = X[i, j * {step}]")
    return Workload(function({"X": shape, "Y": result}, body), lambda x, _: x[:, ::step].copy())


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
    "every fifth column 256x1000": strided_copy((256, 1000), 5),
    "scale 1024x1024": pointwise((1024, 1024), "@ * 2.0", lambda x: x * 2),
    "scale 4x4": pointwise((4, 4), "@ * 2.0", lambda x: x * 2),
}
HAND_SCHEDULED = {"matmul 512, scheduled by hand": scheduled_matmul(512)}
