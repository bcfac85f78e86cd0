"""What the header of a statement evaluates to, before the suite under it has been read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.attributes import read_attributes
from tvmscript.grammar.evaluator import Evaluator
from tvmscript.grammar.values import Builtin
from tvmscript.nodes.arithmetic import cast, is_constant
from tvmscript.nodes.indexing import as_index, range_between, range_to
from tvmscript.ops.values import as_attributes, as_prim_type


class Enclosure:
    """What `with` can enter; as a plain statement it covers the rest of its suite. `value` is what `as` gets."""

    description = "a scope"

    def __init__(self, wrap: Callable[[ir.Body], ir.Body], value: Any = None) -> None:
        self.wrap = wrap
        self.value = value


class BlockParts:
    """A block whose header is still being read."""

    description = "a block"

    def __init__(self, name: str | None) -> None:
        self.name = name or ""
        self.is_unnamed = name is None
        self.suite: list[Any] | None = None
        self.axes: list[ir.BlockAxis] = []
        self.alloc_buffers: list[ir.Buffer] = []
        self.match_buffers: list[ir.MatchBuffer] = []
        self.declared: dict[str, Any] = {}


class Loops:
    """The header of a `for`: loops with empty bodies, outermost first."""

    description = "the header of a loop"

    def __init__(self, nest: tuple[ir.For, ...], is_grid: bool = False) -> None:
        self.nest = nest
        self.is_grid = is_grid


class Immutable:
    """The annotation `T.let[ty]`."""

    description = "the annotation T.let"

    def __init__(self, ty: ir.Type | None) -> None:
        self.ty = ty


def as_counter_type(dtype: Any) -> ir.PrimType:
    """The type of the variable of a loop or a block axis."""
    ty = as_prim_type(dtype)
    if not ty.is_integer or not ty.is_scalar:
        raise Mistake(f"a loop counts with an integer, not with dtype {ty.dtype}")
    return ty


def loop(
    kind: str, start: Any, stop: Any, step: Any = None, annotations: Any = None, dtype: Any = None, thread: Any = None
) -> ir.For:
    """A loop without a body. Its variable has the type of the wider bound."""
    domain = range_to(start) if stop is None else range_between(start, stop)
    ty = as_counter_type(dtype or domain.min.ty)
    step = None if step is None or is_constant(as_index(step), 1) else cast(as_index(step), ty)
    return ir.For(
        ir.Var("", ty),
        cast(domain.min, ty),
        cast(domain.extent, ty),
        (),
        kind,
        thread,
        as_attributes(annotations),
        step,
    )


def _range(
    reader: Evaluator, start: Any, stop: Any = None, step: Any = None, *, annotations: Any = None, dtype: Any = None
) -> Loops:
    return Loops(
        (loop("serial", start, stop, step, annotations and read_attributes(reader, annotations, True), dtype),)
    )


RANGE = Builtin("range", _range)
