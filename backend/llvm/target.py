"""This CPU as an LLVM target: optimising for it, and loading the result into the process."""

from __future__ import annotations

import os
from functools import cache
from itertools import count
from threading import RLock
from typing import Any, NamedTuple

import llvmlite.binding as llvm

# LLVM's target machines serve one compilation at a time, and a child must not inherit one that is half done.
_lock = RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]
_library_numbers = count()


class Effort(NamedTuple):
    """How hard LLVM works on a module. Loops that are already scheduled need only good instructions."""

    optimizes: bool = True
    """False for code that runs too briefly to repay it, or is so large that it would take minutes."""
    optimizes_loops: bool = False
    """Whether LLVM's own loop passes run. Only hot loops that are not vectorised need them."""
    folds_constants: bool = False
    """Conditions on packed lanes alone are slow unless folded. Elsewhere the pass can make loops slower."""


@cache
def _features() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_features()


def has_mask_registers() -> bool:
    return bool(_features().get("avx512bw"))


def has_fused_multiply_add() -> bool:
    return bool(_features().get("fma", llvm.get_process_triple().startswith(("aarch64", "arm64"))))


def converts_float16() -> bool:
    """Without instructions for it, LLVM calls functions that this process may lack."""
    return bool(_features().get("f16c", True))


def vector_registers() -> tuple[int, int]:
    """How many vector registers there are, and their size in bytes."""
    if has_mask_registers():
        return 32, 64
    return (16, 32) if _features().get("avx") else (16 if _features().get("sse2") else 32, 16)


@cache
def _machine(optimizes: bool) -> Any:
    features = _features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), features, int(optimizes), "pic", "small")


@cache
def _jit() -> Any:
    _features()
    return llvm.create_lljit_compiler()


def translate(texts: list[str], effort: Effort, kind: str = "object") -> bytes:
    """Modules of LLVM IR, linked and optimised, as "llvm", "asm" or "object"."""
    with _lock:
        machine = _machine(effort.optimizes)
        with llvm.create_context() as context, llvm.parse_assembly(texts[0], context) as module:
            for text in texts[1:]:
                module.link_in(llvm.parse_assembly(text, context))
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            if effort.optimizes:
                _optimize(module, machine, effort)
            if kind == "object":
                return bytes(machine.emit_object(module))
            return str(module if kind == "llvm" else machine.emit_assembly(module)).encode()


def _optimize(module: Any, machine: Any, effort: Effort) -> None:
    options = llvm.create_pipeline_tuning_options(2)
    # What could be vectorised already is; LLVM would add only gathers, which are slower than scalars.
    options.loop_vectorization = options.loop_interleaving = options.slp_vectorization = False
    with llvm.create_pass_builder(machine, options) as builder:
        passes = builder.getModulePassManager() if effort.optimizes_loops else llvm.create_new_module_pass_manager()
        with passes:
            passes.add_sroa_pass()
            if effort.folds_constants:
                passes.add_sccp_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)


def load(text: str, effort: Effort, symbols: list[str], imports: dict[str, int] | None = None) -> Any:
    """Compile LLVM IR into this process. The result gives the address of each symbol, and keeps the code alive."""
    library = llvm.JITLibraryBuilder().add_object_img(translate([text], effort)).add_current_process()
    for name, address in (imports or {}).items():
        library.import_symbol(name, address)
    for name in symbols:
        library.export_symbol(name)
    with _lock:
        return library.link(_jit(), f"library{next(_library_numbers)}")
