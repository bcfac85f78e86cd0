import ml_dtypes
import numpy as np
import pytest

import tvmscript
from tvmscript import nodes as ir
from tvmscript.cli import main
from tvmscript.cli.run import summary
from tvmscript.inputs import make_inputs, run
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


def test_inputs_for_each_kind_of_parameter():
    function = tvmscript.parse("""
@R.function
def f(a: R.Tensor(("n // 16", "m"), "float8_e4m3fn"), s: R.Shape(["n"]), t: R.Tuple(T.bool, R.Tensor), k: T.uint8):
    return (a, s, t, k)
""")
    arguments, sizes = make_inputs(function, {"m": 3, "k": 9})
    assert sizes == {"n": 16, "m": 3, "k": 9}
    assert {name: (array.dtype.name, array.shape) for name, array in run(function, "f", arguments).items()} == {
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
    assert run(function, "f", make_inputs(function)[0])["result"].shape == (3, 7)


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
