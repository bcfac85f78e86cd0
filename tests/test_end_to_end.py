import runpy
from pathlib import Path

import numpy as np

import tvmscript
from tvmscript.cli import main

LINEAR = Path(__file__).parents[1] / "examples" / "linear.py"


def test_decorators_and_parse_file_read_the_same_module():
    tvmscript.assert_structural_equal(runpy.run_path(str(LINEAR))["Linear"], tvmscript.parse_file(LINEAR)["Linear"])


def test_the_example_agrees_with_numpy():
    x, weight, bias = (np.random.default_rng(0).normal(size=shape).astype("float32") for shape in [(5, 8), (8, 4), 4])
    result = tvmscript.compile(tvmscript.parse_file(LINEAR)["Linear"])["main"](x, weight, bias)
    np.testing.assert_allclose(result, np.maximum(x @ weight + bias, 0).sum(axis=1), rtol=1e-5)


def test_the_example_survives_a_round_trip():
    tvmscript.testing.assert_roundtrip(tvmscript.parse_file(LINEAR)["Linear"])


def test_run_says_which_sizes_it_picked(capsys):
    assert main(["run", str(LINEAR)]) == 0
    assert "n = " in capsys.readouterr().out
