"""Turns work on the rows that a mask picks into work on all rows, of which the mask then selects the results.

That is right if each row of a result depends on the same row of its inputs alone. To show it, the work is first
converted with a symbol of its own for the number of rows.
"""

import contextlib
import copy
import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.ir import expressions, sizes
from armnn_cl.ir.expressions import Polynomial, Symbol
from armnn_cl.ir.graph import Layer, Network, Node, infer
from armnn_cl.ir.guards import Guard, Trace, recording_trace
from armnn_cl.ir.reals import Real
from armnn_cl.ir.sizes import Size, known_alike, known_equal
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.checked import possible_error
from armnn_cl.layers.elementwise import Elementwise
from armnn_cl.layers.indexing import Gathering
from armnn_cl.layers.normalization import AlongAxis
from armnn_cl.passes.folding import add_or_fold

_COUNT = Symbol(1 << 30, "length")  # no stage has so many symbols
PICKED = sizes.symbol(*_COUNT, value=7)  # the number of rows that the mask picks
_MANY_ROWS = 1 << 16  # a bound from here on is taken for the limit on elements, which is checked again
# If these keep the axis of the rows and have no field that depends on its length, they cannot mix the rows.
_BY_SHAPE = (
    Elementwise | layers.Transpose | layers.Concat | layers.Stack | layers.Splitter | layers.Pad | layers.Tile
    | layers.Reduce | layers.ArgMinMax | layers.TopK | layers.BatchMatMul
)  # fmt: skip


@contextlib.contextmanager
def on_trial() -> Iterator[Trace]:
    """Return a block in which `PICKED` may be used. It knows the guards so far, and keeps its own apart."""
    trial = Trace()
    if outer := recording_trace():
        trial.guards = {core: copy.deepcopy(guard) for core, guard in outer.guards.items()}
    with trial.recording():
        yield trial


