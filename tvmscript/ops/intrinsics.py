"""TensorIR intrinsics: one row for each, saying where its result type comes from."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, counted
from tvmscript.nodes.arithmetic import as_scalar, cast, constant, promote
from tvmscript.ops.values import as_attributes, as_prim_type, as_type, expected


class Result(enum.Enum):
    FLOAT = "that of the operands; two or more become floats"
    OPERAND = "that of the operand at `position`"
    WRITTEN_FIRST = "written before the operands"
    WRITTEN_LAST = "written after the operands"
    FIXED = "always `ty`"


class Intrinsic(NamedTuple):
    result: Result
    arity: int | None = None
    ty: ir.Type = ir.VOID
    position: int = 0


def _rows(names: str, intrinsic: Intrinsic) -> dict[str, Intrinsic]:
    return dict.fromkeys(names.split(), intrinsic)


def _fixed(ty: ir.Type, arity: int | None = None) -> Intrinsic:
    return Intrinsic(Result.FIXED, arity, ty)


_UINT32 = ir.prim_type("uint32")

INTRINSICS = {
    **_rows(
        "exp exp2 exp10 log log2 log10 log1p erf sigmoid sqrt rsqrt sin cos tan sinh cosh tanh asin acos atan asinh "
        "acosh atanh floor ceil trunc round nearbyint fabs",
        Intrinsic(Result.FLOAT, 1),
    ),
    **_rows("pow atan2 hypot copysign nextafter fmod", Intrinsic(Result.FLOAT, 2)),
    **_rows("fma", Intrinsic(Result.FLOAT, 3)),
    **_rows("popcount likely tvm_thread_invariant ignore_loop_partition", Intrinsic(Result.OPERAND, 1)),
    **_rows("ldexp handle_add_byte_offset", Intrinsic(Result.OPERAND, 2)),
    **_rows("if_then_else", Intrinsic(Result.OPERAND, 3, position=1)),
    **_rows(
        "tvm_warp_shuffle tvm_warp_shuffle_up tvm_warp_shuffle_down tvm_warp_shuffle_xor",
        Intrinsic(Result.OPERAND, 5, position=1),
    ),
    **_rows(
        "call_extern call_pure_extern call_llvm_intrin call_llvm_pure_intrin reinterpret type_annotation vectorlow "
        "vectorhigh vectorcombine get_active_lane_mask masked_load mma_store mma_fill s_tir.cp_async_raw",
        Intrinsic(Result.WRITTEN_FIRST),
    ),
    **_rows("tvm_struct_get", Intrinsic(Result.WRITTEN_LAST, 3)),
    **_rows("isnan isnullptr assume", _fixed(ir.BOOL, 1)),
    **_rows("filter", _fixed(ir.BOOL)),
    **_rows("clz", _fixed(ir.INT32, 1)),
    **_rows("vscale undef", _fixed(ir.INT32, 0)),
    **_rows(
        "call_packed call_cpacked call_packed_lowered call_cpacked_lowered call_ffi_kernel q_multiply_shift dp4a "
        "q_multiply_shift_per_axis TVMBackendFreeWorkspace tvm_struct_set buffer_offset selector anylist_resetitem "
        "anylist_setitem_call_packed anylist_setitem_call_cpacked tensormap_encode_tiled cuda.mov_sreg "
        "tirx.TVMBackendAnyListMoveFromPackedReturn tirx.TVMBackendAnyListSetPackedArg",
        _fixed(ir.INT32),
    ),
    **_rows("tvm_warp_activemask cuda.elect_sync cuda.cvta_generic_to_shared", _fixed(_UINT32)),
    **_rows(
        "address_of tvm_access_ptr TVMBackendAllocWorkspace tvm_stack_alloca tvm_stack_make_array "
        "tvm_stack_make_shape anylist_getitem lookup_param tvm_context_id ptr_byte_offset",
        _fixed(ir.HANDLE),
    ),
    **_rows("break_loop continue_loop thread_return tvm_throw_last_error", _fixed(ir.VOID, 0)),
    **_rows(
        "masked_store prefetch print_buffer start_profile_intrinsic end_profile_intrinsic tvm_tuple tvm_storage_sync "
        "tvm_global_barrier_kinit tvm_kernel_replace_point tvm_thread_allreduce tvm_fill_fragment tvm_mma_sync "
        "tvm_bmma_sync tvm_load_matrix_sync tvm_store_matrix_sync cooperative_tensor_fill cooperative_tensor_load "
        "cooperative_tensor_store cooperative_tensor_multiply_accumulate",
        _fixed(ir.VOID),
    ),
}

OPEN_NAMESPACES = ("ptx", "ptx_legacy", "cuda", "nvshmem", "nki", "metal", "webgpu", "s_tir", "tirx", "custom_op")
"""Any dotted name under these is a call that is carried as written."""

FOLDED_WHEN_CONSTANT = frozenset({"floor", "ceil", "trunc", "round", "nearbyint", "if_then_else"})

_OPAQUE = _fixed(ir.VOID)
_DTYPE_LIKE = re.compile(r"u?int\d|b?float\d|void$")
_TYPE_KEYWORDS = ("return_type", "ret_ty")


def intrinsic_named(name: str) -> Intrinsic:
    return INTRINSICS.get(name, _OPAQUE)


def as_operand(value: Any) -> ir.Expr:
    """An argument of an intrinsic: a scalar, a string, a pointer or a buffer."""
    if isinstance(value, ir.Expr):
        return value
    if isinstance(value, tuple | list):
        return ir.Tuple(tuple([as_operand(item) for item in value]))
    value = getattr(getattr(value, "denoted_type", None), "dtype", value)
    return ir.StringImm(value) if isinstance(value, str) else as_scalar(value)


def as_result_type(value: Any) -> ir.Type:
    if value == "handle":
        return ir.HANDLE
    ty = as_prim_type(value) if isinstance(value, str) else as_type(value)
    if not isinstance(ty, ir.PrimType | ir.PointerType | ir.StringType):
        raise expected("a dtype or a pointer type", value)
    return ty


def call_intrinsic(name: str, args: Sequence[Any], keywords: Mapping[str, Any] | None = None) -> ir.PrimCall:
    """`T.<name>(*args, **keywords)`"""
    result, arity, ty, position = intrinsic_named(name)
    args, keywords = list(args), dict(keywords or {})
    written = keywords.pop("dtype", None)
    if result in (Result.WRITTEN_FIRST, Result.WRITTEN_LAST):
        if written is None and not args:
            raise Mistake(f"T.{name} needs the dtype of its result")
        ty = as_result_type(args.pop(-(result is Result.WRITTEN_LAST)) if written is None else written)
    elif name.startswith("ptx_legacy.") and len(args) > 1 and isinstance(args[0], str) and _DTYPE_LIKE.match(args[0]):
        # People write a result dtype here, which means nothing and is never printed.
        del args[0]
    elif written is not None and name not in INTRINSICS and not name.startswith("ptx_legacy."):
        keywords["dtype"] = written
    if arity is not None and (len(args) != arity or keywords):
        raise Mistake(f"T.{name} takes {counted(arity, 'positional argument')}, got {len(args) + len(keywords)}")
    if name in ("call_packed", "call_cpacked"):
        args = [_as_dltensor(arg) if isinstance(arg, ir.Buffer) else arg for arg in args]
    operands = [as_scalar(arg) if result is Result.FLOAT else as_operand(arg) for arg in args]
    if result is Result.FLOAT:
        common = operands[0]
        for other in operands[1:]:
            common = promote(common, other)[0]
        ty = common.ty if common.ty.kind == "float" or arity == 1 else ir.FLOAT32.with_lanes_of(common.ty)
        operands = [cast(operand, ty) for operand in operands]
    elif result is Result.OPERAND:
        ty = operands[position].ty
    elif name == "isnan":
        ty = ir.BOOL.with_lanes_of(as_scalar(operands[0]).ty)
    elif name in ("address_of", "tvm_access_ptr") and operands:
        ty = _pointer_into(name, operands)
    for key in _TYPE_KEYWORDS:
        ty = as_result_type(keywords[key]) if key in keywords else ty
    return ir.PrimCall(name, tuple(operands), ty, as_attributes(keywords))


def _as_dltensor(buffer: ir.Buffer) -> ir.Expr:
    """A buffer as a packed function takes it."""
    shape, strides = (
        call_intrinsic("tvm_stack_make_shape", sizes) if sizes else 0 for sizes in (buffer.shape, buffer.strides)
    )
    offset = buffer.elem_offset or ir.IntImm(0, buffer.index_type)
    parts = [buffer.data, shape, strides, len(buffer.shape), constant(0, buffer.element), offset]
    return call_intrinsic("tvm_stack_make_array", parts)


def _pointer_into(name: str, operands: list[ir.Expr]) -> ir.Type:
    if name == "tvm_access_ptr":
        return ir.PointerType(as_result_type(operands[0].ty), getattr(operands[-4:][0].ty, "scope", "global"))
    target = operands[0].buffer if isinstance(operands[0], ir.BufferLoad) else operands[0]
    return target.ty if isinstance(target, ir.Buffer) else ir.HANDLE
