"""Rules for Relax types, values, bindings and functions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops import find_operator
from tvmscript.ops.operator import Parenthesized, Spelling
from tvmscript.ops.values import elements_of, tensor_constant
from tvmscript.printer import docs as D
from tvmscript.printer.docs import LiteralDoc
from tvmscript.printer.docsifier import IRDocsifier, rule
from tvmscript.printer.expressions import declaration, typed_integer
from tvmscript.printer.free_variables import function_frame
from tvmscript.printer.modules import (
    CONSTANT_KEY,
    Reference,
    attributes,
    declare_type_vars,
    function_name,
    metadata_entry,
    plain_float,
    type_var_declarations,
)

MAX_INLINE_ELEMENTS = 64
_TYPED_BY_THEIR_ARGUMENTS = ("call_tir", "call_dps_packed")


class Parameter:
    """The step that prints a parameter of a Relax function."""


class Result:
    """The step that prints the type of a Relax function's result."""


rule(Parameter)(lambda d, param: D.AssignDoc(d.define(param), None, d.doc(param.ty, param)))
rule(Result)(lambda d, function: d.doc(function.ret))


@rule(ir.Var, token="relax")
def _var(d: IRDocsifier, var: ir.Var) -> D.Doc:
    return d.variables.get(var) or _declare(d, var)


def _declare(d: IRDocsifier, var: ir.Var) -> D.ExprDoc:
    frame = function_frame(d)
    if not isinstance(var.ty, ir.PrimType):
        if d.signature_sizes is not None and var in frame.once(_parameters):
            return d.define(var, frame)
        annotation = d.doc(var.ty, var)
        frame.statements.append(D.AssignDoc(d.define(var, frame), None, annotation))
        return d.variables[var]
    name = d.define(var, frame)
    if d.signature_sizes is not None:
        d.signature_sizes[var] = None
    if d.signature_sizes is None or not _is_type_var(d, var):
        frame.statements.append(D.AssignDoc(name, declaration(d, var)))
    return d.variables[var]


def _is_type_var(d: IRDocsifier, size: ir.Var) -> bool:
    return size.ty is ir.INT64 and size not in function_frame(d).once(_parameters) and not d.tvm.quoted_sizes


def _parameters(function: ir.Function) -> set[ir.Var]:
    return set(function.params)


@rule(ir.IntImm, token="relax")
def _integer(d: IRDocsifier, literal: ir.IntImm) -> D.Doc:
    if literal.ty is ir.INT64:
        return LiteralDoc(literal.value)
    return LiteralDoc(bool(literal.value)) if literal.ty is ir.BOOL else typed_integer(d, literal)


def size_docs(d: IRDocsifier, sizes: Sequence[ir.Expr], owner: Any = None) -> list[D.ExprDoc]:
    """Extents. In a signature, those that Python could not evaluate go in strings."""
    docs = d.docs(sizes, owner)
    if not d.signature_sizes:
        return docs
    if d.options.use_pep695 and any(_is_type_var(d, size) for size in d.signature_sizes):
        return docs

    def is_quoted(size: ir.Expr) -> bool:
        is_plain = isinstance(size, ir.IntImm) or (isinstance(size, ir.Var) and _is_type_var(d, size))
        return not is_plain and any(var in (d.signature_sizes or ()) for var in ir.variables_in(size))

    return [D.QuotedDoc(doc) if is_quoted(size) else doc for size, doc in zip(sizes, docs)]


def _shape(d: IRDocsifier, ty: ir.TensorType) -> list[D.ExprDoc]:
    if isinstance(ty.shape, tuple):
        return [d.placed(D.TupleDoc(size_docs(d, ty.shape, ty)), ty.shape, ty)]
    return [] if ty.shape is None else [d.doc(ty.shape, ty)]


