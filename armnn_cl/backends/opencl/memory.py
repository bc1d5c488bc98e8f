"""A plan's memory on the device, and the copies to and from it."""

import contextlib
from collections.abc import Iterator

import numpy as np
import pyopencl as cl

from armnn_cl.codegen.memory import MemoryPlan
from armnn_cl.tensor import Array, Tensor

_FLAGS = cl.mem_flags


class DeviceMemory:
    """Where host and device share memory, buffers are allocated for mapping: a Mali copies any other kind."""

    def __init__(self, context: cl.Context, mapped: bool, plan: MemoryPlan) -> None:
        self._context, self._mapped, self._places = context, mapped, plan.buffers
        flags = _FLAGS.READ_WRITE | (_FLAGS.ALLOC_HOST_PTR if mapped else 0)
        self._buffers = [cl.Buffer(context, flags, size) for size in plan.sizes]
        self._constants: list[cl.MemoryObject] = []

    def buffer(self, tensor: Tensor) -> cl.Buffer:
        """The buffer that holds a tensor while it lives."""
        return self._buffers[self._places[tensor]]

    def constant(self, data: Array, image: bool) -> cl.MemoryObject:
        """Copy packed data to the device, so that the host need not keep it."""
        flags = _FLAGS.READ_ONLY | _FLAGS.COPY_HOST_PTR
        if image:
            channel = cl.channel_type.HALF_FLOAT if data.dtype == np.float16 else cl.channel_type.FLOAT
            layout = cl.ImageFormat(cl.channel_order.RGBA, channel)
            self._constants.append(cl.create_image(self._context, flags, layout, data.shape[1::-1], hostbuf=data))
        else:
            self._constants.append(cl.Buffer(self._context, flags, hostbuf=data))
        return self._constants[-1]

    def upload(self, queue: cl.CommandQueue, tensor: Tensor, values: Array) -> None:
        """Copy an array of any strides to the device."""
        if self._mapped:
            with self._map(queue, tensor, cl.map_flags.WRITE_INVALIDATE_REGION) as mapped:
                np.copyto(mapped.reshape(tensor.shape), values)
        else:
            cl.enqueue_copy(queue, self.buffer(tensor), np.ascontiguousarray(values))

    def download(self, queue: cl.CommandQueue, tensor: Tensor) -> Array:
        """Wait for a tensor, and copy it into a new array."""
        values = np.empty(tensor.shape, tensor.dtype)
        if self._mapped:
            with self._map(queue, tensor, cl.map_flags.READ) as mapped:
                np.copyto(values.reshape(-1), mapped)
        else:
            cl.enqueue_copy(queue, values.reshape(-1), self.buffer(tensor))
        return values

    def release(self) -> None:
        """Free everything."""
        for memory in (*self._buffers, *self._constants):
            memory.release()
        self._buffers, self._constants = [], []

    @contextlib.contextmanager
    def _map(self, queue: cl.CommandQueue, tensor: Tensor, flags: int) -> Iterator[Array]:
        mapped, _ = cl.enqueue_map_buffer(queue, self.buffer(tensor), flags, 0, (tensor.size,), tensor.dtype)
        try:
            yield mapped
        finally:
            mapped.base.release(queue)
