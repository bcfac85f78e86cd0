"""Pairing loops, axes, buffers and the like, from the statements that stand in them or use them."""

from __future__ import annotations

from collections import Counter, defaultdict

from tvmscript import nodes as ir
from tvmscript.compare.matching.outline import Outline, Statement
from tvmscript.compare.sequences import align, unique_pairs

# What each kind of evidence is worth. Uses outweigh position only if the names agree with them, so that two swapped
# indices are not taken for two swapped loops.
_SAME_USES, _SAME_SHAPE, _SAME_POSITION, _SAME_NAME, _SAME_ORDER = 20, 15, 12, 10, 1


def pair(a: Statement, b: Statement) -> bool:
    """Make two statements partners, if they are free and of one family."""
    if (
        a.partner
        or b.partner
        or (a.noun != b.noun or a.node.__class__ is not b.node.__class__)
        and a.family != b.family
    ):
        return False
    a.partner, b.partner = b, a
    return True


class Scaffolding:
    def __init__(self, old: Outline) -> None:
        self.old = old
        self.votes: dict[Statement, Counter[Statement]] = defaultdict(Counter)
        self.voted: set[Statement] = set()
        self.used: set[Statement] = set()

    def pair_results(self, holder: Statement) -> None:
        olds, news = ([s for s in side.children or () if s.noun == "result"] for side in (holder, holder.partner))  # type: ignore[union-attr]
        for a, b in zip(olds, news):
            pair(a, b)

    def pair_all(self) -> None:
        wanted = {item for item in self.old.statements if not item.partner and item.noun != "binding"}
        if not wanted:
            return
        paired = [item for item in self.old.statements if item.partner]
        for item in paired:
            if not wanted.isdisjoint(item.inputs):
                self._vote(item)
        for item in paired:
            if item.children:
                self._pair_members(item)
        climbed: set[Statement] = set()
        self.used = {used for item in self.old.statements for used in item.inputs}
        # A schedule may take a reduction's start out of its block, so that says least about where the block went.
        for item in sorted(paired, key=lambda item: "init" in item.steps):
            if item.parent and not item.parent.partner:
                olds, news = _unpaired_ancestors(item, climbed), _unpaired_ancestors(item.partner, climbed)
                for holder in self._pair_best(olds, news):
                    self._pair_members(holder)
        for item, votes in list(self.votes.items()):
            if item.noun == "buffer":
                pair(item, votes.most_common(1)[0][0])

    def pair_downwards(self) -> None:
        """Pair the only statement of a body with the only statement of its partner's."""
        for holder in self.old.statements:
            if holder.partner and holder.children:
                olds, news = ([s for s in side.children or () if not s.is_member] for side in (holder, holder.partner))
                if len(olds) == len(news) == 1 and olds[0].children is None is news[0].children:
                    pair(olds[0], news[0])

    def _vote(self, item: Statement) -> None:
        partner = item.partner
        if partner and item not in self.voted:
            self.voted.add(item)
            # Where the two differ, only the buffer that is stored to is sure to be in the same place.
            places = len(item.inputs) if item.shape == partner.shape else int(item.noun == "store")
            for a, b in zip(item.inputs[:places], partner.inputs):
                if not a.partner and not b.partner:
                    self.votes[a][b] += 1

    def _pair_members(self, holder: Statement) -> None:
        self.pair_results(holder)
        olds, news = (
            [item for item in side.children or () if item.noun in ("parameter", "axis", "buffer") and not item.partner]  # type: ignore[union-attr]
            for side in (holder, holder.partner)
        )
        for noun in {item.noun for item in olds}:
            self._pair_best(*([item for item in side if item.noun == noun] for side in (olds, news)))

    def _pair_best(self, olds: list[Statement], news: list[Statement]) -> list[Statement]:
        """Pair two short lists, the best evidence first, and return the old statements that found a partner."""
        if not olds or not news:
            return []
        scores: Counter[tuple[Statement, Statement]] = Counter()
        among = set(news)
        for a in olds:
            if a in self.votes and (b := self.votes[a].most_common(1)[0][0]) in among:
                scores[a, b] += _SAME_USES
        shapes = [[item.shape for item in side] for side in (olds, news)]
        names = [[item.variable.name if item.variable else item for item in side] for side in (olds, news)]
        for worth, pairs in (
            (_SAME_POSITION, [(index, index) for index in range(len(olds) * (len(olds) == len(news)))]),
            (_SAME_NAME, unique_pairs(*names)),
            (_SAME_ORDER, align(*shapes) + unique_pairs(*shapes)),
        ):
            for i, j in pairs:
                scores[olds[i], news[j]] += worth
        for (a, b), score in scores.items():
            # A name alone is no evidence, nor is the extent of a loop whose variable is now used in another way.
            is_chance = score <= 2 * _SAME_ORDER and a.noun == "loop" and a in self.used
            scores[a, b] += (
                -score if is_chance else _SAME_SHAPE if a.shape == b.shape else -score * (score == _SAME_NAME)
            )
        for (a, b), score in scores.most_common():
            if score >= _SAME_USES or (score and not _is_another_loop(a, b)):
                pair(a, b)
        for noun in {item.noun for item in olds}:
            rest = [[item for item in side if not item.partner and item.noun == noun] for side in (olds, news)]
            if len(rest[0]) == len(rest[1]):
                for a, b in zip(*rest):
                    if not _is_another_loop(a, b):
                        pair(a, b)
        for item in olds:
            self._vote(item)
        return [item for item in olds if item.partner]


def _is_another_loop(a: Statement, b: Statement) -> bool:
    x, y = a.node, b.node
    if not isinstance(x, ir.For) or not isinstance(y, ir.For):
        return False
    return x.kind != y.kind and not ir.structural_equal(x.extent, y.extent, map_free_vars=True)


def _unpaired_ancestors(statement: Statement | None, climbed: set[Statement]) -> list[Statement]:
    """Those up to the first that has a partner or was tried before, outermost first."""
    chain = []
    while statement and (statement := statement.parent) and not statement.partner and statement not in climbed:
        climbed.add(statement)
        chain.append(statement)
    return chain[::-1]
