"""Reading the statements of a PrimFunc."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.grammar.attributes import need_no_locals
from tvmscript.grammar.evaluator import Reading, name_of
from tvmscript.grammar.python_values import PYTHON_NAMES
from tvmscript.grammar.reader import Reader
from tvmscript.grammar.tir.headers import RANGE, BlockParts, Enclosure, Immutable, Loops
from tvmscript.grammar.values import MISSING, AlreadyReported, MetaValue, name_variable
from tvmscript.limits import MAX_DIMENSIONS, MAX_NESTING
from tvmscript.nodes.arithmetic import as_condition, as_scalar, cast, describe, is_constant
from tvmscript.nodes.indexing import Slices
from tvmscript.nodes.layouts import scalar_buffer
from tvmscript.ops.intrinsics import as_operand, call_intrinsic
from tvmscript.ops.values import as_sequence, as_text, as_type
from tvmscript.symbolic.regions import accessed_regions

PRIM_FUNC = "a PrimFunc"
STATEMENT: dict[str, Any] = {"pure": False, "language": PRIM_FUNC}
"""The options of a member of `T` that adds to the PrimFunc being read."""
NOTHING = ir.Evaluate(ir.IntImm(0))


class TirReader(Reader):
    language = PRIM_FUNC

    def __init__(
        self,
        reading: Reading,
        outer: Callable[[str], Any],
        private: bool = False,
        s_tir: bool = False,
        persistent: bool = False,
    ) -> None:
        super().__init__(reading, outer)
        self.private, self.s_tir, self.persistent = private, s_tir, persistent
        self.attrs: dict[str, Any] = {}
        self.suite: list[Any] = []
        self.blocks = [BlockParts("root")]
        self.loops: dict[ir.Var, ir.For] = {}
        self.threads: dict[ir.Var, str] = {}
        self.matched: dict[ir.Var, ir.Expr] = {}
        self._as_declared: dict[ir.Block, ir.Block] = {}

    def signature(self, statement: s.Statement) -> tuple[tuple[Any, ...], ir.Type]:
        return self.read_signature(statement, _parameter, ir.UNIT)

    def function(self, statement: s.Statement) -> ir.PrimFunc:
        if self.reading.check and not statement.syntax.name:
            raise Mistake("this function needs a name")
        _, ret = self.signature(statement)
        body = self._with_root(self.body(statement.body))
        if self.matched and any(item in self.matched for item in ir.walk(body)):
            body = ir.substitute(body, self.matched)
        params = tuple(sorted(self.params, key=self.params.__getitem__))
        if self.attrs or self.matched:
            need_no_locals(self, (self.attrs, self.matched and params), body)
        _need_own_buffers(params)
        attrs = self.attrs if self.private else {"global_symbol": statement.syntax.name, **self.attrs}
        release = self.reading.release.name
        return ir.PrimFunc(params, body, ret, attrs or None, self.s_tir, self.persistent, release, statement.span)

    def _with_root(self, body: ir.Body) -> ir.Body:
        owned = tuple(self.blocks[0].alloc_buffers)
        only = body[0] if len(body) == 1 else None
        if not self.s_tir or (not owned and not self._as_declared):
            return body
        if not owned and isinstance(only, ir.Block) and not only.axes:
            return (self._as_declared[only],)
        return (ir.Block("root", alloc_buffers=owned, body=body, span=body[0].span or self.span),)

    def body(self, statements: Sequence[s.Statement], block: BlockParts | None = None) -> ir.Body:
        """Read a suite, whose names end with it."""
        outer, mark, span = self.suite, self.scope.mark(), self.span
        suite: list[Any] = []
        self.suite = suite
        if block:
            block.suite = suite
        try:
            self.read(statements)
        finally:
            self.suite, self.span = outer, span
            self.scope.restore(mark)
        scopes = [position for position, item in enumerate(suite) if item.__class__ is Enclosure]
        if len(scopes) > MAX_NESTING:
            raise Mistake(f"the scopes in this suite nest over the limit of {MAX_NESTING:,}")
        for position in reversed(scopes):
            suite[position:] = suite[position].wrap(tuple(suite[position + 1 :]) or (NOTHING,))
        return tuple(suite) or (NOTHING,)

    def emit(self, statement: ir.Stmt) -> None:
        if not (isinstance(statement, ir.Evaluate) and is_constant(statement.value, 0)):
            self.suite.append(statement)

    def call_function(self, function: ir.Expr, args: Sequence[Any]) -> ir.Expr:
        if not isinstance(function, ir.GlobalVar):
            raise Mistake(f"{describe(function)} cannot be called")
        ret = getattr(function.ty, "ret", ir.ANY)
        is_handle = isinstance(ret, ir.AnyType | ir.PointerType)
        ty = ir.HANDLE if is_handle else ret if isinstance(ret, ir.PrimType) else ir.VOID
        return ir.PrimCall(function, tuple([as_operand(arg) for arg in args]), ty)

    def store(self, place: Any, value: Any) -> None:
        if place.__class__ is not ir.BufferLoad:
            if not isinstance(place, Slices):
                raise Mistake(f"only an element of a buffer can be stored to, not {describe(place)}")
            place = place.as_vector()
        self.suite.append(ir.BufferStore(place.buffer, place.indices, cast(as_scalar(value), place.ty), self.span))

    def bind_value(self, name: str, value: Any, ty: ir.Type | None = None, var: ir.Var | None = None) -> ir.Var:
        """An immutable binding of a new variable, or of `var`, which has been declared."""
        value = as_operand(value)
        if var:
            name, ty = var.name, var.ty
        if isinstance(value, ir.IntImm | ir.FloatImm) and isinstance(ty, ir.PrimType) and ty.kind == value.ty.kind:
            value = cast(value, ty)
        if isinstance(ty, ir.PrimType) and isinstance(value.ty, ir.PrimType) and value.ty not in (ty, ir.VOID):
            raise Mistake(
                f"`{name}` is declared {ty.dtype}, but its value is {value.ty.dtype}", "convert it with T.Cast"
            )
        var = var or ir.Var(name, ty or value.ty)
        self.suite.append(ir.Bind(var, value, self.span))
        return var

    def new_scalar(self, name: str, ty: ir.PrimType, scope: str = "local") -> ir.BufferLoad:
        """A mutable scalar, as the load that its name stands for."""
        buffer = scalar_buffer(name, ty, scope)
        self.suite.append(ir.AllocBuffer(buffer, None, self.span))
        return ir.BufferLoad(buffer, (ir.IntImm(0),))

    def _assign_name(self, name: str, value: Any) -> None:
        is_number = isinstance(value, int | float | Slices) or isinstance(getattr(value, "ty", None), ir.PrimType)
        current = self.scope.find(name)
        if isinstance(value, MetaValue):
            value = value.value
            name_variable(getattr(value, "buffer", None), name)
        elif isinstance(value, ir.Var) and not value.name:
            if isinstance(current, ir.Var) and current in self.sizes and value in self.declarations:
                if current.ty is not value.ty:
                    raise Mistake(f"`{name}` is {current.dtype} in the signature, but {value.dtype} here")
                value = current
        elif is_number and (cell := _single_element(current)) and not (isinstance(value, Slices) and cell.ty.is_scalar):
            self.store(cell, value)
            return
        elif is_number and not isinstance(value, Slices):
            initial = as_scalar(value)
            value = self.new_scalar(name, initial.ty)
            self.store(value, initial)
        elif isinstance(value, Enclosure):
            self.suite.append(value)
            value = value.value
        elif isinstance(value, ir.Expr) and not isinstance(value, ir.Buffer | ir.GlobalVar):
            value = self.bind_value(name, value)
        elif isinstance(value, tuple | list):
            for position, item in enumerate(value):
                name_variable(item, f"{name}_{position}")
        name_variable(value, name)
        self.scope.bind(name, value)

    def _assign(self, statement: s.Statement) -> None:
        syntax = statement.syntax
        if syntax.annotation:
            self._declare(name_of(syntax.targets[0]), self.evaluate(syntax.annotation), syntax.value)
            return
        value = self.evaluate(syntax.value)
        for whole in syntax.targets:
            if whole.__class__ is s.Subscript:
                self.store(self.evaluate(whole), value)
                continue
            is_meta = isinstance(value, MetaValue) and isinstance(whole, s.Display)
            for target, part in self.unpack(whole, value.value if is_meta else value):
                if isinstance(target, s.Subscript):
                    self.store(self.evaluate(target), part)
                else:
                    self._assign_name(name_of(target), MetaValue(part) if is_meta else part)

    def _declare(self, name: str, annotation: Any, initial: s.Syntax | None) -> None:
        value = self.evaluate(initial) if initial else None
        annotation = getattr(annotation, "annotation", annotation)
        if isinstance(annotation, Immutable):
            if initial is None:
                raise Mistake("a T.let binding needs a value")
            self.scope.bind(name, self.bind_value(name, value, annotation.ty))
        elif isinstance(annotation, ir.Buffer) and initial is None:
            self.suite.append(ir.AllocBuffer(annotation, None, self.span))
            self._assign_name(name, annotation)
        elif isinstance(ty := as_type(annotation), ir.PrimType):
            cell = self.new_scalar(name, ty)
            self.scope.bind(name, cell)
            if initial:
                self.store(cell, value)
        else:
            raise Mistake(
                "a mutable scalar must be a number", f"bind anything else once, with `{name}: T.let[...] = ...`"
            )

    def _augment(self, statement: s.Statement) -> None:
        syntax = statement.syntax
        current = self.evaluate(syntax.target)
        value = self.operate(syntax.operator, _single_element(current) or current, self.evaluate(syntax.value))
        if isinstance(syntax.target, s.Subscript):
            self.store(current, value)
        else:
            self._assign_name(name_of(syntax.target), value)

    def _expression(self, statement: s.Statement) -> None:
        self._do(self.evaluate(statement.syntax.value))

    def _do(self, value: Any) -> None:
        if value is None:
            return
        if isinstance(value, Enclosure):
            self.suite.append(value)
        elif isinstance(value, BlockParts):
            raise Mistake("a block needs `with`", f'write `with T.sblock("{value.name}"):`')
        elif isinstance(value, ir.Expr | int | float) and not isinstance(value, ir.Variable):
            self.emit(ir.Evaluate(as_operand(value), self.span))
        elif not isinstance(value, str | ir.Variable | MetaValue) and value is not ...:
            raise Mistake(f"{describe(value)} does nothing as a statement")

    def _for(self, statement: s.Statement) -> None:
        syntax, mark, statements = statement.syntax, self.scope.mark(), list(statement.body)
        while self._declares_for_header(statements[0], statement) and len(statements) > 1:
            self._assign(statements.pop(0))
        try:
            loops = self._loop_header(syntax)
        except (Mistake, AlreadyReported) as failure:
            self.report(failure, statement)
            loops = Loops(())
        self.loops.update([(loop.var, loop) for loop in loops.nest])
        body = self.body(statements)
        self.scope.restore(mark)
        for loop in reversed(loops.nest):
            body = (
                ir.For(
                    loop.var,
                    loop.min,
                    loop.extent,
                    body,
                    loop.kind,
                    loop.thread,
                    loop.annotations,
                    loop.step,
                    self.span,
                ),
            )
        self.suite += body
        if statement.orelse:
            raise Mistake("a loop in a PrimFunc cannot have an `else`")

    def _declares_for_header(self, first: s.Statement, loop: s.Statement) -> bool:
        """TVM declares a free variable that only a loop's bounds use at the top of that loop's body."""
        syntax = first.syntax
        return (
            syntax.__class__ is s.Assign
            and syntax.value.__class__ is s.Call
            and not syntax.value.arguments
            and isinstance(name := syntax.targets[0], s.Name)
            and self.scope.find(name.id) is MISSING
            and name.id in re.findall(r"\w+", loop.span.text.partition(" in ")[2])
        )

    def _loop_header(self, syntax: s.For) -> Loops:
        iterable = syntax.iterable
        if isinstance(iterable, s.Call) and self.evaluate(iterable.function) in (PYTHON_NAMES["range"], range):
            loops = self.evaluate(s.Call(s.Literal(RANGE), iterable.arguments))
        else:
            loops = self.evaluate(iterable)
        if not isinstance(loops, Loops):
            raise Mistake("a loop in a PrimFunc goes over range(...), T.grid(...), or T.serial(...) and its kin")
        if len(loops.nest) > MAX_DIMENSIONS:
            raise Mistake(f"this grid has over the limit of {MAX_DIMENSIONS:,} loops")
        variables = [loop.var for loop in loops.nest]
        is_many = len(variables) != 1 or (loops.is_grid and isinstance(syntax.target, s.Display))
        for target, value in self.unpack(syntax.target, variables if is_many else variables[0]):
            self._assign_name(name_of(target), value)
        return loops

    def _clause(self, statement: s.Statement) -> None:
        keyword = statement.syntax.keyword
        if keyword == "with":
            self._with(statement)
            return
        if keyword not in ("if", "elif", "while"):
            self._refuse(statement)
        condition = self.evaluate(statement.syntax.value)
        if keyword == "while":
            self.suite.append(ir.While(as_scalar(condition), self.body(statement.body), self.span))
        elif isinstance(condition, ir.Expr | Slices):
            condition, then = as_scalar(condition), self.body(statement.body)
            self.suite.append(
                ir.IfThenElse(condition, then, self.body(statement.orelse) if statement.orelse else (), self.span)
            )
        else:
            self.read(statement.body if condition else statement.orelse)

    def _with(self, statement: s.Statement) -> None:
        value = statement.syntax.value
        items = value.items if isinstance(value, s.Display) and 0 < len(value.items) <= MAX_NESTING else [value]
        item, mark = items[0], self.scope.mark()
        entered = self.evaluate(item.value if isinstance(item, s.Alias) else item)
        inner = statement.body
        if len(items) > 1:
            inner = [s.Statement(s.Clause("with", s.Display("(", items[1:])), statement.span)]
            inner[0].body = statement.body
        if isinstance(entered, BlockParts):
            self._block(entered, inner)
            return
        if not isinstance(entered, Enclosure):
            raise Mistake(f"`with` cannot enter {describe(entered)}")
        for target, part in self.unpack(item.target, entered.value) if isinstance(item, s.Alias) else ():
            self._assign_name(name_of(target), part)
        self.suite += entered.wrap(self.body(inner))
        self.scope.restore(mark)

    def _block_body(self, parts: BlockParts, statements: Sequence[s.Statement]) -> ir.Body:
        self.blocks.append(parts)
        try:
            return self.body(statements, parts)
        finally:
            self.blocks.pop()

    def _regions(self, block: ir.Block) -> Sequence[tuple[ir.BufferRegion, ...]]:
        return accessed_regions(block)

    def _block(self, parts: BlockParts, statements: Sequence[s.Statement]) -> None:
        body, given = self._block_body(parts, statements), parts.declared.get
        block = declared = ir.Block(
            parts.name,
            tuple(parts.axes),
            given("where"),
            tuple(parts.alloc_buffers),
            tuple(parts.match_buffers),
            given("reads", ()),
            given("writes", ()),
            given("sblock_attr"),
            given("init"),
            body,
            self.span,
        )
        if self.s_tir and not ("reads" in parts.declared and "writes" in parts.declared):
            reads, writes = self._regions(block)
            block = block.replace(reads=given("reads", reads), writes=given("writes", writes))
        is_bare = parts.is_unnamed and not (parts.declared or parts.match_buffers)
        if is_bare and (parts.alloc_buffers or self._as_declared):
            # Should this turn out to be the whole function, it is the root that would have been added.
            declared = declared.replace(name="root")
        self._as_declared[block] = declared
        self.suite.append(block)

    def block_header(self, what: str) -> BlockParts:
        """The block in whose own suite the current statement stands."""
        if self.blocks[-1].suite is not self.suite:
            raise Mistake(f"{what} must stand directly in its block, under `with T.sblock(...):`")
        return self.blocks[-1]

    def _return(self, statement: s.Statement) -> None:
        value = self.evaluate(statement.syntax.value) if statement.syntax.value else None
        if self.macro_result is not None:
            self.macro_result.append(value)
        elif value is None:
            raise Mistake("`return` in a PrimFunc needs a value")
        else:
            self.suite.append(ir.Return(as_operand(value), self.span))

    def _assert(self, statement: s.Statement) -> None:
        syntax = statement.syntax
        condition = as_condition(self.evaluate(syntax.condition))
        message, kind = self.evaluate(syntax.message) if syntax.message else "", "RuntimeError"
        if isinstance(message, tuple) and len(message) == 2:
            kind, message = message
        self.suite.append(assertion(self, condition, message, kind))

    def _keyword(self, statement: s.Statement) -> None:
        keyword = statement.syntax.keyword
        if keyword in ("break", "continue"):
            self.suite.append(ir.Evaluate(call_intrinsic(f"{keyword}_loop", ()), self.span))
        else:
            self._refuse(statement)

    rules = {
        s.Assign: _assign,
        s.Augmented: _augment,
        s.ExpressionStatement: _expression,
        s.For: _for,
        s.Clause: _clause,
        s.Return: _return,
        s.Assert: _assert,
        s.KeywordStatement: _keyword,
        s.Def: lambda self, statement: self.define_macro(statement, self.decoration(statement)),
    }


def assertion(reader: TirReader, condition: Any, message: Any, kind: Any) -> ir.Assert:
    parts = [part if isinstance(part, ir.MetadataRef) else ir.StringImm(as_text(part)) for part in as_sequence(message)]
    return ir.Assert(as_condition(condition), tuple(parts), as_text(kind), reader.span)


def _parameter(name: str, annotation: Any) -> ir.Var | ir.Buffer:
    if isinstance(annotation, ir.Buffer):
        return annotation.replace(name=name)
    return ir.Var(name, as_type(annotation))


def _need_own_buffers(params: Sequence[ir.Var | ir.Buffer]) -> None:
    """A signature has no place to declare a buffer that an extent mentions."""
    sizes = [size for param in params for size in getattr(param, "shape", ()) if size.__class__ is not ir.IntImm]
    if sizes and any(isinstance(item, ir.Buffer) and item not in params for item in ir.walk(sizes)):
        raise Mistake("the shape of a parameter can mention only buffers that are parameters too")


def _single_element(value: Any) -> ir.BufferLoad | None:
    """The element that assignment to a name stores to, if the name is a mutable scalar or a buffer of one."""
    buffer = value.buffer if isinstance(value, ir.BufferLoad) else value
    if isinstance(buffer, ir.Buffer) and len(buffer.shape) == 1 and is_constant(buffer.shape[0], 1):
        return ir.BufferLoad(buffer, (ir.IntImm(0),))
    return None
