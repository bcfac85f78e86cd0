"""Running Lark's LALR parser over one logical line, quickly, or again with the place of each node."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from lark.exceptions import UnexpectedToken
from lark.parsers.lalr_analysis import IntParseTable, Reduce, Shift
from lark.parsers.lalr_parser_state import ParseConf, ParserState

from tvmscript.errors import Mistake, ScriptError, Span
from tvmscript.grammar import reductions, tables
from tvmscript.grammar import syntax as s
from tvmscript.grammar.lexer import CLOSERS, Token, fixed_tokens, pieces_pattern, token_for
from tvmscript.grammar.reductions import Reduction
from tvmscript.grammar.templates import Template, postponed
from tvmscript.limits import MAX_EXPRESSION_DEPTH

_HEADERS = ("if", "elif", "else", "while", "for", "with", "def", "class")
_SLIPS = {"&&": "write `and`", "||": "write `or`", "else if": "write `elif`", "++": "write `+= 1`"}
_END: Any = Token("$END", "")
_SHAPE = attrgetter("shape")
_MAX_TEMPLATES, _LONGEST_TEMPLATE = 2_000, 200


class _Rule:
    """What Lark's parser reads of a rule. Lark's own class is hashed in Python, at every reduction."""

    __slots__ = ("expansion", "origin")

    def __init__(self, origin: str, length: int) -> None:
        self.origin = SimpleNamespace(name=origin)
        self.expansion = (None,) * length


def _run_lark(start: ParseConf[int], tokens: list[Any]) -> Any:
    feed = ParserState(start, None).feed_token  # type: ignore[arg-type]
    for token in tokens:
        feed(token)
    return feed(_END, True)


class _Start:
    """A start symbol. A shape of tokens gets its template when it is met again, and all scripts share those."""

    def __init__(self, table: IntParseTable, callbacks: dict[Any, Reduction], name: str) -> None:
        self._direct = ParseConf(table, callbacks, name)
        self._postponing = ParseConf(table, {rule: postponed(callback) for rule, callback in callbacks.items()}, name)
        self._templates: dict[tuple[str, ...], Template | None] = {}

    def parse(self, tokens: list[Any]) -> Any:
        shape = tuple(map(_SHAPE, tokens))
        template = self._templates.get(shape)
        if template is None:
            if shape not in self._templates:
                if len(self._templates) >= _MAX_TEMPLATES:
                    self._templates.clear()
                if len(shape) <= _LONGEST_TEMPLATE:
                    self._templates[shape] = None
                return _run_lark(self._direct, tokens)
            template = self._templates[shape] = Template(tokens, partial(_run_lark, self._postponing))
        return template.fill(tokens)


class _Grammar:
    def __init__(self) -> None:
        data = tables.load()
        self.tokens = fixed_tokens(data["literals"])
        self.callbacks: dict[Any, Reduction] = {
            _Rule(origin, length): getattr(reductions, alias or "first") for origin, length, alias in data["rules"]
        }
        rules = list(self.callbacks)
        states: Any = []
        for actions in data["states"]:
            states.append({})
            for target, symbols in actions:
                states[-1].update(
                    dict.fromkeys(symbols.split(), (Shift, target) if target >= 0 else (Reduce, rules[~target]))
                )
        starts = data["starts"].items()
        self.table = IntParseTable(  # type: ignore[no-untyped-call]
            states, {name: pair[0] for name, pair in starts}, {name: pair[1] for name, pair in starts}
        )
        self.line, self.expression, self.in_call, self.in_subscript = (
            _Start(self.table, self.callbacks, name) for name, _ in starts
        )


_grammar = cache(_Grammar)


# Short words are shared by all scripts. Calls and lines are parsed anew for each.
_word = lru_cache(maxsize=4096)(token_for)


class Parser(dict[str, Any]):
    """Parses lines, and remembers the token of each piece of text, so that a repeated call is parsed once."""

    def __init__(self) -> None:
        self._grammar = _grammar()
        self._pieces = pieces_pattern(True).findall
        self._lines: dict[str, list[s.Syntax]] = {}
        self.characters = 0
        self.update(self._grammar.tokens)

    def __missing__(self, piece: str) -> Any:
        token: Any
        if piece[-1] in ")]":
            is_call = piece[-1] == ")"
            head, bracket, inside = piece[:-1].partition("(" if is_call else "[")
            if not bracket or ("[" if is_call else "(") in head:
                raise Mistake("these brackets do not match")
            if is_call:
                token = s.Call(self[head], self._parse(self._grammar.in_call, inside) if inside.strip() else [])
            else:
                token = s.Subscript(self[head], *self._parse(self._grammar.in_subscript, inside))
        elif (token := _word(piece) if len(piece) < 40 else token_for(piece)) is None:
            root, *steps = piece.split(".")
            token = self[root]
            for step in steps:
                token = s.Attribute(token, self[f".{step}"].text)
        self[piece] = token
        return token

    def _parse(self, start: _Start, text: str) -> Any:
        return start.parse(list(map(self.__getitem__, filter(None, self._pieces(text)))))

    def line(self, text: str, span: Span) -> list[s.Syntax]:
        """The header and the simple statements of the logical line `text`, which stands at `span`."""
        self.characters += len(text)
        result = self._lines.get(text)
        if result is None:
            try:
                result = self._lines[text] = self._parse(self._grammar.line, text)
            except (UnexpectedToken, Mistake):
                result = _reparse(text, span)
            if len(text) > MAX_EXPRESSION_DEPTH and _is_too_deep(result):
                raise ScriptError.at(span, f"this expression nests over the limit of {MAX_EXPRESSION_DEPTH:,} deep")
        return result

    def expression(self, text: str) -> s.Syntax:
        """An expression that was written inside a string."""
        try:
            return self._parse(self._grammar.expression, text)  # type: ignore[no-any-return]
        except UnexpectedToken:
            raise Mistake(f"{text[:80]!r} is not an expression") from None


def _is_too_deep(roots: list[s.Syntax]) -> bool:
    level: Iterable[s.Syntax] = roots
    for _ in range(MAX_EXPRESSION_DEPTH):
        level = {part for node in level for part in _parts(node)}
        if not level:
            return False
    return True


def _reparse(text: str, span: Span) -> list[s.Syntax]:
    keyword = text.split(None, 1)[0].partition("(")[0].partition("[")[0]
    if keyword in ("match", "case", "except", "except*") and ":" in text:
        return [s.Clause(keyword, None), *([] if text.endswith(":") else [s.KeywordStatement("pass", None)])]
    if keyword == "type" and "=" in text:
        return [s.ExpressionStatement(s.Unsupported("`type`"))]
    try:
        return Places(span).line
    except ScriptError as error:
        assigned = re.match(r"(?:for|def|class)\s([\w\s,]*?)(?:\bin\b|[(:]|$)|([\w\s,]*)[:=]", text)
        return [s.Broken(error, re.findall(r"\w+", (assigned[1] or assigned[2] or "") if assigned else ""))]


class Places:
    """A logical line parsed with nothing shared, and the span of each of its nodes."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self._inner: dict[s.Syntax, tuple[int, int]] = {}
        self._with_parentheses: dict[s.Syntax, tuple[int, int]] = {}
        self._stack: list[tuple[int, int]] = []
        grammar = _grammar()
        callbacks = {rule: self._placing(callback) for rule, callback in grammar.callbacks.items()}
        state = ParserState(ParseConf(grammar.table, callbacks, "line"), None)  # type: ignore[arg-type]
        here, piece = (span.start, span.start), ""
        try:
            for match in pieces_pattern(False).finditer(span.source.text, span.start, span.end):
                if match[1]:
                    here, piece = match.span(1), match[1]
                    token = grammar.tokens.get(piece) or token_for(piece)
                    state.feed_token(token)
                    self._push(token, here)
            here, piece = (here[1], here[1] + 1), ""
            self.line: list[s.Syntax] = state.feed_token(_END, True)
        except UnexpectedToken as error:
            before = span.source.text[span.start : here[0]]
            raise ScriptError.at(Span(span.source, *here), *_unexpected(piece, error.expected, before)) from None
        except Mistake as mistake:
            raise ScriptError.at(Span(span.source, *here), mistake.message, mistake.hint) from None

    def _placing(self, callback: Reduction) -> Reduction:
        def reduce(parts: list[Any]) -> Any:
            place = (self._stack[-len(parts)][0], self._stack[-1][1])
            del self._stack[-len(parts) :]
            value = callback(parts)
            self._push(value, place)
            return value

        return reduce

    def _push(self, value: Any, place: tuple[int, int]) -> None:
        self._stack.append(place)
        if isinstance(value, s.Syntax):
            self._inner.setdefault(value, place)
            self._with_parentheses[value] = place

    def of(self, node: s.Syntax, parentheses: bool = False) -> Span:
        """Where a node of `self.line` stands."""
        place = (self._with_parentheses if parentheses else self._inner).get(node)
        if place is None:
            # Nodes inside a chain of operators are made without a reduction of their own.
            parts = [self.of(part, True) for part in _parts(node)]
            start = parts[0].start
            if isinstance(node, s.Unary):
                start = self.span.source.text.rindex(node.operator, 0, start)
            place = (start, parts[-1].end)
        return Span(self.span.source, *place)


