"""Recognizes softmax(queries x keys, scaled and masked) x values, with the transposes around it."""

import math
from dataclasses import dataclass, replace
from types import UnionType

from armnn_cl import layers
from armnn_cl.compiler.fusion.matcher import Match, Matcher
from armnn_cl.compiler.fusion.moves import MAX_PATH, Selecting, Strided, is_widening, strided_view
from armnn_cl.compiler.fusion.repeats import Repeating, repeated_view
from armnn_cl.compiler.fusion.rotary import Rotary
from armnn_cl.compiler.strides import broadcast_strides
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.rounding import UNCLAMPED
from armnn_cl.ir.sizes import (
    is_open,
    known_at_least,
    known_equal,
)
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.layers.movement import View

MAX_DEPTH = 256  # of a head, whose queries and results a work-group holds
MAX_MASKS = 3
_Masking = layers.ElementwiseBinary | layers.Where | View


@dataclass(frozen=True)
class Mask:
    """A mask is added to the scores, or with a `fill` it replaces those where its truth is `where`."""

    view: Strided
    fill: float | None = None
    where: bool = True


@dataclass(frozen=True)
class Angles:
    """A rotary embedding that attention applies to its queries. `Rotary` explains the `reach`."""

    cosines: Strided
    sines: Strided
    reach: int


@dataclass(frozen=True, kw_only=True)
class Attention(Layer):
    """Attends over queries, keys, values and masks. If it has `angles`, their cosines and sines are its last inputs.

    Each view has the axes (batches..., position, depth). All have equally many batches, but not always in the same
    axes: heads that share their keys take two axes of that view, of which one has a stride of zero.
    """

    takes_epilogue = False

    queries: Strided
    keys: Strided
    values: Strided
    result: Strided
    masks: tuple[Mask, ...]
    scale: float
    zeroes_undefined: bool  # whether a query whose weights are NaN, as when every key is masked, gives zeros
    angles: Angles | None = None


def attention(matcher: Matcher, node: Node) -> Match | None:
    """Match the pattern that ends in the product with the values."""
    if not _is_product(node) or _flags(node)[0]:
        return None
    path, zeroing = _path(matcher, node.inputs[0], View, scaled=False), []
    if selection := matcher.sole_producer(_reached(node, path), layers.Where):
        zeroing = _zeroing(matcher, selection)
    weights = zeroing[0].inputs[2] if zeroing else _reached(node, path)
    softmax = matcher.sole_producer(weights, layers.Softmax, uses=1 + sum(x.inputs.count(weights) for x in zeroing[1:]))
    if softmax is None or not isinstance(softmax.layer, layers.Softmax) or not _all_floats(softmax):
        return None
    if softmax.layer.beta != 1 or softmax.layer.axis not in (-1, len(weights.shape) - 1):
        return None
    path += [*zeroing, softmax]
    scores, masks = _unmasked(matcher, softmax.inputs[0], path)
    scaling = _path(matcher, scores, View)
    product = matcher.sole_producer(_source(scaling[-1]) if scaling else scores, layers.BatchMatMul)
    if product is None or not _is_product(product):
        return None
    path += [*scaling, product]
    sizes = (*node.output.shape[:-1], node.inputs[0].shape[-1])
    if any(x.output.shape[-2:] != sizes[-2:] or x.output.size != math.prod(sizes) for x in path):
        return None

    queries, keys, values = operands = [
        _operand(matcher, product, 0, _flags(product)[0]),
        _operand(matcher, product, 1, not _flags(product)[1]),
        _operand(matcher, node, 1, _flags(node)[1], scaled=False),
    ]
    if is_open(*(depths := (queries[1].shape[-1], values[1].shape[-1]))) or max(depths) > MAX_DEPTH:
        return None
    layer = Attention(
        queries=queries[1],
        keys=keys[1],
        values=values[1],
        result=Strided.dense(node.output.shape),
        masks=tuple(mask for _, mask in masks),
        scale=math.prod(_factor(x) or 1 for x in (*scaling, *queries[2], *keys[2])),
        zeroes_undefined=bool(zeroing),
    )
    inputs = (*(source for source, _, _ in operands), *(tensor for tensor, _ in masks))
    fused = Node(node.name, layer, inputs, node.outputs)
    path += [x for _, _, moved in operands for x in moved]
    return _with_rotary(matcher, fused, path) or (fused, path)


