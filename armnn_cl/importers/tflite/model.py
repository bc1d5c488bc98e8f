"""Builds a network from a TFLite file, for given input shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.graph import Network, State, require, unique
from armnn_cl.importers.tflite import arithmetic, custom, movement, recurrent, reduction, spatial  # noqa: F401 (they register converters)
from armnn_cl.importers.tflite.operator import BUILTINS, CUSTOMS, NotUnderstoodError, Operator, Results
from armnn_cl.importers.tflite.schema import GraphRecord, OperatorRecord, read_file
from armnn_cl.passes import rewrite
from armnn_cl.passes.folding import add_or_fold
from armnn_cl.tensor import Shape, Tensor


class TFLiteModel:
    """A parsed file. Each specialization converts its operators anew, so that shapes are known all along."""

    def __init__(self, contents: bytes, label: str) -> None:
        graphs, self.metadata = read_file(contents, label)
        self._graph = graph = graphs[0]
        self._input_indices, self._output_indices = self._named(graph.inputs), self._named(graph.outputs)
        self.inputs = {name: graph.tensors[index].info for name, index in self._input_indices.items()}
        self.outputs = {name: graph.tensors[index].info for name, index in self._output_indices.items()}
        if problems := [problem for index in graph.inputs if (problem := graph.tensors[index].problem)]:
            raise UnsupportedError(f"the inputs of {label} are not supported: {'; '.join(problems)}")

    def specialize(self, shapes: Mapping[str, Shape]) -> Network:
        """The network for these input shapes."""
        conversion = _Conversion(self._graph)
        network = conversion.network
        network.metadata = self.metadata
        for name, index in self._input_indices.items():
            record = self._graph.tensors[index]
            info = replace(record.info, shape=shapes.get(name, record.default_shape))
            conversion.tensors[index] = network.input(name, info)
        for operator in self._graph.operators:
            conversion.convert(operator)
        for name, index in self._output_indices.items():
            if self._graph.tensors[index].problem and index not in conversion.tensors:
                raise UnsupportedError(f"an output is not supported: {self._graph.tensors[index].problem}")
            network.output(name, conversion.tensor(index))
        return rewrite(network)

    def _named(self, indices: Sequence[int]) -> dict[str, int]:
        named: dict[str, int] = {}
        for index in indices:
            named[unique(self._graph.tensors[index].name, named)] = index
        return named


class _Conversion:
    """One pass over a subgraph's operators."""

    def __init__(self, graph: GraphRecord) -> None:
        self.graph = graph
        self.network = Network()
        self.tensors: dict[int, Tensor] = {}
        self._variables: dict[int, State] = {}
        self._guessed: set[int] = set()  # tensors behind a StandIn, whose shapes the file may not give

    def tensor(self, index: int) -> Tensor:
        record = self.graph.tensors[index]
        if index not in self._variables and record.variable:
            info = replace(record.info, shape=record.default_shape)
            zero = (
                info.quantization.zero_point if info.quantization and info.dtype == np.int8 else 0
            )  # as LiteRT resets
            self._variables[index] = self.network.state(record.name, info, zero)
        if index in self._variables:
            return self._variables[index].next
        if index not in self.tensors:
            require(record.value is not None, f"{record.name!r} is read before anything writes it")
            self.tensors[index] = Tensor(record.name, record.info, record.value)
        return self.tensors[index]

    def convert(self, record: OperatorRecord) -> None:
        declared = [self.graph.tensors[index] for index in record.outputs]
        if not declared:
            raise UnsupportedError(f"{record.name} is not supported: it has no outputs")
        unreadable = {index for index in record.inputs if index >= 0 and self.graph.tensors[index].problem}
        absent = {-1} | unreadable.difference(self.tensors)
        inputs = [None if index in absent else self.tensor(index) for index in record.inputs]
        operator = Operator(
            self.network, record, declared[0].name or record.name, inputs, declared, self.graph.tensors, self._variables
        )
        guessed = not self._guessed.isdisjoint(record.inputs)
        try:
            results = self._translate(operator)
        except NotUnderstoodError as reason:
            results, guessed = self._stand_in(operator, str(reason)), True
        except ModelError as error:
            if not guessed:
                named = repr(operator.name) in str(error)
                raise ModelError(str(error) if named else f"{record.name} {operator.name!r}: {error}") from None
            results = self._stand_in(operator, "the shapes of its inputs depend on an unsupported operator")
        self.tensors.update(zip(record.outputs, results, strict=True))
        if guessed:
            self._guessed.update(record.outputs)

    def _translate(self, operator: Operator) -> Results:
        record = operator.record
        converter = (CUSTOMS if record.custom else BUILTINS).get(record.name)
        if converter is None:
            raise NotUnderstoodError("it is a custom operator" if record.custom else "the importer has no layer for it")
        touched = [self.graph.tensors[index] for index in (*record.inputs, *record.outputs) if index >= 0]
        reasons = [tensor.problem for tensor in touched if tensor.problem]
        understood = converter.__kwdefaults__ or {}
        reasons += [f"it has {name} = {value}" for name, value in record.options.items() if name not in understood]
        if reasons:
            raise NotUnderstoodError("; ".join(reasons))
        return converter(operator, **record.options)

    def _stand_in(self, operator: Operator, reason: str) -> Results:
        outputs = tuple(replace(tensor.info, shape=tensor.default_shape) for tensor in operator.declared)
        layer = layers.StandIn(operation=operator.record.name, outputs=outputs, reason=reason)
        return add_or_fold(self.network, layer, operator.present, outputs, operator.name)
