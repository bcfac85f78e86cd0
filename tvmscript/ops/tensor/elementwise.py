"""Operators that work on each element alone, after broadcasting."""

from contextlib import suppress
from functools import partial
from math import inf
from typing import Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import as_scalar, cast, constant, if_then_else, integer_range, negate, promote
from tvmscript.ops.checks import require_dtype, require_float, require_shape
from tvmscript.ops.kernels import Array, Element, like, math, pointwise
from tvmscript.ops.operator import Operator, Spelling, TypeRule, operator
from tvmscript.ops.parameters import DType, Scalar, Tensor, TensorOrScalar
from tvmscript.ops.relations import dims_of
from tvmscript.ops.shapes import ONE, agreed_vdevice, broadcast_type, common_dtype, common_rank, common_vdevice
from tvmscript.symbolic import provably_equal


def _any(x: Tensor) -> ir.Type:
    return x


def _float(x: Tensor) -> ir.Type:
    require_float(x, "x")
    return x


def _test(x: Tensor) -> ir.Type:
    return x.replace(dtype="bool")


def _as_tensor(x: ir.TensorType | ir.PrimType) -> ir.TensorType:
    if isinstance(x, ir.PrimType):
        return ir.TensorType((ONE,), x.dtype)
    return x.replace(shape=dims) if isinstance(x.shape, ir.Expr) and (dims := dims_of(x)) is not None else x


def _broadcast(x1: TensorOrScalar, x2: TensorOrScalar, dtype: str | None = None) -> ir.Type:
    a, b = _as_tensor(x1), _as_tensor(x2)
    # TVM lets a bool stand beside any dtype, and gives the result that of the first operand.
    dtype = dtype or (b.dtype and a.dtype if "bool" in (a.dtype, b.dtype) else common_dtype(a, b))
    if isinstance(x1, ir.PrimType) and isinstance(x2, ir.PrimType):
        return ir.prim_type(dtype)
    return broadcast_type((a, b), dtype, common_vdevice(a, b))


def _arithmetic(x1: TensorOrScalar, x2: TensorOrScalar) -> ir.Type:
    return _broadcast(x1, x2)


def _comparison(x1: TensorOrScalar, x2: TensorOrScalar) -> ir.Type:
    return _broadcast(x1, x2, "bool")


def _beside(value: Any, other: Any) -> Any:
    """A Python number takes the dtype of the other operand, unless that would change it."""
    if value.__class__ is not int and value.__class__ is not float:
        return value
    dtype = getattr(getattr(other, "ty", None), "dtype", None)
    ty = ir.prim_type(dtype) if dtype else ir.VOID
    if ty.kind == "float" or (ty.is_integer and isinstance(value, int)):
        with suppress(Mistake):
            return constant(value, ty)
    return as_scalar(value, ir.INT64)


def _typed_numbers(*operands: Any, **named: Any) -> dict[str, Any]:
    if len(operands) == 2 and isinstance(operands[0], ir.Expr) and isinstance(operands[1], ir.Expr):
        return {"*": operands, **named}
    tensor = next((value for value in (*operands, *named.values()) if isinstance(value, ir.Expr)), None)
    return {name: _beside(value, tensor) for name, value in named.items()} | {
        "*": [_beside(x, tensor) for x in operands]
    }


def _spell_comparison(call: ir.Call) -> Spelling:
    """An int64 prints as a Python number, unless that would be read with the other operand's dtype."""
    spelling = _binary[str(call.op)].plain_spelling(call)
    operands = [
        Spelling("prim_value", (own.value,), {})
        if isinstance(own, ir.IntImm) and own.ty is ir.INT64 and _beside(own.value, other).ty is not ir.INT64
        else own
        for own, other in zip(call.args, reversed(call.args))
    ]
    return spelling._replace(args=operands)


def _is_float(x: ir.Expr) -> bool:
    return bool(x.ty.kind == "float")


