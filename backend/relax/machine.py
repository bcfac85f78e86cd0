"""Linking the Relax functions of a lowered module with their kernels, and calling them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tvmscript import nodes as ir
from tvmscript.backend.passes.filling import fills_parameter
from tvmscript.backend.relax.bindings import bound_values, global_symbol
from tvmscript.backend.relax.dataflow import IMMUTABLE, WITH_OUTPUTS, lower_dataflow
from tvmscript.backend.relax.dispatch import dispatch
from tvmscript.backend.relax.legalize import legalize
from tvmscript.backend.relax.packed import OWN_FUNCTIONS
from tvmscript.backend.relax.planner import Planner
from tvmscript.backend.relax.source import Place, Routine, Source
from tvmscript.backend.relax.specialize import Specializer
from tvmscript.backend.relax.values import Code, detached
from tvmscript.errors import Diagnostic, Mistake, RunError, ScriptError, printable
from tvmscript.limits import deep_work
from tvmscript.ops import Operator

if TYPE_CHECKING:
    from tvmscript.backend.program import Program


class Machine:
    """`is_specialized` marks the machine of a single call whose operands' types were learnt at run time."""

    def __init__(self, module: ir.IRModule, program: Program, is_specialized: bool = False) -> None:
        if any(getattr(value, "op", "") in WITH_OUTPUTS for value in bound_values(module)):
            module = lower_dataflow(module)
        self.module = module
        self.program = program
        self.is_specialized = is_specialized
        self.is_immutable = bool((module.attrs or {}).get(IMMUTABLE))
        self.may_recurse = False
        self.uses_numpy = False
        self.source = Source()
        self.fills = cache(fills_parameter)
        self._symbols = {global_symbol(function): name for name, function in module.functions.items()}
        self._kernels: dict[str, str] = {}
        self._routines: dict[str, Routine] = {}
        self._unplanned: list[str] = []

    def callee(self, expr: ir.GlobalVar | ir.ExternFunc) -> tuple[ir.PrimFunc | ir.Function | None, str]:
        """The module's function that `expr` names, if any, and the Python that gives what to call."""
        name = expr.name if isinstance(expr, ir.GlobalVar) else self._symbols.get(expr.symbol)
        function = expr if name is None else self.module.functions.get(name)
        if isinstance(function, ir.ExternFunc):
            if function.symbol in OWN_FUNCTIONS:
                self.uses_numpy = True
                return None, self.source.constant(OWN_FUNCTIONS[function.symbol])
            # Found anew at each call, since it may be registered or replaced later.
            return None, f"{self.source.constant(partial(self.program.packed, function.symbol))}()"
        if name is None or not isinstance(function, ir.PrimFunc | ir.Function):
            raise Mistake(f"`{name}` is not part of what was compiled", "compile the whole module")
        if isinstance(function, ir.PrimFunc):
            return function, self._kernels.setdefault(name, f"k{len(self._kernels)}")
        self.may_recurse = True
        return function, self._routine(name).name

    def _routine(self, name: str) -> Routine:
        if name not in self._routines:
            self._routines[name] = self.source.routine()
            self._unplanned.append(name)
        return self._routines[name]

    def specializer(self, operator: Operator, call: ir.Call) -> Specializer:
        if self.is_specialized:
            raise Mistake("this form of the operator cannot run")

        def build(function: ir.Function) -> Code:
            with deep_work:
                module = legalize(dispatch(ir.IRModule({"main": function})))
                module = lower_dataflow(module).replace(attrs={IMMUTABLE: self.is_immutable})
                return Machine(module, self.program, is_specialized=True).link("main")

        return Specializer(operator, call, build)

    def link(self, name: str) -> Code:
        """The routine of a function, with everything that it calls compiled."""
        routine = self._routine(name)
        while self._unplanned:
            pending = self._unplanned.pop()
            Planner(self, self._routines[pending]).function(self.module[pending], [])
        for key, kernel in self.program.kernels(self.module, self._kernels).items():
            self.source.namespace[self._kernels[key]] = kernel.trusted
        self.source.load()
        return self.source.namespace[routine.name]  # type: ignore[no-any-return]

    def entry(self, name: str) -> Callable[..., Any]:
        """A function as users call it."""
        routine, source = self.link(name), self.source
        if self.uses_numpy:
            routine = np.errstate(all="ignore")(routine)
        if self.may_recurse:
            routine = partial(_with_deep_stack, routine)

        def call(*arguments: Any) -> Any:
            try:
                return detached(routine(arguments), arguments)
            except Exception as error:
                # Only what a user's own function raised is worth a traceback.
                place = source.place_of(error.__traceback__)
                is_ours = place.operator or isinstance(error, RunError | Mistake | RecursionError)
                raise _located(error, place) from None if is_ours else error

        call.__name__ = call.__qualname__ = name
        return call


def _with_deep_stack(routine: Code, arguments: tuple[Any, ...]) -> Any:
    with deep_work:
        return routine(arguments)


def _located(error: Exception, place: Place) -> RunError:
    if isinstance(error, RunError):
        message = str(error)
    elif isinstance(error, ScriptError | Mistake):
        message = printable((error.diagnostics[0] if isinstance(error, ScriptError) else error).message)
    elif isinstance(error, RecursionError):
        message = "the calls nest too deeply; does the recursion ever end?"
    else:
        message = printable(f"{type(error).__name__}: {error}")
    if "\n" in message and place.span:
        return RunError(f"{message}\n{Diagnostic('called from here', place.span, severity='note')}")
    if not message.startswith(place.operator):
        message = f"{place.operator}: {message}"
    return RunError(str(Diagnostic(message, place.span)) if place.span else message)
