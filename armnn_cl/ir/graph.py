"""The intermediate representation: layers, the nodes that apply them, and networks."""

import enum
import functools
import re
import typing
from collections import Counter
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.errors import ModelError
from armnn_cl.ir.limits import Budget, check_shape
from armnn_cl.ir.tensor import Array, DataType, Quantization, Shape, Tensor, TensorInfo, describe

_LONGEST_PROBLEM = 1000  # characters: it may quote a list from a damaged file
Computation = Callable[[Sequence[Array]], list[Array]]


class Trait(enum.Flag):
    """Says what a node does to floats. Traits decide what fp16 keeps in float32, and what `verify` tolerates."""

    NONE = 0
    PICKS = enum.auto()  # each result is an element of an input, but for its sign, or a fixed number
    CARRIES = enum.auto()  # it computes, and a huge or tiny element can come out as one
    GROWS = enum.auto()  # moderate elements can give a huge result, as in a square
    SCALES = enum.auto()  # its float result is a quantization's scale, which is often too small for a half
    ACCUMULATES = enum.auto()  # the result grows with the length of an axis
    SINGULAR = enum.auto()  # it has a pole or an infinite slope, from which models keep away by an epsilon
    INVERTS = enum.auto()  # a tiny element gives a huge result
    COMPARES = enum.auto()  # the result depends on which of two numbers is larger, however slightly
    ABSOLUTE = enum.auto()  # an input's absolute error counts, however large it is: an angle, or what is rounded
    EXPONENTIATES = enum.auto()  # it is a softmax, whose input may hold a mask
    MULTIPLIES = enum.auto()  # it sums products with weights, which is the work that fp16 speeds up
    APPROXIMATES = enum.auto()  # it is a function that devices approximate, so it errs even where its value is zero
    AMPLIFIES = enum.auto()  # a rounding inside it can grow without bound: in a tiny variance, or in a tied quotient
    SUMS = enum.auto()  # its error goes by the size of its terms, which may cancel
    NEAR_ONE = enum.auto()  # it subtracts or gates numbers near one, however small its results are
    PROBABILITIES = enum.auto()  # its results lie between 0 and 1, and only their absolute error matters


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A computation and its parameters. A subclass gives its shape inference, numpy result and cost."""

    operands: ClassVar[tuple[str, ...]] = ("input",)
    optional: ClassVar[int] = 0  # how many of the last operands may be left out
    variadic: ClassVar[bool] = False  # whether the last operand may be repeated
    foldable: ClassVar[bool] = True  # whether it is computed at load time if its inputs are constants
    results: ClassVar[tuple[str, ...]] = ("output",)  # the last role stands for any further results

    # What the passes and the compiler may assume. Whatever depends on a node's fields or types is in `traits`.
    selects: ClassVar[bool] = False  # its results are its inputs' elements or their indices, unless it CARRIES
    rearranges: ClassVar[bool] = False  # its results are its inputs' elements, in places that its fields alone decide
    keeps_steps: ClassVar[bool] = False  # it moves 8-bit values as well as floats, so it may run before a Dequantize
    axis_field: ClassVar[str | None] = None  # a field that names axes; with it changed, it works in any order of axes
    per_axis_fields: ClassVar[tuple[str, ...]] = ()  # likewise, the fields that have an entry for each axis
    shares_memory: ClassVar[bool] = False  # its result is its input's bytes, so it needs no kernel
    takes_epilogue: ClassVar[bool] = True  # its kernel can apply the elementwise layers behind it
    stores_rows: ClassVar[bool] = False  # that epilogue does all its stores, in rows of the last axis or longer ones
    computes_view: ClassVar[bool] = False  # when it is folded, the result is a numpy view and the input is not read
    computes_stepwise: ClassVar[bool] = False  # `compute` loops in Python, so folding it is slow

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, value in vars(self).items():
            allowed = choices(kind, name)
            if allowed and value not in allowed:
                raise ModelError(f"{type(self).__name__}: {name} is {value!r}; must be one of {', '.join(allowed)}")
            object.__setattr__(self, name, _frozen(value))

    def roles(self) -> tuple[str, ...]:
        """Return the operands, for a layer whose fields decide which it has."""
        return self.operands

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        """Return the results' shapes, with the types that they have by default.

        Raises ModelError for invalid inputs.
        """
        return [inputs[0].info]

    def compute(self, node: "Node", arrays: Sequence[Array]) -> list[Array]:
        """Return the results, for inputs that CpuRef's rules accept.

        They may be views of `arrays`, which stay unchanged.
        """
        raise NotImplementedError

    def bind(self, node: "Node") -> Computation:
        """Return `compute` for a node that will run many times. A layer may prepare its constants here."""
        return functools.partial(self.compute, node)

    def flops(self, node: "Node") -> int:
        """Return the number of arithmetic operations in one run; a multiply-add counts as two."""
        return node.output.size

    def moved_bytes(self, node: "Node", touched: Mapping[Tensor, int]) -> int:
        """Return what a step that starts with the node reads and writes, from the element size of each such tensor."""
        return sum(tensor.stored_bytes(itemsize) for tensor, itemsize in touched.items())

    def traits(self, node: "Node") -> Trait:
        """Return how the node treats floats. It may depend on types and constants, but never on sizes."""
        return Trait.NONE

    def quantizes_floats(self, node: "Node") -> bool:
        """Return whether a quantized result is rounded from floats of the layer's own, and so may be a step off."""
        return False

    def numbers(self) -> tuple[float, ...]:
        """Return the fields that act as constant operands do, by scaling the results or standing among them."""
        return ()


