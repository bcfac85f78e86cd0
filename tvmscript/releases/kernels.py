"""Up to TVM 0.25 a kernel could take scalars after its outputs. The IR has them before, as they are passed today."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tvmscript import nodes as ir


def trailing_scalars(functions: Mapping[str, Any]) -> dict[str, tuple[int, int] | None]:
    """For each kernel that is called with `tir_vars`: how many inputs and scalars, or None if its calls disagree."""
    splits: dict[str, set[tuple[int, int] | None]] = {}
    graphs = [function.body for function in functions.values() if isinstance(function, ir.Function)]
    for call in ir.walk(graphs, lambda item: not isinstance(item, ir.Type | ir.Var)):
        if isinstance(call, ir.Call) and call.args and isinstance(kernel := call.args[0], ir.GlobalVar):
            args = call.args[-1]
            split = (len(args.fields) - args.tir_vars, args.tir_vars) if isinstance(args, ir.Tuple) else None
            splits.setdefault(kernel.name, set()).add(split if split and split[1] else None)
    return {
        name: found.pop() if len(found) == 1 else None
        for name, found in splits.items()
        if any(found) and isinstance(functions.get(name), ir.PrimFunc)
    }
