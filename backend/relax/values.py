"""Values while a Relax function runs, and checking them against types.

A tensor is a NumPy array, a scalar a Python number, a shape or a tuple a Python tuple, and a function a `Closure`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend.dlpack import from_dlpack
from tvmscript.errors import RunError
from tvmscript.nodes.arithmetic import integer_range
from tvmscript.nodes.tensors import numpy_dtype

Code = Callable[[tuple[Any, ...]], Any]
"""A compiled function takes its arguments as one tuple, which lets Python recurse without using the C stack."""


class Closure:
    __slots__ = ("captured", "code")

    def __init__(self, code: Code, captured: tuple[Any, ...] = ()) -> None:
        self.code = code
        self.captured = captured

    def __call__(self, *arguments: Any) -> Any:
        return self.code(arguments + self.captured)

    def __repr__(self) -> str:
        return "<Relax function>"


class EmptyShape(tuple[int, ...]):
    """The shape of a scalar, for operators to which an empty tuple means that no shape is given."""


def as_closure(function: Any, *last: Any) -> Closure:
    """`function` with its last arguments fixed."""
    if isinstance(function, Closure):
        return Closure(function.code, last + function.captured) if last else function
    if not callable(function):
        raise RunError(f"expected a function, got {describe(function)}")
    return Closure(lambda arguments: function(*arguments), last)


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape}"
    if isinstance(value, tuple | list) and not all(isinstance(item, int) for item in value[:9]):
        return f"a {type(value).__name__} of {len(value)}"
    is_plain = value is None or isinstance(value, int | float | str | tuple | list)
    return f"{value!r:.60}" if is_plain else f"a value of type {type(value).__name__}"


class Expected:
    """The type of the value called `label`. Each method returns its argument in the machine's form, or raises."""

    def __init__(self, label: str, ty: Any) -> None:
        self.label = label
        self.ty = ty
        self.dtype = numpy_dtype(ty.dtype) if isinstance(ty, ir.TensorType) and ty.dtype else None

    def refuse(self, value: Any, shape: tuple[int, ...] | None = None) -> NoReturn:
        is_symbolic = shape is not None and ir.variables_in(self.ty)
        here = f", here of shape {shape}" if is_symbolic else ""
        raise RunError(f"{self.label} must be {self.ty.script()}{here}, got {describe(value)}")

    def tensor(self, value: Any, shape: tuple[int, ...] | None = None) -> Any:
        if value.__class__ is not np.ndarray or value.dtype is not self.dtype:
            value = self._as_array(value)
        if value.shape != shape and (shape is not None or self.ty.ndim not in (-1, value.ndim)):
            self.refuse(value, shape)
        return value

    def _as_array(self, value: Any) -> Any:
        try:
            if isinstance(value, np.ndarray | np.generic):
                array = np.asarray(value, value.dtype.newbyteorder("="))
            elif hasattr(value, "__dlpack__"):
                array = from_dlpack(value)
            else:
                # Python's numbers have no width, so they take the dtype unless that would drop a fraction.
                array = np.asarray(value)
                kinds = {"b": "b", "i": "biu", "u": "biu"}.get(self.dtype.kind, "biuf") if self.dtype else ""
                array = np.asarray(value, self.dtype) if array.dtype.kind in kinds or not array.size else array
        except (ValueError, TypeError, BufferError, OverflowError, RuntimeError) as error:
            raise RunError(f"{self.label} cannot be read as {self.ty.script()}: {error}") from None
        if array.dtype.kind in "OSUcmM" or array.dtype.names:
            self.refuse(value)
        if self.dtype is not None and array.dtype != self.dtype:
            self.refuse(array)
        return array

    def shape(self, value: Any, extents: tuple[int, ...] | None = None) -> tuple[int, ...]:
        if not isinstance(value, tuple | list) or not all(isinstance(item, Integral) for item in value):
            self.refuse(value)
        shape = tuple(map(int, value))
        if self.ty.ndim not in (-1, len(shape)) or extents not in (None, shape):
            self.refuse(value, extents)
        return shape or EmptyShape()

    def fields(self, value: Any) -> Sequence[Any]:
        if not isinstance(value, tuple | list) or len(value) != len(self.ty.fields):
            self.refuse(value)
        return value

    def scalar(self, value: Any) -> Any:
        ty = self.ty
        number = value.item() if isinstance(value, np.ndarray | np.generic) and not value.shape else value
        if ty.kind == "float" and isinstance(number, Real):
            with np.errstate(over="ignore"):
                return float(numpy_dtype(ty.dtype).type(number))
        if ty.kind != "float" and isinstance(number, int):
            low, high = (0, 1) if ty.kind == "bool" else integer_range(ty)
            if low <= number <= high:
                return bool(number) if ty.kind == "bool" else int(number)
        self.refuse(value)

    def text(self, value: Any) -> str:
        return value if isinstance(value, str) else self.refuse(value)

    def function(self, value: Any) -> Closure:
        return as_closure(value) if callable(value) else self.refuse(value)


def conform(value: Any, ty: Any, copy: bool) -> Any:
    """What an operator's library function returned, in the dtypes of its type."""
    if isinstance(ty, ir.TensorType):
        return np.array(value, ty.dtype and numpy_dtype(ty.dtype), order="C", copy=copy or None)
    if isinstance(ty, ir.TupleType):
        return tuple([conform(item, field, copy) for item, field in zip(value, ty.fields, strict=True)])
    return value


def detached(value: Any, arguments: Sequence[Any]) -> Any:
    """A result that shares memory with no constant and no state, and with an argument only by being it."""
    if value.__class__ is not np.ndarray:
        return tuple(map(detached, value, repeat(arguments))) if value.__class__ is tuple else value
    is_own = value.base is None and value.flags.c_contiguous
    return value if is_own or id(value) in map(id, arguments) else value.copy()
