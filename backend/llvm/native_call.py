"""Calling a kernel with no Python in between: a builtin function that reads NumPy's arrays itself.

One routine serves all kernels, from a table for each. It takes only what is plainly right (contiguous arrays that do
not overlap, and Python's own numbers) and hands every other call to Python, which copies or explains.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend import abi
from tvmscript.backend.abi import NumPyArray, is_number
from tvmscript.backend.arguments import Signature
from tvmscript.backend.llvm import target
from tvmscript.nodes.arithmetic import integer_range

_METH_FASTCALL = 0x80
_MAX_ARGUMENTS = 256

# The table is the kernel, the number of parameters, the fallback, the function that raises, and whether the kernel is
# too brief to release the interpreter for; then for each parameter its Python type and four words.
# An array's are dtype, rank, flags and item size; an integer's are its bounds.
_SOURCE = f"""
%Parameter = type {{ptr, i64, i64, i64, i64}}
%Table = type {{ptr, i64, ptr, ptr, i64, [0 x %Parameter]}}
%Argument = type {{i64, ptr, i64, i64}}
@PyLong_Type = external global i8
@PyFloat_Type = external global i8
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyBytes_AsString(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_IncRef(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
@format = private constant [2 x i8] c"L\\00"

define ptr @call_kernel(ptr %self, ptr %objects, i64 %count) {{
start:
  %frame = alloca [{_MAX_ARGUMENTS} x %Argument]
  %context = alloca [{abi.CONTEXT_WORDS} x i64]
  %overflow = alloca i32
  %bytes = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %table = call ptr @PyBytes_AsString(ptr %bytes)
  %head = load {{ptr, i64, ptr, ptr}}, ptr %table
  %expected = extractvalue {{ptr, i64, ptr, ptr}} %head, 1
  %counted = icmp eq i64 %count, %expected
  br i1 %counted, label %next, label %fallback
next:
  %i = phi i64 [0, %start], [%following, %taken]
  %all = icmp eq i64 %i, %count
  br i1 %all, label %run, label %take
take:
  %row.at = getelementptr %Table, ptr %table, i64 0, i32 5, i64 %i
  %row = load %Parameter, ptr %row.at
  %wanted = extractvalue %Parameter %row, 0
  %first = extractvalue %Parameter %row, 1
  %second = extractvalue %Parameter %row, 2
  %slot = getelementptr %Argument, ptr %frame, i64 %i
  store %Argument zeroinitializer, ptr %slot
  %object.at = getelementptr ptr, ptr %objects, i64 %i
  %object = load ptr, ptr %object.at
  %type.at = getelementptr i8, ptr %object, i64 {NumPyArray.type.offset}
  %type = load ptr, ptr %type.at
  %typed = icmp eq ptr %type, %wanted
  br i1 %typed, label %maybe.integer, label %fallback
maybe.integer:
  %is.integer = icmp eq ptr %type, @PyLong_Type
  br i1 %is.integer, label %integer, label %maybe.float
integer:
  %whole = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow)
  store i64 %whole, ptr %slot
  %sign = load i32, ptr %overflow
  %huge = icmp ne i32 %sign, 0
  %low = icmp slt i64 %whole, %first
  %high = icmp sgt i64 %whole, %second
  %outside = or i1 %low, %high
  %unfit = or i1 %outside, %huge
  br i1 %unfit, label %fallback, label %taken
maybe.float:
  %is.float = icmp eq ptr %type, @PyFloat_Type
  br i1 %is.float, label %float, label %array
float:
  %real = call double @PyFloat_AsDouble(ptr %object)
  store double %real, ptr %slot
  br label %taken
array:
  %dtype.at = getelementptr i8, ptr %object, i64 {NumPyArray.descr.offset}
  %dtype = load i64, ptr %dtype.at
  %rank.at = getelementptr i8, ptr %object, i64 {NumPyArray.nd.offset}
  %rank.short = load i32, ptr %rank.at
  %rank = zext i32 %rank.short to i64
  %flags.at = getelementptr i8, ptr %object, i64 {NumPyArray.flags.offset}
  %flags.short = load i32, ptr %flags.at
  %flags = zext i32 %flags.short to i64
  %needed = extractvalue %Parameter %row, 3
  %present = and i64 %flags, %needed
  %dtype.right = icmp eq i64 %dtype, %first
  %rank.right = icmp eq i64 %rank, %second
  %flags.right = icmp eq i64 %present, %needed
  %both = and i1 %dtype.right, %rank.right
  %right = and i1 %both, %flags.right
  %data.at = getelementptr i8, ptr %object, i64 {NumPyArray.data.offset}
  %data = load i64, ptr %data.at
  %shape.at = getelementptr i8, ptr %object, i64 {NumPyArray.dimensions.offset}
  %shape = load ptr, ptr %shape.at
  %item = extractvalue %Parameter %row, 4
  br i1 %right, label %measure, label %fallback
measure:
  %axis = phi i64 [0, %array], [%axis.next, %multiply]
  %size = phi i64 [%item, %array], [%size.next, %multiply]
  %measured = icmp eq i64 %axis, %rank
  br i1 %measured, label %describe, label %multiply
multiply:
  %extent.at = getelementptr i64, ptr %shape, i64 %axis
  %extent = load i64, ptr %extent.at
  %size.next = mul i64 %size, %extent
  %axis.next = add i64 %axis, 1
  br label %measure
describe:
  ; The word for strides, which no kernel called this way reads, holds whether the array is written.
  %written = and i64 %needed, {abi.NPY_WRITEABLE}
  %with.data = insertvalue %Argument poison, i64 %data, 0
  %with.shape = insertvalue %Argument %with.data, ptr %shape, 1
  %with.use = insertvalue %Argument %with.shape, i64 %written, 2
  %argument = insertvalue %Argument %with.use, i64 %size, 3
  store %Argument %argument, ptr %slot
  %end = add i64 %data, %size
  br label %earlier
earlier:
  %j = phi i64 [0, %describe], [%j.next, %compare]
  %apart = icmp eq i64 %j, %i
  br i1 %apart, label %taken, label %compare
compare:
  %other.at = getelementptr %Argument, ptr %frame, i64 %j
  %other = load %Argument, ptr %other.at
  %other.data = extractvalue %Argument %other, 0
  %other.written = extractvalue %Argument %other, 2
  %other.size = extractvalue %Argument %other, 3
  %other.end = add i64 %other.data, %other.size
  %starts.before = icmp ult i64 %other.data, %end
  %ends.after = icmp ugt i64 %other.end, %data
  %overlap = and i1 %starts.before, %ends.after
  %writes = or i64 %written, %other.written
  %any.writes = icmp ne i64 %writes, 0
  %conflict = and i1 %overlap, %any.writes
  %j.next = add i64 %j, 1
  br i1 %conflict, label %fallback, label %earlier
taken:
  %following = add i64 %i, 1
  br label %next
run:
  store [{abi.Context.values.offset // 8} x i64] zeroinitializer, ptr %context
  %kernel = extractvalue {{ptr, i64, ptr, ptr}} %head, 0
  %brief.at = getelementptr %Table, ptr %table, i64 0, i32 4
  %brief = load i64, ptr %brief.at
  %is.long = icmp eq i64 %brief, 0
  br i1 %is.long, label %long, label %short
short:
  %short.status = call i32 %kernel(ptr %context, ptr %frame)
  br label %ran
long:
  %thread = call ptr @PyEval_SaveThread()
  %long.status = call i32 %kernel(ptr %context, ptr %frame)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %ran
ran:
  %status = phi i32 [%short.status, %short], [%long.status, %long]
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %done, label %failed
done:
  %none = call ptr @PyTuple_GetItem(ptr %self, i64 1)
  call void @Py_IncRef(ptr %none)
  ret ptr %none
failed:
  %raiser = extractvalue {{ptr, i64, ptr, ptr}} %head, 3
  %raised = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %raiser, ptr @format, ptr %context)
  ret ptr %raised
fallback:
  %python = extractvalue {{ptr, i64, ptr, ptr}} %head, 2
  %result = call ptr @PyObject_Vectorcall(ptr %python, ptr %objects, i64 %count, ptr null)
  ret ptr %result
}}
"""


class _MethodDef(ctypes.Structure):
    """Mirrors PyMethodDef in Python's methodobject.h."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("method", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@cache
def _method() -> _MethodDef:
    code = target.load(_SOURCE, target.Effort(), ["call_kernel"])
    method = _MethodDef(b"kernel", code["call_kernel"], _METH_FASTCALL, None)
    # Builtins point at both without owning them, and may outlive this module.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((code, method)))
    return method


def native_caller(
    signature: Signature, kernel: int, is_brief: bool, fallback: Callable[..., Any], raise_from: Callable[[int], None]
) -> Callable[..., Any]:
    """A builtin that calls the kernel at an address. If that fails, `raise_from` gets the address of its context."""
    table = [kernel, len(signature.params), id(fallback), id(raise_from), is_brief]
    param: Any
    for param in signature.params:
        if isinstance(param, ir.Buffer) and not param.strides and param.element.is_scalar:
            if param.dtype not in np.sctypeDict:
                return fallback
            dtype = abi.numpy_dtype(param.element)
            flags = abi.NPY_C_CONTIGUOUS | abi.NPY_ALIGNED | abi.NPY_WRITEABLE * signature.may_write(param)
            table += [id(np.ndarray), id(dtype), len(param.shape), flags, dtype.itemsize]
        elif not is_number(param.ty):
            return fallback
        elif param.ty.kind == "float":
            table += [id(float), 0, 0, 0, 0]
        else:
            low, high = integer_range(param.ty)
            table += [id(int), max(low, -(1 << 63)), min(high, (1 << 63) - 1), 0, 0]
    if len(signature.params) > _MAX_ARGUMENTS:
        return fallback
    state = (struct.pack(f"{len(table)}q", *table), None, fallback, raise_from)
    return _new_builtin(ctypes.addressof(_method()), state, None)  # type: ignore[no-any-return]
