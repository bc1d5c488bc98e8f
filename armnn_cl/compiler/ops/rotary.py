"""Lowers a rotary position embedding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.accesses import Operand
from armnn_cl.compiler.epilogue import Earlier, Epilogue
from armnn_cl.compiler.fusion import Rotary
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, divides, generate, lowers
from armnn_cl.compiler.strides import Terms, offset_terms


@dataclass(frozen=True)
class Rotation:
    """What `rotary.mako` takes. A row of the input lies at the offset of `terms`, behind `start`."""

    input: Parameter
    start: Parameter
    terms: Terms
    aligned: bool
    reach: int
    cosines: Operand | Earlier
    sines: Operand | Earlier


@lowers(Rotary)
def lower_rotary(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item makes one vector, which either holds whole pairs or lies within one half of them."""
    node, parameters = step.chain[0], Parameters(context)
    layer, (source, cosines, sines), columns = node.layer, node.inputs, node.output.shape[-1]
    assert isinstance(layer, Rotary)
    view = layer.view
    width = math.gcd(context.target.vector_width, columns if layer.reach == 1 else layer.reach)
    epilogue = Epilogue(step, context, len(view.shape) - 1, width, "float")
    terms = offset_terms(view.shape[:-1], view.strides[:-1])
    kernel = Rotation(
        input=parameters.read("input", source),
        start=parameters.integer("start", view.start),
        terms=terms,
        aligned=divides(width, view.start, *(stride for _, _, stride in terms)),
        reach=layer.reach,
        cosines=epilogue.operand("cosines", cosines, parameters),
        sines=epilogue.operand("sines", sines, parameters),
    )
    items, work = (columns // width, node.output.size // columns), 12 * node.output.size
    yield Candidate(
        "plain", (generate("rotary", parameters, items, work, kernel=kernel, epilogue=epilogue.complete()),)
    )
