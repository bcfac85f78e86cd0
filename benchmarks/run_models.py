"""Relax models for `run.py`: each is a script, and the same computation in NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Workload(NamedTuple):
    """`in_numpy` takes the script's arguments. `sizes` gives values to its symbolic sizes."""

    text: str
    in_numpy: Callable[..., Any] | None = None
    sizes: dict[str, int] | None = None


def _script(params: dict[str, tuple[int, ...]], *lines: str) -> str:
    signature = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in params.items())
    body = "".join(f"            {line}\n" for line in (*lines, "R.output(y)"))
    header = f"@I.ir_module\nclass Module:\n    @R.function\n    def main({signature}):\n"
    return f"{header}        with R.dataflow():\n{body}        return y\n"


def _softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _max_pool(x: Any) -> Any:
    return np.maximum.reduce([x[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)])


def mlp(batch: int, width: int) -> Workload:
    def in_numpy(x: Any, w1: Any, b1: Any, w2: Any, b2: Any, w3: Any) -> Any:
        return np.maximum(np.maximum(x @ w1.T + b1, 0) @ w2.T + b2, 0) @ w3.T

    square = (width, width)
    text = _script(
        {"x": (batch, width), "w1": square, "b1": (width,), "w2": square, "b2": (width,), "w3": (10, width)},
        "h1 = R.nn.relu(R.matmul(x, R.permute_dims(w1)) + b1)",
        "h2 = R.nn.relu(R.matmul(h1, R.permute_dims(w2)) + b2)",
        "y = R.matmul(h2, R.permute_dims(w3))",
    )
    return Workload(text, in_numpy)


def cnn(batch: int, side: int, channels: int) -> Workload:
    def layer(x: Any, w: Any) -> Any:
        windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))
        return _max_pool(np.maximum(np.einsum("nchwij,ocij->nohw", windows, w, optimize=True), 0))

    def pooled(source: str, weight: str) -> str:
        return f"R.nn.max_pool2d(R.nn.relu(R.nn.conv2d({source}, {weight}, padding=1)), pool_size=2, strides=2)"

    text = _script(
        {
            "x": (batch, 3, side, side),
            "w1": (channels, 3, 3, 3),
            "w2": (2 * channels, channels, 3, 3),
            "w3": (2 * channels, 10),
        },
        f"h1 = {pooled('x', 'w1')}",
        f"h2 = {pooled('h1', 'w2')}",
        "y = R.matmul(R.mean(h2, axis=[2, 3]), w3)",
    )
    return Workload(text, lambda x, w1, w2, w3: layer(layer(x, w1), w2).mean((2, 3)) @ w3)


def attention(heads: int, length: int, depth: int) -> Workload:
    text = _script(
        dict.fromkeys("qkv", (heads, length, depth)),
        f"scores = R.matmul(q, R.permute_dims(k, [0, 2, 1])) * R.const({depth**-0.5})",
        "y = R.matmul(R.nn.softmax(scores), v)",
    )
    return Workload(text, lambda q, k, v: _softmax(q @ k.mT * depth**-0.5) @ v)


def gated_norm(rows: int, width: int) -> Workload:
    def in_numpy(x: Any, gate: Any, scale: Any) -> Any:
        h = x + x * gate / (1 + np.exp(-gate))
        return h / np.sqrt((h * h).mean(-1, keepdims=True) + 1e-5) * scale

    text = _script(
        {"x": (rows, width), "gate": (rows, width), "scale": (width,)},
        "y = R.nn.rms_norm(x + x * R.nn.silu(gate), scale, axes=[-1])",
    )
    return Workload(text, in_numpy)


def max_pool(channels: int, side: int) -> Workload:
    text = _script({"x": (1, channels, side, side)}, "y = R.nn.max_pool2d(x, pool_size=2, strides=2)")
    return Workload(text, _max_pool)


def channels_last(channels: int, side: int) -> Workload:
    text = _script({"x": (1, channels, side, side)}, "y = R.permute_dims(x, [0, 2, 3, 1])")
    return Workload(text, lambda x: x.transpose(0, 2, 3, 1).copy())


MODELS = {
    "MLP, 1 x 64": mlp(1, 64),
    "MLP, 64 x 1024": mlp(64, 1024),
    "CNN, 1 x 16 x 16": cnn(1, 16, 8),
    "CNN, 4 x 64 x 64": cnn(4, 64, 32),
    "attention, 8 x 256 x 64": attention(8, 256, 64),
    "gated norm, 512 x 1024": gated_norm(512, 1024),
    "max pool, 256 x 14 x 14": max_pool(256, 14),
    "channels last, 3 x 128 x 128": channels_last(3, 128),
}
