"""What is known of a file's subgraphs before any is converted: which calls which, and where variables are used."""

from collections.abc import Iterator, Sequence

from armnn_cl import layers
from armnn_cl.errors import UnsupportedError
from armnn_cl.importers.tflite.operator import NotUnderstoodError, converter_of
from armnn_cl.importers.tflite.schema import GraphRecord, OperatorRecord, TensorRecord
from armnn_cl.importers.tflite.variables import variable_name
from armnn_cl.ir.graph import Node, require, unique
from armnn_cl.ir.limits import MAX_NESTING
from armnn_cl.ir.tensor import Tensor

ON_VARIABLES = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE")
_CALLS = {
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
}


def callees(record: OperatorRecord) -> list[int]:
    """Return the indices of the subgraphs that an operator may call in any run."""
    return [] if record.custom else [record.options.get(option, 0) for option in _CALLS.get(record.name, ())]


def name_of(graph: GraphRecord, record: OperatorRecord) -> str:
    """Return an operator's name, which is that of its first output."""
    return (graph.tensors[record.outputs[0]].name if record.outputs else "") or record.name


class Subgraphs:
    """The subgraphs of a file, of which `main` is run."""

    def __init__(self, graphs: Sequence[GraphRecord], main: int) -> None:
        self.graphs, self._main = graphs, main
        self._constants: dict[int, Tensor] = {}  # these two by the identity of a tensor's record
        self._state_names: dict[int, str] = {}
        records = [(index, record) for index, graph in enumerate(graphs) for record in graph.operators]
        taken = {variable_name(record) for _, record in records if record.name == "VAR_HANDLE"}
        numbers: dict[str, int] = {}
        for tensor in graphs[main].tensors:
            if tensor.variable:
                self._state_names[id(tensor)] = name = unique(tensor.name, taken, numbers)
                taken.add(name)

        callers: dict[int, list[int]] = {}
        for index, record in records:
            for callee in callees(record):
                callers.setdefault(callee, []).append(index)
        level = {main}  # the subgraphs that are so many calls away; a stage would find too many only in a run
        for _ in range(MAX_NESTING):
            level = {callee for callee, own in callers.items() if not level.isdisjoint(own)} - {main}
        require(not level, f"a subgraph calls itself, or subgraphs are nested more than {MAX_NESTING} deep")
        self._with_variables: set[int] = set()
        found = [index for index, record in records if self.uses_variables(graphs[index], record)]
        while found:
            self._with_variables.add(index := found.pop())
            found += callers.pop(index, [])

    def constant(self, record: TensorRecord) -> Tensor:
        """Return a constant, which is one tensor however often its subgraph is called."""
        if id(record) not in self._constants:
            self._constants[id(record)] = Tensor(record.name, record.info, record.value)
        return self._constants[id(record)]

    def state_name(self, record: TensorRecord) -> str:
        """Return the name under which every stage finds a tensor that is itself a variable."""
        if id(record) not in self._state_names:
            raise UnsupportedError(f"{record.name!r} is a variable inside a branch or a loop, which is not supported")
        return self._state_names[id(record)]

    def uses_variables(self, graph: GraphRecord, record: OperatorRecord) -> bool:
        """Return whether an operator, or any that it calls, reads or writes a variable."""
        if record.name in ON_VARIABLES[1:] or not self._with_variables.isdisjoint(callees(record)):
            return True
        return any(index >= 0 and graph.tensors[index].variable for index in record.inputs)

    def unknown_nodes(self) -> Iterator[Node]:
        """Yield a StandIn for each operator that is not understood, in the subgraphs that only some runs reach."""
        seen, found = {self._main}, [self._main]
        while found:
            graph = self.graphs[index := found.pop()]
            for record in graph.operators:
                called = callees(record)
                condition = graph.tensors[record.inputs[0]].value if called and record.inputs else None
                if record.name == "IF" and condition is not None and condition.size == 1:
                    called = [called[not condition.item()]]
                found += (new := [x for x in dict.fromkeys(called) if x not in seen and 0 <= x < len(self.graphs)])
                seen.update(new)
                if index != self._main and record.name not in ON_VARIABLES:
                    try:
                        converter_of(record, [])
                    except NotUnderstoodError as reason:
                        layer = layers.StandIn(operation=record.name, reason=str(reason))
                        yield Node(name_of(graph, record), layer, (), ())
