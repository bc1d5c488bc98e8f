"""Imports, rewrites and places one stage of a model while its open sizes are symbols."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from armnn_cl.errors import ModelError
from armnn_cl.importers.pictures import PictureInput
from armnn_cl.ir import reals, sizes
from armnn_cl.ir.graph import Model, Network, Node, with_budget
from armnn_cl.ir.guards import Solution, Trace
from armnn_cl.ir.limits import Budget
from armnn_cl.ir.tensor import Array, DataType, Tensor, TensorInfo
from armnn_cl.passes.size_folding import size_nodes, tensor_of_numbers
from armnn_cl.placement.policy import GPU, REFERENCE, Policy
from armnn_cl.placement.scheduler import Placement, place, place_on_host
from armnn_cl.placement.targets import Target
from armnn_cl.plan.observations import Observation, has_symbols, symbols_of

SMALL_TAIL = 1 << 21  # operations and elements that take numpy about as long as a few launches and a wait take a GPU

Solutions = Mapping[int, Solution]
OpenShape = tuple[int | None, ...]


class RejectedSizesError(ModelError):
    """An operator refused a model right after it had looked at an open size, so other sizes may work."""

    def __init__(self, message: str, trace: Trace, solutions: Solutions, effort: int) -> None:
        super().__init__(message)
        self.trace, self.solutions, self.effort = trace, solutions, effort


@dataclass(frozen=True, eq=False)
class TracedStage:
    """A stage's network, in terms of symbols that have the `trace`'s values for now."""

    observation: Observation
    kinds: tuple[str, ...]  # of its symbols
    solutions: Solutions  # for the symbols that are not free
    trace: Trace
    network: Network
    size_nodes: list[Node]
    placements: dict[Node, Placement]  # of the other nodes
    is_host_tail: bool
    effort: int  # what it cost to import, in operators
    depth: int  # how many stages lead to it
    loops: int  # how many are around it

    @property
    def known_count(self) -> int | None:
        """The count of the loop behind it, if there is one and no data decides it."""
        loop = self.network.continuation.loop if self.network.continuation else None
        if loop is None or loop.count is None:
            return None
        count = self.network.outputs[loop.count]
        return count.constant.item() if count.value is not None else count.numbers[0] if count.numbers else None


class Tracer:
    """Traces the stages of one model under one policy. `inputs` are the model's, less what `input_shapes` fixes."""

    def __init__(
        self,
        model: Model,
        inputs: Mapping[str, TensorInfo],
        policy: Policy,
        target: Target | None,
        pictures: Mapping[str, PictureInput],
    ) -> None:
        self._pictures = pictures
        self._model, self._inputs, self._policy, self._target = model, inputs, policy, target

    def trace(
        self, parent: TracedStage | None, observation: Observation, known: Solutions | None = None
    ) -> TracedStage:
        """Return the stage behind `parent`. Equalities that turn up among its sizes are built in by starting again."""
        solutions = self._declared_solutions(parent, observation) if known is None else known
        while (stage := self.replay(parent, observation, solutions)).trace.solutions:
            solutions = {**solutions, **stage.trace.solutions}
        return stage

    def replay(self, parent: TracedStage | None, observation: Observation, solutions: Solutions) -> TracedStage:
        """Return the stage as it is with exactly these solutions."""
        trace, budget = Trace((*(parent.trace.values if parent else ()), *observation.symbols)), Budget()
        kinds = (*(parent.kinds if parent else ()), *_kinds(observation, is_first=parent is None))
        budget.allow_for(self._model.stored_bytes)
        with trace.recording():
            symbols = _symbols(trace, kinds, solutions, _sizes_before_loop(parent, observation))
            try:
                network = self._convert(parent, observation, symbols, with_budget(budget))
            except ModelError as error:
                if trace.latest is None:
                    raise
                raise RejectedSizesError(str(error), trace, solutions, budget.effort) from None
            derived = size_nodes(network)
            nodes = [node for node in network.nodes if node not in derived]
            is_tail = bool(parent and REFERENCE in self._policy.backends and _is_small_tail(parent, nodes))
            placements = (place_on_host if is_tail else place)(nodes, self._policy, self._target)
        depth, loops = (parent.depth + 1, parent.loops) if parent else (0, 0)
        if parent and parent.network.continuation and parent.network.continuation.loop:
            loops += observation.gathered is None
        return TracedStage(
            observation,
            kinds,
            solutions,
            trace,
            network,
            list(derived),
            placements,
            is_tail,
            budget.effort,
            depth,
            loops,
        )

    def _convert(
        self, parent: TracedStage | None, observation: Observation, symbols: list[int], network: Network
    ) -> Network:
        own = iter(symbols[len(parent.kinds) if parent else 0 :])
        shapes = {name: tuple(next(own) for _ in shape) for name, shape in observation.shapes.items()}
        if parent is None:
            for name, info in self._inputs.items():
                network.input(name, TensorInfo(shapes[name], info.data_type, info.quantization))
            fitted = {name: picture.convert(network) for name, picture in self._pictures.items()}
            return self._model.convert(network, network.inputs | fitted)

        def current(number: float) -> int:
            return reals.substituted(number, lambda symbol: symbols[symbol.number])  # type: ignore[no-any-return]

        assert parent.network.continuation
        loop = parent.network.continuation.loop
        sliced = {name: axis for name, axis, _ in loop.sliced} if loop else {}
        tensors: dict[str, Tensor] = {}
        decided = {name: [next(own) for _ in symbols_of(array)] for name, array in observation.values.items()}
        for name, tensor in parent.network.outputs.items():
            info = tensor.resized(shapes[name] if name in shapes else map(current, tensor.shape))
            if name in decided:
                tensors[name] = _decided(network, tensor.name, info, observation.values[name], decided[name])
            elif name in sliced:
                if observation.gathered is None:
                    shape = info.shape[: sliced[name]] + info.shape[sliced[name] + 1 :]
                    tensors[name] = network.input(name, replace(info, shape=shape))
            elif name in shapes:
                tensors[name] = network.input(name, info)
            elif tensor.numbers is not None:
                tensors[name] = tensor_of_numbers(network, [*map(current, tensor.numbers)], info, tensor.name)
            else:
                tensors[name] = tensor if tensor.value is not None else network.input(name, info)
        for name, info in (observation.gathered or {}).items():
            tensors[name] = network.input(name, replace(info, shape=shapes[name]))
        if loop and observation.gathered is None:
            tensors[loop.turn] = network.input(loop.turn, TensorInfo((), DataType.Signed64))
        return parent.network.continuation.resume(network, tensors)

    def _declared_solutions(self, parent: TracedStage | None, observation: Observation) -> Solutions:
        """Fix each axis that has its declared size, and tie together those of one name that are equal.

        An axis that a loop carries keeps its expression until it is seen to change.
        """
        continuation = parent.network.continuation if parent else None
        declared = {**(continuation.observed if continuation else self._inputs), **(observation.gathered or {})}
        before = _sizes_before_loop(parent, observation)
        solutions: dict[int, Solution] = {}
        named: dict[tuple[str, int], int] = {}
        number = len(parent.kinds) if parent else 0
        for name, shape in observation.shapes.items():
            info = declared[name]
            ranked = info is not None and len(info.shape) == len(shape)
            for axis, size in enumerate(shape):
                label = info.dimension_names[axis] if info and ranked and info.dimension_names else None
                if number in before and sizes.example(before[number]) == size:
                    solutions[number] = Solution(number, 0, is_unchanged=True)
                elif info and ranked and info.shape[axis] == size:
                    solutions[number] = Solution(number, size)
                elif label and named.setdefault((label, size), number) != number:
                    solutions[number] = Solution(number, 0, ((named[label, size], 1),))
                number += 1
        for array in observation.values.values():
            for value in symbols_of(array):
                if not has_symbols(array):
                    solutions[number] = Solution(number, value)
                number += 1
        return solutions


