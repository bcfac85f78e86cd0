"""The attributes of IR values that a script may use. No other attribute of any object can be reached."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, NeedsRunning, did_you_mean
from tvmscript.grammar.values import Builtin
from tvmscript.nodes.arithmetic import as_scalar, cast, describe
from tvmscript.nodes.indexing import Slices
from tvmscript.ops import find_operator
from tvmscript.ops.relations import dims_of, kernel_type
from tvmscript.ops.values import as_prim_type
from tvmscript.verify import has_effects

_MEMBERS: dict[str, list[tuple[Any, Callable[[Any], Any]]]] = {}


def attribute(cls: Any, names: str, get: Callable[[Any], Any]) -> None:
    for name in names.split():
        _MEMBERS.setdefault(name, []).append((cls, get))


def method(cls: Any, name: str = "", **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates `function(reader, value, ...)` to make it a method of values of class `cls`. See `Builtin`."""

    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        label = name or function.__name__

        def bind(value: Any) -> Builtin:
            return Builtin(
                f".{label}", lambda reader, *args, **keywords: function(reader, value, *args, **keywords), **options
            )

        attribute(cls, label, bind)
        return function

    return add


def has_member(value: Any, name: str) -> bool:
    return any(isinstance(value, cls) for cls, _ in _MEMBERS.get(name, ()))


def member_of(value: Any, name: str) -> Any:
    for cls, get in _MEMBERS.get(name, ()):
        if isinstance(value, cls):
            return get(value)
    if isinstance(value, str | list | dict | tuple | int | float) and name[0] != "_" and name in dir(type(value)):
        raise NeedsRunning(f"`.{name}` is not evaluated when text is read", "import the file instead")
    known = [key for key in _MEMBERS if has_member(value, key)]
    raise Mistake(f"{describe(value)} has no attribute `{name}` that a script can use", did_you_mean(name, known))


def _shape(ty: ir.Type) -> Any:
    dims = dims_of(ty)
    if dims is None:
        raise Mistake(f"the shape of {ty.script()} is not known")
    return ir.ShapeExpr(dims)


attribute(ir.Buffer, "shape", lambda buffer: buffer.shape)
attribute(ir.Buffer, "strides", lambda buffer: buffer.strides)
attribute(ir.Buffer, "data", ir.BufferData)
attribute(ir.Buffer, "elem_offset", lambda buffer: buffer.elem_offset or ir.IntImm(0, buffer.index_type))
attribute(ir.Buffer, "layout", lambda buffer: buffer.layout)
attribute(ir.Buffer, "ty", lambda buffer: buffer)
attribute(ir.BufferLoad | Slices, "source buffer", lambda load: load.buffer)
attribute(ir.IntImm | ir.FloatImm | ir.StringImm, "value", lambda literal: literal.value)
attribute(ir.Expr, "ty struct_info", lambda expr: expr.ty)
attribute(ir.Expr | ir.PrimType | ir.TensorType, "dtype", lambda value: value.dtype)
attribute(ir.Expr, "shape", lambda expr: _shape(expr.ty))
attribute(ir.TensorType, "shape", _shape)
attribute(ir.TensorType | ir.ShapeType, "ndim", lambda ty: ty.ndim)
attribute(ir.ShapeExpr | ir.ShapeType, "values", lambda shape: shape.values)
attribute(ir.TupleType | ir.Tuple, "fields", lambda value: value.fields)
method(dict, "items")(lambda reader, entries: list(entries.items()))
method(dict, "keys")(lambda reader, entries: list(entries))
method(dict, "values")(lambda reader, entries: list(entries.values()))
method(dict, "get")(lambda reader, entries, key, default=None: entries.get(key, default))
method(ir.Buffer, "scope")(lambda reader, buffer: buffer.scope)


@method(ir.IRModule)
def get_global_var(reader: Any, module: ir.IRModule, name: str) -> ir.GlobalVar:
    function = module[name]
    if isinstance(function, ir.PrimFunc):
        return ir.GlobalVar(name, kernel_type(function.params, function.ret, not has_effects(function)))
    return ir.GlobalVar(name, function.ty)


@method(ir.Expr | Slices)
def astype(reader: Any, value: Any, dtype: Any) -> ir.Expr:
    if isinstance(value, Slices) or isinstance(value.ty, ir.PrimType):
        return cast(as_scalar(value), as_prim_type(dtype))
    return reader.call_operator(find_operator("astype"), (value, dtype), {})  # type: ignore[no-any-return]
