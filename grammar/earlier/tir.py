"""TensorIR from 0.11 to 0.26: immutable names, statements with bodies, and memory allocated as a pointer."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.grammar.earlier.spellings import EarlierReader, former
from tvmscript.grammar.evaluator import Evaluator, Reading
from tvmscript.grammar.tir import T, buffers, expressions
from tvmscript.grammar.tir.headers import BlockParts, Enclosure
from tvmscript.grammar.tir.reader import NOTHING, STATEMENT, TirReader, assertion
from tvmscript.grammar.tir.statements import bind
from tvmscript.grammar.values import MetaValue
from tvmscript.nodes.arithmetic import as_condition, as_scalar, constant, is_constant
from tvmscript.nodes.indexing import Slices, as_region
from tvmscript.ops.intrinsics import as_operand
from tvmscript.ops.values import as_attributes, as_text, as_type, expected

_UNDECLARED = ir.Written(declared=False)
_MARKED_AS_TIRX = re.compile(r"""\.func_attr\(.*["']s_tir["']: *(?:\w+\.bool\()?False""", re.DOTALL)


class EarlierTirReader(EarlierReader, TirReader):
    def call(self, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if keywords.get("is_size_var") is not None and self.reading.release.buffer_variants:
            is_size = keywords.pop("is_size_var")
            var = super().call(function, args, keywords)
            if not isinstance(var, ir.Var):
                raise Mistake("only a variable can be marked with `is_size_var`")
            note(var, is_size=bool(is_size))
            return var
        if self.reading.release.counted_intrinsics and getattr(function, "name", "").startswith("T.call_llvm"):
            position = 1 if "dtype" in keywords else 2
            args = [*args[:position], *args[position + 1 :]]
        result = super().call(function, args, keywords)
        if result is None and getattr(function, "name", "").endswith(".compose_op"):
            group = self.suite.pop()
            return Enclosure(lambda body: (group.replace(args=body),))
        return result


def note(node: ir.Node, **fields: Any) -> None:
    """Set fields that equality ignores, on a node that nothing outside the reader has seen yet."""
    for name, value in fields.items():
        object.__setattr__(node, name, value)


class Scoped(Enclosure):
    """A statement that had the following ones as its body. Those of a `with` come after it, like any others."""

    def __init__(self, statement: Any, value: Any = None, *following: ir.Stmt) -> None:
        def wrap(body: ir.Body) -> ir.Body:
            covered = [*following, *[item for item in body if item is not NOTHING]]
            note(statement, written=(statement.written or ir.Written()).replace(covers=len(covered)))
            return (statement, *covered)

        super().__init__(wrap, value)
        self.statements: tuple[Any, ...] = (statement, *following)


class ImmutableNamesReader(EarlierTirReader):
    """`allocations` are those that no buffer has been declared over yet."""

    def __init__(self, reading: Reading, outer: Callable[[str], Any], private: bool = False, **_: Any) -> None:
        super().__init__(reading, outer, private or reading.release.private_by_default, s_tir=True)
        self.allocations: dict[ir.Buffer, ir.AllocBuffer] = {}
        self.without_memory: set[ir.Buffer] = set()

    def signature(self, statement: s.Statement) -> tuple[tuple[Any, ...], ir.Type]:
        if '"s_tir"' in self.reading.parser:
            self.s_tir = not any(_MARKED_AS_TIRX.search(line.span.text) for line in statement.body)
        return super().signature(statement)

    def _assign_name(self, name: str, value: Any) -> None:
        if isinstance(value, Scoped):
            self.suite += value.statements
            value = value.value
        if isinstance(value, MetaValue) and isinstance(pointer := value.value, ir.BufferData):
            statement = self.allocations.get(pointer.buffer)
            if statement and statement.written and not statement.written.pointer:
                note(statement, written=statement.written.replace(pointer=name))
        is_bound = isinstance(value, int | float | Slices | ir.Expr)
        if is_bound and not isinstance(value, ir.Buffer | ir.GlobalVar) and getattr(value, "name", None) != "":
            self.scope.bind(name, self.bind_value(name, value))
        else:
            super()._assign_name(name, value)

    def _declare(self, name: str, annotation: Any, initial: s.Syntax | None) -> None:
        if initial is None:
            raise Mistake(f"`{name}` needs a value", f"TVM {self.reading.release.name} has no mutable scalars")
        self.scope.bind(name, self.bind_value(name, self.evaluate(initial), as_type(annotation)))

    def _do(self, value: Any) -> None:
        if isinstance(value, Scoped):
            self.suite += value.statements
        else:
            super()._do(value)

    def _block_body(self, parts: BlockParts, statements: Sequence[s.Statement]) -> ir.Body:
        """An undeclared buffer that the block's regions mention is declared before the block."""
        body = super()._block_body(parts, statements)
        given = [parts.declared.get(part) for part in ("reads", "writes")]
        while len(body) > 1 and isinstance(first := body[0], ir.DeclBuffer) and first.written is _UNDECLARED:
            own = {
                *parts.alloc_buffers,
                *[axis.var for axis in parts.axes],
                *[each.buffer for each in parts.match_buffers],
            }
            if not own.isdisjoint(ir.walk(first)) or (None not in given and first.buffer not in ir.walk(given)):
                break
            self.suite.append(first.replace(written=_UNDECLARED.replace(in_header=True)))
            body = body[1:]
        return body

    def _regions(self, block: ir.Block) -> Sequence[tuple[ir.BufferRegion, ...]]:
        both = super()._regions(block)
        return [tuple([part for part in regions if part.buffer not in self.without_memory]) for regions in both]

    def over(self, buffer: ir.Buffer, data: ir.Expr, declared: bool) -> Scoped | Enclosure:
        """A buffer over a pointer. The first one that is just what was allocated is that allocation."""
        allocation = self.allocations.get(getattr(data, "buffer", None))  # type: ignore[arg-type]
        fields = [field.name for field in buffer.compared_fields]
        if allocation and all(ir.same(getattr(allocation.buffer, name), getattr(buffer, name)) for name in fields):
            del self.allocations[allocation.buffer]
            note(allocation.buffer, name="")
            note(allocation, written=(allocation.written or ir.Written()).replace(declared=declared))
            claimed = Scoped(allocation, allocation.buffer)
            claimed.wrap, claimed.statements = lambda body: body, ()
            return claimed
        return Scoped(ir.DeclBuffer(buffer, data, self.span, None if declared else _UNDECLARED), buffer)


_WITH_SIZES = former("T", "buffer_variants")
_ONE_LANGUAGE = former("T", "one_language")
_NESTED = former("T", "nested_scopes")


@_WITH_SIZES.define(**STATEMENT)
def ret(reader: TirReader, val: Any) -> ir.Expr:
    """Return from the function. What this gives is a constant, which `T.evaluate` drops."""
    reader.emit(ir.Return(as_operand(val), reader.span))
    return NOTHING.value


@_WITH_SIZES.define()
def SizeVar(reader: Evaluator, name: str, dtype: Any) -> ir.Var:
    """A variable that is never negative."""
    var: ir.Var = T.members["Var"].function(reader, name, dtype)
    note(var, is_size=True)
    return var


@_WITH_SIZES.define("handle Ptr buffer_var", denoted_type=ir.HANDLE, subscript=T.members["handle"].subscript)
def handle(reader: Evaluator, dtype: Any = None, storage_scope: str = "global") -> ir.Var:
    """A pointer. One to "void" was told apart from a mere handle."""
    var: ir.Var = expressions.handle(reader, dtype, storage_scope)
    note(var.ty, is_spelled_out=dtype is not None)
    return var


@_ONE_LANGUAGE.define("Buffer buffer_decl", pure=False, subscript=T.members["Buffer"].subscript)
def Buffer(reader: Evaluator, shape: Any, dtype: Any = "float32", data: Any = None, *args: Any, **options: Any) -> Any:
    """A buffer. Over a pointer, it needed no declaration."""
    buffer = buffers.make_buffer(reader, shape, dtype, data, *args, **options)
    if not isinstance(reader, ImmutableNamesReader):
        return buffer
    if data is None:
        reader.without_memory.add(buffer)
        return buffer
    return reader.over(buffer, as_operand(data), False)


@_ONE_LANGUAGE.define(**STATEMENT)
def let(reader: TirReader, v: Any, value: Any, body: Any = None) -> Any:
    """Bind a declared variable, in an expression or in the statements inside."""
    if not isinstance(v, ir.Var):
        raise expected("a variable", v)
    return LetStmt(reader, value, var=v) if body is None else ir.Let(v, as_operand(value), as_operand(body))


@_WITH_SIZES.define(pure=False)
def call_tir(reader: Evaluator, global_var: Any, *args: Any) -> Any:
    """Call another function of the module."""
    return reader.call(global_var, args, {})


@_NESTED.define(**STATEMENT)
def LetStmt(reader: TirReader, value: Any, type_annotation: Any = None, *, var: Any = None) -> Scoped:
    """An immutable binding for the statements inside."""
    bound = bind(reader, value, type_annotation, var=var)
    return Scoped(reader.suite.pop(), MetaValue(var) if bound is var else bound)


@_NESTED.define(**STATEMENT)
def Assert(reader: TirReader, condition: Any, message: Any) -> Scoped:
    """An assertion, followed by the statements inside."""
    return Scoped(assertion(reader, condition, message, "RuntimeError"))


@_NESTED.define(**STATEMENT)
def decl_buffer(
    reader: ImmutableNamesReader, shape: Any, dtype: Any = "float32", data: Any = None, *args: Any, **options: Any
) -> Enclosure:
    """A buffer over the pointer `data`; without one, over new memory."""
    buffer = buffers.make_buffer(reader, shape, dtype, data, *args, **options)
    if data is None:
        return Scoped(ir.AllocBuffer(buffer, None, reader.span), buffer)
    return reader.over(buffer, as_operand(data), True)


@_NESTED.define(**STATEMENT)
def allocate(
    reader: ImmutableNamesReader,
    extents: Any,
    dtype: Any,
    scope: str = "global",
    condition: Any = True,
    annotations: Any = None,
) -> Scoped:
    """New memory, as a pointer."""
    buffer, notes = buffers.make_buffer(reader, extents, dtype, scope=scope), as_attributes(annotations, ir.INT32) or {}
    if not is_constant(condition := as_condition(condition), 1):
        notes["condition"] = condition
    notes = {key: as_scalar(value) if isinstance(value, int | float) else value for key, value in notes.items()}
    statement = ir.AllocBuffer(buffer, notes or None, reader.span, ir.Written(declared=None))
    if reader.reading.release.allocates_buffers:
        note(statement, written=None)
        return Scoped(statement, buffer)
    reader.allocations[buffer] = statement
    return Scoped(statement, MetaValue(buffer.data))


@_NESTED.define(**STATEMENT)
def allocate_const(
    reader: ImmutableNamesReader, data: Any, dtype: Any, extents: Any, annotations: Any = None
) -> Scoped:
    """New memory that holds the given numbers, which is an allocation and a store for each."""
    scoped: Scoped = allocate(reader, extents, dtype, annotations=annotations)
    allocation = scoped.statements[0]
    buffer, numbers = allocation.buffer, reader.items_of(data)
    sizes = [size.value for size in buffer.shape if isinstance(size, ir.IntImm)]
    places: list[tuple[ir.Expr, ...]] = [()]
    for size in sizes:
        places = [(*place, ir.IntImm(at)) for place in places for at in range(min(size, len(numbers)))][: len(numbers)]
    if len(sizes) < len(buffer.shape) or len(places) != len(numbers):
        raise Mistake(f"{len(numbers)} numbers do not fit these extents", culprit=extents)
    # The stores name the buffer, so it counts as declared; another over the same memory may still take its place.
    note(allocation, written=allocation.written and allocation.written.replace(declared=True))
    stores = [ir.BufferStore(buffer, at, constant(n, buffer.element), reader.span) for at, n in zip(places, numbers)]
    return Scoped(allocation, scoped.value, *stores)


@_NESTED.define(**STATEMENT)
def realize(reader: TirReader, buffer_slice: Any, storage_scope: str, condition: Any = True) -> Enclosure:
    """Storage for a region of a buffer, kept as an attribute of the statements inside."""
    subject = (as_region(buffer_slice), as_condition(condition))
    statement = ir.AttrStmt(subject, "realize_scope", ir.StringImm(as_text(storage_scope)), (), reader.span)
    return Enclosure(lambda body: (statement.replace(body=body),))
