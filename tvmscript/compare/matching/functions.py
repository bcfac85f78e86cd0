"""Comparing two versions of a function, statement by statement, and telling causes from what only follows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tvmscript import nodes as ir
from tvmscript.compare.changes import Change, Kind, Site
from tvmscript.compare.matching.alignment import Alignment, pair_free_variables
from tvmscript.compare.matching.outline import INFERRED_FIELDS, Outline, Statement, Steps, operator_of
from tvmscript.compare.matching.parts import Part, PartMatcher, Spot
from tvmscript.compare.matching.structure import moves, pattern_of, site_of, unpaired_changes, with_axes_merged
from tvmscript.nodes.paths import AccessPath, Item
from tvmscript.nodes.schema import Variable

_SUBJECTS = {
    **{"indices": "index", "element": "dtype", "ty": "type", "ret": "return type", "min": "start"},
    **{"attrs": "attribute", "annotations": "annotation", "global_infos": "global info", "pure": "purity"},
}


class FunctionMatch:
    """`changes` between two functions. `partners` maps the old one's variables to the new one's.

    `cause_in(name)` gives the change that altered the signature of a function of the old module, if any did.
    """

    def __init__(
        self, old: Outline, new: Outline, renames: Mapping[str, Any], cause_in: Callable[[str], Change | None]
    ) -> None:
        self.old, self.new, self.renames, self._cause_in = old, new, renames, cause_in
        self.changes: list[Change] = []
        self.signature_cause: Change | None = None
        old.name_callees(renames)
        Alignment(old, new, renames).run()
        self.partners = pair_free_variables(old, new)
        self.partners.update([(s.variable, s.partner.variable) for s in old.definers.values() if s.partner])
        self._parts = PartMatcher(old, new, self.partners, renames)
        self._causes: dict[Statement, Change] = {}
        self._replaced: dict[Statement, Change] = {}
        self._rewirings: dict[tuple[Any, Any], Change] = {}
        self._agreeing_types: dict[tuple[Any, Any], bool] = {}
        self._escaping: dict[Outline, set[Statement]] = {}

    def compare(self) -> None:
        partner_of, agreeing = self.partners.get, self._agreeing_types
        for old in self.old.statements:
            if not (new := old.partner):
                continue
            if old.shape != new.shape or list(map(partner_of, old.variables)) != new.variables:
                self._compare_parts(old, new)
            a, b = old.variable, new.variable
            if a is not None and (not agreeing.get((a.ty, b and b.ty)) or a.__class__ is not b.__class__):
                self._compare_variables(old, new)
        self.changes += unpaired_changes(self.old, self.new, self._replaced) + moves(self.old, self.new, self._replaced)
        self._note_causes_inside()
        for old in reversed(self.old.statements):
            if old.partner and old.children is not None:
                self._compare_inferred(old, old.partner)
        self.signature_cause = self._causes.get(self.old.root)
        self.changes = with_axes_merged(self.changes, self.old, self.new)
        self._sort()

    def _sort(self) -> None:
        """Into the order of the new text. What was removed stands after what came before it."""
        if len(self.changes) < 2:
            return
        places, place = {}, 0
        for item in self.old.statements:
            place = places[item] = item.partner.index if item.partner else place
        self.changes.sort(key=lambda c: c.new.statements[0].index if c.new else places[c.site.statements[0]] + 0.5)

    def _spots(self, old: Statement, new: Statement, steps: Steps, a: Any, b: Any) -> list[Spot]:
        return self._parts.spots(Part(old.path.extend(*steps), a), Part(new.path.extend(*steps), b))

    def _compare_parts(self, old: Statement, new: Statement) -> None:
        olds, news = old.parts(), new.parts()
        if olds.keys() != news.keys() or (old.noun == "binding" and self._does_something_else(old, new)):
            self._replace(old, new)
            return
        found = {steps: self._spots(old, new, steps, olds[steps], news[steps]) for steps in olds}
        if old.noun == "loop" and found.get(("kind",)):
            del found["thread",]
        elif old.noun == "axis" and found["domain",] and (cause := self._cause_of_domain(old, new)):
            cause.followers += 1
            del found["domain",]
        spots = [spot for some in found.values() for spot in some if not self._follows_rename(old, spot)]
        if isinstance(old.node, ir.Binding):
            constants = [spot for spot in spots if _are(spot, ir.Constant)]
            others = [spot for spot in spots if not _are(spot, ir.Constant)]
            spots = constants + (others if len(others) < 2 else [_around(others, old, new)])
        for spot in spots:
            self._report(old, new, spot)

    def _does_something_else(self, old: Statement, new: Statement) -> bool:
        callees = [self.renames.get(name, name) for name in old.callees[:1]]
        return operator_of(old) != operator_of(new) or callees != new.callees[:1]

    def _replace(self, old: Statement, new: Statement) -> None:
        sites = site_of(self.old, [old]), site_of(self.new, [new])
        change = Change("replaced", old.noun, *sites, (pattern_of(old), pattern_of(new)))
        self._causes[old] = self._replaced[old] = self._replaced[new] = change
        self.changes.append(change)

    def _follows_rename(self, old: Statement, spot: Spot) -> bool:
        if old.parent or not old.steps or not spot.old or not spot.new or spot.old.path.step != Item("global_symbol"):
            return False
        return (spot.old.value, spot.new.value) == (self.old.name, self.new.name)

    def _report(self, old: Statement, new: Statement, spot: Spot) -> None:
        old_site = spot.old and Site(self.old, *spot.old, [old])
        new_site = spot.new and Site(self.new, *spot.new, [new])
        part, statement = (spot.new, new) if spot.new else (spot.old, old)
        assert part
        subject = _subject(statement, part.path)
        kind: Kind = "added" if not spot.old else "removed" if not spot.new else "changed"
        pattern: Any = [side and self.old.shapes.apart(side.value)[0] for side in spot]
        pattern = (statement.noun, part.path.step if subject in ("attribute", "annotation") else None, *pattern)
        if _are(spot, ir.Constant):
            kind, pattern = "constant", None if spot.new.value.shape else pattern  # type: ignore[union-attr]
        elif _is_another_operator(spot):
            subject, pattern = "operator", tuple([side and type(side.value) for side in spot])
        elif _are(spot, Variable):
            ends = spot.old.value, spot.new.value  # type: ignore[union-attr]
            if earlier := self._rewirings.get(ends):
                earlier.old.statements.append(old)  # type: ignore[union-attr]
                earlier.new.statements.append(new)  # type: ignore[union-attr]
                self._causes.setdefault(old, earlier)
                return
            definers = self.old.definers.get(ends[0]), self.new.definers.get(ends[1])
            kind, pattern = "rewired", (pattern_of(new), *[item and pattern_of(item) for item in definers])
        elif kind == "changed" and not old.parent and not old.steps and part.path.step == Item("global_symbol"):
            kind, subject = "renamed", "function"
        change = Change(kind, subject, old_site, new_site, pattern)
        if kind == "rewired":
            self._rewirings[ends] = change
        self.changes.append(change)
        if old.parent:
            self._causes.setdefault(old, change)

    def _compare_variables(self, old: Statement, new: Statement) -> None:
        a, b = old.variable, new.variable
        if b is None:
            return
        if type(a) is not type(b) and old.variable is not old.node and not self._are_outputs_implied(old, new):
            sites = (Site(side, s.path.attr("var"), s.variable, [s]) for side, s in ((self.old, old), (self.new, new)))
            self.changes.append(Change("changed", "dataflow output", next(sites), next(sites), type(b).__name__))
        if not old.has_inferred_type:
            return
        if (a.ty, b.ty) not in self._agreeing_types:
            self._agreeing_types[a.ty, b.ty] = not self._spots(old, new, (), a.ty, b.ty)
        if self._agreeing_types[a.ty, b.ty] or old in self._causes:
            return
        if _repeats_inference(old) and _repeats_inference(new) and (cause := self._cause_of_type(old)):
            self._causes[old] = cause
            cause.followers += 1
        else:
            self._report(old, new, Spot(*(Part(s.path.extend("var", "ty"), s.variable.ty) for s in (old, new))))

    def _cause_of_type(self, statement: Statement) -> Change | None:
        causes = [self._causes.get(used) for used in statement.inputs]
        causes += [self._cause_in(name) for name in statement.callees]
        return next(filter(None, causes), None)

    def _cause_of_domain(self, old: Statement, new: Statement) -> Change | None:
        """The change in a loop, if the axis takes its range from that loop on both sides."""
        for axis in (old, new):
            loop = axis.inputs[-1].node if axis.inputs else None
            if not isinstance(loop, ir.For) or loop.var is not axis.node.value:
                return None
            if not ir.same(ir.Range(loop.min, loop.extent), axis.node.domain):
                return None
        return self._causes.get(old.inputs[-1])

    def _are_outputs_implied(self, old: Statement, new: Statement) -> bool:
        """Whether a variable leaves its dataflow block just where it has to, so that some use explains the change."""
        for outline, statement in ((self.old, old), (self.new, new)):
            if outline not in self._escaping:
                self._escaping[outline] = {
                    used for item in outline.statements for used in item.inputs if used.parent is not item.parent
                }
            is_inside = isinstance(statement.parent and statement.parent.node, ir.DataflowBlock)
            if isinstance(statement.variable, ir.DataflowVar) != (
                is_inside and statement not in self._escaping[outline]
            ):
                return False
        return True

    def _note_causes_inside(self) -> None:
        """Give each statement around a change that change as its cause."""
        self._inner_causes: dict[Statement, Change] = {}
        for change in self.changes:
            item: Statement | None = change.site.statements[0]
            while item and item not in self._inner_causes:
                self._inner_causes[item] = change
                item = item.parent

    def _compare_inferred(self, old: Statement, new: Statement) -> None:
        prefix: Steps = ("value",) if isinstance(old.node, ir.VarBinding) else ()
        a, b = (item.node.value if prefix else item.node for item in (old, new))
        for name in INFERRED_FIELDS:
            if not hasattr(a, name):
                continue
            spot = Spot(*(Part(s.path.extend(*prefix, name), getattr(node, name)) for s, node in ((old, a), (new, b))))
            if not self._parts.spots(*spot):  # type: ignore[arg-type]
                continue
            if name == "ret":
                results = [item for item in old.children or () if item.noun == "result"]
                cause = next(filter(None, [self._causes.get(s) or self._cause_of_type(s) for s in results]), None)
            else:
                cause = self._inner_causes.get(new) or self._inner_causes.get(old) or self._cause_of_regions(a)
            if cause and _is_inferred(a, name) and _is_inferred(b, name):
                cause.followers += 1
            else:
                self._report(old, new, spot)
                cause = self.changes[-1]
            self._causes.setdefault(old, cause)

    def _cause_of_regions(self, block: ir.Block) -> Change | None:
        definers = [self.old.definers.get(region.buffer) for region in (*block.reads, *block.writes)]
        return next((self._causes[item] for item in definers if item in self._causes), None)


def _are(spot: Spot, cls: type) -> bool:
    return all(side and isinstance(side.value, cls) for side in spot)


def _is_another_operator(spot: Spot) -> bool:
    if not spot.old or not spot.new or not _are(spot, ir.Binary):
        return False
    a, b = spot.old.value, spot.new.value
    return type(a) is not type(b) and ir.structural_equal((a.a, a.b), (b.a, b.b), map_free_vars=True)


def _around(spots: list[Spot], old: Statement, new: Statement) -> Spot:
    """One spot for several in a binding: the first, if they all rewire one variable, or else the whole value."""
    if all(_are(spot, Variable) for spot in spots) and len({(a.value, b.value) for a, b in spots}) == 1:  # type: ignore[union-attr]
        return spots[0]
    return Spot(*(Part(item.path.attr("value"), item.node.value) for item in (old, new)))


def _subject(statement: Statement, path: AccessPath) -> str:
    """The word for the part of a statement that `path` leads into."""
    fields = []
    while path.parent and path.depth > statement.path.depth:
        if isinstance(path.step, str):
            fields.append(path.step)
        path = path.parent
    if statement.noun == "result":
        return "result"
    for field in fields:
        if field in ("indices", "attrs", "annotations"):
            return _SUBJECTS[field]
    if len(fields) > 1 and fields[-1] in ("buffer", "var"):
        fields.pop()
    if statement.noun == "binding" and fields[-1:] == ["value"]:
        return "type" if "ty_args" in fields else "operand" if "args" in fields else "value"
    return _SUBJECTS.get(fields[-1], fields[-1].replace("_", " ")) if fields else "value"


def _repeats_inference(statement: Statement) -> bool:
    source = getattr(statement.node, "extent", None) or statement.node.value
    return ir.same(statement.variable.ty, source.ty)


def _is_inferred(node: Any, field: str) -> bool:
    if field == "ret":
        return isinstance(node, ir.Function) and ir.same(node.ret, node.body.ty)
    from tvmscript.symbolic.regions import accessed_regions

    return ir.same(getattr(node, field), accessed_regions(node)[field == "writes"])
