"""The namespace `T`, and its members that make types and scalar expressions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from keyword import iskeyword
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.evaluator import Closure, Evaluator
from tvmscript.grammar.values import Builtin, MetaValue, Namespace
from tvmscript.nodes import arithmetic, indexing
from tvmscript.nodes.arithmetic import as_scalar, binary, cast, constant
from tvmscript.nodes.layouts import row_major
from tvmscript.nodes.types import FLOATS
from tvmscript.ops.intrinsics import INTRINSICS, OPEN_NAMESPACES, as_operand, as_result_type, call_intrinsic
from tvmscript.ops.values import as_attributes, as_float, as_prim_type, as_sequence, as_text, as_type, expected

_SHORT_DTYPES = {
    **{"boolean": "bool", "bf16": "bfloat16", "f16": "float16", "f32": "float32", "f64": "float64"},
    **{f"{name[0]}{bits}": f"{name}{bits}" for name in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_SYNONYMS = {
    f"tvm_{name}": name for name in ("call_packed", "call_cpacked", "call_packed_lowered", "call_cpacked_lowered")
}


def declaration(reader: Evaluator, ty: ir.Type) -> ir.Var:
    reader.effects += 1
    var = ir.Var("", ty)
    reader.declarations.add(var)
    return var


def _dtype(name: str, ty: ir.PrimType) -> Builtin:
    def convert(reader: Evaluator, expr: Any = None) -> ir.Expr:
        if expr is None:
            return declaration(reader, ty)
        if isinstance(expr, int | float | str):
            return constant(as_float(expr) if isinstance(expr, str) else expr, ty)
        return cast(as_scalar(expr), ty)

    def local_array(reader: Evaluator, shape: Any) -> ir.Buffer:
        reader.need_buffers()
        extents = tuple([indexing.as_index(size) for size in as_sequence(shape)])
        return ir.Buffer(
            "", extents, ty, scope="local", layout=None if getattr(reader, "s_tir", True) else row_major(extents)
        )

    return Builtin(f"T.{name}", convert, denoted_type=ty, subscript=local_array)


def _as_attribute_path(instruction: str) -> str:
    """`T.ptx["st.shared::cta"]` is `T.ptx.st.shared__cta`."""
    steps = [step + "_" * iskeyword(step) for step in instruction.replace("::", "__").split(".")]
    steps = [step if step.isidentifier() else f"_{step}" for step in steps]
    if not all(step.isidentifier() and step.isascii() for step in steps):
        raise Mistake(f"{instruction!r} is not the name of an instruction")
    return ".".join(steps)


def _operands(reader: Evaluator, args: Any) -> list[Any]:
    return [_operand(reader, arg) for arg in args]


def _operand(reader: Evaluator, value: Any) -> Any:
    """`value`, with the language's type on each bare integer in it."""
    if value.__class__ is int:
        return as_scalar(value, reader.integer)
    return _operands(reader, value) if value.__class__ in (tuple, list) else value


def _intrinsic(name: str) -> Builtin:
    def call(reader: Evaluator, *args: Any, **keywords: Any) -> ir.Expr:
        return call_intrinsic(name, _operands(reader, args), as_attributes(keywords, reader.integer))

    if len(name) > 500:
        raise Mistake("the name of this intrinsic is over the limit of 500 characters")
    builtin = Builtin(f"T.{name}", call)
    if name.partition(".")[0] in OPEN_NAMESPACES:
        builtin.members = lambda member: _intrinsic(f"{name}.{member}")
        builtin.subscript = lambda reader, path: _intrinsic(f"{name}.{_as_attribute_path(as_text(path))}")
    return builtin


@cache
def _find(name: str) -> Builtin | None:
    if _SYNONYMS.get(name, name) in INTRINSICS or name in OPEN_NAMESPACES:
        return _intrinsic(_SYNONYMS.get(name, name))
    try:
        return _dtype(name, ir.prim_type(_SHORT_DTYPES.get(name, name)))
    except Mistake:
        return None


T = Namespace("T", _find, lambda: [*INTRINSICS, *OPEN_NAMESPACES, *FLOATS, *_SHORT_DTYPES.values(), "void"])


def _constructor(cls: type[ir.Binary]) -> Callable[..., ir.Expr]:
    return lambda reader, a, b: cls(*arithmetic.checked_operands(cls, a, b, reader.integer))


def _folding(cls: type[ir.Binary]) -> Callable[..., ir.Expr]:
    return lambda reader, a, b, dtype=None: binary(cls, a, b, reader.integer)


for _cls in ir.BINARY_NODES:
    T.define(_cls.__name__)(_constructor(_cls))
for _name, _cls in {
    **{"min": ir.Min, "max": ir.Max, "truncdiv": ir.Div, "truncmod": ir.Mod, "floordiv": ir.FloorDiv},
    **{"floormod": ir.FloorMod, "bitwise_and": ir.BitwiseAnd, "bitwise_or": ir.BitwiseOr},
    **{"bitwise_xor": ir.BitwiseXor, "shift_left": ir.LShift, "shift_right": ir.RShift},
}.items():
    T.define(_name)(_folding(_cls))

