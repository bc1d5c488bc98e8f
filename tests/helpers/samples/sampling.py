"""What samplers are written with."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armnn_cl import DataType, Network, Quantization, TensorInfo
from armnn_cl.ir.graph import infer
from armnn_cl.ir.packed import Packed
from armnn_cl.ir.tensor import Tensor
from tests.helpers.cases.drawing import Dice


@dataclass(frozen=True)
class Sampler:
    function: Callable
    steps: int  # by which GpuAcc's quantized result may differ from CpuRef's

    @property
    def family(self):
        return self.function.__module__.rpartition(".")[2]


SAMPLERS = {}


def samples(*layer_types, steps=0):
    """Register `function(sample, data_type, operation)`, which calls `sample.apply` once.

    `data_type` is the first input's, and may be any: the node must be valid, whether or not a backend accepts it.
    Its draws must reach every row of the rule tables.
    """

    def register(function):
        SAMPLERS.update(dict.fromkeys(layer_types, Sampler(function, steps)))
        return function

    return register


class Sample(Dice):
    """One node and its data. `layer_type` is the name that the sampler was called for."""

    def __init__(self, layer_type, seed):
        super().__init__(seed)
        self.layer_type, self.network, self.feed = layer_type, Network(), {}

    def info(self, shape, data_type, quantization=None):
        """A description, with a drawn quantization if the type needs one."""
        if data_type.name.startswith("Q") and quantization is None:
            scale, zero_point = self.quantization(TensorInfo((), data_type, Quantization(1)).dtype)
            quantization = Quantization(scale, 0 if data_type == DataType.QSymmS8 else zero_point)
        return TensorInfo(shape, data_type, quantization)

    def source(self, shape, data_type, quantization=None, values=None):
        """An input, with its data."""
        name, info = f"x{len(self.feed)}", self.info(shape, data_type, quantization)
        self.feed[name] = self.values(shape, info.dtype) if values is None else np.asarray(values, info.dtype)
        return self.network.input(name, info)

    def constant(self, shape, data_type, quantization=None, values=None):
        tensor = self.source(shape, data_type, quantization, values)
        tensor.value = self.feed.pop(tensor.name)
        del self.network.inputs[tensor.name]
        return tensor

    def packed(self, shape, data_type):
        """A float constant that is packed, in any form that the rules take."""
        bits, length = self.pick(2, 4, 8), math.prod(shape[1:])
        block = self.pick(16, length) if len(shape) == 2 else length
        counts = (shape[0], *(-(-size // block) for size in shape[1:]))
        low = self.pick(0, -(1 << bits - 1))
        codes, zeros = (self.rng.integers(low, low + (1 << bits), x, "i1" if low else "u1") for x in (shape, counts))
        scales = self.rng.uniform(1, 2, counts).astype(np.float32) / math.sqrt(length << 2 * bits)
        sides, dtype = (1, *[block] * (len(shape) - 1)), self.info((), data_type).dtype
        values = Packed.of_integers(codes, bits).scaled(scales, self.pick(zeros, zeros * 0), sides, dtype)
        return Tensor.of("packed", values)

    def apply(self, layer, *inputs, result=None):
        """Add the node. `result` is a DataType for its first output, or a TensorInfo whose shape is ignored."""
        infos = infer(layer, inputs, "sample")
        if result is not None:
            kind = self.info((), result) if isinstance(result, DataType) else result
            infos[0] = TensorInfo(infos[0].shape, kind.data_type, kind.quantization)
        self.network.add(layer, *inputs, output=infos)
        self.node = self.network.nodes[-1]


def draw_sample(layer_type, data_type, operation, seed):
    sample = Sample(layer_type, seed)
    SAMPLERS[layer_type].function(sample, data_type, operation)
    return sample


def merged(samples):
    """One network and feed for many samples. Output `i.j` is result j of sample i."""
    network, feed = Network(), {}
    for number, sample in enumerate(samples):
        copies = {
            tensor: network.input(f"{number}.{name}", tensor.info) for name, tensor in sample.network.inputs.items()
        }
        feed |= {f"{number}.{name}": values for name, values in sample.feed.items()}
        node = sample.node
        network.add(node.layer, *(copies.get(x, x) for x in node.inputs), output=[y.info for y in node.outputs])
        for index, tensor in enumerate(network.nodes[-1].outputs):
            network.output(f"{number}.{index}", tensor)
    return network, feed
