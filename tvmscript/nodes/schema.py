"""The one declaration of a node: an annotated class whose fields are compared, binding, ignored or derived."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

if TYPE_CHECKING:
    from tvmscript.errors import Span

_REQUIRED: Any = object()
_LEAF_ANNOTATIONS = frozenset({"str", "int", "float", "bool", "bytes", "PrimType", "str | None", "tuple[int, ...]"})


class Role(enum.Enum):
    PLAIN = enum.auto()
    BINDING = enum.auto()
    IGNORED = enum.auto()
    DERIVED = enum.auto()


class Field(NamedTuple):
    role: Role
    default: Any = _REQUIRED
    name: str = ""
    holds_nodes: bool = True
    compared: bool = False


def binding(*, default: Any = _REQUIRED) -> Any:
    """A field that introduces a variable, or a tuple of them. Equality matches these by position."""
    return Field(Role.BINDING, default, compared=True)


def ignored(*, default: Any = _REQUIRED) -> Any:
    """A field that equality, hashing and walking skip, such as a span or a name hint."""
    return Field(Role.IGNORED, default)


def derived(compute: Callable[[Any], object], *, compared: bool = False, init: bool = False) -> Any:
    """A field computed from the others when the node is built. (`init` tells type checkers so.)"""
    return Field(Role.DERIVED, compute, compared=compared)


class Node:
    """An immutable piece of IR. `==` is identity; `structural_equal` compares contents."""

    __slots__ = ()
    declared_fields: ClassVar[tuple[Field, ...]] = ()
    compared_fields: ClassVar[tuple[Field, ...]] = ()
    child_fields: ClassVar[tuple[str, ...]] = ()
    given_fields: ClassVar[tuple[str, ...]] = ()
    given_values: ClassVar[Callable[[Any], Iterable[Any]]]
    children_reversed: ClassVar[Callable[[Any], Any]]
    _build: ClassVar[Callable[..., Any]]

    if TYPE_CHECKING:

        @property
        def span(self) -> Span | None: ...

    else:
        span = None

        def __setattr__(self, name, value):
            raise AttributeError(f"{type(self).__name__} is immutable; use .replace({name}=...)")

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        values = [*type(self).given_values(self)]
        for name, value in changes.items():
            if name not in self.given_fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            values[self.given_fields.index(name)] = value
        return type(self)(*values)

    def __reduce__(self) -> tuple[Any, ...]:
        return _upper_layer("nodes.pickling").reduced(self)  # type: ignore[no-any-return]

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def script(self, release: str | None = None, **options: Any) -> str:
        """TVMScript text that reads back to an equal node."""
        return str(_upper_layer("printer").script(self, release, **options))

    def show(self, release: str | None = None, **options: Any) -> None:
        """Display the node for a person, highlighted where that is possible."""
        _upper_layer("printer.display").show(self, release, **options)

    def __repr__(self) -> str:
        return str(_upper_layer("printer.display").represent(self))

    def _repr_html_(self) -> str:
        return str(_upper_layer("printer.display").notebook_html(self))


@cache
def _upper_layer(name: str) -> Any:
    # Methods of nodes are the only way up through the layers, and load what they need on first use.
    return import_module(f"tvmscript.{name}")


N = TypeVar("N", bound=Node)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(binding, ignored, derived))
def node(declaration: type[N]) -> type[N]:
    """Make a slotted, immutable node class from its annotated fields."""
    namespace = {key: value for key, value in vars(declaration).items() if key not in ("__dict__", "__weakref__")}
    own = []
    for name, annotation in declaration.__annotations__.items():
        if not str(annotation).removeprefix("typing.").startswith("ClassVar"):
            value = namespace.pop(name, _REQUIRED)
            field = value if isinstance(value, Field) else Field(Role.PLAIN, value, compared=True)
            own.append(field._replace(name=name, holds_nodes=annotation not in _LEAF_ANNOTATIONS))
    fields = (*declaration.declared_fields, *own)
    compared = tuple(field for field in fields if field.compared)
    children = tuple(field.name for field in compared if field.holds_nodes)
    given = tuple(field.name for field in fields if field.role is not Role.DERIVED)
    namespace.update(
        __slots__=tuple(field.name for field in own),
        __qualname__=declaration.__qualname__,
        __match_args__=given,
        declared_fields=fields,
        compared_fields=compared,
        child_fields=children,
        given_fields=given,
        given_values=staticmethod(attrgetter(*given) if len(given) > 1 else lambda n: [getattr(n, f) for f in given]),
        children_reversed=staticmethod(attrgetter(*reversed(children)) if children else lambda _: None),
    )
    cls: Any = type(declaration.__name__, declaration.__bases__, namespace)
    if own:
        _add_constructor(cls)
    return cls  # type: ignore[no-any-return]


def _add_constructor(cls: Any) -> None:
    names: dict[str, Any] = {}
    parameters, body = [], []
    for field in sorted(cls.declared_fields, key=lambda field: field.role is Role.DERIVED):
        names[f"default_{field.name}"] = field.default
        if field.role is Role.DERIVED:
            body.append(f"self.{field.name} = default_{field.name}(self)")
        else:
            parameters.append(field.name if field.default is _REQUIRED else f"{field.name}=default_{field.name}")
            body.append(f"self.{field.name} = {field.name}")
    if cls.__setattr__ is object.__setattr__:
        cls.__init__ = specialise(cls.__name__, ["self", *parameters], body, names)
        return
    # Filling in a twin that has no guard, and then changing its class, is faster than going round the guard.
    unguarded = {"__slots__": (), "__new__": object.__new__, "__setattr__": object.__setattr__}
    names["Unguarded"] = type(cls.__name__, (cls,), unguarded)
    body = ["self = Unguarded()", *body, "self.__class__ = cls", "return self"]
    cls._build = specialise(cls.__name__, ["cls", *parameters], body, names)
    cls.__new__ = vars(cls).get("__new__", cls._build)


def specialise(name: str, parameters: list[str], body: list[str], names: dict[str, Any]) -> Callable[..., Any]:
    """Compile a function written from a schema, as `dataclasses` does. No script text ever comes here."""
    exec(f"def function({', '.join(parameters)}):\n " + "\n ".join(body), names)
    names["function"].__qualname__ = name
    return names["function"]  # type: ignore[no-any-return]


class Variable(Node):
    """A node that stands for itself: two variables are the same only if they are one object."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...


class Closed(Node):
    """A function: every variable in it is its own, even one that nothing binds, such as a symbolic size."""

    __slots__ = ()


class HasAttributes(Node):
    """A function or a module, with TVM's ways to change its `attrs`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def attrs(self) -> dict[str, Any] | None: ...

    def with_attrs(self, attrs: dict[str, Any]) -> Self:
        return self.replace(attrs=(self.attrs or {}) | _upper_layer("ops.values").as_attribute(attrs) or None)

    def with_attr(self, key: str, value: Any) -> Self:
        return self.with_attrs({key: value})

    def without_attr(self, key: str) -> Self:
        return self.replace(attrs={name: value for name, value in (self.attrs or {}).items() if name != key} or None)
