"""The stage that replaces operators by calls of kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import (
    Binding,
    bound,
    count_uses,
    is_known,
    local_type,
    map_blocks,
    map_functions,
    may_write,
)
from tvmscript.backend.relax.lowerings import Chain, Lowered, lower
from tvmscript.backend.structural import StructuralDict
from tvmscript.errors import Mistake, ScriptError
from tvmscript.ops import find_operator
from tvmscript.ops.relations import dims_of, kernel_type
from tvmscript.ops.runtime.calls import outputs_of
from tvmscript.symbolic import provably_equal

# Longer chains save little more memory traffic, and are less often shared.
MAX_FUSED_CALLS = 16


def legalize(module: ir.IRModule) -> ir.IRModule:
    """Give each chain of operators a kernel. Those that run in NumPy, or whose shapes are not yet known, stay."""
    legalizer = _Legalizer(module)
    module = map_functions(
        module, lambda function: map_blocks(function, partial(legalizer.block, uses=count_uses(function)))
    )
    return module.replace(functions=legalizer.kernels | module.functions)


def _can_lower(value: Any) -> bool:
    operator = find_operator(value.op) if isinstance(value, ir.Call) and isinstance(value.op, str) else None
    if not operator or not operator.lower or not is_known(ir.TupleType((value.ty, *[arg.ty for arg in value.args]))):
        return False
    return all(isinstance(local_type(output), ir.TensorType) for output in outputs_of(value.ty))


def _has_inferred_extents(binding: Binding) -> bool:
    annotated, inferred = [dims_of(local_type(item.ty)) for item in (binding.var, binding.value)]
    return annotated is not None and inferred is not None and all(map(provably_equal, annotated, inferred))


def _is_permuted_factor(chain: Sequence[Binding], user: Binding) -> bool:
    """A product reads each element many times, but can do so in any order."""
    return [getattr(binding.value, "op", None) for binding in (*chain, user)] == ["permute_dims", "matmul"]


class _Legalizer:
    def __init__(self, module: ir.IRModule) -> None:
        self.module = module
        self.kernels: dict[str, Any] = {}
        self._lowered: StructuralDict[Lowered | Literal[False]] = StructuralDict()
        self._callees: StructuralDict[ir.GlobalVar] = StructuralDict()
        self._name_counts: Counter[str] = Counter()

    def block(self, block: ir.BindingBlock, uses: Counter[ir.Var]) -> list[Binding]:
        chains: dict[ir.Var, list[Binding]] = {}
        alone: dict[ir.Var, tuple[Chain, Any]] = {}
        fusable: set[ir.Var] = set()
        fused: set[ir.Var] = set()
        for binding in block.bindings:
            if may_write(binding.value):
                fusable.clear()
            if not _can_lower(binding.value):
                continue
            chain, lowered = alone[binding.var] = self._lower([binding])
            if not lowered:
                continue
            members = chains[binding.var] = [binding]
            for var, position in chain.tensors.items():
                if not isinstance(var, ir.Var) or var not in fusable:
                    continue
                pays = position in lowered.read_once or _is_permuted_factor(chains[var], binding)
                if pays and len(members) + len(chains[var]) <= MAX_FUSED_CALLS:
                    members[:0] = chains[var]
                    fused.add(var)
            # A user was lowered for the annotated extents, and might decline those that were inferred.
            is_plain = isinstance(binding, ir.VarBinding) and _has_inferred_extents(binding)
            if is_plain and uses[binding.var] == 1 and lowered.is_inlinable:
                fusable.add(binding.var)
        bindings: list[Binding] = []
        cls = ir.DataflowVar if isinstance(block, ir.DataflowBlock) else ir.Var
        for binding in block.bindings:
            if binding.var not in chains:
                bindings.append(binding)
            elif binding.var not in fused:
                members = chains[binding.var]
                chain, lowered = self._lower(members) if len(members) > 1 else alone[binding.var]
                assert lowered
                self._call(members[-1], chain, lowered, bindings, cls)
        return bindings

    def _lower(self, members: Sequence[Binding]) -> tuple[Chain, Lowered | Literal[False]]:
        try:
            chain = Chain(members)
            lowered = self._lowered.get((chain.types, chain.steps))
            if lowered is None:
                lowered = self._lowered[chain.types, chain.steps] = lower(chain) or False
        except Mistake as mistake:
            call: Any = members[-1].value
            raise ScriptError.at(members[-1].span, f"R.{call.op}: {mistake.message}", mistake.hint) from None
        return chain, lowered

    def _call(self, last: Binding, chain: Chain, lowered: Lowered, bindings: list[Binding], cls: type[ir.Var]) -> None:
        out = chain.steps[-1][-1]
        lowered.callee = lowered.callee or self._callee(lowered.function, [step[0] for step in chain.steps])
        args = (*lowered.scalars, *[bound(tensor, bindings, cls, last.span) for tensor in chain.tensors])
        if isinstance(out, ir.TupleType) and len(out.fields) == 1:
            # R.call_tir gives a single output as a tensor, never as a tuple of one.
            field = cls("field", out.fields[0])
            call = ir.Call("call_tir", (lowered.callee, ir.Tuple(args)), None, out.fields, field.ty)
            bindings += [ir.VarBinding(field, call, last.span), last.replace(value=ir.Tuple((field,)))]
        else:
            bindings.append(
                last.replace(value=ir.Call("call_tir", (lowered.callee, ir.Tuple(args)), None, (out,), out))
            )

    def _callee(self, function: ir.PrimFunc, operators: Sequence[str]) -> ir.GlobalVar:
        callee = self._callees.get(function)
        if callee is None:
            name = stem = "_".join([operator.rpartition(".")[2] for operator in operators[-4:]])
            while name in self.module or name in self.kernels:
                self._name_counts[stem] += 1
                name = f"{stem}{self._name_counts[stem]}"
            self.kernels[name] = function
            callee = self._callees[function] = ir.GlobalVar(name, kernel_type(function.params, function.ret))
        return callee
