"""Lowers the matrix products whose weights cannot be packed: they are computed at run time, or differ by batch."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameters, generate, with_groups
from armnn_cl.compiler.ops.product import Extent, ranked_tiles
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.compiler.strides import broadcast_strides, offset_terms
from armnn_cl.ir.sizes import (
    ceiling,
)
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers import BatchMatMul
from armnn_cl.layers.convolution import terms
from armnn_cl.placement.targets import Tile


def lower_matmul(step: Step, context: Context) -> Iterator[Candidate]:
    """Both operands are read where they lie. Products are never halves: neither side's size is known."""
    node = step.chain[0]
    layer, (source, weights, *bias), result = node.layer, node.inputs, node.output
    batches: Shape = ()
    transposed = (False, True)
    if isinstance(layer, BatchMatMul):
        batches, transposed = result.shape[:-2], (layer.transpose_input, layer.transpose_weights)
    count, columns = math.prod(batches), result.shape[-1]
    extent = Extent(parts=count, rows=result.size // columns // count, depth=terms(node), columns=columns)
    width = context.width(columns)

    def launches(tile: Tile) -> tuple[Launch]:
        parameters = Parameters(context)
        epilogue = Epilogue(step, context, len(result.shape) - 1, width, "int" if source.quantized else "float")
        finish_weighted(epilogue, node)
        fields: dict[str, Any] = {
            "input": parameters.read("input", source),
            "weights": parameters.read("weights", weights),
            "bias": parameters.read("bias", bias[0]) if bias and bias[0].value is None else None,
            "zeros": None,
            "batch_terms": [_batch_terms(tensor, batches) for tensor in (source, weights)],
            "epilogue": epilogue.complete(),
        }
        if source.quantized:
            zeros = np.broadcast_to(np.array(weights.quantization.zero_points, np.int32), columns)
            input_zero = parameters.integer("input_zero", source.quantization.zero_point)
            fields["zeros"] = input_zero, parameters.read("weight_zeros", zeros)
        fields |= {"extent": extent, "tile": tile, "transposed": transposed}
        items = (ceiling(columns, tile.vectors * width), count * extent.tiles(tile.rows))
        return (generate("matmul", parameters, items, layer.flops(node), **fields),)

    tiles = ranked_tiles(extent, context, "float", width)
    yield from with_groups([Candidate(x.label(width), functools.partial(launches, x)) for x in tiles], context.target)


def _batch_terms(tensor: Tensor, batches: Shape) -> list[tuple[int, int | None, int]]:
    """Where an operand's matrix lies, for the flat index of a batch of the result."""
    return offset_terms(
        batches, broadcast_strides(tensor.shape, (*batches, *tensor.shape[-2:]))[: len(batches)] if batches else ()
    )
