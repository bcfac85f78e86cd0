"""Relax up to 0.26: boxed scalars, `tir_vars`, former attributes of operators, and the draft of February 2023."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.grammar.earlier.spellings import EarlierReader, former
from tvmscript.grammar.earlier.tir import note
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.grammar.relax import R
from tvmscript.grammar.relax.reader import RELAX_FUNCTION, Cast, RelaxReader
from tvmscript.nodes.arithmetic import as_scalar
from tvmscript.ops import Operator, find_operator
from tvmscript.ops.parameters import as_ints, as_tuple
from tvmscript.ops.values import as_prim_type, as_shape, as_type, as_value, elements_of
from tvmscript.releases import FORMER_ATTRIBUTES
from tvmscript.releases.kernels import trailing_scalars

_UNSET = ("void", "")


class KnownScalar:
    """`R.Prim(value=...)`"""

    description = "a type"

    def __init__(self, value: ir.Expr) -> None:
        self.denoted_type = value.ty
        self.value = value


class SizeCast(Cast):
    """A `match_cast` that gives the symbolic size `size` its value."""

    size: ir.Var


class EarlierRelaxReader(EarlierReader, RelaxReader):
    def signature(self, statement: s.Statement) -> tuple[tuple[Any, ...], ir.Type]:
        """A scalar that is a size can appear in an inferred result. A declared one is refined only as today."""
        params, ret = super().signature(statement)
        if not statement.syntax.returns:
            self.visible.update([(param, param) for param in params if param.alias])
        return params, ret

    def parameter(self, name: str, annotation: Any) -> ir.Var:
        """A scalar that gives a size its value is that size."""
        size = annotation.value if isinstance(annotation, KnownScalar) else None
        if isinstance(size, ir.Var) and size in self.sizes and not size.alias:
            note(size, alias=name)
            return size
        return super().parameter(name, annotation)

    def _assign_name(self, name: str, value: Any, annotation: ir.Type | None) -> None:
        if isinstance(value, SizeCast):
            note(value.size, alias=name)
            self.bindings.append(ir.MatchCast(value.size, self._flattened(value.value), self.span))
            self.visible[value.size] = value.size
            self.scope.bind(name, value.size)
        else:
            super()._assign_name(name, value, annotation)

    def emit(self, value: Any, name: str = "", annotation: ir.Type | None = None) -> ir.Var:
        return super().emit(value, name, None if _only_hides_strings(annotation, value.ty) else annotation)

    def call_operator(self, operator: Operator | None, args: Sequence[Any], keywords: dict[str, Any]) -> ir.Call:
        assert operator is not None
        release, name = self.reading.release, operator.name
        if release.void_is_unset:
            keywords = keywords | {key: None for key, v in keywords.items() if key.endswith("dtype") and v in _UNSET}
        if name in release.defaults:
            given = [parameter.name for parameter in operator.parameters[: len(args)]]
            keywords = {key: value for key, value in release.defaults[name].items() if key not in given} | keywords
        if name == "nn.pad" and release.pad_operand:
            args, keywords = (), _padding(*args, **keywords)
        if name == "call_tir" and release.relax_draft and args and isinstance(args[0], str):
            operator = find_operator("call_dps_packed")
        if name.endswith(".alloc_tensor") and release.relax_draft and len(args) == 2 and "offset" in keywords:
            args = [args[0], keywords.pop("offset"), args[1]]
        if release.boxed_scalars and name.startswith(("call_tir", "dist.call_tir")):
            args, keywords = _with_scalars(name, list(args), dict(keywords))
        former_keys = [key for key in keywords if release.buffer_variants and (name, key) in FORMER_ATTRIBUTES]
        lost = {key: keywords.pop(key) for key in former_keys}
        call = super().call_operator(operator, args, keywords)
        if kept := {key: as_ints(value) for key, value in lost.items() if value}:
            return call.replace(attrs={**(call.attrs or {}), **kept})
        return call


def _only_hides_strings(annotation: ir.Type | None, ty: ir.Type) -> bool:
    """A string had no type of its own, so its annotation is `R.Object`."""
    if not isinstance(annotation, ir.AnyType | ir.TupleType):
        return False
    return ir.same(annotation, ir.rewrite(ty, lambda part: ir.ANY if isinstance(part, ir.StringType) else None))


def _padding(data: Any, *rest: Any, **keywords: Any) -> dict[str, Any]:
    """The value came third, and prints second, as a tensor."""
    order = ("pad_value", "pad_width") if rest and isinstance(rest[0], ir.Constant) else ("pad_width", "pad_value")
    given = {"data": data, **dict(zip((*order, "pad_mode"), rest)), **keywords}
    if isinstance(value := given.get("pad_value"), ir.Constant) and not value.shape:
        given["pad_value"] = float(elements_of(value)[0])
    return given


def _with_scalars(name: str, args: list[Any], keywords: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Move `tir_vars` to the end of a kernel's arguments."""
    last = {"call_tir_inplace": 4, "call_tir_with_grad": 5}.get(name, 3)
    scalars = args.pop() if len(args) == last + 1 else keywords.pop("tir_vars", None)
    if scalars is None:
        return args, keywords
    values = getattr(as_shape(scalars).ty, "values", None)
    if values is None:
        raise Mistake("the values of `tir_vars` are not known", "list them, as in R.shape([m, n])", scalars)
    inputs = as_tuple(args[1] if len(args) > 1 else keywords["args"])
    items = [ir.TupleGetItem(inputs, at) for at in range(len(inputs.ty.fields))]
    fields = inputs.fields if isinstance(inputs, ir.Tuple) else items
    joined = ir.Tuple((*fields, *values), len(values))
    return ([args[0], joined, *args[2:]], keywords) if len(args) > 1 else (args, keywords | {"args": joined})


