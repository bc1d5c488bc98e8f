"""What a converter works with: one operator of the file, and the network that it is added to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armnn_cl.importers.refusal import NotUnderstoodError as NotUnderstoodError
from armnn_cl.importers.staging import ValueNeededError
from armnn_cl.importers.tflite.schema import GraphRecord, OperatorRecord, TensorRecord
from armnn_cl.ir.graph import Layer, Network, State, budget_of, infer, require
from armnn_cl.ir.limits import MAX_OPERATORS
from armnn_cl.ir.rounding import UNCLAMPED, Clamp
from armnn_cl.ir.sizes import example, is_open
from armnn_cl.ir.tensor import Array, Quantization, Shape, Tensor, TensorInfo, describe
from armnn_cl.layers.sizes import Indices
from armnn_cl.passes.folding import add_or_fold
from armnn_cl.passes.size_folding import tensor_of_numbers

_FUSED_CLAMPS: dict[int, Clamp] = {0: UNCLAMPED, 1: (0.0, UNCLAMPED[1]), 2: (-1.0, 1.0), 3: (0.0, 6.0)}


@dataclass(frozen=True)
class Operator:
    """An operator whose inputs are in the network already."""

    network: Network
    record: OperatorRecord
    name: str
    inputs: list[Tensor | None]
    declared: list[TensorRecord]  # its outputs
    records: list[TensorRecord]  # all of the subgraph's tensors
    variables: dict[int, State]
    graphs: Sequence[GraphRecord]  # all of the file's

    def has(self, index: int) -> bool:
        """Whether an optional input is there."""
        return index < len(self.inputs) and self.inputs[index] is not None

    def __getitem__(self, index: int) -> Tensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        require(tensor is not None, f"input {index} is missing")
        assert tensor is not None
        return tensor

    @property
    def present(self) -> list[Tensor]:
        """The inputs that are not left out."""
        return [tensor for tensor in self.inputs if tensor is not None]

    def constant(self, index: int, role: str) -> Array:
        """Return the value of an input that holds weights."""
        if self[index].value is None:
            raise NotUnderstoodError(f"its {role} is computed at run time")
        return self[index].constant

    def is_known(self, index: int) -> bool:
        """Return whether an input follows from constants and sizes alone."""
        return self[index].value is not None or self[index].numbers is not None

    def numbers(self, index: int, role: str, guess: ArrayLike = 1, *others: ArrayLike) -> tuple[Any, ...]:
        """Return the elements of an input that a layer takes as a field. Any may be a `Size` or a `Real`.

        Where data decides them the stage ends. `check` assumes `guess`, and `prepare` also gets ready for the `others`.
        """
        tensor = self[index]
        require(tensor.size <= MAX_OPERATORS, f"its {role} has {tensor.size} numbers; the limit is {MAX_OPERATORS}")
        if not self.is_known(index):
            self.reserve(example(tensor.size))
            raise ValueNeededError(tensor, guess, *others)
        return tuple(tensor.constant.ravel().tolist()) if tensor.numbers is None else tensor.numbers

    def sizes(self, index: int, role: str, guess: ArrayLike = 1, *others: ArrayLike) -> Shape:
        """Like `numbers`, for integers."""
        require(self[index].dtype.kind in "iu", f"its {role} is {self[index].dtype}; must be integers")
        return self.numbers(index, role, guess, *others)

    def integers(self, index: int, role: str, guess: ArrayLike = 0) -> Shape:
        """Like `sizes`, for axes and the like, which must be plain ints. Each new value then costs a new plan."""
        return tuple(map(int, self.sizes(index, role, guess)))

    def result_shape(self, index: int, role: str, axes: slice = slice(None)) -> Shape:
        """Like `sizes`, for an input that gives some axes of the result. The file's own shape for it is the guess."""
        return self.sizes(index, role, self.declared[0].default_shape[axes] or 1)

    def of_numbers(self, numbers: Sequence[int], dtype: DTypeLike) -> Tensor:
        """Return a new vector with these elements, of which any may be open."""
        return tensor_of_numbers(self.network, numbers, describe((len(numbers),), np.dtype(dtype)), self.name)

    def indices(self, count: int, dtype: DTypeLike) -> Tensor:
        """Return the vector 0, 1, 2 and so on, whose length may be open."""
        if is_open(count):
            return self.add_inner(Indices(count=count, data_type=describe((), np.dtype(dtype)).data_type))[0]
        self.reserve(count)
        return self.made(np.arange(count).astype(dtype))

    def reserve(self, elements: int) -> None:
        """Account for an array that the converter is about to build."""
        budget_of(self.network).reserve(elements, self.name)

    def made(self, values: Array, quantization: Quantization | None = None, name: str = "constant") -> Tensor:
        """A new constant."""
        return Tensor(name, describe(values.shape, values.dtype, quantization), values)

    def add(self, layer: Layer, *inputs: Tensor) -> Sequence[Tensor]:
        """Add the layer that gives the operator's results. The file gives their types, and inference their shapes."""
        inferred = infer(layer, inputs, self.name)
        require(len(inferred) == len(self.declared), f"it has {len(self.declared)} outputs; must have {len(inferred)}")
        outputs = [replace(tensor.info, shape=info.shape) for tensor, info in zip(self.declared, inferred, strict=True)]
        return add_or_fold(self.network, layer, inputs, outputs, self.name)

    def add_inner(self, layer: Layer, *inputs: Tensor, like: Sequence[TensorInfo] = ()) -> Sequence[Tensor]:
        """Add one of several layers that make up the operator. `like` gives its results' types."""
        name = f"{self.name}/{type(layer).__name__}"
        inferred = infer(layer, inputs, name)
        outputs = [replace(kind, shape=info.shape) for kind, info in zip(like or inferred, inferred, strict=True)]
        return add_or_fold(self.network, layer, inputs, outputs, name)

    def assign(self, index: int, value: Tensor) -> None:
        """Give a variable input its value for the next reader, in this run or the next."""
        require(self.record.inputs[index] in self.variables, f"input {index} must be a variable")
        state = self.variables[self.record.inputs[index]]
        require(value.info == state.current.info, f"input {index} is {state.current.info}, but becomes {value.info}")
        state.next = value


