"""Layers that compute each element on its own."""

import numpy as np

from armnn_cl import DataType, Quantization, layers
from tests.helpers.samples.sampling import samples

QUANTIZED = (DataType.QAsymmS8, DataType.QAsymmU8, DataType.QSymmS8, DataType.QSymmS16)
PAIRS = (((2, 3, 11), (11,)), ((3, 1), (2, 1, 8)), ((), (1,)), ((2, 9), (2, 9)))


def shape(sample):
    """Few of them, so that the 8-bit tables share their kernels."""
    return sample.pick((3, 16), (3, 16), (37,))


def operand(sample, shape, data_type):
    return sample.pick(sample.source, sample.constant)(shape, data_type)


@samples("Activation")
def activation(sample, data_type, operation):
    a, b = sample.pick((None, None), (1.5, -0.5))
    source = sample.source(shape(sample), data_type)
    sample.apply(layers.Activation(operation=operation, a=a, b=b), source, result=data_type)


@samples("ElementwiseUnary")
def unary(sample, data_type, operation):
    sample.apply(
        layers.ElementwiseUnary(operation=operation), sample.source(shape(sample), data_type), result=data_type
    )


@samples("ElementwiseBinary")
def binary(sample, data_type, operation):
    first, second = sample.pick(*PAIRS)[:: sample.pick(1, -1)]
    layer = layers.ElementwiseBinary(operation=operation, clamp=sample.pick((-np.inf, np.inf), (-np.inf, 50), (0, 6)))
    left, right = sample.source(first, data_type), operand(sample, second, data_type)
    if operation in ("Div", "FloorDiv", "FloorMod", "TruncMod") and right.dtype.kind in "iu":
        divisors = sample.feed[right.name] if right.value is None else right.value
        divisors[divisors == right.quantization.zero_point] = right.quantization.zero_point ^ 1
    sample.apply(layer, left, right, result=data_type)


@samples("Comparison", "LogicalBinary", "Prelu")
def pair(sample, data_type, operation):
    first, second = sample.pick(*PAIRS)
    layer = getattr(layers, sample.layer_type)(**({"operation": operation} if operation else {}))
    sample.apply(layer, sample.source(first, data_type), operand(sample, second, data_type))


@samples("Where")
def where(sample, data_type, operation):
    (first, second), kind = sample.pick(*PAIRS), sample.info((), sample.pick(*DataType))
    choices = [sample.source(shape, kind.data_type, kind.quantization) for shape in (second, sample.pick(first, ()))]
    sample.apply(layers.Where(), sample.source(first, data_type), *choices)


@samples("BatchNormalization", steps=1)
def batch_normalization(sample, data_type, operation):
    source, kind = sample.source(sample.shape(sample.size(1, 5)), data_type), sample.pick(data_type, DataType.Float32)
    mean, beta, gamma = (sample.constant(source.shape[-1:], kind) for _ in range(3))
    variance = sample.constant(source.shape[-1:], DataType.Float32, values=sample.rng.uniform(1, 9, mean.shape))
    sample.apply(layers.BatchNormalization(epsilon=0.25), source, mean, variance, beta, gamma, result=data_type)


@samples("Cast")
def cast(sample, data_type, operation):
    sample.apply(layers.Cast(), sample.source(shape(sample), data_type), result=sample.pick(*DataType))


def along_an_axis(sample, shape, data_type):
    """A quantization with a scale for each index, or none, for the usual one."""
    if data_type not in QUANTIZED or sample.pick(True, False):
        return None
    axis, dtype = sample.size(0, len(shape) - 1), sample.info((), data_type).dtype
    return Quantization(*zip(*(sample.quantization(dtype) for _ in range(shape[axis])), strict=True), axis)


@samples("Quantize", "Dequantize", steps=1)
def conversion(sample, data_type, operation):
    whole = sample.shape(3)
    source = sample.source(whole, data_type, along_an_axis(sample, whole, data_type))
    kind = sample.pick(*QUANTIZED if sample.layer_type == "Quantize" else (DataType.Float32, DataType.Float16))
    result = sample.info(whole, kind, along_an_axis(sample, whole, kind))
    if sample.layer_type == "Quantize" and data_type == DataType.QSymmS16 and sample.pick(False, True):
        result = sample.info(whole, DataType.Signed32, Quantization(1e-4, 7))
    fields = {"rounding": sample.pick("TiesAway", "TiesToEven")} if sample.layer_type == "Quantize" else {}
    sample.apply(getattr(layers, sample.layer_type)(**fields), source, result=result)


@samples("FakeQuantization")
def fake_quantization(sample, data_type, operation):
    sample.apply(layers.FakeQuantization(minimum=-2, maximum=3, bits=4), sample.source(shape(sample), data_type))
