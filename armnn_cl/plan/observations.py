"""What a run knows at the start of a stage, and how that becomes the symbols that the stage's plan is written in."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from armnn_cl.ir.tensor import Array, Shape, TensorInfo

MAX_SYMBOLS = 64  # elements of a deciding tensor; a larger one is compiled in as a constant


@dataclass(frozen=True)
class Observation:
    """The shapes that only a run can tell, and the values of the tensors that decide what follows.

    For the first stage these are the inputs' shapes. A stage's symbols are those of the stage before, and then these.
    """

    shapes: Mapping[str, Shape]
    values: Mapping[str, Array] = field(default_factory=dict)
    # Only behind a loop: the types of what it gathered, with None for each size that may differ in another run.
    gathered: Mapping[str, TensorInfo] | None = None

    @property
    def layout(self) -> tuple[int, ...]:
        """How many symbols each entry has. Plans for another layout number their symbols in another way."""
        types = () if self.gathered is None else (-1, *(info.dtype.num for info in self.gathered.values()))
        return *map(len, self.shapes.values()), *(array.size for array in self.values.values()), *types

    @property
    def symbols(self) -> tuple[int, ...]:
        """Each axis of the shapes, and then each element of the values."""
        axes = [size for shape in self.shapes.values() for size in shape]
        return *axes, *(number for array in self.values.values() for number in symbols_of(array))


def has_symbols(array: Array) -> bool:
    """Return whether each element of a deciding tensor becomes a symbol."""
    return array.size <= MAX_SYMBOLS and array.dtype.kind in "biuf"


def symbols_of(array: Array) -> list[int]:
    """Return a deciding tensor's integers, the bits of its floats, or else a digest of it."""
    if not has_symbols(array):
        digest = hashlib.sha256(repr(array.shape).encode() + array.tobytes()).digest()
        return np.frombuffer(digest, np.int64).tolist()  # type: ignore[no-any-return]
    flat = array.ravel()
    return [int(x) for x in (flat.astype(np.float64).view(np.int64) if flat.dtype.kind == "f" else flat).tolist()]
