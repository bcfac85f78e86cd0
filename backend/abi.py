"""The layouts that compiled code shares with its callers: our own, DLPack's and TVM's."""

from __future__ import annotations

import ctypes
import enum
import sys
from functools import cache
from typing import Any, TypeGuard

import numpy as np

from tvmscript import nodes as ir

MAX_FAILURE_VALUES = 32


class Context(ctypes.Structure):
    """The first argument of a kernel, `int kernel(Context*, Argument*)`. A kernel that fails returns 1."""

    _fields_ = (
        ("site", ctypes.c_int64),  # which check failed, from 1 up
        ("depth", ctypes.c_int64),
        ("result", ctypes.c_int64),  # an integer, or the bits of a double
        ("call_packed", ctypes.c_void_p),
        ("values", ctypes.c_int64 * MAX_FAILURE_VALUES),  # what the failed check's message shows
    )


class Argument(ctypes.Structure):
    """One argument of a kernel. The caller has checked its dtype and rank; the kernel checks the rest."""

    _fields_ = (
        ("value", ctypes.c_int64),  # an address, an integer, or the bits of a double
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),  # in elements; read only for a buffer that declares strides
        ("room", ctypes.c_int64),  # the bytes that may be used from the address on
    )


ARGUMENT_WORDS = ctypes.sizeof(Argument) // 8
CONTEXT_WORDS = ctypes.sizeof(Context) // 8
KernelEntry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)
PackedCallback = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
"""Takes the number of a call site, its arguments and the address for its result."""


class DLTensor(ctypes.Structure):
    """Mirrors dlpack/dlpack.h, with DLDevice and DLDataType written out."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),  # 8 bits of code, 8 of width, 16 of lanes
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


DL_CPU = 1
DL_TYPE_CODES = {
    **{"int": 0, "uint": 1, "float": 2, "bfloat16": 4, "bool": 6, "float8_e3m4": 7, "float8_e4m3": 8},
    **{"float8_e4m3b11fnuz": 9, "float8_e4m3fn": 10, "float8_e4m3fnuz": 11, "float8_e5m2": 12},
    **{"float8_e5m2fnuz": 13, "float8_e8m0fnu": 14},
}
"""Mirrors DLDataTypeCode in dlpack/dlpack.h, for the types that take whole bytes."""


class FFIAny(ctypes.Structure):
    """Mirrors TVMFFIAny in tvm/ffi/c_api.h."""

    _fields_ = (("type_index", ctypes.c_int32), ("zero_padding", ctypes.c_uint32), ("value", ctypes.c_int64))


class FFITensor(ctypes.Structure):
    """Mirrors TVMFFIObject in tvm/ffi/c_api.h, and the DLTensor that follows it in a tensor object."""

    _fields_ = (
        ("combined_ref_count", ctypes.c_uint64),
        ("type_index", ctypes.c_int32),
        ("deleter", ctypes.c_void_p),
        ("tensor", DLTensor),
    )


class FFIType(enum.IntEnum):
    """Mirrors TVMFFITypeIndex in tvm/ffi/c_api.h."""

    NONE = 0
    INT = 1
    BOOL = 2
    FLOAT = 3
    DLTENSOR_POINTER = 7
    TENSOR = 70


FFI_SYMBOL_PREFIX = "__tvm_ffi_"
FFI_LIBRARY = "libtvm_ffi.dylib" if sys.platform == "darwin" else "libtvm_ffi.so"


class ParallelEnvironment(ctypes.Structure):
    """Mirrors TVMParallelGroupEnv in tvm/runtime/c_backend_api.h."""

    _fields_ = (("sync_handle", ctypes.c_void_p), ("num_task", ctypes.c_int32))


class NumPyArray(ctypes.Structure):
    """Mirrors PyArrayObject_fields in numpy/ndarraytypes.h."""

    _fields_ = (
        ("header", ctypes.c_byte * (object.__basicsize__ - 8)),
        ("type", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("nd", ctypes.c_int),
        ("dimensions", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("descr", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


NPY_C_CONTIGUOUS, NPY_ALIGNED, NPY_WRITEABLE = 0x1, 0x100, 0x400


def item_bytes(ty: ir.PrimType) -> int:
    """The bytes that one lane takes in memory. As in NumPy, nothing takes less than one."""
    return 1 << ((ty.bits - 1) // 8).bit_length()


@cache
def numpy_dtype(ty: ir.PrimType) -> np.dtype[Any]:
    name = ty.element.dtype
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401  (adds its dtypes to NumPy's)
    return np.dtype(name)


def is_number(ty: Any) -> TypeGuard[ir.PrimType]:
    return isinstance(ty, ir.PrimType) and ty.kind not in ("void", "handle")
