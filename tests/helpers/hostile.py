"""Small files that describe much work, if their arguments are large."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

from tests.helpers.cases.drawing import BOOL, F32, Draw
from tests.helpers.onnx_models import graph, model, node, value_info

X = np.ones(3, np.float32)


def doubling_functions(levels, last="Neg"):
    """Each function calls the next twice."""
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    proto = model([node("f0", ["x"], ["y"], domain="own")], {"x": X})
    proto.opset_import.append(imports[1])
    for level in range(levels):
        inner = f"f{level + 1}" if level + 1 < levels else last
        calls = [node(inner, [x], [y], domain="own" * inner.startswith("f")) for x, y in ("ab", "bc")]
        proto.functions.append(helper.make_function("own", f"f{level}", ["a"], ["c"], calls, imports))
    return proto


def nested_loops(levels, turns, condition="Identity"):
    """Counted loops, each around the next. The innermost adds 1. With "And", a body computes its condition."""

    def loop(level, source, result):
        turn, going, value, again, after = (f"{name}{level}" for name in ("turn", "going", "value", "again", "after"))
        work = loop(level + 1, value, after) if level + 1 < levels else node("Add", [value, "one"], [after])
        nodes = [node(condition, [going] * (1 + (condition == "And")), [again]), work]
        body = graph(nodes, {turn: np.int64(0), going: np.True_, value: X}, [])
        body.output.extend([value_info(again, np.True_), value_info(after, X)])
        return node("Loop", ["turns", "yes", source], [result], body=body)

    constants = {"turns": np.int64(turns), "yes": np.True_, "one": np.float32(1)}
    return model([loop(0, "x", "y")], {"x": X}, constants=constants)


def sparse_onnx(shape, index=1):
    proto = model([node("Add", ["x", "sparse"], ["y"])], {"x": X[:1]})
    values, indices = numpy_helper.from_array(X[:1], "sparse"), numpy_helper.from_array(np.array([index]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, shape))
    return proto


def microsoft_operators():
    steps = ["scale", "zero"]
    calls = [
        ("QLinearAdd", ["x", *steps, "x", *steps, *steps], "a", {}),
        ("QLinearLeakyRelu", ["a", *steps, *steps], "b", {"alpha": 0.1}),
        ("QLinearAveragePool", ["b", *steps, *steps], "c", {"kernel_shape": [2, 2], "channels_last": 0}),
        ("QLinearConcat", [*steps, "c", *steps, "c", *steps], "d", {"axis": 1}),
        ("QLinearSoftmax", ["d", *steps, *steps], "y", {"axis": 1, "opset": 13}),
        ("QGemm", ["matrix", *steps, "weights", *steps, "bias", *steps], "z", {"transB": 1, "alpha": 1.0}),
    ]
    nodes = [node(kind, inputs, [output], domain="com.microsoft", **given) for kind, inputs, output, given in calls]
    feed = {"x": np.ones((1, 2, 4, 4), np.uint8), "matrix": np.ones((2, 3), np.uint8)}
    constants = {"scale": np.float32(0.1), "zero": np.uint8(3), "weights": feed["matrix"], "bias": np.int32([1, 2])}
    return model(nodes, feed, ["y", "z"], constants)


def nested_whiles(levels):
    """Loops that data decides, each around the next."""
    draw = Draw()
    with draw.subgraph() as condition:
        value, zero = draw.input((1,), F32), draw.constant([0], F32)
        draw.graph.outputs = [draw.operator("LESS", [value, zero], [draw.tensor((1,), BOOL)])]
    with draw.subgraph() as body:
        draw.graph.outputs = [draw.operator("NEG", [draw.input((1,), F32)], [draw.tensor((1,), F32)])]

    def loop(body):
        ends = [draw.input((1,), F32)], [draw.tensor((1,), F32)]
        return draw.operator("WHILE", *ends, "While", condSubgraphIndex=condition, bodySubgraphIndex=body)

    for _ in range(levels - 1):
        with draw.subgraph() as outer:
            draw.graph.outputs = [loop(body)]
        body = outer
    return draw.finish(loop(body))


def sparse_tflite(shape):
    """A matrix with one value in its first row."""
    draw = Draw()
    sparse = draw.constant([1], F32)
    level = schema.DimensionMetadataT(format=schema.DimensionType.SPARSE_CSR)
    level.arraySegmentsType = level.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    level.arraySegments, level.arrayIndices = (schema.Int32VectorT(values=x) for x in ([0] + [1] * shape[0], [1]))
    levels = [schema.DimensionMetadataT(denseSize=shape[0]), level]
    draw.graph.tensors[sparse].shape = list(shape)
    draw.graph.tensors[sparse].sparsity = schema.SparsityParametersT(traversalOrder=[0, 1], dimMetadata=levels)
    dense = draw.operator("DENSIFY", [sparse], [draw.result(F32)])
    return draw.finish(draw.operator("ADD", [draw.source((1,), F32), dense], [draw.result(F32)], "Add"))
