"""Runs a plan's segments on a device."""

import pyopencl as cl

from armnn_cl.backends import Timing, Values, Watch
from armnn_cl.backends.opencl.binding import Kernels
from armnn_cl.backends.opencl.devices import driver_errors
from armnn_cl.backends.opencl.memory import DeviceMemory
from armnn_cl.backends.opencl.stepping import Stepper
from armnn_cl.codegen.lowering import Lowering
from armnn_cl.scheduler import Segment


class OpenCLProgram:
    """The kernels and buffers of one plan. The host waits only at a segment's end."""

    def __init__(self, queue: cl.CommandQueue, lowering: Lowering, memory: DeviceMemory, kernels: Kernels) -> None:
        self._queue, self._lowering, self._memory, self._kernels = queue, lowering, memory, kernels
        self._stepper = Stepper(queue, lowering, memory, kernels)

    @property
    def held_bytes(self) -> int:
        """The size of its buffers and constants on the device."""
        return self._memory.held_bytes

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None, watch: Watch | None) -> None:
        """Run a segment, and wait for its exports."""
        with driver_errors("run the network"):
            if timings is not None or watch:
                self._stepper.run(segment, values, timings, watch)
                return
            queue = self._queue
            # pyopencl waits for a copy when its event is dropped, so the events are kept until the queue is empty.
            copies = [self._memory.upload(queue, tensor, values[tensor]) for tensor in segment.imports]
            self._kernels.enqueue(queue, self._lowering.steps_by_segment[segment])
            for tensor in segment.exports:
                values[tensor], copy = self._memory.download(queue, tensor)
                copies.append(copy)
            queue.finish()

    def close(self) -> None:
        """Free the device's memory now, not when the garbage is collected."""
        self._memory.release()
