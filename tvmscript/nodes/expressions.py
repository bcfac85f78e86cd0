"""Variables and scalar or vector expressions, shared by TensorIR and Relax."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from tvmscript.nodes.schema import Node, Variable, binding, derived, ignored, node
from tvmscript.nodes.types import ANY, BOOL, INT32, STRING, PrimType


def _operator(symbol: str, reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    def method(self: Expr, other: Any) -> Expr:
        if type(other) is not other.__class__:
            # A stand-in for a node, which a Python helper was given, does the work itself.
            return NotImplemented  # type: ignore[no-any-return]
        operands = (other, self) if reflected else (self, other)
        return import_module("tvmscript.nodes.arithmetic").operate(symbol, *operands)  # type: ignore[no-any-return]

    return method


class Expr(Node):
    """A value of type `ty`. Python's operators build expressions as they do in a script, except `==` and `!=`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def ty(self) -> Any: ...

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")

    def __neg__(self) -> Expr:
        return import_module("tvmscript.nodes.arithmetic").negate(self)  # type: ignore[no-any-return]

    @property
    def dtype(self) -> str:
        return getattr(self.ty, "dtype", "handle")


@node
class Var(Expr, Variable):
    """Up to TVM 0.25, a size could be marked as one, and a Relax scalar had an `alias` as the value that carries it."""

    name: str = ignored()
    ty: Any = INT32
    is_size: bool = ignored(default=False)
    alias: str | None = ignored(default=None)


@node
class GlobalVar(Expr):
    """A function of the enclosing module."""

    name: str
    ty: Any = ignored(default=ANY)


@node
class IntImm(Expr):
    value: int
    ty: PrimType = INT32


@node
class FloatImm(Expr):
    value: float
    ty: PrimType


@node
class StringImm(Expr):
    value: str
    ty: Any = derived(lambda self: STRING, init=False)


@node
class MetadataRef(Expr):
    """An entry of a metadata section that the text left out. Nothing is known of it but its place there."""

    key: str
    index: int
    ty: Any = ignored(default=ANY)


@node
class Cast(Expr):
    ty: PrimType
    value: Expr


class Binary(Expr):
    """An operation on two operands of one type. `symbol` is its Python operator, if it has one."""

    __slots__ = ()
    symbol: ClassVar[str] = ""

    if TYPE_CHECKING:

        def __init__(self, a: Expr, b: Expr) -> None: ...
        @property
        def a(self) -> Expr: ...
        @property
        def b(self) -> Expr: ...


@node
class Arithmetic(Binary):
    a: Expr
    b: Expr
    ty: PrimType = derived(lambda self: self.a.ty, init=False)


@node
class Comparison(Binary):
    a: Expr
    b: Expr
    ty: PrimType = derived(
        lambda self: BOOL.with_lanes_of(self.a.ty) if type(self.a.ty) is PrimType else BOOL, init=False
    )


@node
class Add(Arithmetic):
    symbol = "+"


@node
class Sub(Arithmetic):
    symbol = "-"


@node
class Mul(Arithmetic):
    symbol = "*"


@node
class Div(Arithmetic):
    """Division; on integers it truncates."""

    symbol = "/"


@node
class Mod(Arithmetic):
    """The remainder of `Div`."""


@node
class FloorDiv(Arithmetic):
    symbol = "//"


@node
class FloorMod(Arithmetic):
    symbol = "%"


@node
class Min(Arithmetic):
    pass


@node
class Max(Arithmetic):
    pass


@node
class BitwiseAnd(Arithmetic):
    symbol = "&"


@node
class BitwiseOr(Arithmetic):
    symbol = "|"


@node
class BitwiseXor(Arithmetic):
    symbol = "^"


@node
class LShift(Arithmetic):
    symbol = "<<"


@node
class RShift(Arithmetic):
    symbol = ">>"


@node
class And(Arithmetic):
    symbol = "and"


@node
class Or(Arithmetic):
    symbol = "or"


@node
class EQ(Comparison):
    symbol = "=="


@node
class NE(Comparison):
    symbol = "!="


@node
class LT(Comparison):
    symbol = "<"


@node
class LE(Comparison):
    symbol = "<="


@node
class GT(Comparison):
    symbol = ">"


@node
class GE(Comparison):
    symbol = ">="


DIVISIONS = (Div, Mod, FloorDiv, FloorMod)
BINARY_NODES: tuple[type[Binary], ...] = (
    *(Add, Sub, Mul, Div, Mod, FloorDiv, FloorMod, Min, Max),
    *(BitwiseAnd, BitwiseOr, BitwiseXor, LShift, RShift, And, Or, EQ, NE, LT, LE, GT, GE),
)


@node
class Not(Expr):
    a: Expr
    ty: PrimType = derived(lambda self: self.a.ty, init=False)


@node
class BitwiseNot(Expr):
    a: Expr
    ty: PrimType = derived(lambda self: self.a.ty, init=False)


@node
class Select(Expr):
    """Evaluates both values, unlike the `if_then_else` intrinsic."""

    condition: Expr
    true_value: Expr
    false_value: Expr
    ty: PrimType = derived(lambda self: self.true_value.ty, init=False)


@node
class Ramp(Expr):
    """The vector `base, base + stride, ...`. A scalable one has `lanes * vscale` lanes."""

    base: Expr
    stride: Expr
    lanes: int
    scalable: bool = False
    ty: PrimType = derived(lambda self: self.base.ty.with_lanes(self.lanes, self.scalable), init=False)


@node
class Broadcast(Expr):
    value: Expr
    lanes: int
    scalable: bool = False
    ty: PrimType = derived(lambda self: self.value.ty.with_lanes(self.lanes, self.scalable), init=False)


@node
class Shuffle(Expr):
    vectors: tuple[Expr, ...]
    indices: tuple[Expr, ...]
    ty: PrimType = derived(lambda self: self.vectors[0].ty.with_lanes(len(self.indices)), init=False)


@node
class Let(Expr):
    var: Var = binding()
    value: Expr
    body: Expr
    ty: Any = derived(lambda self: self.body.ty, init=False)


@node
class PrimCall(Expr):
    """A call of an intrinsic, named as in `T.exp` or `T.ptx.mma`, or of another PrimFunc."""

    op: str | GlobalVar
    args: tuple[Expr, ...]
    ty: Any
    attrs: dict[str, Any] | None = None


@node
class Range(Node):
    min: Expr
    extent: Expr


@node
class Lambda(Node):
    params: tuple[Var, ...] = binding()
    body: Expr | tuple[Expr, ...]


@node
class CommReducer(Node):
    """How a reduction combines two tuples of values, and the tuple that it starts from."""

    combiner: Lambda
    identity: tuple[Expr, ...]


@node
class IndexMap(Node):
    mapping: Lambda
    inverse: Lambda | None = None


@node
class IterVar(Node):
    """A variable with its domain, as the subject of an attribute statement."""

    var: Var
    domain: Range | None
    kind: str
    thread: str
