"""ONNX Runtime's Attention, which holds the projections, and its MultiHeadAttention, which follows them."""

import itertools
from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.contrib import check_inputs, microsoft, refuse_options, require_shape
from armnn_cl.importers.onnx.converters.matrices import matrix_product
from armnn_cl.importers.onnx.formulas import binary, compared, joined, part
from armnn_cl.importers.onnx.heads import Scoring, attended, causal_mask, split_heads
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import known_equal
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import require_rank

_ROLES = ("query", "key", "value")


def _padding_bias(operator: Operator, mask: Tensor, batch: int, queries: int, keys: int, fill: float) -> Tensor:
    """Return what a mask adds to the scores. It has a flag for each key, or each sequence's end and then its start."""
    if len(mask.shape) == 1:
        if mask.size != batch and mask.size == 3 * batch + 2:
            raise NotUnderstoodError("its mask holds the starts of packed sequences")
        require(mask.size in (batch, 2 * batch), f"the mask has {mask.size} numbers for a batch of {batch}")
        places = operator.indices(keys, mask.dtype)
        ends = operator.reshaped(part(operator, mask, 0, 0, batch), (batch, 1, 1, 1))
        kept = compared(operator, "Less", places, ends)
        if mask.size != batch:
            starts = operator.reshaped(part(operator, mask, 0, batch, batch), (batch, 1, 1, 1))
            begun = compared(operator, "GreaterOrEqual", places, starts)
            kept = operator.inner(layers.LogicalBinary(operation="LogicalAnd"), kept, begun)
    elif len(mask.shape) == 2 and mask.shape[1] != keys and mask.shape[1] == 1:
        kept = operator.constant(True)  # it is the same for all keys, and ONNX Runtime drops it
    elif len(mask.shape) in (2, 3):
        rows = (queries,) * (len(mask.shape) - 2)
        flags = operator.reshaped(
            require_shape("the mask", mask, (batch, *rows, keys)), (batch, 1, *(rows or [1]), keys)
        )
        kept = compared(operator, "Greater", flags, operator.constant(0, mask.dtype))
    else:
        raise NotUnderstoodError(f"its mask has {len(mask.shape)} axes")
    return operator.inner(layers.Where(), kept, operator.constant(0, np.float32), operator.constant(fill, np.float32))


def _attended(
    operator: Operator, heads: Sequence[Tensor], past: int, mask: int, scale: float, fill: float, causal: int
) -> Tensor:
    """Attend with the padding mask that is input `mask`, and the bias that is input 5."""
    (batch, _, queries, _), keys = heads[0].shape, heads[1].shape[2]
    biases = [operator[5]] if operator.has(5) else []
    if operator.has(mask):
        biases.append(operator.shared(_padding_bias, operator[mask], batch, queries, keys, fill))
    hides = causal and not known_equal(queries, 1)
    visible = operator.shared(causal_mask, past, queries, keys) if hides else None
    return attended(operator, heads[0], heads[1], heads[2], Scoring(scale=scale, biases=tuple(biases), visible=visible))


def _behind(operator: Operator, past: Tensor, heads: Tensor) -> Tensor:
    require_rank("the past", past, 4)
    require_shape("the past", past, (*heads.shape[:2], past.shape[2], heads.shape[3]))
    return joined(operator, 2, past, heads)