Results = Sequence[Tensor]


@dataclass(frozen=True)
class Expansion:
    """An operator's work in two parts, between which the stage may end.

    First `subgraph`, if there is one, is called with `inputs`. Then the operator goes on as `then`, whose inputs are
    the subgraph's outputs and the `kept` tensors.
    """

    then: Callable[[Operator], "Outcome"]
    subgraph: int | None = None
    inputs: Sequence[Tensor] = ()
    kept: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Repetition:
    """A loop whose body becomes a stage. The operator's inputs are the first condition, and then the loop's values.

    `turn` gets those values as an operator's inputs, and gives the next condition and the next values.
    """

    turn: Callable[[Operator], "Outcome"]
    carried: Sequence[int]  # the places of the values that a turn may change


Outcome = Results | Expansion | Repetition
Converter = TypeVar("Converter", bound=Callable[..., Outcome])
BUILTINS: dict[str, Callable[..., Outcome]] = {}
CUSTOMS: dict[str, Callable[..., Outcome]] = {}


def converts(*names: str, custom: bool = False) -> Callable[[Converter], Converter]:
    """Register a converter. Its keyword parameters are the options that it understands, with the schema's defaults."""

    def register(converter: Converter) -> Converter:
        (CUSTOMS if custom else BUILTINS).update(dict.fromkeys(names, converter))
        return converter

    return register


def converter_of(record: OperatorRecord, problems: Sequence[str]) -> Callable[..., Outcome]:
    """Return an operator's converter, unless it has none, an unknown option, or `problems` with its tensors."""
    converter = (CUSTOMS if record.custom else BUILTINS).get(record.name)
    if converter is None:
        raise NotUnderstoodError("it is a custom operator" if record.custom else "the importer has no layer for it")
    understood = converter.__kwdefaults__ or {}
    unknown = [f"it has {name} = {value}" for name, value in record.options.items() if name not in understood]
    if problems or unknown:
        raise NotUnderstoodError("; ".join([*problems, *unknown]))
    return converter


def fused_clamp(activation: int) -> Clamp:
    """The limits of a fused activation."""
    if activation not in _FUSED_CLAMPS:
        raise NotUnderstoodError(
            f"it has the fused activation {({4: 'TANH', 5: 'SIGN_BIT'}).get(activation, activation)}"
        )
    return _FUSED_CLAMPS[activation]
