"""The buffers of a plan that runs as one kernel on PoCL. That kernel works in the host's own memory."""

from collections.abc import Container

import numpy as np
import pyopencl as cl

from armnn_cl.ir.tensor import Array
from armnn_cl.plan.format import Plan
from armnn_cl.plan.sizes import Numbers
from armnn_cl.runtime.constants import aligned_parts
from armnn_cl.runtime.opencl.kept import Block, KeptBuffer, in_shape
from armnn_cl.runtime.opencl.memory import grown, layout_of, outermost_of
from armnn_cl.runtime.values import Value, contents_of, on_host, wrapped


class SharedMemory:
    """A `Memory` of numpy arrays. A copy needs no command, each of which would have to wake one of PoCL's threads."""

    def __init__(self, plan: Plan, device: cl.Device) -> None:
        self._plan, self._device = plan, device
        self._numbers: Numbers = ()
        self._views: dict[int, Array] = {}
        self._lent: dict[int, Array] = {}
        self.buffers: list[Array] = []
        self.context = None

    @property
    def held_bytes(self) -> int:
        return sum(buffer.size for buffer in self.buffers)

    def allocate(self, sizes: list[int]) -> list[Array]:
        """Return new buffers."""
        return aligned_parts(sizes)

    def new_block(self, size: int) -> Block:
        return Block(None, self.allocate([size])[0])

    def readable(self, value: Value) -> Array | None:
        if isinstance(contents := contents_of(value), np.ndarray):
            return (
                contents.reshape(-1).view(np.uint8) if contents.flags.c_contiguous and contents.flags.aligned else None
            )
        fits = isinstance(contents, KeptBuffer) and contents.block.context is None and contents.lies_as(value.shape, 0)
        return contents.block.buffer if fits and isinstance(contents, KeptBuffer) else None

    def lend(self, number: int, buffer: Array | None) -> None:
        if buffer is None:
            self._lent.pop(number, None)
        else:
            self._lent[number] = buffer

    def resize(self, numbers: Numbers, lent: Container[int] = ()) -> None:
        self._numbers, self._views = numbers, {}
        needed = [0 if number in lent else numbers[size] for number, size in enumerate(self._plan.buffers)]
        capacities = [buffer.size for buffer in self.buffers] or [0] * len(needed)
        if not self.buffers or any(new > old for new, old in zip(needed, capacities, strict=True)):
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
        return self._buffer(number).copy()

    def write_buffer(self, queue: cl.CommandQueue, number: int, contents: Array) -> None:
        self._buffer(number)[:] = contents

    def release(self) -> None:
        self.buffers, self._views = [], {}

    def _buffer(self, number: int) -> Array:
        return self._lent[number] if number in self._lent else self.buffers[number]

    def _view(self, tensor: int) -> Array:
        if (view := self._views.get(tensor)) is None:
            number, shape, dtype = layout_of(self._plan, tensor, self._numbers)
            view = in_shape(np.ndarray(shape, dtype, self._buffer(number)), shape, outermost_of(self._plan, tensor))
            if number not in self._lent:
                self._views[tensor] = view
        return view
