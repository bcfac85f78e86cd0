"""Loading and storing a vector as stretches of memory, with shuffles to put its lanes in order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

from tvmscript.backend.llvm.values import (
    I1,
    I8,
    I32,
    I64,
    Builder,
    Value,
    Written,
    integers,
    lanes_of,
    literal,
    vector_of,
)


class Spread(NamedTuple):
    """How many elements from an address each lane lies, and the runs that cover them. Further lanes are idle."""

    distances: Sequence[int]
    runs: list[range]


def load_spread(b: Builder, address: Value, ty: Any, spread: Spread, mask: Value) -> Value:
    """Without a `mask`, all lanes are in range, and so is the memory between them."""
    distances, runs = spread
    length, last = len(runs[0]), max(distances)
    parts = []
    for run in runs:
        wanted = _fixed_mask([place <= last for place in run]) if mask is None else _moved_mask(b, mask, spread, run)
        parts.append(b.load_under(b.offset(address, ty.element, I64(run.start)), vector_of(ty.element, length), wanted))
    while len(parts) > 1:
        both = integers(I32, range(2 * lanes_of(parts[0])))
        parts = [b.shuffled(x, y, both) for x, y in zip(parts[::2], [*parts[1::2], Written(parts[0].type, "poison")])]
    places = {place: number * length + at for number, run in enumerate(runs) for at, place in enumerate(run)}
    picks = [places[distance] for distance in distances]
    return b.shuffled(parts[0], parts[0], integers(I32, picks + picks[-1:] * (ty.count - len(picks))))


def store_spread(b: Builder, address: Value, value: Value, spread: Spread, mask: Value) -> None:
    lanes = {distance: lane for lane, distance in enumerate(spread.distances)}
    for run in spread.runs:
        wanted = _fixed_mask([place in lanes for place in run]) if mask is None else _moved_mask(b, mask, spread, run)
        part = b.shuffled(value, value, integers(I32, [lanes.get(place, 0) for place in run]))
        b.store_under(part, b.offset(address, value.type.element, I64(run.start)), wanted)


def _fixed_mask(wanted: list[bool]) -> Value:
    return None if all(wanted) else integers(I1, list(map(int, wanted)))


def _moved_mask(b: Builder, mask: Value, spread: Spread, run: range) -> Value:
    """The places of `run` that an active lane lies at. Lanes that share a place take a shuffle each."""
    users = [[lane for lane, distance in enumerate(spread.distances) if distance == place] for place in run]
    layers = zip_longest(*users, fillvalue=lanes_of(mask))
    # LLVM 22 shuffles a vector of bits one bit at a time, and for AVX-512 may leave lanes on that should be off.
    wide = b.resized(mask, I8, True)
    moved = reduce(b.or_, [b.shuffled(wide, literal(wide.type, 0), integers(I32, picks)) for picks in layers])
    return b.icmp_signed("<", moved, literal(moved.type, 0))
