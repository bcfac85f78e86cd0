"""Moving `tir_vars` among the arguments of a kernel's calls, and before the outputs among its parameters."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from tvmscript.upgrade.edits import Editor
from tvmscript.upgrade.spellings import Respeller
from tvmscript.upgrade.trees import nodes_in, statements_in


class _Call(NamedTuple):
    """`given` is the whole of the `tir_vars` argument. `inputs` and `scalars` are None unless they are spelled out."""

    node: ast.Call
    given: Any
    inputs: list[ast.expr] | None
    scalars: list[ast.expr] | None


def _examined(call: ast.Call, names: Respeller) -> _Call:
    given: Any = next((keyword for keyword in call.keywords if keyword.arg == "tir_vars"), None)
    given = given or (call.args[3] if names.member(call) == "R.call_tir" and len(call.args) > 3 else None)
    shape = getattr(given, "value", None) if isinstance(given, ast.keyword) else given
    if isinstance(shape, ast.Call) and names.member(shape) in ("R.shape", "R.ShapeExpr") and shape.args:
        shape = shape.args[0]
    inputs, scalars = (getattr(part, "elts", None) for part in ([*call.args, None, None][1], shape))
    is_spread = any(isinstance(item, ast.Starred) for item in (*(inputs or ()), *(scalars or ())))
    return _Call(call, given, None if is_spread else inputs, scalars)


def move_tir_vars(editor: Editor, names: Respeller) -> None:
    """Edit the calls that agree with all other uses of their kernel, and leave a note on the others."""
    moved = set()
    for module in statements_in(editor.tree):
        if not isinstance(module, ast.ClassDef) or names.language_of(module) != "I":
            continue
        uses: dict[str, list[_Call | None]] = {}
        for node, parent, _ in names.walk(module):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and not names.member(node):
                is_call = isinstance(parent, ast.Call) and names.member(parent).startswith("R.call_tir")
                uses.setdefault(node.attr, []).append(_examined(parent, names) if is_call else None)  # type: ignore[arg-type]
        for kernel in module.body:
            calls = uses.get(getattr(kernel, "name", ""), [None])
            if isinstance(kernel, ast.FunctionDef) and _move(editor, kernel, calls):
                moved |= {call.node for call in calls if call}
    for node in nodes_in(editor.tree):
        is_call = isinstance(node, ast.Call) and node not in moved and "call_tir" in names.member(node)
        if is_call and (given := _examined(node, names).given):  # type: ignore[arg-type]
            hint = "pass the scalars last among the arguments, and put them before the kernel's outputs"
            editor.leave(given, f"TVM {names.new.name} has no `tir_vars`", hint)


def _move(editor: Editor, kernel: ast.FunctionDef, calls: list[Any]) -> bool:
    if not all(call and call.inputs and call.scalars for call in calls):
        return False
    counts = {(len(call.inputs), len(call.scalars)) for call in calls}
    (inputs, scalars), parameters = min(counts), kernel.args.args
    moving = [*parameters[inputs:], *[item for call in calls for item in call.scalars]]
    if len(counts) > 1 or inputs + scalars > len(parameters) or any("\n" in editor.span(item).text for item in moving):
        return False
    for old, new in zip(parameters[inputs:], [*parameters[-scalars:], *parameters[inputs:-scalars]]):
        editor.replace(old, editor.span(new).text)
    for call in calls:
        # A bare integer is int64 among arguments too.
        editor.surround(call.inputs[-1], "", "".join([f", {editor.span(item).text}" for item in call.scalars]))
        editor.remove_argument(call.given)
    return True
