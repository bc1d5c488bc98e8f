"""The named checks of the layers whose coordinates can be larger than any of their tensors."""

import functools
import math

from armnn_cl.ir.graph import Node
from armnn_cl.ir.limits import MAX_GPU_ELEMENTS, MAX_GPU_STEP
from armnn_cl.ir.sizes import maximum
from armnn_cl.layers import Resize
from armnn_cl.layers.geometry import covered_shape
from armnn_cl.layers.resize import FRACTION_BITS
from armnn_cl.placement.checks import named
from armnn_cl.placement.targets import Target
from armnn_cl.placement.vocabulary import Reasons


@named
def window_fits_int32(node: Node, target: Target) -> Reasons:
    """Strides and dilations are at most 2^15. With its padding and one more step, the image has at most 2^30 values."""
    steps = [*getattr(node.layer, "stride", ()), *getattr(node.layer, "dilation", ())]
    if max(steps) > MAX_GPU_STEP:
        yield f"a stride or dilation is {max(steps)}; must be at most {MAX_GPU_STEP}"
    elif math.prod(shape := covered_shape(node)) > MAX_GPU_ELEMENTS:
        yield f"its windows cover the shape {shape}; must cover at most {MAX_GPU_ELEMENTS} elements"


@named
def coordinates_fit_int32(node: Node, target: Target) -> Reasons:
    """An image that is interpolated in fixed point has sides below 2^20, before and after."""
    assert isinstance(node.layer, Resize)
    side, most = functools.reduce(maximum, (*node.inputs[0].shape[1:3], *node.layer.size)), 1 << 30 - FRACTION_BITS
    if node.layer.in_fixed_point(node) and side >= most:
        yield f"a side has {side} pixels; must have fewer than {most} in fixed point"


@named
def stores_table_entries(node: Node, target: Target) -> Reasons:
    """The output has the table's type."""
    if node.output.data_type != node.inputs[1].data_type:
        yield f"output is {node.output.data_type}; must be the table's {node.inputs[1].data_type}"


@named
def sampling_is_short(node: Node, target: Target) -> Reasons:
    """The image has at most three spatial axes, each shorter than 2^24, so that a float names every pixel."""
    sizes = node.inputs[0].shape[1:-1]
    if len(sizes) > 3 or any(size >= 2**24 for size in sizes):
        yield f"the image has the sizes {sizes}; must be at most three, each below 2^24"
