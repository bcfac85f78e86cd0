"""Which script of one file is which of another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from tvmscript import nodes as ir
from tvmscript.compare.sequences import align, gaps
from tvmscript.grammar.files import Script

ScriptPair = tuple[Script | None, Script | None]


def written_name(script: Script) -> str:
    """Without the number that sets it apart from earlier scripts of its name."""
    return script.name.partition("#")[0]


def has_symbol(script: Script) -> bool:
    return "global_symbol" in (getattr(script.node, "attrs", None) or {})


def paired(olds: Sequence[Script], news: Sequence[Script]) -> list[ScriptPair]:
    """By name. Namesakes, such as each test's `Before`, and renamed scripts are told apart by what they hold."""
    if len(olds) == len(news) == 1:
        return [(olds[0], news[0])]
    namesakes: dict[str, tuple[list[Script], list[Script]]] = defaultdict(lambda: ([], []))
    for side, scripts in enumerate((olds, news)):
        for script in scripts:
            namesakes[written_name(script)][side].append(script)
    earlier = {new.name: old for group in namesakes.values() for old, new in _lined_up(*group)}
    taken = {script.name for script in earlier.values()}
    gone = {script.name: script for script in olds if script.name not in taken}
    names = {_content(script): name for name, script in gone.items()}
    for script in news:
        if names and script.name not in earlier and (name := names.pop(_content(script), None)):
            earlier[script.name] = gone.pop(name)
    return [*[(earlier.get(script.name), script) for script in news], *[(script, None) for script in gone.values()]]


def _lined_up(olds: list[Script], news: list[Script]) -> list[tuple[Script, Script]]:
    if len(olds) == len(news) == 1 or not olds or not news:
        return list(zip(olds, news))
    alike = align([_content(script) for script in olds], [_content(script) for script in news])
    return [
        (olds[i], news[j])
        for before_old, before_new, pair in gaps(alike, len(olds), len(news))
        for i, j in (*zip(before_old, before_new), *pair)
    ]


def _content(script: Script) -> Hashable:
    if script.node is None:
        return script.span.text
    return ir.structural_hash(script.node.replace(attrs=None) if has_symbol(script) else script.node)
