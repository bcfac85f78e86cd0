"""Steps that the stages share for reading and rewriting bindings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Span
from tvmscript.ops import find_operator
from tvmscript.ops.relations import dims_of

Binding = ir.VarBinding | ir.MatchCast
IN_PLACE = ("call_tir_inplace", "call_inplace_packed")


def global_symbol(function: Any) -> str | None:
    symbol = (getattr(function, "attrs", None) or {}).get("global_symbol")
    return symbol.value if isinstance(symbol, ir.StringImm) else symbol


def local_type(ty: Any) -> Any:
    """One CPU holds the whole of a distributed tensor."""
    return ty.tensor if isinstance(ty, ir.DTensorType) else ty


def is_known(ty: Any) -> bool:
    """Whether every shape and dtype in a type is known, if only symbolically."""
    ty = local_type(ty)
    if isinstance(ty, ir.TupleType):
        return all(map(is_known, ty.fields))
    if not isinstance(ty, ir.TensorType | ir.ShapeType):
        return True
    dims = dims_of(ty)
    if dims is None or any(isinstance(dim, ir.IntImm) and dim.value < 0 for dim in dims):
        return False
    return isinstance(ty, ir.ShapeType) or ty.dtype is not None


def mentions(root: Any) -> Iterator[ir.Node]:
    """The nodes of some Relax code, without the insides of its types and variables."""
    return ir.walk(root, lambda item: not isinstance(item, ir.Type | ir.Var | ir.GlobalVar | ir.ShapeExpr))


def count_uses(function: ir.Function) -> Counter[ir.Var]:
    uses = Counter([item for item in mentions(function.body) if isinstance(item, ir.Var)])
    uses.subtract([binding.var for binding in all_bindings(function.body)])
    return uses


def all_bindings(sequence: ir.SeqExpr) -> Iterator[Binding]:
    """Those of branches and local functions too."""
    for block in sequence.blocks:
        for binding in block.bindings:
            yield binding
            if isinstance(binding.value, ir.If):
                yield from all_bindings(binding.value.true_branch)
                yield from all_bindings(binding.value.false_branch)
            elif isinstance(binding.value, ir.Function):
                yield from all_bindings(binding.value.body)


def bound_values(module: ir.IRModule) -> Iterator[ir.Expr]:
    bodies = [function.body for function in module.functions.values() if isinstance(function, ir.Function)]
    return (binding.value for body in bodies for binding in all_bindings(body))


def map_blocks(function: ir.Function, change: Callable[[ir.BindingBlock], Sequence[Binding]]) -> ir.Function:
    """`function` with other bindings in each block, those of branches and local functions too."""

    def in_binding(binding: Binding) -> Binding:
        value = binding.value
        if isinstance(value, ir.If):
            branches = {name: in_sequence(getattr(value, name)) for name in ("true_branch", "false_branch")}
            return binding.replace(value=value.replace(**branches))
        return binding.replace(value=map_blocks(value, change)) if isinstance(value, ir.Function) else binding

    def in_sequence(sequence: ir.SeqExpr) -> ir.SeqExpr:
        blocks = [block.replace(bindings=tuple(map(in_binding, block.bindings))) for block in sequence.blocks]
        blocks = [block.replace(bindings=tuple(change(block))) for block in blocks]
        return sequence.replace(blocks=tuple([block for block in blocks if block.bindings]))

    return function.replace(body=in_sequence(function.body))


def map_functions(module: ir.IRModule, change: Callable[[ir.Function], ir.Function]) -> ir.IRModule:
    functions = module.functions.items()
    return module.replace(functions={name: change(f) if isinstance(f, ir.Function) else f for name, f in functions})


def may_write(value: ir.Expr) -> bool:
    """Whether evaluating `value` might change a tensor, so that no read can be moved past it."""
    if not isinstance(value, ir.Call):
        return isinstance(value, ir.If)
    operator = find_operator(value.op) if isinstance(value.op, str) else None
    return operator is None or not operator.pure or value.op in IN_PLACE or value.op == "invoke_pure_closure"


def bound(value: ir.Expr, bindings: list[Binding], cls: type[ir.Var], span: Span | None) -> ir.Expr:
    """`value` as an operand: a field of a tuple gets a binding, which is added to `bindings`."""
    if not isinstance(value, ir.TupleGetItem):
        return value
    var = cls("field", value.ty)
    bindings.append(ir.VarBinding(var, ir.TupleGetItem(bound(value.tuple, bindings, cls, span), value.index), span))
    return var


def fields_of(value: ir.Expr) -> tuple[ir.Expr, ...]:
    if isinstance(value, ir.Tuple):
        return value.fields
    return tuple([ir.TupleGetItem(value, index) for index in range(len(value.ty.fields))])


def needed_by(module: ir.IRModule, entry: str) -> ir.IRModule:
    """`module` without the functions that `entry` cannot reach."""
    unreached = dict(module.functions)
    symbols = {global_symbol(function): name for name, function in unreached.items()}
    pending: list[str | None] = [entry]
    while pending and unreached:
        function = unreached.pop(pending.pop() or "", None)
        for item in mentions(function) if function and unreached else ():
            if isinstance(item, ir.GlobalVar):
                pending.append(item.name)
            elif isinstance(item, ir.ExternFunc | ir.StringImm):
                pending.append(symbols.get(item.symbol if isinstance(item, ir.ExternFunc) else item.value))
    return module.replace(functions={name: f for name, f in module.functions.items() if name not in unreached})
