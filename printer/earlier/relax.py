"""Relax calls and scalars, as earlier releases write them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import ScriptError
from tvmscript.ops.operator import Spelling
from tvmscript.ops.values import tensor_constant
from tvmscript.printer import docs as D
from tvmscript.printer.docs import LiteralDoc
from tvmscript.printer.docsifier import IRDocsifier, rule, todays_rule
from tvmscript.printer.earlier.expressible import states_string, written_operands
from tvmscript.printer.modules import Reference, by_label, plain_float
from tvmscript.printer.relax import Parameter, Result, size_docs
from tvmscript.releases import FORMER_ATTRIBUTES
from tvmscript.releases.kernels import trailing_scalars

_SCALARS = (
    ir.IntImm,
    ir.FloatImm,
    ir.Arithmetic,
    ir.Comparison,
    ir.Cast,
    ir.Select,
    ir.Not,
    ir.BitwiseNot,
    ir.PrimCall,
)


class _Scalars:
    """The scalar variables of a Relax function. Those that sizes or arithmetic mention are `symbols`."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self.carriers: dict[ir.Var, D.ExprDoc] = {}
        self.values: dict[ir.Var, ir.Expr | None] = {}

    @cached_property
    def symbols(self) -> set[ir.Var]:
        holders = (ir.Type, ir.ShapeExpr, *_SCALARS)
        parts = [
            item for item in ir.walk(self.root, lambda item: not isinstance(item, holders)) if isinstance(item, holders)
        ]
        return set(ir.variables_in(list(dict.fromkeys(parts))))

    def is_symbol(self, var: ir.Var) -> bool:
        return isinstance(var.ty, ir.PrimType) and (bool(var.alias) or var in self.symbols)

    def value_of(self, expr: ir.Expr) -> ir.Expr | None:
        """What a scalar is known to equal, in terms of symbols."""
        is_scalar = isinstance(expr, (ir.Var, *_SCALARS)) and {ir.Call, ir.GlobalVar}.isdisjoint(
            map(type, ir.walk(expr))
        )
        return self.values.get(expr, expr) if is_scalar else None  # type: ignore[call-overload]


def _scalars(d: IRDocsifier) -> _Scalars:
    frame = next((frame for frame in d.frames if isinstance(frame.owner, ir.Function)), d.frames[0])
    return frame.once(_Scalars)


def _unboxed(d: IRDocsifier, make: Callable[[], Any]) -> Any:
    outer, d.boxes_scalars = d.boxes_scalars, False
    try:
        return make()
    finally:
        d.boxes_scalars = outer


@rule(ir.TensorType, ir.DTensorType, ir.ShapeType, ir.ShapeExpr, ir.IndexMap, dict, token="relax", when="boxed_scalars")
def _holder_of_sizes(d: IRDocsifier, node: Any) -> D.ExprDoc:
    return _unboxed(d, lambda: todays_rule(d, node, "boxed_scalars"))  # type: ignore[no-any-return]


@rule(ir.Var, *_SCALARS, *ir.BINARY_NODES, token="relax", when="boxed_scalars")
def _scalar(d: IRDocsifier, node: Any) -> D.Doc:
    if not d.boxes_scalars or not isinstance(node.ty, ir.PrimType):
        return todays_rule(d, node, "boxed_scalars")  # type: ignore[no-any-return]
    scalars = _scalars(d)
    if node in scalars.values:
        return d.variables[node]
    return scalars.carriers.get(node) or d.R["prim_value"](_holder_of_sizes(d, node))


@rule(ir.PrimType, token="relax", when="boxed_scalars")
def _prim_type(d: IRDocsifier, ty: ir.PrimType) -> D.Doc:
    return d.R["Prim"](d.doc(ty.dtype)) if d.boxes_scalars else d.T[ty.dtype]


def _known(d: IRDocsifier, ty: ir.Type, value: ir.Expr | None) -> D.ExprDoc:
    """A type, with the value of a scalar where that is known."""
    if value is None or not isinstance(ty, ir.PrimType):
        return d.doc(ty)  # type: ignore[no-any-return]
    (doc,) = _unboxed(d, lambda: size_docs(d, [value]))
    return d.R["Prim"](value=doc)


