"""Loads segments onto a device."""

import functools
from collections.abc import Sequence
from pathlib import Path

import pyopencl as cl

from armnn_cl.backends.opencl import compiler
from armnn_cl.backends.opencl.binding import Kernels, SeparateKernels
from armnn_cl.backends.opencl.devices import Device, driver_errors
from armnn_cl.backends.opencl.joining import join_kernels
from armnn_cl.backends.opencl.library import Library
from armnn_cl.backends.opencl.memory import DeviceMemory
from armnn_cl.backends.opencl.program import OpenCLProgram
from armnn_cl.codegen.history import History
from armnn_cl.codegen.lowering import Lowering, Preference
from armnn_cl.codegen.memory import plan_memory
from armnn_cl.scheduler import Policy, Segment
from armnn_cl.support.targets import Target


class OpenCLBackend:
    """GpuAcc on one device."""

    def __init__(self, device: Device, target: Target, policy: Policy, cache: Path) -> None:
        self.device, self._target, self._policy = device, target, policy
        with driver_errors("open the device"):
            self.context = cl.Context([device.handle])
        self._library = Library(self.context, functools.partial(compiler.build, self.context, device, cache=cache))
        self._history = History()
        self.preference: Preference | None = None  # for the plans that are loaded from now on

    def load(self, segments: Sequence[Segment]) -> OpenCLProgram:
        """Generate, build and bind the segments' kernels."""
        device, target = self.device, self._target
        lowering = Lowering(segments, target, self._policy, self._history, self.preference)
        plan = plan_memory(lowering)
        with driver_errors("load the network"):
            queue = cl.CommandQueue(self.context)
            memory = DeviceMemory(self.context, device.maps_buffers, plan)
            kernels: Kernels | None = None
            if target.joins_launches and device.is_pocl_cpu:
                kernels = join_kernels(lowering, plan, memory, self._library, queue)
            kernels = kernels or SeparateKernels(lowering, memory, self._library, device.handle)
        return OpenCLProgram(queue, lowering, memory, kernels)
