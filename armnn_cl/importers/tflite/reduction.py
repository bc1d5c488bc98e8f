"""Converters for the operators that combine elements along axes."""

from typing import Any

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import Operator, Results, converts
from armnn_cl.importers.tflite.views import single_axis, single_size
from armnn_cl.ir.graph import require

_REDUCTIONS: dict[str, Any] = {"SUM": "Sum", "MEAN": "Mean"}
_REDUCTIONS |= {f"REDUCE_{name.upper()}": name for name in ("Max", "Min", "Prod", "Any", "All")}
_PARTS: dict[str, Any] = {"REAL": "Real", "IMAG": "Imaginary", "COMPLEX_ABS": "Abs"}


@converts(*_REDUCTIONS)
def _reduce(operator: Operator, *, keep_dims: bool = False) -> Results:
    axes = operator.integers(1, "axis") if operator[0].shape else ()  # a scalar is its own result, whatever the axis
    layer = layers.Reduce(operation=_REDUCTIONS[operator.record.name], axes=axes, keep_dimensions=keep_dims)
    return operator.add(layer, operator[0])


@converts("ARG_MAX", "ARG_MIN")
def _arg_min_max(operator: Operator, *, output_type: int = 0) -> Results:
    """The result's own type says the same as `output_type`."""
    largest = operator.record.name == "ARG_MAX"
    layer = layers.ArgMinMax(operation="Max" if largest else "Min", axis=single_axis(operator, 1))
    return operator.add(layer, operator[0])


@converts("TOPK_V2")
def _top_k(operator: Operator) -> Results:
    return operator.add(layers.TopK(k=single_size(operator, 1, "k")), operator[0])


@converts("CUMSUM")
def _cumulative_sum(operator: Operator, *, exclusive: bool = False, reverse: bool = False) -> Results:
    layer = layers.CumSum(axis=single_axis(operator, 1), exclusive=exclusive, reverse=reverse)
    return operator.add(layer, operator[0])


@converts("SOFTMAX")
def _softmax(operator: Operator, *, beta: float = 0.0) -> Results:
    return operator.add(layers.Softmax(beta=beta, rounding="FixedPoint"), operator[0])


@converts("LOG_SOFTMAX")
def _log_softmax(operator: Operator) -> Results:
    return operator.add(layers.LogSoftmax(), operator[0])


@converts("L2_NORMALIZATION")
def _l2_normalization(operator: Operator) -> Results:
    return operator.add(layers.L2Normalization(rounding="FixedPoint"), operator[0])


@converts("LOCAL_RESPONSE_NORMALIZATION")
def _local_response(
    operator: Operator, *, radius: int = 0, bias: float = 0.0, alpha: float = 0.0, beta: float = 0.0
) -> Results:
    """The window is symmetric, as in TensorFlow and LiteRT's default kernel. Its reference kernel ends one short."""
    return operator.add(layers.Normalization(size=2 * radius + 1, alpha=alpha, beta=beta, bias=bias), operator[0])


@converts("RFFT2D")
def _fourier_transform(operator: Operator) -> Results:
    lengths = operator.integers(1, "fft_length", 2)
    require(len(lengths) == 2, f"its fft_length is {lengths}; must be two numbers")
    return operator.add(layers.RealDft(lengths=lengths), operator[0])


@converts(*_PARTS)
def _complex_part(operator: Operator) -> Results:
    return operator.add(layers.ComplexPart(operation=_PARTS[operator.record.name]), operator[0])
