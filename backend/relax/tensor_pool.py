"""Reusing large tensors. Fresh pages from the system cost more than an elementwise kernel that fills them."""

from __future__ import annotations

from sys import getrefcount
from threading import Lock
from typing import Any

import numpy as np

LARGE_BYTES = 2**20
MAX_KEPT_BYTES = 2**30
MAX_KEPT_TENSORS = 32


class TensorPool:
    """The tensors handed out last. One is reused only when nothing else refers to it, as every view and export does."""

    def __init__(self) -> None:
        self._kept: list[Any] = []
        self._lock = Lock()

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        with self._lock:
            kept = self._kept
            # Python's versions count a call's own references differently, so an unshared object is the yardstick.
            unshared = [object()]
            for position in reversed(range(len(kept))):
                is_free = getrefcount(kept[position]) == getrefcount(unshared[0])
                if is_free and _fits(kept[position], shape, dtype):
                    kept.append(kept.pop(position))
                    return kept[-1]
            tensor = np.empty(shape, dtype)
            kept.append(tensor)
            while len(kept) > MAX_KEPT_TENSORS or sum([item.nbytes for item in kept]) > MAX_KEPT_BYTES:
                del kept[0]
            return tensor


def _fits(tensor: Any, shape: tuple[int, ...], dtype: Any) -> bool:
    return bool(tensor.shape == shape and tensor.dtype == dtype and tensor.flags.carray)
