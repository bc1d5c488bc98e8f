"""Writes a lowered stage down as the records of a plan, in which no object of the compiler is left."""

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from armnn_cl.compiler.buffers import BufferPlan, plan_buffers
from armnn_cl.compiler.caches import Cache
from armnn_cl.compiler.costs import step_bytes
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Launch, Parameter
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.compiler.scratch import scratch
from armnn_cl.compiler.selection import Choice
from armnn_cl.compiler.tracing import TracedStage
from armnn_cl.ir.graph import Node
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.sizes import is_open
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.passes.size_folding import has_open_fields
from armnn_cl.placement.policy import GPU
from armnn_cl.placement.scheduler import Placement, Segment
from armnn_cl.plan import format
from armnn_cl.plan.layers import encode_fields, layer_name
from armnn_cl.plan.observations import has_symbols
from armnn_cl.plan.sizes import SizeProgramBuilder
from armnn_cl.plan.store import bytes_of, digest_of

_COLLECTED_BYTES = 1 << 25


class Emitter:
    """Builds one plan. `contents` gathers the bytes of its constants, but for those that are stored already."""

    def __init__(self, stage: TracedStage, lowering: Lowering | None, is_stored: Callable[[str], bool]) -> None:
        self._stage, self._lowering, self._is_stored = stage, lowering, is_stored
        resident = {tensor for node in stage.size_nodes for tensor in node.outputs}
        caches = [cache for own in lowering.caches.values() for cache in own] if lowering else []
        lent = {tensor for cache in caches for tensor in self._tensors_of(cache)}
        self._resident_inputs = [x for x in stage.network.inputs.values() if stage.loops and x not in lent]
        resident.update(self._resident_inputs, lent)
        self._buffers = plan_buffers(lowering, resident) if lowering else BufferPlan([], {})
        self._sizes = SizeProgramBuilder()
        self._constants: dict[format.Constant, int] = {}
        self._tensors: dict[Tensor, int] = {}
        self._nodes: dict[Node, int] = {}
        self._kernels: dict[format.Kernel, int] = {}
        self._dropped_bytes = 0
        self.contents: dict[str, Array] = {}
        self.distinct: list[Launch] = []  # a launch of each kernel, without its arguments' values
        self.can_join = True

    def segment(self, segment: Segment, choices: dict[Step, Choice]) -> format.Segment:
        """Return a segment's record. Each choice is removed once it is written, which frees its packed weights."""
        own = self._lowering.steps_by_segment.get(segment, []) if self._lowering else []
        flags: dict[int, str] = {}
        steps = [self._step(step, choices.pop(step), flags) for step in own]
        imports, exports = self._numbered(segment.imports), self._numbered(segment.exports)
        nodes = tuple(map(self._node, segment.nodes))
        caches = list(map(self._cache, self._lowering.caches.get(segment, []))) if self._lowering else []
        return format.Segment(segment.backend, nodes, imports, exports, steps, dict(sorted(flags.items())), caches)

    def plan(
        self,
        segments: list[format.Segment],
        placements: Mapping[Node, Placement],
        joined_source: str | None,
        faults: list[str],
        with_all_constants: bool,
    ) -> format.Plan:
        """Return the whole plan. Only one `with_all_constants` has the device layers' weights as the model does."""
        stage, network = self._stage, self._stage.network
        # The next stage is written in the same symbols, so it needs no tensor that only holds them.
        passed = {x: y for x, y in network.outputs.items() if not network.continuation or _is_computed(x, y, stage)}
        results = [*passed.values(), *(state.next for state in network.states.values())]
        derived = _needed(stage.size_nodes, [*results, *(x for node in placements for x in node.inputs)])
        size_nodes = [self._node(node) for node in derived]
        moved = [self._node(x) for x, where in placements.items() if where.backend != stage.placements[x].backend]
        on_host = [*derived, *(x for x, where in placements.items() if where.backend != GPU or with_all_constants)]
        read = {*results, *(tensor for node in on_host for tensor in node.inputs)}
        states = {
            name: format.State(self._constant(state.initial), self._tensor(state.current), self._tensor(state.next))
            for name, state in network.states.items()
        }
        inputs, outputs = ({name: self._tensor(x) for name, x in side.items()} for side in (network.inputs, passed))
        nodes = [self._node_record(node, placements.get(node)) for node in self._nodes]
        flags = [self._tensor(flag.buffer) for flag in self._lowering.context.flags.values()] if self._lowering else []
        return format.Plan(
            tensors=[self._tensor_record(tensor, tensor in read, tensor in results) for tensor in self._tensors],
            buffers=[self._sizes.register(size) for size in self._buffers.sizes],
            sizes=self._sizes.program,
            constants=list(self._constants),
            nodes=nodes,
            inputs=inputs,
            resident_inputs=self._numbered(self._resident_inputs),
            outputs=outputs,
            states=states,
            size_nodes=size_nodes,
            segments=segments,
            continuation=self._continuation(),
            kernels=list(self._kernels),
            joined_source=joined_source,
            flag_tensor=flags[0] if flags else None,
            faults=faults,
            moved=moved,
        )

    def weights(self) -> dict[int, Array]:
        """Return the values of the plan's constant tensors. They are the model's own arrays, and no copies."""
        return {number: tensor.value for tensor, number in self._tensors.items() if tensor.value is not None}

    def number_nodes(self, nodes: Iterable[Node]) -> None:
        """Give the nodes their numbers ahead of the segments, so that the plan lists them in this order."""
        for node in nodes:
            self._node(node)

    def _tensors_of(self, cache: Cache) -> list[Tensor]:
        """Return a cache's past, and then its present and the scratch of its twin, as far as it has those."""
        assert self._lowering
        step = cache.writer
        return [cache.past, *((step.outputs[0], *scratch(step, self._lowering.context)) if step else ())]

    def _cache(self, cache: Cache) -> format.Cache:
        assert self._lowering
        past, *others = self._tensors_of(cache)
        buffers, present = self._buffers.buffers, self._tensor(others[0]) if others else None
        twin = (buffers[others[1]], buffers[others[2]], buffers[others[3]]) if others[1:] else None
        return format.Cache(self._tensor(past), present, buffers[past], self._lowering.outermost.get(past, 0), twin)

    def _continuation(self) -> format.Continuation | None:
        if (own := self._stage.network.continuation) is None:
            return None
        guesses = [guess for guess in own.guesses if all(map(has_symbols, guess.values()))]
        stored = [{name: format.SmallArray.of(array) for name, array in guess.items()} for guess in guesses]
        count = self._stage.known_count
        loop = format.Loop.of(own.loop, None if count is None else self._sizes.register(count)) if own.loop else None
        return format.Continuation(list(own.observed), list(own.deciding), stored, loop)

    def _step(self, step: Step, choice: Choice, flags: dict[int, str]) -> format.Step:
        assert self._lowering
        launches = choice.candidate.launches
        flags |= {flag.number: flag.message for launch in launches for flag in launch.flags}
        touched = (*step.reads, *step.writes)
        return format.Step(
            nodes=tuple(map(self._node, step.nodes)),
            tensors=self._numbered([tensor for tensor in touched if tensor.value is None]),
            copies=[(self._tensor(x), self._tensor(copy)) for x, copy in self._lowering.copies_of(step)],
            moved_bytes=self._sizes.register(step_bytes(step, self._lowering.context)),
            label=choice.candidate.label,
            launches=[self._launch(x, choice.portable) for x in launches if x.turns is None],
            loop=[self._launch(x, choice.portable) for x in launches if x.turns is not None],
            turns=self._sizes.register(next((x.turns for x in launches if x.turns is not None), 0)),
            tuning_key=choice.tuning_key,
            offered=choice.offered,
        )

    def _launch(self, launch: Launch, portable: bool) -> format.Launch:
        register, kernel = self._sizes.register, format.Kernel(launch.name, launch.source, portable)
        if kernel not in self._kernels:
            self._kernels[kernel] = len(self._kernels)
            self.distinct.append(launch.without_values())
        self.can_join &= not (portable or launch.fixed or any(x.kind == "image" for x in launch.parameters))
        arguments = [self._argument(parameter) for parameter in launch.parameters]
        items = register(launch.items[0]), register(launch.items[1])
        assert launch.flops is not None
        assert launch.moved_bytes is not None
        costs = register(launch.work), register(launch.flops), register(launch.moved_bytes), launch.arithmetic
        return format.Launch(self._kernels[kernel], arguments, items, launch.group, launch.fixed, *costs)

    def _argument(self, parameter: Parameter) -> format.Argument:
        if isinstance(value := parameter.value, Tensor):
            return "buffer", self._buffers.buffers[value]
        if isinstance(value, np.ndarray):
            return "image" if parameter.kind == "image" else "constant", self._constant(value)
        return ("turn", 0) if value is None else ("scalar", self._sizes.register(value))

    def _constant(self, array: Array) -> int:
        contents = bytes_of(array)
        digest = digest_of(contents)
        if digest in self.contents or self._is_stored(digest):
            self._dropped_bytes += contents.size
        else:
            self.contents[digest] = contents
        if self._dropped_bytes > _COLLECTED_BYTES:
            self._dropped_bytes = 0
            gc.collect(0)  # rendering a template leaves cycles that hold the arrays, and compiling pauses the collector
        return self._constants.setdefault(format.Constant(digest, array.dtype.name, array.shape), len(self._constants))

    def _node(self, node: Node) -> int:
        return self._nodes.setdefault(node, len(self._nodes))

    def _tensor(self, tensor: Tensor) -> int:
        return self._tensors.setdefault(tensor, len(self._tensors))

    def _numbered(self, tensors: Iterable[Tensor]) -> tuple[int, ...]:
        return tuple(map(self._tensor, tensors))

    def _node_record(self, node: Node, where: Placement | None) -> format.Node:
        return format.Node(
            name=node.name,
            layer=layer_name(type(node.layer)),
            fields=encode_fields(node.layer, self._sizes.register),
            inputs=self._numbered(node.inputs),
            outputs=self._numbered(node.outputs),
            is_open=has_open_fields(node.layer) or any(is_open(*x.shape) for x in (*node.inputs, *node.outputs)),
            has_open_fields=has_open_fields(node.layer),
            backend=(where.backend or "") if where else None,
            reasons=where.reasons if where else (),
        )

    def _tensor_record(self, tensor: Tensor, is_read_on_host: bool, is_result: bool) -> format.Tensor:
        register, storage = self._sizes.register, None
        if self._lowering and tensor in self._buffers.buffers:
            alias = self._lowering.context.aliases.get(tensor)
            part = (register(alias.start), register(alias.run), register(alias.pitch)) if alias else None
            dtype, outermost = self._lowering.context.stored(tensor).name, self._lowering.outermost.get(tensor, 0)
            storage = format.Storage(self._buffers.buffers[tensor], dtype, part, outermost)
        value, packing = None, None
        if is_read_on_host and not is_result and (packed := as_packed(tensor.value)):
            value, scales, zeros = map(self._constant, (packed.codes, packed.scales, packed.zeros))
            packing = format.Packing(packed.bits, packed.signed, packed.blocks, scales, zeros, packed.levels)
        elif is_read_on_host and tensor.value is not None:
            value = self._constant(np.asarray(tensor.value))
        shape, kind = tuple(map(register, tensor.shape)), format.Kind.of(tensor.info)
        return format.Tensor(tensor.name, shape, kind, is_open(*tensor.shape), value, storage, packing)


def _is_computed(name: str, tensor: Tensor, stage: TracedStage) -> bool:
    continuation = stage.network.continuation
    assert continuation
    if (loop := continuation.loop) and name in (loop.condition, loop.count, *(walk.name for walk in loop.sliced)):
        return True
    return (
        name in continuation.deciding
        or name in continuation.observed
        or (tensor.numbers is None and tensor.value is None)
    )


def _needed(nodes: Sequence[Node], tensors: Iterable[Tensor]) -> list[Node]:
    """Return the nodes that these tensors depend on, in their order."""
    needed, live = set(tensors), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            live.append(node)
    return live[::-1]
