"""Random ONNX graphs with open sizes: python -m tests.random_sizes COUNT [--first SEED] [--target TARGET].

One executor runs a graph at several sizes. Each result must equal ONNX Runtime's, and that of a plan for that size.
A seed decides the graph, its sizes and, unless one is named, its target. The target "CpuRef" needs no device.
"""

import argparse
import contextlib
import random
import sys
import warnings

import numpy as np
import onnxruntime
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from armnn_cl import Error, Executor
from armnn_cl.placement.targets import target_names
from tests.helpers.harness import difference

ERROR = 1e-4  # relative to a tensor's largest value, as for the graphs of fixed sizes
CHANNELS = (1, 3, 4, 8, 17)
LENGTHS = (2, 3, 4, 5, 7, 8, 9, 16, 19)
MOST_ELEMENTS = 40_000


class Graph:
    """A graph that grows by steps which ONNX Runtime takes at the first sizes. At the others it may be invalid."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.constants = [], []
        channels = self.pick(*CHANNELS)
        declared = self.pick(
            ("n", channels, "h", "w"), (1, channels, "h", "w"), ("n", "h", channels), ("h", "w"), (1, "h", channels)
        )
        other = [self.pick(size, size, 1, f"other {size}") if isinstance(size, str) else size for size in declared]
        self.inputs = {"x": declared, "z": other}
        self.feeds = [self.feed(dict(zip("nhw", sizes, strict=True))) for sizes in self.sizes()]
        self.shapes = {name: array.shape for name, array in self.feeds[0].items()}  # of the float tensors
        self.outputs = ["x"]
        while len(self.outputs) <= 3 + seed % 5:
            self.grow()
        self.outputs = [x for x in self.outputs[1:] if not any(x in node.input for node in self.nodes)]
        self.rng.shuffle(self.feeds)  # so that the plan may be traced at any of the sizes

    def pick(self, *choices):
        return self.rng.choice(choices)

    def sizes(self):
        """Usual ones, equal ones, and those with a 1 or a 0."""
        drawn = [[self.pick(1, 2, 3), self.pick(*LENGTHS), self.pick(*LENGTHS)] for _ in range(7)]
        drawn[1][2] = drawn[1][1]
        drawn[2][self.pick(1, 2)], drawn[3], drawn[4][self.pick(0, 1, 1, 2)] = 1, [1, 1, 1], 0
        return drawn

    def feed(self, sizes):
        sizes |= {f"other {name}": self.pick(size, size, 1) for name, size in sizes.items()}
        return {name: self.normal(*(sizes.get(x, x) for x in shape)) for name, shape in self.inputs.items()}

    def normal(self, *shape):
        return self.numbers.normal(0, 0.5, shape).astype(np.float32)

    def add(self, operator, *inputs, **attributes):
        """Add a node. An input that is no name becomes a constant."""
        names = [x if isinstance(x, str) else f"c{len(self.constants) + index}" for index, x in enumerate(inputs)]
        pairs = zip(inputs, names, strict=True)
        self.constants += [None if x is name else numpy_helper.from_array(np.asarray(x), name) for x, name in pairs]
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def size(self, x, axis):
        return self.add("Gather", self.add("Shape", x), [axis])

    def axis(self, x):
        return self.rng.randrange(len(self.shapes[x]))

    def grow(self):
        x, before = self.pick(self.outputs[-1], self.outputs[-1], self.pick(*self.outputs)), len(self.nodes)
        y = self.pick(*MAKERS)(self, x)
        results = y and self.oracle([y])(self.feeds[0])
        if results and results[y].ndim and 0 < results[y].size <= MOST_ELEMENTS:
            self.shapes[y] = results[y].shape
            self.outputs.append(y)
        else:
            del self.nodes[before:]

    def contents(self, outputs):
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, x) for name, x in self.inputs.items()]
        results, constants = [ValueInfoProto(name=name) for name in outputs], list(filter(None, self.constants))
        graph = helper.make_graph(self.nodes, "random", inputs, results, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9).SerializeToString()

    def oracle(self, outputs):
        """Return a function from a feed to ONNX Runtime's results, or to None if it refuses the graph or the feed."""
        options, session = onnxruntime.SessionOptions(), None
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.enable_mem_reuse = False  # it would take axes of one name to be equal
        with contextlib.suppress(Exception):  # its errors have no base class of their own
            session = onnxruntime.InferenceSession(self.contents(outputs), options)

        def run(feed):
            with contextlib.suppress(Exception):
                return dict(zip(outputs, session.run(None, feed), strict=True))

        return run


