"""ONNX Runtime's GroupQueryAttention: a decoder's attention, together with its cache and its rotary embedding."""

from dataclasses import dataclass

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.contrib import check_inputs, microsoft, require_shape
from armnn_cl.importers.onnx.converters.fused_norms import root_mean_square
from armnn_cl.importers.onnx.converters.rotary import counted_from, rotated
from armnn_cl.importers.onnx.formulas import binary, cast, compared, joined, part, widened
from armnn_cl.importers.onnx.heads import Scoring, attended, causal_mask, split_heads
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import example, known_equal
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import require_rank

_INPUTS = (
    "query key value past_key past_value seqlens_k total_sequence_length cos_cache sin_cache position_ids "
    "attention_bias head_sink k_scale v_scale q_norm_weight k_norm_weight query_seqlens"
)
_INTEGERS = "seqlens_k total_sequence_length position_ids"


@dataclass(frozen=True)
class _Lengths:
    """Where a step's new tokens lie in the cache."""

    new: int
    used: int  # how many places the queries may look at
    capacity: int  # how many the present cache has
    first: Tensor | int  # the place of the first new token: the same for the whole batch, or one for each sequence
    is_prompt: bool = False


def _first_places(operator: Operator, lasts: Tensor, new: int) -> Tensor:
    return binary(operator, "Sub", operator.reshaped(lasts, (lasts.size,)), new - 1)


def _lengths(operator: Operator, batch: int, new: int) -> _Lengths:
    """Read the lengths back. Where all sequences are equally long, as is usual, a cache then just grows at its end."""
    past = operator[3].shape[2] if operator.has(3) else 0
    require(operator[6].size == 1, f"total_sequence_length has the shape {operator[6].shape}; must be one number")
    require(operator[5].size == batch, f"seqlens_k has the shape {operator[5].shape}; must have {batch} numbers")
    (total,) = operator.sizes(6, example(past + new))
    lasts = operator.sizes(5, example(total) - 1)
    require(total >= new, f"total_sequence_length is {total}; must be at least the {new} new tokens")
    grows = total == past + new
    capacity = past + new if grows else total if total > past else past
    if total == new:  # a prompt, whose shorter sequences are padded behind
        require(all(0 <= last < capacity for last in lasts), f"seqlens_k is {lasts}; must be below {capacity}")
        return _Lengths(new, new, capacity, 0, is_prompt=True)
    if grows and all(last + 1 == total for last in lasts):
        return _Lengths(new, capacity, capacity, past)
    most = (capacity if capacity < past + new else past + new) - 1
    require(all(new - 1 <= last <= most for last in lasts), f"seqlens_k is {lasts}; must be from {new - 1} to {most}")
    if all(last + 1 == total for last in lasts):
        return _Lengths(new, total, capacity, total - new)
    return _Lengths(new, capacity, capacity, operator.shared(_first_places, operator[5], new))


def _positions(operator: Operator, first: Tensor | int, new: int) -> Tensor:
    return counted_from(operator, first if isinstance(first, Tensor) else operator.scalar(first, np.int32), new)


def _counted_from_first(operator: Operator, positions: Tensor, new: int) -> Tensor:
    """Of a prompt's position_ids, ONNX Runtime reads only the first."""
    return counted_from(operator, part(operator, operator.reshaped(positions, (positions.size,)), 0, 0, 1), new)


def _sources(operator: Operator, first: Tensor, new: int, past: int, capacity: int) -> Tensor:
    """Return each place's source among the past's tokens, the new ones, and a zero behind them."""
    places, starts = operator.indices(capacity, first.dtype), operator.reshaped(first, (first.size, 1))
    later = binary(operator, "Add", binary(operator, "Minimum", binary(operator, "Sub", places, starts), new), past)
    return operator.inner(layers.Where(), compared(operator, "Less", places, starts), places, later)


def _present(operator: Operator, index: int, heads: Tensor, lengths: _Lengths) -> Tensor:
    """Return the cache of input `index` with the new tokens in it, and zeros behind them."""
    batch, count, _, depth = heads.shape

    def zeros(length: int) -> list[Tensor]:
        return [operator.filled((batch, count, length, depth), 0, heads.dtype)] if length else []

    if not operator.has(index):
        return heads
    past = require_shape(_INPUTS.split()[index], operator[index], (batch, count, operator[3].shape[2], depth))
    if isinstance(lengths.first, Tensor):
        sources = operator.shared(_sources, lengths.first, lengths.new, past.shape[2], lengths.capacity)
        pool = joined(operator, 2, past, heads, *zeros(1))
        return operator.inner(layers.Gather(axis=2, batch_dims=1), pool, sources)
    earlier = [part(operator, past, 2, 0, lengths.first)] if lengths.first else []
    return joined(operator, 2, *earlier, heads, *zeros(lengths.capacity - lengths.used))


