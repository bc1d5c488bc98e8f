"""Says which kind of arithmetic a step's kernels do, and how much of it, so that it is judged by the right peak."""

from armnn_cl.runtime.timing import Timing

FLOAT32, FLOAT16 = "float32", "float16"


def arithmetic_of(timing: Timing, has_half: bool) -> str:
    """Return the type of the products in a step's largest launch. A device without halves widens them first."""
    kind = max(timing.launches, key=lambda launch: launch[1])[0] if timing.launches else FLOAT32
    return FLOAT32 if kind == FLOAT16 and not has_half else kind


def executed_flops(timing: Timing, flops: int) -> int:
    """Return what a step's launches do of the layers' `flops`, of which Winograd's algorithm saves some."""
    return sum(count for _, count in timing.launches) if timing.launches else flops
