"""Turns the flags that kernels set on bad data, such as an index outside its axis, into errors."""

from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from armnn_cl.compiler.kernel import Flag
from armnn_cl.errors import InputError
from armnn_cl.runtime.opencl.memory import DeviceMemory


class ErrorFlags:
    """The flags that one segment's launches may set. A run that succeeds only reads them."""

    def __init__(self, memory: DeviceMemory, flags: Sequence[Flag]) -> None:
        self._buffer, self._words = memory.buffer(flags[0].buffer), np.zeros(flags[0].buffer.size, np.int32)
        self._messages = {flag.number: flag.message for flag in flags}
        self._cleared = False

    def clear(self, queue: cl.CommandQueue) -> None:
        """Zero the flags before a run, unless the last one is known to have left them so."""
        if not self._cleared:
            self._words[:] = 0
            cl.enqueue_copy(queue, self._buffer, self._words)
            queue.finish()  # a profile runs on another queue
        self._cleared = False

    def start_reading(self, queue: cl.CommandQueue) -> cl.Event:
        """Enqueue the copy to the host, which the wait for the outputs then covers."""
        return cl.enqueue_copy(queue, self._words, self._buffer, is_blocking=False)

    def check(self) -> None:
        """Raise the error of the earliest flag that was read as set. Later ones may only follow from it."""
        for number in np.flatnonzero(self._words).tolist():
            if number in self._messages:  # another segment's flag may still be set from an earlier run
                raise InputError(self._messages[number])
        self._cleared = True
