"""Code for expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.abi import is_number
from tvmscript.backend.llvm import dtypes
from tvmscript.backend.llvm.arithmetic import operate
from tvmscript.backend.llvm.emitter import Emitter, Pointer, emits
from tvmscript.backend.llvm.values import I1, I32, I64, Value, integers, lane_numbers, lanes_of, literal
from tvmscript.backend.passes.ranges import is_index_type
from tvmscript.backend.passes.terms import atoms_of, coefficient_of, minus, number, plus
from tvmscript.nodes.polynomial import Terms

_SHORT_EXPRESSION = 48

emits(ir.Var)(Emitter.variable)


@emits(ir.IntImm, ir.FloatImm)
def _literal(e: Emitter, expr: Any) -> Value:
    return dtypes.constant(expr.value, expr.ty)


@emits(ir.Cast)
def _cast(e: Emitter, expr: ir.Cast) -> Value:
    if not is_number(expr.ty):
        return e.value(expr.value)
    return dtypes.convert(e.b, e.number(expr.value), expr.value.ty, expr.ty)


@emits(*ir.BINARY_NODES)
def _binary(e: Emitter, expr: Any) -> Value:
    cls, ty = expr.__class__, expr.a.ty
    if cls in (ir.EQ, ir.NE) and isinstance(ty, ir.PointerType):
        return e.b.icmp_unsigned(cls.symbol, e.own(e.value(expr.a).address), e.own(e.value(expr.b).address))
    if isinstance(expr, ir.Comparison) and (margin := e.ranges.margin(expr)) is not None:
        return e.b.spread(_compare_indices(e, cls, margin), ty.lanes)
    x, y = e.number(expr.a), e.number(expr.b)
    if ty is not expr.b.ty:
        raise e.refusal(f"the operands of {cls.__name__} have different dtypes, {ty.dtype} and {expr.b.ty.dtype}")
    if cls in ir.DIVISIONS and ty.kind != "float" and not _is_nonzero(expr.b):
        y = e.divisor(y)
    return operate(e.b, cls, x, y, ty)


def _compare_indices(e: Emitter, comparison: Any, margin: Terms) -> Value:
    """A comparison that proofs may rely on, so it is made of the same polynomial that they see."""
    is_packed = any(e.ranges.atoms[atom].operation for atom in atoms_of(margin))
    e.unit.has_constant_masks |= is_packed and e.ranges.leaves(margin) <= e.first_lanes.keys()
    if comparison in (ir.EQ, ir.NE):
        value = e.index(margin)
        return e.b.icmp_signed(comparison.symbol, value, literal(value.type, 0))
    slack = minus(margin if comparison in (ir.LT, ir.LE) else minus({}, margin), comparison in (ir.LT, ir.GT))
    varying = [atom for atom in atoms_of(slack) if e.varies(atom)]
    if e.ranges.holds(slack):
        return I1(1)
    if len(varying) == 1 and varying[0] in e.first_lanes:
        slope, lanes = coefficient_of(slack, varying[0]), e.first_lanes[varying[0]][1]
        if slope == number(-1):
            return first_lanes(e, e.index(plus(slack, 1), first_lane=True), lanes)
        if slope == number(1):
            return e.b.invert(first_lanes(e, e.index(minus({}, slack), first_lane=True), lanes))
    value = e.index(slack)
    return e.b.icmp_signed(">=", value, literal(value.type, 0))


def first_lanes(e: Emitter, count: Value, lanes: int) -> Value:
    """The mask of the lanes below `count`, which may be any int64."""
    b = e.b
    count = b.trunc(b.intrinsic("smax", b.intrinsic("smin", count, I64(lanes)), I64(0)), I32)
    return b.icmp_signed("<", lane_numbers(I32, lanes), b.spread(count, lanes))


@emits(ir.Not, ir.BitwiseNot)
def _not(e: Emitter, expr: Any) -> Value:
    return e.b.invert(e.number(expr.a))


def _is_nonzero(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.IntImm) and expr.value != 0


def _cannot_fail(*exprs: ir.Expr) -> bool:
    for count, item in enumerate(ir.walk(exprs)):
        if count > _SHORT_EXPRESSION or item.__class__ in (ir.BufferLoad, ir.PrimCall):
            return False
        if isinstance(item, ir.DIVISIONS) and item.ty.kind != "float" and not _is_nonzero(item.b):
            return False
    return True


def condition_of(e: Emitter, expr: ir.Expr) -> Value:
    return dtypes.convert(e.b, e.number(expr), expr.ty, ir.BOOL)


def branch(e: Emitter, condition: ir.Expr, then: Callable[[], Any] | None, otherwise: Callable[[], Any] | None) -> Any:
    """Generate `then` where the condition holds and `otherwise` where it does not, and merge any values they give."""
    b, holds = e.b, condition_of(e, condition)
    if lanes_of(holds) > 1:
        results = [_under_mask(e, condition, holds, truth, arm) for truth, arm in ((True, then), (False, otherwise))]
        return None if results[0] is None else b.choose(holds, *results)
    starts, after = (b.append_basic_block(), b.append_basic_block()), b.append_basic_block()
    b.cbranch(holds, *starts)
    ends = []
    for start, truth, arm in zip(starts, (True, False), (then, otherwise)):
        b.position_at_end(start)
        with e.ranges.scope():
            if arm:
                e.ranges.assume_condition(condition, truth)
            ends.append((arm and arm(), b.block))
    return _merge(e, ends, after)


def _merge(e: Emitter, ends: list[tuple[Any, Any]], after: Any) -> Any:
    b, incoming = e.b, []
    if any(isinstance(value, Pointer) for value, _ in ends):
        raise e.refusal("a condition cannot choose between pointers")
    for value, block in ends:
        b.position_at_end(block)
        if value is not None:
            incoming.append((b.spread(value, max([lanes_of(other) for other, _ in ends])), block))
        b.branch(after)
    b.position_at_end(after)
    if not incoming:
        return None
    merged = b.phi(incoming[0][0].type)
    for value, block in incoming:
        merged.add_incoming(value, block)
    return merged


def _under_mask(e: Emitter, condition: ir.Expr, holds: Value, truth: bool, arm: Callable[[], Any] | None) -> Any:
    if arm is None:
        return None
    b, outer = e.b, e.mask
    mask = holds if truth else b.invert(holds)
    e.mask = mask if outer is None else b.and_(outer, mask)
    # What all lanes share is done without a mask, and the proofs about it hold only if some lane is active.
    inside, skipped, after = b.append_basic_block(), b.append_basic_block(), b.append_basic_block()
    b.cbranch(b.any_lane(e.mask), inside, skipped)
    b.position_at_end(inside)
    with e.ranges.scope():
        e.ranges.assume_condition(condition, truth)
        value = arm()
    e.mask = outer
    unused = None if value is None or isinstance(value, Pointer) else literal(value.type, 0)
    return _merge(e, [(value, b.block), (unused, skipped)], after)


def choose(e: Emitter, condition: ir.Expr, a: ir.Expr, b: ir.Expr) -> Value:
    """`a` or `b`. The one that is not chosen cannot fail, even in a Select."""
    if _cannot_fail(a, b):
        return e.b.choose(condition_of(e, condition), e.number(a), e.number(b))
    return branch(e, condition, lambda: e.value(a), lambda: e.value(b))


@emits(ir.Select)
def _select(e: Emitter, expr: ir.Select) -> Value:
    return choose(e, expr.condition, expr.true_value, expr.false_value)


@emits(ir.And, ir.Or)
def _logical(e: Emitter, expr: Any) -> Value:
    if _cannot_fail(expr.b):
        return operate(e.b, expr.__class__, e.number(expr.a), e.number(expr.b), expr.ty)
    decided = ir.IntImm(int(expr.__class__ is ir.Or), expr.ty.element)
    return choose(e, expr.a, *((decided, expr.b) if decided.value else (expr.b, decided)))


def _fixed_lanes(e: Emitter, expr: Any) -> int:
    if e.lanes > 1:
        raise e.refusal("a vectorised loop cannot hold vectors of its own")
    return int(expr.ty.lanes)


@emits(ir.Broadcast)
def _broadcast(e: Emitter, expr: ir.Broadcast) -> Value:
    return e.b.spread(e.number(expr.value), _fixed_lanes(e, expr))


@emits(ir.Ramp)
def _ramp(e: Emitter, expr: ir.Ramp) -> Value:
    if expr.lanes == 1:
        return e.number(expr.base)
    counts = dtypes.convert(e.b, lane_numbers(I32, _fixed_lanes(e, expr)), ir.INT32, expr.ty)
    stride = dtypes.convert(e.b, e.number(expr.stride), expr.stride.ty, expr.ty)
    return operate(e.b, ir.Add, e.number(expr.base), operate(e.b, ir.Mul, stride, counts, expr.ty), expr.ty)


def picked_lanes(e: Emitter, vectors: tuple[ir.Expr, ...], picks: Any) -> Value:
    values = [e.number(vector) for vector in vectors]
    places = [(value, lane) for value in values for lane in range(lanes_of(value))]
    if not all(isinstance(pick, int) and 0 <= pick < len(places) for pick in picks):
        raise e.refusal(f"a shuffle picks lanes by constants from 0 to {len(places) - 1}")
    if len(values) == 1 and len(picks) > 1 and len(places) > 1:
        return e.b.shuffled(values[0], values[0], integers(I32, picks))
    return e.b.gathered([e.b.lane(*places[pick]) for pick in picks])


@emits(ir.Shuffle)
def _shuffle(e: Emitter, expr: ir.Shuffle) -> Value:
    _fixed_lanes(e, expr)
    return picked_lanes(e, expr.vectors, [getattr(index, "value", None) for index in expr.indices])


def bind(e: Emitter, var: ir.Var, expr: ir.Expr) -> None:
    if not (is_index_type(var.ty) and var.ty is expr.ty and var.ty.is_scalar):
        value = e.value(expr)
        if isinstance(var.ty, ir.PrimType) and isinstance(expr.ty, ir.PrimType) and value is not None:
            value = value if isinstance(value, Pointer) else dtypes.convert(e.b, value, expr.ty, var.ty)
        return e.define(var, value)
    terms = e.ranges.terms(expr)
    value = e.index(terms)
    if (atom := e.ranges.bind(var, terms)) is not None:
        e.define(atom, value)
    e.define(var, e.b.resized(value, dtypes.register_type(var.ty), True))


@emits(ir.Let)
def _let(e: Emitter, expr: ir.Let) -> Value:
    with e.ranges.scope():
        bind(e, expr.var, expr.value)
        return e.value(expr.body)
