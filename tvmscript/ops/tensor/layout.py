"""Moving elements to the places that an index map gives."""

from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import as_scalar, constant, if_then_else, promote, select
from tvmscript.nodes.traversal import bound_in
from tvmscript.ops.kernels import Array, updated
from tvmscript.ops.operator import operator
from tvmscript.ops.parameters import Attribute, Tensor, tensor_type
from tvmscript.ops.relations import dims_of
from tvmscript.ops.shapes import ZERO, checked_rank, shaped, shown
from tvmscript.ops.values import as_sequence, as_size, as_value, expected
from tvmscript.symbolic import bounds, provably_at_most, simplify

_MOST_NODES = 512


class _Reach(NamedTuple):
    """The values of an index. `extent` leaves room for whole tiles, and so can go past `high`."""

    low: ir.Expr
    high: ir.Expr
    extent: ir.Expr


def _tight(low: ir.Expr, high: ir.Expr) -> _Reach:
    return _Reach(low, high, high + 1)


def _reach(index: ir.Expr, extents: Mapping[ir.Var, ir.Expr]) -> _Reach:
    def is_fixed(part: ir.Expr) -> bool:
        return not any(var in extents for var in ir.variables_in(part))

    match index:
        case _ if is_fixed(index):
            return _tight(as_size(index), as_size(index))
        case ir.Var():
            return _Reach(ZERO, extents[index] - 1, extents[index])
        case ir.Cast():
            return _reach(index.value, extents)
        case ir.FloorMod(_, divisor) if is_fixed(divisor):
            return _Reach(ZERO, as_size(divisor) - 1, as_size(divisor))
        case ir.FloorDiv(dividend, divisor) if is_fixed(divisor):
            low, high, extent = _reach(dividend, extents)
            return _Reach(low // divisor, high // divisor, (extent - extent % -divisor) // divisor)
        case ir.Mul(part, factor) if is_fixed(factor) and not provably_at_most(factor, ZERO):
            return _Reach(*[limit * factor for limit in _reach(part, extents)])
        case ir.Mul(factor, part) if is_fixed(factor) and not provably_at_most(factor, ZERO):
            return _Reach(*[limit * factor for limit in _reach(part, extents)])
        case ir.Add(left, right):
            a, b = _reach(left, extents), _reach(right, extents)
            total = _tight(a.low + b.low, a.high + b.high)
            roomy = [part.extent for part in (a, b) if provably_at_most(total.extent, part.extent)]
            return total._replace(extent=roomy[0]) if roomy else total
        case ir.Sub(left, right):
            a, b = _reach(left, extents), _reach(right, extents)
            return _tight(a.low - b.high, a.high - b.low)
    return _numeric_reach(index, extents)


def _numeric_reach(index: ir.Expr, extents: Mapping[ir.Var, ir.Expr]) -> _Reach:
    ranges = {var: (0, bounds(extent)[1] - 1) for var, extent in extents.items()}
    least, most = bounds(index, ranges)
    if most - least == float("inf"):
        raise Mistake(f"cannot tell how far the index {shown(index)} reaches")
    return _tight(as_size(int(least)), as_size(int(most)))


def _extent_for(index: ir.Expr, extents: Mapping[ir.Var, ir.Expr]) -> ir.Expr:
    """Following an index's structure takes time that grows faster than its size."""
    is_long = next(islice(ir.walk(index), _MOST_NODES, None), None) is not None
    return simplify((_numeric_reach if is_long else _reach)(index, extents).extent)


def _widened(index_map: ir.IndexMap) -> ir.IndexMap:
    """Extents are int64, so a narrower index_dtype could only overflow."""
    params = bound_in(index_map)

    def widen(item: Any) -> ir.Expr | None:
        match item:
            case ir.IntImm() | ir.Var() if item.ty is ir.INT32 and (isinstance(item, ir.IntImm) or item in params):
                return item.replace(ty=ir.INT64)
            case ir.Binary() if item.a.ty is not item.b.ty:
                return type(item)(*promote(item.a, item.b))
            case ir.Select(condition, a, b):
                return select(condition, a, b)
            case ir.PrimCall("if_then_else", (condition, a, b)):
                return if_then_else(condition, a, b)
        return None

    return ir.rewrite(index_map, widen)


def _as_index_map(value: Any) -> ir.IndexMap:
    if not isinstance(value, ir.IndexMap):
        raise expected("a lambda or a T.index_map", value)
    return _widened(value)


def _arguments(x: Any, index_map: Any, pad_value: Any = None) -> dict[str, Any]:
    dtype = tensor_type(as_value(x)).dtype
    if dtype and isinstance(pad_value, int | float):
        pad_value = constant(pad_value, ir.prim_type(dtype))
    return {"*": (x, index_map, pad_value)}


@operator("layout_transform", adapt=_arguments)
def layout_transform(
    x: Tensor,
    index_map: Annotated[ir.IndexMap, Attribute(_as_index_map)],
    pad_value: Annotated[ir.Expr | None, Attribute(lambda value: as_scalar(value, ir.INT64))] = None,
) -> ir.Type:
    """Move each element to where `index_map` sends it; other places hold `pad_value`, or 0."""
    params, indices = index_map.mapping.params, as_sequence(index_map.mapping.body)
    rank = checked_rank(len(indices))
    if pad_value and x.dtype not in (None, pad_value.ty.dtype):
        raise Mistake(f"`pad_value` must have dtype {x.dtype}, got {pad_value.ty.dtype}")
    if x.ndim not in (-1, len(params)):
        raise Mistake(f"the index map takes {len(params)} indices, but `x` has {x.ndim} dimensions")
    if (dims := dims_of(x)) is None:
        return shaped(x, None, rank)
    extents = dict(zip(params, dims))
    return shaped(x, [_extent_for(index, extents) for index in indices], rank)


@layout_transform.lowering
def _layout_transform(out: Any, x: Array, index_map: ir.IndexMap, pad_value: ir.Expr | None) -> Array:
    params, indices = index_map.mapping.params, as_sequence(index_map.mapping.body)

    def move(_: Array, *at: ir.Expr) -> tuple[Any, ir.Expr]:
        return ir.substitute(indices, dict(zip(params, at))), x[at]

    padding = Array(out.shape, lambda *at: pad_value or constant(0, x.ty))
    return updated(padding, "S" * x.ndim, x.shape, move, "transformed")
