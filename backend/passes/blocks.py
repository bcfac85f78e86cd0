"""Replacing blocks by the plain statements that they stand for."""

from __future__ import annotations

from functools import reduce
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.passes.syntax import is_jump, reads_memory, statements_in
from tvmscript.errors import ScriptError
from tvmscript.nodes.arithmetic import binary, cast, is_constant

REDUCTION = "tvmscript.reduction"
"""Marks a loop over a block's reduce axes, whose terms may therefore be combined in any order."""

WINDOW_INDEX = "tirx.window_index"
"""`(index, extent, name)`: an index of a matched buffer, which is checked against that buffer's own extent."""


def lower_blocks(function: ir.PrimFunc) -> ir.PrimFunc:
    return function.replace(body=_Lowering(function).body(function.body))


def is_reduction(loop: ir.For) -> bool:
    return REDUCTION in (loop.annotations or {})


class _Lowering:
    """One walk from the root, which carries what each axis and matched buffer stands for."""

    def __init__(self, function: ir.PrimFunc) -> None:
        self.has_jumps = any(map(is_jump, statements_in(function.body)))
        self.params = function.params
        self.sizes = {*ir.variables_in(function.params)}
        self.replacements: dict[Any, Any] = {}
        self.windows: dict[ir.Buffer, tuple[ir.Buffer, tuple[ir.Range, ...]]] = {}
        self.reducing: set[ir.Var] = set()

    def body(self, statements: ir.Body) -> ir.Body:
        return tuple([lowered for statement in statements for lowered in self.statement(statement)])

    def statement(self, statement: Any) -> ir.Body:
        if statement.__class__ is ir.Block:
            return self.block(statement)
        if statement.__class__ is ir.For:
            return self.loop(statement)
        if statement.__class__ is ir.BufferStore:
            buffer, indices = self.access(statement.buffer, statement.indices)
            return (ir.BufferStore(buffer, indices, self.value(statement.value), statement.span),)
        if statement.__class__ is ir.AttrStmt and statement.key == "realize_scope":
            return self.realized(statement)
        if statement.__class__ in (ir.AllocBuffer, ir.DeclBuffer):
            self.declare(statement.buffer)
        changes = {
            name: (self.body if name.endswith("body") else self.value)(getattr(statement, name))
            for name in statement.child_fields
        }
        return (statement.replace(**changes),)

    def realized(self, statement: ir.AttrStmt) -> ir.Body:
        """`T.realize` of the older releases, which gives memory to a buffer that is not a parameter."""
        buffers = [item for item in ir.walk(statement.subject) if isinstance(item, ir.Buffer)][:1]
        new = [ir.AllocBuffer(self.declare(each), None, statement.span) for each in buffers if each not in self.params]
        return (*new, *self.body(statement.body))

    def value(self, item: Any) -> Any:
        cls = item.__class__
        if cls is ir.Var or cls is ir.Buffer:
            return self.replacements.get(item, item)
        if cls is tuple:
            return tuple([self.value(part) for part in item])
        if cls is ir.BufferLoad:
            return ir.BufferLoad(*self.access(item.buffer, item.indices))
        if cls is ir.BufferData and item.buffer in self.windows:
            return self.value(ir.BufferData(self.windows[item.buffer][0]))
        if isinstance(item, ir.Binary):
            return cls(self.value(item.a), self.value(item.b))
        if not isinstance(item, ir.Node) or not item.child_fields or isinstance(item, ir.Type):
            return item
        return item.replace(**{name: self.value(getattr(item, name)) for name in item.child_fields})

    def access(self, buffer: ir.Buffer, indices: tuple[ir.Expr, ...]) -> tuple[ir.Buffer, tuple[ir.Expr, ...]]:
        indices = self.value(indices)
        while buffer in self.windows:
            name = ir.StringImm(buffer.name)
            inside = [
                ir.PrimCall(WINDOW_INDEX, (index, extent, name), index.ty, {"ret_ty": index.ty.dtype})
                for index, extent in zip(indices, self.value(buffer.shape))
            ]
            buffer, ranges = self.windows[buffer]
            dropped = len(ranges) - len(inside)
            starts = [part.min for part in ranges]
            indices = (*starts[:dropped], *[binary(ir.Add, start, i) for start, i in zip(starts[dropped:], inside)])
        return self.replacements.get(buffer, buffer), indices

    def declare(self, buffer: ir.Buffer) -> ir.Buffer:
        geometry = {name: getattr(buffer, name) for name in ("shape", "strides", "elem_offset")}
        if any(var in self.replacements for var in ir.variables_in(geometry)):
            self.replacements[buffer] = buffer.replace(**{name: self.value(old) for name, old in geometry.items()})
        return self.replacements.get(buffer, buffer)  # type: ignore[no-any-return]

    def loop(self, loop: ir.For) -> ir.Body:
        block = _reduction_under(loop, self.sizes)
        init: ir.Body = ()
        if block:
            # Before its loops, the init needs no test, and also runs for a reduction over nothing.
            spatial = tuple([axis for axis in block.axes if axis.kind != "reduce"])
            init = self.block(block.replace(axes=spatial, init=None, body=block.init))
            loop = _without_init(loop)
        start, extent, step = self.value((loop.min, loop.extent, loop.step))
        if is_constant(extent, 1) and isinstance(start, ir.IntImm) and not (loop.thread or step or self.has_jumps):
            self.replacements[loop.var] = cast(start, loop.var.ty)
            return (*init, *self.body(loop.body))
        self.replacements.pop(loop.var, None)
        body = self.body(loop.body)
        annotations = {key: value for key, value in (loop.annotations or {}).items() if key.startswith("tvmscript.")}
        annotations.update({REDUCTION: True} if loop.var in self.reducing else {})
        return (
            *init,
            ir.For(loop.var, start, extent, body, loop.kind, loop.thread, annotations or None, step, loop.span),
        )

    def fixed(self, var: ir.Var, value: ir.Expr, block: ir.Block, header: list[ir.Stmt]) -> ir.Expr:
        """`value` as it is on entering the block: what it reads may be written inside."""
        if value.__class__ is ir.Var or not reads_memory(value):
            return value
        header.append(ir.Bind(copy := ir.Var(var.name, value.ty), value, block.span))
        return copy

    def block(self, block: ir.Block) -> ir.Body:
        header: list[ir.Stmt] = []
        first: list[ir.Expr] = []
        for axis in block.axes:
            value = self.fixed(axis.var, cast(self.value(axis.value), axis.var.ty), block, header)
            self.replacements[axis.var] = value
            if axis.kind == "reduce":
                self.reducing.update(ir.variables_in(value))
                first.append(binary(ir.EQ, value, self.value(axis.domain.min)))
        header += [ir.AllocBuffer(self.declare(buffer), None, block.span) for buffer in block.alloc_buffers]
        for match in block.match_buffers:
            self.match(match, block, header)
        if block.init:
            init = self.body(block.init)
            header += (ir.IfThenElse(reduce(ir.And, first), init, (), block.span),) if first else init
        body = (*header, *self.body(block.body))
        return body if block.predicate is None else (ir.IfThenElse(self.value(block.predicate), body, (), block.span),)

    def match(self, match: ir.MatchBuffer, block: ir.Block, header: list[ir.Stmt]) -> None:
        window, source = match.buffer, match.source.buffer
        dropped = len(match.source.ranges) - len(window.shape)
        if dropped < 0 or window.element is not source.element:
            raise ScriptError.at(
                match.span, f"`{window.name}` does not have the rank and dtype to match `{source.name}`"
            )
        ranges = tuple(
            [
                ir.Range(self.fixed(ir.Var("start"), self.value(part.min), block, header), self.value(part.extent))
                for part in match.source.ranges
            ]
        )
        self.windows[window] = source, ranges
        strides = self.value(source.strides or _compact_strides(source.shape))
        offset = self.value(source.elem_offset) or ir.IntImm(0, source.index_type)
        for part, stride in zip(ranges, strides):
            offset = binary(ir.Add, offset, binary(ir.Mul, part.min, stride))
        given = [*zip(window.shape, [part.extent for part in ranges[dropped:]])]
        given += [*zip(window.strides, strides[dropped:]), (window.elem_offset, offset)]  # type: ignore[list-item]
        for var, value in given:
            if isinstance(var, ir.Var) and var not in ir.variables_in(value):
                self.replacements[var] = cast(value, var.ty)


