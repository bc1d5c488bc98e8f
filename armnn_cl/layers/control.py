"""Branches and loops that data decides. Importers inline those that constants decide."""

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cl.ir.graph import Layer, Network, Node, arrays_of, require
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo


@dataclass(frozen=True, kw_only=True)
class Control(Layer):
    """A layer that runs inner networks, which take and give tensors by position."""

    foldable = False  # a loop need not end

    @property
    def networks(self) -> list[Network]:
        """The inner networks."""
        return [value for value in vars(self).values() if isinstance(value, Network)]

    def flops(self, node: Node) -> int:
        """Of one pass through each inner network."""
        return sum(inner.layer.flops(inner) for network in self.networks for inner in network.nodes)


@dataclass(frozen=True, kw_only=True)
class If(Control):
    """Runs one of two networks on the inputs that follow the condition."""

    operands = ("condition", "values")
    optional = 1
    variadic = True

    then_branch: Network
    else_branch: Network

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        _require_condition([inputs[0]])
        results = list(self.then_branch.outputs.values())
        for branch in self.networks:
            _require_alike("a branch takes", list(branch.inputs.values()), inputs[1:])
        _require_alike("the else branch gives", list(self.else_branch.outputs.values()), results)
        return [tensor.info for tensor in results]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        return _evaluate(self.then_branch if arrays[0].item() else self.else_branch, arrays[1:])


@dataclass(frozen=True, kw_only=True)
class While(Control):
    """Replaces its inputs by what `body` makes of them, for as long as `condition` says so."""

    operands = ("values",)
    variadic = True

    condition: Network
    body: Network

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        _require_condition(list(self.condition.outputs.values()))
        _require_alike("the condition takes", list(self.condition.inputs.values()), inputs)
        _require_alike("the body takes", list(self.body.inputs.values()), inputs)
        _require_alike("the body gives", list(self.body.outputs.values()), inputs)
        return [tensor.info for tensor in inputs]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        while _evaluate(self.condition, arrays)[0].item():
            arrays = _evaluate(self.body, arrays)
        return list(arrays)


def _require_condition(tensors: Sequence[Tensor]) -> None:
    fits = len(tensors) == 1 and tensors[0].size == 1 and tensors[0].dtype == bool
    require(fits, f"the condition is {_listed(tensors)}; must be one Boolean")


def _require_alike(role: str, found: Sequence[Tensor], wanted: Sequence[Tensor]) -> None:
    alike = [(tensor.shape, tensor.dtype) for tensor in found] == [(tensor.shape, tensor.dtype) for tensor in wanted]
    require(alike, f"{role} {_listed(found)}; must be {_listed(wanted)}")


def _listed(tensors: Sequence[Tensor]) -> str:
    return f"({', '.join(str(tensor.info) for tensor in tensors)})"


def _evaluate(network: Network, arrays: Sequence[Array]) -> list[Array]:
    values = dict(zip(network.inputs.values(), arrays, strict=True))
    for node in network.nodes:
        values.update(zip(node.outputs, node.layer.compute(node, arrays_of(node.inputs, values)), strict=True))
    return arrays_of(network.outputs.values(), values)