def _ranges(operator: Operator, tensor: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """Cut the last axis. These are slices, unlike a split, so that fused attention reads each where it lies."""
    fits = len(sizes) == 3 and all(size > 0 for size in sizes) and sum(sizes) == tensor.shape[-1]
    require(fits, f"the sizes {sizes} of queries, keys and values must add up to {tensor.shape[-1]}")
    starts = itertools.accumulate(sizes, initial=0)
    return [part(operator, tensor, -1, start, size) for start, size in zip(starts, sizes, strict=False)]


def self_attention(
    operator: Operator,
    projected: Tensor,
    sizes: Sequence[int],
    count: int,
    *,
    mask: int,
    past: int,
    scale: float,
    fill: float,
    causal: int,
) -> Results:
    """Attend over queries, keys and values that lie side by side. `mask` and `past` are the numbers of those inputs."""
    parts = _ranges(operator, projected, sizes or [projected.shape[-1] // 3] * 3)
    heads = [split_heads(operator, name, tokens, count) for name, tokens in zip(_ROLES, parts, strict=True)]
    length = 0
    if operator.has(past):
        require_rank("past", operator[past], 5)
        (pair, *shape), length = operator[past].shape, operator[past].shape[3]
        require(pair == 2, f"past has the shape {operator[past].shape}; must start with 2")
        earlier = (operator.reshaped(part(operator, operator[past], 0, index, 1), shape) for index in (0, 1))
        heads[1:] = (_behind(operator, *both) for both in zip(earlier, heads[1:], strict=True))
    present = operator.inner(layers.Stack(axis=0), *heads[1:]) if operator.gives(1) else None
    return [_attended(operator, heads, length, mask, scale, fill, causal), present]


@converts(*microsoft("Attention"))
def _attention(
    operator: Operator,
    *,
    num_heads: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> Results:
    refuse_options(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    names = "input weights bias mask_index past attention_bias past_sequence_length"
    check_inputs(operator, names, integers="mask_index", refused="past_sequence_length")
    require_rank("input", operator[0], 3)
    require_rank("weights", operator[1], 2)
    projected = matrix_product(operator, operator[0], operator[1])
    if operator.has(2):
        projected = binary(operator, "Add", projected, require_shape("bias", operator[2], projected.shape[-1:]))
    options = {"mask": 3, "past": 4, "causal": unidirectional}
    sizes, fill = qkv_hidden_sizes, mask_filter_value
    return self_attention(operator, projected, sizes, num_heads, scale=scale, fill=fill, **options)


def _unpacked(operator: Operator) -> list[Tensor]:
    """Return the queries, keys and values. An input of (batch, token, head, role, depth) holds several."""
    parts = []
    for tensor in filter(None, operator.inputs[:3]):
        if len(tensor.shape) != 5:
            parts.append(tensor)
            continue
        batch, length, count, roles, depth = tensor.shape
        require(roles in (2, 3), f"an input has the shape {tensor.shape}; its fourth size must be 2 or 3")
        picked = (part(operator, tensor, 3, role, 1) for role in range(roles))
        parts += [operator.reshaped(each, (batch, length, count * depth)) for each in picked]
    require(len(parts) == 3 and operator.has(0), "it must have one each of query, key and value")
    return parts


@converts(*microsoft("MultiHeadAttention"))
def _multi_head_attention(
    operator: Operator,
    *,
    num_heads: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> Results:
    """Keys and values of four axes are heads already, as in Whisper's cache of the audio, and have had their bias."""
    refused = "past_sequence_length cache_indirection"
    names = f"query key value bias key_padding_mask attention_bias past_key past_value {refused}"
    check_inputs(operator, names, integers="key_padding_mask", refused=refused)
    if operator.gives(3):
        raise NotUnderstoodError("it has the output qk")
    parts = _unpacked(operator)
    require_rank("query", parts[0], 3)
    require(all(len(x.shape) in (3, 4) for x in parts), "key and value must have rank 3 or 4")
    if operator.has(3):
        require_rank("bias", operator[3], 1)
        widths = [x.shape[2] if len(x.shape) == 3 else x.shape[1] * x.shape[3] for x in parts]
        pairs = zip(parts, _ranges(operator, operator[3], widths), strict=True)
        parts = [binary(operator, "Add", x, bias) if len(x.shape) == 3 else x for x, bias in pairs]
    named = zip(_ROLES, parts, strict=True)
    heads = [split_heads(operator, name, x, num_heads) if len(x.shape) == 3 else x for name, x in named]
    length = 0
    if operator.has(6) or operator.has(7):
        heads[1:] = _behind(operator, operator[6], heads[1]), _behind(operator, operator[7], heads[2])
        length = operator[6].shape[2]
    return [_attended(operator, heads, length, 4, scale, mask_filter_value, unidirectional), *heads[1:]]