def _needs_rank(ty: ir.TensorType) -> bool:
    """Whether the rank is known, and the shape does not give it."""
    if ty.ndim == -1 or ty.shape.__class__ is tuple:
        return False
    return ty.shape is None or getattr(getattr(ty.shape, "ty", None), "ndim", -1) == -1


@rule(ir.TensorType)
def _tensor_type(d: IRDocsifier, ty: ir.TensorType) -> D.Doc:
    if doc := d.remembered.get(ty):
        return doc
    args = _shape(d, ty)
    keywords = {"dtype": d.doc(ty.dtype)} if ty.dtype else {}
    if _needs_rank(ty):
        keywords["ndim"] = d.doc(ty.ndim)
    if ty.vdevice:
        keywords["vdevice"] = d.placed(d.step(Reference)(d, ty.vdevice), ty.vdevice)
    return d.remember(ty, D.CallDoc(d.R["Tensor"], args, keywords) if args or keywords else d.R["Tensor"])


@rule(ir.DTensorType)
def _dtensor_type(d: IRDocsifier, ty: ir.DTensorType) -> D.Doc:
    tensor, args = ty.tensor, _shape(d, ty.tensor)
    keywords = {"dtype": d.doc(tensor.dtype, tensor)} if tensor.dtype else {}
    keywords |= {"device_mesh": d.placed(d.step(Reference)(d, ty.mesh), ty.mesh), "placement": d.doc(ty.placement)}
    if args and tensor.dtype and not _needs_rank(tensor):
        return d.R["DTensor"](*args, *keywords.values())
    if _needs_rank(tensor):
        keywords["ndim"] = LiteralDoc(tensor.ndim)
    return D.CallDoc(d.R["DTensor"], args, keywords)


@rule(ir.ShapeType)
def _shape_type(d: IRDocsifier, ty: ir.ShapeType) -> D.Doc:
    return d.R["Shape"](ndim=d.doc(ty.ndim)) if ty.values is None else d.R["Shape"](D.ListDoc(size_docs(d, ty.values)))


@rule(ir.FuncType)
def _function_type(d: IRDocsifier, ty: ir.FuncType) -> D.Doc:
    ret = d.doc(ty.ret)
    if ty.params is not None:
        return d.R["Callable"](D.TupleDoc(d.docs(ty.params)), ret, d.doc(ty.pure))
    keywords = {} if isinstance(ty.ret, ir.AnyType) else {"ret": ret}
    keywords |= {"purity": LiteralDoc(True)} if ty.pure else {}
    return d.R["Callable"](**keywords) if keywords else d.R["Callable"]


def _as_ir(d: IRDocsifier, doc: D.ExprDoc) -> D.ExprDoc:
    """Python would index or test a bare tuple while reading."""
    return d.R["tuple"](*doc.items) if isinstance(doc, D.TupleDoc) else doc


rule(ir.AnyType)(lambda d, ty: d.R["Any"])
rule(ir.TupleType, token="relax")(lambda d, ty: d.R["Tuple"](*d.docs(ty.fields)) if ty.fields else d.R["Tuple"])
rule(ir.StringImm, token="relax")(lambda d, literal: d.R["str"](LiteralDoc(literal.value)))
rule(ir.DataTypeImm)(lambda d, literal: d.R["dtype"](LiteralDoc(literal.value)))
rule(ir.Tuple)(lambda d, value: D.TupleDoc(d.docs(value.fields)) if value.fields else d.R["tuple"]())
rule(ir.TupleGetItem)(lambda d, item: D.IndexDoc(_as_ir(d, d.doc(item.tuple)), [d.doc(item.index)]))
rule(ir.ShapeExpr)(
    lambda d, shape: d.remembered.get(shape) or d.remember(shape, d.R["shape"](D.ListDoc(size_docs(d, shape.values))))
)
rule(Parenthesized)(lambda d, items: D.TupleDoc(d.docs(items)))