class Selection:
    """Work that was converted in a `trial`. Its inputs `tuples` stand for the places where the `mask` is true."""

    def __init__(self, work: Network, tuples: Collection[Tensor], mask: Tensor, trial: Trace) -> None:
        self._work, self._tuples, self._mask, self._trial = work, tuples, mask, trial
        self._fallible: set[Node] = set()

    def is_possible(self) -> bool:
        """Return whether the work treats each row on its own, and in the same way however many there are."""
        with self._trial.recording():
            if self._work.continuation or not all(map(self._keeps_rows_apart, self._work.nodes)):
                return False
            self._fallible = set(filter(possible_error, self._work.nodes))
        return all(self._allows_any_count(*pair) for pair in self._trial.guards.items() if _varies(pair[0]))

    def add_to(self, network: Network, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        """Add the work for all rows, and return its outputs."""
        if outer := recording_trace():
            outer.guards.update({core: guard for core, guard in self._trial.guards.items() if not _varies(core)})
        tensors = {self._work.inputs[name]: tensor for name, tensor in inputs.items()}
        for node in self._work.nodes:
            results = self._for_all_rows(network, node, [tensors.get(tensor, tensor) for tensor in node.inputs])
            tensors.update(zip(node.outputs, results, strict=True))
        return [tensors.get(tensor, tensor) for tensor in self._work.outputs.values()]

    def _uses_places(self, node: Node) -> bool:
        return any(tensor in self._tuples for tensor in node.inputs)

    def _keeps_rows_apart(self, node: Node) -> bool:
        layer, tensors = node.layer, (*node.inputs, *node.outputs)
        fields = {name for name, value in vars(layer).items() if _varies(value)}
        if isinstance(layer, layers.StandIn | layers.Random):
            return False
        if self._uses_places(node):
            return self._picks_or_replaces(node)
        if not fields and not any(_varies(tensor.shape) for tensor in tensors):
            return True
        if any(_row_axis(x) is None for x in tensors if x in node.outputs or _varies(x.shape)):
            return False
        axis = _row_axis(node.output) or 0
        match layer:
            case layers.Reshape():
                before = node.inputs[0].shape[: _row_axis(node.inputs[0])]
                return known_equal(math.prod(before), math.prod(node.output.shape[:axis]))
            case layers.BroadcastTo() | layers.Slice():
                return "begin" not in fields
            case layers.StridedSlice():
                others = (*layer.begin, *layer.end[:axis], *layer.end[axis + 1 :])
                return not _varies(others) and not layer.shrink_axes and layer.stride[axis] == 1
            case AlongAxis() | layers.CumSum() | layers.CumProd():
                return not fields and layer.axis % len(node.output.shape) != axis
            case Gathering():
                return not _varies(layer.addressing(*node.inputs).indexed)
            case layers.FullyConnected():
                return not _varies(node.inputs[0].shape[-1])
        return isinstance(layer, _BY_SHAPE) and not fields

    def _picks_or_replaces(self, node: Node) -> bool:
        layer, (source, *others) = node.layer, node.inputs
        gathers = isinstance(layer, layers.GatherNd) and not layer.batch_dims
        if not gathers and not (isinstance(layer, layers.ScatterNd) and layer.operation == "Update"):
            return False
        is_whole = not _varies(source.shape) and source.shape[: len(self._mask.shape)] == self._mask.shape
        return is_whole and [tensor in self._tuples for tensor in others] in ([True], [True, False])

    @staticmethod
    def _allows_any_count(core: Polynomial, guard: Guard) -> bool:
        """With no row, nothing is scattered. So a guard may only exclude that, or limit a tensor's size."""
        is_product = all(x > 0 and all(atom.operation == "symbol" for atom in atoms) for atoms, x in core)
        return is_product and guard.low <= 1 and guard.high >= _MANY_ROWS and guard.excluded <= {0}

    def _with_all_rows(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._with_all_rows, value))
        return self._mask.size if _varies(value) else value

    def _for_all_rows(self, network: Network, node: Node, inputs: list[Tensor]) -> list[Tensor]:
        def add(layer: Layer, *operands: Tensor, name: str = "") -> Tensor:
            name = name or f"{node.name}/{type(layer).__name__}"
            return add_or_fold(network, layer, operands, infer(layer, operands, name), name)[0]

        def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
            return tensor if known_alike(tensor.shape, shape) else add(layers.Reshape(shape=shape), tensor)

        mask, outputs = self._mask, [x.resized(self._with_all_rows(x.shape)) for x in node.outputs]
        if self._uses_places(node) and isinstance(node.layer, layers.GatherNd):
            return [reshaped(inputs[0], self._with_all_rows(node.output.shape))]
        if self._uses_places(node):
            base = inputs[0]
            condition = reshaped(mask, (*mask.shape, *[1] * (len(base.shape) - len(mask.shape))))
            return [add(layers.Where(), condition, reshaped(inputs[2], base.shape), base, name=node.name)]
        if node in self._fallible and (axis := _row_axis(node.inputs[1])) is not None:
            # A row that the mask leaves out may hold a bad index or divisor, for which the model would not fail.
            operand = inputs[1]
            harmless = network.constant(np.array(not isinstance(node.layer, Gathering), operand.dtype))
            condition = reshaped(mask, (mask.size, *[1] * (len(operand.shape) - axis - 1)))
            inputs[1] = add(layers.Where(), condition, operand, harmless)
        changes = {name: self._with_all_rows(value) for name, value in vars(node.layer).items() if _varies(value)}
        return list(add_or_fold(network, dataclasses.replace(node.layer, **changes), inputs, outputs, node.name))


def _varies(value: object) -> bool:
    """Return whether a field, a shape or an expression depends on the number of picked rows."""
    match value:
        case tuple():
            return any(map(_varies, value))
        case Size():
            return _varies(value.terms)
        case Real():
            return _COUNT in value.atom.symbols
        case frozenset():
            return _COUNT in expressions.symbols_of(value)
    return False


def _row_axis(tensor: Tensor) -> int | None:
    """Return the axis that has one place for each picked row, if no other axis depends on their number."""
    axes = [axis for axis, size in enumerate(tensor.shape) if _varies(size)]
    return axes[0] if len(axes) == 1 and sizes.terms_of(tensor.shape[axes[0]]) == sizes.terms_of(PICKED) else None
