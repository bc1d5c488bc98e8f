"""Lowers an 8-bit matrix product over windows for a GPU, in the tiles and the weight layout of the float product."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate, with_groups
from armnn_cl.compiler.ops.product import Product, typical_rows, weighted_epilogue
from armnn_cl.compiler.ops.tile_costs import StepCost, cheapest_group
from armnn_cl.compiler.ops.tiling import TileInputs, Tiling
from armnn_cl.compiler.ops.weight_layout import WeightLayout
from armnn_cl.compiler.ops.window import finish_weighted, integer_bias
from armnn_cl.compiler.template_functions import scaled
from armnn_cl.ir.sizes import ceiling, is_open, typical
from armnn_cl.ir.tensor import Array
from armnn_cl.placement.targets import Tile
from armnn_cl.plan.format import Sides

WORD = 4  # bytes in one dot product
EXACT_FLOATS = 1 << 24  # a float holds every integer up to this
LARGEST_BYTE = 128  # in magnitude, once it is signed
INDEX_REGISTERS = 12  # for ids, offsets and an address
DIVISION_REGISTERS = 44  # beside the sums, for an epilogue that divides floats exactly
AXIS_REGISTERS = 3  # more for each axis along which a window has several taps


@dataclass(frozen=True)
class ByteProduct(TileInputs):
    """What `byte_product.mako` takes. A step along the depth reads each row's inputs in loads of `tile.depth` bytes.

    All products are of signed bytes. Unsigned ones lose 128 first, and so do their zero points. Then
    sum((x - zx) * (w - zw)) = sum(x * w) - zw * sum(x) - zx * sum(w - zw), whose last term is a constant.
    """

    tiling: Tiling
    input: Parameter
    weights: Parameter
    padding: Parameter | None  # a tile's inputs, all at the zero point
    weight_zeros: Parameter | None
    starts: Parameter  # of each filter's sums: the bias and the last term
    step: int
    exact_steps: int | None  # after so many, sums that are floats move to integers; None if they stay exact

    @property
    def outside(self) -> str:
        """The test for whether the whole tile's tap lies in the padding, or nothing if it never does."""
        return " || ".join(axis.outside for axis in self.tiling.axes if axis.outside)

    @property
    def load_type(self) -> str:
        """The C type of one load of inputs."""
        return {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}[self.tiling.tile.depth]

    @property
    def sign_bits(self) -> str:
        """The constant that flips the top bit of each byte of a load."""
        return f"0x{'80' * min(self.tiling.tile.depth, WORD)}u"

    def row_pointer(self, row: int) -> str:
        """Return the C pointer to a row's inputs, given the first row's offset in `at`."""
        source = "source" if self.outside else self.input
        return f"AT_BYTE({self.input.ctype}, {source}, {scaled('at', 1, self.tiling.row_offset(row))})"

    def input_byte(self, row: int, k: int) -> tuple[str, int]:
        """Return the uint that has a row's k-th input of a step, and which of its bytes that is."""
        size = self.tiling.tile.depth
        load = f"a{row}_{k - k % size}"
        return f"{load}.s{k % size // WORD}" if size > WORD else load, k % min(size, WORD)

    def input_word(self, row: int, inputs: range) -> str:
        """Return the uint that has up to four of a row's inputs, and zeros after them."""
        loads = inputs[:: self.tiling.tile.depth]
        return " | ".join(self.input_byte(row, k)[0] + f" << {k % WORD * 8}" * (k % WORD > 0) for k in loads)


@dataclass(frozen=True)
class _Weights:
    """A product's filters as signed bytes, with their zero points."""

    values: Array
    zeros: Array

    @classmethod
    def of(cls, product: Product) -> "_Weights":
        if product.filters.dtype == np.int8:
            return cls(product.filters, product.zeros)
        return cls((product.filters ^ 0x80).view(np.int8), product.zeros - LARGEST_BYTE)

    @functools.cached_property
    def stay_exact(self) -> bool:
        """Whether floats hold every partial sum of any inputs, and of the inputs alone."""
        magnitudes = np.abs(self.values).view(np.uint8).sum(1, np.int64)
        return max(int(magnitudes.max()), self.values.shape[1]) * LARGEST_BYTE <= EXACT_FLOATS


@dataclass(frozen=True)
class _Option:
    tiling: Tiling
    step: int
    group: Sides
    cost: float


