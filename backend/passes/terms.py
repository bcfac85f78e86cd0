"""Arithmetic on polynomials. No function here changes its operands."""

from __future__ import annotations

from tvmscript.nodes.polynomial import Terms, add_terms


def number(value: int) -> Terms:
    return {(): value} if value else {}


def plus(a: Terms, b: Terms | int, scale: int = 1) -> Terms:
    return add_terms(dict(a), number(b) if isinstance(b, int) else b, scale)


def minus(a: Terms, b: Terms | int) -> Terms:
    return plus(a, b, -1)


def times(a: Terms, b: Terms) -> Terms:
    product: Terms = {}
    for left, scale in a.items():
        add_terms(product, {tuple(sorted(left + right)): c for right, c in b.items()} if left else b, scale)
    return product


def atoms_of(terms: Terms) -> set[int]:
    return {atom for monomial in terms for atom in monomial}


def coefficient_of(terms: Terms, atom: int) -> Terms:
    return {m[: m.index(atom)] + m[m.index(atom) + 1 :]: c for m, c in terms.items() if atom in m}


def lone_atom(terms: Terms) -> int | None:
    if len(terms) != 1:
        return None
    ((monomial, coefficient),) = terms.items()
    return monomial[0] if coefficient == 1 and len(monomial) == 1 else None


def substituted(terms: Terms, atom: int, value: Terms) -> Terms:
    return add_terms(times(coefficient_of(terms, atom), minus(value, {(atom,): 1})), terms)


def split_multiples(dividend: Terms, divisor: Terms) -> tuple[Terms, Terms]:
    """`whole` and `rest` such that the dividend is `whole * divisor + rest`."""
    if len(divisor) != 1:
        return {}, dividend
    ((factors, scale),) = divisor.items()
    whole: Terms = {}
    for monomial, coefficient in dividend.items():
        rest = list(monomial)
        for factor in factors:
            if factor in rest:
                rest.remove(factor)
        if len(rest) + len(factors) == len(monomial) and (coefficient % scale == 0 or not monomial):
            add_terms(whole, {tuple(rest): coefficient // scale})
    return whole, minus(dividend, times(whole, divisor))


def compact_strides(shape: list[Terms]) -> list[Terms]:
    strides = [number(1)] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = times(strides[axis], shape[axis])
    return strides
