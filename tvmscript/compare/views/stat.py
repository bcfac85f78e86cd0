"""A diff as counts of changes, by function and by kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tvmscript.compare.review.results import FileDiff
from tvmscript.compare.views import ViewOptions
from tvmscript.compare.views.headings import file_title, headline, title_of
from tvmscript.errors import printable


def as_counts(files: Sequence[FileDiff], options: ViewOptions) -> str:
    lines = []
    for file in files:
        table = []
        for script in file.scripts:
            for pair in script.diff.pairs:
                kinds = Counter([change.kind for change in pair.changes])
                counts = ", ".join([f"{count:,} {kind}" for kind, count in kinds.most_common()])
                table.append((title_of(file, script, pair), counts if pair.old and pair.new else pair.changes[0].kind))
            table += [("run", printable(str(outcome))) for outcome in script.outcomes]
        table += [("text", printable(text.reason)) for text in file.texts]
        width = min(48, max([len(name) for name, _ in table], default=0))
        lines += [file_title(file)] * bool(file.title) + [f"  {name:<{width}} | {counts}" for name, counts in table]
    repeats = sum([len(change.repeats) for file in files for script in file.scripts for change in script.diff.changes])
    return "\n".join([*lines, headline(files) + f", and {repeats:,} repeats of them" * bool(repeats)])
