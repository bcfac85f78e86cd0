"""Diffs for programs, as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

from tvmscript.compare.changes import Change
from tvmscript.compare.review.results import FileDiff, TextDiff
from tvmscript.compare.views import ViewOptions

if TYPE_CHECKING:
    from tvmscript.compare.arrays import Distance


def _distance(distance: Distance | None) -> dict[str, Any]:
    if distance is None:
        return {}
    # JSON has no infinity.
    return distance._asdict() | {"largest": distance.largest if isfinite(distance.largest) else "inf"}


def _place(change: Change) -> dict[str, Any]:
    return {
        "function": change.function,
        "old_path": change.old and repr(change.old.path),
        "new_path": change.new and repr(change.new.path),
        "old_line": change.old_line,
        "new_line": change.new_line,
    }


def _change(change: Change) -> dict[str, Any]:
    return {
        **{"kind": change.kind, "subject": change.subject, "summary": change.summary, **_place(change)},
        **{"count": change.count, "followers": sum([item.followers for item in (change, *change.repeats)])},
        **{"repeats": [_place(repeat) for repeat in change.repeats], **_distance(change.distance)},
    }


def _text(text: TextDiff) -> dict[str, Any]:
    from tvmscript.compare.views.rows import text_rows

    changed = [row for row in text_rows(text) if row.is_changed]
    removed, added = [row.old for row in changed if row.old], [row.new for row in changed if row.new]
    return {
        **{"kind": "text", "subject": "text", "summary": text.reason, "function": None},
        **{"old_path": None, "new_path": None, "count": 1, "followers": 0, "repeats": []},
        **{"old_line": removed[0].number if removed else None, "new_line": added[0].number if added else None},
        **{"removed": [line[:2] for line in removed], "added": [line[:2] for line in added]},
    }


def _listed(entries: list[dict[str, Any]]) -> str:
    """One entry to a line, which is easy to grep."""
    return "[" + ",".join([f"\n  {json.dumps(entry)}" for entry in entries]) + "\n" * bool(entries) + "]"


def as_json(files: Sequence[FileDiff], options: ViewOptions) -> str:
    changes, runs = [], []
    for file in files:
        names = {"old_file": file.old_name or None, "new_file": file.new_name or None}
        for script in file.scripts:
            origin = {**names, "script": script.name or None}
            changes += [_change(change) | origin for change in script.diff.changes]
            for function, output, distance, problem in script.outcomes:
                runs.append({"function": function, "output": output, "problem": problem} | _distance(distance) | origin)
        changes += [_text(text) | names | {"script": None} for text in file.texts]
    return f'{{"changes": {_listed(changes)}, "runs": {_listed(runs)}}}'
