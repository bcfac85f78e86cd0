"""The stated limits of the front end, and the interpreter settings under which work within them is done."""

import gc
import sys
from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager

MAX_SOURCE_CHARACTERS = 256_000_000
MAX_NESTING = 2_000
MAX_EXPRESSION_DEPTH = 50_000
MAX_DIMENSIONS = 1_000
MAX_EVALUATION_STEPS = 1_000_000
MAX_INTEGER_BITS = 4_096
MAX_SEQUENCE_LENGTH = 1_000_000

# Python-to-Python calls take no C stack, so only this counter stands between us and deep IR.
_RECURSION_LIMIT = 8 * MAX_EXPRESSION_DEPTH


class _DeepWork:
    """A context that lifts the recursion limit and pauses the cycle collector; threads may share it.

    IR has no cycles, and collecting while it is built would take longer than building it.
    """

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._users = 0
        self._saved = (0, False)

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._saved = (sys.getrecursionlimit(), gc.isenabled())
                sys.setrecursionlimit(max(self._saved[0], _RECURSION_LIMIT))
                gc.disable()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                limit, collecting = self._saved
                sys.setrecursionlimit(limit)
                if collecting:
                    gc.enable()


deep_work = _DeepWork()


@contextmanager
def bulk_work() -> Iterator[None]:
    """Pauses the cycle collector alone, around code that relies on the recursion limit."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