@rule(ir.GlobalVar, token="relax")
def _global_var(d: IRDocsifier, var: ir.GlobalVar) -> D.Doc:
    if var.name not in d.member_names:
        return d.I["GlobalVar"](LiteralDoc(var.name))
    module, alias, frame = d.variables[ir.IRModule], d.options.module_alias, function_frame(d)
    alias = alias if d.signature_sizes is None else ""
    if alias and not frame.has_module_alias:
        frame.has_module_alias = True
        frame.statements.append(D.AssignDoc(D.IdDoc(alias), module))
    return (D.IdDoc(alias) if alias else module).attr(d.member_names[var.name])


@rule(ir.ExternFunc)
def _extern_func(d: IRDocsifier, function: ir.ExternFunc) -> D.Doc:
    if function.is_untyped:
        return d.R["ExternFunc"](d.doc(function.symbol))
    with d.frame(None, "relax"):
        return d.R["ExternFunc"](d.doc(function.symbol), d.doc(function.ty))


def _has_odd_nan(constant: ir.Constant) -> bool:
    """Whether a constant holds a NaN with other bits than those of `float("nan")`."""
    items = elements_of(constant)
    if all(item == item for item in items):
        return False
    plain = tensor_constant([item if item == item else float("nan") for item in items], constant.element)
    return plain.data != constant.data


@rule(ir.Constant)
def _constant(d: IRDocsifier, constant: ir.Constant) -> D.Doc:
    count = prod(constant.shape)
    is_inline = bool(
        not constant.shape or (0 < count <= MAX_INLINE_ELEMENTS and not d.options.show_meta) or constant.distribution
    )
    if is_inline and "float" in constant.element and not constant.distribution and _has_odd_nan(constant):
        is_inline = False
    # Each release has its own form of the metadata section, but all of them load a list of numbers.
    if not is_inline and not d.tvm.is_earlier:
        if not d.stored_constants:
            # Entries that the original text left out keep their numbers.
            taken = [
                item.index for item in ir.walk(d.root) if isinstance(item, ir.MetadataRef) and item.key == CONSTANT_KEY
            ]
            d.stored_constants[constant] = max(taken, default=-1) + 1
        first = next(iter(d.stored_constants.values()))
        return metadata_entry(CONSTANT_KEY, d.stored_constants.setdefault(constant, first + len(d.stored_constants)))
    docs = [plain_float(d, item) if isinstance(item, float) else LiteralDoc(item) for item in elements_of(constant)]
    for size in reversed(constant.shape):
        docs = [D.ListDoc(docs[start : start + size]) for start in range(0, len(docs) or 1, size or 1)]
    if constant.distribution:
        return d.R["dist.const"](docs[0], d.doc(constant.distribution))
    return d.R["const"](docs[0], d.doc(constant.element))


@rule(Spelling)
def _spelling(d: IRDocsifier, spelling: Spelling, call: ir.Call | None = None) -> D.ExprDoc:
    name, args, keywords = spelling
    return D.CallDoc(
        d.R[name], d.docs(args), {key: d.doc(value) for key, value in keywords.items()} if keywords else None
    )


@rule(ir.Call)
def _call(d: IRDocsifier, call: ir.Call) -> D.Doc:
    op = call.op
    if isinstance(op, str):
        operator = find_operator(op)
        doc: Any = d.step(Spelling)(
            d, operator.spell(call) if operator else Spelling(op, call.args, call.attrs or {}), call
        )
        doc.callee = d.placed(doc.callee, op)
        return doc  # type: ignore[no-any-return]
    if not isinstance(op, ir.ExternFunc) and isinstance(op.ty, ir.FuncType) and not call.ty_args and not call.attrs:
        return D.CallDoc(d.doc(op), d.docs(call.args))
    keywords = dict(sorted((call.attrs or {}).items(), key=lambda entry: (entry[0] != "attrs_type_key", entry[0])))
    if call.ty_args:
        keywords["ty_args"] = Parenthesized(call.ty_args)
    return d.step(Spelling)(  # type: ignore[no-any-return]
        d,
        Spelling(
            "call_packed", (op.symbol if isinstance(op, ir.ExternFunc) and op.is_untyped else op, *call.args), keywords
        ),
    )


