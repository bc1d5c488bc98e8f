"""What only the first opsets need: the steps that `upgrading` adds, and operators that the standard dropped."""

from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.arrays import numpy_type
from armnn_cl.importers.onnx.formulas import binary, cast
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import known_equal
from armnn_cl.layers.geometry import checked_axis, require_rank


@converts("#Align")
def _align(operator: Operator, *, axis: int = 0) -> Results:
    """Give the second input the shape in which numpy's rules match its first axis with this axis of the first."""
    whole, part = operator[0], operator[1]
    if known_equal(part.size, 1):
        return operator.reshaped(part, ())
    behind = len(whole.shape) - checked_axis(axis, whole) - len(part.shape)
    require(behind >= 0, f"the shape {part.shape} does not fit into {whole.shape} from axis {axis} on")
    return operator.reshaped(part, (*part.shape, *[1] * behind))


@converts("#AlignWithChannels")
def _align_with_channels(operator: Operator) -> Results:
    """A vector of PRelu's slopes had one for each channel, where it now has one for each index of the last axis."""
    by_channel = len(operator[1].shape) == 1 and operator[1].shape == operator[0].shape[1:2]
    return _align(operator, axis=1) if by_channel else operator[1]


@converts("#Repeats")
def _repeats(operator: Operator) -> Results:
    """The first Tile took one count and its axis, in any type. Later ones take a count for each axis."""
    require(operator[1].size == operator[2].size == 1, "tiles and axis must be one number each")
    count, axis = (
        cast(operator, operator.constant(operator.value(index, guess)), np.int64).constant.item()
        for index, guess in ((1, 1), (2, 0))
    )
    repeats = [1] * len(operator[0].shape)
    repeats[checked_axis(axis, operator[0])] = count
    return operator.constant(repeats, np.int64)


@converts("Affine")
def _affine(operator: Operator, *, alpha: float = 1.0, beta: float = 0.0) -> Results:
    return operator.add(layers.Activation(operation="Linear", a=alpha, b=beta), operator[0])


@converts("ThresholdedRelu")
def _thresholded_relu(operator: Operator, *, alpha: float = 1.0) -> Results:
    """It was in use before opset 10 gave it a function to expand."""
    limit, zero = (operator.constant(value, operator[0].dtype) for value in (alpha, 0))
    above = operator.inner(layers.Comparison(operation="Greater"), operator[0], limit)
    return operator.add(layers.Where(), above, operator[0], zero)


@converts("ImageScaler")
def _image_scaler(operator: Operator, *, scale: float = 1.0, bias: Sequence[float] = ()) -> Results:
    require_rank("input", operator[0], 4)
    channels = operator[0].shape[1]
    require(len(bias) in (0, channels), f"bias has {len(bias)} numbers; must have one for each of {channels} channels")
    scaled = operator.add(layers.Activation(operation="Linear", a=scale), operator[0])
    shifts = operator.constant(np.reshape(bias, (-1, 1, 1)), scaled.dtype)
    return binary(operator, "Add", scaled, shifts) if bias else scaled


@converts("ConstantFill")
def _constant_fill(
    operator: Operator,
    *,
    dtype: int = 1,
    extra_shape: Sequence[int] = (),
    input_as_shape: int = 0,
    shape: Sequence[int] = (),
    value: float = 0.0,
) -> Results:
    """Early versions of PyTorch made a recurrent layer's first state with it."""
    if operator.has(0):
        shape = (*(operator.sizes(0) if input_as_shape else operator[0].shape), *extra_shape)
    require(all(size >= 0 for size in shape), f"the shape {shape} has a negative size")
    fill = operator.constant(np.array(value).astype(operator.constant(0, numpy_type(dtype)).dtype))
    return operator.add(layers.Fill(shape=tuple(shape)), fill)
