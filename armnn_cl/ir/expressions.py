"""Expressions in a model's open sizes: integer polynomials, whose variables are symbols and opaque operations.

The polynomial form lets `tokens * 384 // tokens` be 384 and `tokens * 384` be a multiple of 16, without a guard.
"""

import itertools
import math
import operator
import os
import struct
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

Interval = tuple[float, float]
Monomial = tuple["Atom", ...]  # a product; the empty one is 1
Polynomial = frozenset[tuple[Monomial, int]]

UNBOUNDED: Interval = (-math.inf, math.inf)
_ATOMS: "WeakValueDictionary[object, Atom]" = WeakValueDictionary()
_SERIALS = itertools.count()
_ENTERING = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it does not have
    os.register_at_fork(before=_ENTERING.acquire, after_in_parent=_ENTERING.release, after_in_child=_ENTERING.release)


def _rounded_to_float32(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(value))


# What an atom or a stored plan may compute. Integers are Python's, and reals are doubles.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "minimum": min,
    "maximum": max,
    "real": float,
    "divide": operator.truediv,
    "sqrt": math.sqrt,
    "real_minimum": min,
    "real_maximum": max,
    "float32": _rounded_to_float32,
    "floor": math.floor,
    "less": lambda a, b: int(a < b),
    "same": lambda a, b: int(a == b or (a != a and b != b)),
    "from_bits": lambda bits: struct.unpack("d", struct.pack("q", bits))[0],
    "float32_bits": lambda value: struct.unpack("i", struct.pack("f", _rounded_to_float32(value)))[0],
}


class Symbol(NamedTuple):
    """A number that a run provides. Its `kind` is "batch" or "length" for an axis, and "value" for data."""

    number: int
    kind: str


class Atom:
    """A symbol, a real constant, or an operation that polynomials cannot express. Equal atoms are one object."""

    __slots__ = ("__weakref__", "bounds", "operands", "operation", "serial", "symbols")

    operation: str  # "symbol", "constant", or one of `OPERATIONS`
    operands: tuple[Any, ...]  # polynomials, or atoms where they are reals
    serial: int  # higher than that of each operand
    symbols: frozenset[Symbol]
    bounds: Interval

    @classmethod
    def of(cls, operation: str, *operands: Any, bounds: Interval = UNBOUNDED) -> "Atom":
        """Return the atom for an operation. A constant's operand is the `hex()` of its float."""
        if (found := _ATOMS.get((operation, operands))) is not None:
            return found
        atom = cls()
        atom.operation, atom.operands, atom.serial, atom.bounds = operation, operands, next(_SERIALS), bounds
        own = frozenset(operands if operation == "symbol" else ())
        atom.symbols = own.union(*(inner.symbols for inner in _atoms_in(operands)))
        with _ENTERING:  # executors may compile in several threads at once
            return _ATOMS.setdefault((operation, operands), atom)


Expression = Polynomial | Atom


def polynomial(terms: Mapping[Monomial, int]) -> Polynomial:
    """Return the polynomial with these coefficients."""
    return frozenset(term for term in terms.items() if term[1])


def sum_of(first: Polynomial, second: Polynomial, factor: int = 1) -> Polynomial:
    """Return `first + factor * second`."""
    terms = dict(first)
    for monomial, coefficient in second:
        terms[monomial] = terms.get(monomial, 0) + factor * coefficient
    return polynomial(terms)


def product_of(first: Polynomial, second: Polynomial) -> Polynomial:
    """Return `first * second`."""
    terms: dict[Monomial, int] = {}
    for (left, a), (right, b) in itertools.product(first, second):
        monomial = tuple(sorted(left + right, key=_serial)) if left and right else left or right
        terms[monomial] = terms.get(monomial, 0) + a * b
    return polynomial(terms)


def exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """Return the polynomial that gives the dividend when it is multiplied by the divisor, if there is one."""
    quotient: Polynomial = frozenset()
    leading, scale = max(divisor, key=term_order)
    while dividend:
        monomial, coefficient = max(dividend, key=term_order)
        rest = list(monomial)
        for atom in leading:
            if atom not in rest:
                return None
            rest.remove(atom)
        if coefficient % scale:
            return None
        term = polynomial({tuple(rest): coefficient // scale})
        quotient, dividend = sum_of(quotient, term), sum_of(dividend, product_of(term, divisor), -1)
    return quotient


def primitive(terms: Polynomial) -> tuple[Polynomial, int, int]:
    """Write a polynomial as `factor * core + offset`. All that differ only in those two numbers have one core."""
    varying = {monomial: coefficient for monomial, coefficient in terms if monomial}
    factor = math.gcd(*varying.values()) * (1 if max(varying.items(), key=term_order)[1] > 0 else -1)
    return polynomial({monomial: x // factor for monomial, x in varying.items()}), factor, dict(terms).get((), 0)


def bounds_of(terms: Polynomial) -> Interval:
    """Return limits that a polynomial keeps to, whatever its symbols are."""
    low: float = 0
    high: float = 0
    for monomial, coefficient in terms:
        ends: list[float] = [coefficient]
        for atom in monomial:
            ends = [_times(end, limit) for end in (min(ends), max(ends)) for limit in atom.bounds]
        low, high = _plus(low, min(ends)), _plus(high, max(ends))
    return low, high


def symbols_of(expression: Expression) -> frozenset[Symbol]:
    """Return the symbols that an expression depends on."""
    return frozenset().union(*(atom.symbols for atom in _atoms_in([expression])))


def atoms_of(expressions: Iterable[Expression], known: Mapping[Atom, object]) -> list[Atom]:
    """Return the atoms that the expressions need and that are not known yet, each after its operands."""
    found: set[Atom] = set()
    waiting = list(_atoms_in(expressions))
    while waiting:
        if (atom := waiting.pop()) not in found and atom not in known:
            found.add(atom)
            waiting += _atoms_in(atom.operands)
    return sorted(found, key=_serial)


def evaluate(
    expression: Expression,
    symbol_value: Callable[[Symbol], Any],
    operations: Mapping[str, Callable[..., Any]] = OPERATIONS,
) -> Any:
    """Compute an expression from its symbols' values."""
    values: dict[Atom, Any] = {}

    def value(operand: Expression) -> Any:
        if isinstance(operand, Atom):
            return values[operand]
        return sum(math.prod((values[atom] for atom in monomial), start=factor) for monomial, factor in operand)

    for atom in atoms_of([expression], values):
        if atom.operation == "symbol":
            values[atom] = symbol_value(atom.operands[0])
        elif atom.operation == "constant":
            values[atom] = float.fromhex(atom.operands[0])
        else:
            values[atom] = operations[atom.operation](*map(value, atom.operands))
    return value(expression)


def term_order(term: tuple[Monomial, int]) -> tuple[int, list[int]]:
    """Order terms by their degree, and then by their atoms."""
    return len(term[0]), [atom.serial for atom in reversed(term[0])]


def _serial(atom: Atom) -> int:
    return atom.serial


def _atoms_in(operands: Iterable[object]) -> Iterator[Atom]:
    for operand in operands:
        if isinstance(operand, Atom):
            yield operand
        elif isinstance(operand, frozenset):
            yield from (atom for monomial, _ in operand for atom in monomial)


def _times(a: float, b: float) -> float:
    """Bounds are exact integers or infinities, and a large integer must not be converted to a float."""
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return 0 if 0 in (a, b) else math.inf if (a > 0) == (b > 0) else -math.inf


def _plus(a: float, b: float) -> float:
    return a if isinstance(a, float) else b if isinstance(b, float) else a + b
