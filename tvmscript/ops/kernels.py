"""A small language in which operators say what they compute. It builds the PrimFuncs of legalisation.

A lowering gets an `Array` for each tensor operand and returns an `Array`, or a tuple of them. An array is a
function from indices to a value; only reductions and `stored` arrays are given memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

from tvmscript import nodes as ir
from tvmscript.nodes.arithmetic import as_scalar, cast, constant, if_then_else, is_constant, value_range
from tvmscript.ops.intrinsics import call_intrinsic
from tvmscript.ops.shapes import ZERO
from tvmscript.ops.values import as_size

Element = Callable[..., Any]
_AXIS_KINDS = {"S": "spatial", "R": "reduce", "O": "opaque"}


class Array:
    """`element(*indices)` at each point of `shape`."""

    def __init__(self, shape: Sequence[Any], element: Element) -> None:
        self.shape = tuple([as_size(size) for size in shape])
        self.element = element

    def __getitem__(self, index: Any) -> ir.Expr:
        indices = index if isinstance(index, tuple | list) else (index,)
        return as_scalar(self.element(*[as_size(item) for item in indices]))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def ty(self) -> ir.PrimType:
        return self[[ir.Var("i", ir.INT64) for _ in self.shape]].ty  # type: ignore[no-any-return]

    def broadcast(self, indices: Sequence[ir.Expr]) -> ir.Expr:
        """The element that NumPy's broadcasting puts at `indices` of a larger array."""
        own = indices[len(indices) - self.ndim :]
        return self[[ZERO if is_constant(size, 1) else index for size, index in zip(self.shape, own)]]


class Stored(Array):
    """An array in memory. `fill` gives the statements that write it into a buffer; an input has none."""

    def __init__(
        self, shape: Sequence[Any], ty: ir.PrimType, name: str, fill: Callable[[ir.Buffer], ir.Body] | None
    ) -> None:
        super().__init__(shape, lambda *indices: ir.BufferLoad(self.buffer, indices))
        self.buffer = _StageBuffer(name, self.shape, ty, stage=self)
        self.fill = fill


@ir.node
class _StageBuffer(ir.Buffer):
    stage: Any = ir.ignored(default=None)


def loop_nest(
    name: str, kinds: str, extents: Sequence[ir.Expr], body: Callable[..., tuple[ir.Body | None, ir.Body]]
) -> ir.Body:
    """A block with an axis for each letter of `kinds`, in its loops. `body(*axes)` gives its init and body.

    S is a spatial axis, R a reduction, and O an axis whose steps must come in order.
    """
    loops = [ir.Var(f"i{number}", ir.INT64) for number in range(len(extents))]
    axes = [
        ir.BlockAxis(ir.Var(f"v{number}", ir.INT64), _AXIS_KINDS[kind], ir.Range(ZERO, extent), loop)
        for number, (kind, extent, loop) in enumerate(zip(kinds, extents, loops))
    ]
    init, statements = body(*[axis.var for axis in axes])
    nest: ir.Stmt = ir.Block(name, tuple(axes), init=init, body=statements)
    for loop, extent in zip(reversed(loops), reversed(extents)):
        nest = ir.For(loop, ZERO, extent, (nest,))
    return (nest,)


def _copying(array: Array, name: str, buffer: ir.Buffer) -> ir.Body:
    def store(*indices: ir.Expr) -> tuple[None, ir.Body]:
        return None, (ir.BufferStore(buffer, indices, cast(array[indices], buffer.element)),)

    return loop_nest(name, "S" * array.ndim, array.shape, store)


def stored(array: Array, name: str = "compute", ty: ir.PrimType | None = None) -> Stored:
    """`array` computed once into memory, for when its elements are costly and used more than once."""
    return Stored(array.shape, ty or array.ty, name, partial(_copying, array, name))


def in_memory(array: Array) -> Stored:
    """`array` where accesses are checked against its own shape, as those at positions from a tensor must be."""
    return array if isinstance(array, Stored) else stored(array)


