"""Scaled dot-product attention. Operands are indexed by batch, position, head, then feature."""

import math
from typing import Annotated, Any

from tvmscript import nodes as ir
from tvmscript.errors import Mistake
from tvmscript.nodes.arithmetic import binary, cast, is_constant, select
from tvmscript.ops import kernels
from tvmscript.ops.arrays import all_of, static_count, wide, widened
from tvmscript.ops.checks import require_choice, require_float, require_multiple, require_rank, require_shape
from tvmscript.ops.kernels import Array, like, reduced, stored
from tvmscript.ops.nn.softmax import lower_softmax
from tvmscript.ops.operator import Spelling, operator
from tvmscript.ops.parameters import Attribute, OptionalInt, OptionalTensor, OptionalText, Tensor, as_float32
from tvmscript.ops.shapes import shaped

_MOST_KERNEL_SCORES = 1 << 22
"""A kernel holds all the scores in memory; the library holds a few at a time."""

_SCORES_AT_A_TIME = 1 << 17
_FEWEST_QUERIES_AT_A_TIME = 64


Scale = Annotated[
    ir.FloatImm | None, Attribute(lambda value: value if isinstance(value, ir.FloatImm) else as_float32(value))
]


def _attended_type(
    query: ir.TensorType, key: ir.TensorType, value: ir.TensorType, bias: ir.TensorType | None
) -> ir.Type:
    unknown = (None,) * 4
    batch, queries, heads, features = require_rank(query, "query", 4) or unknown
    _, keys, key_heads, _ = require_shape(key, "key", (batch, None, None, features)) or unknown
    _, _, value_heads, width = require_shape(value, "value", (batch, keys, None, None)) or unknown
    for name, count in (("key", key_heads), ("value", value_heads)):
        if heads is not None and count is not None:
            require_multiple(heads, "the number of query heads", count, f"that of {name} heads")
    if bias is not None:
        dims = require_rank(bias, "bias", 4) or unknown
        repeated = [None if is_constant(own, 1) else size for own, size in zip(dims, (batch, heads, queries))]
        require_shape(bias, "bias", (*repeated, keys))
    return shaped(query, None if query.dims is None or width is None else (*query.dims[:3], width), 4)


def _spell(call: ir.Call) -> Spelling:
    return attention.plain_spelling(call)._replace(name="nn.attention_bias" if len(call.args) == 4 else "nn.attention")


@operator("nn.attention", aliases=["nn.attention_bias"], spell=_spell)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: OptionalTensor = None,
    scale: Scale = None,
    causal_mask: OptionalText = None,
    window_size: OptionalInt = None,
) -> ir.Type:
    """The values, weighted by the softmax of the scaled products of queries and keys, plus any bias."""
    return _attended_type(query, key, value, bias)


def _visible(position: Any, other: Any, lead: Any, causal_mask: str | None, window_size: int | None) -> list[Any]:
    """The conditions on which a query sees a key: for expressions or arrays. `lead` is how much longer the keys are."""
    if causal_mask is not None:
        require_choice("causal_mask", causal_mask, ("TopLeft", "BottomRight"))
    latest = position + lead if causal_mask == "BottomRight" else position
    conditions = [other <= latest] if causal_mask else []
    return conditions if window_size is None else [*conditions, other > latest - window_size]


@attention.lowering
def _lower(
    out: Any,
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None,
    scale: ir.FloatImm | None,
    causal_mask: str | None,
    window_size: int | None,
) -> Any:
    require_float(out, "query")
    operands = filter(None, (query, key, value, bias))
    batch, queries, heads, features = query.shape
    keys, width = key.shape[1], value.shape[3]
    is_static = all(static_count(operand.shape) < math.inf for operand in operands)
    if not is_static or static_count([batch, heads, queries, keys]) > _MOST_KERNEL_SCORES:
        return NotImplemented
    query, key, value = widened(query), widened(key), widened(value)
    lead = binary(ir.Max, keys - queries, queries - keys)

    def shared(operand: Array, head: ir.Expr) -> ir.Expr:
        return head // (heads // operand.shape[2])

    def product(at: Any, inner: Any) -> ir.Expr:
        b, h, i, j = at
        return query[b, i, h, inner[0]] * key[b, j, shared(key, h), inner[0]]

    products = reduced(ir.Add, [batch, heads, queries, keys], [features], product, "products")

    def score(*at: ir.Expr) -> ir.Expr:
        x = products[at]
        x = x * like(scale.value, x) if scale else x / kernels.math("sqrt", cast(features, x.ty))
        x = x if bias is None else x + cast(bias.broadcast(at), x.ty)
        conditions = _visible(at[2], at[3], lead, causal_mask, window_size)
        return select(all_of(conditions), x, like(-math.inf, x)) if conditions else x

    weights = stored(lower_softmax(None, stored(Array(products.shape, score), "scores"), -1), "weights")

    def weighted(at: Any, inner: Any) -> ir.Expr:
        b, i, h, feature = at
        return weights[b, h, i, inner[0]] * value[b, inner[0], shared(value, h), feature]

    return reduced(ir.Add, [batch, queries, heads, width], [keys], weighted, "attended")


