"""Lowers DynamicQuantizeLinear: one launch finds the range of each part, and the next joins those and quantizes."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, Parameter, Parameters, divides, generate, lowers
from armnn_cl.compiler.ops.teams import MIN_SHARE
from armnn_cl.compiler.ops.walks import WAVES, Sharing
from armnn_cl.compiler.scratch import needs_scratch, scratch
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import ceiling, is_open, known_divisor
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.layers import DynamicQuantizeLinear

SMALL = 4096  # elements, which one work-group quantizes in less time than a second launch takes


@dataclass(frozen=True)
class Run:
    """A buffer's `count` elements, in vectors of `width`. They are cut into `parts`, one for each work-group."""

    buffer: Parameter
    count: int
    width: int
    parts: int

    @property
    def vectors(self) -> int:
        """How many cover the elements."""
        return ceiling(self.count, self.width)

    @property
    def share(self) -> int:
        """The vectors of a part."""
        return ceiling(self.vectors, self.parts)

    @property
    def aligned(self) -> bool:
        """Whether the last vector, too, starts at a multiple of the width."""
        return divides(self.width, self.count)


@dataclass(frozen=True)
class Quantizing:
    """What `dynamic_quantize.mako` takes. It stores the range of `scanned`, or quantizes `source` by it."""

    sharing: Sharing
    scanned: Run
    source: Run | None
    results: dict[str, Parameter]


def _team(context: Context) -> int:
    target = context.target
    most = 1 if target.serial else min(2 * target.team, target.limits.group_size, target.limits.group_sides[0])
    return 1 << most.bit_length() - 1


def _parts(node: Node, context: Context) -> int:
    """Return how many work-groups share the input: enough to hide the latency of memory, whatever an open size is."""
    target, size, team = context.target, node.output.size, _team(context)
    most = ceiling(WAVES * target.busy_items * target.compute_units, team)
    if is_open(size):
        return most
    return 1 if size <= SMALL else min(most, ceiling(size, team * MIN_SHARE * target.vector_width))


@needs_scratch(DynamicQuantizeLinear)
def _describe_scratch(node: Node, context: Context) -> list[TensorInfo]:
    parts = _parts(node, context)
    return [TensorInfo((parts, 2), DataType.Float32)] if parts > 1 else []


@lowers(DynamicQuantizeLinear)
def lower_dynamic_quantization(step: Step, context: Context) -> Iterator[Candidate]:
    """Each work-group of the second launch joins the parts' ranges for itself, which spares a third launch."""
    node = step.chain[0]
    source, parts, width = node.inputs[0], _parts(node, context), context.width(node.output.size)

    def launch(team: int, ranges: Tensor | None, quantizes: bool) -> Launch:
        parameters = Parameters(context)
        scanned = whole = Run(parameters.read("input", source), source.size, width, parts)
        if ranges and quantizes:  # the range of all the lows and highs is that of the input
            lanes = known_divisor(ranges.size, context.target.vector_width)
            scanned = Run(parameters.read("ranges", ranges), ranges.size, lanes, 1)
        written = [("ranges", ranges)] if ranges and not quantizes else node.results
        results = {role: parameters.write(role, tensor) for role, tensor in written}
        kernel = Quantizing(Sharing(parts, team), scanned, whole if quantizes else None, results)
        group = (team, 1) if team > 1 else None
        return generate("dynamic_quantize", parameters, (team, parts), 2 * source.size, group, kernel=kernel)

    def launches(team: int) -> tuple[Launch, ...]:
        ranges = next(iter(scratch(step, context)), None)
        return (*([launch(team, ranges, False)] if ranges else []), launch(team, ranges, True))

    for team in dict.fromkeys((_team(context), 1)):
        yield Candidate(f"team of {team}", functools.partial(launches, team))
