"""A plan's buffers and constants on the device, and the copies to and from it."""

import contextlib
import functools
import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl

from armnn_cl.errors import OutOfMemoryError
from armnn_cl.ir.tensor import Array, Shape
from armnn_cl.plan.format import Constant, Plan
from armnn_cl.plan.sizes import Numbers
from armnn_cl.plan.store import Fetch
from armnn_cl.runtime.opencl.kept import Block, KeptBuffer, effective_axis, in_shape, in_stored_order
from armnn_cl.runtime.values import DeviceArray, Value, contents_of, on_host

_FLAGS = cl.mem_flags
_dtype_named: Callable[[str], np.dtype[Any]] = functools.cache(np.dtype)  # numpy parses a name each time
_DOUBLED_BYTES = 1 << 20  # a buffer up to this size doubles as it grows, and a larger one gains a quarter


class Memory(Protocol):
    """The buffers of one plan. Tensors are the plan's indices. A copy is complete once its event, if any, is."""

    @property
    def held_bytes(self) -> int:
        """Return the size of the buffers."""

    @property
    def context(self) -> cl.Context | None:
        """Return the buffers' context, or None if they are arrays."""

    def resize(self, numbers: Numbers, lent: Container[int] = ()) -> None:
        """Make each buffer large enough for these sizes, unless it will be lent. One that grows loses its contents."""

    def new_block(self, size: int) -> Block:
        """Return memory that can be lent."""

    def readable(self, value: Value) -> Any:
        """Return what to lend so that kernels read a value where it lies, or None if they cannot."""

    def lend(self, number: int, buffer: Any) -> None:
        """Use other memory as one of the buffers, or with None stop using it."""

    def upload(self, queue: cl.CommandQueue, tensor: int, value: Value) -> cl.Event | None:
        """Start to copy a value of any strides into a tensor."""

    def download(self, queue: cl.CommandQueue, tensor: int) -> tuple[Value, cl.Event | None]:
        """Start to copy a tensor into a new array."""

    def keep(self, queue: cl.CommandQueue, tensor: int) -> tuple[Value, cl.Event | None]:
        """Start to copy a tensor into device memory of its own."""

    def read_buffer(self, queue: cl.CommandQueue, number: int) -> Array:
        """Return a copy of a whole buffer's bytes."""

    def write_buffer(self, queue: cl.CommandQueue, number: int, contents: Array) -> None:
        """Put back what `read_buffer` gave."""

    def release(self) -> None:
        """Free the buffers."""


def require_room(sizes: Sequence[int], device: cl.Device) -> None:
    """Refuse buffers that do not fit. Drivers allocate at the first use, when the system may end the process."""
    if (total := sum(sizes)) > (most := device.global_mem_size):
        raise OutOfMemoryError(f"the network's tensors need {total} bytes at once; the device has {most}")
    _require_buffer(device, max(sizes, default=0))


