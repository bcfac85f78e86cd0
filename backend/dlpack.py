"""DLPack arrays as NumPy's, without a copy, including the floats that NumPy cannot import itself."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from tvmscript.backend.abi import DL_TYPE_CODES, DLTensor
from tvmscript.nodes.tensors import numpy_dtype

# Where the DLTensor lies in DLManagedTensor and in DLManagedTensorVersioned (dlpack/dlpack.h), by the capsule's name.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_NARROW_FLOATS = {code: name for name, code in DL_TYPE_CODES.items() if name.startswith(("bfloat", "float8"))}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Relabeled:
    """Exports narrow floats as unsigned integers of the same width."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._tensor: DLTensor | None = None
        self._label = 0

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._capsule = self._value.__dlpack__(**options)
        name = _capsule_name(capsule)
        tensor = DLTensor.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])
        if tensor.dtype & 0xFF in _NARROW_FLOATS:
            self._tensor, self._label = tensor, tensor.dtype
            tensor.dtype = tensor.dtype & ~0xFF | DL_TYPE_CODES["uint"]
        return capsule

    def imported(self) -> Any:
        try:
            array = np.from_dlpack(self)
        finally:
            # The description may be the exporter's own, and it lives as long as the capsule or the array does.
            if self._tensor is not None:
                self._tensor.dtype = self._label
        return array if self._tensor is None else array.view(numpy_dtype(_NARROW_FLOATS[self._label & 0xFF]))


def from_dlpack(value: Any) -> Any:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):
        return _Relabeled(value).imported()
