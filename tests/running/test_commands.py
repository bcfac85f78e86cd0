import os
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tvmscript
from tvmscript import nodes as ir
from tvmscript.cli import main
from tvmscript.cli.run import summary
from tvmscript.inputs import make_inputs, outputs
from tvmscript.testing import assert_roundtrip

MODEL = """
@I.ir_module
class Model:
    @R.function
    def forward(x: R.Tensor(("n", 3), "float32"), bias: R.Tensor((3,), "float32")):
        return (Model.shift(x, bias), R.shape_of(x))

    @R.function
    def shift(x: R.Tensor(("n", 3), "float32"), bias: R.Tensor((3,), "float32")) -> R.Tensor(("n", 3), "float32"):
        return x + bias

    @T.prim_func(s_tir=True)
    def scale(X: T.Buffer((2,), "bfloat16"), factor: T.float32, file: T.Buffer((2,), "bfloat16")):
        for i in range(2):
            file[i] = X[i] * T.Cast("bfloat16", factor)
"""


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(MODEL)


def test_run_says_what_it_chose(capsys):
    assert main(["run", "model.py"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["running Model.forward on inputs from seed 0", "sizes: n = 4"]
    assert lines[2].startswith("result0: float32 (4, 3)  min ")
    assert lines[3] == "result1: int64 (2,)  [4, 3]"


def test_the_seed_decides_the_inputs(capsys):
    results = []
    for seed in "112":
        main(["run", "model.py", "--seed", seed, "--size", "n=7"])
        results.append(capsys.readouterr().out.splitlines()[2])
    assert "(7, 3)" in results[0] and results[0] == results[1] != results[2]


def test_files_in_and_out():
    x, bias = np.ones((5, 3), "float32"), np.arange(3, dtype="float32")
    np.save("x.npy", x)
    np.savez("weights.npz", bias=bias)
    assert main(["run", "model.py", "-f", "shift", "-i", "x.npy", "-i", "weights.npz", "-o", "out.npz"]) == 0
    np.testing.assert_array_equal(np.load("out.npz")["result"], x + bias)


def test_a_kernel_reports_the_buffers_that_it_writes():
    np.save("x.npy", np.array([1, 2], ml_dtypes.bfloat16))
    assert main(["run", "model.py", "-f", "Model.scale", "-i", "X=x.npy", "-i", "factor=1.5", "-o", "out.npz"]) == 0
    assert list(np.load("out.npz")) == ["file"]
    assert np.load("out.npz")["file"].view(ml_dtypes.bfloat16).tolist() == [1.5, 3]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["-f", "forwad"], 2, "did you mean `forward`"),
        (["--size", "m=3"], 2, "no size `m`; the choices are: n"),
        (["--size", "n=1000000000000"], 1, "at most"),
        (["-i", "bais=1"], 2, "did you mean `bias`"),
        (["-i", "missing.npy"], 2, "missing.npy: No such file"),
        (["-i", "model.py"], 2, "not a .npy or .npz file"),
        (["-i", "x=1"], 1, "`x` must be"),
        (["-o", "model.py"], 2, "would overwrite"),
    ],
)
def test_run_errors(capsys, options, status, message):
    assert main(["run", "model.py", *options]) == status
    assert message in capsys.readouterr().err


def test_summaries_count_what_is_not_finite():
    values = np.array([np.nan, np.inf, *range(9)], "float16")
    assert summary(values) == "float16 (11,)  min 0  mean 4  max 8  1 NaN  1 infinite"
    assert summary(values[:0]) == "float16 (0,)  []"
    assert summary(values > 5) == "bool (11,)  4 of 11 true"


@pytest.mark.parametrize(
    ("kind", "text"),
    [("legalize", "R.call_tir("), ("lower_dataflow", "alloc_tensor("), ("llvm", "define "), ("asm", "__tvm_ffi_add")],
)
def test_build_prints_each_step(capsys, kind, text):
    assert main(["build", "model.py", "--emit", kind]) == 0
    assert text in capsys.readouterr().out


def test_a_built_library_has_the_kernels_of_relax_functions():
    import tvm_ffi

    assert main(["build", "model.py", "-f", "shift"]) == 0
    x, bias, out = np.ones((2, 3), "float32"), np.arange(3, dtype="float32"), np.zeros((2, 3), "float32")
    tvm_ffi.load_module("./model.so")["add"](x, bias, out)
    np.testing.assert_array_equal(out, x + bias)


def run(function, arguments):
    return outputs(function, arguments, tvmscript.compile(function)(*arguments))


def test_inputs_for_each_kind_of_parameter():
    function = tvmscript.parse("""
@R.function
def f(a: R.Tensor(("n // 16", "m"), "float8_e4m3fn"), s: R.Shape(["n"]), t: R.Tuple(T.bool, R.Tensor), k: T.uint8):
    return (a, s, t, k)
""")
    arguments, sizes = make_inputs(function, {"m": 3, "k": 9})
    assert sizes == {"n": 16, "m": 3, "k": 9}
    assert {name: (array.dtype.name, array.shape) for name, array in run(function, arguments).items()} == {
        "result0": ("float8_e4m3fn", (1, 3)),
        "result1": ("int64", (1,)),
        "result2_0": ("bool", ()),
        "result2_1": ("float32", (4, 4)),
        "result3": ("uint8", ()),
    }


