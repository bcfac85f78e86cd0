"""Building one kernel from the lowerings of a chain of operator calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.passes.syntax import statements_in
from tvmscript.backend.relax.bindings import Binding, fields_of, local_type
from tvmscript.nodes.arithmetic import cast, constant
from tvmscript.ops import find_operator
from tvmscript.ops.kernels import Array, Stored, build_kernel
from tvmscript.ops.relations import dims_of
from tvmscript.ops.runtime.calls import outputs_of
from tvmscript.ops.shapes import product
from tvmscript.ops.values import elements_of
from tvmscript.symbolic import provably_equal


def plain_type(ty: Any) -> ir.TensorType:
    """A tensor's type with its extents written out."""
    ty = local_type(ty)
    return ty if ty.dims is not None else ty.replace(shape=dims_of(ty))  # type: ignore[no-any-return]


def _is_worth_inlining(number: float) -> bool:
    """Knowing a divisor or an exponent pays. Other constants are passed in, so that kernels can be shared."""
    return isinstance(number, int) or number in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4)


class Chain:
    """Calls of which each but the last feeds a later one.

    `tensors` are what they read from outside. `steps` describes the calls without naming those, so chains with
    equal steps can share a kernel. In it an operand is a scalar, or a pair of a kind and what that kind needs.
    """

    def __init__(self, bindings: Sequence[Binding]) -> None:
        self.tensors: dict[ir.Expr, int] = {}
        self._inner = {binding.var: position for position, binding in enumerate(bindings[:-1])}
        calls: list[Any] = [binding.value for binding in bindings]
        self.steps = tuple(
            [
                (call.op, tuple(map(self._operand, call.args)), call.attrs, call.ty_args, self._result(call.ty))
                for call in calls
            ]
        )
        self.types = tuple([plain_type(tensor.ty) for tensor in self.tensors])

    def _result(self, ty: ir.Type) -> ir.Type:
        return ir.TupleType(tuple(map(plain_type, ty.fields))) if isinstance(ty, ir.TupleType) else plain_type(ty)

    def _operand(self, expr: Any) -> tuple[str, Any]:
        ty = local_type(expr.ty)
        if expr in self._inner:
            return "step", self._inner[expr]
        if isinstance(expr, ir.Constant) and not expr.shape and _is_worth_inlining(elements_of(expr)[0]):
            return "literal", constant(elements_of(expr)[0], ir.prim_type(expr.element))
        if isinstance(ty, ir.TensorType):
            return "tensor", self.tensors.setdefault(expr, len(self.tensors))
        if isinstance(ty, ir.TupleType):
            return "tuple", tuple(map(self._operand, fields_of(expr)))
        return "value", ty.values if isinstance(ty, ir.ShapeType) else expr


class Lowered:
    """A chain's kernel. It takes `scalars`, which are variables of the caller, then the chain's tensors."""

    def __init__(self, function: ir.PrimFunc, scalars: Sequence[ir.Var]) -> None:
        self.function = function
        self.scalars = scalars
        self.callee: ir.GlobalVar | None = None

    @cached_property
    def _nests(self) -> list[tuple[ir.Block, list[ir.Node]]]:
        """Each block, with the nodes of its statements."""
        blocks = [item for item in statements_in(self.function.body) if isinstance(item, ir.Block)][1:]
        return [(block, list(ir.walk((block.init, block.body)))) for block in blocks]

    @cached_property
    def is_inlinable(self) -> bool:
        """Whether each element is one expression. One that can fail is kept apart, so that errors have its line."""
        if len(self._nests) != 1:
            return False
        block, items = self._nests[0]
        is_plain = all(axis.kind == "spatial" for axis in block.axes) and len(block.body) == 1
        return is_plain and isinstance(block.body[0], ir.BufferStore) and not any(map(_may_fail, items))

    @cached_property
    def read_once(self) -> set[int]:
        """The tensors whose elements would be computed no more often if they were computed where they are read."""
        loads = [(item.buffer, block) for block, items in self._nests for item in _loads(items)]
        counts = Counter([buffer for buffer, _ in loads])
        buffers = self.function.params[len(self.scalars) :]
        return {
            buffers.index(buffer)
            for buffer, block in loads
            if buffer in buffers
            and counts[buffer] == 1
            and all(isinstance(statement, ir.BufferStore) for statement in block.body)
            and provably_equal(product(buffer.shape), product([axis.domain.extent for axis in block.axes]))
        }


def _loads(items: Any) -> Iterator[ir.BufferLoad]:
    return (item for item in items if isinstance(item, ir.BufferLoad))


def _may_fail(item: Any) -> bool:
    if isinstance(item, ir.BufferLoad):
        return any(True for _ in _loads(ir.walk(item.indices)))
    return isinstance(item, ir.DIVISIONS) and item.ty.is_integer and not isinstance(item.b, ir.IntImm)


def _converted(array: Array, ty: ir.TensorType) -> Array:
    element = ir.prim_type(ty.dtype)
    return Array(ty.dims or (), lambda *indices: cast(array[indices], element))


def lower(chain: Chain) -> Lowered | None:
    """None if an operator leaves its call to the library."""
    items = list(ir.walk((chain.types, chain.steps)))
    in_lambdas = {param for item in items if isinstance(item, ir.Lambda) for param in item.params}
    fresh = {var: ir.Var(var.name, var.ty) for var in items if isinstance(var, ir.Var) and var not in in_lambdas}
    types, steps = ir.substitute((chain.types, chain.steps), fresh)
    inputs = [Stored(ty.dims or (), ir.prim_type(ty.dtype), f"x{n}", None) for n, ty in enumerate(types)]
    arrays: list[Array] = []

    def operand(description: tuple[str, Any]) -> Any:
        kind, detail = description
        if kind == "literal":
            return Array((), lambda: detail)
        if kind == "tuple":
            return tuple(map(operand, detail))
        return detail if kind == "value" else (arrays if kind == "step" else inputs)[detail]

    for name, operands, attrs, ty_args, out in steps:
        operator: Any = find_operator(name)
        result = operator.apply(partial(operator.lower, out), list(map(operand, operands)), attrs, ty_args)
        if result is NotImplemented:
            return None
        arrays.append(_converted(result, out) if isinstance(out, ir.TensorType) else result)
    outputs: Any = outputs_of(out)
    # A size that stands alone as an extent is read from its tensor.
    extents = {extent for ty in (*types, *outputs) for extent in ty.dims or ()}
    scalars = [var for var in fresh if fresh[var] not in extents]
    function = build_kernel(
        [*[fresh[var] for var in scalars], *inputs],
        result if isinstance(result, tuple | list) else [result],
        [ir.prim_type(ty.dtype) for ty in outputs],
    )
    return Lowered(function, scalars)
