"""Adds the layers of a random operator, in any format."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cl import layers
from armnn_cl.ir.generator import GENERATOR, GENERATOR_INFO
from armnn_cl.ir.graph import Layer, Network, count_draw, infer, require
from armnn_cl.ir.tensor import DataType, Shape, Tensor
from armnn_cl.passes.folding import add_or_fold


@dataclass(frozen=True)
class Drawing:
    """One random operator. Its own `seed` and `stream`, if it has any, take the place of the executor's seed."""

    network: Network
    name: str
    seed: int | None
    stream: int = 0

    def numbers(self, operation: Literal["Uniform", "Normal"], shape: Shape) -> Tensor:
        """Return float32 numbers that no other operator shares, nor another turn of a loop that is written out."""
        state = self.network.states.get(GENERATOR) or self.network.state(GENERATOR, GENERATOR_INFO)
        stream = self.stream ^ count_draw(self.network, (self.seed, self.stream)) << 32
        layer = layers.Random(operation=operation, shape=shape, stream=stream, seed=self.seed)
        return add_or_fold(self.network, layer, [state.current], infer(layer, [state.current], self.name), self.name)[0]

    def class_scores(self, logits: Tensor, count: int) -> Tensor:
        """Return scores with the axes (batch, sample, class), whose largest is at a class that the logits draw.

        That is the Gumbel-max trick, which needs no running sum, and never draws a class whose logit is -inf.
        """
        require(len(logits.shape) == 2, f"its logits have the shape {logits.shape}; must have two axes")
        require(count >= 0, f"it cannot draw {count} samples")
        batch, classes = logits.shape
        logits = self._add(layers.Reshape(shape=(batch, 1, classes)), logits)
        # Beside a large offset the noise would be rounded away.
        largest = self._add(layers.Reduce(operation="Max", axes=(2,), keep_dimensions=True), logits)
        logits = self._add(layers.ElementwiseBinary(operation="Sub"), logits, largest)
        if logits.data_type != DataType.Float32:
            logits = self._add(layers.Cast(data_type=DataType.Float32), logits)
        least = self.network.constant(np.float32(2.0**-24))
        noise = self._add(layers.Maximum(), self.numbers("Uniform", (batch, count, classes)), least)
        for operation in ("Log", "Neg", "Log"):
            noise = self._add(layers.ElementwiseUnary(operation=operation), noise)
        return self._add(layers.ElementwiseBinary(operation="Sub"), logits, noise)

    def _add(self, layer: Layer, *inputs: Tensor) -> Tensor:
        name = f"{self.name}/{type(layer).__name__}"
        return add_or_fold(self.network, layer, inputs, infer(layer, inputs, name), name)[0]