T.define("Not")(lambda reader, a: ir.Not(arithmetic.as_condition(a)))
T.define("BitwiseNot bitwise_not")(lambda reader, a, dtype=None: arithmetic.invert(as_scalar(a, reader.integer)))
T.define("cast")(lambda reader, value, dtype: cast(as_scalar(value), as_prim_type(dtype)))
T.define("IntImm FloatImm")(lambda reader, dtype, value: constant(value, as_prim_type(dtype)))
T.define("StringImm")(lambda reader, value: ir.StringImm(as_text(value)))
T.define("Ramp ramp")(lambda reader, base, stride, lanes: indexing.ramp(*_operands(reader, (base, stride, lanes))))
T.define("Range")(lambda reader, begin, end: indexing.range_between(*_operands(reader, (begin, end))))
T.define("ceildiv")(lambda reader, a, b: (as_scalar(a, reader.integer) + b - 1) // b)
T.define("infinity")(lambda reader, dtype: constant(math.inf, as_prim_type(dtype)))
T.define("meta_var")(lambda reader, value: MetaValue(value))
T.define("Tuple")(lambda reader, *fields: ir.TupleType(tuple([as_type(field) for field in fields])))
T.define("TensorMap")(lambda reader: declaration(reader, ir.PointerType(ir.TensorMapType())))
T.define("var")(lambda reader, dtype, name="": declaration(reader, as_result_type(dtype)))
T.define("Var")(lambda reader, name, ty: declaration(reader, as_result_type(ty)))
T.define("llvm_lookup_intrinsic_id")(lambda reader, name: as_text(name))


@T.define(
    "handle Ptr ptr buffer_var",
    denoted_type=ir.HANDLE,
    subscript=lambda reader, index: T.members["handle"].function(reader, *as_sequence(index)),
)
def handle(reader: Evaluator, dtype: Any = None, storage_scope: str = "global") -> ir.Var:
    """A pointer."""
    if dtype in ("tensormap", "TensorMap", "CUtensorMap", "cuTensorMap"):
        return declaration(reader, ir.PointerType(ir.TensorMapType()))
    return declaration(
        reader, ir.PointerType(ir.VOID if dtype is None else as_result_type(dtype), as_text(storage_scope) or "global")
    )


@T.define()
def Cast(reader: Evaluator, dtype: Any, value: Any) -> ir.Expr:
    """A conversion that is kept as written."""
    ty, operand = as_prim_type(dtype), as_scalar(value, reader.integer)
    if ty.lanes != operand.ty.lanes:
        raise Mistake(f"cannot convert {operand.dtype} to {ty.dtype}: their lanes differ")
    return ir.Cast(ty, operand)


@T.define()
def Select(reader: Evaluator, condition: Any, true_value: Any, false_value: Any) -> ir.Expr:
    """One of two values, both of which are evaluated."""
    if all(isinstance(getattr(value, "ty", None), ir.PointerType) for value in (true_value, false_value)):
        return ir.Select(arithmetic.as_condition(condition), true_value, false_value)
    return arithmetic.select(condition, true_value, false_value, reader.integer)


@T.define()
def if_then_else(reader: Evaluator, cond: Any, t: Any, f: Any, dtype: Any = None) -> ir.Expr:
    """One of two values; the other is not evaluated."""
    return arithmetic.if_then_else(cond, t, f, reader.integer)


@T.define("Broadcast broadcast")
def Broadcast(reader: Evaluator, value: Any, lanes: Any) -> ir.Expr:
    """A vector of copies."""
    return ir.Broadcast(as_scalar(value, reader.integer), *indexing.lanes_of(lanes))


@T.define()
def Shuffle(reader: Evaluator, vectors: Any, indices: Any) -> ir.Expr:
    """Lanes picked from vectors laid end to end."""
    vectors, indices = _operands(reader, (vectors, indices))
    return ir.Shuffle(tuple(map(as_scalar, as_sequence(vectors))), tuple(map(indexing.as_index, as_sequence(indices))))


@T.define()
def Let(reader: Evaluator, expr: Any, where: dict[Any, Any]) -> ir.Expr:
    """An expression with one variable bound."""
    ((var, value),) = where.items()
    if not isinstance(var, ir.Var):
        raise expected("a variable", var)
    return ir.Let(var, *map(as_operand, _operands(reader, (value, expr))))


@T.define("abs")
def absolute(reader: Evaluator, x: Any, dtype: Any = None) -> ir.Expr:
    """The absolute value."""
    x = as_scalar(x, reader.integer)
    if isinstance(x, ir.IntImm | ir.FloatImm):
        return constant(abs(x.value), x.ty)
    reader.reading.charge(x)
    return (
        call_intrinsic("fabs", [x]) if x.ty.kind == "float" else ir.Select(x >= 0, x, -x) if x.ty.kind == "int" else x
    )


def _rounding(name: str, on_number: Callable[[float], int]) -> None:
    @T.define(name)
    def rounded(reader: Evaluator, x: Any, dtype: Any = None) -> ir.Expr:
        x = as_scalar(x, reader.integer)
        if isinstance(x, ir.FloatImm) and math.isfinite(x.value):
            return ir.FloatImm(math.copysign(on_number(x.value), x.value), x.ty)
        return call_intrinsic(name, [x]) if x.ty.kind == "float" else x


for _name, _on_number in {
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
    "nearbyint": round,
}.items():
    _rounding(_name, _on_number)  # type: ignore[arg-type]


@T.define()
def isinf(reader: Evaluator, x: Any) -> ir.Expr:
    """Whether a float is infinite."""
    x = as_scalar(x)
    if x.ty.kind != "float":
        return constant(False, ir.BOOL.with_lanes_of(x.ty))
    return ir.And(ir.EQ(absolute(reader, x), constant(math.inf, x.ty)), ir.Not(call_intrinsic("isnan", [x])))


@T.define()
def isfinite(reader: Evaluator, x: Any) -> ir.Expr:
    """Whether a float is neither infinite nor NaN."""
    return binary(ir.And, arithmetic.logical_not(isinf(reader, x)), ir.Not(call_intrinsic("isnan", [x])))


def _limit(position: int) -> Callable[..., ir.Expr]:
    def limit(reader: Evaluator, dtype: Any) -> ir.Expr:
        ty = as_prim_type(dtype)
        return constant(arithmetic.value_range(ty)[position], ty)

    return limit


T.define("min_value")(_limit(0))
T.define("max_value")(_limit(1))


@T.define()
def call_intrin(reader: Evaluator, dtype: Any, func_name: str, *args: Any, attrs: Any = None) -> ir.Expr:
    """Call an intrinsic by its full name."""
    name = func_name.partition(".")[2]
    name = _SYNONYMS.get(name, name)
    if name not in INTRINSICS and name.partition(".")[0] not in OPEN_NAMESPACES:
        raise Mistake(f"there is no intrinsic {func_name!r}")
    return _typed_call(reader, name, args, dtype, attrs)


def _typed_call(reader: Evaluator, op: str | ir.GlobalVar, args: Any, ty: Any, attrs: Any) -> ir.PrimCall:
    operands = tuple(map(as_operand, _operands(reader, args)))
    return ir.PrimCall(op, operands, as_result_type(ty), as_attributes(attrs, reader.integer))


@T.define()
def Call(reader: Evaluator, op: Any, args: Any, attrs: Any = None, ret_ty: Any = "void") -> ir.Expr:
    """A call with its result type and attributes spelled out."""
    if isinstance(op, ir.GlobalVar):
        return _typed_call(reader, op, args, ret_ty, attrs)
    return call_intrin(reader, ret_ty, op, *args, attrs=attrs)  # type: ignore[no-any-return]


def as_lambda(reader: Evaluator, function: Any, types: Callable[[int], ir.Type]) -> ir.Lambda:
    """A Python lambda as IR; `types` gives the type of each parameter by position."""
    if isinstance(function, Closure):
        names = [parameter.name for parameter in function.syntax.parameters]
    elif reader.reading.live and hasattr(function, "__code__"):
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
    else:
        raise expected("a lambda", function)
    params = tuple([ir.Var(name, types(position)) for position, name in enumerate(names)])
    body = reader.call(function, params, {})
    if isinstance(body, tuple | list):
        return ir.Lambda(params, tuple([as_scalar(item, reader.integer) for item in body]))
    return ir.Lambda(params, as_scalar(body, reader.integer))


@T.define()
def comm_reducer(reader: Evaluator, combiner: Any, identity: Any) -> ir.Node:
    """How a reduction combines values, and what it starts from."""
    start = tuple([as_scalar(item, reader.integer) for item in as_sequence(identity)])
    function = as_lambda(reader, combiner, lambda position: start[position % len(start)].ty)
    body = as_sequence(function.body)
    return ir.CommReducer(function.replace(body=body[0] if len(body) == 1 else body), start)


@T.define()
def index_map(reader: Evaluator, mapping: Any, *, inverse_index_map: Any = None, index_dtype: str = "int64") -> ir.Node:
    """A function from indices to indices."""

    def convert(function: Any) -> ir.Lambda:
        result = as_lambda(reader, function, lambda _: as_prim_type(index_dtype))
        for index in as_sequence(result.body):
            if not index.ty.is_integer or not index.ty.is_scalar:
                raise expected("an integer index", index)
        return result.replace(body=as_sequence(result.body))

    return ir.IndexMap(convert(mapping), convert(inverse_index_map) if inverse_index_map else None)


@T.define()
def iter_var(reader: Evaluator, v: Any, dom: Any, iter_type: str, thread_tag: str) -> ir.Node:
    """A variable with its domain."""
    if not isinstance(v, ir.Var) or not isinstance(dom, ir.Range | None):
        raise Mistake("T.iter_var takes a variable, and a T.Range or None")
    return ir.IterVar(v, dom, as_text(iter_type), as_text(thread_tag))


@T.define()
def target(reader: Evaluator, target_config: Any, host: Any = None) -> ir.Target:
    """The machine that a function is meant for."""
    from tvmscript.grammar.targets import as_target

    return as_target(target_config, host)
