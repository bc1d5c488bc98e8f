"""Rewrites of a network. They know no device."""

from armnn_cl.graph import Network
from armnn_cl.passes.folding import simplified
from armnn_cl.passes.transposes import cancel_transposes


def rewrite(network: Network) -> Network:
    """A copy with the same results and less work."""
    return cancel_transposes(simplified(network))