def convolution(graph, x):
    if len(shape := graph.shapes[x]) in (3, 4):
        axes, side, groups = len(shape) - 2, graph.pick(1, 3, 3), graph.pick(1, 1, shape[1])
        weights = graph.normal(groups if groups > 1 else graph.pick(*CHANNELS), shape[1] // groups, *[side] * axes)
        padding = graph.pick({"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"pads": [side // 2] * 2 * axes})
        return graph.add("Conv", x, weights, group=groups, strides=[graph.pick(1, 1, 2)] * axes, **padding)
    return None


def transposed_convolution(graph, x):
    if len(shape := graph.shapes[x]) == 4:
        return graph.add("ConvTranspose", x, graph.normal(shape[1], 4, *[graph.pick(2, 3)] * 2), strides=[2, 2])
    return None


def pooling(graph, x):
    if (axes := len(graph.shapes[x]) - 2) in (1, 2):
        window = {"kernel_shape": [3] * axes, "pads": [1] * 2 * axes, "strides": [graph.pick(1, 2)] * axes}
        return graph.add(graph.pick("MaxPool", "AveragePool"), x, **window)
    return None


def resize(graph, x):
    if len(graph.shapes[x]) != 4:
        return None
    how = graph.pick({"mode": "linear"}, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"})
    if graph.pick(False, True):
        return graph.add("Resize", x, "", np.float32([1, 1, 2, graph.pick(2, 0.5, 4)]), **how)
    sizes = graph.add("Concat", graph.add("Shape", x, end=2), graph.add("Shape", "x", start=-2), axis=0)
    return graph.add("Resize", x, "", "", sizes, mode="linear")


def dense(graph, x):
    return graph.add("MatMul", x, graph.normal(graph.shapes[x][-1], graph.pick(*CHANNELS)))


def attention(graph, x):
    if (rank := len(graph.shapes[x])) < 2:
        return None
    scores = graph.add("MatMul", x, graph.add("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2]))
    if graph.pick(False, True):
        scores = graph.add("Add", scores, graph.add("Trilu", filled(graph, scores, -9.0), 1))
    return graph.add("MatMul", graph.add("Softmax", scores), x)


def filled(graph, x, value=0.5):
    return graph.add("ConstantOfShape", graph.add("Shape", x), value=numpy_helper.from_array(np.float32([value])))


def binary(graph, x):
    constant = graph.normal(*graph.pick((), (1,), graph.shapes[x][-1:]))
    other = graph.pick("z", graph.pick(*graph.outputs), graph.pick(*graph.outputs), constant)
    return graph.add(graph.pick("Add", "Sub", "Mul", "Max"), *(x, other)[:: graph.pick(1, -1)])


def unary(graph, x):
    operator = graph.pick("Relu", "Tanh", "Sigmoid", "Softmax")
    return graph.add(operator, x, **({"axis": graph.axis(x)} if operator == "Softmax" else {}))


def reduce(graph, x):
    axis = graph.axis(x)
    if graph.pick(False, True):
        return graph.add("ReduceSum", x, [axis], keepdims=graph.pick(0, 1))
    return graph.add("Sub", x, graph.add(graph.pick("ReduceMean", "ReduceMax"), x, axes=[axis]))


def running_sum(graph, x):
    return graph.add("CumSum", x, graph.axis(x), reverse=graph.pick(0, 1))


def transpose(graph, x):
    return graph.add("Transpose", x, perm=graph.numbers.permutation(len(graph.shapes[x])).tolist())


def reshape(graph, x):
    rows = graph.add("ReduceProd", graph.add("Shape", x, end=-1))
    shape = graph.pick([rows, graph.size(x, -1)], [graph.size(x, 0), [-1]], [[1], graph.size(x, -1), [1], rows])
    return graph.add("Reshape", x, graph.add("Concat", *shape, axis=0), allowzero=int(len(shape) > 2))


def concat(graph, x):
    return graph.add("Concat", x, graph.pick(x, "z", *graph.outputs), axis=graph.axis(x))


def slicing(graph, x):
    axis = graph.axis(x)
    half = graph.add("Div", graph.size(x, axis), [2])
    ranges = [([1], [2**62], 1), ([0], [-1], 1), ([-3], [99], 1), ([0], [4], 2), ([-1], [-(2**62)], -1)]
    start, end, step = graph.pick(*ranges, (half, [2**62], 1), ([0], half, 1), ([5], [0], -2))
    return graph.add("Slice", x, start, end, [axis], [step])


def pad(graph, x):
    axis, rank = graph.axis(x), len(graph.shapes[x])
    rest = graph.add("Mod", graph.add("Neg", graph.size(x, axis)), [4])  # up to a multiple of 4
    pads = [[graph.pick(0, 1)] if index == axis else [0] for index in range(2 * rank)]
    pads[rank + axis] = graph.pick(rest, [2])
    return graph.add("Pad", x, graph.add("Concat", *pads, axis=0))


def tile(graph, x):
    if graph.pick(False, True):
        return graph.add("Expand", graph.add("ReduceSum", x, [graph.axis(x)]), graph.add("Shape", x))
    return graph.add("Tile", x, [graph.pick(1, 1, 2) for _ in graph.shapes[x]])


def positions(graph, x):
    axis = graph.axis(x)
    count = graph.add("Squeeze", graph.size(x, axis))
    if graph.pick(False, True):
        return graph.add("Gather", x, graph.add("Range", 0, count, graph.pick(1, 2, 3)), axis=axis)
    places = graph.add("Cast", graph.add("Range", 0, graph.add("Squeeze", graph.size(x, -1)), 1), to=TensorProto.FLOAT)
    return graph.add("Add", x, graph.add("Sin", places))


def scaling(graph, x):
    size = graph.add("Cast", graph.add("Add", graph.size(x, graph.axis(x)), [1]), to=TensorProto.FLOAT)
    return graph.add("Div", x, graph.add("Sqrt", size))


def selection(graph, x):
    """Data decides a size. It is an input's, so that no rounding can change the decision."""
    chosen = graph.add("Greater", graph.add("Reshape", "x", [-1]), np.float32(0))
    axis = graph.axis(x)
    return graph.add("Compress", x, graph.add("Slice", chosen, [0], graph.size(x, axis)), axis=axis)


def branch(graph, x):
    """A size decides a branch."""
    bodies = {
        name: helper.make_graph([helper.make_node(kind, [x], [out])], name, [], [ValueInfoProto(name=out)])
        for name, kind in (("then_branch", "Neg"), ("else_branch", "Abs"))
        for out in [f"{kind}{len(graph.nodes)}"]
    }
    return graph.add("If", graph.add(graph.pick("Less", "Equal"), graph.size(x, graph.axis(x)), [4]), **bodies)


MAKERS = (*[convolution, binary, slicing] * 3, *[dense, reduce, concat, unary] * 2, transposed_convolution, pooling)
MAKERS += (resize, attention, running_sum, transpose, reshape, pad, tile, positions, scaling, selection, branch)


def target_of(seed):
    return target_names()[seed % len(target_names())]


def problems_of(seed, target, fixed_plans=1):
    """Yield a line for each wrong result. Only the last `fixed_plans` sizes also get a plan of their own."""
    graph = Graph(seed)
    contents, oracle = graph.contents(graph.outputs), graph.oracle(graph.outputs)
    cases = [(feed, rights) for feed in graph.feeds if (rights := oracle(feed))]
    options = {"backends": ["CpuRef"]} if target == "CpuRef" else {"target": target}
    with warnings.catch_warnings(), Executor(contents, **options) as executor:
        warnings.filterwarnings("error", "the OpenCL driver has a fault")
        for number, (feed, rights) in enumerate(cases):
            shapes = {name: array.shape for name, array in feed.items()}
            try:
                ours, others = executor.run(feed), {"ONNX Runtime": rights}
                if number >= len(cases) - fixed_plans:
                    with Executor(contents, input_shapes=shapes, **options) as fixed:
                        others["a fixed plan"] = fixed.run(feed)
            except (Error, UserWarning) as error:
                yield f"seed {seed} on {target} at {shapes}: {error}"
                continue
            for oracle_name, results in others.items():
                for name in graph.outputs:
                    if problem := difference(ours[name], results[name], error=ERROR):
                        yield f"seed {seed} on {target} at {shapes}, by {oracle_name}: {name} {problem}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--target")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "GpuAcc runs on a CPU")
    failures = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            lines = list(problems_of(seed, arguments.target or target_of(seed)))
        except Error as error:
            lines = [f"seed {seed} does not load: {error}"]
        for line in lines:
            print(line, flush=True)
            failures += 1
    print(f"{arguments.count} graphs, {failures} problems")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
