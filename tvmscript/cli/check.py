"""`tvmscript check`"""

from argparse import ArgumentParser, Namespace

from tvmscript.cli import FINE, FOUND_SOMETHING
from tvmscript.errors import ScriptError
from tvmscript.grammar import parse_file


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+")


def main(arguments: Namespace) -> int:
    status = FINE
    for path in arguments.files:
        try:
            parse_file(path)
        except ScriptError as error:
            print(error)
            status = FOUND_SOMETHING
    return status
