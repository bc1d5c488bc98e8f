"""The arithmetic that takes a run's symbols to every size that a plan needs."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from armnn_cl.ir import expressions
from armnn_cl.ir.expressions import OPERATIONS, Atom, Expression, Polynomial
from armnn_cl.ir.guards import Trace
from armnn_cl.ir.reals import Real
from armnn_cl.ir.sizes import terms_of

Register = int  # an index into the numbers that a `SizeProgram` computes
Numbers = Sequence[Any]


class SizeProgram(Struct, frozen=True):
    """Straight-line code over registers. `initial` has the constants in their places, and None elsewhere."""

    initial: list[int | float | None]
    symbols: list[tuple[Register, int]]  # the register that each used symbol goes into
    steps: list[tuple[str, Register, Register, Register | None]]  # one of `OPERATIONS`, its result, its operands

    def evaluate(self, symbols: Sequence[int]) -> list[Any]:
        """Return the value of each register."""
        numbers: list[Any] = self.initial.copy()
        for register, number in self.symbols:
            numbers[register] = symbols[number]
        for name, result, first, second in self.steps:
            function = OPERATIONS[name]
            numbers[result] = function(numbers[first]) if second is None else function(numbers[first], numbers[second])
        return numbers

    def fixed(self, register: Register) -> int | None:
        """Return a size if it does not depend on the symbols."""
        return None if (size := self.initial[register]) is None else int(size)

    def is_open(self, register: Register) -> bool:
        """Return whether a register depends on the symbols."""
        return self.initial[register] is None


class Conditions(Struct, frozen=True):
    """The guards of a plan. Each gives a register its lowest and highest value, if any, and values to avoid."""

    program: SizeProgram
    guards: list[tuple[Register, int | None, int | None, list[int]]]

    @classmethod
    def of(cls, trace: Trace) -> "Conditions":
        """Return the guards that a trace has recorded."""
        builder, guards = SizeProgramBuilder(), []
        for core, guard in trace.guards.items():
            low, high = (end if isinstance(end, int) else None for end in (guard.low, guard.high))
            guards.append((builder.polynomial(core), low, high, sorted(guard.excluded)))
        return cls(builder.program, guards)

    def hold(self, symbols: Sequence[int]) -> bool:
        """Return whether the plan serves these symbols."""
        try:
            numbers = self.program.evaluate(symbols)
        except (ArithmeticError, ValueError):  # such as a division by a size that another guard keeps from zero
            return False
        for register, low, high, excluded in self.guards:
            value = numbers[register]
            if (low is not None and value < low) or (high is not None and value > high) or value in excluded:
                return False
        return True


class SizeProgramBuilder:
    """Gives each size a register, and computes what several of them share only once."""

    def __init__(self) -> None:
        self.program = SizeProgram([], [], [])
        self._atoms: dict[Atom, Register] = {}
        self._known: dict[object, Register] = {}

    def register(self, number: float) -> Register:
        """Return the register of an int, a `Size` or a `Real`."""
        if isinstance(number, Real):
            self._compute_atoms(number.atom)
            return self._atoms[number.atom]
        return self.polynomial(terms_of(number))  # type: ignore[arg-type]

    def polynomial(self, terms: Polynomial) -> Register:
        """Return the register of a polynomial."""
        if terms not in self._known:
            self._compute_atoms(terms)
            total = None
            for monomial, factor in sorted(terms, key=expressions.term_order, reverse=True):
                factors = [self._atoms[atom] for atom in monomial]
                term, *others = factors if factor == 1 and factors else [*factors, self._constant(factor)]
                for other in others:
                    term = self._step("multiply", term, other)
                total = term if total is None else self._step("add", total, term)
            self._known[terms] = self._constant(0) if total is None else total
        return self._known[terms]

    def _compute_atoms(self, expression: Expression) -> None:
        for atom in expressions.atoms_of([expression], self._atoms):
            if atom.operation == "symbol":
                self._atoms[atom] = self._new(None)
                self.program.symbols.append((self._atoms[atom], atom.operands[0].number))
            elif atom.operation == "constant":
                self._atoms[atom] = self._new(float.fromhex(atom.operands[0]))
            else:
                operands = [self._atoms[x] if isinstance(x, Atom) else self.polynomial(x) for x in atom.operands]
                self._atoms[atom] = self._step(atom.operation, *operands)

    def _constant(self, value: int) -> Register:
        if value not in self._known:
            self._known[value] = self._new(value)
        return self._known[value]

    def _step(self, name: str, first: Register, second: Register | None = None) -> Register:
        if (key := (name, first, second)) not in self._known:
            self._known[key] = self._new(None)
            self.program.steps.append((name, self._known[key], first, second))
        return self._known[key]

    def _new(self, value: float | None) -> Register:
        self.program.initial.append(value)
        return len(self.program.initial) - 1