@dataclass(frozen=True, kw_only=True)
class Boundary(Layer):
    """Where a tensor enters or leaves a network. Visitors see these, but they are no nodes of it."""

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        raise ModelError(f"it is added by network.{type(self).__name__.lower()}")


class Input(Boundary):
    """An input, or a state at the start of a run."""


class Output(Boundary):
    """An output."""


class Constant(Boundary):
    """A constant."""


@dataclass(frozen=True)
class Alias:
    """The nodes that one of Arm NN's names stands for. No `operation` or `dtypes` means any."""

    layer_type: type[Layer]
    operation: str | None
    dtypes: tuple[DataType, ...]


ALIASES: dict[str, Alias] = {}


@functools.cache
def choices(layer_type: Any, field: str) -> tuple[str, ...]:
    """Return the values of a field that names one of a few things, or none for any other field."""
    annotation = getattr(layer_type.__dataclass_fields__.get(field), "type", None)
    return typing.get_args(annotation) if typing.get_origin(annotation) is Literal else ()


def _frozen(value: object) -> object:
    return tuple(_frozen(item) for item in value) if isinstance(value, list | tuple) else value


def require(condition: object, problem: str) -> None:
    """Reject an invalid model."""
    if not condition:
        raise ModelError(problem if len(problem) <= _LONGEST_PROBLEM else f"{problem[:500]} ... {problem[-200:]}")


@dataclass(frozen=True, eq=False)
class Node:
    """A layer applied to tensors."""

    name: str
    layer: Layer
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @property
    def type(self) -> str:
        """Return the layer's class name."""
        return type(self.layer).__name__

    @property
    def operation(self) -> str | None:
        """Return which of its operations the layer does, if it has several."""
        return getattr(self.layer, "operation", None)

    @property
    def types(self) -> list[str]:
        """Return every layer type that the node is of, the most specific first: Addition, then ElementwiseBinary."""
        fitting = {
            name: alias
            for name, alias in ALIASES.items()
            if type(self.layer) is alias.layer_type and alias.operation in (None, self.operation)
            if not alias.dtypes or self.inputs[0].data_type in alias.dtypes
        }
        narrower = [name for name, alias in fitting.items() if alias.operation or alias.dtypes]
        return list(dict.fromkeys([*narrower, self.type, *fitting]))

    @property
    def output(self) -> Tensor:
        """Return the first result."""
        return self.outputs[0]

    @property
    def operands(self) -> list[tuple[str, Tensor]]:
        """Return the inputs, each with its role in the layer."""
        return _with_roles(self.layer.roles(), self.inputs)

    @property
    def results(self) -> list[tuple[str, Tensor]]:
        """Return the outputs, each with its role in the layer."""
        return _with_roles(self.layer.results, self.outputs)


def _with_roles(roles: Sequence[str], tensors: Sequence[Tensor]) -> list[tuple[str, Tensor]]:
    return [(roles[min(index, len(roles) - 1)], tensor) for index, tensor in enumerate(tensors)]


def infer(layer: Layer, inputs: Sequence[Tensor], name: str) -> list[TensorInfo]:
    """Infer a node's results, with errors that name it."""
    try:
        most = len(inputs) if layer.variadic else len(layer.roles())
        fits = len(layer.roles()) - layer.optional <= len(inputs) <= most
        require(fits, f"it takes ({', '.join(layer.roles())}), but has {len(inputs)} inputs")
        return layer.infer(inputs)
    except ModelError as error:
        raise ModelError(f"{type(layer).__name__} {name!r}: {error}") from None