def _projections(operator: Operator, num_heads: int, kv_num_heads: int) -> list[Tensor]:
    """Return the heads of the queries, keys and values, which may come side by side in the first input."""
    counts = (num_heads, kv_num_heads, kv_num_heads)
    require(num_heads > 0 and kv_num_heads > 0, "num_heads and kv_num_heads must be positive")
    require_rank("query", operator[0], 3)
    if operator.has(1) or operator.has(2):
        parts = [operator[0], operator[1], operator[2]]
    else:
        depth, rest = divmod(operator[0].shape[2], sum(counts))
        require(depth and not rest, f"the {operator[0].shape[2]} columns of query are not {sum(counts)} heads")
        starts = (0, num_heads, num_heads + kv_num_heads)
        parts = [part(operator, operator[0], 2, x * depth, n * depth) for x, n in zip(starts, counts, strict=True)]
    heads = [split_heads(operator, *each) for each in zip(_INPUTS.split(), parts, counts, strict=False)]
    if heads[1].shape[2] != heads[0].shape[2]:
        raise NotUnderstoodError(f"it has {heads[1].shape[2]} new keys for {heads[0].shape[2]} queries")
    return heads


def _normalized(operator: Operator, heads: Tensor, index: int, epsilon: float) -> Tensor:
    weights = require_shape(_INPUTS.split()[index], operator[index], heads.shape[-1:])
    normal = root_mean_square(operator, heads, epsilon)
    return cast(operator, binary(operator, "Mul", normal, cast(operator, weights, normal.dtype)), heads.dtype)


@converts(*microsoft("GroupQueryAttention"))
def _group_query_attention(
    operator: Operator,
    *,
    num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_norm_epsilon: float = 1e-6,
    causal: int = 1,
    qk_output: int = 0,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
) -> Results:
    defaults = {"causal": 1, "qk_output": 0, "sliding_window_cache": 0, "k_quant_type": "NONE", "v_quant_type": "NONE"}
    for name, default in defaults.items():
        if (given := operator.record.attributes.get(name, default)) != default:
            raise NotUnderstoodError(f"its {name} is {given!r}, not {default!r}")
    check_inputs(operator, _INPUTS, _INTEGERS, refused="k_scale v_scale query_seqlens")
    require(local_window_size == -1 or local_window_size > 0, f"local_window_size is {local_window_size}")
    require(operator.has(3) == operator.has(4), "it must have both past_key and past_value, or neither")
    if operator.has(3):
        require_rank("past_key", operator[3], 4)
    queries, keys, values = _projections(operator, num_heads, kv_num_heads)
    lengths = _lengths(operator, queries.shape[0], queries.shape[2])
    require(operator.has(3) or lengths.used == lengths.new, "it has earlier tokens, but no past_key")
    if operator.has(14) or operator.has(15):
        queries, keys = (_normalized(operator, x, index, qk_norm_epsilon) for x, index in ((queries, 14), (keys, 15)))
    if do_rotary:
        queries = widened(operator, queries)  # unless they are rounded again, attention's kernel can rotate them
        if not operator.has(9):
            positions = operator.shared(_positions, lengths.first, lengths.new)
        elif lengths.is_prompt:
            positions = operator.shared(_counted_from_first, operator[9], lengths.new)
        else:
            positions = operator[9]
        tables, interleaved = [operator[7], operator[8]], bool(rotary_interleaved)
        queries, keys = (rotated(operator, x, 1, positions, tables, interleaved) for x in (queries, keys))
    cache = [_present(operator, 3, keys, lengths), _present(operator, 4, values, lengths)]
    visible = None
    if isinstance(lengths.first, Tensor) or local_window_size > 0 or not known_equal(lengths.new, 1):
        visible = operator.shared(causal_mask, lengths.first, lengths.new, lengths.used, local_window_size)
    sink = operator.constant(0, np.float32) if smooth_softmax == 1 else None
    scoring = Scoring(
        scale=scale,
        cap=softcap,
        biases=(_bias(operator, lengths.used),) if operator.has(10) else (),
        visible=visible,
        sink=require_shape("head_sink", operator[11], (num_heads,)) if operator.has(11) else sink,
    )
    keys, values = (part(operator, heads, 2, 0, lengths.used) for heads in cache)
    return [attended(operator, queries, keys, values, scoring), *cache]


def _bias(operator: Operator, keys: int) -> Tensor:
    """Return attention_bias with a column for each key. Those that it lacks are behind every query."""
    bias = operator[10]
    require_rank("attention_bias", bias, 4)
    if bias.shape[3] >= keys:
        return part(operator, bias, 3, 0, keys)
    return operator.inner(layers.Pad(padding=((0, 0), (0, 0), (0, 0), (0, keys - bias.shape[3]))), bias)
