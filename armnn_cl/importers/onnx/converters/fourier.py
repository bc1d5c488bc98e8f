"""The operators of spectrograms. The windows are expanded as functions."""

import numpy as np
from onnx import TensorProto, helper

from armnn_cl import layers
from armnn_cl.importers.onnx.converters.reduction import single_integer, single_size
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import known_equal
from armnn_cl.layers.geometry import checked_axis, require_rank


@converts("DFT")
def _dft(operator: Operator, *, axis: int | None = None, inverse: int = 0, onesided: int = 0) -> Results:
    if axis is None:
        axis = single_integer(operator, 2, guess=-2) if operator.has(2) else -2 if operator.opset >= 20 else 1
    size = operator[0].shape[checked_axis(axis, operator[0])]
    whole = 2 * (size - 1) if inverse and onesided else size
    length = single_size(operator, 1, guess=whole) if operator.has(1) else whole
    return operator.add(
        layers.Dft(length=length, axis=axis, inverse=bool(inverse), onesided=bool(onesided)), operator[0]
    )


@converts("STFT")
def _stft(operator: Operator, *, onesided: int = 1) -> Results:
    signal = operator[0]
    if len(signal.shape) == 2:  # as PyTorch exports a real signal
        signal = operator.reshaped(signal, (*signal.shape, 1))
    require_rank("signal", signal, 3)
    samples, step = signal.shape[1], single_size(operator, 1)
    length = operator[2].size if operator.has(2) else samples
    length = single_size(operator, 3, guess=length) if operator.has(3) else length
    require(step > 0 and 0 < length <= samples, f"frames of {length}, {step} apart, do not fit {samples} samples")
    used = (samples - length) // step * step + length
    if not known_equal(signal.shape[0], 1) and not known_equal(used, samples):  # each item then starts like a frame
        signal = operator.inner(layers.Slice(begin=(0, 0, 0), size=(signal.shape[0], used, signal.shape[2])), signal)
    window = [operator.reshaped(operator[2], (length,))] if operator.has(2) else []
    return operator.add(layers.Stft(length=length, step=step, onesided=bool(onesided)), signal, *window)


@converts("MelWeightMatrix")
def _mel_weights(operator: Operator, *, output_datatype: int = TensorProto.FLOAT) -> Results:
    """Triangles whose corners are whole bins. As in the standard's reference, the last ends short of the upper edge."""
    bands, length, rate = (single_integer(operator, index) for index in range(3))
    require(bands >= 0 and min(length, rate) > 0, f"its sizes are {bands}, {length} and {rate}; must be positive")
    require(operator[3].size == operator[4].size == 1, "each edge must be one value")
    require(output_datatype in helper.get_all_tensor_dtypes(), f"output_datatype {output_datatype} is no type")
    low, high = (float(operator.value(index, guess=0).item()) for index in (3, 4))
    require(0 <= low <= high < np.inf, f"its edges are {low} and {high}; must be frequencies, in order")
    operator.reserve(4, bands + 2, length // 2 + 1)
    hertz = 700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, endpoint=False))
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    widths = np.maximum(np.where(bins < centre, centre - left, right - centre), 1)
    weights = np.maximum(1 - abs(bins - centre) / widths, 0)
    return operator.constant(weights, helper.tensor_dtype_to_np_dtype(output_datatype))
