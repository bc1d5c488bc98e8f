"""Random whole graphs on GpuAcc against CpuRef: python -m tests.random_graphs COUNT [--first SEED] [--device DEVICE].

A seed decides a graph and its target. Each graph has its own executor and buffers, but several share a program.
"""

import argparse
import contextlib
import math
import re
import sys
import warnings

import numpy as np
import pyopencl as cl
import pytest

from armnn_cl import DataType, Error, Executor, Quantization, TensorInfo, layers
from armnn_cl.folders import cache_folder
from armnn_cl.placement.targets import target_for, target_names
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl.devices import choose_device, list_devices
from armnn_cl.runtime.opencl.memory import DeviceMemory
from tests.helpers.harness import difference, lowered
from tests.helpers.samples.sampling import Sample
from tests.helpers.samples.weighted import CLAMPS, apply_weighted, weighted_fields

ERROR = 1e-4  # of floats, relative to a tensor's largest value: ten times a single layer's, for up to a dozen in a row
CHANNELS = (1, 3, 4, 5, 8, 12, 16, 17, 24, 32, 35, 48)
MOST_ELEMENTS = 40_000
BATCH = 4  # graphs in one program


class Graph(Sample):
    """8-bit graphs have only layers that are exact, since a difference of one step would grow."""

    def __init__(self, seed):
        super().__init__("", seed)
        self.data_type = self.pick(DataType.Float32, DataType.Float32, DataType.QAsymmS8, DataType.QAsymmU8)
        self.tensors = [self.source(self.picture(), self.data_type) for _ in range(self.pick(1, 1, 2))]
        for _ in range(self.size(5, 12)):
            x = self.pick(self.tensors[-1], self.tensors[-1], self.pick(*self.tensors))
            (slicing if x.size > MOST_ELEMENTS else self.pick(*MAKERS))(self, x)
        read = {tensor for node in self.network.nodes for tensor in node.inputs}
        for tensor in (tensor for node in self.network.nodes for tensor in node.outputs):
            if tensor not in read or not self.size(0, 7):
                self.network.output(f"y{len(self.network.outputs)}", tensor)

    def picture(self):
        return self.pick(1, 1, 2), self.size(1, 13), self.size(1, 13), self.pick(*CHANNELS)

    def apply(self, layer, *inputs, result=None):
        super().apply(layer, *inputs, result=result)
        self.tensors += self.node.outputs
        return self.node.output

    def rescaled(self, layer, *inputs):
        """Apply a layer whose result has a quantization of its own."""
        return self.apply(layer, *inputs, result=inputs[0].data_type)

    def axis(self, x):
        return self.size(-len(x.shape), len(x.shape) - 1)

    def spatial(self, x):
        """The tensor at rank 4."""
        shape = (1, 1, 1, *x.shape)[-3:]
        return x if len(x.shape) == 4 else self.apply(layers.Reshape(shape=(-1, *shape)), x)

    def partner(self, x, fits, shape):
        """A tensor of the graph whose shape fits, perhaps x itself; or a new input or constant of the given shape."""
        found = [tensor for tensor in self.tensors if tensor.data_type == x.data_type and fits(tensor.shape)]
        others = [tensor for tensor in found if tensor is not x]
        if (choices := self.pick(others, others, others, found, [])) != []:
            return self.pick(*choices)
        return self.pick(self.source, self.constant)(shape, x.data_type)

    def window(self, x, side, dilation=1):
        """A stride, and enough padding for one window."""
        reach, padding = (side - 1) * dilation + 1, []
        for size in x.shape[1:3]:
            before, after = self.pick((reach // 2,) * 2, (reach // 2,) * 2, (0, 0), (0, reach // 2))
            padding.append((before, after) if before + size + after >= reach else (reach // 2,) * 2)
        return {"stride": (self.pick(1, 1, 2),) * 2, "padding": padding}


def convolution(graph, x):
    x, side, dilation = graph.spatial(x), graph.pick(1, 3), graph.pick(1, 1, 1, 2)
    groups = graph.pick(1, 1, 1, math.gcd(x.shape[-1], 4))
    fields = graph.window(x, side, dilation) | weighted_fields(graph) | {"dilation": (dilation,) * 2, "groups": groups}
    channels = -(-graph.pick(x.shape[-1], *CHANNELS) // groups) * groups
    apply_weighted(graph, layers.Convolution2d(**fields), x, (channels, side, side, x.shape[-1] // groups))


def depthwise(graph, x):
    x, side = graph.spatial(x), graph.pick(3, 3, 5)
    layer = layers.DepthwiseConvolution2d(**graph.window(x, side), **weighted_fields(graph))
    apply_weighted(graph, layer, x, (1, side, side, x.shape[-1] * graph.pick(1, 1, 1, 2)))


def fully_connected(graph, x):
    layer = layers.FullyConnected(keep_dimensions=graph.pick(False, True), **weighted_fields(graph))
    apply_weighted(graph, layer, x, (graph.pick(*CHANNELS), x.shape[-1]))


def matmul(graph, x):
    """Of two computed tensors, as in attention. A bounded left side keeps the products' errors small."""
    x = graph.spatial(x)
    if x.size // x.shape[-1] * x.shape[-2] <= MOST_ELEMENTS:
        right = graph.partner(x, lambda shape: shape == x.shape, x.shape)
        graph.rescaled(layers.BatchMatMul(transpose_weights=True), softmax(graph, x, -1), right)


def pooling(graph, x):
    x, side = graph.spatial(x), graph.pick(2, 3)
    operation = graph.pick("Max", "Average")
    graph.apply(layers.Pooling2d(operation=operation, window=(side, side), **graph.window(x, side)), x)


def pad(graph, x):
    padding = [(graph.pick(0, 0, 1, 2), graph.pick(0, 1)) for _ in x.shape]
    padded = graph.apply(layers.Pad(padding=[(0, 0), *padding[1:]]), x)
    graph.pick(convolution, depthwise, pooling, lambda *_: None)(graph, padded)


def concat(graph, x):
    axis = graph.pick(-1, graph.axis(x)) % len(x.shape)

    def fits(shape):
        return len(shape) == len(x.shape) and np.array_equal(np.delete(shape, axis), np.delete(x.shape, axis))

    shape = (*x.shape[:axis], graph.pick(1, 3, 8), *x.shape[axis + 1 :])
    graph.apply(layers.Concat(axis=axis), x, *(graph.partner(x, fits, shape) for _ in range(graph.pick(1, 1, 2))))


def split(graph, x):
    if (size := x.shape[axis := graph.axis(x)]) > 1:
        first = graph.size(1, size - 1)
        graph.apply(layers.Splitter(sizes=(first, size - first), axis=axis), x)


def transpose(graph, x):
    graph.apply(layers.Transpose(permutation=graph.rng.permutation(len(x.shape)).tolist()), x)


def reshape(graph, x):
    shapes = (
        (-1, x.shape[-1]),
        (x.shape[0], -1, 1 if len(x.shape) == 1 else x.shape[-1]),
        x.shape[::-1],
        (1, *x.shape),
    )
    graph.apply(layers.Reshape(shape=graph.pick(*(shape for shape in shapes if len(shape) <= 5))), x)


def slicing(graph, x):
    begin = [graph.size(0, size // 2) for size in x.shape]
    if graph.pick(False, True):
        graph.apply(layers.Slice(begin=begin, size=[(size + 1) // 2 for size in x.shape]), x)
    else:
        stride = [graph.pick(1, 1, 2, -1) for _ in begin]
        graph.apply(layers.StridedSlice(begin=begin, end=[None] * len(begin), stride=stride), x)


def resize(graph, x):
    layer = layers.Resize(operation="NearestNeighbor", size=(graph.size(1, 13), graph.size(1, 13)))
    graph.apply(layer, graph.spatial(x))


def softmax(graph, x, axis=None):
    axis = axis or graph.pick(-1, graph.axis(x))
    if not x.quantized:
        return graph.apply(layers.Softmax(axis=axis), x)
    result = TensorInfo((), x.data_type, Quantization(1 / 256, np.iinfo(x.dtype).min))
    return graph.apply(layers.Softmax(axis=axis, rounding="FixedPoint"), x, result=result)


def reduce(graph, x):
    """Often with the broadcast that follows it in a squeeze-and-excite block."""
    layer = layers.Reduce(
        operation=graph.pick("Mean", "Max"), axes=[graph.axis(x), graph.axis(x)], keep_dimensions=True
    )
    reduced = graph.apply(layer, x)
    if graph.pick(False, True):
        graph.rescaled(layers.ElementwiseBinary(operation=graph.pick("Mul", "Sub")), x, reduced)


def binary(graph, x):
    def fits(shape):
        pairs = list(zip(shape[::-1], x.shape[::-1], strict=False))
        return all(1 in pair or len(set(pair)) == 1 for pair in pairs) and (
            math.prod(np.broadcast_shapes(shape, x.shape)) <= MOST_ELEMENTS
        )

    shape = [graph.pick(1, size, size) for size in x.shape[graph.size(0, len(x.shape)) :]]
    operands = (x, graph.partner(x, fits, shape))[:: graph.pick(1, -1)]
    operation = graph.pick("Add", "Add", "Sub", "Mul", "Maximum")
    graph.rescaled(layers.ElementwiseBinary(operation=operation, clamp=graph.pick(*CLAMPS)), *operands)


def activation(graph, x):
    graph.rescaled(layers.Activation(operation=graph.pick("ReLu", "Sigmoid", "TanH", "HardSwish")), x)


def convert(graph, x):
    if x.quantized:
        other = graph.pick(DataType.QAsymmS8, DataType.QAsymmU8, DataType.Float32)
        graph.apply(layers.Dequantize() if other == DataType.Float32 else layers.Quantize(), x, result=other)


MAKERS = (
    *[convolution, binary] * 4,
    *[depthwise, activation, concat] * 2,
    fully_connected,
    matmul,
    pooling,
    pad,
    split,
)
MAKERS += (transpose, reshape, slicing, resize, softmax, reduce, convert)


def target_of(seed):
    return target_names()[seed % len(target_names())]


@contextlib.contextmanager
def one_program(graphs, target):
    """Builds all the graphs' first kernels at once, for any source that has no others: a name stands for its text."""
    lowerings = [lowered(graph.network, target) for graph in graphs]
    launches = [launch for x in lowerings for step in x.steps for launch in next(x.candidates(step)).launches]
    sources, programs, build = {launch.name: launch.source for launch in launches}, [], compiler.build

    def shared(context, device, source, cache):
        if not sources.keys() >= set(re.findall(r"\bkernel\b[^{;]*?\bvoid (\w+)\(", source) or [None]):
            return build(context, device, source, cache)
        programs[:] = programs or [build(context, device, "\n".join(sources.values()), cache)]
        return programs[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "build", shared)
        yield


def problems_of(graph, **options):
    """The second run finds the first one's values in its buffers."""
    rights = Executor(graph.network, ["CpuRef"]).run(graph.feed)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the OpenCL driver has a fault")
        with Executor(graph.network, ["GpuAcc"], **options) as executor:
            runs = [executor.run(graph.feed) for _ in range(2)]
    for name, right in rights.items():
        if problem := next(filter(None, (difference(run[name], right, error=ERROR) for run in runs)), None):
            yield f"{graph.network.outputs[name].name} {problem}"


def check(seeds, device=None):
    """Yields a line for each output that differs."""
    chosen = choose_device(list_devices(cache_folder()), device)
    context = cl.Context([chosen.handle])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cl, "Context", lambda _: context)
        for target in target_names():
            own = [seed for seed in seeds if target_of(seed) == target]
            for start in range(0, len(own), BATCH):
                graphs = {seed: Graph(seed) for seed in own[start : start + BATCH]}
                with one_program(graphs.values(), target_for(chosen.facts, target)):
                    for seed, graph in graphs.items():
                        try:
                            problems = list(problems_of(graph, device=device, target=target))
                        except (Error, UserWarning) as error:
                            problems = [str(error)]
                        yield from (f"seed {seed} on {target}: {problem}" for problem in problems)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--device")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "GpuAcc runs on a CPU")
    allocate = DeviceMemory.allocate

    def dirty(self, size):
        buffer = allocate(self, size)
        queue = cl.CommandQueue(buffer.context)
        cl.enqueue_fill_buffer(queue, buffer, np.uint8(0xFF), 0, size).wait()
        return buffer

    DeviceMemory.allocate = dirty  # as conftest.py does under pytest
    failures = 0
    for line in check(range(arguments.first, arguments.first + arguments.count), arguments.device):
        print(line, flush=True)
        failures += 1
    print(f"{arguments.count} graphs, {failures} problems")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
