"""Constants that stay as small as their file has them: codes of 2, 4 or 8 bits, with a scale for each block."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

Array = np.ndarray[Any, np.dtype[Any]]
WORD_BITS = 32  # kernels load codes in words, and each word has one scale
BAND_ELEMENTS = 1 << 18  # that are unpacked at a time, so that they stay in cache


@dataclass(frozen=True, eq=False, repr=False)
class Packed(NDArrayOperatorsMixin):
    """A read-only array whose elements are (level of the code - zero point) * scale, rounded to `dtype`.

    It can be a tensor's value, since numpy unpacks it for whatever does not know it. `codes` has a row of bytes for
    each index of the first axis, the low bits first. `scales` has an entry for each block, of which `blocks` gives the
    sides. `zeros` is like it, or is a scalar. A code's level is the code itself, unless `levels` lists others.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    codes: Array
    bits: int
    signed: bool
    blocks: tuple[int, ...]
    scales: Array
    zeros: Array = field(default_factory=lambda: np.zeros((), np.int8))
    levels: tuple[float, ...] = ()
    transposes: dict[tuple[int, ...], "Packed"] = field(default_factory=dict, init=False)  # that layers share

    @classmethod
    def of_rows(cls, codes: Array, shape: tuple[int, ...], bits: int, signed: bool) -> "Packed":
        """Return the integers that these rows of bytes hold."""
        dtype, ones = np.dtype(np.int8 if signed else np.uint8), np.ones((1,) * len(shape), np.float32)
        return cls(shape, dtype, codes, bits, signed, shape, ones)

    @classmethod
    def of_bytes(cls, contents: Array, shape: tuple[int, ...], bits: int, signed: bool) -> "Packed":
        """Return the integers that lie one after another in these bytes. The shape must not be empty of elements."""
        rows, length = math.prod(shape[:1]), math.prod(shape[1:])
        codes = contents.reshape(-1).view(np.uint8)[: -(-rows * length * bits // 8)]
        if length * bits % 8:
            codes = pack(unpack(codes, bits, rows * length).reshape(rows, length), bits)
        return cls.of_rows(codes.reshape(rows, -1), shape, bits, signed)

    @classmethod
    def of_integers(cls, values: Array, bits: int = 8) -> "Packed":
        """Return int8 or uint8 values that fit into so many bits."""
        rows = np.ascontiguousarray(values).reshape(math.prod(values.shape[:1]), -1)
        return cls.of_rows(pack(rows, bits), values.shape, bits, signed=values.dtype == np.int8)

    def scaled(self, scales: Array, zeros: Array, blocks: Sequence[int], dtype: DTypeLike = np.float32) -> "Packed":
        """Return the floats that these integers stand for. `zeros` broadcasts against `scales`."""
        first = zeros.reshape(-1)[:1].reshape(())
        zeros = first if np.all(zeros == first) else np.broadcast_to(zeros, scales.shape)
        sides = tuple(size if n == 1 else side for size, side, n in zip(self.shape, blocks, scales.shape, strict=True))
        return replace(self, dtype=np.dtype(dtype), blocks=sides, scales=scales, zeros=zeros)

    @property
    def array(self) -> Array:
        """Itself, for whatever takes an array."""
        return cast(Array, self)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def stored_bytes(self) -> int:
        """The size of its codes, scales and zero points."""
        return self.codes.nbytes + self.scales.nbytes + (self.zeros.nbytes if self.zeros.ndim else 0)

    @property
    def form(self) -> tuple[object, ...]:
        """What arrays must have in common to stay packed when their rows are joined."""
        return self.shape[1:], self.dtype, self.bits, self.signed, self.blocks[1:], self.scales.shape[1:], self.levels

    @property
    def row_block(self) -> int | None:
        """The length of a row's blocks, if each is a run of whole words or is the whole row."""
        length = math.prod(self.shape[1:])
        if math.prod(self.scales.shape[1:]) == 1:
            return length
        return self.blocks[-1] if length == self.shape[-1] and self.blocks[-1] * self.bits % WORD_BITS == 0 else None

    @property
    def largest(self) -> float:
        """A bound on the finite elements' magnitudes."""
        reach = max(map(abs, self.levels), default=1 << self.bits - self.signed) + float(np.abs(self.zeros + 0.0).max())
        return reach * float(np.max(np.abs(self.scales), where=np.isfinite(self.scales), initial=0))

    def integers(self, rows: slice | Array = slice(None)) -> Array:
        """Return the codes of some indices of the first axis, with a byte for each."""
        codes = unpack(self.codes[rows], self.bits, math.prod(self.shape[1:]), self.signed)
        return codes.reshape((len(codes), *self.shape[1:]) if self.shape else ())

    def by_row(self, values: Array, rows: slice | Array = slice(None)) -> Array:
        """Return scales or zero points with an entry for each of these indices of the first axis."""
        return np.asarray(values[np.arange(self.shape[0])[rows] // self.blocks[0]]) if values.ndim else values

    def rows(self, rows: slice | Array) -> Array:
        """Return the elements at some indices of the first axis."""

        def spread(values: Array) -> Array:
            values = self.by_row(values, rows).astype(np.float32, copy=False)
            for axis in range(1, values.ndim):
                if 1 < values.shape[axis] < self.shape[axis]:
                    values = values.repeat(self.blocks[axis], axis)[(slice(None),) * axis + (slice(self.shape[axis]),)]
            return values

        codes = self.integers(rows)
        values: Array = np.array(self.levels, np.float32)[codes] if self.levels else codes.astype(np.float32)
        with np.errstate(all="ignore"):
            values -= spread(self.zeros)
            values *= spread(self.scales)
            return values.astype(self.dtype, copy=False)

    def bands(self) -> Iterator[slice]:
        """Yield ranges of the first axis that are small enough to unpack at once."""
        step = max(BAND_ELEMENTS // math.prod(self.shape[1:]), 1)
        return (slice(start, start + step) for start in range(0, self.shape[0], step))

    def transposed(self, order: tuple[int, ...]) -> "Packed":
        """Return it with its axes in another order."""
        if order not in self.transposes:
            self.transposes[order] = self._transposed(order)
        return self.transposes[order]

    def _transposed(self, order: tuple[int, ...]) -> "Packed":
        moved = Packed.of_integers(self.integers().transpose(order), self.bits)
        scales, zeros = (x.transpose(order) if x.ndim else x for x in (self.scales, self.zeros))
        blocks = tuple(self.blocks[axis] for axis in order)
        return replace(self, shape=moved.shape, codes=moved.codes, blocks=blocks, scales=scales, zeros=zeros)

    def reshaped(self, shape: tuple[int, ...]) -> "Packed | None":
        """Return it in another shape, if that keeps the first axis and each row has one scale."""
        if not shape or shape[:1] != self.shape[:1] or math.prod(self.scales.shape[1:]) > 1:
            return None
        scales, zeros = (x.reshape(-1, *[1] * (len(shape) - 1)) if x.ndim else x for x in (self.scales, self.zeros))
        return replace(self, shape=shape, blocks=(self.blocks[0], *shape[1:]), scales=scales, zeros=zeros)

    def as_matrix(self) -> "Packed":
        """Return it with all axes but the last as one. No block may have cut the last."""
        lines = (*self.shape[:-1], 1)
        scales, zeros = (np.broadcast_to(self.by_row(x), lines).reshape(-1, 1) for x in (self.scales, self.zeros))
        integers = Packed.of_integers(self.integers().reshape(-1, self.shape[-1]), self.bits)
        return integers.scaled(scales, zeros, (1, self.shape[-1]), self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        values = np.empty(self.shape, self.dtype)
        for band in self.bands() if self.shape else ():
            values[band] = self.rows(band)
        return np.asarray(values if self.shape else self.rows(slice(None)), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*(np.asarray(x) if as_packed(x) else x for x in inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __bool__(self) -> bool:
        return True  # as an object is, so that `as_packed` can be a condition

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Packed({self.dtype}{list(self.shape)}, {self.bits} bits in blocks of {self.blocks})"


def as_packed(value: object) -> Packed | None:
    """Return a tensor's value if it is packed."""
    return value if isinstance(value, Packed) else None


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    """Join arrays along an axis. Those that are packed alike stay packed along the first."""
    parts = [part for array in arrays if (part := as_packed(array))]
    forms = {part.form for part in parts}
    if axis or len(parts) < len(arrays) or len(forms) > 1:
        return np.concatenate(arrays, axis)
    scales = [x.by_row(x.scales) for x in parts]
    zeros = [np.broadcast_to(x.by_row(x.zeros), own.shape) for x, own in zip(parts, scales, strict=True)]
    first, codes = parts[0], np.concatenate([x.codes for x in parts])
    joined = replace(first, shape=(len(codes), *first.shape[1:]), codes=codes)
    return joined.scaled(np.concatenate(scales), np.concatenate(zeros), (1, *first.blocks[1:]), first.dtype).array


def pack(values: Array, bits: int) -> Array:
    """Return bytes that hold the low bits of each byte along the last axis, the first lowest."""
    count, values = 8 // bits, values.view(np.uint8)
    if count == 1:
        return values
    packed = np.zeros((*values.shape[:-1], -(-values.shape[-1] // count)), np.uint8)
    for place in range(count):
        part = values[..., place::count]
        packed[..., : part.shape[-1]] |= (part & (1 << bits) - 1) << place * bits
    return packed


def unpack(packed: Array, bits: int, length: int, signed: bool = False) -> Array:
    """Return the first `length` codes along the last axis, with a byte for each."""
    count, dtype = 8 // bits, np.int8 if signed else np.uint8
    values = np.empty((*packed.shape[:-1], packed.shape[-1] * count), dtype)
    for place in range(count):
        values[..., place::count] = (packed << 8 - bits * (place + 1)).view(dtype) >> 8 - bits
    return values[..., :length]
