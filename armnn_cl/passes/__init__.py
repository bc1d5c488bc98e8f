"""Rewrites of a network. They know no device."""

from armnn_cl.ir.graph import Network
from armnn_cl.passes import fusions  # noqa: F401 (they register rules)
from armnn_cl.passes.folding import simplified
from armnn_cl.passes.lines import delay_line_reshapes
from armnn_cl.passes.patterns import fuse_patterns
from armnn_cl.passes.shuffles import find_shuffles
from armnn_cl.passes.transposes import cancel_transposes


def rewrite(network: Network) -> Network:
    """A copy with the same results and less work."""
    return cancel_transposes(find_shuffles(simplified(network)))


def rewrite_and_fuse(network: Network) -> Network:
    """Like `rewrite`, for a format whose exporters spell layers out. Results may round differently."""
    return delay_line_reshapes(fuse_patterns(rewrite(network)))
