"""The state of one LLVM function while it is written: its place, what is known there, and how it fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.abi import MAX_FAILURE_VALUES, Context, is_number
from tvmscript.backend.llvm.arithmetic import divide
from tvmscript.backend.llvm.dtypes import register_type
from tvmscript.backend.llvm.values import (
    I32,
    I64,
    NULL,
    POINTER,
    VOID,
    Builder,
    Value,
    integers,
    lane_numbers,
    lanes_of,
    literal,
)
from tvmscript.backend.passes.ranges import Ranges
from tvmscript.backend.passes.stretches import uneven_part, values_of
from tvmscript.backend.passes.terms import plus
from tvmscript.errors import Mistake, ScriptError, Span
from tvmscript.nodes.polynomial import Terms, constant_of

if TYPE_CHECKING:
    from tvmscript.backend.llvm.unit import Unit

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[type, Callable[..., Any]] = {}
_STACK_BYTES = 32 * 1024


def emits(*classes: type) -> Callable[[Rule], Rule]:
    """Declare a function to be the way to generate code for nodes of `classes`."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(classes, rule))
        return rule

    return register


class Failure(NamedTuple):
    """A check in compiled code. The message's text is in `parts`; None stands for a number known only when it fails."""

    parts: tuple[str | None, ...]
    span: Span | None
    kind: str


class Pointer(NamedTuple):
    """An address, the bytes that may be used from it on, and the buffer or variable that owns the memory."""

    address: Value
    room: Terms
    owner: Any


