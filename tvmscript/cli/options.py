"""The options that several commands have."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError

from tvmscript.releases import release_named


def release_name(text: str) -> str:
    try:
        return release_named(text).name
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def add_release_option(parser: ArgumentParser) -> None:
    summary = "the TVM release that the text was written for, such as 0.23 (default: judged from the text)"
    parser.add_argument("--release", type=release_name, help=summary)


def add_input_options(parser: ArgumentParser) -> None:
    """They set `sizes`, a list of names with their values, and `seed`."""
    parser.add_argument(
        "-s",
        "--size",
        dest="sizes",
        type=_sizes,
        action="extend",
        default=[],
        metavar="NAME=N",
        help="symbolic sizes of the inputs, as in n=8,m=2",
    )
    parser.add_argument(
        "--seed", type=_whole_number, default=0, metavar="N", help="for the inputs that are made up (default: 0)"
    )


def _whole_number(text: str) -> int:
    if not text.strip().isdecimal() or int(text) >= 2**63:
        raise ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def _sizes(text: str) -> list[tuple[str, int]]:
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise ArgumentTypeError(f"expected NAME=N, got {text!r}")
    return [(name.strip(), _whole_number(value)) for name, _, value in pairs]
