"""Relax operators and TensorIR intrinsics, each defined once."""

from importlib import import_module

from tvmscript.ops.operator import REGISTRY, Operator

_LIKELY_GROUP = {
    **dict.fromkeys(("nn", "image", "vision", "grad"), "nn"),
    **dict.fromkeys(("call", "shape", "memory", "vm", "builtin", "inspect", "ccl", "dist"), "runtime"),
}


def find_operator(name: str) -> Operator | None:
    """The operator that scripts call as `R.<name>`. Families load until it turns up, so a script pays for few."""
    if name not in REGISTRY:
        for group in (_LIKELY_GROUP.get(name.replace("_", ".").partition(".")[0], "tensor"), "runtime", "tensor", "nn"):
            for family in import_module(f"{__name__}.{group}").FAMILIES:
                import_module(f"{__name__}.{group}.{family}")
                if name in REGISTRY:
                    return REGISTRY[name]
    return REGISTRY.get(name)


def all_operators() -> dict[str, Operator]:
    find_operator("")
    return REGISTRY


__all__ = ["Operator", "all_operators", "find_operator"]