def _compact_strides(shape: tuple[ir.Expr, ...]) -> tuple[ir.Expr, ...]:
    strides: list[ir.Expr] = [ir.IntImm(1, ir.INT64)]
    for size in shape[:0:-1]:
        strides.insert(0, binary(ir.Mul, strides[0], size))
    return tuple(strides)


def _reduction_under(loop: Any, sizes: set[Any]) -> ir.Block | None:
    """The block with an init, if this loop and those inside it are exactly its reduce axes, over fixed `sizes`."""
    counters: list[ir.Var] = []
    while loop.__class__ is ir.For and len(loop.body) == 1 and is_constant(loop.min, 0) and len(counters) < 16:
        if not sizes.issuperset([item for item in ir.walk(loop.extent) if isinstance(item, ir.Variable)]):
            return None
        counters.append(loop.var)
        loop = loop.body[0]
    if loop.__class__ is not ir.Block or not loop.init or loop.predicate or loop.alloc_buffers or loop.match_buffers:
        return None
    reducing = [axis for axis in loop.axes if axis.kind == "reduce"]
    if {axis.value for axis in reducing} != {*counters} or not all(is_constant(a.domain.min, 0) for a in reducing):
        return None
    used = ir.variables_in((loop.init, [axis.value for axis in loop.axes if axis.kind != "reduce"]))
    return loop if {*counters, *[axis.var for axis in reducing]}.isdisjoint(used) else None


def _without_init(nest: Any) -> Any:
    return nest.replace(init=None) if nest.__class__ is ir.Block else nest.replace(body=(_without_init(nest.body[0]),))
