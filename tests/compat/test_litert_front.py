"""armnn_cl.compat.litert against LiteRT's own Interpreter."""

import inspect
import pickle

import numpy as np
import pytest
from ai_edge_litert import interpreter as real
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_cl
from armnn_cl.compat import litert
from scripts.tflite_writer import Writer
from tests.helpers.harness import difference, shared

F32 = np.float32
ROW = np.array([[1, 2, 3]], F32)
X, CONSTANT, INTERMEDIATE, Y = range(4)


def both(contents):
    """Ours, and the real one. Both get LiteRT's own enumeration."""
    arguments = {"model_content": contents, "experimental_op_resolver_type": real.OpResolverType.BUILTIN_REF}
    return litert.Interpreter(**arguments, executor_options={"backends": ["CpuRef"]}), real.Interpreter(**arguments)


def assert_alike(ours, right, path=""):
    """The same types, keys, order and values, all the way down."""
    assert type(ours) is type(right), path
    if isinstance(right, dict):
        assert [key for key in ours if key in right or key != "block_size"] == list(right), path  # older ones lack it
        for key in right:
            assert_alike(ours[key], right[key], f"{path}/{key}")
    elif isinstance(right, list | tuple):
        assert len(ours) == len(right), path
        for number, pair in enumerate(zip(ours, right, strict=True)):
            assert_alike(*pair, f"{path}/{number}")
    elif isinstance(right, np.ndarray):
        assert not difference(ours, right), path
    else:
        assert ours == right, path


def agree(pair, program):
    """Run a program on both, and return what ours gives."""
    ours, right = map(program, pair)
    assert_alike(ours, right)
    return ours


def add_twice(writer, shape=(-1, 3)):
    x, constant = writer.input(shape, F32, name="x"), writer.constant(ROW[0])
    first = writer.operator("ADD", [x, constant], [writer.tensor(shape, F32)])
    return writer.operator("ADD", [first, constant], [writer.tensor(shape, F32, name="y")])


def adder(shape=(-1, 3)):
    writer = Writer()
    return writer.finish(add_twice(writer, shape))


def sign(writer, key, subgraph, inputs, outputs):
    sides = [[schema.TensorMapT(name, index) for name, index in side.items()] for side in (inputs, outputs)]
    writer.model.signatureDefs = [*(writer.model.signatureDefs or []), schema.SignatureDefT(*sides, key, subgraph)]


def run(interpreter, value):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()]


def test_methods_take_the_same_arguments():
    for kind in ("Interpreter", "SignatureRunner"):
        for name, method in inspect.getmembers(getattr(real, kind), inspect.isfunction):
            if name == "__init__" or not name.startswith("_"):
                wanted = list(inspect.signature(method).parameters)
                assert list(inspect.signature(getattr(getattr(litert, kind), name)).parameters)[: len(wanted)] == wanted
    assert [(x.name, x.value) for x in litert.OpResolverType] == [(x.name, x.value) for x in real.OpResolverType]


