"""Rules for TensorIR statements and functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import is_constant
from tvmscript.printer import docs as D
from tvmscript.printer.buffers import buffer_call, element
from tvmscript.printer.docs import LiteralDoc
from tvmscript.printer.docsifier import Frame, IRDocsifier, rule
from tvmscript.printer.expressions import stop_of
from tvmscript.printer.free_variables import owners_around
from tvmscript.printer.modules import attributes, declare_type_vars, function_name

_UNROLL_KEYWORDS = ("disable_unroll", "pragma_unroll")


class Suite:
    """The step that prints statements in a row."""


class Parameters:
    """The step that prints a PrimFunc's parameters."""


def add_body(d: IRDocsifier, body: ir.Body, owner: Any = None) -> list[D.StmtDoc]:
    """Print statements into the innermost frame, and return all that it holds."""
    return d.step(Suite)(d, body, owner)  # type: ignore[no-any-return]


@rule(Suite)
def _statements(d: IRDocsifier, body: ir.Body, owner: Any) -> list[D.StmtDoc]:
    statements, previous = d.frames[-1].statements, None
    for statement in body:
        # The only statement of a suite may cover the rest of it without `with`.
        d.is_concise = len(body) == 1
        doc = d.doc(statement, owner)
        if previous is not None and _initializes(d, previous, statement) and statements[-1].value is None:  # type: ignore[attr-defined]
            doc.annotation, doc.paths = statements[-1].annotation, statements.pop().paths + doc.paths  # type: ignore[attr-defined]
        statements.append(doc)
        previous = statement if statement.__class__ is ir.AllocBuffer else None
    return statements


def _initializes(d: IRDocsifier, allocation: Any, store: ir.Stmt) -> bool:
    return (
        isinstance(store, ir.BufferStore)
        and store.buffer is allocation.buffer
        and store.buffer in d.scalars
        and ir.same(store.indices, (ir.IntImm(0),))
        and store.buffer not in ir.walk(store.value)
    )


def _suite(d: IRDocsifier, body: ir.Body, frame_owner: Any = None) -> list[D.StmtDoc]:
    with d.frame(frame_owner or body):
        return add_body(d, body)


@rule(ir.BufferStore)
def _store(d: IRDocsifier, store: ir.BufferStore) -> D.Doc:
    if store.buffer not in d.variables:
        d.doc(store.buffer)  # An undeclared one is declared before those in the value.
    value = d.doc(store.value)
    return D.AssignDoc(element(d, store.buffer, store.indices, is_store=True), value)


@rule(ir.Evaluate)
def _evaluate(d: IRDocsifier, statement: ir.Evaluate) -> D.Doc:
    value = d.doc(statement.value)
    is_call = isinstance(statement.value, ir.PrimCall) and isinstance(value, D.CallDoc)
    return D.ExprStmtDoc(value if is_call else d.T["evaluate"](value))


@rule(ir.Bind)
def _bind(d: IRDocsifier, statement: ir.Bind) -> D.Doc:
    var, value = statement.var, d.doc(statement.value)
    if var in d.variables:
        return D.ExprStmtDoc(d.T["Bind"](value, var=d.doc(var)))
    return D.AssignDoc(d.define(var), value, D.IndexDoc(d.T["let"], [d.doc(var.ty, var)]))


@rule(ir.Assert)
def _assert(d: IRDocsifier, statement: ir.Assert) -> D.Doc:
    condition, parts, kind = d.docs((statement.condition, statement.message, statement.error_kind))
    return D.ExprStmtDoc(condition, D.TupleDoc([kind, parts]), keyword="assert")


rule(ir.Return)(lambda d, statement: D.ExprStmtDoc(d.doc(statement.value), keyword="return"))
rule(ir.While)(lambda d, loop: D.BranchDoc("while", _condition(d, loop.condition), _suite(d, loop.body, loop)))


def _condition(d: IRDocsifier, condition: ir.Expr) -> D.ExprDoc:
    doc: D.ExprDoc = d.doc(condition)
    # A bare number would be decided while the script is read.
    return d.T[condition.dtype](doc) if isinstance(doc, LiteralDoc) else doc


@rule(ir.IfThenElse)
def _if(d: IRDocsifier, branch: ir.IfThenElse) -> D.Doc:
    condition, then = _condition(d, branch.condition), _suite(d, branch.then_body)
    return D.BranchDoc("if", condition, then, _suite(d, branch.else_body) if branch.else_body else ())


