"""Lowers the layers that walk each line of one axis from end to end: rankings and running totals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl import layers
from armnn_cl.compiler.epilogue import Epilogue
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Parameter, Parameters, generate, lowers
from armnn_cl.compiler.ops.teams import by_teams
from armnn_cl.compiler.strides import row_major
from armnn_cl.compiler.template_functions import digit, scaled
from armnn_cl.ir.sizes import as_size, ceiling, known_equal


@dataclass(frozen=True)
class Lines:
    """Lines of `length` places that lie `stride` apart."""

    length: int
    stride: int

    @property
    def start(self) -> str:
        """The first place of the line whose number is in `line`."""
        if known_equal(self.stride, 1):
            return scaled("line", self.length)
        return f"{digit('line', self.stride)} * {self.length * self.stride} + {digit('line', 1, self.stride)}"


@dataclass(frozen=True)
class Ranking:
    """What `rank.mako` takes. Without `indices`, they go through the epilogue in place of the values."""

    input: Parameter
    indices: Parameter | None
    source: Lines
    result: Lines
    largest: bool

    @property
    def key_type(self) -> str:
        """The integers that stand for the elements in comparisons."""
        return "long" if self.input.ctype == "long" else "int"


@dataclass(frozen=True)
class Scan:
    """What `scan.mako` takes. A place of its lines is a row of the epilogue's."""

    input: Parameter
    lines: Lines
    multiplies: bool
    exclusive: bool
    reverse: bool


@lowers(layers.ArgMinMax, layers.TopK)
def lower_ranking(step: Step, context: Context) -> Iterator[Candidate]:
    """ArgMinMax is a TopK of one."""
    node = step.chain[0]
    layer, source = node.layer, node.inputs[0]
    parameters = Parameters(context)
    buffer = parameters.read("input", source)
    if isinstance(layer, layers.TopK):
        k, largest, indices = as_size(layer.k), layer.largest, parameters.write("indices", node.outputs[1])
    else:
        assert isinstance(layer, layers.ArgMinMax)
        k, largest, indices = 1, layer.operation == "Max", None
    epilogue = Epilogue(step, context, len(node.output.shape), 1, buffer.working_type if indices else "int").complete()
    length, stride = source.shape[layer.axis], row_major(source.shape)[layer.axis]
    kernel, work = Ranking(buffer, indices, Lines(length, stride), Lines(k, stride), largest), 4 * k * source.size
    yield from by_teams("rank", parameters, source.size // length, length, work, kernel=kernel, epilogue=epilogue)


@lowers(layers.CumSum, layers.CumProd)
def lower_scan(step: Step, context: Context) -> Iterator[Candidate]:
    """Vectors lie along the last axis, unless that is the one walked."""
    node = step.chain[0]
    layer, shape = node.layer, node.output.shape
    assert isinstance(layer, layers.CumSum | layers.CumProd)
    split = max(layer.axis % len(shape) + 1, len(shape) - 1)
    parameters = Parameters(context)
    buffer = parameters.read("input", node.inputs[0])
    epilogue = Epilogue(step, context, split, context.width(math.prod(shape[split:])), buffer.working_type).complete()
    lines = Lines(shape[layer.axis], row_major(shape)[layer.axis] // epilogue.columns)
    kernel = Scan(buffer, lines, isinstance(layer, layers.CumProd), layer.exclusive, layer.reverse)
    items = (ceiling(epilogue.columns, epilogue.width), math.prod(shape[:split]) // lines.length)
    yield Candidate(
        "plain", (generate("scan", parameters, items, layer.flops(node), kernel=kernel, epilogue=epilogue),)
    )
