"""How an importer of any format ends a stage where data decides a shape or a branch."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.errors import Error
from armnn_cl.importers.loops import Passed
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import Continuation, Network
from armnn_cl.ir.guards import aside
from armnn_cl.ir.sizes import example, example_shape
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo

_LIKELY_COUNTS = (10, 0, 1)  # of selected elements: some, and the two that most often need a plan of their own

Step = TypeVar("Step")


class ValueNeededError(Exception):
    """Data decides a shape or a branch here. The stage ends, and the node is converted anew with the value."""

    def __init__(self, tensor: Tensor, *guesses: ArrayLike) -> None:
        self.tensor, shape = tensor, example_shape(tensor.shape)
        with aside():
            likely = [np.asarray(guess).astype(tensor.dtype) for guess in guesses]
        self.guesses = [np.resize(x, shape) if x.ndim else np.broadcast_to(x, shape) for x in likely]


def likely_counts(most: int) -> list[int]:
    """Return guesses at how many of so many elements data selects."""
    return [min(example(most), count) for count in _LIKELY_COUNTS]


def filled(declared: TensorInfo, like: TensorInfo) -> TensorInfo:
    """Guess the open sizes of a stand-in's result: those of its first input if it has that rank, and otherwise 1."""
    guesses = like.shape if len(like.shape) == len(declared.shape) else (1,) * len(declared.shape)
    shape = tuple(guess if size is None else size for size, guess in zip(declared.shape, guesses, strict=True))
    return replace(declared, shape=shape)


class Postponed(Generic[Step]):
    """The steps of a conversion that wait for the next stage, and what that stage must first learn from a run.

    A step that needs a value, or a stand-in's result, is put off together with all that depends on it. The other steps
    go on, so that everything that one stage can find out is read back at once. Importers name tensors by any keys.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._blocked: set[Hashable] = set()  # what only the next stage may read
        self._needed: dict[Tensor, Sequence[Array]] = {}  # each with its guesses
        self._observed: dict[Tensor, TensorInfo | None] = {}

    @property
    def awaits_run(self) -> bool:
        """Whether a step waits for a value or a shape. If none does, the first step that was put off is a loop."""
        return bool(self._needed or self._observed)

    def blocks(self, read: Iterable[Hashable]) -> bool:
        """Return whether a step that reads these keys must be put off."""
        return bool(self._blocked) and not self._blocked.isdisjoint(read)

    def add(self, step: Step, written: Iterable[Hashable]) -> None:
        """Put a step off."""
        self.steps.append(step)
        self._blocked.update(written)

    def observe(self, key: Hashable, tensor: Tensor, declared: TensorInfo | None) -> None:
        """Let nothing read a tensor before a run has shown its shape."""
        self._observed[tensor] = declared
        self._blocked.add(key)

    def need(
        self, needed: ValueNeededError, inputs: list[Tensor | None], attempt: Callable[[list[Tensor | None]], object]
    ) -> None:
        """Note a value that a step needs, and `attempt` the step with its guess, to learn whether it needs others."""
        while True:
            self._needed.setdefault(tensor := needed.tensor, needed.guesses)
            guess = Tensor(tensor.name, tensor.resized(needed.guesses[0].shape), needed.guesses[0])
            inputs = [guess if other is tensor else other for other in inputs]
            if not any(other and other.value is None for other in inputs):
                return
            try:
                with aside():  # nothing of the attempt is kept
                    attempt(inputs)
            except ValueNeededError as further:
                if further.tensor in inputs:
                    needed = further
                    continue
            except (Error, NotUnderstoodError):
                pass
            return

    def cut(
        self,
        network: Network,
        live: Iterable[Tensor],
        rewrite: Callable[[Network], Network],
        resume: Callable[[Network, Passed], Network],
    ) -> Network:
        """End the stage. The `live` tensors, which the rest reads, become its outputs and the next stage's inputs."""
        computed = dict.fromkeys(tensor for tensor in live if tensor.value is None)
        names = {tensor: f"{number}:{tensor.name}" for number, tensor in enumerate(computed)}
        network.outputs.update({name: tensor for tensor, name in names.items()})

        def resumed(following: Network, tensors: Mapping[str, Tensor]) -> Network:
            return resume(following, {old: tensors[name] for old, name in names.items()})

        guesses = [
            {names[tensor]: own[min(rank, len(own) - 1)] for tensor, own in self._needed.items()}
            for rank in range(max(map(len, self._needed.values()), default=1))
        ]
        observed = {names[tensor]: info for tensor, info in self._observed.items() if tensor in names}
        network = rewrite(network)
        network.continuation = Continuation(observed, list(guesses[0]), guesses, resumed)
        return network