def _grid(loop: Any) -> list[ir.For]:
    """The plain loops, starting at `loop`, that can be written as one T.grid."""
    nest: list[ir.For] = []
    variables: set[ir.Node] = set()
    while (
        loop.__class__ is ir.For
        and loop.kind == "serial"
        and is_constant(loop.min, 0)
        and not (loop.annotations or loop.step)
    ):
        if loop.extent.__class__ is not ir.IntImm and not variables.isdisjoint(ir.walk(loop.extent)):
            break
        nest.append(loop)
        variables.add(loop.var)
        loop = loop.body[0] if len(loop.body) == 1 else None
    return nest


@rule(ir.For)
def _for(d: IRDocsifier, loop: ir.For) -> D.Doc:
    nest = _grid(loop) if d.options.syntax_sugar else []
    nest = nest if len(nest) > 1 else [loop]
    if len(nest) > 1:
        iterable: D.ExprDoc = D.CallDoc(d.T["grid"], [d.doc(inner.extent, inner) for inner in nest])
    else:
        iterable = _iterable(d, loop)
    with d.frame(loop):
        targets = [
            d.placed(d.define(inner.var, None, inner), inner, outer) for outer, inner in zip([None, *nest], nest)
        ]
        d.loops.update([(inner.var, inner) for inner in nest])
        return D.ForDoc(targets, iterable, add_body(d, nest[-1].body, nest[-1]))


def _iterable(d: IRDocsifier, loop: ir.For) -> D.ExprDoc:
    args = [d.doc(loop.extent)] if is_constant(loop.min, 0) and not loop.step else d.docs((loop.min, stop_of(loop)))
    if loop.kind == "serial" and not loop.annotations:
        return d.placed(D.IdDoc("range"), loop.kind)(*args, *d.docs([loop.step] if loop.step else []))  # type: ignore[no-any-return]
    keywords = {"thread": d.doc(loop.thread)} if loop.thread is not None else {}
    if loop.annotations:
        (key, value), *others = loop.annotations.items()
        is_sugared = (
            not others and loop.thread is None and (value is True or (key == "pragma_unroll" and type(value) is int))
        )
        if key in _UNROLL_KEYWORDS and is_sugared and not d.tvm.one_language and not isinstance(key, ir.TypedKey):
            keywords["unroll"] = d.placed(LiteralDoc(key == "pragma_unroll" and value), loop.annotations)
        else:
            keywords["annotations"] = attributes(d, loop.annotations, True)
    if loop.step:
        keywords["step"] = d.doc(loop.step)
    return D.CallDoc(d.placed(d.T[loop.kind], loop.kind), args, keywords)


def enclosed(concise: bool, value: D.ExprDoc, body: list[D.StmtDoc], target: D.ExprDoc | None = None) -> D.Doc:
    if concise:
        return D.StmtBlockDoc([D.AssignDoc(target, value) if target else D.ExprStmtDoc(value), *body])
    return D.ScopeDoc(value, body, target)


@rule(ir.AttrStmt)
def _attribute(d: IRDocsifier, statement: ir.AttrStmt) -> D.Doc:
    concise, last = d.is_concise, statement
    is_hint = statement.key == "tirx_hint" and isinstance(statement.subject, dict) and is_constant(statement.value, 1)
    if is_hint and statement.subject.get("message", True):
        entries = {key: d.doc(value) for key, value in statement.subject.items()}
        value = D.CallDoc(d.T["hint"], [entries.pop("message")] if "message" in entries else [], entries)
    elif _has_no_subject(statement):
        chain = {statement.key: statement}
        while len(last.body) == 1 and _has_no_subject(inner := last.body[0]) and inner.key not in chain:  # type: ignore[attr-defined]
            last = chain[inner.key] = inner  # type: ignore[assignment, attr-defined]
        value = d.T["attr"](D.DictDoc([(d.doc(item.key, item), d.doc(item.value, item)) for item in chain.values()]))
    else:
        value = d.T["attr"](*d.docs((statement.subject, statement.key, statement.value)))
    with d.frame(statement):
        return enclosed(concise, value, add_body(d, last.body, last))


def _has_no_subject(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.AttrStmt) and type(statement.subject) is int and statement.subject == 0


@rule(ir.LaunchThread)
def _launch(d: IRDocsifier, launch: ir.LaunchThread) -> D.Doc:
    concise, var = d.is_concise, launch.var
    is_own = var not in d.variables and var.ty is launch.extent.ty and id(launch) in owners_around(d, var)
    is_own = is_own and var not in ir.walk(launch.extent)
    value = d.T["launch_thread"](*d.docs((launch.thread if is_own else var, launch.extent)))
    with d.frame(launch):
        target = d.define(var) if is_own else None
        return enclosed(concise, value, add_body(d, launch.body), target)


