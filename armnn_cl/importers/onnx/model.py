"""An ONNX file as a model: its inputs and outputs, and a network for any input shapes."""

from collections.abc import Mapping
from pathlib import Path

from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.graph import Network
from armnn_cl.importers.onnx.conversion import Conversion, Scope, unknown_nodes
from armnn_cl.importers.onnx.file import read_file
from armnn_cl.tensor import Shape, TensorInfo

TRIED_SIZES = (1, 2, 4, 8, 16, 32, 48, 64, 128, 224, 256, 512, 1024)  # for open sizes that nobody gave


class OnnxModel:
    """Each specialization converts the nodes anew, so that shapes are known all along and their arithmetic folds."""

    def __init__(self, contents: bytes, label: str, path: Path | None) -> None:
        self._graph, self.metadata = read_file(contents, label, path)
        declared = self._graph.declared
        ends = {name: declared.get(name, f"{name!r} has no declared type and rank") for name in self._graph.inputs}
        ends |= {name: declared[name] for name in self._graph.outputs if name in declared}
        if problems := [info for info in ends.values() if isinstance(info, str)]:
            raise UnsupportedError(f"the inputs and outputs of {label} are not supported: {'; '.join(problems)}")
        infos = {name: info for name, info in ends.items() if isinstance(info, TensorInfo)}
        self.inputs = {name: infos[name] for name in self._graph.inputs}
        self.outputs = {name: infos.get(name) for name in self._graph.outputs}
        self.unknown = list(unknown_nodes(self._graph))

    def specialize(self, shapes: Mapping[str, Shape]) -> Network:
        """The first stage for these input shapes. Other open sizes are 1, or the smallest tried that works."""
        unsettled = any(None in info.shape[1:] for name, info in self.inputs.items() if name not in shapes)
        for size in TRIED_SIZES[:-1] if unsettled else ():
            try:
                return self._convert(shapes, size)
            except ModelError:
                continue
        return self._convert(shapes, TRIED_SIZES[-1])

    def _convert(self, shapes: Mapping[str, Shape], open_size: int) -> Network:
        scope = Scope(self._graph, None, "")
        conversion = Conversion(scope)
        conversion.network.metadata = self.metadata
        for name, info in self.inputs.items():
            assumed = [(open_size if axis else 1) if size is None else size for axis, size in enumerate(info.shape)]
            tensor = conversion.network.input(name, TensorInfo(shapes.get(name, assumed), info.data_type))
            conversion.tensors[scope, name] = tensor
        conversion.enter(scope)
        return conversion.finish()
