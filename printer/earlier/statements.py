"""TensorIR statements and signatures, as earlier releases write them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import is_constant
from tvmscript.nodes.buffers import DEFAULT_ALIGNMENT
from tvmscript.printer import docs as D
from tvmscript.printer.buffers import buffer_call
from tvmscript.printer.docs import LiteralDoc
from tvmscript.printer.docsifier import IRDocsifier, rule, todays_rule
from tvmscript.printer.earlier.expressible import is_plain_assertion
from tvmscript.printer.earlier.expressions import handle_owner
from tvmscript.printer.earlier.relax import written_order
from tvmscript.printer.expressions import stop_of
from tvmscript.printer.statements import Parameters, Suite, add_body, enclosed, todays_parameters

_PLAIN = ir.Written()
_SCOPED = (ir.Bind, ir.Assert, ir.AllocBuffer, ir.DeclBuffer)
_Scoped = ir.Bind | ir.Assert | ir.AllocBuffer | ir.DeclBuffer


def _is_plain(buffer: ir.Buffer) -> bool:
    return (
        not (buffer.strides or buffer.elem_offset or buffer.axis_separators or buffer.broadcasts)
        and (buffer.scope, buffer.align, buffer.offset_factor) == ("global", DEFAULT_ALIGNMENT, 1)
        and not buffer.allocated_addr
        and not ir.variables_in(buffer.shape)
    )


@rule(Parameters, when="quoted_sizes")
def _parameters(d: IRDocsifier, function: ir.PrimFunc) -> tuple[list[D.AssignDoc], list[ir.Var]]:
    if not d.tvm.handle_parameters:
        # 0.26 reads every quoted size as int32, so it cannot load what it prints for the others. Handles it can load.
        sizes = [var for var in ir.variables_in(function.params) if var not in function.params]
        if all(size.ty is ir.INT32 for size in sizes):
            return todays_parameters(d, function)
    named = [param for param in function.params if isinstance(param, ir.Buffer) and param.handle and _is_plain(param)]
    passed = set(map(handle_owner, ir.walk(function.body))) if named else set()
    for param in function.params:
        if isinstance(param.ty, ir.ShapeType):
            # The type of an earlier parameter may mention it.
            d.define(param)
    docs = []
    for param in written_order(d, function):
        if not isinstance(param, ir.Buffer):
            name, annotation = d.define(param), d.doc(param.ty, param)
        elif _is_plain(param) and not (param.handle and param in passed) and d.options.syntax_sugar:
            name, annotation = d.define(param), buffer_call(d, "Buffer", param, quote=lambda extent: False)
        else:
            name = d.handles[param] = d.define(ir.Var(param.handle or f"{param.name}_handle"))
            annotation = d.T["handle"]
        docs.append(d.placed(D.AssignDoc(name, None, annotation), param))
    return docs, []


@rule(Suite, when="nested_scopes")
def _suite(d: IRDocsifier, body: ir.Body, owner: Any) -> list[D.StmtDoc]:
    """Statements that had the rest of the suite as their body stand flat; those that had less use `with`."""
    statements, position, last_uses = d.frames[-1].statements, 0, None
    while position < len(body):
        statement: Any = body[position]
        stop = position + 1
        written = (statement.written or _PLAIN) if isinstance(statement, _SCOPED) else _PLAIN
        if written.in_header:
            last_uses = last_uses or _last_uses(body)
            block = body[last_uses[position]]
            if isinstance(block, ir.Block) and statement.buffer in [part.buffer for part in block.reads + block.writes]:
                d.deferred[statement.buffer], position = statement.data, stop
                continue
        covers = written.covers
        if covers is not None and stop + covers < len(body):
            last_uses = last_uses or _last_uses(body)
            covers = covers if all(use < stop + covers for use in last_uses[position : stop + covers]) else None
        else:
            covers = None
        if covers is None and isinstance(statement, ir.Bind) and statement.var in d.variables:
            covers = len(body) - stop
        if covers is None:
            d.is_concise = stop == len(body)
            statements.append(d.doc(statement, owner))
            if stop == len(body) and isinstance(statement, _SCOPED):
                statements.append(_nothing(d))
        else:
            doc = _with(d, statement, body[stop : stop + covers], owner)
            statements.append(d.placed(doc, statement, owner))
        position = stop + (covers or 0)
    return statements


def _nothing(d: IRDocsifier) -> D.StmtDoc:
    return D.ExprStmtDoc(d.T["evaluate"](LiteralDoc(0)))


def _last_uses(body: ir.Body) -> list[int]:
    """For each statement, the position of the last one that mentions what it binds."""
    last = {
        item: at for at, statement in enumerate(body) for item in ir.walk(statement) if isinstance(item, ir.Variable)
    }
    bound = [
        getattr(item, "var", None) or getattr(item, "buffer", None) if isinstance(item, _SCOPED) else None
        for item in body
    ]
    return [last.get(variable, at) for at, variable in enumerate(bound)]  # type: ignore[arg-type]


def _with(d: IRDocsifier, statement: _Scoped, body: Sequence[ir.Stmt], owner: Any) -> D.StmtDoc:
    outer = d.frames[-1]
    if isinstance(statement, ir.Bind):
        value = d.doc(statement.value, statement)
        keywords = {"var": d.doc(statement.var, statement)} if statement.var in d.variables else {}
        types = [] if keywords or isinstance(statement.var.ty, ir.PrimType) else [d.doc(statement.var.ty)]
    with d.frame(statement) as frame:
        rest: Sequence[D.StmtDoc] = ()
        if isinstance(statement, ir.Bind):
            header = D.CallDoc(d.T["LetStmt"], [value, *types], keywords)
            target = None if keywords else d.define(statement.var)
        elif isinstance(statement, ir.Assert):
            message = statement.message[0] if len(statement.message) == 1 else statement.message
            header, target = d.T["Assert"](*d.docs((statement.condition, message), statement)), None
        else:
            doc = d.doc(statement, owner)
            first, *rest = doc.body if isinstance(doc, D.StmtBlockDoc) else [doc]
            header, target = first.value, first.target  # type: ignore[union-attr]
        # Variables that the header declares must stand before it.
        outer.statements += frame.statements
        frame.statements = list(rest)
        return D.ScopeDoc(header, add_body(d, tuple(body), owner) if body else [*rest, _nothing(d)], target)


@rule(ir.Bind, when="one_language")
def _bind(d: IRDocsifier, statement: ir.Bind) -> D.Doc:
    var, value = statement.var, d.doc(statement.value)
    if var in d.variables:
        return D.ExprStmtDoc(d.T["bind"](value, var=d.doc(var)))
    return D.AssignDoc(d.define(var), value, d.doc(var.ty, var))


@rule(ir.Assert, when="nested_scopes")
def _assert(d: IRDocsifier, statement: ir.Assert) -> D.Doc:
    if not is_plain_assertion(statement):
        # Text that was dated as this release may hold what the release lacks, which must not be lost.
        return todays_rule(d, statement)  # type: ignore[no-any-return]
    return D.ExprStmtDoc(*d.docs((statement.condition, *statement.message)), keyword="assert")


@rule(ir.AllocBuffer, when="one_language")
def _allocation(d: IRDocsifier, statement: ir.AllocBuffer) -> D.Doc:
    buffer, written = statement.buffer, statement.written or _PLAIN
    notes = {"annotations": d.doc(statement.annotations)} if statement.annotations else {}
    if not d.tvm.nested_scopes or (written.declared and not notes):
        name = d.define(buffer)
        call = buffer_call(d, "decl_buffer" if d.tvm.nested_scopes else "alloc_buffer", buffer)
        return D.AssignDoc(name, D.CallDoc(call.callee, call.args, {**(call.keywords or {}), **notes}))
    allocation = d.T["allocate"](*d.docs((buffer.shape, buffer.dtype, buffer.scope), buffer), **notes)
    pointer = d.pointers[buffer] = d.define(ir.Var(written.pointer or f"{buffer.name}_data"))
    docs = [D.AssignDoc(pointer, allocation)]
    if written.declared is not None:
        function = "decl_buffer" if written.declared else "Buffer"
        docs.append(D.AssignDoc(d.define(buffer), buffer_call(d, function, buffer, data=buffer.data)))
    return D.StmtBlockDoc(docs)


@rule(ir.DeclBuffer, when="one_language")
def _declaration(d: IRDocsifier, statement: ir.DeclBuffer) -> D.Doc:
    written = statement.written or _PLAIN
    function = "decl_buffer" if written.declared else "Buffer"
    return D.AssignDoc(d.define(statement.buffer), buffer_call(d, function, statement.buffer, data=statement.data))


@rule(ir.AttrStmt, when="one_language")
def _attribute(d: IRDocsifier, statement: ir.AttrStmt) -> D.Doc:
    concise = d.is_concise
    match statement.key, statement.subject:
        case "realize_scope", (ir.BufferRegion() as region, condition):
            bounds = [D.SliceDoc(*d.docs((span.min, stop_of(span)), span)) for span in region.ranges]
            keywords = {} if is_constant(condition, 1) else {"condition": d.doc(condition)}
            value = d.T["realize"](D.IndexDoc(d.doc(region.buffer, region), bounds), d.doc(statement.value), **keywords)
        case _:
            key = d.placed(LiteralDoc(d.tvm.key(statement.key)), statement.key)
            value = d.T["attr"](d.doc(statement.subject), key, d.doc(statement.value))
    with d.frame(statement):
        return enclosed(concise, value, add_body(d, statement.body))


@rule(ir.TileCall, when="is_earlier")
def _tile_call(d: IRDocsifier, call: ir.TileCall) -> D.Doc:
    if call.op != "compose_op":
        return todays_rule(d, call)  # type: ignore[no-any-return]
    (header,) = todays_rule(d, call.replace(args=())).values
    with d.frame(call):
        return D.ScopeDoc(header, add_body(d, call.args))


@rule(ir.PrimFunc, when="one_language")
def _prim_func(d: IRDocsifier, function: ir.PrimFunc) -> D.Doc:
    doc = todays_rule(d, function)
    is_private = "global_symbol" not in (function.attrs or {})
    doc.decorator = d.T["prim_func"](private=LiteralDoc(True)) if is_private else d.T["prim_func"]
    return doc  # type: ignore[no-any-return]