def _with_rotary(matcher: Matcher, node: Node, absorbed: list[Node]) -> Match | None:
    """Let the attention of a single query rotate that query as it loads it."""
    layer, before = node.layer, matcher.sole_producer(node.inputs[0], Rotary)
    assert isinstance(layer, Attention)
    shape = layer.queries.shape
    if before is None or not known_equal(shape[-2], 1) or not layer.queries.is_all_of(before.output):
        return None
    assert isinstance(before.layer, Rotary)
    source, *tables = before.inputs
    views = before.layer.view, *(_broadcast(Strided.dense(table.shape), before.output.shape) for table in tables)
    queries, cosines, sines = (view.reshaped(shape) for view in views)
    if not (queries and cosines and sines and shape[-1] == before.output.shape[-1]):
        return None
    layer = replace(layer, queries=queries, angles=Angles(cosines, sines, before.layer.reach))
    return Node(node.name, layer, (source, *node.inputs[1:], *tables), node.outputs), [*absorbed, before]


def transposed_attention(matcher: Matcher, node: Node) -> Match | None:
    """Match a transpose behind attention, which can store its result in that order if the depth stays last."""
    before = matcher.sole_producer(node.inputs[0], Attention) if isinstance(node.layer, layers.Transpose) else None
    if before is None:
        return None
    assert isinstance(before.layer, Attention) and isinstance(node.layer, layers.Transpose)
    order, stored = node.layer.permutation, Strided.dense(node.output.shape).strides
    if order[-1] != len(order) - 1 or not before.layer.result.is_dense:
        return None
    result = replace(before.layer.result, strides=tuple(stored[order.index(axis)] for axis in range(len(order))))
    return Node(before.name, replace(before.layer, result=result), before.inputs, node.outputs), [before]


def narrowed_attention(matcher: Matcher, node: Node) -> Match | None:
    """Match a cast to halves behind attention, which rounds its result as it stores it."""
    narrows = isinstance(node.layer, layers.Cast) and node.output.dtype == "float16"
    before = matcher.sole_producer(node.inputs[0], Attention) if narrows else None
    return (Node(before.name, before.layer, before.inputs, node.outputs), [before]) if before else None


def _all_floats(node: Node) -> bool:
    return all(tensor.dtype.kind == "f" for tensor in (*node.inputs, node.output))


def _is_product(node: Node) -> bool:
    plain = isinstance(node.layer, layers.BatchMatMul) and node.layer.clamp == UNCLAMPED and len(node.inputs) == 2
    return plain and _all_floats(node)


def _flags(product: Node) -> tuple[bool, bool]:
    assert isinstance(product.layer, layers.BatchMatMul)
    return product.layer.transpose_input, product.layer.transpose_weights


def _source(node: Node) -> Tensor:
    return next((tensor for tensor in node.inputs if tensor.value is None), node.inputs[0])


def _reached(node: Node, path: list[Node]) -> Tensor:
    return (path[-1] if path else node).inputs[0]


def _scalar(tensor: Tensor) -> float | None:
    return float(tensor.constant.item()) if tensor.value is not None and tensor.size == 1 else None


def _is_arithmetic(node: Node, *operations: str) -> bool:
    plain = isinstance(node.layer, layers.ElementwiseBinary) and node.layer.clamp == UNCLAMPED
    return plain and node.operation in operations and _all_floats(node)


def _factor(node: Node) -> float | None:
    """Return what a node multiplies by, if that is all it does and the factor can move without leaving the floats."""
    if not _is_arithmetic(node, "Mul", "Div"):
        return None
    number = _scalar(node.inputs[1]) or (_scalar(node.inputs[0]) if node.operation == "Mul" else None)
    if number is None or not 2**-10 < abs(number) < 2**10:
        return None
    return number if node.operation == "Mul" else 1 / number


