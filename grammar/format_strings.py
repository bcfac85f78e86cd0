"""Evaluating f-strings."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from tvmscript.errors import Mistake
from tvmscript.grammar.lexer import STRING
from tvmscript.grammar.python_values import as_string, check_length
from tvmscript.nodes.arithmetic import describe

_BRACE = re.compile(r"\{\{|\}\}|[{}]")
_IN_EXPRESSION = re.compile(rf"{STRING}|[=!<>]=|[][(){{}}:!=]")
_AFTER_EXPRESSION = re.compile(r"(=\s*)?(?:!([rsa]))?(?::((?:[^{}]|\{[^{}]*+\})*+))?\}")
_CONVERSIONS: dict[str, Callable[[Any], str]] = {"r": repr, "s": str, "a": ascii}


def formatted(template: str, value_of: Callable[[str], Any]) -> str:
    """`template` with each field replaced; `value_of` evaluates the text of one."""
    text, position = "", 0
    while brace := _BRACE.search(template, position):
        text, position = text + template[position : brace.start()], brace.end()
        if len(brace[0]) == 2:
            text += brace[0][0]
            continue
        end = _end_of_expression(template, position)
        rest = _AFTER_EXPRESSION.match(template, end)
        if brace[0] == "}" or not rest:
            raise Mistake("the braces in this f-string do not pair up", "write a literal brace twice")
        field, (equals, conversion, spec) = template[position:end], rest.groups()
        conversion = conversion or ("r" if equals and not spec else None)
        shown = _shown(value_of(field.strip()), conversion, formatted(spec or "", value_of))
        text, position = text + (field + equals if equals else "") + shown, rest.end()
        check_length(len(text))
    return text + template[position:]


def _end_of_expression(template: str, start: int) -> int:
    depth = 0
    for token in _IN_EXPRESSION.finditer(template, start):
        if not depth and token[0] in ("}", ":", "!", "="):
            return token.start()
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
    return len(template)


def _shown(value: Any, conversion: str | None, spec: str) -> str:
    as_string(value)
    plain = getattr(value, "value", value)
    if re.search(r"\d{5}", spec):
        raise Mistake("this format is too wide for a script")
    try:
        return format(_CONVERSIONS[conversion](plain) if conversion else plain, spec)
    except (TypeError, ValueError, OverflowError):
        raise Mistake(f"the format {spec!r} does not suit {describe(value)}") from None
