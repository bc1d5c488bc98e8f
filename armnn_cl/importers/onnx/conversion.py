"""Converts nodes until the graph ends, or until data decides what comes next: that ends a stage."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import ModelError, UnsupportedError
from armnn_cl.importers.loops import Body, Passed, end_before_loop
from armnn_cl.importers.onnx import converters  # noqa: F401 (they register themselves)
from armnn_cl.importers.onnx.definitions import has_type
from armnn_cl.importers.onnx.file import GraphRecord, NodeRecord
from armnn_cl.importers.onnx.functions import as_function, function_schema
from armnn_cl.importers.onnx.masking import MASKED, masked_results, with_maskings_grouped
from armnn_cl.importers.onnx.operator import (
    CONVERTERS,
    Expansion,
    Operator,
    Repetition,
    Results,
    converts,
    graph_of,
)
from armnn_cl.importers.onnx.sequence import TensorSequence, replaced, unpacked
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.importers.staging import Postponed, ValueNeededError, filled
from armnn_cl.ir.graph import Network, Node, budget_of, require
from armnn_cl.ir.guards import forget_latest_comparison
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.passes import rewrite_and_fuse
from armnn_cl.passes.folding import add_or_fold


@dataclass(frozen=True, eq=False)
class Scope:
    """One use of a graph. A tensor is known by the scope that defines it and its name there."""

    graph: GraphRecord
    outer: "Scope | None"
    prefix: str  # of its layers' names
    repeats: int = 1  # how often the loops around it are known to use the graph

    def key(self, name: str) -> "Key":
        """The tensor that a name means here."""
        scope = self
        while name not in scope.graph.own and scope.outer is not None:
            scope = scope.outer
        return scope, name


Key = tuple[Scope, str]
Found = TypeVar("Found", bound=Tensor | str | None)
_READS_NARROW = ("DequantizeLinear", "com.microsoft.DequantizeLinear", "com.microsoft.GatherBlockQuantized")


@dataclass(frozen=True)
class _Pending:
    """A node that is still to be converted; or, without a record, tensors that are to get further names."""

    record: NodeRecord | None
    scope: Scope
    inputs: tuple[Key | None, ...]
    outputs: tuple[Key | None, ...]

    @property
    def read(self) -> Iterator[Key]:
        yield from filter(None, self.inputs)
        for graph in self.record.graphs if self.record else ():
            yield from map(self.scope.key, graph.captured)


def misunderstanding(record: NodeRecord) -> str | None:
    """Why an operator or its attributes are unknown, if they are."""
    if converter := CONVERTERS.get(record.operator):
        known: Mapping[str, Any] = converter.__kwdefaults__ or {}
    elif schema := function_schema(record):
        known = schema.attributes
    else:
        return "the importer has no layer for it"
    defined = record.definition.attributes if record.definition else known
    unknown = (name for name in record.attributes if name not in known or name not in defined)
    return "; ".join(f"it has the unknown attribute {name}" for name in unknown) or None


def unknown_nodes(graph: GraphRecord) -> Iterator[Node]:
    """A StandIn for each node that is not understood, even in a branch that a given run does not take."""
    for record in graph.nodes:
        if reason := misunderstanding(record):
            yield Node(record.name, layers.StandIn(operation=record.operator, reason=reason), (), ())
        for inner in record.graphs:
            yield from unknown_nodes(inner)


class Conversion:
    """Converts one stage into a network."""

    def __init__(
        self,
        network: Network,
        main: Scope,
        stand_ins: frozenset[str],
        waiting: Sequence[_Pending] = (),
        guessed: frozenset[Key] = frozenset(),
    ) -> None:
        self.network, self._main, self._stand_ins = network, main, stand_ins
        self.tensors: dict[Key, Tensor | str] = {}
        self._waiting = list(waiting)  # the next node is the last
        self._guessed = set(guessed)  # tensors behind a StandIn that nobody runs, whose shapes the file may not give
        self._postponed = Postponed[_Pending]()
        self._loop: tuple[_Pending, Repetition] | None = None  # the first that was put off

    def enter(self, scope: Scope) -> None:
        """Make a graph's nodes the next."""
        budget_of(self.network).convert(0, len(scope.graph.constants))
        self.tensors.update({(scope, name): tensor for name, tensor in scope.graph.constants.items()})
        for record in reversed(with_maskings_grouped(scope.graph)):
            inputs, outputs = (
                tuple(scope.key(x) if x else None for x in side) for side in (record.inputs, record.outputs)
            )
            self._waiting.append(_Pending(record, scope, inputs, outputs))

    def finish(self) -> Network:
        """Return the stage's network. It has a continuation if it does not reach the model's outputs."""
        with np.errstate(all="ignore"):  # a model's own numbers may overflow
            return self._convert_all()

    def _convert_all(self) -> Network:
        while self._waiting:
            pending = self._waiting.pop()
            if self._postponed.blocks(pending.read):
                self._postpone(pending)
                continue
            forget_latest_comparison()
            letters = len(pending.scope.prefix) + len(pending.record.name) if pending.record else 0
            budget_of(self.network).convert(1, len(pending.inputs) + len(pending.outputs), letters)
            try:
                self._convert(pending)
            except ValueNeededError as needed:
                self._note_needs(pending, needed)
                self._postpone(pending)
        forget_latest_comparison()
        if self._loop and not self._postponed.awaits_run:
            return self._cut_before_loop(*self._loop)
        if self._postponed.steps:
            return self._cut()
        for name in self._main.graph.outputs:
            if isinstance(tensor := _unless_narrow(self._tensor((self._main, name))), str):
                raise UnsupportedError(f"an output is not supported: {tensor}")
            if isinstance(tensor, TensorSequence):
                raise UnsupportedError(f"an output is not supported: {name!r} is a sequence")
            self.network.outputs[name] = tensor
        return rewrite_and_fuse(self.network)

    def _postpone(self, pending: _Pending) -> None:
        self._postponed.add(pending, filter(None, pending.outputs))

    def _note_needs(self, pending: _Pending, needed: ValueNeededError) -> None:
        def attempt(inputs: list[Tensor | None]) -> None:
            assert pending.record
            if any(other and other.value is None for other in inputs[1:]):
                _translate(Operator(Network(), pending.record, "", inputs, pending.scope.repeats), ())

        found = [x if isinstance(x := key and self.tensors[key], Tensor) else None for key in pending.inputs]
        self._postponed.need(needed, found, attempt)

    def _tensor(self, key: Key) -> Tensor | str:
        require(key in self.tensors, f"{key[1]!r} is read before anything writes it")
        return self.tensors[key]

    def _convert(self, pending: _Pending) -> None:
        record, found = pending.record, [self._tensor(key) if key else None for key in pending.inputs]
        guessed = not self._guessed.isdisjoint(pending.inputs)
        results: Results | Sequence[Tensor | str | None] = found
        if record is not None:
            found = found if record.operator in _READS_NARROW else list(map(_unless_narrow, found))
            inputs = [None if isinstance(tensor, str) else tensor for tensor in found]
            operator = Operator(self.network, record, pending.scope.prefix + record.name, inputs, pending.scope.repeats)
            try:
                results = _translate(operator, [tensor for tensor in found if isinstance(tensor, str)])
            except NotUnderstoodError as reason:
                results, guessed = (
                    self._stand_in(operator, pending, str(reason)),
                    record.operator not in self._stand_ins or guessed,
                )
            except (ModelError, ValueNeededError) as error:
                if not guessed:
                    raise _named(error, operator) from None
                results = self._stand_in(operator, pending, "its shapes depend on an unsupported operator")
            if isinstance(results, Repetition):
                self._loop = self._loop or (pending, results)
                self._postpone(pending)
                return
            if isinstance(results, Expansion):
                self._expand(pending, operator.name, results, guessed)
                return
        given = [results] if isinstance(results, Tensor) else list(results)  # type: ignore[arg-type]
        for index, key in enumerate(pending.outputs):
            if key is not None:
                result = given[index] if index < len(given) else None
                self.tensors[key] = result or f"{key[1]!r} is an output that the importer does not give"
                if guessed:
                    self._guessed.add(key)

    def _expand(self, pending: _Pending, name: str, expansion: Expansion, guessed: bool) -> None:
        graph, inputs = expansion.graph, [tensor for tensor in expansion.inputs if tensor is not None]
        outputs = (
            pending.outputs if len(pending.outputs) == len(graph.outputs) else tuple(filter(None, pending.outputs))
        )
        fits = len(inputs) == len(graph.inputs) and len(outputs) <= len(graph.outputs)
        require(fits, f"{name!r}: its graph has the wrong number of inputs or outputs")
        # A branch's or a body's nodes keep their own names. Those of a function take the node's in front.
        prefix = pending.scope.prefix or f"{name}/"
        outer = pending.scope
        while outer.outer and outer.graph.own.isdisjoint(graph.captured):  # or each turn would look through all before
            outer = outer.outer
        scope = Scope(graph, outer, prefix if expansion.named else "", pending.scope.repeats * expansion.repeats)
        keys = [(scope, name) for name in graph.inputs]
        self.tensors.update(zip(keys, inputs, strict=True))
        self._guessed.update(keys if guessed else ())
        self._waiting.append(_Pending(None, scope, tuple(map(scope.key, graph.outputs)), outputs))
        self.enter(scope)

    def _stand_in(self, operator: Operator, pending: _Pending, reason: str) -> Results:
        """Add a StandIn. If the user runs it, a shape that the file leaves open is observed before it is read."""
        inputs = unpacked(operator.inputs)
        like = inputs[0].info if inputs else TensorInfo((), DataType.Float32)
        found = (pending.scope.graph.declared.get(name) for name in operator.record.outputs)
        declared = [info if isinstance(info, TensorInfo) else None for info in found]
        outputs = tuple(filled(info, like) if info else like for info in declared)
        layer = layers.StandIn(operation=operator.record.operator, outputs=outputs or (like,), reason=reason)
        results = add_or_fold(self.network, layer, inputs, layer.outputs, operator.name)
        for key, tensor, info in zip(pending.outputs, results, declared, strict=False):
            if key and layer.operation in self._stand_ins and (info is None or None in info.shape):
                self._postponed.observe(key, tensor, info)
        return results

    def _live(self) -> dict[Key, Tensor | str]:
        """Return the tensors that later stages read."""
        read = [key for pending in self._postponed.steps for key in pending.read]
        read += [(self._main, name) for name in self._main.graph.outputs]
        return {key: self.tensors[key] for key in read if key in self.tensors}

    def _cut_before_loop(self, loop: _Pending, repetition: Repetition) -> Network:
        """End the stage. A turn is converted as if the body were a model, and the rest takes the loop's results."""
        main, stand_ins, live = self._main, self._stand_ins, self._live()
        waiting = [pending for pending in reversed(self._postponed.steps) if pending is not loop]
        guessed, is_guessed = frozenset(self._guessed.intersection(live)), not self._guessed.isdisjoint(loop.read)
        fits = len(loop.outputs) <= len(repetition.body.outputs) - 1
        require(fits, f"{repetition.head.name!r}: its graph has the wrong number of inputs or outputs")

        def resumed(conversion: Conversion, passed: Passed, given: Mapping[Key, Tensor]) -> Network:
            conversion.tensors = {key: replaced(value, lambda old: passed.get(old, old)) for key, value in live.items()}
            conversion.tensors.update(given)
            conversion._guessed.update(given if is_guessed else ())
            return conversion.finish()

        def convert_body(network: Network, passed: Passed, body: Body) -> Network:
            inputs = [body.turn, network.constant(True), *body.carried, *body.slices]
            names = tuple(f"#in{index}" for index in range(len(inputs)))
            call = NodeRecord("#Call", repetition.head.name, names, tuple(body.results), {"body": repetition.body}, 0)
            scope = Scope(graph_of(names, body.results, call), loop.scope, "")
            conversion = Conversion(network, scope, stand_ins, (), guessed)
            conversion.enter(scope)
            return resumed(conversion, passed, {(scope, x): y for x, y in zip(names, inputs, strict=True)})

        def convert_rest(network: Network, passed: Passed, results: Sequence[Tensor]) -> Network:
            given = {key: tensor for key, tensor in zip(loop.outputs, results, strict=False) if key}
            return resumed(Conversion(network, main, stand_ins, waiting, guessed), passed, given)

        tensors = unpacked(live.values())
        return end_before_loop(self.network, repetition.head, tensors, rewrite_and_fuse, convert_body, convert_rest)

    def _cut(self) -> Network:
        """End the stage. What the rest reads becomes its outputs, and then the next stage's inputs."""
        live = self._live()
        main, stand_ins, waiting = self._main, self._stand_ins, self._postponed.steps[::-1]
        guessed = frozenset(self._guessed.intersection(live))

        def resume(network: Network, passed: Passed) -> Network:
            rest = Conversion(network, main, stand_ins, waiting, guessed)
            rest.tensors = {key: replaced(value, lambda old: passed.get(old, old)) for key, value in live.items()}
            return rest.finish()

        return self._postponed.cut(self.network, unpacked(live.values()), rewrite_and_fuse, resume)


