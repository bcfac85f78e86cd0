"""Finding the buffers that are written in full before they are read. All others start as zeros."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.passes.blocks import lower_blocks
from tvmscript.nodes.arithmetic import TRUE, is_constant

FILLED = "tvmscript.filled"
_TALLEST_NEST = 16


def mark_filled(body: ir.Body) -> ir.Body:
    """`body` with its own allocations marked where the first statement to mention one fills it."""
    waiting = {item.buffer: position for position, item in enumerate(body) if isinstance(item, ir.AllocBuffer)}
    result: list[Any] = list(body)
    for statement in body:
        if waiting and not isinstance(statement, ir.AllocBuffer):
            for buffer in waiting.keys() & {*ir.walk(statement)}:
                position = waiting.pop(buffer)
                if _fills(statement, buffer, {}):
                    result[position] = result[position].replace(annotations={FILLED: TRUE})
    return tuple(result)


def fills_parameter(function: ir.PrimFunc, position: int) -> bool:
    """Whether the first statement to mention a parameter fills it, with no way to return before it has."""
    buffer = function.params[position] if position < len(function.params) else None
    if not isinstance(buffer, ir.Buffer):
        return False
    for statement in lower_blocks(function).body:
        items = list(ir.walk(statement))
        if any(isinstance(item, ir.Return) for item in items):
            return False
        if buffer in items:
            return _fills(statement, buffer, {})
    return False


def _fills(statement: Any, buffer: ir.Buffer, extents: dict[ir.Var, ir.Expr]) -> bool:
    if isinstance(statement, ir.For):
        if not is_constant(statement.min, 0) or statement.step or len(extents) > _TALLEST_NEST:
            return False
        first, *rest = statement.body or (None,)
        if not _fills(first, buffer, {**extents, statement.var: statement.extent}):
            return False
        # What follows may build on the element just written, but must neither read ahead nor end the loop.
        written = next(item for item in ir.walk(first) if isinstance(item, ir.BufferStore) and item.buffer is buffer)
        return all(_keeps_to(item, written) for item in ir.walk(rest))
    if not isinstance(statement, ir.BufferStore) or statement.buffer is not buffer or buffer.strides:
        return False
    # A signed index that wraps fails its check, but an unsigned one would start again.
    counters = [it.value if isinstance(it, ir.Cast) and it.ty.kind == "int" else it for it in statement.indices]
    spanned = [(counter, size) for counter, size in zip(counters, buffer.shape) if not is_constant(size, 1)]
    if len(spanned) != len(extents) or {counter for counter, _ in spanned} != {*extents}:
        return False
    return buffer not in ir.walk(statement.value) and all(_same_size(extents[c], size) for c, size in spanned)  # type: ignore[index]


def _same_size(a: ir.Expr, b: ir.Expr) -> bool:
    return ir.same(a, b) or (isinstance(a, ir.IntImm) and is_constant(b, a.value))


def _keeps_to(item: Any, written: ir.BufferStore) -> bool:
    if isinstance(item, ir.BufferLoad) and item.buffer is written.buffer:
        return ir.same(item.indices, written.indices)
    return not isinstance(item, ir.Evaluate | ir.DeclBuffer)
