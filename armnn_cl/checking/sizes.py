"""Finds the sizes at which a plan with open sizes is checked."""

from collections.abc import Iterable, Iterator, Sequence

from armnn_cl.plan.catalog import Variant
from armnn_cl.plan.format import Plan
from armnn_cl.plan.observations import Observation
from armnn_cl.plan.sizes import Numbers

SMALL_BYTES = 1 << 24  # of a plan's buffers: they may grow to this for a check, even if the run needs less
FEW, SEVERAL = 3, 37  # less than any vector; and two of the widest with a remainder
_LONG = (131, 521)  # so that an extent holds a vector even behind some strides
_TRIED = 130  # sizes from the wanted one on, which finds a multiple of up to 128 where a guard asks for one

Symbols = tuple[int, ...]


def trial_sizes(plan: Plan, variants: Sequence[Variant], history: Sequence[Observation]) -> Iterator[Numbers]:
    """Yield sizes that the guards of a run's stages allow, the most telling first.

    The first are small and odd, so that tiles have remainders. The later ones are for the launches that only some
    sizes start. The run's own are among them.
    """
    search, seen = _Search(plan, variants, history), set()
    for symbols in search.choices():
        if symbols not in seen:
            seen.add(symbols)
            yield plan.sizes.evaluate(symbols)


class _Search:
    """Changes the axes of a run's shapes one at a time. The values that decide a stage stay as they are."""

    def __init__(self, plan: Plan, variants: Sequence[Variant], history: Sequence[Observation]) -> None:
        self._plan, self._variants = plan, variants
        self._solutions = [x for variant in variants for x in variant.solutions if not x.is_unchanged]
        self._real: Symbols = ()
        axes: list[int] = []
        for observation in history:
            axes += range(len(self._real), len(self._real) + sum(map(len, observation.shapes.values())))
            self._real += observation.symbols
        used = {number for _, number in plan.sizes.symbols}
        self._axes = sorted(used.intersection(axes), key=lambda axis: (-self._real[axis], axis))
        self._alike = {axis: [x for x in axes if self._real[x] == self._real[axis]] for axis in self._axes}
        self._most_bytes = max(self._bytes(self._real), SMALL_BYTES)

    def choices(self) -> Iterator[Symbols]:
        """Yield symbols for which the guards hold."""
        small = self._real
        for axis in self._axes:  # the long ones shrink first, which makes room for a batch to grow
            small = self._near(small, [axis], SEVERAL if self._real[axis] > FEW else FEW)
        yield small
        yield (least := self._near(small, self._axes, FEW))
        yield self._near(least, self._axes, 1)
        for size in (SEVERAL, *_LONG):
            yield from (self._near(base, [axis], size) for base in (small, least) for axis in self._axes)
            yield self._near(least, self._axes, size)
        yield self._real

    def _near(self, symbols: Symbols, axes: Iterable[int], wanted: int) -> Symbols:
        """Give each axis the first allowed size from the wanted one on, an odd one if possible, or else leave it."""
        for axis in axes:
            end = min(wanted + _TRIED, symbols[axis] + 1) if symbols[axis] >= wanted else wanted + 1
            sizes = sorted(range(wanted, end), key=lambda size: size % 2 == 0)
            groups = ([axis], self._alike[axis])  # a guard may tie an axis to those that are as long
            changed = (self._changed(symbols, group, size) for size in sizes for group in groups)
            symbols = next(filter(self._is_allowed, changed), symbols)
        return symbols

    def _changed(self, symbols: Symbols, axes: Sequence[int], size: int) -> Symbols:
        changed = [size if number in axes else old for number, old in enumerate(symbols)]
        for solution in reversed(self._solutions):
            changed[solution.symbol] = solution.offset + sum(factor * changed[x] for x, factor in solution.terms)
        return tuple(changed)

    def _is_allowed(self, symbols: Symbols) -> bool:
        if any(new <= 0 and new != old for new, old in zip(symbols, self._real, strict=True)):
            return False
        try:
            return all(x.conditions.hold(symbols) for x in self._variants) and self._bytes(symbols) <= self._most_bytes
        except (ArithmeticError, ValueError):
            return False

    def _bytes(self, symbols: Symbols) -> int:
        numbers = self._plan.sizes.evaluate(symbols)
        return sum(numbers[register] for register in self._plan.buffers)