@rule(ir.BlockAxis)
def _axis(d: IRDocsifier, axis: ir.BlockAxis) -> D.Doc:
    span = axis.domain
    domain = (
        d.doc(span.extent, span) if is_constant(span.min, 0) else D.TupleDoc(d.docs((span.min, stop_of(span)), span))
    )
    callee = d.placed(d.T[f"axis.{axis.kind}"], axis.kind)
    value = D.CallDoc(
        callee, [domain, d.doc(axis.value)], {"dtype": LiteralDoc(axis.var.dtype)} if axis.var.ty.bits < 32 else None
    )
    return D.AssignDoc(d.define(axis.var), value)


def _is_loop_variable(d: IRDocsifier, axis: ir.BlockAxis) -> bool:
    loop = d.loops.get(axis.value)
    return (
        loop is not None
        and axis.kind in ("spatial", "reduce")
        and axis.var.ty is axis.value.ty
        and ir.same(loop.extent, axis.domain.extent)
        and ir.same(loop.min, axis.domain.min)
    )


def _add_axes(d: IRDocsifier, axes: Sequence[ir.BlockAxis], statements: list[D.StmtDoc]) -> None:
    start = 0
    while start < len(axes):
        stop = start
        while d.options.syntax_sugar and stop < len(axes) and _is_loop_variable(d, axes[stop]):
            stop += 1
        if stop - start > 1:
            run = axes[start:stop]
            kinds = LiteralDoc("".join([axis.kind[0].upper() for axis in run]))
            for axis in run:
                kinds = d.placed(kinds, axis.kind, axis)
            value = d.T["axis.remap"](kinds, D.ListDoc([d.doc(axis.value, axis) for axis in run]))
            statements.append(
                D.AssignDoc(D.TupleDoc([d.placed(d.define(axis.var, None, axis), axis) for axis in run]), value)
            )
        else:
            statements.append(d.doc(axes[start]))
        start = max(stop, start + 1)


def _add_owned_buffers(d: IRDocsifier, block: ir.Block, frame: Frame) -> None:
    for buffer in block.alloc_buffers:
        doc = D.AssignDoc(d.define(buffer, None, block), buffer_call(d, "sblock_alloc_buffer", buffer))
        frame.statements.append(d.placed(doc, buffer, block))


def _add_buffers(d: IRDocsifier, block: ir.Block, frame: Frame) -> None:
    _add_owned_buffers(d, block, frame)
    for match in block.match_buffers:
        frame.statements.append(d.doc(match))


def _add_regions(d: IRDocsifier, block: ir.Block, frame: Frame) -> None:
    for name, regions in (("reads", block.reads), ("writes", block.writes)):
        frame.statements.append(d.placed(D.ExprStmtDoc(D.CallDoc(d.T[name], d.docs(regions))), regions))
    if block.annotations:
        frame.statements.append(D.ExprStmtDoc(d.T["sblock_attr"](attributes(d, block.annotations, True))))


@rule(ir.Block)
def _block(d: IRDocsifier, block: ir.Block) -> D.Doc:
    with d.frame(block) as frame:
        statements = frame.statements
        _add_axes(d, block.axes, statements)
        if block.predicate:
            statements.append(D.ExprStmtDoc(d.T["where"](d.doc(block.predicate))))
        own = {*block.alloc_buffers, *[match.buffer for match in block.match_buffers]}
        are_own_first = own and not own.isdisjoint(ir.walk((block.reads, block.writes, block.annotations)))
        for add in (_add_buffers, _add_regions) if are_own_first else (_add_regions, _add_buffers):
            add(d, block, frame)
        if block.init is not None:
            statements.append(d.placed(D.ScopeDoc(d.T["init"](), _suite(d, block.init)), block.init))
        return D.ScopeDoc(d.T["sblock"](d.doc(block.name)), add_body(d, block.body))


@rule(ir.ScopeIds)
def _scope_ids(d: IRDocsifier, ids: ir.ScopeIds) -> D.Doc:
    keywords = {"preferred": d.doc(ids.preferred)} if ids.preferred is not None else {}
    if ids.vars[0].ty is not ir.INT32:
        keywords["dtype"] = LiteralDoc(ids.vars[0].dtype)
    value = D.CallDoc(d.T[ids.kind], d.docs([ids.extents] if ids.extents is not None else []), keywords)
    names = [d.define(var) for var in ids.vars]
    return D.AssignDoc(D.TupleDoc(names) if len(names) > 1 else names[0], value)


@rule(ir.TileCall)
def _tile_call(d: IRDocsifier, call: ir.TileCall) -> D.Doc:
    options = call.options or {}
    order = sorted(options, key=lambda key: (key != "workspace", key != "dispatch", key))
    return D.ExprStmtDoc(
        D.CallDoc(d.T[f"{call.scope}.{call.op}"], d.docs(call.args), {key: d.doc(options[key]) for key in order})
    )


