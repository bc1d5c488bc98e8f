"""What the plans with general kernels share on a device: built programs, and constants."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl

from armnn_cl.compiler.cpu.sequence import in_lines
from armnn_cl.compiler.kernel import Launch
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.ir.sharing import digest
from armnn_cl.ir.tensor import Array
from armnn_cl.placement.targets import Target
from armnn_cl.runtime.opencl.building import BuildError, store_additions
from armnn_cl.runtime.opencl.memory import constant, new_buffer

Build = Callable[[str], cl.Program]
Link = Callable[[Iterable[Launch], Target], str]  # makes one source of kernels
MAX_PROGRAMS = 32  # the few kernels that are never general make a new one for each size
_TRIVIAL = "kernel void trivial(global int *y) { *y = 0; }\n"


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
        self._context, self._build = context, build
        self._programs: list[tuple[Link, Built]] = []  # the latest used is the last
        self._recent: deque[cl.Program] = deque(maxlen=MAX_PROGRAMS)
        self._stored: WeakValueDictionary[Hashable, Stored] = WeakValueDictionary()
        self.refused: dict[tuple[Link, str], str] = {}  # why the driver does not take a kernel, by its name

    def build(self, source: str) -> cl.Program:
        """A program, or BuildError."""
        program = self._build(source)
        self._recent.append(program)
        return program

    def store_additions(self) -> None:
        """Bring the cache up to date after a first run."""
        for program in self._recent:
            store_additions(program)

    def programs(self, launches: Sequence[Launch], link: Link, lowering: Lowering) -> dict[str, Built]:
        """A program for each kernel's name. The missing ones are built as one, with the missing spares."""
        found = self._found(link)
        if any(launch.name not in found for launch in launches):
            spares = [launch for launch in lowering.spares() if (link, launch.name) not in self.refused]
            found |= self._add([x for x in [*launches, *spares] if x.name not in found], link, lowering.context.target)
        used = {found[launch.name] for launch in launches}
        self._programs = sorted(self._programs, key=lambda entry: entry[1] in used)[-MAX_PROGRAMS:]
        return found

    def working_programs(self, launches: Sequence[Launch], link: Link, lowering: Lowering) -> dict[str, Built]:
        """Like `programs`, but a kernel that does not build is left out, and entered in `refused`."""
        launches = [launch for launch in launches if (link, launch.name) not in self.refused]
        try:
            return self.programs(launches, link, lowering)
        except BuildError as error:
            failure = str(error)
        found = self._found(link)
        suspects = list({launch.name: launch for launch in launches if launch.name not in found}.values())
        try:
            self._build(link([replace(suspects[0], source=_TRIVIAL)], lowering.context.target))
        except BuildError:  # a search would try every kernel, for nothing
            self.refused |= {(link, launch.name): f"the driver builds nothing: {failure}" for launch in suspects}
            return found
        return found | self._bisect(suspects, link, lowering.context.target)

    def _found(self, link: Link) -> dict[str, Built]:
        return {name: built for linked, built in self._programs if linked == link for name in built.numbers}

    def _add(self, launches: Sequence[Launch], link: Link, target: Target) -> dict[str, Built]:
        distinct = {launch.name: launch for launch in launches}
        program = self.build(link(distinct.values(), target))
        built = Built(program, {name: index for index, name in enumerate(distinct)})
        self._programs.append((link, built))
        return dict.fromkeys(distinct, built)

    def _bisect(self, suspects: Sequence[Launch], link: Link, target: Target) -> dict[str, Built]:
        """Build each half of kernels that failed together. The halves that work are kept as they are."""
        found: dict[str, Built] = {}
        middle = len(suspects) // 2
        for half in filter(None, (suspects[:middle], suspects[middle:])):
            try:
                found |= self._add(half, link, target)
            except BuildError as error:
                if len(half) == 1:
                    self.refused[link, half[0].name] = f"the driver failed to build {half[0].name}: {error}"
                else:
                    found |= self._bisect(half, link, target)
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
            pool = new_buffer(self._context, cl.mem_flags.READ_ONLY, size)
            for key, array in missing.items():
                cl.enqueue_copy(queue, pool, np.reshape(array, -1), dst_offset=offset)
                found[key] = self._stored[key] = Stored(array, pool, offset)
                offset += in_lines(array.nbytes)
        return [found[key] for key in keys]