@converts(MASKED)
def _masked(operator: Operator, *, body: GraphRecord | None = None) -> Results:
    def convert(network: Network, graph: GraphRecord, inputs: Mapping[str, Tensor]) -> Network:
        conversion = Conversion(network, scope := Scope(graph, None, operator.name.removesuffix(own)), frozenset())
        conversion.tensors.update({(scope, name): tensor for name, tensor in inputs.items()})
        conversion.enter(scope)
        return conversion.finish()

    assert body
    own = operator.record.name
    return masked_results(operator, body, convert) or Expansion(body, operator.inputs, named=False)


def _unless_narrow(tensor: Found) -> Found | str:
    """Return why integers of under 8 bits cannot be read. As bytes they would wrap and saturate wrongly."""
    packed = as_packed(tensor.value) if isinstance(tensor, Tensor) else None
    if isinstance(tensor, Tensor) and packed and packed.dtype.kind in "iu":
        return f"{tensor.name!r} has the type {'' if packed.signed else 'u'}int{packed.bits}"
    return tensor


def _translate(operator: Operator, unreadable: Sequence[str]) -> Results:
    record = operator.record
    if reasons := "; ".join(filter(None, [misunderstanding(record), *unreadable])):
        raise NotUnderstoodError(reasons)
    if record.definition:
        record.definition.check_inputs(operator.inputs)
    if converter := CONVERTERS.get(record.operator):
        for name, value in () if record.definition else record.attributes.items():
            if not has_type(value, converter.__annotations__[name]):
                raise ModelError(f"the attribute {name} is of the wrong type")
        return converter(operator, **record.attributes)
    return as_function(operator)


def _named(error: Exception, operator: Operator) -> Exception:
    if isinstance(error, ModelError) and repr(operator.name) not in str(error):
        return ModelError(f"{operator.record.operator} {operator.name!r}: {error}")
    return error
