"""Pairing the statements of two versions of a function. Strong evidence is used first, and names come last."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.compare.matching.outline import Outline, Statement, operator_of
from tvmscript.compare.matching.scaffolding import Scaffolding, pair
from tvmscript.compare.sequences import align, longest_rise, unique_pairs

# These are known by what they hold or by their uses, since many of them look alike.
_SCAFFOLDING = frozenset(
    {"parameter", "result", "axis", "buffer", "loop", "dataflow block", "thread launch", "attribute scope"}
)
_NAMES_THAT_MUST_AGREE = 0.9
_FUSED_BINDINGS = 48

Key = Callable[[Statement], Hashable]


def in_order(old: Outline) -> list[Statement]:
    """The most paired statements that keep their order. The others have moved."""
    paired = [statement for statement in old.statements if statement.partner]
    return [paired[index] for index in longest_rise([statement.partner.index for statement in paired])]  # type: ignore[union-attr]


class Alignment:
    """Sets each statement's `partner`. `renames` gives the new name of each function of the old module."""

    def __init__(self, old: Outline, new: Outline, renames: Mapping[str, Any]) -> None:
        self.old, self.new, self.renames = old, new, renames
        self.sides = [[item for item in side.statements[1:] if item.noun not in _SCAFFOLDING] for side in (old, new)]

    def run(self) -> None:
        pair(self.old.root, self.new.root)
        self._pair_parameters()
        scaffolding = Scaffolding(self.old)
        scaffolding.pair_results(self.old.root)
        contexts = [_contexts(side) for side in self.sides]
        self._pair_runs(contexts)
        self._follow_inputs()
        if any(self._unpaired()):
            self._pair_in_place()
            self._follow_uses()
        if all(self._unpaired()):
            self._pair_moved(contexts)
            self._fill_gaps(self._unpaired(), _shape, _block_name, _formula, self._operation)
            self._follow_uses()
            self._follow_replacements()
        scaffolding.pair_all()
        self._follow_inputs()
        rest = [[item for item in side.statements if not item.partner] for side in (self.old, self.new)]
        if all(rest):
            self._fill_gaps(self._loose(rest), _shape, _family_and_place)
            scaffolding.pair_all()
            scaffolding.pair_downwards()

    def _pair_runs(self, contexts: list[list[Hashable]]) -> None:
        """Line the sides up. A binding next to an edit may be alike by chance, and is left to its inputs and uses."""
        olds, news = self.sides
        anchors = align(*contexts)
        known = set(anchors)
        for i, j in anchors:
            if olds[i].noun != "binding" or ((i - 1, j - 1) in known and (i + 1, j + 1) in known):
                pair(olds[i], news[j])

    def _pair_in_place(self) -> None:
        """Pair two bindings of one type that take the same inputs and stand between the same neighbours."""
        olds, news = self.old.statements, self.new.statements
        for item in filter(_is_free, olds[:-1]):
            before, after = olds[item.index - 1].partner, olds[item.index + 1].partner
            if before and after and after.index == before.index + 2 and _is_free(other := news[before.index + 1]):
                types = [self.old.shapes.apart(side.node.var.ty)[0] for side in (item, other)]
                if types[0] == types[1] and [used.partner for used in item.inputs] == other.inputs:
                    pair(item, other)

    def _unpaired(self) -> list[list[Statement]]:
        return [[item for item in side if not item.partner] for side in self.sides]

    def _loose(self, rest: list[list[Statement]]) -> list[list[Statement]]:
        """Those of the unpaired statements about which neither their uses nor their contents have had a say."""
        loose = []
        for outline, side in zip((self.old, self.new), rest):
            tied = {used for item in outline.statements if item.partner for used in item.inputs}
            for item in reversed(outline.statements):
                if item.parent and (item.partner or item in tied):
                    tied.add(item.parent)
                if item in tied and not item.partner:
                    tied.update(item.inputs)
            loose.append([item for item in side if item not in tied and not item.is_member])
        return loose

    def _operation(self, statement: Statement) -> Hashable:
        if statement.children is not None:
            return statement
        names = self.renames if self._is_old(statement) else {}
        target = statement.inputs[0] if statement.noun == "store" and statement.inputs else None
        if target and not target.partner:
            return statement
        callee = names.get(statement.callees[0], statement.callees[0]) if statement.callees else None
        return operator_of(statement), callee, target and _identity(target)

    def _is_old(self, statement: Statement) -> bool:
        return self.old.statements[statement.index : statement.index + 1] == [statement]

    def _pair_parameters(self) -> None:
        """By position or by name, whichever their types and first uses bear out. Else it is left to their uses."""
        olds, news = ([s for s in side.root.children or () if s.noun == "parameter"] for side in (self.old, self.new))
        names = [[item.node.name for item in side] for side in (olds, news)]
        by_position = list(zip(olds, news)) if len(olds) == len(news) else []
        chosen = by_position
        if names[0] != names[1] and (by_name := [(olds[i], news[j]) for i, j in unique_pairs(*names)]):
            first_uses = {
                used: (item.shape, slot)
                for side in (self.old, self.new)
                for item in reversed(side.statements)
                for slot, used in enumerate(item.inputs)
            }

            def agreeing(pairs: list[tuple[Statement, Statement]]) -> int:
                return sum([(a.shape, first_uses.get(a)) == (b.shape, first_uses.get(b)) for a, b in pairs])

            if agreeing(by_position) < agreeing(by_name) >= _NAMES_THAT_MUST_AGREE * len(by_name):
                chosen = by_name
        for a, b in chosen:
            pair(a, b)

    def _follow_inputs(self) -> None:
        """Pair statements that do the same to the same inputs, even if their order has given them other partners."""
        doubtful = {item for item in self.sides[1] if not _is_settled(item.partner)}
        if not doubtful:
            return
        waiting: dict[Hashable, deque[Statement]] = defaultdict(deque)
        for item in self.sides[1]:
            waiting[item.shape, *item.inputs].append(item)
        for item in self.sides[0]:
            if item.partner and (item.noun != "binding" or _is_settled(item)):
                continue
            candidates = waiting.get((item.shape, *[used.partner for used in item.inputs]))
            while candidates and (rival := candidates[0].partner) and (item.noun != "binding" or _is_settled(rival)):
                candidates.popleft()
            if candidates:
                _pair_anew(item, candidates.popleft())

    def _follow_uses(self) -> None:
        """Pair bindings of one shape that feed the same operand of two partners, unless their inputs say otherwise."""
        for item in reversed(self.old.statements):
            if item.partner and len(item.inputs) == len(item.partner.inputs):
                for a, b in zip(item.inputs, item.partner.inputs):
                    if (a.partner and b.partner) or a.shape != b.shape or not a.noun == b.noun == "binding":
                        continue
                    rival = a.partner or b.partner
                    if not rival or not (_is_settled(rival) or _shared(rival, rival.partner) > _shared(a, b)):
                        _pair_anew(a, b)

    def _pair_moved(self, contexts: list[list[Hashable]]) -> None:
        olds, news = (
            [(item, context) for item, context in zip(*side) if not item.partner] for side in zip(self.sides, contexts)
        )
        for i, j in unique_pairs([context for _, context in olds], [context for _, context in news]):
            pair(olds[i][0], news[j][0])

    def _fill_gaps(self, unpaired: Sequence[list[Statement]], *keys: Key) -> None:
        """Line up what is left between each two pairs that kept their order, by each key in turn."""
        for key in keys:
            if not all(unpaired := [[item for item in side if not item.partner] for side in unpaired]):
                return
            anchors = in_order(self.old)
            olds, news = _by_gap(unpaired[0], anchors), _by_gap(unpaired[1], [item.partner for item in anchors])
            for gap in olds.keys() & news.keys():
                for i, j in align([key(item) for item in olds[gap]], [key(item) for item in news[gap]]):
                    pair(olds[gap][i], news[gap][j])

    def _follow_replacements(self) -> None:
        """Pair bindings that hold the same value but compute it differently, as after legalising or fusing."""
        values = _value_marks(self.old) | _value_marks(self.new)
        for item in reversed(self.old.statements):
            if not (partner := item.partner):
                continue
            for one, other in ((partner, item), (item, partner)):
                for used in filter(_is_free, one.inputs):
                    for candidate in _free_ancestors(other):
                        if values[candidate] == values[used] and pair(candidate, used):
                            break
            if len(item.inputs) == len(partner.inputs):
                for a, b in zip(item.inputs, partner.inputs):
                    if _is_free(a) and _is_free(b):
                        pair(a, b)


