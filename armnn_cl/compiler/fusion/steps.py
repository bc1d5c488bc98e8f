"""Fuses nodes into steps: a first node, and the elementwise ones that its kernel applies before it stores."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from armnn_cl.compiler.fusion import fuse_patterns
from armnn_cl.compiler.strides import aligned_shape
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import (
    known_alike,
)
from armnn_cl.ir.tensor import DataType, Shape, Tensor
from armnn_cl.layers import Cast
from armnn_cl.layers.elementwise import Elementwise
from armnn_cl.placement.scheduler import Segment
from armnn_cl.placement.targets import Target

MAX_NODES = 8  # in a chain: keeps a kernel's arguments within the 1,024 bytes that every device takes

Chain = tuple[Node, ...]


class Part(NamedTuple):
    """A tensor that is a range of a result's last axis, from the channel `first` on."""

    tensor: Tensor
    first: int


@dataclass(frozen=True, eq=False)
class Step:
    """Work of which only the last node's results are stored.

    `nodes` are the network's. `chain` is what is lowered: the same, unless its first node was fused from several.
    If it has `parts`, those are stored in place of the chain's result. If it has `joined` tensors, the chain's first
    input is those side by side. `moves` are slices and the like, whose results only its epilogue reads. The steps of
    a `prologue` make the chain's first input, which is stored too.
    """

    nodes: Chain
    chain: Chain
    parts: tuple[Part, ...] = ()
    joined: tuple[Tensor, ...] = ()
    moves: tuple[Node, ...] = ()
    prologue: tuple["Step", ...] = ()

    @classmethod
    def of(cls, node: Node) -> "Step":
        """Return a step of one node, which is a part of another step's work."""
        return cls((node,), (node,))

    @property
    def inputs(self) -> list[Tensor]:
        """Return what the chain reads, constants too."""
        inner = {node.output for node in self.chain}
        return list(dict.fromkeys(tensor for node in self.chain for tensor in node.inputs if tensor not in inner))

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """Return what the chain gives."""
        return self.chain[-1].outputs

    @property
    def reads(self) -> list[Tensor]:
        """Return the inputs as the network knows them."""
        sources = {node.output: node.inputs[0] for node in self.moves}
        inputs = (*self.joined, *self.inputs[1:]) if self.joined else self.inputs
        if self.prologue:
            inner = {step.outputs[0] for step in self.prologue}
            inputs = [x for step in (*self.prologue, self) for x in step.inputs if x not in inner]
        return list(dict.fromkeys(sources.get(tensor, tensor) for tensor in inputs))

    @property
    def writes(self) -> tuple[Tensor, ...]:
        """Return the network's tensors that the step stores."""
        results = tuple(part.tensor for part in self.parts) or self.outputs
        return (*results, *self.prologue[-1].outputs) if self.prologue else results

    @property
    def is_view(self) -> bool:
        """Return whether the result is the input's memory under another shape or name."""
        return self.chain[0].layer.shares_memory or all(map(_only_renames, self.chain))

    @property
    def stores_anywhere(self) -> bool:
        """Return whether an epilogue does all its stores, and its rows are the result's last axis or more."""
        return self.chain[0].layer.stores_rows and not self.is_view


def _only_renames(node: Node) -> bool:
    return isinstance(node.layer, Cast) and node.inputs[0].dtype == node.output.dtype


def is_bulky(node: Node) -> bool:
    """Return whether its code is so long that a copy for each result of a tile would spill a GPU's registers."""
    return not node.output.quantized and isinstance(node.layer, Elementwise) and node.layer.has_long_code(node)


def count_uses(segments: Sequence[Segment]) -> Counter[Tensor]:
    """Return how often each tensor is read. Leaving a segment counts as once."""
    uses = Counter(tensor for segment in segments for node in segment.nodes for tensor in node.inputs)
    uses.update(tensor for segment in segments for tensor in segment.exports)
    return uses


def readers_of(steps: Sequence[Step]) -> dict[Tensor, list[Step]]:
    """Return the steps whose chains read each tensor, in their order. An unread one has an empty list."""
    readers = defaultdict(list)
    for step in steps:
        for tensor in step.inputs:
            readers[tensor].append(step)
    return readers


def fuse(segments: Sequence[Segment], target: Target) -> list[list[Step]]:
    """Return the steps of each of GpuAcc's segments.

    A tensor that leaves, or that another step reads, is always stored.
    """
    uses, steps = count_uses(segments), []
    for segment in segments:
        origins = fuse_patterns(segment.nodes, uses, target.serial)
        chains = _chains(origins, uses, target)
        steps.append([Step(tuple(original for node in chain for original in origins[node]), chain) for chain in chains])
    return steps


def _chains(nodes: Iterable[Node], uses: Counter[Tensor], target: Target) -> Iterable[Chain]:
    # A chain runs in the place of its last node, where all its operands are ready.
    chains: dict[Tensor, Chain] = {}
    for node in nodes:
        fused: Chain = (node,)
        for ends in _fusable(node, chains, uses) if isinstance(node.layer, Elementwise) else ():
            if _may_fuse(whole := (*(earlier for end in ends for earlier in chains[end]), node), target):
                fused = whole
                for end in ends:
                    del chains[end]
                break
        chains[node.output] = fused
    return chains.values()


def _fusable(node: Node, chains: Mapping[Tensor, Chain], uses: Counter[Tensor]) -> Iterable[list[Tensor]]:
    """Yield a chain's end, then the ends of the chains that fork from it and meet in the node, as in x * f(x)."""
    ends = [x for x in dict.fromkeys(reversed(node.inputs)) if x in chains and uses[x] == node.inputs.count(x)]
    for fork in dict.fromkeys([*(tensor for end in ends for tensor in chains[end][0].inputs), *ends]):
        branches = [end for end in ends if fork in chains[end][0].inputs]
        is_operand = all(isinstance(chains[end][0].layer, Elementwise) for end in branches)  # so that it broadcasts
        if fork in chains and is_operand and _has_shape(fork, node.output.shape):
            readers = [node, *(reader for end in branches for reader in chains[end])]
            if uses[fork] == sum(reader.inputs.count(fork) for reader in readers):
                yield [fork, *branches]


def _has_shape(operand: Tensor, shape: Shape) -> bool:
    return len(operand.shape) == len(shape) and known_alike(aligned_shape(operand.shape, shape), shape)


def _may_fuse(chain: Chain, target: Target) -> bool:
    """Return whether one kernel can do a chain. Only a store rounds to halves, so a cast to them ends it."""
    first, *rest = chain
    if len(chain) > MAX_NODES or len(first.outputs) > 1 or not first.layer.takes_epilogue:
        return False
    if any(isinstance(node.layer, Cast) and node.output.data_type == DataType.Float16 for node in chain[:-1]):
        return False
    # A CPU's kernels loop over a long epilogue, and the error function has no branches there.
    bulky = any(is_bulky(node) and not (target.serial and node.operation in ("Erf", "Gelu")) for node in rest)
    plain = all(isinstance(node.layer, Elementwise) for node in rest)
    return plain and (isinstance(first.layer, Elementwise) or not bulky)
