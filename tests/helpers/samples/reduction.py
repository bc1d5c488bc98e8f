"""Reductions, rankings, normalizations and Fourier transforms."""

import numpy as np

from armnn_cl import DataType, Quantization, TensorInfo, layers
from tests.helpers.samples.sampling import samples

_BYTES = (DataType.QAsymmS8, DataType.QAsymmU8)


def _source(sample, data_type, least_rank=1):
    """Small or long, along the last axis or another."""
    shape = sample.pick(*(sample.shape(sample.size(least_rank, 5)) for _ in range(3)), (2, 41, 6), (1, 2, 150))
    return sample.source(shape, data_type)


def _axis(sample, source):
    return sample.size(-len(source.shape), len(source.shape) - 1)


@samples("Reduce")
def reduce(sample, data_type, operation):
    source = sample.source((2, 3, 2), data_type) if operation == "Prod" else _source(sample, data_type)
    axes = [_axis(sample, source) for _ in range(sample.size(1, 3))]
    axes = axes[:1] if operation == "Prod" else sample.pick(axes, axes, axes, None, ())
    layer = layers.Reduce(operation=operation, axes=axes, keep_dimensions=sample.pick(False, True))
    sample.apply(layer, source, result=sample.pick(None, data_type))


@samples("DynamicQuantizeLinear")
def dynamic_quantize_linear(sample, data_type, operation):
    sample.apply(layers.DynamicQuantizeLinear(), _source(sample, data_type))


@samples("ArgMinMax")
def arg_min_max(sample, data_type, operation):
    source = _source(sample, data_type)
    layer = layers.ArgMinMax(operation=operation, axis=_axis(sample, source), keep_dimensions=sample.pick(False, True))
    sample.apply(layer, source, result=sample.pick(DataType.Signed32, DataType.Signed64))


@samples("TopK")
def top_k(sample, data_type, operation):
    source = _source(sample, data_type)
    axis = _axis(sample, source)
    sample.apply(layers.TopK(k=sample.size(1, source.shape[axis]), axis=axis, largest=sample.pick(False, True)), source)


@samples("CumSum", "CumProd")
def cumulative(sample, data_type, operation):
    source = _source(sample, data_type)
    options = {"exclusive": sample.pick(False, True), "reverse": sample.pick(False, True)}
    sample.apply(getattr(layers, sample.layer_type)(axis=_axis(sample, source), **options), source)


@samples("Softmax", "LogSoftmax", "L2Normalization", steps=1)
def along_axis(sample, data_type, operation):
    source, options, result = _source(sample, data_type), {}, None
    if sample.layer_type != "L2Normalization":
        options["beta"] = sample.pick(1.0, 0.4, -1.0)
    if sample.layer_type != "LogSoftmax":
        options["rounding"] = sample.pick("Float32", "FixedPoint", "FixedPoint")
    if data_type in _BYTES:
        low = np.iinfo(source.dtype).min
        usual = {"Softmax": (1 / 256, low), "LogSoftmax": (1 / 16, low + 255), "L2Normalization": (1 / 128, low + 128)}
        result = sample.pick(TensorInfo((), data_type, Quantization(*usual[sample.layer_type])), data_type)
    sample.apply(getattr(layers, sample.layer_type)(axis=_axis(sample, source), **options), source, result=result)


@samples("InstanceNormalization")
def instance_normalization(sample, data_type, operation):
    layer = layers.InstanceNormalization(gamma=sample.pick(1.0, -0.5), beta=sample.pick(0.0, 2.0), epsilon=1e-3)
    sample.apply(layer, _source(sample, data_type, least_rank=3), result=sample.pick(None, DataType.Float32))


@samples("LayerNormalization")
def layer_normalization(sample, data_type, operation):
    source = _source(sample, data_type)
    layer = layers.LayerNormalization(axis=sample.pick(-1, _axis(sample, source)), epsilon=1e-3)
    sample.apply(layer, source, result=sample.pick(None, DataType.Float32))


@samples("RMSNormalization")
def rms_normalization(sample, data_type, operation):
    source = _source(sample, data_type)
    layer = layers.RMSNormalization(axis=sample.pick(-1, _axis(sample, source)), epsilon=1e-3)
    sample.apply(layer, source, result=sample.pick(None, DataType.Float32))


@samples("Normalization", steps=1)
def local_response(sample, data_type, operation):
    options = {"size": sample.pick(1, 2, 3, 5, 99), "alpha": 0.3, "beta": sample.pick(0.5, 0.75), "bias": 1.5}
    source = _source(sample, data_type, least_rank=1 if operation == "Across" else 3)
    sample.apply(layers.Normalization(operation=operation, **options), source, result=data_type)


@samples("RealDft")
def fourier_transform(sample, data_type, operation):
    source = _source(sample, data_type, least_rank=2)
    sample.apply(layers.RealDft(lengths=[sample.size(1, 9) for _ in range(sample.size(1, 2))]), source)


@samples("Dft")
def transform_of_pairs(sample, data_type, operation):
    options = {"inverse": sample.pick(False, True), "onesided": sample.pick(False, True)}
    source = sample.source((*sample.shape(2), sample.size(1, 2) if options["inverse"] else 1), data_type)
    sample.apply(layers.Dft(length=sample.size(2, 9), axis=sample.pick(0, -2), **options), source)


@samples("Stft")
def short_time_transform(sample, data_type, operation):
    layer = layers.Stft(length=sample.pick(6, 8, 9), step=sample.pick(2, 3, 4), onesided=sample.pick(False, True))
    shape = sample.size(1, 2), sample.size(9, 40), 1 if layer.onesided else sample.size(1, 2)
    window = [sample.constant((layer.length,), data_type)] * sample.size(0, 1)
    sample.apply(layer, sample.source(shape, data_type), *window)


@samples("ComplexPart")
def complex_part(sample, data_type, operation):
    sample.apply(layers.ComplexPart(operation=operation), _source(sample, data_type))
