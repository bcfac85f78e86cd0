"""Well-formedness: what is provably wrong with IR that could be built."""

from __future__ import annotations

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic
from tvmscript.ops.intrinsics import Result, intrinsic_named

__all__ = ["has_effects", "verify", "warnings"]


def has_effects(function: ir.PrimFunc) -> bool:
    """Whether a kernel does more than compute its result."""
    return any(
        isinstance(item, ir.Assert)
        or (isinstance(item, ir.BufferStore) and item.buffer in function.params)
        or (
            isinstance(item, ir.PrimCall) and intrinsic_named(str(item.op)).result not in (Result.FLOAT, Result.OPERAND)
        )
        for item in ir.walk(function.body)
    )


def verify(script: ir.Node) -> list[Diagnostic]:
    """The errors that make TVM refuse a script."""
    functions = script.functions.values() if isinstance(script, ir.IRModule) else [script]
    return [problem for function in functions if isinstance(function, ir.Function) for problem in _escapes(function)]


def _escapes(function: ir.Function) -> list[Diagnostic]:
    problems = []
    uses = [
        (binding.value, binding.span)
        for block in function.body.blocks
        if type(block) is ir.BindingBlock
        for binding in block.bindings
    ]
    for value, span in [*uses, (function.body.result, function.body.span)]:
        for var in ir.walk(value, lambda item: isinstance(item, ir.Call | ir.Tuple | ir.TupleGetItem)):
            if isinstance(var, ir.DataflowVar):
                problems.append(
                    Diagnostic(
                        f"`{var.name}` is used outside its dataflow block", span, f"add it to R.output({var.name})"
                    )
                )
    return problems


def warnings(script: ir.Node) -> list[Diagnostic]:
    """What TVM accepts although it is provably wrong."""
    return []
