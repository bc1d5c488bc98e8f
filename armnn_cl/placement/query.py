"""Asks a backend about one layer, outside any network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.errors import InputError, ModelError
from armnn_cl.ir.graph import Boundary, Layer, Node, infer
from armnn_cl.ir.tensor import Tensor, TensorInfo
from armnn_cl.layers import ElementwiseBinary, Reshape
from armnn_cl.placement import vocabulary
from armnn_cl.placement.policy import known_backend
from armnn_cl.placement.rules import refusals
from armnn_cl.placement.targets import load_target
from armnn_cl.placement.vocabulary import Reasons

Infos = TensorInfo | Sequence[TensorInfo]


@dataclass(frozen=True)
class Support:
    """True if the backend accepts the layer. Otherwise `reasons` says why not."""

    reasons: list[str]

    def __bool__(self) -> bool:
        return not self.reasons


def is_layer_supported(
    backend: str, layer: Layer, inputs: Infos, outputs: Infos | None = None, target: str | None = None
) -> Support:
    """Return whether a backend runs a layer on such tensors. The inputs after the first count as constants.

    Open sizes count as 1. Without `outputs`, they are what `Network.add` would make them.
    """
    profile = load_target(target or "generic")
    if not isinstance(layer, Layer):
        raise InputError(f"the layer is {layer!r}; must be an instance, such as layers.Softmax()")
    known_backend(backend)
    sources, results = _tensors(inputs), _tensors(outputs or ())
    for tensor in sources[1:]:
        tensor.value = np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)
    if isinstance(layer, Boundary) and (sources or results):
        return Support(refusals(backend, Node("layer", layer, sources or results, results or sources), profile))
    try:
        inferred = _tensors(infer(layer, sources, "layer"))
    except ModelError as error:
        return Support([str(error).partition(": ")[2]])
    if results and len(results) != len(inferred):
        return Support([f"there are {len(results)} outputs; must be {len(inferred)}"])
    node = Node("layer", layer, sources, results or inferred)
    return Support([*_shape_reasons(node, inferred), *refusals(backend, node, profile)])


def _tensors(infos: Infos) -> tuple[Tensor, ...]:
    return tuple(
        Tensor("", TensorInfo([1 if size is None else size for size in info.shape], info.data_type, info.quantization))
        for info in ([infos] if isinstance(infos, TensorInfo) else infos)
    )


def _shape_reasons(node: Node, inferred: Sequence[Tensor]) -> Reasons:
    """Yield why the given outputs are not the inferred ones, in the most telling words."""
    for given, tensor in zip(node.results, inferred, strict=True):
        reasons = list(vocabulary.shapes_are_same_rank(("the inferred output", tensor), given))
        if isinstance(node.layer, Reshape):
            reasons += vocabulary.shapes_are_same_total_size(node.operands[0], given)
        if isinstance(node.layer, ElementwiseBinary):
            reasons += vocabulary.shapes_are_broadcast_compatible(node.operands[0], node.operands[1], given)
        if given[1].shape != tensor.shape:
            yield from reasons or [f"{given[0]} has the shape {given[1].shape}; must have {tensor.shape}"]
