"""Random numbers from a counter-based generator, which gives each element without the ones before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl.ir.generator import GENERATOR_INFO
from armnn_cl.ir.graph import Layer, Node, require
from armnn_cl.ir.tensor import Array, DataType, Shape, Tensor, TensorInfo

BLOCK = 4  # the words that one counter gives
_ROUNDS = 10
_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint32)


@dataclass(frozen=True, kw_only=True)
class Random(Layer):
    """Float32 numbers that are uniform in [0, 1), or standard normal, from the generator Philox 4x32-10.

    `state` is three Signed32: a key of two words, and the number of the draw. A `seed` takes that key's place. Layers
    that share a state need a `stream` each.
    """

    operands = ("state",)
    takes_epilogue = False

    operation: Literal["Uniform", "Normal"]
    shape: Shape
    stream: int = 0
    seed: int | None = None

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        require(inputs[0].shape == GENERATOR_INFO.shape, f"its state has the shape {inputs[0].shape}; must have (3,)")
        require(all(0 <= x < 2**64 for x in (self.stream, self.seed or 0)), "its stream and seed must fit 64 bits")
        return [TensorInfo(self.shape, DataType.Float32)]

    def compute(self, node: Node, arrays: Sequence[Array]) -> list[Array]:
        state, size = arrays[0].astype(np.uint32), math.prod(self.shape)
        counters = np.empty((BLOCK, -(-size // BLOCK)), np.uint32)
        counters[0], counters[1], counters[2:] = np.arange(counters.shape[1]), state[2], words(self.stream)[:, None]
        bits = philox(counters, state[:2] if self.seed is None else words(self.seed))
        values = (bits & 0x7FFFFF).astype(np.float32) * np.float32(2.0**-23)
        if self.operation == "Normal":  # by the Box-Muller transform
            radii = np.sqrt(-2 * np.log(np.maximum(values[::2], np.float32(1e-7))))
            angles = np.float32(2 * np.pi) * values[1::2]
            values[::2], values[1::2] = radii * np.sin(angles), radii * np.cos(angles)
        return [values.T.ravel()[:size].reshape(self.shape)]

    def flops(self, node: Node) -> int:
        return 2 * _ROUNDS * node.output.size


def words(number: int) -> Array:
    """Return the low and the high word of a 64-bit number."""
    return np.array([number & 0xFFFFFFFF, number >> 32], np.uint32)


def philox(counters: Array, key: Array) -> Array:
    """Return four random words for each column of four counter words."""
    key = key[:, None]
    for _ in range(_ROUNDS):
        products = (counters[::2] * _MULTIPLIERS)[::-1]
        high = (products >> np.uint64(32)).astype(np.uint32) ^ counters[1::2] ^ key
        counters, key = np.stack([high, products.astype(np.uint32)], 1).reshape(BLOCK, -1), key + _KEY_STEPS
    return counters
