"""Short rows, strides and transposes, whose lanes are moved as stretches of memory."""

import mmap
import random as randomness
from ctypes import CDLL, c_size_t, c_void_p

import numpy as np
import pytest
from kernel_scripts import function, random, source

import tvmscript
from tvmscript import nodes as ir
from tvmscript.backend.kernels import Kernel
from tvmscript.backend.library import emit
from tvmscript.backend.llvm import target
from tvmscript.backend.passes import finalize_function
from tvmscript.errors import RunError


def fenced(array, at_end):
    """A copy that touches a page which cannot be read, so that reading past it ends the test run."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), "uint8")
    for fence in (0, size + mmap.PAGESIZE):
        assert CDLL(None).mprotect(c_void_p(memory.ctypes.data + fence), c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (size - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def random_copy(seed):
    """A nest that reads and writes with any order and steps, its shapes just large enough. Gives text and shapes."""
    generator = randomness.Random(seed)
    pick, dtype = generator.choice, generator.choice(["float32", "float32", "float64", "int8", "float16"])
    extents = {"i": pick([2, 5, 24]), "j": pick([3, 8, 37, 100]), "k": pick([2, 3, 5, 7, 16, 21, 40])}
    window = pick([1, 1, 2, 3])

    def place(forms):
        names = generator.sample("ijk", 3) if generator.random() < 0.4 else "ijk"
        indices = [pick(forms).format(name, extents[name] - 1) for name in names]
        points = [{**dict.fromkeys("ijk", at), "r": r} for at in range(100) for r in range(window)]
        reached = [[eval(i, at) for at in points if at[name] < extents[name]] for i, name in zip(indices, names)]
        return ", ".join(indices), [max(each) + 1 for each in reached]

    read, x = place(
        ["{0}"] * 4 + ["{0} * 2 + r", "{0} * 5 + r", "{0} + r", "{1} - {0}", "{0} * 7 // 3", "{0} // 2", "0"]
    )
    written, y = place(["{0}"] * 6 + ["{0} * 2", "{1} - {0}"])
    value = pick(["{}"] * 3 + ["T.if_then_else(k + r > 1, {}, {})", "T.if_then_else(j % 3 < k, {}, {})"])
    value = value.format(f"X[{read}]", f"T.{dtype}(1)")
    rows = pick([extents["j"], extents["j"], "n"])
    body = f"for i, j, k, r in T.grid({extents['i']}, {rows}, {extents['k']}, {window}):\n"
    body += f"    Y[{written}] = Y[{written}] + {value}"
    text = source(f"X: {dtype}{x}, Y: {dtype}{y}, Size: i32[n]", body, "n")
    arrays = [np.random.default_rng(seed).integers(-9, 9, shape).astype(dtype) for shape in (x, y)]
    return text, *arrays, np.zeros(extents["j"] - pick([0, 0, 1, 3]), "int32")


@pytest.mark.parametrize("has_masks", [True, False])
def test_random_copies_agree_with_optimisation_on_and_off(has_masks, monkeypatch):
    if not has_masks:
        monkeypatch.setattr(target, "has_mask_registers", lambda: False)
    for seed in range(has_masks, 50, 2):
        text, x, y, size = random_copy(seed)
        parsed, expected = tvmscript.parse(text), y.copy()
        Kernel(parsed, optimize=False)(x, expected, size)
        run = Kernel(parsed)
        for at_end in (False, True):
            run(fenced(x, at_end), actual := fenced(y, at_end), size)
            np.testing.assert_array_equal(actual, expected, err_msg=text)


@pytest.mark.parametrize(
    ("shape", "result", "index", "expected"),
    [
        ((300, 203), (203, 300), "j, i", lambda x: x.T),
        ((3, 1001), (1001, 3), "j, i", lambda x: x.T),
        ((1001, 4), (1001, 3), "i, 3 - j", lambda x: x[:, :0:-1]),
        ((40, 100), (40, 200), "i, j // 2", lambda x: x.repeat(2, 1)),
        ((400, 3), (400, 15), "i, j % 3", lambda x: np.tile(x, 5)),
        ((40, 500), (40, 100), "i, j * 5", lambda x: x[:, ::5]),
    ],
)
def test_strided_copies_are_vectors_without_gathers(shape, result, index, expected):
    parsed = function(f"X: f32{[*shape]}, Y: f32{[*result]}", f"for i, j in T.grid{result}:\n    Y[i, j] = X[{index}]")
    code = emit(ir.IRModule({"main": parsed}), "llvm")
    assert b"shufflevector" in code
    assert b"masked.gather" not in code
    assert b"masked.scatter" not in code
    Kernel(parsed)(x := random(*shape), y := random(*result))
    np.testing.assert_array_equal(y, expected(x))


def test_a_condition_over_many_rows_reads_nothing_past_their_shared_operand():
    body = "for j, k, r in T.grid(1001, 6, 4):\n    if k % 3 < j:\n        Y[j, 5 - k] += X[r, k]"
    run = Kernel(function("X: int16[4, 6], Y: int16[1001, 6]", body))
    run(fenced(np.ones((4, 6), "int16"), at_end=True), y := np.zeros((1001, 6), "int16"))
    np.testing.assert_array_equal(y[:, ::-1], 4 * (np.arange(6) % 3 < np.arange(1001)[:, None]))


def test_a_packed_row_still_names_the_index_that_is_out_of_range():
    run = Kernel(function("X: f32[999, 4], Y: f32[1000, 3]", "for i, j in T.grid(1000, 3):\n    Y[i, j] = X[i, j]"))
    with pytest.raises(RunError, match=r"index \[999, 0\] is out of range for `X`"):
        run(random(999, 4), random(1000, 3))


def test_a_window_along_memory_is_one_reduction():
    body = """
    for c, i, j in T.grid(64, 7, 7):
        with T.sblock("total"):
            vc, vi, vj = T.axis.remap("SRR", [c, i, j])
            with T.init():
                Y[vc] = 0.0
            Y[vc] = Y[vc] + X[vc, vi, vj]
    """
    parsed = function("X: f32[64, 7, 7], Y: f32[64]", body)
    loops = [item for item in ir.walk(finalize_function(parsed)) if isinstance(item, ir.For)]
    assert [loop.extent.value for loop in loops if loop.kind == "vectorized"] == [49]
    Kernel(parsed)(x := random(64, 7, 7), y := random(64))
    np.testing.assert_allclose(y, x.sum((1, 2)), atol=1e-5)
