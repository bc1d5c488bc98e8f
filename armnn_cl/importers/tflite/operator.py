"""What a converter works with: one operator of the file, and the network that it is added to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from armnn_cl.importers.refusal import NotUnderstoodError as NotUnderstoodError
from armnn_cl.importers.tflite.schema import OperatorRecord, TensorRecord
from armnn_cl.ir.graph import Layer, Network, State, budget_of, infer, require
from armnn_cl.ir.limits import MAX_OPERATORS
from armnn_cl.ir.rounding import UNCLAMPED, Clamp
from armnn_cl.ir.tensor import Array, Quantization, Shape, Tensor, TensorInfo, describe
from armnn_cl.passes.folding import add_or_fold

_FUSED_CLAMPS: dict[int, Clamp] = {0: UNCLAMPED, 1: (0.0, UNCLAMPED[1]), 2: (-1.0, 1.0), 3: (0.0, 6.0)}


class Caller(Protocol):
    """What converts the subgraphs of a branch or a loop."""

    def call(self, index: int, inputs: Sequence[Tensor], network: Network) -> Sequence[Tensor]:
        """Add a subgraph's operators to a network."""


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
    caller: Caller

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
        """The value of an input that the layer takes as a parameter."""
        if self[index].value is None:
            raise NotUnderstoodError(f"its {role} is computed at run time")
        return self[index].constant

    def integers(self, index: int, role: str) -> Shape:
        """The elements of a constant input of sizes or axes."""
        values = self.constant(index, role)
        require(values.dtype.kind in "iu", f"its {role} is {values.dtype}; must be integers")
        require(values.size <= MAX_OPERATORS, f"its {role} has {values.size} numbers; the limit is {MAX_OPERATORS}")
        return tuple(values.ravel().tolist())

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
Converter = TypeVar("Converter", bound=Callable[..., Results])
BUILTINS: dict[str, Callable[..., Results]] = {}
CUSTOMS: dict[str, Callable[..., Results]] = {}


def converts(*names: str, custom: bool = False) -> Callable[[Converter], Converter]:
    """Register a converter. Its keyword parameters are the options that it understands, with the schema's defaults."""

    def register(converter: Converter) -> Converter:
        (CUSTOMS if custom else BUILTINS).update(dict.fromkeys(names, converter))
        return converter

    return register


def fused_clamp(activation: int) -> Clamp:
    """The limits of a fused activation."""
    if activation not in _FUSED_CLAMPS:
        raise NotUnderstoodError(
            f"it has the fused activation {({4: 'TANH', 5: 'SIGN_BIT'}).get(activation, activation)}"
        )
    return _FUSED_CLAMPS[activation]
