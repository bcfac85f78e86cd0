"""Running both sides of a diff on the same seeded inputs. Importing this loads NumPy and the backend."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend import compile
from tvmscript.compare.arrays import distance
from tvmscript.compare.diffs import Diff
from tvmscript.compare.review.results import Outcome
from tvmscript.errors import RunError, ScriptError
from tvmscript.inputs import Runnable, make_inputs, outputs
from tvmscript.nodes.tensors import numpy_dtype


class _Side:
    def __init__(self, label: str, script: Any) -> None:
        self.label, self.script = label, script
        self.program = cache(lambda: compile(script))

    def function(self, name: str) -> Any:
        return self.script.functions.get(name) if isinstance(self.script, ir.IRModule) else self.script

    def run(self, name: str, arguments: list[Any]) -> dict[str, Any]:
        try:
            program: Any = self.program()
            result = (program[name] if isinstance(self.script, ir.IRModule) else program)(*arguments)
        except (ScriptError, RunError) as error:
            reason = error.diagnostics[0].message if isinstance(error, ScriptError) else str(error)
            raise RunError(f"the {self.label} side fails: {reason}") from None
        return outputs(self.function(name), arguments, result)


def outcomes(diff: Diff, sizes: Mapping[str, int], seed: int) -> list[Outcome]:
    """For each output of the functions that both sides have, and that are public or have changed."""
    if diff.old is None or diff.new is None or isinstance(diff.old, ir.IRModule) != isinstance(diff.new, ir.IRModule):
        return []
    old, new = _Side("old", diff.old), _Side("new", diff.new)
    changed = {pair.name: pair for pair in diff.pairs if pair.new}
    lone_name = (getattr(diff.new, "attrs", None) or {}).get("global_symbol", "main")
    results: list[Outcome] = []
    for name in diff.new.functions if isinstance(diff.new, ir.IRModule) else [lone_name]:
        pair = changed.get(name)
        old_name = (pair.old.name if pair.old else None) if pair else name
        a, b = old.function(old_name or ""), new.function(name)
        if old_name and type(a) is type(b) and isinstance(b, Runnable) and (pair or _is_entry(b, diff.new)):
            partners = pair.partners if pair else dict(zip(a.params, b.params))
            try:
                results += _compare_runs((old, old_name), (new, name), partners, sizes, seed)
            except RunError as error:
                results.append(Outcome(name, None, None, f"not compared; {error}"))
    return results


def _is_entry(function: Runnable, script: ir.Node) -> bool:
    return function is script or "global_symbol" in (function.attrs or {})


def _compare_runs(
    old: tuple[_Side, str], new: tuple[_Side, str], partners: Mapping[Any, Any], sizes: Mapping[str, int], seed: int
) -> Iterator[Outcome]:
    before, after = (side.function(name) for side, name in (old, new))
    new_arguments = make_inputs(after, sizes, seed)[0]
    inputs = dict(zip(after.params, deepcopy(new_arguments)))
    given = {param.name: _as_input(inputs[partners[param]], param) for param in before.params if param in partners}
    olds = old[0].run(old[1], make_inputs(before, sizes, seed, given)[0])
    news = new[0].run(new[1], new_arguments)
    new_names = {param.name: partners[param].name for param in before.params if param in partners}
    olds = {new_names.get(name, name): array for name, array in olds.items()}
    buffers = {param.name: inputs[param] for param in after.params if isinstance(param, ir.Buffer)}
    for output in {**news, **olds}:
        a, b = olds.get(output), news.get(output)
        if output in buffers and all(side is None or _is_untouched(side, buffers[output]) for side in (a, b)):
            continue
        if a is None or b is None:
            yield Outcome(new[1], output, None, f"only on the {'new' if a is None else 'old'} side")
        elif a.shape != b.shape:
            yield Outcome(new[1], output, None, f"its shape changed from {a.shape} to {b.shape}")
        elif "U" in (a.dtype.kind, b.dtype.kind):
            yield Outcome(new[1], output, None, "identical" if np.array_equal(a, b) else f"{a} became {b}")
        else:
            yield Outcome(new[1], output, distance(a, b))


def _as_input(value: Any, param: Any) -> Any:
    """A copy for the old side, in the dtype that it takes."""
    dtype = param.element.element.dtype if isinstance(param, ir.Buffer) else getattr(param.ty, "dtype", None)
    return value.astype(numpy_dtype(dtype)) if isinstance(value, np.ndarray) and dtype else deepcopy(value)


def _is_untouched(array: Any, given: Any) -> bool:
    return bool(array.tobytes() == given.astype(array.dtype).tobytes())
