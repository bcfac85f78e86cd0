"""Walking and rebuilding IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from tvmscript.limits import deep_work
from tvmscript.nodes.expressions import Var
from tvmscript.nodes.schema import Node, Role, Variable
from tvmscript.nodes.statements import Stmt
from tvmscript.nodes.types import PrimType

V = TypeVar("V")


def walk(root: Any, enter: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Every node in `root`, parents first, in the order of their fields.

    A variable comes at each mention, and what declares it (a type, a shape) after the first. Nodes for which
    `enter` is false are yielded but not opened.
    """
    stack = [root]
    opened: set[Node] = set()
    while stack:
        value = stack.pop()
        if isinstance(value, Node):
            if value.__class__ is PrimType:
                continue
            yield value
            if isinstance(value, Variable):
                if value in opened:
                    continue
                opened.add(value)
            if enter is None or enter(value):
                children = value.__class__.children_reversed(value)
                if len(value.child_fields) > 1:
                    stack += children
                else:
                    stack.append(children)
        elif isinstance(value, tuple | list):
            stack += value[::-1]
        elif isinstance(value, dict):
            stack += reversed(value.values())


def variables_in(root: Any) -> list[Var]:
    """The `Var`s that `root` mentions, each once, in order."""
    return list(dict.fromkeys([item for item in walk(root) if isinstance(item, Var)]))


def bound_in(root: Any) -> set[Variable]:
    """The variables and buffers that something in `root` introduces."""
    fields = [getattr(item, f.name) for item in walk(root) for f in item.declared_fields if f.role is Role.BINDING]
    return {variable for field in fields for variable in (field if isinstance(field, tuple) else [field])}


def free_in(root: Any) -> list[Variable]:
    """The variables and buffers that `root` mentions without introducing them."""
    mentioned = dict.fromkeys([item for item in walk(root) if isinstance(item, Variable)])
    bound = bound_in(root) if mentioned else ()
    return [variable for variable in mentioned if variable not in bound]


def rewrite(root: V, rule: Callable[[Any], Any]) -> V:
    """Rebuild `root` from the leaves up, putting `rule(node)` for each node unless that is None.

    A tuple returned for a statement is spliced into its body. A node that is mentioned twice is rewritten once,
    so variables stay consistent. Parts that do not change are shared with the original.
    """
    done: dict[Node, Any] = {}

    def visit(value: Any) -> Any:
        if isinstance(value, Node):
            if value.__class__ is PrimType:
                return value
            if value in done:
                return done[value]
            changes = {}
            for name in value.child_fields:
                old = getattr(value, name)
                if old is not None and (new := visit(old)) is not old:
                    changes[name] = new
            rebuilt = value.replace(**changes) if changes else value
            result = rule(rebuilt)
            result = done[value] = rebuilt if result is None else result
            return result
        if isinstance(value, tuple):
            items: list[Any] = []
            changed = False
            for old in value:
                new = visit(old)
                changed = changed or new is not old
                if isinstance(new, tuple) and isinstance(old, Stmt):
                    items += new
                else:
                    items.append(new)
            return tuple(items) if changed else value
        if isinstance(value, dict):
            entries = {key: visit(item) for key, item in value.items()}
            return value if all(entries[key] is item for key, item in value.items()) else entries
        return value

    with deep_work:
        return visit(root)  # type: ignore[no-any-return]


def substitute(root: V, replacements: Mapping[Any, Any]) -> V:
    """`root` with some variables replaced. Nothing is folded."""
    return rewrite(root, replacements.get) if replacements else root
