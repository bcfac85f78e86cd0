"""The members of `T` that exist only for running Python: kernels with parameters that are fixed before reading."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from copy import copy
from functools import cache
from types import FunctionType
from typing import Any

from tvmscript import nodes as ir
from tvmscript.decorators.definitions import Definition
from tvmscript.errors import hidden_internals
from tvmscript.grammar import syntax as s
from tvmscript.grammar.reader import Decoration
from tvmscript.releases import NEWEST

constexpr: Any = object
"""Annotates a parameter of a `T.jit` kernel whose value `specialize` gives."""


def Optional(annotation: Any) -> Any:
    """Annotates a parameter of a `T.jit` kernel that `specialize` may remove, by giving it as None."""
    return annotation


def meta_class(cls: Any) -> Any:
    """Marks a class whose objects scripts use while they are read. Any class will do, so this changes nothing."""
    return cls


def _last_name(syntax: s.Syntax | None) -> str | None:
    return syntax.name if isinstance(syntax, s.Attribute) else syntax.id if isinstance(syntax, s.Name) else None


class Template:
    """A kernel that is read once for each set of values of its `T.constexpr` and `T.Optional` parameters."""

    def __init__(self, function: FunctionType, definition: Definition, decoration: Decoration) -> None:
        self._definition, self._decoration = definition, decoration
        self._declared = inspect.signature(function).parameters
        self._specialized: Callable[..., ir.PrimFunc] = cache(self._read)

    def specialize(self, **values: Any) -> ir.PrimFunc:
        """The kernel for these values."""
        with hidden_internals:
            return self._specialized(*sorted([(name, type(value), value) for name, value in values.items()]))

    def _read(self, *given: tuple[str, type, Any]) -> Any:
        statement, kept = copy(self._definition.statement), []
        values, fixed = {name: value for name, _, value in given}, {}
        for parameter in statement.syntax.parameters:
            name, annotation = parameter.name, parameter.annotation
            if not name:
                continue
            if _last_name(annotation) == "constexpr":
                fixed[name] = values.pop(name, self._declared[name].default)
                if fixed[name] is inspect.Parameter.empty:
                    raise TypeError(f"specialize() needs a value for `{name}`")
            elif not isinstance(annotation, s.Call) or _last_name(annotation.function) != "Optional":
                kept.append(parameter)
            elif values.get(name, ...) is None:
                fixed[name] = values.pop(name)
            else:
                kept.append(parameter.replace(annotation=annotation.arguments[0], default=None))
        for name in values:
            raise TypeError(f"`{name}` is neither a T.constexpr parameter, nor a T.Optional one given as None")
        statement.syntax = statement.syntax.replace(parameters=kept)
        return self._definition._replace(statement=statement).with_names(fixed).read(self._decoration, NEWEST)


def jit(
    func: Any = None,
    private: bool = False,
    check_well_formed: bool = True,
    is_stir: bool = False,
    persistent: bool = False,
) -> Any:
    """Marks a kernel that `.specialize(...)` reads, with values for its `T.constexpr` parameters."""
    decoration = Decoration("prim_func", check=check_well_formed, private=private, s_tir=is_stir, persistent=persistent)

    def decorator(function: FunctionType, depth: int = 1) -> Template:
        with hidden_internals:
            return Template(function, Definition.of(function, sys._getframe(depth)).frozen(), decoration)

    return decorator(func, 2) if func else decorator
