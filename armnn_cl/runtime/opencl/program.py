"""Runs a plan's segments on a device."""

import pyopencl as cl

from armnn_cl.compiler.lowering import Lowering
from armnn_cl.placement.scheduler import Segment
from armnn_cl.runtime import Timing, Values, Watch
from armnn_cl.runtime.opencl import forking
from armnn_cl.runtime.opencl.binding import Kernels, finish
from armnn_cl.runtime.opencl.devices import driver_errors
from armnn_cl.runtime.opencl.flags import ErrorFlags
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import DeviceMemory
from armnn_cl.runtime.opencl.pocl import workspace
from armnn_cl.runtime.opencl.stepping import Stepper


class OpenCLProgram:
    """The kernels and buffers of one plan. The host waits only at a segment's end."""

    def __init__(
        self,
        queue: cl.CommandQueue,
        lowering: Lowering,
        memory: DeviceMemory,
        kernels: Kernels,
        library: Library,
        faults: list[str],
    ) -> None:
        self._queue, self._lowering, self._memory, self._kernels = queue, lowering, memory, kernels
        self._stepper = Stepper(queue, lowering, memory, kernels, library)
        self._library, self._new = library, set(lowering.steps_by_segment)
        self.faults = faults  # of the driver, which the kernels work around
        self._flags = {  # of the segments that can fail on their data
            segment: ErrorFlags(memory, flags)
            for segment, steps in lowering.steps_by_segment.items()
            if (flags := [flag for step in steps for flag in kernels.choices[step].flags])
        }
        forking.spare_in_children(self)

    @property
    def held_bytes(self) -> int:
        """The size of its buffers and constants on the device."""
        return self._memory.held_bytes

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None, watch: Watch | None) -> None:
        """Run a segment, and wait for its exports. However it ends, nothing is still in flight."""
        with driver_errors("run the network"):
            if segment in self._new:
                workspace.restore()
            flags = self._flags.get(segment)
            try:
                if flags:
                    flags.clear(self._queue)
                if timings is not None or watch:
                    self._stepper.run(segment, values, timings, watch)
                    if flags:
                        flags.start_reading(self._queue).wait()
                else:
                    self._run(segment, values, flags)
            except BaseException:
                self._memory.drain()
                raise
        if segment in self._new:
            self._new.remove(segment)
            self._library.store_additions()
        if flags:
            flags.check()

    def close(self) -> None:
        """Free the device's memory now, not when the garbage is collected."""
        if not forking.is_forked():
            self._memory.release()

    def _run(self, segment: Segment, values: Values, flags: ErrorFlags | None) -> None:
        queue = self._queue
        # pyopencl waits for a copy when its event is dropped, so the events are kept until the queue is empty.
        events = [self._memory.upload(queue, tensor, values[tensor]) for tensor in segment.imports]
        events += self._kernels.enqueue(queue, self._lowering.steps_by_segment[segment])
        if flags:
            events.append(flags.start_reading(queue))
        for tensor in segment.exports:
            values[tensor], copy = self._memory.download(queue, tensor)
            events.append(copy)
        finish(queue, events)
