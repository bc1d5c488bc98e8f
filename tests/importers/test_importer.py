"""What TFLite files hold besides single operators."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given
from hypothesis import strategies as st

import armnn_cl
from armnn_cl import Executor, InputError, ModelError, UnsupportedError
from armnn_cl.cli.demo import MODEL
from tests.helpers.cases.drawing import BOOL, F32, I8, I32, Draw
from tests.helpers.harness import assert_same, litert

BOTH = pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])


def binary(draw, name, first, second, dtype=F32, shape=()):
    return draw.operator(name, [first, second], [draw.tensor(shape, dtype)])


def placed(executor):
    return [(layer.type, layer.backend) for layer in executor.report.layers]


@BOTH
@pytest.mark.parametrize("dtype", [np.dtype(np.float16), I8])
def test_weights_behind_a_dequantize_are_constants(backend, dtype):
    draw = Draw()
    stored = draw.constant(draw.values((5, 1, 1, 3), dtype), dtype, draw.quantization(dtype))
    weights = draw.operator("DEQUANTIZE", [stored], [draw.tensor((5, 1, 1, 3), F32)])
    inputs = [draw.source((1, 4, 4, 3), F32), weights, draw.constant(np.zeros(5, F32))]
    contents = draw.finish(draw.operator("CONV_2D", inputs, [draw.result(F32)], "Conv2D", strideH=1, strideW=1))
    executor = Executor(contents, [backend])
    assert placed(executor) == [("Convolution2d", backend)]
    assert_same(executor.run(draw.feed), litert(contents, draw.feed))


@BOTH
def test_open_sizes_come_from_each_run_and_their_arithmetic_folds(backend):
    draw = Draw()
    source = draw.input((-1, -1, 4), F32, name="x")
    shape = draw.operator("SHAPE", [source], [draw.tensor((3,), I32)], "Shape", outType=schema.TensorType.INT32)
    doubled = binary(draw, "MUL", shape, draw.integers([1, 2, 0]), I32, (3,))
    wanted = binary(draw, "ADD", doubled, draw.integers([0, 0, 2]), I32, (3,))
    reshaped = binary(draw, "RESHAPE", source, wanted, shape=(-1, -1, 2))
    contents = draw.finish(draw.operator("RELU", [reshaped], [draw.tensor((-1, -1, 2), F32, name="y")]))
    executor = Executor(contents, [backend])
    assert (executor.inputs["x"].shape, executor.outputs["y"].shape) == ((None, None, 4), (None, None, 2))
    assert "(1, 1, 4)" in executor.report.notes[0]
    for sizes in [(2, 3), (1, 5), (2, 3)]:
        feed = {"x": draw.values((*sizes, 4), F32)}
        assert_same(executor.run(feed), litert(contents, feed))
    assert placed(executor) == [("Reshape", backend), ("Activation", backend)]
    assert not executor.report.notes
    assert Executor(contents, ["CpuRef"], input_shapes={"x": (7, 1, 4)}).outputs["y"].shape == (7, 2, 2)


def test_a_size_that_the_model_cannot_take_is_the_inputs_fault():
    draw = Draw()
    contents = draw.finish(binary(draw, "RESHAPE", draw.input((-1, 4), F32), draw.integers([2, 2])))
    with pytest.raises(InputError, match=r"cannot take the shapes .*\(3, 4\).*cannot become \(2, 2\)"):
        Executor(contents, ["CpuRef"]).run(np.zeros((3, 4), F32))


def branching(draw, condition):
    branches = []
    for name in ("ADD", "MUL"):
        with draw.subgraph() as index:
            draw.graph.outputs = [binary(draw, name, draw.input((3,), F32), draw.constant([2, 3, 4], F32), shape=(3,))]
        branches.append(index)
    options = {"thenSubgraphIndex": branches[0], "elseSubgraphIndex": branches[1]}
    return draw.finish(
        draw.operator("IF", [condition, draw.source((3,), F32)], [draw.tensor((3,), F32)], "If", **options)
    )


@pytest.mark.parametrize("taken", [True, False])
@pytest.mark.parametrize("constant", [True, False])
def test_if(taken, constant):
    draw = Draw()
    contents = branching(draw, draw.constant([taken]) if constant else draw.source((1,), BOOL, values=[taken]))
    executor = Executor(contents, ["GpuAcc"])
    assert placed(executor) == [("ElementwiseBinary", "GpuAcc")]
    assert_same(executor.run(draw.feed), litert(contents, draw.feed))


def looping(draw, limit):
    """Squares and halves a vector `limit` times, and hands a constant shape through the loop."""

    def variables():
        return [draw.input(shape, dtype) for shape, dtype in [((), I32), ((), I32), ((1,), I32), ((3,), F32)]]

    with draw.subgraph() as condition:
        count, end, _, _ = variables()
        draw.graph.outputs = [binary(draw, "LESS", count, end, BOOL)]
    with draw.subgraph() as body:
        count, end, shape, values = variables()
        halved = binary(
            draw, "MUL", binary(draw, "RESHAPE", values, shape, shape=(3,)), draw.constant(0.5, F32), shape=(3,)
        )
        draw.graph.outputs = [binary(draw, "ADD", count, draw.integers(1), I32), end, shape, halved]
    outputs = [draw.tensor(shape, dtype) for shape, dtype in [((), I32), ((), I32), ((1,), I32), ((3,), F32)]]
    inputs = [draw.integers(0), limit, draw.integers([3]), draw.source((3,), F32)]
    draw.operator("WHILE", inputs, outputs, "While", condSubgraphIndex=condition, bodySubgraphIndex=body)
    return draw.finish(outputs[0], outputs[3])


@pytest.mark.parametrize("turns", [0, 1, 5])
@pytest.mark.parametrize("constant", [True, False])
def test_while(turns, constant):
    draw = Draw()
    contents = looping(draw, draw.integers(turns) if constant else draw.source((), I32, values=turns))
    executor = Executor(contents, ["GpuAcc"])
    assert_same(executor.run(draw.feed), litert(contents, draw.feed))


def test_a_long_loop_is_unrolled_only_in_part(monkeypatch):
    monkeypatch.setattr("armnn_cl.importers.tflite.control.MAX_UNROLLED_OPERATORS", 20)
    draw = Draw()
    contents = looping(draw, draw.integers(12))
    executor = Executor(contents, ["CpuRef"])
    assert 2 < sum(layer.operation == "Mul" for layer in executor.report.layers) < 12
    assert_same(executor.run(draw.feed), litert(contents, draw.feed), error=0)


def test_a_subgraph_that_calls_itself_is_invalid():
    draw = Draw()
    inputs = [draw.constant([True]), draw.source((3,), F32)]
    with pytest.raises(ModelError, match="cannot call subgraph 0"):
        armnn_cl.check(draw.finish(draw.operator("IF", inputs, [draw.result(F32)], "If")))


@BOTH
def test_a_variable_is_kept_between_runs_until_it_is_reset(backend):
    draw = Draw()

    def handle():
        resource = draw.tensor((), F32)
        draw.graph.tensors[resource].type = schema.TensorType.RESOURCE
        return draw.operator("VAR_HANDLE", [], [resource], "VarHandle", container="", sharedName="total")

    with draw.subgraph() as start:
        draw.operator("ASSIGN_VARIABLE", [handle(), draw.constant([1, 2], F32)], [])
    draw.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start)
    total = handle()
    before = draw.operator("READ_VARIABLE", [total], [draw.tensor((2,), F32, name="before")])
    draw.operator("ASSIGN_VARIABLE", [total, binary(draw, "ADD", before, draw.input((2,), F32), shape=(2,))], [])
    after = draw.operator("READ_VARIABLE", [total], [draw.tensor((2,), F32, name="after")])
    executor, step = Executor(draw.finish(before, after), [backend]), np.array([10, 20], F32)

    def run():
        outputs = executor.run(step)
        seen = [array.tolist() for array in outputs.values()]
        for array in outputs.values():
            array[:] = -1  # must not reach the state
        return seen

    assert run() == [[1, 2], [11, 22]]
    executor.profile(step, runs=2)
    assert run() == [[11, 22], [21, 42]]
    executor.reset_state()
    assert run() == [[1, 2], [11, 22]]


def test_a_signature_chooses_a_subgraph_and_its_names():
    draw = Draw()
    first = draw.operator("RELU", [draw.input((3,), F32)], [draw.result(F32)])
    with draw.subgraph() as index:
        left, right = draw.input((3,), F32), draw.input((3,), F32)
        draw.graph.outputs = [binary(draw, "SUB", left, right)]
        inputs = [schema.TensorMapT("b", right), schema.TensorMapT("a", left)]
        outputs = [schema.TensorMapT("gap", draw.graph.outputs[0])]
    draw.model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "subtract", index)]
    contents, feed = draw.finish(first), {name: draw.values((3,), F32) for name in "ab"}
    right = Interpreter(model_content=contents).get_signature_runner("subtract")(**feed)
    assert_same(Executor(contents, ["GpuAcc"], signature="subtract").run(feed), right)
    with pytest.raises(InputError, match=r"no signature 'add'; it has \['subtract'\]"):
        armnn_cl.check(contents, signature="add")


def sparse_model(dense, block, order):
    """A matrix whose second dimension is compressed, in blocks along its columns."""
    draw = Draw()
    blocks = dense.reshape(len(dense), -1, block).transpose(*order, 2)
    kept = blocks.any(2)
    tensor = draw.constant(blocks[kept])
    segments, indices = np.cumsum([0, *kept.sum(1)]), np.nonzero(kept)[1]
    vectors = schema.SparseIndexVector.Int32Vector, schema.SparseIndexVector.Uint8Vector
    compressed = schema.DimensionMetadataT(1, 0, vectors[0], schema.Int32VectorT(segments.tolist()))
    compressed.arrayIndicesType, compressed.arrayIndices = vectors[1], schema.Uint8VectorT(indices.tolist())
    levels = [schema.DimensionMetadataT(0, len(blocks)), compressed, schema.DimensionMetadataT(0, block)]
    draw.graph.tensors[tensor].shape = dense.shape
    draw.graph.tensors[tensor].sparsity = schema.SparsityParametersT([*order, 2], [1], levels)
    return draw, draw.operator("DENSIFY", [tensor], [draw.tensor(dense.shape, F32)]), compressed


@given(st.integers(1, 5), st.integers(1, 4), st.integers(1, 4), st.permutations([0, 1]), st.integers(0, 99))
def test_sparse_constants_are_expanded(rows, columns, block, order, seed):
    generator = np.random.default_rng(seed)
    dense = (generator.normal(size=(rows, columns * block)) * (generator.random((rows, columns * block)) < 0.3)).astype(
        F32
    )
    draw, result, _ = sparse_model(dense, block, order)
    (ours,) = Executor(draw.finish(result), ["CpuRef"]).run({}).values()
    np.testing.assert_array_equal(ours, dense)


def test_a_sparse_index_outside_the_shape_is_invalid():
    draw, result, compressed = sparse_model(np.eye(3, dtype=F32), 1, [0, 1])
    compressed.arrayIndices.values[-1] = 3
    with pytest.raises(ModelError, match="sparse indices do not fit"):
        armnn_cl.load(draw.finish(result))


def test_an_operator_code_in_only_the_newer_field_is_read():
    draw = Draw()
    result = binary(draw, "MUL", draw.source((3,), F32), draw.source((3,), F32))
    draw.model.operatorCodes[0].deprecatedBuiltinCode = 0
    assert armnn_cl.check(draw.finish(result)).layers[0].operation == "Mul"


def with_tensor(**fields):
    def change(draw):
        vars(draw.graph.tensors[1]).update(fields)

    return change


def with_options(**fields):
    return lambda draw: vars(draw.graph.operators[0].builtinOptions).update(fields)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (with_tensor(type=schema.TensorType.INT4, buffer=0), "has the type INT4"),
        (with_tensor(type=19, buffer=0), "has the type INT2"),
        (with_tensor(externalBuffer=1), "lies in an external buffer"),
        (with_tensor(quantization=schema.QuantizationParametersT(detailsType=2)), "has block quantization"),
        (with_options(weightsFormat=1), "weights_format = 1"),
        (with_options(fusedActivationFunction=4), "fused activation TANH"),
        (lambda draw: vars(draw.model.operatorCodes[0]).update(builtinCode=999), "builtin operator 999"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(change, reason):
    draw = Draw()
    inputs = [draw.source((1, 4), F32), draw.constant(np.ones((2, 4), F32)), -1]
    result = draw.operator("FULLY_CONNECTED", inputs, [draw.tensor((1, 2), F32)], "FullyConnected")
    change(draw)
    with pytest.raises(UnsupportedError, match=reason):
        Executor(draw.finish(result), ["CpuRef"])


def test_every_unknown_operator_is_listed_even_behind_another():
    draw = Draw()
    first = draw.operator("Mystery", [draw.source((1, 4), F32)], [draw.result(F32)])
    second = draw.operator("Riddle", [draw.operator("RELU", [first], [draw.result(F32)])], [draw.result(F32)])
    report = armnn_cl.check(draw.finish(second))
    assert [(layer.operation, layer.backend) for layer in report.layers] == [
        ("Mystery", None),
        ("ReLu", "GpuAcc"),
        ("Riddle", None),
    ]


def test_outputs_of_one_name_are_all_returned():
    draw = Draw()
    source = draw.source((2,), F32, values=[-1, 7])
    outputs = [draw.operator(name, [source], [draw.tensor((), F32, name="y")]) for name in ("RELU", "RELU6")]
    results = Executor(draw.finish(*outputs), ["CpuRef"]).run(draw.feed)
    assert {name: array.tolist() for name, array in results.items()} == {"y": [0, 7], "y#2": [0, 6]}


@given(st.integers(0, MODEL.stat().st_size - 200))
def test_a_truncated_file_is_a_model_error(length):
    with pytest.raises(ModelError, match=r"truncated|not a TFLite model"):
        armnn_cl.load(MODEL.read_bytes()[:length])


def test_text_metadata_is_kept():
    draw = Draw()
    result = draw.operator("RELU", [draw.source((2,), F32)], [draw.result(F32)])
    buffers = [
        draw.graph.tensors[draw.constant(np.frombuffer(text, np.uint8))].buffer for text in (b"1.5\0\0", b"\1\xff")
    ]
    draw.model.metadata = [schema.MetadataT("min_runtime_version", buffers[0]), schema.MetadataT("blob", buffers[1])]
    assert Executor(draw.finish(result), ["CpuRef"]).metadata == {"min_runtime_version": "1.5"}
