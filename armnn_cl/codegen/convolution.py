"""Lowers the layers with constant weights that are one matrix product over windows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_cl.codegen.epilogue import Epilogue
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import Candidate, Context, Parameters, ceiling, generate, lowers, shrunk
from armnn_cl.codegen.matmul import lower_matmul
from armnn_cl.codegen.product import Product, arrange, ranked_tiles
from armnn_cl.codegen.window import finish_weighted
from armnn_cl.graph import Node
from armnn_cl.layers import BatchMatMul, FullyConnected
from armnn_cl.layers.convolution import Grouped
from armnn_cl.sharing import digest, shared
from armnn_cl.support.targets import Tile
from armnn_cl.tensor import Array

DOT = 4  # bytes in one 8-bit dot product
CACHED_BYTES = 1 << 18  # weights that stay in a CPU's cache, however large the input is


@lowers(FullyConnected, BatchMatMul)
def lower_matrices(step: Step, context: Context) -> Iterator[Candidate]:
    """Rows times one constant matrix are a convolution, whose weights can be packed."""
    node = step.nodes[0]
    layer, (_, weights, *bias) = node.layer, node.inputs
    rows = not isinstance(layer, BatchMatMul) or not layer.transpose_input
    packed = rows and math.prod(weights.shape[:-2]) == 1 and all(x.value is not None for x in (weights, *bias))
    return (lower_convolution if packed else lower_matmul)(step, context)


@lowers(Grouped)
def lower_convolution(step: Step, context: Context) -> Iterator[Candidate]:
    """The target's tiles, the cheapest first."""
    node, target = step.nodes[0], context.target
    product = arrange(node)
    half = context.half_arithmetic and context.stored(node.inputs[0]) == np.float16
    mode = "integer" if node.inputs[0].quantized else "half" if half else "float"
    width = context.width(product.columns)
    if mode != "integer" and not context.general:
        yield from _staged(step, context, product, width)
    tiles = ranked_tiles(product, context, mode, width, least_depth=DOT if mode == "integer" else 1)
    crowded = mode == "integer" and (not product.planar or (product.window and product.zeros.any()))
    if not target.group_work and (crowded or (context.general and product.window)):
        # A GPU's tallest tile leaves no registers for further indices, or for a window's as well as the rows' sums.
        tallest = max(tile.rows for tile in target.tiles[mode])
        tiles.sort(key=lambda tile: tile.rows == tallest)
    if mode == "half" and product.window:  # a window's indices take the registers that a deeper step would need
        tiles = [tile._replace(depth=min(tile.depth, 4)) if tile.rows > 2 else tile for tile in tiles]
    for tile in tiles:
        yield _tiled(step, context, product, mode, width, tile, image=False)
    image_width = product.taps * product.depth * tiles[0].vectors
    image_height = product.parts * ceiling(product.columns, tiles[0].vectors * width)
    fits = image_width <= target.limits.image_sides[0] and image_height <= target.limits.image_sides[1]
    if target.weight_images and mode != "integer" and width == 4 and fits:
        yield _tiled(step, context, product, mode, width, tiles[0], image=True)


def _tiled(step: Step, context: Context, product: Product, mode: str, width: int, tile: Tile, image: bool) -> Candidate:
    node = step.nodes[0]
    source, target = node.inputs[0], context.target
    parameters = Parameters(context)
    epilogue = _epilogue(step, context, product, width, "int" if mode == "integer" else "float")
    fields: dict[str, Any] = {"input": parameters.read("input", source), "dot": None}
    fields |= {"weight_zeros": None, "corrections": None}
    if mode == "integer":
        weights, zeros, correction, fields["dot"] = _integer_weights(node, product, target.mixed_sign_dot)
        packed = _packed(context, weights, product, width, tile.vectors, weights.dtype).view(np.uint32)
        if zeros.any():
            fields["weight_zeros"] = parameters.read("weight_zeros", zeros)
        if product.spread:  # they differ between a channel's phases, so the bias cannot hold them
            fields["corrections"] = parameters.read("corrections", correction.astype(np.int32))
        finish_weighted(epilogue, node, None if product.spread else correction)
    else:
        dtype = np.dtype(np.float16 if mode == "half" else np.float32)
        packed = _packed(context, product.filters, product, width, tile.vectors, dtype)
        finish_weighted(epilogue, node)
    blocks = len(packed)
    fields["weights"] = (
        parameters.image("weights", packed.reshape(blocks, -1, 4)) if image else parameters.read("weights", packed)
    )
    fields["padding"] = None
    if product.window and (context.general or product.window.padded):
        fill = np.full(source.shape[-1], source.quantization.zero_point, context.stored(source))
        fields["padding"] = parameters.read("padding", fill)
    epilogue.complete()

    # Neighbouring work-items of a CPU run one after another: let them share the larger operand, so it is read once.
    larger = packed.nbytes > (CACHED_BYTES if context.general else source.nbytes)
    rows_first = bool(target.group_work) and larger
    items = (blocks, product.tiles(tile.rows))
    fields |= {"product": product, "tile": tile, "mode": mode, "rows_first": rows_first, "epilogue": epilogue}
    launch = generate("convolution", parameters, items[::-1] if rows_first else items, node.layer.flops(node), **fields)
    return Candidate(f"{tile.rows}x{tile.vectors * width}x{tile.depth}{' image' if image else ''}", (launch,))


