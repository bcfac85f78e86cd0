"""The members of `T` that make buffers, and the methods of buffers."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.grammar.members import attribute, method
from tvmscript.grammar.tir.expressions import T
from tvmscript.grammar.tir.reader import STATEMENT, TirReader
from tvmscript.grammar.values import MetaValue
from tvmscript.nodes import layouts
from tvmscript.nodes.arithmetic import as_scalar, binary, cast, is_constant
from tvmscript.nodes.buffers import DEFAULT_ALIGNMENT
from tvmscript.nodes.indexing import as_index, as_region, subscript
from tvmscript.ops.intrinsics import as_operand, call_intrinsic
from tvmscript.ops.parameters import as_ints
from tvmscript.ops.shapes import product
from tvmscript.ops.values import as_attributes, as_int, as_prim_type, as_sequence, as_text, expected


def _extents(reader: Evaluator, shape: Any) -> tuple[ir.Expr, ...]:
    return tuple(
        [as_index(reader.quoted(size, ir.INT32) if isinstance(size, str) else size) for size in as_sequence(shape)]
    )


def _subscripted(reader: Evaluator, index: Any) -> Any:
    """`T.Buffer[shape, dtype]`"""
    has_dtype = isinstance(index, tuple) and len(index) == 2 and isinstance(index[1], str)
    return make_buffer(reader, *(index if has_dtype else (index,)))


@T.define("Buffer buffer", pure=False, subscript=_subscripted)
def make_buffer(
    reader: Evaluator,
    shape: Any,
    dtype: Any = "float32",
    data: Any = None,
    strides: Any = None,
    elem_offset: Any = None,
    byte_offset: Any = None,
    scope: str = "global",
    align: int = 0,
    offset_factor: int = 0,
    layout: Any = "default",
    allocated_addr: Any = None,
    buffer_type: str = "default",
    axis_separators: Any = None,
) -> ir.Buffer:
    """A buffer, as the type of a parameter."""
    reader.need_buffers()
    broadcasts = buffer_type in ("auto", "auto_broadcast")
    if (broadcasts or axis_separators) and not reader.reading.release.buffer_variants:
        raise Mistake(
            f"TVM {reader.reading.release.name} has no `{'buffer_type' if broadcasts else 'axis_separators'}`"
        )
    extents, element = _extents(reader, shape), as_prim_type(dtype)
    index_type = extents[0].ty.element if extents else ir.INT32
    if byte_offset is not None:
        elem_offset = byte_offset * 8 // element.bits
    if elem_offset is not None:
        elem_offset = as_index(elem_offset)
        elem_offset = (
            None
            if is_constant(elem_offset, 0) and elem_offset.ty is (index_type if extents else ir.INT64)
            else elem_offset
        )
    elif offset_factor:
        elem_offset = ir.Var("elem_offset", index_type)
    scope = as_text(scope) or "global"
    if data is not None:
        scope = getattr(as_operand(data).ty, "scope", scope) if scope == "global" else scope
    if layout == "default":
        is_implied = not getattr(reader, "s_tir", True) and layouts.is_implied_in(scope)
        layout = layouts.row_major(extents) if is_implied else None
    elif not isinstance(layout, ir.Layout | None):
        raise expected("a layout", layout)
    return ir.Buffer(
        "",
        extents,
        element,
        tuple([ir.Var(step, index_type) if isinstance(step, str) else as_index(step) for step in strides or ()]),
        elem_offset,
        scope,
        as_int(align) if as_int(align) > 0 else DEFAULT_ALIGNMENT,
        as_int(offset_factor) or 1,
        layout,
        () if allocated_addr is None else tuple([as_index(address) for address in as_sequence(allocated_addr)]),
        as_ints(axis_separators) if axis_separators else (),
        broadcasts,
    )


@T.define(**STATEMENT)
def match_buffer(reader: TirReader, param: Any, shape: Any = None, *args: Any, **options: Any) -> ir.Buffer:
    """The buffer behind a handle parameter, or a window on a region of another buffer."""
    options.update(zip(("dtype", "data", "strides", "elem_offset", "scope", "align", "offset_factor"), args))
    if isinstance(param, ir.Var):
        if param not in reader.params:
            raise Mistake(f"`{param.name}` is not a parameter, or has a buffer already", culprit=param)
        if shape is None:
            raise Mistake("T.match_buffer needs the shape of the buffer")
        buffer = make_buffer(reader, shape, **options)
        reader.params[buffer] = reader.params.pop(param)
        object.__setattr__(buffer, "handle", param.name)
        if isinstance(data := options.get("data"), ir.Var) and data in reader.declarations:
            reader.matched.setdefault(data, buffer.data)
        pointer = param.ty if isinstance(param.ty, ir.PointerType | ir.PrimType) else ir.HANDLE
        reader.matched[param] = ir.PrimCall("reinterpret", (buffer.data,), pointer)
        return buffer  # type: ignore[no-any-return]
    source = as_region(param)
    if shape is None:
        shape, options["dtype"] = [span.extent for span in source.ranges], source.buffer.element
    buffer = make_buffer(reader, shape, **options)
    if len(buffer.shape) > len(source.ranges):
        raise Mistake(f"a window of {len(buffer.shape)} dimensions does not fit in a region of {len(source.ranges)}")
    reader.block_header("T.match_buffer on a region").match_buffers.append(ir.MatchBuffer(buffer, source, reader.span))
    return buffer  # type: ignore[no-any-return]


@T.define(**STATEMENT)
def sblock_alloc_buffer(reader: TirReader, shape: Any, dtype: Any = "float32", **options: Any) -> ir.Buffer:
    """A buffer that the enclosing block owns."""
    if not reader.s_tir and len(reader.blocks) == 1:
        return alloc_buffer(reader, shape, dtype, **options)  # type: ignore[no-any-return]
    buffer = make_buffer(reader, shape, dtype, **options)
    reader.blocks[-1].alloc_buffers.append(buffer)
    return buffer  # type: ignore[no-any-return]


@T.define(**STATEMENT)
def alloc_buffer(
    reader: TirReader, shape: Any, dtype: Any = "float32", annotations: Any = None, **options: Any
) -> ir.Buffer:
    """Allocate a buffer here."""
    buffer = make_buffer(reader, shape, dtype, **options)
    notes = {
        key: as_scalar(v) if isinstance(v, int | float) else v
        for key, v in (as_attributes(annotations, ir.INT32) or {}).items()
    }
    reader.emit(ir.AllocBuffer(buffer, notes or None, reader.span))
    return buffer  # type: ignore[no-any-return]


def _in_scope(names: str, scope: str) -> None:
    @T.define(names, **STATEMENT)
    def allocate(reader: TirReader, shape: Any, dtype: Any = "float32", **options: Any) -> ir.Buffer:
        return alloc_buffer(reader, shape, dtype, **{"scope": scope, **options})  # type: ignore[no-any-return]


_in_scope("alloc_local", "local")
_in_scope("alloc_shared smem", "shared")
_in_scope("tmem", "tmem")


@T.define(**STATEMENT)
def alloc_scalar(reader: TirReader, dtype: Any = "float32", scope: str = "global") -> MetaValue:
    """A mutable scalar."""
    return MetaValue(reader.new_scalar("", as_prim_type(dtype), as_text(scope)))


T.define("local_scalar", **STATEMENT)(lambda reader, dtype="float32": alloc_scalar(reader, dtype, "local"))
T.define("shared_scalar", **STATEMENT)(lambda reader, dtype="float32": alloc_scalar(reader, dtype, "shared"))


@T.define(**STATEMENT)
def decl_buffer(
    reader: TirReader, shape: Any, dtype: Any = "float32", data: Any = None, *args: Any, **options: Any
) -> ir.Buffer:
    """A buffer over the pointer `data`; without one, over new memory."""
    buffer = make_buffer(reader, shape, dtype, data, *args, **options)
    if data is None and not buffer.allocated_addr:
        reader.emit(ir.AllocBuffer(buffer, None, reader.span))
    else:
        reader.emit(ir.DeclBuffer(buffer, None if data is None else as_operand(data), reader.span))
    return buffer  # type: ignore[no-any-return]


@T.define(**STATEMENT)
def decl_scalar(
    reader: TirReader, dtype: Any, data: Any, scope: str, elem_offset: Any = None, byte_offset: Any = None
) -> Any:
    """A mutable scalar over the pointer `data`."""
    layout = layouts.row_major((ir.IntImm(1),))
    return MetaValue(decl_buffer(reader, 1, dtype, data, None, elem_offset, byte_offset, scope, layout=layout)[0])


def _declare_view(reader: TirReader, parent: ir.Buffer, view: ir.Buffer) -> ir.Buffer:
    reader.emit(ir.DeclBuffer(view, parent.data, reader.span))
    return view


@method(ir.Buffer, **STATEMENT)
def view(reader: TirReader, parent: ir.Buffer, *shape: Any, layout: ir.Layout | None = None) -> ir.Buffer:
    if len(shape) == 1 and isinstance(shape[0], str):
        return _declare_view(reader, parent, layouts.retyped(parent, as_prim_type(shape[0])))
    extents = _extents(reader, shape)
    rest = [size for size in extents if not is_constant(size, -1)]
    if len(rest) < len(extents):
        missing = product(parent.shape) // product(rest)
        extents = tuple([cast(missing, size.ty) if is_constant(size, -1) else size for size in extents])
    result = layouts.reshaped(parent, extents)
    return _declare_view(reader, parent, result.replace(layout=layout) if isinstance(layout, ir.Layout) else result)


@method(ir.Buffer, **STATEMENT)
def local(reader: TirReader, parent: ir.Buffer, *shape: Any, layout: ir.Layout | None = None) -> ir.Buffer:
    size, span = layouts.thread_share(parent) or (cast(product(parent.shape), parent.index_type),) * 2
    extents = _extents(reader, shape or (size if layout else span))
    layout = layout if isinstance(layout, ir.Layout) else layouts.row_major(extents)
    return _declare_view(reader, parent, layouts.reshaped(parent, extents).replace(layout=layout))


@method(ir.Buffer, **STATEMENT)
def permute(reader: TirReader, parent: ir.Buffer, *order: int) -> ir.Buffer:
    return _declare_view(reader, parent, layouts.permuted(parent, order))


@method(ir.Buffer)
def ptr_to(reader: Evaluator, buffer: ir.Buffer, indices: Any) -> ir.Expr:
    return call_intrinsic("address_of", [subscript(buffer, indices)])


@method(ir.Buffer)
def access_ptr(
    reader: Evaluator,
    buffer: ir.Buffer,
    access_mask: Any,
    ptr_type: Any = None,
    content_lanes: int = 1,
    offset: Any = 0,
    extent: Any = None,
) -> ir.Expr:
    if isinstance(access_mask, str):
        access_mask = ("r" in access_mask) + 2 * ("w" in access_mask)
    lanes = as_int(content_lanes)
    if extent is None:
        whole = (
            buffer.strides[0] * buffer.shape[0] if buffer.strides else cast(product(buffer.shape), buffer.index_type)
        )
        extent = binary(ir.Div, whole - offset, lanes)
    start = binary(ir.Div, (buffer.elem_offset or ir.IntImm(0, buffer.index_type)) + offset, lanes)
    marker = call_intrinsic("type_annotation", [buffer.element.with_lanes(lanes) if lanes > 1 else buffer.element])
    return call_intrinsic("tvm_access_ptr", [marker, buffer.data, start, extent, access_mask])


@method(ir.Buffer)
def vload(reader: Evaluator, buffer: ir.Buffer, begin: Any, dtype: Any = None, predicate: Any = None) -> Any:
    *outer, last = as_sequence(begin)
    lanes = as_prim_type(dtype).lanes // buffer.element.lanes if dtype and as_index(last).ty.is_scalar else 1
    load: Any = as_scalar(subscript(buffer, (*outer, slice(last, last + lanes) if lanes > 1 else last)))
    return load if predicate is None else call_intrinsic("masked_load", [load.ty, buffer, *load.indices, predicate])


@method(ir.Buffer, **STATEMENT)
def vstore(reader: TirReader, buffer: ir.Buffer, begin: Any, value: Any, predicate: Any = None) -> None:
    place = vload(reader, buffer, begin, as_scalar(value).ty)
    if predicate is None:
        reader.store(place, value)
    else:
        reader.emit(
            ir.Evaluate(call_intrinsic("masked_store", [buffer, value, *place.indices, predicate]), reader.span)
        )


# TVM prints `A.source` for any buffer of one element, whether or not it was declared as a scalar.
attribute(ir.Buffer, "source", lambda buffer: buffer)
T.define("BufferLoad")(lambda reader, buffer, indices: subscript(buffer, indices))
T.define("buffer_store", **STATEMENT)(
    lambda reader, buffer, value, indices: reader.store(subscript(buffer, indices), value)
)
