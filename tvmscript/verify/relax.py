"""Well-formedness of a Relax function: scopes, purity, dataflow blocks and types."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake, Span, did_you_mean
from tvmscript.ops import find_operator
from tvmscript.ops.relations import call_result, contradicts, sizes_defined_by
from tvmscript.verify.calls import KERNEL_CALLS, argument_misfit, check_kernel_call
from tvmscript.verify.effects import has_effects
from tvmscript.verify.findings import Findings, call_of, mention, shown

_FORCE_PURE = "relax.force_pure"
_CLOSED = frozenset({ir.IntImm, ir.FloatImm, ir.StringImm, ir.Constant, ir.DataTypeImm, ir.ExternFunc, ir.MetadataRef})
_PURE_VARIANTS = {"call_packed": "R.call_pure_packed", "invoke_closure": "R.invoke_pure_closure"}


class RelaxChecker:
    """`visible` has the variables in scope and the types known to be fine there; `local` those of a dataflow block."""

    def __init__(self, findings: Findings, checks_annotations: bool) -> None:
        self.findings = findings
        self._checks_annotations = checks_annotations
        self.visible: dict[ir.Node, None] = {}
        self.local: set[ir.Var] | None = None
        self._definitions: dict[ir.Var, Span | None] = {}
        self._reported: set[ir.Var] = set()
        self._must_be_pure = False

    def check(self, function: ir.Function, name: str | None) -> None:
        symbol = (function.attrs or {}).get("global_symbol", name)
        if name is not None and isinstance(symbol, str) and symbol != name:
            message = f'the function is called `{name}`, but its "global_symbol" is "{symbol}"'
            self.findings.add(message, mention(function.span, name), "give both the same name")
        self._function(function, function.span)

    def _function(self, function: ir.Function, span: Span | None) -> None:
        outer, mark = (self.local, self._must_be_pure), len(self.visible)
        is_forced = bool(getattr(forced := (function.attrs or {}).get(_FORCE_PURE), "value", forced))
        if is_forced and not function.pure:
            self.findings.add(
                f'a function with pure=False cannot also have "{_FORCE_PURE}"', span, "remove one of them"
            )
        self.local, self._must_be_pure = None, function.pure and not is_forced
        for param in function.params:
            self._define(param, span)
        types = dict.fromkeys([param.ty for param in function.params])
        for ty in types:
            self.visible.update(dict.fromkeys(sizes_defined_by(ty)))
        for ty in (*types, function.ret):
            self._type(ty, span)
        self._sequence(function.body)
        result = function.body.result.ty
        if self.findings.wants_warnings and contradicts(function.ret, result, symbolic=True):
            message = f"the function is declared to return {shown(function.ret)}, but returns {shown(result)}"
            self.findings.add(message, function.body.span, refused=False, related=[("declared here", span)])
        self.local, self._must_be_pure = outer
        self._leave(mark)

    def _leave(self, mark: int) -> None:
        while len(self.visible) > mark:
            self.visible.popitem()

    def _define(self, var: ir.Var, span: Span | None) -> None:
        if var in self.visible and var in self._definitions:
            earlier = [("first defined here", self._definitions[var])]
            self.findings.add(f"`{var.name}` is defined twice", span, related=earlier)
        self._definitions[var] = span
        if var.__class__ is ir.DataflowVar and self.local is not None:
            self.local.add(var)
        else:
            self.visible[var] = None

    def _sequence(self, sequence: ir.SeqExpr) -> None:
        outer, mark = self.local, len(self.visible)
        for block in sequence.blocks:
            self.local = set() if isinstance(block, ir.DataflowBlock) else outer
            for binding in block.bindings:
                self._binding(binding)
        self.local = outer
        self._use(sequence.result, sequence.span)
        self._leave(mark)

    def _binding(self, binding: ir.VarBinding | ir.MatchCast) -> None:
        var, value, span = binding.var, binding.value, binding.span
        if isinstance(value, ir.Function):
            # A local function may call itself.
            mark = len(self.visible)
            self.visible.setdefault(var)
            self._function(value, value.span or span)
            self._leave(mark)
        else:
            self._use(value, span)
        if isinstance(binding, ir.MatchCast):
            self.visible.update(dict.fromkeys(sizes_defined_by(var.ty)))
            ty = self._type_of(value) if self._checks_annotations else value.ty
            if contradicts(var.ty, ty, symbolic=True):
                message = f"this cast always fails: a value of type {shown(ty)} is never {shown(var.ty)}"
                known = value.ty if self.findings.wants_warnings else ty
                self.findings.add(message, call_of(span, "match_cast"), refused=contradicts(var.ty, known))
        elif self._checks_annotations:
            self._annotation(var, value, span)
        if var.ty not in self.visible:
            self._type(var.ty, span)
        self._define(var, span)

    def _annotation(self, var: ir.Var, value: ir.Expr, span: Span | None) -> None:
        if isinstance(value, ir.If):
            # It is written in each branch.
            for branch in (value.true_branch, value.false_branch):
                self._annotation(var, branch.result, span)
        elif contradicts(var.ty, ty := self._type_of(value), symbolic=True):
            message = f"`{var.name}` is annotated {shown(var.ty)}, but its value is {shown(ty)}"
            is_lenient = self.findings.wants_warnings or self.findings.release.loosely_checked
            self.findings.add(message, span, refused=not is_lenient and contradicts(var.ty, ty))

    def _type_of(self, value: ir.Expr) -> Any:
        """A call that stands above its callee was read before the callee's body had refined its result."""
        module = self.findings.module
        if module and isinstance(value, ir.Call) and isinstance(value.op, ir.GlobalVar):
            callee = module.functions.get(value.op.name)
            if isinstance(callee, ir.Function) and not ir.same(callee.ret, getattr(value.op.ty, "ret", None)):
                with suppress(Mistake):
                    return call_result(callee.ty, value.args)
        return value.ty

    def _type(self, ty: Any, span: Span | None) -> None:
        if ty in self.visible:
            return
        if isinstance(ty, ir.FuncType):
            mark = len(self.visible)
            self.visible.update(dict.fromkeys(sizes_defined_by(ir.TupleType(ty.params or ()))))
            self._type(ir.TupleType((*(ty.params or ()), ty.ret)), span)
            self._leave(mark)
        elif isinstance(ty, ir.TupleType | ir.DTensorType):
            for part in ty.fields if isinstance(ty, ir.TupleType) else [ty.tensor]:
                self._type(part, span)
        elif shape := getattr(ty, "shape", None) or getattr(ty, "values", None):
            for dim in shape if isinstance(shape, tuple) else [shape]:
                self._use(dim, span)
        self.visible[ty] = None

    def _use(self, value: Any, span: Span | None) -> None:
        cls = value.__class__
        if cls is ir.DataflowVar or cls is ir.Var:
            if value not in self.visible and not (self.local and value in self.local):
                self._invisible(value, span)
        elif cls is ir.Call:
            self._call(value, span)
        elif cls is ir.Tuple or cls is ir.ShapeExpr:
            for part in value.fields if cls is ir.Tuple else value.values:
                self._use(part, span)
        elif cls is ir.GlobalVar:
            if (module := self.findings.module) and value.name not in module:
                hint = did_you_mean(value.name, module.functions)
                self.findings.add(f"the module has no function `{value.name}`", mention(span, value.name), hint)
        elif cls is ir.If:
            if self.local is not None:
                hint = "end the block before the `if`, and open new ones in its branches"
                self.findings.add("a dataflow block cannot hold an `if`", span, hint)
            self._use(value.condition, span)
            self._sequence(value.true_branch)
            self._sequence(value.false_branch)
        elif cls is ir.TupleGetItem:
            self._use(value.tuple, span)
        elif cls not in _CLOSED:
            parts = list(ir.walk(value, lambda part: not isinstance(part, ir.Variable)))
            bound = {part.var for part in parts if isinstance(part, ir.Let)}
            for part in parts:
                if isinstance(part, ir.Var) and part not in bound:
                    self._use(part, span)

    def _invisible(self, var: ir.Var, span: Span | None) -> None:
        if var in self._reported:
            return
        self._reported.add(var)
        name, origin = var.name, [(f"`{var.name}` is defined here", self._definitions.get(var))]
        if isinstance(var, ir.DataflowVar):
            message, hint = f"`{name}` is used outside its dataflow block", f"add it to the block's R.output({name})"
        elif var in self._definitions:
            message, hint = f"`{name}` is used outside the branch or function that defines it", None
        elif isinstance(var.ty, ir.PrimType):
            message = f"the symbolic size `{name}` has no value here"
            hint = f"`{name}` must stand alone as an extent in a parameter's type, or in an earlier R.match_cast"
        else:
            message, hint = f"`{name}` is declared, but nothing gives it a value", None
        self.findings.add(message, mention(span, name), hint, related=origin)

    def _call(self, call: ir.Call, span: Span | None) -> None:
        op, findings = call.op, self.findings
        for arg in call.args:
            self._use(arg, span)
        for ty in call.ty_args:
            self._type(ty, span)
        if not isinstance(op, str):
            self._use(op, span)
            if findings.wants_warnings and isinstance(op.ty, ir.FuncType) and op.ty.params:
                labels = [f"parameter {position + 1}" for position in range(len(op.ty.params))]
                if misfit := argument_misfit(labels, op.ty.params, [arg.ty for arg in call.args], {}):
                    findings.add(misfit.message, call_of(span, _name_of(op)), refused=False)
        elif op in KERNEL_CALLS:
            check_kernel_call(call, span, findings)
        if self._must_be_pure or self.local is not None:
            if op not in findings.settled:
                findings.settled[op] = self._is_pure(op)
            if not findings.settled[op]:
                self._impure(_name_of(op), isinstance(op, str | ir.ExternFunc), span)

    def _is_pure(self, op: str | ir.Expr) -> bool:
        if isinstance(op, str):
            return getattr(find_operator(op), "pure", True)
        callee: Any = op
        if isinstance(op, ir.GlobalVar) and self.findings.module:
            callee = self.findings.module.functions.get(op.name)
            if callee is None:
                return True
        return not has_effects(callee) if isinstance(callee, ir.PrimFunc) else getattr(callee.ty, "pure", True)

    def _impure(self, name: str, is_builtin: bool, span: Span | None) -> None:
        subject = f"R.{name}" if is_builtin else f"`{name}`"
        if self.local is not None:
            message, hint = (
                f"{subject} may have side effects, which a dataflow block forbids",
                "move it out of the block",
            )
        else:
            message = f"{subject} may have side effects, but this function is pure"
            hint = f'write `@R.function(pure=False)`, or vouch for it with R.func_attr({{"{_FORCE_PURE}": True}})'
        if is_builtin and name in _PURE_VARIANTS:
            hint = f"if it has none, use {_PURE_VARIANTS[name]}; else {hint}"
        self.findings.add(message, call_of(span, name), hint)


def _name_of(op: str | ir.Expr) -> str:
    return op if isinstance(op, str) else getattr(op, "name", "call_packed")
