"""Lowers the layer that draws random numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, divides, generate, lowers
from armnn_cl.ir.sizes import ceiling
from armnn_cl.layers.random import BLOCK, Random, words


@dataclass(frozen=True)
class Draw:
    """What `random.mako` takes. Without a `seed`, the state has the key."""

    state: Parameter
    output: Parameter
    stream: list[Parameter]
    seed: list[Parameter] | None
    is_normal: bool
    size: int
    has_whole_blocks: bool


@lowers(Random)
def lower_random(step: Step, context: Context) -> Iterator[Candidate]:
    """A work-item makes the four numbers of one counter."""
    node, parameters = step.chain[0], Parameters(context)
    layer, size = node.layer, node.output.size
    assert isinstance(layer, Random)

    def passed(name: str, number: int) -> list[Parameter]:
        return [parameters.integer(f"{name}{index}", x) for index, x in enumerate(words(number).view(np.int32))]

    kernel = Draw(
        state=parameters.read("state", node.inputs[0]),
        output=parameters.write("output", node.output),
        stream=passed("stream", layer.stream),
        seed=None if layer.seed is None else passed("seed", layer.seed),
        is_normal=layer.operation == "Normal",
        size=size,
        has_whole_blocks=divides(BLOCK, size),
    )
    items = (ceiling(size, BLOCK), 1)
    yield Candidate("plain", (generate("random", parameters, items, layer.flops(node), kernel=kernel),))