class Emitter:
    def __init__(self, unit: Unit, function: Any, source: ir.PrimFunc, parent: Emitter | None = None) -> None:
        """With a `parent`, the function is the body of one of its parallel loops, and sees all that the parent does."""
        self.unit = unit
        self.function = function
        self.source = source
        self.parent = parent
        self.entry = Builder(function.append_basic_block("entry"))
        self.b = Builder(function.append_basic_block("start"))
        self.exit = ll.Block(function, "exit")
        self.status = ll.PhiInstr(self.exit, I32, "status")
        self.context = function.args[0]
        self.span: Span | None = parent.span if parent else source.span
        self.ranges: Ranges = parent.ranges if parent else Ranges()
        self.known: dict[Any, Any] = parent.known if parent else {}
        """The value of each variable and atom in scope, and the view of each buffer."""
        self.captured: dict[Value, Value] = {}
        self.closure: Value = None
        self.first_lanes: dict[int, Value] = {}
        """For each atom that counts up along the lanes, its value in the first, and how many lanes there are."""
        self.lanes = 1
        self.mask: Value = None
        self.loop_exits: list[tuple[Any, Any]] = []
        self.heap_slots: list[Value] = []
        self.stack_left = _STACK_BYTES
        self.may_alias = False
        self.depth = 0

    def value(self, expr: Any) -> Value:
        rule = RULES.get(expr.__class__)
        if rule is None:
            raise self.refusal(f"a {type(expr).__name__} has no value in a kernel")
        return rule(self, expr)

    def number(self, expr: Any) -> Value:
        if not is_number(expr.ty):
            self.value(expr)
            raise self.refusal("a number is needed here")
        return self.value(expr)

    def body(self, statements: ir.Body) -> None:
        slots = len(self.heap_slots)
        outer = self.span
        self.depth += 1
        self.unit.deepest = max(self.unit.deepest, self.depth)
        with self.ranges.scope():
            for statement in statements:
                self.span = statement.span or outer
                rule = RULES.get(statement.__class__)
                if rule is None:
                    raise self.refusal(f"`{_name_of(statement)}` cannot run on a CPU")
                try:
                    rule(self, statement)
                except Mistake as mistake:
                    raise self.refusal(mistake.message, mistake.hint) from None
        self.depth -= 1
        self.span = outer
        if self.depth and any(statement.__class__ is ir.AllocBuffer for statement in statements):
            for slot in self.heap_slots[slots:]:
                self.release(slot)
                self.b.store(NULL, slot)

    def refusal(self, message: str, hint: str | None = None) -> ScriptError:
        return ScriptError.at(self.span, message, hint)

    def define(self, key: Any, value: Any) -> None:
        self.ranges.remember(self.known, key, value)

    def lookup(self, variable: Any) -> Any:
        if variable not in self.known:
            raise self.refusal(f"`{variable.name}` has no value here: no argument or statement gives it one")
        return self.known[variable]

    def own(self, value: Value) -> Value:
        """`value` for use in this function. One from the function that launched it is read from the closure."""
        if self.parent is None or isinstance(value, ll.Constant):
            return value
        if (value.parent if isinstance(value, ll.Argument) else value.function) is self.function:
            return value
        if value not in self.captured:
            slot = self.entry.field(self.closure, 1 + len(self.captured))
            if lanes_of(value) > 1 or getattr(value.type, "width", 0) > 64:
                raise self.refusal("a parallel loop cannot use a vector that is bound outside it")
            self.captured[value] = self.entry.load(slot, typ=value.type)
        return self.captured[value]

    def slot(self, ty: Any, count: int = 1) -> Value:
        """Stack memory, with an opaque pointer."""
        slot = self.entry.alloca(ty, None if count == 1 else I32(count))
        slot.type = POINTER
        return slot

    def release(self, slot: Value) -> None:
        self.b.external("free", VOID, self.b.load(slot, typ=POINTER))

    def quantity(self, value: Value, least: int = 0) -> Terms:
        """An int64 that is known only when the kernel runs, as a polynomial."""
        self.define(atom := self.ranges.fresh((least, (1 << 63) - 1)), value)
        return {(atom,): 1}

    def atom(self, index: int) -> Value:
        if index in self.known:
            return self.own(self.known[index])
        atom, b = self.ranges.atoms[index], self.b
        if index in self.first_lanes:
            first, lanes = self.first_lanes[index]
            value = b.add(b.spread(first, lanes), lane_numbers(I64, lanes))
        elif atom.operation is None:
            plain = self.own(self.lookup(atom.expr)) if atom.expr.__class__ is ir.Var else self.number(atom.expr)
            if atom.expr.ty.kind == "float":
                raise self.refusal(f"an index or an extent must be an integer, not {atom.expr.ty.dtype}")
            value = b.resized(plain, I64, atom.expr.ty.kind == "int")
        elif fixed := self._fixed_lanes(index):
            value = integers(I64, list(map(_wrapped, fixed)))
        elif atom.operation in (ir.Min, ir.Max):
            name = "smin" if atom.operation is ir.Min else "smax"
            value = b.intrinsic(name, *b.alike(*[self.index(operand) for operand in atom.operands]))
        else:
            x, y = [self.index(operand) for operand in atom.operands]
            if not self.ranges.holds(plus(atom.operands[1], -1)) or lanes_of(y) > 1:
                y = self.divisor(y)
            x, y = b.alike(x, y)
            value = divide(b, atom.operation, x, y, not self.ranges.holds(atom.operands[0]), True)
        self.define(index, value)
        return value

    def _fixed_lanes(self, index: int) -> list[int] | None:
        """An atom's value in each lane, if it follows from a counter whose first value is a constant."""
        counter = max(self.ranges.atoms[index].leaves, default=-1)
        first, lanes = self.first_lanes.get(counter, (None, 0))
        part = uneven_part(self.ranges, {(index,): 1}, counter) if isinstance(first, ll.Constant) else {}
        return values_of(self.ranges, part, range(first.constant, first.constant + lanes)) if part else None

    def varies(self, atom: int) -> bool:
        return atom in self.first_lanes or lanes_of(self.atom(atom)) > 1

    def index(self, terms: Terms, first_lane: bool = False) -> Value:
        """A polynomial as an int64, summed from its outermost terms inward so that loops can share the start."""
        b = self.b
        total = None
        summed: Any = first_lane
        for monomial in sorted(terms):
            if not monomial:
                continue
            # Neighbouring accesses share most of their sum, and LLVM's time goes by what it is given.
            if (summed := (summed, monomial, terms[monomial]) if len(terms) < 32 else None) in self.known:
                total = self.own(self.known[summed])
                continue
            product = None
            for atom in monomial:
                factor = self.first_lanes[atom][0] if first_lane and atom in self.first_lanes else self.atom(atom)
                product = factor if product is None else b.mul(*b.alike(product, factor))
            if terms[monomial] != 1:
                product = b.mul(product, literal(product.type, _wrapped(terms[monomial])))  # type: ignore[union-attr]
            total = product if total is None else b.add(*b.alike(total, product))
            if summed and lanes_of(total) == 1:
                self.define(summed, total)
        constant = _wrapped(terms.get((), 0))
        if total is None:
            return I64(constant)
        return b.add(total, literal(total.type, constant)) if constant else total

    def variable(self, var: ir.Var) -> Any:
        if var not in self.known and var in self.ranges.variables:
            return self.b.resized(self.index(self.ranges.variables[var]), register_type(var.ty), True)
        value = self.lookup(var)
        return value if isinstance(value, Pointer) else self.own(value)

    def divisor(self, value: Value) -> Value:
        """An integer checked not to be zero, and made 1 in the lanes that are switched off."""
        is_zero = self.b.icmp_unsigned("==", value, literal(value.type, 0))
        self.fail_if(is_zero, "integer division by zero", kind="ZeroDivisionError")
        return value if lanes_of(value) == 1 else self.b.select(is_zero, literal(value.type, 1), value)

    def fail_if(self, wrong: Value, *parts: Any, kind: str = "RuntimeError") -> None:
        """Fail if `wrong` holds in any active lane. The message is made of text, polynomials and LLVM integers."""
        b = self.b
        if lanes_of(wrong) > 1 and self.mask is not None:
            wrong = b.and_(wrong, self.mask)
        failing, passing = b.append_basic_block(), b.append_basic_block()
        b.cbranch(b.any_lane(wrong), failing, passing).set_weights([1, 1 << 20])
        b.position_at_end(failing)
        lane = None
        if lanes_of(wrong) > 1:
            lane = b.resized(b.cttz(b.mask_bits(wrong), ll.IntType(1)(0)), I32, False)
        text: list[str | None] = []
        with self.ranges.scope():
            for part in parts:
                if isinstance(part, str) or (isinstance(part, dict) and constant_of(part) is not None):
                    text.append(part if isinstance(part, str) else str(constant_of(part)))
                elif (position := text.count(None)) < MAX_FAILURE_VALUES:
                    number = b.lane(self.index(part) if isinstance(part, dict) else part, lane or 0)
                    b.store(number, b.field(self.context, Context.values.offset // 8 + position))
                    text.append(None)
        self.unit.failures.append(Failure(tuple(text), self.span, kind))
        b.store(I64(len(self.unit.failures)), self.context)
        self.leave(I32(1))
        b.position_at_end(passing)

    def require(self, terms: Terms, *parts: Any, kind: str = "RuntimeError") -> None:
        """Fail unless `terms >= 0`."""
        if not self.ranges.holds(terms):
            value = self.index(terms)
            self.fail_if(self.b.icmp_signed("<", value, literal(value.type, 0)), *parts, kind=kind)

    def pass_on_failure(self, status: Value) -> None:
        with self.b.if_then(self.b.icmp_signed("!=", status, I32(0)), likely=False):
            self.leave(I32(1))

    def leave(self, status: Value) -> None:
        self.status.add_incoming(status, self.b.block)
        self.b.branch(self.exit)

    def finish(self) -> None:
        """End the function, freeing whatever it holds on any way out. The caller adds the return."""
        self.leave(I32(0))
        self.entry.branch(self.function.blocks[1])
        self.function.blocks.append(self.exit)
        self.exit.instructions.append(self.status)
        self.b.position_at_end(self.exit)
        for slot in self.heap_slots:
            self.release(slot)

    @contextmanager
    def counting(self, start: Value, stop: Value, step: Value, surely_runs: bool = False) -> Iterator[Value]:
        """A loop, which gives its counter. `break` and `continue` inside refer to it."""
        b = self.b
        before, inside, latch, after = b.block, b.append_basic_block(), b.append_basic_block(), b.append_basic_block()
        if surely_runs:
            b.branch(inside)
        else:
            b.cbranch(b.icmp_signed("<", start, stop), inside, after)
        b.position_at_end(inside)
        counter = b.phi(I64)
        counter.add_incoming(start, before)
        self.loop_exits.append((after, latch))
        with self.ranges.scope():
            yield counter
        self.loop_exits.pop()
        b.branch(latch)
        b.position_at_end(latch)
        if isinstance(step, ll.Constant) and step.constant < 1 << 32:
            following = b.add(counter, step, flags=["nsw"])
        else:
            following = b.intrinsic("sadd.sat", counter, step)
        counter.add_incoming(following, latch)
        b.cbranch(b.icmp_signed("<", following, stop), inside, after)
        b.position_at_end(after)


def _wrapped(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def _name_of(statement: Any) -> str:
    if isinstance(statement, ir.TileCall):
        return f"T.{statement.scope}.{statement.op}"
    return f"T.{statement.kind}" if isinstance(statement, ir.ScopeIds) else type(statement).__name__


def listed(items: Sequence[Any], brackets: str = "()") -> list[Any]:
    """Parts of a failure's message that show `items` as Python does."""
    parts = [part for item in items for part in (", ", item)][1:]
    return [brackets[0], *parts, "," * (len(items) == 1 and brackets == "()") + brackets[1]]