def arrays_of(tensors: Iterable[Tensor], values: Mapping[Tensor, Array]) -> list[Array]:
    """Return the tensors' arrays: a constant's own, and any other's from `values`."""
    return [np.asarray(values[tensor]) if tensor.value is None else tensor.value for tensor in tensors]


def unique(name: str, taken: Container[str], numbers: dict[str, int] | None = None) -> str:
    """Return the name, numbered if it is taken.

    `numbers` remembers the last of each, for a name that comes many times.
    """
    candidate, numbers = name, {} if numbers is None else numbers
    while candidate in taken:
        numbers[name] = numbers.get(name, 1) + 1
        candidate = f"{name}#{numbers[name]}"
    return candidate


@dataclass
class State:
    """A value that an executor keeps between runs. A run sees it as `current`, and leaves `next`."""

    initial: Array
    current: Tensor
    next: Tensor


class Walk(NamedTuple):
    """A tensor that a loop reads or writes slice by slice, along an axis."""

    name: str
    axis: int
    backwards: bool


@dataclass(frozen=True)
class Loop:
    """A loop behind a stage. The names are those of the stage's outputs, which every turn gets as inputs.

    A turn is one stage or more. The last has no continuation, and gives the `condition` first, and then the next
    `carried` values and a slice of each `gathered` one. The rest of the model follows the stage before the loop too.
    """

    name: str
    carried: Sequence[str]
    condition: str
    count: str | None  # the most turns that it makes
    turn: str  # the input that tells a turn its number. The rest of the model does not get it.
    sliced: Sequence[Walk]
    gathered: Sequence[Walk]  # inputs of the rest of the model
    declared: Mapping[str, TensorInfo]  # their slices, as far as the file describes them


@dataclass(frozen=True)
class Continuation:
    """The rest of a model, behind a point where data decides a shape or a branch.

    The stage before it gives all that the rest reads as outputs. `resume` gets a new network, and what each of those
    outputs is in it. It converts the rest into that network, and returns the next stage.
    """

    observed: Mapping[str, TensorInfo | None]  # the outputs whose shapes only a run tells, as the file declares them
    deciding: Sequence[str]  # the outputs whose values are needed
    guesses: Sequence[Mapping[str, Array]]  # values for those, the likeliest first
    resume: Callable[["Network", Mapping[str, Tensor]], "Network"]
    loop: Loop | None = None  # see `importers/loops.py`


class Model(Protocol):
    """A model as its file describes it, with None for each open size."""

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        """Return the inputs, in their order."""

    @property
    def any_rank(self) -> Collection[str]:
        """Return the inputs for which the file gives no shape at all."""

    @property
    def default_shapes(self) -> Mapping[str, Shape]:
        """Return the sizes that the file suggests for its inputs, if it does."""

    @property
    def outputs(self) -> Mapping[str, TensorInfo | None]:
        """Return the outputs, as far as the file declares them."""

    @property
    def metadata(self) -> Mapping[str, str]:
        """Return the entries of the file's metadata that are text."""

    @property
    def stored_bytes(self) -> int:
        """Return the size of its constants, which says how much work loading it may take."""

    @property
    def unknown(self) -> Sequence[Node]:
        """Return StandIns for the operators that are known to be unknown, whether or not a run reaches them."""

    def convert(self, network: "Network", inputs: Mapping[str, Tensor]) -> "Network":
        """Convert the model into a network that has these tensors for its inputs, and return the first stage."""


