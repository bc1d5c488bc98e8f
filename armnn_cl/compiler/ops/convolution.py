"""Lowers the layers with constant weights that are one matrix product over windows, in tiles that registers hold."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cl.compiler.cpu import convolution as cpu
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate, with_groups
from armnn_cl.compiler.ops.byte_product import byte_product
from armnn_cl.compiler.ops.product import Product, arithmetic, typical_rows, weighted_epilogue
from armnn_cl.compiler.ops.tile_costs import StepCost, cheapest_group
from armnn_cl.compiler.ops.tiling import TileInputs, Tiling
from armnn_cl.compiler.ops.unpacking import Unpacking, read_packed
from armnn_cl.compiler.ops.weight_layout import WeightLayout, WordLayout
from armnn_cl.compiler.ops.window import finish_weighted
from armnn_cl.compiler.template_functions import scaled
from armnn_cl.ir.packed import WORD_BITS, Packed
from armnn_cl.ir.sizes import ceiling, is_open, typical
from armnn_cl.placement.targets import Tile
from armnn_cl.plan.format import Sides

PAIRED_INPUTS = 4  # that meet a pair of columns in one load of half weights
MOST_LANES = 4  # of one load, as Mesa compiles it
OTHER_REGISTERS = 16  # for a load of weights, ids, offsets and addresses
EPILOGUE_REGISTERS = 36  # beside the sums, for the constants of a function such as exp, or for unaligned addresses
AXIS_REGISTERS = 3  # more for each axis along which a window has several taps


@dataclass(frozen=True)
class Convolution(TileInputs):
    """What `convolution.mako` takes. A step along the depth reads each row's inputs in loads of `tile.depth`."""

    tiling: Tiling
    input: Parameter
    weights: Parameter
    padding: Parameter | None  # a pixel of zeros
    bias: Parameter | None  # a tile loads it once, where the epilogue would for each row
    step: int
    packed: Unpacking | None

    @property
    def in_halves(self) -> bool:
        """Whether a step's products are summed as pairs of halves."""
        return self.tiling.layout.inputs > 1 and not self.packed

    def sums(self, vector: int) -> list[str]:
        """Return the names of each row's sums for a vector of columns."""
        return [f"sum{row}_{vector}" for row in range(self.tiling.tile.rows)]

    def block_index(self, vector: int, block: str) -> str:
        """Return the index of a vector's scales for a block of packed weights."""
        layout = self.tiling.layout
        first = f"numbers + {block} * {layout.loads(1) * layout.width}"
        return scaled(first, 1, layout.place(0, vector) * layout.width)

    @property
    def input_size(self) -> int:
        """The bytes of one input."""
        return 2 if self.input.ctype == "half" else 4

    def row_pointer(self, row: int) -> str:
        """Return the C pointer to a row's inputs, given the first row's offset in `at`."""
        offset = scaled("at", 1, self.tiling.row_offset(row) * self.input_size)
        return f"AT_BYTE({self.input.ctype}, {self.input}, {offset})"


@dataclass(frozen=True)
class _Option:
    tiling: Tiling
    step: int
    group: Sides
    cost: float

    @property
    def label(self) -> str:
        return self.tiling.tile.label(self.tiling.layout.width)


def tiled(step: Step, context: Context, product: Product) -> Iterator[Candidate]:
    """Yield a candidate for each of the target's tiles, the cheapest first."""
    target, mode = context.target, arithmetic(step, context)
    if target.serial or mode == "integer":
        yield from (cpu.tiled if target.serial else byte_product)(step, context, product)
        return
    layout = float_layout(step, context, product)
    options = sorted(_options(step, context, product, layout), key=lambda option: option.cost)

    def candidate(option: _Option, image: bool = False) -> Candidate:
        return Candidate(option.label + " image" * image, functools.partial(_launches, step, context, option, image))

    yield from with_groups([candidate(option) for option in options], target)
    width, height = target.limits.image_sides
    fits = layout.block_loads * layout.load_size // 4 <= width and layout.parts * layout.blocks <= height
    if target.weight_images and layout.load_size % 4 == 0 and fits and not product.packed:
        yield candidate(options[0], image=True)


