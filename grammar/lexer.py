"""Cutting a logical line into pieces with one regular expression, and the token that each piece stands for."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.limits import MAX_INTEGER_BITS


class Token:
    """Punctuation or a keyword. Names and literals are their own tokens; see `Syntax.type`.

    Rows of tokens with equal `shape`s parse alike. It is the text, unless that holds a name.
    """

    __slots__ = ("shape", "text", "type")

    def __init__(self, type: str, text: str) -> None:
        self.type = type
        self.text = text
        self.shape = type if type in ("ATTRIBUTE", "DEF", "CLASS", "FROM_IMPORT") else text


def _quoted(quote: str) -> str:
    triple = rf"{quote * 3}(?:[^{quote}\\]++|\\[\s\S]|{quote}(?!{quote * 2}))*+{quote * 3}"
    return rf"{triple}|{quote}(?:[^{quote}\\\n]++|\\[\s\S])*+{quote}"


_PLAIN_STRING = _quoted('"') + "|" + _quoted("'")


def _formatted(quote: str) -> str:
    """An f-string in whose fields, as from Python 3.12, its own quote or a line break may stand."""
    field = rf"""\{{(?:[^{{}}"']++|{_PLAIN_STRING}|\{{[^{{}}]*+\}})*+\}}"""
    text = rf"(?:[^{quote}{{\\\n]++|\\[^{{]|\\|\{{\{{|{field})*+"
    return rf"(?:(?<=\b[fF])|(?<=\b[fF][rR])|(?<=\b[rR][fF])){quote}(?!{quote * 2}){text}{quote}"


STRING = "|".join([_formatted('"'), _formatted("'"), _PLAIN_STRING])


def _bracketed(depth: int) -> str:
    inner = "|" + _bracketed(depth - 1) if depth > 1 else ""
    return rf"""[(\[](?:[^()\[\]{{}}"'#\\]++|(?<![fFrR])"(?!"")[^"\\\n]*+"{inner})*+[)\]]"""


CLOSERS = {"(": ")", "[": "]", "{": "}"}
SHALLOW_BRACKETS = _bracketed(3)
"""Brackets with little nesting, and no comment or unusual string, inside them."""

_WORD_OPERATORS = {
    "INFIX": "and or is",
    "PREFIX": "not await",
    "KEYWORD": "pass break continue raise del global nonlocal",
    "CLAUSE": "try except finally",
}
_SYMBOLS = {
    "INFIX": "// % | ^ & << >> < <= > >= == != :=",
    "SIGN": "+ -",
    "PREFIX": "~",
    "AUGMENTED": "+= -= *= /= //= %= @= &= |= ^= <<= >>= **=",
}
_KEYWORDS = "if|in|else|elif|for|while|with|as|assert|return|import|from|lambda|yield|" + "|".join(
    " ".join(_WORD_OPERATORS.values()).split()
)
_INSTEAD = {
    **dict.fromkeys("\u201c\u201d\u2018\u2019", "write a straight quote"),
    **dict.fromkeys("\u2013\u2014\u2212", "write `-`"),
    **{"!": "write `not`", "?": "write `a if condition else b`", "\u00d7": "write `*`", "\uff0c": "write `,`"},
}
_CONSTANTS = {"True": True, "False": False, "None": None, "...": ...}
# `\w` lacks the combining marks that names in Hindi or Thai need.
_IN_NAME = r"[^\x00-/:-@\[-^`{-\x7f\s]"


@cache
def pieces_pattern(whole_calls: bool) -> re.Pattern[str]:
    """Group 1 is the piece, or empty for a comment. With `whole_calls`, `a.b(c)` and `a[b]` are one piece each."""
    trailers = rf"(?:\.[^\W\d]{_IN_NAME}*+)*+(?:{SHALLOW_BRACKETS})?+" if whole_calls else ""
    return re.compile(
        rf"""\s*+(?:([,()\[\]]
        |(?=[a-z])(?:(?:def|class)\s++{_IN_NAME}++|def\s++(?=\()|from[\s.][\w\s.]{{0,300}}?\bimport\b|not\s++in\b|is\s++not\b|(?:{_KEYWORDS})\b)
        |(?!async\b|\w\w?["'])[^\W\d]{_IN_NAME}*+{trailers}
        |0[xXoObB]\w++|(?:\d[\d_]*+\.?[\d_]*+|\.\d[\d_]*+)(?:[eE][-+]?\d++)?[jJ]?
        |[a-zA-Z]{{0,2}}(?:{STRING})
        |\.(?:\s|\\\n)*+[^\W\d]{_IN_NAME}*+|\.\.\.|->|(?:\*\*|//|<<|>>|[-+*/%@&|^<>=!:])=?
        |(?!async\b|\#|\\\n)\S
        )|\#[^\n]*+|\\\n|async)""",
        re.VERBOSE,
    )


def fixed_tokens(literals: dict[str, str]) -> dict[str, Any]:
    """The tokens whose text never varies. `literals` are those that the grammar spells out, with Lark's names."""
    kinds = [*_WORD_OPERATORS.items(), *_SYMBOLS.items(), *((name, text) for text, name in literals.items())]
    return {text: Token(kind, text) for kind, texts in kinds for text in texts.split()}


def token_for(piece: str) -> Any:
    """The token of any other piece, or None if the piece is a dotted name, a call or a subscript."""
    first, last = piece[0], piece[-1]
    if last in ")]":
        return None
    if piece in _CONSTANTS:
        return s.Literal(_CONSTANTS[piece])
    if piece.isidentifier():
        return s.Name(_identifier(piece))
    if piece.startswith("def") and piece[3:].isspace():
        # TVM prints a kernel whose symbol is "" without a name.
        return Token("DEF", "")
    if last in "\"'" and len(piece) > 1:
        return _string(piece)
    if first.isdigit() or (first == "." and piece[1:2].isdigit()):
        return s.Literal(_number(piece))
    if first == "." and len(piece) > 1:
        return Token("ATTRIBUTE", _identifier(piece[1:].split()[-1]))
    if piece.startswith("from") and piece.endswith("import") and not piece[4].isalnum():
        return Token("FROM_IMPORT", "".join(piece[4:-6].split()))
    words = piece.split()
    if words[0] in ("def", "class") and words[-1].isidentifier():
        return Token(words[0].upper(), _identifier(words[1]))
    if words[0] in ("not", "is"):
        return Token("INFIX", " ".join(words))
    if "." in piece[1:]:
        return None
    if piece in "\"'":
        raise Mistake("this string is never closed")
    raise Mistake(f"`{piece}` cannot appear in Python code", _INSTEAD.get(piece))


def _identifier(text: str) -> str:
    if text.isascii():
        return text
    from unicodedata import normalize

    return normalize("NFKC", text)


def _number(piece: str) -> int | float | complex:
    if len(piece) > MAX_INTEGER_BITS // 4 and piece.isalnum():
        raise Mistake(f"this integer is over the limit of {MAX_INTEGER_BITS} bits")
    try:
        if piece.isdigit() or piece[1:2] in tuple("xXoObB") or piece.replace("_", "").isdigit():
            return int(piece, 0)
        return complex(piece) if piece[-1] in "jJ" else float(piece)
    except ValueError:
        raise Mistake(f"`{piece}` is not a valid number") from None


def _string(piece: str) -> s.Syntax:
    quoted = piece.lstrip("rRbBuUfF")
    prefix = piece[: -len(quoted)].lower()
    if quoted[0] not in "\"'":
        raise Mistake("this is not a valid prefix for a string")
    text = quoted[3:-3] if quoted.startswith(quoted[0] * 3) else quoted[1:-1]
    if "\\" in text and "r" not in prefix:
        text = _ESCAPE.sub(_unescape, text)
    return s.FormatString(((True, text),)) if "f" in prefix else s.String(text)


_ESCAPE = re.compile(r"""\\(?:[\n\\'"abfnrtv]|[0-3][0-7][0-7]|[0-7][0-7]?|x..|u.{4}|U.{8}|N\{[ -|]*\})""")


def _unescape(match: re.Match[str]) -> str:
    try:
        return match[0].encode("ascii").decode("unicode_escape")
    except UnicodeError:
        raise Mistake(f"`{match[0]}` is not a valid escape") from None