def _path(
    matcher: Matcher, tensor: Tensor, kind: type[Layer] | UnionType, scaled: bool = True, widened: bool = False
) -> list[Node]:
    """Return the nodes of a kind, the scalings and the casts that lead to a tensor and to nothing else, last first."""
    path: list[Node] = []
    while len(path) < MAX_PATH and (node := matcher.sole_producer(tensor, Layer)):
        if not (isinstance(node.layer, kind) or (scaled and _factor(node)) or (widened and is_widening(node))):
            break
        path.append(node)
        tensor = _source(node)
    return path


def _zeroing(matcher: Matcher, selection: Node) -> list[Node]:
    """Return the nodes of where(x != x, 0, x)."""
    condition, chosen, weights = selection.inputs
    test = matcher.sole_producer(condition, layers.Comparison)
    fits = test and test.operation == "NotEqual" and test.inputs == (weights, weights) and _scalar(chosen) == 0
    return [selection, test] if test and fits else []


def _unmasked(matcher: Matcher, scores: Tensor, path: list[Node]) -> tuple[Tensor, list[tuple[Tensor, Mask]]]:
    """Return the scores before any mask, and the masks in their order. Their nodes join the path."""
    masks: list[tuple[Tensor, Mask]] = []
    while len(masks) < MAX_MASKS and (node := matcher.sole_producer(scores, _Masking)):
        operands, shape = node.inputs, node.output.shape
        if isinstance(node.layer, View):
            scores = operands[0]
        elif _is_arithmetic(node, "Add"):
            scores, mask = operands if _leads_to_product(matcher, operands[0]) else operands[::-1]
            if mask.value is None or mask.value.any():
                masks.insert(0, (mask, Mask(_broadcast(Strided.dense(mask.shape), shape))))
        elif isinstance(node.layer, layers.Where) and (fills := [x for x in operands[1:] if _scalar(x) is not None]):
            where, view = fills[0] is operands[1], _broadcast(Strided.dense(operands[0].shape), shape)
            masks.insert(0, (operands[0], Mask(view, _scalar(fills[0]), where)))
            scores = operands[2 if where else 1]
        else:
            break
        path.append(node)
    return scores, masks


def _leads_to_product(matcher: Matcher, tensor: Tensor, depth: int = 0) -> bool:
    node = matcher.sole_producer(tensor, layers.BatchMatMul | _Masking)
    if node is None or depth > MAX_PATH:
        return False
    return _is_product(node) or any(_leads_to_product(matcher, x, depth + 1) for x in node.inputs)


def _operand(
    matcher: Matcher, product: Node, index: int, transposed: bool, scaled: bool = True
) -> tuple[Tensor, Strided, list[Node]]:
    """Return an operand's view, for each of the product's batches. Its factors are taken too if it may be `scaled`."""
    tensor = product.inputs[index]
    batches, path = product.output.shape[:-2], _path(matcher, tensor, Selecting | View | Repeating, scaled, True)
    count = next((n for n, node in enumerate(path) if isinstance(node.layer, Repeating)), len(path))
    if not (found := repeated_view(path, count, batches) if count < len(path) else None):
        source, view, absorbed = strided_view(tensor, path[:count])
        found = source, _broadcast(view, (*batches, *view.shape[-2:])), absorbed
    if not all(known_at_least(stride, 0) for stride in found[1].strides[-2:]):  # a kernel clamps offsets, not indices
        found = tensor, _broadcast(Strided.dense(tensor.shape), (*batches, *tensor.shape[-2:])), []
    source, view, absorbed = found
    if transposed:
        shape, strides = ((*axes[:-2], axes[-1], axes[-2]) for axes in (view.shape, view.strides))
        view = replace(view, shape=shape, strides=strides)
    return source, view, absorbed


def _broadcast(view: Strided, shape: Shape) -> Strided:
    return replace(view, shape=shape, strides=broadcast_strides(view.shape, shape, view.strides))
