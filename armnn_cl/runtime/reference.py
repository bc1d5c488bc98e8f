"""CpuRef: computes a plan's host nodes with each layer's numpy result."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Computation, Node
from armnn_cl.ir.tensor import Array, Shape
from armnn_cl.placement.policy import REFERENCE, StandIns
from armnn_cl.plan.format import Plan
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.runtime.timing import Timing, Watch
from armnn_cl.runtime.values import Value, on_host

_AtAnySize = Callable[[Sequence[Array], Shape], Array]  # from a node's inputs and its result's shape


class Reference:
    """Runs the host nodes of one plan, and drops each array after its last reader."""

    def __init__(self, plan: Plan, stand_ins: StandIns) -> None:
        self._plan, self._stand_ins = plan, stand_ins
        self._bound: dict[int, tuple[Node, Computation]] = {}  # a layer prepares its constants once for each size
        self._at_any_size: dict[int, _AtAnySize] = {}  # a new size needs no new node for these, which make up a mask
        segments = [segment for segment in plan.segments if segment.backend == REFERENCE]
        nodes = [index for segment in segments for index in segment.nodes]
        private = {tensor for index in nodes for tensor in plan.nodes[index].outputs}
        private.difference_update(*(segment.exports for segment in segments))
        last_readers = {tensor: index for index in nodes for tensor in plan.nodes[index].inputs if tensor in private}
        self._dropped: dict[int, list[int]] = {}
        for tensor, index in last_readers.items():
            self._dropped.setdefault(index, []).append(tensor)

    def run(
        self,
        graph: SizedGraph,
        nodes: Sequence[int],
        values: dict[int, Value],
        timings: list[Timing] | None = None,
        watch: Watch | None = None,
    ) -> None:
        """Compute these nodes, and add their results to `values`."""
        with np.errstate(all="ignore"):  # overflows and NaNs are results, as on a device
            for index in nodes:
                if timings is None and not watch and self._ran_without_new_node(graph, index, values):
                    self._drop_after(index, values)
                    continue
                record, (node, compute) = self._plan.nodes[index], self._computation(graph, index)
                start = time.perf_counter()
                arrays = [
                    _downloaded(values, number) if tensor.value is None else tensor.value
                    for number, tensor in zip(record.inputs, node.inputs, strict=True)
                ]
                results = [np.asarray(result) for result in compute(arrays)]
                values.update(zip(record.outputs, results, strict=True))
                if timings is not None or watch:
                    seconds = time.perf_counter() - start
                    size = node.layer.moved_bytes(node, {x: x.dtype.itemsize for x in (*node.inputs, *node.outputs)})
                    timing = Timing("numpy", (node,), REFERENCE, seconds, size, start=start)
                    if timings is not None:
                        timings.append(timing)
                    if watch:
                        touched = zip((*node.inputs, *node.outputs), (*arrays, *results), strict=True)
                        watch(timing, {tensor: array for tensor, array in touched if tensor.value is None})
                self._drop_after(index, values)

    def _ran_without_new_node(self, graph: SizedGraph, index: int, values: dict[int, Value]) -> bool:
        """Compute a node with what was bound at another size, if that serves. An empty result has rules of its own."""
        record, compute = self._plan.nodes[index], self._at_any_size.get(index)
        if compute is None or 0 in (shape := self._plan.shape(record.outputs[0], graph.numbers)):
            return False
        tensors = zip(record.inputs, self._bound[index][0].inputs, strict=True)
        arrays = [_downloaded(values, number) if tensor.value is None else tensor.value for number, tensor in tensors]
        values[record.outputs[0]] = np.asarray(compute(arrays, shape))
        return True

    def _drop_after(self, index: int, values: dict[int, Value]) -> None:
        for tensor in self._dropped.get(index, ()):
            del values[tensor]

    def _computation(self, graph: SizedGraph, index: int) -> tuple[Node, Computation]:
        from armnn_cl.layers import StandIn

        node = graph.node(index)
        if index not in self._bound or self._bound[index][0] is not node:
            if isinstance(node.layer, StandIn):
                function, read = self._stand_ins[node.layer.operation], self._read_outputs(index)
                self._bound[index] = node, functools.partial(_stand_in, node, function, read)
            else:
                self._bound[index] = node, node.layer.bind(node)
            if general := _at_any_size(*self._bound[index], self._plan.nodes[index].has_open_fields):
                self._at_any_size[index] = general
        return self._bound[index]

    def _read_outputs(self, index: int) -> list[bool]:
        """Return for each output of a node whether later layers rely on the shape that the plan gives it."""
        plan = self._plan
        read = {tensor for node in plan.nodes for tensor in node.inputs}
        if plan.continuation:
            read.update(tensor for name, tensor in plan.outputs.items() if name not in plan.continuation.observed)
        return [tensor in read for tensor in plan.nodes[index].outputs]


def _at_any_size(node: Node, compute: Computation, has_open_fields: bool) -> _AtAnySize | None:
    """Return a node's computation for all sizes, if it needs to know no more of them than its result's shape."""
    from armnn_cl.layers import Reshape
    from armnn_cl.layers.elementwise import Elementwise
    from armnn_cl.layers.sizes import Indices

    if isinstance(node.layer, Reshape):
        return lambda arrays, shape: arrays[0].reshape(shape)
    if isinstance(node.layer, Indices):
        return lambda arrays, shape: np.arange(shape[0]).astype(node.output.dtype, copy=False)
    if isinstance(node.layer, Elementwise) and node.output.size and not has_open_fields:
        return lambda arrays, shape: compute(arrays)[0]
    return None


def _downloaded(values: dict[int, Value], tensor: int) -> Array:
    array = values[tensor]
    return array if isinstance(array, np.ndarray) else on_host(array)


def _stand_in(node: Node, function: Callable[..., Any], read: Sequence[bool], arrays: Sequence[Array]) -> list[Array]:
    """Call a user's function on copies. Files often lack a custom operator's shapes, so only later layers fix them."""
    returned = function(*(array.copy() for array in arrays))
    results = [np.asarray(result) for result in (returned if isinstance(returned, list | tuple) else [returned])]
    label = f"the stand-in for {node.operation!r}"
    if len(results) != len(node.outputs):
        raise InputError(f"{label} returned {len(results)} arrays; must return {len(node.outputs)}")
    for index, (result, tensor) in enumerate(zip(results, node.outputs, strict=True)):
        same_kind = result.dtype == tensor.dtype or result.dtype.kind == tensor.dtype.kind == "f"
        if not same_kind or (read[index] and result.shape != tensor.shape):
            found, wanted = f"{result.dtype}{list(result.shape)}", f"{tensor.dtype}{list(tensor.shape)}"
            raise InputError(f"{label} returned {found} as output {index}; must return {wanted}")
    return [result.astype(tensor.dtype) for result, tensor in zip(results, node.outputs, strict=True)]
