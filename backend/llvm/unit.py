"""A set of kernels as one LLVM module."""

from __future__ import annotations

from typing import Any

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.abi import is_number
from tvmscript.backend.llvm import intrinsics, statements  # noqa: F401  (they declare their rules)
from tvmscript.backend.llvm.calls import PackedCall
from tvmscript.backend.llvm.emitter import Emitter, Failure
from tvmscript.backend.llvm.parallel import LAUNCH
from tvmscript.backend.llvm.parameters import take_arguments
from tvmscript.backend.llvm.target import Effort
from tvmscript.backend.llvm.values import I32, I64, POINTER
from tvmscript.backend.passes import finalize_function
from tvmscript.backend.passes.syntax import statements_in
from tvmscript.backend.passes.work import scalar_work, total_work
from tvmscript.limits import deep_work

_KERNEL = ll.FunctionType(I32, [POINTER, POINTER])
_BRIEF_WORK = 64
_HOT_SCALAR_WORK = 500
# LLVM's optimisers take time that grows faster than these.
_LARGEST_FUNCTION = 40_000
_LARGEST_FOR_LOOP_PASSES = 3_000
_LARGEST_BLOCK = 4_000
_DEEPEST_NESTING = 64
_INNER_STACK_BYTES = 256


class Unit:
    def __init__(self, module: ir.IRModule | None, optimize: bool = True) -> None:
        self.module = module or ir.IRModule({})
        self.optimize = optimize
        self.code = ll.Module("kernels", ll.Context())
        self.failures: list[Failure] = []
        self.packed_calls: list[PackedCall] = []
        self.exported = {
            str((function.attrs or {}).get("global_symbol", name)): name
            for name, function in self.module.functions.items()
            if isinstance(function, ir.PrimFunc)
        }
        """The name in the module for each symbol."""
        self.deepest = 0
        self.has_constant_masks = False
        self._is_hot = False
        self._has_scalar_loops = False
        self._largest_function = self._largest_block = 0
        self._functions: dict[tuple[ir.PrimFunc, bool, bool], Any] = {}
        self._tags: dict[Any, dict[Any, Any]] = {}
        self._results: dict[ir.PrimFunc, ir.PrimType | None] = {}

    def function(self, source: ir.PrimFunc, may_alias: bool = False, is_inner: bool = False) -> Any:
        """The LLVM function for `source`. If its buffers `may_alias`, everything happens in the order written."""
        key = source, may_alias, is_inner
        if key not in self._functions:
            function = self._functions[key] = ll.Function(self.code, _KERNEL, f"kernel{len(self._functions)}")
            function.attributes.add("nounwind")
            function.linkage = "internal" if is_inner else ""
            with deep_work:
                final = finalize_function(source, self.optimize and not may_alias)
                self._write(Emitter(self, function, final), may_alias, is_inner)
        return self._functions[key]

    def _write(self, e: Emitter, may_alias: bool, is_inner: bool) -> None:
        e.may_alias = may_alias
        if is_inner:
            e.stack_left = _INNER_STACK_BYTES
        is_scalar = has_scalar_loops(e.source)
        # An inner function may be inlined twice, with its buffers swapped.
        if is_scalar and not may_alias and not is_inner:
            self._tags[e.function] = {}
        take_arguments(e, e.function.args[1], is_inner)
        e.body(e.source.body)
        e.finish()
        e.b.ret(e.status)
        sizes = [len(block.instructions) for block in e.function.blocks]
        self._largest_function = max(self._largest_function, sum(sizes))
        self._largest_block = max(self._largest_block, *sizes)
        self._is_hot |= is_inner or total_work(e.source.body) > _BRIEF_WORK
        self._has_scalar_loops |= is_scalar

    def alias_tag(self, function: Any, owner: Any) -> Any:
        """A type for LLVM's alias analysis that only the memory of `owner` has, if that helps and is true."""
        if function not in self._tags:
            return None
        tags = self._tags[function]
        if owner not in tags:
            kind = self.code.add_metadata([f"owner{len(tags)}", self.code.add_metadata([function.name]), I64(0)])
            tags[owner] = self.code.add_metadata([kind, kind, I64(0)])
        return tags[owner]

    def result_type(self, function: ir.PrimFunc) -> ir.PrimType | None:
        if function not in self._results:
            self._results[function] = result_type(function)
        return self._results[function]

    def launcher(self) -> Any:
        """The variable that holds the address of the thread pool's launch function."""
        variable = self.code.globals.get(LAUNCH) or ll.GlobalVariable(self.code, POINTER, LAUNCH)
        variable.type = POINTER
        return variable

    @property
    def effort(self) -> Effort:
        size = self._largest_function
        is_huge = size > _LARGEST_FUNCTION or self._largest_block > _LARGEST_BLOCK or self.deepest > _DEEPEST_NESTING
        optimizes_loops = self._has_scalar_loops and size <= _LARGEST_FOR_LOOP_PASSES
        return Effort(self._is_hot and not is_huge, optimizes_loops, self.has_constant_masks)


def has_scalar_loops(final: ir.PrimFunc) -> bool:
    with deep_work:
        return scalar_work(final.body) > _HOT_SCALAR_WORK


def result_type(function: ir.PrimFunc) -> ir.PrimType | None:
    """The declared type of a function's result, or else that of the number that it returns."""
    returned = [item.value.ty for item in statements_in(function.body) if isinstance(item, ir.Return)]
    return next((ty for ty in (function.ret, *returned) if is_number(ty)), None)
