"""Arithmetic on forms. Every operation gives its result in its simplest form."""

from __future__ import annotations

from collections import Counter
from functools import reduce
from math import gcd, inf
from typing import Any

from tvmscript import nodes as ir
from tvmscript.symbolic.forms import UNBOUNDED, Atom, Bounds, Form, number, product_bounds, quotient_bounds

# Rules that look at pairs of terms or of factors stop here, which keeps huge expressions linear.
_FEW = 16
_MAX_DIVISOR = 2**31 - 1
_OPPOSITE: dict[Any, type[ir.Binary]] = {ir.Min: ir.Max, ir.Max: ir.Min}


class Algebra:
    """With `for_proof`, equal values look equal more often, and less like what TVM prints."""

    def __init__(self, for_proof: bool = False) -> None:
        self.for_proof = for_proof
        self._atoms: dict[Any, Atom] = {}

    def interned(self, key: Any, atom: Atom) -> Form:
        low, high = atom.bounds
        return number(int(low)) if low == high else Form({self._atoms.setdefault(key, atom): 1})

    def _joined(self, op: type[ir.Binary], operands: tuple[Form, ...], bounds: Bounds) -> Form:
        keys = [operand.key for operand in operands]
        key = frozenset(Counter(keys).items()) if self.for_proof and op in (ir.Mul, ir.Min, ir.Max) else tuple(keys)
        return self.interned((op, key), Atom(op, operands, bounds))

    def _digits(self, base: Form, divisor: int, modulus: Any = inf) -> Form:
        bounds = quotient_bounds(base.bounds if modulus == inf else (0, modulus - 1), divisor)
        return self.interned((base.key, divisor, modulus), Atom(ir.FloorDiv, (base,), bounds, divisor, modulus))

    def product(self, a: Form, b: Form) -> Form:
        if not a.terms or not b.terms:
            return a.times(b.offset) if a.terms else b.times(a.offset)
        (left, left_scale), (right, right_scale) = _factors(a), _factors(b)
        return self._product_of([*left, *right]).times(left_scale * right_scale)

    def _product_of(self, factors: list[Form]) -> Form:
        if len(factors) < 2:
            return factors[0] if factors else number(1)
        return self._joined(ir.Mul, tuple(factors), reduce(product_bounds, [factor.bounds for factor in factors]))

    def _cancelled(self, a: Form, b: Form) -> tuple[list[Form], Form, Form]:
        """The factors that `a` and `b` share, and what is left of each, in lowest terms."""
        (left, left_scale), (right, right_scale) = map(_primitive_factors if self.for_proof else _factors, (a, b))
        common = gcd(left_scale, right_scale)
        left_scale, right_scale = left_scale // common, right_scale // common
        keys, shared, kept = [factor.key for factor in right], [], []
        for factor in left:
            if factor.key in keys:
                position = keys.index(factor.key)
                del keys[position], right[position]
                shared.append(factor)
            else:
                kept.append(factor)
        return shared, self._product_of(kept).times(left_scale), self._product_of(right).times(right_scale)

    def factored(self, total: Form) -> Form | None:
        """A sum of two products as one, if they end or begin with the same factor."""
        if len(total.terms) != 2 or all(atom.op is not ir.Mul for atom in total.terms):
            return None
        first, second = [Form({atom: weight}) for atom, weight in total.terms.items()]
        for shared, rest in self._halves(first):
            for other_shared, other_rest in self._halves(second):
                if shared.terms and shared.key == other_shared.key and len(rest.terms) < _FEW:
                    if not rest.terms and not other_rest.terms:
                        return None
                    return self.product(rest.plus(other_rest), shared).shifted(total.offset)
        return None

    def _halves(self, term: Form) -> list[tuple[Form, Form]]:
        """The ways to read a term as one factor times the rest, without looking inside either."""
        factors, scale = _factors(term)
        whole, sign = self._product_of(factors), -1 if scale < 0 else 1
        if scale != sign or len(factors) == 1:
            return [(whole, number(scale))]
        head, last = self._product_of(factors[:-1]), factors[-1]
        return [(whole, number(sign)), (last, head.times(sign)), (head, last.times(sign))]

    def quotient(self, a: Form, b: Form) -> Form:
        if not b.terms and b.offset > 0:
            return self._quotient(a, b.offset)
        if not a.terms and (not a.offset or (not b.terms and b.offset)):
            return number(a.offset and a.offset // b.offset)
        if b.terms:
            shared, left, right = self._cancelled(a, b)
            if shared:
                return self.quotient(left, right)
        (low, high), positive = a.bounds, b.bounds[0] >= 0
        if low >= 0 and high < b.bounds[0]:
            return number(0)
        return self._joined(ir.FloorDiv, (a, b), (min(low, 0), max(high, 0)) if positive else UNBOUNDED)

    def _quotient(self, a: Form, divisor: int) -> Form:
        whole, rest = a.split(divisor)
        if self.for_proof:
            whole, rest = whole.shifted(rest.offset // divisor), Form(rest.terms, rest.offset % divisor)
        low, high = quotient_bounds(rest.bounds, divisor)
        if low == high:
            return whole.shifted(int(low))
        if (step := _step(rest, divisor)) and (self.for_proof or 0 <= rest.offset < divisor):
            return whole.add(self._quotient(rest.split(step)[0], divisor // step))
        atom, weight = rest.term
        if atom and weight == 1 and atom.is_digits and (combined := atom.divisor * divisor) <= _MAX_DIVISOR:
            if atom.modulus == inf:
                return whole.add(self._quotient(atom.operands[0].shifted(rest.offset * atom.divisor), combined))
            if not rest.offset and atom.modulus % combined == 0:
                return whole.add(self._digits(atom.operands[0], combined, atom.modulus))
            if atom.bounds == (0, 1):
                return whole.add(Form({atom: 1}, int(low)))
        return whole.add(self._digits(rest, divisor))

    def remainder(self, a: Form, b: Form) -> Form:
        if not b.terms and b.offset > 0:
            return self._remainder(a, b.offset)
        if not a.terms and (not a.offset or (not b.terms and b.offset)):
            return number(a.offset and a.offset % b.offset)
        if b.terms:
            _, left, right = self._cancelled(a, b)
            if not right.terms and not (rest := left.split(right.offset)[1]).terms and not rest.offset:
                return number(0)
        low, high = b.bounds
        if a.bounds[0] >= 0 and a.bounds[1] < low:
            return a
        return self._joined(ir.FloorMod, (a, b), (0, max(high - 1, 0)) if low >= 0 else UNBOUNDED)

    def _remainder(self, a: Form, modulus: int) -> Form:
        rest = number(a.offset)
        for atom, weight in a.terms.items():
            is_redundant = atom.divisor == 1 and atom.modulus != inf and atom.modulus % modulus == 0
            is_redundant = is_redundant and len(atom.operands[0].terms) < _FEW
            rest.add(atom.operands[0] if is_redundant else Form({atom: 1}), weight)
        rest = rest.split(modulus)[1]
        rest.offset %= modulus
        if len(rest.terms) == 1 and not rest.offset:
            rest = Form({atom: weight % modulus for atom, weight in rest.terms.items()})
        low, high = quotient_bounds(rest.bounds, modulus)
        if low == high:
            return rest.shifted(-int(low) * modulus)
        if step := _step(rest, modulus):
            coarse, fine = rest.split(step)
            return self._remainder(coarse, modulus // step).times(step).add(fine)
        digits = rest.atom
        if digits and digits.is_digits and (combined := digits.divisor * modulus) <= _MAX_DIVISOR:
            base = digits.operands[0]
            if digits.modulus == inf or digits.modulus % combined == 0:
                return self._digits(Form(base.terms, base.offset % combined), digits.divisor, combined)
        return self._digits(rest, 1, modulus)

    def at_most(self, a: Form, b: Form, depth: int = 3) -> bool:
        """Whether `a <= b` for certain."""
        gap = b.plus(a, -1)
        if gap.bounds[0] >= 0:
            return True
        extremes = [(atom, weight) for atom, weight in gap.terms.items() if atom.op in _OPPOSITE]
        if not depth or not 0 < len(extremes) <= (_FEW if self.for_proof else 1):
            return False
        # Where every operand must do, splitting on them loses nothing, so that comes first.
        atom, weight = min(extremes, key=lambda term: (term[0].op is ir.Max) == (term[1] > 0))
        others = Form({atom: weight}).add(gap, -1)
        verdicts = (self.at_most(others, operand.times(weight), depth - 1) for operand in atom.operands)
        return (any if (atom.op is ir.Max) == (weight > 0) else all)(verdicts)

    def extreme(self, op: type[ir.Binary], a: Form, b: Form) -> Form:
        """The minimum or the maximum of two forms."""
        for low, high in ((a, b), (b, a)):
            if self.at_most(low, high):
                return low if op is ir.Min else high
        if (inner := a.atom) and inner.op is op and not b.terms:
            for bound, other in (inner.operands, inner.operands[::-1]):
                if not bound.terms:
                    return self.extreme(op, other, self.extreme(op, bound, b))
        if a.terms and b.terms:
            shared = Form({atom: weight for atom, weight in a.terms.items() if b.terms.get(atom) == weight})
            shared.offset = a.offset if a.offset == b.offset else 0
            if shared.terms or shared.offset:
                return self.extreme(op, a.plus(shared, -1), b.plus(shared, -1)).plus(shared)
        scale, *others = {abs(weight) for weight in (*a.terms.values(), *b.terms.values())}
        if scale > 1 and a.terms and not others and a.offset % scale == b.offset % scale == 0:
            return self.extreme(op, a.split(scale)[0], b.split(scale)[0]).times(scale)
        if (x := a.atom) and (y := b.atom) and x.divisor == y.divisor > 1 and x.modulus == y.modulus == inf:
            return self._quotient(self.extreme(op, x.operands[0], y.operands[0]), x.divisor)
        pick = min if op is ir.Min else max
        return self._joined(op, (a, b), (pick(a.bounds[0], b.bounds[0]), pick(a.bounds[1], b.bounds[1])))

    def choice(self, condition: ir.Expr, a: Form, b: Form) -> Form:
        """`a` if `condition` holds, else `b`. Equal conditions must be one object."""
        if a.key == b.key:
            return a
        bounds = min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])
        return self.interned((condition, a.key, b.key), Atom(ir.Select, (a, b), bounds, condition=condition))

    def settled(self, total: Form) -> Form:
        """A sum in which terms that partly cancel have been merged."""
        while 1 < _size(total) <= _FEW:
            for atom, weight in total.terms.items():
                if atom.op is None or atom.op is ir.Mul:
                    continue
                rest = total.plus(Form({atom: weight}), -1)
                merge = self._merged_choice if atom.condition else self._merged_extreme
                merged = (self._merged_digits if atom.is_digits else merge)(atom, weight, rest)
                if merged and (len(merged.terms), _size(merged)) < (len(total.terms), _size(total)):
                    total = merged
                    break
            else:
                break
        return total

    def _merged_digits(self, atom: Atom, weight: int, rest: Form) -> Form | None:
        base, divisor = atom.operands[0], atom.divisor
        if weight % divisor == 0:
            # x // d * d is x - x % d, and x % m is x - x // m * m: either may cancel against the rest.
            if divisor > 1:
                upper = base if atom.modulus == inf else self._remainder(base, atom.modulus)
                merged = rest.plus(upper.plus(self._remainder(base, divisor), -1), weight // divisor)
            else:
                merged = rest.plus(base.plus(self._quotient(base, atom.modulus), -atom.modulus), weight)
            if rest.terms and len(merged.terms) <= len(rest.terms):
                return merged
        for other, other_weight in rest.terms.items():
            if not other.is_digits:
                continue
            others, other_base = rest.plus(Form({other: other_weight}), -1), other.operands[0]
            is_next = other.modulus == divisor and other_weight * divisor == weight * other.divisor
            if is_next and other_base.key == base.key:
                return others.add(self._digits(base, other.divisor, atom.modulus), other_weight)
            # (x + c) // d - x // d depends only on x % d.
            if weight == 1 == -other_weight and atom.modulus == other.modulus == inf and divisor % other.divisor == 0:
                start = other_base.times(divisor // other.divisor)
                if start.terms == base.terms:
                    gap = self._remainder(start, divisor).shifted(base.offset - start.offset)
                    return others.add(self._quotient(gap, divisor))
        return None

    def _merged_choice(self, atom: Atom, weight: int, rest: Form) -> Form | None:
        for other, other_weight in rest.terms.items():
            if other.condition and other.condition is atom.condition:
                a, b = [x.times(weight).add(y, other_weight) for x, y in zip(atom.operands, other.operands)]
                return rest.plus(Form({other: other_weight}), -1).add(self.choice(other.condition, a, b))
        return None

    def _merged_extreme(self, atom: Atom, weight: int, rest: Form) -> Form | None:
        """`min(x, y) - x` as `min(0, y - x)`, and the like."""
        if atom.op not in _OPPOSITE or abs(weight) != 1:
            return None
        opposites = [operand.times(-weight) for operand in atom.operands]
        if any(form.key == rest.key or (not rest.terms and form.offset == rest.offset) for form in opposites):
            moved = rest
        elif rest.terms and any(form.terms == rest.terms for form in opposites):
            moved = Form(rest.terms)
        else:
            return None
        a, b = [moved.plus(operand, weight) for operand in atom.operands]
        return self.extreme(atom.op if weight > 0 else _OPPOSITE[atom.op], a, b).shifted(rest.offset - moved.offset)


def _factors(form: Form) -> tuple[list[Form], int]:
    """A form as a product of forms and a number."""
    atom, weight = form.term
    if atom is None or form.offset:
        return ([form], 1) if form.terms else ([], form.offset)
    return list(atom.operands) if atom.op is ir.Mul and len(atom.operands) < _FEW else [Form({atom: 1})], weight


def _primitive_factors(form: Form) -> tuple[list[Form], int]:
    """`_factors`, with what divides all of a sum moved into the number."""
    factors, scale = _factors(form)
    for position, factor in enumerate(factors):
        content = gcd(factor.offset, *factor.terms.values())
        factors[position], scale = factor.split(content)[0], scale * content
    return factors, scale


def _size(form: Form) -> int:
    return len(form.terms) + bool(form.offset)


def _step(form: Form, divisor: int) -> int | None:
    """A weight that divides `divisor`, such that the terms which it does not divide stay from 0 to below it."""
    for step in sorted({weight for weight in form.terms.values() if gcd(weight, divisor) == weight > 1})[:-_FEW:-1]:
        if quotient_bounds(form.split(step)[1].bounds, step) == (0, 0):
            return step
    return None