def test_inputs_satisfy_a_cast_and_stated_bounds():
    function = tvmscript.parse("""
@R.function
def f(x: R.Any):
    R.func_attr({"tir_var_upper_bound": {"n": 3, "other": "junk"}})
    n = T.int64()
    return R.match_cast(x, R.Tensor((n, 7), "int8"))
""")
    assert run(function, make_inputs(function)[0])["result"].shape == (3, 7)


def test_made_up_integers_can_index_and_divide():
    function = tvmscript.parse("""
@T.prim_func(s_tir=True)
def f(table: T.Buffer((3,), "int32"), indices: T.Buffer((99,), "int32")):
    for i in range(99):
        indices[i] = 7 // table[indices[i]]
""")
    assert assert_roundtrip(function) == {}


def test_a_round_trip_names_what_could_not_run():
    node = tvmscript.parse(
        '@R.function\ndef f(x: R.Tensor):\n    return R.call_pure_packed("absent", x, ty_args=R.Any)'
    )
    assert "no packed function 'absent'" in assert_roundtrip(node)["f"]
    assert assert_roundtrip(node, packed={"absent": lambda x: x}) == {}
    counter = iter(range(2))
    with pytest.raises(AssertionError, match="computes another `result`"):
        assert_roundtrip(node, packed={"absent": lambda x: x + next(counter)})


def test_a_round_trip_notices_a_printer_that_changes_the_program(monkeypatch):
    node = tvmscript.parse(MODEL)
    monkeypatch.setattr(ir.IRModule, "script", lambda self, **options: MODEL.replace("x + bias", "x - bias"))
    with pytest.raises(AssertionError, match="differ"):
        assert_roundtrip(node)


COMMANDS = [
    ["show"],
    ["check"],
    ["diff", "model.py"],
    ["run"],
    ["upgrade", "--diff"],
    ["build", "--emit", "llvm"],
]
OLD_KERNEL = '@T.prim_func\ndef f(A: T.Buffer((2,), "int32")):\n    with T.block("b"):\n        A[0] = 1\n'
ENDLESS = (
    '@T.prim_func(s_tir=True)\ndef f(A: T.Buffer((2,), "int32")):\n    while A[0] >= 0:\n        A[1] = A[1] + 1\n'
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")


def started(*words, **streams):
    """With buffered output, as users have it."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    return subprocess.Popen([sys.executable, "-m", "tvmscript", *words], env=environment, **streams)


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_a_missing_or_binary_file_gets_a_message_and_its_status(words, capsys):
    Path("binary.py").write_bytes(b"\x00\xff\xfe\x80")
    assert main([*words, "missing.py"]) == 2
    assert "missing.py: No such file" in capsys.readouterr().err
    assert main([*words, "binary.py"]) == (2 if words[0] == "diff" else 1)
    assert "binary.py is not UTF-8 text" in "".join(capsys.readouterr())


@pytest.mark.parametrize("words", [["show"], ["build"], ["run"], ["diff", "old.py"]], ids=lambda words: words[0])
def test_no_output_overwrites_an_input(words, capsys):
    Path("old.py").write_text(OLD_KERNEL)
    os.link("model.py", "link.py")
    assert main([*words, "model.py", "-o", "link.py"]) == 2
    assert "would overwrite" in capsys.readouterr().err and Path("model.py").read_text() == MODEL


@posix_only
@pytest.mark.parametrize("words", [*COMMANDS, ["show", "--help"], ["show", "-f", "absent"]], ids=" ".join)
def test_a_closed_pipe_gives_its_status(words):
    Path("old.py").write_text(OLD_KERNEL)
    reading, writing = os.pipe()
    os.close(reading)
    with started(*words, "old.py", stdout=writing, stderr=writing) as process:
        os.close(writing)
        assert process.wait() == 141


def test_a_command_needs_no_standard_output(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert main(["check", "model.py"]) == 0
    sys.stdout.close()


@posix_only
def test_ctrl_c_leaves_no_worker_running():
    Path("mistake.py").write_text(OLD_KERNEL.replace("A[0]", "B[0]"))
    Path("endless.py").write_text(ENDLESS)
    words = ["check", "--roundtrip", "--jobs", "2", "mistake.py", "endless.py"]
    with started(*words, start_new_session=True) as process:
        assert b"mistake.py" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        try:
            # The pipes stay open for as long as a worker lives.
            assert b"Traceback" not in process.communicate(timeout=20)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == -signal.SIGINT


def test_diff_takes_sizes_and_seeds_as_run_does(capsys):
    assert main(["diff", "model.py", "model.py", "--run", "--size", "n=2,m=3"]) == 0
    assert "forward, result0: identical" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(["diff", "model.py", "model.py", "--run", "--seed", "-1"])
    assert "expected a whole number" in capsys.readouterr().err
