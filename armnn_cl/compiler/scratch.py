"""Provides scratch: the tensors that a step's launches work in, and that no node names."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context
from armnn_cl.compiler.registry import Registry
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Tensor, TensorInfo

_DESCRIPTIONS: Registry[Callable[[Node, Context], list[TensorInfo]]] = Registry("needs_scratch")
_TENSORS: WeakKeyDictionary[Step, list[Tensor]] = WeakKeyDictionary()

needs_scratch = _DESCRIPTIONS.register  # marks what describes the scratch of the steps that start with a layer


def scratch(step: Step, context: Context) -> list[Tensor]:
    """Return a step's scratch, which lives only while it runs. The buffers' plan and every candidate get the same."""
    if step not in _TENSORS:
        node = step.chain[0]
        infos = describe(node, context) if (describe := _DESCRIPTIONS.find(node)) else []
        _TENSORS[step] = [Tensor(f"{node.name}/scratch", info) for info in infos]
    return _TENSORS[step]
