"""Relax expressions, bindings and functions, and the module that holds functions of both languages."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tvmscript.errors import Span
from tvmscript.nodes.equality import same
from tvmscript.nodes.expressions import Expr, IntImm, Var
from tvmscript.nodes.schema import Closed, HasAttributes, Node, binding, derived, ignored, node
from tvmscript.nodes.statements import PrimFunc
from tvmscript.nodes.types import ANY, INT64, DTensorType, FuncType, ShapeType, TensorType, TupleType, Type


@node
class DataflowVar(Var):
    """A variable that is visible only inside its dataflow block."""


@node
class Constant(Expr):
    """A tensor. `data` holds its elements in row-major order, little-endian."""

    shape: tuple[int, ...]
    element: str
    data: bytes
    distribution: DTensorType | None = None
    ty: Any = derived(
        lambda self: self.distribution or TensorType(tuple([IntImm(n, INT64) for n in self.shape]), self.element),
        init=False,
    )


@node
class ShapeExpr(Expr):
    values: tuple[Expr, ...]
    ty: ShapeType = derived(lambda self: ShapeType(self.values), init=False)


@node
class DataTypeImm(Expr):
    value: str
    ty: Any = derived(lambda self: ANY, init=False)


@node
class Tuple(Expr):
    """As a kernel's arguments, the last `tir_vars` fields were written after its outputs, up to TVM 0.25."""

    fields: tuple[Expr, ...]
    tir_vars: int = ignored(default=0)
    ty: TupleType = derived(lambda self: TupleType(tuple([field.ty for field in self.fields])), init=False)


@node
class TupleGetItem(Expr):
    tuple: Expr
    index: int
    ty: Any = derived(
        lambda self: self.tuple.ty.fields[self.index] if type(self.tuple.ty) is TupleType else ANY, init=False
    )


@node
class ExternFunc(Expr):
    """A packed function, found by name when the program runs."""

    symbol: str
    ty: Any = FuncType()

    @property
    def is_untyped(self) -> bool:
        """Whether its symbol says all there is to it."""
        return same(self.ty, FuncType())


@node
class Call(Expr):
    """A call of an operator, named as in `R.nn.relu` without the prefix, or of a function value."""

    op: str | Expr
    args: tuple[Expr, ...]
    attrs: dict[str, Any] | None = None
    ty_args: tuple[Type, ...] = ()
    ty: Any = ignored(default=ANY)


class Binding(Node):
    __slots__ = ()


@node
class VarBinding(Binding):
    var: Var = binding()
    value: Expr
    span: Span | None = ignored(default=None)


@node
class MatchCast(Binding):
    """Checks at run time that `value` has the type of `var`, and gives new symbolic sizes in that type their values."""

    var: Var = binding()
    value: Expr
    span: Span | None = ignored(default=None)


@node
class BindingBlock(Node):
    bindings: tuple[VarBinding | MatchCast, ...]
    span: Span | None = ignored(default=None)


@node
class DataflowBlock(BindingBlock):
    """Pure bindings without control flow. Those of plain `Var`s are its outputs."""


@node
class SeqExpr(Expr):
    blocks: tuple[BindingBlock, ...]
    result: Expr
    span: Span | None = ignored(default=None)
    ty: Any = derived(lambda self: self.result.ty, init=False)


@node
class If(Expr):
    condition: Expr
    true_branch: SeqExpr
    false_branch: SeqExpr
    ty: Any = ignored(default=ANY)


@node
class Function(Expr, Closed, HasAttributes):
    """A Relax function. At the top level it is private unless `attrs` has a "global_symbol"."""

    params: tuple[Var, ...] = binding()
    body: SeqExpr
    ret: Type = ANY
    pure: bool = True
    attrs: dict[str, Any] | None = None
    release: str | None = ignored(default=None)
    span: Span | None = ignored(default=None)
    is_unchecked: bool = ignored(default=False)
    ty: FuncType = derived(
        lambda self: FuncType(tuple([param.ty for param in self.params]), self.ret, self.pure), init=False
    )

    def __call__(self, *arguments: Any) -> Any:
        """Run the function, compiling it on first use."""
        return import_module("tvmscript.backend").compiled(self)(*arguments)


@node
class DummyGlobalInfo(Node):
    pass


@node
class IRModule(HasAttributes):
    functions: dict[str, PrimFunc | Function | ExternFunc]
    attrs: dict[str, Any] | None = None
    global_infos: dict[str, tuple[Node, ...]] | None = None
    release: str | None = ignored(default=None)
    span: Span | None = ignored(default=None)
    is_unchecked: bool = ignored(default=False)

    def __getitem__(self, name: str) -> Any:
        return self.functions[name]

    def __contains__(self, name: str) -> bool:
        return name in self.functions

    __iter__ = None
