"""Well-formedness: what is provably wrong with IR that could be built."""

from __future__ import annotations

from tvmscript import nodes as ir
from tvmscript.errors import Diagnostic
from tvmscript.limits import deep_work
from tvmscript.releases import release_named
from tvmscript.verify.effects import has_effects
from tvmscript.verify.findings import Findings
from tvmscript.verify.relax import RelaxChecker
from tvmscript.verify.tir import KernelChecker

__all__ = ["has_effects", "verify", "warnings"]


def verify(script: ir.Node, annotations: bool = False) -> list[Diagnostic]:
    """The errors for which TVM, in the release that `script` was read in, refuses it too.

    A reader checks the `annotations` of bindings as it goes, so they are left out unless asked for.
    """
    return _findings(script, "error", annotations)


def warnings(script: ir.Node) -> list[Diagnostic]:
    """What TVM accepts although it is provably wrong."""
    return _findings(script, "warning")


def _findings(script: ir.Node, severity: str, annotations: bool = True) -> list[Diagnostic]:
    module = script if isinstance(script, ir.IRModule) else None
    findings = Findings(release_named(getattr(script, "release", None)), severity, module)
    with deep_work:
        for name, function in module.functions.items() if module else [(None, script)]:
            if isinstance(function, ir.Function):
                RelaxChecker(findings, annotations).check(function, name)
            elif isinstance(function, ir.PrimFunc):
                KernelChecker(findings).check(function)
                if findings.wants_warnings:
                    from tvmscript.verify.indices import check_indices

                    check_indices(function, findings)
    return list(findings.diagnostics)
