"""`tvmscript build`"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tvmscript import nodes as ir
from tvmscript.backend.library import emit
from tvmscript.backend.pipeline import STAGES, Pipeline
from tvmscript.backend.program import as_module
from tvmscript.backend.relax.bindings import global_symbol, needed_by
from tvmscript.cli import FINE, ending_at_ctrl_c
from tvmscript.cli.choosing import add_script_options, chosen_script
from tvmscript.cli.files import check_not_overwritten
from tvmscript.errors import ScriptError, printable

_TEXTS = ("llvm", "asm")
_SUFFIXES = {"object": ".o", "so": ".so"}


def configure(parser: ArgumentParser) -> None:
    add_script_options(parser, "only this script, or this function with what it calls (default: the last module)")
    parser.add_argument(
        "--emit",
        choices=(*STAGES, *_TEXTS, *_SUFFIXES),
        default="so",
        help="the script after a stage, LLVM IR, assembly, an object file, or a shared library (the default)",
    )
    parser.add_argument(
        "-o", "--output", metavar="PATH", help="default: standard output for text, else FILE's name with .o or .so"
    )


@ending_at_ctrl_c()
def main(arguments: Namespace) -> int:
    _, script, member = chosen_script(arguments)
    module, kind = as_module(script), arguments.emit
    stem = "script" if arguments.file == "-" else Path(arguments.file).stem
    output = arguments.output or (stem + _SUFFIXES[kind] if kind in _SUFFIXES else None)
    check_not_overwritten(output, arguments.file)
    module = Pipeline()(needed_by(module, member) if member else module, until=kind if kind in STAGES else None)
    content = (module.script() + "\n").encode() if kind in STAGES else emit(_exported(module), kind)
    if output is None:
        sys.stdout.buffer.write(content)
        return FINE
    if kind in _SUFFIXES and Path(output).is_file():
        # A process that has the old library mapped would crash if its bytes changed.
        Path(output).unlink()
    Path(output).write_bytes(content)
    print(printable(f"wrote {output}"))
    graphs = [name for name, function in module.functions.items() if isinstance(function, ir.Function)]
    if graphs and kind in _SUFFIXES:
        note = f"note: it holds the kernels; Relax functions ({', '.join(graphs)}) run through tvmscript.compile"
        print(printable(note), file=sys.stderr)
    return FINE


def _exported(module: ir.IRModule) -> ir.IRModule:
    """`module` with a symbol for each kernel that no other kernel calls, since its caller is not in the library."""
    kernels = {name: function for name, function in module.functions.items() if isinstance(function, ir.PrimFunc)}
    if not kernels:
        raise ScriptError.at(module.span, "there is no kernel to compile: every operator here runs in NumPy")
    inner = {item.name for item in ir.walk(list(kernels.values())) if isinstance(item, ir.GlobalVar)}
    inner |= set(map(global_symbol, kernels.values()))  # type: ignore[arg-type]
    named = {
        name: kernel.replace(attrs={**(kernel.attrs or {}), "global_symbol": name})
        for name, kernel in kernels.items()
        if name not in inner and not global_symbol(kernel)
    }
    return module.replace(functions=module.functions | named)
