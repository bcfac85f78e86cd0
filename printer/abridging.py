"""Rules that leave things out: what reading infers anyway, and, for people, the bulk of large constants."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.traversal import bound_in
from tvmscript.printer import docs as D
from tvmscript.printer.docsifier import IRDocsifier, Rule
from tvmscript.printer.free_variables import function_frame
from tvmscript.printer.modules import plain_float
from tvmscript.printer.options import Options
from tvmscript.symbolic.regions import accessed_regions

MAX_SHOWN_ELEMENTS = 32
_FIRST_ELEMENTS = 4


def _block(usual: Rule, d: IRDocsifier, block: ir.Block) -> Any:
    doc = usual(d, block)
    # A block without axes may be a function's root, whose regions are not inferred.
    is_inferred = block.axes and getattr(function_frame(d).owner, "s_tir", True)
    if d.options.hide_inferred and is_inferred and isinstance(doc, D.ScopeDoc):
        hidden = [d.T[name] for name in _inferable(block)]
        doc.body = [line for line in doc.body if _callee(line) not in hidden]
    return doc


def _inferable(block: ir.Block) -> tuple[str, ...]:
    """Which regions can be left out. Those that stay take part in inferring the others."""
    if block.init and not bound_in(block.body).isdisjoint(ir.walk(block.init)):
        # The init prints above the body, so such a variable is read back as two.
        return ()
    for names in (("reads", "writes"), ("reads",), ("writes",)):
        inferred = dict(zip(("reads", "writes"), accessed_regions(block.replace(**dict.fromkeys(names, ())))))
        if all(ir.same(getattr(block, name), inferred[name]) for name in names):
            return names
    return ()


def _callee(statement: D.StmtDoc) -> D.ExprDoc | None:
    is_single = isinstance(statement, D.ExprStmtDoc) and len(statement.values) == 1
    return getattr(statement.values[0], "callee", None) if is_single else None  # type: ignore[attr-defined]


def _constant(usual: Rule, d: IRDocsifier, constant: ir.Constant) -> Any:
    from tvmscript.ops.values import elements_of

    count = prod(constant.shape)
    if not d.options.for_people or d.options.show_meta or constant.distribution or not count:
        return usual(d, constant)
    shown = count if count <= MAX_SHOWN_ELEMENTS else _FIRST_ELEMENTS
    head = constant.replace(shape=(shown,), data=constant.data[: len(constant.data) // count * shown])
    docs = [
        plain_float(d, _shortest(item, constant.element)) if isinstance(item, float) else D.LiteralDoc(item)
        for item in elements_of(head)
    ]
    if shown < count:
        # `shape` is no parameter of R.const, so a summary is never mistaken for the constant.
        shape = D.TupleDoc([D.LiteralDoc(size) for size in constant.shape])
        return d.R["const"](D.ListDoc([*docs, D.IdDoc("...")]), D.LiteralDoc(constant.element), shape=shape)
    for size in reversed(constant.shape):
        docs = [D.ListDoc(docs[start : start + size]) for start in range(0, len(docs), size)]
    return d.R["const"](docs[0], D.LiteralDoc(constant.element))


def _shortest(value: float, dtype: str) -> float:
    """The number with the fewest digits that is `value` once it is rounded to `dtype`."""
    from tvmscript.ops.values import tensor_constant

    stored = tensor_constant(value, dtype).data
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 17))
    return next((number for number in candidates if tensor_constant(number, dtype).data == stored), value)


def _global_var(usual: Rule, d: IRDocsifier, var: ir.GlobalVar) -> Any:
    is_alone = d.options.for_people and not isinstance(d.root, ir.IRModule) and var.name.isidentifier()
    return D.IdDoc(d.options.module_alias or "Module").attr(var.name) if is_alone else usual(d, var)


_AROUND: dict[type, Callable[..., Any]] = {ir.Block: _block, ir.Constant: _constant, ir.GlobalVar: _global_var}


class _Overlay(dict[type, Rule]):
    def __init__(self, usual: dict[type, Rule]) -> None:
        self.usual = usual

    def __missing__(self, cls: type) -> Rule:
        return self.setdefault(cls, partial(_AROUND[cls], self.usual[cls]) if cls in _AROUND else self.usual[cls])


@cache
def abridging(base: type[IRDocsifier]) -> type[IRDocsifier]:
    """A kind of docsifier like `base` that heeds the options `for_people` and `hide_inferred`."""

    class AbridgingDocsifier(base):  # type: ignore[valid-type, misc]
        def __init__(self, root: Any, options: Options, release: Any) -> None:
            super().__init__(root, options._replace(show_all_ty=False) if options.hide_inferred else options, release)

        def use_token(self, token: str) -> None:
            super().use_token(token)
            self._rules: dict[type, Rule] = _Overlay(self._rules)

    return AbridgingDocsifier
