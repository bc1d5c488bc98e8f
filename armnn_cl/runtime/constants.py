"""Constants in the host's memory, of which an executor holds one copy however many of its plans need them."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np

from armnn_cl.ir.tensor import Array
from armnn_cl.plan.format import Constant
from armnn_cl.plan.store import Fetch

ALIGNMENT = 128  # bytes: the widest vector of a kernel


def aligned_parts(sizes: Sequence[int]) -> list[Array]:
    """Return aligned arrays of so many bytes. They are one allocation, for which the system can use huge pages."""
    padded = [size + -size % ALIGNMENT for size in sizes]
    whole = np.empty(sum(padded) + ALIGNMENT, np.uint8)
    parts, start = [], -whole.ctypes.data % ALIGNMENT
    for size, room in zip(sizes, padded, strict=True):
        parts.append(whole[start : start + size])
        start += room
    return parts


class HostConstants:
    """A constant stays in memory for as long as a loaded plan holds it."""

    def __init__(self) -> None:
        self._held: WeakValueDictionary[str, Array] = WeakValueDictionary()

    def get(self, constants: Sequence[Constant], fetch: Fetch) -> list[Array]:
        """Return the bytes of each constant, and fetch those that no plan holds yet."""
        found = {x.digest: contents for x in constants if (contents := self._held.get(x.digest)) is not None}
        missing = list({x.digest: x for x in constants if x.digest not in found}.values())
        for constant, contents in zip(missing, aligned_parts([x.nbytes for x in missing]), strict=True):
            fetch(constant, contents)
            contents.flags.writeable = False
            found[constant.digest] = self._held[constant.digest] = contents
        return [found[constant.digest] for constant in constants]
