"""The functions that every template may call. A plain comparison of an open size is right too, but adds a guard."""

from collections.abc import Sequence

from armnn_cl.ir.sizes import ceiling, is_open, known_equal, known_multiple, maximum, minimum

__all__ = [
    "ceiling",
    "digit",
    "flat",
    "floating",
    "is_open",
    "known_equal",
    "known_multiple",
    "maximum",
    "minimum",
    "offset_of",
    "run_start",
    "scaled",
    "unsigned",
]


def unsigned(size: int) -> str:
    """Return a size as a C expression of the type uint."""
    return f"(uint){size}" if is_open(size) else f"{size}u"


def floating(size: int) -> str:
    """Return a size as a C expression of the type float."""
    return f"(float){size}" if is_open(size) else f"{size}.0f"


def scaled(index: str, factor: int = 1, shift: int = 0) -> str:
    """Return `index * factor + shift`, without the terms that change nothing."""
    product = index if known_equal(factor, 1) else f"{index} * {factor}"
    if known_equal(shift, 0):
        return product
    return f"{product} + {shift}" if is_open(shift) or shift > 0 else f"{product} - {-shift}"


def flat(indices: Sequence[str], sizes: Sequence[int]) -> str:
    """Return the index into a dense array of which each axis but the first has one of the `sizes`."""
    text = indices[0]
    for index, size in zip(indices[1:], sizes, strict=True):
        text = f"{f'({text})' if ' ' in text else text} * {size} + {index}"
    return text


def digit(index: str, inner: int, size: int | None = None) -> str:
    """Return the coordinate of a flat index along an axis of this size, which has `inner` elements to a step."""
    if size is not None and known_equal(size, 1):
        return "0"
    quotient = index if known_equal(inner, 1) else f"{index} / {_divisor(inner)}"
    return quotient if size is None else f"{quotient} % {_divisor(size)}"


def offset_of(index: str, terms: Sequence[tuple[int, int | None, int]]) -> str:
    """Return the offset that `strides.offset_terms` describes."""
    return " + ".join(scaled(_signed(index, inner, size), stride) for inner, size, stride in terms) or "0"


def _signed(index: str, inner: int, size: int | None) -> str:
    """A stride may be negative, and a CPU adds offsets to pointers one by one."""
    coordinate = digit(index, inner, size)
    return index if coordinate == index else f"(int)({coordinate})"


def _divisor(size: int) -> str:
    """Without a sign, a division by a power of two is one shift, and one by an argument needs no corrections."""
    return unsigned(size) if is_open(size) or size.bit_count() == 1 else str(size)


def run_start(index: str, length: int, extent: int) -> str:
    """Return where the index-th run starts. The last one moves back to end at `extent`, so that none is partial."""
    if known_multiple(extent, length):
        return scaled(index, length)
    return f"min((int)({scaled(index, length)}), {maximum(extent - length, 0)})"
