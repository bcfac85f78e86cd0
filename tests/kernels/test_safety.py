"""Bad indices, divisors, sizes and arguments are errors, and unusual arrays give the right result."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernel_scripts import function, kernel, random

from tvmscript.backend.kernels import Kernel
from tvmscript.backend.llvm.unit import Unit
from tvmscript.errors import RunError

DOUBLE = ("X: f32[m, n], Y: f32[m, n]", "for i, j in T.grid(m, n):\n    Y[i, j] = X[i, j] * 2.0", "mn")


@pytest.fixture(scope="module", params=["checked in Python", "native"])
def double(request):
    compiled = kernel(*DOUBLE)
    return compiled.trusted if request.param == "native" else compiled._checked


@pytest.mark.parametrize("size", [8, 100, 1 << 21])
@pytest.mark.parametrize("bad", [-1, 8])
def test_a_bad_index_names_buffer_index_shape_and_line(size, bad):
    run = kernel("X: f32[2, 8], At: i32[n], Y: f32[n]", "for i in range(n):\n    Y[i] = X[1, At[i]]", "n")
    places = np.zeros(size, "int32")
    places[-3] = bad
    for call in (run, run.trusted):
        with pytest.raises(
            RunError, match=rf":8:9: error: index \[1, {bad}\] is out of range for `X` with shape \(2, 8\)"
        ):
            call(random(2, 8), places, np.zeros(size, "float32"))


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n + 1):\n    X[i] = 0",
        "for i in range(n):\n    X[i - 1] = 0",
        "for i, j in T.grid((n + 15) // 16, 16):\n    X[i * 16 + j] = 0",
        "for i in range(n):\n    if i + 1 <= n:\n        X[i + 1] = 0",
        "for i in range(n):\n    X[T.min(i + 1, n)] = 0",
        "for i in range(n):\n    X[T.truncmod(i - 3, n)] = 0",
        "if big >= 0 and big + 10 < n:\n    X[big] = 0",
        "X[T.Ramp(n - 3, 1, 4)] = T.Broadcast(0, 4)",
        "if X[0] < n:\n    X[0] = 99\n    X[X[0]] = 0",
        'X[T.Cast("int8", T.min(big, 200))] = 0',
    ],
)
def test_near_misses_are_not_proved(body):
    memory = np.ones(300, "int32")
    with pytest.raises(RunError, match="out of range"):
        kernel("X: i32[n], big: T.int64", body, "n")(memory[100:141], 2**63 - 1)
    assert memory[:100].all() and memory[141:].all()


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n):\n    X[n - 1 - i] = X[i // 2] + X[(i + 5) % n] + X[T.max(i - 1, 0)]",
        "for i, j in T.grid((n + 15) // 16, 16):\n    if i * 16 + j < n:\n        X[i * 16 + j] = 0",
        "for i in range(n + 2):\n    T.evaluate(T.if_then_else(1 <= i and i <= n, X[i - 1], 0))",
        "for f in range(n * 4):\n    X[f // 4] = X[f % n]",
    ],
)
def test_what_is_in_range_is_not_checked(body):
    unit = Unit(None)
    unit.function(function("X: i32[n]", body, "n"))
    assert [failure.kind for failure in unit.failures] == ["ValueError"]


def test_what_is_not_evaluated_cannot_fail():
    body = "for i in range(40):\n    Y[i] = T.Select(i < 3 and X[i] != 0, 12 // X[i], -1)"
    kernel("X: i32[3], Y: i32[40]", body)(np.array([4, 0, 3], "int32"), output := np.zeros(40, "int32"))
    assert output.tolist() == [3, -1, 4] + [-1] * 37


@pytest.mark.parametrize("formula", ["7 // X[i]", "7 % X[i]", "X[i // n]", "T.truncdiv(i, X[i])"])
def test_division_by_zero(formula):
    with pytest.raises(RunError, match="integer division by zero"):
        kernel("X: i32[64], Y: i32[64], Z: i32[n]", f"for i in range(64):\n    Y[i] = {formula}", "n")(
            np.arange(64, dtype="int32"), np.zeros(64, "int32"), np.zeros(0, "int32")
        )


@pytest.mark.parametrize("size", [-1, 1 << 25, 1 << 32, 1 << 62])
def test_failed_allocation(size):
    with pytest.raises(RunError, match="cannot allocate `B` with shape"):
        kernel("n: T.int64", "B = T.alloc_buffer((n, n))\nB[0, 0] = 1.0")(size)


def test_large_buffers_are_not_on_the_stack():
    kernel("Y: f32[1]", "B = T.alloc_buffer((1 << 23,))\nB[8000000] = 3.0\nY[0] = B[8000000]")(output := random(1))
    assert output[0] == 3


def test_assertions():
    run = kernel("n: T.int32", 'assert n > 0, "100% \\x1b[31m needed"')
    run(1)
    with pytest.raises(RunError, match=r"assertion failed: 100% \\x1b\[31m needed"):
        run(0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([random(2, 3)], r"takes 2 arguments \(X, Y\), got 1"),
        ([random(2, 3, dtype="float64"), random(2, 3)], r"`X` must be float32 \(m, n\), got float64 \(2, 3\)"),
        ([random(6), random(2, 3)], r"`X` must be float32 \(m, n\), got float32 \(6,\)"),
        ([random(2, 3), random(2, 4)], r"`Y` must have shape \(m, n\) = \(2, 3\), got \(2, 4\)"),
        ([[[1.0]], random(1, 1)], "`X` must be an array of numbers, got a list"),
        ([random(2, 3), np.frombuffer(bytes(24), "float32").reshape(2, 3)], "`Y` is written to, but .* read-only"),
        ([random(2, 3), np.lib.stride_tricks.as_strided(random(3), (2, 3), (0, 4))], "share memory"),
    ],
)
def test_wrong_arrays(double, arguments, message):
    with pytest.raises(RunError, match=message):
        double(*arguments)


@pytest.mark.parametrize("value", [128, 2**70, 1.5, "1", None])
def test_wrong_numbers(value):
    with pytest.raises(RunError, match="argument `n` must"):
        kernel("n: T.int8", "T.evaluate(n)").trusted(value)


def test_an_index_that_wraps_leaves_zeros_in_a_new_buffer():
    body = """
    New = T.alloc_buffer((2048,), "int32")
    for i in range(2048):
        New[T.Cast("uint8", i)] = 1
    for i in range(2048):
        Y[i] = New[i]
        New[i] = 7
    """
    run, y = kernel("Y: i32[2048]", body), np.zeros(2048, "int32")
    for _ in range(3):
        run(y)
        assert y.tolist() == [1] * 256 + [0] * 1792


def test_unusual_arrays(double):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = random(6, 40)
    unaligned = np.zeros(961, "uint8")[1:].view("float32").reshape(6, 40)
    for output in (np.zeros((40, 6), "float32").T, np.zeros((6, 80), "float32")[::-1, ::2], x.astype(">f4"), unaligned):
        double(np.asfortranarray(x), output)
        np.testing.assert_array_equal(output, x * 2)
    double(np.broadcast_to(x[0], x.shape), Foreign(output := np.zeros_like(x)))
    np.testing.assert_array_equal(output[5], x[0] * 2)
    double(random(0, 3), random(0, 3))


def test_overlapping_arrays_see_each_store_in_order(double):
    memory = np.ones(41, "float32")
    double(memory[None, :-1], memory[None, 1:])
    np.testing.assert_array_equal(memory, 2.0 ** np.arange(41))
    memory = np.ones((8, 80), "float32")
    double(memory[:, ::2], memory[:, ::2])
    double(memory[:, ::2], memory[:, 1::2])
    assert memory[7, -2:].tolist() == [2, 4]
    with pytest.raises(RunError, match="overlap"):
        double(memory[:, 1:], memory[:, :-1])


def compile_and_run(factor):
    run = Kernel(function(DOUBLE[0], DOUBLE[1].replace("2.0", f"{factor}.0"), "mn"))
    x, y = np.ones((1000, 1000), "float32"), np.zeros((1000, 1000), "float32")
    for _ in range(20):
        run(x, y)
    return float(y.min()), float(y.max())


def test_threads_compile_and_run_at_once():
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(compile_and_run, range(2, 10))) == [(factor, factor) for factor in range(2, 10)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_compiles_and_runs():
    def child():
        assert compile_and_run(3) == (3, 3)

    compile_and_run(2)
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
