"""Replaces patterns of layers by fewer layers. The rules, in `passes/fusions/`, each look back from a pattern's end."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from armnn_cl.ir.graph import Layer, Network, Node, infer
from armnn_cl.ir.tensor import Tensor, TensorInfo
from armnn_cl.passes.folding import Copy, add_or_fold, simplified


class Rewriter:
    """The new network so far. A rule sees a node whose inputs are in it, and so have been rewritten already."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.producers: dict[Tensor, Node] = {}
        self.readers: Counter[Tensor] = Counter()

    def producer(
        self, tensor: Tensor, layer_type: type[Layer], operation: str | None = None, readers: int = 1
    ) -> Node | None:
        """The node that makes a tensor, if it is of this kind and the tensor has at most so many readers."""
        node = self.producers.get(tensor)
        fits = node and isinstance(node.layer, layer_type) and operation in (None, node.operation)
        return node if fits and self.readers[tensor] <= readers else None

    def add(self, layer: Layer, *inputs: Tensor, name: str, like: TensorInfo | None = None) -> Tensor:
        """Add a layer of one result, with the type and quantization of `like`. It may take a replaced node's name."""
        (info,) = infer(layer, inputs, name)
        return self.put(layer, inputs, [replace(like or info, shape=info.shape)], name)[0]

    def put(self, layer: Layer, inputs: Sequence[Tensor], outputs: Sequence[TensorInfo], name: str) -> Sequence[Tensor]:
        """Add a layer as it is."""
        results = add_or_fold(self.network, layer, inputs, outputs, name)
        if results[0].value is None:
            self.producers.update(dict.fromkeys(results, Node(name, layer, tuple(inputs), tuple(results))))
        return results


Rule = Callable[[Rewriter, Node], Tensor | None]
_RULES: dict[type[Layer], list[Rule]] = defaultdict(list)


def fuses(*layer_types: type[Layer]) -> Callable[[Rule], Rule]:
    """Register a rule for the patterns that end in one of these layers. It returns the new result."""

    def register(rule: Rule) -> Rule:
        for layer_type in layer_types:
            _RULES[layer_type].append(rule)
        return rule

    return register


def fuse_patterns(old: Network) -> Network:
    """A network with the same results, up to rounding."""
    uses = Counter([*(tensor for node in old.nodes for tensor in node.inputs), *old.results])
    copy = Copy(old)
    rewriter = Rewriter(copy.network)
    for node in old.nodes:
        seen = replace(node, inputs=tuple(copy[tensor] for tensor in node.inputs))
        fused = next(filter(None, (rule(rewriter, seen) for rule in _RULES.get(type(node.layer), ()))), None)
        outputs = [tensor.info for tensor in node.outputs]
        results = [fused] if fused else rewriter.put(node.layer, seen.inputs, outputs, node.name)
        copy.tensors.update(zip(node.outputs, results, strict=True))
        rewriter.readers.update({new: uses[tensor] for tensor, new in zip(node.outputs, results, strict=True)})
    # Once the replaced nodes are gone, their names are free for those that took their place.
    return simplified(copy.finish(), names={node.output: node.name for node in rewriter.producers.values()})