def _kinds(observation: Observation, is_first: bool) -> list[str]:
    kinds = [
        "batch" if is_first and axis == 0 and len(shape) > 1 else "length"
        for shape in observation.shapes.values()
        for axis in range(len(shape))
    ]
    return kinds + ["value"] * (len(observation.symbols) - len(kinds))


def _sizes_before_loop(parent: TracedStage | None, observation: Observation) -> dict[int, int]:
    """Return, for the symbol of each axis that a loop carries, the size that the axis had at the loop's start."""
    if not (parent and parent.network.continuation and parent.network.continuation.loop):
        return {}
    found: dict[int, int] = {}
    number = len(parent.kinds)
    for name in parent.network.continuation.loop.carried:
        before, rank = parent.network.outputs[name].shape, len(observation.shapes[name])
        found.update(enumerate(before if len(before) == rank else (), number))
        number += rank
    return found


def _symbols(trace: Trace, kinds: tuple[str, ...], solutions: Solutions, before: Mapping[int, int]) -> list[int]:
    """Return what stands for each symbol, and guard that the solved ones keep to their solutions."""

    @functools.cache
    def resolved(number: int) -> int:
        free = sizes.symbol(number, kinds[number], trace.values[number])
        if number not in solutions:
            return free
        _, offset, terms, is_unchanged = solutions[number]
        size = offset + sum(factor * resolved(other) for other, factor in terms)
        if is_unchanged:
            size = reals.substituted(before[number], lambda symbol: resolved(symbol.number))
        trace.pin(sizes.terms_of(free - size), 0)
        return size

    return [resolved(number) for number in range(len(kinds))]


def _decided(network: Network, name: str, info: TensorInfo, array: Array, symbols: list[int]) -> Tensor:
    """Return a deciding tensor as the next stage sees it: as symbols, or as a constant if it is too large."""
    info = replace(info, shape=tuple(int(size or 0) for size in info.shape))  # it has a symbol for each element
    if not has_symbols(array):
        return Tensor(name, info, np.array(array))
    numbers = [reals.from_bits(bits) for bits in symbols] if array.dtype.kind == "f" else symbols
    return tensor_of_numbers(network, numbers, info, name)


def _is_small_tail(parent: TracedStage, nodes: list[Node]) -> bool:
    """Return whether the host has just decided a size, as in non-max suppression, and little work is left."""
    assert parent.network.continuation
    deciding = {parent.network.outputs[name] for name in parent.network.continuation.deciding}
    deciders = [where.backend for node, where in parent.placements.items() if deciding.intersection(node.outputs)]
    if not parent.is_host_tail and (not deciders or GPU in deciders):
        return False
    return sum(sizes.typical(node.layer.flops(node)) + sizes.typical(node.output.size) for node in nodes) < SMALL_TAIL
