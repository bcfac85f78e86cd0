import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tvmscript

programs = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "programs.py"))
A = np.arange(64, dtype="int32")


def first_output(function):
    B = np.zeros(64, "int32")
    tvmscript.compile(function)(A, B)
    return B[0]


def reads_back_and_diffs(text, old, new):
    limit = sys.getrecursionlimit()
    node = tvmscript.parse(text)
    again = tvmscript.parse(node.script())
    assert tvmscript.structural_equal(node, again)
    assert tvmscript.structural_hash(node) == tvmscript.structural_hash(again)
    assert len(tvmscript.diff(node, tvmscript.parse(new.join(text.rsplit(old, 1)))).changes) == 1
    assert sys.getrecursionlimit() == limit
    return node


@pytest.mark.parametrize(
    ("program", "size", "expected"),
    [
        ("long_sum", 10_000, sum(term % 64 for term in range(10_000))),
        ("nested_statements", 1_000, 1),
        ("nested_brackets", 1_000, 0),
        ("sequential_bindings", 5_000, sum(at % 64 for at in range(5_000))),
    ],
)
def test_large_kernels_parse_print_compare_diff_and_run(program, size, expected):
    assert first_output(reads_back_and_diffs(programs[program](size), "A[1]", "A[2]")) == expected


def test_a_long_graph_parses_prints_compares_and_diffs():
    function = reads_back_and_diffs(programs["relax_bindings"](100_000), "R.add(", "R.subtract(")
    assert len(function.body.blocks[0].bindings) == 100_000


def test_threads_parse_print_and_run_at_once():
    def work(terms):
        return first_output(tvmscript.parse(tvmscript.parse(programs["long_sum"](terms)).script()))

    sizes = range(1_200, 1_208)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, sizes)) == [sum(term % 64 for term in range(terms)) for terms in sizes]
