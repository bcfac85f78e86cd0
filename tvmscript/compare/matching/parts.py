"""The smallest parts in which two paired statements differ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.compare.matching.alignment import may_correspond
from tvmscript.compare.matching.outline import Outline
from tvmscript.compare.sequences import align
from tvmscript.nodes.paths import AccessPath, steps_from
from tvmscript.nodes.schema import Variable

_WHOLE = (Variable, ir.GlobalVar, ir.Constant, ir.IntImm, ir.FloatImm, ir.StringImm, ir.PrimType, ir.VDevice)
# A chain of terms that differs in more places than this is one change.
_MAX_SPOTS = 16
_SHORT_CHAIN = 8


class Part(NamedTuple):
    path: AccessPath
    value: Any


class Spot(NamedTuple):
    """A place where the two sides differ. A side is None where there is nothing."""

    old: Part | None
    new: Part | None


class PartMatcher:
    """Compares values under the pairing of variables in `partners`, which grows as free ones first meet."""

    def __init__(self, old: Outline, new: Outline, partners: dict[Any, Any], renames: Mapping[str, Any]) -> None:
        self.old, self.new, self.partners, self.renames = old, new, partners, renames
        self._taken = set(partners.values())
        self._numbers = old.shapes.numbers
        self._identities: tuple[dict[int, int], dict[int, int]] = ({}, {})

    def _identity(self, value: Any, is_new: bool) -> int:
        """A number that an old value and a new one share only if they are equal."""
        if isinstance(value, Variable):
            return self._numbers[Variable, value if is_new else self.partners.get(value, id(value))]
        if isinstance(value, ir.GlobalVar):
            return self._numbers[ir.GlobalVar, value.name if is_new else self.renames.get(value.name, value.name)]
        if not isinstance(value, ir.Node | tuple | dict) or isinstance(value, _WHOLE):
            return self.old.shapes.apart(value)[0]
        known = self._identities[is_new]
        if id(value) not in known:
            parts = [(step, self._identity(part, is_new)) for step, part in steps_from(value)]
            known[id(value)] = self._numbers[type(value), *(sorted(parts) if isinstance(value, dict) else parts)]
        return known[id(value)]

    def _same(self, a: Any, b: Any) -> bool:
        return self._identity(a, False) == self._identity(b, True)

    def spots(self, old: Part, new: Part) -> list[Spot]:
        (old_path, a), (new_path, b) = old, new
        if self._same(a, b):
            return []
        if isinstance(a, Variable) and isinstance(b, Variable):
            if a not in self.partners and b not in self._taken and may_correspond(a, b, self.old, self.new):
                self.partners[a] = b
                self._taken.add(b)
                return []
        elif isinstance(a, dict | None) and isinstance(b, dict | None):
            return self._entries(old_path, a or {}, new_path, b or {})
        elif a is None or b is None:
            return [Spot(None if a is None else old, None if b is None else new)]
        elif isinstance(a, ir.Binary) and isinstance(b, ir.Binary):
            return self._chains(old, new)
        elif type(a) is type(b) and not isinstance(a, _WHOLE) and not self._is_wrapped(a, b):
            return self._inside(old, new)
        return [Spot(old, new)]

    def _is_wrapped(self, a: Any, b: Any) -> bool:
        """Whether one side is an operand of the other, as in `x` and `T.exp(x)`."""
        return any(self._same(a, part) for part in _operands(b)) or any(self._same(part, b) for part in _operands(a))

    def _inside(self, old: Part, new: Part) -> list[Spot]:
        olds, news = (
            [Part(AccessPath(path, step), part) for step, part in steps_from(value)] for path, value in (old, new)
        )
        if not olds or len(olds) != len(news):
            return [Spot(old, new)]
        found = [self.spots(a, b) for a, b in zip(olds, news)]
        spots = [spot for some in found for spot in some]
        # Two swapped indices are one change, and so is an expression of which nothing is left.
        wholly = sum([_is_whole(some, part) for some, part in zip(found, olds)])
        return [Spot(old, new)] if wholly > 1 and (wholly == len(olds) or isinstance(old.value, tuple)) else spots

    def _entries(self, old_path: AccessPath, a: Any, new_path: AccessPath, b: Any) -> list[Spot]:
        spots = []
        for key in sorted(a.keys() | b.keys()):
            old, new = (
                Part(path.item(key), side[key]) if key in side else None
                for path, side in ((old_path, a), (new_path, b))
            )
            spots += self.spots(old, new) if old and new else [Spot(old, new)]
        return spots

    def _chains(self, old: Part, new: Part) -> list[Spot]:
        """Compare `a + b - c ...` term by term, so that one more term does not shift all the others."""
        olds, news = _terms(old), _terms(new)
        keys: list[list[Any]] = [
            [(type(link and link.value), self._identity(term.value, is_new)) for link, term in terms]
            for is_new, terms in ((False, olds), (True, news))
        ]
        if len(olds) == len(news) and len(olds) < _SHORT_CHAIN:
            shared = []
        elif not (shared := align(*keys)) and len(olds) != len(news):
            return [Spot(old, new)]
        spots: list[Spot] = []
        i = j = 0
        for stop_i, stop_j in [*shared, (len(olds), len(news))]:
            for (old_link, a), (new_link, b) in zip(olds[i:stop_i], news[j:stop_j]):
                if old_link and new_link and type(old_link.value) is not type(new_link.value):
                    spots.append(Spot(old_link, new_link))
                    if len(olds) == len(news) == 2:
                        return spots[-1:]
                elif bool(old_link) != bool(new_link) and self._same(a.value, b.value):
                    return [Spot(old, new)]
                spots += self.spots(a, b)
            common = min(stop_i - i, stop_j - j)
            spots += [Spot(term, None) for _, term in olds[i + common : stop_i]]
            spots += [Spot(None, term) for _, term in news[j + common : stop_j]]
            i, j = stop_i + 1, stop_j + 1
        is_unrelated = len(spots) == len(olds) and all(spot.old is term for spot, (_, term) in zip(spots, olds))
        return [Spot(old, new)] if is_unrelated or len(spots) > _MAX_SPOTS else spots


def _is_whole(spots: list[Spot], part: Part) -> bool:
    return len(spots) == 1 and spots[0].old is part


def _operands(value: Any) -> tuple[Any, ...]:
    if isinstance(value, ir.PrimCall | ir.Call):
        return value.args
    return tuple([part for _, part in steps_from(value)]) if isinstance(value, ir.Expr) else ()


def _terms(chain: Part) -> list[tuple[Part | None, Part]]:
    """The terms of a chain that leans left, each with the operation that joins it to those before."""
    terms: list[tuple[Part | None, Part]] = []
    classes = (ir.Add, ir.Sub) if isinstance(chain.value, ir.Add | ir.Sub) else type(chain.value)
    while isinstance(chain.value, classes):
        terms.append((chain, Part(chain.path.attr("b"), chain.value.b)))
        chain = Part(chain.path.attr("a"), chain.value.a)
    return [(None, chain), *reversed(terms)]
