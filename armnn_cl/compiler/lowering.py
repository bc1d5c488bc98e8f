"""From GpuAcc's segments to each step's candidate kernels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from armnn_cl.compiler.aliases import find_inlays
from armnn_cl.compiler.fusion.steps import Step, count_uses, group
from armnn_cl.compiler.history import History
from armnn_cl.compiler.kernel import LOWERINGS, Candidate, Context, Flag, Launch
from armnn_cl.compiler.ops import (
    attention,  # noqa: F401 (they register lowerings)
    elementwise,  # noqa: F401 (they register lowerings)
    gru,  # noqa: F401 (they register lowerings)
    lstm,  # noqa: F401 (they register lowerings)
    movement,  # noqa: F401 (they register lowerings)
    reduction,  # noqa: F401 (they register lowerings)
    resize,  # noqa: F401 (they register lowerings)
    weighted,  # noqa: F401 (they register lowerings)
    window,  # noqa: F401 (they register lowerings)
)
from armnn_cl.compiler.precision import choose_halves, widened_tensors
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.layers.checked import possible_error
from armnn_cl.placement.scheduler import Policy, Segment
from armnn_cl.placement.targets import Target

Preference = Callable[[Step, Context, Sequence[str]], str | None]  # picks one of a step's candidates, by label


class Lowering:
    """The steps of GpuAcc's segments, and how their tensors are stored, for one target."""

    def __init__(
        self,
        segments: Sequence[Segment],
        target: Target,
        policy: Policy,
        history: History | None = None,
        preference: Preference | None = None,
    ) -> None:
        self._preference = preference
        self.steps_by_segment = dict(zip(segments, group(segments, target), strict=True))
        self.steps = [step for steps in self.steps_by_segment.values() for step in steps]
        self._halved, halves = choose_halves(self.steps, segments, policy)
        general, self._ragged = history.note(self.steps, target) if history else (False, set())
        widened = widened_tensors(self.steps, segments) if target.serial else frozenset()
        context = Context(target, halves, widened, general=general)
        context = replace(context, flags=_flags(self.steps))
        self.context = replace(context, inlays=find_inlays(self.steps, count_uses(segments), context.stored))

    def candidates(self, step: Step, lanes: int | None = None) -> Iterator[Candidate]:
        """The ways to run a step: the preferred one, then the most promising first."""
        if step.is_view:
            return iter([Candidate("view", ())])
        lower = next(LOWERINGS[kind] for kind in type(step.chain[0].layer).__mro__ if kind in LOWERINGS)
        context = replace(self.context, half_arithmetic=step in self._halved, ragged=step in self._ragged, lanes=lanes)
        if self._preference is None:
            return lower(step, context)
        listed = list(lower(step, context))
        preferred = self._preference(step, context, [candidate.label for candidate in listed])
        return iter(sorted(listed, key=lambda candidate: candidate.label != preferred))

    def spares(self) -> list[Launch]:
        """Launches that are never run, with the kernels that much shorter or longer extents will need."""
        forms = (
            (step, lanes)
            for step in self.steps
            if step in self._ragged
            for lanes in (1, self.context.target.vector_width)
        )
        return [launch for step, lanes in forms for launch in next(self.candidates(step, lanes)).launches]


def _flags(steps: Sequence[Step]) -> dict[Node, Flag]:
    """Give a flag to each node that can fail at run time. They are numbered in the order in which they run."""
    messages = {node: message for step in steps for node in step.chain if (message := possible_error(node))}
    buffer = Tensor("flags", TensorInfo((len(messages),), DataType.Signed32))
    return {node: Flag(buffer, number, message) for number, (node, message) in enumerate(messages.items())}
