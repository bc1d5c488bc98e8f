"""Lowers depthwise convolution. A GPU's work-item sums a vector of channels for a patch of pixels.

It multiplies in float32 in fp16 too. Half weights and sums would triple MobileNetV2's error, and save little time.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armnn_cl.compiler.cpu import depthwise as cpu
from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, generate, lowers, with_groups
from armnn_cl.compiler.ops.teams import in_rows
from armnn_cl.compiler.ops.walks import WAVES
from armnn_cl.compiler.ops.window import Window, finish_weighted
from armnn_cl.compiler.template_functions import scaled, unsigned
from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import centred
from armnn_cl.ir.sizes import ceiling, is_open, known_at_least, typical
from armnn_cl.ir.tensor import Array
from armnn_cl.layers import DepthwiseConvolution2d
from armnn_cl.layers.convolution import largest_sum
from armnn_cl.plan.format import Sides

MAX_UNROLLED_TAPS = 7  # along a window's row; wider windows loop
EXACT_FLOATS = 2**24  # up to here, a float holds every integer
WEIGHT_BYTES = 4
INDEX_REGISTERS = 14  # for ids, offsets, addresses and the input at hand
ROW_REGISTERS = 4  # more where the rows are spelled out, since the compiler then works on the next row early
LOAD_INSTRUCTIONS = 5  # with its address
SETUP_INSTRUCTIONS = 50
FINISH_INSTRUCTIONS = 25  # of a vector of results


@dataclass(frozen=True)
class Patch:
    """The `lines` by `pixels` results of one work-item, and the inputs that they share."""

    window: Window
    lines: int
    pixels: int

    @property
    def taps(self) -> int:
        """The taps of a window's row that the code spells out."""
        return self.window.size[1] if self.window.size[1] <= MAX_UNROLLED_TAPS else 1

    @property
    def rows(self) -> dict[int, list[tuple[int, int]]]:
        """Each input row's pairs of a line and a row of the window. A single line loops over the window instead."""
        return self._readers(0, self.lines, self.window.size[0] if self.lines > 1 else 1)

    @property
    def columns(self) -> dict[int, list[tuple[int, int]]]:
        """Each input column's pairs of a pixel and a tap."""
        return self._readers(1, self.pixels, self.taps)

    def _readers(self, axis: int, results: int, taps: int) -> dict[int, list[tuple[int, int]]]:
        readers: dict[int, list[tuple[int, int]]] = {}
        for result, tap in np.ndindex(results, taps):
            offset = result * self.window.stride[axis] + tap * self.window.dilation[axis]
            readers.setdefault(offset, []).append((result, tap))
        return dict(sorted(readers.items()))

    def row_inside(self, row: int) -> str:
        """Return the C test for whether a row lies in the picture, or nothing if it always does."""
        return self._inside(0, "y", self.lines, row, 0 if self.lines > 1 else self.window.size[0] - 1)

    def column_inside(self, column: int) -> str:
        """Return the same for a column."""
        return self._inside(1, "x", self.pixels, column, self.window.size[1] - self.taps)

    def _inside(self, axis: int, name: str, results: int, offset: int, looped_taps: int) -> str:
        """The coordinate `name` counts from the start of the padding."""
        window = self.window
        before, size = window.before[axis], window.source[axis]
        last = (window.result[axis] - results) * window.stride[axis] + offset + looped_taps * window.dilation[axis]
        may_follow = is_open(size, last, before) or last - before >= size
        if not known_at_least(offset, before):
            return f"(uint)({scaled(name, 1, offset - before)}) < {unsigned(size)}"
        return f"{name} < {size + before - offset}" if may_follow else ""

    def counts(self) -> Sides:
        """Return how many patches cover a picture's height and its width."""
        return ceiling(self.window.result[0], self.lines), ceiling(self.window.result[1], self.pixels)

    def exists(self, line: int, pixel: int) -> str:
        """Return the C test for whether a result exists. Only a picture of an open size can be smaller than a patch."""
        places = zip((line, pixel), self.window.result, strict=True)
        return " && ".join(f"{place} < {size}" for place, size in places if place and is_open(size))

    def registers(self, width: int) -> int:
        """Return about how many registers a work-item needs."""
        lines, sums = max(map(len, self.rows.values())), self.lines * self.pixels * width
        return sums + lines * self.taps * width + INDEX_REGISTERS + ROW_REGISTERS * (self.lines > 1)

    def cost(self, width: int, input_size: int) -> float:
        """Return a work-item's time in instructions. Its loads go on meanwhile, at a byte for each."""
        height, turns = self.window.size[0], self.window.size[1] // self.taps
        inputs = (len(self.rows) if self.lines > 1 else height) * turns * len(self.columns)
        weights = self.lines * height * turns * self.taps
        issued = weights * self.pixels * width + (inputs + weights) * LOAD_INSTRUCTIONS + SETUP_INSTRUCTIONS
        issued += self.lines * self.pixels * FINISH_INSTRUCTIONS + (inputs * width if input_size < WEIGHT_BYTES else 0)
        return max(issued, (inputs * input_size + weights * WEIGHT_BYTES) * width)