def byte_product(step: Step, context: Context, product: Product) -> Iterator[Candidate]:
    """Yield a candidate for each of the target's tiles, the cheapest first."""
    weights, layout = _Weights.of(product), WeightLayout.of(product, context.width(product.columns), 1, WORD)
    options = sorted(_options(step, context, product, layout, weights), key=lambda option: option.cost)
    candidates: dict[str, Candidate] = {}
    for option in options:
        tile = option.tiling.tile
        label = tile._replace(depth=max(tile.depth, WORD)).label(layout.width)
        candidates.setdefault(label, Candidate(label, functools.partial(_launches, step, context, option, weights)))
    yield from with_groups(list(candidates.values()), context.target)


def _options(
    step: Step, context: Context, product: Product, layout: WeightLayout, weights: _Weights
) -> Iterator[_Option]:
    """Yield the target's tiles, fitted to the product, but for those that would not fit the registers."""
    target = context.target
    line, lines = typical_rows(product.line), typical(product.rows // product.line)
    divides = any(node.operation == "Div" and node.output.dtype.kind == "f" for node in step.chain)
    for rows, vectors, depth in target.tiles["integer"]:
        height = rows if is_open(product.line) else min(rows, product.line)
        tile = Tile(height, min(vectors, layout.slots), math.gcd(depth, product.depth))
        tiling, inputs = Tiling(product, tile, layout), max(tile.depth, WORD)
        columns = tile.vectors * layout.width
        registers = max(_registers(tiling, inputs, weights), tile.rows * columns + DIVISION_REGISTERS * divides)
        if tile.rows > 1 and registers > target.registers:
            continue
        cost = StepCost(
            arithmetic=(tile.rows * columns + tile.rows + columns) * inputs,  # as floats, with the conversions
            input_loads=tile.rows * inputs // tile.depth,
            input_bytes=tile.depth,
            weight_loads=tile.vectors * inputs // WORD,
            weight_bytes=layout.load_size,
        )
        total, group = cheapest_group(cost, (tiling.items[0], lines * ceiling(line, tile.rows)), target)
        yield _Option(tiling, inputs, group, total / inputs)


def _registers(tiling: Tiling, inputs: int, weights: _Weights) -> int:
    """Estimate the registers of the inner loop in floats: sums, a step's inputs, a word of each filter, and indices."""
    tile, window = tiling.tile, tiling.product.window
    columns = tile.vectors * tiling.layout.width
    sums = (columns + bool(weights.zeros.any())) * (1 if weights.stay_exact else 2)
    row = sums + inputs // min(tile.depth, WORD) + 1
    axes = sum(taps > 1 for taps in window.size) + window.padded if window else 0
    return tile.rows * row + columns + INDEX_REGISTERS + AXIS_REGISTERS * axes + 2 * len(tiling.edge_rows)


def _launches(step: Step, context: Context, option: _Option, weights: _Weights) -> tuple[Launch]:
    node, tiling, parameters = step.chain[0], option.tiling, Parameters(context)
    source, product = node.inputs[0], tiling.product
    zero_point = source.quantization.zero_point
    centred_sums = weights.values.sum(1, np.int64) - weights.zeros * weights.values.shape[1]
    biases = np.tile(integer_bias(node).reshape(product.groups, -1), product.parts // product.groups).ravel()
    starts = biases + (LARGEST_BYTE * (source.dtype == np.uint8) - zero_point) * centred_sums
    padding = None
    if tiling.edge_rows or any(axis.outside for axis in tiling.axes):
        padding = np.full(tiling.row_offset(tiling.tile.rows - 1) + product.depth, zero_point, source.dtype)
    packed = tiling.layout.pack(weights.values, np.dtype(np.int8), by_column=True)
    kernel = ByteProduct(
        tiling,
        parameters.read("input", source),
        parameters.read("weights", packed.view(np.uint32)),
        None if padding is None else parameters.read("padding", padding),
        parameters.read("weight_zeros", weights.zeros.astype(np.int32)) if weights.zeros.any() else None,
        parameters.read("starts", starts.astype(np.int32)),
        option.step,
        None if weights.stay_exact else EXACT_FLOATS // LARGEST_BYTE**2 // option.step,
    )
    epilogue = weighted_epilogue(step, context, product, tiling.layout.width)
    finish_weighted(epilogue, node, biased=True)
    work = node.layer.flops(node)
    launch = generate("byte_product", parameters, tiling.items, work, kernel=kernel, epilogue=epilogue.complete())
    return (replace(launch, group=option.group, arithmetic="int8"),)
