"""Reusing Lark's parse of one row of tokens for every row of the same shape, such as `a * 2 + b` for `x[0] * y + 1`.

Lark looks only at the types of tokens, and grouping only at operators. So Lark is run once on placeholders, with the
reductions that look any closer put off. What is left is a list of steps, each of which builds one node.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from operator import itemgetter
from typing import Any

from tvmscript.grammar import syntax as s
from tvmscript.grammar.lexer import Token
from tvmscript.grammar.reductions import ARRANGING, Reduction


class _Placeholder:
    def __init__(self, type: str) -> None:
        self.type = type


class _Postponed:
    def __init__(self, reduction: Reduction, parts: list[Any]) -> None:
        self.reduction = reduction
        self.parts = parts


def postponed(reduction: Reduction) -> Reduction:
    """What stands for a reduction while a template is made."""
    return reduction if reduction in ARRANGING else partial(_Postponed, reduction)


class Template:
    """`parse` runs Lark with `postponed` reductions. A step picks its parts from the values made so far."""

    def __init__(self, tokens: Sequence[Any], parse: Callable[[list[Any]], Any]) -> None:
        row = [copy(token) if token.__class__ is Token else _Placeholder(token.type) for token in tokens]
        self._symbols = list({token.shape: None for token in tokens if token.__class__ is Token})
        self._positions = {value: position for position, value in enumerate([*row, *self._symbols])}
        self._steps: list[tuple[Callable[..., Any], Callable[[list[Any]], Any], bool]] = []
        self._result = self._add(parse(row))

    def _add(self, value: Any) -> int:
        """Add the steps that build `value`, and return where `fill` will have it."""
        if isinstance(value, Token | _Placeholder | str):
            return self._positions[value]
        if isinstance(value, _Postponed):
            build, parts = value.reduction, value.parts
        elif isinstance(value, s.Syntax):
            build, parts = type(value), list(type(value).given_values(value))
        else:
            build, parts = list, value
        at = [self._add(part) for part in parts]
        # Given one index, `itemgetter` would return the item bare.
        pick = itemgetter(*at) if len(at) > 1 else itemgetter(slice(at[0], at[0] + 1) if at else slice(0))
        self._steps.append((build, pick, isinstance(value, s.Syntax)))
        return len(self._positions) + len(self._steps) - 1

    def fill(self, values: list[Any]) -> Any:
        """The syntax of a row of tokens, whose list this uses up."""
        values += self._symbols
        for build, pick, spreads in self._steps:
            values.append(build(*pick(values)) if spreads else build(pick(values)))
        return values[self._result]
