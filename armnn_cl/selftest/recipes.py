"""The layers that the self-test runs. Together they reach every template, and their odd sizes leave remainders."""

from collections.abc import Callable
from typing import Any

from armnn_cl import layers
from armnn_cl.ir.tensor import DataType, Quantization, TensorInfo
from armnn_cl.selftest.sampling import Sampler

Recipe = Callable[[Sampler], Any]  # adds layers, and returns the results to keep

_SAME = ((1, 1), (1, 1))


def _attention(s: Sampler, queries: int = 21) -> Any:
    scores = s.add(layers.BatchMatMul(transpose_weights=True), s.source(1, 2, queries, 16), s.source(1, 2, 37, 16))
    return s.add(layers.BatchMatMul(), s.add(layers.Softmax(), scores), s.source(1, 2, 37, 16))


def _rotary(s: Sampler) -> Any:
    def binary(operation: Any, *operands: Any) -> Any:
        return s.add(layers.ElementwiseBinary(operation=operation), *operands)

    x = s.source(3, 5, 16)
    first, second = (s.add(layers.Slice(begin=(0, 0, start), size=(3, 5, 8)), x) for start in (0, 8))
    turned = s.add(layers.Concat(), s.add(layers.ElementwiseUnary(operation="Neg"), second), first)
    return binary("Add", binary("Mul", x, s.source(5, 16)), binary("Mul", turned, s.source(5, 16)))


def _residual(s: Sampler) -> Any:
    x = s.source(1, 17, 15, 36)
    product = s.add(layers.Convolution2d(), x, *s.weights(36, 1, 1, 36))
    return s.add(layers.Activation(operation="HardSwish"), s.add(layers.ElementwiseBinary(operation="Add"), product, x))


def _concatenation(s: Sampler) -> Any:
    pooled = s.add(layers.Pooling2d(window=(3, 3), padding=_SAME), s.source(1, 7, 9, 20))
    return s.add(layers.Concat(), pooled, s.source(1, 7, 9, 5))


def _softmax(s: Sampler) -> Any:
    zero = -128 if s.data_type == DataType.QAsymmS8 else 0
    return s.add(layers.Softmax(), s.source(3, 301), output=Quantization(1 / 256, zero) if s.quantized else None)


def _lstm(s: Sampler) -> Any:
    cell = TensorInfo((2, 20), DataType.QSymmS16, Quantization(2.0**-11)) if s.quantized else None
    states = s.source(2, 20), s.source(2, 20, info=cell)
    weights = s.weights(4, 20, 9)[0], s.weights(4, 20, 20)[0]
    bias = s.network.constant(s.weights(80, 1)[1].constant.reshape(4, 20))
    return s.add(layers.UnidirectionalSequenceLstm(), s.source(2, 5, 9), *states, *weights, bias)


def _recurrent(s: Sampler, layer: layers.Gru | layers.Rnn) -> Any:
    (weights, bias), (recurrent, _) = s.weights(20 * layer.gates, 9), s.weights(20 * layer.gates, 20)
    return s.add(layer, s.source(2, 5, 9), s.source(2, 20), weights, recurrent, bias)


def _one_hot(s: Sampler) -> Any:
    return s.add(layers.OneHot(depth=11), s.indices(11, 7), s.constant(), s.constant())


def _picture(s: Sampler) -> Any:
    frames = s.source(info=TensorInfo((1, 33, 38, 1), DataType.Unsigned8))
    return s.add(layers.FitPicture(size=(15, 17), format="nv12", fit="letterbox"), frames, s.constant(3, 256))


def _to_floats(s: Sampler) -> Any:
    layer = layers.Dequantize() if s.quantized else layers.Cast(data_type=DataType.Float32)
    return s.add(layer, s.source(5, 37))


def _bits(s: Sampler) -> Any:
    signed = DataType[s.data_type.name.replace("Unsigned", "Signed")]
    return s.add(layers.Cast(data_type=DataType.Float32), s.add(layers.BitCast(data_type=signed), s.source(5, 37)))


