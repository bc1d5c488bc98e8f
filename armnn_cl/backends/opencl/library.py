"""What the plans with general kernels share on a device: built programs, and constants."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl

from armnn_cl.backends.opencl.memory import constant
from armnn_cl.codegen.kernel import Launch
from armnn_cl.codegen.lowering import Lowering
from armnn_cl.codegen.sequence import in_lines
from armnn_cl.sharing import digest
from armnn_cl.support.targets import Target
from armnn_cl.tensor import Array

Build = Callable[[str], cl.Program]
Link = Callable[[Iterable[Launch], Target], str]  # makes one source of kernels
MAX_PROGRAMS = 32  # the few kernels that are never general make a new one for each size


@dataclass(frozen=True, eq=False)
class Built:
    """A program, and the number of each of its kernels."""

    program: cl.Program
    numbers: dict[str, int]


@dataclass(frozen=True, eq=False)
class Stored:
    """A constant on the device. It stays there, and its array stays shared, while a plan holds this."""

    array: Array
    memory: cl.Buffer | cl.Image
    offset: int = 0


class Library:
    """One executor's."""

    def __init__(self, context: cl.Context, build: Build) -> None:
        self._context, self.build = context, build
        self._programs: list[tuple[Link, Built]] = []  # the latest used is the last
        self._stored: WeakValueDictionary[Hashable, Stored] = WeakValueDictionary()

    def programs(self, launches: Sequence[Launch], link: Link, lowering: Lowering) -> dict[str, Built]:
        """A program for each kernel's name. The missing ones are built as one, with the missing spares."""
        found = {name: built for linked, built in self._programs if linked == link for name in built.numbers}
        if any(launch.name not in found for launch in launches):
            missing = {launch.name: launch for launch in [*launches, *lowering.spares()] if launch.name not in found}
            program = self.build(link(missing.values(), lowering.context.target))
            built = Built(program, {name: index for index, name in enumerate(missing)})
            self._programs.append((link, built))
            found |= dict.fromkeys(missing, built)
        used = {found[launch.name] for launch in launches}
        self._programs = sorted(self._programs, key=lambda entry: entry[1] in used)[-MAX_PROGRAMS:]
        return found

    def alone(self, array: Array, image: bool) -> Stored:
        """A constant in a buffer or image of its own."""
        key = (digest(array), image)
        return self._stored.get(key) or self._stored.setdefault(
            key, Stored(array, constant(self._context, array, image))
        )

    def pooled(self, queue: cl.CommandQueue, arrays: Sequence[Array]) -> list[Stored]:
        """Constants in few buffers: those that are not on the device yet go into one."""
        keys = [digest(array) for array in arrays]
        found = {key: stored for key in keys if (stored := self._stored.get(key))}
        if missing := {key: array for key, array in zip(keys, arrays, strict=True) if key not in found}:
            size, offset = sum(in_lines(array.nbytes) for array in missing.values()), 0
            pool = cl.Buffer(self._context, cl.mem_flags.READ_ONLY, size)
            for key, array in missing.items():
                cl.enqueue_copy(queue, pool, np.reshape(array, -1), dst_offset=offset)
                found[key] = self._stored[key] = Stored(array, pool, offset)
                offset += in_lines(array.nbytes)
        return [found[key] for key in keys]
