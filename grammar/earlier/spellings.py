"""`T` and `R` as a release had them, made from today's and the release table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.evaluator import Evaluator, Reading
from tvmscript.grammar.reader import Reader
from tvmscript.grammar.relax import R
from tvmscript.grammar.tir import T
from tvmscript.grammar.values import Builtin, Namespace
from tvmscript.nodes.arithmetic import BY_SYMBOL, constant, integer_range
from tvmscript.ops.intrinsics import as_result_type, call_intrinsic
from tvmscript.releases import RELEASES

_FORMER: dict[tuple[str, str], Namespace] = {}


def former(prefix: str, feature: str) -> Namespace:
    """The members that `T` or `R` has in the releases with a feature. Those defined later take precedence."""
    return _FORMER.setdefault((prefix, feature), Namespace(prefix))


def todays_dtype(name: str, release_name: str) -> str:
    element, times, lanes = name.partition("x")
    olds = RELEASES[release_name].dtypes.items()
    return next((new + times + lanes for new, old in olds if old == element), name)


def rename_dtypes(reading: Reading) -> None:
    """Equal strings of a text are one token, so this renames each old dtype wherever it stands."""
    olds = reading.release.dtypes.values()
    if olds and not reading.has_todays_dtypes:
        reading.has_todays_dtypes = True
        pattern = re.compile(rf"""["']({"|".join(olds)})(x\w+)?["']""")
        for piece in filter(pattern.fullmatch, reading.parser):
            object.__setattr__(reading.parser[piece], "value", todays_dtype(piece[1:-1], reading.release.name))


def _member(owner: Any, name: str) -> Any:
    return owner.member(name) if isinstance(owner, Namespace) else owner.members(name)


def _dtype_first(builtin: Builtin) -> Builtin:
    """A device intrinsic, whose dtype was a keyword before it became the first argument."""

    def call(reader: Evaluator, *args: Any, dtype: Any = None, **keywords: Any) -> Any:
        args = args if dtype is None or builtin.name.endswith("_group") else (dtype, *args)
        call = builtin.function(reader, *args, **keywords)
        # Where today's form drops the dtype, it is kept as the type of the call.
        return call.replace(ty=as_result_type(args[0])) if len(call.args) < len(args) else call

    return Builtin(builtin.name, call)


@cache
def _namespace(todays: Namespace, release_name: str, feature_count: int) -> Namespace:
    """`feature_count` is only part of the cache's key: it grows when the first parser's members are loaded."""
    release, prefix = RELEASES[release_name], f"{todays.name}."

    def find(name: str) -> Any:
        if spelling := release.spellings.get(prefix + name):
            raise Mistake(f"TVM {release.name} has no {prefix}{name}", f"it writes {spelling}")
        if prefix + name in release.had:
            return _dtype_first(Builtin(prefix + name, lambda reader, *args: call_intrinsic(name, args)))
        return todays.members.get(name) or todays.find(todays_dtype(name, release.name))

    namespace = Namespace(todays.name, find, todays.more)
    namespace.members.update({key: v for key, v in todays.members.items() if prefix + key not in release.spellings})
    for new, old in release.spellings.items():
        if new.startswith(prefix) and not new.endswith("="):
            member: Any = reduce(_member, new.split(".")[1:], todays)
            namespace.members[old.removeprefix(prefix)] = _dtype_first(member) if new.count(".") > 1 else member
    for (name, feature), members in _FORMER.items():
        if name == todays.name and getattr(release, feature):
            namespace.members.update(members.members)
    return namespace


class EarlierReader(Reader):
    """What both languages read differently."""

    def adopted(self, value: Any) -> Any:
        if value is T or value is R:
            return _namespace(value, self.reading.release.name, len(_FORMER))
        return super().adopted(value)

    def operate(self, symbol: str, a: Any, b: Any) -> Any:
        if symbol in _COMPARISONS and self.reading.release.narrow_comparisons:
            a, b = _beside(a, b), _beside(b, a)
        return super().operate(symbol, a, b)

    def call(self, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if keywords and function.__class__ is Builtin:
            renamed = _todays_keywords(function.name, self.reading.release.name)
            keywords = {renamed.get(key, key): value for key, value in keywords.items()}
        return super().call(function, args, keywords)


_COMPARISONS = frozenset([symbol for symbol, cls in BY_SYMBOL.items() if issubclass(cls, ir.Comparison)])


def _beside(number: Any, other: Any) -> Any:
    ty = getattr(other, "ty", None)
    if number.__class__ is int and isinstance(ty, ir.PrimType) and ty.is_integer:
        low, high = integer_range(ty)
        return constant(number, ty) if low <= number <= high else number
    return number


@cache
def _todays_keywords(function: str, release_name: str) -> dict[str, str]:
    return RELEASES[release_name].todays_keywords(function)
