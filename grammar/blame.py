"""Tying a mistake to the syntax that caused it, and wording a call that does not fit its function."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from tvmscript.errors import Mistake, counted, did_you_mean
from tvmscript.grammar import syntax as s
from tvmscript.grammar.values import Builtin
from tvmscript.nodes.arithmetic import describe


def blamed(mistake: Mistake, syntax: s.Syntax) -> Mistake:
    """Note that `mistake` arose inside `syntax`."""
    if not mistake.trail or mistake.trail[-1] is not syntax:
        mistake.trail.append(syntax)
    return mistake


def blame_argument(mistake: Mistake, call: s.Call, args: list[Any], keywords: dict[str, Any]) -> None:
    """Narrow a mistake down to the argument whose value, or whose keyword, is its culprit."""
    culprit, mistake.culprit = mistake.culprit, None
    if mistake.trail or any(isinstance(argument, s.Starred) for argument in call.arguments):
        return
    words = mistake.message.partition(": ")[2] or mistake.message

    def is_named(argument: s.Syntax, value: Any) -> bool:
        if culprit is not None:
            return value is culprit or (isinstance(argument, s.Keyword) and argument.name is culprit)
        if isinstance(argument, s.Keyword) and words.lstrip("`").startswith((f"{argument.name} ", f"{argument.name}`")):
            return True
        return isinstance(value, str) and repr(value) in words

    suspects = [item for item, value in zip(call.arguments, [*args, *keywords.values()]) if is_named(item, value)]
    # Where one value is passed twice, the whole call is the more honest place.
    if len(suspects) == 1:
        blamed(mistake, suspects[0])


def blame_index(mistake: Mistake, subscript: s.Subscript, values: list[Any]) -> None:
    """Narrow a mistake down to an index that is no integer."""
    for item, value in zip(subscript.items, values) if len(values) == len(subscript.items) else ():
        kind = "float" if isinstance(value, float) else getattr(getattr(value, "ty", None), "kind", None)
        if kind == "float" and "integer" in mistake.message:
            blamed(mistake, item)
            return


def misuse(builtin: Builtin, args: Sequence[Any], keywords: dict[str, Any], failure: Exception) -> Mistake:
    """What to say when Python itself objects to a call of `builtin`."""
    from tvmscript.grammar.signatures import signature_of

    declared, name = signature_of(builtin), builtin.name
    parameters = list(declared.parameters.values())
    names = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    passed_on = re.fullmatch(r"(\w+)\(\) got an unexpected keyword argument '(\w+)'.*", str(failure))
    if passed_on and (inner := builtin.function.__globals__.get(passed_on[1])):
        # The function handed its other keywords to this one.
        names += [key for key in signature_of(Builtin(name, inner)).parameters if key not in names]
    listing = f"its parameters are: {', '.join(names)}" if names else None
    kinds = {p.kind.name for p in parameters}
    unknown = [key for key in keywords if key not in names]
    if unknown and (passed_on or "VAR_KEYWORD" not in kinds):
        return Mistake(
            f"{name} has no parameter `{unknown[0]}`", did_you_mean(unknown[0], names) or listing, unknown[0]
        )
    positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    if len(args) > len(positional) and "VAR_POSITIONAL" not in kinds:
        return Mistake(f"{name} takes {counted(len(positional), 'positional argument')}, got {len(args)}", listing)
    for position, parameter in enumerate(positional):
        if position < len(args) and parameter.name in keywords:
            return Mistake(f"{name} got two values for `{parameter.name}`", listing)
        if position >= len(args) and parameter.name not in keywords and parameter.default is parameter.empty:
            return Mistake(f"{name} needs `{parameter.name}`", listing)
    given = [*map(describe, args[:8]), *[f"{key}={describe(value)}" for key, value in keywords.items()]]
    return Mistake(f"{name} cannot take these arguments: {', '.join(given)}", listing)
