"""The name `metadata` in a script. What its section lacks, or all of it if there is none, reads as opaque."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.values import as_int, as_text
from tvmscript.releases import RELEASES


@lru_cache
def todays_key(key: str) -> str:
    """The lists of a section are named after classes of TVM, which have moved."""
    olds = [(new, release.spellings.get(new)) for release in RELEASES.values() for new in _LISTS]
    return next((new for new, old in olds if old == key), key)


_LISTS = ("ir.GenericConst", "ir.StringImm")


class Metadata:
    description = "the metadata section"

    def __init__(self, lists: dict[str, list[ir.Expr | None]], key: str | None = None) -> None:
        self.lists = lists
        self.key = key

    def __getitem__(self, index: Any) -> Any:
        if self.key is None:
            return Metadata(self.lists, todays_key(as_text(index)))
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
        return Metadata({todays_key(key): entries for key, entries in decode(text).items()})
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error) as failure:
        raise Mistake(f"the metadata section cannot be read: {failure}") from None
