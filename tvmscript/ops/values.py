"""Python values from a script as IR: attribute values, Relax expressions, shapes and dtypes."""

from __future__ import annotations

import struct
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import as_scalar, cast, describe
from tvmscript.nodes.indexing import Slices, as_part
from tvmscript.ops.shapes import checked_rank

_STRUCT_CODES = {
    **{"int8": "b", "int16": "h", "int32": "i", "int64": "q", "uint8": "B", "uint16": "H", "uint32": "I"},
    **{"uint64": "Q", "float16": "e", "float32": "f", "float64": "d", "bool": "?"},
}


def expected(what: str, value: object) -> Mistake:
    return Mistake(f"expected {what}, got {describe(value)}", culprit=value)


def as_text(value: Any) -> str:
    if isinstance(value, ir.StringImm):
        return value.value
    if not isinstance(value, str):
        raise expected("a string", value)
    return value


def as_int(value: Any) -> int:
    if isinstance(value, ir.IntImm):
        return value.value
    if not hasattr(value, "__index__"):
        raise expected("an integer", value)
    return int(value)


def as_float(value: Any) -> float:
    if isinstance(value, ir.IntImm | ir.FloatImm):
        return float(value.value)
    if not isinstance(value, int | float) and value not in ("inf", "-inf", "nan"):
        raise expected("a number", value)
    return float(value)


def as_flag(value: Any) -> bool:
    return value is not None and bool(as_int(value))


def as_sequence(value: Any) -> tuple[Any, ...]:
    """A list's items; anything else is a list of one."""
    if isinstance(value, tuple | list | range):
        return tuple(value)
    if isinstance(value, ir.ShapeExpr):
        return value.values
    return value.fields if isinstance(value, ir.Tuple) else (value,)


def as_prim_type(value: Any) -> ir.PrimType:
    """A dtype written as a string or like `T.int32`."""
    value = getattr(value, "denoted_type", value)
    if isinstance(value, ir.PrimType):
        return value
    if isinstance(value, ir.DataTypeImm | ir.StringImm):
        value = value.value
    if not isinstance(value, str):
        raise expected('a dtype such as "float32"', value)
    return ir.prim_type({"float": "float32", "int": "int32", "uint": "uint32", "": "void"}.get(value, value))


def as_type(value: Any) -> ir.Type:
    """A type written like `R.Tensor((4,))`, or by its bare name like `R.Tensor`."""
    value = getattr(value, "denoted_type", value)
    if isinstance(value, ir.Type):
        return value
    if value is None:
        return ir.UNIT
    if isinstance(value, ir.Var) and not value.name:
        return value.ty  # type: ignore[no-any-return]
    raise expected("a type", value)


def as_attribute(value: Any, integer: ir.PrimType | None = None) -> Any:
    """A value in a dict of attributes: plain data stays plain, and lists become tuples.

    `integer` is the type of the language's bare integers. A literal that prints bare there becomes plain data.
    """
    if value.__class__ is ir.IntImm and (value.ty is integer or (value.ty, integer) == (ir.BOOL, ir.INT64)):
        return bool(value.value) if value.ty is ir.BOOL else value.value
    if value.__class__ is ir.StringImm and integer is ir.INT32:
        return value.value
    if value.__class__ is ir.TupleType and not value.fields and integer is ir.INT32:
        return None
    if value.__class__ is ir.Var and not value.name and value.ty.__class__ is ir.PointerType:
        # The type of a pointer is written like the declaration of one.
        return value.ty
    if value.__class__ is ir.Tuple and value.fields and integer:
        value = value.fields
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, ir.VDevice) and value.label:
        if not value.target:
            raise Mistake(f"the module declares no virtual device {value.label!r}", "list it in I.module_global_infos")
        # Outside a type, a device is written in full.
        return value.replace(label="")
    if isinstance(value, ir.Node) and not isinstance(value, ir.PrimFunc | ir.Function | ir.IRModule | ir.Stmt):
        return value
    if isinstance(value, tuple | list | range):
        return tuple([as_attribute(item, integer) for item in value])
    if isinstance(value, dict):
        return {as_text(key): as_attribute(item, integer) for key, item in value.items()}
    if isinstance(value, Slices):
        return as_part(value)
    if hasattr(value, "denoted_type"):
        return as_attribute(value.denoted_type, integer)
    if type(value).__module__ == "numpy":
        return value.item() if value.shape == () else tensor_constant(value)
    raise expected("a value that an attribute can hold", value)


def as_attributes(value: Any, integer: ir.PrimType | None = None) -> dict[str, Any] | None:
    """A dict of attributes, or None for none."""
    if value is not None and not isinstance(value, dict):
        raise expected("a dict", value)
    return as_attribute(value, integer) or None


def as_size(value: Any) -> ir.Expr:
    """An extent of a Relax shape, which is int64."""
    size = as_scalar(value, ir.INT64)
    if not size.ty.is_integer or not size.ty.is_scalar:
        raise expected("an integer extent", value)
    return cast(size, ir.INT64)


def as_shape(value: Any) -> ir.Expr:
    if isinstance(value, ir.Expr) and not isinstance(value, ir.Tuple) and type(value.ty) is not ir.PrimType:
        return value
    sizes = as_sequence(value)
    checked_rank(len(sizes))
    return ir.ShapeExpr(tuple([as_size(size) for size in sizes]))


def as_value(value: Any) -> ir.Expr:
    """A Relax expression: a number is a scalar, a string a string, and a tuple a tuple."""
    if isinstance(value, ir.Expr):
        return value
    if isinstance(value, tuple | list):
        return ir.Tuple(tuple([as_value(item) for item in value]))
    if isinstance(value, str):
        return ir.StringImm(value)
    if isinstance(value, float):
        return ir.FloatImm(value, ir.prim_type("float64"))
    if isinstance(value, int):
        return as_scalar(value, ir.INT64)
    raise expected("a Relax value", value)


def tensor_constant(value: Any, dtype: str | None = None) -> ir.Constant:
    """`R.const`: a number, nested lists of them, or an array. Python's numbers default to 32 bits."""
    if isinstance(value, ir.IntImm | ir.FloatImm):
        value, dtype = value.value, dtype or value.dtype
    if isinstance(value, str):
        value = as_float(value)
    if isinstance(value, int | float):
        dtype = dtype or ("bool" if isinstance(value, bool) else "int32" if isinstance(value, int) else "float32")
        # The common case, done without loading NumPy.
        if dtype in _STRUCT_CODES and abs(value) < 128 and (value >= 0 or dtype[0] != "u"):
            number = int(value) if "int" in dtype else value
            return ir.Constant((), dtype, struct.pack("<" + _STRUCT_CODES[dtype], number))
    import numpy as np

    from tvmscript.nodes.tensors import from_array, numpy_dtype

    if isinstance(value, ir.Node | dict):
        raise expected("numbers", value)
    with np.errstate(all="ignore"):
        array = np.asarray(value, numpy_dtype(dtype) if dtype else None)
    if dtype is None and not isinstance(value, np.ndarray):
        array = array.astype({"int64": "int32", "float64": "float32"}.get(array.dtype.name, array.dtype))
    return from_array(array)


def elements_of(constant: ir.Constant) -> tuple[Any, ...]:
    """A constant's elements as Python numbers, in row-major order."""
    if code := _STRUCT_CODES.get(constant.element):
        return struct.unpack(f"<{len(constant.data) // struct.calcsize(code)}{code}", constant.data)
    from tvmscript.nodes.tensors import to_array

    return tuple(to_array(constant).astype("float64").ravel().tolist())
