"""Turns files into networks. Formats end here."""

import os
from collections.abc import Mapping
from pathlib import Path

from armnn_cl.errors import InputError, ModelError
from armnn_cl.graph import Model, Network
from armnn_cl.passes import rewrite
from armnn_cl.tensor import Shape

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Network


class BuiltModel:
    """A network built by hand, as it was when it was handed over."""

    def __init__(self, network: Network) -> None:
        if not network.outputs:
            raise ModelError("the network has no outputs")
        self._network = rewrite(network)
        self.inputs = {name: tensor.info for name, tensor in network.inputs.items()}
        self.outputs = {name: tensor.info for name, tensor in network.outputs.items()}
        self.metadata = self._network.metadata

    def specialize(self, shapes: Mapping[str, Shape]) -> Network:
        """The network itself: none of its sizes is open."""
        return self._network


def open_model(source: ModelSource, signature: str | None = None) -> Model:
    """Read a model, telling its format by its content."""
    if isinstance(source, Network):
        if signature is not None:
            raise InputError(f"a Network has no signature {signature!r}")
        return BuiltModel(source)
    if isinstance(source, bytes | bytearray | memoryview):
        label, contents = "the model", bytes(source)
    elif isinstance(source, str | os.PathLike):
        label = repr(os.fspath(source))
        try:
            contents = Path(source).read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read {label}: {error.strerror}") from None
    else:
        raise ModelError(f"a model is a path, bytes or a Network, not {type(source).__name__}")
    if contents[4:8] != b"TFL3":
        found = f"its {len(contents)} bytes lack the TFL3 identifier" if contents else "it is empty"
        raise ModelError(f"{label} is not a TFLite model: {found}")

    from armnn_cl.importers.tflite.model import TFLiteModel

    return TFLiteModel(contents, label, signature)
