"""Each change in a line of words."""

from __future__ import annotations

from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from tvmscript import nodes as ir
from tvmscript.compare.changes import Change, Site
from tvmscript.compare.matching.outline import Statement
from tvmscript.errors import counted, printable
from tvmscript.limits import deep_work
from tvmscript.nodes.paths import Item
from tvmscript.nodes.schema import Variable

_MAX_CODE = 72
_MAX_LISTED = 6


def summary(change: Change) -> str:
    with deep_work:
        text = _describe(change)
    if change.repeats:
        functions = len({item.function for item in (change, *change.repeats)})
        text += f" (×{change.count:,}{f' in {functions:,} functions' if functions > 1 else ''})"
    if followers := sum([item.followers for item in (change, *change.repeats)]):
        noun = "call" if change.kind == "renamed" else "inferred annotation"
        text += f"; {counted(followers, noun)} follow{'s' * (followers == 1)}"
    return printable(text)


def _describe(change: Change) -> str:
    kind, old, new, site = change.kind, change.old, change.new, change.site
    first = site.statements[0]
    if kind == "renamed" and old and new:
        return f"renamed function {old.function} → {new.function}"
    if kind in ("wrapped", "unwrapped"):
        return f"{'wrapped in' if new else 'removed the enclosing'} {_nest(site.statements)}"
    if kind == "replaced" and old and new:
        if first.parent is None:
            return f"replaced {_language(old)} with {_language(new)}"
        words = _operations if first.noun == "binding" else _nest
        return f"replaced {words(old.statements)} with {words(new.statements)}"
    if kind == "moved" and old:
        siblings = sum([item.parent is first.parent for item in site.statements]) - 1
        origin = f" from line {old.line}" if old.line else ""
        return f"moved {_name(site)}{f' and the next {siblings}' if siblings else ''}{origin}"
    if not (old and new) and site.path is first.path:
        blocks = [item for item in site.statements if item.noun == "block"]
        if blocks and first.noun == "loop":
            return f"{kind} {_nest(blocks)}, with the loops around"
        return f"{kind} {_name(site)}{f': {_operations(site.statements)}' if first.noun == 'binding' else ''}"
    return _describe_part(change)


def _describe_part(change: Change) -> str:
    old, new, site = change.old, change.new, change.site
    first, step = site.statements[0], site.path.step
    if change.kind == "constant" and old and new:
        return f"changed constant in {_name(site)}: {_constants(change, old.value, new.value)}"
    if change.subject == "dataflow output":
        is_local = isinstance(site.value, ir.DataflowVar)
        return f"{site.value.name} is {'no longer' if is_local else 'now'} a dataflow output"
    if change.subject == "axes" and old and new:
        before, after = (" × ".join([_axis(axis) for axis in side.value]) or "none" for side in (old, new))
        if before == after:
            return f"bound the axes of {_name(site)} to other values"
        return f"changed axes of {_name(site)}: {before} → {after}"
    codes = [_code(side if side is new else _in_new_names(side)) for side in (old, new) if side]
    if change.kind == "rewired":
        others = len(site.statements) - 1
        what = _name(site) + (f" and {counted(others, 'other use')}" if others else "")
        codes[0] = f"the old {codes[0]}" if codes[0] == codes[1] else codes[0]
    else:
        what = f"{change.subject} {step.key}" if isinstance(step, Item) and type(step.key) is str else change.subject
        what += f" of {_name(site)}" if first.parent and first.noun != "result" else ""
    return f"{change.kind} {what}: {' → '.join(_shortened(codes))}"


def _axis(axis: ir.BlockAxis) -> str:
    return _text(axis.domain.extent) + f" ({axis.kind})" * (axis.kind != "spatial")


def _language(site: Site) -> str:
    noun = "Relax function" if isinstance(site.value, ir.Function) else type(site.value).__name__
    return f"{noun} {site.function or ''}".strip()


def _name(site: Site) -> str:
    first = site.statements[0]
    return f"{first.noun} {site.function or ''}".strip() if first.parent is None else _label(first)


def _label(statement: Statement) -> str:
    node = statement.node
    if isinstance(node, ir.Block):
        return f'block "{node.name}"'
    if isinstance(node, ir.BufferStore):
        return f"store to {node.buffer.name}"
    if isinstance(node, ir.AttrStmt):
        return f'attribute scope "{node.key}"'
    if isinstance(node, ir.Evaluate):
        return _operation(node.value)
    if statement.noun == "if" or statement.variable is None:
        return statement.noun
    return f"{statement.noun} {statement.variable.name}"


