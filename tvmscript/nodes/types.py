"""Types of TensorIR and Relax values, and the devices that they mention."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from tvmscript.errors import Mistake
from tvmscript.nodes.schema import Node, derived, ignored, node

if TYPE_CHECKING:
    from tvmscript.nodes.expressions import Expr

_DTYPE = re.compile(
    r"(?:(int|uint|float|bfloat)([1-9]\d{0,2})(_e\dm\d[a-z0-9]*?)?|(bool))(?:x(vscalex)?([1-9]\d{0,4}))?"
)
NARROW_FLOATS = (
    *("float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"),
    *("float8_e5m2fnuz", "float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
)
FLOATS = ("float16", "float32", "float64", "bfloat16", *NARROW_FLOATS)
LARGEST_FLOATS = {
    **{"float16": 65504.0, "float32": 3.4028234663852886e38, "float64": 1.7976931348623157e308},
    **{"bfloat16": 3.3895313892515355e38, "float8_e3m4": 15.5, "float8_e4m3": 240.0, "float8_e4m3b11fnuz": 30.0},
    **{"float8_e4m3fn": 448.0, "float8_e4m3fnuz": 240.0, "float8_e5m2": 57344.0, "float8_e5m2fnuz": 57344.0},
    **{"float6_e2m3fn": 7.5, "float6_e3m2fn": 28.0, "float4_e2m1fn": 6.0},
}
"""The largest finite value of each float that has a sign."""


@cache
def _dissect(dtype: str) -> tuple[str, int, int, bool, str]:
    """Kind, bits, lanes, whether scalable, and the dtype of one lane."""
    if dtype in ("void", "handle"):
        return dtype, 64 * (dtype == "handle"), 1, False, dtype
    if dtype == "float8":
        # TVM accepts it, as the width of a view, though it names no encoding.
        return "float", 8, 1, False, dtype
    if match := _DTYPE.fullmatch(dtype):
        family, bits, encoding, boolean, scalable, lanes = match.groups()
        element = boolean or f"{family}{bits}{encoding or ''}"
        kind = "float" if element in FLOATS else boolean or family
        if element in FLOATS or boolean or (family.endswith("int") and not encoding and int(bits) <= 128):
            return kind, int(bits or 8), int(lanes or 1), bool(scalable), element
    raise Mistake(f"unknown dtype {dtype!r}", 'dtypes are written like "float32", "int8", "bool" or "float16x4"')


class Type(Node):
    __slots__ = ()


_prim_types: dict[str, PrimType] = {}


@node
class PrimType(Type):
    """A scalar or vector type. There is one object for each dtype, so `is` compares them."""

    dtype: str
    kind: str = derived(lambda self: _dissect(self.dtype)[0], init=False)
    bits: int = derived(lambda self: _dissect(self.dtype)[1], init=False)
    lanes: int = derived(lambda self: _dissect(self.dtype)[2], init=False)
    scalable: bool = derived(lambda self: _dissect(self.dtype)[3], init=False)
    is_integer: bool = derived(lambda self: self.kind in ("int", "uint"), init=False)
    is_scalar: bool = derived(lambda self: self.lanes == 1 and not self.scalable, init=False)

    def __new__(cls, dtype: str) -> PrimType:
        return _prim_types.get(dtype) or _prim_types.setdefault(dtype, cls._build(cls, dtype))

    @property
    def element(self) -> PrimType:
        return self if self.is_scalar else prim_type(_dissect(self.dtype)[4])

    def with_lanes(self, lanes: int, scalable: bool = False) -> PrimType:
        if lanes == 1 and not scalable:
            return self.element
        return prim_type(f"{self.element.dtype}x{'vscalex' * scalable}{lanes}")

    def with_lanes_of(self, other: PrimType) -> PrimType:
        return self if self.is_scalar and other.is_scalar else self.with_lanes(other.lanes, other.scalable)


@cache
def prim_type(dtype: str) -> PrimType:
    return PrimType(dtype)


VOID, BOOL, INT32, INT64, FLOAT32 = map(prim_type, ("void", "bool", "int32", "int64", "float32"))


@node
class PointerType(Type):
    """Up to TVM 0.25, `T.handle("void")` stayed spelled out, though it is the same as `T.handle`."""

    element: Type = VOID
    scope: str = "global"
    is_spelled_out: bool = ignored(default=False)


@node
class TensorMapType(Type):
    """What a pointer to a CUDA tensor map points at."""


@node
class StringType(Type):
    pass


@node
class AnyType(Type):
    pass


@node
class TupleType(Type):
    fields: tuple[Type, ...] = ()


@node
class ShapeType(Type):
    """A shape value. `rank` matters only where `values` is unknown; -1 is an unknown rank. Read `ndim`."""

    values: tuple[Expr, ...] | None = None
    rank: int = ignored(default=-1)
    ndim: int = derived(lambda self: self.rank if self.values is None else len(self.values), compared=True, init=False)


@node
class Target(Node):
    config: dict[str, Any]


@node
class VDevice(Node):
    """A virtual device. `label` is how types name it: the target's kind, and its index among those of that kind."""

    target: Target | None
    id: int = 0
    scope: str = "global"
    label: str = ""


@node
class TensorType(Type):
    """A tensor. `shape` is its extents, a variable that holds them, or unknown; then `rank` may give their number."""

    shape: tuple[Expr, ...] | Expr | None = None
    dtype: str | None = None
    rank: int = ignored(default=-1)
    vdevice: VDevice | None = None
    ndim: int = derived(
        lambda self: len(self.shape) if type(self.shape) is tuple else self.rank, compared=True, init=False
    )

    @property
    def dims(self) -> tuple[Expr, ...] | None:
        """The extents, if each is known."""
        return self.shape if isinstance(self.shape, tuple) else None


@node
class FuncType(Type):
    """A function. Without `params` it takes anything."""

    params: tuple[Type, ...] | None = None
    ret: Type = AnyType()
    pure: bool = False


@node
class DeviceMesh(Node):
    """Devices in a grid. `label` is how types name it, such as "mesh[0]"."""

    shape: tuple[int, ...]
    devices: tuple[int, ...]
    is_range: bool = False
    label: str = ""


@node
class DTensorType(Type):
    """A tensor spread over a mesh; `placement` is written like "S[0], R"."""

    tensor: TensorType
    mesh: DeviceMesh
    placement: str


HANDLE = PointerType()
ANY = AnyType()
STRING = StringType()
UNIT = TupleType()
