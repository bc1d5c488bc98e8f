"""Turns files into networks. Formats end here."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from armnn_cl.errors import InputError, ModelError, UnsupportedError
from armnn_cl.importers.foreign import refuse_by_content, refuse_by_name
from armnn_cl.ir.graph import Model, Network, budget_of
from armnn_cl.ir.tensor import Shape, Tensor, TensorInfo
from armnn_cl.model_file import ModelFile
from armnn_cl.passes import rewrite
from armnn_cl.passes.folding import Copy


class BuiltModel:
    """A network built by hand, as it was when it was handed over."""

    unknown = any_rank = ()
    default_shapes: ClassVar[dict[str, Shape]] = {}
    stored_bytes = 0

    def __init__(self, network: Network) -> None:
        if network.continuation:
            raise UnsupportedError(
                "the network is only a model's first stage, since data decides the rest; pass its file"
            )
        if not network.outputs:
            raise ModelError("the network has no outputs")
        self.network = rewrite(network)
        self.inputs = {name: tensor.info for name, tensor in network.inputs.items()}
        self.outputs = {name: tensor.info for name, tensor in network.outputs.items()}
        self.metadata = self.network.metadata

    def convert(self, network: Network, inputs: Mapping[str, Tensor]) -> Network:
        """Return the network itself, none of whose sizes is open; or a copy, if other layers make its inputs."""
        if not network.nodes:
            return self.network
        copy = Copy(self.network)
        copy.network.inputs.clear()
        copy.tensors |= {tensor: copy.network.input(name, tensor.info) for name, tensor in network.inputs.items()}
        for node in network.nodes:
            copy.add(node)
        copy.tensors |= {tensor: copy[inputs[name]] for name, tensor in self.network.inputs.items()}
        for node in self.network.nodes:
            copy.add(node)
        return rewrite(copy.finish())


def specialize(model: Model, shapes: dict[str, Shape]) -> Network:
    """Return a model's first stage at fixed sizes."""
    network = Network()
    budget_of(network).allow_for(model.stored_bytes)
    for name, info in model.inputs.items():
        network.input(name, TensorInfo(shapes[name], info.data_type, info.quantization))
    return model.convert(network, network.inputs)


def open_model(source: ModelFile | Network, signature: str | None = None, stand_ins: Collection[str] = ()) -> Model:
    """Read a model, telling its format by its content. `stand_ins` are the operators that the user runs."""
    if isinstance(source, Network):
        _require_no_signature(signature, "a Network")
        return BuiltModel(source)
    label = source.label
    with source.contents.mapped() as contents:
        if not len(contents):
            raise ModelError(f"{label} is not a TFLite model or an ONNX model: it is empty")
        if contents[4:8] == b"TFL3":
            from armnn_cl.importers.tflite.model import TFLiteModel

            return TFLiteModel(contents[:], label, signature, stand_ins)
        refuse_by_content(contents, label)

    from armnn_cl.importers.onnx.editing import message_of
    from armnn_cl.importers.onnx.model import OnnxModel

    try:
        message = message_of(source)
    except ModelError:
        refuse_by_name(source.path, label)
        raise
    _require_no_signature(signature, label)
    return OnnxModel(message, source, stand_ins)


def _require_no_signature(signature: str | None, label: str) -> None:
    if signature is not None:
        raise InputError(f"{label} has no signature {signature!r}: only TFLite models have any")
