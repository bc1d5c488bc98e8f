"""The named checks of the layers with weights."""

import math

from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import is_open
from armnn_cl.layers.convolution import Transposed
from armnn_cl.layers.fourier import Stft
from armnn_cl.layers.geometry import spans
from armnn_cl.placement.checks import named
from armnn_cl.placement.targets import Target
from armnn_cl.placement.vocabulary import Reasons

_LONGEST_FRAME = 1024


@named
def phase_weights_fit(node: Node, target: Target) -> Reasons:
    """Dilated and filled up to whole strides, the weights fit a buffer, and grow at most 16-fold or by 64 MiB."""
    layer, weights = node.layer, node.inputs[1]
    assert isinstance(layer, Transposed)
    window = layer.window(weights)
    filled = [span + -span % step for span, step in zip(spans(window, layer.dilation), layer.stride, strict=True)]
    size = 4 * weights.size // math.prod(window) * math.prod(filled)
    if size > target.limits.buffer_bytes:
        yield f"weights take {size} bytes as a window of {filled}; the largest buffer has {target.limits.buffer_bytes}"
    elif size > (most := 4 * max(16 * weights.size, weights.size + 2**24)):
        yield f"weights take {size} bytes as a window of {filled}; must take at most {most}"


@named
def frames_are_short(node: Node, target: Target) -> Reasons:
    """Frames have a fixed step, and a fixed length of at most 1024. Beyond that, a fast transform saves too much."""
    layer = node.layer
    assert isinstance(layer, Stft)
    if is_open(layer.length, layer.step):
        yield "the length or the step of its frames is computed at run time"
    elif layer.length > _LONGEST_FRAME:
        yield f"its frames have {layer.length} samples; must have at most {_LONGEST_FRAME}"
