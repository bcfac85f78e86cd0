"""Seeded arguments for a function, and the outputs of running it on them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, RunError, printable
from tvmscript.nodes.arithmetic import integer_range
from tvmscript.nodes.tensors import numpy_dtype
from tvmscript.ops.relations import contains, dims_of
from tvmscript.symbolic import simplify

DEFAULT_SIZE = 4
DEFAULT_RANK = 2
MAX_ELEMENTS = 2**30
_LARGEST_DEFAULT_SIZE = 4096
_INTEGER_BOUND = 16

Runnable = ir.PrimFunc | ir.Function


def make_inputs(
    function: Runnable, sizes: Mapping[str, int] | None = None, seed: int = 0, given: Mapping[str, Any] | None = None
) -> tuple[list[Any], dict[str, int]]:
    """An argument for each parameter, and the symbolic sizes and integer parameters that were used.

    Parameters named in `given` take those values, whose shapes then settle the sizes in their types.
    Floats are drawn from [-1, 1). Integers are small enough to index any axis of any argument.
    """
    given = given or {}
    casts = _first_casts(function)
    types = [_type_of(param, casts) for param in function.params]
    leaves = [leaf for ty in types for leaf in _leaves(ty)]
    extents = [dim for leaf in leaves for dim in dims_of(leaf) or ()]
    scalars = [param for param in function.params if isinstance(param, ir.Var) and _is_integer(param.ty)]
    variables = list(dict.fromkeys([*ir.variables_in(extents), *scalars]))
    fixed = {var: sizes[var.name] for var in variables if sizes and var.name in sizes}
    for param, ty in zip(function.params, types):
        if param.name in given:
            _learn_sizes(param if param in scalars else ty, given[param.name], fixed)
    maker = _Maker(_choose_sizes(function, variables, extents, fixed), extents, _divides(function))
    wanted = [leaf for param, ty in zip(function.params, types) if param.name not in given for leaf in _leaves(ty)]
    count = sum([prod(maker.shape(leaf)) for leaf in wanted if isinstance(leaf, ir.TensorType)])
    if count > MAX_ELEMENTS:
        raise RunError(f"the inputs would have {count:,} elements, and at most {MAX_ELEMENTS:,} are made up")
    arguments = []
    for position, (param, ty) in enumerate(zip(function.params, types)):
        try:
            if param in scalars:
                arguments.append(maker.sizes[param])
            elif param.name in given:
                arguments.append(given[param.name])
            else:
                arguments.append(maker.value(ty, np.random.default_rng([seed, position])))
        except Mistake as mistake:
            raise RunError(printable(f"no input can be made up for `{param.name}`: {mistake.message}")) from None
    return arguments, {var.name: size for var, size in maker.sizes.items()}


def outputs(function: Runnable, arguments: Sequence[Any], result: Any) -> dict[str, Any]:
    """Arrays by name: the buffers of a PrimFunc, then "result", or for a tuple "result0", "result1_0" and so on."""
    named = zip(function.params, arguments)
    buffers = {param.name: argument for param, argument in named if isinstance(param, ir.Buffer)}
    return buffers | dict(_flattened("result" + "_" * ("result" in buffers), result, function.ret))


def _flattened(name: str, value: Any, ty: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(ty, ir.ShapeType):
        yield name, np.array(value, "int64")
    elif isinstance(value, tuple):
        types = ty.fields if isinstance(ty, ir.TupleType) else [ir.ANY] * len(value)
        for index, (field, field_type) in enumerate(zip(value, types)):
            yield from _flattened(f"{name}{'_' * name[-1].isdigit()}{index}", field, field_type)
    elif isinstance(value, np.ndarray | np.generic | int | float | str):
        yield name, np.asarray(value, numpy_dtype(ty.dtype) if isinstance(ty, ir.PrimType) else None)


def _is_integer(ty: ir.Type) -> bool:
    return isinstance(ty, ir.PrimType) and ty.is_integer


def _first_casts(function: Runnable) -> dict[ir.Expr, ir.Type]:
    blocks = function.body.blocks if isinstance(function, ir.Function) else ()
    casts = [binding for block in blocks for binding in block.bindings if isinstance(binding, ir.MatchCast)]
    return {cast.value: cast.var.ty for cast in reversed(casts)}


def _type_of(param: ir.Var | ir.Buffer, casts: Mapping[ir.Expr, ir.Type]) -> Any:
    """A parameter's type, or what R.match_cast requires of it where that says more."""
    if not isinstance(param, ir.Buffer):
        return casts[param] if param in casts and contains(param.ty, casts[param]) else param.ty
    lanes = () if param.element.is_scalar else (ir.IntImm(param.element.lanes),)
    return ir.TensorType(param.shape + lanes, param.element.element.dtype)


def _leaves(ty: Any) -> list[ir.Type]:
    if isinstance(ty, ir.TupleType):
        return [leaf for field in ty.fields for leaf in _leaves(field)]
    return [ty.tensor if isinstance(ty, ir.DTensorType) else ty]