def _annotation(d: IRDocsifier, var: ir.Var, value: ir.Expr) -> D.ExprDoc | None:
    may_hide = not d.options.show_all_ty or (value.__class__ is ir.Call and value.op in _TYPED_BY_THEIR_ARGUMENTS)
    may_hide = may_hide and not isinstance(var.ty, ir.PrimType) and not _has_sizes_of_its_own(var.ty)
    if may_hide and ir.same(value.ty, var.ty) and ir.same(_inferred(d, value), var.ty):
        return None
    return d.doc(var.ty, var)  # type: ignore[no-any-return]


def _has_sizes_of_its_own(ty: ir.Type) -> bool:
    """If such a type were left out, its sizes would read back as another function's, not as those declared here."""
    if isinstance(ty, ir.TupleType):
        return any(map(_has_sizes_of_its_own, ty.fields))
    return isinstance(ty, ir.FuncType) and bool(_mentions(ty))


def _inferred(d: IRDocsifier, value: ir.Expr) -> ir.Type | None:
    """The type that reading gives a value. A call that was built by hand may claim another."""
    if isinstance(value, ir.Call) and isinstance(value.op, str) and (operator := find_operator(value.op)):
        try:
            return operator.infer(value.args, value.attrs, value.ty_args)
        except Mistake:
            return None
    callee = value.op if isinstance(value, ir.Call) else value
    if isinstance(callee, ir.GlobalVar):
        # It may have been met before its own body had refined its signature.
        function = d.root[callee.name] if callee.name in d.member_names else None
        if not (isinstance(function, ir.Function) and ir.structural_equal(callee.ty, function.ty, True)):
            return None
    return None if isinstance(value, ir.MetadataRef) else value.ty


def _mentions(root: Any) -> Counter[ir.Var]:
    return Counter([item for item in ir.walk(root) if isinstance(item, ir.Var)])


@rule(ir.VarBinding)
def _binding(d: IRDocsifier, binding: ir.VarBinding) -> D.Doc:
    var, value = binding.var, binding.value
    if value.__class__ is ir.If:
        annotation = _annotation(d, var, value)
        return _branches(d, value, d.define(var), annotation, var.ty)
    if value.__class__ is ir.Function:
        d.function_name = d.define(var).text
        return d.doc(value)  # type: ignore[no-any-return]
    doc = d.doc(value)
    if var.ty.__class__ is ir.TupleType and d.options.syntax_sugar and ir.same((var.ty, value.ty), (ir.UNIT, ir.UNIT)):
        is_output = d.in_dataflow and not isinstance(var, ir.DataflowVar)
        if not is_output and function_frame(d).once(_mentions)[var] <= 1:
            return D.ExprStmtDoc(doc)
    annotation = _annotation(d, var, value)
    return D.AssignDoc(d.define(var), _assigned(d, doc, value, var.ty), annotation)


def _assigned(d: IRDocsifier, doc: D.ExprDoc, value: ir.Expr, ty: ir.Type) -> D.ExprDoc:
    """A bare number that is assigned reads as a tensor, or as a scalar of the variable's type."""
    return d.R["prim_value"](doc) if doc.__class__ is LiteralDoc and ty is not value.ty else doc


@rule(ir.MatchCast)
def _match_cast(d: IRDocsifier, cast: ir.MatchCast) -> D.Doc:
    ty = d.doc(cast.var.ty, cast.var)
    value = d.R["match_cast"](d.doc(cast.value), ty)
    return D.AssignDoc(d.define(cast.var), value, ty if d.options.show_all_ty else None)


