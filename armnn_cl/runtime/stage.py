"""A loaded plan, which runs one stage of a model at any size that its guards allow."""

import contextlib
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from armnn_cl.errors import InputError
from armnn_cl.placement.policy import GPU, StandIns
from armnn_cl.plan.catalog import Variant
from armnn_cl.plan.format import Plan
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.plan.store import Fetch
from armnn_cl.runtime.constants import HostConstants
from armnn_cl.runtime.reference import Reference
from armnn_cl.runtime.timing import Timing, Watch
from armnn_cl.runtime.values import Value, held

if TYPE_CHECKING:
    from armnn_cl.runtime.opencl.backend import OpenCLBackend
    from armnn_cl.runtime.opencl.probing import Prober


class Stage:
    """Runs a plan's segments in turn, one run at a time. A new size only evaluates the plan's size program."""

    def __init__(
        self,
        variant: Variant,
        plan: Plan,
        fetch: Fetch,
        constants: HostConstants,
        gpu: "OpenCLBackend | None",
        stand_ins: StandIns,
    ) -> None:
        start = time.perf_counter()
        self.variant, self.plan = variant, plan
        wanted = [x.value for x in plan.tensors if x.value is not None] + [x.initial for x in plan.states.values()]
        wanted += [index for x in plan.tensors if x.packing for index in (x.packing.scales, x.packing.zeros)]
        self._contents = constants.get([plan.constants[index] for index in wanted], fetch)
        self._constants = {
            index: contents.view(plan.constants[index].dtype).reshape(plan.constants[index].shape)
            for index, contents in zip(wanted, self._contents, strict=True)
        }
        self._reference = Reference(plan, stand_ins)
        on_device = gpu and any(segment.backend == GPU for segment in plan.segments)
        self._program = gpu.load(plan, fetch, constants) if gpu and on_device else None
        self.graph = SizedGraph(plan, (), self._constants)  # at the sizes that were set last
        self._symbols: Sequence[int] | None = None
        self._fixed: dict[int, Value] = {}  # the values that change only with the sizes
        results = (*plan.outputs.values(), *(state.next for state in plan.states.values()))
        self._constant_results = {x: value for x in results if (value := plan.tensors[x].value) is not None}
        self._read = {*results, *(x for segment in plan.segments for x in segment.imports)}
        self.load_seconds = time.perf_counter() - start

    @property
    def held_bytes(self) -> int:
        """What the stage holds on the device."""
        return self._program.held_bytes if self._program else 0

    @property
    def prober(self) -> "Prober":
        """What runs single steps, for checking their kernels before the stage is given its sizes."""
        assert self._program
        return self._program.prober

    def serves(self, layout: Sequence[int], symbols: Sequence[int]) -> bool:
        """Return whether the plan is right for these symbols."""
        return layout == self.variant.layout and (symbols == self._symbols or self.variant.conditions.hold(symbols))

    def resize(self, symbols: Sequence[int]) -> None:
        """Get ready to run with these symbols."""
        if symbols == self._symbols:
            return
        plan, self._symbols = self.plan, None  # so that a failure leaves nothing half set
        try:
            self.graph = self.graph.resized(plan.sizes.evaluate(symbols))
        except (ArithmeticError, ValueError) as error:
            raise InputError(f"the model's sizes cannot be computed: {error}") from None
        values: dict[int, Value] = {}
        self._reference.run(self.graph, plan.size_nodes, values)
        values |= {index: self._constants[constant] for index, constant in self._constant_results.items()}
        self._fixed = {index: held(value) for index, value in values.items() if index in self._read}
        if self._program:
            self._program.resize(self.graph, self._fixed.keys())
        self._symbols = symbols

    def warm_up(self) -> None:
        """Make the driver finish what it compiles only at a kernel's first launch."""
        if self._program:
            self._program.warm_up()

    def run(
        self,
        inputs: Mapping[str, Value],
        states: Mapping[str, Value],
        keep: Collection[str],
        timings: list[Timing] | None,
        watch: Watch | None,
    ) -> tuple[dict[str, Value], dict[str, Value]]:
        """Return the outputs and the next states. The states, and the outputs in `keep`, stay where they are made."""
        plan, values = self.plan, self._fixed.copy()
        for name, index in plan.inputs.items():
            values[index] = inputs[name]
        for name, state in plan.states.items():
            initial = self._constants[state.initial]
            values[state.current] = states[name] if name in states and states[name].shape == initial.shape else initial
        kept = {*(plan.outputs[name] for name in keep), *(state.next for state in plan.states.values())}
        with self._program.lending() if self._program else contextlib.nullcontext():
            for number, segment in enumerate(plan.segments):
                if self._program and segment.backend == GPU:
                    self._program.run(number, values, kept, timings, watch)
                else:
                    self._reference.run(self.graph, segment.nodes, values, timings, watch)
        outputs = {name: values[index] for name, index in plan.outputs.items()}
        return outputs, {name: held(values[state.next]) for name, state in plan.states.items()}

    def close(self) -> None:
        """Free the stage's memory. Its graph still describes it, for reports."""
        if self._program:
            self._program.close()
        self._program, self._fixed, self._contents, self._symbols = None, {}, [], None
        self._reference = Reference(self.plan, {})
        self._constants = {}
        self.graph = SizedGraph(self.plan, self.graph.numbers, {})
