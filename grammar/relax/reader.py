"""Reading the statements of a Relax function into normal form, in which each call has a binding of its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.grammar.attributes import need_no_locals
from tvmscript.grammar.evaluator import Reading, name_of
from tvmscript.grammar.reader import Reader
from tvmscript.grammar.values import MISSING, AlreadyReported, MetaValue, SizeName, name_variable
from tvmscript.nodes.arithmetic import constant, describe
from tvmscript.ops import find_operator
from tvmscript.ops.relations import contains, contradicts, join, restricted, sizes_defined_by
from tvmscript.ops.shapes import KNOWN_SIZES
from tvmscript.ops.values import as_type, as_value, tensor_constant

RELAX_FUNCTION = "a Relax function"
MODULE_MEMBERS = "<module>"
"""The name, which no script can write, under which a module's reader keeps its functions."""
DATAFLOW = object()
_COMPOUND = frozenset({ir.Call, ir.Tuple, ir.TupleGetItem, ir.If, ir.Function})


class Cast:
    """`R.match_cast(value, ty)`, waiting for its variable."""

    description = "an R.match_cast, which must be assigned by itself"

    def __init__(self, value: ir.Expr, ty: ir.Type) -> None:
        self.value = value
        self.ty = ty


class RelaxReader(Reader):
    """`visible` has the variables and symbolic sizes that the type of a result may mention."""

    language = RELAX_FUNCTION
    integer = ir.INT64

    def __init__(self, reading: Reading, outer: Callable[[str], Any], private: bool = False, pure: bool = True) -> None:
        super().__init__(reading, outer if reading.check else partial(self._outer_or_global, outer))
        self.private, self.pure = private, pure
        self.attrs: dict[str, Any] = {}
        self.visible: dict[ir.Var, ir.Expr] = {}
        self.blocks: list[ir.BindingBlock] = []
        self.bindings: list[ir.VarBinding | ir.MatchCast] = []
        self.outputs: list[ir.Var] | None = None
        self.result: ir.Expr | None = None
        self.units: dict[ir.Expr, ir.Var] = {}
        self._known_sizes: set[ir.Var] = set()
        self._literals: dict[ir.Expr, ir.Expr] = {}
        self._leaves: dict[ir.Expr, tuple[Any, ir.Expr]] = {}
        self._counts = {"lv": 0, "gv": 0}
        self._compatible: set[tuple[ir.Type | None, ir.Type]] = set()

    def signature(self, statement: s.Statement) -> tuple[tuple[Any, ...], ir.Type]:
        return self.read_signature(statement, self.parameter, ir.ANY)

    def parameter(self, name: str, annotation: Any) -> ir.Var:
        return ir.Var(name, as_type(annotation))

    def function(self, statement: s.Statement) -> ir.Function:
        params, ret = self.signature(statement)
        for ty in dict.fromkeys([param.ty for param in params]):
            self._expose(ty)
        visible = dict(self.visible)
        self.visible.update(zip(params, params))
        token = KNOWN_SIZES.set(self._known_sizes)
        try:
            if not self.read(statement.body):
                raise AlreadyReported
        finally:
            KNOWN_SIZES.reset(token)
        if self.result is None:
            raise Mistake("this Relax function never returns a value")
        self._end_block()
        inferred = restricted(self.result.ty, visible)
        attrs = self.attrs if self.private else {"global_symbol": statement.syntax.name, **self.attrs}
        body = ir.SeqExpr(tuple(self.blocks), self.result, self.span)
        if self.attrs:
            need_no_locals(self, self.attrs, body)
        # Functions that return one another would have their declared types refined anew at each reading.
        if contains(ret, inferred) and not any(isinstance(part, ir.FuncType) for part in ir.walk(ret)):
            ret = inferred
        return ir.Function(params, body, ret, self.pure, attrs or None, self.reading.release.name, statement.span)

    def adopted(self, value: Any) -> Any:
        if isinstance(value, ir.Expr) and any(isinstance(part, ir.Buffer) for part in ir.walk(value)):
            self.need_buffers()
        return super().adopted(value)

    def need_buffers(self) -> None:
        raise Mistake("a buffer cannot be used inside a Relax function", "its arrays are of the type R.Tensor")

    def _outer_or_global(self, outer: Callable[[str], Any], name: str) -> Any:
        """A function that was printed without its module calls the others by their bare names."""
        value, callee = outer(name), re.escape(name)
        if (
            value is MISSING
            and self.span
            and not self._body_ahead
            and (f"{name}(" in self.span.text or f"({name}," in self.span.text)
            and re.search(rf"(?<![\w.]){callee}\(|(call_tir\w*|closure)\({callee},", self.span.text)
        ):
            members = outer(MODULE_MEMBERS)
            return (members is not MISSING and members.find(name)) or ir.GlobalVar(name, ir.FuncType())
        return value

    def _expose(self, ty: ir.Type) -> None:
        for size in sizes_defined_by(ty):
            self.visible[size] = size
            self._known_sizes.add(size)

    def _end_block(self, cls: type[ir.BindingBlock] = ir.BindingBlock, span: Any = None) -> None:
        if self.bindings:
            if self.blocks and type(self.blocks[-1]) is cls:
                self.bindings[:0] = self.blocks.pop().bindings
            self.blocks.append(cls(tuple(self.bindings), span or self.bindings[0].span))
            self.bindings = []

    def emit(self, value: Any, name: str = "", annotation: ir.Type | None = None) -> ir.Var:
        """Bind `value` to a new variable, after binding what is nested in it."""
        binding: type[ir.VarBinding | ir.MatchCast] = ir.VarBinding
        if value.__class__ is Cast:
            binding, ty, value = ir.MatchCast, value.ty, self._flattened(value.value)
            self._expose(ty)
        else:
            value = self._flattened(value) if value.__class__ in _COMPOUND else value
            ty = value.ty
            if annotation and isinstance(value, ir.Var):
                annotation = self._type_of_copy(annotation, ty)
        if (annotation, ty) not in self._compatible:
            self.reading.charge(ty)
            if (
                annotation
                and self.reading.check
                and not self.reading.release.loosely_checked
                and contradicts(annotation, ty)
            ):
                raise Mistake(f"`{name}` is annotated {annotation.script()}, but its value is {ty.script()}")
            self._compatible.add((annotation, ty))
        # Unnamed variables are numbered as TVM does it, counting the named ones too.
        prefix, cls = ("gv", ir.Var) if self.outputs is None else ("lv", ir.DataflowVar)
        count = self._counts[prefix]
        self._counts[prefix] = count + 1
        # The type of the null value equals R.Any, but says more.
        keeps_type = binding is ir.MatchCast or (annotation is ir.ANY and ty.__class__ is ir.AnyType)
        var = cls(name or f"{prefix}{count or ''}", ty if keeps_type else annotation or ty)
        self.bindings.append(binding(var, value, self.span))
        return var

    def leaf(self, value: ir.Expr) -> ir.Expr:
        """`value` in a form that can be an operand."""
        if value.__class__ not in _COMPOUND:
            return value
        if value.__class__ is ir.Tuple:
            return self._flattened(value)  # type: ignore[no-any-return]
        # A helper or a macro may use one value twice. Its variable serves until the block or the branch changes.
        bindings, var = self._leaves.get(value, (None, value))
        if bindings is not self.bindings:
            var = self.emit(value)
            self._leaves[value] = self.bindings, var
        return _operand(var)

    def _flattened(self, value: Any) -> Any:
        if value.__class__ is ir.Call:
            for arg in value.args:
                if arg.__class__ in _COMPOUND:
                    break
            else:
                if value.op.__class__ not in _COMPOUND:
                    return value
            op = value.op if isinstance(value.op, str) else self.leaf(value.op)
            args = tuple([self.leaf(arg) for arg in value.args])
            if isinstance(op, str) and isinstance(getattr(value.ty, "shape", None), ir.Expr):
                return find_operator(op).typed(args, value.attrs, value.ty_args)  # type: ignore[union-attr]
            return ir.Call(op, args, value.attrs, value.ty_args, value.ty)
        if value.__class__ is ir.Tuple:
            return ir.Tuple(tuple([self.leaf(field) for field in value.fields]), value.tir_vars)
        if value.__class__ is ir.TupleGetItem:
            return ir.TupleGetItem(self.leaf(value.tuple), value.index)
        return value

    def _assign(self, statement: s.Statement) -> None:
        syntax = statement.syntax
        annotation = as_type(self.evaluate(syntax.annotation)) if syntax.annotation else None
        if syntax.value is None:
            name = name_of(syntax.targets[0])
            self.scope.bind(name, ir.Var(name, annotation))
            return
        value = self.evaluate(syntax.value)
        for whole in syntax.targets:
            if whole.__class__ is s.Name:
                self._assign_name(whole.id, value, annotation)
                continue
            if isinstance(value, ir.Call | ir.TupleGetItem | Cast):
                value = self.emit(value)
            for target, part in self.unpack(whole, value):
                self._assign_name(name_of(target), part, annotation)

    def _assign_name(self, name: str, value: Any, annotation: ir.Type | None) -> None:
        if value.__class__ is ir.Call:
            value = self.emit(self._seeing_literals(value) if self._literals else value, name, annotation)
        elif isinstance(value, MetaValue):
            value = value.value
        elif isinstance(value, ir.Var) and value in self.declarations and not value.name:
            earlier = self.scope.find(name)
            value = self.adopted(earlier) if isinstance(earlier, ir.Var) and earlier.ty is value.ty else value
            name_variable(value, name)
        elif isinstance(value, ir.Var) and isinstance(value.name, SizeName):
            value = self._new_size(str(value.name), value.ty)
        elif isinstance(value, int | float):
            is_scalar = isinstance(annotation, ir.PrimType)
            value = self.emit(constant(value, annotation) if is_scalar else tensor_constant(value), name, annotation)  # type: ignore[arg-type]
        elif isinstance(value, ir.Expr | tuple | Cast):
            given: Any = value if isinstance(value, Cast) else as_value(value)
            value = self.emit(given, name, annotation)
            if isinstance(given, ir.DataTypeImm | ir.IntImm):
                self._literals[value] = given
        self.scope.bind(name, self.mention(value))

    def mention(self, value: Any) -> Any:
        """What stands for `value` in later statements. R.output can still tell which variable an empty tuple was."""
        if isinstance(value, ir.Var) and value.ty.__class__ is ir.TupleType and not value.ty.fields:
            self.units[unit := _operand(value)] = value
            return unit
        return value

    def _seeing_literals(self, call: ir.Call) -> ir.Call:
        """Type rules see through a variable to the dtype or integer that it was bound to."""
        args = tuple([self._literals.get(arg, arg) for arg in call.args])
        if args == call.args or not isinstance(call.op, str) or not (operator := find_operator(call.op)):
            return call
        return call.replace(ty=operator.infer(args, call.attrs, call.ty_args))

    def _augment(self, statement: s.Statement) -> None:
        syntax = statement.syntax
        value = self.operate(syntax.operator, self.evaluate(syntax.target), self.evaluate(syntax.value))
        self._assign_name(name_of(syntax.target), value, None)

    def _expression(self, statement: s.Statement) -> None:
        value = self.evaluate(statement.syntax.value)
        if isinstance(value, Cast) or (
            isinstance(value, ir.Expr) and (ir.same(value.ty, ir.UNIT) or not self.reading.check)
        ):
            self.emit(value, "_")
        elif not (value is None or isinstance(value, str)):
            raise Mistake(f"{describe(value)} is computed and then dropped", "assign it to a name")

    def _return(self, statement: s.Statement) -> None:
        value = self.evaluate(statement.syntax.value) if statement.syntax.value else ()
        if self.macro_result is not None:
            self.macro_result.append(value)
        elif self.result is not None:
            raise Mistake(
                "a Relax function has one `return`, at its end", "assign to one name in each branch, and return it"
            )
        else:
            self.result = _operand(self.emit(value)) if isinstance(value, Cast) else self.leaf(as_value(value))
            if self.outputs is not None:
                self.outputs += [var for var in ir.variables_in(self.result) if isinstance(var, ir.DataflowVar)]

    def _clause(self, statement: s.Statement) -> None:
        keyword = statement.syntax.keyword
        if keyword not in ("with", "if", "elif"):
            self._refuse(statement)
        value = self.evaluate(statement.syntax.value)
        if keyword == "with":
            if value is not DATAFLOW or self.outputs is not None:
                raise Mistake("`with` in a Relax function can only enter R.dataflow(), and that does not nest")
            self._dataflow(statement)
        elif isinstance(value, ir.Expr):
            self._if(statement, self.leaf(value))
        elif not self.read(statement.body if value else statement.orelse):
            raise AlreadyReported

    def _dataflow(self, statement: s.Statement) -> None:
        self._end_block()
        mark, self.outputs = self.scope.mark(), []
        clean = self.read(statement.body)
        for var in self.outputs:
            # Which variables are outputs is known only now, and nothing outside the reader has seen them yet.
            object.__setattr__(var, "__class__", ir.Var)
        self.outputs = None
        self._end_block(ir.DataflowBlock, statement.span)
        # A name that escapes the block stays defined, so that the check of well-formedness can say what is wrong.
        for name, value in self.scope.restore(mark).items():
            if not isinstance(value, ir.DataflowVar) or self.scope.find(name) is MISSING:
                self.scope.bind(name, value)
        if not clean:
            raise AlreadyReported

    def _if(self, statement: s.Statement, condition: ir.Expr) -> None:
        if not statement.orelse:
            raise Mistake("an `if` in a Relax function needs an `else`")
        first, true_branch, true_type = self._branch(statement.body, "_then")
        second, false_branch, false_type = self._branch(statement.orelse, "_else")
        if first.name != second.name:
            raise Mistake(f"both branches must end by assigning to one name, not `{first.name}` and `{second.name}`")
        self.span = statement.span
        value = ir.If(condition, true_branch, false_branch, join(true_type, false_type))
        ty = restricted(join(first.ty, second.ty), self.visible)
        if isinstance(true_branch.result, ir.Var) and isinstance(false_branch.result, ir.Var):
            ty = self._type_of_copy(ty, value.ty)
        self.scope.bind(first.name, self.mention(self.emit(value, first.name, ty)))

    def _type_of_copy(self, annotation: ir.Type, ty: ir.Type) -> ir.Type:
        """A variable that is assigned another one keeps all that is known of it."""
        return ty if not self.reading.release.loosely_checked and contains(annotation, ty) else annotation

    def _branch(self, statements: Sequence[s.Statement], suffix: str) -> tuple[ir.Var, ir.SeqExpr, ir.Type]:
        """The variable that a branch assigns last, the branch, and its type as seen from outside."""
        saved, mark = (self.blocks, self.bindings, self.visible, self.outputs, self.result), self.scope.mark()
        self.blocks, self.bindings, self.visible, self.outputs = [], [], dict(self.visible), None
        self.result = ir.Tuple(())
        try:
            if not self.read(statements):
                raise AlreadyReported
            if not self.bindings:
                outputs = [each.var for block in self.blocks for each in block.bindings if type(each.var) is ir.Var]
                if not outputs:
                    raise Mistake("each branch of an `if` must end by assigning to a name")
                self.emit(outputs[-1], outputs[-1].name)
            last = self.bindings[-1]
            if isinstance(last, ir.VarBinding) and last.value.__class__ not in _COMPOUND - {ir.Tuple}:
                result = self.bindings.pop().value
            else:
                result = ir.Var(last.var.name + suffix, last.var.ty)
                self.bindings[-1] = last.replace(var=result)
                result = _operand(result)
            self._end_block()
            return last.var, ir.SeqExpr(tuple(self.blocks), result, self.span), restricted(result.ty, saved[2])
        finally:
            self.blocks, self.bindings, self.visible, self.outputs, self.result = saved
            self.scope.restore(mark)

    def _def(self, statement: s.Statement) -> None:
        decoration, name = self.decoration(statement), statement.syntax.name
        if decoration is None or decoration.kind != "function":
            self.define_macro(statement, decoration)
            return
        pure = decoration.options["pure"]
        params, ret = type(self)(self.reading, self.scope.find).signature(statement)
        var = self.emit(ir.ExternFunc(name, ir.FuncType(tuple([param.ty for param in params]), ret, pure)), name)
        self.scope.bind(name, var)
        inner = type(self)(self.reading, self.scope.find, True, pure)
        inner.visible = dict(self.visible)
        function = inner.function(statement)
        # Inside, a recursive call went by the signature; outside, the inferred result is known too.
        object.__setattr__(var, "ty", function.ty)
        self.bindings[-1] = ir.VarBinding(var, function, statement.span)

    rules = {
        s.Assign: _assign,
        s.Augmented: _augment,
        s.ExpressionStatement: _expression,
        s.Return: _return,
        s.Clause: _clause,
        s.Def: _def,
    }


def _operand(var: ir.Expr) -> ir.Expr:
    """In normal form, a variable that can only be the empty tuple is never mentioned."""
    return ir.Tuple(()) if ir.same(var.ty, ir.UNIT) else var
