"""What operators over one, two or three spatial axes share: attributes given per axis, and sliding windows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.ops.checks import require_positive
from tvmscript.ops.operator import Operator

SPATIAL_AXES = {1: "W", 2: "HW", 3: "DHW"}
_PER_AXIS = frozenset({"strides", "dilation", "pool_size", "output_padding", "output_size", "pooled_size"})


class SpatialOperator(Operator):
    """An operator over `rank` spatial axes.

    One number serves for every axis, one padding for both ends, and the result's layout defaults to the data's.
    """

    def __init__(self, name: str, rank: int, rule: Callable[..., ir.Type], doc: str = "", **options: Any) -> None:
        super().__init__(name, rule, doc, **options)
        self.rank = rank

    def typed(self, args: tuple[ir.Expr, ...], attrs: dict[str, Any] | None = None, *rest: Any, **more: Any) -> ir.Call:
        given = attrs or {}
        completed = dict(given)
        for name, value in given.items():
            if name in ("padding", "roi"):
                completed[name] = self._repeated(name, value, (1, self.rank, 2 * self.rank))
            elif name in _PER_AXIS and value is not None:
                completed[name] = self._repeated(name, value, (1, self.rank))
            elif name == "out_layout" and not value:
                completed[name] = given.get("layout", given.get("data_layout"))
        if isinstance(size := args[-1], ir.ShapeExpr) and len(size.values) == 1:
            args = (*args[:-1], ir.ShapeExpr(size.values * self.rank))
        return super().typed(args, completed, *rest, **more)

    def _repeated(self, name: str, numbers: tuple[Any, ...], counts: tuple[int, ...]) -> tuple[Any, ...]:
        if len(numbers) not in counts:
            allowed = " or ".join(map(str, sorted(set(counts))))
            raise Mistake(f"`{name}` of R.{self.name} has {len(numbers)} numbers, but takes {allowed}")
        return numbers * (counts[-1] // len(numbers))


class Slide(NamedTuple):
    """How a window moves along one axis. Sizes are Python integers or expressions alike."""

    window: Any
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> Any:
        """From the window's first element to its last, inclusive."""
        return self.dilation * (self.window - 1) + 1

    def positions(self, size: Any, slack: int = 0) -> Any:
        """How many windows fit an axis of `size` with its padding and `slack` more."""
        return (size + (self.before + self.after) - self.dilation * (self.window - 1) - 1 + slack) // self.stride + 1

    def covered(self, positions: Any) -> Any:
        """The extent that so many windows reach over."""
        return (positions - 1) * self.stride + self.span


def slides(
    window: Sequence[Any], strides: Sequence[int], dilation: Sequence[int], padding: Sequence[int]
) -> list[Slide]:
    """`padding` lists the start of every axis, then the end of every axis."""
    require_positive("strides", *strides)
    return [Slide(*parts) for parts in zip(window, strides, dilation, padding, padding[len(window) :])]


def taps(along: Sequence[Slide], positions: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    """For each offset in the window, the NumPy index of what it meets in the padded last axes as the window slides."""
    for offsets in product(*[range(slide.window) for slide in along]):
        starts = [offset * slide.dilation for offset, slide in zip(offsets, along)]
        yield (..., *[slice(at, at + n * s.stride, s.stride) for at, n, s in zip(starts, positions, along)])
