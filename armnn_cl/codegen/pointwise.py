"""Lowers the layers in which each result has its own few inputs: elementwise chains and resizing."""

import math
from collections.abc import Iterator

from armnn_cl.codegen.epilogue import Epilogue, widest_split
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.kernel import Candidate, Context, Launch, Parameters, ceiling, generate
from armnn_cl.layers import Resize
from armnn_cl.layers.resize import FRACTION_BITS


def _working_type(quantized: bool) -> str:
    return "int" if quantized else "float"


def _launch(template: str, step: Step, parameters: Parameters, epilogue: Epilogue, **fields: object) -> Launch:
    parameters.items += epilogue.parameters.items
    size = step.outputs[0].size
    items = (ceiling(epilogue.columns, epilogue.width), size // epilogue.columns)
    return generate(template, parameters, items, 4 * size * len(step.nodes), epilogue=epilogue, **fields)


def lower_elementwise(step: Step, context: Context) -> Iterator[Candidate]:
    """The whole chain is an epilogue, applied to the first input."""
    source, result = step.nodes[0].inputs[0], step.outputs[0]
    split = widest_split(result.shape, step.inputs)
    columns = math.prod(result.shape[split:])
    epilogue = Epilogue(step, context, split, context.width(columns), _working_type(source.quantized))
    parameters = Parameters(context)
    first = epilogue.operand("input", source, parameters)
    epilogue.append(step.nodes, source)
    yield Candidate("plain", (_launch("elementwise", step, parameters, epilogue, input=first),))


def lower_resize(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item computes a vector of one pixel's channels."""
    layer, source = step.nodes[0].layer, step.nodes[0].inputs[0]
    assert isinstance(layer, Resize)
    epilogue = Epilogue(step, context, 3, context.width(source.shape[3]), _working_type(source.quantized)).complete()
    parameters = Parameters(context)
    fixed = layer.in_fixed_point(source)
    number = parameters.integer if fixed else parameters.real
    fields = {
        "input": parameters.read("input", source),
        "steps": [number(f"{name}_step", layer.step(source, axis)) for axis, name in enumerate("yx", 1)],
        "fraction_bits": FRACTION_BITS if fixed else 0,
    }
    yield Candidate(
        "plain", (_launch("resize", step, parameters, epilogue, layer=layer, shape=source.shape, **fields),)
    )
