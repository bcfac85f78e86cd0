"""The passes that turn a PrimFunc into what code is generated from: no blocks, no GPU threads, scheduled loops."""

from __future__ import annotations

from tvmscript import nodes as ir
from tvmscript.backend.passes.blocks import lower_blocks
from tvmscript.backend.passes.filling import mark_filled
from tvmscript.backend.passes.loops import schedule_loops
from tvmscript.backend.passes.syntax import statements_in
from tvmscript.backend.passes.threads import lower_threads
from tvmscript.limits import deep_work

FINALIZED = "tvmscript.finalized"


def finalize(module: ir.IRModule) -> ir.IRModule:
    """The last stage of the pipeline. It leaves Relax functions alone, and changes nothing a second time."""
    functions = {
        name: finalize_function(function) if isinstance(function, ir.PrimFunc) else function
        for name, function in module.functions.items()
    }
    return module.replace(functions=functions)


def is_finalized(function: ir.PrimFunc) -> bool:
    return FINALIZED in (function.attrs or {})


def finalize_function(function: ir.PrimFunc, optimize: bool = True) -> ir.PrimFunc:
    with deep_work:
        statements = statements_in(function.body)
        if is_finalized(function):
            return lower_blocks(function) if any(isinstance(item, ir.Block) for item in statements) else function
        function = lower_blocks(function)
        if any(getattr(item, "thread", None) or isinstance(item, ir.Evaluate | ir.ScopeIds) for item in statements):
            function = lower_threads(function)
        function = function.replace(body=mark_filled(function.body))
        return schedule_loops(function, optimize).replace(attrs={**(function.attrs or {}), FINALIZED: True})
