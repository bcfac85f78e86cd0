"""What is known of integer expressions at a place in a kernel, and proofs that one is not negative.

An expression becomes a polynomial over atoms. Generated code computes these very polynomials, in 64 bits, so what is
proved of them holds when it runs. An expression that may wrap around in its own dtype is an opaque atom instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.passes.blocks import WINDOW_INDEX
from tvmscript.backend.passes.terms import (
    atoms_of,
    coefficient_of,
    lone_atom,
    minus,
    number,
    plus,
    split_multiples,
    substituted,
    times,
)
from tvmscript.nodes.arithmetic import integer_range
from tvmscript.nodes.polynomial import Terms, add_terms, constant_of

Interval = tuple[Any, Any]

# Sizes count as this small when we ask whether an expression wraps, so `n * m` in an index is exact for any size.
_USUAL_SIZE = 1024
_PROOF_STEPS = 120
_MAX_PRODUCT_TERMS = 64
_MAX_ALIAS_DEPTH = 4
_INT64_RANGE = integer_range(ir.INT64)
TRANSPARENT_CALLS = ("likely", "ignore_loop_partition", "tvm_thread_invariant")
_OPPOSITE: dict[type, type] = {ir.LT: ir.GE, ir.GE: ir.LT, ir.GT: ir.LE, ir.LE: ir.GT, ir.EQ: ir.NE, ir.NE: ir.EQ}


def is_index_type(ty: Any) -> bool:
    """Whether every value of this type is an int64."""
    return ty.__class__ is ir.PrimType and ty.is_integer and ty.bits + (ty.kind == "uint") <= 64


@dataclass(slots=True)
class Atom:
    """A variable, an opaque `expr`, or `operation` on two polynomials. Its bounds mention only atoms of lower rank."""

    bounds: Interval
    usual: Interval
    rank: tuple[int, ...]
    leaves: frozenset[int]
    operation: type | None = None
    operands: tuple[Terms, ...] = ()
    expr: Any = None
    is_opaque: bool = False
    depth: int = 0
    facts: list[tuple[int, Terms, Terms]] = field(default_factory=list)
    """Polynomials that are not negative, each after the sign and the magnitude of this atom's coefficient in it."""


