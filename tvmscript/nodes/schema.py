"""The one declaration of a node: an annotated class whose fields are compared, binding, ignored or derived."""

from __future__ import annotations

import enum
from collections.abc import Callable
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
    children_reversed: ClassVar[Callable[[Any], Any]]

    if TYPE_CHECKING:

        @property
        def span(self) -> Span | None: ...

    else:
        span = None

        def __setattr__(self, name, value):
            raise AttributeError(f"{type(self).__name__} is immutable; use .replace({name}=...)")

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        values = [changes.pop(name) if name in changes else getattr(self, name) for name in self.given_fields]
        if changes:
            raise TypeError(f"{type(self).__name__} has no field {next(iter(changes))!r}")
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
        children_reversed=staticmethod(attrgetter(*reversed(children)) if children else lambda _: None),
    )
    cls: Any = type(declaration.__name__, declaration.__bases__, namespace)
    if own:
        cls.__init__ = _initializer(cls)
    return cls  # type: ignore[no-any-return]


def _initializer(cls: type[Node]) -> Callable[..., None]:
    names: dict[str, Any] = {}
    parameters, body = ["self"], []
    for field in sorted(cls.declared_fields, key=lambda field: field.role is Role.DERIVED):
        names[f"set_{field.name}"] = getattr(cls, field.name).__set__
        names[f"default_{field.name}"] = field.default
        if field.role is Role.DERIVED:
            body.append(f"set_{field.name}(self, default_{field.name}(self))")
        else:
            parameters.append(field.name if field.default is _REQUIRED else f"{field.name}=default_{field.name}")
            is_guarded = cls.__setattr__ is not object.__setattr__
            body.append(f"set_{field.name}(self, {field.name})" if is_guarded else f"self.{field.name} = {field.name}")
    function = specialise("__init__", parameters, body, names)
    function.__qualname__ = cls.__name__
    return function


def specialise(name: str, parameters: list[str], body: list[str], names: dict[str, Any]) -> Callable[..., Any]:
    """Compile a function written from a schema, as `dataclasses` does. No script text ever comes here."""
    exec(f"def {name}({', '.join(parameters)}):\n " + "\n ".join(body), names)
    return names[name]  # type: ignore[no-any-return]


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
