"""Which scripts and functions of a file a command works on."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.cli import UsageError
from tvmscript.cli.files import read_text
from tvmscript.cli.options import add_release_option
from tvmscript.errors import Diagnostic, ScriptError, did_you_mean
from tvmscript.grammar import read_source


class Choice(NamedTuple):
    """`member` is the function's name in `script`, if that is a module and a function was asked for."""

    name: str
    script: Any
    member: str | None = None


def add_script_options(parser: ArgumentParser, function_help: str) -> None:
    parser.add_argument("file", metavar="FILE", help="a file with scripts, or - for standard input")
    parser.add_argument("-f", "--function", metavar="NAME", help=function_help)
    add_release_option(parser)


def read_scripts(arguments: Namespace) -> tuple[list[Choice], list[Diagnostic]]:
    """The scripts that can be read, of which there is at least one, and what is wrong with the rest of the file."""
    scripts, problems = read_source(read_text(arguments.file), arguments.release, abridge=True)
    problems += [problem for script in scripts for problem in script.diagnostics]
    choices = [Choice(script.name, script.node) for script in scripts if script.node]
    if not choices:
        raise ScriptError(problems) if problems else ScriptError.at(None, f"{arguments.file} has no script")
    return choices, problems


def chosen_script(arguments: Namespace) -> Choice:
    """The one that --function names, or else the file's last module, or else its last function."""
    choices, problems = read_scripts(arguments)
    modules = [choice for choice in choices if isinstance(choice.script, ir.IRModule)]
    members = [choice._replace(member=member) for choice in modules for member in choice.script.functions]
    wanted = arguments.function
    found = [choice for choice in choices if choice.name == wanted]
    found = found or [choice for choice in members if wanted in (choice.member, f"{choice.name}.{choice.member}")]
    if len({choice.name for choice in found}) > 1:
        options = ", ".join([f"{choice.name}.{choice.member}" for choice in found])
        raise UsageError(f"several modules have a function `{wanted}`; choose one of {options}")
    if found:
        return found[-1]
    if problems:
        raise ScriptError(problems)
    if wanted:
        known = [choice.member or choice.name for choice in (*choices, *members)]
        raise UsageError(f"there is no function `{wanted}`; {did_you_mean(wanted, known) or listed(known)}")
    return (modules or choices)[-1]


def listed(names: list[str]) -> str:
    return f"the choices are: {', '.join(names[:20])}{', ...' * (len(names) > 20)}" if names else "there are none"


def entry_of(module: ir.IRModule) -> str:
    """`main`, or else the last function that no other calls, with Relax before TensorIR and public before private."""
    functions = {name: f for name, f in module.functions.items() if isinstance(f, ir.PrimFunc | ir.Function)}
    if not functions:
        raise ScriptError.at(module.span, "the module has no function to run")
    if "main" in functions:
        return "main"
    called = {
        item.name
        for name, function in functions.items()
        for item in ir.walk(function.body, lambda item: not isinstance(item, ir.Type))
        if isinstance(item, ir.GlobalVar) and item.name != name
    }

    def rank(name: str) -> tuple[bool, ...]:
        function = functions[name]
        return isinstance(function, ir.Function), name not in called, "global_symbol" in (function.attrs or {})

    return max(reversed(functions), key=rank)
