"""Records the decisions that the compiler takes on open sizes. A plan serves every size for which they hold."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from armnn_cl.ir.expressions import Interval, Polynomial, bounds_of, primitive

_CURRENT: ContextVar["Trace"] = ContextVar("trace")


class Solution(NamedTuple):
    """A symbol is known to equal `offset` plus the sum of these (symbol, factor) pairs.

    With `is_unchanged` it is instead an axis that a loop carries, and has the size that it had before the loop.
    """

    symbol: int
    offset: int
    terms: tuple[tuple[int, int], ...] = ()
    is_unchanged: bool = False


class Comparison(NamedTuple):
    """A test of whether `difference` is zero, or else whether it is at least zero, with the answer that it had."""

    difference: Polynomial
    for_equality: bool
    answer: bool


@dataclass
class Guard:
    """The values that an expression may have."""

    low: float = -math.inf
    high: float = math.inf
    excluded: set[int] = field(default_factory=set)


class Trace:
    """The guards of one stage, which is compiled while its symbols have these values."""

    def __init__(self, values: Sequence[int] = ()) -> None:
        self.values = values
        self.guards: dict[Polynomial, Guard] = {}
        # Equalities that were found on the way. Compiling again with them built in gives simpler shapes.
        self.solutions: dict[int, Solution] = {}
        self.latest: Comparison | None = None  # tells which size to change when a model rejects assumed ones

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Make this the trace that comparisons of sizes go to."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def bounds(self, terms: Polynomial) -> Interval:
        """Return limits that a polynomial keeps to wherever the guards hold."""
        core, factor, offset = primitive(terms)
        ends = [end * factor + offset if isinstance(end, int) else end * _sign(factor) for end in self._range(core)]
        return min(ends), max(ends)

    def is_not_negative(self, terms: Polynomial, value: int) -> bool:
        """Return whether `value`, which the polynomial has now, is at least zero, and keep it on that side."""
        core, factor, offset = primitive(terms if value >= 0 else frozenset((x, -y) for x, y in terms))
        offset -= value < 0
        low, high = self._range(core)
        if factor > 0 and -(offset // factor) > low:
            self._guard(core).low = -(offset // factor)
        elif factor < 0 and offset // -factor < high:
            self._guard(core).high = offset // -factor
        self.latest = Comparison(terms, False, value >= 0)
        return value >= 0

    def is_zero(self, terms: Polynomial, value: int) -> bool:
        """Return whether `value`, which the polynomial has now, is zero, and keep it so."""
        core, factor, offset = primitive(terms)
        (low, high), (root, rest) = self._range(core), divmod(-offset, factor)
        self.latest = Comparison(terms, True, not value)
        if not value:
            self.pin(terms, 0)
            self._solve(core, root)
        elif not rest and root == low:
            self._guard(core).low = root + 1
        elif not rest and low < root <= high:
            self._guard(core).excluded.add(root)
        return not value

    def pin(self, terms: Polynomial, value: int) -> None:
        """Keep a polynomial at the value that it has now."""
        core, factor, offset = primitive(terms)
        guard = self._guard(core)
        guard.low = guard.high = (value - offset) // factor

    def _guard(self, core: Polynomial) -> Guard:
        return self.guards.setdefault(core, Guard())

    def _range(self, core: Polynomial) -> Interval:
        (low, high), guard = bounds_of(core), self.guards.get(core)
        return (max(low, guard.low), min(high, guard.high)) if guard else (low, high)

    def _solve(self, core: Polynomial, root: int) -> None:
        """Note what `core == root` says of a symbol, if the equation is linear or a product that is 0 or 1."""
        if any(atom.operation != "symbol" for monomial, _ in core for atom in monomial):
            return
        terms = sorted((tuple(atom.operands[0].number for atom in monomial), factor) for monomial, factor in core)
        if any(number in self.solutions for numbers, _ in terms for number in numbers):
            return
        if all(len(numbers) == 1 for numbers, _ in terms):
            linear = [(numbers[0], factor) for numbers, factor in terms]
            for number, sign in (term for term in reversed(linear) if abs(term[1]) == 1):
                others = tuple((other, -sign * factor) for other, factor in linear if other != number)
                self.solutions[number] = Solution(number, sign * root, others)
                return
        elif len(terms) == 1 and root in (0, 1) and self.values:
            self.solutions |= {x: Solution(x, root) for x in terms[0][0] if self.values[x] == root}


def current_trace() -> Trace:
    """Return the trace that is recording. Deciding on an open size outside one is a programming error."""
    return _CURRENT.get()


def recording_trace() -> Trace | None:
    """Return the trace that is recording, if one is. None is while a network of fixed sizes is converted."""
    return _CURRENT.get(None)


def aside() -> contextlib.AbstractContextManager[None]:
    """Return a block whose decisions add no guard, because nothing that it makes reaches a plan."""
    return Trace().recording()


def forget_latest_comparison() -> None:
    """Mark the start of an operator, so that an error in it is not blamed on what an earlier one compared."""
    if trace := recording_trace():
        trace.latest = None


def _sign(number: int) -> int:
    return 1 if number > 0 else -1