def _parts(node: s.Syntax) -> list[s.Syntax]:
    parts: list[Any] = []
    for name in node.child_fields:
        value = getattr(node, name)
        parts += value if value.__class__ is list else (value,)
    return [part for part in parts if isinstance(part, s.Syntax)]


def locate(span: Span, trail: list[s.Syntax], statement: s.Syntax) -> Span:
    """The place of the last node of `trail` that can be reached from `statement` through the nodes before it."""
    try:
        places = Places(span)
    except ScriptError:
        return span
    node = statement
    twin = next((line for line in places.line if line.__class__ is statement.__class__), None)
    for wanted in trail:
        stack = [(node, twin)]
        while twin and stack:
            candidate, other = stack.pop()
            if candidate is wanted:
                node, twin = candidate, other
                break
            stack += list(zip(_parts(candidate), _parts(other)))[::-1]  # type: ignore[arg-type]
    return places.of(twin, isinstance(twin, s.Display)) if twin else span


def _unexpected(piece: str, expected: Iterable[str], before: str) -> tuple[str, str | None]:
    """The message and the hint for a `piece` that the parser cannot take after the text `before`."""
    expected = set(expected)
    opened = [token for token in pieces_pattern(False).findall(before) if token in tuple("()[]{}")]
    stack: list[str] = []
    for bracket in opened:
        if bracket in CLOSERS:
            stack.append(bracket)
        elif stack:
            stack.pop()
    is_header = before.partition(" ")[0] in _HEADERS
    hint = None
    if "ATOM" in expected:
        wanted = "a name" if "SLASH" in expected else "an expression"
    elif re.search(r"\bfor\b(?!.*\bin\b)", before[-200:]):
        wanted = "`in`"
    elif not stack and not is_header and re.search(r"\bif\b(?!.*\belse\b)", before[-200:]):
        wanted = "`else`"
    elif stack:
        wanted = f"`,` or `{CLOSERS[stack[-1]]}`"
        hint = "is a comma missing?" if piece[:1].isalnum() or piece[:1] in "\"'" else None
    else:
        wanted = "`:`" if is_header else "the end of the line"
    if piece == "=" and before.startswith(("if", "elif", "while", "assert")):
        hint = "compare with `==`"
    hint = next((fix for slip, fix in _SLIPS.items() if (before + piece).endswith(slip)), hint)
    return f"expected {wanted}, found {f'`{piece[:40]}`' if piece else 'the end of the line'}", hint
