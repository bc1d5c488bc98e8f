"""Notices when a model's layers come back with other sizes. From then on their kernels are general."""

from collections.abc import Sequence

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.ir.tensor import Shape
from armnn_cl.layers.convolution import Weighted
from armnn_cl.layers.elementwise import Elementwise
from armnn_cl.layers.movement import Movement
from armnn_cl.layers.recurrent import Recurrent
from armnn_cl.placement.targets import Target


class History:
    """The sizes at which each step of one model was first lowered. It affects only the kernels' speed and number."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], list[Shape]] = {}
        self._varied: set[tuple[str, str]] = set()
        self._ragged: set[tuple[str, str]] = set()

    def note(self, steps: Sequence[Step], target: Target) -> tuple[bool, set[Step]]:
        """Whether a plan's kernels should be general, and which of its steps are ragged."""
        general, ragged = False, set()
        for step in steps:
            node = step.chain[0]
            key, shapes = (node.name, node.type), [tensor.shape for tensor in (*node.inputs, *node.outputs)]
            first = self._first.setdefault(key, shapes)
            if shapes != first:
                self._varied.add(key)
            general |= key in self._varied
            if [shape[-1:] for shape in shapes] != [shape[-1:] for shape in first]:
                self._ragged.add(key)
            if _may_be_ragged(step) and (key in self._ragged or _spans_axes(step, target)):
                ragged.add(step)
        return general, ragged if general else set()


def _may_be_ragged(step: Step) -> bool:
    """Constant weights fix the channels."""
    node = step.chain[0]
    weighted = isinstance(node.layer, Weighted) and node.inputs[1].value is not None
    return not (step.is_view or weighted or isinstance(node.layer, Recurrent))


def _spans_axes(step: Step, target: Target) -> bool:
    """Whether vectors may run on over several axes, of which the last is no whole number of them."""
    node = step.chain[0]
    uneven = any(size % target.vector_width for tensor in node.outputs for size in tensor.shape[-1:])
    return uneven and isinstance(node.layer, Elementwise | Movement)
