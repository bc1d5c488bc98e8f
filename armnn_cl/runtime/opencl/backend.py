"""Loads segments onto a device."""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyopencl as cl

from armnn_cl.compiler.buffers import MemoryPlan, plan_memory
from armnn_cl.compiler.history import History
from armnn_cl.compiler.lowering import Lowering, Preference
from armnn_cl.compiler.rendering import fingerprint
from armnn_cl.placement.scheduler import Policy, Segment
from armnn_cl.placement.targets import Target
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl import cache as stored
from armnn_cl.runtime.opencl import forking
from armnn_cl.runtime.opencl.binding import Kernels, SeparateKernels
from armnn_cl.runtime.opencl.devices import Device, driver_errors, starting_threads
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import DeviceMemory, require_room
from armnn_cl.runtime.opencl.pocl.joined import join_kernels
from armnn_cl.runtime.opencl.program import OpenCLProgram

MAX_SOURCES = 16  # kept for each step of a plan: tuning adds those of each candidate


class OpenCLBackend:
    """GpuAcc on one device."""

    def __init__(self, device: Device, target: Target, policy: Policy, cache: Path) -> None:
        self.device, self._target, self._policy, self._cache = device, target, policy, cache
        with driver_errors("open the device"), starting_threads():
            self.context = cl.Context([device.handle])
        self.library = Library(self.context, functools.partial(compiler.build, self.context, device, cache=cache))
        self._history = History()
        self.preference: Preference | None = None  # for the plans that are loaded from now on
        self._faults: list[str] = []  # why launches are not joined
        forking.spare_in_children(self)

    def load(self, segments: Sequence[Segment]) -> OpenCLProgram:
        """Generate, build and bind the segments' kernels."""
        lowering = Lowering(segments, self._target, self._policy, self._history, self.preference)
        plan = plan_memory(lowering)
        faults = list(self._faults)
        with driver_errors("load the network"), self._remembering(lowering):
            if self._target.joins_launches and self.device.is_pocl_cpu and not faults:
                try:
                    return self._load(lowering, plan, faults, join=True)
                except compiler.BuildError as error:
                    faults.append(f"kernels start one by one, since the driver failed to build them as one: {error}")
                    if self.preference is None:  # otherwise a candidate that is being tried may be at fault
                        self._faults = list(faults)
            return self._load(lowering, plan, faults, join=False)

    def require_room(self, segments: Sequence[Segment]) -> None:
        """Raise what `load` would if the segments' tensors do not fit the device. Nothing is built or allocated."""
        require_room(self.context, plan_memory(Lowering(segments, self._target, self._policy)))

    @contextlib.contextmanager
    def _remembering(self, lowering: Lowering) -> Iterator[None]:
        """Keep a plan's sources for the next process. A general plan is one of many, and is not kept."""
        if lowering.context.general:
            yield
            return
        outline = [(step.chain[0].type, str(step.outputs[0].info)) for step in lowering.steps]
        key = ["sources", fingerprint(), self._target.name, self._policy.precision, repr(outline)]
        path, rendered = stored.locate(self._cache, key), lowering.context.rendered
        rendered.update(known := json.loads(stored.read(path) or "{}"))
        yield
        if len(known) < len(rendered):
            stored.write(path, json.dumps(rendered if len(known) < MAX_SOURCES * len(outline) else {}).encode())
        rendered.clear()

    def _load(self, lowering: Lowering, plan: MemoryPlan, faults: list[str], join: bool) -> OpenCLProgram:
        queue = cl.CommandQueue(self.context)
        memory = DeviceMemory(self.context, self.device.maps_buffers, plan)
        try:
            kernels: Kernels | None = join_kernels(lowering, plan, memory, self.library, queue) if join else None
            if kernels is None:
                kernels = SeparateKernels(lowering, memory, self.library, self.device.handle)
                faults += kernels.faults
        except BaseException:
            memory.release()  # the error's traceback would keep it
            raise
        finally:
            queue.finish()  # a blocking write may be pending, and other plans' queues read shared constants
        return OpenCLProgram(queue, lowering, memory, kernels, self.library, faults)
