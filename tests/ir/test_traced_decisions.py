"""Whatever is computed or decided on open sizes is Python's own answer wherever the recorded guards hold."""

import itertools
import math
import operator
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

from armnn_cl.ir import reals, sizes
from armnn_cl.ir.expressions import Atom
from armnn_cl.ir.guards import Trace
from armnn_cl.plan.sizes import Conditions, SizeProgramBuilder

KINDS = ("batch", "length", "value")
VALUES = ((0, 1, 2, 3), (0, 1, 2, 5, 8, 13), (-7, -2, -1, 0, 1, 3, 6))
POINTS = list(itertools.product(*VALUES))
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def same(*functions):
    return [(function, function) for function in functions]


# Each operation as the compiler writes it, and as Python does.
ARITHMETIC = [
    *same(operator.add, operator.sub, operator.mul, operator.floordiv, operator.floordiv, operator.mod),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (sizes.indicator, lambda a, b: int(a >= b)),
    (lambda a, b: sizes.ceiling(a, 4), lambda a, b: math.ceil(a / 4)),
    *same(lambda a, b: -a, lambda a, b: abs(a), lambda a, b: (a >> 1) + (b << 2), lambda a, b: (a + 1) // 2 // 3),
    *same(lambda a, b: ((a - 1) // 2 + 3) // 2, lambda a, b: (6 * a + 4 * b + 3) // -4, lambda a, b: a * b // b),
]
DECISIONS = [
    *same(*((lambda a, b, test=test: int(test(a, b))) for test in COMPARISONS), min, max),
    *same(lambda a, b: a if a else b, lambda a, b: int(a), lambda a, b: len(range(a % 5)), lambda a, b: len({a, b})),
    (lambda a, b: np.int64(3) * a + np.int32(1), lambda a, b: 3 * a + 1),
    (lambda a, b: int(np.maximum(a, b)), max),
    # A shortcut that rests on a certainty gives what the long way does.
    (lambda a, b: a if sizes.known_at_least(a, b) else sizes.maximum(a, b), max),
    (lambda a, b: 0 if sizes.known_equal(a, b) else a - b, operator.sub),
    (lambda a, b: 0 if sizes.known_alike((a, b), (b, a)) else a - b, operator.sub),
    (lambda a, b: 0 if b and sizes.known_multiple(a, b) else a % b, operator.mod),
    (lambda a, b: a % (sizes.known_divisor(a, b) or 1), lambda a, b: 0),
]


def rounded(number):
    return float(np.float32(number))


REALS = [
    (lambda a, b: math.floor(reals.as_real(a) * 0.75), lambda a, b: math.floor(a * 0.75)),
    (lambda a, b: math.floor(reals.as_real(a) * -1.5 / 4), lambda a, b: math.floor(a * -1.5 / 4)),
    (lambda a, b: math.ceil(reals.as_real(a) / 3 - b), lambda a, b: math.ceil(a / 3 - b)),
    (lambda a, b: math.trunc(2.5 - reals.as_real(a) / b), lambda a, b: math.trunc(2.5 - a / b)),
    (lambda a, b: int(reals.as_real(a) * 0.3), lambda a, b: int(a * 0.3)),
    (lambda a, b: round(float(reals.as_real(a) / 7) * 9), lambda a, b: round(a / 7 * 9)),
    (lambda a, b: math.floor(reals.sqrt(abs(a)) * 10), lambda a, b: math.floor(math.sqrt(abs(a)) * 10)),
    (
        lambda a, b: math.floor(reals.float32(reals.as_real(a) * 0.7) * 10),
        lambda a, b: math.floor(rounded(a * 0.7) * 10),
    ),
    (lambda a, b: math.floor(reals.float32(a * 2**22 + b)), lambda a, b: math.floor(rounded(a * 2**22 + b))),
    (lambda a, b: math.floor(reals.as_real(a * 2**52 + b)), lambda a, b: math.floor(float(a * 2**52 + b))),
    *((lambda a, b, f=f: int(f(reals.as_real(a) / 2, b)), lambda a, b, f=f: int(f(a / 2, b))) for f in COMPARISONS),
]
TRACED, PLAIN = 0, 1


def drawn_program(rng, operations):
    """Steps that each combine two earlier results. The first results are the symbols and three constants."""
    constants = [rng.choice([-3, -1, 0, 1, 2, 3, 4, 6, 16]) for _ in range(3)]
    picks = [(rng.choice(operations), rng.choice([rng.randrange(n), n - 1]), rng.randrange(n)) for n in range(6, 11)]
    return constants, picks


def results_of(program, symbols, side):
    constants, steps = program
    results = [*constants, *symbols]
    for functions, first, second in steps:
        results.append(functions[side](results[first], results[second]))
    return results


def symbols_at(point):
    return [sizes.symbol(number, kind, value) for number, (kind, value) in enumerate(zip(KINDS, point, strict=True))]


def stored(record):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(record), type=type(record))


def compiled(trace, numbers):
    """Return the conditions, and a function from the symbols to the numbers."""
    builder = SizeProgramBuilder()
    registers = [builder.register(number) for number in numbers]
    return Conditions.of(trace), lambda point: operator.itemgetter(*registers)(builder.program.evaluate(point))


def served_points(seed, operations, substitute=False):
    """Check one drawn program at each point that its guards allow, and return how many those are."""
    rng = random.Random(seed)
    program, start = drawn_program(rng, operations), rng.choice(POINTS)

    def moved(point):  # each symbol keeps to the values that its kind allows
        return (point[1] // 2, 2 * point[0] + 1, 3 - point[2] * point[0]) if substitute else point

    try:
        results_of(program, moved(start), PLAIN)
    except ZeroDivisionError:
        return 0
    with (trace := Trace(moved(start))).recording():
        results = results_of(program, symbols_at(moved(start)), TRACED)
    earlier = Conditions.of(trace)
    if substitute:
        with (trace := Trace(start)).recording():
            replacements = moved(symbols_at(start))
            results = [reals.substituted(x, lambda symbol: replacements[symbol.number]) for x in results]
    conditions, evaluate = compiled(trace, results)
    served = [point for point in POINTS if conditions.hold(point) and earlier.hold(moved(point))]
    assert start in served, seed
    assert list(map(sizes.example, results)) == results_of(program, moved(start), PLAIN), seed
    for point in served:
        assert list(evaluate(point)) == results_of(program, moved(point), PLAIN), (seed, start, point)
        for number, offset, terms, _ in trace.solutions.values():
            assert point[number] == offset + sum(factor * point[x] for x, factor in terms) or not terms, seed
    return len(served)


@pytest.mark.parametrize("substitute", [False, True], ids=["traced", "substituted"])
@pytest.mark.parametrize(
    "operations", [ARITHMETIC, ARITHMETIC + DECISIONS, ARITHMETIC + REALS], ids=["arithmetic", "decisions", "reals"]
)
def test_a_traced_program_is_right_wherever_its_guards_hold(operations, substitute):
    count = 150
    served = sum(served_points(seed, operations, substitute) for seed in range(count))
    assert served > count * len(POINTS) / 5  # pinning every symbol would be right too, and useless


@pytest.mark.parametrize("method", ["is_not_negative", "is_zero", "pin"])
def test_a_missing_guard_is_noticed(method, monkeypatch):
    record = getattr(Trace, method)
    monkeypatch.setattr(Trace, method, lambda self, terms, value: record(Trace(), terms, value))
    with pytest.raises((AssertionError, ZeroDivisionError)):
        sum(served_points(seed, ARITHMETIC + DECISIONS) for seed in range(150))


@pytest.mark.parametrize("test", COMPARISONS)
@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1, -3), (-2, 5), (3, -6), (-4, -8)])
def test_a_comparison_keeps_exactly_the_values_that_answer_alike(test, factor, offset):
    for start in range(-4, 5):
        with (trace := Trace([start])).recording():
            answer = test(factor * sizes.symbol(0, "value", start) + offset, 0)
        conditions = stored(Conditions.of(trace))
        assert all(conditions.hold([x]) == (test(factor * x + offset, 0) == answer) for x in range(-9, 10))