class Network:
    """A graph of layers, built in dependency order."""

    def __init__(self) -> None:
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.metadata: dict[str, str] = {}
        self.states: dict[str, State] = {}
        self.continuation: Continuation | None = None
        self._nodes: dict[str, Node] = {}
        self._computed: set[Tensor] = set()
        self._numbers: dict[str, int] = {}
        self._draws: Counter[Hashable] = Counter()
        self._budget = Budget()

    @property
    def nodes(self) -> list[Node]:
        """Return the nodes, in dependency order."""
        return list(self._nodes.values())

    @property
    def results(self) -> list[Tensor]:
        """Return what a run must leave: the outputs and the next states."""
        return [*self.outputs.values(), *(state.next for state in self.states.values())]

    def input(self, name: str, info: TensorInfo) -> Tensor:
        """Add an input."""
        require(name not in self.inputs, f"two inputs are named {name!r}")
        check_shape(info.shape, name)
        self.inputs[name] = Tensor(name, info)
        self._computed.add(self.inputs[name])
        return self.inputs[name]

    def state(self, name: str, info: TensorInfo, initial: ArrayLike = 0) -> State:
        """Add a value that is kept between runs. It stays as it is until its `next` is set."""
        check_shape(info.shape, name)
        tensor = Tensor(name, info)
        self._budget.reserve(tensor.size, name)
        self._computed.add(tensor)
        state = State(np.full(tensor.shape, initial, tensor.dtype), tensor, tensor)
        self.states[unique(name, self.states)] = state
        return state

    def constant(self, value: ArrayLike, quantization: Quantization | None = None, name: str = "constant") -> Tensor:
        """Return a constant that holds a copy of `value`."""
        array = np.array(value, order="C")
        check_shape(array.shape, name)
        self._budget.allow_for(array.nbytes)
        return Tensor(name, describe(array.shape, array.dtype, quantization), array)

    def add(
        self,
        layer: Layer,
        *inputs: Tensor,
        name: str | None = None,
        output: Quantization | TensorInfo | Sequence[TensorInfo] | None = None,
    ) -> Any:
        """Apply a layer. Returns its result, or a tuple where it has several.

        A result has the type and quantization of the first input, unless `output` gives others.
        """
        name = unique(name or f"{type(layer).__name__}_{len(self._nodes)}", self._nodes, self._numbers)
        for tensor in inputs:
            self._require_known(tensor, f"an input of {name!r}")
        infos = infer(layer, inputs, name)
        if isinstance(output, Quantization):
            require(infos[0].quantization, f"{name!r} gives {infos[0]}; pass a TensorInfo to choose a quantized type")
            infos = [replace(info, quantization=output) for info in infos]
        elif output is not None:
            given = [output] if isinstance(output, TensorInfo) else list(output)
            shapes, expected = [info.shape for info in given], [info.shape for info in infos]
            require(shapes == expected, f"{name!r} gives the shapes {expected}, not {shapes}")
            infos = given
        outputs = append(self, layer, inputs, infos, name)
        return outputs[0] if len(outputs) == 1 else outputs

    def output(self, name: str, tensor: Tensor) -> None:
        """Make a tensor an output."""
        require(name not in self.outputs, f"two outputs are named {name!r}")
        self._require_known(tensor, f"the output {name!r}")
        self.outputs[name] = tensor

    def accept(self, visitor: object) -> None:
        """Call `start_visit`, `visit_<layer type>` or `visit_default` for each node, and `finish_visit`.

        Inputs, constants and outputs are visited too, each tensor before its readers. Missing methods are skipped.
        """

        def call(*names: str, arguments: tuple[Node, ...] = ()) -> None:
            if name := next((name for name in names if hasattr(visitor, name)), None):
                getattr(visitor, name)(*arguments)

        def visit(node: Node) -> None:
            for tensor in node.inputs:
                if tensor.value is not None and tensor not in constants:
                    constants.add(tensor)
                    visit(Node(tensor.name, Constant(), (), (tensor,)))
            words = (re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower() for name in node.types)
            call(*(f"visit_{word}" for word in (*words, "default")), arguments=(node,))

        constants: set[Tensor] = set()
        call("start_visit")
        for tensor in (*self.inputs.values(), *(state.current for state in self.states.values())):
            visit(Node(tensor.name, Input(), (), (tensor,)))
        for node in self.nodes:
            visit(node)
        for name, tensor in self.outputs.items():
            visit(Node(name, Output(), (tensor,), ()))
        call("finish_visit")

    def _require_known(self, tensor: object, role: str) -> None:
        known = isinstance(tensor, Tensor) and (tensor.value is not None or tensor in self._computed)
        require(known, f"{role} is not a tensor of this network (wrap an array in network.constant)")


def append(
    network: Network, layer: Layer, inputs: Sequence[Tensor], infos: Sequence[TensorInfo], name: str
) -> tuple[Tensor, ...]:
    """Add a node without the checks of `Network.add`, for importers and passes, which have inferred its results."""
    name = unique(name or f"{type(layer).__name__}_{len(network._nodes)}", network._nodes, network._numbers)
    for info in infos:
        check_shape(info.shape, name)
    outputs = tuple(Tensor(f"{name}:{index}" if index else name, info) for index, info in enumerate(infos))
    network._nodes[name] = Node(name, layer, tuple(inputs), outputs)
    network._computed.update(outputs)
    return outputs


def count_draw(network: Network, seed: Hashable) -> int:
    """Note that a random operator draws with this seed, and return how many have done so before it."""
    network._draws[seed] += 1
    return network._draws[seed] - 1


def budget_of(network: Network) -> Budget:
    """Return what importers and passes may still spend on a network."""
    return network._budget


def with_budget(budget: Budget) -> Network:
    """Return an empty network that draws on a given budget."""
    network = Network()
    network._budget = budget
    return network
