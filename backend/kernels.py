"""Compiling a PrimFunc for this CPU, and calling it with NumPy arrays."""

from __future__ import annotations

import ctypes
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.codegen import Generator
from tvmscript.errors import RunError
from tvmscript.nodes.arithmetic import binary


def size_of(expr: ir.Expr, sizes: dict[Any, Any]) -> int:
    def fold(item: Any) -> Any:
        return (
            ir.IntImm(sizes[item], item.ty)
            if item in sizes
            else binary(type(item), item.a, item.b)
            if isinstance(item, ir.Binary)
            else None
        )

    return ir.rewrite(expr, fold).value  # type: ignore[attr-defined, no-any-return]


def match_shape(name: str, shape: Any, dtype: str | None, array: Any, sizes: dict[Any, Any]) -> None:
    for size, actual in zip(shape, array.shape):
        if isinstance(size, ir.Var):
            sizes.setdefault(size, actual)
    wanted = tuple([size_of(size, sizes) for size in shape])
    if (wanted, dtype) != (array.shape, array.dtype.name):
        raise RunError(f"`{name}` must be {dtype} {wanted}, got {array.dtype} {array.shape}")


class Kernel:
    def __init__(self, function: ir.PrimFunc) -> None:
        self.params: Any = function.params
        self.owned = [
            buffer for item in ir.walk(function) if isinstance(item, ir.Block) for buffer in item.alloc_buffers
        ]
        self.sizes = ir.variables_in(function.params)
        generator = Generator(ll.Module(), "kernel", [*self.params, *self.owned], self.sizes)
        generator.body(function.body)
        generator.builder.ret_void()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_default_triple()
        machine = target.create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), 3, jit=True
        )
        module = llvm.parse_assembly(str(generator.function.module))
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
        passes.getModulePassManager().run(module, passes)
        self.engine = llvm.create_mcjit_compiler(module, machine)
        types = [ctypes.c_void_p] * (len(self.params) + len(self.owned)) + [ctypes.c_int64] * len(self.sizes)
        self.entry = ctypes.CFUNCTYPE(None, *types)(self.engine.get_function_address("kernel"))

    def __call__(self, *arrays: Any) -> None:
        sizes: dict[Any, Any] = {}
        for param, array in zip(self.params, arrays, strict=True):
            match_shape(param.name, param.shape, param.dtype, array, sizes)
        scratch = [np.empty([size_of(size, sizes) for size in buffer.shape], buffer.dtype) for buffer in self.owned]
        self.entry(*[array.ctypes.data for array in (*arrays, *scratch)], *[sizes[size] for size in self.sizes])
