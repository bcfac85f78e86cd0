import copy
import importlib
import inspect
import pickle
import runpy
import sys
import traceback
from pathlib import Path
from typing import TypeVar

import numpy as np
import pytest

import tvmscript
from tvmscript import ScriptError, nodes
from tvmscript import ir as I
from tvmscript import relax as R
from tvmscript import tirx as T

CASES = Path(__file__).parents[1] / "cases"
n = TypeVar("n")
batch = 7


def run_text(text, path):
    path.write_text(text.replace("from tvm.script import", "from tvmscript import"), encoding="utf-8")
    return runpy.run_path(str(path))


def run_case(name, folder):
    return run_text((CASES / name).read_text(encoding="utf-8"), folder / name)


def results(kernel, size=4):
    output = np.zeros(size, "int32")
    kernel(np.arange(size, dtype="int32"), output)
    return output.tolist()


def test_each_call_of_a_factory_captures_its_own_value(tmp_path):
    made = run_case("closure_capture.py", tmp_path)
    for name, expected in (("triple", 6), ("fivefold", 10)):
        y = np.zeros(1, "int32")
        made[name]["main"](np.array([2], "int32"), y)
        assert y[0] == expected


def test_postponed_annotations_see_names_that_only_they_use(tmp_path):
    x = run_case("future_annotations.py", tmp_path)["main"].params[0]
    assert (x.shape[0].value, x.dtype) == (6, "int16")


@pytest.mark.parametrize("name", ["prefix_names.py", "old_spelling.py", "branch_scope.py", "symbolic_shape.py"])
def test_importing_a_file_and_reading_it_agree(name, tmp_path):
    imported = run_case(name, tmp_path)
    for key, node in tvmscript.parse_file(CASES / name).items():
        tvmscript.assert_structural_equal(imported[key], node)


@pytest.mark.parametrize(
    ("name", "line", "words"), [("error_bool_division.py", 9, "bool"), ("error_misplaced_reads.py", 12, "directly")]
)
def test_an_error_has_its_line_and_none_of_our_frames(name, line, words, tmp_path):
    with pytest.raises(ScriptError, match=words) as caught:
        run_case(name, tmp_path)
    assert caught.value.diagnostics[0].span.line == line
    assert traceback.extract_tb(caught.tb)[-1].filename == str(tmp_path / name)


def test_text_given_to_exec_points_to_parse():
    with pytest.raises(ScriptError, match=r"tvmscript\.parse"):
        exec("@T.prim_func\ndef f(x: T.int32):\n    T.evaluate(x)", {"T": T})


def test_tir_has_the_meaning_of_its_release(tmp_path):
    text = "from tvmscript import {} as T\n@T.prim_func\ndef f(x: T.int32):\n    y = x + 1\n    T.evaluate(y)\n"
    old, new = (run_text(text.format(name), tmp_path / f"{name}.py")["f"] for name in ("tir", "tirx"))
    assert isinstance(old.body[0], nodes.Bind) and isinstance(new.body[0], nodes.AllocBuffer)


