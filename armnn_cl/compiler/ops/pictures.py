"""Lowers the layer that turns camera frames into a model's input."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, generate, lowers
from armnn_cl.compiler.ops.teams import in_rows
from armnn_cl.ir.pictures import Sides, Span, frame_sides, spans
from armnn_cl.layers.pictures import POSITION_BITS, FitPicture, half_step


class Axis(NamedTuple):
    """The arguments for one axis: the frame's side, its `Span`, and its `half_step` before and after the point."""

    side: Parameter
    start: Parameter
    length: Parameter
    whole: Parameter
    fraction: Parameter


@dataclass(frozen=True)
class Fitting:
    """What `picture.mako` takes. All that depends on a frame's size is an argument."""

    frames: Parameter
    table: Parameter
    output: Parameter
    format: str
    has_border: bool
    size: Sides
    channels: int
    frame_bytes: Parameter
    y: Axis
    x: Axis


@lowers(FitPicture)
def lower_picture(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item blends four pixels of the frame into one of the result."""
    node, parameters = step.chain[0], Parameters(in_rows(context))
    layer, (frames, table) = node.layer, node.inputs
    assert isinstance(layer, FitPicture)

    def axis(name: str, side: int, span: Span) -> Axis:
        numbers = side, *span, *divmod(half_step(side, span), 2**POSITION_BITS)
        return Axis(*(parameters.integer(f"{name}_{x}", y) for x, y in zip(Axis._fields, numbers, strict=True)))

    sides, (batch, rows, width, depth) = frame_sides(layer.format, frames.shape), frames.shape
    kernel = Fitting(
        parameters.read("frames", frames),
        parameters.read("table", table),
        parameters.write("output", node.output),
        layer.format,
        layer.fit == "letterbox",
        layer.size,
        table.shape[0],
        parameters.integer("frame_bytes", rows * width * depth),
        *map(axis, "yx", sides, spans(sides, layer.size, layer.fit)),
    )
    items = (layer.size[1], batch * layer.size[0])
    yield Candidate("plain", (generate("picture", parameters, items, layer.flops(node), kernel=kernel),))
