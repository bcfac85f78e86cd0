"""Every access path gets the right place: changing what a path leads to changes the text there, and nowhere else."""

from os.path import commonprefix

import pytest

import tvmscript
from tvmscript import nodes as ir
from tvmscript.nodes.paths import AccessPath, Item, steps_from
from tvmscript.nodes.schema import Role, Variable
from tvmscript.printer import layout

KERNEL = """
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 4), "int32"), B: T.Buffer((4, 4), "int32"), n: T.int32):
    T.func_attr({"z": 4, "a": 4, "m": [4, 4], "b": 4})
    C = T.sblock_alloc_buffer((4, 4), "int32", scope="shared")
    for i, j in T.grid(4, 4):
        with T.sblock("copy"):
            vi, vj = T.axis.remap("SS", [i, j])
            T.sblock_attr({"y": "copy", "x": "copy"})
            C[vi, vi] = vi
    for i in T.thread_binding(4, thread="threadIdx.x"):
        for j in T.serial(0, 4, annotations={"b": 4, "a": 4}):
            if i < j and j < n:
                B[j, j] = T.Select(i == i, A[i, i] + A[i, i] + 4, T.max(4, j))
            else:
                B[i, j] = j
"""
GRAPH = """
@I.ir_module
class Module:
    I.module_attrs({"b": 2, "a": 2})

    @R.function
    def main(x: R.Tensor((2, 2, 8, 8), "float32"), w: R.Tensor((2, 2, 2, 2), "float32"), c: R.Tensor((), "bool")):
        with R.dataflow():
            a = R.nn.conv2d(x, w, strides=[1, 1], padding=[1, 1], dilation=[1, 1], groups=1)
            b = R.concat((a, a), axis=1)
            d = R.nn.layer_norm(w, w, w, axes=[0, 1, 2, 3], center=True, scale=True)
            R.output(b, d)
        if c:
            e = R.add(b, b)
        else:
            e = R.multiply(b, R.const(2, "float32"))
        return (e, e, d)
"""


def leaves(value, path=None, is_binding=False):
    """The paths of literals, of uses of variables, and of the numbers, flags and strings in attributes."""
    path = path or AccessPath()
    is_use = isinstance(value, Variable) and not is_binding
    if (
        is_use
        or isinstance(value, ir.IntImm | ir.FloatImm)
        or (isinstance(value, int | str) and type(path.step) is Item)
    ):
        yield path, value
    elif not is_binding or isinstance(value, tuple):
        binders = [field.name for field in getattr(value, "compared_fields", ()) if field.role is Role.BINDING]
        for step, part in steps_from(value):
            if step not in ("ty", "ret"):
                yield from leaves(part, AccessPath(path, step), is_binding or step in binders)


def with_value(root, steps, value):
    if not steps:
        return value
    step, *rest = steps
    if isinstance(step, str):
        return root.replace(**{step: with_value(getattr(root, step), rest, value)})
    inner = with_value(root[step.key], rest, value)
    return {**root, step.key: inner} if isinstance(root, dict) else (*root[: step.key], inner, *root[step.key + 1 :])


def another(value):
    if isinstance(value, Variable):
        return ir.GlobalVar("other", value.ty) if isinstance(value, ir.Var) else None
    if isinstance(value, ir.Node):
        return value.replace(value=value.value + 3)
    return not value if isinstance(value, bool) else value + ("?" if isinstance(value, str) else 3)


def misplaced(node):
    """How many paths were tried, and those whose place does not hold the only stretch of text that they change."""
    placed, tried, wrong = layout(node, syntax_sugar=False), 0, []
    for path, value in leaves(node):
        if (other := another(value)) is None:
            continue
        text = with_value(node, path.steps, other).script(syntax_sugar=False)
        before, after = (side[side.index("@") :] for side in (placed.text, text))
        offset = len(placed.text) - len(before)
        first = offset + len(commonprefix([before, after]))
        last = len(placed.text) - len(commonprefix([before[::-1], after[::-1]]))
        if before != after and path in placed.places and "\n" not in placed.text[first:last]:
            start, end = placed.place(path)
            tried += 1
            wrong += [path] * (end < min(first, last) or max(first, last) < start)
    return tried, wrong


@pytest.mark.parametrize("text", [KERNEL, GRAPH], ids=["kernel", "graph"])
def test_equal_values_keep_their_own_places(text):
    tried, wrong = misplaced(tvmscript.parse(text))
    assert tried > 25
    assert wrong == []


@pytest.mark.parametrize("text", [KERNEL, GRAPH], ids=["kernel", "graph"])
def test_places_hold_their_values_and_leave_the_text_alone(text):
    node = tvmscript.parse(text)
    placed = layout(node)
    assert placed.text == node.script()
    for path, value in leaves(node):
        if isinstance(value, Variable):
            assert placed.text[slice(*placed.place(path))] == value.name, path


def test_sugar_has_places():
    node = tvmscript.parse(KERNEL)
    placed, root = layout(node), AccessPath().attr("body").item(0)
    inner = root.extend("body", Item(0), "body", Item(0))
    assert placed.text[placed.place(inner.attr("extent"))[0] :].startswith("4):")
    assert placed.text[slice(*placed.place(inner.extend("body", Item(0), "axes", Item(1), "kind")))] == '"SS"'
    assert placed.text[slice(*placed.place(root.extend("alloc_buffers", Item(0), "scope")))] == '"shared"'


def underlined(message):
    lines = message.split("\n")
    return [
        "".join(c for c, mark in zip(line, marks) if mark == "^")
        for line, marks in zip(lines, lines[1:])
        if set(marks.strip()) == {"^"}
    ]


def test_a_mismatch_is_underlined_on_both_sides():
    a, b = tvmscript.parse(KERNEL), tvmscript.parse(KERNEL.replace("T.max(4, j)", "T.max(5, j)"))
    with pytest.raises(AssertionError) as failure:
        tvmscript.assert_structural_equal(a, b)
    assert underlined(str(failure.value)) == ["4", "5"]
    assert ".then_body[0].value.false_value.a.value" in str(failure.value)


def test_a_mismatch_names_what_only_one_side_has():
    a, b = tvmscript.parse(KERNEL), tvmscript.parse(KERNEL + "                B[0, 0] = 7\n")
    with pytest.raises(AssertionError, match=r"else_body\[1\], which only the right has") as failure:
        tvmscript.assert_structural_equal(a, b)
    assert underlined(str(failure.value)) == ["B[i, j] = j", "B[0, 0] = 7"]


def test_a_mismatch_that_the_text_does_not_show_gives_the_values():
    a, b = tvmscript.parse(KERNEL), tvmscript.parse(KERNEL.replace("def main", "def other"))
    with pytest.raises(AssertionError, match="'main' and 'other'"):
        tvmscript.assert_structural_equal(a, b)
    with pytest.raises(AssertionError, match="1 and 2"):
        tvmscript.assert_structural_equal((a, 1), (a, 2))
    tvmscript.assert_structural_equal(a, tvmscript.parse(KERNEL.replace("vi", "row")))
