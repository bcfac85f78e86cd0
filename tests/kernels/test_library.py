"""Built libraries, loaded and called by the real tvm-ffi."""

import numpy as np
import pytest
import tvm_ffi
from kernel_scripts import function, random

from tvmscript import nodes as ir
from tvmscript.backend.library import emit
from tvmscript.errors import ScriptError

AWKWARD = 'a "b"; call void abort() %s'
FUNCTIONS = {
    "scale": (
        "X: f32[m, n], Y: f32[m, n], by: T.float32",
        "for i in T.parallel(m):\n    for j in range(n):\n        Y[i, j] = T.exp(X[i, j]) * by",
        "mn",
    ),
    "pick": ("X: int8[4], at: T.int32", "return X[at]", "", " -> T.int8"),
    "free": ("a: T.handle", 'A = T.match_buffer(a, (3,), "float64", strides=(s,))\nA[2] = T.float64(5)', "s"),
    AWKWARD: ("n: T.int32", f"assert n > 0, {AWKWARD!r}"),
}
MODULE = ir.IRModule(
    {name: function(*parts).replace(attrs={"global_symbol": name}) for name, parts in FUNCTIONS.items()}
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("built") / "kernels.so"
    path.write_bytes(emit(MODULE, "so"))
    return tvm_ffi.load_module(str(path))


@pytest.mark.parametrize("shape", [(0, 3), (3, 5), (700, 900)])
def test_tensors_and_numbers(library, shape):
    x, y = random(*shape), np.zeros(shape, "float32")
    assert library["scale"](x, tvm_ffi.from_dlpack(y), 2) is None
    np.testing.assert_allclose(y, np.exp(x) * 2, rtol=1e-6)


def test_results_strides_and_overlap(library):
    assert library["pick"](np.array([1, 2, -3, 4], "int8"), 2) == -3
    library["free"]((memory := np.zeros(6))[::2])
    assert memory.tolist() == [0, 0, 0, 0, 5, 0]
    memory = np.zeros(41, "float32")
    library["scale"](memory[None, :-1], memory[None, 1:], 0.25)
    np.testing.assert_allclose(memory[1:], np.exp(memory[:-1]) / 4, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "message"),
    [
        ("pick", [np.zeros(4, "int8"), 4], IndexError, r":4:5: index \[4\] is out of range for `X` with shape \(4,\)"),
        ("pick", [np.zeros(4, "int8")], TypeError, "takes 2 arguments, got 1"),
        ("pick", [np.zeros(4, "uint8"), 0], TypeError, "must have dtype int8"),
        ("pick", [np.zeros(5, "int8"), 0], ValueError, r"must have shape \(4,\), got \(5,\)"),
        ("pick", [np.zeros((2, 2), "int8"), 0], ValueError, "must have 1 dimensions, got 2"),
        ("pick", [np.zeros(8, "int8")[::2], 0], ValueError, "must be contiguous"),
        ("pick", [np.zeros(4, "int8"), 2**40], ValueError, "must fit int32"),
        ("pick", [3, 0], TypeError, "must be a tensor"),
        (AWKWARD, [0], RuntimeError, r'a "b"; call void abort\(\) %s'),
    ],
)
def test_failures_are_raised_through_tvm_ffi(library, name, arguments, kind, message):
    with pytest.raises(kind, match=message):
        library[name](*arguments)


@pytest.mark.parametrize("kind", ["llvm", "asm", "object"])
def test_each_kind_holds_the_symbol(kind):
    assert b"__tvm_ffi_pick" in emit(ir.IRModule({"pick": MODULE["pick"]}), kind)


def test_a_library_cannot_call_python():
    with pytest.raises(ScriptError, match="packed function `mine`"):
        emit(ir.IRModule({"main": function("n: T.int32", 'T.call_packed("mine", n)')}), "llvm")
