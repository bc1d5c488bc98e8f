"""What a converter works with: one node of the file, and the network that it is added to."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armnn_cl import layers
from armnn_cl.importers.loops import LoopHead
from armnn_cl.importers.onnx.file import GraphRecord, NodeRecord, constant
from armnn_cl.importers.onnx.sequence import TensorSequence
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.importers.staging import ValueNeededError
from armnn_cl.ir.graph import Layer, Network, budget_of, infer, require
from armnn_cl.ir.limits import MAX_OPERATORS, check_operators, check_shape
from armnn_cl.ir.reals import has_open
from armnn_cl.ir.sizes import example, is_open, known_alike, terms_of
from armnn_cl.ir.tensor import Array, Shape, Tensor, TensorInfo, describe
from armnn_cl.layers.sizes import Indices
from armnn_cl.passes.folding import add_or_fold
from armnn_cl.passes.size_folding import tensor_of_numbers

Kind = TensorInfo | np.dtype[Any] | type[np.generic] | None  # a result's type and quantization; None for the default


@dataclass(frozen=True)
class Expansion:
    """A graph that takes the node's place. Its nodes are converted next, and its outputs are the node's."""

    graph: GraphRecord
    inputs: Sequence[Tensor | None] = ()
    named: bool = True  # whether its layers are named after the node
    repeats: int = 1  # how often it calls a loop's body


@dataclass(frozen=True)
class Repetition:
    """A loop that stays one. Its body's inputs are the turn, a true condition, the carried values and the slices."""

    head: LoopHead
    body: GraphRecord


