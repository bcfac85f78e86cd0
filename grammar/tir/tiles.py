"""The members of `T` that belong to TIRx: layouts, execution scopes and tile operations."""

from __future__ import annotations

from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.grammar.evaluator import Closure, Evaluator
from tvmscript.grammar.tir.expressions import T, as_lambda
from tvmscript.grammar.tir.headers import Enclosure
from tvmscript.grammar.tir.reader import STATEMENT, TirReader
from tvmscript.grammar.tir.statements import attr
from tvmscript.grammar.values import Builtin, Namespace
from tvmscript.nodes.arithmetic import as_scalar
from tvmscript.nodes.buffers import MEMORY_AXIS
from tvmscript.nodes.indexing import Slices, as_index, as_part
from tvmscript.nodes.layouts import row_major
from tvmscript.ops.values import as_attribute, as_attributes, as_int, as_prim_type, as_sequence, expected

SCOPE_IDS = (
    *("cluster_id", "cta_id", "cta_id_in_cluster", "cta_id_in_pair", "warpgroup_id"),
    *("warp_id", "warp_id_in_wg", "lane_id", "thread_id", "thread_id_in_wg"),
)
_TILE_SCOPES = {
    "tile": "tile",
    "thread": "tile",
    "warp": "warp",
    "wg": "wg",
    "warpgroup": "wg",
    "cta": "cta",
    "cluster": "cluster",
}


class LayoutSpec:
    """A sum of `T.S[...]`, `T.R[...]` and offsets such as `2 @ Axis.warpid`."""

    description = "part of a layout"

    def __init__(self, layout: ir.TileLayout) -> None:
        self.layout = layout

    def __add__(self, other: Any) -> LayoutSpec:
        a, b = self.layout, _spec(other).layout
        offsets = dict(a.offset)
        for axis, offset in b.offset:
            offsets[axis] = offsets[axis] + offset if axis in offsets else offset
        return LayoutSpec(ir.TileLayout(a.shard + b.shard, a.replica + b.replica, tuple(sorted(offsets.items()))))

    __radd__ = offset_by = __add__


class Axis:
    description = "an axis of a layout"

    def __init__(self, name: str) -> None:
        self.name = name

    def along(self, amount: Any) -> LayoutSpec:
        return LayoutSpec(ir.TileLayout(offset=((self.name, as_index(amount)),)))

    __rmatmul__ = along


AXES = Namespace("Axis", Axis)


def _spec(value: Any) -> LayoutSpec:
    return value if isinstance(value, LayoutSpec) else Axis(MEMORY_AXIS).along(value)


def _iters(index: Any) -> tuple[ir.LayoutIter, ...]:
    extents = tuple(map(as_index, as_sequence(index.start if isinstance(index, slice) else index)))
    if not isinstance(index, slice):
        return row_major(extents).shard
    strides = [
        _spec(stride).layout.offset[0] for stride in (index.stop if type(index.stop) in (tuple, list) else [index.stop])
    ]
    if len(strides) != len(extents):
        raise Mistake(f"there are {len(extents)} extents but {len(strides)} strides")
    return tuple([ir.LayoutIter(extent, stride, axis) for extent, (axis, stride) in zip(extents, strides)])


def _shard(reader: Evaluator, index: Any) -> LayoutSpec:
    return LayoutSpec(ir.TileLayout(shard=_iters(index)))


def _replica(reader: Evaluator, index: Any) -> LayoutSpec:
    return LayoutSpec(ir.TileLayout(replica=_iters(index)))


T.define("S", subscript=_shard)(_shard)
T.define("R", subscript=_replica)(_replica)


@T.define()
def TileLayout(reader: Evaluator, spec: Any) -> ir.Layout:
    """Where each element of a buffer lies."""
    reader.need_buffers()
    return _spec(spec).layout


@T.define()
def ComposeLayout(
    reader: Evaluator, per_element: int, swizzle_len: int, atom_len: int, tile_layout: Any, swizzle_inner: bool = True
) -> ir.Layout:
    """A swizzle applied after a tile layout."""
    if not isinstance(tile_layout, ir.TileLayout):
        raise expected("a T.TileLayout", tile_layout)
    return ir.ComposeLayout(
        as_int(per_element), as_int(swizzle_len), as_int(atom_len), tile_layout, bool(swizzle_inner)
    )


def _scope_ids(kind: str) -> None:
    @T.define(kind, **STATEMENT)
    def declare(reader: TirReader, extents: Any = None, preferred: Any = None, dtype: Any = "int32") -> Any:
        sizes, wished = (
            None if given is None else tuple(map(as_index, as_sequence(given))) for given in (extents, preferred)
        )
        ids = tuple([ir.Var("", as_prim_type(dtype)) for _ in sizes or [None]])
        reader.emit(ir.ScopeIds(ids, kind, sizes, wished, reader.span))
        return ids[0] if len(ids) == 1 else ids


for _kind in SCOPE_IDS:
    _scope_ids(_kind)

T.define("device_entry", **STATEMENT)(lambda reader: attr(reader, {"tirx.device_entry": True}))


@T.define(**STATEMENT)
def hint(reader: TirReader, message: str = "", **attrs: Any) -> Enclosure:
    """A note for later passes about the statements inside."""
    return attr(reader, {**({"message": message} if message else {}), **attrs}, "tirx_hint", 1)  # type: ignore[no-any-return]


def _tile_argument(reader: TirReader, value: Any) -> Any:
    if isinstance(value, ir.Buffer | Slices):
        return as_part(value)
    if isinstance(value, Closure):
        return as_lambda(reader, value, lambda _: ir.INT32)
    return as_scalar(value) if isinstance(value, float) else as_attribute(value, ir.INT32)


def _tile_operation(scope: str, op: str) -> Builtin:
    def call(reader: TirReader, *args: Any, **options: Any) -> None:
        operands = tuple([_tile_argument(reader, arg) for arg in args])
        reader.emit(ir.TileCall(scope, op, operands, as_attributes(options, ir.INT32), reader.span))

    return Builtin(f"T.{scope}.{op}", call, **STATEMENT)


for _name, _scope in _TILE_SCOPES.items():
    T.part(_name, find=lambda op, scope=_scope: T.members[op] if op in _TILE_SCOPES else _tile_operation(scope, op))
