"""Groups nodes into steps: a first node, and the elementwise ones that its kernel applies before it stores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cl.graph import Node
from armnn_cl.layers import Cast
from armnn_cl.layers.elementwise import Elementwise
from armnn_cl.layers.movement import Movement, View
from armnn_cl.scheduler import Segment
from armnn_cl.tensor import DataType, Tensor

_LONG_FUNCTIONS = {"Erf", "Gelu", "SoftReLu", "Power", "FloorMod", "TruncMod", "Expm1", "Log1p", "Atan2"}
_LONG_FUNCTIONS |= {"Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"}
MAX_NODES = 8  # in a step: keeps a kernel's arguments within the 1,024 bytes that every device takes


@dataclass(frozen=True, eq=False)
class Step:
    """Nodes of which only the last one's results are stored."""

    nodes: tuple[Node, ...]

    @property
    def inputs(self) -> list[Tensor]:
        """What the step reads, constants too."""
        inner = {node.output for node in self.nodes}
        return list(dict.fromkeys(tensor for node in self.nodes for tensor in node.inputs if tensor not in inner))

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """What the step writes."""
        return self.nodes[-1].outputs

    @property
    def is_view(self) -> bool:
        """Whether the result is the input's memory under another shape."""
        return isinstance(self.nodes[0].layer, View)


def is_bulky(node: Node) -> bool:
    """Whether its code is so long that a copy for each result of a tile would spill a GPU's registers."""
    if node.output.quantized or not isinstance(node.layer, Elementwise):
        return False
    divides_integers = node.operation in ("Div", "FloorDiv") and node.output.dtype.kind != "f"
    return divides_integers or node.operation in _LONG_FUNCTIONS


def _can_follow(chain: Sequence[Node], node: Node) -> bool:
    """Only a store rounds to halves, so a cast to them ends the chain."""
    first, last = chain[0], chain[-1]
    if is_bulky(node) and not isinstance(first.layer, Elementwise):
        return False
    rounds = isinstance(last.layer, Cast) and last.output.data_type == DataType.Float16
    return len(chain) < MAX_NODES and len(first.outputs) == 1 and not isinstance(first.layer, Movement) and not rounds


def group(segments: Sequence[Segment]) -> list[list[Step]]:
    """The steps of each of GpuAcc's segments. A tensor that leaves, or has a second reader, is always stored."""
    uses = Counter(tensor for segment in segments for node in segment.nodes for tensor in node.inputs)
    uses.update(tensor for segment in segments for tensor in segment.exports)
    return [_group(segment.nodes, uses) for segment in segments]


def _group(nodes: Sequence[Node], uses: Counter[Tensor]) -> list[Step]:
    # A chain runs in the place of its last node, where all its operands are ready.
    chains: dict[Tensor, tuple[Node, ...]] = {}
    for node in nodes:
        joinable = [
            tensor
            for tensor in (node.inputs if isinstance(node.layer, Elementwise) else ())
            if tensor in chains and uses[tensor] == 1 and tensor.shape == node.output.shape
            if _can_follow(chains[tensor], node)
        ]
        chains[node.output] = (*chains.pop(joinable[-1]), node) if joinable else (node,)
    return [Step(chain) for chain in chains.values()]
