"""Dicts of attributes and annotations, which every release reads to the same entries."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.nodes.traversal import bound_in, free_in
from tvmscript.ops.values import as_attribute, as_attributes


def read_attributes(reader: Evaluator, given: Any, is_annotation: bool = False) -> dict[str, Any] | None:
    """`T.bool(True)` and `T.float32(0.5)` are `True` and `0.5`, which older releases could not hold."""
    release, entries = reader.reading.release, {}
    for key, value in (as_attributes(given) or {}).items():
        key = release.todays_key(key) if release.is_earlier else key
        if isinstance(value, ir.IntImm | ir.FloatImm) and value.ty in (ir.BOOL, ir.FLOAT32):
            value = bool(value.value) if value.ty is ir.BOOL else value.value
            if not (release.typed_annotations if is_annotation else release.typed_attributes):
                key = ir.TypedKey(key)
        entries[key] = as_attribute(value, reader.integer)
    return entries or None


def need_no_locals(reader: Evaluator, heading: Any, body: Any) -> None:
    """A function's parameters and attributes print above its body, where what the body defines has no name yet."""
    if mentioned := set(free_in(heading)) - reader.sizes - reader.declarations:
        # `T.Bind` can bind a scalar that was declared above.
        late = {item.var for item in ir.walk(body) if isinstance(item, ir.Bind) and type(item.var.ty) is ir.PrimType}
        if local := (mentioned & bound_in(body)) - late:
            name = min([variable.name for variable in local])
            raise Mistake(f"the function's parameters and attributes cannot mention `{name}`, defined in its body")


def without_variables(value: Any, holder: str) -> Any:
    if free_in(value):
        raise Mistake(f"{holder} cannot mention a variable or a buffer")
    return value