def test_details_of_every_kind_of_tensor():
    writer = Writer()
    y = add_twice(writer)
    for dtype in ("f2", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?", "c8", "c16"):
        writer.tensor((2, -1), dtype)
    for kind in ("STRING", "RESOURCE", "VARIANT", "INT4"):
        writer.graph.tensors[writer.tensor((), F32)].type = getattr(schema.TensorType, kind)
    writer.tensor((4, 2), np.int32, ([0.5, 0.25], [3, -1], 1))
    writer.tensor((4,), np.uint8, (0.1, 128))
    writer.tensor((4,), np.int8, (0, 3))
    writer.graph.tensors[writer.tensor((1,), F32)].name = None
    blocks = writer.graph.tensors[writer.constant([1, 2, 3, 4], F32)]
    blocks.shape, kinds = [2, 4], schema.SparseIndexVector
    segments, indices = schema.Uint16VectorT([0, 1, 2]), schema.Uint8VectorT([1, 0])
    sparse = schema.DimensionMetadataT(1, 0, kinds.Uint16Vector, segments, kinds.Uint8Vector, indices)
    dense = schema.DimensionMetadataT(0, 2)
    blocks.sparsity = schema.SparsityParametersT([0, 1, 2], [1], [dense, sparse, dense])
    details = agree(both(writer.finish(y)), lambda x: x.get_tensor_details())
    assert details[-1]["sparsity_parameters"]["block_map"].tolist() == [1]


@pytest.mark.parametrize("name", ["kws_dscnn_i16x8", "face_sparse_f16", "okay_nabu_i8", "resnet8_cifar_i8"])
def test_details_of_public_models(name):
    pair = both(shared(f"models/{name}.tflite").read_bytes())
    agree(pair, lambda x: [x.get_input_details(), x.get_output_details(), x.get_signature_list()])
    agree(pair, lambda x: [x.get_tensor_details(index) for index in range(x.num_subgraphs())])


def test_damage_that_only_the_details_meet_is_reported():
    writer = Writer()
    y = add_twice(writer)
    writer.tensor((1,), np.int32, (1234.5, 0))
    scale = F32(1234.5).tobytes()
    damaged = writer.finish(y).replace(b"\1\0\0\0" + scale, b"\1\1\1\1" + scale)  # the length of the scales
    with pytest.raises(armnn_cl.ModelError, match="damaged"):
        litert.Interpreter(model_content=damaged).get_tensor_details()


def test_views_write_through_and_copies_do_not():
    def program(interpreter):
        seen = [interpreter.get_tensor(CONSTANT)]
        source, result = interpreter.tensor(X), interpreter.tensor(np.int32(Y))
        interpreter.allocate_tensors()
        for value in (1, 5):
            source()[0, :] = value
            interpreter.get_tensor(X).fill(-1)
            interpreter.invoke()
            seen += [interpreter.get_tensor(Y), result().copy()]
        given = ROW.copy()
        interpreter.set_tensor(X, given)
        given.fill(0)
        interpreter.allocate_tensors()  # with nothing resized it keeps the data
        interpreter.invoke()
        return [*seen, interpreter.get_tensor(Y)]

    assert agree(both(adder()), program)[-1].tolist() == [[3, 6, 9]]


@settings(max_examples=15)
@given(st.sampled_from([(-1, 3), (1, 3)]), st.lists(st.lists(st.integers(1, 4), max_size=3), min_size=1, max_size=6))
def test_inputs_take_any_shape_that_works(declared, batches):
    pair = both(adder(declared))
    for batch in batches:
        value = np.random.default_rng(0).random((*batch, 3), F32)
        agree(pair, lambda x, value=value: [x.resize_tensor_input(X, value.shape), x.get_input_details()])
        agree(pair, lambda x: [x.allocate_tensors(), x.get_output_details()])
        agree(pair, lambda x, value=value: run(x, value))


def test_fixed_sizes_are_resized_on_the_gpu():
    contents = adder((1, 3))
    pair = litert.Interpreter(model_content=contents, executor_options={"backends": ["GpuAcc"]}), both(contents)[1]
    for value in (ROW, np.arange(21, dtype=F32).reshape(7, 3), ROW):
        agree(pair, lambda x, value=value: [x.resize_tensor_input(X, value.shape), x.allocate_tensors(), run(x, value)])
        assert {layer.backend for layer in pair[0].executor.report.layers} == {"GpuAcc"}


def test_the_executor_follows_a_resize():
    writer = Writer()
    x = writer.input((1, 3), F32)
    sizes = writer.operator("SHAPE", [x], [writer.tensor((2,), np.int32)], "Shape", outType=schema.TensorType.INT32)
    y = writer.operator("TILE", [x, sizes], [writer.tensor((1, 9), F32)])
    ours = allocated(resized(both(writer.finish(y))[0], [2, 2]))
    assert [info.shape for info in (*ours.executor.inputs.values(), *ours.executor.outputs.values())] == [
        (2, 2),
        (4, 4),
    ]
    assert ours.executor.profile(np.ones((2, 2), F32), runs=1).steps


def test_a_default_size_that_cannot_work_does_not_matter():
    writer = Writer()
    x = writer.input([-1], F32)
    y = writer.operator("RESHAPE", [x, writer.constant([-1, 3], np.int32)], [writer.tensor([-1, 3], F32)])
    pair = both(writer.finish(y))
    agree(pair, lambda x: [x.resize_tensor_input(0, [6], True), x.allocate_tensors(), run(x, np.arange(6, dtype=F32))])


def allocated(interpreter):
    interpreter.allocate_tensors()
    return interpreter


def resized(interpreter, shape):
    allocated(interpreter).resize_tensor_input(X, shape)
    return interpreter


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda x: x.invoke(), "allocate_tensors"),
        (lambda x: x.set_tensor(X, ROW), "allocate_tensors"),
        (lambda x: x.get_tensor(Y), "allocate_tensors"),
        (lambda x: x.tensor(X)(), "allocate_tensors"),
        (lambda x: resized(x, [2, 3]).invoke(), "after a resize"),
        (lambda x: resized(x, [2, 4]).allocate_tensors(), r"\(2, 4\)"),
        (lambda x: allocated(x).set_tensor(X, ROW.tolist()), "float64; must be float32"),
        (lambda x: allocated(x).set_tensor(X, ROW[0]), r"\(3,\); must have \(1, 3\)"),
        (lambda x: allocated(x).get_tensor(-1), "no tensor -1"),
        (lambda x: allocated(x).set_tensor(99, ROW), "no tensor 99"),
        (lambda x: x.get_tensor(X, 1), "no subgraph 1"),
        (lambda x: x.get_tensor_details(-1), "no subgraph -1"),
        (lambda x: x.resize_tensor_input(X, [2, 4], strict=True), "strict"),
        (lambda x: x.resize_tensor_input(X, [2, 3, 1], strict=True), "strict"),
        (lambda x: x.resize_tensor_input(X, [[2, 3]]), "list of sizes"),
        (lambda x: x.resize_tensor_input(X, [-1, 3]), "list of sizes"),
        (lambda x: x.resize_tensor_input(CONSTANT, [2, 3]), "a constant"),
        (lambda x: x.get_signature_runner(), "has none"),
        (lambda x: x.get_signature_runner("other"), "'other'"),
        (lambda x: type(x)(), "either"),
        (lambda x: type(x)("a.tflite", adder()), "either"),
        (lambda x: type(x)("missing.tflite"), "missing.tflite"),
        (lambda x: type(x)(model_content=b"no model at all"), "not a TFLite model"),
        (lambda x: type(x)(model_content=adder()[:60]), "truncated"),
        (lambda x: type(x)(model_content=adder(), num_threads=0), "num_threads"),
        (lambda x: type(x)(model_content=adder(), experimental_op_resolver_type=2), "OpResolverType"),
    ],
)
def test_an_error_is_ours_and_of_the_type_that_litert_raises(program, words):
    ours, right = both(adder())
    with pytest.raises((ValueError, RuntimeError)) as wanted:
        program(right)
    with pytest.raises(wanted.type, match=words) as raised:
        program(ours)
    copied = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copied, armnn_cl.Error) and type(copied) is raised.type and str(copied) == str(raised.value)


