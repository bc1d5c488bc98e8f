"""Plans: a network at fixed sizes, placed and loaded; and the checks on what a run is given."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from armnn_cl.errors import DeviceError, InputError, NoKernelError, RefusedLaunchError
from armnn_cl.ir.graph import Network, Node
from armnn_cl.ir.tensor import Array, Shape, TensorInfo
from armnn_cl.placement.rules import GPU, REFERENCE, refusals
from armnn_cl.placement.scheduler import Placement, Segment, segment
from armnn_cl.runtime import Backend, Program, Timing, Values, Watch

Feed = Mapping[str, Array] | Array


class Plan:
    """Runs a network's segments in turn. One run at a time.

    If it may `fall_back`, layers for which the driver takes no kernel move to CpuRef.
    """

    def __init__(
        self,
        network: Network,
        placements: dict[Node, Placement],
        backends: Mapping[str, Backend],
        fall_back: bool = False,
    ) -> None:
        self.network, self.placements = network, placements
        self._backends, self._fall_back = backends, fall_back
        self.moved: dict[str, Placement] = {}  # by name, the layers that fell back
        self.faults: list[str] = []  # of the driver, which other kernels work around
        self._segments: list[Segment] = []
        self._programs: dict[str, Program] = {}
        self.load_seconds, self.held_bytes = 0.0, 0
        self._load()

    def run(
        self,
        feed: Mapping[str, Array],
        states: dict[str, Array],
        timings: list[Timing] | None = None,
        watch: Watch | None = None,
    ) -> dict[str, Array]:
        """The outputs for a checked feed, which share memory with nothing else. `states` is brought up to date."""
        given = {tensor: feed[name] for name, tensor in self.network.inputs.items()}
        for name, state in self.network.states.items():
            kept = states.get(name, state.initial)
            given[state.current] = kept if kept.shape == state.initial.shape else state.initial
        taken = {id(array) for array in given.values()}
        values = self._compute(given, timings, watch)
        outputs = {}
        for name, tensor in self.network.outputs.items():
            array = values[tensor] if tensor.value is None else tensor.value.view()
            fresh = array.flags.owndata and array.flags.c_contiguous and id(array) not in taken
            taken.add(id(array))
            outputs[name] = array if fresh else array.copy()
        # Last and at once, so that a run that fails or is interrupted leaves the state as it was.
        states.update({name: np.array(values.get(x.next, x.next.value)) for name, x in self.network.states.items()})
        return outputs

    def close(self) -> None:
        """Free the backends' memory."""
        for program in self._programs.values():
            program.close()
        self._programs = {}

    def _compute(self, given: Values, timings: list[Timing] | None, watch: Watch | None) -> Values:
        earlier = len(timings or ())
        while True:
            values = dict(given)
            try:
                for part in self._segments:
                    self._programs[part.backend].run(part, values, timings, watch)
            except RefusedLaunchError:
                if timings:
                    del timings[earlier:]
                self._load()
            else:
                return values

    def _load(self) -> None:
        """If it fails, the programs from before stay."""
        start, moved = time.perf_counter(), dict(self.moved)
        while True:
            placements = {node: moved.get(node.name, where) for node, where in self.placements.items()}
            segments = segment(self.network, placements)
            own = {name: [part for part in segments if part.backend == name] for name in (GPU, REFERENCE)}
            try:
                with np.errstate(all="ignore"):  # constants may be NaNs, or overflow as they are packed
                    programs = {name: self._backends[name].load(parts) for name, parts in own.items() if parts}
                break
            except NoKernelError as error:
                moved |= self._replacements(error.reasons)
        replaced = self._programs
        self.placements, self.moved, self._segments, self._programs = placements, moved, segments, programs
        for program in replaced.values():
            program.close()
        self.faults = [fault for program in programs.values() for fault in program.faults]
        self.load_seconds += time.perf_counter() - start
        self.held_bytes = sum(program.held_bytes for program in programs.values())

    def _replacements(self, reasons: Mapping[str, str]) -> dict[str, Placement]:
        nodes = [node for node in self.placements if node.name in reasons]
        if stuck := [node for node in nodes if not self._fall_back or refusals(REFERENCE, node)]:
            why = "does not run them" if self._fall_back else "is not among the backends"
            lines = [f"  {node.type} {node.name!r}: {reasons[node.name]}" for node in stuck]
            heading = f"the driver takes no kernel for {len(stuck)} of the layers, and {REFERENCE} {why}:"
            raise DeviceError("\n".join([heading, *lines])) from None
        return {node.name: Placement(REFERENCE, (f"{GPU}: {reasons[node.name]}",)) for node in nodes}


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
