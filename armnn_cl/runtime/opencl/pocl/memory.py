"""The buffers of a plan that runs as one kernel on PoCL. That kernel works in the host's own memory."""

import math

import numpy as np
import pyopencl as cl

from armnn_cl.ir.tensor import Array
from armnn_cl.plan.format import Plan
from armnn_cl.plan.sizes import Numbers
from armnn_cl.runtime.constants import aligned_parts
from armnn_cl.runtime.opencl.memory import grown, layout_of
from armnn_cl.runtime.values import Value, on_host, wrapped


class SharedMemory:
    """A `Memory` of numpy arrays. A copy needs no command, each of which would have to wake one of PoCL's threads."""

    def __init__(self, plan: Plan, device: cl.Device) -> None:
        self._plan, self._device = plan, device
        self._numbers: Numbers = ()
        self._views: dict[int, Array] = {}
        self.buffers: list[Array] = []

    @property
    def held_bytes(self) -> int:
        return sum(buffer.size for buffer in self.buffers)

    def allocate(self, sizes: list[int]) -> list[Array]:
        """Return new buffers."""
        return aligned_parts(sizes)

    def resize(self, numbers: Numbers) -> None:
        self._numbers, self._views = numbers, {}
        needed = [numbers[register] for register in self._plan.buffers]
        capacities = [buffer.size for buffer in self.buffers] or [0] * len(needed)
        if any(new > old for new, old in zip(needed, capacities, strict=True)):
            sizes, self.buffers = grown(capacities, needed, self._device), []
            self.buffers = self.allocate(sizes)

    def upload(self, queue: cl.CommandQueue, tensor: int, value: Value) -> None:
        np.copyto(self._view(tensor), on_host(value))

    def download(self, queue: cl.CommandQueue, tensor: int) -> tuple[Array, None]:
        queue.finish()
        return self._view(tensor).copy(), None

    def keep(self, queue: cl.CommandQueue, tensor: int) -> tuple[Value, None]:
        return wrapped(self.download(queue, tensor)[0]), None

    def read_buffer(self, queue: cl.CommandQueue, number: int) -> Array:
        queue.finish()
        return self.buffers[number].copy()

    def write_buffer(self, queue: cl.CommandQueue, number: int, contents: Array) -> None:
        self.buffers[number][:] = contents

    def release(self) -> None:
        self.buffers, self._views = [], {}

    def _view(self, tensor: int) -> Array:
        if tensor not in self._views:
            number, shape, dtype = layout_of(self._plan, tensor, self._numbers)
            self._views[tensor] = self.buffers[number][: math.prod(shape) * dtype.itemsize].view(dtype).reshape(shape)
        return self._views[tensor]
