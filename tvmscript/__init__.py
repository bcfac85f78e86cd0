"""Parse, print, diff and run TVMScript without TVM. Each part loads when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tvmscript.backend import compile as compile
    from tvmscript.backend import register_packed as register_packed
    from tvmscript.compare import assert_structural_equal as assert_structural_equal
    from tvmscript.compare import diff as diff
    from tvmscript.errors import RunError as RunError
    from tvmscript.errors import ScriptError as ScriptError
    from tvmscript.grammar import from_source as from_source
    from tvmscript.grammar import parse as parse
    from tvmscript.grammar import parse_file as parse_file
    from tvmscript.interop import from_tvm as from_tvm
    from tvmscript.interop import to_tvm as to_tvm
    from tvmscript.ir import ir_module as ir_module
    from tvmscript.nodes import structural_equal as structural_equal
    from tvmscript.nodes import structural_hash as structural_hash

__version__ = "0.1.0"

_HOMES = {
    "backend": "compile register_packed",
    "compare": "assert_structural_equal diff",
    "errors": "RunError ScriptError",
    "grammar": "parse parse_file from_source",
    "interop": "from_tvm to_tvm",
    "ir": "ir_module",
    "nodes": "structural_equal structural_hash",
}
_MODULES = ("ir", "nodes", "relax", "testing", "tir", "tirx")
__all__ = [name for names in _HOMES.values() for name in names.split()]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(import_module(f"{__name__}.{home}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
