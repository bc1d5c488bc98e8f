"""Runs one step of a plan on given data, apart from any run, to see whether its kernels are right."""

from collections.abc import Collection, Mapping

import numpy as np
import pyopencl as cl

from armnn_cl.ir.tensor import Array
from armnn_cl.plan.format import Plan
from armnn_cl.plan.sizes import Numbers
from armnn_cl.runtime.opencl.building import BuildError
from armnn_cl.runtime.opencl.devices import driver_errors
from armnn_cl.runtime.opencl.launches import Kernels, finish
from armnn_cl.runtime.opencl.library import Library
from armnn_cl.runtime.opencl.memory import Memory, elements_of

_COUNTING = "kernel void counting(global int *y) { y[get_global_id(0)] = get_global_id(0) + 1; }\n"


class Prober:
    """Borrows a program's buffers and kernels. The program must be resized before it runs again."""

    def __init__(self, plan: Plan, queue: cl.CommandQueue, memory: Memory, kernels: Kernels, library: Library) -> None:
        self._plan, self._queue, self._memory, self._kernels, self._library = plan, queue, memory, kernels, library
        self._steps = plan.steps

    def run(
        self, number: int, numbers: Numbers, before: Mapping[int, Array], wanted: Collection[int]
    ) -> dict[int, Array]:
        """Write tensors in their order, run a step, and return the wanted ones. All else in its buffers is NaN."""
        step = self._steps[number]
        arguments = (argument for launch in (*step.launches, *step.loop) for argument in launch.arguments)
        buffers = {buffer for kind, buffer in arguments if kind == "buffer"}.union(map(self._buffer, before))
        contents = self._filled(buffers, numbers, before)
        with driver_errors("check a kernel"):
            self._memory.resize(numbers)
            self._kernels.resize(numbers)
            while contents:
                self._memory.write_buffer(self._queue, *contents.popitem())
            try:
                finish(self._queue, self._kernels.enqueue(self._queue, range(number, number + 1)))
            finally:
                self._queue.finish()
            after = {x: self._memory.read_buffer(self._queue, x) for x in set(map(self._buffer, wanted))}
        return self._read(after, numbers, wanted)

    def as_stored(self, numbers: Numbers, values: Mapping[int, Array]) -> Mapping[int, Array]:
        """Return what tensors hold once all are written in their order: views of one tensor overwrite each other."""
        if len(buffers := set(map(self._buffer, values))) == len(values):
            return values
        return self._read(self._filled(buffers, numbers, values), numbers, values)

    def executes_nothing(self) -> bool:
        """Return whether even the simplest kernel leaves no right result."""
        counts, flags = np.zeros(16, np.int32), cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        with driver_errors("check a kernel"):
            try:
                kernel = cl.Kernel(self._library.build(_COUNTING), "counting")
            except BuildError:  # which says nothing of the kernels that did build
                return False
            buffer = cl.Buffer(self._queue.context, flags, hostbuf=counts)
            kernel.set_arg(0, buffer)
            finish(self._queue, [cl.enqueue_nd_range_kernel(self._queue, kernel, (counts.size, 1), (1, 1), None)])
            cl.enqueue_copy(self._queue, counts, buffer)
        return not np.array_equal(counts, 1 + np.arange(counts.size))

    def release(self) -> None:
        """Free the buffers, which may have grown beyond what a run needs."""
        self._memory.release()

    def _filled(self, buffers: Collection[int], numbers: Numbers, values: Mapping[int, Array]) -> dict[int, Array]:
        contents = {x: np.full(max(numbers[self._plan.buffers[x]], 1), 0xFF, np.uint8) for x in buffers}
        for tensor, array in values.items():
            elements = elements_of(self._plan, tensor, numbers, contents[self._buffer(tensor)])
            elements[...] = array.reshape(elements.shape)
        return contents

    def _read(self, contents: Mapping[int, Array], numbers: Numbers, tensors: Collection[int]) -> dict[int, Array]:
        found = {x: elements_of(self._plan, x, numbers, contents[self._buffer(x)]) for x in tensors}
        return {tensor: np.array(array).reshape(self._plan.shape(tensor, numbers)) for tensor, array in found.items()}

    def _buffer(self, tensor: int) -> int:
        storage = self._plan.tensors[tensor].storage
        assert storage is not None
        return storage.buffer
