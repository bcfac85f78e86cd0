"""The least and the greatest value of an index while loops run, as expressions of the other variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import binary, cast, constant, fold, is_constant, promote, select
from tvmscript.symbolic.simplifier import INDEX_TYPES, Simplifier, bounds, provably_equal, simplify

MAX_SIZE = 512
_NEGATED: dict[type, type] = {ir.LT: ir.GE, ir.LE: ir.GT, ir.GT: ir.LE, ir.GE: ir.LT, ir.EQ: ir.NE, ir.NE: ir.EQ}


class Interval(NamedTuple):
    """Both ends are included; None is no end. One object at both ends makes a point."""

    low: ir.Expr | None
    high: ir.Expr | None

    @property
    def point(self) -> ir.Expr | None:
        return self.low if self.low is self.high else None

    def mapped(self, function: Callable[[ir.Expr], ir.Expr]) -> Interval:
        low = self.low and function(self.low)
        return Interval(low, low if self.low is self.high else self.high and function(self.high))


EVERYTHING = Interval(None, None)


def _both(cls: type[ir.Binary], a: ir.Expr | None, b: ir.Expr | None) -> ir.Expr | None:
    return a and b and binary(cls, a, b)


def _either(cls: type[ir.Binary], a: ir.Expr | None, b: ir.Expr | None) -> ir.Expr | None:
    return _both(cls, a, b) or a or b


class Intervals:
    """`loops` are the variables that vary, `values` those that stand for an expression, and the rest are fixed.

    Like TVM, this looks into arithmetic only: the result of a call or of a bit operation could be anything.
    """

    def __init__(self) -> None:
        self.loops: dict[ir.Var, Interval] = {}
        self.values: dict[ir.Var, ir.Expr] = {}
        self.changing: set[ir.Buffer] = set()
        self._sizes: dict[ir.Node, int] = {}
        self._forget()

    def _forget(self) -> None:
        self._known: dict[ir.Expr, Interval] = {}

    def define(self, var: ir.Var, value: ir.Expr) -> None:
        """A value that would grow very long, with the names in it written out, counts as unknown."""
        size = 1 if value.__class__ is ir.Var and value not in self.values else self.size_of(value)
        self.values[var], self._sizes[var] = value, size
        if size > MAX_SIZE:
            self._sizes[var], self.loops[var] = 1, EVERYTHING
            del self.values[var]

    def size_of(self, expr: ir.Expr) -> int:
        """The number of nodes in `expr` with names written out, or at least `MAX_SIZE + 1`."""
        parts = ir.walk(expr, lambda part: not isinstance(part, ir.Variable))
        return sum([self._sizes.get(part, 1) for part in islice(parts, MAX_SIZE + 1)])

    def vary(self, var: ir.Var, start: ir.Expr, extent: ir.Expr) -> None:
        self.loops[var] = self.covering(start, extent)
        self._forget()

    def covering(self, start: ir.Expr, extent: ir.Expr) -> Interval:
        """What a range covers."""
        if is_constant(extent, 1):
            return self.of(start)
        return Interval(self.of(start).low, self.of(binary(ir.Sub, binary(ir.Add, extent, start), 1)).high)

    def of(self, expr: Any) -> Interval:
        cls = expr.__class__
        if cls is ir.IntImm or (cls is ir.Var and expr not in self.values):
            return self.loops.get(expr) or Interval(expr, expr)
        interval = self._known.get(expr)
        if interval is None:
            interval = self._known[expr] = self._binary(expr) if isinstance(expr, ir.Binary) else self._other(expr)
        return interval

    def _other(self, expr: Any) -> Interval:
        match expr:
            case ir.Var():
                return self.of(self.values[expr])
            case ir.Broadcast(value):
                return self.of(value)
            case ir.Cast(ty, value) if ty.is_scalar:
                inner = self.of(value)
                keeps_order = value.ty.kind != "float" and (ty in INDEX_TYPES or ty.kind == "float")
                return inner.mapped(lambda end: cast(end, ty)) if inner.point or keeps_order else EVERYTHING
            case ir.Select(_, true_value, false_value):
                a, b = self.of(false_value), self.of(true_value)
                return Interval(_both(ir.Min, a.low, b.low), _both(ir.Max, a.high, b.high))
            case ir.Ramp(base, ir.IntImm(stride), lanes, False):
                reach = stride * (lanes - 1)
                low, high = self.of(base)
                return Interval(low and low + min(reach, 0), high and high + max(reach, 0))
            case ir.BufferLoad(buffer, indices) if expr.ty.is_integer and buffer not in self.changing:
                points = [self.of(index).point for index in indices]
                if all(points):
                    load = ir.BufferLoad(buffer, tuple(points))  # type: ignore[arg-type]
                    return Interval(load, load)
            case ir.PrimCall("vscale"):
                return Interval(expr, expr)
        return EVERYTHING

    def _binary(self, expr: ir.Binary) -> Interval:
        cls = expr.__class__
        if cls in (ir.BitwiseAnd, ir.BitwiseOr, ir.BitwiseXor, ir.LShift, ir.RShift):
            return EVERYTHING
        a, b = self.of(expr.a), self.of(expr.b)
        if (x := a.point) and (y := b.point):
            # An axis may be narrower or wider than the value that it stands for.
            x, y = (x, y) if x.ty is expr.a.ty and y.ty is expr.b.ty else promote(x, y)
            point = expr if x is expr.a and y is expr.b else fold(cls, x, y) or cls(x, y)
            return Interval(point, point)
        if expr.ty.kind == "bool":
            return Interval(constant(0, ir.BOOL), constant(1, ir.BOOL))
        if expr.ty.element not in INDEX_TYPES:
            return EVERYTHING
        if cls is ir.Add:
            return Interval(_both(cls, a.low, b.low), _both(cls, a.high, b.high))
        if cls is ir.Sub:
            return Interval(_both(cls, a.low, b.high), _both(cls, a.high, b.low))
        if cls is ir.Min:
            return Interval(_both(cls, a.low, b.low), _either(cls, a.high, b.high))
        if cls is ir.Max:
            return Interval(_either(cls, a.low, b.low), _both(cls, a.high, b.high))
        if cls is ir.Mul and a.point:
            a, b = b, a
        if not (fixed := b.point) or (cls is not ir.Mul and is_constant(fixed, 0)):
            return EVERYTHING
        return _remainders(expr, a, fixed) if cls is ir.FloorMod or cls is ir.Mod else _scaled(cls, a, fixed)

    @contextmanager
    def assuming(self, condition: ir.Expr, holds: bool) -> Iterator[None]:
        """Narrows loops for as long as the context lasts, if `condition` compares each only with numbers."""
        before: dict[ir.Var, Interval] = {}
        for var, limit in self._limits(condition, holds) if self.loops else ():
            before.setdefault(var, self.loops[var])
            low, high = self.loops[var]
            narrowed = Interval(_either(ir.Max, low, limit.low), _either(ir.Min, high, limit.high)).mapped(simplify)
            if not (narrowed.low and narrowed.high and bounds(narrowed.high - narrowed.low)[1] < 0):
                self.loops[var] = narrowed
                self._forget()
        yield
        if before:
            self.loops |= before
            self._forget()

    def _limits(self, condition: ir.Expr, holds: bool) -> list[tuple[ir.Var, Interval]]:
        limits, pending = [], [(condition, holds)]
        while pending:
            part, holds = pending.pop()
            if isinstance(part, ir.And if holds else ir.Or):
                pending += [(part.a, holds), (part.b, holds)]
            elif isinstance(part, ir.Not):
                pending.append((part.a, not holds))
            elif isinstance(part, ir.PrimCall) and part.op == "likely":
                pending.append((part.args[0], holds))
            elif isinstance(part, ir.Comparison) and part.a.ty in INDEX_TYPES:
                variables = ir.variables_in(part)
                limit = len(variables) == 1 and variables[0] in self.loops and _solved(part, holds, variables[0])
                if not limit:
                    return []
                limits.append((variables[0], limit))
        return limits


def _solved(comparison: ir.Comparison, holds: bool, var: ir.Var) -> Interval | None:
    """The values of `var` for which a comparison of `var // d * w + c` with a number comes out as `holds`."""
    try:
        gap = Simplifier().form(ir.Sub(comparison.a, comparison.b))
    except OverflowError:
        return None
    (atom, weight), divisor = gap.term, 1
    if atom and atom.is_digits and atom.modulus == float("inf"):
        divisor = atom.divisor
        atom = atom.operands[0].atom
    cls: Any = type(comparison) if holds else _NEGATED[type(comparison)]
    if atom is None or atom.built is not var:
        return None
    low = high = None
    for sign in {ir.LT: [1], ir.LE: [1], ir.GT: [-1], ir.GE: [-1], ir.EQ: [1, -1], ir.NE: []}[cls]:
        # Here sign * weight * atom <= room.
        room = -sign * gap.offset - (cls in (ir.LT, ir.GT))
        end = (room // abs(weight) + 1) * divisor - 1 if sign * weight > 0 else -(room // abs(weight)) * divisor
        if abs(end) >= 2**31:
            return None
        low, high = (low, ir.IntImm(end, var.ty)) if sign * weight > 0 else (ir.IntImm(end, var.ty), high)
    return Interval(low, high)


def _scaled(cls: type[ir.Binary], varying: Interval, fixed: ir.Expr) -> Interval:
    """A product or a quotient, which rises or falls with `varying` according to the sign of `fixed`."""
    first, last = varying.mapped(lambda end: binary(cls, end, fixed))
    least, greatest = bounds(fixed)
    if least >= 0 or greatest < 0:
        return Interval(first, last) if least >= 0 else Interval(last, first)
    if not first or not last:
        return EVERYTHING
    rises = binary(ir.GE, fixed, 0)
    return Interval(select(rises, first, last), select(rises, last, first))


def _remainders(expr: ir.Binary, dividend: Interval, divisor: ir.Expr) -> Interval:
    zero = ir.IntImm(0, divisor.ty)
    if bounds(divisor)[0] < 0:
        reach = ir.Select(binary(ir.GE, divisor, 0), divisor, binary(ir.Sub, zero, divisor)) - 1
        return Interval(-reach, reach)
    if isinstance(expr, ir.Mod):
        could_be_negative = dividend.low is None or bounds(dividend.low)[0] < 0
        return Interval(1 - divisor if could_be_negative else zero, divisor - 1)
    if isinstance(divisor, ir.IntImm):
        if dividend.low and dividend.high and provably_equal(laps := dividend.low // divisor, dividend.high // divisor):
            return dividend.mapped(lambda end: end - laps * divisor)
        return Interval(zero, ir.IntImm(int(min(bounds(expr)[1], divisor.value - 1)), divisor.ty))
    return Interval(zero, divisor - 1)