def _sequence(d: IRDocsifier, sequence: ir.SeqExpr) -> tuple[list[D.StmtDoc], D.ExprDoc]:
    with d.frame() as frame:
        frame.statements += d.docs(sequence.blocks, sequence)
        return frame.statements, d.doc(sequence.result, sequence)


def _branches(
    d: IRDocsifier,
    branch: ir.If,
    target: D.ExprDoc | None = None,
    annotation: D.ExprDoc | None = None,
    ty: ir.Type = ir.ANY,
) -> D.Doc:
    condition, suites = d.doc(branch.condition, branch), []
    for sequence in (branch.true_branch, branch.false_branch):
        statements, result = _sequence(d, sequence)
        last = (
            D.AssignDoc(target, _assigned(d, result, sequence.result, ty), annotation)
            if target
            else D.ExprStmtDoc(result)
        )
        suites.append([*statements, last])
    if isinstance(condition, LiteralDoc):
        # A bare literal would be decided while reading.
        condition = d.T[getattr(branch.condition.ty, "dtype", "bool")](condition)
    return D.BranchDoc("if", _as_ir(d, condition), *suites)


rule(ir.If)(_branches)
rule(ir.BindingBlock)(lambda d, block: D.StmtBlockDoc(d.docs(block.bindings)))


@rule(ir.SeqExpr)
def _seq_expr(d: IRDocsifier, sequence: ir.SeqExpr) -> D.Doc:
    statements, result = _sequence(d, sequence)
    return D.StmtBlockDoc([*statements, D.ExprStmtDoc(result)])


@rule(ir.DataflowBlock)
def _dataflow(d: IRDocsifier, block: ir.DataflowBlock) -> D.Doc:
    outer, d.in_dataflow = d.in_dataflow, True
    statements = d.docs(block.bindings)
    d.in_dataflow = outer
    outputs = [d.doc(binding.var) for binding in block.bindings if not isinstance(binding.var, ir.DataflowVar)]
    return D.ScopeDoc(d.R["dataflow"](), [*statements, D.ExprStmtDoc(D.CallDoc(d.R["output"], outputs))])


@rule(ir.Function)
def _function(d: IRDocsifier, function: ir.Function) -> D.Doc:
    name, is_local = function_name(d, function), isinstance(function_frame(d).owner, ir.Function)
    outer, d.in_dataflow = d.in_dataflow, False
    with d.frame(function, "relax") as frame:
        sizes = d.signature_sizes = {}
        params = [d.placed(d.step(Parameter)(d, param), param) for param in function.params]
        returns = d.step(Result)(d, function)
        d.signature_sizes = None
        d.remembered.clear()
        attrs = {
            key: value
            for key, value in (function.attrs or {}).items()
            if is_local or key != "global_symbol" or value != name
        }
        if attrs:
            frame.statements.append(d.placed(D.ExprStmtDoc(d.R["func_attr"](attributes(d, attrs))), function.attrs))
        keywords = {} if function.pure else {"pure": d.doc(function.pure)}
        if not is_local and "global_symbol" not in (function.attrs or {}):
            keywords["private"] = LiteralDoc(True)
        decorator = D.CallDoc(d.R["function"], (), keywords) if keywords else d.R["function"]
        statements, result = _sequence(d, function.body)
        body = [*frame.statements, *statements, D.ExprStmtDoc(result, keyword="return")]
        doc = D.FunctionDoc(name, decorator, params, returns, body)
        outer_type_vars = dict(d.type_vars)
        names = declare_type_vars(d, doc, [size for size in sizes if _is_type_var(d, size)])
    d.in_dataflow = outer
    if not is_local:
        return doc
    # TVM repeats its header above a local function, and declares the function's sizes there.
    preamble = [*d.header(), *type_var_declarations(d, names)]
    d.type_vars, d.has_type_vars = outer_type_vars, d.has_type_vars or bool(names)
    return D.StmtBlockDoc([*preamble, doc])
