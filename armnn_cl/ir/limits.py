"""How much a model may ask for. docs/limits.md describes each limit.

A small file can describe a vast amount of work, so each is checked before the memory or the time is spent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.ir.sizes import example, is_open

MAX_FILE_BYTES = 2**34
MAX_LABEL_BYTES = 2**24  # of a file of class names
MAX_RANK = 15  # a view of windows has twice the axes, and numpy 1 allows 32
MAX_ELEMENTS = 2**32  # of a tensor
MAX_GPU_ELEMENTS = 2**30  # leaves 32-bit indices room for padding and rounded-up launches
MAX_GPU_STEP = 2**15  # of a window's stride or dilation
MAX_RESIZED = 2**24  # of an axis: float32 coordinates tell no more places apart
MAX_OPERATORS = 200_000  # of a file, and of a stage with its loops and functions written out
MAX_UNROLLED_OPERATORS = 10_000  # of a TFLite model's loops; what is left of a loop then runs as one
MAX_TRIED_OPERATORS = 12_000  # that are converted in vain, in search of open sizes that work
MAX_WRITTEN_TURNS = 8  # of counted ONNX loops, one within the other, that are written out so that their layers fuse
MAX_SEQUENCE_TURNS = 4096  # of an ONNX loop that carries a sequence and has a condition
MAX_NESTING = 32  # of subgraphs, or of functions
MAX_GUESSED_STAGES = 64  # that are followed before there is a run
MAX_TABLE_ELEMENTS = 2**27  # of all the arrays that an importer builds itself
FOLDING_WORK = 2**26  # elements and arithmetic operations of the layers that are computed at load
WORK_PER_BYTE = 16  # what each byte of a model's constants adds to the last two


def check_shape(shape: Sequence[int | None], name: str) -> None:
    """Refuse a tensor that is too large. Empty and open axes count as 1, since the others still make strides."""
    if len(shape) > MAX_RANK:
        raise ModelError(f"{name!r} has {len(shape)} axes; the limit is {MAX_RANK}")
    if math.prod(size for size in shape if size is not None and (is_open(size) or size)) > MAX_ELEMENTS:
        raise ModelError(f"{name!r} has the shape {tuple(shape)}; the limit is {MAX_ELEMENTS} elements")


def check_operators(count: int, subject: str) -> None:
    """Refuse what would become too many operators."""
    if count > MAX_OPERATORS:
        raise UnsupportedError(f"{subject} comes to {count} operators or more; the limit is {MAX_OPERATORS}")


@dataclass
class Budget:
    """What loading a network may still spend."""

    folding: int = FOLDING_WORK
    tables: int = MAX_TABLE_ELEMENTS
    operators: int = 0  # converted so far

    def allow_for(self, constant_bytes: int) -> None:
        """Raise the budget, so that a model's own weights may be gone over a few times, however large."""
        self.folding += WORK_PER_BYTE * constant_bytes
        self.tables += WORK_PER_BYTE * constant_bytes

    @property
    def effort(self) -> int:
        """Return what was spent, in operators. Work that the model's weights explain does not count."""
        beyond = max(FOLDING_WORK - self.folding, 0) + max(MAX_TABLE_ELEMENTS - self.tables, 0)
        return self.operators + (beyond >> 13)

    def reserve(self, elements: int, name: str) -> None:
        """Account for an array before it is built."""
        if elements > self.tables:
            error = ModelError if is_open(elements) else UnsupportedError  # smaller inputs may do
            raise error(f"{name!r} needs an array of {elements} elements; the limit leaves {self.tables}")
        self.tables -= max(example(elements), 0)

    def convert(self, operators: int, tensors: int = 0, letters: int = 0) -> None:
        """Account for operators before they are converted. Many tensors or long names count as more of them."""
        self.operators += operators + tensors // 16 + letters // 1024
        check_operators(self.operators, "with its loops and functions written out, the model")
