"""Tensors that a step's launches work in, and that no node names."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.tensor import Tensor, TensorInfo

Describe = Callable[[Node, Context], list[TensorInfo]]
_DESCRIPTIONS: dict[type[Layer], Describe] = {}
_TENSORS: WeakKeyDictionary[Step, list[Tensor]] = WeakKeyDictionary()


def needs_scratch(layer_type: type[Layer]) -> Callable[[Describe], Describe]:
    """Register what describes the scratch of the steps that start with this layer, or with a subclass of it."""

    def register(describe: Describe) -> Describe:
        _DESCRIPTIONS[layer_type] = describe
        return describe

    return register


def scratch(step: Step, context: Context) -> list[Tensor]:
    """The same tensors for the memory plan and for every candidate. They live only while the step runs."""
    if step not in _TENSORS:
        node = step.chain[0]
        infos = [
            info
            for kind, listed in _DESCRIPTIONS.items()
            if isinstance(node.layer, kind)
            for info in listed(node, context)
        ]
        _TENSORS[step] = [Tensor(f"{node.name}/scratch", info) for info in infos]
    return _TENSORS[step]
