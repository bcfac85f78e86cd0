"""Seeded edits and renamings: every edit is reported, and no renaming is."""

import random

import pytest

import tvmscript
from tvmscript.compare.views import FORMATS, sections

UNARY = ("R.exp", "R.tanh", "R.nn.relu", "R.abs")
BINARY = ("R.add", "R.multiply", "R.subtract")
SEEDS = range(40)


def fresh_names(chance, keys):
    """The same pool on both sides, so that a name says nothing of what it stands for."""
    return dict(zip(keys, chance.sample([f"v{number}" for number in range(len(keys))], len(keys))))


def graph_text(chance, bindings):
    names = fresh_names(chance, ["x", "y", *bindings])
    lines = [
        "@R.function",
        f"def main({', '.join(f'{names[key]}: R.Tensor((4,), {chr(34)}float32{chr(34)})' for key in 'xy')}):",
    ]
    lines += [
        f"    {names[key]} = {op}({', '.join(names[arg] for arg in args)})" for key, (op, *args) in bindings.items()
    ]
    return "\n".join([*lines, f"    return {names[list(bindings)[-1]]}"])


def random_graph(chance, size):
    bindings, values = {}, ["x", "y"]
    for key in range(size):
        is_unary = chance.random() < 0.5
        bindings[key] = (
            chance.choice(UNARY if is_unary else BINARY),
            values[-1],
            *[chance.choice(values)] * (not is_unary),
        )
        values.append(key)
    return bindings


def edit_graph(chance, bindings, key):
    """The edited graph, and the binding that shows the edit."""
    op, *args = bindings[key]
    kind = chance.choice(("replace", "insert", "rewire"))
    if kind == "replace":
        others = [other for other in (UNARY if op in UNARY else BINARY) if other != op]
        return {**bindings, key: (chance.choice(others), *args)}, key
    if kind == "rewire":
        return {**bindings, key: (op, "x", *args[1:])}, key
    items = list(bindings.items())
    at = list(bindings).index(key)
    added = [(f"before {key}", ("R.sqrt", args[0])), (key, (op, f"before {key}", *args[1:]))]
    return dict(items[:at] + added + items[at + 1 :]), f"before {key}"


def occurrences(diff):
    return [item for change in diff.changes for item in (change, *change.repeats)]


@pytest.mark.parametrize("seed", SEEDS)
def test_graphs(seed):
    chance = random.Random(seed)
    before = after = random_graph(chance, 60)
    assert not tvmscript.diff(graph_text(chance, before), graph_text(chance, before))
    edited = []
    for key in chance.sample(range(3, 60, 6), chance.randint(1, 4)):
        after, shown = edit_graph(chance, after, key)
        edited.append(shown)
    diff = tvmscript.diff(graph_text(chance, before), graph_text(chance, after))
    lines = {3 + list(after).index(key) for key in edited}
    uses = {4 + list(after).index(key) for key in edited if isinstance(key, str)}
    assert {item.line for change in occurrences(diff) for item in change.new.statements} == lines | uses
    assert len(occurrences(diff)) == len(lines | uses)


def kernel_text(chance, nests):
    names = fresh_names(chance, ["A", "B", "i", "j", "vi", "vj"])
    lines = [
        "@T.prim_func(s_tir=True)",
        'def main({A}: T.Buffer((64, 64), "int32"), {B}: T.Buffer((64, 64), "int32")):',
    ]
    for number, nest in enumerate(nests):
        lines += [
            f"    for {{i}} in T.{nest['kind']}(8):",
            f"        for {{j}} in range({nest['extent']}):",
            f'            with T.sblock("b{number}"):',
            '                {vi}, {vj} = T.axis.remap("SS", [{i}, {j}])',
            f"                {{B}}[{{vi}}, {{vj}}] = {{A}}[{{vi}}, {{vj}} + {nest['offset']}] {nest['operator']} 3",
        ]
    return "\n".join(lines).format(**names)


@pytest.mark.parametrize("seed", SEEDS)
def test_kernels(seed):
    chance = random.Random(seed)
    choices = {"kind": ("serial", "parallel", "unroll"), "extent": (8, 16), "offset": (1, 2), "operator": ("+", "*")}
    before = [{key: chance.choice(values) for key, values in choices.items()} for _ in range(6)]
    assert not tvmscript.diff(kernel_text(chance, before), kernel_text(chance, before))
    after, lines = [dict(nest) for nest in before], []
    for number in chance.sample(range(6), chance.randint(1, 4)):
        key = chance.choice(list(choices))
        after[number][key] = chance.choice([value for value in choices[key] if value != before[number][key]])
        lines.append(3 + 5 * number + {"kind": 0, "extent": 1}.get(key, 4))
    diff = tvmscript.diff(kernel_text(chance, before), kernel_text(chance, after))
    assert sorted(change.new_line for change in occurrences(diff)) == sorted(lines)


@pytest.mark.parametrize("seed", range(8))
def test_unrelated_scripts_can_be_shown_in_every_view(seed):
    chance = random.Random(seed)
    diff = tvmscript.diff(*(graph_text(chance, random_graph(chance, 30)) for _ in range(2)))
    for view in FORMATS:
        assert "main" in diff.render(view)


@pytest.mark.parametrize("seed", range(10))
def test_bindings_that_are_never_printed_leave_each_view_as_it_is(seed, monkeypatch):
    chance = random.Random(seed)
    bindings = random_graph(chance, 400 if seed == 0 else 60)
    old = graph_text(chance, bindings)
    for key in chance.sample(range(3, 60, 6), 2):
        bindings, _ = edit_graph(chance, bindings, key)
    diff = tvmscript.diff(old, graph_text(chance, bindings))
    assert sections.omissible_runs(diff.pairs[0], 2, 300 if seed == 0 else 0)
    quick = [diff.render(view, context=seed % 4) for view in ("unified", "html")]
    monkeypatch.setattr(sections, "omissible_runs", lambda *_: [])
    assert quick == [diff.render(view, context=seed % 4) for view in ("unified", "html")]
