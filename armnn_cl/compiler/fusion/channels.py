"""Fuses steps along their channels: a step with the slices around it, and like weighted layers with each other.

These rules run after the precision is chosen, and fuse only what agrees in it.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cl.compiler.fusion.moves import Selecting, Strided
from armnn_cl.compiler.fusion.norms import with_prologues
from armnn_cl.compiler.fusion.steps import Part, Step, readers_of
from armnn_cl.compiler.strides import row_major
from armnn_cl.ir.graph import Node
from armnn_cl.ir.packed import as_packed, concatenate
from armnn_cl.ir.sizes import is_open, known_alike, known_divisor, known_equal, typical
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers import ChannelShuffle, Convolution2d, DepthwiseConvolution2d, FullyConnected, Pad, Splitter
from armnn_cl.layers.elementwise import Elementwise

MAX_PARTS = 4  # of one step: each is a store in every unrolled epilogue
MAX_REPEATED_BYTES = 1 << 18  # storing more than this a second time takes longer than the launch that it spares


class ChannelFusion:
    """Fuses the steps of a plan's segments. `halved` and `halves` gain the steps and tensors that it makes."""

    def __init__(self, uses: Counter[Tensor], halved: set[Step], halves: frozenset[Tensor], width: int) -> None:
        self._uses, self._width = uses, width
        self.halved, self.halves = set(halved), set(halves)

    def fuse(self, steps: Sequence[Step]) -> list[Step]:
        """Return one segment's steps."""
        fused = self._with_moved_operands(self._with_siblings(self._with_slices(steps)))
        return [self._like(old, new) for old, new in with_prologues(fused, self._uses).items()]

    def _with_slices(self, steps: Sequence[Step]) -> list[Step]:
        """Let each step store the ranges of channels that later steps would cut from its result."""
        readers, fused = readers_of(steps), dict(zip(steps, steps, strict=True))
        for step in steps:
            result = step.outputs[0]
            if not step.stores_anywhere or not result.shape or is_open(result.shape[-1]):
                continue
            cuts = {x: parts for x in readers[result] if (parts := _channel_ranges(x)) and self._can_store(step, parts)}
            parts = [part for some in cuts.values() for part in some]
            parts += [Part(result, 0)] * (self._uses[result] > len(cuts))
            if cuts and len(parts) <= MAX_PARTS:
                nodes = (*step.nodes, *(node for cut in cuts for node in cut.nodes))
                fused[step] = self._like(step, Step(nodes, step.chain, tuple(parts)))
                for cut in cuts:
                    del fused[cut]
        return list(fused.values())

    def _can_store(self, step: Step, parts: Sequence[Part]) -> bool:
        """A vector that spans two parts is stored lane by lane, which is too much code for a tile of results."""
        result = step.outputs[0]
        edges = [result.shape[-1], *(edge for x in parts for edge in (x.first, x.tensor.shape[-1]))]
        whole_vectors = all(edge % self._width == 0 for edge in edges)
        alike = all((x.tensor in self.halves) == (result in self.halves) and x.tensor.shape[-1] for x in parts)
        return alike and (whole_vectors or isinstance(step.chain[0].layer, Elementwise))

    def _with_moved_operands(self, steps: Sequence[Step]) -> list[Step]:
        """Let each epilogue read in place the slices, paddings and shuffles that only it needs."""
        fused: dict[Tensor, Step] = {}
        for step in steps:
            movers = [fused[x] for x in step.inputs if x in fused and self._can_read(step, fused[x])]
            nodes = list(step.nodes)
            for mover in movers:
                del fused[mover.outputs[0]]
                first_reader = next(n for n, node in enumerate(nodes) if mover.outputs[0] in node.inputs)
                nodes[first_reader:first_reader] = mover.nodes
            moves = tuple(mover.chain[0] for mover in movers)
            fused[step.outputs[0]] = self._like(step, replace(step, nodes=tuple(nodes), moves=moves)) if moves else step
        return list(fused.values())

    def _can_read(self, step: Step, mover: Step) -> bool:
        """Return whether a step's epilogue can load a mover's result from the mover's input."""
        move = mover.chain[0]
        if not (
            step.stores_anywhere and isinstance(move.layer, Selecting | Pad | ChannelShuffle) and move.output.shape
        ):
            return False
        source, result = move.inputs[0], move.output
        reads = sum(node.inputs.count(result) for node in step.chain if isinstance(node.layer, Elementwise))
        alike = known_alike(result.shape, step.outputs[0].shape) and (source in self.halves) == (result in self.halves)
        if not alike or self._uses[result] != reads or source.value is not None or not source.shape:
            return False
        if isinstance(move.layer, ChannelShuffle):  # it is read lane by lane, which is too much code for a tile
            of_channels = move.layer.axis % len(source.shape) == len(source.shape) - 1
            return of_channels and source.dtype.itemsize < 8 and isinstance(step.chain[0].layer, Elementwise)
        if isinstance(move.layer, Pad):
            *others, after = itertools.chain(*move.layer.padding)
            fixed = move.layer.mode == "Constant" and len(move.inputs) == 1
            at_end = fixed and all(known_equal(count, 0) for count in others)
            return at_end and source.dtype.itemsize < 8 and known_divisor(source.shape[-1], after) % self._width == 0
        view = Strided.dense(source.shape).then(move)
        return view is not None and known_equal(view.strides[-1], 1)

    def _with_siblings(self, steps: Sequence[Step]) -> list[Step]:
        """Run like convolutions or products of one tensor as one, and the convolutions behind them side by side."""
        readers, producers = readers_of(steps), {tensor: step for step in steps for tensor in step.writes}
        fused: list[Step] = []
        done: set[Step] = set()
        for step in steps:
            if step in done:
                continue
            source = step.chain[0].inputs[0] if self._is_plain(step) else None
            group = [x for x in readers[source] if x not in done and self._are_alike(step, x)] if source else []
            if source is None or len(group := group[:MAX_PARTS]) < 2:
                fused.append(step)
                continue
            if isinstance(step.chain[0].layer, Convolution2d | FullyConnected):
                fused.append(self._merged(group, ()))
            elif source in producers and producers[source].stores_anywhere and _is_small(source, len(group) - 1):
                fused.append(self._merged(group, (source,) * len(group)))
            else:
                fused += group
            done.update(group)
            while group := self._followers(group, readers):
                fused.append(self._merged(group, tuple(x.chain[0].inputs[0] for x in group)))
                done.update(group)
        return fused

    def _followers(self, group: Sequence[Step], readers: dict[Tensor, list[Step]]) -> list[Step]:
        """Return the only reader of each step's result, if those can be one grouped or depthwise convolution."""
        results = [step.outputs[0] for step in group]
        if any(self._uses[x] != 1 or not readers[x] for x in results):
            return []
        first, *_ = followers = [readers[x][0] for x in results]
        if not all(
            self._are_alike(first, x) and known_alike(x.outputs[0].shape, first.outputs[0].shape) for x in followers
        ):
            return []
        layer, weights = first.chain[0].layer, first.chain[0].inputs[1]
        if isinstance(layer, FullyConnected):
            return []
        # Winograd's algorithm takes no groups.
        return followers if isinstance(layer, DepthwiseConvolution2d) or weights.shape[1:3] == (1, 1) else []

    def _is_plain(self, step: Step) -> bool:
        """Return whether it has float weights, reads one tensor, and has channels that fill whole vectors."""
        node = step.chain[0]
        ungrouped = isinstance(node.layer, Convolution2d) and node.layer.groups == 1
        if step.parts or not (ungrouped or isinstance(node.layer, DepthwiseConvolution2d | FullyConnected)):
            return False
        source, *others = step.inputs
        tensors = (*step.inputs, *(x.output for x in step.chain))
        return (
            all(x.dtype.kind == "f" for x in tensors)
            and source.value is None
            and all(x.value is not None for x in others)
            and all(x.size == 1 for later in step.chain[1:] for x in later.inputs if x.value is not None)
            and all(source not in later.inputs for later in step.chain[1:])
            and all(x.shape == node.output.shape[-1:] for x in node.inputs[2:])
            and node.output.shape[-1] % self._width == 0
        )

    def _are_alike(self, first: Step, second: Step) -> bool:
        """Return whether two steps differ only in their input, their weights and their number of output channels."""
        if not self._is_plain(first) or not self._is_plain(second):
            return False
        ours, theirs = first.chain[0], second.chain[0]
        return (
            known_alike(ours.inputs[0].shape, theirs.inputs[0].shape)
            and known_alike(ours.output.shape[:-1], theirs.output.shape[:-1])
            and ours.inputs[1].shape[1:] == theirs.inputs[1].shape[1:]
            and self._form(first) == self._form(second)
        )

    def _form(self, step: Step) -> list[object]:
        """Return the layers of a step, how they are wired, and the types in which it works.

        A product may differ in its bias, and in how its result is stored. The latter depends on the plan, as when one
        extends a cache, and all plans should merge the same weights.
        """
        numbers, head = {node.output: number for number, node in enumerate(step.chain)}, step.chain[0]
        form: list[object] = [step in self.halved, step.inputs[0] in self.halves]
        form += [packed.form if (packed := as_packed(head.inputs[1].value)) else None]
        if not isinstance(head.layer, FullyConnected):
            form += [step.outputs[0] in self.halves, len(head.inputs)]
        form += [_bias(head).dtype]
        for node in step.chain:
            form += [node.layer, [x.dtype for x in (*node.inputs[: 2 if node is head else None], node.output)]]
        operands = (x for node in step.chain[1:] for x in node.inputs)
        return [*form, *(numbers[x] if x in numbers else x.constant.tobytes() for x in operands)]

    def _merged(self, group: Sequence[Step], joined: tuple[Tensor, ...]) -> Step:
        """Return one step for the group. It reads their common input, or else `joined` side by side."""
        heads, first = [step.chain[0] for step in group], group[0]
        layer, source = heads[0].layer, heads[0].inputs[0]
        assert isinstance(layer, Convolution2d | DepthwiseConvolution2d | FullyConnected)
        if joined:
            source = self._widened(source, source.shape[-1] * len(joined))
            layer = replace(layer, groups=len(joined)) if isinstance(layer, Convolution2d) else layer
        constants = []
        operands = [(x.inputs[1], _bias(x))[: max(len(y.inputs) for y in heads) - 1] for x in heads]
        for axis, *tensors in zip((layer.channel_axis, 0), *operands, strict=False):
            values = concatenate([x.value for x in tensors], axis)
            constants.append(Tensor(tensors[0].name, tensors[0].resized(values.shape), values))
        *starts, columns = itertools.accumulate((x.output.shape[-1] for x in heads), initial=0)
        wide = {node.output: self._widened(node.output, columns) for node in first.chain}
        chain = [Node(heads[0].name, layer, (source, *constants), (wide[heads[0].output],))]
        for node in first.chain[1:]:
            chain.append(Node(node.name, node.layer, tuple(wide.get(x, x) for x in node.inputs), (wide[node.output],)))
        parts = tuple(Part(step.outputs[0], start) for step, start in zip(group, starts, strict=True))
        return self._like(first, Step(tuple(x for step in group for x in step.nodes), tuple(chain), parts, joined))

    def _widened(self, tensor: Tensor, channels: int) -> Tensor:
        wide = Tensor(tensor.name, tensor.resized((*tensor.shape[:-1], channels)))
        if tensor in self.halves:
            self.halves.add(wide)
        return wide

    def _like(self, old: Step, new: Step) -> Step:
        if old in self.halved:
            self.halved.add(new)
        return new


def _bias(node: Node) -> Tensor:
    """Return a weighted layer's bias, or zeros if it has none."""
    if node.inputs[2:]:
        return node.inputs[2]
    return Tensor.of(f"{node.name}/bias", np.zeros(node.output.shape[-1], node.output.dtype))


def _is_small(tensor: Tensor, copies: int) -> bool:
    return not is_open(tensor.size) and copies * typical(tensor.nbytes) <= MAX_REPEATED_BYTES


def _channel_ranges(step: Step) -> list[Part]:
    """Return a step's results, if each is a range of its input's last axis."""
    node = step.chain[0]
    layer, shape = node.layer, node.inputs[0].shape
    if isinstance(layer, Splitter) and layer.axis % len(shape) == len(shape) - 1 and not is_open(*layer.sizes):
        return list(map(Part, node.outputs, itertools.accumulate(layer.sizes, initial=0)))
    view = Strided.dense(shape).then(node) if isinstance(layer, Selecting) else None
    if view is None or not view.shape or is_open(view.start, view.shape[-1]):
        return []
    in_rows = known_alike(view.shape[:-1], shape[:-1]) and view.has_strides(row_major(shape))
    return [Part(node.output, view.start)] if in_rows else []
