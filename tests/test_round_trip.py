import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import modules, prim_funcs, relax_functions, seeded

import tvmscript
from tvmscript import nodes as ir
from tvmscript.nodes.paths import AccessPath, steps_from

CASES = Path(__file__).with_name("cases")
PRINTING_CASES = [
    path for path in sorted(CASES.glob("*.py")) if "print" in path.read_text().partition("import")[0].lower()
]


def assert_reads_back(node, **options):
    again = tvmscript.parse(node.script(**options), release=getattr(node, "release", None) or "0.27", check=False)
    tvmscript.assert_structural_equal(node, again)
    assert tvmscript.structural_hash(node) == tvmscript.structural_hash(again)


@seeded
@given(prim_funcs(), st.booleans(), st.booleans())
def test_kernels_read_back(function, sugar, pep695):
    assert_reads_back(function, syntax_sugar=sugar, use_pep695=pep695)


@seeded
@given(relax_functions(), st.booleans(), st.booleans())
def test_graphs_read_back(function, all_types, pep695):
    assert_reads_back(function, show_all_ty=all_types, use_pep695=pep695)


@seeded
@given(modules)
def test_modules_read_back(module):
    assert_reads_back(module)


@pytest.mark.parametrize("path", PRINTING_CASES, ids=lambda path: path.stem)
def test_cases_read_back(path):
    for node in tvmscript.parse_file(path).values():
        assert_reads_back(node)


def leaves(value, path):
    """The paths of the plain values that equality compares. Variables are left out: they are shared."""
    if isinstance(value, bool | int | float | str | bytes):
        yield path
    elif not isinstance(value, ir.Variable | ir.PrimType):
        for step, part in steps_from(value):
            if not isinstance(value, ir.Node) or step in value.given_fields:
                yield from leaves(part, AccessPath(path, step))


def changed(value, steps):
    if not steps:
        if isinstance(value, float):
            return 1.0 if math.isnan(value) else -value
        return not value if isinstance(value, bool) else value + {int: 1, str: "?", bytes: b"?"}[type(value)]
    step, *rest = steps
    if isinstance(step, str):
        return value.replace(**{step: changed(getattr(value, step), rest)})
    item = changed(value[step.key], rest)
    return {**value, step.key: item} if isinstance(value, dict) else (*value[: step.key], item, *value[step.key + 1 :])


@seeded
@given(prim_funcs() | relax_functions(), st.data())
def test_changing_any_compared_field_breaks_equality(function, data):
    path = data.draw(st.sampled_from(list(leaves(function, AccessPath()))))
    assert ir.first_mismatch(function, changed(function, path.steps)) == path


def test_floats_compare_by_their_bits():
    scripts = tvmscript.parse_file(CASES / "float_equality.py")
    verdicts = [
        tvmscript.structural_equal(scripts[f"{name}_a"], scripts[f"{name}_b"]) for name in ("nan", "eps", "zero")
    ]
    assert verdicts == [True, False, False]


@pytest.mark.parametrize(
    "body",
    [
        "y: R.Any = R.prim_value(5)",
        "if x:\n        y = R.prim_value(5)\n    else:\n        y = x",
        'y = R.print(x, format=R.print("{}"))',
        'y = R.match_cast(x, R.Tensor((), "bool", vdevice=""))',
    ],
)
def test_what_fuzzing_found_reads_back(body):
    assert_reads_back(
        tvmscript.parse(f'@R.function(pure=False)\ndef f(x: R.Tensor((), "bool")):\n    {body}\n    return y')
    )
