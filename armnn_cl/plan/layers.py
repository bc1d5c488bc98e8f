"""Writes a layer's fields as plain data, and makes the nodes of a plan again for the sizes of a run."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from armnn_cl.ir.graph import Layer, Network, Node, append
from armnn_cl.ir.packed import Packed
from armnn_cl.ir.reals import Real
from armnn_cl.ir.sizes import Size
from armnn_cl.ir.tensor import Array, DataType, Quantization, Tensor, TensorInfo
from armnn_cl.plan import format
from armnn_cl.plan.sizes import Numbers, Register


def layer_name(layer_type: type[Layer]) -> str:
    """Return the name under which a plan knows a class of layer."""
    return f"{layer_type.__module__}.{layer_type.__qualname__}"


def encode(value: Any, register: Callable[[Any], Register]) -> Any:
    """Return a field's value as lists and scalars. Anything else becomes a map with one key, which names its type."""

    def each(*parts: Any) -> list[Any]:
        return [encode(part, register) for part in parts]

    match value:
        case Size() | Real():
            return {"register": register(value)}
        case str():
            return str(value)  # not one of numpy's
        case np.ndarray() | np.generic():
            return {"array": [value.dtype.name, list(value.shape), value.tobytes(), isinstance(value, np.generic)]}
        case tuple() | list() | range():
            return each(*value)
        case DataType():
            return {"data_type": value.name}
        case Quantization():
            return {"quantization": each(value.scales, value.zero_points, value.axis)}
        case TensorInfo():
            return {"info": each(value.shape, value.data_type, value.quantization)}
        case Layer():
            return {"layer": [layer_name(type(value)), encode_fields(value, register)]}
        case Network():
            return {"network": each(*_network_parts(value))}
    return value


def encode_fields(layer: Layer, register: Callable[[Any], Register]) -> dict[str, Any]:
    """Return `encode` of each field of a layer."""
    return {field.name: encode(getattr(layer, field.name), register) for field in dataclasses.fields(layer)}


def decode(value: Any, numbers: Numbers) -> Any:
    """Return the value that `encode` wrote, with plain numbers in place of its sizes."""
    if isinstance(value, list | tuple):
        return tuple([decode(part, numbers) for part in value])
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    if kind == "register":
        return numbers[parts]
    if kind == "array":
        array = np.frombuffer(parts[2], parts[0]).reshape(parts[1])
        return array[()] if parts[3] else array
    if kind == "data_type":
        return DataType[parts]
    if kind == "layer":
        return make_layer(parts[0], parts[1], numbers)
    makers: dict[str, Callable[..., Any]] = {"quantization": Quantization, "info": TensorInfo, "network": _network}
    return makers[kind](*decode(parts, numbers))


def make_layer(name: str, fields: Mapping[str, Any], numbers: Numbers) -> Layer:
    """Return a plan's layer for the sizes of a run."""
    return _layer_type(name)(**{field: decode(value, numbers) for field, value in fields.items()})


@functools.cache
def _layer_type(name: str) -> type[Layer]:
    """Look among the classes that exist. A stored name never makes anything be imported."""
    # Only a plan with layers on the host, or a report, needs them. The package does not list those without inputs.
    from armnn_cl.layers import resize_tables, sizes, window_tables  # noqa: F401

    def subclasses(base: type[Layer]) -> Iterator[type[Layer]]:
        for subclass in base.__subclasses__():
            yield subclass
            yield from subclasses(subclass)

    return next(layer_type for layer_type in subclasses(Layer) if layer_name(layer_type) == name)


def _network_parts(network: Network) -> tuple[Any, ...]:
    """Number an inner network's tensors: its inputs, its constants, and then each node's results."""
    read = [*(tensor for node in network.nodes for tensor in node.inputs), *network.outputs.values()]
    constants = [tensor for tensor in dict.fromkeys(read) if tensor.value is not None]
    made = [tensor for node in network.nodes for tensor in node.outputs]
    numbers = {tensor: number for number, tensor in enumerate([*network.inputs.values(), *constants, *made])}
    return (
        [(name, tensor.info) for name, tensor in network.inputs.items()],
        [(tensor.name, tensor.info, np.asarray(tensor.value)) for tensor in constants],
        [(x.layer, [numbers[y] for y in x.inputs], [y.info for y in x.outputs], x.name) for x in network.nodes],
        [(name, numbers[tensor]) for name, tensor in network.outputs.items()],
    )


def _network(inputs: Any, constants: Any, nodes: Any, outputs: Any) -> Network:
    network = Network()
    tensors = [*(network.input(*entry) for entry in inputs), *(Tensor(*entry) for entry in constants)]
    for layer, read, infos, name in nodes:
        tensors += append(network, layer, [tensors[number] for number in read], infos, name)
    network.outputs.update({name: tensors[number] for name, number in outputs})
    return network


class SizedGraph:
    """A plan's nodes and tensors at the sizes of one run. Each is made when it is first asked for."""

    def __init__(self, plan: format.Plan, numbers: Numbers, constants: Mapping[int, Array]) -> None:
        self.plan, self.numbers, self._constants = plan, numbers, constants
        self._tensors: dict[int, Tensor] = {}
        self._nodes: dict[int, Node] = {}
        self._layers: dict[int, Layer] = {}  # those that are the same at all sizes, though their tensors are not

    def resized(self, numbers: Numbers) -> "SizedGraph":
        """Return the graph at other sizes. It shares the nodes and tensors that no size changes."""
        graph, plan = SizedGraph(self.plan, numbers, self._constants), self.plan
        graph._tensors = {index: x for index, x in self._tensors.items() if not plan.tensors[index].is_open}
        graph._nodes = {index: x for index, x in self._nodes.items() if not plan.nodes[index].is_open}
        graph._layers = self._layers
        return graph

    def tensor(self, index: int) -> Tensor:
        """Return one of the plan's tensors."""
        if index not in self._tensors:
            record, shape = self.plan.tensors[index], self.plan.shape(index, self.numbers)
            info = record.kind.info(shape)
            value = None if record.value is None else self._constants.get(record.value)
            if value is not None and (form := record.packing):
                steps = form.blocks, self._constants[form.scales], self._constants[form.zeros]
                value = Packed(shape, info.dtype, value, form.bits, form.signed, *steps, form.levels).array
            self._tensors[index] = Tensor(record.name, info, value)
        return self._tensors[index]

    def node(self, index: int) -> Node:
        """Return one of the plan's nodes."""
        if index not in self._nodes:
            record = self.plan.nodes[index]
            inputs, outputs = tuple(map(self.tensor, record.inputs)), tuple(map(self.tensor, record.outputs))
            if (layer := self._layers.get(index)) is None:
                layer = make_layer(record.layer, record.fields, self.numbers)
                if not record.has_open_fields:
                    self._layers[index] = layer
            self._nodes[index] = Node(record.name, layer, inputs, outputs)
        return self._nodes[index]

    @property
    def nodes(self) -> list[Node]:
        """The nodes that do work in each run, in dependency order."""
        return [self.node(index) for index, record in enumerate(self.plan.nodes) if record.backend is not None]

    @property
    def inputs(self) -> dict[str, Tensor]:
        """The stage's inputs."""
        return {name: self.tensor(index) for name, index in self.plan.inputs.items()}

    @property
    def outputs(self) -> dict[str, Tensor]:
        """The stage's outputs."""
        return {name: self.tensor(index) for name, index in self.plan.outputs.items()}

    @property
    def results(self) -> list[Tensor]:
        """What a run must leave: the outputs and the next states."""
        return [*self.outputs.values(), *(self.tensor(state.next) for state in self.plan.states.values())]
