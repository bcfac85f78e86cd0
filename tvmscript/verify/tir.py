"""Well-formedness of a PrimFunc: every variable and buffer is defined once, and used only where it is visible."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from tvmscript import nodes as ir
from tvmscript.errors import Span, counted, did_you_mean
from tvmscript.verify.findings import Findings, call_of, mention

_EVERYWHERE = 1 << 30
_BINARY = frozenset(ir.BINARY_NODES)
_CONSTANTS = frozenset({ir.IntImm, ir.FloatImm, ir.StringImm, ir.PrimType, type(None)})


class KernelChecker:
    """`visible` says of each name down to what depth of blocks with axes it may be used; they hide outer loops."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.visible: dict[Any, int] = {}
        self.depth = 0
        self._defined: set[ir.Variable] = set()
        self._reported: set[ir.Variable] = set()
        self._loops = 0
        self._blocks: list[ir.Block] = []
        self._coming: tuple[ir.BlockAxis, ...] = ()
        self._may_hold_blocks = True

    def check(self, function: ir.PrimFunc) -> None:
        self._may_hold_blocks = function.s_tir
        for param in function.params:
            self.define(param, function.span)
            if isinstance(param, ir.Buffer):
                # Sizes in a signature get their values from the arguments.
                sizes = [size for size in _sizes(param) if size.__class__ not in _CONSTANTS]
                self.visible.update(dict.fromkeys(sizes and ir.variables_in(sizes), _EVERYWHERE))
        self.body(function.body)

    def define(self, var: ir.Variable, span: Span | None, depth: int = _EVERYWHERE) -> None:
        if var in self._defined:
            self.findings.add(
                f"`{var.name}` is defined twice", mention(span, var.name), "give each definition a variable of its own"
            )
        self._defined.add(var)
        self.visible[var] = depth

    def leave(self, mark: int) -> None:
        while len(self.visible) > mark:
            self.visible.popitem()

    def body(self, statements: Iterable[Any]) -> None:
        mark, rules = len(self.visible), self.rules
        for statement in statements:
            rules.get(statement.__class__, KernelChecker._other)(self, statement)
        self.leave(mark)

    def use(self, items: list[Any], span: Span | None) -> None:
        """Check expressions. The list grows by their parts as it is read."""
        reach, depth, opened = self.visible.get, self.depth, set()
        for item in items:
            cls = item.__class__
            if cls is ir.Var or cls is ir.Buffer:
                if reach(item, -1) < depth:
                    self._invisible(item, span)
            elif cls in _CONSTANTS:
                pass
            elif cls is tuple or cls is list:
                items += item
            elif isinstance(item, ir.Node) and item not in opened:
                opened.add(item)
                if cls in _BINARY:
                    items += item.a, item.b  # type: ignore[attr-defined]
                elif cls is ir.BufferLoad:
                    items += item.buffer, *item.indices  # type: ignore[attr-defined]
                else:
                    items += self._parts(item, span)

    def _parts(self, item: ir.Node, span: Span | None) -> Iterable[Any]:
        if isinstance(item, ir.Let | ir.Lambda):
            mark = len(self.visible)
            if isinstance(item, ir.Let):
                self.use([item.value], span)
            for var in item.params if isinstance(item, ir.Lambda) else [item.var]:
                self.visible.setdefault(var, _EVERYWHERE)
            self.use([item.body], span)
            self.leave(mark)
            return ()
        if isinstance(item, ir.PrimCall):
            self._call(item, span)
            return item.args
        if isinstance(item, ir.Type | ir.Layout | ir.IterVar | ir.PrimFunc):
            return ()
        return [getattr(item, name) for name in item.child_fields]

    def _call(self, call: ir.PrimCall, span: Span | None) -> None:
        if isinstance(call.op, ir.GlobalVar):
            name, module = call.op.name, self.findings.module
            callee = module and module.functions.get(name)
            if module and not callee:
                message, hint = f"the module has no function `{name}`", did_you_mean(name, module.functions)
                self.findings.add(message, call_of(span, name), hint, refused=False)
            elif isinstance(callee, ir.PrimFunc) and len(callee.params) != len(call.args):
                message = f"`{name}` takes {counted(len(callee.params), 'argument')}, got {len(call.args)}"
                self.findings.add(message, call_of(span, name), refused=False)
        elif call.op in ("break_loop", "continue_loop") and not self._loops:
            self.findings.add(f"`{call.op.removesuffix('_loop')}` is outside any loop", span, refused=False)

    def _invisible(self, var: Any, span: Span | None) -> None:
        if var in self._reported:
            return
        self._reported.add(var)
        name, place = var.name, mention(span, var.name)
        if isinstance(var, ir.Buffer) and self.findings.release.one_language:
            return
        if var in self.visible:
            block = self._blocks[-1]
            axis = next((axis.var.name for axis in block.axes if axis.value is var), None)
            self.findings.add(
                f'the loop variable `{name}` is used in block "{block.name}", which sees loops only through its axes',
                place,
                f"use the axis `{axis}`" if axis else f"bind it to an axis: `v{name} = T.axis.spatial(extent, {name})`",
            )
        elif var in self._defined:
            self.findings.add(f"`{name}` is used outside the statement that defines it", place)
        elif any(axis.var is var for axis in self._coming):
            hint = "write it in terms of the loop variables"
            self.findings.add(f"T.where and the values of axes cannot use the block's own axis `{name}`", place, hint)
        elif not isinstance(var, ir.Buffer):
            hint = "a symbolic size gets its value from a parameter's shape, and a thread from T.launch_thread"
            is_checked = not self.findings.release.loosely_checked
            self.findings.add(f"`{name}` is declared, but nothing gives it a value", place, hint, refused=is_checked)
        else:
            hint = "allocate it with T.alloc_buffer, or put it over existing memory with T.decl_buffer(..., data=...)"
            self.findings.add(f"the buffer `{name}` is not declared", place, hint)

    def _other(self, statement: ir.Stmt) -> None:
        self.use([getattr(statement, name) for name in statement.child_fields], statement.span)

    def _store(self, store: ir.BufferStore) -> None:
        self.use([store.buffer, *store.indices, store.value], store.span)

    def _bind(self, bind: ir.Bind) -> None:
        self.use([bind.value], bind.span)
        self.define(bind.var, bind.span)

    def _declare(self, statement: ir.AllocBuffer | ir.DeclBuffer) -> None:
        # Earlier releases took the pointer of a declaration on trust.
        data = None if self.findings.release.is_earlier else getattr(statement, "data", None)
        self.use([data, *_sizes(statement.buffer)], statement.span)
        self.define(statement.buffer, statement.span)

    def _for(self, loop: ir.For) -> None:
        if not (loop.min.__class__ is loop.extent.__class__ is ir.IntImm and loop.step is None):
            self.use([loop.min, loop.extent, loop.step], loop.span)
        mark = len(self.visible)
        self.define(loop.var, loop.span, self.depth)
        self._loops += 1
        self.body(loop.body)
        self._loops -= 1
        self.leave(mark)

    def _while(self, loop: ir.While) -> None:
        self.use([loop.condition], loop.span)
        self._loops += 1
        self.body(loop.body)
        self._loops -= 1

    def _if(self, branch: ir.IfThenElse) -> None:
        self.use([branch.condition], branch.span)
        self.body(branch.then_body)
        self.body(branch.else_body)

    def _attribute(self, statement: ir.AttrStmt) -> None:
        subject, mark = statement.subject, len(self.visible)
        self.use([statement.value, subject if isinstance(subject, ir.Var) else None], statement.span)
        if isinstance(subject, ir.IterVar):
            self.visible.setdefault(subject.var, _EVERYWHERE)
        self.body(statement.body)
        self.leave(mark)

    def _launch(self, launch: ir.LaunchThread) -> None:
        self.use([launch.extent], launch.span)
        mark = len(self.visible)
        self._defined.add(launch.var)
        self.visible.setdefault(launch.var, _EVERYWHERE)
        self.body(launch.body)
        self.leave(mark)

    def _scope_ids(self, statement: ir.ScopeIds) -> None:
        self.use([statement.extents], statement.span)
        for var in statement.vars:
            self.define(var, statement.span)

    def _block(self, block: ir.Block) -> None:
        if not self._may_hold_blocks:
            self._may_hold_blocks = True
            hint = "write `@T.prim_func(s_tir=True)`"
            self.findings.add("only a schedulable PrimFunc can hold blocks", call_of(block.span, "sblock"), hint)
        mark, reach = len(self.visible), self.visible.get
        self._coming = block.axes
        for axis in block.axes:
            if reach(axis.value, -1) < self.depth:
                self.use([axis.value], axis.span or block.span)
        if block.predicate:
            self.use([block.predicate], block.span)
        for axis in block.axes:
            self.define(axis.var, axis.span)
        if block.axes:
            self._blocks.append(block)
            self.depth += 1
        for buffer in block.alloc_buffers:
            self.define(buffer, block.span)
        for match in block.match_buffers:
            self.use([match.source], match.span)
            self.define(match.buffer, match.span)
            for size in ir.variables_in(_sizes(match.buffer)):
                self.visible.setdefault(size, _EVERYWHERE)
        self.body(block.init or ())
        self.body(block.body)
        # Last, since a statement is a better place to point at than the regions that were inferred from it.
        header: list[Any] = []
        for region in (*block.reads, *block.writes):
            header.append(region.buffer)
            for part in region.ranges:
                header += part.min, part.extent
        self.use(header, block.span)
        if block.axes:
            self._blocks.pop()
            self.depth -= 1
        self.use([_sizes(buffer) for buffer in block.alloc_buffers], block.span)
        self.leave(mark)

    rules: ClassVar[dict[type, Callable[[Any, Any], None]]] = {
        **{ir.BufferStore: _store, ir.Bind: _bind, ir.AllocBuffer: _declare, ir.DeclBuffer: _declare},
        **{ir.For: _for, ir.While: _while, ir.IfThenElse: _if, ir.AttrStmt: _attribute},
        **{ir.LaunchThread: _launch, ir.ScopeIds: _scope_ids, ir.Block: _block},
    }


def _sizes(buffer: ir.Buffer) -> tuple[ir.Expr | None, ...]:
    return *buffer.shape, *buffer.strides, buffer.elem_offset
