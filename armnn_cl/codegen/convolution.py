"""Lowers convolutions and fully-connected layers, as one matrix product over windows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cl.codegen.epilogue import Epilogue
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import Candidate, Context, Parameters, ceiling, generate, lowers, shrunk
from armnn_cl.codegen.window import Window, finish_weighted
from armnn_cl.graph import Node
from armnn_cl.layers import Convolution2d, FullyConnected
from armnn_cl.support.targets import Tile
from armnn_cl.tensor import Array

DOT = 4  # bytes in one 8-bit dot product
LOAD_COST = 0.5  # of a vector load, in vector multiply-adds


@dataclass(frozen=True)
class Product:
    """For each group: `rows` windows of `taps` x `depth` inputs, times the weights of `columns` channels."""

    window: Window | None  # None where a row is just `depth` consecutive inputs
    groups: int
    rows: int
    taps: int
    depth: int
    columns: int

    @property
    def line(self) -> int:
        """The rows among which a tile lies: one line of the output, whose windows share their vertical position."""
        return self.window.result[1] if self.window else self.rows

    def tiles(self, rows: int) -> int:
        """How many tiles of so many rows cover all."""
        return self.rows // self.line * ceiling(self.line, rows)


def _product(node: Node) -> Product:
    layer, weights, channels = node.layer, node.inputs[1], node.output.shape[-1]
    rows = node.output.size // channels
    if not isinstance(layer, Convolution2d):
        return Product(None, 1, rows, 1, weights.shape[1], channels)
    window = Window.of(node, weights.shape[1:3], layer.stride, layer.dilation, layer.padding)
    taps = math.prod(window.size)
    pointwise = taps == 1 and window.stride == (1, 1) and window.source == window.result
    return Product(None if pointwise else window, layer.groups, rows, taps, weights.shape[3], channels // layer.groups)


@lowers(Convolution2d, FullyConnected)
def lower_convolution(step: Step, context: Context) -> Iterator[Candidate]:
    """The target's tiles, the cheapest first."""
    node, target = step.nodes[0], context.target
    product = _product(node)
    half = context.half_arithmetic and node.inputs[0] in context.halves
    mode = "integer" if node.output.quantized else "half" if half else "float"
    width = context.width(product.columns)
    if mode != "integer":
        yield from _staged(step, context, product, width)

    def fitted(tile: Tile) -> Tile:
        depth = max(math.gcd(tile.depth, product.depth), DOT if mode == "integer" else 1)
        return Tile(min(tile.rows, product.line), min(tile.vectors, ceiling(product.columns, width)), depth)

    def cost(tile: Tile) -> float:
        items = product.tiles(tile.rows) * ceiling(product.columns, tile.vectors * width) * product.groups
        each = tile.rows * tile.vectors + LOAD_COST * (tile.rows + tile.vectors)
        return each * max(items, target.busy_items * target.compute_units)

    tiles = sorted(dict.fromkeys(map(fitted, target.tiles[mode])), key=cost)
    for tile in tiles:
        yield _tiled(step, context, product, mode, width, tile, image=False)
    image_width = product.taps * product.depth * tiles[0].vectors
    image_height = product.groups * ceiling(product.columns, tiles[0].vectors * width)
    fits = image_width <= target.limits.image_sides[0] and image_height <= target.limits.image_sides[1]
    if target.weight_images and mode != "integer" and width == 4 and fits:
        yield _tiled(step, context, product, mode, width, tiles[0], image=True)


def _tiled(step: Step, context: Context, product: Product, mode: str, width: int, tile: Tile, image: bool) -> Candidate:
    node = step.nodes[0]
    source, target = node.inputs[0], context.target
    parameters = Parameters(context)
    epilogue = _epilogue(step, context, product, width, "int" if mode == "integer" else "float")
    fields: dict[str, Any] = {"input": parameters.read("input", source), "dot": None, "weight_zeros": None}
    if mode == "integer":
        weights, zeros, correction, fields["dot"] = _integer_weights(node, target.mixed_sign_dot)
        packed = _pack(weights, product, width, tile.vectors, DOT).view(np.uint32)
        if zeros.any():
            fields["weight_zeros"] = parameters.read("weight_zeros", zeros)
        finish_weighted(epilogue, node, correction)
    else:
        packed = _pack(node.inputs[1].constant, product, width, tile.vectors, 1)
        packed = packed.astype(np.float16 if mode == "half" else np.float32, copy=False)
        finish_weighted(epilogue, node)
    blocks = len(packed)
    fields["weights"] = (
        parameters.image("weights", packed.reshape(blocks, -1, 4)) if image else parameters.read("weights", packed)
    )
    fields["padding"] = None
    if product.window and product.window.padded:
        fill = np.full(source.shape[-1], source.quantization.zero_point, context.stored(source))
        fields["padding"] = parameters.read("padding", fill)
    epilogue.complete()

    # Neighbouring work-items of a CPU run one after another: let them share the larger operand, so it is read once.
    rows_first = bool(target.group_work) and packed.nbytes > source.nbytes
    items = (blocks, product.tiles(tile.rows))
    fields |= {"product": product, "tile": tile, "mode": mode, "rows_first": rows_first, "epilogue": epilogue}
    launch = generate("convolution", parameters, items[::-1] if rows_first else items, node.layer.flops(node), **fields)
    return Candidate(f"{tile.rows}x{tile.vectors * width}x{tile.depth}{' image' if image else ''}", (launch,))


