"""Syntax nodes. They hold no positions, so that equal text shares one node; `parser.Places` finds them on demand."""

from __future__ import annotations

from typing import Any

from tvmscript.errors import Span
from tvmscript.nodes.schema import Node, ignored, node


class Syntax(Node):
    """`type` and `shape` let the lexer hand a finished node to the parser as a token."""

    __slots__ = ()
    type = shape = "operand"
    # Only the parser sees these nodes, and it builds them faster without the guard against changes.
    __setattr__ = object.__setattr__

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({', '.join(repr(getattr(self, name)) for name in self.given_fields)})"


@node
class Name(Syntax):
    id: str


@node
class Literal(Syntax):
    value: Any


@node
class String(Syntax):
    type = shape = "STRING"
    value: str


@node
class FormatString(Syntax):
    """Adjacent string literals of which one is an f-string: (is an f-string, its text with escapes decoded)."""

    type = shape = "STRING"
    parts: tuple[tuple[bool, str], ...]


@node
class Attribute(Syntax):
    value: Syntax
    name: str


@node
class Keyword(Syntax):
    name: str
    value: Syntax


@node
class Starred(Syntax):
    stars: str
    value: Syntax


@node
class Call(Syntax):
    function: Syntax
    arguments: list[Syntax]


@node
class Subscript(Syntax):
    """`is_tuple` tells `a[i,]` from `a[i]`."""

    value: Syntax
    items: list[Syntax]
    is_tuple: bool


@node
class Slice(Syntax):
    start: Syntax | None
    stop: Syntax | None
    step: Syntax | None


@node
class Display(Syntax):
    """A tuple, list or set, told apart by `bracket`."""

    bracket: str
    items: list[Syntax]


@node
class Entry(Syntax):
    key: Syntax
    value: Syntax


@node
class Dictionary(Syntax):
    entries: list[Syntax]


@node
class Unary(Syntax):
    operator: str
    operand: Syntax


@node
class Binary(Syntax):
    operator: str
    left: Syntax
    right: Syntax


@node
class Comparisons(Syntax):
    """Two or more comparisons in a row, as in `a < b <= c`."""

    operators: list[str]
    operands: list[Syntax]


@node
class Conditional(Syntax):
    value: Syntax
    condition: Syntax
    otherwise: Syntax


@node
class Parameter(Syntax):
    name: str
    annotation: Syntax | None = None
    default: Syntax | None = None
    stars: str = ""


@node
class Lambda(Syntax):
    parameters: list[Parameter]
    body: Syntax


@node
class ForClause(Syntax):
    target: Syntax
    iterable: Syntax
    conditions: list[Syntax]


@node
class Comprehension(Syntax):
    bracket: str
    element: Syntax
    clauses: list[ForClause]


@node
class Alias(Syntax):
    """`value as target`, in a `with` or an import."""

    value: Syntax
    target: Syntax


@node
class Unsupported(Syntax):
    """Python that may stand around a script, but not in one."""

    what: str


@node
class Assign(Syntax):
    targets: list[Syntax]
    annotation: Syntax | None
    value: Syntax | None


@node
class Augmented(Syntax):
    operator: str
    target: Syntax
    value: Syntax


@node
class ExpressionStatement(Syntax):
    value: Syntax


@node
class Return(Syntax):
    value: Syntax | None


@node
class Assert(Syntax):
    condition: Syntax
    message: Syntax | None


@node
class Import(Syntax):
    module: str | None
    names: list[Syntax]


@node
class KeywordStatement(Syntax):
    """`pass`, `break`, `continue`, `raise`, `del`, `global` or `nonlocal`."""

    keyword: str
    value: Syntax | None


@node
class Decorator(Syntax):
    value: Syntax


class Header(Syntax):
    """A line that a suite follows."""

    __slots__ = ()


@node
class Clause(Header):
    """`if`, `elif`, `else`, `while`, `with`, `try`, `except`, `finally`, `match` or `case`."""

    keyword: str
    value: Syntax | None


@node
class For(Header):
    target: Syntax
    iterable: Syntax


@node
class Def(Header):
    name: str
    type_parameters: list[Parameter]
    parameters: list[Parameter]
    returns: Syntax | None


@node
class Class(Header):
    name: str


@node
class Broken(Header):
    """A line with a syntax error, which is reported if the line is ever read. `names` are those it may assign to."""

    error: Any = ignored()
    names: list[str]


class Statement:
    """Syntax at a place. `span` is its whole logical line; `orelse` holds the `else` suite, or one `elif`."""

    __slots__ = ("body", "decorators", "orelse", "span", "syntax")

    def __init__(self, syntax: Any, span: Span) -> None:
        self.syntax = syntax
        self.span = span
        self.body: list[Statement] | tuple[()] = ()
        self.orelse: list[Statement] | tuple[()] = ()
        self.decorators: list[Statement] | tuple[()] = ()

    @property
    def extent(self) -> Span:
        """From the first decorator to the end of the last suite."""
        last = self
        while suite := last.orelse or last.body:
            last = suite[-1]
        return Span(self.span.source, (self.decorators or [self])[0].span.start, last.span.end)
