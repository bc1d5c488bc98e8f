"""Lowers chains of elementwise layers."""

import math
from collections.abc import Iterator

from armnn_cl.compiler.epilogue import Epilogue, widest_split, working_type
from armnn_cl.compiler.fusion.steps import Step, is_bulky
from armnn_cl.compiler.kernel import Candidate, Context, Parameters, generate, lowers
from armnn_cl.ir.rounding import along_axis
from armnn_cl.ir.sizes import (
    ceiling,
    is_open,
)
from armnn_cl.layers.elementwise import Elementwise


@lowers(Elementwise)
def lower_elementwise(step: Step, context: Context) -> Iterator[Candidate]:
    """The whole chain is an epilogue, applied to the first input."""
    source, result = step.chain[0].inputs[0], step.outputs[0]
    scales = [along_axis(tensor)[0] for node in step.chain for tensor in (*node.inputs, node.output)]
    runs = [context.aliases[x].run for x, _ in context.stores_of(step) if x in context.aliases]
    runs = [result.shape[-1]] if step.parts or step.moves else [result.size, *runs]
    split = widest_split(result.shape, [*step.inputs, *scales], runs)
    if (
        not is_open(*result.shape[max(split - 1, 0) :])
        and math.prod(result.shape[split:]) < context.target.vector_width
    ):
        # Constants for each of a few channels, as in a picture's normalization, are repeated along a line.
        computed = [tensor for tensor in step.inputs if tensor.value is None]
        split = max(widest_split(result.shape, computed, runs), split - 1)
    columns = math.prod(result.shape[split:])
    # GPUs spell a 64-bit division out bit by bit, for each lane.
    scalar = any(is_bulky(node) and node.output.dtype.itemsize == 8 for node in step.chain)
    epilogue = Epilogue(step, context, split, 1 if scalar else context.width(columns), working_type(source))
    parameters = Parameters(context)
    first = epilogue.operand("input", source, parameters)
    epilogue.append(step.chain, source)
    items, work = (ceiling(columns, epilogue.width), result.size // columns), 4 * result.size * len(step.chain)
    yield Candidate("plain", (generate("elementwise", parameters, items, work, epilogue=epilogue, kernel=first),))
