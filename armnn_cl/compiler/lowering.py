"""From GpuAcc's segments to each step's candidate kernels."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from armnn_cl.compiler import ops  # noqa: F401 (its modules register the lowerings)
from armnn_cl.compiler.aliases import Aliases
from armnn_cl.compiler.caches import CacheFinder
from armnn_cl.compiler.costs import with_costs
from armnn_cl.compiler.fusion.channels import ChannelFusion
from armnn_cl.compiler.fusion.steps import Step, count_uses, fuse
from armnn_cl.compiler.kernel import Candidate, Context, Flag, Launch, lowering_of, with_declared_group
from armnn_cl.compiler.precision import choose_halves, widened_tensors
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import (
    indicator,
    minimum,
)
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.layers.checked import possible_error
from armnn_cl.placement.policy import Policy
from armnn_cl.placement.scheduler import Segment
from armnn_cl.placement.targets import Target


class Lowering:
    """The steps of GpuAcc's segments, and how their tensors are stored, for one target.

    Caches are looked for among `inputs`, which are the tensors that a run is given. `exact` ones never become halves.
    """

    def __init__(
        self,
        segments: Sequence[Segment],
        target: Target,
        policy: Policy,
        shares_weights: bool = False,
        inputs: Collection[Tensor] = (),
        exact: Collection[Tensor] = (),
    ) -> None:
        uses = count_uses(segments)
        finder = CacheFinder(dict(zip(segments, fuse(segments, target), strict=True)), uses, inputs)
        fused, self.caches, self.outermost = finder.steps, finder.caches, finder.outermost
        self._halved, halves = choose_halves([step for steps in fused for step in steps], segments, policy, exact)
        if not target.serial:  # a CPU runs a segment as one launch anyway
            fusion = ChannelFusion(uses, self._halved, halves, target.vector_width)
            fused = [fusion.fuse(steps) for steps in fused]
            self._halved, halves = fusion.halved, frozenset(fusion.halves)
        self.steps_by_segment = dict(zip(segments, fused, strict=True))
        self.steps = [step for steps in fused for step in steps]
        widened = widened_tensors(self.steps, segments) if target.serial else frozenset()
        context = Context(target, halves, widened, shares_weights=shares_weights, flags=_flags(self.steps))
        aliases = Aliases(self.steps, uses, context.stored, may_copy=not target.serial)
        self._seconds = aliases.seconds
        halves |= {tensor for tensor, place in aliases.places.items() if place.whole in halves}
        self.context = replace(
            context, halves=halves, aliases=aliases.places, stores=aliases.stores, in_place=frozenset(aliases.in_place)
        )

    def context_of(self, step: Step) -> Context:
        """Return what a step's kernels depend on."""
        return replace(self.context, half_arithmetic=step in self._halved)

    def copies_of(self, step: Step) -> Sequence[tuple[Tensor, Tensor]]:
        """Return each tensor that a step reads or writes in a second place, and the tensor that lies there."""
        return self._seconds.get(step.outputs[0], ())

    def candidates(self, step: Step) -> Iterator[Candidate]:
        """Yield the ways to run a step, the most promising first."""
        if step.is_view:
            yield Candidate("view", ())
            return
        extents: list[int] = []
        for candidate in lowering_of(step.chain[0])(step, replace(self.context_of(step), wide_extents=extents)):
            yield Candidate(candidate.label, functools.partial(self._for_any_extent, step, candidate, extents))

    def _for_any_extent(self, step: Step, candidate: Candidate, extents: list[int]) -> tuple[Launch, ...]:
        """Add launches for the sizes at which an open extent holds no whole vector. Each size runs only one set.

        A guard would do as well, but the first short sequence or the first long one would then wait for the compiler.
        """
        wide = with_costs(step, self.context, candidate.launches)
        if not extents:
            return tuple(with_declared_group(launch, self.context.target) for launch in wide)
        fits = indicator(functools.reduce(minimum, extents), self.context.target.vector_width)
        narrow = with_costs(step, self.context, next(lowering_of(step.chain[0])(step, self.context_of(step))).launches)
        gated = [(launch, fits) for launch in wide] + [(launch, 1 - fits) for launch in narrow]
        gated = [(with_declared_group(launch, self.context.target), runs) for launch, runs in gated]
        return tuple(replace(launch, items=(launch.items[0], launch.items[1] * runs)) for launch, runs in gated)


def _flags(steps: Sequence[Step]) -> dict[Node, Flag]:
    """Give a flag to each node that can fail at run time. They are numbered in the order in which they run."""
    messages = {node: message for step in steps for node in step.chain if (message := possible_error(node))}
    buffer = Tensor("flags", TensorInfo((len(messages),), DataType.Signed32))
    return {node: Flag(buffer, number, message) for number, (node, message) in enumerate(messages.items())}
