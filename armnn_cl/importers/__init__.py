"""Turns files into networks. Formats end here."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from armnn_cl.errors import InputError, ModelError, UnsupportedError
from armnn_cl.importers.foreign import refuse_by_content, refuse_by_name
from armnn_cl.ir.graph import Model, Network, require
from armnn_cl.ir.limits import MAX_FILE_BYTES
from armnn_cl.ir.tensor import Shape
from armnn_cl.passes import rewrite

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Network


class BuiltModel:
    """A network built by hand, as it was when it was handed over."""

    unknown = ()

    def __init__(self, network: Network) -> None:
        if network.sequel:
            raise UnsupportedError(
                "the network is only a model's first stage, since data decides the rest; pass its file"
            )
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
        _require_no_signature(signature, "a Network")
        return BuiltModel(source)
    path = None
    if isinstance(source, bytes | bytearray | memoryview):
        label, contents = "the model", bytes(source)
    elif isinstance(source, str | os.PathLike):
        label, path = repr(os.fspath(source)), Path(source)
        try:
            size, mode = (status := path.stat()).st_size, status.st_mode
            require(not (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)), f"cannot read {label}: it is a device")
            require(size <= MAX_FILE_BYTES, f"{label} has {size} bytes; the limit is {MAX_FILE_BYTES}")
            contents = path.read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read {label}: {error.strerror}") from None
        except ValueError as error:
            raise ModelError(f"cannot read {label}: {error}") from None
    else:
        raise ModelError(f"a model is a path, bytes or a Network, not {type(source).__name__}")
    if not contents:
        raise ModelError(f"{label} is not a TFLite model or an ONNX model: it is empty")
    if contents[4:8] == b"TFL3":
        from armnn_cl.importers.tflite.model import TFLiteModel

        return TFLiteModel(contents, label, signature)
    refuse_by_content(contents, label)

    from armnn_cl.importers.onnx.file import parse
    from armnn_cl.importers.onnx.model import OnnxModel

    try:
        message = parse(contents, label)
    except ModelError:
        refuse_by_name(path, label)
        raise
    _require_no_signature(signature, label)
    del contents  # the weights are about to be copied once more, into arrays
    return OnnxModel(message, label, path)


def _require_no_signature(signature: str | None, label: str) -> None:
    if signature is not None:
        raise InputError(f"{label} has no signature {signature!r}: only TFLite models have any")
