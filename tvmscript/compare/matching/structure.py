"""Changes in which statements there are and where they stand: additions, removals, wrappings and moves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from tvmscript.compare.changes import Change, Site
from tvmscript.compare.matching.alignment import in_order
from tvmscript.compare.matching.outline import Outline, Statement, operator_of

_MIN_AXIS_CHANGES = 3


def site_of(outline: Outline, statements: Sequence[Statement]) -> Site:
    return Site(outline, statements[0].path, statements[0].node, statements)


def _partners(statements: Iterable[Statement]) -> list[Statement]:
    return [item.partner for item in statements if item.partner]


def pattern_of(statement: Statement) -> Hashable:
    """What two statements share if adding or removing them is the same rewrite."""
    if statement.noun in ("binding", "statement"):
        return operator_of(statement), *statement.callees[:1]
    return statement.noun if statement.noun == "parameter" else statement.shape


def unpaired_changes(old: Outline, new: Outline, replaced: dict[Statement, Change]) -> list[Change]:
    """`replaced` has the changes of replaced bindings, which take in the bindings that only they needed."""
    changes: list[Change] = []
    nests: dict[Statement, list[list[Statement]]] = defaultdict(lambda: [[], []])
    for is_new, outline in enumerate((old, new)):
        unpaired = [item for item in outline.statements if not item.partner]
        if not unpaired:
            continue
        wrappers = _wrappers(unpaired)
        wrappers |= {item: wrappers[item.parent] for item in unpaired if item.is_member and item.parent in wrappers}
        for wrapper, held in wrappers.items():
            nests[held if is_new else held.partner][is_new].append(wrapper)  # type: ignore[index]
        for head, statements in _clusters(
            outline, [item for item in unpaired if item not in wrappers], replaced
        ).items():
            site = site_of(outline, statements)
            if head in replaced:
                change = replaced[head]
                change.old, change.new = (change.old, site) if is_new else (site, change.new)
            else:
                pattern = tuple([pattern_of(item) for item in statements])
                before, after = (None, site) if is_new else (site, None)
                changes.append(Change("added" if is_new else "removed", head.noun, before, after, pattern))
    for olds, news in nests.values():
        olds, news = (sorted(side, key=lambda item: item.index) for side in (olds, news))
        old_site, new_site = (site_of(outline, side) if side else None for outline, side in ((old, olds), (new, news)))
        pattern = tuple([item.shape for item in olds]), tuple([item.shape for item in news])
        subject = (news or olds)[0].noun
        changes.append(
            Change(
                "replaced" if olds and news else "wrapped" if news else "unwrapped",
                subject,
                old_site,
                new_site,
                pattern,
            )
        )
    return changes


def _wrappers(unpaired: list[Statement]) -> dict[Statement, Statement]:
    """The unpaired statements that hold paired ones, each with the first of those."""
    wrappers: dict[Statement, Statement] = {}
    for item in reversed(unpaired):
        for child in item.children or ():
            if child.partner or child in wrappers:
                wrappers[item] = wrappers.get(child, child)
                break
    return wrappers


def _clusters(
    outline: Outline, unpaired: list[Statement], replaced: dict[Statement, Change]
) -> dict[Statement, list[Statement]]:
    """Each statement with those that go with it: what it holds, and the bindings that nothing else uses."""
    heads: dict[Statement, Statement] = {}
    for item in unpaired:
        heads[item] = heads.get(item.parent, item)  # type: ignore[arg-type]
    users: dict[Statement, list[Statement]] = {
        item: [] for item in unpaired if item.noun == "binding" and heads[item] is item
    }
    for item in outline.statements if users else ():
        for used in item.inputs:
            if used in users:
                users[used].append(item)
    for item in reversed(users):
        owners = {heads.get(user, user if user in replaced else None) for user in users[item]}
        if len(owners) == 1 and (owner := owners.pop()):
            heads[item] = owner
    clusters: dict[Statement, list[Statement]] = {}
    for item, head in heads.items():
        members = clusters.setdefault(head, [head])
        if item is not head:
            members.append(item)
    return clusters


def moves(old: Outline, new: Outline, replaced: dict[Statement, Change]) -> list[Change]:
    """Statements out of order, or in another body. What moves along with its parent or its neighbour is one move."""
    steady = set(in_order(old))
    steady.update(_partners(steady))
    homes: dict[Statement | None, tuple[Statement | None, object]] = {}
    for outline in (old, new):
        for item in outline.statements[1:]:
            if item.children is not None:
                homes[item] = _home(item, steady, homes)
    runs: list[list[Statement]] = []
    previous = None
    for item in old.statements[1:]:
        if not (partner := item.partner):
            continue
        if item in steady and item.parent.partner is partner.parent and item.steps[0] == partner.steps[0] != "value":  # type: ignore[union-attr]
            has_moved = False
        else:
            (home, suite), new_home = _home(item, steady, homes), _home(partner, steady, homes)
            has_moved = item not in steady or (home and home.partner, suite) != new_home
        if has_moved and previous and _moves_along(item, previous, runs[-1][0]):
            runs[-1].append(item)
        elif has_moved:
            runs.append([item])
        previous = item if has_moved else None
    return [
        Change("moved", run[0].noun, site_of(old, run), site_of(new, _partners(run)), pattern_of(run[0]))
        for run in runs
        if len(run) > 1 or run[0] not in replaced
    ]


def with_axes_merged(changes: list[Change], old: Outline, new: Outline) -> list[Change]:
    """A block whose axes were rewritten, as a schedule does, has one change for them and for the indices within."""
    by_block: dict[Statement, list[Change]] = defaultdict(list)
    for change in changes:
        first = change.site.statements[0]
        block = first.parent if change.new or not first.parent else first.parent.partner
        if block and block.noun == "block" and block.partner and (first.noun == "axis" or change.subject == "index"):
            by_block[block].append(change)
    merged: set[Change] = set()
    for block, some in by_block.items():
        if sum([change.site.statements[0].noun == "axis" for change in some]) >= _MIN_AXIS_CHANGES:
            sites = [
                Site(outline, side.path.attr("axes"), side.node.axes, [side, *(side.children or ())])
                for outline, side in zip((old, new), (*_partners([block]), block))
            ]
            changes.append(Change("changed", "axes", sites[0], sites[1]))
            changes[-1].followers = sum([change.followers for change in some])
            merged.update(some)
    return [change for change in changes if change not in merged]


def _home(
    item: Statement, steady: set[Statement], homes: dict[Statement | None, tuple[Statement | None, object]]
) -> tuple[Statement | None, object]:
    """The nearest statement around `item` that kept its place, and which of its bodies `item` is in."""
    return (item.parent, item.suite) if item.parent in steady else homes[item.parent]


def _moves_along(item: Statement, previous: Statement, first: Statement) -> bool:
    partner, before, start = item.partner, previous.partner, first.partner
    assert partner and before and start and item.parent
    if item.parent is first.parent:
        return partner.parent is start.parent and 0 < partner.index - before.index <= item.index - previous.index
    is_inside = item.parent.index >= first.index and item.parent.partner in (partner.parent, None)
    return is_inside and partner.index > before.index and item.suite == partner.suite
