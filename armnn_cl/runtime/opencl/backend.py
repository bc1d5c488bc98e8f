"""Loads plans onto a device."""

import functools
import threading
from pathlib import Path

import pyopencl as cl

from armnn_cl.placement.targets import Target
from armnn_cl.plan.format import Plan
from armnn_cl.plan.refusals import Refusals
from armnn_cl.plan.store import Fetch
from armnn_cl.plan.verdicts import Verdicts
from armnn_cl.runtime.constants import HostConstants
from armnn_cl.runtime.opencl import building, forking
from armnn_cl.runtime.opencl.devices import Device, driver_errors, starting_threads
from armnn_cl.runtime.opencl.launches import SeparateKernels
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import DeviceConstants, DeviceMemory, require_room
from armnn_cl.runtime.opencl.pocl.joined import JoinedKernels
from armnn_cl.runtime.opencl.pocl.memory import SharedMemory
from armnn_cl.runtime.opencl.program import OpenCLProgram

_OPENING = threading.Lock()


class _Contexts:
    """One context for each device, so that what one executor leaves there can be another's input."""

    def __init__(self) -> None:
        self.by_device: dict[cl.Device, cl.Context] = {}
        forking.spare_in_children(self)


_CONTEXTS = _Contexts()


class OpenCLBackend:
    """GpuAcc on one device: the programs and the weights that one executor's plans share."""

    def __init__(self, device: Device, target: Target, cache: Path) -> None:
        self.device, self._target, self._cache = device, target, cache
        with driver_errors("open the device"), _OPENING, starting_threads():
            if device.handle not in _CONTEXTS.by_device:
                _CONTEXTS.by_device[device.handle] = cl.Context([device.handle])
            self.context = _CONTEXTS.by_device[device.handle]
            self._queue = cl.CommandQueue(self.context)
        self.refusals = Refusals()
        self.library = Library(functools.partial(building.build, self.context, device, cache=cache), self.refusals)
        self._constants = DeviceConstants(self.context)
        forking.spare_in_children(self)

    @property
    def joins_launches(self) -> bool:
        """Return whether a plan may run as one kernel, which works in the host's own memory."""
        return self._target.joins_launches and self.device.is_pocl_cpu and self.device.shares_memory

    @property
    def checks_kernels(self) -> bool:
        """Whether a new kernel is checked before it is trusted. The project's tests cover a CPU's own kernels."""
        return not (self.device.facts.is_cpu and self._target.serial)

    @functools.cached_property
    def verdicts(self) -> Verdicts:
        """What the checks on this device have found so far."""
        with driver_errors("open the device"):
            return Verdicts(self._cache, *building.driver_identity(self.device))

    def with_own_queue(self) -> "OpenCLBackend":
        """Return a backend for another thread, which shares only the weights with this one."""
        other = OpenCLBackend(self.device, self._target, self._cache)
        other._constants = self._constants
        return other

    def require_room(self, sizes: list[int]) -> None:
        """Raise what a load would if buffers of these sizes do not fit the device."""
        require_room(sizes, self.device.handle)

    def load(self, plan: Plan, fetch: Fetch, host_constants: HostConstants) -> OpenCLProgram:
        """Build a plan's kernels and bring its weights to the device. A driver's fault is a RefusedKernelsError."""
        with driver_errors("load the network"):
            if plan.joined_source:
                shared = SharedMemory(plan, self.device.handle)
                joined = JoinedKernels(plan, shared, self.library, host_constants, fetch, self._target.compute_units)
                return OpenCLProgram(plan, self._queue, shared, joined, self.library, self.device)
            memory = DeviceMemory(plan, self.context, self.device.maps_buffers)
            kernels = SeparateKernels(plan, memory, self.library, self._constants, fetch, self._target.launch_work)
            return OpenCLProgram(plan, self._queue, memory, kernels, self.library, self.device)