@attention.in_library
def _attend(
    np: Any,
    query: Any,
    key: Any,
    value: Any,
    bias: Any,
    scale: ir.FloatImm | None,
    causal_mask: str | None,
    window_size: int | None,
) -> Any:
    batch, queries, heads, features = query.shape
    keys, width = key.shape[1], value.shape[3]
    if key.shape[0] != batch or key.shape[3] != features or value.shape[:2] != key.shape[:2]:
        raise Mistake(f"the shapes {query.shape}, {key.shape} and {value.shape} do not fit together")
    query = wide(np, query) * (scale.value if scale else 1 / math.sqrt(features or 1))
    result = np.zeros((batch, queries, heads, width), query.dtype)
    if not keys or not result.size:
        return result
    # Heads are split in two, the inner of which share their keys and values.
    outer = math.lcm(key.shape[2], value.shape[2])
    if not outer or heads % outer:
        raise Mistake(f"{heads} query heads do not divide among {key.shape[2]} key and {value.shape[2]} value heads")

    def by_head(array: Any) -> Any:
        array = array if array.shape[2] % outer == 0 else array.repeat(outer // array.shape[2], axis=2)
        return array.reshape(*array.shape[:2], outer, array.shape[2] // outer, array.shape[3]).transpose(0, 2, 3, 1, 4)

    query, key, value, outputs = by_head(query), by_head(wide(np, key)), by_head(wide(np, value)), by_head(result)
    if bias is not None:
        bias = np.broadcast_to(wide(np, bias), (batch, heads, queries, keys))
        bias = bias.reshape(batch, outer, heads // outer, queries, keys)
    lead = abs(keys - queries)
    rows = max(_FEWEST_QUERIES_AT_A_TIME, _SCORES_AT_A_TIME // (heads * keys))
    batches = max(1, _SCORES_AT_A_TIME // (heads * keys * queries))
    for start in range(0, queries, rows):
        stop = min(queries, start + rows)
        seen = min(keys, stop + lead * (causal_mask == "BottomRight")) if causal_mask else keys
        conditions = _visible(np.arange(start, stop)[:, None], np.arange(seen), lead, causal_mask, window_size)
        hidden = ~np.logical_and.reduce(conditions) if conditions else None
        for first in range(0, batch, batches):
            some = slice(first, first + batches)
            scores = query[some, ..., start:stop, :] @ key[some, ..., :seen, :].swapaxes(-1, -2)
            if bias is not None:
                scores += bias[some, ..., start:stop, :seen]
            if hidden is not None:
                np.copyto(scores, -math.inf, where=hidden)
            scores -= scores.max(-1, keepdims=True)
            np.exp(scores, out=scores)
            totals = scores.sum(-1, keepdims=True)
            np.divide(scores @ value[some, ..., :seen, :], totals, out=outputs[some, ..., start:stop, :])
    return result


def _keys_default_to_queries(
    queries: Any,
    keys: Any,
    values: Any,
    seqstart_q: Any,
    max_seqlen_q: Any,
    seqstart_k: Any = None,
    max_seqlen_k: Any = None,
    scale: Any = None,
    causal_mask: Any = None,
    window_size: Any = None,
) -> dict[str, Any]:
    seqstart_k = seqstart_q if seqstart_k is None else seqstart_k
    max_seqlen_k = max_seqlen_q if max_seqlen_k is None else max_seqlen_k
    operands = (queries, keys, values, seqstart_q, max_seqlen_q, seqstart_k, max_seqlen_k)
    return {"*": operands, "scale": scale, "causal_mask": causal_mask, "window_size": window_size}


@operator("nn.attention_var_len", adapt=_keys_default_to_queries)
def attention_var_len(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    seqstart_q: Tensor,
    max_seqlen_q: Tensor,
    seqstart_k: OptionalTensor = None,
    max_seqlen_k: OptionalTensor = None,
    scale: Scale = None,
    causal_mask: OptionalText = None,
    window_size: OptionalInt = None,
) -> ir.Type:
    """Attention within each of several sequences that lie end to end; `seqstart` gives their bounds."""
    return _attended_type(queries, keys, values, None)


@attention_var_len.in_library
def _attend_sequences(
    np: Any, queries: Any, keys: Any, values: Any, seqstart_q: Any, _: Any, seqstart_k: Any, __: Any, *options: Any
) -> Any:
    own, other = _sequences(seqstart_q, "seqstart_q", queries), _sequences(seqstart_k, "seqstart_k", keys)
    if len(own) != len(other):
        raise Mistake(f"there are {len(own)} sequences of queries, but {len(other)} of keys")
    result = np.zeros((*queries.shape[:3], values.shape[3]), queries.dtype)
    for rows, seen in zip(own, other):
        result[:, rows] = _attend(np, queries[:, rows], keys[:, seen], values[:, seen], None, *options)
    return result


def _sequences(starts: Any, name: str, operand: Any) -> list[slice]:
    bounds = starts.ravel().tolist()
    if sorted(limits := [0, *bounds, operand.shape[1]]) != limits:
        raise Mistake(f"`{name}` must ascend within 0 to {operand.shape[1]}, got {bounds}")
    return [slice(start, stop) for start, stop in zip(bounds, bounds[1:])]