def _implicit_root(function: ir.PrimFunc) -> ir.Block | None:
    """The function's outermost block, if reading would put it back."""
    root = function.body[0] if len(function.body) == 1 and function.s_tir else None
    if not isinstance(root, ir.Block) or root.name != "root" or root.axes or root.predicate or root.init is not None:
        return None
    if root.annotations or root.match_buffers or root.reads or root.writes:
        return None
    if root.alloc_buffers:
        return root
    if len(root.body) == 1 and isinstance(root.body[0], ir.Block):
        return root if root.body[0].axes else None
    first = root.body[0] if root.body else None
    while first.__class__ is ir.For and first.body:
        first = first.body[0]
    statements = ir.walk(root.body, lambda item: isinstance(item, ir.Stmt))
    return root if isinstance(first, ir.Block) or ir.Block in map(type, statements) else None


@rule(Parameters)
def todays_parameters(d: IRDocsifier, function: ir.PrimFunc) -> tuple[list[D.AssignDoc], list[ir.Var]]:
    """The parameters, and the symbolic sizes in them that are written as TypeVars."""
    scalars = [param for param in function.params if not isinstance(param, ir.Buffer)]
    buffers = [param for param in function.params if isinstance(param, ir.Buffer)]
    symbolic = [
        part
        for b in buffers
        for part in (*b.shape, *b.strides, b.elem_offset, *b.allocated_addr)
        if part.__class__ is not ir.IntImm
    ]
    sizes = [var for var in ir.variables_in(symbolic) if var.ty is ir.INT64 and var not in scalars]
    for var in (*sizes, *scalars):
        d.define(var)
    known, quoting = set(sizes), not (sizes and d.options.use_pep695)

    def quote(extent: ir.Expr) -> bool:
        if extent.__class__ is ir.IntImm:
            return False
        used = [extent] if isinstance(extent, ir.Var) else ir.variables_in(extent)
        is_new = not known.issuperset(used)
        known.update(used)
        return (is_new and (quoting or any(var not in d.variables for var in used))) or (
            quoting and not isinstance(extent, ir.Var) and any(var in sizes for var in used)
        )

    docs = []
    for param in function.params:
        name = d.define(param)
        annotation = (
            buffer_call(d, "Buffer", param, quote=quote) if isinstance(param, ir.Buffer) else d.doc(param.ty, param)
        )
        known.add(param)  # type: ignore[arg-type]
        docs.append(d.placed(D.AssignDoc(name, None, annotation), param))
    return docs, sizes


def _add_matches(d: IRDocsifier, frame: Frame) -> None:
    for buffer, handle in d.handles.items():
        match = D.AssignDoc(d.define(buffer), buffer_call(d, "match_buffer", buffer, [handle]))
        frame.statements.append(d.placed(match, buffer))


@rule(ir.PrimFunc)
def _prim_func(d: IRDocsifier, function: ir.PrimFunc) -> D.Doc:
    name = function_name(d, function)
    with d.frame(function, "tirx") as frame:
        params, sizes = d.step(Parameters)(d, function)
        returns = None if ir.same(function.ret, ir.UNIT) else d.doc(function.ret)
        attrs = {key: value for key, value in (function.attrs or {}).items() if key != "global_symbol" or value != name}
        if d.tvm.one_language and not function.s_tir:
            # TVM ignores this; it lets the text read back as the function that it was.
            attrs["s_tir"] = False
        are_matches_first = d.handles and not d.handles.keys().isdisjoint(ir.walk(attrs))
        if are_matches_first:
            _add_matches(d, frame)
        if attrs:
            frame.statements.append(d.placed(D.ExprStmtDoc(d.T["func_attr"](attributes(d, attrs))), function.attrs))
        if not are_matches_first:
            _add_matches(d, frame)
        if root := d.options.syntax_sugar and _implicit_root(function):
            frame.statements.append(
                D.CommentDoc(f'with {d.T.name}.{d.tvm.spellings.get("T.sblock", "T.sblock")[2:]}("root"):')
            )
            _add_owned_buffers(d, root, frame)
        add_body(d, root.body if root else function.body, root or None)
        flags = {
            "private": "global_symbol" not in (function.attrs or {}),
            "s_tir": function.s_tir,
            "persistent": function.persistent,
        }
        keywords = {flag: LiteralDoc(True) for flag, is_set in flags.items() if is_set}
        decorator = D.CallDoc(d.T["prim_func"], (), keywords) if keywords else d.T["prim_func"]
        doc = D.FunctionDoc(name, decorator, params, returns, frame.statements)
        declare_type_vars(d, doc, sizes)
        d.handles.clear()
    return doc
