"""Finds the channel shuffles that exporters spell as reshape, transpose, reshape. As one layer they take any layout."""

from armnn_cl import layers
from armnn_cl.ir.graph import Network, Node
from armnn_cl.ir.sizes import is_open, known_alike, known_equal
from armnn_cl.passes.folding import Copy, simplified


def find_shuffles(network: Network) -> Network:
    """A network with the same results."""
    producers = {node.output: node for node in network.nodes}
    shuffles = {}
    for node in network.nodes:
        middle = producers.get(node.inputs[0]) if isinstance(node.layer, layers.Reshape) else None
        first = producers.get(middle.inputs[0]) if middle and middle.inputs else None
        if first and middle and (layer := _shuffle(first, middle, node)):
            shuffles[node] = Node(node.name, layer, first.inputs, node.outputs)
    if not shuffles:
        return network
    copy = Copy(network)
    for node in network.nodes:
        copy.add(shuffles.get(node, node))
    return simplified(copy.finish())


def _shuffle(first: Node, middle: Node, last: Node) -> layers.ChannelShuffle | None:
    """The first cuts one axis in two, the middle swaps those, and the last joins them."""
    if not (isinstance(first.layer, layers.Reshape) and isinstance(middle.layer, layers.Transpose)):
        return None
    source, cut, order = first.inputs[0], first.output.shape, middle.layer.permutation
    moved = [axis for axis, old in enumerate(order) if axis != old]
    if len(moved) != 2 or moved[1] != moved[0] + 1 or not known_alike(source.shape, last.output.shape):
        return None
    axis = moved[0]
    fits = known_alike(source.shape[: axis + 1], (*cut[:axis], cut[axis] * cut[axis + 1]))
    fits = fits and not is_open(*cut[axis : axis + 2]) and source.info == last.output.info
    fits = fits and source.quantization.axis is None and not known_equal(source.size, 0)
    return layers.ChannelShuffle(groups=cut[axis], axis=axis) if fits else None