class Ranges:
    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.variables: dict[ir.Var, Terms] = {}
        self._operations: dict[Any, Terms] = {}
        self._undo: list[Callable[[], Any]] = []
        self._bound: set[int] = set()
        self._steps = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, on leaving, all that was declared, assumed and remembered inside."""
        mark = len(self._undo)
        yield
        while len(self._undo) > mark:
            self._undo.pop()()

    def remember(self, table: dict[Any, Any], key: Any, value: Any) -> None:
        self._undo.append(partial(table.__setitem__, key, table[key]) if key in table else partial(table.pop, key))
        table[key] = value

    def fresh(self, bounds: Interval = _INT64_RANGE, usual: Interval | None = None, expr: Any = None) -> int:
        index = len(self.atoms)
        is_opaque = expr is not None and expr.__class__ is not ir.Var
        self.atoms.append(Atom(bounds, usual or bounds, (index,), frozenset([index]), expr=expr, is_opaque=is_opaque))
        return index

    def declare(self, var: ir.Var, bounds: Interval | None = None, usual: Interval | None = None) -> int:
        atom = self.fresh(bounds or _range_of(var.ty), usual, var)
        self.remember(self.variables, var, {(atom,): 1})
        return atom

    def declare_size(self, var: ir.Var, is_extent: bool) -> int:
        return self.declare(var, (0 if is_extent else -inf, inf), (0, min(_USUAL_SIZE, _range_of(var.ty)[1])))

    def declare_counter(self, var: ir.Var, start: Terms, extent: Terms) -> int:
        last = plus(plus(start, extent), -1)
        (low, high), (usual_low, usual_high) = _range_of(var.ty), self._spanning(start, last, True)
        atom = self.declare(var, self._spanning(start, last), (max(low, usual_low), min(high, usual_high)))
        for fact in (minus({(atom,): 1}, start), minus(last, {(atom,): 1}), plus(extent, -1)):
            self.assume(fact)
        return atom

    def bind(self, var: ir.Var, value: Terms) -> int | None:
        """Make `var` another name for `value` or, if that cannot be computed again later, an atom equal to it."""
        if len(value) <= 16 and self.is_pure(value) and self._depth(value) <= _MAX_ALIAS_DEPTH:
            self.remember(self.variables, var, value)
            return None
        atom = self.declare(var, self.interval(value), self.interval(value, True))
        # A long chain of such atoms would use up every proof's steps.
        if self._bound.isdisjoint(self.leaves(value)):
            self.assume(minus({(atom,): 1}, value))
            self.assume(minus(value, {(atom,): 1}))
        self._bound.add(atom)
        return atom

    def is_pure(self, terms: Terms) -> bool:
        return not any(self.atoms[atom].is_opaque for monomial in terms for atom in monomial)

    def leaves(self, terms: Terms) -> set[int]:
        return {leaf for monomial in terms for atom in monomial for leaf in self.atoms[atom].leaves}

    def _depth(self, terms: Terms) -> int:
        return max([self.atoms[atom].depth for monomial in terms for atom in monomial], default=0)

    def terms(self, expr: Any) -> Terms:
        if expr.__class__ is ir.IntImm and expr.value < 1 << 63:
            return number(expr.value)
        if is_index_type(expr.ty):
            terms = self._expand(expr)
            (low, high), (least, most) = self.interval(terms, True), integer_range(expr.ty.element)
            if least <= low and high <= most:
                return terms
        return self._opaque(expr)

    def _opaque(self, expr: Any) -> Terms:
        return {(self.fresh(_range_of(expr.ty), expr=expr),): 1}

    def _expand(self, expr: Any) -> Terms:
        cls = expr.__class__
        if cls is ir.Var:
            if expr not in self.variables:
                self.declare(expr)
            return dict(self.variables[expr])
        if cls is ir.IntImm:
            return number(expr.value)
        if cls is ir.Add or cls is ir.Sub:
            return add_terms(self._expand(expr.a), self._expand(expr.b), 1 if cls is ir.Add else -1)
        if cls is ir.Mul:
            a, b = self._expand(expr.a), self._expand(expr.b)
            if len(a) * len(b) <= _MAX_PRODUCT_TERMS and max(map(len, [(), *a, *b])) < 8:
                return times(a, b)
        elif cls is ir.Broadcast or (cls is ir.Cast and is_index_type(expr.value.ty)):
            return self.terms(expr.value)
        elif cls is ir.PrimCall and expr.op == WINDOW_INDEX and len(expr.args) == 3:
            if self.within(index := self.terms(expr.args[0]), self.terms(expr.args[1])):
                return index
        elif cls is ir.Min or cls is ir.Max:
            return dict(self.extreme(cls, self.terms(expr.a), self.terms(expr.b)))
        elif cls in ir.DIVISIONS:
            a, b = self.terms(expr.a), self.terms(expr.b)
            if b and self.holds(b) and (cls in (ir.FloorDiv, ir.FloorMod) or self.holds(a)):
                return dict(self.divide(ir.FloorDiv if cls in (ir.FloorDiv, ir.Div) else ir.FloorMod, a, b))
        elif cls in (ir.RShift, ir.LShift, ir.BitwiseAnd) and expr.b.__class__ is ir.IntImm:
            count = expr.b.value
            if cls is ir.BitwiseAnd and 0 <= count < 1 << 62 and count & (count + 1) == 0:
                return dict(self.divide(ir.FloorMod, self.terms(expr.a), number(count + 1)))
            if cls is not ir.BitwiseAnd and 0 <= count < expr.ty.bits - 1:
                a, b = self.terms(expr.a), number(1 << count)
                return times(a, b) if cls is ir.LShift else dict(self.divide(ir.FloorDiv, a, b))
        return self._opaque(expr)

    def extreme(self, operation: type, a: Terms, b: Terms) -> Terms:
        sign, pick = (1, max) if operation is ir.Max else (-1, min)
        for chosen, other in ((a, b), (b, a)):
            if self.holds(plus({}, minus(chosen, other), sign)):
                return chosen

        def bounds(usual: bool) -> Interval:
            return tuple(map(pick, self.interval(a, usual), self.interval(b, usual)))

        return self._operation(
            operation, a, b, bounds, lambda it: [(sign, number(1), plus({}, minus(it, x), sign)) for x in (a, b)]
        )

    def divide(self, operation: type, a: Terms, b: Terms) -> Terms:
        """The floor of `a / b`, or what remains. `b` is not negative; computing the result checks that it is not 0."""
        is_quotient, divisor = operation is ir.FloorDiv, constant_of(b)
        whole, a = split_multiples(a, b) if divisor or self.holds(plus(b, -1)) else ({}, a)
        if self.holds(a) and self.holds(plus(minus(b, a), -1)):
            return whole if is_quotient else a
        part = (divisor and self._divide_again(operation, a, divisor)) or self._division(operation, a, b)
        return plus(whole, part) if is_quotient else part

    def _divide_again(self, operation: type, a: Terms, divisor: int) -> Terms | None:
        """A quotient or remainder of another one, in the form in which the digits of a number add up again."""
        inner = None if (atom := lone_atom(a)) is None else self.atoms[atom]
        if not inner or not inner.operands or not (first := constant_of(inner.operands[1])):
            return None
        if inner.operation is ir.FloorDiv and operation is ir.FloorDiv and first * divisor < 1 << 62:
            return self.divide(operation, inner.operands[0], number(first * divisor))
        if inner.operation is ir.FloorMod and first % divisor == 0:
            part = self.divide(operation, inner.operands[0], number(divisor))
            return part if operation is ir.FloorMod else self.divide(ir.FloorMod, part, number(first // divisor))
        return None

    def _division(self, operation: type, a: Terms, b: Terms) -> Terms:
        def bounds(usual: bool) -> Interval:
            (low, high), (least, most) = self.interval(a, usual), self.interval(b, usual)
            if operation is ir.FloorMod:
                return 0, min(most - 1, high if low >= 0 else inf)
            least = max(least, 1)
            return (
                low if low == -inf else low // least if low < 0 else 0 if most == inf else low // max(most, 1),
                high if high == inf else high // least if high >= 0 else -1,
            )

        def facts(it: Terms) -> list[tuple[int, Terms, Terms]]:
            if operation is ir.FloorMod:
                below_dividend = [(-1, number(1), minus(a, it))] if self.holds(a) else []
                return [*below_dividend, (-1, number(1), plus(minus(b, it), -1))]
            remainder = minus(a, times(b, it))
            return [(-1, b, remainder), (1, b, plus(minus(b, remainder), -1))]

        return self._operation(operation, a, b, bounds, facts)

    def _operation(self, operation: type, a: Terms, b: Terms, bounds: Any, facts: Any) -> Terms:
        key = (operation, frozenset(a.items()), frozenset(b.items()))
        if key not in self._operations:
            index, parts = len(self.atoms), [self.atoms[atom] for atom in atoms_of(a) | atoms_of(b)]
            rank = (max([part.rank[0] for part in parts], default=-1), index)
            atom = Atom(
                bounds(False), bounds(True), rank, frozenset(self.leaves(a) | self.leaves(b)), operation, (a, b)
            )
            atom.is_opaque = any(part.is_opaque for part in parts)
            atom.depth = 1 + max([part.depth for part in parts], default=0)
            self.atoms.append(atom)
            atom.facts = facts({(index,): 1})
            self.remember(self._operations, key, {(index,): 1})
        return self._operations[key]

    def recombined(self, terms: Terms) -> Terms:
        """`terms` with `x // n * n + x % n` and the like put together again, where that leaves fewer divisions."""
        if sum([self.atoms[atom].operation in (ir.FloorMod, ir.FloorDiv) for atom in atoms_of(terms)]) < 2:
            return terms
        result = terms
        for _ in range(8):
            remainders = [atom for atom in atoms_of(result) if self.atoms[atom].operation is ir.FloorMod]
            if not remainders:
                break
            a, b = self.atoms[atom := max(remainders)].operands
            result = substituted(result, atom, minus(a, times(b, self.divide(ir.FloorDiv, a, b))))
        before, after = ([self.atoms[atom].depth for atom in atoms_of(each)] for each in (terms, result))
        return result if sum(after) < sum(before) else terms

    def interval(self, terms: Terms, usual: bool = False) -> Interval:
        low = high = 0
        for monomial, coefficient in terms.items():
            least = most = coefficient
            for atom in monomial:
                bounds = self.atoms[atom].usual if usual else self.atoms[atom].bounds
                corners = [x and y and x * y for x in (least, most) for y in bounds]
                least, most = min(corners), max(corners)
            low += least
            high += most
        return low, high

    def _spanning(self, first: Terms, last: Terms, usual: bool = False) -> Interval:
        low = self.interval(first, usual)[0]
        return low, max(low, self.interval(last, usual)[1])

    def _top(self, terms: Terms) -> int:
        return max(atoms_of(terms), key=lambda atom: self.atoms[atom].rank)

    def assume(self, fact: Terms) -> None:
        """Take it that `fact >= 0` to the end of the scope."""
        if constant_of(fact) is None:
            atom = self._top(fact)
            if scale := constant_of(coefficient_of(fact, atom)):
                self.atoms[atom].facts.append((1 if scale > 0 else -1, number(abs(scale)), fact))
                self._undo.append(self.atoms[atom].facts.pop)

    def margin(self, comparison: Any) -> Terms | None:
        """`b - a`, for a comparison of integers that neither read memory nor wrap."""
        if not is_index_type(comparison.a.ty) or ir.BufferLoad in (comparison.a.__class__, comparison.b.__class__):
            return None
        margin = minus(self.terms(comparison.b), self.terms(comparison.a))
        low, high = self.interval(margin, True)
        return margin if self.is_pure(margin) and low > -(1 << 62) and high < 1 << 62 else None

    def assume_condition(self, condition: Any, truth: bool = True) -> None:
        cls = condition.__class__
        if cls is (ir.And if truth else ir.Or):
            # A long chain is visited once for each of its links, so only its end is worth the time.
            for _ in range(16):
                self.assume_condition(condition.b, truth)
                if (condition := condition.a).__class__ is not cls:
                    return self.assume_condition(condition, truth)
        elif cls is ir.Not:
            self.assume_condition(condition.a, not truth)
        elif cls is ir.PrimCall and condition.op in TRANSPARENT_CALLS:
            self.assume_condition(condition.args[0], truth)
        elif cls in _OPPOSITE and (margin := self.margin(condition)) is not None:
            cls, opposite = cls if truth else _OPPOSITE[cls], minus({}, margin)
            if cls is ir.NE:
                cls = ir.LT if self.holds(margin) else ir.GT if self.holds(opposite) else cls
            if cls in (ir.LT, ir.LE, ir.EQ):
                self.assume(minus(margin, cls is ir.LT))
            if cls in (ir.GT, ir.GE, ir.EQ):
                self.assume(minus(opposite, cls is ir.GT))

    def within(self, index: Terms, extent: Terms) -> bool:
        return self.holds(index) and self.holds(plus(minus(extent, index), -1))

    def holds(self, goal: Terms) -> bool:
        """Whether `goal >= 0` can be shown, by putting bounds in the place of its atoms one at a time."""
        self._steps = _PROOF_STEPS
        return self._prove(goal)

    def _prove(self, goal: Terms) -> bool:
        low, high = self.interval(goal)
        self._steps -= 1 + len(goal) // 16
        if low >= 0 or high < 0 or self._steps < 0:
            return bool(low >= 0)
        atom = self.atoms[index := self._top(goal)]
        scale = coefficient_of(goal, index)
        if sign := 1 if self._prove(scale) else -1 if self._prove(minus({}, scale)) else 0:
            for fact_sign, magnitude, fact in reversed(atom.facts[-8:]):
                if fact_sign == sign:
                    # An integer is not negative if a positive multiple of it is above minus that multiplier.
                    rest = add_terms(times(magnitude, plus(goal, 1)), times(scale, fact), -sign)
                    if self._prove(plus(rest, -1)):
                        return True
            bound = atom.bounds[sign < 0]
            if abs(bound) != inf and self._prove(add_terms(times(scale, {(index,): -1, **number(bound)}), goal)):
                return True
        if atom.operation in (ir.Min, ir.Max):
            return all(self._prove(substituted(goal, index, choice)) for choice in atom.operands)
        return False


def _range_of(ty: Any) -> Interval:
    return integer_range(ty.element) if is_index_type(ty) else _INT64_RANGE


def declare_parameters(ranges: Ranges, function: ir.PrimFunc) -> dict[ir.Var, int]:
    """Declare the integers that a function's arguments give it, and return their atoms."""
    buffers = [param for param in function.params if isinstance(param, ir.Buffer)]
    extents = {size for buffer in buffers for size in buffer.shape}
    atoms = {var: ranges.declare_size(var, var in extents) for var in ir.variables_in(buffers) if is_index_type(var.ty)}
    for param in function.params:
        if isinstance(param, ir.Var) and param not in atoms and is_index_type(param.ty):
            atoms[param] = ranges.declare(param)
    return atoms
