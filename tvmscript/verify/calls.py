"""Whether the arguments and outputs of a Relax call fit the function that it calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Span, counted
from tvmscript.ops.relations import contradicts, kernel_type, match_sizes, restricted
from tvmscript.verify.findings import Findings, call_of, mention, shown

KERNEL_CALLS = frozenset({"call_tir", "call_tir_with_grad", "call_tir_inplace"})


class Misfit(NamedTuple):
    message: str
    refused: bool
    argument: int | None = None


def check_kernel_call(call: ir.Call, span: Span | None, findings: Findings) -> None:
    callee, args = call.args[:2]
    if not (findings.module and isinstance(callee, ir.GlobalVar) and isinstance(args, ir.Tuple)):
        return
    kernel = findings.module.functions.get(callee.name)
    if not isinstance(kernel, ir.PrimFunc):
        return
    overwritten = tuple((call.attrs or {}).get("inplace_indices", ()))
    question = kernel, args.ty.fields, call.ty_args, overwritten
    if question not in findings.settled:
        findings.settled[question] = _kernel_misfit(callee.name, kernel, args.ty.fields, call.ty_args[0], overwritten)
    if misfit := findings.settled[question]:
        culprit = None if misfit.argument is None else args.fields[misfit.argument]
        findings.add(
            misfit.message,
            mention(span, culprit.name) if isinstance(culprit, ir.Var) else call_of(span, str(call.op)),
            refused=misfit.refused and not findings.release.loosely_checked,
            related=[(f"`{callee.name}` is defined here", kernel.span)],
        )


def _kernel_misfit(
    name: str, kernel: ir.PrimFunc, args: Sequence[ir.Type], result: ir.Type, overwritten: Sequence[int]
) -> Misfit | None:
    outputs = result.fields if isinstance(result, ir.TupleType) else (result,)
    if any(isinstance(ty, ir.DTensorType) for ty in (*args, *outputs)):
        return None
    params = kernel_type(kernel.params, kernel.ret).params or ()
    fresh = [(position, ty) for position, ty in enumerate(outputs) if not overwritten or overwritten[position] < 0]
    if len(args) + len(fresh) != len(params):
        passed = f"{counted(len(args), 'argument')} and {counted(len(fresh), 'output')}"
        # TVM lets one untyped handle stand for any number of outputs.
        is_excused = len(params) == len(args) + 1 and params[-1] is ir.ANY
        return Misfit(f"`{name}` has {counted(len(params), 'parameter')}, but the call passes {passed}", not is_excused)
    labels = [f"parameter `{param.name}` of `{name}`" for param in kernel.params]
    sizes: dict[ir.Var, ir.Expr] = {}
    doubt = argument_misfit(labels, params, args, sizes)
    if doubt and doubt.refused:
        return doubt
    from_arguments = dict(sizes)
    for (position, output), param, label in zip(fresh, params[len(args) :], labels[len(args) :]):
        match_sizes(param, output, sizes)
        if contradicts(needed := restricted(param, sizes), output, symbolic=True) or contradicts(param, output):
            which = f"output {position + 1}" if len(outputs) > 1 else "the output"
            message = f"{which} is declared {shown(output)}, but {label} {_needs(param, needed)}"
            return Misfit(message, contradicts(restricted(param, from_arguments), output, symbolic=True))
    return doubt


def argument_misfit(
    labels: Sequence[str], params: Sequence[ir.Type], args: Sequence[ir.Type], sizes: dict[ir.Var, ir.Expr]
) -> Misfit | None:
    """The worst argument, if one cannot fit. `sizes` gets what the arguments say of the callee's symbolic sizes."""
    for param, arg in zip(params, args):
        match_sizes(param, arg, sizes)
    misfits = [
        Misfit(f"argument {index + 1} is {shown(arg)}, but {label} {_needs(param, needed)}", refused, index)
        for index, (label, param, arg) in enumerate(zip(labels, params, args))
        for needed, refused in [(restricted(param, sizes), contradicts(param, arg))]
        if refused or contradicts(needed, arg, symbolic=True)
    ]
    return max(misfits, key=lambda misfit: misfit.refused, default=None)


def _needs(param: Any, needed: ir.Type) -> str:
    is_known = getattr(needed, "shape", None) is not None and not ir.same(param, needed)
    return f"is {shown(param)}" + (f", here {shown(needed)}" if is_known else "")
