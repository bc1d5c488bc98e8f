"""A plan's memory on the device, and the copies to and from it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl

from armnn_cl.compiler.buffers import MemoryPlan
from armnn_cl.errors import OutOfMemoryError
from armnn_cl.ir.tensor import Array, Tensor

_FLAGS = cl.mem_flags


def constant(context: cl.Context, data: Array, image: bool) -> cl.Buffer | cl.Image:
    """A copy of packed data on the device."""
    flags = _FLAGS.READ_ONLY | _FLAGS.COPY_HOST_PTR
    if not image:
        _require_buffer(context, data.nbytes)
        return cl.Buffer(context, flags, hostbuf=data)
    channel = cl.channel_type.HALF_FLOAT if data.dtype == np.float16 else cl.channel_type.FLOAT
    layout = cl.ImageFormat(cl.channel_order.RGBA, channel)
    return cl.create_image(context, flags, layout, data.shape[1::-1], hostbuf=data)


def new_buffer(context: cl.Context, flags: int, size: int) -> cl.Buffer:
    """An empty buffer. A CPU's gets its memory now: PoCL aborts the process if that fails at the first use."""
    _require_buffer(context, size)
    if context.devices[0].type & cl.device_type.CPU:
        flags |= _FLAGS.ALLOC_HOST_PTR
    return cl.Buffer(context, flags, size)


def _require_buffer(context: cl.Context, size: int) -> None:
    if size > (most := context.devices[0].max_mem_alloc_size):
        raise OutOfMemoryError(f"the network needs a buffer of {size} bytes; the device's largest has {most}")


def require_room(context: cl.Context, plan: MemoryPlan) -> None:
    """Refuse tensors that do not fit. Drivers allocate at the first use, when the system may end the process."""
    if (size := sum(plan.sizes)) > (most := context.devices[0].global_mem_size):
        raise OutOfMemoryError(f"the network's tensors need {size} bytes at once; the device has {most}")
    _require_buffer(context, max(plan.sizes, default=0))


class DeviceMemory:
    """Buffers that are `mapped` lie in memory that the host can reach: a Mali copies any other kind."""

    def __init__(self, context: cl.Context, mapped: bool, plan: MemoryPlan) -> None:
        self._context, self._mapped, self._plan = context, mapped, plan
        self._held: list[cl.Buffer | cl.Image] = []
        self.borrowed: dict[object, cl.Buffer | cl.Image] = {}  # constants that other plans may hold too
        self._queues: set[cl.CommandQueue] = set()
        require_room(context, plan)
        self.buffers = [self.allocate(size) for size in plan.sizes]

    @property
    def held_bytes(self) -> int:
        """The size of everything that it uses."""
        return sum(memory.size for memory in {*self._held, *self.borrowed.values()})

    def allocate(self, size: int) -> cl.Buffer:
        """A buffer that lives until `release`."""
        buffer = new_buffer(self._context, _FLAGS.READ_WRITE | (_FLAGS.ALLOC_HOST_PTR if self._mapped else 0), size)
        self._held.append(buffer)
        return buffer

    def buffer(self, tensor: Tensor) -> cl.Buffer:
        """The buffer that holds a tensor while it lives."""
        return self.buffers[self._plan.buffers[tensor]]

    def constant(self, data: Array, image: bool) -> cl.Buffer | cl.Image:
        """Copy packed data to the device, so that the host need not keep it."""
        self._held.append(constant(self._context, data, image))
        return self._held[-1]

    def upload(self, queue: cl.CommandQueue, tensor: Tensor, values: Array) -> cl.Event:
        """Start to copy an array of any strides to the device."""
        self._queues.add(queue)
        if not self._mapped:
            return cl.enqueue_copy(queue, self.buffer(tensor), np.ascontiguousarray(values), is_blocking=False)
        with self._map(queue, tensor, cl.map_flags.WRITE_INVALIDATE_REGION) as (mapped, events):
            np.copyto(mapped.reshape(tensor.shape), values)
        return events[0]

    def download(self, queue: cl.CommandQueue, tensor: Tensor) -> tuple[Array, cl.Event]:
        """A new array, which holds the tensor once the event is complete."""
        values = np.empty(tensor.shape, tensor.dtype)
        if not self._mapped:
            return values, cl.enqueue_copy(queue, values.reshape(-1), self.buffer(tensor), is_blocking=False)
        with self._map(queue, tensor, cl.map_flags.READ) as (mapped, events):
            np.copyto(values.reshape(-1), mapped)
        return values, events[0]

    def peek(self, queue: cl.CommandQueue, tensor: Tensor, dtype: np.dtype[Any]) -> Array:
        """Any living tensor, in the type in which it is stored."""
        contents = np.empty(self.buffer(tensor).size, np.uint8)
        cl.enqueue_copy(queue, contents, self.buffer(tensor))
        return self._plan.extract(tensor, dtype, contents).copy()

    def drain(self) -> None:
        """After a failure, wait for each queue that runs have used. The failure itself says more than a second."""
        for queue in self._queues:
            with contextlib.suppress(cl.Error):
                queue.finish()

    def release(self) -> None:
        """Free everything that no other plan holds."""
        self.borrowed.clear()
        while self._held:
            self._held.pop().release()

    @contextlib.contextmanager
    def _map(
        self, queue: cl.CommandQueue, tensor: Tensor, flags: cl.map_flags
    ) -> Iterator[tuple[Array, list[cl.Event]]]:
        """The list gets the event of the unmapping, which even an interrupted copy needs before a kernel may run."""
        events: list[cl.Event] = []
        mapped: Array = cl.enqueue_map_buffer(queue, self.buffer(tensor), flags, 0, (tensor.size,), tensor.dtype)[0]
        try:
            yield mapped, events
        finally:
            assert isinstance(mapped.base, cl.MemoryMap)
            events.append(mapped.base.release(queue))
