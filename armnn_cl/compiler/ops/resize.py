"""Lowers resizing."""

from collections.abc import Iterator
from typing import Any

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameters, generate, lowers
from armnn_cl.ir.sizes import (
    ceiling,
)
from armnn_cl.layers import Resize
from armnn_cl.layers.resize import FRACTION_BITS


@lowers(Resize)
def lower_resize(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item computes a vector of one pixel's channels."""
    node = step.chain[0]
    layer, source = node.layer, node.inputs[0]
    assert isinstance(layer, Resize)
    parameters = Parameters(context)
    stored, fixed, channels = layer.on_stored_values(node), layer.in_fixed_point(node), source.shape[3]
    buffer = (parameters.read if stored else parameters.read_real)("input", source)
    number = parameters.integer if fixed else parameters.real
    epilogue = Epilogue(step, context, 3, context.width(channels), buffer.working_type)
    if not stored:
        epilogue.quantize(node.output)
    epilogue.complete()
    fields: dict[str, Any] = {
        "input": buffer,
        "steps": [number(f"{name}_step", layer.step(node, axis)) for axis, name in enumerate("yx", 1)],
        "fraction_bits": FRACTION_BITS if fixed else 0,
        "layer": layer,
        "shape": source.shape,
    }
    items = (ceiling(channels, epilogue.width), node.output.size // channels)
    yield Candidate(
        "plain", (generate("resize", parameters, items, 8 * node.output.size, epilogue=epilogue, **fields),)
    )
