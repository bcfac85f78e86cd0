"""`tvmscript show`"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from tvmscript import nodes as ir
from tvmscript import terminal
from tvmscript.cli import FINE, FOUND_SOMETHING, UsageError
from tvmscript.cli.choosing import read_scripts
from tvmscript.cli.files import check_not_overwritten
from tvmscript.cli.options import release_name
from tvmscript.errors import ScriptError, did_you_mean, printable
from tvmscript.printer import display

Named = list[tuple[str, Any]]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file with scripts, or - for standard input")
    parser.add_argument("-f", "--function", metavar="NAME", help="only this script or function: main, or Module.main")
    parser.add_argument("--list", action="store_true", help="list the functions with their signatures")
    parser.add_argument("--format", choices=("text", "html", "mermaid"), default="text", help="mermaid draws dataflow")
    parser.add_argument("--release", dest="to", type=release_name, metavar="RELEASE", help="print as this release does")
    summary = "the release that the text was written for (default: judged from the text)"
    parser.add_argument("--from", dest="release", type=release_name, metavar="RELEASE", help=summary)
    parser.add_argument("--exact", action="store_true", help="print as script() does: nothing wrapped or summarised")
    parser.add_argument("--hide-inferred", action="store_true", help="leave out types and regions that can be inferred")
    parser.add_argument("--width", type=int, metavar="N", help="wrap at this column, or not at all with 0")
    parser.add_argument("--style", choices=display.STYLES, help="colours for a light or a dark background")
    parser.add_argument("--no-pager", action="store_true", help="never use a pager")
    parser.add_argument("-o", "--output", metavar="PATH", help="write to this file")


def main(arguments: Namespace) -> int:
    if (arguments.width or 0) < 0:
        raise UsageError("--width cannot be negative")
    check_not_overwritten(arguments.output, arguments.file)
    scripts, problems = read_scripts(arguments)
    named = [(choice.name, choice.script) for choice in scripts]
    if arguments.function:
        chosen = _chosen(named, arguments.function, required=not problems)
        named, problems = chosen, [] if chosen else problems
    if named:
        _emit(_text(named, arguments), arguments)
    if problems:
        print(terminal.coloured_diagnostics(str(ScriptError(problems)), sys.stderr), file=sys.stderr)
    return FOUND_SOMETHING if problems else FINE


def _functions(named: Named) -> Named:
    return [
        pair
        for name, node in named
        for pair in (
            [(f"{name}.{key}", function) for key, function in node.functions.items()]
            if isinstance(node, ir.IRModule)
            else [(name, node)]
        )
    ]


def _chosen(named: Named, wanted: str, required: bool) -> Named:
    functions = _functions(named)
    chosen = [pair for pair in named if pair[0] == wanted]
    chosen = chosen or [pair for pair in functions if wanted in (pair[0], pair[0].partition(".")[2])]
    if required and not chosen:
        known = [part for name, _ in [*named, *functions] for part in (name, name.partition(".")[2])]
        raise UsageError(f"there is no function `{wanted}`; {did_you_mean(wanted, known) or '--list names them all'}")
    return chosen


def _text(named: Named, arguments: Namespace) -> str:
    if arguments.list:
        return "\n".join(_signature(name, function, arguments.to) for name, function in _functions(named))
    if arguments.format == "mermaid":
        return _charts(named)
    options: dict[str, Any] = {"hide_inferred": arguments.hide_inferred}
    if arguments.width is not None:
        options["line_width"] = arguments.width or None
    printed = ir.Node.script if arguments.exact else display.for_people
    return "\n\n\n".join(printed(node, arguments.to, name=_short(name), **options) for name, node in named)


def _short(name: str) -> str | None:
    last = name.rpartition(".")[2]
    return last if last.isidentifier() else None


def _signature(name: str, function: Any, release: str | None) -> str:
    lines = display.for_people(function, release, line_width=None).split("\n")
    header = next((number for number, line in enumerate(lines) if line.startswith("def ")), None)
    if header is None:
        return f"{printable(name)} = {lines[-1]}"
    signature = lines[header][lines[header].index("(") : -1]
    return f"{lines[header - 1].partition('(')[0]:<12} {printable(name)}{signature}"


def _charts(named: Named) -> str:
    from tvmscript.printer.mermaid import flowcharts

    graphs = [pair for pair in _functions(named) if isinstance(pair[1], ir.Function)]
    if not graphs:
        raise UsageError("only a Relax function has a dataflow graph, and there is none here")
    return "\n\n".join(f"### `{printable(name).replace('`', '')}`\n\n{flowcharts(graph)}" for name, graph in graphs)


def _emit(text: str, arguments: Namespace) -> None:
    if arguments.format == "html":
        from tvmscript.printer.highlighting import as_page

        text = as_page(text, printable(arguments.file), display.chosen_style(arguments.style))
    if arguments.output:
        with open(arguments.output, "w", encoding="utf-8") as file:
            print(text, file=file)
        return
    is_coloured = arguments.format == "text" and terminal.has_colour(sys.stdout)
    terminal.write(display.highlight(text, arguments.style) if is_coloured else text, not arguments.no_pager)
