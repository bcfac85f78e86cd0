"""TensorIR statements and functions. A body is a flat tuple; what a statement binds lasts to the end of that tuple."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tvmscript.errors import Span
from tvmscript.nodes.buffers import Buffer, BufferRegion
from tvmscript.nodes.expressions import Expr, Range, Var
from tvmscript.nodes.schema import Closed, HasAttributes, Node, binding, ignored, node
from tvmscript.nodes.types import UNIT, Type

AXIS_KINDS = ("spatial", "reduce", "scan", "opaque")


class Stmt(Node):
    __slots__ = ()


Body = tuple[Stmt, ...]


class TypedKey(str):
    """The key of an attribute whose bool or float was written with a dtype. It equals the plain key."""


@node
class Written(Node):
    """How an older release wrote a statement, which means the same without this.

    `covers` counts the following statements that stood in its `with`. `pointer` names the memory of an allocation.
    A buffer that is not `declared` was written as a mere `T.Buffer(data=...)`; with None, it was never named.
    One that is `in_header` stood in the block that follows, whose regions mention it.
    """

    covers: int | None = None
    pointer: str | None = None
    declared: bool | None = True
    in_header: bool = False


@node
class BufferStore(Stmt):
    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    span: Span | None = ignored(default=None)


@node
class Evaluate(Stmt):
    """Also carries `break` and `continue`, which are the intrinsics `break_loop` and `continue_loop`."""

    value: Expr
    span: Span | None = ignored(default=None)


@node
class Bind(Stmt):
    """An immutable binding."""

    var: Var = binding()
    value: Expr
    span: Span | None = ignored(default=None)
    written: Written | None = ignored(default=None)


@node
class Assert(Stmt):
    condition: Expr
    message: tuple[Expr, ...]
    error_kind: str = "RuntimeError"
    span: Span | None = ignored(default=None)
    written: Written | None = ignored(default=None)


@node
class Return(Stmt):
    value: Expr
    span: Span | None = ignored(default=None)


@node
class AllocBuffer(Stmt):
    buffer: Buffer = binding()
    annotations: dict[str, Any] | None = None
    span: Span | None = ignored(default=None)
    written: Written | None = ignored(default=None)


@node
class DeclBuffer(Stmt):
    """A buffer over memory that exists already."""

    buffer: Buffer = binding()
    data: Expr | None
    span: Span | None = ignored(default=None)
    written: Written | None = ignored(default=None)


@node
class For(Stmt):
    """`var` runs from `min` up to `min + extent`.

    `kind` is "serial", "parallel", "vectorized", "unroll" or "thread_binding".
    """

    var: Var = binding()
    min: Expr
    extent: Expr
    body: Body
    kind: str = "serial"
    thread: str | None = None
    annotations: dict[str, Any] | None = None
    step: Expr | None = None
    span: Span | None = ignored(default=None)


@node
class While(Stmt):
    condition: Expr
    body: Body
    span: Span | None = ignored(default=None)


@node
class IfThenElse(Stmt):
    condition: Expr
    then_body: Body
    else_body: Body = ()
    span: Span | None = ignored(default=None)


@node
class AttrStmt(Stmt):
    subject: Any
    key: str
    value: Expr
    body: Body
    span: Span | None = ignored(default=None)


@node
class LaunchThread(Stmt):
    """Runs `body` on `extent` threads. Several launches may share one variable."""

    var: Var = binding()
    thread: str
    extent: Expr
    body: Body
    span: Span | None = ignored(default=None)


@node
class BlockAxis(Node):
    """One of a block's iteration variables, set to `value`. `kind` is one of `AXIS_KINDS`."""

    var: Var = binding()
    kind: str
    domain: Range
    value: Expr
    span: Span | None = ignored(default=None)


@node
class MatchBuffer(Node):
    """A buffer that is a window on a region of another."""

    buffer: Buffer = binding()
    source: BufferRegion
    span: Span | None = ignored(default=None)


@node
class Block(Stmt):
    """A unit of computation. It is skipped unless `predicate` holds; `init` runs at the start of each reduction."""

    name: str
    axes: tuple[BlockAxis, ...] = ()
    predicate: Expr | None = None
    alloc_buffers: tuple[Buffer, ...] = binding(default=())
    match_buffers: tuple[MatchBuffer, ...] = ()
    reads: tuple[BufferRegion, ...] = ()
    writes: tuple[BufferRegion, ...] = ()
    annotations: dict[str, Any] | None = None
    init: Body | None = None
    body: Body = ()
    span: Span | None = ignored(default=None)


@node
class ScopeIds(Stmt):
    """TIRx: binds the coordinates of a unit of execution; `kind` is the call that does so, such as "cta_id"."""

    vars: tuple[Var, ...] = binding()
    kind: str
    extents: tuple[Expr, ...] | None = None
    preferred: tuple[Expr, ...] | None = None
    span: Span | None = ignored(default=None)


@node
class TileCall(Stmt):
    """TIRx: an operation on regions, carried out by an execution scope such as "warp"."""

    scope: str
    op: str
    args: tuple[Any, ...]
    options: dict[str, Any] | None = None
    span: Span | None = ignored(default=None)


@node
class PrimFunc(Closed, HasAttributes):
    """A kernel. It is private unless `attrs` has a "global_symbol", and in the TIRx language unless `s_tir`."""

    params: tuple[Var | Buffer, ...] = binding()
    body: Body
    ret: Type = UNIT
    attrs: dict[str, Any] | None = None
    s_tir: bool = True
    persistent: bool = False
    release: str | None = ignored(default=None)
    span: Span | None = ignored(default=None)
    is_unchecked: bool = ignored(default=False)

    def __call__(self, *arguments: Any) -> Any:
        """Run the function, compiling it on first use."""
        return import_module("tvmscript.backend").compiled(self)(*arguments)
