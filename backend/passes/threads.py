"""Running a kernel that was scheduled for a GPU on one CPU thread.

The threads of a block become loops. Where they talk to one another, by a barrier or through shared memory, the body
is cut into phases and each phase gets its own loops, so that every thread ends one phase before any starts the next.
"""

from __future__ import annotations

from collections import Counter
from functools import partial, reduce
from typing import Any, NamedTuple, TypeGuard

from tvmscript import nodes as ir
from tvmscript.backend.passes.syntax import bodies_of, reads_memory
from tvmscript.errors import ScriptError
from tvmscript.nodes.arithmetic import binary, cast, is_constant

_SHUFFLES = ("tvm_warp_shuffle", "tvm_warp_shuffle_up", "tvm_warp_shuffle_down", "tvm_warp_shuffle_xor")
_BARRIERS = ("tvm_storage_sync", "cuda.cta_sync", "cuda.warp_sync")
_COLLECTIVES = (*_BARRIERS, "tvm_thread_allreduce", *_SHUFFLES)

Threads = tuple[ir.For, ...]


def lower_threads(function: ir.PrimFunc) -> ir.PrimFunc:
    body = ir.rewrite(function.body, _launch_as_loop)
    return function.replace(body=ir.rewrite(_ThreadBlocks(body).lowered(), _as_serial))


def _launch_as_loop(item: Any) -> Any:
    if item.__class__ is not ir.LaunchThread:
        return None
    zero = ir.IntImm(0, item.var.ty)
    return ir.For(item.var, zero, item.extent, item.body, "thread_binding", item.thread, span=item.span)


def _as_serial(item: Any) -> Any:
    if item.__class__ is ir.For and item.kind == "thread_binding":
        return item.replace(kind="serial", thread=None)
    if item.__class__ is ir.Evaluate and _is_call(call := item.value, _BARRIERS):
        if call.args and getattr(call.args[0], "value", None) == "global":
            raise ScriptError.at(item.span, "a barrier across thread blocks cannot run on a CPU")
        return ()
    return None


def _is_call(item: Any, names: tuple[str, ...]) -> TypeGuard[ir.PrimCall]:
    return item.__class__ is ir.PrimCall and item.op in names


def _is_thread(item: Any) -> bool:
    return item.__class__ is ir.For and (item.thread or "").startswith("threadIdx")


def _has_collective(item: Any) -> bool:
    return any(_is_call(part, _COLLECTIVES) for part in ir.walk(item))


def _shared(item: Any, access: type) -> set[ir.Buffer]:
    buffers: list[Any] = [part.buffer for part in ir.walk(item) if part.__class__ is access]  # type: ignore[attr-defined]
    return {buffer for buffer in buffers if buffer.scope.startswith(("shared", "warp"))}


def _communicates(item: Any) -> bool:
    """Whether threads may read, in one statement of `item`, what others write in another."""
    if _has_collective(item):
        return True
    stores = [part for part in ir.walk(item) if isinstance(part, ir.BufferStore)]
    return any((_shared(item, ir.BufferStore) - {store.buffer}) & _shared(store, ir.BufferLoad) for store in stores)


class _Phase(NamedTuple):
    threads: Threads
    body: ir.Body


