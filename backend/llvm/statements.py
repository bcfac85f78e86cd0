"""Code for statements, other than those on memory and the two kinds of concurrent loop."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.abi import Context, is_number
from tvmscript.backend.llvm import dtypes, memory
from tvmscript.backend.llvm.emitter import Emitter, emits
from tvmscript.backend.llvm.expressions import bind, branch, condition_of
from tvmscript.backend.llvm.parallel import parallel_loop
from tvmscript.backend.llvm.parameters import to_word
from tvmscript.backend.llvm.values import I32, I64, lanes_of
from tvmscript.backend.llvm.vectors import accumulate, vector_loop
from tvmscript.backend.passes.terms import number, plus


@emits(ir.BufferStore)
def _store(e: Emitter, statement: ir.BufferStore) -> None:
    if statement in e.known:
        return accumulate(e, statement)
    value = dtypes.convert(e.b, e.number(statement.value), statement.value.ty, statement.buffer.element)
    memory.store(e, statement.buffer, statement.indices, value)


@emits(ir.Evaluate)
def _evaluate(e: Emitter, statement: ir.Evaluate) -> None:
    if not isinstance(statement.value, ir.StringImm):
        e.value(statement.value)


@emits(ir.Bind)
def _bind(e: Emitter, statement: ir.Bind) -> None:
    bind(e, statement.var, statement.value)


@emits(ir.AttrStmt)
def _attribute(e: Emitter, statement: ir.AttrStmt) -> None:
    e.body(statement.body)


@emits(ir.Assert)
def _assert(e: Emitter, statement: ir.Assert) -> None:
    message = "".join([part.value for part in statement.message if isinstance(part, ir.StringImm)])
    wrong = e.b.invert(condition_of(e, statement.condition))
    e.fail_if(wrong, "assertion failed" + f": {message}" * bool(message), kind=statement.error_kind)
    e.ranges.assume_condition(statement.condition)


@emits(ir.Return)
def _return(e: Emitter, statement: ir.Return) -> None:
    b, ty = e.b, e.unit.result_type(e.source)
    if e.parent or e.lanes > 1:
        raise e.refusal("`return` cannot leave a parallel or vectorised loop")
    value = e.value(statement.value)
    if ty is not None and is_number(statement.value.ty):
        if lanes_of(value) > 1:
            raise e.refusal("a vector cannot be returned; store it in a buffer")
        word = to_word(b, dtypes.convert(b, value, statement.value.ty, ty), ty)
        b.store(word, b.field(e.context, Context.result.offset // 8))
    elif value is not None and not is_number(statement.value.ty):
        raise e.refusal("only a number can be returned")
    e.leave(I32(0))
    b.position_at_end(b.append_basic_block())


@emits(ir.IfThenElse)
def _if(e: Emitter, statement: ir.IfThenElse) -> None:
    arms: list[Any] = [
        (lambda body=body: e.body(body)) if body else None for body in (statement.then_body, statement.else_body)
    ]
    branch(e, statement.condition, *arms)


@emits(ir.While)
def _while(e: Emitter, statement: ir.While) -> None:
    b = e.b
    test, inside, after = b.append_basic_block(), b.append_basic_block(), b.append_basic_block()
    b.branch(test)
    b.position_at_end(test)
    with e.ranges.scope():
        holds = condition_of(e, statement.condition)
        if lanes_of(holds) > 1:
            raise e.refusal("the condition of a `while` cannot be a vector")
        b.cbranch(holds, inside, after)
        b.position_at_end(inside)
        e.ranges.assume_condition(statement.condition)
        e.loop_exits.append((after, test))
        e.body(statement.body)
        e.loop_exits.pop()
    b.branch(test)
    b.position_at_end(after)


@emits(ir.For)
def _for(e: Emitter, loop: ir.For) -> None:
    if loop.step is None and e.lanes == 1 and not e.may_alias:
        if loop.kind == "vectorized":
            return vector_loop(e, loop)
        if loop.kind == "parallel" and e.parent is None:
            return parallel_loop(e, loop)
    start, extent = memory.settled(e, loop.min), memory.settled(e, loop.extent)
    step = number(1) if loop.step is None else memory.settled(e, loop.step)
    e.require(plus(step, -1), "the step of a loop must be positive, but is ", step, kind="ValueError")
    first = e.index(start)
    stop = e.index(plus(start, extent))
    with e.counting(first, stop, e.index(step) if loop.step else I64(1), e.ranges.holds(plus(extent, -1))) as counter:
        e.define(e.ranges.declare_counter(loop.var, start, extent), counter)
        e.body(loop.body)