def with_scalars_before_outputs(functions: dict[str, Any]) -> dict[str, Any]:
    """Reorder the parameters of the kernels that are called with `tir_vars`, as today's calls pass them."""
    for name, split in trailing_scalars(functions).items():
        if split is None:
            raise Mistake(f"the calls of `{name}` disagree about which of its parameters are `tir_vars`")
        (inputs, count), params = split, functions[name].params
        functions[name] = functions[name].replace(params=(*params[:inputs], *params[-count:], *params[inputs:-count]))
    return functions


class DraftReader(EarlierRelaxReader):
    def _flattened(self, value: Any) -> Any:
        """A tuple of integers was a shape."""
        fields = value.fields if isinstance(value, ir.Tuple) and not value.tir_vars else ()
        if fields and all(isinstance(field.ty, ir.PrimType) and field.ty.is_integer for field in fields):
            return as_shape(fields)
        flat = super()._flattened(value)
        match flat:
            case ir.Call(str(op), (callee, ir.ShapeExpr() as shape)) if op.startswith(("call_tir", "call_dps")):
                return flat.replace(args=(callee, ir.Tuple((shape,))))
        return flat

    def function(self, statement: s.Statement) -> ir.Function:
        """Nothing said whether a function had effects."""
        function = super().function(statement)
        calls = [item.op for item in ir.walk(function.body) if isinstance(item, ir.Call)]
        operators = [find_operator(op) if isinstance(op, str) else op.ty for op in calls]
        return function.replace(pure=all(getattr(operator, "pure", True) for operator in operators))


_BOXED = former("R", "boxed_scalars")


@_BOXED.define(pure=False)
def Prim(reader: Evaluator, dtype: Any = None, value: Any = None) -> Any:
    """The type of a scalar, perhaps with its value."""
    if value is None:
        return as_prim_type(dtype)
    ty = as_prim_type(dtype) if dtype else ir.INT64
    scalar = as_scalar(reader.quoted(value, ty) if isinstance(value, str) else value, ty)
    return KnownScalar(scalar)


@_BOXED.define("prim_value PrimValue")
def prim_value(reader: Evaluator, value: Any, dtype: Any = None) -> Any:
    """A scalar, as opposed to a tensor. A float was float32."""
    return R.members["prim_value"].function(reader, as_scalar(value) if isinstance(value, float) else value, dtype)


@_BOXED.define(pure=False, language=RELAX_FUNCTION)
def match_cast(reader: RelaxReader, value: Any, ty: Any) -> Cast:
    """Check the type of a value while the program runs, and learn the symbolic sizes in it."""
    size = ty.value if isinstance(ty, KnownScalar) else None
    if not isinstance(size, ir.Var) or size in reader.visible:
        return Cast(as_value(value), as_type(ty))
    cast = SizeCast(as_value(value), size.ty)
    cast.size = size
    return cast


@former("R", "void_is_unset").define(denoted_type=ir.TensorType())
def Tensor(reader: Evaluator, *args: Any, **keywords: Any) -> Any:
    """The type of a tensor, whose dtype is unknown if "void"."""
    ty = R.members["Tensor"].function(reader, *args, **keywords)
    return ty.replace(dtype=None) if ty.dtype == "void" else ty
