"""Reading what earlier releases wrote, with the meaning that they gave it. Loaded only for such text."""

from __future__ import annotations

from typing import Any

from tvmscript.grammar.earlier.relax import DraftReader, EarlierRelaxReader
from tvmscript.grammar.earlier.spellings import rename_dtypes
from tvmscript.grammar.earlier.tir import EarlierTirReader, ImmutableNamesReader
from tvmscript.grammar.evaluator import Reading
from tvmscript.grammar.relax import RelaxReader


def reader_for(todays: type, reading: Reading) -> Any:
    """The class that stands for the reader `todays` in the release being read."""
    release = reading.release
    rename_dtypes(reading)
    if todays is RelaxReader:
        return DraftReader if release.relax_draft else EarlierRelaxReader
    if release.first_parser:
        from tvmscript.grammar.earlier.first import FirstReader

        return FirstReader
    return ImmutableNamesReader if release.one_language else EarlierTirReader
