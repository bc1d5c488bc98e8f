"""From GpuAcc's segments to each step's candidate kernels."""

from collections.abc import Callable, Iterator, Sequence

from armnn_cl import layers
from armnn_cl.codegen import convolution, movement, pointwise, reduction, window
from armnn_cl.codegen.grouping import Step, group, is_elementwise
from armnn_cl.codegen.kernel import Candidate, Context
from armnn_cl.codegen.precision import half_steps, half_tensors
from armnn_cl.graph import Layer
from armnn_cl.scheduler import Policy, Segment
from armnn_cl.support.targets import Target

_LOWERINGS: dict[type[Layer], Callable[[Step, Context], Iterator[Candidate]]] = {
    layers.Concat: movement.lower_concat,
    layers.Convolution2d: convolution.lower_convolution,
    layers.DepthwiseConvolution2d: window.lower_depthwise,
    layers.FullyConnected: convolution.lower_convolution,
    layers.Pad: movement.lower_pad,
    layers.Pooling2d: window.lower_pooling,
    layers.Reduce: reduction.lower_reduce,
    layers.Reshape: movement.lower_view,
    layers.Resize: pointwise.lower_resize,
    layers.Softmax: reduction.lower_softmax,
}


class Lowering:
    """The steps of GpuAcc's segments, and how their tensors are stored, for one target."""

    def __init__(self, segments: Sequence[Segment], target: Target, policy: Policy) -> None:
        self.steps_by_segment = dict(zip(segments, group(segments), strict=True))
        self.steps = [step for steps in self.steps_by_segment.values() for step in steps]
        self._halved = half_steps(self.steps, policy)
        self.context = Context(target, half_tensors(self.steps, self._halved, segments))

    def candidates(self, step: Step) -> Iterator[Candidate]:
        """The ways to run a step, the most promising first. Each is generated only when it is asked for."""
        first = step.nodes[0]
        lower = pointwise.lower_elementwise if is_elementwise(first) else _LOWERINGS[type(first.layer)]
        return lower(step, Context(self.context.target, self.context.halves, step in self._halved))
