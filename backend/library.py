"""A module's PrimFuncs as a library that `tvm_ffi.load_module` loads without this package."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tvmscript import nodes as ir
from tvmscript.backend.llvm import exports, target, thread_pool
from tvmscript.backend.llvm.parallel import LAUNCH
from tvmscript.backend.llvm.unit import Unit
from tvmscript.errors import ScriptError
from tvmscript.limits import deep_work

KINDS = ("llvm", "asm", "object", "so")


def emit(module: ir.IRModule, kind: str) -> bytes:
    """The module's public PrimFuncs, compiled for this CPU, in one of `KINDS`."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    unit = Unit(module)
    functions = [function for function in module.functions.values() if isinstance(function, ir.PrimFunc)]
    public = {str(f.attrs["global_symbol"]): f for f in functions if f.attrs and "global_symbol" in f.attrs}
    # With nothing public, as in a module that legalisation made, every kernel goes by its name in the module.
    public = public or {symbol: module[name] for symbol, name in unit.exported.items()}
    if not public:
        raise ScriptError.at(module.span, "the module has no PrimFunc to build")
    with deep_work:
        for symbol, function in public.items():
            if not symbol.isprintable() or "@" in symbol:
                raise ScriptError.at(function.span, f"{symbol!r} cannot be the name of a symbol")
            exports.export(unit, function, symbol)
    for call in unit.packed_calls:
        raise ScriptError.at(call.span, f"a library cannot call the packed function `{call.name}`, which is Python's")
    exports.define_reporting(unit)
    sources = [str(unit.code), *[thread_pool.library_source(LAUNCH)] * (LAUNCH in unit.code.globals)]
    code = target.translate(sources, unit.effort, "object" if kind == "so" else kind)
    return _linked(code) if kind == "so" else code


def _linked(code: bytes) -> bytes:
    linker = shlex.split(os.environ.get("CC") or "cc")
    # The pool's workers live as long as the process, so their code must too.
    options = ["-lm", "-lpthread"] + ["-ldl", "-Wl,-z,nodelete"] * (sys.platform == "linux")
    with TemporaryDirectory() as folder:
        source, result = Path(folder, "kernels.o"), Path(folder, "kernels.so")
        source.write_bytes(code)
        try:
            subprocess.run(
                [*linker, "-shared", "-o", result, source, *options], capture_output=True, text=True, check=True
            )
        except (OSError, subprocess.CalledProcessError) as error:
            reason = getattr(error, "stderr", None) or error
            raise ScriptError.at(
                None, f"linking failed: {reason}", "set CC to a C compiler, or emit an object"
            ) from error
        return result.read_bytes()