@dataclass(frozen=True)
class Depthwise:
    """What `depthwise.mako` takes.

    The sums begin at `starts`. Integers are multiplied as they are stored: the starts make up for their zero point,
    and so the padding must count as that `zero_point`.
    """

    patch: Patch
    input: Parameter
    weights: Parameter
    starts: Parameter
    zero_point: Parameter | None
    multiplier: int  # results for each input channel


@lowers(DepthwiseConvolution2d)
def lower_depthwise(step: Step, context: Context) -> Iterator[Candidate]:
    """Yield a candidate for each of the target's patches that fits the registers, the cheapest first."""
    node, target = step.chain[0], context.target
    if target.serial:
        yield from cpu.depthwise(step, context)
        return
    layer, (source, weights) = node.layer, node.inputs[:2]
    assert isinstance(layer, DepthwiseConvolution2d)
    window = Window.of(node, weights.shape[1:3], layer.stride, layer.dilation, layer.padding)
    channels = node.output.shape[3]
    multiplier = channels // window.channels
    width = context.width(channels) if multiplier == 1 else math.gcd(multiplier, target.vector_width)
    if channels % width and channels % 2 == 0:
        width = 2  # a vector that is not aligned is loaded lane by lane

    def fitted(count: int, size: int) -> int:
        return count if is_open(size) else min(count, size)

    def cost(patch: Patch) -> float:
        items = typical(math.prod(_items(node, patch, width)))
        each = patch.cost(width, context.stored(source).itemsize)
        return each * max(items, WAVES * target.busy_items * target.compute_units)

    shapes = {
        (fitted(tile.vectors, window.result[0]), fitted(tile.rows, window.result[1]))
        for tile in target.tiles["depthwise"]
        if tile.vectors == 1 or (max(window.size) <= MAX_UNROLLED_TAPS and window.stride[0] == 1)
    }
    patches = [Patch(window, *shape) for shape in sorted(shapes)]
    patches = [patch for patch in patches if patch.registers(width) <= target.registers] or patches[:1]
    candidates = [
        Candidate(
            f"{patch.lines}x" * (patch.lines > 1) + f"{patch.pixels}x{width}",
            functools.partial(_launches, step, context, patch, width),
        )
        for patch in sorted(patches, key=cost)
    ]
    yield from with_groups(candidates, target)


def _items(node: Node, patch: Patch, width: int) -> Sides:
    """Channels come first, so that a warp reads whole cache lines; then a line's patches, so that no lane is idle."""
    (batch, *_, channels), (bands, runs) = node.output.shape, patch.counts()
    return ceiling(channels, width) * runs, batch * bands


def _launches(step: Step, context: Context, patch: Patch, width: int) -> tuple[Launch]:
    node, parameters = step.chain[0], Parameters(in_rows(context))
    source, channels = node.inputs[0], node.output.shape[3]
    bias = np.broadcast_to(node.inputs[2].constant if node.inputs[2:] else 0, channels)
    if source.quantized:
        taps, starts, biased = _integer_terms(node, bias)
    else:
        taps = node.inputs[1].constant.astype(np.float32)
        starts, biased = bias.astype(np.float32), True
    epilogue = Epilogue(step, context, 3, width, "int" if source.quantized else "float")
    finish_weighted(epilogue, node, biased=biased)
    kernel = Depthwise(
        patch,
        parameters.read("input", source),
        parameters.read("weights", taps),
        parameters.read("starts", starts),
        parameters.integer("zero_point", source.quantization.zero_point) if source.quantized else None,
        channels // patch.window.channels,
    )
    items, work = _items(node, patch, width), node.layer.flops(node)
    return (generate("depthwise", parameters, items, work, kernel=kernel, epilogue=epilogue.complete()),)


def _integer_terms(node: Node, bias: Array) -> tuple[Array, Array, bool]:
    """Return the weights, the sums' starts, and whether those include the bias.

    Float multiply-adds are faster than integer ones everywhere, and exact while the sums are small.
    """
    source, weights = node.inputs[:2]
    taps, largest = centred(weights.constant, weights).astype(np.int64), largest_sum(node, weights.constant)
    biased = largest + int(np.abs(bias.astype(np.int64)).max()) <= EXACT_FLOATS
    starts = (bias if biased else 0) - source.quantization.zero_point * taps.sum((0, 1, 2))
    dtype = np.float32 if largest <= EXACT_FLOATS else np.int32
    return taps.astype(dtype), starts.astype(dtype), biased
