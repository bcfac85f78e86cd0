"""Whether a kernel gives every element of an output a value. Other outputs start as zeros, so runs repeat."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir


def fills(kernel: ir.PrimFunc, position: int) -> bool:
    """Whether the first statement to mention a parameter writes all of it before reading any."""
    buffer = kernel.params[position] if position < len(kernel.params) else None
    root = kernel.body[0] if len(kernel.body) == 1 else None
    if not isinstance(buffer, ir.Buffer) or buffer.strides or not isinstance(root, ir.Block):
        return False
    if root.axes or root.predicate or root.match_buffers:
        return False
    for statement in root.body:
        items = list(ir.walk(statement))
        if any(isinstance(item, ir.Return) or getattr(item, "op", "") == "ret" for item in items):
            return False
        if buffer in items:
            return _writes_all(statement, buffer)
    return False


def _writes_all(statement: Any, buffer: ir.Buffer) -> bool:
    extents = {}
    while isinstance(statement, ir.For) and len(statement.body) == 1:
        if statement.step or not (isinstance(statement.min, ir.IntImm) and statement.min.value == 0):
            return False
        extents[statement.var], statement = statement.extent, statement.body[0]
    if not isinstance(statement, ir.Block) or statement.predicate or statement.match_buffers:
        return False
    store, *others = statement.init or statement.body or (None,)
    if others or not isinstance(store, ir.BufferStore) or store.buffer is not buffer or buffer in ir.walk(store.value):
        return False
    loops: dict[Any, Any] = {axis.var: axis.value for axis in statement.axes}
    spanned = [extents.pop(loops.get(index), None) for index in store.indices]  # type: ignore[arg-type]
    others_run = all(isinstance(extent, ir.IntImm) and extent.value > 0 for extent in extents.values())
    return others_run and all(map(ir.same, spanned, buffer.shape))
