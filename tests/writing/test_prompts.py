"""Decorators at real interactive prompts, on a pseudo-terminal."""

import glob
import os
import shutil
import sys
from pathlib import Path

import pytest

import tvmscript

pexpect = pytest.importorskip("pexpect")

TYPED = """\
from tvmscript import ir as I, tirx as T
def make(gain):
    @T.prim_func(s_tir=True)
    def scale(Y: T.Buffer((1,), "int32")):
        Y[0] += gain
        Y[0] += gain
        Y[0] = T.max(Y[0],

                     7)
    return scale

@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(Y: T.Buffer((1,), "int32")):
        Y[0] = 41

@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(Y: T.Buffer((1,), "int32")):
        Y[0] = 42

print("RESULT", Module["main"].body[0].value.value, len(make(3).body), make(3).body[0].value.b.value, "END")
"""


def interpreter(version):
    if version == "{}.{}".format(*sys.version_info):
        return sys.executable
    installed = glob.glob(os.path.expanduser(f"~/.pyenv/versions/{version}.*/bin/python"))
    return installed[0] if installed else shutil.which(f"python{version}") or pytest.skip(f"no Python {version}")


@pytest.fixture
def environment(tmp_path):
    """Lets any Python import the package and the pure-Python libraries that reading needs."""
    import lark
    import wcwidth

    for module in (lark, wcwidth):
        (tmp_path / module.__name__).symlink_to(Path(module.__file__).parent)
    path = os.pathsep.join([str(Path(tvmscript.__file__).parents[1]), str(tmp_path)])
    return {**os.environ, "PYTHONPATH": path, "HOME": str(tmp_path), "TERM": "xterm", "NO_COLOR": "1"}


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_the_basic_prompt(version, environment):
    environment["PYTHON_BASIC_REPL"] = "1"
    with pexpect.spawn(interpreter(version), ["-q"], env=environment, encoding="utf-8", timeout=60) as python:
        for line in TYPED.splitlines():
            python.expect_exact([">>> ", "... "])
            python.sendline(line)
        python.expect_exact([">>> "])
        assert "RESULT 42 3 3 END" in python.before


def test_the_prompt_of_python_3_13(environment):
    with pexpect.spawn(interpreter("3.13"), ["-q"], env=environment, encoding="utf-8", timeout=60) as python:
        python.expect_exact(">>> ")
        python.send(f"\x1b[200~{TYPED}\x1b[201~")
        python.expect_exact("END")
        python.send("\r")
        python.expect_exact("RESULT 42 3 3 END")


def test_a_program_on_the_command_line(environment):
    output = pexpect.spawn(sys.executable, ["-c", TYPED, "an argument"], env=environment, encoding="utf-8").read()
    assert "RESULT 42 3 3 END" in output


def test_ipython_shows_only_the_message(environment):
    pytest.importorskip("IPython")
    command = [
        "-m",
        "IPython",
        "--simple-prompt",
        "--no-banner",
        "-c",
        TYPED + "@T.prim_func\ndef f():\n    T.evalute(0)",
    ]
    output = pexpect.spawn(sys.executable, command, env=environment, encoding="utf-8", timeout=60).read()
    assert "RESULT 42 3 3 END" in output and "did you mean `T.evaluate`?" in output
    assert "Traceback" not in output
