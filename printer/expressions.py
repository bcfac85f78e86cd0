"""Rules for scalar expressions and their types. Sugar is used only where reading it back gives the same node."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import fold, is_constant
from tvmscript.nodes.indexing import lanes_expr
from tvmscript.ops.intrinsics import FOLDED_WHEN_CONSTANT, Result, call_intrinsic, intrinsic_named
from tvmscript.printer import docs as D
from tvmscript.printer.docs import LiteralDoc
from tvmscript.printer.docsifier import IRDocsifier, rule
from tvmscript.printer.free_variables import declare_free, function_frame
from tvmscript.printer.modules import float_literal

_FUNCTIONS = {ir.Min: "min", ir.Max: "max", ir.Mod: "truncmod"}
_COMMON = frozenset({ir.Add, ir.Sub, ir.Mul, ir.FloorDiv, ir.FloorMod})


def _launches(root: Any) -> dict[ir.Var, ir.LaunchThread]:
    statements = ir.walk(root, lambda item: isinstance(item, ir.Stmt | ir.PrimFunc))
    return {item.var: item for item in statements if isinstance(item, ir.LaunchThread)}


def declaration(d: IRDocsifier, var: ir.Var) -> D.ExprDoc:
    """What stands on the right of `n = T.int32()`."""
    if launch := function_frame(d).once(_launches).get(var):
        dtype = {} if var.ty is ir.INT32 else {"dtype": LiteralDoc(var.dtype)}
        return d.T["env_thread"](d.doc(launch.thread), **dtype)
    doc = d.placed(d.T[var.ty.dtype], var.ty, var) if isinstance(var.ty, ir.PrimType) else d.doc(var.ty, var)
    if var.is_size and d.tvm.buffer_variants:
        return doc(is_size_var=LiteralDoc(True))  # type: ignore[no-any-return]
    return doc if isinstance(doc, D.CallDoc) else doc()


@rule(ir.Var)
def _var(d: IRDocsifier, var: ir.Var) -> D.Doc:
    return d.variables.get(var) or declare_free(d, var, lambda: declaration(d, var))


@rule(ir.IntImm)
def typed_integer(d: IRDocsifier, literal: ir.IntImm) -> D.Doc:
    if literal.ty.dtype == d.options.int_dtype and d.token != "relax":
        return LiteralDoc(literal.value)
    return d.remembered.get(literal) or d.remember(
        literal, d.T[literal.ty.dtype](LiteralDoc(bool(literal.value) if literal.ty is ir.BOOL else literal.value))
    )


@rule(ir.FloatImm)
def _float(d: IRDocsifier, literal: ir.FloatImm) -> D.Doc:
    doc = float_literal(d, float(literal.value))
    return doc if literal.ty.dtype == d.options.float_dtype and doc.text[0] != '"' else d.T[literal.ty.dtype](doc)


@rule(ir.Arithmetic, ir.Comparison)
def _binary(d: IRDocsifier, node: Any) -> D.Doc:
    cls, a, b = node.__class__, node.a, node.b
    left, right = d.doc(a), d.doc(b)
    cannot_fold = a.__class__ not in _LITERALS and (b.__class__ not in _LITERALS or node.b.value > 1)
    if cannot_fold and a.ty is b.ty and cls in _COMMON and d.token != "relax":
        return D.BinaryDoc(cls.symbol, left, right)
    is_kept = a.ty is b.ty or a.ty.__class__ is ir.PointerType or ir.VOID in (a.ty, b.ty)
    if a.__class__ in _LITERALS or b.__class__ in _LITERALS:
        # TVM would also fold a float times zero.
        by_zero = getattr(b, "value", None) == 0 or (cls is ir.Mul and getattr(a, "value", None) == 0)
        is_kept = is_kept and not fold(cls, a, b) and not (by_zero and (cls is ir.Mul or cls in ir.DIVISIONS))
        # Python itself would work out an operation on two bare numbers.
        is_kept = is_kept and not (left.__class__ is right.__class__ is LiteralDoc)
        if d.token == "relax" and a.__class__ is not b.__class__:
            left, right = _beside(d, a, b, left), _beside(d, b, a, right)
    if is_kept and cls.symbol and not (cls is ir.Div and a.ty.is_integer):
        return D.BinaryDoc(cls.symbol, left, right)
    return d.T[_FUNCTIONS[cls] if is_kept and cls in _FUNCTIONS else cls.__name__](left, right)


def _beside(d: IRDocsifier, operand: Any, other: ir.Expr, doc: D.ExprDoc) -> D.ExprDoc:
    """In Relax too, a bare integer is int64 only beside another int64."""
    if operand.__class__ is not ir.IntImm:
        return doc
    if operand.ty is ir.INT64 and other.ty is ir.VOID:
        return typed_integer(d, operand)  # type: ignore[return-value]
    return LiteralDoc(operand.value) if operand.ty is other.ty is ir.INT32 else doc


_LITERALS = frozenset({ir.IntImm, ir.FloatImm})


@rule(ir.Not, ir.BitwiseNot)
def _unary(d: IRDocsifier, node: ir.Not | ir.BitwiseNot) -> D.Doc:
    if isinstance(node.a, ir.IntImm):
        return d.T[type(node).__name__](d.doc(node.a))
    return D.UnaryDoc("not" if isinstance(node, ir.Not) else "~", d.doc(node.a))


@rule(ir.Let)
def _let(d: IRDocsifier, let: ir.Let) -> D.Doc:
    var, value, body = d.docs((let.var, let.value, let.body))
    return d.T["Let"](body, where=D.DictDoc([(var, value)]))


@rule(ir.Lambda)
def _lambda(d: IRDocsifier, function: ir.Lambda) -> D.Doc:
    with d.frame():
        params = [d.define(param) for param in function.params]
        body = function.body
        return D.LambdaDoc(params, D.TupleDoc(d.docs(body)) if isinstance(body, tuple) else d.doc(body))


@rule(ir.IndexMap)
def _index_map(d: IRDocsifier, index_map: ir.IndexMap) -> D.Doc:
    keywords = {"inverse_index_map": d.doc(index_map.inverse)} if index_map.inverse else {}
    if index_map.mapping.params and index_map.mapping.params[0].ty is not ir.INT64:
        keywords["index_dtype"] = LiteralDoc(index_map.mapping.params[0].dtype)
    return d.T["index_map"](d.doc(index_map.mapping), **keywords)


def _constructor(name: str, *parts: str) -> Any:
    return lambda d, node: d.T[name](*d.docs([getattr(node, part) for part in parts]))


def _vector(d: IRDocsifier, node: ir.Ramp | ir.Broadcast) -> D.Doc:
    operands = (node.base, node.stride) if isinstance(node, ir.Ramp) else (node.value,)
    return d.T[type(node).__name__](*d.docs((*operands, lanes_expr(node.lanes, node.scalable))))


rule(ir.Ramp, ir.Broadcast)(_vector)
rule(ir.StringImm)(lambda d, literal: LiteralDoc(literal.value))
rule(ir.Cast)(lambda d, cast: d.T["Cast"](d.placed(LiteralDoc(d.tvm.dtype(cast.ty.dtype)), cast.ty), d.doc(cast.value)))
rule(ir.Select)(_constructor("Select", "condition", "true_value", "false_value"))
rule(ir.Shuffle)(_constructor("Shuffle", "vectors", "indices"))
rule(ir.CommReducer)(_constructor("comm_reducer", "combiner", "identity"))
rule(ir.IterVar)(_constructor("iter_var", "var", "domain", "kind", "thread"))
rule(ir.Range)(lambda d, span: d.T["Range"](d.doc(span.min), d.doc(stop_of(span))))
rule(ir.PrimType)(lambda d, ty: d.T[ty.dtype])
rule(ir.TensorMapType)(lambda d, ty: d.T["TensorMap"]())
rule(ir.StringType)(lambda d, ty: d.I["StringType"]())
rule(ir.TupleType)(lambda d, ty: d.T["Tuple"](*d.docs(ty.fields)) if ty.fields else LiteralDoc(None))


def stop_of(span: Any) -> ir.Expr:
    """The end of a range or a loop, which prints in place of its extent."""
    return span.extent if is_constant(span.min, 0) else span.min + span.extent  # type: ignore[no-any-return]


@rule(ir.PointerType)
def _pointer(d: IRDocsifier, ty: ir.PointerType) -> D.Doc:
    if isinstance(ty.element, ir.TensorMapType):
        return d.doc(ty.element)  # type: ignore[no-any-return]
    if ty.element is ir.VOID:
        return d.T["handle"] if ty.scope == "global" else d.T["handle"](storage_scope=d.doc(ty.scope))
    return d.T["handle"](_result_type(d, ty.element), d.doc(ty.scope))


def _result_type(d: IRDocsifier, ty: ir.Type) -> D.ExprDoc:
    if isinstance(ty, ir.PrimType):
        return d.placed(LiteralDoc(d.tvm.dtype(ty.dtype)), ty)  # type: ignore[no-any-return]
    if d.tvm.buffer_variants and ir.same(ty, ir.HANDLE):
        return LiteralDoc("handle")
    if isinstance(ty, ir.StringType):
        return d.I["StringType"]()
    doc = d.doc(ty)
    return (doc if isinstance(doc, D.CallDoc) else doc()).attr("ty")


@rule(ir.PrimCall)
def _call(d: IRDocsifier, call: ir.PrimCall) -> D.Doc:
    args = d.docs(call.args)
    if isinstance(call.op, ir.GlobalVar):
        ret = getattr(d.root[call.op.name], "ret", None) if call.op.name in d.member_names else None
        if not call.attrs and ir.same(call.ty, ir.VOID if ir.same(ret, ir.UNIT) else ret):
            return D.CallDoc(d.doc(call.op), args)
    elif _reads_back(call):
        result = intrinsic_named(call.op).result
        if result in (Result.WRITTEN_FIRST, Result.WRITTEN_LAST):
            args.insert(0 if result is Result.WRITTEN_FIRST else len(args), _result_type(d, call.ty))
        callee = d.placed(d.T[call.op], call.op)
        return D.CallDoc(callee, args, {key: d.doc(value) for key, value in (call.attrs or {}).items()})
    op = LiteralDoc(f"{d.tvm.tir_module}.{call.op}") if isinstance(call.op, str) else d.doc(call.op)
    keywords = {"attrs": d.doc(call.attrs)} if call.attrs else {}
    return d.T["Call"](op, D.ListDoc(args), **keywords, ret_ty=_result_type(d, call.ty))


def _reads_back(call: ir.PrimCall) -> bool:
    """Whether `T.<op>(*args)` gives this very call."""
    name = str(call.op)
    if name in FOLDED_WHEN_CONSTANT and (call.args[0].__class__ in _LITERALS or call.args[0].ty.is_integer):
        return False
    written = intrinsic_named(name).result in (Result.WRITTEN_FIRST, Result.WRITTEN_LAST)
    try:
        again = call_intrinsic(name, call.args, {**(call.attrs or {}), "dtype": call.ty} if written else call.attrs)
    except Mistake:
        return False
    return again.args == call.args and ir.same(again.ty, call.ty)