def _staged(step: Step, context: Context, product: Product, width: int) -> Iterator[Candidate]:
    """The product for devices with real local memory, where it is large enough to fill a work-group's tile."""
    node, target = step.nodes[0], context.target
    across, down = group = shrunk(target.staged_group, target.limits.group_size)
    for tile in target.tiles["staged"]:
        rows, columns = down * tile.rows, across * width
        if product.rows < rows or 2 * product.columns <= columns or product.groups > 1:
            continue
        if 4 * tile.depth * (rows + 1 + columns) > target.limits.local_bytes:
            continue
        flat = replace(product, taps=1, depth=product.taps * product.depth)
        packed = _pack(node.inputs[1].constant, flat, width, across, 1)
        parameters = Parameters(context)
        source, weights = parameters.read("input", node.inputs[0]), parameters.read("weights", packed)
        epilogue = _epilogue(step, context, product, width, "float")
        finish_weighted(epilogue, node)
        epilogue.complete()
        items = (len(packed) * across, ceiling(product.rows, rows) * down)
        fields: dict[str, Any] = {
            "input": source,
            "weights": weights,
            "product": product,
            "tile": tile,
            "epilogue": epilogue,
        }
        launch = generate("staged_convolution", parameters, items, node.layer.flops(node), group, **fields)
        yield Candidate(f"staged {rows}x{columns}x{tile.depth}", (launch,))


def _epilogue(step: Step, context: Context, product: Product, width: int, start_type: str) -> Epilogue:
    epilogue = Epilogue(step, context, len(step.outputs[0].shape) - 1, width, start_type)
    epilogue.aligned = product.columns % width == 0
    return epilogue


def _pack(weights: Array, product: Product, width: int, vectors: int, unit: int) -> Array:
    """Weights in the order in which a work-item reads them: (block, tap, step of `unit` inputs, channel, input).

    A vector that would pass the last channel starts earlier instead, so that kernels need no partial vectors.
    """
    count = ceiling(product.columns, width * vectors) * vectors
    starts = np.minimum(np.arange(count) * width, product.columns - width)
    channels = np.arange(product.groups)[:, None, None] * product.columns + starts[:, None] + np.arange(width)
    taps = weights.reshape(-1, product.taps, product.depth)
    if product.depth % unit:
        taps = np.pad(taps, [(0, 0), (0, 0), (0, -product.depth % unit)])
    blocks = taps.reshape(len(taps), -1, unit)[channels.reshape(-1, vectors * width)]
    return np.ascontiguousarray(blocks.swapaxes(1, 2))


def _integer_weights(node: Node, mixed_sign: bool) -> tuple[Array, Array, Array, dict[str, bool]]:
    """Weights in the signedness that the dot product wants, their zero points, each channel's constant, and the form.

    sum((x - zx) * (w - zw)) = sum(x * w) - zw * sum(x) - zx * sum(w - zw); the last term is the constant.
    """
    source, weights = node.inputs[:2]
    signed = source.dtype == np.int8
    form = {"mixed": mixed_sign, "signed": signed and not mixed_sign, "flip": signed and mixed_sign}
    wanted = np.dtype(np.int8 if signed or mixed_sign else np.uint8)
    values = weights.constant.reshape(len(weights.constant), -1)
    zeros = np.broadcast_to(np.array(weights.quantization.zero_points, np.int64), len(values))
    correction = -(source.quantization.zero_point + 128 * form["flip"]) * (
        values.sum(1, np.int64) - zeros * values.shape[1]
    )
    if values.dtype != wanted:
        values, zeros = (values.view(np.uint8) ^ 0x80).view(wanted), zeros + (128 if wanted == np.uint8 else -128)
    return values, zeros.astype(np.int32), correction, form
