"""Floats that follow from open sizes, such as the step of a resize. They are recorded and guarded like sizes."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_cl.ir import expressions, sizes
from armnn_cl.ir.expressions import OPERATIONS, Atom, Symbol
from armnn_cl.ir.sizes import Size

_EXACT = 2**24  # float32 holds every whole number up to this
_EXACT_DOUBLE = 2**53  # and float64 up to this
_SHORT = 2**10  # a factor whose numerator and denominator are no larger keeps a ratio exact

if TYPE_CHECKING:  # as with sizes, the type checker sees a plain number
    _Base = float
else:
    _Base = object


class Real(_Base):
    """A float64 expression in a run's symbols, with the `value` that it has while the plan is compiled."""

    atom: Atom
    value: float
    # If it is exactly a size over a power of two, those. Then `floor(height * 2.0)` is the size `height * 2`.
    ratio: tuple[int, int] | None

    def __add__(self, other: float) -> float:
        return _apply("add", self, other)

    def __sub__(self, other: float) -> float:
        return _apply("add", self, -as_real(other))

    def __rsub__(self, other: float) -> float:
        return _apply("add", -self, other)

    def __neg__(self) -> float:
        return self * -1.0

    def __mul__(self, other: float) -> float:
        return _scaled(_apply("multiply", self, other), self, other)

    def __truediv__(self, other: float) -> float:
        is_power = not isinstance(other, Real | Size) and abs(math.frexp(other)[0]) == 0.5
        return self * (1 / other) if is_power else _apply("divide", self, other)

    def __rtruediv__(self, other: float) -> float:
        return _apply("divide", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __floor__(self) -> int:
        if self.ratio and -_EXACT_DOUBLE <= self.ratio[0] <= _EXACT_DOUBLE:
            return self.ratio[0] // self.ratio[1]
        return sizes.from_atom(Atom.of("floor", self.atom), math.floor(self.value))

    def __ceil__(self) -> int:
        return -math.floor(-self)

    def __trunc__(self) -> int:
        return math.floor(self) if self >= 0 else math.ceil(self)

    def __int__(self) -> int:
        return operator.index(math.trunc(self))

    def __float__(self) -> float:
        _decide("same", self, self.value)
        return self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(float(self), dtype)

    def __hash__(self) -> int:
        return hash(float(self))

    def __bool__(self) -> bool:
        return self != 0

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Real | Size | float | int | np.number) and _is_equal(self, other)

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __lt__(self, other: float) -> bool:
        return _decide("less", self, other)

    def __gt__(self, other: float) -> bool:
        return _decide("less", other, self)

    def __le__(self, other: float) -> bool:
        return self < other or _is_equal(self, other)

    def __ge__(self, other: float) -> bool:
        return self > other or _is_equal(self, other)

    def __repr__(self) -> str:
        return repr(self.value)


def as_real(number: float) -> float:
    """Return a number as a float, without pinning it if it is a size."""
    if isinstance(number, Size):
        real = _make(Atom.of("real", number.terms), float(number.value))
        real.ratio = number, 1
        return real
    return number if isinstance(number, Real) else float(number)


def from_bits(bits: int) -> float:
    """Return the float64 with these bits. That is how a float that data decides becomes a symbol."""
    value: float = OPERATIONS["from_bits"](sizes.example(bits))
    return _make(Atom.of("from_bits", bits.terms), value) if isinstance(bits, Size) else value


def float32(number: float) -> float:
    """Round a number to the nearest float32."""
    real = as_real(number)
    if isinstance(real, Real) and real.ratio and -_EXACT <= real.ratio[0] <= _EXACT:
        return real
    return _apply("float32", real)


def float32_bits(number: Real) -> int:
    """Return the bits of the nearest float32, as a kernel's argument carries them."""
    return sizes.from_atom(Atom.of("float32_bits", number.atom), OPERATIONS["float32_bits"](number.value))


def sqrt(number: float) -> float:
    """Return the square root of a number that is not negative."""
    return _apply("sqrt", number)


def minimum(a: float, b: float) -> float:
    """Return the smaller of two numbers, without deciding which that is."""
    return _apply("real_minimum", a, b)


def maximum(a: float, b: float) -> float:
    """Return the larger of two numbers, without deciding which that is."""
    return _apply("real_maximum", a, b)


def has_open(value: object) -> bool:
    """Return whether a value is a size or a real, or a tuple with one in it."""
    return any(map(has_open, value)) if isinstance(value, tuple) else isinstance(value, Size | Real)


def example_number(number: Any) -> Any:
    """Return the present value of a size or a real, without a guard; see `sizes.example`."""
    return number.value if isinstance(number, Size | Real) else number


def substituted(number: Any, replacement: Callable[[Symbol], int]) -> Any:
    """Return a size or a real with other expressions in place of its symbols."""
    if not isinstance(number, Size | Real):
        return number
    return expressions.evaluate(number.terms if isinstance(number, Size) else number.atom, replacement, _RECORDING)


def _make(atom: Atom, value: float) -> Real:
    real = Real()
    real.atom, real.value, real.ratio = atom, value, None
    return real


def _atom(number: float) -> Atom:
    return number.atom if isinstance(number, Real) else Atom.of("constant", number.hex())


def _apply(operation: str, *operands: float) -> float:
    reals = [as_real(operand) for operand in operands]
    value: float = OPERATIONS[operation](*map(example_number, reals))
    return _make(Atom.of(operation, *map(_atom, reals)), value) if any(isinstance(x, Real) for x in reals) else value


def _test(operation: str, *operands: float) -> int:
    reals = [as_real(operand) for operand in operands]
    value: int = OPERATIONS[operation](*map(example_number, reals))
    if not any(isinstance(x, Real) for x in reals):
        return value
    return sizes.from_atom(Atom.of(operation, *map(_atom, reals), bounds=(0, 1)), value)


def _decide(operation: str, *operands: float) -> bool:
    return _test(operation, *operands) > 0


def _is_equal(real: Real, other: Any) -> bool:
    return _decide("same", real, other) and not _decide("same", real, math.nan)


def _scaled(product: float, real: Real, factor: float) -> float:
    if real.ratio and isinstance(product, Real) and not isinstance(factor, Real | Size) and math.isfinite(factor):
        numerator, denominator = float(factor).as_integer_ratio()
        if max(abs(numerator), denominator) <= _SHORT and -_EXACT <= real.ratio[0] <= _EXACT:
            product.ratio = real.ratio[0] * numerator, real.ratio[1] * denominator
    return product


_RECORDING: dict[str, Callable[..., Any]] = OPERATIONS | {
    "minimum": sizes.minimum,
    "maximum": sizes.maximum,
    "real": as_real,
    "sqrt": sqrt,
    "real_minimum": minimum,
    "real_maximum": maximum,
    "float32": float32,
    "less": lambda a, b: _test("less", a, b),
    "same": lambda a, b: _test("same", a, b),
    "from_bits": from_bits,
}
