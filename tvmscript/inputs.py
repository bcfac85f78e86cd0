"""Seeded arguments for a function, and the outputs of running it on them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend import compile
from tvmscript.backend.kernels import size_of
from tvmscript.nodes.tensors import numpy_dtype

DEFAULT_SIZE = 4


def make_inputs(
    function: ir.PrimFunc | ir.Function, sizes: Mapping[str, int], seed: int = 0
) -> tuple[list[Any], dict[str, int]]:
    """An argument for each parameter, and the symbolic sizes that were used."""
    random = np.random.default_rng(seed)
    types: list[Any] = [param if isinstance(param, ir.Buffer) else param.ty for param in function.params]
    chosen = {size: sizes.get(size.name, DEFAULT_SIZE) for size in ir.variables_in([ty.shape for ty in types])}
    arrays = [
        random.uniform(-1, 1, [size_of(size, chosen) for size in ty.shape]).astype(numpy_dtype(ty.dtype))
        for ty in types
    ]
    return arrays, {size.name: value for size, value in chosen.items()}


def run(script: ir.Node, name: str, arguments: list[Any]) -> dict[str, Any]:
    """The outputs by name: the buffers of a PrimFunc, or the result of a Relax function."""
    function = script[name] if isinstance(script, ir.IRModule) else script
    result = (compile(script)[name] if isinstance(script, ir.IRModule) else compile(script))(*arguments)
    if isinstance(function, ir.PrimFunc):
        return {param.name: argument for param, argument in zip(function.params, arguments)}
    return (
        {f"result{index}": item for index, item in enumerate(result)}
        if isinstance(result, tuple)
        else {"result": result}
    )
