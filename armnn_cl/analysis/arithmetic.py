"""Says which kind of arithmetic a step's kernels do, and how much of it, so that it is judged by the right peak."""

import math
import re

from armnn_cl.runtime.timing import Timing

FLOAT32, FLOAT16, INT8 = "float32", "float16", "int8"

# The text of a kernel shows what it does whichever lowering chose it: dot.mako's function, or a branch for halves.
_DOT_PRODUCT = re.compile(r"_dot\d+\(")
_HALF_PRODUCTS = "#ifdef HALF_ARITHMETIC"
_WINOGRAD = re.compile(r"Winograd (\d+)x\d+")


def arithmetic_of(timing: Timing, has_half: bool) -> str:
    """Return the type of a step's products. Narrow values that are widened first count as float32."""
    if _DOT_PRODUCT.search(timing.source):
        return INT8
    return FLOAT16 if has_half and _HALF_PRODUCTS in timing.source else FLOAT32


def executed_flops(timing: Timing, flops: int) -> int:
    """Return what is left of the layers' `flops` after the products that Winograd's algorithm saves."""
    if not (match := _WINOGRAD.match(timing.label)):
        return flops
    side, node = int(match[1]), next(node for node in timing.nodes if node.type == "Convolution2d")
    batch, height, width, _ = node.output.shape
    outputs, rows, columns, inputs = node.inputs[1].shape
    tiles = batch * math.ceil(height / side) * math.ceil(width / side)
    return flops + 2 * outputs * inputs * (tiles * (side + 2) ** 2 - batch * height * width * rows * columns)
