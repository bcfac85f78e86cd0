"""Pairing the functions of two modules, and gathering the changes in each pair."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.compare.changes import Change, Site
from tvmscript.compare.matching.functions import FunctionMatch
from tvmscript.compare.matching.outline import Outline
from tvmscript.compare.matching.shapes import Shapes
from tvmscript.compare.matching.structure import site_of
from tvmscript.nodes.paths import Item

# How much of two functions under different names must agree for one to be the other, renamed and edited.
_MIN_LIKENESS = 0.7
_MAX_LOOKALIKES = 16


class Counterparts(NamedTuple):
    """The two versions of a function that changed, or of a module's own attributes. One of them may be missing."""

    old: Outline | None
    new: Outline | None
    changes: list[Change]
    partners: dict[Any, Any]

    @property
    def outline(self) -> Outline:
        """The new version if there is one, else the old."""
        return self.new or self.old  # type: ignore[return-value]

    @property
    def name(self) -> str | None:
        return self.outline.name


class ModuleMatch:
    """`pairs` is empty exactly when the two roots are structurally equal. `renames` maps old names to new."""

    def __init__(self, old: ir.Node | None, new: ir.Node | None) -> None:
        self.pairs: list[Counterparts] = []
        self.renames: dict[str, Any] = {}
        self._shapes = Shapes()
        self._call_counts: Counter[str | None] = Counter()
        self._olds: dict[str, Outline] = {}
        self._news: dict[str, Outline] = {}
        self._matches: dict[Outline, FunctionMatch] = {}
        if not isinstance(old, ir.IRModule) and not isinstance(new, ir.IRModule):
            self._match_roots(old, new)
            return
        # A module beside something else, or beside nothing, has all of its functions removed or added.
        heads = [root.replace(functions={}) if isinstance(root, ir.IRModule) else root for root in (old, new)]
        lone: Any = None if old and new else old or new
        if not lone or not lone.functions or lone.attrs or lone.global_infos:
            self._match_roots(*heads)
        self._match_modules(*[root if isinstance(root, ir.IRModule) else ir.IRModule({}) for root in (old, new)])

    def _match_roots(self, *roots: Any) -> None:
        if not ir.structural_equal(*roots):
            symbols = [(getattr(root, "attrs", None) or {}).get("global_symbol", "main") for root in roots]
            names = [
                str(name) if isinstance(root, ir.PrimFunc | ir.Function) else None for name, root in zip(symbols, roots)
            ]
            self._add(*[root and Outline(root, name, (), self._shapes) for root, name in zip(roots, names)])

    def _match_modules(self, old: ir.IRModule, new: ir.IRModule) -> None:
        same = {name for name in old.functions if name in new and ir.structural_equal(old[name], new[name])}
        for module, outlines in ((old, self._olds), (new, self._news)):
            for name in sorted(module.functions.keys() - same):
                outlines[name] = Outline(module[name], name, ("functions", Item(name)), self._shapes)
        self._pair_functions()
        callers = [caller for outline in self._olds.values() for caller in outline.callers]
        self._call_counts.update([name for caller in callers for name in caller.callees])
        for outline in self._news.values():
            outline.name_callees({})
        sources = {target: name for name, target in self.renames.items()}
        for name in sorted(self._news, key=lambda name: (name not in sources, not isinstance(new[name], ir.Function))):
            self._add(self._olds[sources[name]] if name in sources else None, self._news[name])
        for name, outline in self._olds.items():
            if self.renames[name] not in self._news:
                self._add(outline, None)

    def _pair_functions(self) -> None:
        olds, news, renames = self._olds, self._news, self.renames
        if len(olds) > 1 or olds.keys() != news.keys():
            self._pair_identical()
        taken = set(renames.values())
        renames.update({name: name for name in olds if name in news and name not in renames and name not in taken})
        self._pair_alike([name for name in olds if name not in renames], sorted(news.keys() - renames.values()))
        # A call of a removed function must not pass for a call of a new one with its name.
        renames.update({name: ("removed", name) for name in olds if name not in renames})

    def _pair_identical(self) -> None:
        """Renamed functions. A name that both sides have passes to another function only if its calls do."""
        twins: dict[Hashable, list[str]] = defaultdict(list)
        for name, outline in reversed(self._news.items()):
            twins[_fingerprint(outline)].append(name)
        old_calls, new_calls = _call_sites(self._olds), _call_sites(self._news)
        for name, outline in self._olds.items():
            candidates = twins.get(_fingerprint(outline), [])
            nearest = candidates[: -_MAX_LOOKALIKES - 1 : -1]
            for other in sorted(nearest, key=lambda other: old_calls[name] != new_calls[other]):
                is_free = name not in self._news and other not in self._olds
                if is_free or (old_calls[name] & new_calls[other] and not old_calls[name] & new_calls[name]):
                    self.renames[name] = other
                    del candidates[len(candidates) - 1 - nearest.index(other)]
                    break

    def _pair_alike(self, olds: list[str], news: list[str]) -> None:
        if not olds or not news:
            return
        contents = {name: _contents(self._news[name]) for name in news}
        holders: dict[Hashable, list[str]] = defaultdict(list)
        for name, shapes in contents.items():
            for shape in shapes:
                holders[shape].append(name)
        scored = []
        for name in olds:
            own = _contents(self._olds[name])
            sharing = Counter([other for shape in own for other in holders[shape][:_MAX_LOOKALIKES]])
            for other, _ in sharing.most_common(4):
                likeness = 2 * (own & contents[other]).total() / (own.total() + contents[other].total())
                if likeness >= _MIN_LIKENESS and type(self._olds[name].root.node) is type(self._news[other].root.node):
                    scored.append((-likeness, name, other))
        for _, name, other in sorted(scored):
            if name not in self.renames and other in contents:
                del contents[other]
                self.renames[name] = other

    def _match(self, old: Outline, new: Outline) -> FunctionMatch:
        if old not in self._matches:
            # It is known before it is compared, since a function may call itself.
            self._matches[old] = FunctionMatch(old, new, self.renames, self._cause_in)
            self._matches[old].compare()
        return self._matches[old]

    def _cause_in(self, name: str) -> Change | None:
        old, new = self._olds.get(name), self._news.get(self.renames.get(name, ""))
        return self._match(old, new).signature_cause if old and new and _are_comparable(old, new) else None

    def _add(self, old: Outline | None, new: Outline | None) -> None:
        old_site, new_site = (site_of(side, [side.root]) if side else None for side in (old, new))
        if not old or not new or not _are_comparable(old, new):
            noun = (new or old).root.noun  # type: ignore[union-attr]
            change = Change("replaced" if old and new else "added" if new else "removed", noun, old_site, new_site)
            self.pairs.append(Counterparts(old, new, [change], {}))
            return
        match = self._match(old, new)
        changes = match.changes
        if old.root.steps and old.name != new.name:
            changes = [Change("renamed", "function", old_site, new_site), *changes]
            changes[0].followers = self._call_counts[old.name]
        elif not changes and not any(self.renames.get(name, name) != name for s in old.callers for name in s.callees):
            changes = [_first_mismatch(old, new)]
        if changes:
            self.pairs.append(Counterparts(old, new, changes, match.partners))


