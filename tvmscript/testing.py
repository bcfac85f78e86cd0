"""Checks for test suites that hold scripts."""

from __future__ import annotations

import numpy as np

from tvmscript import nodes as ir
from tvmscript.compare import assert_structural_equal
from tvmscript.grammar import parse
from tvmscript.inputs import make_inputs, run


def assert_roundtrip(node: ir.Node) -> None:
    """Print `node`, parse the text, compare the two, and run each function of both on the same inputs."""
    again = parse(node.script(), getattr(node, "release", None))
    assert_structural_equal(node, again)
    functions = node.functions if isinstance(node, ir.IRModule) else {"main": node}
    for name, function in functions.items():
        if isinstance(function, ir.PrimFunc | ir.Function):
            first, second = (run(side, name, make_inputs(function, {})[0]) for side in (node, again))
            np.testing.assert_equal(first, second, err_msg=f"`{name}` computes something else after a round trip")
