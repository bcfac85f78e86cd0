"""Code for a parallel loop: its body becomes a task, in the shape that TVMBackendParallelLaunch takes."""

from __future__ import annotations

from functools import reduce
from typing import Any

from llvmlite import ir as ll

from tvmscript import nodes as ir
from tvmscript.backend.abi import CONTEXT_WORDS, Context, ParallelEnvironment
from tvmscript.backend.llvm import memory
from tvmscript.backend.llvm.emitter import Emitter
from tvmscript.backend.llvm.values import I1, I8, I32, I64, POINTER, VOID, Builder, Value
from tvmscript.backend.passes.dependence import PARALLEL_WORK, WORK
from tvmscript.backend.passes.terms import times
from tvmscript.nodes.polynomial import Terms

LAUNCH = "tvmscript_parallel_launch"
_TASK = ll.FunctionType(I32, [I32, POINTER, POINTER])
_LAUNCH = ll.FunctionType(I32, [ll.PointerType(_TASK), POINTER, I32])
_ALONE = "launch_alone"
_MAX_TASKS = 1024


def parallel_loop(e: Emitter, loop: ir.For) -> None:
    b, nest = e.b, [loop]
    while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], ir.For) and inner.kind == "parallel":
        if inner.step or {outer.var for outer in nest} & {*ir.variables_in((inner.min, inner.extent))}:
            break
        nest.append(inner)
    bounds = [(memory.settled(e, each.min), memory.settled(e, each.extent)) for each in nest]
    count = e.index(reduce(times, [e.ranges.extreme(ir.Max, extent, {}) for _, extent in bounds]))
    function = ll.Function(e.unit.code, _TASK, e.unit.code.get_unique_name("task"))
    function.linkage = "internal"
    function.attributes.add("nounwind")
    captured = _write_task(Emitter(e.unit, function, e.source, e), nest, bounds, count)
    closure = e.slot(I64, 1 + len(captured))
    for position, value in enumerate([e.context, *captured]):
        b.store(value, b.field(closure, position))
    tasks = b.trunc(b.intrinsic("smin", count, I64(_MAX_TASKS)), I32)
    launch = b.load(e.unit.launcher(), typ=ll.PointerType(_LAUNCH))
    if isinstance(work := (loop.annotations or {}).get(WORK), ir.Expr):
        is_brief = b.icmp_unsigned("<", e.index(e.ranges.terms(work)), I64(PARALLEL_WORK))
        launch = b.select(is_brief, _launch_alone(e.unit.code), launch)
    e.pass_on_failure(b.call(launch, [function, closure, tasks]))


def _launch_alone(code: Any) -> Value:
    """A launch function that runs all the work as one task, in the thread that calls it."""
    if _ALONE not in code.globals:
        function = ll.Function(code, _LAUNCH, _ALONE)
        function.linkage = "internal"
        function.attributes.add("nounwind")
        b, (task, closure, _) = Builder(function.append_basic_block()), function.args
        environment = ll.GlobalVariable(code, ty := ll.LiteralStructType([POINTER, I32]), "one_task")
        environment.initializer, environment.global_constant, environment.linkage = ty([None, 1]), True, "private"
        b.ret(b.call(task, [I32(0), environment, closure]))
    return code.globals[_ALONE]


def _write_task(e: Emitter, nest: list[ir.For], bounds: list[tuple[Terms, Terms]], count: Value) -> list[Value]:
    """Write the function that runs one share of the iterations, and return the outer values that it needs."""
    b, (task, environment, e.closure) = e.b, e.function.args
    e.context = e.slot(I64, CONTEXT_WORDS)
    shared = b.load(e.closure, typ=POINTER)
    task, count = b.zext(task, I64), e.own(count)
    tasks = b.zext(b.load(b.field(environment, ParallelEnvironment.num_task.offset // 8), typ=I32), I64)
    first, stop = [b.udiv(b.mul(count, share), tasks) for share in (task, b.add(task, I64(1)))]
    with e.counting(first, stop, I64(1)) as flat:
        counters: list[Value] = []
        for _, extent in bounds[:0:-1]:
            counters.insert(0, b.urem(flat, size := e.index(extent)))
            flat = b.udiv(flat, size)
        for loop, (start, extent), counter in zip(nest, bounds, [flat, *counters]):
            counter = b.add(counter, e.index(start)) if start else counter
            e.define(e.ranges.declare_counter(loop.var, start, extent), counter)
        e.body(nest[-1].body)
    e.finish()
    if len(e.status.incomings) > 1:
        # The first task to fail has its message reported.
        with b.if_then(b.icmp_signed("!=", e.status, I32(0)), likely=False):
            site = b.load(e.context, typ=I64)
            typed = b.bitcast(shared, ll.PointerType(I64))
            with b.if_then(b.extract_value(b.cmpxchg(typed, I64(0), site, "seq_cst"), 1)):
                places = [b.offset(context, I8, I64(Context.values.offset)) for context in (shared, e.context)]
                size = I64(Context.values.size)
                b.intrinsic("memcpy", *places, size, I1(0), result=VOID, overloads=[POINTER, POINTER, I64])
    b.ret(e.status)
    return list(e.captured)
