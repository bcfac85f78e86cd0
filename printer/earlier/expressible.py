"""Refusing IR that a release has no way to write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic, ScriptError
from tvmscript.nodes import layouts
from tvmscript.ops.relations import contradicts
from tvmscript.releases import FORMER_ATTRIBUTES, RELEASES, Release

_GONE = frozenset().union(*[release.had for release in RELEASES.values()])


def _is_absent(member: str, release: Release) -> bool:
    if member in release.spellings:
        return False
    namespace = member[: member.find(".", 2) + 1]
    return member in release.lacks or namespace in release.lacks or (member in _GONE and member not in release.had)


def written_operands(op: str, args: Sequence[Any], release: Release) -> Sequence[Any]:
    """`args` without the last ones that the release lacks, provided that they have the value which it implies."""
    count, usual = release.fixed_operands.get(op, (len(args), 0))
    return args[:count] if all(ir.same(arg, ir.IntImm(usual, ir.INT64)) for arg in args[count:]) else args


def _stated_types(node: Any) -> Any:
    """The types in a node that reading takes as written, and does not refine."""
    if isinstance(node, ir.Function):
        result = node.ret if _has_string(node.ret) and not _is_refined(node) else ()
        return [param.ty for param in node.params], result, _types_in(node.attrs)
    if isinstance(node, ir.VarBinding):
        return () if ir.same(node.var.ty, node.value.ty) else node.var.ty
    return node.var.ty if isinstance(node, ir.MatchCast) else (node.ty_args, _types_in(node.attrs))


def _types_in(attrs: Any) -> list[ir.Node]:
    return [item for item in ir.walk(attrs, lambda item: False) if isinstance(item, ir.Type)]


def _is_refined(function: ir.Function) -> bool:
    """Whether reading finds the strings in a function's result type from its body."""
    result = function.body.result.ty
    is_found = _has_string(result) and not contradicts(function.ret, result)
    return is_found and ir.FuncType not in map(type, ir.walk(function.ret))


def _has_string(types: Any) -> bool:
    return ir.StringType in map(type, ir.walk(types))


def states_string(node: ir.Node) -> bool:
    """Whether `node` has the type of a string in a place where reading could not infer it."""
    return isinstance(node, ir.Function | ir.Binding | ir.Call) and _has_string(_stated_types(node))


def is_plain_assertion(statement: ir.Assert) -> bool:
    """Whether it has one message and the usual kind of error, as every assertion once had."""
    return len(statement.message) == 1 and statement.error_kind == "RuntimeError"


def _in_call(call: ir.Call, release: Release) -> str | None:
    op = call.op if isinstance(call.op, str) else ""
    if op and _is_absent(f"R.{op}", release):
        return f"R.{op}"
    count, _ = release.fixed_operands.get(op, (len(call.args), 0))
    if len(written_operands(op, call.args, release)) > count:
        return f"operand {count + 1} of R.{op}"
    fixed = release.fixed_attributes.get(op, {})
    for key, value in (call.attrs or {}).items():
        is_lost = (op, key) in FORMER_ATTRIBUTES and key not in release.former_attributes.get(op, {})
        is_void = value == "void" and key.endswith("dtype") and release.void_is_unset
        is_scoped = key == "memory_scope" and value != "global" and release.unscoped_devices
        if is_lost or is_void or is_scoped or fixed.get(key, value) != value:
            return f"`{key}={list(value) if isinstance(value, tuple) else value!r}` of R.{op}"
    return None


def _in_buffer(buffer: ir.Buffer, release: Release, function: Any) -> str | None:
    if not release.buffer_variants and (buffer.axis_separators or buffer.broadcasts):
        return f"the `{'buffer_type' if buffer.broadcasts else 'axis_separators'}` of `{buffer.name}`"
    if release.one_language and getattr(function, "s_tir", True):
        if buffer.layout and layouts.is_scalar(buffer):
            return f"the mutable scalar `{buffer.name}`"
        is_plain = buffer.layout is None
    else:
        is_plain = not release.one_language or layouts.has_default_layout(buffer)
    if not is_plain or (release.one_language and buffer.allocated_addr):
        return f"the {'address' if is_plain else 'layout'} of `{buffer.name}`"
    return None


