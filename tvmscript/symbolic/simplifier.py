"""Simplifying, comparing and bounding shapes and indices.

Only int32 and int64 arithmetic is rearranged, on the assumption that it neither overflows nor divides by zero.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.limits import deep_work
from tvmscript.nodes import polynomial
from tvmscript.nodes.arithmetic import FALSE, TRUE, fold, integer_range
from tvmscript.symbolic.algebra import Algebra
from tvmscript.symbolic.forms import UNBOUNDED, Atom, Bounds, Form, number

Ranges = Mapping[ir.Var, Bounds]

INDEX_TYPES = (ir.INT32, ir.INT64)
_REPEATABLE = frozenset({"vscale", "if_then_else", "likely", "floor", "ceil", "round", "trunc", "log2", "sqrt", "pow"})
_MAX_WEIGHT = 2**63
_MAX_OPEN_TERMS = 48


class Simplifier(Algebra):
    """Turns expressions into forms, given the `ranges` of some variables."""

    def __init__(self, ranges: Ranges | None = None, for_proof: bool = False) -> None:
        super().__init__(for_proof)
        self.ranges = ranges or {}
        self._forms: dict[ir.Expr, Form] = {}
        self._others: dict[Any, tuple[Any, int]] = {}
        self._distinct: dict[Any, tuple[Any, int]] = {}

    def simplified(self, expr: ir.Expr) -> ir.Expr:
        return self.form(expr).expr(expr.ty) if expr.ty in INDEX_TYPES else self._other(expr)[0]

    def form(self, expr: Any) -> Form:
        """`expr`, which has an index type, as a form. Raises OverflowError if a weight fits no dtype."""
        if expr.__class__ is ir.IntImm:
            return number(expr.value)
        form = self._forms.get(expr)
        if form is None:
            form = self._forms[expr] = self._convert(expr)
            if max(map(abs, [form.offset, *form.terms.values()])) > _MAX_WEIGHT:
                raise OverflowError
        return form

    def _convert(self, expr: Any) -> Form:
        cls = expr.__class__
        if cls is ir.Add or cls is ir.Sub or (cls is ir.Mul and expr.b.__class__ is ir.IntImm):
            total = number(0)
            self._accumulate(total, expr, 1, set())
            return self.settled(total)
        if not isinstance(expr, ir.Binary):
            return self._opaque(expr)
        a, b = self._operand(expr.a), self._operand(expr.b)
        if cls is ir.Mul:
            return self.product(a, b)
        if cls is ir.Min or cls is ir.Max:
            return self.extreme(cls, a, b)
        rounds_down = cls in (ir.Div, ir.Mod) and a.bounds[0] >= 0 and b.bounds[0] >= 0
        if cls is ir.FloorDiv or (cls is ir.Div and rounds_down):
            return self.quotient(a, b)
        if cls is ir.FloorMod or rounds_down:
            return self.remainder(a, b)
        if not b.terms and 0 <= b.offset < 31 and cls in (ir.LShift, ir.RShift) and self.for_proof:
            return (self.product if cls is ir.LShift else self.quotient)(a, number(1 << b.offset))
        return self._opaque(expr)

    def _operand(self, expr: ir.Expr) -> Form:
        """A very long sum becomes one atom, or else each operation around it would copy it."""
        form = self.form(expr)
        if len(form.terms) <= _MAX_OPEN_TERMS:
            return form
        return self.interned(form.key, Atom(None, (), form.bounds, built=form.expr(expr.ty)))

    def _accumulate(self, total: Form, expr: Any, scale: int, opened: set[ir.Expr]) -> None:
        """Add `scale * expr` to `total`. A sum that comes up again is not opened again."""
        cls = expr.__class__
        if (cls is ir.Add or cls is ir.Sub) and expr not in opened:
            opened.add(expr)
            is_leading = not total.terms and scale == 1
            self._accumulate(total, expr.a, scale, opened)
            self._accumulate(total, expr.b, scale if cls is ir.Add else -scale, opened)
            if is_leading and not self.for_proof and (product := self.factored(total)):
                total.terms, total.offset = dict(product.terms), product.offset
        elif cls is ir.Mul and expr.b.__class__ is ir.IntImm:
            if abs(scale) > _MAX_WEIGHT:
                raise OverflowError
            self._accumulate(total, expr.a, scale * expr.b.value, opened)
        else:
            total.add(self.form(expr), scale)

    def _opaque(self, expr: Any) -> Form:
        if isinstance(expr, ir.Var):
            return self.interned(expr, Atom(None, (), self.ranges.get(expr, UNBOUNDED), built=expr))
        if (choice := _choice(expr)) and isinstance(condition := self._other(choice[0])[0], ir.IntImm):
            return self.form(choice[1] if condition.value else choice[2])
        if expr.__class__ is ir.Select:
            return self.choice(
                self._other(expr.condition)[0], self._operand(expr.true_value), self._operand(expr.false_value)
            )
        built, key = self._rebuilt(expr)
        if built.__class__ is ir.IntImm:
            return number(built.value)
        return self.interned(key, Atom(None, (), self._opaque_bounds(expr), built=built))

    def _opaque_bounds(self, expr: Any) -> Bounds:
        if choice := _choice(expr):
            lows, highs = zip(*[self.form(value).bounds for value in choice[1:]])
            return min(lows), max(highs)
        if expr.__class__ is ir.Cast and expr.value.ty.kind in ("int", "uint", "bool"):
            source, (least, greatest) = expr.value.ty, integer_range(expr.ty)
            low, high = self.form(expr.value).bounds if source in INDEX_TYPES else integer_range(source)
            if source is ir.INT32 or least <= low <= high <= greatest:
                return low, high
        if expr.__class__ is ir.BitwiseAnd and expr.b.__class__ is ir.IntImm and expr.b.value >= 0:
            return 0, expr.b.value
        return UNBOUNDED

    def _other(self, value: Any) -> tuple[Any, Any]:
        """Any part of an expression, simplified, and a key that equal parts share."""
        if isinstance(value, tuple):
            parts = [self._other(item) for item in value]
            return tuple([part for part, _ in parts]), tuple([key for _, key in parts])
        if not isinstance(value, ir.Expr) or isinstance(value, ir.Variable):
            return value, id(value) if isinstance(value, dict) else repr(value) if isinstance(value, float) else value
        if value not in self._others:
            if value.ty in INDEX_TYPES:
                built, key = self.form(value).expr(value.ty), (value.ty, self.form(value).key)
            else:
                built, key = self._rebuilt(value)
            self._others[value] = self._distinct.setdefault(key, (built, len(self._distinct)))
        return self._others[value]

    def _rebuilt(self, expr: Any) -> tuple[Any, Any]:
        cls = expr.__class__
        if cls is ir.Let or (cls is ir.PrimCall and expr.op not in _REPEATABLE):
            return expr, expr
        if isinstance(expr, ir.Comparison) and expr.a.ty in INDEX_TYPES:
            if cls is ir.GT or cls is ir.GE:
                return self._rebuilt((ir.LT if cls is ir.GT else ir.LE)(expr.b, expr.a))
            if (verdict := self._decided(cls, self.form(expr.a), self.form(expr.b))) is not None:
                return TRUE if verdict else FALSE, (ir.BOOL, verdict)
        values, keys = self._other(tuple([getattr(expr, name) for name in expr.given_fields]))
        if cls is ir.Cast and expr.ty is ir.INT64 and values[1].__class__ is ir.IntImm and values[1].ty is ir.INT32:
            return ir.IntImm(values[1].value, ir.INT64), (cls, keys)
        folded = fold(cls, *values) if isinstance(expr, ir.Binary) and expr.a.ty.kind != "float" else None
        return folded or cls(*values), (cls, keys)

    def _decided(self, cls: type, a: Form, b: Form) -> bool | None:
        if cls is ir.LT or cls is ir.LE:
            a = a.shifted(cls is ir.LT)
            return True if self.at_most(a, b) else False if self.at_most(b.shifted(1), a) else None
        if a.key == b.key:
            return cls is ir.EQ
        return cls is ir.NE if self.at_most(a.shifted(1), b) or self.at_most(b.shifted(1), a) else None


def _choice(expr: Any) -> tuple[ir.Expr, ...] | None:
    """The condition and the two values of an expression that picks one of them."""
    if expr.__class__ is ir.Select:
        return expr.condition, expr.true_value, expr.false_value
    return expr.args if expr.__class__ is ir.PrimCall and expr.op == "if_then_else" else None


def nonnegative(extents: Iterable[ir.Expr]) -> dict[ir.Var, Bounds]:
    """The ranges that follow from `extents` being the extents of a tensor."""
    return {extent: (0, inf) for extent in extents if isinstance(extent, ir.Var)}


def simplify(expr: ir.Expr, ranges: Ranges | None = None) -> ir.Expr:
    """`expr` in its simplest form, with terms in the order that TVM gives them."""
    if isinstance(expr, ir.IntImm | ir.Var):
        return expr
    with deep_work, suppress(OverflowError, Mistake):
        return Simplifier(ranges).simplified(expr)
    return expr


def bounds(expr: ir.Expr, ranges: Ranges | None = None) -> Bounds:
    """Numbers that an integer expression always lies between."""
    if isinstance(expr, ir.IntImm):
        return expr.value, expr.value
    if expr.ty not in INDEX_TYPES:
        return integer_range(expr.ty) if isinstance(expr.ty, ir.PrimType) and expr.ty.is_integer else UNBOUNDED
    with deep_work, suppress(OverflowError, Mistake):
        return Simplifier(ranges, for_proof=True).form(expr).bounds
    return UNBOUNDED


def difference(a: ir.Expr, b: ir.Expr) -> int | None:
    """`a - b`, if that is the same number whatever the variables are."""
    if isinstance(a, ir.IntImm | ir.Var) and isinstance(b, ir.IntImm | ir.Var):
        return polynomial.difference(a, b) if isinstance(a, ir.IntImm) or a is b else None
    with deep_work:
        gap = polynomial.difference(a, b)
    if gap is None and a.ty is b.ty:
        low, high = bounds(ir.Sub(a, b))
        return int(low) if low == high else None
    return gap


def provably_equal(a: ir.Expr, b: ir.Expr) -> bool:
    return a is b or difference(a, b) == 0


def provably_different(a: ir.Expr, b: ir.Expr) -> bool:
    return a is not b and bool(difference(a, b))


def provably_at_most(a: ir.Expr, b: ir.Expr, ranges: Ranges | None = None) -> bool:
    """Whether `a <= b` whatever the variables are."""
    if (gap := difference(a, b)) is not None:
        return gap <= 0
    if a.ty is not b.ty or a.ty not in INDEX_TYPES:
        return bounds(a, ranges)[1] <= bounds(b, ranges)[0]
    simplifier = Simplifier(ranges, for_proof=True)
    with deep_work, suppress(OverflowError, Mistake):
        return simplifier.at_most(simplifier.form(a), simplifier.form(b))
    return False
