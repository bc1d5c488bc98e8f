"""One pass over a subgraph's operators, which adds them to a network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.importers.tflite import (  # noqa: F401 (they register converters)
    arithmetic,
    control,
    custom,
    movement,
    recurrent,
    reduction,
    simple_recurrent,
    spatial,
)
from armnn_cl.importers.tflite.operator import BUILTINS, CUSTOMS, NotUnderstoodError, Operator, Results
from armnn_cl.importers.tflite.schema import GraphRecord, OperatorRecord
from armnn_cl.importers.tflite.variables import Variables
from armnn_cl.ir.graph import Network, State, budget_of, require
from armnn_cl.ir.limits import MAX_NESTING
from armnn_cl.ir.tensor import Tensor
from armnn_cl.passes.folding import add_or_fold

ON_VARIABLES = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE")


class Conversion:
    """`path` holds the subgraph's index, after those of its callers. Without `variables` it may use none."""

    def __init__(
        self,
        graphs: Sequence[GraphRecord],
        path: tuple[int, ...],
        network: Network,
        variables: Variables | None,
    ) -> None:
        self.graph = graphs[path[-1]]
        self.tensors: dict[int, Tensor] = {}
        self._graphs, self._path, self._network, self._variables = graphs, path, network, variables
        self._handles: dict[int, str] = {}
        self._states: dict[int, State] = {}  # of the tensors that are themselves variables, as an LSTM's are
        self._guessed: set[int] = set()  # tensors behind a StandIn, whose shapes the file may not give

    def tensor(self, index: int) -> Tensor:
        """What a tensor of the subgraph holds at this point."""
        record = self.graph.tensors[index]
        if index in self.tensors:
            return self.tensors[index]
        if record.problem:
            raise UnsupportedError(f"the tensor {record.problem}, which is not supported")
        if record.variable:
            if len(self._path) > 1:
                raise NotUnderstoodError(f"{record.name!r} is a variable inside a branch or a loop")
            if index not in self._states:
                info = replace(record.info, shape=record.default_shape)
                zero = (
                    info.quantization.zero_point if info.quantization and info.dtype == np.int8 else 0
                )  # as in LiteRT
                self._states[index] = self._network.state(record.name, info, zero)
            return self._states[index].next
        require(record.value is not None, f"{record.name!r} is read before anything writes it")
        return self.tensors.setdefault(index, Tensor(record.name, record.info, record.value))

    def convert_all(self) -> None:
        """Add the operators."""
        operands = sum(len(record.inputs) + len(record.outputs) for record in self.graph.operators)
        budget_of(self._network).convert(len(self.graph.operators) + 1, operands + len(self.graph.inputs))
        for record in self.graph.operators:
            if record.name in ON_VARIABLES and not record.custom:
                self._use_variable(record)
            else:
                self._convert(record)

    def call(self, index: int, inputs: Sequence[Tensor], network: Network) -> Results:
        """Add another subgraph's operators to a network: this one, or the inner one of a branch or a loop."""
        require(0 <= index < len(self._graphs) and index not in self._path, f"it cannot call subgraph {index}")
        require(len(self._path) < MAX_NESTING, f"subgraphs are nested more than {MAX_NESTING} deep")
        variables = self._variables if network is self._network else None
        callee = Conversion(self._graphs, (*self._path, index), network, variables)
        require(len(inputs) == len(callee.graph.inputs), f"subgraph {index} does not take {len(inputs)} inputs")
        callee.tensors.update(zip(callee.graph.inputs, inputs, strict=True))
        callee.convert_all()
        return [callee.tensor(output) for output in callee.graph.outputs]

    def _convert(self, record: OperatorRecord) -> None:
        tensors = self.graph.tensors
        declared = [tensors[index] for index in record.outputs]
        if not declared:
            raise UnsupportedError(f"{record.name} is not supported: it has no outputs")
        unwritten = (index for index in record.inputs if index not in self.tensors)
        absent = {index for index in unwritten if index < 0 or tensors[index].problem}
        inputs = [None if index in absent else self.tensor(index) for index in record.inputs]
        name = declared[0].name or record.name
        budget_of(self._network).convert(0, letters=len(name))
        operator = Operator(self._network, record, name, inputs, declared, tensors, self._states, self)
        guessed = not self._guessed.isdisjoint(record.inputs)
        try:
            results = self._translate(operator)
            require(len(results) == len(declared), f"it has {len(declared)} outputs; must have {len(results)}")
        except NotUnderstoodError as reason:
            results, guessed = self._stand_in(operator, str(reason)), True
        except ModelError as error:
            if not guessed:
                raise ModelError(
                    str(error) if repr(name) in str(error) else f"{record.name} {name!r}: {error}"
                ) from None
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
        return add_or_fold(self._network, layer, operator.present, outputs, operator.name)

    def _use_variable(self, record: OperatorRecord) -> None:
        variables, inputs, outputs = self._variables, record.inputs, record.outputs
        if variables is None:
            raise NotUnderstoodError("it uses a variable inside a branch or a loop that data decides")
        counts = dict(zip(ON_VARIABLES, [(0, 1), (1, 1), (2, 0), (0, 0)], strict=True))[record.name]
        require((len(inputs), len(outputs)) == counts and -1 not in inputs, f"{record.name} has the wrong operands")
        if record.name == "CALL_ONCE":
            variables.initializing = True
            try:
                self.call(record.options.get("init_subgraph_index", 0), [], self._network)
            except NotUnderstoodError as reason:
                raise UnsupportedError(f"CALL_ONCE is not supported: {reason}") from None
            variables.initializing = False
        elif record.name == "VAR_HANDLE":
            parts = (record.options.get(key, b"").decode(errors="replace") for key in ("container", "shared_name"))
            self._handles[outputs[0]] = "/".join(filter(None, parts))
        elif inputs[0] not in self._handles:
            raise UnsupportedError(f"{record.name} is not supported on a variable that no VAR_HANDLE names")
        elif record.name == "ASSIGN_VARIABLE":
            variables.assign(self._handles[inputs[0]], self.tensor(inputs[1]))
        else:
            self.tensors[outputs[0]] = variables.read(self._handles[inputs[0]], self.graph.tensors[outputs[0]].info)
