"""The reference's own run of a model, kept in step with the device's, which shows how errors add up."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from armnn_cl.checking.comparison import error_of
from armnn_cl.checking.tolerance import is_float
from armnn_cl.errors import Error
from armnn_cl.ir.graph import Node, Trait, arrays_of
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers import StandIn
from armnn_cl.layers.movement import Movement
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.runtime.timing import Values


class Shadow:
    """Follows a run through these stages. A tensor is dropped after its last reader.

    At each turn of a loop, and behind it, the reference starts again from the device's values.
    """

    def __init__(self, stages: Sequence[SizedGraph]) -> None:
        self._values: Values = {}
        self._readers = Counter(tensor for stage in stages for node in stage.nodes for tensor in node.inputs)
        self._handed = {  # to a stage, by the one before
            tensor: before.outputs[name]
            for before, after in itertools.pairwise(stages)
            if before.plan.continuation and not before.plan.continuation.loop
            for name, tensor in after.inputs.items()
            if name in before.plan.outputs
        }
        self._readers.update(self._handed.values())
        self._probabilities: set[Tensor] = set()
        self.errors: dict[Tensor, float] = {}
        self.decided: set[Tensor] = set()  # behind an index or a truth value that came out otherwise

    def follow(self, nodes: Sequence[Node], stored: Values, known: Values) -> Values:
        """Return the reference's values of what a step stored.

        `known` holds them for the case that its inputs agree.
        """
        made = {tensor for node in nodes for tensor in node.outputs}
        ours = {tensor: array for tensor, array in stored.items() if tensor not in made}
        right = {x: self._values.get(self._origin(x), array).astype(x.dtype, copy=False) for x, array in ours.items()}
        same = all(np.array_equal(right[tensor], array) for tensor, array in ours.items())
        right |= known if same else _computed(nodes, right) or known
        for node in nodes:
            self._note(node)
        for tensor in made.intersection(stored):
            self._values[tensor] = right[tensor]
            # Probabilities that are all but zero differ by large factors, and nobody minds.
            self.errors[tensor] = error_of(stored[tensor], right[tensor], least=tensor in self._probabilities)
            if self.errors[tensor] and not (is_float(tensor) or tensor.quantized):
                self.decided.update(made)
        for tensor in (tensor for node in nodes for tensor in (*node.inputs, *node.outputs)):
            if self._readers[tensor] <= 0:
                self._values.pop(tensor, None)
        return right

    def error(self, tensor: Tensor) -> float:
        """Return the error that a tensor has accumulated."""
        return self.errors.get(self._origin(tensor), 0)

    def _note(self, node: Node) -> None:
        self._readers.subtract(node.inputs)
        sources = [self._origin(tensor) for tensor in node.inputs]
        moved = isinstance(node.layer, Movement) and sources[0] in self._probabilities
        if moved or Trait.PROBABILITIES in node.layer.traits(node):
            self._probabilities.update(node.outputs)
        if not self.decided.isdisjoint(sources):
            self.decided.update(node.outputs)

    def _origin(self, tensor: Tensor) -> Tensor:
        while tensor in self._handed:
            tensor = self._handed[tensor]
        return tensor


def _computed(nodes: Sequence[Node], inputs: Values) -> Values | None:
    """Return the reference's own results, or None: a user's function is called only as often as in a run."""
    values = dict(inputs)
    for node in nodes:
        if isinstance(node.layer, StandIn):
            return None
        try:
            with np.errstate(all="ignore"):
                results = node.layer.bind(node)(arrays_of(node.inputs, values))
        except Error:
            return None
        values.update(zip(node.outputs, map(np.asarray, results), strict=True))
    return values
