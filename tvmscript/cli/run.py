"""`tvmscript run`"""

from argparse import ArgumentParser, Namespace
from typing import Any

from tvmscript import nodes as ir
from tvmscript.cli import FINE
from tvmscript.grammar import parse_file
from tvmscript.inputs import make_inputs, run


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file")


def main(arguments: Namespace) -> int:
    script: Any = list(parse_file(arguments.file).values())[-1]
    name = list(script.functions)[-1] if isinstance(script, ir.IRModule) else "main"
    inputs, sizes = make_inputs(script[name] if isinstance(script, ir.IRModule) else script, {})
    for size, value in sizes.items():
        print(f"{size} = {value}")
    for label, array in run(script, name, inputs).items():
        print(
            f"{label}: {array.dtype} {array.shape}  min {array.min():.6g}  mean {array.mean():.6g}  max {array.max():.6g}"
        )
    return FINE