def test_intermediate_tensors_and_constants_are_guarded():
    ours = allocated(both(adder())[0])
    with pytest.raises(ValueError, match="intermediate result"):
        ours.get_tensor(INTERMEDIATE)
    with pytest.raises(ValueError, match="it is a constant"):
        ours.set_tensor(CONSTANT, ROW[0])
    with pytest.raises(ValueError, match="read-only"):
        ours.tensor(CONSTANT)()[0] = 5


def test_a_custom_operator_fails_at_allocation_unless_it_has_a_stand_in():
    writer = Writer()
    contents = writer.finish(writer.operator("Odd", [writer.input((1, 3), F32)], [writer.tensor((), F32)]))
    for interpreter in both(contents):
        with pytest.raises(RuntimeError, match="Odd"):
            interpreter.allocate_tensors()
    options = {"backends": ["CpuRef"], "stand_ins": {"Odd": lambda x: x[x % 2 == 1]}}
    ours = allocated(litert.Interpreter(model_content=contents, executor_options=options))
    assert run(ours, ROW)[0].tolist() == [1, 3] and ours.get_output_details()[0]["shape"].tolist() == [2]


def counters():
    """The signatures `add` and `scale` change one resource variable. `shift` has no state, and an open size."""
    writer = Writer()

    def handle():
        resource = writer.tensor((), F32)
        writer.graph.tensors[resource].type = schema.TensorType.RESOURCE
        return writer.operator("VAR_HANDLE", [], [resource], "VarHandle", container="", sharedName="total")

    def update(key, subgraph, operator):
        writer.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start)
        total, x = handle(), writer.input((1, 3), F32)
        before = writer.operator("READ_VARIABLE", [total], [writer.tensor((1, 3), F32)])
        after = writer.operator(operator, [before, x], [writer.tensor((1, 3), F32)])
        writer.operator("ASSIGN_VARIABLE", [total, after], [])
        sign(writer, key, subgraph, {"by": x}, {"old": before, "new": after})
        writer.graph.outputs = [before, after]
        return before, after

    with writer.subgraph() as start:
        writer.operator("ASSIGN_VARIABLE", [handle(), writer.constant(ROW)], [])
    with writer.subgraph() as index:
        update("scale", index, "MUL")
    with writer.subgraph() as index:
        writer.graph.outputs = [add_twice(writer)]
        sign(writer, "shift", index, {"rows": X}, {"shifted": Y})
    return writer.finish(*update("add", 0, "ADD"))


