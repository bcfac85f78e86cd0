"""Evaluating f-strings."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from tvmscript.errors import Mistake, NeedsRunning
from tvmscript.grammar.lexer import STRING
from tvmscript.grammar.python_values import as_string, check_length
from tvmscript.nodes.arithmetic import describe

_EXPRESSION = rf"""(?:{STRING}|\[[^][]*+\]|\((?:[^()]|\([^()]*+\))*+\)|[=!<>]=|[^{{}}:!="'])++"""
_PARTS = re.compile(
    rf"\{{\{{|\}}\}}|\{{({_EXPRESSION})(=\s*)?(?:!([rsa]))?(?::((?:[^{{}}]|\{{[^{{}}]*+\}})*+))?\}}|[{{}}]"
)
_CONVERSIONS: dict[str, Callable[[Any], str]] = {"r": repr, "s": str, "a": ascii}


def formatted(template: str, value_of: Callable[[str], Any]) -> str:
    """`template` with each field replaced; `value_of` evaluates the text of one."""
    length = 0

    def fill(part: re.Match[str]) -> str:
        nonlocal length
        field, equals, conversion, spec = part.groups()
        if field is None:
            if len(part[0]) == 1:
                raise NeedsRunning("this f-string cannot be read", "write a literal brace twice")
            return part[0][0]
        value = value_of(field.strip())
        spec = formatted(spec, value_of) if spec else ""
        text = as_string(value)
        if re.search(r"\d{5}", spec):
            raise Mistake("this format is too wide for a script")
        if conversion or (equals and not spec):
            value = _CONVERSIONS[conversion or "r"](getattr(value, "value", value))
        try:
            text = format(getattr(value, "value", value), spec)
        except (TypeError, ValueError, OverflowError):
            raise Mistake(f"the format {spec!r} does not suit {describe(value)}") from None
        length += len(text)
        check_length(length)
        return field + equals + text if equals else text

    return _PARTS.sub(fill, template)
