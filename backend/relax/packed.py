"""Packed functions by name: those that users register, and our own."""

from __future__ import annotations

from functools import partial
from typing import Any

from tvmscript.backend.relax.dispatch import MATMUL, blas_matmul
from tvmscript.backend.relax.vm_builtins import (
    BUILTINS,
    Packed,
)

OWN_FUNCTIONS: dict[str, Packed] = {MATMUL: blas_matmul}
_REGISTERED: dict[str, Packed] = {}


def register_packed(name: str, function: Packed | None = None) -> Any:
    """Let scripts call `function` by `name`, in place of any that had the name. Without it, this is a decorator."""
    if not isinstance(name, str):
        raise TypeError('give the name first, as in @register_packed("my.function")')
    if function is None:
        return partial(register_packed, name)
    if not callable(function):
        raise TypeError(f"a packed function must be callable, not {type(function).__name__}")
    _REGISTERED[name] = function
    return function


def find_packed(name: str) -> Packed | None:
    return _REGISTERED.get(name) or BUILTINS.get(name)
