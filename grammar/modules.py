"""Reading a script of any kind, the class that is a module, and the namespace `I`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.grammar.attributes import read_attributes, without_variables
from tvmscript.grammar.evaluator import Evaluator, Reading, name_of
from tvmscript.grammar.reader import Decoration, Reader
from tvmscript.grammar.relax import RelaxReader
from tvmscript.grammar.relax.reader import MODULE_MEMBERS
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
    cls = _READERS[decoration.kind]
    if reading.release.is_earlier:
        from tvmscript.grammar.earlier import reader_for

        cls = reader_for(cls, reading)
    return cls(reading, outer, **{key: value for key, value in decoration.options.items() if key != "check"})


def script_decoration(reader: Reader, statement: s.Statement) -> Decoration | None:
    """The script decorator of a `def` or `class`. In 2021 it was `tvm.script.tir` on either, and none on a method."""
    if reader.reading.release.block_signatures:
        is_marked = any(re.fullmatch(r"@[\w.]*\btir", line.span.text.strip()) for line in statement.decorators)
        if is_marked or (reader.language == MODULE and not statement.decorators):
            return Decoration("ir_module" if isinstance(statement.syntax, s.Class) else "prim_func", check=True)
    return reader.decoration(statement)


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
        elif check:
            script = script.replace(is_unchecked=True)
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
        self.real_names: dict[str, str] = {}
        self._has_vaguer_calls = False
        self._definitions: dict[str, s.Statement] = {}
        self._members = Namespace("the module", self._global_var, self._definitions.keys)

    def module(self, statement: s.Statement) -> ir.IRModule:
        self._members.name = statement.syntax.name
        self.scope.bind(statement.syntax.name, self._members)
        self.scope.bind(MODULE_MEMBERS, self._members)
        self._definitions.update(
            [(item.syntax.name, item) for item in statement.body if isinstance(item.syntax, s.Def)]
        )
        if re.search(r"\bBasePyModule\b", statement.span.text):
            self.attrs["base_py_module"] = True
        if self.reading.release.relax_draft:
            self.scope.outer = partial(self._member_or, self.scope.outer)
        token = GLOBAL_INFOS.set(self.global_infos)
        try:
            self.read(sorted(statement.body, key=lambda item: isinstance(item.syntax, s.Def)))
        finally:
            GLOBAL_INFOS.reset(token)
            # Without this cycle, the reader and its syntax are freed at once.
            self._members.find = lambda name: None
        functions = {self.real_names.get(name, name): function for name, function in self.functions.items()}
        if len(functions) < len(self.functions):
            raise Mistake("I.function_names gives two functions one name")
        if self.reading.release.boxed_scalars and "tir_vars" in self.reading.parser:
            from tvmscript.grammar.earlier.relax import with_scalars_before_outputs

            functions = with_scalars_before_outputs(functions)
        release = self.reading.release.name
        # Calls were checked against what their callees declared; printed, those declare what was inferred.
        is_unchecked = self._has_vaguer_calls
        return ir.IRModule(
            functions, self.attrs or None, self.global_infos or None, release, statement.span, is_unchecked
        )

    def _member_or(self, outer: Callable[[str], Any], name: str) -> Any:
        return self._global_var(name) or outer(name)

    def _global_var(self, name: str) -> ir.GlobalVar | None:
        """A function of the module. Until it has been read, its type is what its signature says."""
        function, ty = self.functions.get(name), None
        if isinstance(function, ir.PrimFunc):
            ty = kernel_type(function.params, function.ret, not has_effects(function))
        elif function:
            ty = function.ty
        elif statement := self._definitions.pop(name, None):
            # While it is out of the table, a decorator or a signature that mentions this function is refused.
            try:
                ty = self._declared_type(statement)
            except Mistake:
                raise AlreadyReported from None
            finally:
                self._definitions[name] = statement
        if ty is None:
            return None
        var = ir.GlobalVar(self.real_names.get(name, name), ty)
        return self._members.members.setdefault(name, var)  # type: ignore[no-any-return]

    def _declared_type(self, statement: s.Statement) -> ir.FuncType | None:
        decoration = script_decoration(self, statement)
        if decoration is None or decoration.kind == "pyfunc":
            return ir.FuncType() if decoration else None
        params, ret = _function_reader(self.reading, self.scope.find, statement, decoration).signature(statement)
        pure = decoration.options.get("pure")
        return kernel_type(params, ret) if pure is None else ir.FuncType(tuple([p.ty for p in params]), ret, pure)

    def _add(self, name: str, function: Any) -> None:
        if name in self.functions:
            raise Mistake(f"the module has two functions called `{name}`")
        self.functions[name] = function
        foreseen = self._members.members.pop(name, None)
        if foreseen and isinstance(function, ir.Function):
            self._has_vaguer_calls |= not ir.structural_equal(foreseen.ty, function.ty, map_free_vars=True)

    def _def(self, statement: s.Statement) -> None:
        decoration = script_decoration(self, statement)
        if decoration is None and "base_py_module" in self.attrs:
            return
        if decoration is None:
            for decorator in statement.decorators:
                self.read([s.Statement(s.ExpressionStatement(decorator.syntax.value), decorator.span)])
            raise Mistake("a function in a module needs `@T.prim_func` or `@R.function`")
        if decoration.kind == "macro":
            self.define_macro(statement, decoration)
        elif decoration.kind == "pyfunc":
            self._add(statement.syntax.name, ir.ExternFunc(statement.syntax.name))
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


@I.define(marks_script=True)
def pyfunc(reader: Evaluator) -> Decoration:
    """Marks a method of a module as plain Python, which the module refers to by name."""
    return Decoration("pyfunc", check=True)


@I.define(**_STATEMENT)
def function_names(reader: ModuleReader, names: dict[str, str]) -> None:
    """Give functions names that Python would refuse: each key is a member of the class."""
    reader.real_names.update({member: as_text(name) for member, name in (as_attributes(names) or {}).items()})


@I.define()
def vdevice(reader: Evaluator, target: Any = None, vdevice_id: int = 0, memory_scope: str = "global") -> ir.VDevice:
    """A virtual device."""
    return ir.VDevice(None if target is None else as_target(target), as_int(vdevice_id), as_text(memory_scope))


@I.define(**_STATEMENT)
def module_attrs(reader: ModuleReader, attrs: dict[str, Any], allow_overwrite: bool = False) -> None:
    """Set attributes of the module."""
    reader.attrs.update(without_variables(read_attributes(reader, attrs) or {}, "a module's attributes"))


@I.define(**_STATEMENT)
def module_global_infos(reader: ModuleReader, global_infos: dict[str, Any]) -> None:
    """Declare the module's virtual devices and meshes."""
    for key, infos in without_variables(as_attributes(global_infos, ir.INT32) or {}, "global infos").items():
        if any(isinstance(item, ir.VDevice | ir.DeviceMesh) and item.label for item in ir.walk(infos)):
            raise Mistake("a global info cannot name another")
        reader.global_infos[key] = labelled(key, as_sequence(infos))
