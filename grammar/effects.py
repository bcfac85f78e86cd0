"""What Python that is not run might do to names: rebind them, or change the lists and dicts behind them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tvmscript.grammar import syntax as s
from tvmscript.grammar.reader import bound_names

_WORD = re.compile(r"[^\W\d]\w*")


def dotted(syntax: Any) -> list[str]:
    """The names in `a.b.c`; none for anything else."""
    if isinstance(syntax, s.Attribute):
        return [*path, syntax.name] if (path := dotted(syntax.value)) else []
    return [syntax.id] if isinstance(syntax, s.Name) else []


def within(statements: Sequence[s.Statement], enter: Callable[[s.Statement], bool]) -> Iterator[s.Statement]:
    """`statements`, and those nested in the ones that `enter` accepts."""
    stack = list(statements)
    while stack:
        yield (statement := stack.pop())
        if enter(statement):
            stack += [*statement.body, *statement.orelse]


def is_definition(statement: s.Statement) -> bool:
    return isinstance(statement.syntax, s.Def | s.Class)


def rebound(statement: s.Statement) -> list[str]:
    """The names that a statement, without its suites, may bind or delete."""
    syntax, text = statement.syntax, statement.span.text
    if isinstance(syntax, s.Broken) or getattr(syntax, "keyword", "") in ("case", "del"):
        return _WORD.findall(re.sub(r"\w+\s*\[[^\]]*\]", "", text) if text.startswith("del") else text)
    if isinstance(syntax, s.Import):
        return [dotted(getattr(item, "target", item))[0] for item in syntax.names]
    return [*bound_names(syntax), *(re.findall(r"(\w+)\s*:=", text) if ":=" in text else ())]


def shared_names(definition: s.Statement) -> set[str]:
    """The names that a function or class declares `global` or `nonlocal`, at any depth."""
    return {
        name
        for statement in within(definition.body, lambda _: True)
        if getattr(statement.syntax, "keyword", "") in ("global", "nonlocal")
        for name in bound_names(statement.syntax.value)
    }


def handed_out(syntax: Any, only_reads: Callable[[list[str]], bool]) -> Iterator[tuple[str, bool]]:
    """Each name whose value other code can reach through `syntax`: the value itself (True), or only its items.

    `only_reads` says which functions, by dotted name, leave their arguments alone.
    """
    stack = [(syntax, True)]
    while stack:
        node, whole = stack.pop()
        if isinstance(node, s.Name):
            yield node.id, whole
        elif isinstance(node, s.Assign):
            stores = [part.value for target in node.targets for part in _stored_into(target)]
            stack += [(part, True) for part in (*stores, node.value)]
        elif isinstance(node, s.Augmented) or getattr(node, "keyword", "") == "del":
            target = node.target if isinstance(node, s.Augmented) else node.value
            stack += [(part, True) for part in (node.value, target, *[part.value for part in _stored_into(target)])]
        elif isinstance(node, s.Subscript):
            stack += [(node.value, False), *[(item, True) for item in node.items]]
        elif isinstance(node, s.For | s.ForClause):
            stack += [(node.iterable, False), *[(item, True) for item in getattr(node, "conditions", ())]]
        elif isinstance(node, s.Call):
            is_getter = isinstance(node.function, s.Attribute) and node.function.name in _GETTERS
            reads = is_getter or only_reads(dotted(node.function))
            stack += [(node.function, not is_getter), *[(item, not reads) for item in node.arguments]]
        elif isinstance(node, s.Syntax | list):
            parts = node if isinstance(node, list) else [getattr(node, field) for field in node.given_fields]
            is_copied = isinstance(node, s.Starred | s.Binary | s.Comparisons) and not _picks(node)
            passes_on = isinstance(node, s.Keyword | s.Attribute | list)
            stack += [(part, whole if passes_on else not is_copied) for part in parts]


_GETTERS = frozenset({"get", "items", "keys", "values", "index", "count", "copy"})


def _picks(node: s.Syntax) -> bool:
    return isinstance(node, s.Binary) and node.operator in ("and", "or", ":=")


def _stored_into(target: Any) -> list[Any]:
    if isinstance(target, s.Display):
        return [part for item in target.items for part in _stored_into(item)]
    return [target] if isinstance(target, s.Subscript | s.Attribute) else []


def containers_in(value: Any) -> set[int]:
    """The ids of the lists and dicts inside `value`."""
    seen: dict[int, Any] = {}
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, list | dict | tuple) and id(item) not in seen:
            seen[id(item)] = item
            stack += item.values() if isinstance(item, dict) else item
    return {key for key, item in seen.items() if not isinstance(item, tuple) and item is not value}
