"""Lowers sampling at the points of a grid."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, generate, lowers
from armnn_cl.ir.sizes import ceiling
from armnn_cl.ir.tensor import Shape
from armnn_cl.layers.sampling import FAR, GridSample


@dataclass(frozen=True)
class Sampling:
    """What `grid_sample.mako` takes. Each image has these spatial `sizes`, and so many `points` of the grid."""

    input: Parameter
    grid: Parameter
    layer: GridSample
    sizes: Shape
    points: int
    far: float = FAR


@lowers(GridSample)
def lower_grid_sample(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item computes one vector of a point's channels, so neighbours read each pixel's cache lines together."""
    node, parameters = step.chain[0], Parameters(context)
    layer, (source, grid), shape = node.layer, node.inputs, node.output.shape
    assert isinstance(layer, GridSample)
    buffers = parameters.read("input", source), parameters.read("grid", grid)
    kernel = Sampling(*buffers, layer, source.shape[1:-1], math.prod(shape[1:-1]))
    epilogue = Epilogue(step, context, len(shape) - 1, context.width(shape[-1]), "float").complete()
    items = (ceiling(shape[-1], epilogue.width), math.prod(shape[:-1]))
    launch = generate("grid_sample", parameters, items, 4 * layer.flops(node), kernel=kernel, epilogue=epilogue)
    yield Candidate("plain", (launch,))