def _are_comparable(old: Outline, new: Outline) -> bool:
    return type(old.root.node) is type(new.root.node) or (old.root.children is None and new.root.children is None)


def _first_mismatch(old: Outline, new: Outline) -> Change:
    """For what sets two functions apart without showing in their text, such as an empty dict in place of None."""
    path: Any = ir.first_mismatch(old.root.node, new.root.node)
    path = path.parent if isinstance(path.step, Item) else path
    sites = [
        Site(side, side.root.path.extend(*path.steps), path.resolve(side.root.node), [side.root]) for side in (old, new)
    ]
    return Change("changed", "structure", sites[0], sites[1])


def _fingerprint(outline: Outline) -> Hashable:
    """What a function keeps when it is renamed, along with those that it calls."""
    body = [(item.shape, *[used.index for used in item.inputs]) for item in outline.statements[1:]]
    return type(outline.root.node).__name__, getattr(outline.root.node, "symbol", None), *body


def _contents(outline: Outline) -> Counter[int]:
    return Counter([item.shape for item in outline.statements[1:]])


def _call_sites(outlines: dict[str, Outline]) -> dict[str, set[Hashable]]:
    """For each function, what the statements that call it look like."""
    sites: dict[str, set[Hashable]] = defaultdict(set)
    for outline in outlines.values():
        for caller in outline.callers:
            types = [outline.shapes.apart(used.variable.ty)[0] for used in caller.inputs]
            for name in caller.callees:
                sites[name].add((caller.shape, *types))
    return sites
