"""Reading a script of any kind, the class that is a module, and the namespace `I`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.grammar.evaluator import Evaluator, Reading, name_of
from tvmscript.grammar.reader import Decoration, Reader
from tvmscript.grammar.relax import RelaxReader
from tvmscript.grammar.targets import as_target
from tvmscript.grammar.tir import TirReader
from tvmscript.grammar.values import AlreadyReported, MetaValue, Namespace
from tvmscript.nodes.indexing import range_between
from tvmscript.ops.devices import GLOBAL_INFOS, as_vdevice, labelled
from tvmscript.ops.relations import kernel_type
from tvmscript.ops.values import as_attributes, as_int, as_sequence, as_text
from tvmscript.verify import has_effects, verify

MODULE = "a module"
_READERS: dict[str, type[TirReader | RelaxReader]] = {"prim_func": TirReader, "function": RelaxReader}
_STATEMENT: dict[str, Any] = {"pure": False, "language": MODULE}


def _function_reader(
    reading: Reading, outer: Callable[[str], Any], statement: s.Statement, decoration: Decoration
) -> Any:
    if decoration.kind not in _READERS or not isinstance(statement.syntax, s.Def):
        raise Mistake(f"`@{decoration.kind}` cannot decorate this")
    return _READERS[decoration.kind](reading, outer, **{k: v for k, v in decoration.options.items() if k != "check"})


def read_script(
    reading: Reading, outer: Callable[[str], Any], statement: s.Statement, decoration: Decoration
) -> ir.Node:
    """The function or module that a decorated statement defines. Mistakes in its body are recorded in `reading`."""
    before, check = len(reading.diagnostics), reading.check
    reading.check = check and decoration.options["check"]
    try:
        if decoration.kind == "ir_module" and isinstance(statement.syntax, s.Class):
            script: ir.Node = ModuleReader(reading, outer).module(statement)
        else:
            script = _function_reader(reading, outer, statement, decoration).function(statement)
        if reading.check and len(reading.diagnostics) == before:
            reading.diagnostics += verify(script)
    finally:
        reading.check = check
    if len(reading.diagnostics) > before:
        raise AlreadyReported
    return script


class ModuleReader(Reader):
    language = MODULE

    def __init__(self, reading: Reading, outer: Callable[[str], Any]) -> None:
        super().__init__(reading, outer)
        self.functions: dict[str, Any] = {}
        self.attrs: dict[str, Any] = {}
        self.global_infos: dict[str, tuple[ir.Node, ...]] = {}
        self._definitions: dict[str, s.Statement] = {}
        self._members = Namespace("the module", self._global_var, self._definitions.keys)

    def module(self, statement: s.Statement) -> ir.IRModule:
        self._members.name = statement.syntax.name
        self.scope.bind(statement.syntax.name, self._members)
        self._definitions.update(
            [(item.syntax.name, item) for item in statement.body if isinstance(item.syntax, s.Def)]
        )
        token = GLOBAL_INFOS.set(self.global_infos)
        try:
            self.read(sorted(statement.body, key=lambda item: isinstance(item.syntax, s.Def)))
        finally:
            GLOBAL_INFOS.reset(token)
        return ir.IRModule(
            self.functions, self.attrs or None, self.global_infos or None, self.reading.release.name, statement.span
        )

    def _global_var(self, name: str) -> ir.GlobalVar | None:
        """A function of the module. Until it has been read, its type is what its signature says."""
        function = self.functions.get(name)
        if isinstance(function, ir.PrimFunc):
            ty = kernel_type(function.params, function.ret, not has_effects(function))
        elif function:
            ty = function.ty
        elif (statement := self._definitions.get(name)) and (decoration := self.decoration(statement)):
            del self._definitions[name]
            try:
                params, ret = _function_reader(self.reading, self.scope.find, statement, decoration).signature(
                    statement
                )
            except Mistake:
                raise AlreadyReported from None
            finally:
                self._definitions[name] = statement
            pure = decoration.options.get("pure")
            ty = (
                kernel_type(params, ret)
                if pure is None
                else ir.FuncType(tuple([param.ty for param in params]), ret, pure)
            )
        else:
            return None
        return self._members.members.setdefault(name, ir.GlobalVar(name, ty))  # type: ignore[no-any-return]

    def _add(self, name: str, function: Any) -> None:
        if name in self.functions:
            raise Mistake(f"the module has two functions called `{name}`")
        self.functions[name] = function
        self._members.members.pop(name, None)

    def _def(self, statement: s.Statement) -> None:
        decoration = self.decoration(statement)
        if decoration is None:
            for decorator in statement.decorators:
                self.read([s.Statement(s.ExpressionStatement(decorator.syntax.value), decorator.span)])
            raise Mistake("a function in a module needs `@T.prim_func` or `@R.function`")
        if decoration.kind == "macro":
            self.define_macro(statement, decoration)
        else:
            self._add(
                statement.syntax.name,
                _function_reader(self.reading, self.scope.find, statement, decoration).function(statement),
            )

    def _assign(self, statement: s.Statement) -> None:
        value = self.evaluate(statement.syntax.value) if statement.syntax.value else None
        for target, part in self.unpack(statement.syntax.targets[0], value):
            if isinstance(part, ir.PrimFunc | ir.Function | ir.ExternFunc):
                self._add(name_of(target), part)
            else:
                self.scope.bind(name_of(target), part.value if isinstance(part, MetaValue) else part)

    rules = {
        s.Def: _def,
        s.Assign: _assign,
        s.ExpressionStatement: lambda self, statement: self.evaluate(statement.syntax.value),
    }


I = Namespace("I")
I.define("Range")(lambda reader, begin, end=None: range_between(0, begin) if end is None else range_between(begin, end))
I.define("StringType")(lambda reader: ir.STRING)
I.define("StringImm")(lambda reader, value: ir.StringImm(as_text(value)))
I.define("GlobalVar")(lambda reader, name: ir.GlobalVar(as_text(name), ir.FuncType()))
I.define("dummy_global_info")(lambda reader: ir.DummyGlobalInfo())
I.define("meta_var")(lambda reader, value: MetaValue(value))
I.define("lookup_vdevice")(
    lambda reader, target_kind, device_index=0: as_vdevice(f"{as_text(target_kind)}:{as_int(device_index)}")
)


@I.define(marks_script=True)
def ir_module(reader: Evaluator, check_well_formed: bool = True, s_tir: bool = False) -> Decoration:
    """Marks a class as a module of functions."""
    return Decoration("ir_module", check=check_well_formed)


@I.define()
def vdevice(reader: Evaluator, target: Any = None, vdevice_id: int = 0, memory_scope: str = "global") -> ir.VDevice:
    """A virtual device."""
    return ir.VDevice(None if target is None else as_target(target), as_int(vdevice_id), as_text(memory_scope))


@I.define(**_STATEMENT)
def module_attrs(reader: ModuleReader, attrs: dict[str, Any], allow_overwrite: bool = False) -> None:
    """Set attributes of the module."""
    reader.attrs.update(as_attributes(attrs) or {})


@I.define(**_STATEMENT)
def module_global_infos(reader: ModuleReader, global_infos: dict[str, Any]) -> None:
    """Declare the module's virtual devices and meshes."""
    for key, infos in (as_attributes(global_infos) or {}).items():
        reader.global_infos[key] = labelled(key, as_sequence(infos))
