"""Keeps what a loop carries, slices and gathers while its body's stages run."""

from collections.abc import Mapping

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.tensor import Array, TensorInfo
from armnn_cl.plan.format import Plan
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.plan.loops import Turn, at_exit, check_turn, is_always_true
from armnn_cl.plan.observations import Observation
from armnn_cl.runtime.values import Value, held, on_host


class RunningLoop:
    """One pass through the loop behind a stage. `values` are the inputs of the stage that comes next."""

    def __init__(self, head: Plan, outputs: Mapping[str, Value]) -> None:
        assert head.continuation
        assert head.continuation.loop
        self._entry, self._has_fixed_count = output_infos(head), head.continuation.loop.has_fixed_count(head.sizes)
        self.loop = loop = head.continuation.loop.described()
        # A stage uploads a `DeviceArray` only once, however many turns read it.
        changing = {loop.condition, *loop.carried, *(walk.name for walk in loop.sliced)}
        self.values = {name: value if name in changing else held(value) for name, value in outputs.items()}
        self._count = on_host(outputs[loop.count]).item() if loop.count else None
        self._sliced = {
            name: np.moveaxis(on_host(outputs[name]), axis, 0)[:: -1 if backwards else 1]
            for name, axis, backwards in loop.sliced
        }
        self._parts: dict[str, list[Array]] = {walk.name: [] for walk in loop.gathered}
        self._turns = 0
        self._last: Turn | None = None
        self._last_plan: Plan | None = None  # of the stage that ended it

    def advance(self) -> Observation:
        """Get `values` ready for another turn, or else for the rest of the model, and return what that observes."""
        loop, values = self.loop, self.values
        carried = {name: values[name].shape for name in loop.carried}
        if (self._count is None or self._turns < self._count) and on_host(values[loop.condition]).item():
            values[loop.turn] = np.array(self._turns, np.int64)
            for name, whole in self._sliced.items():
                values[name] = whole[self._turns, ...]
            return Observation(carried)
        observation = at_exit(loop, carried, self._last, self._turns, self._has_fixed_count)
        assert observation.gathered is not None
        for name, axis, backwards in loop.gathered:
            parts, shape = self._parts[name][:: -1 if backwards else 1], observation.shapes[name]
            values[name] = np.stack(parts, axis) if parts else np.empty(shape, observation.gathered[name].dtype)
        return observation

    def end_turn(self, graph: SizedGraph, outputs: Mapping[str, Value]) -> None:
        """Take the outputs of a turn's last stage."""
        turn = self._last if self._last and graph.plan is self._last_plan else turn_of(graph)
        self._last = turn._replace(shapes={name: x.shape for name, x in outputs.items()})  # a stand-in may give any
        self._last_plan, self._turns = graph.plan, self._turns + 1
        check_turn(self.loop, self._entry, self._last)
        self.values.update(outputs)
        for name, parts in self._parts.items():
            parts.append(part := np.array(on_host(outputs[name])))  # a view would keep all that it is a part of
            if (part.shape, part.dtype) != (parts[0].shape, parts[0].dtype):
                first, latest = (f"{x.dtype}{list(x.shape)}" for x in (parts[0], part))
                raise InputError(f"the loop {self.loop.name!r} cannot stack {first} and {latest} as a scan output")


def output_infos(plan: Plan) -> dict[str, TensorInfo]:
    """Return the descriptions of a stage's outputs, with None for each open size."""
    tensors = {name: plan.tensors[index] for name, index in plan.outputs.items()}
    return {name: x.kind.info(tuple(map(plan.sizes.fixed, x.shape))) for name, x in tensors.items()}


def turn_of(graph: SizedGraph) -> Turn:
    """Return what the last stage of a turn gives. Its first output is the condition."""
    plan = graph.plan
    shapes = {name: plan.shape(index, graph.numbers) for name, index in plan.outputs.items()}
    condition = graph.tensor(next(iter(plan.outputs.values())))
    return Turn(shapes, output_infos(plan), is_always_true(condition))
