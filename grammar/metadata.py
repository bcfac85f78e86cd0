"""The name `metadata` in a script. What its section lacks, or all of it if there is none, reads as opaque."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, Source
from tvmscript.limits import MAX_SOURCE_CHARACTERS
from tvmscript.ops.values import as_int, as_text
from tvmscript.releases import RELEASES


@lru_cache
def todays_key(key: str) -> str:
    """The lists of a section are named after classes of TVM, which have moved."""
    olds = [(new, release.spellings.get(new)) for release in RELEASES.values() for new in _LISTS]
    return next((new for new, old in olds if old == key), key)


_LISTS = ("ir.GenericConst", "ir.StringImm")
_SECTION = 'metadata = tvm.ir.load_json("""'
# A quote, and the magic number that opens a saved tensor, in base64.
_QUOTE, _TENSOR = '\\"', "P6G0lvBAXt0"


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

    __iter__ = None


def load_json(reader: Any, text: str) -> Metadata:
    import struct

    from tvmscript.metadata import decode

    try:
        return Metadata({todays_key(key): entries for key, entries in decode(text, reader.reading.cut_out).items()})
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error) as failure:
        raise Mistake(f"the metadata section cannot be read: {failure}") from None


def without_tensors(source: Source) -> tuple[Source, dict[str, str]]:
    """`source` with a short stand-in for each tensor of its metadata section, and the text that each stands for.

    Weights can be nearly all of a file. This spares them every pass of the lexer and of JSON; lines keep their numbers.
    """
    text = source.text
    opening = text.find(_SECTION)
    if opening < 0 or text[opening - 1 : opening].strip("\n") or "'''" in text[:opening]:
        return source, {}
    position = opening + len(_SECTION)
    kept = [text[:position]]
    cut_out: dict[str, str] = {}
    while len(text) <= MAX_SOURCE_CHARACTERS and (start := text.find(_QUOTE + _TENSOR, position)) >= 0:
        start += len(_QUOTE)
        end = text.find("\\", start)
        before, tensor = text[position:start], text[start:end]
        if '"""' in before or not text.startswith(_QUOTE, end) or '"' in tensor or "\n" in tensor:
            break
        stand_in = f"{_TENSOR}...{len(cut_out)}"
        kept += before, stand_in
        cut_out[stand_in], position = tensor, end
    return Source("".join([*kept, text[position:]]), source.name, source.first_line), cut_out
