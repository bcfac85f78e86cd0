"""The titles and totals that every view has."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript.compare.matching.modules import Counterparts
from tvmscript.compare.review.results import FileDiff, ScriptDiff
from tvmscript.errors import counted, printable


def headline(files: Sequence[FileDiff]) -> str:
    changed = [file for file in files if file.change_count]
    if not changed:
        return "no changes"
    functions = sum([bool(pair.name) for file in changed for script in file.scripts for pair in script.diff.pairs])
    text = counted(sum([file.change_count for file in changed]), "change")
    text += f" in {counted(functions, 'function')}" * bool(functions)
    return text + f", {counted(len(changed), 'file')}" * (len(changed) > 1)


def file_title(file: FileDiff) -> str:
    return file.title and printable(file.title) + ": no changes" * (not file.change_count)


def title_of(file: FileDiff, script: ScriptDiff, pair: Counterparts) -> str:
    if pair.name and pair.outline.root.steps:
        return printable(f"{script.name}.{pair.name}" if len(file.scripts) > 1 else pair.name)
    return printable(script.name or pair.name or pair.outline.root.noun)