def float_layout(step: Step, context: Context, product: Product) -> WeightLayout:
    """Return the layout of float weights. Halves multiply in pairs, so they need pairs of inputs and of columns."""
    width, halves = context.width(product.columns), arithmetic(step, context) == "half"
    if product.packed:
        return WordLayout.of(product, width, 4, WORD_BITS // product.packed.bits)
    if halves and width > 1 and product.depth % 2 == 0:
        return WeightLayout.of(product, width, 2, PAIRED_INPUTS, width // 2)
    return WeightLayout.of(product, width, 2 if halves else 4)


def read_weights(parameters: Parameters, product: Product, layout: WeightLayout) -> tuple[Parameter, Unpacking | None]:
    """Add the buffer of a product's weights, and those that unpack them if they are packed."""
    if product.packed and isinstance(layout, WordLayout):
        packed = read_packed(parameters, product.packed, layout.arranged, layout.width, product.taps)
        return packed.words, packed
    return parameters.read("weights", layout.pack(product.filters, _weight_type(layout))), None


def _weight_type(layout: WeightLayout) -> np.dtype[Any]:
    return np.dtype(np.float16 if layout.itemsize == 2 else np.float32)


def _options(step: Step, context: Context, product: Product, layout: WeightLayout) -> Iterator[_Option]:
    """Yield the target's tiles, fitted to the product, but for those that would not fit the registers."""
    target, in_halves = context.target, layout.inputs > 1 and not product.packed
    itemsize = context.stored(step.chain[0].inputs[0]).itemsize
    line, lines = typical_rows(product.line), typical(product.rows // product.line)
    epilogue = weighted_epilogue(step, context, product, layout.width).complete()
    aligned = epilogue.aligned and all(store.aligned and store.whole_vectors for store in epilogue.stores)
    short_epilogue = aligned and not epilogue.is_long
    fitted: dict[Tile, int] = {}
    most_lanes = MOST_LANES if product.packed else 0
    for rows, vectors, depth in target.tiles["half" if in_halves else "float"]:
        depth = layout.inputs if product.packed else depth
        height = rows if is_open(product.line) else min(rows, product.line)
        fitted[Tile(height, min(vectors, layout.slots), math.gcd(depth, product.depth, most_lanes))] = depth
    for tile, depth in fitted.items():
        tiling, inputs = Tiling(product, tile, layout), min(depth, product.depth)
        results, lanes = tile.rows * tile.vectors * layout.width, min(tile.depth, MOST_LANES)
        # Outside a loop, a step's loads are scheduled among the epilogue's.
        plain_end = short_epilogue and product.depth % depth == 0 and product.depth > depth
        registers = max(_loop_registers(tiling, inputs), 0 if plain_end else results + EPILOGUE_REGISTERS)
        if tile.rows > 1 and registers > target.registers:
            continue
        weight_lanes = min(layout.load_size, MOST_LANES)
        cost = StepCost(
            arithmetic=results * (inputs // 2 + 2 if in_halves else inputs),
            input_loads=tile.rows * inputs // lanes,
            input_bytes=lanes * itemsize,
            weight_loads=inputs * tile.vectors * layout.width // weight_lanes,
            weight_bytes=weight_lanes * layout.itemsize,
        )
        if product.packed:
            unpacking = inputs * tile.vectors * layout.width * (1 + (product.packed.scales[0].size > 1))
            cost = replace(cost, arithmetic=cost.arithmetic + unpacking, weight_loads=2 * tile.vectors)
        total, group = cheapest_group(cost, (tiling.items[0], lines * ceiling(line, tile.rows)), target)
        yield _Option(tiling, depth, group, total)


def _loop_registers(tiling: Tiling, inputs: int) -> int:
    """Estimate the registers that the inner loop holds: sums, a step's inputs, one load of weights, and indices."""
    tile, layout, window = tiling.tile, tiling.layout, tiling.product.window
    columns, packed = tile.vectors * layout.width, tiling.product.packed
    row = columns + (min(inputs, MOST_LANES) if packed else inputs // 2 if layout.inputs > 1 else inputs)
    unpacking = columns * _held_by_column(packed) if packed else 0
    axes = sum(taps > 1 for taps in window.size) if window else 0
    parts = 2 * bool(tiling.product.spread or (tiling.product.parts > 1 and layout.inputs > 1))
    return tile.rows * row + OTHER_REGISTERS + unpacking + parts + AXIS_REGISTERS * axes + 2 * len(tiling.edge_rows)


def _held_by_column(packed: Packed) -> int:
    """Return the registers for the bytes that a column's word is spread to, and for its block's numbers."""
    return 8 // packed.bits + bool(packed.scales[0].size > 1) + bool(packed.zeros.ndim) + 2 * bool(packed.levels)


def _launches(step: Step, context: Context, option: _Option, image: bool) -> tuple[Launch]:
    node, tiling, parameters = step.chain[0], option.tiling, Parameters(context)
    product, layout = tiling.product, tiling.layout
    source, packed = parameters.read("input", node.inputs[0]), None
    if image:
        pixels = layout.pack(product.filters, _weight_type(layout))
        weights = parameters.image("weights", pixels.reshape(len(pixels), -1, 4))
    else:
        weights, packed = read_weights(parameters, product, layout)
    zeros = np.zeros(product.depth, context.stored(node.inputs[0]))
    padding = parameters.read("padding", zeros) if tiling.edge_rows else None
    epilogue = weighted_epilogue(step, context, product, layout.width)
    bias = None
    if node.inputs[2:]:
        bias = parameters.read(
            "bias", np.broadcast_to(node.inputs[2].constant, node.output.shape[-1:]).astype(np.float32)
        )
    finish_weighted(epilogue, replace(node, inputs=node.inputs[:2]))
    kernel = Convolution(tiling, source, weights, padding, bias, option.step, packed)
    work = node.layer.flops(node)
    launch = generate("convolution", parameters, tiling.items, work, kernel=kernel, epilogue=epilogue.complete())
    return (replace(launch, group=option.group, arithmetic="float16" if kernel.in_halves else "float32"),)
