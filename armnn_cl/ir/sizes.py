"""Open sizes: numbers that remember how they follow from a run's shapes.

Code that works on shapes treats a `Size` like an int. Arithmetic is recorded, a comparison adds a guard, and `int()`,
`range()`, a hash or numpy pins the size to its present value. All of that is correct, but each guard narrows what a
plan serves. A choice that affects only speed should therefore ask `known_equal`, `known_multiple` or `typical`, and a
limit should be taken with `minimum` or `maximum`. These add no guard.
"""

import contextlib
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_cl.ir import expressions
from armnn_cl.ir.expressions import Atom, Interval, Polynomial, Symbol
from armnn_cl.ir.guards import current_trace

TYPICAL_LENGTH = 224
_MAX_TERMS = 32  # a longer polynomial is multiplied as a whole, so that products cannot grow without bound
_SPELLING: ContextVar[Callable[["Size"], str] | None] = ContextVar("spelling", default=None)
_UFUNCS = {np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul}
_UFUNCS |= {np.floor_divide: operator.floordiv, np.remainder: operator.mod}

# To a type checker a size is an int, so that shapes need no second type. At run time it must not be one: Python and
# numpy would read its value without a guard.
if TYPE_CHECKING:
    _Base = int
else:
    _Base = object


def _binary(apply: Callable[[Any, Any], Any], plain: Callable[[Any, Any], Any], swapped: bool = False) -> Any:
    """Make an operator's method. An operand that is a float or an array pins the size."""

    def method(self: "Size", other: Any) -> Any:
        pair: tuple[Any, Any]
        if isinstance(other, Size | int | np.integer | np.bool_):
            pair, function = (self, other if isinstance(other, Size) else int(other)), apply
        elif isinstance(other, float | np.floating | np.ndarray):
            pair, function = (int(self), other), plain
        else:
            return NotImplemented
        return function(*(pair[::-1] if swapped else pair))

    return method


def _add(a: int, b: int, sign: int = 1) -> int:
    return _make(expressions.sum_of(terms_of(a), terms_of(b), sign), example(a) + sign * example(b))


def _subtract(a: int, b: int) -> int:
    return _add(a, b, -1)


def _multiply(a: int, b: int) -> int:
    first, second = terms_of(a), terms_of(b)
    if len(first) * len(second) > _MAX_TERMS and is_open(a) and is_open(b):
        return from_atom(Atom.of("multiply", first, second), example(a) * example(b))
    return _make(expressions.product_of(first, second), example(a) * example(b))


def _floor_divide(a: int, b: int) -> int:
    if not b:
        raise ZeroDivisionError("a size is divided by zero")
    value = example(a) // example(b)
    if (exact := expressions.exact_quotient(terms_of(a), terms_of(b))) is not None:
        return _make(exact, value)
    if is_open(b):
        (low, high), (least, _) = expressions.bounds_of(terms_of(a)), expressions.bounds_of(terms_of(b))
        bounds = (0, high) if low >= 0 and least >= 0 else expressions.UNBOUNDED
        return from_atom(Atom.of("floor_divide", terms_of(a), terms_of(b), bounds=bounds), value)
    return _make(_divided(terms_of(a if b > 0 else -a), abs(b)), value)


