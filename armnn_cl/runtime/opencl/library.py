"""Builds a plan's kernels as one program, and finds the kernels that a driver refuses."""

from collections.abc import Callable, Sequence

import pyopencl as cl

from armnn_cl.plan.format import Kernel
from armnn_cl.plan.refusals import Refusals, RefusedKernelsError
from armnn_cl.runtime.opencl.building import BuildError, store_additions
from armnn_cl.runtime.opencl.devices import PORTABLE

MAX_PROGRAMS = 32
_TRIVIAL = "kernel void trivial(global int *y) { *y = 0; }\n"


class Library:
    """The built programs that one executor's plans share. Plans that differ only in their guards have one source."""

    def __init__(self, build: Callable[[str], cl.Program], refusals: Refusals) -> None:
        self._build, self.refusals = build, refusals
        self._programs: dict[str, cl.Program] = {}  # by their sources; the one that was used last comes last

    def build(self, source: str) -> cl.Program:
        """Return the program of a source, or raise BuildError."""
        self._programs[source] = program = self._programs.pop(source, None) or self._build(source)
        if len(self._programs) > MAX_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program

    def store_additions(self) -> None:
        """Bring the cache up to date after a first launch."""
        for program in self._programs.values():
            store_additions(program)

    def programs(self, kernels: Sequence[Kernel]) -> dict[bool, cl.Program]:
        """Return the program of the kernels that use extensions, and that of the portable ones, where there are any.

        Each further program would cost a start of the driver's compiler. If one fails, its culprits are entered in
        the refusals.
        """
        programs, failed = {}, False
        for portable in sorted({kernel.portable for kernel in kernels}):
            own = [kernel for kernel in kernels if kernel.portable == portable]
            try:
                programs[portable] = self.build(_source([kernel.source for kernel in own], portable))
            except BuildError as error:
                failed = True
                if self._failure([_TRIVIAL], portable):  # a search would try every kernel, for nothing
                    self.refusals.everything[portable] = f"the driver builds nothing: {error}"
                else:
                    self._bisect(own, str(error))
        if failed:
            raise RefusedKernelsError
        return programs

    def _bisect(self, suspects: Sequence[Kernel], failure: str) -> None:
        """Build each half of kernels that failed together. If both work, the last kernel takes the blame."""
        middle, portable = len(suspects) // 2, suspects[0].portable
        halves = (suspects[:middle], suspects[middle:]) if middle else ()
        failures = [(half, found) for half in halves if (found := self._failure([x.source for x in half], portable))]
        for half, found in failures:
            self._bisect(half, found)
        if not failures:
            name = suspects[-1].name
            self.refusals.kernels[name, portable] = f"the driver failed to build {name}: {failure}"

    def _failure(self, sources: Sequence[str], portable: bool) -> str | None:
        try:
            self._build(_source(sources, portable))
        except BuildError as error:
            return str(error) or "it gave no reason"
        return None


def _source(sources: Sequence[str], portable: bool) -> str:
    return PORTABLE * portable + "\n".join(sources)
