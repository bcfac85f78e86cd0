import signal
import subprocess
import sys

import pytest

import tvmscript
from tvmscript.cli import main

KERNEL = '@T.prim_func(s_tir=True)\ndef f(A: T.Buffer((4,), "int32")):\n'
GRAPH = '@R.function\ndef f(x: R.Tensor((4,), "float32")):\n'


def doubling(first, step, last):
    return first + "".join(step.format(old=f"t{at}", new=f"t{at + 1}") + "\n" for at in range(80)) + last


TOO_MUCH = {
    "integer": KERNEL + "    A[0] = 9**9**9",
    "list": KERNEL + '    T.func_attr({"a": [0] * 10**10})',
    "range": KERNEL + "    A[0] = sum(range(10**12))",
    "endless lambda": KERNEL + "    A[0] = (lambda f: f(f))(lambda f: f(f))",
    "brackets": KERNEL + "    A[0] = " + "(" * 3_000 + "1" + ")" * 3_000,
    "depth": KERNEL + "    A[0] = " + "~" * 60_000 + "A[0]",
    "branches": KERNEL + "    if A[0] == 0:\n        A[1] = 0\n" + "    elif A[0] == 1:\n        A[1] = 1\n" * 2_100,
    "scopes": KERNEL + '    T.attr(0, "a", 1)\n' * 2_100,
    "grid": KERNEL + "    for v in T.grid(*[1] * 2000):\n        A[0] = 1",
    "rank": GRAPH.replace("(4,), ", "ndim=10**10, dtype=") + "    return x",
    "shared expression": doubling(KERNEL + "    t0 = T.meta_var(A[0])\n", "    {new} = T.meta_var({old} + {old})", ""),
    "shared operand": KERNEL + "    A[0] = " + "T.abs(" * 80 + "A[0]" + ")" * 80,
    "shared tuple": doubling(GRAPH + "    t0 = x\n", "    {new} = ({old}, {old})", "    return t80"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_past_a_limit_comes_a_refusal_with_its_place(name):
    with pytest.raises(tvmscript.ScriptError, match=r"<script>:\d+:\d+: error: .*limit"):
        tvmscript.parse(TOO_MUCH[name])


@pytest.mark.parametrize(
    "expression",
    [
        '__import__("pathlib").Path("{path}").touch()',
        'open("{path}", "w")',
        "().__class__.__base__.__subclasses__()",
        "T.exp.function.__globals__",
        "A.replace",
        'f"{{A.__class__}}"',
        'tvm.ir.load_json(open("{path}", "w"))',
    ],
)
def test_text_reaches_nothing_of_pythons(expression, tmp_path):
    with pytest.raises(tvmscript.ScriptError):
        tvmscript.parse(f'{KERNEL}    T.func_attr({{"a": {expression.format(path=tmp_path / "made")}}})')
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["show", "run", "build"])
@pytest.mark.parametrize("content", [None, b"", b"\x00\xff\xfe\x80"], ids=["missing", "empty", "binary"])
def test_a_useless_file_gets_a_message(command, content, tmp_path, capsys):
    if content is not None:
        (tmp_path / "x.py").write_bytes(content)
    assert main([command, str(tmp_path / "x.py")]) in (1, 2)
    assert "x.py" in capsys.readouterr().err


def started(tmp_path, command, text):
    (tmp_path / "x.py").write_text(text)
    arguments = [sys.executable, "-u", "-m", "tvmscript", command, str(tmp_path / "x.py")]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_a_closed_pipe_ends_quietly(tmp_path):
    with started(tmp_path, "show", KERNEL + "    A[0] = A[1]\n" * 20_000) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_an_endless_kernel(tmp_path):
    with started(tmp_path, "run", KERNEL + "    while A[0] >= 0:\n        A[1] = A[1] + 1\n") as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(10) in (-signal.SIGINT, 130)
        finally:
            process.kill()
        assert b"Traceback" not in process.stderr.read()