def _is_just_memory(buffer: ir.Buffer) -> bool:
    """Whether `T.allocate` can say all of it."""
    plain = ir.Buffer(buffer.name, buffer.shape, buffer.element, scope=buffer.scope, layout=buffer.layout)
    return all(ir.same(getattr(buffer, field.name), getattr(plain, field.name)) for field in buffer.compared_fields)


def _missing(node: Any, release: Release, function: Any) -> str | None:
    """What `release` lacks to write this node, leaving its parts aside."""
    match node:
        case ir.Buffer():
            return _in_buffer(node, release, function)
        case _ if release.is_earlier and states_string(node):
            return "the type of a string"
        case ir.Call():
            return _in_call(node, release)
        case ir.PrimCall(op=str(op)) if _is_absent(f"T.{op}", release):
            return None if op.startswith("masked_") and release.sliced_loads else f"T.{op}"
        case ir.AttrStmt(key="realize_scope", subject=(ir.BufferRegion(), _)) if "T.realize" not in release.had:
            return "T.realize"
        case ir.ScopeIds() | ir.TileCall() if release.one_language:
            return f"T.{node.kind}" if isinstance(node, ir.ScopeIds) else f"T.{node.scope}.{node.op}"
        case ir.TileCall() if _is_absent(f"T.{node.scope}.{node.op}", release):
            return f"T.{node.scope}.{node.op}"
        case ir.TileCall(op="compose_op") if release.is_earlier and not isinstance((*node.args, None)[0], ir.Stmt):
            return "T.tile.compose_op without a body"
        case ir.PrimFunc(persistent=True) if release.one_language:
            return "a persistent function"
        case ir.AllocBuffer(buffer, {}) if release.nested_scopes and not _is_just_memory(buffer):
            return f"annotations on `{buffer.name}`, which has more than a shape, a dtype and a scope"
        case ir.For(step=ir.Expr()) if release.unit_steps:
            return "a loop with a step"
        case ir.Assert() if release.nested_scopes and not is_plain_assertion(node):
            return f"an assertion {'with a message in parts' if len(node.message) != 1 else 'of ' + node.error_kind}"
        case ir.TensorType(dtype="void") if release.void_is_unset:
            return 'a tensor of dtype "void"'
        case ir.TensorType(vdevice=ir.VDevice(scope=scope)) if release.unscoped_devices and scope != "global":
            return f'the memory scope "{scope}" in a type'
        case ir.Constant(data=b"") if release.is_earlier and 0 in node.shape[:-1]:
            return f"an empty constant of shape {node.shape}"
    dtype = getattr(getattr(node, "element", None) or getattr(node, "ty", None), "dtype", None)
    if isinstance(dtype, str) and dtype.partition("x")[0] in release.dtypes.values():
        return f'the dtype "{dtype}"'
    keys = getattr(node, "attrs", None) or getattr(node, "annotations", None) or ()
    for key in keys if isinstance(node, ir.Stmt | ir.PrimFunc | ir.Function | ir.IRModule) else ():
        if release.todays_key(key) != key:
            return f'the inert attribute "{key}", which would take effect there'
    return None


def check_expressible(root: ir.Node, release: Release) -> None:
    """Raise an error that names each construct in `root` that `release` cannot express, at its first use."""
    problems: dict[str, Diagnostic] = {}
    function, span = None, None
    for node in ir.walk(root):
        function = node if isinstance(node, ir.PrimFunc) else function
        span = node.span or span
        if what := _missing(node, release, function):
            problems.setdefault(what, Diagnostic(f"TVM {release.name} cannot express {what}", span))
    if problems:
        raise ScriptError(problems.values())
