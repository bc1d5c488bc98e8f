"""Scales and zero points, and the steps between integers and real numbers, for the quantized operators' converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_cl import layers
from armnn_cl.importers.onnx.formulas import binary
from armnn_cl.importers.onnx.operator import CONVERTERS, Operator, Results
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Quantization, Tensor, TensorInfo, describe
from armnn_cl.layers.geometry import checked_axis


@dataclass(frozen=True)
class Steps:
    """A scale and a zero point, which broadcast against their tensor."""

    scale: Tensor
    zero: Tensor

    def label(self, tensor: Tensor) -> TensorInfo | None:
        """The tensor as quantized numbers, if it can carry these steps. Only a constant may have several."""
        scale, zero = self.scale.value, self.zero.value
        if scale is None or zero is None or zero.dtype not in (np.int8, np.uint8, np.int16):
            return None
        if scale.dtype != np.float32 or not (tensor.size and np.all(np.isfinite(scale) & (scale > 0))):
            return None
        scale, zero = np.broadcast_arrays(scale, zero)
        axes = [axis for axis, size in enumerate(scale.shape, len(tensor.shape) - scale.ndim) if size != 1]
        if len(axes) > (tensor.value is not None):
            return None
        return describe(tensor.shape, zero.dtype, Quantization(scale, zero, *axes))


def spread(operator: Operator, values: Tensor, like: Tensor, axis: int, block: int = 0) -> Tensor:
    """Scales or zero points, in a shape that broadcasts against the tensor."""
    if values.size == 1:
        return operator.reshaped(values, ())
    axis = checked_axis(axis, like)
    size, after = like.shape[axis], like.shape[axis + 1 :]
    needed = (*like.shape[:axis], -(-size // block), *after) if block > 0 else (size,)
    require(values.shape == needed, f"scales or zero points have the shape {values.shape}; must be {needed}")
    if block > 0:
        blocks = converted(operator, binary(operator, "FloorDiv", operator.indices(size), block), np.int32)
        return operator.inner(layers.Gather(axis=axis), values, blocks)
    return operator.reshaped(values, (size, *(1 for _ in after)))


def zero_point(operator: Operator, index: int, dtype: DTypeLike) -> Tensor:
    return operator[index] if operator.has(index) else operator.constant(0, dtype)


def single_steps(operator: Operator, index: int, dtype: DTypeLike) -> Steps:
    """One scale for a whole tensor, and the optional zero point that follows it among the inputs."""
    parts = operator[index], zero_point(operator, index + 1, dtype)
    require(parts[0].size == parts[1].size == 1, f"inputs {index} and {index + 1} must be one value each")
    return Steps(*(operator.reshaped(part, ()) for part in parts))


def converted(operator: Operator, tensor: Tensor, kind: Any) -> Tensor:
    plain = not isinstance(kind, TensorInfo) and not tensor.quantized
    return tensor if plain and tensor.dtype == kind else operator.inner(layers.Cast(), tensor, kind=kind)


def in_floats(operator: Operator, layer: layers.ElementwiseBinary, *tensors: Tensor) -> Tensor:
    return operator.inner(layer, *(converted(operator, tensor, np.float32) for tensor in tensors))


def dequantized(operator: Operator, stored: Tensor, steps: Steps, main: bool = False) -> Tensor:
    """The float32 numbers that integers stand for."""
    fits = stored.dtype.kind in "iu" and steps.zero.dtype == stored.dtype
    require(fits, f"a quantized input is {stored.dtype} and its zero point {steps.zero.dtype}; must be like integers")
    add = operator.add if main else operator.inner
    if label := steps.label(stored):
        source = (
            converted(operator, stored, label) if stored.value is None else Tensor(stored.name, label, stored.value)
        )
        return add(layers.Dequantize(), source)
    if steps.zero.value is None or steps.zero.value.any():
        stored = operator.inner(layers.Subtraction(), *(converted(operator, x, np.int32) for x in (stored, steps.zero)))
    return add(layers.Multiplication(), *(converted(operator, x, np.float32) for x in (stored, steps.scale)))


def rounded(operator: Operator, quotients: Tensor, zero: Tensor) -> Tensor:
    """The nearest steps from the zero point, in its type. The cast saturates."""
    require(zero.dtype.kind in "iu", f"a zero point is {zero.dtype}; must be integers")
    whole = operator.inner(layers.ElementwiseUnary(operation="Round"), converted(operator, quotients, np.float32))
    return converted(operator, in_floats(operator, layers.Addition(), whole, zero), zero.dtype)


def quantized(operator: Operator, values: Tensor, steps: Steps, main: bool = False) -> Tensor:
    """The integers that stand for real numbers."""
    add, values = operator.add if main else operator.inner, converted(operator, values, np.float32)
    if steps.scale.size == steps.zero.size == 1 and (label := steps.label(values)):
        return converted(operator, add(layers.Quantize(rounding="TiesToEven"), values, kind=label), label.dtype)
    return rounded(operator, add(layers.Division(), values, converted(operator, steps.scale, np.float32)), steps.zero)


def steps_along(operator: Operator, index: int, dtype: DTypeLike, like: Tensor, axis: int, block: int = 0) -> Steps:
    """Like `single_steps`, where there may be some for each index or block of an axis."""
    parts = operator[index], zero_point(operator, index + 1, dtype)
    return Steps(*(spread(operator, part, like, axis, block) for part in parts))


def standard(operator: Operator, kind: str, inputs: Sequence[Tensor], opset: int = 13, **attributes: Any) -> Tensor:
    """What one of the standard's operators makes of these inputs."""
    record = replace(operator.record, operator=kind, outputs=operator.record.outputs[:1], opset=opset, proto=None)
    result = CONVERTERS[kind](replace(operator, record=record, inputs=list(inputs)), **attributes)
    if not isinstance(result, Tensor):
        raise NotUnderstoodError(f"no layer fits its {kind}")
    return result


def like_standard(kind: str) -> Callable[[Callable[..., Results]], Callable[..., Results]]:
    """Give a converter that takes `**attributes` those that a standard operator's converter understands."""

    def extend(converter: Callable[..., Results]) -> Callable[..., Results]:
        converter.__kwdefaults__ = (converter.__kwdefaults__ or {}) | (CONVERTERS[kind].__kwdefaults__ or {})
        converter.__annotations__ = CONVERTERS[kind].__annotations__ | converter.__annotations__
        return converter

    return extend


def flattened(operator: Operator, tensor: Tensor) -> Tensor:
    return operator.reshaped(tensor, (tensor.size,))