def updated(
    start: Array,
    kinds: str,
    extents: Sequence[ir.Expr],
    update: Callable[..., tuple[Sequence[Any], ir.Expr]],
    name: str,
) -> Stored:
    """A copy of `start` in which, at each point of `extents`, `update(copy, *indices)` gives a place and its value."""

    def fill(buffer: ir.Buffer) -> ir.Body:
        def store(*indices: ir.Expr) -> tuple[None, ir.Body]:
            place, value = update(result, *indices)
            return None, (ir.BufferStore(buffer, tuple([as_size(index) for index in place]), value),)

        return _copying(start, name, buffer) + loop_nest(f"{name}_update", kinds, extents, store)

    result = Stored(start.shape, start.ty, name, fill)
    return result


def extremes(ty: ir.PrimType) -> tuple[float, float]:
    """The least and the greatest value. In a dtype's name, "fn" says that it has no infinities."""
    if ty.dtype == "float8_e8m0fnu":
        return 2.0**-127, 2.0**127
    return (-inf, inf) if ty.kind == "float" and "fn" not in ty.dtype else value_range(ty)


def identity_of(combine: type[ir.Binary], ty: ir.PrimType) -> ir.Expr:
    if combine in (ir.Max, ir.Min):
        low, high = extremes(ty)
        return constant(low if combine is ir.Max else high, ty)
    return constant(int(combine in (ir.Mul, ir.And)), ty)


def reduced(combine: type[ir.Binary], shape: Sequence[Any], extents: Sequence[Any], term: Element, name: str) -> Stored:
    """At each point of `shape`, `term(indices, reduction_indices)` combined over `extents`."""
    rank = len(shape)
    terms = Array([*shape, *extents], lambda *indices: term(indices[:rank], indices[rank:]))

    def fill(buffer: ir.Buffer) -> ir.Body:
        def update(*axes: ir.Expr) -> tuple[ir.Body | None, ir.Body]:
            at = axes[:rank]
            if not extents:
                return None, (ir.BufferStore(buffer, at, terms[axes]),)
            start = ir.BufferStore(buffer, at, identity_of(combine, buffer.element))
            return (start,), (ir.BufferStore(buffer, at, combine(ir.BufferLoad(buffer, at), terms[axes])),)

        return loop_nest(name, "S" * rank + "R" * len(extents), terms.shape, update)

    return Stored(shape, terms.ty, name, fill)


def reduced_over(combine: type[ir.Binary], array: Array, axes: Sequence[int], name: str) -> Array:
    """`array` combined along `axes`, which stay in the result with extent 1."""
    axes = sorted({axis % array.ndim for axis in axes})
    kept = [axis for axis in range(array.ndim) if axis not in axes]

    def term(outer: Sequence[ir.Expr], inner: Sequence[ir.Expr]) -> ir.Expr:
        placed = dict(zip([*kept, *axes], [*outer, *inner]))
        return array[[placed[axis] for axis in range(array.ndim)]]

    result = reduced(combine, [array.shape[a] for a in kept], [array.shape[a] for a in axes], term, name)
    shape = [1 if axis in axes else size for axis, size in enumerate(array.shape)]
    return Array(shape, lambda *indices: result[[indices[axis] for axis in kept]])


def scanned(combine: type[ir.Binary], array: Array, axis: int, lags: bool, ty: ir.PrimType) -> Stored:
    """The running totals of `array` along `axis`, as `ty`. If it `lags`, each leaves out its own element."""
    # One set of totals serves all the outer axes, so that memory is read and written in order.
    totals = Stored(array.shape[axis + 1 :], array.ty, "totals", lambda buffer: ())

    def fill(buffer: ir.Buffer) -> ir.Body:
        def step(*at: ir.Expr) -> tuple[None, ir.Body]:
            inner = at[axis + 1 :]
            before = if_then_else(at[axis] > 0, totals[inner], identity_of(combine, array.ty))
            advance = ir.BufferStore(totals.buffer, inner, combine(before, array[at]))
            write = ir.BufferStore(buffer, at, cast(before if lags else totals[inner], ty))
            return None, (write, advance) if lags else (advance, write)

        return loop_nest("scan", "O" * (axis + 1) + "S" * totals.ndim, array.shape, step)

    return Stored(array.shape, ty, "scan", fill)


