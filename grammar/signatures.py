"""The signature and the summary of each function of a namespace, for messages, `help` and the editors' stubs."""

from __future__ import annotations

import inspect
from inspect import Parameter, Signature
from typing import Any

from tvmscript.grammar.values import Builtin
from tvmscript.ops import Operator, find_operator
from tvmscript.ops.intrinsics import INTRINSICS


def _operator_of(builtin: Builtin) -> Operator | None:
    is_generic = builtin.name.startswith("R.") and builtin.function.__name__ == "<lambda>"
    return find_operator(builtin.name[2:]) if is_generic else None


def signature_of(builtin: Builtin) -> Signature:
    """The parameters that a script passes, without annotations."""
    intrinsic = INTRINSICS.get(builtin.name[2:]) if builtin.name.startswith("T.") else None
    if operator := _operator_of(builtin):
        parameters = list(inspect.signature(operator.adapt or operator.rule).parameters.values())
    else:
        parameters = list(inspect.signature(builtin.function).parameters.values())[1:]
    if intrinsic and intrinsic.result.name == "FLOAT" and parameters[0].kind is Parameter.VAR_POSITIONAL:
        parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in "xyz"[: intrinsic.arity]]
        parameters.append(Parameter("dtype", Parameter.KEYWORD_ONLY, default=None))
    return Signature([parameter.replace(annotation=Parameter.empty) for parameter in parameters])


def summary_of(member: Any) -> str:
    """One line that says what a member of a namespace is."""
    if not isinstance(member, Builtin):
        return f"{member.description[0].upper()}{member.description[1:]}."
    operator = _operator_of(member)
    if doc := operator.doc if operator else member.function.__doc__:
        return " ".join(doc.strip().split("\n\n")[0].split())
    if hasattr(member, "denoted_type") and member.name.startswith("T."):
        return f"The type {member.denoted_type.dtype}. Called, it converts a value, or declares a variable."
    name = member.name.partition(".")[2]
    kind = "Relax operator" if operator else "intrinsic" if name in INTRINSICS and member.name[0] == "T" else None
    return f"The {kind} `{name}`." if kind else f"`{member.name}`, as in TVM."
