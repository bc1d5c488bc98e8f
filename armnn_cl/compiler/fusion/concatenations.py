"""Fuses concatenations with the slices and transposes around them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from armnn_cl import layers
from armnn_cl.compiler.fusion.matcher import Match, Matcher
from armnn_cl.compiler.fusion.moves import Strided, moves_before, strided_view
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import known_alike, known_equal
from armnn_cl.layers.movement import Picking

Run = tuple[int, int]  # a size and a stride


@dataclass(frozen=True, kw_only=True)
class Interleaved(Picking):
    """The input's elements from `start` on. Each axis of the result is made of finer ones, the outermost first."""

    axes: tuple[tuple[Run, ...], ...]
    start: int


def transposed_concatenation(matcher: Matcher, node: Node) -> Match | None:
    """Match a transpose that undoes those of a concatenation's parts, as behind a detector's heads."""
    if not isinstance(node.layer, layers.Transpose):
        return None
    joining, order = matcher.sole_producer(node.inputs[0], layers.Concat), node.layer.permutation
    if joining is None:
        return None
    sources, absorbed = [], [joining]
    for part in joining.inputs:
        source, view, path = strided_view(part, moves_before(matcher, part))
        turned = replace(view, shape=tuple(view.shape[x] for x in order), strides=tuple(view.strides[x] for x in order))
        if not turned.is_all_of(source) or source.info.quantization != part.info.quantization:
            return None
        sources.append(source)
        absorbed += path
    assert isinstance(joining.layer, layers.Concat)
    layer = layers.Concat(axis=order.index(joining.layer.axis % len(order)))
    return Node(node.name, layer, tuple(sources), node.outputs), absorbed


def concatenated_slices(matcher: Matcher, node: Node) -> Match | None:
    """Match a concatenation of like slices of one tensor, which is how exporters spell a space-to-depth."""
    layer = node.layer
    if not isinstance(layer, layers.Concat) or any(layer.table(x, node.output) is not None for x in node.inputs):
        return None
    sources, views, paths = zip(
        *(strided_view(x, moves_before(matcher, x, shared=True)) for x in node.inputs), strict=True
    )
    first: Strided = views[0]
    absorbed = list(dict.fromkeys(move for path in paths for move in path))
    if not (all(paths) and len(set(sources)) == 1 and matcher.serve_only(absorbed, node)):
        return None
    alike = all(known_alike(view.shape, first.shape) and view.has_strides(first.strides) for view in views)
    if not alike or (grid := _grid([view.start for view in views])) is None:
        return None
    axes: list[tuple[Run, ...]] = [(run,) for run in zip(first.shape, first.strides, strict=True)]
    axes[layer.axis] = (*grid, *axes[layer.axis])
    fused = Node(node.name, Interleaved(axes=tuple(axes), start=first.start), sources[:1], node.outputs)
    return fused, absorbed


def transposed_slices(matcher: Matcher, node: Node) -> Match | None:
    """Match a transpose of what `concatenated_slices` has matched."""
    if not isinstance(node.layer, layers.Transpose):
        return None
    if (before := matcher.sole_producer(node.inputs[0], Interleaved)) is None:
        return None
    assert isinstance(before.layer, Interleaved)
    layer = replace(before.layer, axes=tuple(before.layer.axes[axis] for axis in node.layer.permutation))
    return Node(node.name, layer, before.inputs, node.outputs), [before]


def _grid(starts: Sequence[int]) -> tuple[Run, Run] | None:
    """Return two axes that step through these offsets, if there are any."""
    count, steps = len(starts), [start - starts[0] for start in starts]
    for inner in (inner for inner in range(2, count + 1) if count % inner == 0):
        outer_step = steps[inner % count]
        if all(known_equal(step, n // inner * outer_step + n % inner * steps[1]) for n, step in enumerate(steps)):
            return (count // inner, outer_step), (inner, steps[1])
    return None