def _listed(items: list[str], total: int) -> str:
    return ", ".join(items + [f"… ({total:,} in all)"] * (total > len(items)))


def _nest(statements: Sequence[Statement]) -> str:
    holders = [item for item in statements if not item.is_member] or statements[:1]
    blocks = [item for item in holders if item.noun == "block"]
    if blocks and (others := [item for item in holders if item.noun != "block"]):
        return f"{_nest(others)} and {_nest(blocks)}"
    words = [_loop(item.node) if isinstance(item.node, ir.For) else _label(item) for item in holders[:_MAX_LISTED]]
    loops = sum([isinstance(item.node, ir.For) for item in holders])
    return f"loop{'s' * (loops > 1)} " * isinstance(holders[0].node, ir.For) + _listed(words, len(holders))


def _loop(loop: ir.For) -> str:
    kind = "" if loop.kind == "serial" else f", {loop.thread or loop.kind}"
    return f"{loop.var.name} ({_shortened([_text(loop.extent)])[0]}{kind})"


def _operations(statements: Sequence[Statement]) -> str:
    nodes = [item.node for item in sorted(statements, key=lambda item: item.index)[:_MAX_LISTED]]
    words = ["R.match_cast" if isinstance(node, ir.MatchCast) else _operation(node.value) for node in nodes]
    return _listed(words, len(statements))


def _operation(value: Any) -> str:
    if not isinstance(value, ir.Call | ir.PrimCall):
        return _shortened([_text(value)])[0]
    if not isinstance(value.op, str):
        return _text(value.op)
    name = f"{'R' if isinstance(value, ir.Call) else 'T'}.{value.op}"
    is_dispatch = value.args and isinstance(value.args[0], ir.GlobalVar | ir.ExternFunc)
    return f"{name}({_text(value.args[0])})" if is_dispatch else name


def _constants(change: Change, old: ir.Constant, new: ir.Constant) -> str:
    distance = change.distance
    if not old.shape and not new.shape:
        return f"{_text(old)} → {_text(new)}{f', by {distance.largest:.6g}' if distance else ''}"
    words = [f"{a} → {b}" for a, b in ((old.shape, new.shape), (old.element, new.element)) if a != b]
    words += [str(distance)] if distance and distance.differing else []
    return ", ".join(words) or "its stored bytes or its distribution differ"


def _in_new_names(site: Site) -> Site:
    """The old side with its variables called as on the new, which is how its lines are shown."""

    def renamed(node: Any) -> Any:
        definer = site.outline.definers.get(node)
        variable = definer and definer.partner and definer.partner.variable
        return node.replace(name=variable.name) if variable else None

    return site._replace(value=ir.rewrite(site.value, renamed))


def _code(site: Site) -> str:
    if site.path.step != "kind":
        return _text(site.value)
    thread = getattr(site.statements[0].node, "thread", None)
    return f"{site.value} ({thread})" if thread else str(site.value)


def _text(value: Any) -> str:
    if isinstance(value, Variable):
        return value.name
    if isinstance(value, ir.PrimType):
        return value.dtype
    if isinstance(value, ir.GlobalVar):
        return f"cls.{value.name}"
    if isinstance(value, ir.Node):
        bare = "int64" if getattr(value, "ty", None) is ir.INT64 else "int32"
        return value.script(for_people=True, int_dtype=bare).rpartition("\n")[2].strip()
    if isinstance(value, tuple):
        return f"[{', '.join([_text(item) for item in value])}]"
    if isinstance(value, dict):
        return "{" + ", ".join([f"{key}: {_text(item)}" for key, item in value.items()]) + "}"
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _shortened(codes: list[str]) -> list[str]:
    """Long texts, cut down to the stretch where they part."""
    if max(map(len, codes)) <= _MAX_CODE:
        return codes
    start = max(0, len(commonprefix(codes)) - _MAX_CODE // 3) if len(codes) > 1 else 0
    stop = start + _MAX_CODE
    return [f"{'…' * bool(start)}{code[start:stop]}{'…' * (len(code) > stop)}" for code in codes]
