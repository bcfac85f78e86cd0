"""What each alias in `script.lark` builds from the parts of its rule."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.grammar.lexer import Token

Parts = list[Any]
Reduction = Callable[[Any], Any]

_COMPARISON = 5
_INFIX = {
    **{":=": 0, "from": 0, "or": 2, "and": 3, "|": 6, "^": 7, "&": 8, "<<": 9, ">>": 9, "+": 10, "-": 10, "**": 13},
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!=", "in", "not in", "is", "is not"), _COMPARISON),
    **dict.fromkeys(("*", "/", "//", "%", "@"), 11),
}
_PREFIX = {"not": 4, "-": 12, "+": 12, "~": 12, "await": 14}

first = itemgetter(0)
second = itemgetter(1)


def one(parts: Parts) -> Parts:
    return parts


whole = one


def two(parts: Parts) -> Parts:
    return [parts[0], parts[2]]


def another(parts: Parts) -> Any:
    parts[0].append(parts[2])
    return parts[0]


def head(parts: Parts) -> Parts:
    return parts[:1]


def appended(parts: Parts) -> Any:
    parts[0].append(parts[1])
    return parts[0]


def nothing(parts: Parts) -> Parts:
    return []


def _optional(parts: Parts, index: int) -> Any:
    return parts[index] if index < len(parts) else None


def _name(operand: s.Syntax) -> str:
    if operand.__class__ is not s.Name:
        raise Mistake("expected a name before this")
    return operand.id


def header_line(parts: Parts) -> Parts:
    rest = _optional(parts, 2) or []
    return [parts[0], *rest] if isinstance(rest, list) else [parts[0], rest]


def decorator(parts: Parts) -> Parts:
    return [s.Decorator(parts[1])]


def expression_statement(parts: Parts) -> s.Syntax:
    return s.ExpressionStatement(parts[0])


def assignment(parts: Parts) -> s.Syntax:
    return s.Assign([parts[0]], None, parts[2])


def chained_assignment(parts: Parts) -> s.Syntax:
    return s.Assign([parts[0], *parts[2].targets], None, parts[2].value)


def declaration(parts: Parts) -> s.Syntax:
    return s.Assign([parts[0]], parts[2], None)


def annotated(parts: Parts) -> s.Syntax:
    return s.Assign([parts[0]], parts[2], parts[4])


def augmented(parts: Parts) -> s.Syntax:
    return s.Augmented(parts[1].text[:-1], parts[0], parts[2])


def return_statement(parts: Parts) -> s.Syntax:
    return s.Return(_optional(parts, 1))


def assertion(parts: Parts) -> s.Syntax:
    return s.Assert(parts[1], _optional(parts, 3))


def import_statement(parts: Parts) -> s.Syntax:
    keyword, names = parts
    module = keyword.text if keyword.type == "FROM_IMPORT" else None
    if isinstance(names, Token):
        return s.Import(module, [])
    items = names.items if isinstance(names, s.Display) and names.items else [names]
    for item in items:
        if isinstance(item, s.Alias):
            _name(item.target)
            item = item.value
        while isinstance(item, s.Attribute):
            item = item.value
        _name(item)
    return s.Import(module, items)


def keyword_statement(parts: Parts) -> s.Syntax:
    return s.KeywordStatement(parts[0].text, _optional(parts, 1))


def clause(parts: Parts) -> s.Syntax:
    return s.Clause(parts[0].text, _optional(parts, 1))


def loop(parts: Parts) -> s.Syntax:
    return s.For(parts[1], parts[3])


def function(parts: Parts) -> s.Syntax:
    return s.Def(parts[0].text, parts[2] if len(parts) > 2 else [], *parts[-1])


def class_header(parts: Parts) -> s.Syntax:
    return s.Class(parts[0].text)


def signature(parts: Parts) -> tuple[Any, Any]:
    return parts[0], _optional(parts, 2)


def typed_parameter(parts: Parts) -> s.Syntax:
    return s.Parameter(_name(parts[0]), *parts[2::2])


def plain_parameter(parts: Parts) -> s.Syntax:
    return s.Parameter(_name(parts[0]), None, _optional(parts, 2))


def starred_parameter(parts: Parts) -> s.Syntax:
    return s.Parameter(_name(parts[1]) if len(parts) > 1 else "", _optional(parts, 3), None, parts[0].text)


def bare_tuple(parts: Parts) -> s.Syntax:
    return s.Display("(", parts[0])


def bare_single(parts: Parts) -> s.Syntax:
    return s.Display("(", [parts[0]])


def empty_tuple(parts: Parts) -> s.Syntax:
    return s.Display("(", [])


def display(parts: Parts) -> s.Syntax:
    return s.Display(parts[0].text, parts[1] if len(parts) > 2 else [])


def dictionary(parts: Parts) -> s.Syntax:
    return s.Dictionary(parts[1] if len(parts) > 2 else [])


def entry(parts: Parts) -> s.Syntax:
    return s.Entry(parts[0], parts[2])


def starred(parts: Parts) -> s.Syntax:
    return s.Starred(parts[0].text, parts[1])


def alias(parts: Parts) -> s.Syntax:
    return s.Alias(parts[0], parts[2])


def keyword(parts: Parts) -> s.Syntax:
    return s.Keyword(_name(parts[0]), parts[2])


def conditional(parts: Parts) -> s.Syntax:
    return s.Conditional(*parts[::2])


def lambda_expression(parts: Parts) -> s.Syntax:
    return s.Lambda(parts[1] if len(parts) > 3 else [], parts[-1])


def unsupported(parts: Parts) -> s.Syntax:
    return s.Unsupported(f"`{parts[0].text}`")


def attribute(parts: Parts) -> s.Syntax:
    return s.Attribute(parts[0], parts[1].text)


def call(parts: Parts) -> s.Syntax:
    return s.Call(parts[0], parts[2] if len(parts) > 3 else [])


def generator(parts: Parts) -> Parts:
    return [s.Comprehension("(", parts[0], parts[1])]


def subscript(parts: Parts) -> s.Syntax:
    return s.Subscript(parts[0], *parts[2])


def one_index(parts: Parts) -> tuple[Parts, bool]:
    return [parts[0]], len(parts) > 1 or parts[0].__class__ is s.Starred


def indices(parts: Parts) -> tuple[Parts, bool]:
    return parts[0], True


def slice_item(parts: Parts) -> s.Syntax:
    bounds: Parts = [None, None, None]
    colons = 0
    for part in parts:
        if part.__class__ is Token:
            colons += 1
        else:
            bounds[colons] = part
    return s.Slice(*bounds)


def comprehension(parts: Parts) -> s.Syntax:
    return s.Comprehension(parts[0].text, parts[1], parts[2])


def for_clause(parts: Parts) -> s.Syntax:
    return s.ForClause(parts[1], parts[3], [])


def if_clause(parts: Parts) -> Any:
    return parts[0].replace(conditions=[*parts[0].conditions, parts[2]])


def adjacent_strings(parts: Parts) -> s.Syntax:
    if all(isinstance(part, s.String) for part in parts):
        return s.String(parts[0].value + parts[1].value)
    pieces = [part.parts if isinstance(part, s.FormatString) else ((False, part.value),) for part in parts]
    return s.FormatString(pieces[0] + pieces[1])


def extended(parts: Parts) -> Any:
    parts[0] += parts[1:]
    return parts[0]


def joined(parts: Parts) -> Parts:
    chain = parts[0] if isinstance(parts[0], list) else parts[:1]
    chain += (parts[1], *reversed(parts[2]))
    return chain


def prefixed(parts: Parts) -> Any:
    """An operand and its prefixes, backwards, since the innermost is found first."""
    backwards = parts[1] if isinstance(parts[1], list) else parts[1:]
    backwards.append(parts[0])
    return backwards


def forwards(parts: Parts) -> Any:
    return parts[0][::-1]


def grouped(parts: Parts) -> Any:
    """A flat chain of operands and operators as a tree, by the shunting-yard method."""
    chain = parts[0]
    operands: Parts = []
    pending: list[tuple[int, str, bool]] = []

    def apply_above(floor: int) -> None:
        while pending and pending[-1][0] >= floor:
            level, symbol, is_prefix = pending.pop()
            if is_prefix:
                operands[-1] = s.Unary(symbol, operands[-1])
                continue
            symbols = [symbol]
            while level == _COMPARISON and pending and pending[-1][0] == _COMPARISON:
                symbols.append(pending.pop()[1])
            taken = operands[-len(symbols) - 1 :]
            combined = s.Comparisons(symbols[::-1], taken) if len(symbols) > 1 else s.Binary(symbol, *taken)
            operands[-len(taken) :] = [combined]

    after_operand = False
    for item in chain:
        if item.__class__ is not Token:
            operands.append(item)
        elif after_operand:
            level = _INFIX[item.text]
            apply_above(level + (level == _COMPARISON or item.text == "**"))
            pending.append((level, item.text, False))
        else:
            pending.append((_PREFIX[item.text], item.text, True))
        after_operand = item.__class__ is not Token
    apply_above(0)
    return operands[0]


ARRANGING = frozenset({first, second, one, two, another, head, appended, extended, joined, prefixed, forwards, grouped})
"""These look into no operand, so a template can run them once for all. The others may get their parts as a tuple."""