class _ThreadBlocks:
    def __init__(self, body: ir.Body) -> None:
        self.body = body
        self.phases: dict[ir.Stmt, _Phase] = {}
        self.private: dict[ir.Buffer, Threads] = {}
        self.reducer: Any = None
        self.allocated = {item.buffer for item in ir.walk(body) if isinstance(item, ir.AllocBuffer)}

    def lowered(self) -> ir.Body:
        body = self.find(self.body)
        self.find_outer_locals()
        copies = {
            buffer: buffer.replace(shape=(*[loop.extent for loop in threads], *buffer.shape), strides=(), layout=None)
            for buffer, threads in self.private.items()
        }

        def own_copy(item: Any, present: dict[Any, ir.Var]) -> Any:
            if item.__class__ in (ir.BufferLoad, ir.BufferStore) and item.buffer in copies:
                place = [present.get(loop.thread, loop.min) for loop in self.private[item.buffer]]
                return item.replace(buffer=copies[item.buffer], indices=(*place, *item.indices))
            if item.__class__ is ir.BufferData and item.buffer in copies:
                zeros = (ir.IntImm(0),) * len(item.buffer.shape)
                return ir.PrimCall("address_of", (own_copy(ir.BufferLoad(item.buffer, zeros), present),), item.ty)
            return None

        def finish(item: Any) -> Any:
            if item in self.phases:
                threads, statements = self.phases[item]
                present = {loop.thread: loop.var for loop in threads}
                statements = ir.rewrite(statements, lambda part: own_copy(part, present))
                used = ir.variables_in(statements)
                # Threads that differ in nothing do the same work, which need be done only once.
                for loop in reversed(threads):
                    statements = (loop.replace(body=statements),) if loop.var in used else statements
                return statements
            if item.__class__ is ir.AllocBuffer and item.buffer in copies:
                return item.replace(buffer=copies[item.buffer])
            return own_copy(item, {})

        return ir.rewrite(body, finish)

    def find(self, body: ir.Body) -> ir.Body:
        result: list[ir.Stmt] = []
        for statement in body:
            if _is_thread(statement) and _communicates(statement):
                result += self.split((statement,), (), None)
            else:
                bodies = {name: self.find(inner) for name, inner in bodies_of(statement).items()}
                result.append(statement.replace(**bodies) if bodies else statement)
        return tuple(result)

    def find_outer_locals(self) -> None:
        """Local memory is each thread's own wherever it is declared, unless its indices already keep threads apart."""
        mentions = Counter([item for phase in self.phases.values() for item in {*ir.walk(phase.body)}])
        for threads, body in self.phases.values():
            counters = {loop.var for loop in threads if not is_constant(loop.extent, 1)}
            for item in ir.walk(body):
                if isinstance(item, ir.BufferStore) and item.buffer.scope == "local" and item.buffer in self.allocated:
                    apart = counters <= {*ir.variables_in(item.indices)}
                    if not apart and mentions[item.buffer] > 1 and item.buffer not in self.private:
                        self.private[item.buffer] = threads

    def phase(self, threads: Threads, guard: ir.Expr | None, *body: ir.Stmt) -> ir.Stmt:
        """A placeholder for `body`, run by each of `threads` for which `guard` holds."""
        placeholder = ir.Evaluate(ir.IntImm(0))
        self.phases[placeholder] = _Phase(threads, body if guard is None else (ir.IfThenElse(guard, body),))
        return placeholder

    def keep(self, name: str, value: ir.Expr, threads: Threads, guard: Any, out: list[ir.Stmt], span: Any) -> Any:
        """Have each thread compute `value` now, and give the expression by which it reads that later."""
        self.private[cell := ir.Buffer(name, (), value.ty, scope="local")] = threads
        out += [ir.AllocBuffer(cell, None, span), self.phase(threads, guard, ir.BufferStore(cell, (), value, span))]
        return ir.BufferLoad(cell, ())

    def split(self, body: ir.Body, threads: Threads, guard: ir.Expr | None) -> ir.Body:
        out: list[ir.Stmt] = []
        rest: list[Any] = list(body)
        while rest:
            statement = rest.pop(0)
            if statement.__class__ in (ir.BufferStore, ir.Bind) and _has_collective(statement):
                statement = ir.rewrite(statement, partial(self.shuffle, threads, guard, out, statement.span))
            if statement.__class__ is ir.Bind:
                value = statement.value
                if reads_memory(value) and isinstance(value.ty, ir.PrimType):
                    value = self.keep(statement.var.name, value, threads, guard, out, statement.span)
                rest = list(ir.substitute(tuple(rest), {statement.var: value}))
            elif statement.__class__ is ir.AllocBuffer:
                if not statement.buffer.scope.startswith(("shared", "warp")):
                    self.private[statement.buffer] = threads
                out.append(statement)
            elif statement.__class__ is ir.DeclBuffer:
                # A view may differ from thread to thread, so each phase declares it again.
                known = len(self.phases)
                out += self.split(tuple(rest), threads, guard)
                for key, (inner, inside) in list(self.phases.items())[known:]:
                    if statement.buffer in ir.walk(inside):
                        self.phases[key] = _Phase(inner, (statement, *inside))
                if statement.data is None:
                    raise ScriptError.at(statement.span, "allocate this buffer with T.alloc_buffer")
                break
            else:
                out += self.split_statement(statement, threads, guard, out)
        return tuple(out)

    def split_statement(self, statement: Any, threads: Threads, guard: Any, out: list[ir.Stmt]) -> ir.Body:
        cls = statement.__class__
        if _is_thread(statement):
            same = next((loop for loop in threads if loop.thread == statement.thread), None)
            if same is None and (
                not threads or _communicates(statement) or any(map(_is_thread, ir.walk(statement.body)))
            ):
                return self.split(statement.body, (*threads, statement.replace(body=())), guard)
            if same and ir.same(cast(same.extent, ir.INT64), cast(statement.extent, ir.INT64)):
                body = ir.substitute(statement.body, {statement.var: cast(same.var, statement.var.ty)})
                return self.split(body, threads, guard)
        if cls is ir.Evaluate and _is_call(statement.value, ("tvm_thread_allreduce",)):
            return self.all_reduce(statement, threads, guard)
        if cls is ir.Evaluate and _is_call(statement.value, _BARRIERS):
            return (statement,)
        if _communicates(statement) or any(map(_is_thread, ir.walk(getattr(statement, "body", ())))):
            if cls is ir.AttrStmt:
                self.reducer = statement.subject if statement.key == "reduce_scope" else self.reducer
                return self.split(statement.body, threads, guard)
            if cls is ir.IfThenElse:
                taken = self.keep("taken", statement.condition, threads, guard, out, statement.span)
                branches = ((statement.then_body, taken), (statement.else_body, ir.Not(taken)))
                return sum([self.split(b, threads, ir.And(guard, c) if guard else c) for b, c in branches], ())
            if cls in (ir.For, ir.While):
                head = statement.replace(body=())
                counters = {loop.var for loop in threads}
                # Every thread must reach a barrier equally often, so the first thread speaks for all.
                if _has_collective(statement) or not any(it in counters or it in self.private for it in ir.walk(head)):
                    head = ir.substitute(head, {loop.var: loop.min for loop in threads})
                    return (head.replace(body=self.split(statement.body, threads, guard)),)
        return (self.phase(threads, guard, statement),)

    def all_reduce(self, statement: Any, threads: Threads, guard: Any) -> ir.Body:
        args, span = statement.value.args, statement.span
        count = getattr(args[0], "value", 0)
        values, takes_part, results = args[1 : 1 + count], args[1 + count], args[2 + count : 2 + 2 * count]
        if not isinstance(self.reducer, ir.CommReducer) or {type(result) for result in results} != {ir.BufferLoad}:
            raise ScriptError.at(
                span, "T.tvm_thread_allreduce needs a reduce_scope and buffer elements for its results"
            )
        across = ir.variables_in(args[2 + 2 * count :])
        groups = tuple([loop for loop in threads if loop.var not in across])
        totals = [ir.BufferLoad(ir.Buffer("total", (), value.ty), ()) for value in values]
        self.private.update({total.buffer: groups for total in totals})
        combiner = self.reducer.combiner
        combined = ir.substitute(combiner.body, dict(zip(combiner.params, (*totals, *values))))
        combined = combined if isinstance(combined, tuple) else (combined,)
        updated = [ir.Var("combined", value.ty) for value in combined]

        def stores(targets: Any, sources: Any) -> ir.Body:
            return tuple([ir.BufferStore(to.buffer, to.indices, value, span) for to, value in zip(targets, sources)])

        # Naming each thread keeps its loop, even if all of them add the same value.
        each = [ir.Evaluate(loop.var) for loop in threads]
        update = (*each, *map(ir.Bind, updated, combined), *stores(totals, updated))
        return (
            *[ir.AllocBuffer(total.buffer, None, span) for total in totals],
            self.phase(groups, None, *stores(totals, self.reducer.identity)),
            self.phase(threads, guard, ir.IfThenElse(takes_part, update, (), span)),
            self.phase(threads, guard, *stores(results, totals)),
        )

    def shuffle(self, threads: Threads, guard: Any, out: list[ir.Stmt], span: Any, call: Any) -> Any:
        if not _is_call(call, _SHUFFLES):
            return None
        value, (operand, width) = call.args[1], [cast(arg, ir.INT64) for arg in call.args[2:4]]
        me: Any = ir.IntImm(0, ir.INT64)
        for loop in sorted(threads, key=lambda loop: loop.thread or "", reverse=True):
            me = me * loop.extent + loop.var
        count = reduce(lambda a, b: binary(ir.Mul, a, b), [loop.extent for loop in threads])
        offered = ir.Buffer("offered", (count,), value.ty)
        out += [ir.AllocBuffer(offered, None, span), self.phase(threads, guard, ir.BufferStore(offered, (me,), value))]
        lane = me % width
        wanted = dict(zip(_SHUFFLES, (operand % width, lane - operand, lane + operand, lane ^ operand)))[str(call.op)]
        exists = ir.And(ir.And(wanted >= 0, wanted < width), me - lane + wanted < count)
        return ir.BufferLoad(offered, (ir.Select(exists, me - lane + wanted, me),))
