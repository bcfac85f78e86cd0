"""Numbers for the shapes of values: two values get one number if they differ only in what they refer to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.schema import Variable, specialise

Rule = Callable[[Any, "Shapes"], int]
_VARIABLE, _FUNCTION, _NOTHING = -1, -2, -3


class Shapes:
    """Numbers shapes for both sides of a diff. `of` adds what it passes over to `variables` and `callees`."""

    __slots__ = ("callees", "known", "numbers", "variables")

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = defaultdict(count().__next__)
        self.variables: list[Any] = []
        self.callees: list[str] = []
        self.known: dict[ir.Node, tuple[int, list[Any]]] = {}

    def of(self, value: Any) -> int:
        return _RULES[value.__class__](value, self)

    def apart(self, value: Any) -> tuple[int, list[Any]]:
        """The shape of a value and the variables in it, for a value that is no part of the statement being read."""
        self.variables, self.callees = [], []
        return self.of(value), self.variables


class _Rules(dict[type, Rule]):
    def __missing__(self, cls: type) -> Rule:
        rule: Rule = _leaf
        if issubclass(cls, Variable):
            rule = _variable
        elif issubclass(cls, ir.Node):
            parts = [f"RULES[(x := a.{field.name}).__class__](x, s)" for field in cls.compared_fields]
            body = [f"return s.numbers[CLASS, {', '.join(parts)}]"]
            rule = specialise("shape", ["a", "s"], body, {"RULES": self, "CLASS": cls})
            rule = _remembering(rule) if issubclass(cls, ir.Type | ir.ShapeExpr) else rule
        return self.setdefault(cls, rule)


def _leaf(value: Any, shapes: Shapes) -> int:
    return shapes.numbers[value.__class__, value]


def _variable(variable: Variable, shapes: Shapes) -> int:
    shapes.variables.append(variable)
    return _VARIABLE


def _callee(function: ir.GlobalVar, shapes: Shapes) -> int:
    shapes.callees.append(function.name)
    return _FUNCTION


def _remembering(rule: Rule) -> Rule:
    """For nodes that many statements share."""

    def shape(value: ir.Node, shapes: Shapes) -> int:
        if known := shapes.known.get(value):
            shapes.variables += known[1]
            return known[0]
        start = len(shapes.variables)
        number = rule(value, shapes)
        shapes.known[value] = number, shapes.variables[start:]
        return number

    return shape


def _sequence(items: tuple[Any, ...], shapes: Shapes) -> int:
    return shapes.numbers[tuple([_RULES[item.__class__](item, shapes) for item in items]) if items else ()]


def _dictionary(entries: dict[str, Any], shapes: Shapes) -> int:
    return shapes.numbers[dict, *[(key, shapes.of(entries[key])) for key in sorted(entries)]]


_RULES = _Rules({tuple: _sequence, list: _sequence, dict: _dictionary, ir.GlobalVar: _callee})
_RULES[type(None)] = lambda value, shapes: _NOTHING
_RULES[float] = lambda value, shapes: shapes.numbers[float, value.hex()]
_RULES[str] = _RULES[ir.PrimType] = lambda value, shapes: shapes.numbers[value]