Results = Tensor | Sequence[Tensor | None] | Expansion | Repetition
_SHARED: WeakKeyDictionary[Network, dict[Hashable, Tensor]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Operator:
    """A node whose inputs are in the network already."""

    network: Network
    record: NodeRecord
    name: str
    inputs: list[Tensor | None]
    repeats: int = 1  # how often the loops around it are known to reach it

    @property
    def opset(self) -> int:
        """The version of the operator's domain."""
        return self.record.opset

    @property
    def present(self) -> list[Tensor]:
        """The inputs that are not left out."""
        return [tensor for tensor in self.inputs if tensor is not None]

    def has(self, index: int) -> bool:
        """Whether an optional input is there."""
        return index < len(self.inputs) and self.inputs[index] is not None

    def gives(self, index: int) -> bool:
        """Whether an optional output is asked for."""
        return index < len(self.record.outputs) and bool(self.record.outputs[index])

    def __getitem__(self, index: int) -> Tensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        require(tensor is not None, f"input {index} is missing")
        assert tensor is not None
        return tensor

    def value(self, index: int, guess: ArrayLike = 1, *others: ArrayLike) -> Array:
        """Return the value of an input that a layer takes as a field. Each new value then costs a new plan.

        Where data decides it, `check` assumes `guess`, and `prepare` also gets ready for the `others`.
        """
        tensor = self._known(index, guess, *others)
        return (
            tensor.constant if tensor.numbers is None else np.array(tensor.numbers, tensor.dtype).reshape(tensor.shape)
        )

    def numbers(self, index: int, guess: ArrayLike = 1, *others: ArrayLike) -> tuple[Any, ...]:
        """Like `value`, but give the elements, of which any may be a `Size` or a `Real`. One plan serves them all."""
        tensor = self._known(index, guess, *others)
        require(tensor.size <= MAX_OPERATORS, f"input {index} has {tensor.size} numbers; the limit is {MAX_OPERATORS}")
        return tuple(tensor.constant.ravel().tolist()) if tensor.numbers is None else tensor.numbers

    def sizes(self, index: int, guess: ArrayLike = 1, *others: ArrayLike) -> Shape:
        """Like `numbers`, for integers."""
        require(self[index].dtype.kind in "iu", f"input {index} is {self[index].dtype}; must be integers")
        return self.numbers(index, guess, *others)

    def integers(self, index: int, guess: ArrayLike = 1) -> Shape:
        """Like `sizes`, for axes and the like, which must be plain ints."""
        return tuple(map(int, self.sizes(index, guess)))

    def _known(self, index: int, *guesses: ArrayLike) -> Tensor:
        tensor = self[index]
        require(not isinstance(tensor, TensorSequence), f"input {index} is a sequence; must be a tensor")
        if tensor.value is None and tensor.numbers is None:
            self.reserve(example(tensor.size))
            raise ValueNeededError(tensor, *guesses)
        return tensor

    def of_numbers(self, numbers: Sequence[float], dtype: DTypeLike, shape: Shape | None = None) -> Tensor:
        """Return a new tensor with these elements, of which any may be open. It is a vector unless `shape` is given."""
        info = describe((len(numbers),) if shape is None else shape, np.dtype(dtype))
        return tensor_of_numbers(self.network, numbers, info, self.name)

    def indices(self, count: int, dtype: DTypeLike = np.int64) -> Tensor:
        """Return the vector 0, 1, 2 and so on, whose length may be open."""
        if not is_open(count):
            self.reserve(2, count)
            return self.constant(np.arange(count).astype(dtype))
        return self.inner(Indices(count=count, data_type=self.constant(0, dtype).data_type))

    def places(self, shape: Shape, axis: int, dtype: DTypeLike = np.int64) -> Tensor:
        """Return a tensor of this shape in which each element is its own index along an axis."""
        line = self.reshaped(self.indices(shape[axis], dtype), (shape[axis], *[1] * (len(shape) - axis - 1)))
        return self.inner(layers.BroadcastTo(shape=shape), line)

    def scalar(self, number: float, dtype: DTypeLike) -> Tensor:
        """Return a new scalar, whose value may be open."""
        return self.of_numbers([number], dtype, ()) if has_open(number) else self.constant(number, dtype)

    def filled(self, shape: Sequence[int], value: float, dtype: DTypeLike) -> Tensor:
        """Return a tensor that holds one value everywhere, and whose shape may be open."""
        return self.inner(layers.Fill(shape=tuple(shape)), self.constant(value, dtype))

    def shared(self, build: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Return `build(self, *arguments)`, made once for all nodes that ask for it, as a decoder's do for a mask."""
        key = (build, *(terms_of(x) if is_open(x) else x for x in arguments))  # hashing a size would pin it
        made = _SHARED.setdefault(self.network, {})
        if key not in made:
            made[key] = build(self, *arguments)
        return made[key]

    def reserve(self, *sizes: int) -> None:
        """Account for an array of these sizes that the converter is about to build."""
        budget_of(self.network).reserve(math.prod(size for size in sizes if is_open(size) or size), self.name)

    def unroll(self, turns: int, operators: int) -> None:
        """Refuse a loop that is too long to write out."""
        check_operators(self.repeats * turns * operators, f"with its {turns} turns written out, {self.name!r}")

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A new constant."""
        tensor = constant(self.name, np.asarray(value, dtype))
        if isinstance(tensor, str):
            raise NotUnderstoodError(tensor)
        check_shape(tensor.shape, self.name)
        return tensor

    def add(self, layer: Layer, *inputs: Tensor, kind: Kind = None) -> Tensor:
        """Add the layer that does the node's main work, under the node's name. Returns its first result."""
        return self.add_all(layer, inputs, [kind])[0]

    def inner(self, layer: Layer, *inputs: Tensor, kind: Kind = None) -> Tensor:
        """Like `add`, for a layer that only prepares or finishes that work."""
        return self.add_all(layer, inputs, [kind], f"{self.name}/{type(layer).__name__}")[0]

    def add_all(
        self, layer: Layer, inputs: Sequence[Tensor], kinds: Sequence[Kind] = (), name: str | None = None
    ) -> Sequence[Tensor]:
        """Like `add`, with all the layer's results."""
        require(not any(isinstance(x, TensorSequence) for x in inputs), "an input is a sequence; must be a tensor")
        outputs = infer(layer, inputs, name or self.name)
        for index, kind in enumerate(kinds):
            if isinstance(kind, TensorInfo):
                outputs[index] = TensorInfo(outputs[index].shape, kind.data_type, kind.quantization)
            elif kind is not None:
                outputs[index] = describe(outputs[index].shape, self.constant(0, kind).dtype)
        return add_or_fold(self.network, layer, inputs, outputs, name or self.name)

    def reshaped(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        """A tensor in another shape."""
        return tensor if known_alike(tensor.shape, shape) else self.inner(layers.Reshape(shape=tuple(shape)), tensor)

    def transposed(self, tensor: Tensor, permutation: Sequence[int]) -> Tensor:
        """A tensor with its axes in another order. A later pass cancels those that undo each other."""
        if list(permutation) == sorted(permutation):
            return tensor
        return self.inner(layers.Transpose(permutation=tuple(permutation)), tensor)

    def channels_last(self, tensor: Tensor) -> Tensor:
        """(batch, channel, ...) as (batch, ..., channel)."""
        return self.transposed(tensor, (0, *range(2, len(tensor.shape)), 1))

    def channels_first(self, tensor: Tensor) -> Tensor:
        """(batch, ..., channel) as (batch, channel, ...)."""
        return self.transposed(tensor, (0, len(tensor.shape) - 1, *range(1, len(tensor.shape) - 1)))


def graph_of(inputs: Sequence[str], outputs: Sequence[str], *nodes: NodeRecord) -> GraphRecord:
    """A graph that a converter writes."""
    own = frozenset([*inputs, *(name for node in nodes for name in node.outputs)])
    captured = frozenset(name for node in nodes for inner in node.graphs for name in inner.captured)
    return GraphRecord(list(nodes), list(inputs), list(outputs), {}, own=own, captured=captured)


def truncated(count: Tensor, parts: Mapping[Tensor, int], results: Sequence[Tensor]) -> Expansion:
    """Results of which those in `parts` are cut, along the axis given there, to a length that a layer computed.

    That is how a layer's shape depends on data: it fills tensors of the largest size, and says how much it used.
    """
    names = [f"#whole{index}" for index in range(len(results))]
    nodes = [
        NodeRecord("#Truncate", f"cut{index}", (name, "#count"), (f"#cut{index}",), {"axis": parts[tensor]}, 0)
        for index, (name, tensor) in enumerate(zip(names, results, strict=True))
        if tensor in parts
    ]
    outputs = [f"#cut{index}" if tensor in parts else names[index] for index, tensor in enumerate(results)]
    return Expansion(graph_of(["#count", *names], outputs, *nodes), [count, *results])


Converter = TypeVar("Converter", bound=Callable[..., Results])
CONVERTERS: dict[str, Callable[..., Results]] = {}


def converts(*operators: str) -> Callable[[Converter], Converter]:
    """Register a converter. Its keyword parameters are the attributes that it understands, with their defaults."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(operators, converter))
        return converter

    return register
