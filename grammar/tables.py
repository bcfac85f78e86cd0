"""The LALR tables of `script.lark`. Building them takes longer than a whole command, so they are kept ready-made."""

from __future__ import annotations

import json
import os
from typing import Any

_FOLDER = os.path.dirname(__file__)
_TABLES = os.path.join(_FOLDER, "tables.json")
_STARTS = ["line", "expression", "in_call", "in_subscript"]


def build() -> dict[str, Any]:
    """Lark's tables as plain data. An action is a state to shift to, or `~n` to reduce by rule `n`."""
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    lark = Lark.open(
        os.path.join(_FOLDER, "script.lark"), parser="lalr", lexer="basic", start=_STARTS, keep_all_tokens=True
    )
    table = lark.parser.parser._parse_table
    rules = {rule: number for number, rule in enumerate(lark.rules)}
    # Lark's numbering of states varies from run to run; ours follows a walk in a fixed order.
    order = [table.start_states[start] for start in _STARTS]
    states = []
    for state in order:
        actions: dict[int, list[str]] = {}
        for symbol, (action, target) in sorted(table.states[state].items()):
            if action is Shift and target not in order:
                order.append(target)
            actions.setdefault(order.index(target) if action is Shift else ~rules[target], []).append(symbol)
        states.append([[action, " ".join(symbols)] for action, symbols in actions.items()])
    return {
        "literals": {
            terminal.pattern.value: terminal.name for terminal in sorted(lark.terminals, key=lambda t: t.name)
        },
        "rules": [[str(rule.origin.name), len(rule.expansion), rule.alias and str(rule.alias)] for rule in rules],
        "starts": {start: [number, order.index(table.end_states[start])] for number, start in enumerate(_STARTS)},
        "states": states,
    }


def load() -> dict[str, Any]:
    with open(_TABLES, encoding="utf-8") as file:
        return json.load(file)  # type: ignore[no-any-return]


if __name__ == "__main__":
    with open(_TABLES, "w", encoding="utf-8") as output:
        print(json.dumps(build(), separators=(",", ":")), file=output)
