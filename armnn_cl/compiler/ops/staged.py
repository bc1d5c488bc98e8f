"""Lowers a matrix product over windows for the GPUs that have local memory on the chip."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate
from armnn_cl.compiler.ops.product import Product, blocked_weights, weighted_epilogue
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.compiler.template_functions import digit, scaled
from armnn_cl.ir.sizes import ceiling, has_open_length, typical
from armnn_cl.placement.targets import Tile
from armnn_cl.plan.format import shrunk


@dataclass(frozen=True)
class Staged:
    """What `staged_convolution.mako` takes."""

    product: Product
    tile: Tile
    input: Parameter
    weights: Parameter

    def coordinate(self, axis: int) -> str:
        """Return the C expression for where a `row` has its `tap` along an axis of the input."""
        window = self.product.window
        assert window
        position = digit("row", window.result[1] if axis == 0 else 1, window.result[axis])
        tap = digit("tap", window.size[1] if axis == 0 else 1, window.size[axis])
        return f"{scaled(position, window.stride[axis])} + {scaled(tap, window.dilation[axis], -window.before[axis])}"


def staged(step: Step, context: Context, product: Product) -> Iterator[Candidate]:
    """Yield the candidates for which the product is large enough to fill a work-group's tile."""
    node, target, width = step.chain[0], context.target, context.width(product.columns)
    across, down = group = shrunk(target.staged_group, target.limits.group_size)
    if product.groups > 1 or not product.planar or has_open_length(product.rows) or node.inputs[0].quantized:
        return

    def launches(tile: Tile) -> tuple[Launch]:
        flat = replace(product, taps=1, depth=product.taps * product.depth)
        packed = blocked_weights(product.filters, flat, width, across, 1).astype(np.float32, copy=False)
        parameters = Parameters(context)
        kernel = Staged(product, tile, parameters.read("input", node.inputs[0]), parameters.read("weights", packed))
        epilogue = weighted_epilogue(step, context, product, width)
        finish_weighted(epilogue, node)
        work = node.layer.flops(node)
        epilogue.complete()
        items = (len(packed) * across, ceiling(product.rows, down * tile.rows) * down)
        return (generate("staged_convolution", parameters, items, work, group, kernel=kernel, epilogue=epilogue),)

    for tile in target.tiles["staged"]:
        rows, columns = down * tile.rows, across * width
        fits = 4 * tile.depth * (rows + 1 + columns) <= target.limits.local_bytes
        if fits and typical(product.rows) >= rows and 2 * product.columns > columns:
            yield Candidate(f"staged {rows}x{columns}x{tile.depth}", functools.partial(launches, tile))
