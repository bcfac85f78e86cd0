"""How many of the scripts in apache/tvm's own parser tests build with only their imports pointed at us.

    python benchmarks/upstream_scripts.py PATH_TO_TVM_CHECKOUT PYTHON_WITH_TVM

This runs the test files, statement by statement, first with TVM and then with us. A definition counts if TVM builds
it and it needs no other part of TVM. One that builds is also printed, and compared with what TVM printed.
"""

import ast
import builtins
import contextlib
import io
import itertools
import json
import linecache
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MARKERS = re.compile(r"\b(prim_func|function|ir_module)\b")
OUR_IMPORTS = [
    (r"from tvm\.script(\.parser)? import", "from tvmscript import"),
    (r"from tvm\.script(?:\.parser)?\.(tirx|relax|ir) import", r"from tvmscript.\1 import"),
    (r"@tvm\.script\.ir_module", '@__import__("tvmscript").ir_module'),
]


def is_script(statement):
    return any(MARKERS.search(ast.unparse(item)) for item in getattr(statement, "decorator_list", ()))


def guarded(statements):
    """Each statement in a `with` that notes how it went and lets the next one run."""
    for statement in statements:
        if not is_script(statement):
            for suite in ("body", "orelse"):
                if isinstance(getattr(statement, suite, None), list) and not isinstance(statement, ast.ClassDef):
                    setattr(statement, suite, list(guarded(getattr(statement, suite))))
        is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if is_docstring or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__"):
            yield statement
            continue
        name = statement.name if is_script(statement) else None
        # `tvm.ir.assert_structural_equal(factory(16), ...)` must call the factory even without TVM.
        is_check = isinstance(statement, ast.Expr) and "assert_structural_equal" in ast.unparse(statement)
        parts = (
            [ast.copy_location(ast.Expr(arg), arg) for arg in getattr(statement.value, "args", ())] if is_check else []
        )
        for part in parts or [statement]:
            guard = ast.parse(f"with guard({statement.lineno}, {name!r}): pass").body[0]
            guard.body = [part]
            yield guard


class Guard:
    outcomes = {}

    def __init__(self, line, name):
        self.line, self.name = line, name

    def __enter__(self):
        pass

    def __exit__(self, cls, error, traceback):
        frame = sys._getframe(1)
        key = f"{Path(frame.f_code.co_filename).name}:{self.line}"
        if self.name and not self.outcomes.get(key, {}).get("error"):
            self.outcomes[key] = {"error": f"{cls.__name__}: {error}"} if cls else {"text": text_of(frame, self.name)}
        return True


def text_of(frame, name):
    with contextlib.suppress(Exception):
        return frame.f_locals[name].script()


def argument_sets(function):
    groups = []
    for mark in getattr(function, "pytestmark", ()):
        if mark.name == "parametrize":
            names = re.findall(r"\w+", str(mark.args[0]))
            rows = [row.values if hasattr(row, "marks") else row if names[1:] else [row] for row in mark.args[1] or ()]
            groups.append([dict(zip(names, row)) for row in rows])
    return [{k: v for part in parts for k, v in part.items()} for parts in itertools.product(*groups)]


def run_file(path, ours):
    text = path.read_text()
    for pattern, replacement in OUR_IMPORTS * ours:
        text = re.sub(pattern, replacement, text)
    linecache.cache[str(path)] = (len(text), None, text.splitlines(True), str(path))
    tree = ast.parse(text)
    tree.body = list(guarded(tree.body))
    module = sys.modules["upstream"] = type(sys)("upstream")
    module.__file__ = str(path)
    exec(compile(tree, str(path), "exec"), vars(module))
    for function in list(vars(module).values()):
        if getattr(getattr(function, "__code__", None), "co_filename", None) == str(path):
            for arguments in argument_sets(function):
                with contextlib.suppress(BaseException):
                    function(**arguments)


def outcomes(checkout, ours):
    builtins.guard = Guard
    tests = Path(checkout, "tests", "python")
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        for path in [*sorted(tests.glob("tvmscript/*.py")), tests / "relax" / "test_tvmscript_parser.py"]:
            run_file(path, ours)
    return Guard.outcomes


def needs_tvm(error):
    """Whether a failure comes from a name that TVM, or a statement that used it, would have defined."""
    return re.search(r"`\w+` is not defined|\btopi\.|NameError|UnboundLocalError", error)


def main(checkout, python):
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "outcomes.json")
        subprocess.run([python, __file__, "--reference", checkout, result], check=True, stderr=subprocess.DEVNULL)
        reference = {key: item for key, item in json.loads(result.read_text()).items() if "error" not in item}
    mine = outcomes(checkout, True)
    apart = [key for key in reference if key not in mine or needs_tvm(mine[key].get("error", ""))]
    counted = [key for key in reference if key not in apart]
    built = [key for key in counted if "error" not in mine[key]]
    for key in apart:
        print(f"needs TVM  {key}: {mine.get(key, {}).get('error', 'not reached').splitlines()[0][-100:]}")
    for key in counted:
        if key not in built:
            print(f"FAILS      {key}: {mine[key]['error']}")
        elif mine[key]["text"] != reference[key]["text"]:
            pairs = itertools.zip_longest(*[(side[key]["text"] or "").split("\n") for side in (reference, mine)])
            print(f"differs    {key}:", *next(pair for pair in pairs if pair[0] != pair[1]), sep="\n")
    same = sum(mine[key]["text"] == reference[key]["text"] for key in built)
    print(f"TVM builds {len(reference)} definitions, of which {len(apart)} need other parts of it")
    print(f"{len(built)} of {len(counted)} build ({len(built) / len(counted):.1%}); {same} print as TVM prints them")


if __name__ == "__main__":
    if sys.argv[1] == "--reference":
        Path(sys.argv[3]).write_text(json.dumps(outcomes(sys.argv[2], False)))
    else:
        main(*sys.argv[1:])
