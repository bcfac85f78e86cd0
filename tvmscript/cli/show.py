"""`tvmscript show`"""

from argparse import ArgumentParser, Namespace

from tvmscript.cli import FINE
from tvmscript.grammar import parse_file


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file")


def main(arguments: Namespace) -> int:
    for node in parse_file(arguments.file).values():
        node.show()
    return FINE