def grown(capacities: Sequence[int], needed: Sequence[int], device: cl.Device) -> list[int]:
    """Return the buffers' new sizes. One that is too small gets room to spare, since a sequence grows at each step."""
    require_room(needed, device)
    most, largest = device.global_mem_size, device.max_mem_alloc_size
    pairs = zip(capacities, needed, strict=True)
    roomy = [
        old if old >= new else max(new, min(old + max(old // 4, min(old, _DOUBLED_BYTES)), largest))
        for old, new in pairs
    ]
    return roomy if sum(roomy) <= most else list(needed)


def layout_of(plan: Plan, tensor: int, numbers: Numbers) -> tuple[int, Shape, np.dtype[Any]]:
    """Return the buffer that holds a tensor while it lives, its shape, and the type in which it is stored."""
    storage = plan.tensors[tensor].storage
    assert storage is not None
    return storage.buffer, plan.shape(tensor, numbers), _dtype_named(storage.dtype)


def outermost_of(plan: Plan, tensor: int) -> int:
    """Return the axis of a tensor that is stored as the first."""
    storage = plan.tensors[tensor].storage
    return storage.outermost if storage else 0


def elements_of(plan: Plan, tensor: int, numbers: Numbers, contents: Array) -> Array:
    """Return a view of a tensor's elements within its buffer's bytes, in their order but not always in its shape."""
    (_, shape, dtype), storage = layout_of(plan, tensor, numbers), plan.tensors[tensor].storage
    size = math.prod(shape)
    if outermost := outermost_of(plan, tensor):
        return in_shape(np.ndarray(size, dtype, contents), shape, outermost)
    start, run, pitch = (numbers[x] for x in storage.part) if storage and storage.part else (0, size, size)
    rows = size // max(run, 1)
    return np.ndarray((rows, run), dtype, contents, start * dtype.itemsize, (pitch * dtype.itemsize, dtype.itemsize))


def new_buffer(context: cl.Context, flags: int, size: int) -> cl.Buffer:
    """Return an empty buffer. A CPU's gets its memory now: PoCL aborts the process if that fails at the first use."""
    _require_buffer(context.devices[0], size)
    if context.devices[0].type & cl.device_type.CPU:
        flags |= _FLAGS.ALLOC_HOST_PTR
    return cl.Buffer(context, flags, size)


def _require_buffer(device: cl.Device, size: int) -> None:
    if size > (most := device.max_mem_alloc_size):
        raise OutOfMemoryError(f"the network needs a buffer of {size} bytes; the device's largest has {most}")


@dataclass(frozen=True, eq=False)
class DeviceConstant:
    """A constant on the device. It stays there for as long as a loaded plan holds this."""

    memory: cl.Buffer | cl.Image


class DeviceConstants:
    """The weights of one executor, of which the device has one copy however many plans need them."""

    def __init__(self, context: cl.Context) -> None:
        self._context = context
        self._held: WeakValueDictionary[tuple[object, ...], DeviceConstant] = WeakValueDictionary()

    def get(self, constant: Constant, image: bool, fetch: Fetch) -> DeviceConstant:
        """Return a constant as a buffer, or as an image from an array with the axes (y, x, 4)."""
        key = (constant.digest, constant.shape, constant.dtype) if image else (constant.digest,)
        if (found := self._held.get(key)) is None:
            contents, flags = np.empty(constant.nbytes, np.uint8), _FLAGS.READ_ONLY | _FLAGS.COPY_HOST_PTR
            fetch(constant, contents)
            if image:
                channel = cl.channel_type.HALF_FLOAT if constant.dtype == "float16" else cl.channel_type.FLOAT
                layout = cl.ImageFormat(cl.channel_order.RGBA, channel)
                pixels = contents.view(constant.dtype).reshape(constant.shape)
                found = DeviceConstant(
                    cl.create_image(self._context, flags, layout, pixels.shape[1::-1], hostbuf=pixels)
                )
            else:
                _require_buffer(self._context.devices[0], contents.size)
                found = DeviceConstant(cl.Buffer(self._context, flags, hostbuf=contents))
            self._held[key] = found
        return found


class DeviceMemory:
    """A `Memory` of OpenCL buffers. Those that are `mapped` lie where the host can reach: a Mali copies any other."""

    def __init__(self, plan: Plan, context: cl.Context, mapped: bool) -> None:
        self._plan, self.context, self._mapped = plan, context, mapped
        self._numbers: Numbers = ()
        self._capacities = [0] * len(plan.buffers)
        self.buffers: dict[int, cl.Buffer] = {}

    @property
    def held_bytes(self) -> int:
        return sum(self._capacities)

    def allocate(self, size: int) -> cl.Buffer:
        """Return a new buffer."""
        return new_buffer(self.context, _FLAGS.READ_WRITE | (_FLAGS.ALLOC_HOST_PTR if self._mapped else 0), size)

    def new_block(self, size: int) -> Block:
        return Block(self.context, self.allocate(size))

    def readable(self, value: Value) -> cl.Buffer | None:
        kept = contents_of(value)
        fits = isinstance(kept, KeptBuffer) and kept.block.context == self.context and kept.lies_as(value.shape, 0)
        return kept.block.buffer if fits and isinstance(kept, KeptBuffer) else None

    def lend(self, number: int, buffer: cl.Buffer | None) -> None:
        if buffer is None:
            self.buffers.pop(number, None)
        else:
            self.buffers[number] = buffer

    def resize(self, numbers: Numbers, lent: Container[int] = ()) -> None:
        self._numbers = numbers
        needed = [0 if number in lent else max(numbers[size], 1) for number, size in enumerate(self._plan.buffers)]
        if any(new > old for new, old in zip(needed, self._capacities, strict=True)):
            for number, size in enumerate(grown(self._capacities, needed, self.context.devices[0])):
                if size != self._capacities[number]:
                    self._capacities[number] = 0
                    if number in self.buffers:
                        self.buffers.pop(number).release()
                    self.buffers[number], self._capacities[number] = self.allocate(size), size

    def upload(self, queue: cl.CommandQueue, tensor: int, value: Value) -> cl.Event:
        number, shape, dtype = layout_of(self._plan, tensor, self._numbers)
        outermost = outermost_of(self._plan, tensor)
        buffer, source = self.buffers[number], contents_of(value)
        kept = source if isinstance(source, KeptBuffer) and source.block.context == self.context else None
        if kept and (event := _copy_kept(queue, buffer, outermost, kept, shape, dtype.itemsize)):
            return event
        array = on_host(value)
        if not self._mapped:
            return cl.enqueue_copy(queue, buffer, in_stored_order(array, outermost), is_blocking=False)
        with _mapping(queue, buffer, shape, dtype, cl.map_flags.WRITE_INVALIDATE_REGION) as (mapped, events):
            np.copyto(in_shape(mapped, shape, outermost), array)
        return events[0]

    def download(self, queue: cl.CommandQueue, tensor: int) -> tuple[Value, cl.Event]:
        number, shape, dtype = layout_of(self._plan, tensor, self._numbers)
        outermost = outermost_of(self._plan, tensor)
        array = np.empty(shape, dtype)
        if not self._mapped:
            event = cl.enqueue_copy(queue, array.reshape(-1), self.buffers[number], is_blocking=False)
            return in_shape(array, shape, outermost), event
        with _mapping(queue, self.buffers[number], shape, dtype, cl.map_flags.READ) as (mapped, events):
            np.copyto(array, in_shape(mapped, shape, outermost))
        return array, events[0]

    def keep(self, queue: cl.CommandQueue, tensor: int) -> tuple[Value, cl.Event]:
        number, shape, dtype = layout_of(self._plan, tensor, self._numbers)
        size = math.prod(shape) * dtype.itemsize
        kept = Block(self.context, new_buffer(self.context, _FLAGS.READ_WRITE, size)).claim(None, size)
        assert kept
        event = cl.enqueue_copy(queue, kept.block.buffer, self.buffers[number], byte_count=size)
        return DeviceArray(kept, shape, dtype), event

    def read_buffer(self, queue: cl.CommandQueue, number: int) -> Array:
        contents = np.empty(self.buffers[number].size, np.uint8)
        cl.enqueue_copy(queue, contents, self.buffers[number])
        return contents

    def write_buffer(self, queue: cl.CommandQueue, number: int, contents: Array) -> None:
        cl.enqueue_copy(queue, self.buffers[number], contents)
        queue.finish()

    def release(self) -> None:
        self._capacities = [0] * len(self._capacities)
        while self.buffers:
            self.buffers.popitem()[1].release()


def _copy_kept(
    queue: cl.CommandQueue, buffer: cl.Buffer, outermost: int, source: KeptBuffer, shape: Shape, itemsize: int
) -> cl.Event | None:
    """Start to copy a kept value within the device, unless both sides have an axis of their own outermost."""
    ours, theirs = effective_axis(shape, outermost), effective_axis(shape, source.outermost)
    if ours == theirs:
        return cl.enqueue_copy(queue, buffer, source.block.buffer, byte_count=math.prod(shape) * itemsize)
    if ours and theirs:
        return None
    axis, event = ours or theirs, None
    outer, length, row = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]) * itemsize
    for index in range(outer):
        plain, turned = ((0, index * length), (row,)), ((index * row, 0), (outer * row,))
        (origin, pitches), (source_origin, source_pitches) = (turned, plain) if ours else (plain, turned)
        places: dict[str, Any] = {
            "dst_origin": origin,
            "dst_pitches": pitches,
            "src_origin": source_origin,
            "src_pitches": source_pitches,
        }
        event = cl.enqueue_copy(queue, buffer, source.block.buffer, region=(row, length), **places)
    return event


@contextlib.contextmanager
def _mapping(
    queue: cl.CommandQueue, buffer: cl.Buffer, shape: Shape, dtype: np.dtype[Any], flags: cl.map_flags
) -> Iterator[tuple[Array, list[cl.Event]]]:
    """Map a buffer. The list gets the event of the unmapping, which even an interrupted copy must wait for."""
    events: list[cl.Event] = []
    mapped: Array = cl.enqueue_map_buffer(queue, buffer, flags, 0, (math.prod(shape),), dtype)[0]
    try:
        yield mapped.reshape(shape), events
    finally:
        assert isinstance(mapped.base, cl.MemoryMap)
        events.append(mapped.base.release(queue))
