"""Structural equality and hashing, specialised for each node class from its declaration."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from struct import pack
from typing import Any
from zlib import crc32

from tvmscript.limits import deep_work
from tvmscript.nodes.paths import AccessPath, Item, Step
from tvmscript.nodes.schema import Closed, Node, Role, Variable, specialise
from tvmscript.nodes.types import FuncType, PrimType, Type

Rule = Callable[..., Any]


class _Rules(dict[type, Rule]):
    """Rules by class. That of a node class is made on first use."""

    def __init__(self, make: Callable[[type[Node]], Rule], leaf: Rule) -> None:
        self.make = make
        self.leaf = leaf

    def __missing__(self, cls: type) -> Rule:
        rule = self[cls] = self.make(cls) if issubclass(cls, Node) else self.leaf
        return rule


class Matcher:
    """Compares values while it pairs their variables. After a mismatch, `trail` leads back from it to the root.

    `pairs_before` counts the pairs that there were before the latest binding and the sizes in its type.
    """

    __slots__ = ("backward", "equal_types", "forward", "in_function", "map_free_vars", "pairs_before", "trail")

    def __init__(self, map_free_vars: bool = False) -> None:
        self.map_free_vars = map_free_vars
        self.in_function = False
        self.forward: dict[Variable, Variable] = {}
        self.backward: dict[Variable, Variable] = {}
        self.equal_types: dict[Type, Type] = {}
        self.trail: list[Step] = []
        self.pairs_before = 0

    def equal(self, a: Any, b: Any) -> bool:
        return a.__class__ is b.__class__ and _EQUAL[a.__class__](a, b, self)

    def pair(self, a: Variable, b: Variable) -> None:
        if a in self.forward or b in self.backward:
            self.equal_types.clear()
        self.forward[a] = b
        self.backward[b] = a

    def bind(self, a: Any, b: Any) -> bool:
        """Compare two variables, or tuples of them, at the place that introduces them."""
        if a.__class__ is not b.__class__:
            return False
        if a.__class__ is tuple:
            for index, (x, y) in enumerate(zip(a, b)):
                if not self.bind(x, y):
                    return self.fail(Item(index))
            return len(a) == len(b) or self.fail(Item(min(len(a), len(b))))
        count = len(self.forward)
        if not _EQUAL_FIELDS[a.__class__](a, b, self):
            return False
        self.pair(a, b)
        self.pairs_before = count
        return True

    def fail(self, step: Step) -> bool:
        self.trail.append(step)
        return False


def _equal_fields(cls: type[Node]) -> Rule:
    body = []
    for field in cls.compared_fields:
        body.append(f"x = a.{field.name}; y = b.{field.name}")
        if field.role is Role.BINDING:
            differs = "not m.bind(x, y)"
        elif field.holds_nodes:
            # One object on both sides may still hold variables that are paired with others, unless it is empty.
            differs = "(x or x is not y) and (x.__class__ is not y.__class__ or not EQUAL[x.__class__](x, y, m))"
        else:
            differs = "x is not y and not m.equal(x, y)"
        body.append(f"if {differs}: return m.fail({field.name!r})")
    return specialise("equal", ["a", "b", "m"], [*body, "return True"], {"EQUAL": _EQUAL})


def _equal_variables(a: Variable, b: Variable, m: Matcher) -> bool:
    partner = m.forward.get(a)
    if partner is not None:
        return partner is b and m.backward[b] is a
    if b in m.backward:
        return False
    return m.bind(a, b) if m.in_function or m.map_free_vars else a is b


def _equal_types(a: Type, b: Type, m: Matcher) -> bool:
    if m.equal_types.get(a) is not b:
        if not _EQUAL_FIELDS[a.__class__](a, b, m):
            return False
        m.equal_types[a] = b
    return True


def _equal_functions(a: Closed, b: Closed, m: Matcher) -> bool:
    if not m.in_function:
        inner = Matcher()
        inner.in_function, inner.trail = True, m.trail
        return _EQUAL_FIELDS[a.__class__](a, b, inner)  # type: ignore[no-any-return]
    count, name = m.pairs_before, next(reversed(m.forward), None)
    if not _EQUAL_FIELDS[a.__class__](a, b, m):
        return False
    for variable in _own_variables(m.forward, count, name):
        m.backward.pop(m.forward.pop(variable), None)
    m.equal_types.clear()
    return True


def _own_variables(met: dict[Variable, Any], count: int, name: Variable | None) -> list[Variable]:
    """What was first met in a local function or its type. A size among them is a new one if it is met again."""
    if not isinstance(getattr(name, "ty", None), FuncType):
        # Nothing binds the function, so `count` is about some other binding.
        return []
    return [variable for variable in islice(reversed(met), max(len(met) - count, 0)) if variable is not name]


def _equal_tuples(a: tuple[Any, ...], b: tuple[Any, ...], m: Matcher) -> bool:
    index = 0
    for x, y in zip(a, b):
        if x.__class__ is not y.__class__ or not _EQUAL[x.__class__](x, y, m):
            return m.fail(Item(index))
        index += 1
    return len(a) == len(b) or m.fail(Item(index))


def _equal_dicts(a: dict[str, Any], b: dict[str, Any], m: Matcher) -> bool:
    for key, value in a.items():
        if key not in b or not m.equal(value, b[key]):
            return m.fail(Item(key))
    return len(a) == len(b) or m.fail(Item(next(key for key in b if key not in a)))


def _float_bits(value: float) -> bytes:
    return pack("<d", value) if value == value else b"nan"


def _equal_rule(cls: type[Node]) -> Rule:
    for base, rule in ((Variable, _equal_variables), (Closed, _equal_functions), (Type, _equal_types)):
        if issubclass(cls, base):
            return rule
    return _EQUAL_FIELDS[cls]


_EQUAL = _Rules(_equal_rule, lambda a, b, m: a == b)
_EQUAL.update({tuple: _equal_tuples, list: _equal_tuples, dict: _equal_dicts, PrimType: lambda a, b, m: a is b})
_EQUAL[float] = lambda a, b, m: _float_bits(a) == _float_bits(b)
_EQUAL_FIELDS = _Rules(_equal_fields, _EQUAL.leaf)


def first_mismatch(a: Any, b: Any, map_free_vars: bool = False) -> AccessPath | None:
    """The path to the first place where two values differ. Its last step may exist on one side only."""
    matcher = Matcher(map_free_vars)
    with deep_work:
        return None if matcher.equal(a, b) else AccessPath().extend(*reversed(matcher.trail))


def structural_equal(a: Any, b: Any, map_free_vars: bool = False) -> bool:
    """Whether two values are the same IR, whatever their variables are called. Floats compare by their bits.

    Outside a function a free variable equals only itself, unless `map_free_vars` is set.
    """
    with deep_work:
        return Matcher(map_free_vars).equal(a, b)


def same(a: Any, b: Any) -> bool:
    """`structural_equal` for small values within one function, without its set-up."""
    return a is b or (a.__class__ is b.__class__ and _EQUAL[a.__class__](a, b, Matcher()))


class _Hasher:
    __slots__ = ("count", "in_function", "types", "variables", "variables_before")

    def __init__(self, in_function: bool = False) -> None:
        self.in_function = in_function
        self.count = self.variables_before = 0
        self.variables: dict[Variable, int] = {}
        self.types: dict[Type, int] = {}

    def bind(self, value: Any) -> int:
        if value.__class__ is tuple:
            return hash(tuple([self.bind(item) for item in value]))
        if value in self.variables:
            self.types.clear()
        before = len(self.variables)
        declaration = _HASH_FIELDS[value.__class__](value, self)
        self.count, self.variables_before = self.count + 1, before
        result = self.variables[value] = hash((declaration, self.count))
        return result


def _hash_fields(cls: type[Node]) -> Rule:
    parts = [str(crc32(cls.__name__.encode()))]
    for field in cls.compared_fields:
        value = f"a.{field.name}"
        parts.append(f"h.bind({value})" if field.role is Role.BINDING else f"HASH[{value}.__class__]({value}, h)")
    return specialise("hashed", ["a", "h"], [f"return hash(({', '.join(parts)},))"], {"HASH": _HASH})


def _hash_variable(a: Variable, h: _Hasher) -> int:
    return h.variables.get(a) or h.bind(a)


def _hash_type(a: Type, h: _Hasher) -> int:
    result = h.types.get(a)
    if result is None:
        result = h.types[a] = _HASH_FIELDS[a.__class__](a, h)
    return result


def _hash_function(a: Closed, h: _Hasher) -> int:
    if not h.in_function:
        return _HASH_FIELDS[a.__class__](a, _Hasher(True))  # type: ignore[no-any-return]
    count, name = h.variables_before, next(reversed(h.variables), None)
    result: int = _HASH_FIELDS[a.__class__](a, h)
    for variable in _own_variables(h.variables, count, name):
        del h.variables[variable]
    h.types.clear()
    return result


def _hash_rule(cls: type[Node]) -> Rule:
    for base, rule in ((Variable, _hash_variable), (Closed, _hash_function), (Type, _hash_type)):
        if issubclass(cls, base):
            return rule
    return _HASH_FIELDS[cls]


def _hash_tuple(a: Any, h: _Hasher) -> int:
    return hash(tuple([_HASH[item.__class__](item, h) for item in a]))


_HASH = _Rules(_hash_rule, lambda a, h: crc32(ascii(a).encode()))
_HASH.update({tuple: _hash_tuple, list: _hash_tuple, int: lambda a, h: a, type(None): lambda a, h: 7})
_HASH.update({bytes: lambda a, h: crc32(a), float: lambda a, h: crc32(_float_bits(a))})
_HASH[dict] = lambda a, h: _hash_tuple([(key, a[key]) for key in sorted(a)], h)
_HASH_FIELDS = _Rules(_hash_fields, _HASH.leaf)


def structural_hash(value: Any) -> int:
    """A hash on which structurally equal values agree, in every process."""
    with deep_work:
        return _HASH[value.__class__](value, _Hasher())  # type: ignore[no-any-return]
