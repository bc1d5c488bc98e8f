"""Runs a plan's segments on a device."""

import contextlib
import itertools
from collections.abc import Collection, Container, Iterator
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl

from armnn_cl.errors import InputError
from armnn_cl.plan.format import Plan, Segment
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.runtime.opencl import forking
from armnn_cl.runtime.opencl.caches import Lender
from armnn_cl.runtime.opencl.devices import Device, driver_errors
from armnn_cl.runtime.opencl.launches import Kernels, finish
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import Memory
from armnn_cl.runtime.opencl.pocl import host, workspace
from armnn_cl.runtime.opencl.probing import Prober
from armnn_cl.runtime.opencl.stepping import Stepper, Transfers
from armnn_cl.runtime.timing import Timing, Watch
from armnn_cl.runtime.values import DeviceArray, Value, on_host


class OpenCLProgram:
    """The kernels and buffers of one plan. The host waits only at a segment's end."""

    def __init__(
        self, plan: Plan, queue: cl.CommandQueue, memory: Memory, kernels: Kernels, library: Library, device: Device
    ) -> None:
        self._plan, self._queue, self._memory, self._kernels, self._library = plan, queue, memory, kernels, library
        self._compiles_at_launch = device.platform == host.PLATFORM
        self._stepper = Stepper(plan, queue, memory, kernels, library)
        self._lender, self._lent = Lender(plan, queue, memory, kernels), plan.lent_buffers
        self.prober = Prober(plan, queue, memory, kernels, library)
        ends = itertools.accumulate((len(segment.steps) for segment in plan.segments), initial=0)
        self._steps = list(itertools.starmap(range, itertools.pairwise(ends)))
        self._graph = SizedGraph(plan, (), {})
        self._fixed: Collection[int] = ()
        self._present: set[int] = set()  # tensors with buffers of their own that already hold what they should
        self._uploaded: WeakValueDictionary[int, DeviceArray] = WeakValueDictionary()  # into the resident inputs
        self._unlaunched = {number for number, steps in enumerate(self._steps) if steps}
        self._warmed: SizedGraph | None = None
        forking.spare_in_children(self)

    @property
    def held_bytes(self) -> int:
        """Return the size of its buffers and constants on the device."""
        return self._memory.held_bytes + self._kernels.held_bytes + self._lender.held_bytes

    def resize(self, graph: SizedGraph, fixed: Collection[int]) -> None:
        """Take new sizes. The `fixed` tensors keep their values until the next ones, and are uploaded only once."""
        self._graph, self._fixed, self._present = graph, fixed, set()
        self._uploaded.clear()
        with driver_errors("load the network"):
            self._memory.resize(graph.numbers, self._lent)
            self._kernels.resize(graph.numbers)

    def warm_up(self) -> None:
        """Launch the kernels on whatever the buffers hold, if the driver compiles them only then."""
        if self._compiles_at_launch and not self._plan.joined_source and self._warmed is not self._graph:
            # PoCL compiles a kernel again for a large range, or for one with an offset, so new sizes start afresh.
            self._unlaunched.update(number for number, steps in enumerate(self._steps) if steps)
            self._warmed = self._graph
        for number in sorted(self._unlaunched) if self._compiles_at_launch else ():
            self._present.clear()
            with self._running(number), self.lending():
                for segment in self._plan.segments[: number + 1]:
                    self._lender.lend(segment.caches, self._graph.numbers, {}, ())
                steps = range(0) if self._plan.joined_source else self._steps[number]
                finish(self._queue, self._kernels.enqueue(self._queue, steps))

    @contextlib.contextmanager
    def lending(self) -> Iterator[None]:
        """Enclose a run's segments. A cache's buffer stays bound from the segment that imports it to the last."""
        try:
            yield
        finally:
            self._lender.take_back()

    def run(
        self,
        number: int,
        values: dict[int, Value],
        kept: Container[int],
        timings: list[Timing] | None,
        watch: Watch | None,
    ) -> None:
        """Run a segment, and wait for its exports. However it ends, nothing is still in flight."""
        segment, flags = self._plan.segments[number], self._plan.flag_tensor
        imports, exports = [x for x in segment.imports if x not in self._present], segment.exports
        if self._plan.resident_inputs:
            imports = [x for x in imports if self._uploaded.get(x) is not values[x]]
            for tensor in imports:
                self._uploaded.pop(tensor, None)
        with self._running(number):
            loans = self._lender.lend(segment.caches, self._graph.numbers, values, kept)
            if segment.caches:
                imports = [tensor for tensor in imports if tensor not in loans.in_place]
                exports = tuple(tensor for tensor in exports if tensor not in loans.results)
            events = self._clear_flags(segment)
            if timings is not None or watch:
                finish(self._queue, events)
                transfers = Transfers(imports, exports, kept, loans.written)
                self._stepper.run(self._graph, self._steps[number], transfers, values, timings, watch)
            else:
                # pyopencl waits for a copy when its event is dropped, so the events are kept until the queue is empty.
                events += [self._memory.upload(self._queue, tensor, values[tensor]) for tensor in imports]
                events += self._kernels.enqueue(self._queue, self._steps[number])
                for tensor in exports:
                    copy = self._memory.keep if tensor in kept else self._memory.download
                    values[tensor], event = copy(self._queue, tensor)
                    events.append(event)
            if flags is not None and segment.flags:
                raised, event = self._memory.download(self._queue, flags)
                events.append(event)
            finish(self._queue, events)
        self._lender.settle(loans, values)
        self._present.update(tensor for tensor in imports if tensor in self._fixed)
        for tensor in self._plan.resident_inputs:
            if tensor in imports and isinstance(value := values[tensor], DeviceArray):
                self._uploaded[tensor] = value
        if flags is not None and segment.flags:
            if problems := [text for word, text in segment.flags.items() if on_host(raised)[word]]:
                raise InputError(problems[0])
            self._present.add(flags)

    def close(self) -> None:
        """Free the device's memory now, not when the garbage is collected."""
        if not forking.is_forked():
            self._lender.release()
            self._memory.release()

    def _clear_flags(self, segment: Segment) -> list[cl.Event | None]:
        """The flags stay zero from one good run to the next, so they are written only after a bad one."""
        if (flags := self._plan.flag_tensor) is None or not segment.flags:
            return []
        if flags in self._present:
            self._present.remove(flags)
            return []
        zeros = np.zeros(self._plan.shape(flags, self._graph.numbers), np.int32)
        return [self._memory.upload(self._queue, flags, zeros)]

    @contextlib.contextmanager
    def _running(self, segment: int) -> Iterator[None]:
        with driver_errors("run the network"):
            if segment in self._unlaunched:
                workspace.restore()
            try:
                yield
            except BaseException:
                for queue in self._stepper.queues:  # the failure itself says more than a second one would
                    with contextlib.suppress(cl.Error):
                        queue.finish()
                raise
        if segment in self._unlaunched:
            self._unlaunched.remove(segment)
            self._library.store_additions()
