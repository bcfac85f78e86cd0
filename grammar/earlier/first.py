"""The first parser's TensorIR, from March 2021 to 0.10: flat memory, arithmetic as written, blocks with signatures."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar import syntax as s
from tvmscript.grammar.earlier.spellings import former
from tvmscript.grammar.earlier.tir import ImmutableNamesReader, note
from tvmscript.grammar.evaluator import Evaluator, Reading, name_of
from tvmscript.grammar.tir import buffers
from tvmscript.grammar.tir.headers import BlockParts, Loops, loop
from tvmscript.grammar.tir.reader import STATEMENT, TirReader
from tvmscript.grammar.values import MISSING
from tvmscript.nodes.arithmetic import BY_SYMBOL, as_scalar, checked_operands, is_constant
from tvmscript.nodes.indexing import as_index, range_between
from tvmscript.ops.shapes import product
from tvmscript.ops.values import as_prim_type, as_sequence, as_text, expected

_UNKNOWN_SIZE = ir.IntImm(2**31 - 1)


class Address:
    """`pointer[index]`, which can only be stored to."""

    description = "a place behind a pointer"

    def __init__(self, pointer: ir.Expr, offset: ir.Expr) -> None:
        self.pointer = pointer
        self.offset = offset


class Axis:
    description = "an axis of a block"

    def __init__(self, kind: str, domain: ir.Range) -> None:
        self.kind = kind
        self.domain = domain


class SignedBlock(BlockParts):
    def __init__(self, name: str, signature: list[Axis]) -> None:
        super().__init__(name)
        self.signature = signature


class FirstReader(ImmutableNamesReader):
    """`open_loops` are the loops around the current statement, inside the current block."""

    def __init__(self, reading: Reading, outer: Callable[[str], Any], **options: Any) -> None:
        super().__init__(reading, outer, **options)
        self.open_loops: list[ir.For] = []

    def operate(self, symbol: str, a: Any, b: Any) -> Any:
        cls = BY_SYMBOL.get(symbol)
        if cls and all(isinstance(operand, int | float | ir.Expr) for operand in (a, b)):
            return cls(*checked_operands(cls, a, b))
        return super().operate(symbol, a, b)

    def index(self, value: Any, index: Any) -> Any:
        if isinstance(value, ir.Expr) and isinstance(value.ty, ir.PointerType):
            return Address(value, as_index(index))
        return super().index(value, index)

    def store(self, place: Any, value: Any) -> None:
        if isinstance(place, Address):
            place = self.element(place.pointer, place.offset, as_scalar(value).ty)
        super().store(place, value)

    def element(self, pointer: Any, index: ir.Expr, ty: ir.PrimType) -> ir.BufferLoad:
        """What is at `index` behind a pointer, through a flat buffer that is declared where it is first needed."""
        pointer = pointer.data if isinstance(pointer, ir.Buffer) else pointer
        if not isinstance(getattr(pointer, "ty", None), ir.PointerType):
            raise expected("a pointer", pointer)
        element = ty if index.ty.is_scalar else ty.element
        owner = pointer.buffer if isinstance(pointer, ir.BufferData) else None
        if owner and len(owner.shape) == 1 and owner.element is element and not (owner.strides or owner.elem_offset):
            if allocation := self.allocations.pop(owner, None):
                note(allocation, written=(allocation.written or ir.Written()).replace(declared=True))
            return ir.BufferLoad(owner, (index,))
        key = f"{id(owner or pointer)} as {element.dtype}"
        if (flat := self.scope.find(key)) is MISSING:
            size: ir.Expr = _UNKNOWN_SIZE
            if owner and not (owner.strides or owner.elem_offset):
                bits, each = owner.element.bits * owner.element.lanes, element.bits * element.lanes
                size = as_scalar(product(owner.shape))
                size = size if bits == each else size * bits // each
            flat = ir.Buffer((owner or pointer).name, (size,), element, scope=pointer.ty.scope)
            self.suite.append(ir.DeclBuffer(flat, pointer, self.span))
            self.scope.bind(key, flat)
        return ir.BufferLoad(flat, (index,))

    def _for(self, statement: s.Statement) -> None:
        depth = len(self.open_loops)
        try:
            super()._for(statement)
        finally:
            del self.open_loops[depth:]

    def _loop_header(self, syntax: s.For) -> Loops:
        loops = super()._loop_header(syntax)
        self.open_loops += loops.nest
        return loops

    def _with(self, statement: s.Statement) -> None:
        item = statement.syntax.value
        call = item.value if isinstance(item, s.Alias) else item
        if not self.reading.release.block_signatures or getattr(getattr(call, "function", 0), "name", "") != "block":
            super()._with(statement)
            return
        parts, mark = self.evaluate(call), self.scope.mark()
        around = self.open_loops
        is_bound = any(re.match(r"\w+\.bind\(", line.span.text) for line in statement.body)
        generated = [] if is_bound or around else [_loop_over(axis.domain) for axis in parts.signature]
        if not is_bound and parts.signature and len(around or generated) != len(parts.signature):
            raise Mistake(f"this block has {len(parts.signature)} axes but {len(around)} loops around it to bind them")
        values: list[Any] = [None] * len(parts.signature) if is_bound else [each.var for each in around or generated]
        variables = [ir.Var("", axis.domain.min.ty) for axis in parts.signature]
        parts.axes += [
            ir.BlockAxis(var, axis.kind, axis.domain, value or var, self.span)
            for var, axis, value in zip(variables, parts.signature, values)
        ]
        if isinstance(item, s.Alias):
            is_one = isinstance(item.target, s.Name) and len(variables) == 1
            for target, var in self.unpack(item.target, variables[0] if is_one else variables):
                self._assign_name(name_of(target), var)
        self.open_loops = []
        try:
            self._block(parts, statement.body)
        finally:
            self.open_loops = around
            self.scope.restore(mark)
        if unbound := [axis.var.name for axis in parts.axes if axis.value is axis.var]:
            raise Mistake(f"the axis `{unbound[0]}` is never bound", "give it a value with tir.bind")
        for position, each in reversed(list(enumerate(generated))):
            note(each.var, name=f"i{position}")
            self.suite.append(each.replace(body=(self.suite.pop(),), span=self.span))

    rules = {**TirReader.rules, s.For: _for}


def _loop_over(domain: ir.Range) -> ir.For:
    return loop("serial", 0, domain.extent).replace(min=domain.min)


_FLAT = former("T", "first_parser")
_SIGNED = former("T", "block_signatures")


def _is_always(predicate: Any) -> bool:
    predicate = as_scalar(predicate)
    return is_constant(predicate.value if isinstance(predicate, ir.Broadcast) else predicate, 1)


@_FLAT.define(**STATEMENT)
def load(reader: FirstReader, dtype: Any, var: Any, index: Any, predicate: Any = True) -> Any:
    """Load through a pointer."""
    place = reader.element(var, as_index(index), as_prim_type(dtype))
    return place if _is_always(predicate) else buffers.vload(reader, place.buffer, place.indices, None, predicate)


@_FLAT.define(**STATEMENT)
def store(reader: FirstReader, var: Any, index: Any, value: Any, predicate: Any = True) -> None:
    """Store through a pointer."""
    place = reader.element(var, as_index(index), as_scalar(value).ty)
    buffers.vstore(reader, place.buffer, place.indices, value, None if _is_always(predicate) else predicate)


@_FLAT.define(**STATEMENT)
def preflattened_buffer(reader: FirstReader, postflattened: Any, shape: Any, dtype: Any = None, **options: Any) -> None:
    """The shape in which callers pass a buffer that the function sees flat."""
    if not isinstance(postflattened, ir.Buffer) or postflattened not in reader.params:
        raise expected("a buffer that is a parameter", postflattened)
    outer = buffers.make_buffer(reader, shape, dtype or "float32", **options)
    note(outer, name=postflattened.name, handle=postflattened.handle)
    reader.params[outer] = reader.params.pop(postflattened)
    reader.suite.append(ir.DeclBuffer(postflattened, outer.data, reader.span))


@_SIGNED.define(**STATEMENT)
def block(reader: FirstReader, axes: Any = (), name_hint: str = "") -> SignedBlock:
    """A block with its axes. A bare extent is a spatial one."""
    signature = [axis if isinstance(axis, Axis) else Axis("spatial", range_between(0, axis)) for axis in axes]
    return SignedBlock(as_text(name_hint), signature)


def _axis(name: str, kind: str) -> None:
    @_SIGNED.define(name)
    def axis(reader: Evaluator, begin: Any, end: Any) -> Axis:
        return Axis(kind, range_between(begin, end))


for _name, _kind in {"range": "spatial", "reduce_axis": "reduce", "scan_axis": "scan", "opaque_axis": "opaque"}.items():
    _axis(_name, _kind)


@_SIGNED.define(**STATEMENT)
def bind(reader: FirstReader, iter_var: Any, values: Any) -> None:
    """Give an axis of the enclosing block its value."""
    axes = reader.block_header("tir.bind").axes
    position = next((at for at, axis in enumerate(axes) if axis.var is iter_var and axis.value is iter_var), None)
    if position is None:
        raise expected("an axis of this block that is not bound yet", iter_var)
    axes[position] = axes[position].replace(value=as_index(as_sequence(values)[0]))


@_SIGNED.define(**STATEMENT)
def match_buffer_region(reader: FirstReader, source: Any, **options: Any) -> Any:
    """A window on a region of a buffer."""
    return buffers.match_buffer(reader, source, **options)