def test_signatures_share_resource_variables_and_tensors_with_their_interpreter():
    def program(interpreter):
        runner = interpreter.get_signature_runner  # LiteRT does not invoke while a runner is kept
        seen = [interpreter.get_signature_list(), runner("scale")(by=ROW), runner("add")(by=ROW), run(interpreter, ROW)]
        interpreter.reset_all_variables()
        add, scale, shift = map(runner, ("add", "scale", "shift"))
        seen += [scale(by=ROW), add(by=ROW)]
        seen += [shift(rows=np.ones((4, 3), F32)), shift.get_input_details(), shift.get_output_details()]
        return [*seen, interpreter.get_tensor(Y, 3), interpreter.get_tensor(add.get_output_details()["new"]["index"])]

    pair = both(counters())
    assert agree(pair, program)[-1].tolist() == [[4, 18, 48]]
    pair[0].executor.reset_state()
    assert pair[0].get_signature_runner("scale")(by=ROW)["old"].tolist() == ROW.tolist()
    for interpreter in pair:
        for inputs in ({}, {"other": ROW}, {"by": ROW.astype(int)}):
            with pytest.raises(ValueError, match=r"(?i)input|int64"):
                interpreter.get_signature_runner("add")(**inputs)


def test_each_subgraph_has_its_own_variable_tensors():
    model = schema.ModelT.InitFromPackedBuf(shared("models/mnist_lstm_f32.tflite").read_bytes())
    writer, (signature,) = Writer(), model.signatureDefs
    writer.model, writer.graph = model, model.subgraphs[0]
    model.subgraphs *= 2
    model.signatureDefs.append(schema.SignatureDefT(signature.inputs, signature.outputs, "twin", 1))
    value = np.random.default_rng(0).random((1, 28, 28), F32)

    def program(interpreter):
        def twin():
            return interpreter.get_signature_runner("twin")(fixed_input=value)

        seen = [run(allocated(interpreter), value), twin(), run(interpreter, value), twin()]
        interpreter.reset_all_variables()
        return [*seen, run(interpreter, value), twin()]

    first, _, second, _, reset, _ = agree(both(writer.finish(*writer.graph.outputs)), program)
    assert np.array_equal(first, reset) and difference(first[0], second[0])


@pytest.mark.parametrize(
    ("options", "backend", "precision"),
    [
        (None, "GpuAcc", "fp32"),
        ({"backends": "CpuAcc,GpuAcc,CpuRef", "logging-severity": "info"}, "GpuAcc", "fp32"),
        ({"backends": "CpuAcc", "number-of-threads": 4, "reduce-fp32-to-fp16": 0}, "GpuAcc", "fp32"),
        ({"backends": "GpuAcc", "reduce-fp32-to-fp16": True, "gpu-tuning-file": "cl.csv"}, "GpuAcc", "fp16"),
        ({"backends": "CpuRef, GpuAcc", "enable-fast-math": "1"}, "CpuRef", "fp32"),
    ],
)
def test_the_options_of_arms_delegate(options, backend, precision):
    delegate = litert.load_delegate(library="/nowhere/libarmnnDelegate.so.29", options=options)
    ours = allocated(litert.Interpreter(model_content=adder((1, 3)), experimental_delegates=[delegate], num_threads=4))
    assert run(ours, ROW)[0].tolist() == [[3, 6, 9]]
    report = ours.executor.report
    assert ({layer.backend for layer in report.layers}, report.precision) == ({backend}, precision)


def test_a_delegate_falls_back_unless_it_is_told_not_to():
    writer = Writer()
    contents = writer.finish(writer.operator("Twice", [writer.input((1, 3), F32)], [writer.tensor((1, 3), F32)]))

    def load(**options):
        delegates = [litert.load_delegate("libarmnnDelegate.so", {"backends": "GpuAcc"} | options)]
        stand_ins = {"stand_ins": {"Twice": lambda x: 2 * x}}
        return allocated(litert.Interpreter(None, contents, delegates, executor_options=stand_ins))

    assert run(load(), ROW)[0].tolist() == [[2, 4, 6]]
    with pytest.raises(armnn_cl.UnsupportedError, match="Twice"):
        load(**{"disable-tflite-runtime-fallback": "true"})


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda: litert.load_delegate("/opt/armnn/libedgetpu.so.1"), "libedgetpu.*only for Arm NN's"),
        (lambda: litert.load_delegate("libarmnnDelegate.so", {"backend": "GpuAcc"}), "no option 'backend'"),
        (lambda: litert.load_delegate("libarmnnDelegate.so", {"backends": "EthosNAcc"}), "EthosNAcc"),
        (lambda: litert.load_delegate("libarmnnDelegate.so", {"reduce-fp32-to-fp16": "half"}), "'half'"),
        (lambda: litert.Interpreter(None, adder(), [object()]), "load_delegate"),
        (lambda: litert.Interpreter(None, adder(), executor_options={"fp16": True}), "'fp16'; choose from backends"),
    ],
)
def test_other_delegates_and_options_are_refused(program, words):
    with pytest.raises(ValueError, match=words) as raised:
        program()
    assert isinstance(raised.value, armnn_cl.Error)
