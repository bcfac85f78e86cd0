"""The operator table is complete, and docs/operators.md shows it. `pytest --refresh` rewrites that page's tables."""

import sys
from pathlib import Path

from operators.oracle import parameters_of

from tvmscript import nodes as ir
from tvmscript.ops import all_operators
from tvmscript.ops.operator import Shorthand

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
MARK = "<!-- The rest is generated: pytest tests/operators/test_table.py --refresh -->\n"
OPERATORS = list(dict.fromkeys(all_operators().values()))
GROUPS = {"tensor": "Tensors", "nn": "Neural networks", "runtime": "Calls, memory and devices"}


def _home(operator):
    """The module that defines an operator."""
    return operator.rule.__module__


def _runs_as(operator):
    if isinstance(operator, Shorthand):
        return "other operators"
    return " or ".join(way for way, rule in (("kernel", operator.lower), ("NumPy", operator.library)) if rule)


def _parameter(parameter):
    if parameter.default is parameter.empty:
        return "*" * (parameter.kind == parameter.VAR_POSITIONAL) + parameter.name
    default = parameter.default
    if isinstance(default, ir.IntImm):
        default = bool(default.value) if default.ty is ir.BOOL else default.value
    return f"{parameter.name}={default!r}".replace("'", '"')


def _row(operator):
    parameters = parameters_of(operator)
    aliases = [f" Also `R.{name}`." for name, other in all_operators().items() if other is operator][1:]
    summary = " ".join(operator.doc.split("\n\n")[0].split()) + "".join(aliases)
    return f"| `R.{operator.name}({', '.join(map(_parameter, parameters))})` | {summary} | {_runs_as(operator)} |"


def _tables():
    lines = []
    for group, title in GROUPS.items():
        lines += ["", f"## {title}"]
        for family in sys.modules[f"tvmscript.ops.{group}"].FAMILIES:
            module = sys.modules[f"tvmscript.ops.{group}.{family}"]
            rows = sorted(_row(operator) for operator in OPERATORS if _home(operator) == module.__name__)
            heading = module.__doc__.splitlines()[0].split(". ")[0].rstrip(".")
            lines += ["", f"### {heading}", "", "| Operator | Result | Runs as |", "|---|---|---|", *rows] * bool(rows)
    return "\n".join(lines) + "\n"


def test_every_operator_says_what_it_does():
    assert [operator.name for operator in OPERATORS if not operator.doc] == []


def test_every_operator_on_tensors_can_run():
    assert [op.name for op in OPERATORS if ".runtime." not in _home(op) and not _runs_as(op)] == []


def test_the_page_is_current(request):
    introduction, _, tables = PAGE.read_text(encoding="utf-8").partition(MARK)
    if request.config.getoption("--refresh"):
        PAGE.write_text(introduction + MARK + (tables := _tables()), encoding="utf-8")
    assert tables == _tables()
    assert [operator.name for operator in OPERATORS if f"`R.{operator.name}(" not in tables] == []
