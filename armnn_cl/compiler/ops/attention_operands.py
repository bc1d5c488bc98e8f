"""Says where the operands of fused attention lie, for each of its kernels."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from armnn_cl.compiler.fusion import Attention, Strided
from armnn_cl.compiler.fusion.attention import Angles
from armnn_cl.compiler.kernel import Parameter, Parameters
from armnn_cl.compiler.strides import Terms, offset_terms
from armnn_cl.compiler.template_functions import scaled
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import known_divisor, known_equal


@dataclass(frozen=True)
class Matrices:
    """Where an operand's matrices lie in a buffer. `unit` neighbours along a row can be loaded as one."""

    buffer: Parameter
    start: Parameter
    terms: Terms
    row_stride: int
    column_stride: int
    unit: int

    def index(self, row: str, column: str) -> str:
        """Return the C index of an element, given that of its matrix in `<buffer>_at`."""
        places = ((row, self.row_stride), (column, self.column_stride))
        terms = [scaled(place, stride) for place, stride in places if place != "0" and not known_equal(stride, 0)]
        return " + ".join([f"{self.buffer}_at", *terms])


class MaskOperand(NamedTuple):
    """A mask is added to the scores, or with a `fill` it replaces those where its truth is `where`."""

    matrices: Matrices
    fill: Parameter | None
    where: bool


class AngleOperands(NamedTuple):
    """The factors that rotate each element of a query with the one that is `reach` from it."""

    cosines: Matrices
    sines: Matrices
    reach: int


@dataclass(frozen=True)
class Operands:
    """Attention's buffers and sizes. Queries and keys have `depth` elements each, and values have `results`."""

    queries: Matrices
    keys: Matrices
    values: Matrices
    output: Matrices
    masks: tuple[MaskOperand, ...]
    query_count: int
    key_count: int
    depth: int
    results: int
    zeroes_undefined: bool
    angles: AngleOperands | None

    @classmethod
    def of(cls, node: Node, parameters: Parameters, key_unit: int, value_unit: int, output_unit: int) -> "Operands":
        """Add a node's operands and its `scale` to a kernel that moves at most so many elements of each at once."""
        layer = node.layer
        assert isinstance(layer, Attention)

        def matrices(buffer: Parameter, view: Strided, most: int) -> Matrices:
            dense = known_equal(view.strides[-1], 1)
            unit = known_divisor(most, view.shape[-1], view.start, *view.strides[:-1]) if dense else 1
            start = parameters.integer(f"{buffer}_start", view.start)
            terms = offset_terms(view.shape[:-2], view.strides[:-2])
            return Matrices(buffer, start, terms, view.strides[-2], view.strides[-1], unit)

        def mask(index: int) -> MaskOperand:
            form = layer.masks[index]
            read = matrices(parameters.read(f"mask{index}", node.inputs[3 + index]), form.view, 1)
            return MaskOperand(
                read, None if form.fill is None else parameters.real(f"fill{index}", form.fill), form.where
            )

        def angles(form: Angles) -> AngleOperands:
            cosines = matrices(parameters.read("cosines", node.inputs[-2]), form.cosines, 1)
            return AngleOperands(
                cosines, matrices(parameters.read("sines", node.inputs[-1]), form.sines, 1), form.reach
            )

        operands = cls(
            matrices(parameters.read("queries", node.inputs[0]), layer.queries, 4),
            matrices(parameters.read("keys", node.inputs[1]), layer.keys, key_unit),
            matrices(parameters.read("values", node.inputs[2]), layer.values, value_unit),
            matrices(parameters.write("output", node.output), layer.result, output_unit),
            tuple(map(mask, range(len(layer.masks)))),
            layer.queries.shape[-2],
            layer.values.shape[-2],
            layer.queries.shape[-1],
            layer.values.shape[-1],
            layer.zeroes_undefined,
            angles(layer.angles) if layer.angles else None,
        )
        parameters.real("scale", layer.scale)
        return operands


def batches(layer: Attention) -> int:
    """Return how many matrices of queries there are: one for each head of each sequence."""
    return math.prod(layer.queries.shape[:-2])


def work(layer: Attention) -> int:
    """Return the operations of the two products."""
    (queries, depth), (keys, results) = layer.queries.shape[-2:], layer.values.shape[-2:]
    return 2 * batches(layer) * queries * keys * (depth + results)
