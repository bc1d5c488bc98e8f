"""An ONNX file as a model: its inputs and outputs, and the network of its first stage."""

from collections.abc import Collection, Mapping
from typing import ClassVar

import onnx

from armnn_cl.errors import UnsupportedError
from armnn_cl.importers.onnx.arrays import Arrays
from armnn_cl.importers.onnx.conversion import Conversion, Scope, unknown_nodes
from armnn_cl.importers.onnx.file import read_file, scalar_info
from armnn_cl.ir.graph import Network
from armnn_cl.ir.tensor import Shape, Tensor, TensorInfo
from armnn_cl.model_file import ModelFile


class OnnxModel:
    """The records of an ONNX file. `stand_ins` are the unknown operators for which the user has functions."""

    default_shapes: ClassVar[dict[str, Shape]] = {}

    def __init__(self, message: onnx.ModelProto, file: ModelFile, stand_ins: Collection[str]) -> None:
        arrays, self._stand_ins = Arrays(file), frozenset(stand_ins)
        self._graph, self.metadata = read_file(message, file.label, arrays)
        self.stored_bytes = arrays.stored_bytes
        declared = self._graph.declared
        self.any_rank = [name for name in self._graph.inputs if name not in declared]
        types = {value.name: value for value in message.graph.input}
        ends = {name: declared.get(name) or scalar_info(name, types.get(name)) for name in self._graph.inputs}
        ends |= {name: declared[name] for name in self._graph.outputs if name in declared}
        if problems := [info for info in ends.values() if isinstance(info, str)]:
            raise UnsupportedError(f"the inputs and outputs of {file.label} are not supported: {'; '.join(problems)}")
        infos = {name: info for name, info in ends.items() if isinstance(info, TensorInfo)}
        self.inputs = {name: infos[name] for name in self._graph.inputs}
        self.outputs = {name: infos[name] if name in declared else None for name in self._graph.outputs}
        self.unknown = list(unknown_nodes(self._graph))

    def convert(self, network: Network, inputs: Mapping[str, Tensor]) -> Network:
        """Convert the nodes into a network that has the inputs already, up to where data decides what follows."""
        scope = Scope(self._graph, None, "")
        network.metadata = self.metadata
        conversion = Conversion(network, scope, self._stand_ins)
        conversion.tensors.update({(scope, name): tensor for name, tensor in inputs.items()})
        conversion.enter(scope)
        return conversion.finish()
