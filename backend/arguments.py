"""Python values as the arguments of a kernel: checked, and copied only where the kernel cannot use them as they are."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend.abi import Argument, NumPyArray, is_number, numpy_dtype
from tvmscript.backend.dlpack import from_dlpack
from tvmscript.errors import RunError, counted
from tvmscript.nodes.arithmetic import integer_range


def number_to_word(value: Any, ty: ir.PrimType) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0]) if ty.kind == "float" else int(value)


def word_to_number(word: int, ty: ir.PrimType) -> Any:
    if ty.kind == "float":
        return struct.unpack("d", struct.pack("q", word))[0]
    return bool(word) if ty.kind == "bool" else word % (1 << 64) if ty.kind == "uint" else word


class Signature:
    """A function's parameters, and which of them it stores to (`written`) or hands to others (`lent`)."""

    def __init__(self, function: ir.PrimFunc) -> None:
        self.params = function.params
        owners: dict[Any, set[Any]] = {param: {param} for param in self.params}
        self.written: set[Any] = set()
        self.lent: set[Any] = set()
        for item in ir.walk(function.body, lambda item: not isinstance(item, ir.BufferRegion)):
            if isinstance(item, ir.BufferStore):
                self.written |= owners.get(item.buffer, set())
            elif isinstance(item, ir.MatchBuffer):
                owners[item.buffer] = owners.get(item.source.buffer, set())
            elif isinstance(item, ir.DeclBuffer):
                owners[item.buffer] = _pointed_into(item.data, owners)
            elif isinstance(item, ir.Bind | ir.Let):
                owners[item.var] = _pointed_into(item.value, owners)
            elif isinstance(item, ir.PrimCall):
                self.lent.update(*[_pointed_into(arg, owners) for arg in item.args])

    def may_write(self, param: Any) -> bool:
        return param in self.written or param in self.lent


def _pointed_into(expr: Any, owners: dict[Any, set[Any]]) -> set[Any]:
    if expr is None or is_number(expr.ty):
        return set()
    return {owner for item in ir.walk(expr) for owner in owners.get(item, ())}