def test_what_is_certain_or_only_affects_speed_adds_no_guard():
    with (trace := Trace()).recording():
        batch, length, value = symbols_at((2, 8, 3))
        assert length >= 0 and batch * length + 1 > 0 and 2 * value != 1
        assert length // 2 // 2 == length // 4 and (length * 384) % 16 == 0
        assert ((length + 1) // 2 + 1) // 2 == sizes.ceiling(length, 4)
        assert sizes.known_multiple(length * batch * 6, 3 * batch) and sizes.known_divisor(8 * length, 12) == 4
        assert not sizes.known_multiple(length, 8) and not sizes.known_equal(length, 8)
        assert not sizes.known_at_least(value, 0) and sizes.known_at_least(abs(sizes.maximum(value, 0)), 0)
        assert sizes.typical(batch * length) == sizes.TYPICAL_LENGTH
        assert sizes.example(sizes.minimum(length, value)) == 3
    assert not trace.guards


def test_a_float_that_data_decides_is_compared_as_python_does():
    floats = [0.0, -0.0, 0.5, -2.0, 1e300, math.inf, -math.inf, math.nan]
    bits = np.array(floats).view(np.int64).tolist()
    for (number, start), test, other in itertools.product(zip(floats, bits, strict=True), COMPARISONS, floats[::2]):
        with (trace := Trace([start])).recording():
            real = reals.from_bits(sizes.symbol(0, "value", start))
            answer, word = test(real, other), reals.float32_bits(real * 3.0)
        conditions, evaluate = compiled(trace, [word])
        assert answer == test(number, other) and conditions.hold([start])
        for x, symbol in zip(floats, bits, strict=True):
            assert not stored(conditions).hold([symbol]) or test(x, other) == answer
            with np.errstate(over="ignore"):
                assert evaluate([symbol]) == np.float32(x * 3.0).view(np.int32)


def test_threads_that_trace_at_once_get_the_same_whole_atoms():
    def atoms(_):
        made = [Atom.of("sqrt", Atom.of("constant", float(number).hex())) for number in range(3000)]
        return [(atom, atom.symbols) for atom in made]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            first, *others = pool.map(atoms, range(4))
    finally:
        sys.setswitchinterval(interval)
    assert all(other == first for other in others)
