"""Lowers depthwise convolution for a CPU runtime."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters, generate, with_groups
from armnn_cl.compiler.ops.window import Window, finish_weighted
from armnn_cl.ir.rounding import centred
from armnn_cl.ir.sizes import ceiling, is_open, typical
from armnn_cl.layers import DepthwiseConvolution2d
from armnn_cl.layers.convolution import largest_sum

MAX_UNROLLED_TAPS = 7  # along a window's row; wider windows loop


def depthwise(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item computes a vector of channels for a few neighbours in a row."""
    node, target = step.chain[0], context.target
    layer, (source, weights) = node.layer, node.inputs[:2]
    assert isinstance(layer, DepthwiseConvolution2d)
    window = Window.of(node, weights.shape[1:3], layer.stride, layer.dilation, layer.padding)
    batch, (height, length), channels = source.shape[0], window.result, node.output.shape[3]
    multiplier = channels // window.channels
    width = context.width(channels) if multiplier == 1 else math.gcd(multiplier, target.vector_width)
    # Float multiply-adds are faster than integer ones everywhere, and exact while the sums are short.
    sum_type = "int" if source.quantized and largest_sum(node, weights.constant) > 2**24 else "float"
    taps = centred(weights.constant, weights) if source.quantized else weights.constant
    unrolled = window.size[1] if window.size[1] <= MAX_UNROLLED_TAPS else 1

    def items(pixels: int) -> tuple[int, int]:
        return ceiling(channels, width), batch * height * ceiling(length, pixels)

    def cost(pixels: int) -> float:
        offsets = {
            pixel * window.stride[1] + tap * window.dilation[1] for pixel in range(pixels) for tap in range(unrolled)
        }
        each = pixels * unrolled + len(offsets) + unrolled
        return each * max(typical(math.prod(items(pixels))), target.busy_items * target.compute_units)

    runs = [tile.rows for tile in target.tiles["depthwise"]]

    def launches(pixels: int) -> tuple[Launch]:
        parameters = Parameters(context)
        epilogue = Epilogue(step, context, 3, width, "int" if source.quantized else "float")
        finish_weighted(epilogue, node)
        fields: dict[str, Any] = {
            "input": parameters.read("input", source),
            "weights": parameters.read("weights", taps.astype(np.int32 if sum_type == "int" else np.float32)),
            "zero_point": parameters.integer("zero_point", source.quantization.zero_point)
            if source.quantized
            else None,
        }
        epilogue.complete()
        launch = generate(
            "cpu/depthwise",
            parameters,
            items(pixels),
            layer.flops(node),
            window=window,
            pixels=pixels,
            unrolled=unrolled,
            multiplier=multiplier,
            epilogue=epilogue,
            **fields,
        )
        return (launch,)

    listed = runs if is_open(length) else sorted({min(run, length) for run in runs}, key=cost)
    yield from with_groups([Candidate(f"{x}x{width}", functools.partial(launches, x)) for x in listed], target)
