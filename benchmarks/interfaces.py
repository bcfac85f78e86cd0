"""Each way into the package but `parse` and `script`, beside TVM 0.27 where it has the same. Prints a Markdown table.

    python benchmarks/interfaces.py [SCRIPT.py ...]

Needs apache-tvm in the same environment. Each time is the best of several runs; each ratio is TVM's time over ours.
A diff has one addition turned into a subtraction, and an upgrade starts from the script as printed for TVM 0.23.
As a process, TVM's `check` only parses, and its `diff` only says whether the two are equal.
"""

import linecache
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from functools import partial
from importlib import import_module, invalidate_caches
from io import StringIO
from pathlib import Path

import programs
import tvm
import tvm_ffi
from front_end import best, whole_process

import tvmscript
from tvmscript.cli.choosing import entry_of
from tvmscript.compare.views import FORMATS
from tvmscript.errors import Source
from tvmscript.inputs import make_inputs
from tvmscript.nodes import IRModule
from tvmscript.printer import display
from tvmscript.upgrade import upgrade

# TVM cannot evaluate a TypeVar in an annotation.
IMPORTS = (
    "from __future__ import annotations\nfrom typing import TypeVar\nfrom {} import ir as I, relax as R, tirx as T\n"
)
TVM_READS = "import tvm, tvm_ffi; read = lambda path: tvm.script.from_source(open(path).read()); node = read('a.py')\n"
TVM_RUNS = """import pickle
built, (name, inputs) = tvm.compile(node, target="llvm"), pickle.load(open("inputs", "rb"))
built = tvm.relax.VirtualMachine(built, tvm.cpu()) if isinstance(node, tvm.IRModule) else built
built[name](*map(tvm.runtime.tensor, inputs))"""
COMMANDS = {
    "show a.py": "print(node.script())",
    "check a.py": "pass",
    "diff a.py b.py": "tvm_ffi.structural_equal(node, read('b.py'))",
    "run a.py": TVM_RUNS,
    "upgrade old.py --check": None,
    "build a.py": "tvm.compile(node, target='llvm').export_library('theirs.so')",
}
# A status of 1 reports a difference here, so it is no failure.
COMMAND = "import sys; from tvmscript.cli import main; sys.exit(main() > (sys.argv[1] in ('diff', 'upgrade')))"

Job = Callable[[], object]
Figure = tuple[str, float, float | None]


def edited(text: str) -> str:
    return re.sub(r"(?s)(.*)(?:(R\.add\()| \+ )", lambda at: at[1] + ("R.subtract(" if at[2] else " - "), text, count=1)


def import_anew(name: str) -> None:
    """As at the start of a program: Python's bytecode is ready, and nothing has been read."""
    linecache.clearcache()
    import_module(name)
    del sys.modules[name]


def in_process(text: str) -> Iterator[Figure]:
    for name, package in (("ours", "tvmscript"), ("theirs", "tvm.script")):
        Path(f"{name}.py").write_text(IMPORTS.format(package) + text)
    invalidate_caches()
    node, other, theirs = tvmscript.parse(text), tvmscript.parse(edited(text)), tvm.script.from_source(text)
    jobs: dict[str, tuple[Job, Job | None]] = {
        "`parse_file`": (lambda: tvmscript.parse_file("a.py"), lambda: tvm.script.from_source(text)),
        "Decorators": (partial(import_anew, "ours"), partial(import_anew, "theirs")),
        "`show`, in colour": (lambda: print(display.highlight(display.for_people(node))), theirs.show),
        "`structural_hash`": (lambda: tvmscript.structural_hash(node), lambda: tvm_ffi.structural_hash(theirs)),
        **{f"`diff`, {view}": (lambda view=view: tvmscript.diff(node, other).render(view), None) for view in FORMATS},
        "`upgrade`": (partial(upgrade, Source(Path("old.py").read_text())), None),
    }
    for name, (ours, rival) in jobs.items():
        with redirect_stdout(StringIO()):
            figure = name, best(ours), rival and best(rival)
        yield figure


def as_processes(text: str) -> Iterator[Figure]:
    node = tvmscript.parse(text)
    name = entry_of(node) if isinstance(node, IRModule) else node.attrs["global_symbol"]
    inputs, _ = make_inputs(node[name] if isinstance(node, IRModule) else node)
    Path("inputs").write_bytes(pickle.dumps((name, inputs)))
    for words, rival in COMMANDS.items():
        # TVM cannot compile a GPU's schedule for the CPU.
        has_rival = rival and not ("compile" in rival and "thread_binding" in text)
        theirs = whole_process("-c", TVM_READS + rival)[0] if has_rival else None
        yield f"`tvmscript {words.split()[0]}`", whole_process("-c", COMMAND, *words.split())[0], theirs


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def column(text: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, content in (("a", text), ("b", edited(text)), ("old", tvmscript.parse(text).script("0.23"))):
            Path(f"{name}.py").write_text(content)
        sys.path.insert(0, folder)
        figures = [*in_process(text), *as_processes(text)]
    return {
        name: rounded(ours * 1000) + (f" ({rounded(theirs / ours)}x)" if theirs else "")
        for name, ours, theirs in figures
    }


def main() -> None:
    sys.dont_write_bytecode = False
    texts = {"10-line kernel": programs.SMALL_KERNEL} | {
        path.name: path.read_text() for path in map(Path, sys.argv[1:])
    }
    columns = [column(text) for text in texts.values()]
    print(f"| ms (ratio) | {' | '.join(texts)} |\n|---|{'--:|' * len(texts)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join([cells[name] for cells in columns])} |")


if __name__ == "__main__":
    main()
