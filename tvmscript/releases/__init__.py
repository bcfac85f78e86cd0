"""What differs between TVM's releases, as data. Nothing outside this package compares release numbers."""

from tvmscript.releases.features import Release
from tvmscript.releases.table import (
    FORMER_ATTRIBUTES,
    NEWEST,
    PRINTED,
    RELEASES,
    printed_as,
    release_named,
    steps_between,
)

__all__ = [
    "FORMER_ATTRIBUTES",
    "NEWEST",
    "PRINTED",
    "RELEASES",
    "Release",
    "printed_as",
    "release_named",
    "steps_between",
]
