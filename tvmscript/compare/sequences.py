"""Lining up two sequences, in time that grows with their length and not with its square."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

_WINDOW = 4096

Pairs = list[tuple[int, int]]


def align(a: Sequence[Hashable], b: Sequence[Hashable]) -> Pairs:
    """The positions of a common subsequence: a longest one, unless both sides exceed the window."""
    shared = {key: number for number, key in enumerate(set(a).intersection(b))}
    kept_a, kept_b = ([index for index, key in enumerate(side) if key in shared] for side in (a, b))
    x, y = [shared[a[index]] for index in kept_a], [shared[b[index]] for index in kept_b]
    if x == y:
        return list(zip(kept_a, kept_b))
    pairs: Pairs = []
    for left, right, anchor in gaps(_anchors(x, y) if max(len(x), len(y)) > _WINDOW else [], len(x), len(y)):
        if left and right:
            found = _in_windows(x[left.start : left.stop], y[right.start : right.stop])
            pairs += [(left[i], right[j]) for i, j in found]
        pairs += anchor
    return [(kept_a[i], kept_b[j]) for i, j in pairs]


def gaps(pairs: Pairs, length_a: int, length_b: int) -> Iterator[tuple[range, range, Pairs]]:
    """The positions before each pair on either side, with that pair; then those after the last, with none."""
    i = j = 0
    for stop_i, stop_j in pairs:
        yield range(i, stop_i), range(j, stop_j), [(stop_i, stop_j)]
        i, j = stop_i + 1, stop_j + 1
    yield range(i, length_a), range(j, length_b), []


def _anchors(x: list[int], y: list[int]) -> Pairs:
    pairs = unique_pairs(x, y)
    return [pairs[index] for index in longest_rise([j for _, j in pairs])]


def _in_windows(x: list[int], y: list[int]) -> Pairs:
    from rapidfuzz.distance import LCSseq

    pairs: Pairs = []
    i = j = 0
    while i < len(x) and j < len(y):
        blocks = LCSseq.editops(x[i : i + _WINDOW], y[j : j + _WINDOW]).as_matching_blocks()
        found = [(i + block.a + step, j + block.b + step) for block in blocks for step in range(block.size)]
        if len(x) - i <= _WINDOW and len(y) - j <= _WINDOW:
            return pairs + found
        # What lies near the end of a window may have a better partner beyond it.
        middle_i, middle_j = i + _WINDOW // 2, j + _WINDOW // 2
        found = [(p, q) for p, q in found if p < middle_i and q < middle_j] or found[:1]
        pairs += found
        reached_i, reached_j = (found[-1][0] + 1, found[-1][1] + 1) if found else (i, j)
        if reached_i + reached_j - i - j < _WINDOW // 4:
            # So little agrees here that the longer side skips ahead.
            reached_i, reached_j = (middle_i, reached_j) if len(x) - i > len(y) - j else (reached_i, middle_j)
        i, j = reached_i, reached_j
    return pairs


def unique_pairs(a: Sequence[Hashable], b: Sequence[Hashable]) -> Pairs:
    """The positions of the keys that occur exactly once on each side, in the order of `a`."""
    counts_a, counts_b = Counter(a), Counter(b)
    where = {key: index for index, key in enumerate(b) if counts_b[key] == 1}
    return [(index, where[key]) for index, key in enumerate(a) if key in where and counts_a[key] == 1]


def longest_rise(numbers: list[int]) -> Sequence[int]:
    """The positions of a longest increasing subsequence."""
    if numbers == sorted(numbers):
        return range(len(numbers))
    tails: list[int] = []
    lengths = []
    for number in numbers:
        length = bisect_left(tails, number)
        tails[length : length + 1] = [number]
        lengths.append(length)
    positions, wanted = [], len(tails) - 1
    for position in reversed(range(len(numbers))):
        if lengths[position] == wanted:
            positions.append(position)
            wanted -= 1
    return positions[::-1]
