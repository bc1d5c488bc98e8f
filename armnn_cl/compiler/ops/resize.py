"""Lowers resizing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, generate, lowers
from armnn_cl.compiler.ops.teams import in_rows
from armnn_cl.compiler.ops.walks import WAVES
from armnn_cl.compiler.template_functions import digit
from armnn_cl.ir.sizes import ceiling, is_open, typical
from armnn_cl.ir.tensor import Shape
from armnn_cl.layers import Resize
from armnn_cl.layers.resize import FRACTION_BITS
from armnn_cl.placement.targets import Target

MAX_TURNS = 4


@dataclass(frozen=True)
class Resizing:
    """What `resize.mako` takes. A pixel has `lanes` work-items, which each compute a vector in so many `turns`."""

    input: Parameter
    layer: Resize
    source: Shape  # height, width and channels
    fraction_bits: int  # of positions in fixed point, or zero if they are floats
    lanes: int
    turns: int
    by_lines: bool  # whether a `span` of work-items is a whole line, which fills warps, or else one pixel

    @property
    def ids(self) -> dict[str, str]:
        """The C expressions that tell from the global ids `item` and `span` where a work-item is."""
        length = self.layer.size[1]
        if not self.by_lines:
            return {"lane": "item", "pixel": "span", "line": digit("span", length), "x": digit("span", 1, length)}
        lane, x = digit("item", 1, self.lanes), digit("item", self.lanes)
        return {"lane": lane, "x": x, "line": "span", "pixel": f"line * {length} + x"}


@lowers(Resize)
def lower_resize(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item computes a few vectors of one pixel's channels."""
    node = step.chain[0]
    layer, source = node.layer, node.inputs[0]
    assert isinstance(layer, Resize)
    parameters = Parameters(in_rows(context))
    stored, fixed, channels = layer.on_stored_values(node), layer.in_fixed_point(node), source.shape[3]
    buffer = (parameters.read if stored else parameters.read_real)("input", source)
    number = parameters.integer if fixed else parameters.real
    epilogue = Epilogue(step, context, 3, context.width(channels), buffer.working_type)
    if not stored:
        epilogue.quantize(node.output)
    epilogue.complete()
    for axis, name in enumerate("yx", 1):
        number(f"{name}_step", layer.step(node, axis))
    vectors, pixels = ceiling(channels, epilogue.width), node.output.size // channels
    turns = _turns(context.target, vectors, pixels)
    by_lines = not context.target.serial
    kernel = Resizing(buffer, layer, source.shape[1:], FRACTION_BITS if fixed else 0, vectors // turns, turns, by_lines)
    batch, height, length = node.output.shape[:3]
    items = (kernel.lanes * length, batch * height) if by_lines else (kernel.lanes, pixels)
    launch = generate("resize", parameters, items, 8 * node.output.size, kernel=kernel, epilogue=epilogue)
    yield Candidate("plain", (launch,))


def _turns(target: Target, vectors: int, pixels: int) -> int:
    """Finding a pixel's sources takes a GPU longer than blending them, so a work-item does so for several vectors.

    It takes no more than there are lanes, whose loads would otherwise use ever less of each cache line.
    """
    if target.serial or is_open(vectors):
        return 1
    spare = vectors * typical(pixels) // (WAVES * target.busy_items * target.compute_units)
    most = max(min(MAX_TURNS, math.isqrt(vectors), spare), 1)
    return max(turns for turns in range(1, most + 1) if vectors % turns == 0)
