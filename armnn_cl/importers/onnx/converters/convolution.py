"""Convolutions, and the attributes of every operator that slides a window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from armnn_cl import layers
from armnn_cl.importers.onnx.operator import Kind, Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import Layer, require
from armnn_cl.ir.sizes import maximum, minimum
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.geometry import Padding, Pair, checked_padding, require_rank, require_steps, spans


@dataclass(frozen=True)
class Sliding:
    """A window, with an entry for each spatial axis."""

    window: Shape
    stride: Shape
    dilation: Shape
    padding: Padding

    @classmethod
    def of(
        cls,
        sizes: Shape,
        window: Sequence[int],
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pads: Sequence[int] = (),
        auto_pad: str = "NOTSET",
    ) -> "Sliding":
        """What a node's attributes mean for an input of these spatial sizes."""
        rank = len(sizes)
        require(rank, "its input has no spatial axis")
        window, stride, dilation = tuple(window), tuple(strides or [1] * rank), tuple(dilations or [1] * rank)
        require_steps(rank, kernel_shape=window, strides=stride, dilations=dilation)
        require(len(pads) in (0, 2 * rank), f"pads is {pads}; must be {2 * rank} numbers")
        require(auto_pad in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad is {auto_pad!r}")
        padding: Padding = ((0, 0),) * rank
        if auto_pad.startswith("SAME"):
            axes = zip(sizes, spans(window, dilation), stride, strict=True)
            padding = tuple(_halves(span - 1 - (size - 1) % step, auto_pad) for size, span, step in axes)
        elif pads and auto_pad != "VALID":
            padding = tuple(zip(pads[:rank], pads[rank:], strict=True))
        return cls(window, stride, dilation, checked_padding(padding, rank))

    @property
    def spans(self) -> list[int]:
        """How far the window reaches along each axis."""
        return spans(self.window, self.dilation)

    def fields(self, *names: str) -> dict[str, Any]:
        """A layer's fields. No layer has just one spatial axis, so a line becomes an image of one row."""
        row = Sliding((1,), (1,), (1,), ((0, 0),))
        return {name: getattr(row, name) * (len(self.window) == 1) + getattr(self, name) for name in names}


def _halves(total: int, auto_pad: str) -> Pair:
    less, more = maximum(total, 0) // 2, (maximum(total, 0) + 1) // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def slide(operator: Operator, layer: Layer, source: Tensor, *others: Tensor, kind: Kind = None) -> Tensor:
    """Apply a channels-last layer, whose fields came from `Sliding`, to a channels-first tensor."""
    image, is_line = operator.channels_last(source), len(source.shape) == 3
    if is_line:
        image = operator.reshaped(image, (image.shape[0], 1, *image.shape[1:]))
    result = operator.add(layer, image, *others, kind=kind)
    if is_line:
        result = operator.reshaped(result, (result.shape[0], *result.shape[2:]))
    return operator.channels_first(result)


def _window(source: Tensor, weights: Tensor, kernel_shape: Sequence[int]) -> Shape:
    require_rank("weights", weights, len(source.shape))
    if len(source.shape) > 5:
        raise NotUnderstoodError("it has over three spatial axes")
    window = weights.shape[2:]
    require(tuple(kernel_shape) in ((), window), f"kernel_shape is {kernel_shape}; the weights have {window}")
    return window


def _with_rows(operator: Operator, weights: Tensor) -> Tensor:
    shape = weights.shape
    return operator.reshaped(weights, (*shape[:2], 1, shape[2])) if len(shape) == 3 else weights


def convolution(source: Tensor, weights: Tensor, sliding: Sliding, group: int) -> tuple[Layer, Shape]:
    """The layer for a Conv, and its order of the weights' axes, once those of a line have a row."""
    fields = sliding.fields("stride", "dilation", "padding")
    if len(source.shape) == 5:
        return layers.Convolution3d(groups=group, **fields), (2, 3, 4, 1, 0)
    if group == source.shape[1] > 1 and weights.shape[1] == 1:
        return layers.DepthwiseConvolution2d(**fields), (1, 2, 3, 0)
    return layers.Convolution2d(groups=group, **fields), (0, 2, 3, 1)


@converts("Conv")
def conv(
    operator: Operator,
    kind: Kind = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    """Convert a Conv. `kind` is the result's type, if that is not the input's."""
    source, weights = operator[0], operator[1]
    sliding = Sliding.of(source.shape[2:], _window(source, weights, kernel_shape), strides, dilations, pads, auto_pad)
    layer, order = convolution(source, weights, sliding, group)
    filters = operator.transposed(_with_rows(operator, weights), order)
    return slide(operator, layer, source, filters, *operator.present[2:], kind=kind)


@converts("ConvTranspose")
def _conv_transpose(
    operator: Operator,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Results:
    source, weights = operator[0], operator[1]
    sizes, rank = source.shape[2:], len(source.shape) - 2
    sliding = Sliding.of(sizes, _window(source, weights, kernel_shape), strides, dilations, pads, auto_pad)
    require(len(output_padding) in (0, rank), f"output_padding is {output_padding}; must be {rank} numbers")
    require(len(output_shape) in (0, rank, rank + 2), f"output_shape is {output_shape}; must be {rank} numbers")
    axes = zip(sizes, sliding.stride, sliding.spans, output_padding or [0] * rank, strict=True)
    whole = [(count - 1) * step + span + extra for count, step, span, extra in axes]
    if output_shape or auto_pad.startswith("SAME"):
        same = [minimum(count * step, most) for count, step, most in zip(sizes, sliding.stride, whole, strict=True)]
        size = output_shape[-rank:] or same
        sliding = replace(sliding, padding=tuple(_halves(x - y, auto_pad) for x, y in zip(whole, size, strict=True)))
    else:
        size = [most - sum(pair) for most, pair in zip(whole, sliding.padding, strict=True)]
    layer_type = layers.TransposeConvolution3d if rank == 3 else layers.TransposeConvolution2d
    fields = sliding.fields("stride", "dilation", "padding")
    layer = layer_type(groups=group, size=(1,) * (rank == 1) + tuple(size), **fields)
    filters = _outputs_first(operator, _with_rows(operator, weights), group)
    filters = operator.transposed(filters, (2, 3, 4, 0, 1) if rank == 3 else (0, 2, 3, 1))
    return slide(operator, layer, source, filters, *operator.present[2:])


def _outputs_first(operator: Operator, weights: Tensor, groups: int) -> Tensor:
    """(input channel, output channel of the group, ...) as (output channel, input channel of the group, ...)."""
    depth, channels, *window = weights.shape
    require(groups > 0 and depth % groups == 0, f"{depth} channels are not {groups} groups")
    if groups == 1:
        return operator.transposed(weights, (1, 0, *range(2, len(weights.shape))))
    grouped = operator.reshaped(weights, (groups, depth // groups, channels, *window))
    turned = operator.transposed(grouped, (0, 2, 1, *range(3, len(grouped.shape))))
    return operator.reshaped(turned, (groups * channels, depth // groups, *window))