BASICS: dict[str, Recipe] = {
    "addition": lambda s: s.add(layers.ElementwiseBinary(operation="Add"), s.source(3, 5, 37), s.source(5, 1)),
    "transposition": lambda s: s.add(layers.Transpose(permutation=(0, 2, 1)), s.source(2, 19, 37)),
    "conversion": _to_floats,
}
BITS: dict[str, Recipe] = {"bits": _bits}  # all that GpuAcc does with the remaining integers
PRODUCTS: dict[str, Recipe] = {
    "strided convolution": lambda s: s.add(
        layers.Convolution2d(stride=(2, 2), padding=_SAME, clamp=(0, 6)),
        s.source(1, 21, 19, 3),
        *s.weights(22, 3, 3, 3),
    ),
    "residual convolution": _residual,
    "deep convolution": lambda s: s.add(
        layers.Convolution2d(padding=_SAME), s.source(1, 27, 29, 64), *s.weights(64, 3, 3, 64)
    ),
    "depthwise convolution": lambda s: s.add(
        layers.DepthwiseConvolution2d(padding=_SAME), s.source(1, 11, 13, 22), *s.weights(1, 3, 3, 22, axis=3)
    ),
    "thin product": lambda s: s.add(layers.FullyConnected(), s.source(1, 512), *s.weights(3, 512)),
    "matrix product": lambda s: s.add(layers.BatchMatMul(), s.source(2, 13, 9), s.source(2, 9, 22)),
}
COMMON: dict[str, Recipe] = {
    "average pooling": lambda s: s.add(
        layers.Pooling2d(operation="Average", window=(3, 2), stride=(2, 1)), s.source(1, 9, 7, 22)
    ),
    "concatenation": _concatenation,
    "softmax": _softmax,
    "mean": lambda s: s.add(layers.Reduce(operation="Mean", axes=(1, 2)), s.source(1, 7, 7, 22)),
    "resizing": lambda s: s.add(layers.Resize(size=(9, 11), half_pixel_centers=True), s.source(1, 5, 4, 22)),
    "attention": _attention,
    "LSTM": _lstm,
}
OTHERS: dict[str, Recipe] = {
    "transposed convolution": lambda s: s.add(
        layers.TransposeConvolution2d(stride=(2, 2)), s.source(1, 5, 7, 8), *s.weights(10, 3, 3, 8)
    ),
    "convolution of a line": lambda s: s.add(
        layers.Convolution2d(dilation=(1, 3), padding=((0, 0), (9, 9))),
        s.source(1, 1, 301, 64),
        *s.weights(64, 1, 7, 64),
    ),
    "GELU": lambda s: s.add(layers.Activation(operation="Gelu"), s.source(5, 37)),
    "padding": lambda s: s.add(layers.Pad(padding=((1, 2), (3, 0))), s.source(5, 37)),
    "gathering": lambda s: s.add(layers.Gather(), s.source(11, 22), s.indices(11, 7)),
    "packed gathering": lambda s: s.add(layers.Gather(), s.packed(11, 44, 4, 16), s.indices(11, 7)),
    "packed product": lambda s: s.add(layers.FullyConnected(), s.source(13, 76), s.packed(22, 76, 4, 32)),
    "packed 3x3 convolution": lambda s: s.add(
        layers.Convolution2d(padding=((1, 1), (1, 1))), s.source(1, 20, 22, 64), s.byte_filters(64, 3, 3, 64)
    ),
    "packed thin product": lambda s: s.add(layers.FullyConnected(), s.source(1, 268), s.packed(22, 268, 4, 32)),
    "scattering": lambda s: s.add(
        layers.ScatterNd(operation="Max"), s.source(11, 22), s.indices(11, 3, 1), s.source(3, 22)
    ),
    "cache update": lambda s: s.add(layers.ScatterNd(), s.source(11, 22), s.indices(11, 3, 1), s.source(3, 22)),
    "rotary embedding": _rotary,
    "normalized product": lambda s: s.add(
        layers.FullyConnected(), s.add(layers.RMSNormalization(), s.source(1, 200)), *s.weights(44, 200)
    ),
    "grid sampling": lambda s: s.add(layers.GridSample(), s.source(2, 5, 7, 22), s.source(2, 3, 4, 2)),
    "one-hot": _one_hot,
    "camera frame": _picture,
    "largest values": lambda s: s.add(layers.TopK(k=3), s.source(3, 301)),
    "random numbers": lambda s: s.add(layers.Random(operation="Normal", shape=(5, 37)), s.indices(2**31, 3)),
    "running sum": lambda s: s.add(layers.CumSum(), s.source(5, 37)),
    "layer normalization": lambda s: s.add(layers.LayerNormalization(), s.source(5, 96)),
    "dynamic quantization": lambda s: s.add(layers.DynamicQuantizeLinear(), s.source(19, 301)),
    "local response": lambda s: s.add(layers.Normalization(size=5), s.source(1, 3, 5, 22)),
    "attention of one query": lambda s: _attention(s, queries=1),
    "GRU": lambda s: _recurrent(s, layers.Gru()),
    "RNN": lambda s: _recurrent(s, layers.Rnn()),
}
