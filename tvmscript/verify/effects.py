"""Which kernels a pure Relax function may call."""

from __future__ import annotations

from tvmscript import nodes as ir
from tvmscript.ops.intrinsics import Result, intrinsic_named

_ALSO_PURE = frozenset(
    {
        *("call_pure_extern", "call_llvm_pure_intrin", "reinterpret", "type_annotation", "address_of", "isnullptr"),
        *("isnan", "clz", "vscale", "undef", "q_multiply_shift", "q_multiply_shift_per_axis", "dp4a", "masked_load"),
        *("vectorlow", "vectorhigh", "vectorcombine", "get_active_lane_mask", "tvm_struct_get", "tvm_tuple"),
    }
)


def has_effects(function: ir.PrimFunc) -> bool:
    """Whether a kernel does more than compute its result: stores to memory that it does not own, or calls out."""
    owned: set[ir.Buffer] = set()
    for item in ir.walk(function.body, lambda item: isinstance(item, ir.Stmt)):
        if isinstance(item, ir.AllocBuffer):
            owned.add(item.buffer)
        elif isinstance(item, ir.Block):
            owned.update(item.alloc_buffers)
        elif isinstance(item, ir.BufferStore) and item.buffer not in owned:
            return True
    # Nearly every kernel has been decided by its statements alone.
    return any(_calls_out(item) for item in ir.walk(function.body))


def _calls_out(item: ir.Node) -> bool:
    if not isinstance(item, ir.PrimCall) or item.op in _ALSO_PURE:
        return False
    return not isinstance(item.op, str) or intrinsic_named(item.op).result not in (Result.FLOAT, Result.OPERAND)