def _divided(terms: Polynomial, divisor: int) -> Polynomial:
    """Divide by a positive number, in a form in which equal chains of strides come out alike."""
    whole = {x: factor // divisor for x, factor in terms if not x or not factor % divisor}
    rest = {x: factor - divisor * whole.get(x, 0) for x, factor in terms}
    varying = [(x, factor) for x, factor in rest.items() if x and factor]
    if not varying:
        return expressions.polynomial(whole)
    if (common := math.gcd(divisor, *(factor for _, factor in varying))) > 1:
        part = _divided(expressions.polynomial({x: factor // common for x, factor in rest.items()}), divisor // common)
    elif len(varying) == 1 and varying[0][1] == 1 and (inner := _quotient_parts(varying[0][0])):
        shifted = expressions.sum_of(inner[0], terms_of(rest.get((), 0) * inner[1]))
        part = _divided(shifted, inner[1] * divisor)
    else:
        dividend = expressions.polynomial(rest)
        low, high = (end // divisor if isinstance(end, int) else end for end in expressions.bounds_of(dividend))
        part = frozenset([((Atom.of("floor_divide", dividend, terms_of(divisor), bounds=(low, high)),), 1)])
    return expressions.sum_of(expressions.polynomial(whole), part)


def _quotient_parts(monomial: Sequence[Atom]) -> tuple[Polynomial, int] | None:
    if len(monomial) != 1 or monomial[0].operation != "floor_divide":
        return None
    dividend, divisor = monomial[0].operands
    return None if any(x for x, _ in divisor) else (dividend, dict(divisor)[()])


def _remainder(a: int, b: int) -> int:
    return a - a // b * b


def _is_at_least(a: int, b: int) -> bool:
    gap = a - b
    return current_trace().is_not_negative(gap.terms, gap.value) if isinstance(gap, Size) else gap >= 0


def _is_equal(a: int, b: int) -> bool:
    gap = 0 if a is b else a - b
    return current_trace().is_zero(gap.terms, gap.value) if isinstance(gap, Size) else gap == 0


class Size(_Base):
    """An integer expression in a run's symbols, with the `value` that it has while the plan is compiled."""

    terms: Polynomial
    value: int

    __add__ = __radd__ = _binary(_add, operator.add)
    __sub__, __rsub__ = _binary(_subtract, operator.sub), _binary(_subtract, operator.sub, True)
    __mul__ = __rmul__ = _binary(_multiply, operator.mul)
    __floordiv__ = _binary(_floor_divide, operator.floordiv)
    __rfloordiv__ = _binary(_floor_divide, operator.floordiv, True)
    __mod__, __rmod__ = _binary(_remainder, operator.mod), _binary(_remainder, operator.mod, True)
    __truediv__ = _binary(lambda a, b: int(a) / int(b), operator.truediv)
    __rtruediv__ = _binary(lambda a, b: int(a) / int(b), operator.truediv, True)
    __divmod__ = _binary(lambda a, b: (a // b, a % b), divmod)
    __rdivmod__ = _binary(lambda a, b: (a // b, a % b), divmod, True)
    __eq__, __ne__ = _binary(_is_equal, operator.eq), _binary(lambda a, b: not _is_equal(a, b), operator.ne)
    __ge__, __le__ = _binary(_is_at_least, operator.ge), _binary(_is_at_least, operator.ge, True)
    __gt__ = _binary(lambda a, b: not _is_at_least(b, a), operator.gt)
    __lt__ = _binary(lambda a, b: not _is_at_least(a, b), operator.lt)

    def __neg__(self) -> int:
        return _subtract(0, self)

    def __abs__(self) -> int:
        return maximum(self, -self)

    def __lshift__(self, bits: int) -> int:
        return _multiply(self, 1 << bits)

    def __rshift__(self, bits: int) -> int:
        return _floor_divide(self, 1 << bits)

    def __bool__(self) -> bool:
        return not _is_equal(self, 0)

    def __index__(self) -> int:
        current_trace().pin(self.terms, self.value)
        return self.value

    def __int__(self) -> int:
        return self.__index__()

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        return hash(int(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(int(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _UFUNCS and method == "__call__" and all(isinstance(x, Size | np.integer) for x in inputs):
            return _UFUNCS[ufunc](*(x if isinstance(x, Size) else int(x) for x in inputs))
        return getattr(ufunc, method)(*(int(x) if isinstance(x, Size) else x for x in inputs), **options)

    def __repr__(self) -> str:
        """A message shows the present value. A kernel's text gets the name of an argument; see `spelled`."""
        return spell(self) if (spell := _SPELLING.get()) else str(self.value)

    def bit_length(self) -> int:
        """Return the number of bits, which pins the size."""
        return int(self).bit_length()


def _make(terms: Polynomial, value: int) -> int:
    if len(terms) < 2 and not any(monomial for monomial, _ in terms):
        return value
    size = Size()
    size.terms, size.value = terms, value
    return size


def from_atom(atom: Atom, value: int) -> int:
    """Return the size that an atom stands for."""
    return _make(frozenset([((atom,), 1)]), value)


def symbol(number: int, kind: str, value: int) -> int:
    """Return one of a stage's symbols. An axis is never negative, but data may be anything."""
    bounds: Interval = expressions.UNBOUNDED if kind == "value" else (0, 2**63 - 1)
    return from_atom(Atom.of("symbol", Symbol(number, kind), bounds=bounds), value)


def terms_of(size: int) -> Polynomial:
    """Return a size's polynomial. It can be a key, where hashing the size itself would pin it."""
    return size.terms if isinstance(size, Size) else frozenset([((), int(size))] if size else ())


def is_open(*sizes: object) -> bool:
    """Return whether any of the sizes may change from run to run."""
    return any(isinstance(size, Size) for size in sizes)


def as_size(size: Any) -> int:
    """Return an int or a `Size`, from any kind of integer."""
    return size if isinstance(size, Size) else operator.index(size)


def example(size: int) -> int:
    """Return the present value, without a guard. It is for reports and guesses, never for what a plan computes."""
    return size.value if isinstance(size, Size) else size


def example_shape(shape: Iterable[int]) -> tuple[int, ...]:
    """Return `example` of each size."""
    return tuple(map(example, shape))


def typical(size: int) -> int:
    """Return a positive value to base a choice of speed on. It does not depend on which run came first."""
    if not isinstance(size, Size):
        return size
    with contextlib.suppress(ArithmeticError, ValueError):
        return max(int(expressions.evaluate(size.terms, lambda x: 1 if x.kind == "batch" else TYPICAL_LENGTH)), 1)
    return TYPICAL_LENGTH


def has_open_length(size: int) -> bool:
    """Return whether a size depends on more than the batch."""
    return isinstance(size, Size) and any(x.kind != "batch" for x in expressions.symbols_of(size.terms))


def is_product_of_symbols(size: int) -> bool:
    """Return whether a size is open in such a way that its being 1 would fix each of its symbols."""
    (monomial, factor), *others = size.terms if isinstance(size, Size) else [((), 0)]
    return factor == 1 and not others and all(atom.operation == "symbol" for atom in monomial)


def complexity(size: int) -> int:
    """Return a number that is lower for the simpler of two equal sizes, and 0 for an int."""
    return len(expressions.atoms_of([size.terms], {})) if isinstance(size, Size) else 0


def known_at_least(a: int, b: int) -> bool:
    """Return whether `a >= b` is certain. False means only that it is not."""
    gap = a - b
    return current_trace().bounds(gap.terms)[0] >= 0 if isinstance(gap, Size) else bool(gap >= 0)


def known_equal(a: int, b: int) -> bool:
    """Return whether `a == b` is certain. False means only that it is not."""
    gap = 0 if a is b else a - b
    return current_trace().bounds(gap.terms) == (0, 0) if isinstance(gap, Size) else bool(gap == 0)


def known_alike(first: Sequence[int], second: Sequence[int]) -> bool:
    """Return whether two shapes are certain to be equal."""
    return len(first) == len(second) and all(map(known_equal, first, second))


def known_multiple(size: int, divisor: int) -> bool:
    """Return whether a size is certain to be a multiple of another, which is not zero."""
    if not is_open(size, divisor):
        return size % divisor == 0
    return expressions.exact_quotient(terms_of(size), terms_of(divisor)) is not None


def known_divisor(*sizes: int) -> int:
    """Return the greatest number that is certain to divide all the sizes."""
    return math.gcd(*(factor for size in sizes for _, factor in terms_of(size)))


def minimum(a: int, b: int) -> int:
    """Return the smaller of two sizes, without deciding which that is."""
    return _extreme("minimum", a, b, b if known_at_least(a, b) else a if known_at_least(b, a) else None)


def maximum(a: int, b: int) -> int:
    """Return the larger of two sizes, without deciding which that is."""
    return _extreme("maximum", a, b, a if known_at_least(a, b) else b if known_at_least(b, a) else None)


def _extreme(name: str, a: int, b: int, certain: int | None) -> int:
    if certain is not None:
        return certain
    pick, operands = expressions.OPERATIONS[name], (terms_of(a), terms_of(b))
    low, high = map(pick, *map(expressions.bounds_of, operands))
    return from_atom(Atom.of(name, *operands, bounds=(low, high)), pick(example(a), example(b)))


def indicator(a: int, b: int) -> int:
    """Return 1 where `a >= b` and 0 elsewhere, without deciding which it is."""
    return maximum(minimum(a - b + 1, 1), 0)


def ceiling(count: int, size: int) -> int:
    """Return how many parts of a size it takes to cover a count."""
    return (count + size - 1) // size


@contextlib.contextmanager
def spelled(spell: Callable[[Size], str]) -> Iterator[None]:
    """Let `spell` give the text of each size, so that a template can never write one into a kernel as a constant."""
    token = _SPELLING.set(spell)
    try:
        yield
    finally:
        _SPELLING.reset(token)
