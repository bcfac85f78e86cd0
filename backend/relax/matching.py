"""Code that checks values against types, and gives symbolic sizes their values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript import nodes as ir
from tvmscript.backend.relax.bindings import local_type
from tvmscript.backend.relax.scalars import scalar_text
from tvmscript.backend.relax.source import Routine, Source, tuple_of
from tvmscript.backend.relax.values import Expected
from tvmscript.ops.relations import dims_of

_CHECKS = {ir.PrimType: "scalar", ir.StringType: "text", ir.FuncType: "function"}


def shape_text(dims: Sequence[ir.Expr], routine: Routine, source: Source) -> str:
    return tuple_of([scalar_text(dim, routine, source) for dim in dims])


class Matcher:
    """Extents such as `n + 1` are compared in `finish`, since a later value may be the one that defines `n`."""

    def __init__(self, routine: Routine, source: Source) -> None:
        self.routine = routine
        self.source = source
        self._postponed: list[tuple[str, str, Any]] = []

    def match(self, name: str, ty: Any, label: str) -> None:
        """Check the local variable `name`, and leave its value there in the machine's form."""
        ty, routine = local_type(ty), self.routine
        expected = Expected(label, ty)
        if isinstance(ty, ir.TupleType) and ty.fields:
            fields = [routine.local() for _ in ty.fields]
            routine.assign(f"{self.source.constant(expected.fields)}({name})", tuple_of(fields))
            for index, (field, field_type) in enumerate(zip(fields, ty.fields)):
                self.match(field, field_type, f"field {index} of {label}")
            routine.assign(tuple_of(fields), name)
        elif isinstance(ty, ir.TensorType):
            self._match_extents(name, f"{name}.shape", self.source.constant(expected.tensor), ty)
        elif isinstance(ty, ir.ShapeType):
            self._match_extents(name, name, self.source.constant(expected.shape), ty)
        elif type(ty) in _CHECKS and getattr(ty, "kind", "") not in ("handle", "void"):
            routine.assign(f"{self.source.constant(getattr(expected, _CHECKS[type(ty)]))}({name})", name)

    def _match_extents(self, name: str, extents: str, check: str, ty: Any) -> None:
        routine, dims = self.routine, dims_of(ty)
        if dims is None or any(isinstance(dim, ir.IntImm) and dim.value < 0 for dim in dims):
            shape = routine.names.get(getattr(ty, "shape", None))  # type: ignore[arg-type]
            routine.assign(f"{check}({name}, {shape})", name)
        elif all(isinstance(dim, ir.IntImm) or dim in routine.names for dim in dims):
            routine.assign(f"{check}({name}, {shape_text(dims, routine, self.source)})", name)
        else:
            routine.assign(f"{check}({name})", name)
            for axis, dim in enumerate(dims):
                if isinstance(dim, ir.Var) and dim not in routine.names:
                    routine.names[dim] = routine.assign(f"{extents}[{axis}]", routine.local())
            self._postponed.append((check, name, dims))

    def finish(self) -> None:
        for check, name, dims in self._postponed:
            self.routine.add(f"{check}({name}, {shape_text(dims, self.routine, self.source)})")
