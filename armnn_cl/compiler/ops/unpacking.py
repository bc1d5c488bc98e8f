"""Hands packed weights to a kernel: their codes in words of 32 bits, and each block's scale and zero point."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armnn_cl.compiler.kernel import Parameter, Parameters
from armnn_cl.ir.packed import WORD_BITS, Packed, pack
from armnn_cl.ir.sizes import ceiling
from armnn_cl.ir.tensor import Array

Arrange = Callable[[Array], Array]  # takes (filter, tap, entry) to the order in which a kernel reads them


@dataclass(frozen=True)
class Unpacking:
    """What `unpacking.mako` takes. The scales and the zero points lie as the words do, with an entry for each block."""

    words: Parameter
    width: int  # filters in a vector
    in_bytes: bool  # whether codes are first spread to bytes, as suits a GPU
    bits: int
    signed: bool
    block: int | None  # inputs that share a scale; None if a whole filter does
    blocks: int
    scales: Parameter
    zeros: Parameter | None  # a scalar, if all are the same
    levels: Parameter | None

    @property
    def codes(self) -> int:
        """How many a word holds."""
        return WORD_BITS // self.bits

    @property
    def unit(self) -> int:
        """What `code` gives for a code of one. A signed code stays at the top of its byte, where its sign counts."""
        return 1 << 8 - self.bits if self.in_bytes and self.signed else 1

    def code(self, words: str, n: int) -> str:
        """Return the C expression for the n-th code of each word, as integers.

        A Mali shifts and masks at a quarter of its rate, but converts any byte of a word in one instruction. So it
        masks four codes at once.
        """
        ints, size, first = f"as_int{self.width if self.width > 1 else ''}", self.bits, n * self.bits
        if self.in_bytes and size < 8:
            mask = ((1 << size) - 1) * self.unit * 0x01010101
            moved = f"{words} << {8 - size - first % 8}" if self.signed else f"{words} >> {first % 8}"
            words, size, first = f"({moved} & {mask:#010x}u)", 8, first - first % 8
        if self.signed:
            return f"{ints}({words} << {WORD_BITS - size - first}) >> {WORD_BITS - size}"
        return f"{ints}({words} >> {first} & {(1 << size) - 1}u)"


def read_packed(parameters: Parameters, packed: Packed, arrange: Arrange, width: int = 1, taps: int = 1) -> Unpacking:
    """Add the parameters for weights whose rows are filters. Each tap's codes start a new word."""
    filters, length, bits = len(packed), packed.size // len(packed), packed.bits
    codes, signed, zeros = packed.codes, packed.signed, packed.zeros
    if length // taps * bits % 8 and taps > 1:
        codes = pack(packed.integers().reshape(filters, taps, -1), bits)
    codes = codes.reshape(filters, taps, -1)
    if not (signed or zeros.ndim or packed.levels) and zeros == 1 << bits - 1:  # then signed codes need no subtraction
        codes = codes ^ pack(np.full(8 // bits, 1 << bits - 1, np.uint8), bits)
        signed, zeros = True, np.zeros((), np.int8)
    if codes.shape[-1] % 4:
        codes = np.pad(codes, [(0, 0), (0, 0), (0, -codes.shape[-1] % 4)])

    def by_block(name: str, values: Array) -> Parameter:
        kept = values.dtype in (np.float16, np.int8, np.uint8)
        rows = packed.by_row(values).reshape(filters, 1, -1)
        return parameters.read(name, arrange(rows if kept else rows.astype(np.float32, copy=False)))

    block = packed.row_block
    assert block
    return Unpacking(
        words=parameters.read("weights", arrange(np.ascontiguousarray(codes).view(np.uint32))),
        width=width,
        in_bytes=width > 1 and not parameters.context.target.serial and not packed.levels,
        bits=bits,
        signed=signed,
        block=block if block < length else None,
        blocks=ceiling(length, block),
        scales=by_block("scales", packed.scales),
        zeros=by_block("zeros", zeros) if zeros.ndim else parameters.real("zeros", float(zeros)) if zeros else None,
        levels=parameters.read("levels", np.array(packed.levels, np.float32)) if packed.levels else None,
    )