def _shape(statement: Statement) -> Hashable:
    return statement.shape


def _block_name(statement: Statement) -> Hashable:
    return statement.node.name if statement.noun == "block" else statement


def _formula(statement: Statement) -> Hashable:
    """What a store computes, whichever elements it reads and writes. A schedule keeps this."""
    if statement.noun != "store":
        return statement
    nodes = ir.walk(statement.node.value, lambda node: not isinstance(node, ir.BufferLoad | ir.Var))
    return tuple([(type(node).__name__, isinstance(node, ir.PrimCall) and str(node.op)) for node in nodes])


def _family_and_place(statement: Statement) -> Hashable:
    parent = statement.parent
    return (statement.family, _identity(parent)) if parent and parent.partner else statement


def _is_free(statement: Statement) -> bool:
    return statement.partner is None and statement.noun == "binding"


def _is_settled(statement: Statement | None) -> bool:
    if statement is None or (partner := statement.partner) is None:
        return False
    return [used.partner for used in statement.inputs] == partner.inputs and statement.shape == partner.shape


def _pair_anew(a: Statement, b: Statement) -> None:
    for statement in (a.partner, b.partner, a, b):
        if statement:
            statement.partner = None
    pair(a, b)


def _shared(a: Statement, b: Any) -> int:
    """How many of their inputs correspond."""
    return sum([x.partner is y for x, y in zip(a.inputs, b.inputs)])


