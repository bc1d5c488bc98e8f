"""Matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.errors import ModelError
from armnn_cl.ir.graph import Node, require
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo
from armnn_cl.layers.convolution import Weighted
from armnn_cl.layers.elementwise import broadcast_shapes


@dataclass(frozen=True, kw_only=True)
class FullyConnected(Weighted):
    """Weights have the axes (output, input). The input is cut into rows, unless `keep_dimensions` is set."""

    keep_dimensions: bool = False

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        source, channels, depth = inputs[0], self._channels(inputs, 2), inputs[1].shape[1]
        require(inputs[1].size, f"weights has the empty shape {inputs[1].shape}")
        fits = source.shape[-1:] == (depth,) if self.keep_dimensions else source.size % depth == 0
        require(fits, f"input has the shape {source.shape}, which is not rows of {depth}")
        return [
            source.resized((*source.shape[:-1], channels) if self.keep_dimensions else (source.size // depth, channels))
        ]

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        rows = source.reshape(-1, weights.shape[1])
        if packed := as_packed(weights):
            bands = [rows @ packed.rows(band).astype(rows.dtype, copy=False).T for band in packed.bands()]
            return np.concatenate(bands, 1).reshape(node.output.shape)
        return np.asarray(rows @ weights.T).reshape(node.output.shape)


@dataclass(frozen=True, kw_only=True)
class BatchMatMul(Weighted):
    """input @ weights over the last two axes, either transposed first if it says so. The other axes broadcast."""

    transpose_input: bool = False
    transpose_weights: bool = False

    @property
    def channel_axis(self) -> int:
        return -2 if self.transpose_weights else -1

    def terms(self, node: Node) -> int:
        return node.inputs[0].shape[-2 if self.transpose_input else -1]

    def infer(self, inputs: Sequence[Tensor]) -> list[TensorInfo]:
        left, right = inputs[0].shape, inputs[1].shape
        require(min(len(left), len(right)) >= 2, f"the shapes are {left} and {right}; each must have rank 2 or more")
        columns = self._channels(inputs, len(right))
        rows, depth = reversed(left[-2:]) if self.transpose_input else left[-2:]
        needed = right[-1 if self.transpose_weights else -2]
        require(depth == needed, f"the rows of {left} have {depth} elements; the columns of {right} have {needed}")
        try:
            return [inputs[0].resized((*broadcast_shapes(left[:-2], right[:-2]), rows, columns))]
        except ModelError:
            raise ModelError(f"the batches {left[:-2]} and {right[:-2]} do not broadcast") from None

    def sums(self, node: Node, source: Array, weights: Array) -> Array:
        left = source.swapaxes(-1, -2) if self.transpose_input else source
        return np.asarray(left @ (weights.swapaxes(-1, -2) if self.transpose_weights else weights))
