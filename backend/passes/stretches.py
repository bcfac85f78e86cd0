"""Vectors whose lanes lie at known distances in memory. Moving whole stretches of it is quicker than a gather."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from operator import add, floordiv, mod, mul
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.abi import item_bytes
from tvmscript.backend.llvm import target
from tvmscript.backend.passes.ranges import Ranges
from tvmscript.nodes.polynomial import Terms

_OPERATIONS: dict[type, Any] = {ir.FloorDiv: floordiv, ir.FloorMod: mod, ir.Min: min, ir.Max: max}


def stretches(distances: Sequence[int], element: ir.PrimType) -> list[range] | None:
    """Runs of one length, at most a register's, that cover `distances`; None if they are too scattered for that to pay.

    Only a lone run reaches past the greatest distance.
    """
    places, most = sorted({*distances}), max(2, target.vector_registers()[1] // item_bytes(element))
    starts, longest = places[:1], 2
    for place in places:
        if place - starts[-1] >= most:
            starts.append(place)
        longest = max(longest, place - starts[-1] + 1)
    if len(starts) > ceil(len(distances) / 2):
        return None
    length = 1 << (longest - 1).bit_length()
    starts[-1] = max(starts[0], min(starts[-1], places[-1] + 1 - length))
    return [range(start, start + length) for start in starts]


def uneven_part(ranges: Ranges, offset: Terms, counter: int) -> Terms:
    """The terms of `offset` that are made of one loop's counter and constants alone."""
    return {m: c for m, c in offset.items() if m and all(_is_function_of(ranges, atom, counter) for atom in m)}


def _is_function_of(ranges: Ranges, index: int, counter: int) -> bool:
    atom = ranges.atoms[index]
    is_safe = atom.operation in (None, ir.Min, ir.Max) or ranges.interval(atom.operands[1])[0] > 0
    inner = [each for operand in atom.operands for monomial in operand for each in monomial]
    return atom.leaves == {counter} and is_safe and all(_is_function_of(ranges, each, counter) for each in inner)


def values_of(ranges: Ranges, part: Terms, counts: range) -> list[int]:
    """An `uneven_part` at each of `counts`."""
    totals = [0] * len(counts)
    for monomial, coefficient in part.items():
        products = [coefficient] * len(counts)
        for index in monomial:
            atom, factors = ranges.atoms[index], list(counts)
            if atom.operation:
                factors = list(map(_OPERATIONS[atom.operation], *[values_of(ranges, x, counts) for x in atom.operands]))
            products = list(map(mul, products, factors))
        totals = list(map(add, totals, products))
    return totals