def test_operators_in_a_helper_mean_what_they_do_in_a_script():
    def pick(x, buffer):
        return T.if_then_else((x == 2) | (x != x), -buffer[x] * np.int32(10), abs(1 - x).astype("int32"))

    @T.prim_func(s_tir=True)
    def f(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = pick(i, A)

    assert results(f) == [1, 0, -20, 2]


def test_a_helper_can_store_build_nodes_and_call_back():
    def fill(buffer, value_at):
        assert isinstance(buffer, nodes.Buffer)
        for position in range(buffer.shape[0]):
            buffer[position] = nodes.Add(value_at(position), buffer[0])

    @T.prim_func(s_tir=True)
    def f(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        fill(B, lambda position: A[3 - position])

    assert results(f) == [3, 5, 4, 3]
    assert {type(node).__module__.split(".")[1] for node in nodes.walk(f)} == {"nodes"}


def test_a_helper_cannot_branch_on_a_run_time_value():
    def positive_part(x):
        return x if x > 0 else 0

    with pytest.raises(ScriptError, match="T.if_then_else") as caught:

        @T.prim_func(s_tir=True)
        def f(A: T.Buffer((4,), "int32")):
            A[0] = positive_part(A[1])

    (diagnostic,) = caught.value.diagnostics
    assert diagnostic.span.text == "positive_part(A[1])"
    assert "x > 0" in diagnostic.related[0][1].excerpt()


def test_helpers_work_on_tensors_lists_and_objects():
    class Layer:
        scale = np.float32(2)

        def __call__(self, x, seen):
            seen.append(x)
            return R.nn.relu(x + x) * R.const(self.scale)

    layer = Layer()

    @R.function
    def helped(x: R.Tensor((4,), "float32")):
        seen = T.meta_var([x])
        y = layer(x, seen)
        return (y, seen[1])

    @R.function
    def plain(x: R.Tensor((4,), "float32")):
        y = R.nn.relu(x + x) * R.const(2.0)
        return (y, x)

    tvmscript.assert_structural_equal(helped.replace(attrs=None), plain.replace(attrs=None))


def test_a_value_that_a_helper_uses_twice_is_computed_once():
    def residual_layers(x):
        for _ in range(20):
            x = R.add(x, R.nn.relu(x))
        return x

    @R.function
    def f(x: R.Tensor((4,), "float32")):
        return residual_layers(x)

    assert len(f.body.blocks[0].bindings) == 40


def test_compile_time_if_and_python_builtins():
    settings = {"sizes": [3, 1, 2]}

    @T.prim_func(s_tir=True)
    def f(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        if isinstance(settings, dict) and "x".upper() == "X":
            B[0] = sorted(settings["sizes"], key=lambda size: -size)[0] + max(A[1], A[2])
        else:
            B[0] = undefined  # noqa: F821

    assert results(f) == [5, 0, 0, 0]


@pytest.mark.parametrize(("hygienic", "expected"), [(True, [9, 0, 0, 0]), (False, [3, 0, 0, 0])])
def test_macro_hygiene(hygienic, expected):
    i = 9

    @T.macro(hygienic=hygienic)
    def store(B):
        B[0] = i

    i = 100

    @T.prim_func(s_tir=True)
    def f(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):  # noqa: B007
            store(B)

    assert results(f) == expected


def test_macros_recurse_are_methods_and_can_be_called_by_helpers():
    class Counter:
        step = 5

        @T.inline
        def add(self, B, times):
            if times:
                B[0] += self.step
                self.add(B, times - 1)

    def twice(B):
        Counter().add(B, 2)

    @T.prim_func(s_tir=True)
    def f(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        Counter().add(B, 3)
        twice(B)

    assert results(f) == [25, 0, 0, 0]


def test_the_blocks_of_each_macro_call_have_names_of_their_own():
    @T.inline
    def clear(B, i):
        with T.sblock("clear"):
            B[i] = 0

    @T.prim_func(s_tir=True)
    def f(B: T.Buffer((4,), "int32")):
        clear(B, 0)
        clear(B, 1)

    assert [node.name for node in nodes.walk(f) if isinstance(node, nodes.Block)] == ["root", "clear", "clear_1"]


def test_a_relax_macro_returns_its_value():
    @R.macro
    def doubled(x):
        y = R.add(x, x)
        return y

    @R.function
    def f(x: R.Tensor((2,), "float32")):
        return doubled(doubled(x))

    assert f(np.ones(2, "float32")).tolist() == [4, 4]


def test_a_template_is_read_for_each_specialization():
    @T.jit(is_stir=True)
    def shift(A: T.Optional(T.Buffer((4,), "int32")), B: T.Buffer((4,), "int32"), *, by: T.constexpr = 1):
        for i in range(4):
            B[i] = by + (0 if A is None else A[i])

    assert results(shift.specialize(by=5)) == [5, 6, 7, 8]
    assert shift.specialize() is shift.specialize()
    assert [param.name for param in shift.specialize(A=None).params] == ["B"]
    with pytest.raises(TypeError, match="`B` is neither"):
        shift.specialize(B=None)


def test_sizes_from_type_vars_shared_types_and_quotes_are_one():
    matrix, shape = R.Tensor((n, "batch"), "float32"), (n, 4)

    @R.function
    def f(x: matrix, y: R.Tensor(shape, "float32"), z: R.Tensor(("batch", n), "float32")):
        return x

    x, y, z = (param.ty.shape for param in f.params)
    assert x[0] is y[0] is z[1] and x[1] is z[0] and isinstance(z[0], nodes.Var)


def test_functions_made_elsewhere_join_a_module_and_classes_may_share_a_name():
    def make(gain):
        @T.prim_func(private=True, s_tir=True)
        def scale(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
            for i in range(4):
                B[i] = A[i] * gain

        return scale

    @I.ir_module
    class Module:
        I.module_attrs({"version": 1})
        kernel = make(2)

        @R.function
        def main(x: R.Tensor((4,), "int32")):
            return R.call_tir(Module.kernel, (x,), out_ty=R.Tensor((4,), "int32"))

    first = Module

    @tvmscript.ir_module
    class Module:
        other = make(first["kernel"].params[0].shape[0].value)

    assert tvmscript.compile(first)["main"](np.arange(4, dtype="int32")).tolist() == [0, 2, 4, 6]
    assert (first.attrs, list(Module.functions)) == ({"version": 1}, ["other"])


def test_a_function_in_a_plain_class_is_built_and_a_decorator_can_be_applied_later():
    class Holder:
        size = 4

        @T.prim_func
        def f(A: T.Buffer((size,), "int32")):
            A[0] = 1

    def f(A: T.Buffer((4,), "int32")):
        A[0] = 1

    tvmscript.assert_structural_equal(Holder.f, T.prim_func(f))


def test_a_mistake_in_an_annotation_is_reported_with_the_others():
    with pytest.raises(ScriptError) as caught:

        @T.prim_func
        def f(A: T.Buffer((4,), "flaot32"), B: T.Bufer((4,))):
            T.evalute(0)

    assert [item.span.text for item in caught.value.diagnostics] == ['"flaot32"', "T.Bufer", "T.evalute"]


def test_members_work_outside_scripts():
    assert (nodes.Var("x") + T.int32(1)).b.value == 1
    with pytest.raises(ScriptError, match="unknown dtype"):
        T.Buffer((4,), "flaot32")
    with pytest.raises(AttributeError, match="R.nn.relu"):
        R.relu  # noqa: B018
    assert {"matmul", "nn"} <= set(dir(R)) and "softmax" in dir(R.nn)
    assert list(inspect.signature(R.nn.softmax).parameters) == ["data", "axis"]


def test_a_reloaded_file_is_read_anew(tmp_path, monkeypatch):
    text = "from tvmscript import tirx as T\n@T.prim_func\ndef f():\n    T.evaluate({})\n"
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited.py").write_text(text.format(1))
    module = importlib.import_module("edited")
    (tmp_path / "edited.py").write_text(text.format(22))
    assert importlib.reload(module).f.body[0].value.value == 22
    del sys.modules["edited"]


def test_deep_ir_pickles_and_keeps_its_variables():
    function = tvmscript.parse(f"@T.prim_func\ndef f(x: T.int32):\n    T.evaluate({' + '.join(['x'] * 5000)})")
    again, x = pickle.loads(pickle.dumps((function, function.params[0])))
    tvmscript.assert_structural_equal(function, again)
    assert x is again.params[0]
    assert copy.deepcopy(function) is function
