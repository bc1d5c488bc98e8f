"""Einsum, as transposes, sums and one matrix product for each further operand."""

import math
import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.converters.matrices import matrix_product
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.ir.graph import require
from armnn_cl.ir.sizes import example_shape, known_equal
from armnn_cl.ir.tensor import Shape, Tensor

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


@dataclass(frozen=True)
class _Term:
    """A tensor with a label for each axis. Those of an ellipsis are negative numbers, as they align at the end."""

    tensor: Tensor
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> Shape:
        return tuple(self.tensor.shape[self.labels.index(label)] for label in labels)

    def ordered(self, operator: Operator, labels: Sequence[str]) -> Tensor:
        return operator.transposed(self.tensor, [self.labels.index(label) for label in labels])


def _labels(term: str, rank: int) -> list[str]:
    parts = _TERM.fullmatch(term)
    require(parts, f"{term!r} is no term of an equation")
    assert parts is not None
    hidden = rank - len(parts[1] + parts[3]) if parts[2] else 0
    return [*parts[1], *map(str, range(-hidden, 0)), *parts[3]]


def _diagonal(operator: Operator, term: _Term) -> _Term:
    """With each label once."""
    distinct, source = list(dict.fromkeys(term.labels)), term.tensor
    require(term.sizes(term.labels) == source.shape, f"axes of {source.shape} with one label differ in size")
    if distinct == term.labels:
        return term
    operator.reserve(len(distinct) + len(term.labels), *term.sizes(distinct))
    grids = {label: operator.places(term.sizes(distinct), axis, np.int32) for axis, label in enumerate(distinct)}
    places = operator.inner(layers.Stack(axis=-1), *(grids[label] for label in term.labels))
    return _Term(operator.inner(layers.GatherNd(), source, places), distinct)


def _summed(operator: Operator, term: _Term, kept: Container[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in kept)
    tensor = operator.inner(layers.Reduce(operation="Sum", axes=axes), term.tensor) if axes else term.tensor
    return _Term(tensor, [label for label in term.labels if label in kept])


def _product(operator: Operator, left: _Term, right: _Term, kept: set[str]) -> _Term:
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in kept]
    for label in shared:
        (first,), (second,) = left.sizes([label]), right.sizes([label])
        fits = known_equal(first, 1) or known_equal(second, 1) or first == second or 1 in (first, second)
        require(fits, f"the label {label} has the sizes {sorted(example_shape((first, second)))}")
    # A label of size 1 on one side broadcasts, so the other side can be summed over it first.
    depth = [label for label in shared if label not in kept and left.sizes([label]) == right.sizes([label])]
    left, right = (_summed(operator, term, kept.union(depth)) for term in (left, right))
    rows, columns = ([label for label in term.labels if label not in shared] for term in (left, right))

    def matrices(term: _Term, down: list[str], across: list[str]) -> Tensor:
        shape = (*term.sizes(batch), math.prod(term.sizes(down)), math.prod(term.sizes(across)))
        return operator.reshaped(term.ordered(operator, batch + down + across), shape)

    product = matrix_product(operator, matrices(left, rows, depth), matrices(right, depth, columns))
    shape = (*product.shape[:-2], *left.sizes(rows), *right.sizes(columns))
    return _Term(operator.reshaped(product, shape), batch + rows + columns)


@converts("Einsum")
def _einsum(operator: Operator, *, equation: str = "") -> Results:
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    texts, tensors = given.split(","), operator.present
    require(len(texts) == len(tensors), f"{equation!r} does not have {len(tensors)} operands")
    operator.unroll(len(tensors), len(tensors))  # each product looks at the labels of all that follow
    terms = [_Term(tensor, _labels(text, len(tensor.shape))) for text, tensor in zip(texts, tensors, strict=True)]
    require(all(len(x.labels) == len(x.tensor.shape) for x in terms), f"{equation!r} does not fit its inputs' ranks")
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        wanted = "..." + "".join(sorted(label for label, count in counts.items() if count == 1 and label.isalpha()))
    labels = _labels(wanted, sum(map(str.isalpha, wanted)) + sum(not label.isalpha() for label in counts))
    require(len(counts.keys() & labels) == len(labels), f"{equation!r} has a new or repeated label in its result")
    result, *others = (_diagonal(operator, term) for term in terms)
    while others:
        following = others.pop(0)
        result = _product(operator, result, following, {*labels, *(x for term in others for x in term.labels)})
    return _summed(operator, result, labels).ordered(operator, labels)
