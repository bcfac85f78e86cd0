"""Which texts Python takes as names."""

from __future__ import annotations

import re
from functools import lru_cache
from keyword import iskeyword
from unicodedata import normalize


def legal_name(hint: str) -> str:
    if hint.isidentifier() and normalize("NFKC", hint) == hint:
        return hint
    name = re.sub(r"\W", "_", hint, flags=re.ASCII)
    return name if name.isidentifier() else f"_{name}"


@lru_cache(1024)
def is_plain_name(name: str) -> bool:
    return legal_name(name) == name and not iskeyword(name)
