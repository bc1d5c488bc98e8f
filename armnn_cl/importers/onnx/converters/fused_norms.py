"""ONNX Runtime's normalizations: the root mean square, and those that hold a skip connection or BERT's embeddings."""

import functools
import math
from dataclasses import replace

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.contrib import check_inputs, microsoft, require_shape
from armnn_cl.importers.onnx.formulas import binary, cast, compared, part, working_type
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.quantized import standard
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import checked_axis, require_rank


def root_mean_square(operator: Operator, source: Tensor, epsilon: float) -> Tensor:
    """Return a tensor, in its working type, divided by the root of the mean square along its last axis."""
    return operator.add(layers.RMSNormalization(epsilon=epsilon), source, kind=working_type(source))


def _along_rows(operator: Operator, operation: str, values: Tensor, name: str, index: int) -> Tensor:
    """Apply an input that has an element for each column."""
    vector = require_shape(name, operator[index], values.shape[-1:])
    return binary(operator, operation, values, cast(operator, vector, values.dtype))


def _refuse_statistics(operator: Operator, *names: str) -> None:
    for index, name in enumerate(names, 1):
        if operator.gives(index):
            raise NotUnderstoodError(f"it has the output {name}, which serves training")


@converts("SimplifiedLayerNormalization")
def _simplified(operator: Operator, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Results:
    """The statistics have at least the precision of any `stash_type`."""
    check_inputs(operator, "X scale")
    _refuse_statistics(operator, "inv_std_var")
    source, scale, axis = operator[0], operator[1], checked_axis(axis, operator[0])
    rows = operator.reshaped(source, (*source.shape[:axis], math.prod(source.shape[axis:])))
    normal = operator.reshaped(root_mean_square(operator, rows, epsilon), source.shape)
    scaled = binary(operator, "Mul", normal, cast(operator, scale, normal.dtype))
    require(scaled.shape == source.shape, f"scale has the shape {scale.shape}; must broadcast to {source.shape}")
    return cast(operator, scaled, scale.dtype)


def _with_skip(operator: Operator, bias: int) -> Tensor:
    """Return input + bias + skip. In this order, the bias folds into the product that makes the input."""
    _refuse_statistics(operator, "mean", "inv_std_var")
    source, skip = operator[0], operator[1]
    require(len(source.shape) in (2, 3), f"input has the shape {source.shape}; must have rank 2 or 3")
    biased = _along_rows(operator, "Add", source, "bias", bias) if operator.has(bias) else source
    total = binary(operator, "Add", biased, skip)
    require(total.shape == source.shape, f"skip has the shape {skip.shape}; must broadcast to {source.shape}")
    return total


def _layer_normalization(operator: Operator, source: Tensor, epsilon: float, gamma: int) -> Tensor:
    """Normalize with the inputs gamma and, behind it, beta."""
    normal = operator.add(layers.LayerNormalization(epsilon=epsilon), source, kind=working_type(source))
    result = _along_rows(operator, "Mul", normal, "gamma", gamma)
    if operator.has(gamma + 1):
        result = _along_rows(operator, "Add", result, "beta", gamma + 1)
    return cast(operator, result, source.dtype)


@converts(*microsoft("SkipLayerNormalization"))
def _skip(operator: Operator, *, epsilon: float = 1e-12) -> Results:
    check_inputs(operator, "input skip gamma beta bias")
    total = _with_skip(operator, bias=4)
    return [_layer_normalization(operator, total, epsilon, gamma=2), None, None, total]


@converts(*microsoft("SkipSimplifiedLayerNormalization"))
def _skip_simplified(operator: Operator, *, epsilon: float = 1e-12) -> Results:
    check_inputs(operator, "input skip gamma bias")
    total = _with_skip(operator, bias=3)
    scaled = _along_rows(operator, "Mul", root_mean_square(operator, total, epsilon), "gamma", 2)
    return [cast(operator, scaled, total.dtype), None, None, total]


@converts(*microsoft("EmbedLayerNormalization"))
def _embed(operator: Operator, *, epsilon: float = 1e-12, mask_index_type: int = 1) -> Results:
    """`mask_index_type` serves only ONNX Runtime's shape inference."""
    tables = "word_embedding position_embedding segment_embedding"
    names = f"input_ids segment_ids {tables} gamma beta mask position_ids"
    check_inputs(operator, names, integers="input_ids segment_ids mask position_ids")
    require_rank("input_ids", operator[0], 2)
    require_rank("word_embedding", operator[2], 2)
    require(operator.has(1) == operator.has(4), "it must have both segment_ids and segment_embedding, or neither")
    (batch, length), lookup = operator[0].shape, layers.Gather(bounds="NonNegative")
    for index in filter(operator.has, (3, 4)):
        require_shape(names.split()[index], operator[index], (*operator[index].shape[:1], operator[2].shape[1]))
    terms = [operator.inner(lookup, operator[2], operator[0])]
    if operator.has(8):
        require(operator[8].shape in ((batch, length), (1, length)), f"position_ids has the shape {operator[8].shape}")
        terms.append(operator.inner(lookup, operator[3], operator[8]))
    else:
        require(length <= operator[3].shape[0], f"it has {length} tokens, but only {operator[3].shape[0]} positions")
        terms.append(part(operator, operator[3], 0, 0, length))
    if operator.has(1):
        terms.append(operator.inner(lookup, operator[4], require_shape("segment_ids", operator[1], (batch, length))))
    total = functools.reduce(functools.partial(binary, operator, "Add"), terms)
    return [_layer_normalization(operator, total, epsilon, gamma=5), _token_counts(operator), total]


@converts(*microsoft("QEmbedLayerNormalization"))
def _quantized_embed(operator: Operator, *, epsilon: float = 1e-12) -> Results:
    """Behind EmbedLayerNormalization's first eight inputs come the scales of those that are bytes, then the zeros."""
    stored = [f"{kind}_embedding" for kind in ("word", "position", "segment")] + ["gamma", "beta"]
    scales, zeros = ([f"{name}_{part}" for name in stored] for part in ("scale", "zero_point"))
    names = " ".join(["input_ids segment_ids", *stored, "mask", *scales, *zeros])
    check_inputs(operator, names, integers="input_ids segment_ids mask", eight_bit=" ".join([*stored, *zeros]))
    inputs = operator.inputs[:8]
    for index in filter(operator.has, range(2, 7)):
        steps = operator[index + 6], operator[index + 11]
        require(steps[0].size == steps[1].size == 1, f"{stored[index - 2]} must have one scale and one zero point")
        inputs[index] = standard(operator, "DequantizeLinear", [operator[index], *steps])
    return _embed(replace(operator, inputs=inputs), epsilon=epsilon)


def _token_counts(operator: Operator) -> Tensor:
    """Return how many ones each row of the mask has. Without a mask, ONNX Runtime gives zeros."""
    if not operator.has(7):
        return operator.filled(operator[0].shape[:1], 0, np.int32)
    mask = require_shape("mask", operator[7], operator[0].shape)
    ones = cast(operator, compared(operator, "Equal", mask, operator.constant(1, mask.dtype)), np.int32)
    return operator.inner(layers.Reduce(operation="Sum", axes=(1,), keep_dimensions=False), ones)
