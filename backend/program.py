"""A compiled module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from threading import RLock
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.kernels import Compiled, Kernel, compile_kernels
from tvmscript.backend.passes import finalize
from tvmscript.backend.pipeline import Pipeline
from tvmscript.backend.relax.bindings import global_symbol, needed_by
from tvmscript.backend.relax.machine import Machine
from tvmscript.backend.relax.packed import find_packed
from tvmscript.backend.relax.tensor_pool import TensorPool
from tvmscript.backend.structural import StructuralDict
from tvmscript.errors import RunError
from tvmscript.limits import deep_work


def as_module(node: ir.Node) -> ir.IRModule:
    if isinstance(node, ir.IRModule):
        return node
    if not isinstance(node, ir.PrimFunc | ir.Function):
        hint = "; read a script's text with tvmscript.parse" if isinstance(node, str) else ""
        raise TypeError(f"only a module or a function can be compiled, not {type(node).__name__}{hint}")
    return ir.IRModule({global_symbol(node) or "main": node}, release=node.release)


class Program(Mapping[str, Callable[..., Any]]):
    """A module's functions by name. Each is compiled, with what it calls, when it is first asked for."""

    def __init__(
        self,
        module: ir.IRModule,
        packed: Mapping[str, Callable[..., Any]] | None = None,
        pipeline: Pipeline | None = None,
    ) -> None:
        self.module = module
        self._packed = {} if packed is None else packed
        self._pipeline = Pipeline() if pipeline is None else Pipeline(pipeline)
        if list(self._pipeline.values())[-1:] == [finalize]:
            # Compiling a kernel finalises it, so those that are never called cost nothing.
            self._pipeline.popitem()
        self._symbols = {global_symbol(function): name for name, function in module.functions.items()}
        self._functions: dict[str, Callable[..., Any]] = {}
        self._compiled: StructuralDict[Compiled] = StructuralDict()
        self._lock = RLock()
        self.allocate = TensorPool().empty

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._functions:
            self._functions[name] = self._compile(name if name in self else self._symbols.get(name, name))
        return self._functions[name]

    def __contains__(self, name: object) -> bool:
        return name in self.module.functions

    def __iter__(self) -> Iterator[str]:
        return iter(self.module.functions)

    def __len__(self) -> int:
        return len(self.module.functions)

    def __repr__(self) -> str:
        return f"<Program with {', '.join(self) or 'no functions'}>"

    def _compile(self, name: str) -> Callable[..., Any]:
        if name not in self:
            raise KeyError(f"the module has no function {name!r}; it has: {', '.join(self)}")
        function = self.module[name]
        if isinstance(function, ir.ExternFunc):
            return self.packed(function.symbol)
        with self._lock, deep_work:
            module = self._pipeline(needed_by(self.module, name))
            if isinstance(module[name], ir.PrimFunc):
                return self.kernels(module, [name])[name]
            return Machine(module, self).entry(name)

    def kernels(self, module: ir.IRModule, names: Iterable[str]) -> dict[str, Kernel]:
        """PrimFuncs of a lowered module, compiled together unless another function needed their equals before."""
        with self._lock:
            return compile_kernels(module, names, self._find, self._compiled)

    def packed(self, symbol: str) -> Callable[..., Any]:
        function = self._find(symbol)
        if function is None:
            raise RunError(
                f"no packed function {symbol!r} is registered; add it with tvmscript.backend.register_packed"
            )
        return function

    def _find(self, symbol: str) -> Callable[..., Any] | None:
        if symbol in self._packed:
            return self._packed[symbol]
        return self[self._symbols[symbol]] if symbol in self._symbols else find_packed(symbol)
