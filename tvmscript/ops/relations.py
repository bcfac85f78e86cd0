"""How Relax types relate: which contains which, where two meet, and what a call returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, counted
from tvmscript.nodes.arithmetic import cast
from tvmscript.symbolic import provably_different, provably_equal, simplify


def dims_of(ty: ir.Type) -> tuple[ir.Expr, ...] | None:
    """The extents of a tensor or the values of a shape, if they are known."""
    if isinstance(ty, ir.TensorType):
        return dims_of(ty.shape.ty) if isinstance(ty.shape, ir.Expr) else ty.shape
    if isinstance(ty, ir.DTensorType):
        return dims_of(ty.tensor)
    return ty.values if isinstance(ty, ir.ShapeType) else None


def _same_dims(a: ir.Type, b: ir.Type) -> bool:
    if isinstance(a, ir.TensorType) and isinstance(b, ir.TensorType) and a.shape is b.shape:
        return True
    x, y = dims_of(a), dims_of(b)
    return x is not None and y is not None and len(x) == len(y) and all(map(provably_equal, x, y))


def contains(general: Any, specific: Any) -> bool:
    """Whether every value of type `specific` is known to have type `general`."""
    if general is specific or isinstance(general, ir.AnyType):
        return True
    if type(general) is not type(specific):
        return False
    if isinstance(general, ir.TensorType):
        return (
            general.dtype in (None, specific.dtype)
            and general.ndim in (-1, specific.ndim)
            and (general.vdevice is None or ir.same(general.vdevice, specific.vdevice))
            and (general.shape is None or _same_dims(general, specific))
        )
    if isinstance(general, ir.ShapeType):
        return general.ndim in (-1, specific.ndim) and (general.values is None or _same_dims(general, specific))
    if isinstance(general, ir.TupleType):
        return len(general.fields) == len(specific.fields) and all(map(contains, general.fields, specific.fields))
    if isinstance(general, ir.FuncType):
        return general.pure <= specific.pure and _contains_function(general, specific)
    if isinstance(general, ir.DTensorType):
        return ir.same(general.replace(tensor=specific.tensor), specific) and contains(general.tensor, specific.tensor)
    return ir.same(general, specific)


def _contains_function(general: ir.FuncType, specific: ir.FuncType) -> bool:
    if general.params is None or specific.params is None:
        return general.params is None and contains(general.ret, specific.ret)
    # The sizes in a signature are its own, so those of `specific` are first given the names of `general`.
    sizes: dict[ir.Var, ir.Expr] = {}
    match_sizes(ir.TupleType(specific.params), ir.TupleType(general.params), sizes)
    params, ret = ir.substitute((specific.params, specific.ret), sizes)
    return contains(ir.TupleType(general.params), ir.TupleType(params)) and contains(general.ret, ret)


def _distinct_numbers(a: ir.Expr, b: ir.Expr) -> bool:
    return isinstance(a, ir.IntImm) and isinstance(b, ir.IntImm) and a.value != b.value


def contradicts(a: Any, b: Any, symbolic: bool = False) -> bool:
    """Whether it is certain that no value has both types.

    Of two extents, TVM objects only to different numbers. With `symbolic`, `n` and `n + 1` count as well.
    """
    if a is b or isinstance(a, ir.AnyType) or isinstance(b, ir.AnyType):
        return False
    if isinstance(a, ir.DTensorType) or isinstance(b, ir.DTensorType):
        return contradicts(getattr(a, "tensor", a), getattr(b, "tensor", b), symbolic)
    if type(a) is not type(b):
        return True
    if isinstance(a, ir.TupleType):
        return len(a.fields) != len(b.fields) or any(contradicts(x, y, symbolic) for x, y in zip(a.fields, b.fields))
    if isinstance(a, ir.TensorType) and a.dtype and b.dtype and a.dtype != b.dtype:
        return True
    if isinstance(a, ir.TensorType | ir.ShapeType):
        different_rank = a.ndim != b.ndim and -1 not in (a.ndim, b.ndim)
        differ = provably_different if symbolic else _distinct_numbers
        return different_rank or any(map(differ, dims_of(a) or (), dims_of(b) or ()))
    if isinstance(a, ir.FuncType):
        return a.params is not None and b.params is not None and len(a.params) != len(b.params)
    return isinstance(a, ir.PrimType)


def join(a: Any, b: Any) -> ir.Type:
    """The most specific type that contains both."""
    if a is b or type(a) is not type(b):
        return a if a is b else ir.ANY
    if isinstance(a, ir.TensorType | ir.ShapeType):
        rank = a.ndim if a.ndim == b.ndim else -1
        if isinstance(a, ir.ShapeType):
            return a if _same_dims(a, b) else ir.ShapeType(None, rank)
        vdevice = a.vdevice if ir.same(a.vdevice, b.vdevice) else None
        return ir.TensorType(
            a.shape if _same_dims(a, b) else None, a.dtype if a.dtype == b.dtype else None, rank, vdevice
        )
    if isinstance(a, ir.TupleType) and len(a.fields) == len(b.fields):
        return ir.TupleType(tuple(map(join, a.fields, b.fields)))
    if isinstance(a, ir.FuncType):
        if ir.structural_equal(a, b, map_free_vars=True):
            return a
        is_alike = a.params is not None and b.params is not None and len(a.params) == len(b.params)
        params = tuple(map(join, a.params or (), b.params)) if is_alike else None
        return ir.FuncType(params, join(a.ret, b.ret), a.pure and b.pure)
    if isinstance(a, ir.DTensorType) and ir.same(a.replace(tensor=b.tensor), b):
        return a.replace(tensor=join(a.tensor, b.tensor))
    return a if ir.same(a, b) else ir.ANY


def restricted(ty: Any, visible: Mapping[ir.Var, ir.Expr]) -> ir.Type:
    """`ty` as seen from a scope in which only some variables have a meaning; shapes that use others are forgotten."""
    if isinstance(ty, ir.TupleType):
        return ir.TupleType(tuple([restricted(field, visible) for field in ty.fields]))
    if isinstance(ty, ir.DTensorType):
        return ty.replace(tensor=restricted(ty.tensor, visible))
    if not isinstance(ty, ir.TensorType | ir.ShapeType):
        return ty  # type: ignore[no-any-return]
    field = "shape" if isinstance(ty, ir.TensorType) else "values"
    shape = getattr(ty, field)
    used = [shape] if isinstance(shape, ir.Var) else ir.variables_in(shape)
    if not all(var in visible for var in used):
        return ty.replace(**{field: None}, rank=ty.ndim)
    if all(visible[var] is var for var in used):
        return ty
    if isinstance(shape, ir.Var):
        value = visible[shape]
        return ty.replace(shape=value.values if isinstance(value, ir.ShapeExpr) else value)
    dims = [old if new is old else simplify(new) for old, new in zip(shape, ir.substitute(shape, visible))]
    return ty.replace(**{field: tuple(dims)})


def sizes_defined_by(ty: ir.Type) -> list[ir.Var]:
    """The symbolic sizes that a value of this type gives values to: those that stand alone as an extent."""
    if isinstance(ty, ir.TupleType):
        return [size for field in ty.fields for size in sizes_defined_by(field)]
    return [dim for dim in dims_of(ty) or () if isinstance(dim, ir.Var)]


def match_sizes(param: ir.Type, given: ir.Type, sizes: dict[ir.Var, ir.Expr]) -> None:
    """Add to `sizes` what an argument of type `given` says about the symbolic sizes in `param`."""
    if isinstance(param, ir.TupleType) and isinstance(given, ir.TupleType):
        for field, given_field in zip(param.fields, given.fields):
            match_sizes(field, given_field, sizes)
    shape = given.shape if isinstance(given, ir.TensorType) else None
    if isinstance(param, ir.TensorType) and isinstance(param.shape, ir.Var) and shape is not None:
        sizes.setdefault(param.shape, ir.ShapeExpr(shape) if isinstance(shape, tuple) else shape)
    for dim, value in zip(dims_of(param) or (), dims_of(given) or ()):
        if isinstance(dim, ir.Var):
            sizes.setdefault(dim, cast(value, dim.ty))


def call_result(callee: ir.Type, args: Sequence[ir.Expr]) -> ir.Type:
    """The type of calling a function of type `callee`."""
    if not isinstance(callee, ir.FuncType):
        raise Mistake(f"a value of type {callee.script()} cannot be called")
    if callee.params is None:
        return callee.ret
    if len(args) != len(callee.params):
        raise Mistake(f"the function takes {counted(len(callee.params), 'argument')}, got {len(args)}")
    sizes: dict[ir.Var, ir.Expr] = {}
    for position, (param, arg) in enumerate(zip(callee.params, args), 1):
        match_sizes(param, arg.ty, sizes)
        if contradicts(param, arg.ty):
            raise Mistake(f"argument {position} must be {param.script()}, got {arg.ty.script()}", culprit=arg)
    return restricted(callee.ret, sizes)


def kernel_type(params: Sequence[ir.Var | ir.Buffer], ret: ir.Type, pure: bool = False) -> ir.FuncType:
    """The type that Relax sees of a PrimFunc."""
    types: list[ir.Type] = []
    for param in params:
        if isinstance(param, ir.Buffer):
            types.append(ir.TensorType(tuple([cast(dim, ir.INT64) for dim in param.shape]), param.dtype))
        else:
            types.append(param.ty if isinstance(param.ty, ir.PrimType) else ir.ANY)
    return ir.FuncType(tuple(types), ir.ANY if isinstance(ret, ir.PointerType) else ret, pure)
