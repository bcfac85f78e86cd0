"""The namespace `R`: types, values, and the operators of the operator table."""

from __future__ import annotations

from functools import cache
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.attributes import read_attributes
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.grammar.reader import Decoration
from tvmscript.grammar.relax.reader import DATAFLOW, RELAX_FUNCTION, Cast, RelaxReader
from tvmscript.grammar.tir.expressions import index_map as as_index_map
from tvmscript.grammar.values import Builtin, Namespace
from tvmscript.nodes.arithmetic import as_scalar, cast
from tvmscript.nodes.indexing import range_between
from tvmscript.ops import all_operators, find_operator
from tvmscript.ops.devices import DEVICE_TYPES, as_mesh, as_placement, as_vdevice, device
from tvmscript.ops.parameters import as_callee, as_dtype, as_ints
from tvmscript.ops.runtime.calls import declared_result
from tvmscript.ops.shapes import checked_rank
from tvmscript.ops.values import (
    as_attributes,
    as_int,
    as_prim_type,
    as_sequence,
    as_shape,
    as_size,
    as_text,
    as_type,
    as_value,
    expected,
    tensor_constant,
)

_STATEMENT: dict[str, Any] = {"pure": False, "language": RELAX_FUNCTION}
_GROUPS = ("nn", "image", "vision", "grad", "ccl", "dist", "memory", "vm", "builtin", "inspect")


@cache
def _operator(name: str) -> Builtin | None:
    operator = find_operator(name)
    if operator is None:
        return None
    return Builtin(f"R.{name}", lambda reader, *args, **keywords: reader.call_operator(operator, args, keywords))


def _operators_under(prefix: str) -> dict[str, Any]:
    return {
        "find": lambda name: _operator(prefix + name),
        "more": lambda: [name.removeprefix(prefix) for name in all_operators() if name.startswith(prefix)],
    }


R = Namespace("R", **_operators_under(""))
for _group in _GROUPS:
    R.part(_group, **_operators_under(f"{_group}."))


@R.define(marks_script=True)
def function(reader: Evaluator, pure: bool = True, private: bool = False, check_well_formed: bool = True) -> Decoration:
    """Marks a function as a Relax graph."""
    return Decoration("function", check=check_well_formed, private=private, pure=bool(pure))


@R.define(marks_script=True)
def macro(reader: Evaluator, hygienic: bool = True) -> Decoration:
    """Marks a function whose bindings are put in wherever it is called."""
    return Decoration("macro", hygienic=hygienic)


def _sizes(reader: Evaluator, shape: Any) -> tuple[ir.Expr, ...]:
    return tuple(
        [as_size(reader.quoted(size, ir.INT64) if isinstance(size, str) else size) for size in as_sequence(shape)]
    )


def _with_rank(ty: Any, ndim: Any) -> Any:
    if as_int(ndim) not in (-1, ty.ndim) or ty.ndim < -1:
        raise Mistake(f"ndim={ndim} does not fit the shape")
    checked_rank(ty.ndim)
    return ty


@R.define(denoted_type=ir.TensorType())
def Tensor(
    reader: Evaluator, shape: Any = None, dtype: Any = None, vdevice: Any = None, ndim: int = -1
) -> ir.TensorType:
    """The type of a tensor."""
    if isinstance(shape, str) and dtype is None:
        shape, dtype = None, shape
    if isinstance(shape, ir.Var) and isinstance(shape.ty, ir.ShapeType):
        ndim = max(shape.ty.ndim, ndim)
    elif isinstance(shape, tuple | list | ir.ShapeExpr):
        shape = _sizes(reader, shape)
    elif shape is not None:
        raise expected("a shape such as (4, 8)", shape)
    ty = ir.TensorType(
        shape, as_dtype(dtype) if dtype else None, as_int(ndim), as_vdevice(vdevice) if vdevice else None
    )
    return _with_rank(ty, ndim)  # type: ignore[no-any-return]


@R.define()
def DTensor(
    reader: Evaluator,
    shape: Any = None,
    dtype: Any = None,
    device_mesh: Any = None,
    placement: Any = "",
    *,
    ndim: int = -1,
) -> ir.Type:
    """The type of a tensor that is spread over a mesh of devices."""
    return ir.DTensorType(Tensor(reader, shape, dtype, None, ndim), as_mesh(device_mesh), as_placement(placement))


R.part("dist").define("DTensor")(DTensor)


@R.define(denoted_type=ir.ShapeType())
def Shape(reader: Evaluator, values: Any = None, ndim: int = -1) -> ir.Type:
    """The type of a shape."""
    return _with_rank(ir.ShapeType(None if values is None else _sizes(reader, values), as_int(ndim)), ndim)  # type: ignore[no-any-return]


def _types(value: Any) -> tuple[ir.Type, ...]:
    return tuple([as_type(item) for item in as_sequence(value)])


@R.define(denoted_type=ir.UNIT, subscript=lambda reader, fields: ir.TupleType(_types(fields)))
def Tuple(reader: Evaluator, *fields: Any) -> ir.Type:
    """The type of a tuple."""
    return ir.TupleType(_types(fields[0] if len(fields) == 1 else fields))


@R.define(denoted_type=ir.FuncType())
def Callable(
    reader: Evaluator, params: Any = None, ret: Any = ir.ANY, purity: Any = None, derive_func: Any = None
) -> ir.Type:
    """The type of a function."""
    return ir.FuncType(
        None if params is None else _types(params), as_type(ret), params is not None if purity is None else bool(purity)
    )