def _carrier(d: IRDocsifier, symbol: ir.Var) -> D.ExprDoc:
    name = _scalars(d).carriers[symbol] = d.define(ir.Var(symbol.alias or f"{symbol.name}_value"))
    return name


@rule(Parameter, when="boxed_scalars")
def _parameter(d: IRDocsifier, var: ir.Var) -> D.AssignDoc:
    scalars = _scalars(d)
    if scalars.is_symbol(var):
        annotation = _known(d, var.ty, var)
        return D.AssignDoc(_carrier(d, var), None, annotation)
    if isinstance(var.ty, ir.PrimType):
        scalars.values[var] = None
    return D.AssignDoc(d.define(var), None, d.doc(var.ty, var))


@rule(Result, when="boxed_scalars")
def _result(d: IRDocsifier, function: ir.Function) -> D.Doc:
    doc = _result_type(d, function)
    # TVM declares the sizes in the result first.
    if declarations := d.frames[-1].statements:
        places = {d.variables.get(var): at for at, var in enumerate(ir.variables_in(function.ret))}
        declarations.sort(key=lambda line: places.get(getattr(line, "target", None), len(places)))
    return doc


def _result_type(d: IRDocsifier, function: ir.Function) -> D.Doc:
    if not isinstance(function.ret, ir.PrimType):
        return d.doc(function.ret)  # type: ignore[no-any-return]
    scalars, value = _scalars(d), function.body.result
    bound = {binding.var: binding for block in function.body.blocks for binding in block.bindings}
    while isinstance(binding := bound.get(value), ir.VarBinding):  # type: ignore[call-overload]
        value = binding.value
    known = scalars.value_of(value)
    is_visible = known and known.ty is function.ret and all(var in d.variables for var in ir.variables_in(known))
    return _known(d, function.ret, known if is_visible else None)


@rule(ir.VarBinding, ir.MatchCast, when="boxed_scalars")
def _binding(d: IRDocsifier, binding: ir.VarBinding | ir.MatchCast) -> D.Doc:
    var = binding.var
    if not isinstance(var.ty, ir.PrimType):
        return todays_rule(d, binding)  # type: ignore[no-any-return]
    scalars = _scalars(d)
    if scalars.is_symbol(var):
        if isinstance(binding, ir.VarBinding):
            message = f"TVM {d.tvm.name} cannot express arithmetic or a size that uses the computed scalar `{var.name}`"
            raise ScriptError.at(binding.span, message)
        ty = _known(d, var.ty, var)
        value = d.R["match_cast"](d.doc(binding.value), ty)
        return D.AssignDoc(_carrier(d, var), value, ty)
    doc = todays_rule(d, binding)
    is_known = isinstance(binding, ir.VarBinding) and binding.value.ty is var.ty
    known = scalars.values[var] = scalars.value_of(binding.value) if is_known else None
    if known is not None and isinstance(doc, D.AssignDoc):
        doc.annotation = _known(d, var.ty, known)
    return doc  # type: ignore[no-any-return]


def _states_strings(root: Any) -> bool:
    return any(map(states_string, ir.walk(root)))


@rule(ir.StringType, token="relax", when="is_earlier")
def _string_type(d: IRDocsifier, ty: ir.StringType) -> D.Doc:
    """Text that was dated as this release may still have used today's spelling, which must not be lost."""
    return todays_rule(d, ty) if d.frames[0].once(_states_strings) else d.R["Any"]


@rule(Reference, when="unscoped_devices")
def _reference(d: IRDocsifier, info: ir.VDevice | ir.DeviceMesh) -> D.Doc:
    if isinstance(info, ir.VDevice) and info.label:
        declared = [item for item in ir.walk(getattr(d.root, "global_infos", None)) if isinstance(item, ir.VDevice)]
        if info.scope == next((device.scope for device in declared if device.label == info.label), "global"):
            return LiteralDoc(info.label)
    return by_label(d, info)


def _splits(root: Any) -> dict[str, tuple[int, int] | None]:
    """The kernels that print with their scalars last."""
    return trailing_scalars(root.functions) if isinstance(root, ir.IRModule) else {}


