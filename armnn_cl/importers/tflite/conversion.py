"""Converts operators until the graph ends, or until data decides what comes next: that ends a stage."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.importers.loops import Body, LoopHead, Passed, end_before_loop
from armnn_cl.importers.staging import Postponed, ValueNeededError, filled
from armnn_cl.importers.tflite import (  # noqa: F401 (they register converters)
    arithmetic,
    control,
    custom,
    movement,
    random,
    recurrent,
    reduction,
    selection,
    simple_recurrent,
    spatial,
)
from armnn_cl.importers.tflite.operator import (
    Expansion,
    NotUnderstoodError,
    Operator,
    Outcome,
    Repetition,
    Results,
    converter_of,
)
from armnn_cl.importers.tflite.schema import GraphRecord, OperatorRecord, TensorRecord
from armnn_cl.importers.tflite.subgraphs import ON_VARIABLES, Subgraphs, callees, name_of
from armnn_cl.importers.tflite.variables import Handle, Variables, variable_name
from armnn_cl.ir.graph import Network, budget_of, require
from armnn_cl.ir.guards import forget_latest_comparison
from armnn_cl.ir.limits import MAX_NESTING
from armnn_cl.ir.sizes import is_open
from armnn_cl.ir.tensor import Tensor
from armnn_cl.passes import rewrite
from armnn_cl.passes.folding import add_or_fold

_VARIABLES = "variables"  # the key that all users of variables read and write, which keeps them in their order


@dataclass(frozen=True, eq=False)
class Slot:
    """A tensor in one use of a subgraph. `index` is its number there, if it has one."""

    record: TensorRecord | None = None
    index: int = -1


@dataclass(frozen=True)
class _Pending:
    """An operator that is still to be converted. `path` holds its subgraph's index, after those of the callers."""

    record: OperatorRecord
    path: tuple[int, ...]
    inputs: tuple[Slot | None, ...]
    outputs: tuple[Slot, ...]
    then: Callable[[Operator], Outcome] | None = None  # what is left to do, if the operator has begun


