"""What differs between TVM's releases, as data. Nothing outside this package compares release numbers."""

from __future__ import annotations

from typing import NamedTuple


class Release(NamedTuple):
    name: str


NEWEST = Release("0.27")
RELEASES = {NEWEST.name: NEWEST}


def release_named(name: str | None) -> Release:
    if name is not None and name not in RELEASES:
        raise ValueError(f"unknown release {name!r}; known releases: {', '.join(RELEASES)}")
    return RELEASES[name] if name else NEWEST
