"""Integer expressions as sums of products, in which equal expressions look equal."""

from __future__ import annotations

from typing import Any

from tvmscript.nodes.arithmetic import binary, cast, wrapped
from tvmscript.nodes.expressions import Add, Cast, Expr, FloorDiv, FloorMod, IntImm, Mul, Sub
from tvmscript.nodes.schema import Node, Variable
from tvmscript.nodes.types import INT32, INT64, PrimType

_MAX_TERMS = 64
_MAX_FACTORS = 16

Monomial = tuple[int, ...]
Terms = dict[Monomial, int]
"""Coefficients by product of atoms. An atom is a number given out by a `Polynomials`; `()` is the constant term."""


def add_terms(a: Terms, b: Terms, scale: int = 1) -> Terms:
    """`a + scale * b`, written into `a`."""
    for monomial, coefficient in b.items():
        if total := a.get(monomial, 0) + scale * coefficient:
            a[monomial] = total
        else:
            a.pop(monomial, None)
    return a


def constant_of(terms: Terms) -> int | None:
    return terms.get((), 0) if len(terms) == (() in terms) else None


class Polynomials:
    """Converts expressions to `Terms` and back. What is not a sum or a product becomes an atom."""

    def __init__(self) -> None:
        self.atoms: list[Expr] = []
        self._numbers: dict[Any, int] = {}
        self._known: dict[Expr, Terms] = {}

    def terms(self, expr: Any) -> Terms:
        """The caller must not change the result."""
        cls = expr.__class__
        if cls is IntImm:
            return {(): expr.value} if expr.value else {}
        terms = self._known.get(expr)
        if terms is None:
            is_sum = cls is Add or cls is Sub
            terms = self._known[expr] = self._accumulate({}, expr, 1, set()) if is_sum else self._convert(expr)
        return terms

    def _accumulate(self, total: Terms, expr: Any, sign: int, opened: set[Expr]) -> Terms:
        cls = expr.__class__
        if (cls is not Add and cls is not Sub) or expr in opened:
            return add_terms(total, self.terms(expr), sign)
        opened.add(expr)
        self._accumulate(total, expr.a, sign, opened)
        return self._accumulate(total, expr.b, sign if cls is Add else -sign, opened)

    def _convert(self, expr: Any) -> Terms:
        cls = expr.__class__
        if cls is Cast and expr.ty is INT64 and expr.value.ty is INT32:
            return self.terms(expr.value)
        # Other integers wrap around, after which a product no longer divides by its factors.
        if cls is not Mul and (cls not in (FloorDiv, FloorMod) or expr.ty not in (INT32, INT64)):
            return self._atom(expr, self._key(expr))
        a, b = self.terms(expr.a), self.terms(expr.b)
        if cls is Mul and len(a) * len(b) <= _MAX_TERMS and all(map(_is_small, [*a.items(), *b.items()])):
            product: Terms = {}
            for left, scale in a.items():
                add_terms(product, {tuple(sorted(left + right)): c for right, c in b.items()}, scale)
            return product
        if cls is not Mul and len(b) == 1 and len(a) <= _MAX_TERMS and (quotient := _exact_quotient(a, b)) is not None:
            return quotient if cls is FloorDiv else {}
        return self._atom(expr, (cls, frozenset(a.items()), frozenset(b.items())))

    def _atom(self, expr: Expr, key: Any) -> Terms:
        number = self._numbers.setdefault(key, len(self.atoms))
        if number == len(self.atoms):
            self.atoms.append(expr)
        return {(number,): 1}

    def _key(self, value: Any) -> Any:
        if isinstance(value, Variable | PrimType):
            return value
        if isinstance(value, Node):
            return (value.__class__, *[self._operand_key(getattr(value, f.name)) for f in value.compared_fields])
        if isinstance(value, dict):
            return self._key(tuple(value.items()))
        return tuple([self._operand_key(item) for item in value]) if isinstance(value, tuple) else value

    def _operand_key(self, value: Any) -> Any:
        if isinstance(value, Expr) and getattr(value.ty, "is_integer", False):
            return value.ty, frozenset(self.terms(value).items())
        return self._key(value)

    def expr(self, terms: Terms, ty: PrimType) -> Expr:
        """The sum of `terms`: in TVM's order: the heaviest first, and what is subtracted last."""
        total: Expr | None = None
        offset = terms.get((), 0)
        for monomial, coefficient in sorted(terms.items(), key=lambda term: -term[1]):
            if not monomial:
                continue
            product = cast(self.atoms[monomial[0]], ty)
            for number in monomial[1:]:
                product = Mul(product, cast(self.atoms[number], ty))
            product = binary(Mul, product, wrapped(abs(coefficient), ty))
            if coefficient > 0:
                total = Add(total, product) if total else product
            else:
                if total is None or offset > 0:
                    total, offset = Add(total, wrapped(offset, ty)) if total else wrapped(offset, ty), 0
                total = Sub(total, product)
        if total is None:
            return wrapped(offset, ty)
        return binary(Add if offset > 0 else Sub, total, wrapped(abs(offset), ty))


def _is_small(term: tuple[Monomial, int]) -> bool:
    return len(term[0]) <= _MAX_FACTORS and term[1].bit_length() <= 64


def _exact_quotient(dividend: Terms, divisor: Terms) -> Terms | None:
    ((factors, scale),) = divisor.items()
    quotient = {}
    for monomial, coefficient in dividend.items():
        rest = list(monomial)
        for factor in factors:
            if factor not in rest:
                return None
            rest.remove(factor)
        if coefficient % scale:
            return None
        quotient[tuple(rest)] = coefficient // scale
    return quotient


def difference(a: Expr, b: Expr) -> int | None:
    """`a - b`, if that is the same number whatever the variables are."""
    if a is b:
        return 0
    if a.__class__ is IntImm and b.__class__ is IntImm:
        return a.value - b.value
    polynomials = Polynomials()
    gap = constant_of(add_terms(dict(polynomials.terms(a)), polynomials.terms(b), -1))
    return gap if not gap or (a.ty in (INT32, INT64) and b.ty in (INT32, INT64)) else None


def collect(expr: Expr) -> Expr:
    """An integer expression with like terms collected."""
    polynomials = Polynomials()
    return polynomials.expr(polynomials.terms(expr), expr.ty)