def _staged(step: Step, context: Context, product: Product, width: int) -> Iterator[Candidate]:
    """The product for devices with real local memory, where it is large enough to fill a work-group's tile."""
    node, target = step.nodes[0], context.target
    across, down = group = shrunk(target.staged_group, target.limits.group_size)
    if product.groups > 1 or not product.planar:
        return
    for tile in target.tiles["staged"]:
        rows, columns = down * tile.rows, across * width
        if product.rows < rows or 2 * product.columns <= columns:
            continue
        if 4 * tile.depth * (rows + 1 + columns) > target.limits.local_bytes:
            continue
        flat = replace(product, taps=1, depth=product.taps * product.depth)
        packed = _pack(product.filters, flat, width, across, 1).astype(np.float32, copy=False)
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


def _packed(
    context: Context, weights: Array, product: Product, width: int, vectors: int, dtype: np.dtype[Any]
) -> Array:
    """Packed weights, which the plans with general kernels share."""

    def pack() -> Array:
        return _pack(weights, product, width, vectors, DOT if dtype.kind in "iu" else 1).astype(dtype, copy=False)

    if not context.general:
        return pack()
    return shared((digest(weights), product.parts, product.taps, width, vectors, dtype), pack)


def _pack(weights: Array, product: Product, width: int, vectors: int, unit: int) -> Array:
    """Weights in the order in which a work-item reads them: (block, tap, step of `unit` inputs, channel, input).

    A vector that would pass the last channel starts earlier instead, so that kernels need no partial vectors.
    """
    count = ceiling(product.columns, width * vectors) * vectors
    starts = np.minimum(np.arange(count) * width, product.columns - width)
    channels = np.arange(product.parts)[:, None, None] * product.columns + starts[:, None] + np.arange(width)
    taps = weights.reshape(-1, product.taps, product.depth)
    if product.depth % unit:
        taps = np.pad(taps, [(0, 0), (0, 0), (0, -product.depth % unit)])
    blocks = taps.reshape(len(taps), -1, unit)[channels.reshape(-1, vectors * width)]
    return np.ascontiguousarray(blocks.swapaxes(1, 2))


def _integer_weights(node: Node, product: Product, mixed_sign: bool) -> tuple[Array, Array, Array, dict[str, bool]]:
    """Weights in the signedness that the dot product wants, their zero points, each channel's constant, and the form.

    sum((x - zx) * (w - zw)) = sum(x * w) - zw * sum(x) - zx * sum(w - zw); the last term is the constant.
    """
    source, values, zeros = node.inputs[0], product.filters, product.zeros
    signed = source.dtype == np.int8
    form = {"mixed": mixed_sign, "signed": signed and not mixed_sign, "flip": signed and mixed_sign}
    wanted = np.dtype(np.int8 if signed or mixed_sign else np.uint8)
    correction = -(source.quantization.zero_point + 128 * form["flip"]) * (
        values.sum(1, np.int64) - zeros * values.shape[1]
    )
    if values.dtype != wanted:
        values, zeros = (values.view(np.uint8) ^ 0x80).view(wanted), zeros + (128 if wanted == np.uint8 else -128)
    return values, zeros.astype(np.int32), correction, form