def written_order(d: IRDocsifier, function: ir.PrimFunc) -> tuple[Any, ...]:
    """A kernel's parameters, with those that its calls pass as `tir_vars` after its outputs."""
    params = function.params
    if not d.tvm.boxed_scalars or not any(isinstance(param, ir.Var) for param in params):
        return params
    split = next((split for name, split in d.frames[0].once(_splits).items() if d.root[name] is function), None)
    return (*params[: split[0]], *params[sum(split) :], *params[split[0] : sum(split)]) if split else params


def _with_tir_vars(d: IRDocsifier, spelling: Spelling) -> Spelling:
    name, (kernel, args), keywords = spelling
    if not getattr(args, "tir_vars", 0) or not d.frames[0].once(_splits).get(getattr(kernel, "name", ""), True):
        return spelling
    inputs, scalars = args.fields[: -args.tir_vars], args.fields[-args.tir_vars :]
    return Spelling(name, (kernel, ir.Tuple(inputs)), {**keywords, "tir_vars": ir.ShapeExpr(scalars)})


def _with_bounds_as_attributes(spelling: Spelling) -> Spelling:
    name, (data, *bounds), keywords = spelling
    if not all(isinstance(bound, ir.Tuple) for bound in bounds):
        return spelling
    lists = {key: bound.fields for key, bound in zip(("axes", "begin", "end", "strides"), bounds)}
    return Spelling(name, (data,), {**lists, "strides": lists.get("strides"), **keywords})


class _Unboxed(NamedTuple):
    """An attribute that holds scalars, which are not Relax values there."""

    value: Any


rule(_Unboxed)(lambda d, attribute: _unboxed(d, lambda: d.doc(attribute.value)))


class _Floats(NamedTuple):
    """An operator's attribute that is known to hold floats, so that whole ones need no fraction."""

    value: Any


@rule(_Floats)
def _floats(d: IRDocsifier, attribute: _Floats) -> D.Doc:
    value = attribute.value
    doc = D.ListDoc(d.docs(map(_Floats, value))) if isinstance(value, tuple) else plain_float(d, value)
    return d.placed(doc, value)  # type: ignore[no-any-return]


def _holds_floats(value: Any) -> bool:
    return value.__class__ is float or (value.__class__ is tuple and set(map(type, value)) == {float})


def _holds_scalars(value: Any) -> bool:
    return isinstance(value, (ir.Var, *_SCALARS)) or (value.__class__ is tuple and any(map(_holds_scalars, value)))


@rule(Spelling, when="is_earlier")
def _spelling(d: IRDocsifier, spelling: Spelling, call: ir.Call | None = None) -> D.Doc:
    release, op = d.tvm, spelling.name
    if release.boxed_scalars and "call_tir" in op:
        spelling = _with_tir_vars(d, spelling)
    elif op == "strided_slice" and release.slice_attributes:
        spelling = _with_bounds_as_attributes(spelling)
    _, args, given = spelling
    keywords = {
        release.keyword(f"R.{op}", key): "void"
        if value is None and release.void_is_unset and key.endswith("dtype")
        else value
        for key, value in given.items()
        if (key, value) not in release.fixed_attributes.get(op, {}).items()
    }
    # Text that was read as this release may hold what the release lacks, which must not be lost.
    former = {key: value for key, value in (call and call.attrs or {}).items() if (op, key) in FORMER_ATTRIBUTES}
    keywords |= {**release.former_attributes.get(op, {}), **former}
    if release.boxed_scalars and op != "layout_transform":
        keywords |= {key: _Unboxed(value) for key, value in keywords.items() if _holds_scalars(value)}
    args = written_operands(op, args, release)
    if op == "nn.pad" and release.pad_operand:
        keywords["pad_value"] = tensor_constant(keywords["pad_value"], args[0].ty.dtype)
    elif op == "hint_on_device" and release.unscoped_devices:
        args = args[:2]
    if release.short_floats and call:
        keywords |= {key: _Floats(value) for key, value in keywords.items() if _holds_floats(value)}
    return todays_rule(d, Spelling(op, args, keywords))  # type: ignore[no-any-return]
