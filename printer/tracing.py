"""A docsifier that also puts access paths on Docs, for underlines, annotations and diffs.

Rules never name fields. The path of a part is found by looking for that very object in the node being printed.
One object may stand in several fields, as the number 1 often does. Its paths are then handed out in printing order.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from copy import copy
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.paths import AccessPath, Item, Step, steps_from
from tvmscript.ops import find_operator
from tvmscript.printer.docs import ExprDoc, StmtDoc
from tvmscript.printer.docsifier import Frame, IRDocsifier
from tvmscript.printer.options import Options
from tvmscript.releases import Release

_SEARCH_LIMIT = 2000
# Fields that are printed before others which may hold the same object.
_PRINTED_FIRST: dict[type, tuple[str, ...]] = {
    ir.BufferStore: ("value",),
    ir.Block: ("reads", "writes"),
}


def _in_printing_order(value: Any, holder: Any) -> Iterable[tuple[Step, Any]]:
    parts = steps_from(value)
    if isinstance(value, dict):
        is_spelled = isinstance(holder, ir.Call) and value is holder.attrs and isinstance(holder.op, str)
        if is_spelled and (operator := find_operator(holder.op)):
            _, args, keywords = operator.spell(holder)
            positional = [key for key in value if key not in keywords and any(value[key] is arg for arg in args)]
            keys = dict.fromkeys([key for key in (*positional, *keywords, *value) if key in value])
            return [(Item(key), value[key]) for key in keys]
        is_as_given = isinstance(holder, ir.PrimCall)
        return parts if is_as_given else sorted(parts, key=lambda part: (part[0] == Item("global_symbol"), part[0]))
    first = _PRINTED_FIRST.get(value.__class__)
    return sorted(parts, key=lambda part: part[0] not in first) if first else parts


class _Visit:
    """A node being printed. `parts` has the paths, not yet claimed, of the values directly inside it."""

    def __init__(self, value: Any, path: AccessPath | None) -> None:
        self.value = value
        self.path = path
        self.parts: dict[int, deque[AccessPath]] = {}
        self.inner: dict[int, _Visit] = {id(value): self}
        # The paths of tuples and dicts that got a visit of their own, which hands out the paths within them.
        self.handed_on: dict[int, AccessPath] = {}
        self._unopened = deque([self])
        if path is not None:
            self._children: list[tuple[Any, AccessPath]] = []
            self._collect(value, path)

    def _collect(self, value: Any, path: AccessPath) -> None:
        for step, part in _in_printing_order(value, self.value):
            inner = AccessPath(path, step)
            self.parts.setdefault(id(part), deque()).append(inner)
            if isinstance(part, tuple | dict):
                self._collect(part, inner)
            elif isinstance(part, ir.Node) and part.child_fields:
                self._children.append((part, inner))

    def claim(self, value: Any) -> AccessPath | None:
        paths = self.parts.get(id(value))
        while paths and len(paths) > 1 and self._is_handed_on(paths[0]):
            paths.popleft()
        return None if not paths else paths.popleft() if len(paths) > 1 else paths[0]

    def _is_handed_on(self, path: AccessPath | None) -> bool:
        while path and path is not self.path and id(path) not in self.handed_on:
            path = path.parent
        return path is not self.path

    def descend_to(self, owner: Any) -> _Visit | None:
        """The visit of a node inside this one, found breadth first; later searches go on where this one stops."""
        budget = _SEARCH_LIMIT
        while id(owner) not in self.inner and self._unopened and self.path is not None and budget:
            budget -= 1
            for part, path in self._unopened.popleft()._children:
                if id(part) not in self.inner:
                    self._unopened.append(self.inner.setdefault(id(part), _Visit(part, path)))
        return self.inner.get(id(owner))


class TracingDocsifier(IRDocsifier):
    def __init__(self, root: Any, options: Options, release: Release) -> None:
        super().__init__(root, options, release)
        self.underlined = list(options.path_to_underline or ())
        self._underlined_objects = {id(item) for item in options.obj_to_underline or ()}
        self._notes = dict(options.path_to_annotate or {})
        self._object_notes = {id(item): note for item, note in (options.obj_to_annotate or {}).items()}
        self._visits = [_Visit(None, None)]
        self._visits[0].parts[id(root)] = deque([AccessPath()])
        self._waiting: list[str] = []

    def _path_of(self, value: Any, owner: Any, is_opened: bool = False) -> AccessPath | None:
        visit = self._visits[-1] if owner is None else self._visits[-1].descend_to(owner)
        path = visit.claim(value) if visit else None
        if visit and path and is_opened and isinstance(value, tuple | dict):
            visit.handed_on[id(path)] = path
        return path

    def doc(self, value: Any, owner: Any = None) -> Any:
        path = self._path_of(value, owner, is_opened=True)
        # What a rule made up, such as `min + extent`, may still hold parts of the node being printed.
        self._visits.append(self._visits[-1] if path is None else _Visit(value, path))
        outer_notes, self._waiting = self._waiting, []
        try:
            return self._mark(super().doc(value), value, path)
        finally:
            self._waiting = outer_notes + self._waiting
            self._visits.pop()

    def docs(self, values: Iterable[Any], owner: Any = None) -> list[Any]:
        return [self.doc(value, owner) for value in values]

    def placed(self, doc: Any, value: Any, owner: Any = None) -> Any:
        return self._mark(doc, value, self._path_of(value, owner))

    def define(self, variable: Any, frame: Frame | None = None, owner: Any = None) -> ExprDoc:
        return self.placed(super().define(variable, frame), variable, owner)  # type: ignore[no-any-return]

    def remember(self, node: Any, doc: ExprDoc) -> ExprDoc:
        return doc

    def _mark(self, doc: Any, value: Any, path: AccessPath | None) -> Any:
        if path is not None:
            doc = copy(doc) if isinstance(doc, ExprDoc) else doc
            doc.paths += (path,)
            if id(value) in self._underlined_objects:
                self.underlined.append(path)
            self._waiting += filter(None, (self._notes.pop(path, None), self._object_notes.pop(id(value), None)))
        if self._waiting and isinstance(doc, StmtDoc):
            # A note on an expression goes to the statement around it.
            doc.comment = "\n".join([*filter(None, [doc.comment]), *self._waiting])
            self._waiting = []
        return doc