def _identity(statement: Statement) -> int:
    """A number on which partners agree; without a partner, on which statements of one shape do."""
    return id(statement) + id(statement.partner) if statement.partner else statement.shape


def _contexts(statements: list[Statement]) -> list[Hashable]:
    """The shape of each statement, with those of its inputs and of a block that it stands in."""
    return [
        (
            item.shape,
            item.parent.shape if item.parent.noun == "block" else 0,  # type: ignore[union-attr]
            *[_identity(used) if used.partner else used.shape for used in item.inputs],
        )
        for item in statements
    ]


def _by_gap(statements: list[Statement], anchors: Sequence[Any]) -> dict[int, list[Statement]]:
    gaps, gap = defaultdict(list), 0
    for item in statements:
        while gap < len(anchors) and anchors[gap].index < item.index:
            gap += 1
        gaps[gap].append(item)
    return gaps


def _value_marks(outline: Outline) -> dict[Statement, Hashable]:
    """What a rewrite keeps of each value: its type, and a sample of the parameters that it is computed from."""
    reach: dict[Statement, tuple[int, int]] = {}
    marks: dict[Statement, Hashable] = {}
    types: dict[ir.Type, int] = {}
    for item in outline.statements:
        if item.noun == "parameter" and item.partner:
            rank = item.index + item.partner.index
            reach[item] = rank, hash((rank,))
        elif sources := [reach[used] for used in item.inputs if used in reach]:
            reach[item] = sources[0] if len(sources) == 1 else (max(sources)[0], min([mix for _, mix in sources]))
        if _is_free(item):
            ty = item.node.var.ty
            if ty not in types:
                types[ty] = outline.shapes.apart(ty)[0]
            marks[item] = types[ty], reach.get(item)
    return marks


def _free_ancestors(statement: Statement) -> list[Statement]:
    """The nearest unpaired bindings from which a statement is computed."""
    found = dict.fromkeys(filter(_is_free, statement.inputs[:_FUSED_BINDINGS]))
    queue = list(found)
    for item in queue:
        if len(queue) >= _FUSED_BINDINGS:
            break
        for used in item.inputs[:_FUSED_BINDINGS]:
            if used not in found and _is_free(used):
                found[used] = None
                queue.append(used)
    return queue


def pair_free_variables(old: Outline, new: Outline) -> dict[Any, Any]:
    """Partners for the variables that no statement defines, such as symbolic sizes, by where they most often meet."""
    meetings: Counter[tuple[Any, Any]] = Counter()
    for item in old.statements:
        if len(item.variables) > len(item.inputs) and item.partner and item.shape == item.partner.shape:
            meetings.update(zip(item.variables, item.partner.variables))
    partners, taken = {}, set()
    for (a, b), _ in meetings.most_common():
        if a not in partners and b not in taken and may_correspond(a, b, old, new):
            partners[a] = b
            taken.add(b)
    return partners


def may_correspond(a: Any, b: Any, old: Outline, new: Outline) -> bool:
    """Whether two variables are free, and declared alike."""
    return a not in old.definers and b not in new.definers and ir.structural_equal(a, b, map_free_vars=True)