def _truth(x: ir.Expr) -> ir.Expr:
    return x if x.ty is ir.BOOL else ir.NE(x, like(0, x))


def _negative(x: ir.Expr) -> ir.Expr:
    return negate(x) if _is_float(x) else ir.Sub(like(0, x), x)


def _abs(x: ir.Expr) -> ir.Expr:
    return math("fabs", x) if _is_float(x) else ir.Max(x, _negative(x)) if x.ty.kind == "int" else x


def _sign(x: ir.Expr) -> ir.Expr:
    zero = like(0, x)
    rest = ir.Select(ir.LT(x, zero), like(-1, x), x) if x.ty.kind in ("int", "float") else x
    return ir.Select(ir.GT(x, zero), like(1, x), rest)


def _rounded(name: str, x: ir.Expr) -> ir.Expr:
    return math(name, x) if _is_float(x) else x


def _magnitude_is(compare: type[ir.Binary], for_integers: bool, x: ir.Expr) -> ir.Expr:
    return compare(math("fabs", x), like(inf, x)) if _is_float(x) else constant(for_integers, ir.BOOL)


def _log_add_exp(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    a, b = [x if _is_float(x) else cast(x, ir.prim_type("float64")) for x in (a, b)]
    # Equal infinities have no difference.
    gap = ir.Select(ir.EQ(a, b), like(0, a), math("fabs", a - b))
    return ir.Max(a, b) + math("log1p", math("exp", negate(gap)))


def _remainder(exact: type[ir.Binary], rounding: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """The C library's remainder is slow. For float32, float64 holds every step exactly unless the quotient is huge."""
    if a.ty is not ir.FLOAT32:
        return exact(a, b)
    x, y = [cast(value, ir.prim_type("float64")) for value in (a, b)]
    quotient = ir.Div(x, y)
    rest = math("copysign", cast(x - math(rounding, quotient) * y, a.ty), a if exact is ir.Mod else b)
    is_safe = ir.And(math("fabs", quotient) < like(2**29, x), math("fabs", y) < like(inf, y))
    return if_then_else(is_safe, rest, exact(a, b))


def _on_bits(combine: type[ir.Binary], *operands: ir.Expr) -> ir.Expr:
    if _is_float(operands[0]):
        raise Mistake(f"bit operations are not defined for dtype {operands[0].ty.dtype}")
    return combine(*operands)


def _or_on_bools(combine: type[ir.Binary], on_bools: type[ir.Binary], a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return (on_bools if a.ty is ir.BOOL else combine)(a, b)


_FUNCTIONS = {
    **{"exp": "e to the power of x", "log": "The natural logarithm", "erf": "The error function"},
    **{"sqrt": "The square root", "rsqrt": "1 / sqrt(x)", "sigmoid": "1 / (1 + exp(-x))"},
    **{"sin": "The sine", "cos": "The cosine", "tan": "The tangent"},
    **{"asin": "The inverse of sin", "acos": "The inverse of cos", "atan": "The inverse of tan"},
    **{"sinh": "The hyperbolic sine", "cosh": "The hyperbolic cosine", "tanh": "The hyperbolic tangent"},
    **{"asinh": "The inverse of sinh", "acosh": "The inverse of cosh", "atanh": "The inverse of tanh"},
}
_UNARY: dict[str, tuple[TypeRule, str, Element]] = {
    **{name: (_float, f"{doc}.", partial(math, name)) for name, doc in _FUNCTIONS.items()},
    "abs": (_any, "The absolute value.", _abs),
    "negative": (_any, "-x.", _negative),
    "sign": (_any, "-1, 0 or 1; NaN stays NaN.", _sign),
    "square": (_any, "x * x.", lambda x: ir.Mul(x, x)),
    "ceil": (_any, "Round up.", partial(_rounded, "ceil")),
    "floor": (_any, "Round down.", partial(_rounded, "floor")),
    "trunc": (_any, "Round toward zero.", partial(_rounded, "trunc")),
    "round": (_any, "Round to the nearest integer, and halves to the even one.", partial(_rounded, "nearbyint")),
    "bitwise_not": (_any, "Flip each bit.", lambda x: _on_bits(ir.Not if x.ty is ir.BOOL else ir.BitwiseNot, x)),  # type: ignore[arg-type]
    "logical_not": (_any, "Whether x is zero.", lambda x: ir.Not(_truth(x))),
    "isnan": (_test, "Whether x is NaN.", lambda x: math("isnan", x) if _is_float(x) else constant(0, ir.BOOL)),
    "isinf": (_test, "Whether x is infinite.", partial(_magnitude_is, ir.EQ, False)),
    "isfinite": (_test, "Whether x is neither infinite nor NaN.", partial(_magnitude_is, ir.LT, True)),
}
_BINARY: dict[str, tuple[TypeRule, str, Element]] = {
    "add": (_arithmetic, "The sum.", partial(_or_on_bools, ir.Add, ir.Or)),
    "subtract": (_arithmetic, "The difference.", ir.Sub),
    "multiply": (_arithmetic, "The product.", partial(_or_on_bools, ir.Mul, ir.And)),
    "divide": (_arithmetic, "The quotient; that of integers is rounded toward zero.", ir.Div),
    "floor_divide": (_arithmetic, "The quotient, rounded down.", ir.FloorDiv),
    "mod": (_arithmetic, "The remainder with the sign of x1, like NumPy's fmod.", partial(_remainder, ir.Mod, "trunc")),
    "floor_mod": (
        _arithmetic,
        "The remainder with the sign of x2, like NumPy's mod.",
        partial(_remainder, ir.FloorMod, "floor"),
    ),
    "power": (_arithmetic, "x1 to the power of x2.", partial(math, "pow")),
    "atan2": (_arithmetic, "The angle of the point (x2, x1).", partial(math, "atan2")),
    "log_add_exp": (_arithmetic, "log(exp(x1) + exp(x2)), without overflow.", _log_add_exp),
    "maximum": (_arithmetic, "The larger one, or NaN if either is NaN.", ir.Max),
    "minimum": (_arithmetic, "The smaller one, or NaN if either is NaN.", ir.Min),
    "logical_and": (_arithmetic, "Whether both are nonzero.", lambda a, b: ir.And(_truth(a), _truth(b))),
    "logical_or": (_arithmetic, "Whether either is nonzero.", lambda a, b: ir.Or(_truth(a), _truth(b))),
    "logical_xor": (_arithmetic, "Whether exactly one is nonzero.", lambda a, b: ir.NE(_truth(a), _truth(b))),
    "bitwise_and": (_arithmetic, "x1 & x2.", partial(_on_bits, ir.BitwiseAnd)),
    "bitwise_or": (_arithmetic, "The bits that are set in either.", partial(_on_bits, ir.BitwiseOr)),
    "bitwise_xor": (_arithmetic, "x1 ^ x2.", partial(_on_bits, ir.BitwiseXor)),
    "left_shift": (_arithmetic, "x1 << x2.", partial(_on_bits, ir.LShift)),
    "right_shift": (_arithmetic, "x1 >> x2, keeping the sign.", partial(_on_bits, ir.RShift)),
    "equal": (_comparison, "x1 == x2.", ir.EQ),
    "not_equal": (_comparison, "x1 != x2.", ir.NE),
    "less": (_comparison, "x1 < x2.", ir.LT),
    "less_equal": (_comparison, "x1 <= x2.", ir.LE),
    "greater": (_comparison, "x1 > x2.", ir.GT),
    "greater_equal": (_comparison, "x1 >= x2.", ir.GE),
}


def _unary_lowering(element: Element, out: Any, x: Array) -> Array:
    return pointwise(out.shape, element, x)


def _binary_lowering(element: Element, out: Any, x1: Array | ir.Expr, x2: Array | ir.Expr) -> Array:
    return pointwise(out.shape, lambda a, b: element(*promote(a, b)), x1, x2)


for _name, (_rule, _doc, _element) in _UNARY.items():
    Operator(_name, _rule, _doc).lowering(partial(_unary_lowering, _element))
_binary: dict[str, Operator] = {}
for _name, (_rule, _doc, _element) in _BINARY.items():
    _spell = _spell_comparison if _rule is _comparison else None
    _binary[_name] = Operator(_name, _rule, _doc, adapt=_typed_numbers, spell=_spell)
    _binary[_name].lowering(partial(_binary_lowering, _element))
add = _binary["add"]


@_binary["power"].lowering
def _power(out: Any, x1: Array | ir.Expr, x2: Array | ir.Expr) -> Any:
    """Floats cannot hold every power of integers exactly."""
    return _binary_lowering(partial(math, "pow"), out, x1, x2) if x1.ty.kind == "float" else NotImplemented


_binary["power"].in_library(lambda np, x1, x2: np.power(x1, x2))


@operator("astype")
def astype(x: Tensor, dtype: DType) -> ir.Type:
    """Convert to another dtype; floats become integers by rounding toward zero."""
    return x.replace(dtype=dtype)


@operator("wrap_param")
def wrap_param(data: Tensor, dtype: DType = "float32") -> ir.Type:
    """Convert a model's parameter to another dtype."""
    return data.replace(dtype=dtype)


@astype.lowering
@wrap_param.lowering
def _converted(out: Any, x: Array, dtype: str) -> Array:
    return pointwise(out.shape, _truth if dtype == "bool" else lambda value: cast(value, ir.prim_type(dtype)), x)


@operator("clip")
def clip(x: Tensor, min: Scalar, max: Scalar) -> ir.Type:
    """Limit each element to the range from `min` to `max`."""
    return x


def _limit(bound: ir.Expr, ty: ir.PrimType) -> ir.Expr:
    """`bound` in the type `ty`, or the nearest value of that type."""
    if not isinstance(bound, ir.IntImm | ir.FloatImm):
        return cast(bound, ty)
    if ty.kind == "float":
        return ir.FloatImm(float(bound.value), ty)
    low, high = integer_range(ty)
    return constant(min(max(bound.value, low), high), ty)


@clip.lowering
def _clip(out: Any, x: Array, low: ir.Expr, high: ir.Expr) -> Array:
    return pointwise(out.shape, lambda value: ir.Min(ir.Max(value, _limit(low, x.ty)), _limit(high, x.ty)), x)


@operator("ewise_fma")
def ewise_fma(x1: Tensor, x2: Tensor, x3: Tensor) -> ir.Type:
    """x1 * x2 + x3, for tensors of one shape."""
    rank = common_rank(x1, x2, x3)
    if x1.dims is not None:
        require_shape(x2, "x2", x1.dims)
        require_shape(x3, "x3", x1.dims)
    is_known = x1.shape is x2.shape is x3.shape or all(
        x.dims is not None and all(map(provably_equal, x.dims, x1.dims or ())) for x in (x1, x2, x3)
    )
    return ir.TensorType(x1.shape if is_known else None, common_dtype(x1, x2, x3), rank, agreed_vdevice(x1, x2, x3))


ewise_fma.lowering(lambda out, *arrays: pointwise(out.shape, lambda a, b, c: a * b + c, *arrays))


@operator("where")
def where(condition: Tensor, x1: Tensor, x2: Tensor) -> ir.Type:
    """x1 where `condition` holds, and x2 elsewhere."""
    require_dtype(condition, "condition", "bool")
    return broadcast_type((x1, x2, condition), common_dtype(x1, x2), agreed_vdevice(condition, x1, x2))


where.lowering(lambda out, *arrays: pointwise(out.shape, ir.Select, *arrays))
