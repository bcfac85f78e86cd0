"""The packed functions that TVM's lowering passes call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend.relax.values import Expected, as_closure, describe
from tvmscript.errors import RunError
from tvmscript.ops.runtime.memory import compact, machine_storage, tensor_in

Packed = Callable[..., Any]
# MatchShapeCode and MakeShapeCode in tvm/runtime/vm/builtin.h.
_EQUALS_CONSTANT, _STORE, _IGNORE, _EQUALS_STORED = range(4)
_LOAD = 1


def _match_value(value: int, heap: Any, code: int, operand: int, context: str | None) -> None:
    if code == _STORE:
        heap[operand] = value
    elif code != _IGNORE and value != (wanted := operand if code == _EQUALS_CONSTANT else heap[operand]):
        raise RunError(f"{context or 'an extent'}: expected {wanted}, got {value}")


def _match_shape(value: Any, heap: Any, ndim: int, *rest: Any) -> None:
    *codes, context = rest
    shape = Expected(context or "the shape", ir.ShapeType(None, ndim)).shape(getattr(value, "shape", value))
    for extent, code, operand in zip(shape, codes[::2], codes[1::2]):
        _match_value(extent, heap, code, operand, context)


def _make_value(heap: Any, code: int, operand: int) -> int:
    return int(heap[operand]) if code == _LOAD else operand


def _make_shape(heap: Any, ndim: int, *codes: int) -> tuple[int, ...]:
    return tuple([_make_value(heap, code, operand) for code, operand in zip(codes[::2], codes[1::2])])


def _check(method: str, make_type: Callable[..., ir.Type]) -> Packed:
    """A builtin that takes a value, what describes its type, and words for its error."""

    def check(value: Any, *description: Any) -> None:
        getattr(Expected(description[-1] or "the value", make_type(*description[:-1])), method)(value)

    return check


def _sample(probabilities: Any, uniform: Any) -> Any:
    """For each row, the first index at which the running sum passes the row's uniform sample."""
    below = np.cumsum(probabilities, axis=-1) <= uniform.reshape(-1, 1)
    return np.minimum(below.sum(axis=-1, keepdims=True), probabilities.shape[-1] - 1)


class KVCache:
    """Rows that grow along the first axis, in memory that doubles when it is full."""

    def __init__(self, initial: Any, reserved: tuple[int, ...], count: int) -> None:
        self._rows = np.zeros(reserved, initial.dtype)
        self._count = 0
        self.append(initial)
        if count >= 0:
            self._count = min(count, len(self._rows))

    def append(self, rows: Any) -> KVCache:
        if (rows.shape[1:], rows.dtype) != (self._rows.shape[1:], self._rows.dtype):
            held = f"{self._rows.dtype} {self._rows.shape[1:]}"
            raise RunError(f"the cache holds rows of {held}, got {rows.dtype} {rows.shape[1:]}")
        end = self._count + len(rows)
        if end > len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros((end, *rows.shape[1:]), rows.dtype)])
        self._rows[self._count : end], self._count = rows, end
        return self

    def update(self, rows: Any) -> KVCache:
        self._count = 0
        return self.append(rows)

    def view(self, shape: tuple[int, ...] | None = None) -> Any:
        rows = self._rows[: self._count]
        if shape not in (None, rows.shape):
            raise RunError(f"the cache holds {rows.shape}, not {shape}")
        return rows


def _as_cache(value: Any) -> KVCache:
    if not isinstance(value, KVCache):
        raise RunError(f"expected what vm.builtin.attention_kv_cache_create returns, got {describe(value)}")
    return value


_MACHINE_BUILTINS: dict[str, Any] = {
    "alloc_shape_heap": lambda size: np.zeros(size, "int64"),
    "alloc_storage": partial(machine_storage.library, np),  # type: ignore[arg-type, misc]
    "alloc_tensor": lambda storage, offset, shape, dtype, device=0: tensor_in(np, storage, offset, shape, dtype),
    "attention_kv_cache_append": lambda cache, rows: _as_cache(cache).append(rows),
    "attention_kv_cache_create": KVCache,
    "attention_kv_cache_update": lambda cache, rows: _as_cache(cache).update(rows),
    "attention_kv_cache_view": lambda cache, shape=None: _as_cache(cache).view(shape),
    "call_tir_dyn": lambda kernel, *args: kernel(*args[:-1], *args[-1]),
    "check_func_info": _check("function", ir.FuncType),
    "check_prim_value_info": _check("scalar", ir.prim_type),
    "check_shape_info": _check("shape", lambda ndim: ir.ShapeType(None, ndim)),
    "check_tensor_info": _check("tensor", lambda ndim, dtype=None: ir.TensorType(None, dtype, ndim)),
    "check_tuple_info": _check("fields", lambda count: ir.TupleType((ir.ANY,) * count)),
    # It copies a register of TVM's machine, not a tensor's elements.
    "copy": lambda value: value,
    "ensure_zero_offset": lambda tensor: tensor,
    "make_closure": as_closure,
    "make_prim_value": _make_value,
    "make_shape": _make_shape,
    "make_tuple": lambda *fields: fields,
    "match_prim_value": _match_value,
    "match_shape": _match_shape,
    "multinomial_from_uniform": _sample,
    "null_value": lambda: None,
    "read_if_cond": bool,
    "reshape": lambda tensor, shape: compact(tensor).reshape(shape),
    "shape_of": lambda tensor: tensor.shape,
    "tensor_to_shape": lambda tensor: tuple(tensor.tolist()),
    "to_device": lambda tensor, *device: tensor,
    "tuple_getitem": lambda fields, index: fields[index],
    "tuple_reset_item": lambda fields, index: None,
}
BUILTINS: dict[str, Packed] = {
    **{f"vm.builtin.{name}": function for name, function in _MACHINE_BUILTINS.items()},
    "relax.run.shape_to_tensor": lambda shape: np.array(shape, "int64"),
}
