"""The edits inside PrimFuncs whose text would otherwise change meaning: bindings, allocations and returns."""

from __future__ import annotations

import ast
import re
from collections.abc import Container
from typing import Any

from tvmscript.upgrade.edits import Editor
from tvmscript.upgrade.spellings import Respeller
from tvmscript.upgrade.trees import children, nodes_in

_MAKES_BUFFER = re.compile(r"T\.(\w*_buffer|Buffer|buffer_decl)")
_MAKES_SCALAR = re.compile(r"T\.(axis\.\w+|env_thread|launch_thread|var|Var|SizeVar|bind|LetStmt)")
_MAKES_NO_BINDING = re.compile(r"[TI]\.(meta_var|allocate\w*|handle|Ptr|target|comm_reducer|index_map|iter_var|Range)")
_TAKES_REGIONS = re.compile(r"T\.(reads|writes|match_buffer|realize|prefetch|attr|\w*block_attr|\w+\.\w+)|")
_SCOPES = ("T.LetStmt", "T.let", "T.allocate", "T.decl_buffer")
_PLAIN_PYTHON = (ast.List, ast.Tuple, ast.Dict, ast.Lambda, ast.ListComp, ast.DictComp, ast.JoinedStr)
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp)


class KernelEditor:
    """Edits one function. `bindings` has the line and name of each immutable binding, if the function could be read.

    Without that, the syntax must tell: `kinds` says what each name is so far, a "buffer", "scalar" or "pointer".
    """

    def __init__(self, editor: Editor, names: Respeller, bindings: Container[tuple[int, str]] | None) -> None:
        self.editor = editor
        self.names = names
        self.bindings = bindings
        self.kinds: dict[str, str] = {}
        self.prefix = "T"

    def edit(self, function: Any) -> None:
        decorator = next(item for item in function.decorator_list if self.names.member(item))
        self.prefix = self.editor.span(getattr(decorator, "func", decorator)).text.rpartition(".")[0] or "T"
        for parameter in function.args.args:
            member = self.names.member(getattr(parameter.annotation, "value", None)) == "T.Buffer"
            annotation = "T.Buffer" if member else self.names.member(parameter.annotation)
            self.kinds[parameter.arg] = "buffer" if annotation == "T.Buffer" else "scalar" if annotation else ""
        self._suite(function.body)

    def _suite(self, statements: list[Any]) -> None:
        outer = dict(self.kinds)
        for statement in statements:
            if isinstance(statement, ast.FunctionDef):
                continue
            if isinstance(statement, ast.With) and self.names.loses("nested_scopes") and self._unnested(statement):
                self._suite(statement.body)
                continue
            suites = [getattr(statement, field, []) for field in ("body", "orelse")]
            for part in children(statement):
                if not isinstance(part, ast.stmt):
                    self._expression(part, statement)
            if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
                self._assignment(statement)
            elif isinstance(statement, ast.For):
                self.kinds.update(
                    {name.id: "scalar" for name in nodes_in(statement.target) if isinstance(name, ast.Name)}
                )
            for suite in filter(None, suites):
                self._suite(suite)
        self.kinds = outer

    def _unnested(self, statement: ast.With) -> bool:
        """`with T.decl_buffer(...) as B:` becomes `B = T.decl_buffer(...)`, unless a name would then hide another."""
        call: Any = statement.items[0].context_expr
        member, target, editor = self.names.member(call), statement.items[0].optional_vars, self.editor
        if member not in _SCOPES or member == "T.let" or len(statement.items) > 1:
            return False
        assigned = [part for part in nodes_in(statement) if isinstance(getattr(part, "ctx", None), ast.Store)]
        whole, value = editor.span(statement), editor.span(call)
        rest = re.compile(r"[ \t]*(?:as[ \t]+\w+[ \t]*)?:").match(editor.source.text, value.end)
        if not rest or any(getattr(part, "id", "") in self.kinds for part in assigned) or not editor.unnest(statement):
            return False
        name = getattr(target, "id", "")
        editor.replace_range(whole.start, value.start, f"{name} = " if name else "")
        editor.replace_range(*rest.span(), "")
        self._expression(call, None)
        if member == "T.LetStmt":
            editor.rename_attribute(call.func, "bind")
        self.kinds[name] = self._kind_of(call)
        return True

    def _expression(self, root: ast.AST, statement: Any) -> None:
        editor, loses = self.editor, self.names.loses
        nodes = nodes_in(root)
        if loses("sliced_loads") and ast.Slice in map(type, nodes):
            self._vector_loads(root)
        for node in nodes:
            member = self.names.member(node) if isinstance(node, ast.Call) else ""
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and self.kinds.get(node.id) == "pointer":
                editor.surround(node, "", ".data")
            elif not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
                continue
            elif member == "T.ret" and loses("buffer_variants"):
                self._return(node, statement)
            elif loses("nested_scopes") and isinstance(statement, ast.With) and member in _SCOPES:
                hint = "assign it to a name, and dedent what follows"
                editor.leave(node.func, f"TVM {self.names.new.name} has no `with {member}`", hint)
            elif member == "T.LetStmt" and loses("nested_scopes") and isinstance(statement, ast.Assign | ast.Expr):
                editor.rename_attribute(node.func, "bind")
            elif member == "T.allocate" and loses("nested_scopes"):
                self._allocate(node)
            elif member in ("T.Buffer", "T.buffer_decl") and loses("one_language"):
                if len(node.args) > 2 or any(keyword.arg == "data" for keyword in node.keywords):
                    editor.rename_attribute(node.func, "decl_buffer")
                elif member == "T.buffer_decl":
                    editor.rename_attribute(node.func, "Buffer")

    def _vector_loads(self, root: ast.AST) -> None:
        """A slice of a buffer was a vector wherever a value was wanted. Now it is always a region."""
        stack = [root]
        while stack:
            node = stack.pop()
            if isinstance(node, ast.Call) and _TAKES_REGIONS.fullmatch(self.names.member(node)):
                continue
            stack += children(node)
            is_load = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
            if is_load and self.kinds.get(getattr(node.value, "id", "")) == "buffer":  # type: ignore[attr-defined]
                last = getattr(node.slice, "elts", None) or [node.slice]  # type: ignore[attr-defined]
                if isinstance(last[-1], ast.Slice):
                    self._ramp(last[-1])

    def _ramp(self, part: ast.Slice) -> None:
        editor, (start, stop, step) = self.editor, map(_number, (part.lower or ast.Constant(0), part.upper, part.step))
        upper, extent = part.upper, None
        if isinstance(upper, ast.BinOp) and isinstance(upper.op, ast.Add) and part.lower:
            extent = upper.right if ast.dump(upper.left) == ast.dump(part.lower) else None
        extent = upper if start == 0 else extent
        length = stop - start if start is not None and stop is not None else _number(extent)
        if length is not None and (step or not part.step):
            lanes = str(-(-length // (step or 1)))
        elif extent and not part.step:
            lanes = editor.span(extent).text
        else:
            hint = "write the index as T.Ramp(start, step, lanes)"
            editor.leave(part, f"in TVM {self.names.new.name} a slice cannot be loaded as a vector", hint)
            return
        base = ast.unparse(part.lower) if part.lower else "0"
        editor.replace(part, base if lanes == "1" else f"{self.prefix}.Ramp({base}, {step or 1}, {lanes})")

    def _return(self, call: Any, statement: Any) -> None:
        outer = getattr(statement, "value", None)
        is_evaluated = self.names.member(outer) == "T.evaluate" and outer.args == [call]  # type: ignore[union-attr]
        if not isinstance(statement, ast.Expr) or not (outer is call or is_evaluated) or len(call.args) != 1:
            self.editor.leave(call, f"TVM {self.names.new.name} has no T.ret", "write `return`")
            return
        whole, value = self.editor.span(statement), self.editor.span(call.args[0])
        is_long = "\n" in whole.text
        self.editor.replace_range(whole.start, value.start, "return (" if is_long else "return ")
        self.editor.replace_range(value.end, whole.end - is_long, "")

    def _allocate(self, call: Any) -> None:
        keywords = {keyword.arg: keyword for keyword in call.keywords}
        if len(call.args) > 3 or "condition" in keywords:
            self.editor.leave(call, f"TVM {self.names.new.name} has no allocation with a condition")
            return
        self.editor.rename_attribute(call.func, "alloc_buffer")
        for scope in call.args[2:]:
            self.editor.surround(scope, "scope=")
        if "extents" in keywords:
            self.editor.rename_keyword(keywords["extents"], "shape")

    def _kind_of(self, value: Any) -> str:
        """ "value" for what an assignment binds, a kind for what it only names, or "" if that cannot be told."""
        member = self.names.member(value) if isinstance(value, ast.Call) else ""
        if member == "T.allocate" and self.names.loses("nested_scopes"):
            return "pointer"
        if _MAKES_BUFFER.fullmatch(member):
            return "buffer"
        if _MAKES_NO_BINDING.fullmatch(member) or isinstance(value, _PLAIN_PYTHON):
            return "other"
        if member:
            return "scalar" if _MAKES_SCALAR.fullmatch(member) or not value.args else "value"
        if isinstance(value, ast.Constant):
            return "value" if isinstance(value.value, int | float) else "other"
        if isinstance(value, ast.Name):
            return {"scalar": "value", "pointer": "value"}.get(kind := self.kinds.get(value.id, ""), kind)
        if isinstance(value, ast.Subscript):
            return "value" if self.kinds.get(getattr(value.value, "id", "")) == "buffer" else ""
        if isinstance(value, ast.IfExp):
            return self._kind_of(value.body) or self._kind_of(value.orelse)
        if isinstance(value, _ARITHMETIC):
            return "other" if any(isinstance(part, _PLAIN_PYTHON) for part in children(value)) else "value"
        return ""

    def _assignment(self, statement: Any) -> None:
        target, value = getattr(statement, "target", None) or statement.targets[0], statement.value
        pairs = [(target, value)]
        if isinstance(target, ast.Tuple | ast.List):
            is_spelled_out = isinstance(value, ast.Tuple | ast.List) and len(value.elts) == len(target.elts)
            pairs = list(zip(target.elts, value.elts if is_spelled_out else [value] * len(target.elts)))
        kinds = [self._kind_of(part) for _, part in pairs]
        for (name, part), kind in zip(pairs, kinds):
            if not isinstance(name, ast.Name) or part is None:
                continue
            if isinstance(statement, ast.AnnAssign):
                kind = "value"
            elif self.bindings is not None and kind in ("", "value"):
                kind = "value" if (self.editor.span(statement).line, name.id) in self.bindings else "other"
            if kind in ("", "value") and self.names.loses("one_language"):
                self._bind(statement, name, part, bool(kind) and (name is target or part is not value))
            self.kinds[name.id] = "scalar" if kind == "value" else kind

    def _bind(self, statement: Any, name: ast.Name, value: ast.expr, is_plain: bool) -> None:
        editor = self.editor
        if not is_plain or isinstance(statement, ast.AugAssign) or len(getattr(statement, "targets", ())) > 1:
            message = f"if `{name.id}` is a number, TVM {self.names.new.name} makes it a mutable scalar"
            editor.leave(name, message, f"bind it with `{name.id}: {self.prefix}.let = ...`")
        elif isinstance(statement, ast.AnnAssign) and name.id not in self.kinds:
            editor.surround(statement.annotation, f"{self.prefix}.let[", "]")
        elif isinstance(statement, ast.AnnAssign):
            editor.replace_range(editor.span(name).end, editor.span(statement.annotation).end, "")
            editor.surround(value, f"{self.prefix}.bind(", f", {editor.span(statement.annotation).text})")
        elif name.id in self.kinds or statement.targets[0] is not name:
            # TVM refuses to annotate one name twice in a suite.
            editor.surround(value, f"{self.prefix}.bind(", ")")
        else:
            editor.surround(name, "", f": {self.prefix}.let")


def _number(node: Any) -> int | None:
    """The value of `4` or `T.int64(4)`."""
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("int32", "int64") and node.args:
        node = node.args[0]
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, int) else None