R.define("Any Object", denoted_type=ir.ANY)(lambda reader: ir.ANY)
R.define("Prim")(lambda reader, dtype: ir.HANDLE if dtype == "handle" else as_prim_type(dtype))
R.define("shape ShapeExpr")(lambda reader, value: as_shape(_sizes(reader, value)))
R.define("tuple")(lambda reader, *fields: as_value(fields))
R.define("str StringImm")(
    lambda reader, value: value if isinstance(value, ir.MetadataRef) else ir.StringImm(as_text(value))
)
R.define("dtype DataTypeImm")(lambda reader, value: ir.DataTypeImm(as_dtype(value)))
R.define("TupleGetItem")(lambda reader, tuple_value, index: reader.index(as_value(tuple_value), index))
R.define("Range")(lambda reader, begin, end: range_between(begin, end))
R.define("dataflow", **_STATEMENT)(lambda reader: DATAFLOW)


@R.define("prim_value PrimValue")
def prim_value(reader: Evaluator, value: Any, dtype: Any = None) -> ir.Expr:
    """A scalar, as opposed to a tensor."""
    scalar = as_scalar(as_value(value))
    return cast(scalar, as_prim_type(dtype)) if dtype else scalar


@R.define()
def const(reader: Evaluator, value: Any, dtype: Any = None) -> ir.Constant:
    """A constant tensor."""
    return tensor_constant(value, as_dtype(dtype) if dtype else None)


@R.part("dist").define("const")
def distributed_const(reader: Evaluator, value: Any, ty: Any) -> ir.Constant:
    """A constant tensor on a mesh of devices."""
    if not isinstance(ty, ir.DTensorType):
        raise expected("an R.DTensor", ty)
    return tensor_constant(value, ty.tensor.dtype).replace(distribution=ty)


@R.define()
def device_mesh(reader: Evaluator, shape: Any, device_ids: Any) -> ir.DeviceMesh:
    """Devices arranged in a grid."""
    if isinstance(device_ids, ir.Range):
        start = as_int(device_ids.min)
        devices = tuple(reader.items_of(range(start, start + as_int(device_ids.extent))))
        return ir.DeviceMesh(as_ints(shape), devices, bool(devices))
    return ir.DeviceMesh(as_ints(shape), as_ints(device_ids))


R.part("dist").define("device_mesh")(device_mesh)


@R.define()
def layout_transform(reader: Evaluator, x: Any, index_map: Any, *args: Any, **keywords: Any) -> ir.Call:
    """Move each element to where `index_map` sends it."""
    mapping = index_map if isinstance(index_map, ir.IndexMap) else as_index_map(reader, index_map)
    return reader.call_operator(find_operator("layout_transform"), (x, mapping, *args), keywords)


@R.define()
def ExternFunc(reader: Evaluator, global_symbol: str, ty: Any = None) -> ir.Expr:
    """A packed function, found by name when the program runs."""
    return ir.ExternFunc(as_text(global_symbol), as_type(ty) if ty else ir.FuncType())


@R.define()
def call_packed(reader: Evaluator, func: Any, *args: Any, ty_args: Any = (), **attrs: Any) -> ir.Call:
    """Call a packed function, which may have side effects."""
    types = _types(() if ty_args is None else ty_args)
    if not (attrs or types or isinstance(func, ir.ExternFunc)) and isinstance(getattr(func, "ty", None), ir.FuncType):
        return reader.call_function(func, args)  # type: ignore[return-value]
    if attrs:
        attrs.setdefault("attrs_type_key", "ir.DictAttrs")
    operands = tuple([as_value(arg) for arg in args])
    return ir.Call(as_callee(func), operands, as_attributes(attrs, reader.integer), types, declared_result(types))


@R.define(**_STATEMENT)
def match_cast(reader: RelaxReader, value: Any, ty: Any) -> Cast:
    """Check the type of a value while the program runs, and learn the symbolic sizes in it."""
    return Cast(as_value(value), as_type(ty))


@R.define(**_STATEMENT)
def emit(reader: RelaxReader, value: Any, annotate_ty: Any = None) -> Any:
    """Bind a value to a new variable."""
    return reader.mention(reader.emit(as_value(value), "", as_type(annotate_ty) if annotate_ty else None))


@R.define(**_STATEMENT)
def output(reader: RelaxReader, *variables: Any) -> None:
    """The variables that leave a dataflow block."""
    if reader.outputs is None:
        raise Mistake("R.output can only be used inside `with R.dataflow():`")
    for given in variables:
        variable = reader.units.get(given) if isinstance(given, ir.Tuple) else given
        if not isinstance(variable, ir.Var):
            raise expected("a variable", given)
        reader.outputs.append(variable)


@R.define(**_STATEMENT)
def func_attr(reader: RelaxReader, attrs: dict[str, Any]) -> None:
    """Set attributes of the function."""
    reader.attrs.update(read_attributes(reader, attrs) or {})


R.define("device")(lambda reader, device_type, index=None: device(device_type, index))
for _kind in DEVICE_TYPES:
    R.define(_kind)(lambda reader, dev_id=0, _kind=_kind: device(_kind, dev_id))


@R.part("vm").define()
def call_tir_dyn(reader: Evaluator, func: Any, args: Any) -> ir.Call:
    """Call a kernel with its symbolic sizes last."""
    # A name stays a string here, as in TVM.
    kernel = as_value(func.symbol if isinstance(func, ir.ExternFunc) else func)
    return reader.call_operator(find_operator("vm.call_tir_dyn"), (kernel, args), {})
