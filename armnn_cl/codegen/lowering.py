"""From GpuAcc's segments to each step's candidate kernels."""

from collections.abc import Iterator, Sequence

from armnn_cl.codegen import convolution, elementwise, movement, recurrent, reduction, resize, window  # noqa: F401 (they register lowerings)
from armnn_cl.codegen.grouping import Step, group
from armnn_cl.codegen.kernel import LOWERINGS, Candidate, Context
from armnn_cl.codegen.precision import half_steps, half_tensors
from armnn_cl.scheduler import Policy, Segment
from armnn_cl.support.targets import Target


class Lowering:
    """The steps of GpuAcc's segments, and how their tensors are stored, for one target."""

    def __init__(self, segments: Sequence[Segment], target: Target, policy: Policy) -> None:
        self.steps_by_segment = dict(zip(segments, group(segments), strict=True))
        self.steps = [step for steps in self.steps_by_segment.values() for step in steps]
        self._halved = half_steps(self.steps, policy)
        self.context = Context(target, half_tensors(self.steps, self._halved, segments))

    def candidates(self, step: Step) -> Iterator[Candidate]:
        """The ways to run a step, the most promising first. Each is generated only when it is asked for."""
        lower = next(LOWERINGS[kind] for kind in type(step.nodes[0].layer).__mro__ if kind in LOWERINGS)
        return lower(step, Context(self.context.target, self.context.halves, step in self._halved))
