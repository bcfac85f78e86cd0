"""Values that exist only while a script is read: namespaces, their functions, and scopes of names."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, NeedsRunning, did_you_mean

MISSING: Any = object()


class AlreadyReported(Exception):
    """A statement failed only because an earlier one did."""


class Unavailable:
    """Stands for a name whose value a reader cannot have. Without a `reason`, its statement has had an error."""

    def __init__(self, reason: str | None = None, hint: str | None = None) -> None:
        self.reason = reason
        self.hint = hint

    def error(self, name: str) -> Exception:
        return NeedsRunning(f"`{name}` {self.reason}", self.hint) if self.reason else AlreadyReported()


FAILED = Unavailable()


class SizeName(str):
    """The name of a size made outside any function, as by `TypeVar("n")`. Each function that meets it gets its own."""


class MetaValue:
    """`T.meta_var(value)`: assignment gives the value a name and adds nothing to the program."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Builtin:
    """A function of a namespace; `function` takes the reader first.

    A `pure` one depends only on its arguments and adds nothing to the program. One with a `language` works only in
    functions of that language. One with a `denoted_type` can stand, uncalled, for that type.
    """

    def __init__(
        self, name: str, function: Callable[..., Any], pure: bool = True, language: str = "", **extras: Any
    ) -> None:
        self.name = name
        self.description = f"the function {name}"
        self.function = function
        self.pure = pure
        self.language = language
        self.subscript: Callable[..., Any] | None = None
        self.members: Callable[[str], Any] | None = None
        vars(self).update(extras)


class Namespace:
    """`T`, `R`, `I`, or a part of one. `find` makes the members that follow a pattern, and `more` lists them."""

    def __init__(
        self, name: str, find: Callable[[str], Any] = lambda _: None, more: Callable[[], Iterable[str]] = tuple
    ) -> None:
        self.name = name
        self.description = f"the namespace {name}"
        self.members: dict[str, Any] = {}
        self.find = find
        self.more = more
        self.parent: Namespace | None = None

    def member(self, name: str) -> Any:
        found = self.members.get(name)
        if found is None:
            found = self.find(name)
            if found is None:
                if self.name.partition(".")[0] in ("tvm", "math"):
                    # These stand for Python modules, of which only a part is known here.
                    raise NeedsRunning(f"`{self.name}.{name}` is not evaluated when text is read", self._nearest(name))
                raise Mistake(f"{self.name} has no member `{name}`", self._nearest(name))
        return found

    def _nearest(self, name: str) -> str | None:
        known = [*self.members, *self.more()]
        if nested := [path for path in known if path.endswith(f".{name}")]:
            return f"did you mean `{self.name}.{nested[0]}`?"
        if self.parent and name in self.parent.names():
            return f"did you mean `{self.parent.name}.{name}`?"
        return did_you_mean(name, known, f"{self.name}.")

    def names(self) -> list[str]:
        """The members that can be listed."""
        return sorted({*self.members, *[name for name in self.more() if "." not in name]})

    def define(self, names: str = "", **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Decorates a function to make it a member, under its own name or under `names`. See `Builtin`."""

        def add(function: Callable[..., Any]) -> Callable[..., Any]:
            for name in names.split() or [function.__name__]:
                self.members[name] = Builtin(f"{self.name}.{name}", function, **options)
            return function

        return add

    def part(self, name: str, **options: Any) -> Namespace:
        part: Namespace = self.members.setdefault(name, Namespace(f"{self.name}.{name}", **options))
        part.parent = self
        return part


def name_variable(variable: Any, name: str) -> None:
    """Give a variable the name to which it is first assigned. Nothing outside the reader has seen it yet."""
    if isinstance(variable, ir.Variable) and not variable.name:
        object.__setattr__(variable, "name", name)


class Scope:
    """Names in a function. Suites inside it are entered with `mark` and left with `restore`.

    `memo` has the values of types and literals that were evaluated here, until a name that they use changes.
    `ended` has the names whose suites have ended.
    """

    def __init__(self, outer: Callable[[str], Any], names: dict[str, Any] | None = None) -> None:
        self.outer = outer
        self.names = names or {}
        self.memo: dict[Any, Any] = {}
        self.watched: set[str] = set()
        self.ended: set[str] = set()
        self._undo: list[tuple[str, Any]] = []

    def find(self, name: str) -> Any:
        value = self.names.get(name, MISSING)
        return self.outer(name) if value is MISSING else value

    def bind(self, name: str, value: Any) -> None:
        if name in self.watched:
            self.forget()
        self._undo.append((name, self.names.get(name, MISSING)))
        self.names[name] = value

    def forget(self) -> None:
        self.memo.clear()
        self.watched.clear()

    def mark(self) -> int:
        return len(self._undo)

    def restore(self, mark: int) -> dict[str, Any]:
        """Undo the bindings made since `mark`, and return the last value of each."""
        dropped: dict[str, Any] = {}
        while len(self._undo) > mark:
            name, value = self._undo.pop()
            dropped.setdefault(name, self.names[name])
            if value is MISSING:
                del self.names[name]
            else:
                self.names[name] = value
        self.ended.update(dropped)
        if not self.watched.isdisjoint(dropped):
            self.forget()
        return dropped
