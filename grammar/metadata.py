"""The name `metadata` in a script. What its section lacks, or all of it if there is none, reads as opaque."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.values import as_int, as_text


class Metadata:
    description = "the metadata section"

    def __init__(self, lists: dict[str, list[ir.Expr | None]], key: str | None = None) -> None:
        self.lists = lists
        self.key = key

    def __getitem__(self, index: Any) -> Any:
        if self.key is None:
            return Metadata(self.lists, as_text(index))
        entries, position = self.lists.get(self.key, ()), as_int(index)
        if not 0 <= position < 1_000_000:
            raise Mistake(f"there is no entry {position} in the metadata")
        if position < len(entries) and entries[position] is not None:
            return entries[position]
        ty = ir.TensorType() if "Const" in self.key else ir.STRING if "String" in self.key else ir.ANY
        return ir.MetadataRef(self.key, position, ty)


def load_json(reader: Any, text: str) -> Metadata:
    import struct

    from tvmscript.metadata import decode

    try:
        return Metadata(decode(text))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error) as failure:
        raise Mistake(f"the metadata section cannot be read: {failure}") from None
