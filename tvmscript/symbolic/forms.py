"""Integer expressions as weighted sums of atoms, each of which knows the numbers that it lies between."""

from __future__ import annotations

from math import inf
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import constant

Bounds = tuple[float, float]
"""The least and the greatest value, both included: integers, or infinities where nothing is known."""

UNBOUNDED: Bounds = (-inf, inf)


class Atom:
    """What is not a sum. A simplifier makes one object for each distinct atom, so `is` compares them.

    `op` is the node class that joins `operands`, or None where only the expression is known. With `FloorDiv` and a
    single operand, the atom is a run of its digits, `operand % modulus // divisor`, and `modulus` may be infinite.
    With `Select`, `condition` picks one of the two operands.
    """

    __slots__ = ("bounds", "built", "condition", "divisor", "modulus", "op", "operands")

    def __init__(
        self,
        op: Any,
        operands: tuple[Form, ...],
        bounds: Bounds,
        divisor: int = 1,
        modulus: Any = inf,
        built: ir.Expr | None = None,
        condition: ir.Expr | None = None,
    ) -> None:
        self.op, self.operands, self.bounds = op, operands, bounds
        self.divisor, self.modulus, self.built, self.condition = divisor, modulus, built, condition

    @property
    def is_digits(self) -> bool:
        return len(self.operands) == 1

    def expr(self, ty: ir.PrimType) -> ir.Expr:
        if self.built is None and self.condition:
            self.built = ir.Select(self.condition, *[operand.expr(ty) for operand in self.operands])
        elif self.built is None:
            built = self.operands[0].expr(ty)
            for operand in self.operands[1:]:
                built = self.op(built, operand.expr(ty))
            if self.modulus != inf:
                built = ir.FloorMod(built, constant(self.modulus, ty))
            self.built = built if self.divisor == 1 else ir.FloorDiv(built, constant(self.divisor, ty))
        return self.built


class Form:
    """`offset` plus each atom times its weight, which is never 0. Only the maker of a form changes it."""

    __slots__ = ("offset", "terms")

    def __init__(self, terms: dict[Atom, int], offset: int = 0) -> None:
        self.terms, self.offset = terms, offset

    def add(self, other: Form, scale: int = 1) -> Form:
        """Add `scale * other` in place."""
        terms = self.terms
        for atom, weight in other.terms.items():
            if total := terms.get(atom, 0) + weight * scale:
                terms[atom] = total
            else:
                terms.pop(atom, None)
        self.offset += other.offset * scale
        return self

    def plus(self, other: Form, scale: int = 1) -> Form:
        return Form(dict(self.terms), self.offset).add(other, scale)

    def times(self, scale: int) -> Form:
        return Form({}).add(self, scale)

    def shifted(self, amount: int) -> Form:
        return Form(self.terms, self.offset + amount)

    def split(self, divisor: int) -> tuple[Form, Form]:
        """`whole` and `rest` such that this is `whole * divisor + rest`. A term goes entirely to one of them."""
        whole = {atom: weight // divisor for atom, weight in self.terms.items() if weight % divisor == 0}
        rest = {atom: weight for atom, weight in self.terms.items() if atom not in whole}
        if self.offset % divisor:
            return Form(whole), Form(rest, self.offset)
        return Form(whole, self.offset // divisor), Form(rest)

    @property
    def key(self) -> Any:
        return frozenset(self.terms.items()), self.offset

    @property
    def term(self) -> tuple[Atom, int] | tuple[None, int]:
        """The only atom, if there is just one, and its weight."""
        return next(iter(self.terms.items())) if len(self.terms) == 1 else (None, 0)

    @property
    def atom(self) -> Atom | None:
        """The atom that this is and nothing more."""
        atom, weight = self.term
        return atom if weight == 1 and not self.offset else None

    @property
    def bounds(self) -> Bounds:
        low: float = self.offset
        high = low
        for atom, weight in self.terms.items():
            least, greatest = atom.bounds if weight > 0 else atom.bounds[::-1]
            low += least * weight
            high += greatest * weight
        return low, high

    def expr(self, ty: ir.PrimType) -> ir.Expr:
        """The sum in the order that TVM prints: heavy terms first, what is subtracted last, constants after terms."""
        only, weight = self.term
        if only and weight < -1 and not self.offset:
            return ir.Mul(only.expr(ty), constant(weight, ty))
        total: ir.Expr | None = None
        offset = self.offset
        for atom, weight in sorted(self.terms.items(), key=_precedence):
            term = atom.expr(ty) if abs(weight) == 1 else ir.Mul(atom.expr(ty), constant(abs(weight), ty))
            if weight > 0:
                total = ir.Add(total, term) if total else term
                continue
            if total is None or offset > 0:
                total, offset = _with_offset(total, offset, ty), 0
            total = ir.Sub(total, term)
        return _with_offset(total, offset, ty)


def _precedence(term: tuple[Atom, int]) -> tuple[int, int, float, bool]:
    atom, weight = term
    return -weight, -atom.divisor, -atom.modulus, weight < 0 or atom.op not in (ir.Min, ir.Max)


def _with_offset(total: ir.Expr | None, offset: int, ty: ir.PrimType) -> ir.Expr:
    if total is None:
        return constant(offset, ty)
    return (ir.Add if offset > 0 else ir.Sub)(total, constant(abs(offset), ty)) if offset else total


def number(value: int) -> Form:
    return Form({}, value)


def product_bounds(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0 for x in a for y in b]
    low, high = min(corners), max(corners)
    # Far beyond any dtype a bound says nothing, and its digits would pile up.
    return low if abs(low) < 2**64 else -inf, high if abs(high) < 2**64 else inf


def quotient_bounds(bounds: Bounds, divisor: int) -> Bounds:
    low, high = bounds
    return low if low == -inf else low // divisor, high if high == inf else high // divisor