class Frame:
    """The arguments of one call."""

    def __init__(self, name: str, signature: Signature, values: Sequence[Any]) -> None:
        params = signature.params
        if len(values) != len(params):
            names = ", ".join([param.name for param in params])
            raise RunError(f"`{name}` takes {counted(len(params), 'argument')} ({names}), got {len(values)}")
        self.signature = signature
        self.slots = (Argument * len(params))()
        self.given: dict[Any, Any] = {}
        self.used: dict[Any, Any] = {}
        self._strides: list[Any] = []
        for param, value, slot in zip(params, values, self.slots):
            if is_number(param.ty):
                slot.value = _scalar(param, value)
            else:
                self.given[param] = _as_array(param, value)
        overlaps = [pair for pair in combinations(self.given, 2) if self._conflict(*pair)]
        self.overlap = overlaps[0] if overlaps else None
        for param, array in self.given.items():
            self.used[param] = self._usable(param, array)
        for first, second in overlaps:
            self._keep_shared(first, second)
        for param, slot in zip(params, self.slots):
            if param in self.used:
                self._describe(param, self.used[param], slot)

    def _conflict(self, first: Any, second: Any) -> bool:
        a, b = self.given[first], self.given[second]
        if not (self.signature.may_write(first) or self.signature.may_write(second)) or not np.may_share_memory(a, b):
            return False
        try:
            return bool(np.shares_memory(a, b, max_work=10_000))  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def _usable(self, param: Any, array: Any) -> Any:
        if param in self.signature.written and not array.flags.writeable:
            raise RunError(f"argument `{param.name}` is written to, but the array is read-only")
        if self.signature.may_write(param) and array.flags.writeable and _repeats_elements(array):
            raise RunError(f"argument `{param.name}` is written to, but elements of the array share memory")
        lanes = param.element.lanes if isinstance(param, ir.Buffer) else 1
        takes_strides = isinstance(param, ir.Buffer) and param.strides and lanes == 1
        fits = array.flags.c_contiguous or (
            takes_strides and all(s >= 0 and s % array.itemsize == 0 for s in array.strides)
        )
        if (
            fits
            and array.flags.aligned
            and array.dtype.isnative
            and (array.flags.writeable or param not in self.signature.lent)
        ):
            return array
        return np.array(array, array.dtype.newbyteorder("="), order="C")

    def _keep_shared(self, first: Any, second: Any) -> None:
        """A copy would hide the stores to one of two overlapping arrays from the other."""
        if self.used[first] is self.given[first] and self.used[second] is self.given[second]:
            return
        if self.given[first].__array_interface__ != self.given[second].__array_interface__:
            raise RunError(
                f"arguments `{first.name}` and `{second.name}` overlap and are not both contiguous; pass a copy"
            )
        if self.used[first] is self.given[first]:
            first, second = second, first
        self.used[second] = self.used[first]

    def _describe(self, param: Any, array: Any, slot: Argument) -> None:
        fields = NumPyArray.from_address(id(array))
        slot.value, slot.shape, slot.room = fields.data or 0, fields.dimensions, array.nbytes
        if isinstance(param, ir.Buffer) and param.strides:
            size = array.itemsize * param.element.lanes
            self._strides.append((ctypes.c_int64 * array.ndim)(*[stride // size for stride in array.strides]))
            slot.strides = ctypes.addressof(self._strides[-1])
            low, high = np.lib.array_utils.byte_bounds(array)
            slot.room = high - low if array.size else 0

    def write_back(self) -> None:
        """Give the caller's arrays what the kernel stored in their copies."""
        for param, array in self.given.items():
            copy = self.used[param]
            if copy is not array and self.signature.may_write(param):
                if array.flags.writeable:
                    array[...] = copy
                elif copy.astype(array.dtype).tobytes() != array.tobytes():
                    raise RunError(f"argument `{param.name}` is written to, but the array is read-only")


def _repeats_elements(array: Any) -> bool:
    if array.flags.c_contiguous:
        return False
    reach = array.itemsize
    for stride, size in sorted([(abs(stride), size) for stride, size in zip(array.strides, array.shape) if size > 1]):
        if stride < reach:
            return True
        reach += stride * (size - 1)
    return False


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    # NumPy works a name out each time, which takes longer than a small kernel.
    return dtype.name


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name} {value.shape}"
    return repr(value) if isinstance(value, Real | None) else f"a {type(value).__name__}"


def _scalar(param: Any, value: Any) -> int:
    ty = param.ty
    if isinstance(value, np.ndarray | np.generic) and value.shape == ():
        value = value.item()
    if not isinstance(value, Real if ty.kind == "float" else Integral):
        raise RunError(f"argument `{param.name}` must be a number of dtype {ty.dtype}, got {_described(value)}")
    low, high = (-(2**1023), 2**1023) if ty.kind == "float" else integer_range(ty)
    if isinstance(value, Integral) and not (
        low <= int(value) <= high and (ty.kind == "float" or abs(int(value)) < 2**64)
    ):
        raise RunError(f"argument `{param.name}` must fit {ty.dtype}, got {str(value)[:40]}")
    return number_to_word(value, ty)


def is_foreign(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def as_numpy(param: Any, value: Any) -> Any:
    """Another library's array as a NumPy array over the same memory. Anything else stays as it is."""
    try:
        return from_dlpack(value) if is_foreign(value) else value
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise RunError(f"argument `{param.name}` cannot be shared through DLPack: {error}") from error


def _as_array(param: Any, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = np.asarray(value)
        value.flags.writeable = False
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise RunError(f"argument `{param.name}` must be an array of numbers, got {_described(value)}")
    # A view of our own, whose shape no other thread can change while the kernel reads it.
    value = value.view(np.ndarray)
    if isinstance(param, ir.Buffer):
        lanes = (param.element.lanes,) * (param.element.lanes > 1)
        rank = len(param.shape) + len(lanes)
        if (
            _name_of(value.dtype) != param.element.element.dtype
            or value.ndim != rank
            or value.shape[len(param.shape) :] != lanes
        ):
            sizes = [getattr(size, "name", None) or getattr(size, "value", "?") for size in param.shape]
            shape = ", ".join([str(size) if isinstance(size, int | str) else "?" for size in (*sizes, *lanes)])
            wanted = f"{param.element.element.dtype} ({shape}{',' * (rank == 1)})"
            raise RunError(f"argument `{param.name}` must be {wanted}, got {_described(value)}")
    return value


def array_at(slot: Argument, element: ir.PrimType, rank: int) -> Any:
    """The NumPy view of a buffer that a kernel passes out. It is valid only during that call."""
    dtype, lanes = numpy_dtype(element), (element.lanes,) * (element.lanes > 1)
    shape, strides = [list((ctypes.c_int64 * rank).from_address(numbers)) for numbers in (slot.shape, slot.strides)]
    strides = [stride * dtype.itemsize * element.lanes for stride in strides] + [dtype.itemsize] * len(lanes)
    memory = (ctypes.c_byte * slot.room).from_address(slot.value)
    return np.ndarray((*shape, *lanes), dtype, memory, 0, strides)
