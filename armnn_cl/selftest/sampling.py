"""What the self-test's layers are written with: a network of seeded inputs and weights of one data type."""

import math
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.ir.graph import Layer, Network
from armnn_cl.ir.packed import Packed
from armnn_cl.ir.tensor import Array, DataType, Quantization, Tensor, TensorInfo

_QUANTIZATIONS = {
    DataType.QAsymmS8: Quantization(1 / 64, -3),
    DataType.QAsymmU8: Quantization(1 / 64, 121),
    DataType.QSymmS8: Quantization(1 / 64),
    DataType.QSymmS16: Quantization(2.0**-14),
}


class Sampler:
    """Gathers layers side by side in one network. `data_type` is that of the next inputs, and `label` names layers.

    With `inner`, a layer stands between two others, since precision="fp16" leaves inputs and outputs in float32.
    """

    def __init__(self, inner: bool = False) -> None:
        self.network, self.data_type, self.label = Network(), DataType.Float32, ""
        self.feed: dict[str, Array] = {}
        self._inner, self._generator = inner, np.random.default_rng(0)

    @property
    def quantized(self) -> bool:
        """Whether the data type stands for real numbers through a scale."""
        return self.data_type in _QUANTIZATIONS

    def source(self, *shape: int, info: TensorInfo | None = None) -> Tensor:
        """Return a new operand. Its real numbers lie between -2 and 2."""
        info = info or TensorInfo(shape, self.data_type, _QUANTIZATIONS.get(self.data_type))
        tensor = self._input(info, self._drawn(info, 2))
        return self.add(layers.Activation(operation="TanH"), tensor) if self._inner else tensor

    def indices(self, end: int, *shape: int) -> Tensor:
        """Return a new input of indices below `end`."""
        return self._input(TensorInfo(shape, DataType.Signed32), self._generator.integers(0, end, shape, np.int32))

    def constant(self, *shape: int, reach: float = 1) -> Tensor:
        """Return a constant of the data type. If that is a float, its values lie within the reach."""
        info = TensorInfo(shape, self.data_type, _QUANTIZATIONS.get(self.data_type))
        return self._constant(info, self._drawn(info, reach))

    def weights(self, *shape: int, axis: int = 0) -> tuple[Tensor, Tensor]:
        """Return weights with their output channels along an axis, and a bias. Their sums are about as large as 1."""
        channels = shape[axis]
        reach = math.sqrt(channels / math.prod(shape))
        if not self.quantized:
            return self.constant(*shape, reach=reach), self.constant(channels)
        if self.data_type == DataType.QAsymmU8:
            info = TensorInfo(shape, DataType.QAsymmU8, Quantization(reach / 127, 131))
        else:
            scales = self._generator.uniform(0.5, 1, channels) * reach / 127
            info = TensorInfo(shape, DataType.QSymmS8, Quantization(tuple(scales.tolist()), axis=axis))
        bias = self._generator.integers(-2000, 2000, channels, np.int32)
        return self._constant(info, self._drawn(info, 1)), self.network.constant(bias)

    def packed(self, filters: int, depth: int, bits: int, block: int) -> Tensor:
        """Return float weights that are packed, with a scale and a zero point for each block."""
        blocks = filters, -(-depth // block)
        codes, zeros = (self._generator.integers(0, 1 << bits, shape, np.uint8) for shape in ((filters, depth), blocks))
        scales = self._generator.uniform(1, 2, blocks).astype(np.float32) / math.sqrt(depth << 2 * bits)
        return Tensor.of("constant", Packed.of_integers(codes, bits).scaled(scales, zeros, (1, block)).array)

    def byte_filters(self, *shape: int) -> Tensor:
        """Return float weights that are packed as a dynamic-range model's are."""
        codes = Packed.of_integers(self._generator.integers(-127, 128, shape, np.int8))
        scales = self._generator.uniform(1, 2, (shape[0], 1, 1, 1)) / (128 * math.sqrt(math.prod(shape[1:])))
        return Tensor.of(
            "constant", codes.scaled(scales.astype(np.float32), np.zeros((), np.int8), (1, *shape[1:])).array
        )

    def add(self, layer: Layer, *inputs: Tensor, output: Quantization | TensorInfo | None = None) -> Any:
        """Apply a layer, under the current label."""
        return self.network.add(layer, *inputs, name=self.label, output=output)

    def keep(self, results: Tensor | tuple[Tensor, ...]) -> None:
        """Make a layer's results outputs of the network."""
        for result in results if isinstance(results, tuple) else (results,):
            last = self.add(layers.ReverseV2(axes=(0,)), result) if self._inner else result
            self.network.output(f"y{len(self.network.outputs)}", last)

    def _input(self, info: TensorInfo, values: Array) -> Tensor:
        name = f"x{len(self.feed)}"
        self.feed[name] = values
        return self.network.input(name, info)

    def _constant(self, info: TensorInfo, values: Array) -> Tensor:
        return Tensor("constant", info, values)

    def _drawn(self, info: TensorInfo, reach: float) -> Array:
        shape, dtype = [size or 0 for size in info.shape], info.dtype
        if dtype.kind in "fb":
            values = self._generator.uniform(-reach, reach, shape)
            return np.asarray(values > 0 if dtype.kind == "b" else values, dtype)
        limits = np.iinfo(dtype)
        low = -limits.max if info.data_type == DataType.QSymmS8 else limits.min
        return np.asarray(self._generator.integers(max(low, -(2**15)), min(limits.max, 2**15), shape), dtype)
