"""Lowers the matrix products whose weights cannot be packed: they are computed at run time, or differ by batch."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate, with_groups
from armnn_cl.compiler.ops.product import Extent, ranked_tiles, typical_rows
from armnn_cl.compiler.ops.tile_costs import StepCost, cheapest_group
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.compiler.strides import Terms, broadcast_strides, offset_terms
from armnn_cl.compiler.template_functions import scaled
from armnn_cl.ir.sizes import (
    ceiling,
    known_multiple,
    maximum,
    minimum,
    typical,
)
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers import BatchMatMul
from armnn_cl.layers.convolution import terms
from armnn_cl.placement.targets import Tile
from armnn_cl.plan.format import Sides

INDICES = 12  # registers for ids, offsets and addresses


@dataclass(frozen=True)
class Matrices:
    """Where an operand's elements lie. `stride` is that between the input's rows, or between the weights' columns."""

    buffer: Parameter
    batch_terms: Terms
    along_depth: bool
    stride: int
    depth_stride: int

    @classmethod
    def of(
        cls, buffer: Parameter, tensor: Tensor, batches: Shape, along_depth: bool, length: int, extent: Extent
    ) -> "Matrices":
        """Return the matrices of a tensor, which have `length` rows or columns."""
        strides = (extent.depth, 1) if along_depth else (1, length)
        return cls(buffer, _batch_terms(tensor, batches), along_depth, *strides)


@dataclass(frozen=True)
class MatMul:
    """What `matmul.mako` takes. With the weights' `zeros`, the kernel also has the scalar `input_zero`."""

    extent: Extent
    tile: Tile
    input: Matrices
    weights: Matrices
    bias: Parameter | None  # one that is computed at run time
    zeros: Parameter | None

    def row_offset(self, row: int) -> int:
        """Return how far a row of the tile lies from the first. Rows past an open end repeat the last."""
        return (minimum(row, maximum(self.extent.rows - 1, 0)) if row else 0) * self.input.stride

    def column(self, vector: int, width: int) -> str:
        """Return the C expression for a vector's first column. Neighbouring work-items take neighbouring vectors."""
        items, columns = ceiling(self.extent.columns, self.tile.vectors * width), self.extent.columns
        own = scaled("column_tile", width, vector * items * width)
        return own if known_multiple(columns, self.tile.vectors * width) else f"min({own}, {columns - width})"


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

    def launches(tile: Tile, group: Sides | None = None) -> tuple[Launch]:
        parameters = Parameters(context)
        epilogue = Epilogue(step, context, len(result.shape) - 1, width, "int" if source.quantized else "float")
        finish_weighted(epilogue, node)
        left = Matrices.of(parameters.read("input", source), source, batches, not transposed[0], extent.rows, extent)
        right = Matrices.of(parameters.read("weights", weights), weights, batches, transposed[1], columns, extent)
        computed_bias = parameters.read("bias", bias[0]) if bias and bias[0].value is None else None
        zeros = None
        if source.quantized:
            parameters.integer("input_zero", source.quantization.zero_point)
            points = np.broadcast_to(np.array(weights.quantization.zero_points, np.int32), columns)
            zeros = parameters.read("weight_zeros", points)
        kernel = MatMul(extent, tile, left, right, computed_bias, zeros)
        items = (ceiling(columns, tile.vectors * width), count * extent.tiles(tile.rows))
        template = "cpu/matmul" if context.target.serial else "matmul"
        launch = generate(template, parameters, items, layer.flops(node), kernel=kernel, epilogue=epilogue.complete())
        return (replace(launch, group=group or launch.group),)

    options: Iterable[tuple[Tile, Sides | None]]
    if context.target.serial:
        options = ((tile, None) for tile in ranked_tiles(extent, context, "float", width))
    else:
        options = _gpu_tiles(extent, context, width, held=width * (source.quantized + transposed[1] * 4))
    candidates = [Candidate(tile.label(width), functools.partial(launches, tile, group)) for tile, group in options]
    yield from with_groups(candidates, context.target)


def _gpu_tiles(extent: Extent, context: Context, width: int, held: int) -> list[tuple[Tile, Sides]]:
    """Return the tiles that leave `held` more registers for each vector, with their work-groups, the cheapest first."""
    costs: dict[Tile, tuple[float, Sides]] = {}
    for tile in ranked_tiles(extent, context, "float", width):
        registers = tile.rows * (tile.vectors * width + tile.depth) + tile.vectors * (held + 2) + width + INDICES
        if tile.rows == 1 or registers <= context.target.registers:
            weight_loads = tile.depth * tile.vectors
            step = StepCost(tile.rows * width * weight_loads, tile.rows, 4 * tile.depth, weight_loads, 4 * width)
            across = ceiling(typical(extent.columns), tile.vectors * width)
            down = typical(extent.parts) * ceiling(typical_rows(extent.rows), tile.rows)
            costs[tile] = cheapest_group(step, (across, down), context.target)
    return [(tile, costs[tile][1]) for tile in sorted(costs, key=lambda tile: costs[tile][0])]


def _batch_terms(tensor: Tensor, batches: Shape) -> Terms:
    """Where an operand's matrix lies, for the flat index of a batch of the result."""
    return offset_terms(
        batches, broadcast_strides(tensor.shape, (*batches, *tensor.shape[-2:]))[: len(batches)] if batches else ()
    )
