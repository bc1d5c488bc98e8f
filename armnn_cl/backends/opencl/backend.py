"""Loads segments onto a device, and runs them."""

import functools
from collections.abc import Sequence
from pathlib import Path

import pyopencl as cl

from armnn_cl.backends import Timing, Values
from armnn_cl.backends.opencl import compiler
from armnn_cl.backends.opencl.binding import Kernels, SeparateKernels
from armnn_cl.backends.opencl.devices import Device, driver_errors
from armnn_cl.backends.opencl.joining import join_kernels
from armnn_cl.backends.opencl.library import Library
from armnn_cl.backends.opencl.memory import DeviceMemory
from armnn_cl.codegen.grouping import Step
from armnn_cl.codegen.history import History
from armnn_cl.codegen.lowering import Lowering
from armnn_cl.codegen.memory import plan_memory
from armnn_cl.scheduler import Policy, Segment
from armnn_cl.support.rules import GPU
from armnn_cl.support.targets import Target


class OpenCLBackend:
    """GpuAcc on one device."""

    def __init__(self, device: Device, target: Target, policy: Policy, cache: Path) -> None:
        self._device, self._target, self._policy = device, target, policy
        with driver_errors("open the device"):
            self._context = cl.Context([device.handle])
        self._library = Library(self._context, functools.partial(compiler.build, self._context, device, cache=cache))
        self._history = History()

    def load(self, segments: Sequence[Segment]) -> "OpenCLProgram":
        """Generate, build and bind the segments' kernels."""
        device, target = self._device, self._target
        lowering = Lowering(segments, target, self._policy, self._history)
        plan = plan_memory(lowering)
        with driver_errors("load the network"):
            queue = cl.CommandQueue(self._context)
            memory = DeviceMemory(self._context, device.maps_buffers, plan)
            kernels: Kernels | None = None
            if target.joins_launches and device.is_pocl_cpu:
                kernels = join_kernels(lowering, plan, memory, self._library, queue)
            kernels = kernels or SeparateKernels(lowering, memory, self._library, device.handle)
        return OpenCLProgram(queue, lowering, memory, kernels)


class OpenCLProgram:
    """The kernels and buffers of one plan. The host waits only at a segment's end."""

    def __init__(self, queue: cl.CommandQueue, lowering: Lowering, memory: DeviceMemory, kernels: Kernels) -> None:
        self._queue, self._lowering, self._memory, self._kernels = queue, lowering, memory, kernels

    def run(self, segment: Segment, values: Values, timings: list[Timing] | None) -> None:
        """Run a segment, and wait for its exports."""
        steps = self._lowering.steps_by_segment[segment]
        with driver_errors("run the network"):
            queue = self._queue if timings is None else self._timed_queue
            # pyopencl waits for a copy when its event is dropped, so the events are kept until the queue is empty.
            copies = [self._memory.upload(queue, tensor, values[tensor]) for tensor in segment.imports]
            batches = [steps] if timings is None else [[step] for step in steps]
            events = [self._kernels.enqueue(queue, batch) for batch in batches]
            for tensor in segment.exports:
                values[tensor], copy = self._memory.download(queue, tensor)
                copies.append(copy)
            queue.finish()
            if timings is not None:
                timings += map(self._timing, steps, events)

    def close(self) -> None:
        """Free the device's memory now, not when the garbage is collected."""
        self._memory.release()

    @functools.cached_property
    def _timed_queue(self) -> cl.CommandQueue:
        """Made only for a profile: the T628's driver hangs on such a queue."""
        return cl.CommandQueue(self._queue.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def _timing(self, step: Step, events: list[cl.Event]) -> Timing:
        seconds = 1e-9 * sum(max(event.profile.end - event.profile.start, 0) for event in events)
        tensors = () if step.is_view else (*step.inputs, *step.outputs)
        size = sum(tensor.size * self._lowering.context.stored(tensor).itemsize for tensor in tensors)
        return Timing(self._kernels.names[step], step.nodes, GPU, seconds, size)