def _learn_sizes(described: Any, value: Any, sizes: dict[ir.Var, int]) -> None:
    if isinstance(described, ir.Var):
        sizes[described] = np.asarray(value).tolist()
    elif isinstance(described, ir.TupleType):
        for field, item in zip(described.fields, value):
            _learn_sizes(field, item, sizes)
    elif dims := dims_of(described):
        for dim, extent in zip(dims, value if isinstance(described, ir.ShapeType) else np.shape(value)):
            if isinstance(dim, ir.Var):
                sizes.setdefault(dim, int(extent))


def _evaluated(extent: ir.Expr, sizes: Mapping[ir.Var, int]) -> int:
    values = {var: ir.IntImm(sizes[var], var.ty) for var in ir.variables_in(extent) if var in sizes}
    value = simplify(ir.substitute(extent, values))
    if not isinstance(value, ir.IntImm):
        raise RunError(f"the extent {extent.script()} has no value for these sizes")
    return value.value


def _bounds(function: Runnable, attribute: str) -> dict[str, int]:
    stated = (function.attrs or {}).get(attribute)
    values = {name: getattr(end, "value", end) for name, end in stated.items()} if isinstance(stated, dict) else {}
    return {name: end for name, end in values.items() if isinstance(end, int)}


def _choose_sizes(
    function: Runnable, variables: Sequence[ir.Var], extents: Sequence[ir.Expr], fixed: Mapping[ir.Var, int]
) -> dict[ir.Var, int]:
    """The least power of two that leaves no extent, such as `n // 16`, empty; within the function's stated bounds."""
    lower, upper = _bounds(function, "tir_var_lower_bound"), _bounds(function, "tir_var_upper_bound")
    if wrong := [var for var, size in fixed.items() if not isinstance(size, int)]:
        raise RunError(printable(f"`{wrong[0].name}` must be one integer"))

    def sizes_around(size: int) -> dict[ir.Var, int]:
        def bounded(var: ir.Var) -> int:
            allowed = max(min(size, upper.get(var.name, size)), lower.get(var.name, 0))
            return min(allowed, integer_range(var.ty)[1])

        return {var: fixed[var] if var in fixed else bounded(var) for var in variables}

    open_extents = [extent for extent in set(extents) if any(var not in fixed for var in ir.variables_in(extent))]
    size = DEFAULT_SIZE
    while size <= _LARGEST_DEFAULT_SIZE:
        sizes = sizes_around(size)
        if all(_evaluated(extent, sizes) > 0 for extent in open_extents):
            return sizes
        size *= 2
    return sizes_around(DEFAULT_SIZE)


def _divides(function: Runnable) -> bool:
    """Whether an element of an argument might be a divisor."""
    return any(
        isinstance(item.b, ir.BufferLoad | ir.Cast)
        if isinstance(item, ir.DIVISIONS)
        else isinstance(item, ir.Call) and item.op in ("divide", "floor_divide", "mod", "floor_mod")
        for item in ir.walk(function.body)
    )


class _Maker:
    def __init__(self, sizes: dict[Any, int], extents: Sequence[ir.Expr], avoids_zero: bool) -> None:
        self.sizes = sizes
        self._extents = {extent: _evaluated(extent, sizes) for extent in set(extents)}
        if negative := [extent for extent, value in self._extents.items() if value < 0]:
            raise RunError(f"with these sizes the extent {negative[0].script()} is {self._extents[negative[0]]}")
        self._low = int(avoids_zero)
        self._high = min([_INTEGER_BOUND, *[value for value in self._extents.values() if value > 1]])

    def shape(self, ty: ir.TensorType | ir.ShapeType) -> tuple[int, ...]:
        dims = dims_of(ty)
        if dims is None:
            return (DEFAULT_SIZE,) * (DEFAULT_RANK if ty.ndim == -1 else ty.ndim)
        return tuple([self._extents[dim] for dim in dims])

    def value(self, ty: Any, random: np.random.Generator) -> Any:
        match ty:
            case ir.TensorType():
                return self._array(self.shape(ty), ty.dtype or "float32", random)
            case ir.DTensorType():
                return self.value(ty.tensor, random)
            case ir.AnyType():
                return self.value(ir.TensorType(), random)
            case ir.ShapeType():
                return self.shape(ty)
            case ir.TupleType():
                return tuple([self.value(field, random) for field in ty.fields])
            case ir.PrimType() if ty.is_scalar:
                return self._array((), ty.dtype, random).item()
            case ir.StringType():
                return "text"
        raise Mistake("it is a bare pointer" if isinstance(ty, ir.PointerType) else f"its type is {ty.script()}")

    def _array(self, shape: tuple[int, ...], dtype: str, random: np.random.Generator) -> Any:
        kind, element = ir.prim_type(dtype).kind, numpy_dtype(dtype)
        if kind != "float":
            low, high = (0, 2) if kind == "bool" else (self._low, self._high)
            return np.asarray(random.integers(low, high, shape, np.uint8), element)
        values: Any = np.asarray(random.random(shape, np.float64 if dtype == "float64" else np.float32))
        values *= 2
        values -= 1
        return values.astype(element, copy=False)
