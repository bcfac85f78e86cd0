"""Writing out short loops, such as those over a window, whose counting costs as much as their work."""

from __future__ import annotations

from math import inf
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import is_constant

# LLVM's time goes by the code that it is given.
_MOST_NODES = 200
_STORE_NODES = 9


def unrolled(body: ir.Body) -> ir.Body:
    """`body` with its small nests of stores written out."""
    result: list[ir.Stmt] = []
    for item in body:
        if isinstance(item, ir.For) and isinstance(item.extent, ir.IntImm) and _size(item) <= _MOST_NODES:
            for count in range(item.extent.value):
                result += unrolled(ir.substitute(item.body, {item.var: ir.IntImm(count, item.var.ty)}))
        else:
            result.append(item)
    return tuple(result)


def _size(item: Any) -> float:
    """The nodes that a statement has when written out."""
    if isinstance(item, ir.BufferStore):
        return sum([1 for _ in ir.walk(item.value, lambda part: not isinstance(part, ir.BufferLoad))]) + _STORE_NODES
    if isinstance(item, ir.For) and is_constant(item.min, 0) and isinstance(item.extent, ir.IntImm) and not item.step:
        return max(item.extent.value, 1) * max(sum(map(_size, item.body)), 1)
    return inf
