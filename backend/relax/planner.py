"""Compiling a lowered Relax function into a Python routine."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import Binding, fields_of, is_known, local_type
from tvmscript.backend.relax.matching import Matcher, shape_text
from tvmscript.backend.relax.packed import OWN_FUNCTIONS
from tvmscript.backend.relax.scalars import scalar_text, wrapped
from tvmscript.backend.relax.source import Place, Routine, tuple_of
from tvmscript.backend.relax.tensor_pool import LARGE_BYTES
from tvmscript.backend.relax.values import Closure, EmptyShape, Expected, as_closure, conform
from tvmscript.errors import Mistake, RunError, ScriptError
from tvmscript.nodes.tensors import numpy_dtype, to_array
from tvmscript.ops import Operator, find_operator
from tvmscript.ops.relations import contains, contradicts, dims_of

if TYPE_CHECKING:
    from tvmscript.backend.relax.machine import Machine

# Operators that only move elements raise none of NumPy's warnings, which take time to switch off.
_WITHOUT_ARITHMETIC = ("tensor.manipulate", "tensor.slicing", "tensor.joining", "nn.rearrange")


def _wrong_count(function: ir.Function, count: int) -> NoReturn:
    names = ", ".join([param.name for param in function.params])
    raise RunError(f"the function takes {len(function.params)} arguments ({names:.200}), got {count}")


class Planner:
    def __init__(self, machine: Machine, routine: Routine) -> None:
        self.machine = machine
        self.source = machine.source
        self.constant = machine.source.constant
        self.routine = routine
        # Results of library functions, which a kernel may need compacted.
        self._views: set[str] = set()
        # Tensors that nothing has used yet, each with the line that allocates it and its type.
        self._untouched: dict[ir.Expr, tuple[int, ir.Type]] = {}

    def function(self, function: ir.Function, captured: list[ir.Var], itself: ir.Var | None = None) -> None:
        """The routine takes the function's arguments, then the values that it captured."""
        routine = self.routine
        routine.place = Place(function.span)
        try:
            routine.names = {var: routine.local() for var in (*function.params, *captured)}
            refusal = f"{self.constant(_wrong_count)}({self.constant(function)}, len(arguments) - {len(captured)})"
            routine.add(f"if len(arguments) != {len(routine.names)}: {refusal}")
            routine.assign("arguments", tuple_of(list(routine.names.values())))
            if itself:
                routine.names[itself] = routine.assign(self._closure(routine, captured), routine.local())
            matcher = Matcher(routine, self.source)
            for param in sorted(
                function.params, key=lambda param: not isinstance(param.ty, ir.PrimType | ir.ShapeType)
            ):
                matcher.match(routine.names[param], param.ty, f"`{param.name}`")
            matcher.finish()
            result = self._sequence(function.body)
            # As in TVM, an annotation that the body is known to contradict does not stop the function.
            if not contains(function.ret, function.body.ty) and not contradicts(function.ret, function.body.ty):
                result = self._checked(result, function.ret, "the result")
            routine.add(f"return {result}")
        except Mistake as mistake:
            raise ScriptError.at(routine.place.span, mistake.message, mistake.hint) from None

    def _sequence(self, sequence: ir.SeqExpr) -> str:
        for block in sequence.blocks:
            for binding in block.bindings:
                self._binding(binding)
        self.routine.place = Place(sequence.span or self.routine.place.span)
        return self.value(sequence.result)

    def _binding(self, binding: Binding) -> None:
        routine, var, value = self.routine, binding.var, binding.value
        routine.place = Place(binding.span)
        text = self._local_function(value, var) if isinstance(value, ir.Function) else self.value(value)
        if isinstance(binding, ir.MatchCast):
            text = self._checked(text, var.ty, "the value")
        elif isinstance(value, ir.Arithmetic) and value.ty is ir.INT64:
            text = wrapped(text)
        routine.names[var] = text if text.isidentifier() or text == "()" else routine.assign(text)
        if isinstance(value, ir.Call) and value.op == "builtin.alloc_tensor" and isinstance(binding, ir.VarBinding):
            self._untouched[var] = len(routine.lines) - 1, value.ty

    def _checked(self, text: str, ty: ir.Type, label: str) -> str:
        name, matcher = self.routine.assign(text), Matcher(self.routine, self.source)
        matcher.match(name, ty, label)
        matcher.finish()
        return name

    def value(self, expr: Any) -> str:
        """Python for `expr`. Lines that must come first are added to the routine."""
        match expr:
            case ir.Call(str(name)):
                return self._operator(name, expr)
            case ir.Call(ir.Expr() as callee):
                return self._call(callee, expr.args, expr.ty)
            case ir.Tuple():
                return tuple_of(self._values(expr.fields))
            case ir.TupleGetItem():
                return f"{self.value(expr.tuple)}[{int(expr.index)}]"
            case ir.ShapeExpr():
                return (
                    shape_text(expr.values, self.routine, self.source) if expr.values else self.constant(EmptyShape())
                )
            case ir.Constant():
                return self.constant(to_array(expr))
            case ir.StringImm() | ir.DataTypeImm():
                return self.constant(expr.value)
            case ir.If():
                return self._branches(expr)
            case ir.SeqExpr():
                return self._sequence(expr)
            case ir.Function():
                return self._local_function(expr, None)
            case ir.GlobalVar() | ir.ExternFunc():
                function, text = self.machine.callee(expr)
                return f"{self.constant(Closure if isinstance(function, ir.Function) else as_closure)}({text})"
            case ir.MetadataRef():
                raise Mistake(
                    f'the script leaves out the value of metadata["{expr.key}"][{expr.index}], so it cannot run',
                    "print the module with script(show_meta=True) to keep its constants",
                )
        self._untouched.pop(expr, None)
        return scalar_text(expr, self.routine, self.source)

    def _values(self, exprs: Any) -> list[str]:
        return [self.value(expr) for expr in exprs]

    def _branches(self, choice: ir.If) -> str:
        routine = self.routine
        outer, names, result = routine.guard, routine.names, routine.temporary()
        condition = self.value(choice.condition)
        routine.guard = ""
        first = routine.assign(f"{outer or True} and bool({condition})", routine.local())
        second = routine.assign(f"{outer or True} and not {first}", routine.local())
        for routine.guard, branch in ((first, choice.true_branch), (second, choice.false_branch)):
            self._untouched.clear()
            routine.names = dict(names)
            routine.assign(self._sequence(branch), result)
        routine.guard, routine.names = outer, names
        return result

    def _local_function(self, function: ir.Function, var: ir.Var | None) -> str:
        mentioned = ir.variables_in(function)
        captured = [item for item in mentioned if item in self.routine.names]
        inner = self.source.routine()
        Planner(self.machine, inner).function(function, captured, var if var in mentioned else None)
        return self._closure(inner, captured)

    def _closure(self, routine: Routine, captured: list[ir.Var]) -> str:
        return f"{self.constant(Closure)}({routine.name}, {tuple_of(self._values(captured))})"

    def _call(self, callee: ir.Expr, args: Any, ty: ir.Type) -> str:
        routine, symbol = self.routine, getattr(callee, "symbol", None)
        if symbol == "vm.builtin.invoke_closure" and args:
            return self._call(args[0], args[1:], ty)
        if isinstance(callee, ir.GlobalVar | ir.ExternFunc):
            function, text = self.machine.callee(callee)
            if isinstance(function, ir.PrimFunc):
                text += tuple_of([self._kernel_argument(function, n, arg, args) for n, arg in enumerate(args)])
            else:
                arguments = tuple_of(self._values(args))
                text += f"({arguments})" if function else arguments
            is_typed = symbol in OWN_FUNCTIONS or (function is not None and not symbol)
        else:
            self.machine.may_recurse, is_typed = True, False
            closure = routine.assign(f"{self.constant(as_closure)}({self.value(callee)})")
            text = f"{closure}.code({tuple_of(self._values(args))} + {closure}.captured)"
        if isinstance(ty, ir.TupleType) and not ty.fields:
            routine.add(text)
            return "()"
        return routine.assign(text) if is_typed else self._checked(text, ty, f"the result of {symbol or 'the call'}")

    def _kernel_argument(self, kernel: ir.PrimFunc, position: int, arg: ir.Expr, args: Any) -> str:
        if arg in self._untouched and args.count(arg) == 1 and self.machine.fills(kernel, position):
            self._leave_uninitialized(*self._untouched[arg])
        text = self.value(arg)
        return f"{self.constant(np.asarray)}({text}, None, 'C')" if text in self._views else text

    def _leave_uninitialized(self, number: int, ty: Any) -> None:
        """Change the allocation on line `number`, whose zeros would all be overwritten."""
        dims, lines = ty.dims, self.routine.lines
        plain, pooled = self.constant(np.empty), self.constant(self.machine.program.allocate)
        sizes = [self.routine.names.get(dim) for dim in dims or () if not isinstance(dim, ir.IntImm)]
        if dims is None or ty.dtype is None or None in sizes:
            allocator = plain
        else:
            fixed = prod([dim.value for dim in dims if isinstance(dim, ir.IntImm)]) * numpy_dtype(ty.dtype).itemsize
            total = " * ".join([str(fixed), *map(str, sizes)])
            allocator = f"({pooled} if {total} >= {LARGE_BYTES} else {plain})"
            allocator = allocator if sizes else pooled if fixed >= LARGE_BYTES else plain
        text = lines[number].text.replace(f"= {self.constant(np.zeros)}(", f"= {allocator}(", 1)
        lines[number] = lines[number]._replace(text=text)

    def _operator(self, name: str, call: ir.Call) -> str:
        args = call.args
        match name:
            case "builtin.alloc_tensor":
                known = isinstance(args[1], ir.DataTypeImm)
                dtype = self.constant(numpy_dtype(call.args[1].value)) if known else None  # type: ignore[attr-defined]
                dtype = dtype or f"{self.constant(numpy_dtype)}({self.value(args[1])})"
                return f"{self.constant(np.zeros)}({self.value(args[0])}, {dtype})"
            case "call_pure_packed" | "call_inplace_packed":
                return self._call(args[0], args[1:], call.ty)
            case "call_builtin_with_ctx" | "invoke_closure" | "invoke_pure_closure":
                return self._call(args[0], fields_of(args[1]), call.ty)
            case "call_py_func" if isinstance(args[0], ir.StringImm):
                return self._call(ir.ExternFunc(args[0].value), fields_of(args[1]), call.ty)
            case "make_closure":
                return f"{self.constant(as_closure)}({self.value(args[0])}, *{self.value(args[1])})"
            case "vm.call_tir_dyn":
                operands = fields_of(args[1])
                if operands and isinstance(operands[-1].ty, ir.ShapeType):
                    operands = (*operands[:-1], *(operands[-1].ty.values or ()))
                return self._call(args[0], operands, ir.UNIT)
        operator = find_operator(name)
        if operator is None or not (operator.lower or operator.library):
            reason = "needs several devices" if name.startswith(("ccl.", "dist.")) else "has no implementation"
            raise Mistake(f"R.{name} cannot run: it {reason}")
        self.routine.place = self.routine.place._replace(operator=f"R.{name}")
        family = operator.rule.__module__.removeprefix("tvmscript.ops.")
        self.machine.uses_numpy |= family not in _WITHOUT_ARITHMETIC
        computes = not family.startswith("runtime.")
        is_settled = all(is_known(arg.ty) for arg in args) and (not operator.lower or is_known(call.ty))
        if operator.library and (is_settled or not computes or self.machine.is_specialized):
            result = self._library(operator, call, may_share=not computes or self.machine.is_immutable)
            if computes:
                self._require_shapes(result, call.ty)
            return result
        return self.routine.assign(
            self.constant(self.machine.specializer(operator, call)) + tuple_of(self._values(args))
        )

    def _library(self, operator: Operator, call: ir.Call, may_share: bool) -> str:
        def spell(*args: str | None, **keywords: str | None) -> str:
            given = [self.constant(np), *map(str, args), *[f"{key}={value}" for key, value in keywords.items()]]
            return f"{self.constant(operator.library)}({', '.join(given)})"

        attrs = {key: self.constant(value) for key, value in (call.attrs or {}).items()}
        text = operator.apply(spell, self._values(call.args), attrs, self.constant(call.ty_args))  # type: ignore[arg-type]
        ty = local_type(call.ty)
        if isinstance(ty, ir.TensorType) and ty.dtype and may_share:
            name = self.routine.assign(f"{self.constant(np.asarray)}({text}, {self.constant(numpy_dtype(ty.dtype))})")
            self._views.add(name)
            return name
        return self.routine.assign(f"{self.constant(conform)}({text}, {self.constant(ty)}, {not may_share})")

    def _require_shapes(self, name: str, ty: Any) -> None:
        """A type rule takes the best of symbolic extents, such as that one to be squeezed is 1."""
        ty = local_type(ty)
        if isinstance(ty, ir.TupleType):
            for index, field in enumerate(ty.fields):
                self._require_shapes(f"{name}[{index}]", field)
        elif isinstance(ty, ir.TensorType) and is_known(ty):
            shape = shape_text(dims_of(ty) or (), self.routine, self.source)
            refuse = self.constant(Expected("the result", ty).refuse)
            self.routine.add(f"{name}.shape == {shape} or {refuse}({name}, {shape})")
