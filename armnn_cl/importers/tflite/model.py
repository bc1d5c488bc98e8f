"""A TFLite file as a model: its inputs and outputs, and a network for any input shapes."""

from collections.abc import Collection, Mapping

from armnn_cl.errors import InputError, UnsupportedError
from armnn_cl.importers.tflite.conversion import Conversion
from armnn_cl.importers.tflite.schema import read_file
from armnn_cl.importers.tflite.subgraphs import Subgraphs
from armnn_cl.importers.tflite.variables import Variables
from armnn_cl.ir.graph import Network, unique
from armnn_cl.ir.tensor import Tensor


class TFLiteModel:
    """The first subgraph under its tensors' names, or a signature under its own."""

    any_rank = ()

    def __init__(self, contents: bytes, label: str, signature: str | None, stand_ins: Collection[str] = ()) -> None:
        file = read_file(contents, label)
        self._graphs, self.metadata, self.stored_bytes = file.graphs, file.metadata, len(contents)
        if signature is None:
            self._index, main = 0, file.graphs[0]
            self._inputs, self._outputs = self._named(main.inputs), self._named(main.outputs)
        elif signature in file.signatures:
            self._index, self._inputs, self._outputs = file.signatures[signature]
        else:
            raise InputError(f"{label} has no signature {signature!r}; it has {list(file.signatures) or 'none'}")
        self._subgraphs, self._stand_ins = Subgraphs(file.graphs, self._index), frozenset(stand_ins)
        self.unknown = list(self._subgraphs.unknown_nodes())
        tensors = file.graphs[self._index].tensors
        self.inputs = {name: tensors[index].info for name, index in self._inputs.items()}
        self.default_shapes = {name: tensors[index].default_shape for name, index in self._inputs.items()}
        self.outputs = {name: tensors[index].info for name, index in self._outputs.items()}
        if problems := [problem for index in self._inputs.values() if (problem := tensors[index].problem)]:
            raise UnsupportedError(f"the inputs of {label} are not supported: {'; '.join(problems)}")

    def convert(self, network: Network, inputs: Mapping[str, Tensor]) -> Network:
        """Convert the operators into a network that has the inputs already, and return the first stage."""
        network.metadata = self.metadata
        conversion = Conversion(self._subgraphs, self._stand_ins, network, Variables(network))
        given = {index: inputs[name] for name, index in self._inputs.items()}
        return conversion.convert(self._index, given, self._outputs)

    def _named(self, indices: list[int]) -> dict[str, int]:
        named: dict[str, int] = {}
        numbers: dict[str, int] = {}
        for index in indices:
            named[unique(self._graphs[0].tensors[index].name, named, numbers)] = index
        return named
