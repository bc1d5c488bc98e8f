"""Plans: a network at fixed sizes, placed and loaded; and the checks on what a run is given."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from armnn_cl.backends import Backend, Timing, Watch
from armnn_cl.errors import InputError
from armnn_cl.graph import Network, Node
from armnn_cl.scheduler import Placement, segment
from armnn_cl.tensor import Array, Shape, TensorInfo

Feed = Mapping[str, Array] | Array


class Plan:
    """Runs a network's segments in turn. One run at a time."""

    def __init__(self, network: Network, placements: dict[Node, Placement], backends: Mapping[str, Backend]) -> None:
        self.network, self.placements = network, placements
        start = time.perf_counter()
        self._segments = segment(network, placements)
        self._programs = {
            name: backend.load(own)
            for name, backend in backends.items()
            if (own := [part for part in self._segments if part.backend == name])
        }
        self.load_seconds = time.perf_counter() - start
        self.held_bytes = sum(program.held_bytes for program in self._programs.values())

    def run(
        self,
        feed: Mapping[str, Array],
        states: dict[str, Array],
        timings: list[Timing] | None = None,
        watch: Watch | None = None,
    ) -> dict[str, Array]:
        """The outputs for a checked feed, which share memory with nothing else. `states` is brought up to date."""
        values = {tensor: feed[name] for name, tensor in self.network.inputs.items()}
        for name, state in self.network.states.items():
            kept = states.get(name, state.initial)
            values[state.current] = kept if kept.shape == state.initial.shape else state.initial
        taken = {id(array) for array in values.values()}
        for part in self._segments:
            self._programs[part.backend].run(part, values, timings, watch)
        for name, state in self.network.states.items():
            states[name] = np.array(values.get(state.next, state.next.value))
        outputs = {}
        for name, tensor in self.network.outputs.items():
            array = values[tensor] if tensor.value is None else tensor.value.view()
            fresh = array.flags.owndata and array.flags.c_contiguous and id(array) not in taken
            taken.add(id(array))
            outputs[name] = array if fresh else array.copy()
        return outputs

    def close(self) -> None:
        """Free the backends' memory."""
        for program in self._programs.values():
            program.close()


def checked_shapes(shapes: Mapping[str, Sequence[int]], inputs: Mapping[str, TensorInfo]) -> dict[str, Shape]:
    """Shapes for some of the inputs, each of which fits its input."""
    checked = {}
    for name, shape in shapes.items():
        if name not in inputs:
            raise InputError(f"the model has no input {name!r}; its inputs are {_listed(inputs)}")
        declared = inputs[name].shape
        if np.ndim(shape) != 1 or not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
            raise InputError(f"the shape of input {name!r} is {shape}; must be a sequence of sizes")
        checked[name] = tuple(map(int, shape))
        if len(shape) != len(declared) or any(
            wanted not in (None, size) for size, wanted in zip(shape, declared, strict=True)
        ):
            raise InputError(f"input {name!r} has the shape {checked[name]}; must have {declared}")
    return checked


def checked_feed(feed: Feed, inputs: Mapping[str, TensorInfo]) -> dict[str, Array]:
    """An array of the right type and shape for each input. Nothing is converted."""
    if not isinstance(feed, Mapping):
        if len(inputs) != 1:
            raise InputError(f"the model has {len(inputs)} inputs; pass a dict with {_listed(inputs)}")
        feed = dict.fromkeys(inputs, feed)
    try:
        arrays = {name: np.asarray(value) for name, value in feed.items()}
    except ValueError as error:
        raise InputError(f"an input is not an array: {error}") from None
    checked_shapes({name: array.shape for name, array in arrays.items()}, inputs)
    for name, info in inputs.items():
        if name not in arrays:
            raise InputError(f"input {name!r} is missing; the model's inputs are {_listed(inputs)}")
        if arrays[name].dtype != info.dtype:
            raise InputError(f"input {name!r} is {arrays[name].dtype}; must be {info.dtype}")
    return arrays


def _listed(inputs: Mapping[str, TensorInfo]) -> str:
    return ", ".join(f"{name!r} ({info})" for name, info in inputs.items())
