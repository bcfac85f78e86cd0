"""Scalar expressions, plain data and accesses, as earlier releases write them."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.buffers import access_type
from tvmscript.printer import docs as D
from tvmscript.printer.buffers import element
from tvmscript.printer.docs import LiteralDoc
from tvmscript.printer.docsifier import IRDocsifier, rule, todays_rule

_BIT_OPERATIONS: dict[type, str] = {
    ir.BitwiseAnd: "bitwise_and",
    ir.BitwiseOr: "bitwise_or",
    ir.BitwiseXor: "bitwise_xor",
    ir.LShift: "shift_left",
    ir.RShift: "shift_right",
    ir.BitwiseNot: "bitwise_not",
}


@rule(*_BIT_OPERATIONS, when="named_bit_operations")
def _bit_operation(d: IRDocsifier, node: Any) -> D.Doc:
    doc = todays_rule(d, node)
    if isinstance(doc, D.BinaryDoc):
        return d.T[_BIT_OPERATIONS[node.__class__]](doc.left, doc.right)
    if isinstance(node, ir.BitwiseNot):
        return d.T["bitwise_not"](doc.operand if isinstance(doc, D.UnaryDoc) else doc.args[0])
    return doc  # type: ignore[no-any-return]


@rule(ir.Evaluate, when="named_bit_operations")
def _evaluate(d: IRDocsifier, statement: ir.Evaluate) -> D.Doc:
    if statement.value.__class__ in _BIT_OPERATIONS:
        return D.ExprStmtDoc(d.doc(statement.value))
    return todays_rule(d, statement)  # type: ignore[no-any-return]


@rule(ir.BufferLoad, when="sliced_loads")
def _load(d: IRDocsifier, load: ir.BufferLoad) -> D.Doc:
    return element(d, load.buffer, load.indices, is_sliced=True)


def handle_owner(node: ir.Node) -> Any:
    """The buffer for whose handle `node` stands, if it is what reading makes of a matched handle."""
    match node:
        case ir.PrimCall("reinterpret", (ir.BufferData(buffer),), ty) if ir.same(ty, ir.HANDLE):
            return buffer
    return None


def _is_masked_access(call: ir.PrimCall) -> bool:
    """Whether `vload` or `vstore` with a predicate gives this very call."""
    match call.op, call.args:
        case "masked_load", (ir.Buffer() as buffer, *indices, _):
            ty = call.ty
        case "masked_store", (ir.Buffer() as buffer, value, *indices, _):
            ty = value.ty
        case _:
            return False
    fits = 0 < len(indices) == len(buffer.shape) and all(getattr(index.ty, "is_integer", False) for index in indices)
    return fits and not call.attrs and access_type(buffer, tuple(indices)) is ty


@rule(ir.PrimCall, when="sliced_loads")
def _call(d: IRDocsifier, call: ir.PrimCall) -> D.Doc:
    if _is_masked_access(call):
        buffer, *parts, mask = d.docs(call.args)
        if call.op == "masked_load":
            return buffer.attr("vload")(D.ListDoc(parts), predicate=mask)  # type: ignore[no-any-return]
        return buffer.attr("vstore")(D.ListDoc(parts[1:]), parts[0], predicate=mask)  # type: ignore[no-any-return]
    if (owner := handle_owner(call)) in d.handles:
        return d.handles[owner]
    if str(call.op).startswith("ptx_legacy.") and f"T.{call.op}" in d.tvm.spellings:
        keywords = {key: d.doc(value) for key, value in (call.attrs or {}).items()}
        return d.T[str(call.op)](d.doc(call.ty.dtype), *d.docs(call.args), **keywords)
    doc = todays_rule(d, call)
    if d.tvm.counted_intrinsics and str(call.op).startswith("call_llvm") and call.args and d.token != "relax":
        doc.args = [*doc.args[:2], d.T["uint32"](LiteralDoc(len(call.args) - 1)), *doc.args[2:]]
    return doc  # type: ignore[no-any-return]


@rule(ir.PointerType, when="buffer_variants")
def _pointer(d: IRDocsifier, ty: ir.PointerType) -> D.Doc:
    if ty.element is ir.VOID and (ty.is_spelled_out or ty.scope != "global"):
        return d.T["handle"](LiteralDoc("void"), d.doc(ty.scope))
    return todays_rule(d, ty)  # type: ignore[no-any-return]


@rule(ir.BufferData, when="nested_scopes")
def _data(d: IRDocsifier, data: ir.BufferData) -> D.Doc:
    return d.pointers.get(data.buffer) or todays_rule(d, data)


@rule(str, when="dtypes")
def _text(d: IRDocsifier, text: str) -> D.Doc:
    return LiteralDoc(d.tvm.dtype(text))


@rule(ir.StringImm, when="dtypes")
def _string(d: IRDocsifier, literal: ir.StringImm) -> D.Doc:
    return LiteralDoc(d.tvm.dtype(literal.value))
