"""Crossing over to and from TVM's own objects, by way of text. Nothing else in the package imports TVM."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.grammar import parse
from tvmscript.releases import NEWEST, RELEASES


def _installed_release() -> str:
    import tvm

    name = ".".join(tvm.__version__.split(".")[:2])
    return name if name in RELEASES else NEWEST.name


def from_tvm(script: Any) -> ir.Node:
    """TVM's `IRModule`, `PrimFunc` or Relax `Function` as ours, with its constants."""
    if isinstance(script, ir.Node) or not hasattr(script, "script"):
        raise TypeError(f"from_tvm takes a module or a function of TVM's, not {type(script).__name__}")
    return parse(script.script(show_meta=True), _installed_release(), check=False)


def to_tvm(node: ir.Node) -> Any:
    """A module or a function as the installed TVM's, in the spelling of its release."""
    if not isinstance(node, ir.IRModule | ir.PrimFunc | ir.Function):
        raise TypeError(f"to_tvm takes a module or a function, not {type(node).__name__}")
    import tvm.script

    return tvm.script.from_source(node.script(_installed_release(), show_meta=True))
