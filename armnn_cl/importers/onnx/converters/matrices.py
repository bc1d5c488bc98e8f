"""Matrix products, and batch normalization."""

import math
from dataclasses import replace

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary, cast, widened, working_type
from armnn_cl.importers.onnx.operator import Kind, Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import require_rank


def matrix_product(operator: Operator, left: Tensor, right: Tensor, kind: Kind = None) -> Tensor:
    """numpy's matmul."""
    require(left.shape and right.shape, f"the shapes are {left.shape} and {right.shape}; neither may be a scalar")
    rows, columns = left.shape[-2:-1], right.shape[1:][-1:]
    if not columns:
        right = operator.reshaped(right, (*right.shape, 1))
    if right.value is not None and right.size and len(right.shape) == 2:
        layer = layers.FullyConnected(keep_dimensions=True)
        product = operator.add(layer, left, operator.transposed(right, (1, 0)), kind=kind)
        return operator.reshaped(product, (*left.shape[:-1], *columns))
    product = operator.add(
        layers.BatchMatMul(), left if rows else operator.reshaped(left, (1, *left.shape)), right, kind=kind
    )
    return operator.reshaped(product, (*product.shape[:-2], *rows, *columns))


@converts("MatMul")
def _matmul(operator: Operator) -> Results:
    return matrix_product(operator, operator[0], operator[1])


def _scaled(operator: Operator, tensor: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return tensor
    if tensor.dtype.kind in "iu" and (factor % 1 or factor < 0):
        raise NotUnderstoodError(f"it scales integers by {factor}")
    return operator.inner(layers.Multiplication(), tensor, operator.constant(factor, tensor.dtype))


@converts("Gemm")
def _gemm(operator: Operator, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0) -> Tensor:  # noqa: N803
    left, right = operator[0], operator[1]
    if (alpha != 1 or beta not in (0, 1)) and working_type(left) != left.dtype:
        # The factors are float32, and neither they nor the product before them need fit in 16 bits.
        wide = replace(operator, inputs=[widened(operator, tensor) for tensor in operator.present])
        return cast(operator, _gemm(wide, alpha=alpha, beta=beta, transA=transA, transB=transB), left.dtype)
    require(left.shape, "A is a scalar; must have rank 1 or more")
    require_rank("B", right, 2)
    addends = [_scaled(operator, tensor, beta) for tensor in operator.present[2:] if beta]
    columns, bias = right.shape[0 if transB else 1], []
    if addends and alpha == 1 and addends[0].shape in ((columns,), (1, columns)):
        bias = [operator.reshaped(addends.pop(), (columns,))]
    rank = len(left.shape)
    turned = bool(transA) and rank > 1
    if right.size and (right.value is not None or (transB and not turned)):
        source = operator.transposed(left, (*range(rank - 2), rank - 1, rank - 2)) if turned else left
        weights = operator.transposed(right, (0, 1) if transB else (1, 0))
        product = operator.add(layers.FullyConnected(keep_dimensions=True), source, weights, *bias)
    else:
        layer = layers.BatchMatMul(transpose_input=turned, transpose_weights=bool(transB))
        product = operator.add(layer, operator.reshaped(left, (1,) * (rank == 1) + left.shape), right, *bias)
        product = operator.reshaped(product, product.shape[-rank:])
    product = _scaled(operator, product, alpha)
    return operator.inner(layers.Addition(), product, *addends) if addends else product


def _with_own_statistics(operator: Operator, epsilon: float, momentum: float) -> Results:
    """Normalize by the batch's statistics, as image generators such as pix2pix do after training too."""
    source = operator[0]
    require(len(source.shape) >= 2, f"X has the shape {source.shape}; must have 2 axes or more")
    pixels = operator.channels_last(source)
    channels = pixels.shape[-1]
    rows = widened(operator, operator.reshaped(pixels, (1, math.prod(pixels.shape[:-1]), channels)))
    scale, bias, *running = (
        cast(operator, operator.reshaped(x, (channels,)), rows.dtype) for x in operator.present[1:]
    )
    normal = operator.add(layers.InstanceNormalization(epsilon=epsilon), rows)
    result = cast(operator, binary(operator, "Add", binary(operator, "Mul", normal, scale), bias), source.dtype)
    average = layers.Reduce(operation="Mean", axes=(0, 1))
    mean = operator.inner(average, rows)
    variance = operator.inner(average, binary(operator, "SqDiff", rows, mean))
    updated = (
        binary(operator, "Add", binary(operator, "Mul", old, momentum), binary(operator, "Mul", new, 1 - momentum))
        for old, new in zip(running, (mean, variance), strict=True)
    )
    statistics = [cast(operator, tensor, operator[3].dtype) for tensor in updated]
    return [operator.channels_first(operator.reshaped(result, pixels.shape)), *statistics]


@converts("BatchNormalization")
def _batch_normalization(
    operator: Operator, *, epsilon: float = 1e-5, momentum: float = 0.9, spatial: int = 1, training_mode: int = 0
) -> Results:
    if training_mode:
        return _with_own_statistics(operator, epsilon, momentum)
    if any(map(operator.gives, range(1, 5))):
        raise NotUnderstoodError("it is in training mode")
    source, layer = operator[0], layers.BatchNormalization(epsilon=epsilon)
    statistics = [operator.reshaped(operator[index], (operator[index].size,)) for index in (3, 4, 2, 1)]
    if spatial and len(source.shape) > 2:
        return operator.channels_first(operator.add(layer, operator.channels_last(source), *statistics))
    rows = operator.reshaped(source, (*source.shape[:1], math.prod(source.shape[1:])))
    return operator.reshaped(operator.add(layer, rows, *statistics), source.shape)
