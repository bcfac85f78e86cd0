"""PrimFuncs compiled for this CPU, and called from Python."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from tvmscript import nodes as ir
from tvmscript.backend.abi import Argument, Context, KernelEntry, PackedCallback
from tvmscript.backend.arguments import Frame, Signature, array_at, as_numpy, is_foreign, word_to_number
from tvmscript.backend.llvm import target, thread_pool
from tvmscript.backend.llvm.calls import PackedCall
from tvmscript.backend.llvm.emitter import Failure
from tvmscript.backend.llvm.native_call import native_caller
from tvmscript.backend.llvm.parallel import LAUNCH
from tvmscript.backend.llvm.unit import Unit, has_scalar_loops, result_type
from tvmscript.backend.passes import finalize_function, is_finalized
from tvmscript.backend.passes.work import is_brief
from tvmscript.backend.structural import StructuralDict
from tvmscript.errors import Diagnostic, RunError

PackedLookup = Callable[[str], Callable[..., Any] | None]


class _Code:
    """Some functions as machine code in this process."""

    def __init__(
        self, functions: Sequence[ir.PrimFunc], module: ir.IRModule | None, optimize: bool, may_alias: bool = False
    ) -> None:
        self.functions, self.module, self.optimize, self.may_alias = functions, module, optimize, may_alias
        unit = Unit(module, optimize)
        symbols = [unit.function(function, may_alias).name for function in functions]
        self.failures, self.packed_calls = unit.failures, unit.packed_calls
        imports = {LAUNCH: ctypes.addressof(thread_pool.launcher)} if LAUNCH in unit.code.globals else {}
        self._library = target.load(str(unit.code), unit.effort, symbols, imports)
        self.addresses: list[int] = [self._library[symbol] for symbol in symbols]

    def failure(self, site: int, position: int, function: ir.PrimFunc) -> Failure:
        """A check, in the names and lines of `function`: what was compiled may only be equal to it."""
        if function is self.functions[position]:
            return self.failures[site - 1]
        unit = Unit(self.module, self.optimize)
        for each in (*self.functions[:position], function):
            unit.function(each, self.may_alias)
        return (unit.failures if len(unit.failures) >= site else self.failures)[site - 1]


Compiled = tuple[_Code, int]
"""Machine code, and the position of one function in it."""


class Kernel:
    """A PrimFunc to call with arrays (NumPy's, or any with DLPack) and numbers. It writes into its arrays.

    `packed` finds the functions that `T.call_packed` names. Without `optimize`, loops run exactly as written.
    """

    # As a slot, `__call__` is each kernel's own builtin, and a call makes no Python frame.
    __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(
        self,
        function: ir.PrimFunc,
        module: ir.IRModule | None = None,
        packed: PackedLookup | None = None,
        *,
        optimize: bool = True,
        _compiled: Compiled | None = None,
    ) -> None:
        self.function = function
        self._module = module
        self._packed = packed
        self._code, self._position = _compiled or (_Code([function], module, optimize), 0)
        self._signature = Signature(function)
        self._result = result_type(function)
        self.trusted: Callable[..., Any] = self._checked
        """The same call as a builtin, for those who make it often."""
        if not self._result and not self._code.packed_calls:
            address = self._code.addresses[self._position]
            self.trusted = native_caller(self._signature, address, is_brief(function), self._checked, self._raise_from)
        setattr(self, "__call__", self.trusted)  # noqa: B010

    if TYPE_CHECKING:

        def __call__(self, *arguments: Any) -> Any: ...

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join([param.name for param in self.function.params])})>"

    @cached_property
    def name(self) -> str:
        functions = self._module.functions if self._module else {}
        names = [name for name, function in functions.items() if function is self.function]
        return str((self.function.attrs or {}).get("global_symbol") or (names[0] if names else "main"))

    @cached_property
    def _in_order(self) -> _Code:
        return _Code([self.function], self._module, False, may_alias=True)

    def _checked(self, *arguments: Any) -> Any:
        if len(arguments) == len(self.function.params) and any(map(is_foreign, arguments)):
            return self.trusted(*map(as_numpy, self.function.params, arguments))
        frame = Frame(self.name, self._signature, arguments)
        if frame.overlap and is_finalized(self.function):
            first, second = frame.overlap
            raise RunError(
                f"arguments `{first.name}` and `{second.name}` overlap, which a finalised kernel cannot take"
            )
        code, position = (self._in_order, 0) if frame.overlap else (self._code, self._position)
        context, raised = Context(), list[BaseException]()
        if code.packed_calls:
            callback = PackedCallback(partial(self._call_packed, code.packed_calls, raised))
            context.call_packed = ctypes.cast(callback, ctypes.c_void_p)
        failed = KernelEntry(code.addresses[position])(ctypes.byref(context), frame.slots)
        frame.write_back()
        if failed:
            raise raised[0] if raised else self._error(code, position, context)
        return word_to_number(context.result, self._result) if self._result else None

    def _raise_from(self, context: int) -> None:
        raise self._error(self._code, self._position, Context.from_address(context))

    def _error(self, code: _Code, position: int, context: Context) -> RunError:
        failure, values = code.failure(context.site, position, self.function), iter(context.values)
        message = "".join([str(next(values)) if part is None else part for part in failure.parts])
        return RunError(str(Diagnostic(message, failure.span)) if failure.span else f"in `{self.name}`: {message}")

    def _call_packed(
        self, calls: list[PackedCall], raised: list[BaseException], site: int, frame: int, result: int
    ) -> int:
        name, kinds, span = calls[site]
        try:
            function = self._packed and self._packed(name)
            if not function:
                raise RunError(str(Diagnostic(f"no packed function `{name}` is registered", span)))
            slots = (Argument * len(kinds)).from_address(frame)
            value = function(*[_unpacked(kind, slot) for kind, slot in zip(kinds, slots)])
            ctypes.c_int64.from_address(result).value = int(value) if isinstance(value, Integral) else 0
        except BaseException as error:  # It cannot unwind through native code, so it is raised again afterwards.
            raised.append(error)
            return 1
        return 0


def _unpacked(kind: Any, slot: Argument) -> Any:
    if isinstance(kind, tuple):
        return array_at(slot, *kind)
    return kind if isinstance(kind, str) else word_to_number(slot.value, kind)


def compile_kernels(
    module: ir.IRModule,
    names: Iterable[str],
    packed: PackedLookup | None = None,
    known: StructuralDict[Compiled] | None = None,
) -> dict[str, Kernel]:
    """Compile some of a module's PrimFuncs in one go, and add them to `known`. Equal ones share their code."""
    known = known or StructuralDict()
    keys = {name: module[name].replace(attrs={"finalized": is_finalized(module[name])}) for name in names}
    # Kernels with scalar loops go apart, so that the others are spared LLVM's slow loop passes.
    groups: dict[bool, dict[ir.PrimFunc, ir.PrimFunc]] = {}
    pending: StructuralDict[bool] = StructuralDict()
    for name, key in keys.items():
        if not known.get(key) and not pending.get(key):
            pending[key] = True
            final = finalize_function(module[name])
            groups.setdefault(has_scalar_loops(final), {})[key] = final
    for group in groups.values():
        code = _Code(list(group.values()), module, optimize=True)
        for position, key in enumerate(group):
            known[key] = code, position
    return {name: Kernel(module[name], module, packed, _compiled=known.get(key)) for name, key in keys.items()}
