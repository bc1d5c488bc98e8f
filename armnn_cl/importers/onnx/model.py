"""An ONNX file as a model: its inputs and outputs, and a network for any input shapes."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.importers.onnx.arrays import Arrays
from armnn_cl.importers.onnx.conversion import Conversion, Scope, unknown_nodes
from armnn_cl.importers.onnx.file import read_file
from armnn_cl.ir.graph import Network, guessed_stages
from armnn_cl.ir.limits import MAX_TRIED_OPERATORS, Budget
from armnn_cl.ir.tensor import Shape, TensorInfo

TRIED_SIZES = (1, 2, 4, 8, 16, 32, 48, 64, 128, 224, 256, 512, 1024)  # for open sizes that nobody gave


class OnnxModel:
    """Each specialization converts the nodes anew, so that shapes are known all along and their arithmetic folds."""

    def __init__(self, message: onnx.ModelProto, label: str, path: Path | None) -> None:
        arrays = Arrays(path)
        self._graph, self.metadata = read_file(message, label, arrays)
        self._stored_bytes = arrays.stored_bytes
        self._failure: str | None = None  # why no assumed sizes work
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
        if self._failure and not shapes:
            raise ModelError(self._failure)
        try:
            return self._smallest(shapes)
        except ModelError as error:
            self._failure = self._failure if shapes else str(error)
            raise

    def _smallest(self, shapes: Mapping[str, Shape]) -> Network:
        tried = list(dict.fromkeys(self._assumed(shapes, size, inner) for size in TRIED_SIZES for inner in (size, 1)))
        if len(tried) == 1:
            return self._convert(tried[0], Budget())
        started = None  # the smallest that the first stage takes, in case none suits the guesses behind it
        problem, spent = "", 0
        for assumed in tried:
            budget = Budget(tries_sizes=True)
            try:
                network = self._convert(assumed, budget)
                started = started or network
                first, *_ = guessed_stages(network)
                return first
            except ModelError as error:
                problem, spent = str(error), spent + budget.effort
            if spent > MAX_TRIED_OPERATORS:
                problem += f" (with the shapes {list(assumed)}; no larger ones were tried, so give the inputs' shapes)"
                break
        if started is None:
            raise ModelError(problem)
        return started

    def _assumed(self, shapes: Mapping[str, Shape], size: int, inner: int) -> tuple[Shape, ...]:
        """Axis 0 is a batch. Axis 1 of more may be a length, or the batch of a recurrent state: it gets `inner`."""

        def filled(shape: tuple[int | None, ...]) -> Shape:
            guesses = [1, inner if len(shape) > 2 else size, *[size] * len(shape)]
            return tuple(guess if known is None else known for known, guess in zip(shape, guesses, strict=False))

        return tuple(shapes.get(name, filled(info.shape)) for name, info in self.inputs.items())

    def _convert(self, shapes: tuple[Shape, ...], budget: Budget) -> Network:
        scope = Scope(self._graph, None, "")
        budget.allow_for(self._stored_bytes)
        conversion = Conversion(scope, budget)
        conversion.network.metadata = self.metadata
        for (name, info), shape in zip(self.inputs.items(), shapes, strict=True):
            conversion.tensors[scope, name] = conversion.network.input(name, TensorInfo(shape, info.data_type))
        conversion.enter(scope)
        return conversion.finish()
