"""The Doc tree: Python syntax that knows which parts of the IR it came from, and nothing else about the IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tvmscript.nodes import AccessPath


class Doc:
    """`paths` lead to the IR that this stands for. They are filled in only when something asks for places."""

    paths: tuple[AccessPath, ...] = ()


class ExprDoc(Doc):
    """`text` is set where the rendering is known already. `precedence` is higher for what binds tighter."""

    text = ""
    precedence = 16

    def attr(self, name: str) -> AttrDoc:
        return AttrDoc(self, name)

    def __call__(self, *args: ExprDoc, **keywords: ExprDoc) -> CallDoc:
        return CallDoc(self, args, keywords)


class IdDoc(ExprDoc):
    def __init__(self, name: str) -> None:
        self.text = name


def _escape(character: str) -> str:
    return "\\" + character if character in '"\\' else character if character.isprintable() else ascii(character)[1:-1]


class LiteralDoc(ExprDoc):
    """None, a bool, a number or a string. Floats have 17 digits, as in TVM; those without digits are quoted."""

    def __init__(self, value: str | float | None) -> None:
        self.value = value
        if isinstance(value, str):
            is_plain = value.isprintable() and '"' not in value and "\\" not in value
            self.text = f'"{value if is_plain else "".join(map(_escape, value))}"'
        elif isinstance(value, float):
            self.text = (
                f'"{value}"' if value - value != 0 else f"{value:.1f}" if value.is_integer() else f"{value:.17g}"
            )
        else:
            self.text = str(value)


class QuotedDoc(ExprDoc):
    """An expression inside a string."""

    def __init__(self, value: ExprDoc) -> None:
        self.value = value


class AttrDoc(ExprDoc):
    def __init__(self, value: ExprDoc, name: str) -> None:
        self.value = value
        self.name = name


class SliceDoc(ExprDoc):
    def __init__(self, start: ExprDoc, stop: ExprDoc, step: ExprDoc | None = None) -> None:
        self.parts = (start, stop, step) if step else (start, stop)


class IndexDoc(ExprDoc):
    def __init__(self, value: ExprDoc, items: Sequence[ExprDoc]) -> None:
        self.value = value
        self.items = items


class CallDoc(ExprDoc):
    def __init__(self, callee: ExprDoc, args: Sequence[ExprDoc], keywords: Mapping[str, ExprDoc] | None = None) -> None:
        self.callee = callee
        self.args = args
        self.keywords = keywords


COMPARISON = 5
PRECEDENCES = {
    **{"or": 2, "and": 3, "|": 6, "^": 7, "&": 8, "<<": 9, ">>": 9, "+": 10, "-": 10},
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), COMPARISON),
    **dict.fromkeys(("*", "/", "//", "%", "@"), 11),
}


class BinaryDoc(ExprDoc):
    def __init__(self, symbol: str, left: ExprDoc, right: ExprDoc) -> None:
        self.symbol = symbol
        self.left = left
        self.right = right
        self.precedence = PRECEDENCES[symbol]


class UnaryDoc(ExprDoc):
    def __init__(self, symbol: str, operand: ExprDoc) -> None:
        self.symbol = symbol
        self.operand = operand
        self.precedence = 4 if symbol == "not" else 12


class LambdaDoc(ExprDoc):
    precedence = 1

    def __init__(self, params: Sequence[ExprDoc], body: ExprDoc) -> None:
        self.params = params
        self.body = body


class TupleDoc(ExprDoc):
    def __init__(self, items: Sequence[ExprDoc]) -> None:
        self.items = items


class ListDoc(ExprDoc):
    def __init__(self, items: Sequence[ExprDoc]) -> None:
        self.items = items


class DictDoc(ExprDoc):
    def __init__(self, entries: Sequence[tuple[ExprDoc, ExprDoc]]) -> None:
        self.entries = entries


class StmtDoc(Doc):
    comment: str | None = None


class StmtBlockDoc(StmtDoc):
    """Statements in a row, with no indentation of their own."""

    def __init__(self, body: Sequence[StmtDoc]) -> None:
        self.body = body


class CommentDoc(StmtDoc):
    """A line that is only a comment; an empty one is a blank line."""

    def __init__(self, text: str) -> None:
        self.text = text


class AssignDoc(StmtDoc):
    """Several targets or values are written without parentheses."""

    def __init__(self, target: ExprDoc, value: ExprDoc | None, annotation: ExprDoc | None = None) -> None:
        self.target = target
        self.value = value
        self.annotation = annotation


class ExprStmtDoc(StmtDoc):
    """`values` alone, or after a keyword such as `return` or `assert`."""

    def __init__(self, *values: ExprDoc, keyword: str = "") -> None:
        self.values = values
        self.keyword = keyword


class ScopeDoc(StmtDoc):
    """`with value as target:`"""

    def __init__(self, value: ExprDoc, body: Sequence[StmtDoc], target: ExprDoc | None = None) -> None:
        self.value = value
        self.body = body
        self.target = target


class ForDoc(StmtDoc):
    def __init__(self, targets: Sequence[ExprDoc], iterable: ExprDoc, body: Sequence[StmtDoc]) -> None:
        self.targets = targets
        self.iterable = iterable
        self.body = body


class BranchDoc(StmtDoc):
    """`if` or `while`."""

    def __init__(
        self, keyword: str, condition: ExprDoc, body: Sequence[StmtDoc], otherwise: Sequence[StmtDoc] = ()
    ) -> None:
        self.keyword = keyword
        self.condition = condition
        self.body = body
        self.otherwise = otherwise


class FunctionDoc(StmtDoc):
    def __init__(
        self,
        name: str,
        decorator: ExprDoc,
        params: Sequence[AssignDoc],
        returns: ExprDoc | None,
        body: Sequence[StmtDoc],
    ) -> None:
        self.name = name
        self.decorator = decorator
        self.params = params
        self.returns = returns
        self.body = body
        self.type_params: Sequence[str] = ()


class ClassDoc(StmtDoc):
    def __init__(self, name: str, decorator: ExprDoc, body: Sequence[StmtDoc]) -> None:
        self.name = name
        self.decorator = decorator
        self.body = body