class Conversion:
    """Converts one stage into a network."""

    def __init__(self, subgraphs: Subgraphs, stand_ins: frozenset[str], network: Network, variables: Variables) -> None:
        self._subgraphs, self._stand_ins, self._network, self._variables = subgraphs, stand_ins, network, variables
        self._tensors: dict[Slot, Tensor] = {}
        self._waiting: list[_Pending] = []  # the next operator is the last
        self._guessed: set[Slot] = set()  # tensors behind a StandIn that nobody runs, whose shapes the file may lack
        self._postponed = Postponed[_Pending]()
        self._loop: tuple[_Pending, Operator, Repetition] | None = None  # the first that was put off

    def convert(self, index: int, inputs: Mapping[int, Tensor], outputs: Mapping[str, int]) -> Network:
        """Return the first stage of a subgraph, whose inputs and outputs are given by their tensors' numbers."""
        slots = self._enter((index,), inputs, list(outputs.values()), guessed=False)
        return self._finish(dict(zip(outputs, slots, strict=True)))

    def _enter(
        self, path: tuple[int, ...], inputs: Mapping[int, Tensor], outputs: Sequence[int], guessed: bool
    ) -> list[Slot]:
        """Make a subgraph's operators the next, and return the slots of its outputs."""
        graph = self._subgraphs.graphs[path[-1]]
        operands = sum(len(record.inputs) + len(record.outputs) for record in graph.operators)
        budget_of(self._network).convert(len(graph.operators) + 1, operands + len(graph.inputs))
        latest = {index: Slot(graph.tensors[index], index) for index in inputs}
        self._tensors.update({latest[index]: tensor for index, tensor in inputs.items()})
        self._guessed.update(latest.values() if guessed else ())

        def slot(index: int) -> Slot:
            return latest.get(index) or latest.setdefault(index, Slot(graph.tensors[index], index))

        steps = []
        for record in graph.operators:
            read = tuple(slot(index) if index >= 0 else None for index in record.inputs)
            written = tuple(Slot(graph.tensors[index], index) for index in record.outputs)
            latest.update(zip(record.outputs, written, strict=True))
            steps.append(_Pending(record, path, read, written))
        self._waiting += reversed(steps)
        return list(map(slot, outputs))

    def _finish(self, outputs: Mapping[str, Slot]) -> Network:
        """Return the stage's network. It has a continuation if it does not reach the outputs."""
        self._convert_waiting()
        if self._loop and not self._postponed.awaits_run:
            return self._cut_before_loop(*self._loop, outputs)
        if self._postponed.steps:
            return self._cut(outputs)
        for name, slot in outputs.items():
            self._network.output(name, self._tensor(slot))
        return rewrite(self._network)

    def _convert_waiting(self) -> None:
        with np.errstate(all="ignore"):  # a model's own numbers may overflow
            while self._waiting:
                pending = self._waiting.pop()
                graph = self._subgraphs.graphs[pending.path[-1]]
                order: list[Hashable] = [_VARIABLES] * self._subgraphs.uses_variables(graph, pending.record)
                forget_latest_comparison()
                if self._postponed.blocks([*pending.inputs, *order]) or not self._convert(pending, graph):
                    self._postponed.add(pending, [*pending.outputs, *order])
        forget_latest_comparison()

    def _live(self, steps: Sequence[_Pending], outputs: Mapping[str, Slot]) -> dict[Slot, Tensor]:
        """Return the tensors of this stage that the steps read, or that are outputs."""
        read = [*(slot for pending in steps for slot in pending.inputs if slot), *outputs.values()]
        return {slot: self._tensors[slot] for slot in read if slot in self._tensors}

    def _later(
        self, network: Network, steps: Sequence[_Pending], live: Mapping[Slot, Tensor], passed: Passed
    ) -> "Conversion":
        """Return the conversion of a stage behind this one, which stays as it is."""
        later = Conversion(self._subgraphs, self._stand_ins, network, Variables(network, self._variables.known))
        later._tensors = {slot: passed.get(tensor, tensor) for slot, tensor in live.items()}
        later._waiting, later._guessed = list(reversed(steps)), self._guessed.intersection(live)
        return later

    def _cut(self, outputs: Mapping[str, Slot]) -> Network:
        steps = self._postponed.steps
        live = self._live(steps, outputs)

        def resume(network: Network, passed: Passed) -> Network:
            return self._later(network, steps, live, passed)._finish(outputs)

        return self._postponed.cut(self._network, live.values(), rewrite, resume)

    def _cut_before_loop(
        self, loop: _Pending, operator: Operator, repetition: Repetition, outputs: Mapping[str, Slot]
    ) -> Network:
        """End the stage. A turn is converted as if the body were a model, and the rest takes the loop's results."""
        steps = [pending for pending in self._postponed.steps if pending is not loop]
        (condition, *values), slots = operator.present, loop.outputs
        carried = [slots[place] for place in repetition.carried]
        live = self._live(steps, outputs) | {x: y for x, y in zip(slots, values, strict=True) if x not in carried}
        guessed = () if self._guessed.isdisjoint(loop.inputs) else slots

        def resumed(network: Network, steps: Sequence[_Pending], passed: Passed, given: Results) -> "Conversion":
            later = self._later(network, steps, live, passed)
            later._tensors.update(zip(carried, given, strict=True))
            later._guessed.update(guessed)
            return later

        def convert_body(network: Network, passed: Passed, body: Body) -> Network:
            again, *results = (Slot() for _ in operator.present)
            turn = replace(loop, inputs=slots, outputs=(again, *results), then=repetition.turn)
            ends = dict(zip(body.results, [again, *(results[place] for place in repetition.carried)], strict=True))
            return resumed(network, [turn], passed, body.carried)._finish(ends)

        def convert_rest(network: Network, passed: Passed, results: Results) -> Network:
            return resumed(network, steps, passed, results)._finish(outputs)

        head = LoopHead(operator.name, [values[place] for place in repetition.carried], condition)
        return end_before_loop(self._network, head, live.values(), rewrite, convert_body, convert_rest)

    def _tensor(self, slot: Slot) -> Tensor:
        """Return what a slot holds at this point."""
        if slot in self._tensors:
            return self._tensors[slot]
        record = slot.record
        assert record
        if record.problem:
            raise UnsupportedError(f"the tensor {record.problem}, which is not supported")
        if record.variable:
            return self._variables.of_tensor(self._subgraphs.state_name(record), record).next
        require(record.value is not None, f"{record.name!r} is read before anything writes it")
        return self._subgraphs.constant(record)

    def _convert(self, pending: _Pending, graph: GraphRecord) -> bool:
        """Convert an operator, or return False if it must wait for a later stage."""
        record = pending.record
        if record.name in ON_VARIABLES and not record.custom:
            self._use_variable(pending)
            return True
        if not record.outputs and not callees(record):
            raise UnsupportedError(f"{record.name} is not supported: it has no outputs")
        operator = self._operator(pending, graph)
        guessed = not self._guessed.isdisjoint(pending.inputs)
        try:
            outcome = _translate(operator, pending)
            if isinstance(outcome, Expansion):
                self._expand(pending, outcome, guessed)
                return True
            if isinstance(outcome, Repetition):
                self._loop = self._loop or (pending, operator, outcome)
                return False
            count = len(pending.outputs)
            require(len(outcome) == count, f"it has {count} outputs; must have {len(outcome)}")
        except NotUnderstoodError as reason:
            outcome = self._stand_in(operator, pending, str(reason))
            guessed |= record.name not in self._stand_ins
        except (ModelError, ValueNeededError) as error:
            if guessed:
                outcome = self._stand_in(
                    operator, pending, "the shapes of its inputs depend on an unsupported operator"
                )
            elif isinstance(error, ValueNeededError):
                self._note_needs(pending, operator, error)
                return False
            else:
                named = repr(operator.name) in str(error)
                raise ModelError(str(error) if named else f"{record.name} {operator.name!r}: {error}") from None
        self._tensors.update(zip(pending.outputs, outcome, strict=True))
        self._guessed.update(pending.outputs if guessed else ())
        return True

    def _operator(self, pending: _Pending, graph: GraphRecord) -> Operator:
        inputs: list[Tensor | None] = []
        states = {}
        for slot in pending.inputs:
            unwritten = slot.record if slot and slot not in self._tensors else None
            inputs.append(None if slot is None or (unwritten and unwritten.problem) else self._tensor(slot))
            if slot and unwritten and unwritten.variable and not unwritten.problem:
                states[slot.index] = self._variables.of_tensor(self._subgraphs.state_name(unwritten), unwritten)
        name, declared = name_of(graph, pending.record), [graph.tensors[index] for index in pending.record.outputs]
        budget_of(self._network).convert(0, letters=len(name))
        return Operator(
            self._network, pending.record, name, inputs, declared, graph.tensors, states, self._subgraphs.graphs
        )

    def _note_needs(self, pending: _Pending, operator: Operator, needed: ValueNeededError) -> None:
        if any(needed.tensor is state.next for state in operator.variables.values()):  # each stage reads it anew
            raise UnsupportedError(f"{operator.name!r} is not supported: a variable tensor gives its size")
        self._postponed.need(
            needed,
            operator.inputs,
            lambda inputs: _translate(replace(operator, network=Network(), inputs=inputs, variables={}), pending),
        )

    def _expand(self, pending: _Pending, expansion: Expansion, guessed: bool) -> None:
        kept = [Slot() for _ in expansion.kept]
        self._tensors.update(zip(kept, expansion.kept, strict=True))
        self._guessed.update(kept if guessed else ())
        place = len(self._waiting)
        results = (
            [] if expansion.subgraph is None else self._call(pending, expansion.subgraph, expansion.inputs, guessed)
        )
        self._waiting.insert(place, replace(pending, inputs=(*results, *kept), then=expansion.then))

    def _call(self, caller: _Pending, index: int, inputs: Sequence[Tensor], guessed: bool) -> list[Slot]:
        graphs = self._subgraphs.graphs
        require(0 <= index < len(graphs) and index not in caller.path, f"it cannot call subgraph {index}")
        require(len(caller.path) < MAX_NESTING, f"subgraphs are nested more than {MAX_NESTING} deep")
        graph = graphs[index]
        require(len(inputs) == len(graph.inputs), f"subgraph {index} does not take {len(inputs)} inputs")
        return self._enter((*caller.path, index), dict(zip(graph.inputs, inputs, strict=True)), graph.outputs, guessed)

    def _stand_in(self, operator: Operator, pending: _Pending, reason: str) -> Results:
        """Add a StandIn. If the user runs it, a shape that the file may not know is observed before it is read."""
        inputs, is_run = operator.present, operator.record.name in self._stand_ins
        if not operator.declared:
            raise UnsupportedError(f"{operator.record.name} is not supported: {reason}")
        outputs = tuple(
            filled(x.info, inputs[0].info) if inputs else replace(x.info, shape=x.default_shape)
            for x in operator.declared
        )
        layer = layers.StandIn(operation=operator.record.name, outputs=outputs, reason=reason)
        results = add_or_fold(self._network, layer, inputs, outputs, operator.name)
        varies = any(is_open(*tensor.shape) for tensor in inputs)
        for slot, tensor, declared in zip(pending.outputs, results, operator.declared, strict=True):
            if is_run and (varies or None in declared.info.shape or not declared.info.shape):  # no rank reads as ()
                self._postponed.observe(slot, tensor, declared.info)
        return results

    def _use_variable(self, pending: _Pending) -> None:
        record, inputs, outputs = pending.record, list(filter(None, pending.inputs)), pending.outputs
        counts = dict(zip(ON_VARIABLES, [(0, 1), (1, 1), (2, 0), (0, 0)], strict=True))[record.name]
        fits = (len(inputs), len(outputs)) == counts and -1 not in record.inputs
        require(fits, f"{record.name} has the wrong operands")
        if record.name == "CALL_ONCE":
            self._initialize(pending)
        elif record.name == "VAR_HANDLE":
            self._tensors[outputs[0]] = Handle(variable_name(record))
        elif not isinstance(handle := self._tensors.get(inputs[0]), Handle):
            raise UnsupportedError(f"{record.name} is not supported on a variable that no VAR_HANDLE names")
        elif record.name == "ASSIGN_VARIABLE":
            self._variables.assign(handle.name, self._tensor(inputs[1]))
        else:
            assert outputs[0].record
            self._tensors[outputs[0]] = self._variables.read(handle.name, outputs[0].record.info)

    def _initialize(self, pending: _Pending) -> None:
        """Convert the subgraph that gives the variables their first values."""
        start = Conversion(self._subgraphs, self._stand_ins, self._network, self._variables)
        start._call(pending, pending.record.options.get("init_subgraph_index", 0), [], guessed=False)
        self._variables.initializing = True
        start._convert_waiting()
        self._variables.initializing = False
        if start._postponed.steps:
            raise UnsupportedError("CALL_ONCE is not supported: data decides a shape or a branch in its subgraph")


def _translate(operator: Operator, pending: _Pending) -> Outcome:
    if pending.then:
        return pending.then(operator)
    record, slots = operator.record, zip(pending.inputs, operator.inputs, strict=True)
    # A subgraph may be handed a variable, and give it back. Its own operators answer for the types of its results.
    touched: Iterable[Slot | None] = (
        [slot for slot, tensor in slots if not isinstance(tensor, Handle)]
        if callees(record)
        else (*pending.inputs, *pending.outputs)
    )
    problems = [slot.record.problem for slot in touched if slot and slot.record and slot.record.problem]
    return converter_of(record, problems)(operator, **record.options)
