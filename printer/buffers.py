"""Rules for buffers: their declarations, accesses, regions and layouts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes import layouts
from tvmscript.nodes.arithmetic import is_constant
from tvmscript.nodes.buffers import DEFAULT_ALIGNMENT, MEMORY_AXIS
from tvmscript.nodes.indexing import lanes_expr
from tvmscript.printer import docs as D
from tvmscript.printer.docs import LiteralDoc
from tvmscript.printer.docsifier import IRDocsifier, rule
from tvmscript.printer.expressions import declaration, stop_of
from tvmscript.printer.free_variables import declare_free, function_frame


def is_scalar(buffer: ir.Buffer) -> bool:
    return buffer.layout is not None and layouts.is_scalar(buffer)


def _name(d: IRDocsifier, buffer: ir.Buffer) -> D.ExprDoc:
    return d.variables.get(buffer) or _declare(d, buffer)


def _declare(d: IRDocsifier, buffer: ir.Buffer) -> D.ExprDoc:
    if buffer not in d.deferred:
        return declare_free(d, buffer, lambda: buffer_call(d, "Buffer", buffer))
    name = d.define(buffer)
    d.frames[-1].statements.append(D.AssignDoc(name, buffer_call(d, "Buffer", buffer, data=d.deferred.pop(buffer))))
    return name


@rule(ir.Buffer)
def _buffer(d: IRDocsifier, buffer: ir.Buffer) -> D.Doc:
    doc = _name(d, buffer)
    return doc.attr("source") if buffer in d.scalars else doc


def element(
    d: IRDocsifier, buffer: ir.Buffer, indices: Sequence[ir.Expr], is_store: bool = False, is_sliced: bool = False
) -> D.ExprDoc:
    """An access. In a store, or if `is_sliced`, a vector of evenly spaced indices is written as a slice."""
    if (
        (buffer in d.scalars or (is_store and is_scalar(buffer) and not d.tvm.one_language))
        and is_constant(indices[0], 0)
        and indices[0].ty is ir.INT32
    ):
        return d.placed(_name(d, buffer), buffer)  # type: ignore[no-any-return]
    name, last = d.doc(buffer), indices[-1] if indices else None
    if not (isinstance(last, ir.Ramp) and (is_store or is_sliced) and (end := _end_of_slice(last)) is not None):
        return D.IndexDoc(name, d.docs(indices))
    outer, start, stop = d.docs(indices[:-1]), d.doc(last.base, last), d.doc(end)
    step = None if is_constant(last.stride, 1) else d.doc(last.stride, last)
    return D.IndexDoc(name, [*outer, d.placed(D.SliceDoc(start, stop, step), last)])


def _end_of_slice(ramp: ir.Ramp) -> ir.Expr | None:
    """None where the number of lanes could not be read back from it: behind a cast, or after an overflow."""
    base, stride = ramp.base, ramp.stride
    if not (isinstance(stride, ir.IntImm) and stride.value) or (ramp.scalable and base.ty is not ir.INT32):
        return None
    end: ir.Expr = base + lanes_expr(ramp.lanes, ramp.scalable) * stride
    if isinstance(base, ir.IntImm) and isinstance(end, ir.IntImm):
        return end if end.value == base.value + ramp.lanes * stride.value else None
    return end


rule(ir.BufferLoad)(lambda d, load: element(d, load.buffer, load.indices))
rule(ir.BufferData)(lambda d, data: d.doc(data.buffer).attr("data"))


@rule(ir.BufferRegion)
def _region(d: IRDocsifier, region: ir.BufferRegion) -> D.Doc:
    name, items = d.doc(region.buffer), []
    for span in region.ranges:
        doc = d.doc(span.min, span)
        if not is_constant(span.extent, 1):
            doc = D.SliceDoc(doc, d.doc(stop_of(span), span))
        items.append(d.placed(doc, span))
    return D.IndexDoc(name, items)


class _Declarer:
    """Prints the parts of a buffer. A new variable there is declared beside it, unless the buffer can stand for it."""

    def __init__(self, d: IRDocsifier, buffer: ir.Buffer) -> None:
        self.d = d
        self.buffer = buffer
        # A free buffer has just been defined in the frame around all its uses.
        self.frame = next((frame for frame in d.frames if frame.variables[-1:] == [buffer]), d.frames[-1])
        self.declared: list[tuple[D.ExprDoc, D.ExprDoc]] = []

    def is_new(self, part: Any) -> bool:
        return part.__class__ is ir.Var and part not in self.d.variables

    def doc(self, part: Any) -> D.ExprDoc:
        if self.is_new(part):
            self.declared.append((self.d.define(part, self.frame), declaration(self.d, part)))
        return self.d.doc(part, self.buffer)  # type: ignore[no-any-return]

    def stands_for(self, part: Any, ty: ir.PrimType, attribute: str, index: int | None = None) -> bool:
        if not self.is_new(part) or part.ty is not ty or Counter(ir.walk(self.buffer))[part] != 1:
            return False
        doc = _name(self.d, self.buffer).attr(attribute)
        self.d.define_as(part, doc if index is None else D.IndexDoc(doc, [LiteralDoc(index)]), self.frame)
        return True

    def finish(self) -> None:
        if self.declared:
            names, values = (D.TupleDoc(side) if len(side) > 1 else side[0] for side in zip(*self.declared))
            self.frame.statements.append(D.AssignDoc(names, values))


def buffer_call(
    d: IRDocsifier,
    function: str,
    buffer: ir.Buffer,
    first: Sequence[D.ExprDoc] = (),
    data: ir.Expr | None = None,
    quote: Callable[[ir.Expr], bool] | None = None,
) -> D.CallDoc:
    """`T.<function>(*first, shape, ...)`. In a signature, `quote` says which extents go in strings."""
    parts = _Declarer(d, buffer)
    shape = [D.QuotedDoc(parts.doc(size)) if quote and quote(size) else parts.doc(size) for size in buffer.shape]
    args = [*first, d.placed(D.TupleDoc(shape), buffer.shape, buffer)]
    if quote or buffer.dtype != d.options.buffer_dtype:
        args.append(d.placed(LiteralDoc(d.tvm.dtype(buffer.dtype)), buffer.element, buffer))
    keywords: dict[str, D.ExprDoc] = {}
    size_type = buffer.index_type if buffer.shape else ir.INT32
    if data is not None:
        keywords["data"] = parts.doc(data) if parts.is_new(data) else d.doc(data)
    if buffer.strides:
        stride_type = size_type if function == "match_buffer" else ir.INT32
        strides = [
            LiteralDoc(step.name)  # type: ignore[attr-defined]
            if parts.stands_for(step, stride_type, "strides", at)
            else parts.doc(step)
            for at, step in enumerate(buffer.strides)
        ]
        keywords["strides"] = d.placed(D.TupleDoc(strides), buffer.strides, buffer)
    implied = parts.stands_for(buffer.elem_offset, size_type, "elem_offset")
    if not implied and (buffer.elem_offset is not None or buffer.offset_factor != 1):
        keywords["elem_offset"] = parts.doc(buffer.elem_offset or ir.IntImm(0, buffer.index_type))
    if buffer.scope != getattr(data and data.ty, "scope", "global") or buffer.scope != "global":
        keywords["scope"] = d.doc(buffer.scope, buffer)
    if buffer.align != DEFAULT_ALIGNMENT:
        keywords["align"] = d.doc(buffer.align, buffer)
    if implied or buffer.offset_factor != 1:
        keywords["offset_factor"] = d.doc(buffer.offset_factor, buffer)
    if buffer.broadcasts:
        keywords["buffer_type"] = d.placed(LiteralDoc("auto"), buffer.broadcasts, buffer)
    if buffer.axis_separators:
        keywords["axis_separators"] = d.doc(buffer.axis_separators, buffer)
    if getattr(function_frame(d).owner, "s_tir", True):
        needs_layout = buffer.layout is not None
    else:
        needs_layout = not (layouts.has_default_layout(buffer) and layouts.is_implied_in(buffer.scope))
    if needs_layout:
        keywords["layout"] = d.doc(buffer.layout, buffer)
    if addresses := buffer.allocated_addr:
        keywords["allocated_addr"] = d.doc(addresses[0] if len(addresses) == 1 else addresses, buffer)
    parts.finish()
    return D.CallDoc(d.T[function], args, keywords)


@rule(ir.MatchBuffer)
def _match_buffer(d: IRDocsifier, match: ir.MatchBuffer) -> D.Doc:
    name = d.define(match.buffer)
    return D.AssignDoc(name, buffer_call(d, "match_buffer", match.buffer, [d.doc(match.source)]))


@rule(ir.AllocBuffer)
def _allocation(d: IRDocsifier, statement: ir.AllocBuffer) -> D.Doc:
    buffer = statement.buffer
    if is_scalar(buffer) and buffer.elem_offset is None and buffer.index_type is ir.INT32 and not statement.annotations:
        d.scalars.add(buffer)
        dtype = d.doc(buffer.element, buffer)
        if buffer.scope == "local":
            return (
                D.AssignDoc(d.define(buffer), None, dtype)
                if d.options.syntax_sugar
                else D.AssignDoc(d.define(buffer), d.T["local_scalar"](dtype))
            )
        value = (
            d.T["shared_scalar"](dtype)
            if buffer.scope == "shared"
            else d.T["alloc_scalar"](dtype, scope=LiteralDoc(buffer.scope))
        )
        return D.AssignDoc(d.define(buffer), value)
    name = d.define(buffer)
    call = buffer_call(d, "alloc_buffer", buffer)
    keywords = dict(call.keywords or {})
    if buffer.scope in ("local", "shared"):
        call.callee = d.placed(d.T[f"alloc_{buffer.scope}"], buffer.scope, buffer)
        del keywords["scope"]
    if statement.annotations:
        keywords["annotations"] = d.doc(statement.annotations)
    return D.AssignDoc(name, D.CallDoc(call.callee, call.args, keywords))


@rule(ir.DeclBuffer)
def _declaration(d: IRDocsifier, statement: ir.DeclBuffer) -> D.Doc:
    buffer, data = statement.buffer, statement.data
    if (
        d.options.syntax_sugar
        and isinstance(data, ir.BufferData)
        and data.buffer in d.variables
        and data.buffer not in d.scalars
    ):
        try:
            view = _view(d, data.buffer, buffer)
        except (Mistake, IndexError):
            view = None
        if view:
            return D.AssignDoc(d.define(buffer), view)
    if is_scalar(buffer) and buffer.index_type is ir.INT32 and data is not None:
        d.scalars.add(buffer)
        parts = d.docs((buffer.element, buffer.elem_offset or ir.IntImm(0), buffer.scope), buffer)
        value = d.T["decl_scalar"](parts[0], data=d.doc(data), elem_offset=parts[1], scope=parts[2])
        return D.AssignDoc(d.define(buffer), value)
    name = d.define(buffer)
    return D.AssignDoc(name, buffer_call(d, "decl_buffer", buffer, data=data))


def _view(d: IRDocsifier, parent: ir.Buffer, buffer: ir.Buffer) -> D.ExprDoc | None:
    """The method call on `parent` that gives exactly `buffer`, if there is one."""

    def gives(candidate: ir.Buffer) -> bool:
        return all(
            ir.same(getattr(candidate, field.name), getattr(buffer, field.name)) for field in buffer.compared_fields
        )

    def method(name: str, args: Sequence[Any], with_layout: bool = False) -> D.ExprDoc:
        keywords = {"layout": d.doc(buffer.layout, buffer)} if with_layout else {}
        return D.CallDoc(d.variables[parent].attr(name), d.docs(args, buffer), keywords)

    if buffer.element is not parent.element:
        return (
            method("view", [buffer.dtype]) if parent.layout and gives(layouts.retyped(parent, buffer.element)) else None
        )
    reshaped = layouts.reshaped(parent, buffer.shape)
    if any(is_constant(size, -1) for size in buffer.shape) or not gives(reshaped.replace(layout=buffer.layout)):
        return None
    if (share := layouts.thread_share(parent)) and buffer.layout and not layouts.thread_share(buffer):
        is_flat = layouts.has_default_layout(buffer) and ir.same(prod(buffer.shape, start=ir.IntImm(1)), share[1])
        return method("local", () if ir.same(buffer.shape, (share[is_flat],)) else buffer.shape, not is_flat)
    if ir.same(buffer.shape, parent.shape):
        return None
    unused = list(enumerate(parent.shape))
    order = [
        unused.pop(at)[0]
        for size in buffer.shape
        if (at := next((i for i, u in enumerate(unused) if ir.same(u[1], size)), None)) is not None
    ]
    if (
        parent.layout
        and not unused
        and len(order) == len(buffer.shape)
        and gives(layouts.permuted(parent, tuple(order)))
    ):
        return method("permute", order)
    if gives(reshaped) or buffer.layout:
        return method("view", buffer.shape, not gives(reshaped))
    return None


def _along(d: IRDocsifier, amount: ir.Expr, axis: str, owner: ir.Node) -> D.ExprDoc:
    doc: D.ExprDoc = d.doc(amount, owner)
    return doc if axis == MEMORY_AXIS else D.BinaryDoc("@", doc, D.IdDoc("Axis").attr(axis))


def _sum(terms: Sequence[D.ExprDoc]) -> D.ExprDoc:
    return reduce(lambda a, b: D.BinaryDoc("+", a, b), terms)


@rule(ir.TileLayout)
def _tile_layout(d: IRDocsifier, layout: ir.TileLayout) -> D.Doc:
    terms: list[D.ExprDoc] = []
    for head, iters in (("S", layout.shard), ("R", layout.replica)):
        if iters or (head == "S" and not layout.replica):
            sides = (
                [d.doc(step.extent, step) for step in iters],
                [_along(d, step.stride, step.axis, step) for step in iters],
            )
            terms.append(
                D.IndexDoc(
                    d.T[head], [D.SliceDoc(*[side[0] if len(side) == 1 else D.TupleDoc(side) for side in sides])]
                )
            )
    if layout.offset:
        terms.append(_sum([_along(d, offset, axis, layout) for axis, offset in layout.offset]))
    return d.T["TileLayout"](_sum(terms))


@rule(ir.LayoutIter)
def _layout_iter(d: IRDocsifier, step: ir.LayoutIter) -> D.Doc:
    return d.T["Iter"](*d.docs((step.extent, step.stride, step.axis)))


@rule(ir.ComposeLayout)
def _compose_layout(d: IRDocsifier, layout: ir.ComposeLayout) -> D.Doc:
    args = d.docs((layout.per_element, layout.swizzle_len, layout.atom_len, layout.tile))
    return D.CallDoc(d.T["ComposeLayout"], args, None if layout.swizzle_inner else {"swizzle_inner": LiteralDoc(False)})