def pointwise(shape: Sequence[Any], function: Element, *arrays: Array | ir.Expr) -> Array:
    """`function` of the elements of `arrays`, broadcast to `shape`. A scalar stands for itself everywhere."""
    return Array(
        shape,
        lambda *indices: function(*[item.broadcast(indices) if isinstance(item, Array) else item for item in arrays]),
    )


def math(name: str, *args: Any) -> ir.Expr:
    return call_intrinsic(name, args)


def like(number: float, other: ir.Expr) -> ir.Expr:
    """`number` in the dtype of `other`."""
    return constant(number, other.ty)


def _without_copy(array: Array) -> Array:
    """`array` computed straight into its own memory, if it only gives a stage more axes of extent 1."""
    at: list[Any] = [ir.Var("i", ir.INT64) for _ in array.shape]
    load: Any = array[at]
    stage = load.buffer.stage if isinstance(load, ir.BufferLoad) else None  # type: ignore[attr-defined]
    if not stage or not stage.fill or isinstance(array, Stored):
        return array
    kept = [axis for axis in range(array.ndim) if at[axis] in load.indices or not is_constant(array.shape[axis], 1)]
    if load.indices != tuple([at[a] for a in kept]) or not ir.same(stage.shape, tuple([array.shape[a] for a in kept])):
        return array

    def moved(buffer: ir.Buffer, item: Any) -> Any:
        if not isinstance(item, ir.BufferLoad | ir.BufferStore) or item.buffer is not stage.buffer:
            return None
        places = dict(zip(kept, item.indices))
        return item.replace(buffer=buffer, indices=tuple([places.get(axis, ZERO) for axis in range(array.ndim)]))

    name = stage.buffer.name
    return Stored(array.shape, load.ty, name, lambda to: ir.rewrite(stage.fill(stage.buffer), partial(moved, to)))


def build_kernel(
    inputs: Sequence[ir.Var | Stored], results: Sequence[Array], types: Sequence[ir.PrimType]
) -> ir.PrimFunc:
    """A PrimFunc that takes `inputs`, then a buffer for each of `results`."""
    from tvmscript.symbolic.regions import accessed_regions

    outputs: list[Stored] = []
    for result, ty in zip(results, types):
        result = _without_copy(result) if len(results) == 1 and result.ty is ty else result
        is_fresh = isinstance(result, Stored) and result.fill and result.ty is ty and result not in outputs
        outputs.append(result if is_fresh else stored(result, "out", ty))  # type: ignore[arg-type]
    stages: dict[Stored, ir.Body] = {}

    def schedule(stage: Stored) -> None:
        if stage.fill and stage not in stages:
            body = stage.fill(stage.buffer)
            for item in ir.walk(body):
                if isinstance(item, _StageBuffer) and item.stage is not stage:
                    schedule(item.stage)
            stages[stage] = body

    def finish(item: Any) -> Any:
        if isinstance(item, _StageBuffer):
            return ir.Buffer(item.name, item.shape, item.element)
        if isinstance(item, ir.Block) and item.name != "root":
            reads, writes = accessed_regions(item)
            return item.replace(reads=reads, writes=writes)
        return None

    for output in outputs:
        schedule(output)
    temporaries = tuple([stage.buffer for stage in stages if stage not in outputs])
    body = tuple([statement for statements in stages.values() for statement in statements])
    params = tuple([item.buffer if isinstance(item, Stored) else item for item in (*inputs, *outputs)])
    function = ir.PrimFunc(
        params, (ir.Block("root", alloc_buffers=temporaries, body=body),), attrs={"tirx.noalias": True}
    )
    return ir.rewrite(function, finish)
