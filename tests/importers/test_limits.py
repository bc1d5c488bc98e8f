"""What docs/limits.md states: a small file that asks for too much is refused before the work is done."""

import cProfile
import pstats
import tracemalloc

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from onnx import TensorProto, helper

import armnn_cl
from armnn_cl import DataType, Executor, ModelError, Network, Quantization, TensorInfo, UnsupportedError, layers
from armnn_cl.importers.tflite.schema import read_flexbuffer
from armnn_cl.ir import limits
from perf.scaling import FORMS
from tests import damage
from tests.helpers import hostile
from tests.helpers.cases.drawing import F32, I8, I32, Draw
from tests.helpers.harness import ROOT, assert_same
from tests.helpers.hostile import X
from tests.helpers.onnx_models import check_model, model, node

HUGE = 2**15


def refused(source, error, cause):
    """The load fails, before it has allocated much."""
    contents = source if isinstance(source, bytes) else source.SerializeToString()
    tracemalloc.start()
    try:
        with pytest.raises(error, match=cause):
            Executor(contents, ["CpuRef"])
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def one_node(kind, *inputs, opset=17, outputs=("y",), **attributes):
    """A tuple is the shape of a float input, None is left out, and anything else is a constant."""
    names = ["" if given is None else f"in{index}" for index, given in enumerate(inputs)]
    pairs = [(name, given) for name, given in zip(names, inputs, strict=True) if name]
    feed = {name: np.broadcast_to(np.float32(0), given) for name, given in pairs if isinstance(given, tuple)}
    constants = {name: given for name, given in pairs if name not in feed}
    return model([node(kind, names, outputs, **attributes)], feed, outputs, constants, opset)


def test_the_page_gives_every_limit_as_it_is():
    page = (ROOT / "docs/limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            assert f"{value:,}" in page or (value.bit_count() == 1 and f"2^{value.bit_length() - 1}" in page), name


@pytest.mark.parametrize(
    "proto",
    [
        one_node("Range", np.int64(0), np.int64(2**31), np.int64(1)),
        one_node("Range", np.float32(0), np.float32(1), np.float32(1e-30)),
        one_node("EyeLike", (HUGE, HUGE)),
        one_node("Trilu", (HUGE, HUGE)),
        one_node("Einsum", (HUGE, HUGE, 2, 2), equation="abcc->abc"),
        one_node("Dropout", (HUGE, HUGE), outputs=("y", "mask")),
        one_node("Pad", (3,), [0, 2**30], mode="wrap"),
        one_node("LpPool", (1, 1, 4096, 4096), kernel_shape=[64, 64]),
        one_node("MelWeightMatrix", *np.int64([HUGE, HUGE, 8000]), *np.float32([0, 4000])),
        one_node("Resize", (2**30,), None, None, [2], mode="linear", antialias=1, opset=18),
        one_node("Gather", np.zeros((1, 2**14), np.int8), np.zeros(2**14, np.int32)),
        hostile.sparse_onnx((HUGE, HUGE)),
    ],
    ids=lambda proto: proto.graph.node[0].op_type,
)
def test_an_onnx_converter_builds_no_vast_array(proto):
    refused(proto, UnsupportedError, "needs an array of")


@pytest.mark.parametrize(
    ("proto", "error", "cause"),
    [
        (one_node("Relu", (2**20, 2**20)), ModelError, "limit is 4294967296 elements"),
        (one_node("Relu", (1,) * 16), ModelError, "16 axes; the limit is 15"),
        (one_node("ConstantOfShape", [2**20, 2**20]), ModelError, "limit is 4294967296 elements"),
        (one_node("ConstantOfShape", [0, 2**62, 2**62]), ModelError, "limit is 4294967296 elements"),
        (one_node("Tile", (3,), [2**62]), ModelError, "limit is 4294967296 elements"),
        (one_node("Conv", (1, 1, 3, 3), (1, 1, 1, 1), pads=[2**20] * 4, strides=[2**20] * 2), ModelError, "padded"),
        (hostile.doubling_functions(30), UnsupportedError, "functions written out"),
        (hostile.doubling_functions(2000), UnsupportedError, "nested over 32 deep"),
        (hostile.doubling_functions(2, last="f0"), ModelError, "calls itself"),
        (hostile.sparse_onnx((4, 3), index=-1), ModelError, "sparse indices"),
        (one_node("Relu", (3,), (3,)), ModelError, "2 inputs; must have at most 1"),
        (one_node("Relu", (3,), outputs=("y", "z")), ModelError, "2 outputs; must have at most 1"),
        (one_node("Where", None, (3,), (3,), (3,)), ModelError, "at most 3"),
        (one_node("Add", None, (3,)), ModelError, "input 0 is missing"),
        (one_node("Add", (3,), np.int32(1)), ModelError, "B is int32; must be float32"),
        (one_node("Gather", (3,), np.float32(1)), ModelError, "indices is float32; must be one of int32, int64"),
        (one_node("ScatterElements", (3,), [True], (1,), opset=7), ModelError, "indices is bool"),
        (one_node("Concat", (3,), (3,)), ModelError, "axis is missing"),
        (one_node("Slice", (3,), [0], [1], starts=[1]), UnsupportedError, "unknown attribute starts"),
        (one_node("#Truncate", (3,), [1], axis=9), ModelError, "no operator can have"),
        (one_node("QLinearConcat", (3,), domain="com.microsoft", axis="x"), ModelError, "axis is of the wrong type"),
        (model([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])], {"x": X}), ModelError, "more than once"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_onnx_model_is_refused(proto, error, cause):
    refused(proto, error, cause)


def test_what_stays_within_the_limits_runs():
    for proto in hostile.nested_loops(2, 5), hostile.nested_loops(2, 3, "And"), hostile.doubling_functions(4):
        check_model(proto, {"x": X})


def test_guessed_stages_share_one_budget():
    nodes = []
    for number in range(20):  # each stage builds a mask, and data decides the next
        nodes.append(node("Reshape", [f"v{number}", f"shape{number}"], [f"column{number}"]))
        nodes.append(node("EyeLike", ["square"], [f"eye{number}"], dtype=TensorProto.BOOL))
        nodes.append(node("Neg", [f"column{number}"], [f"v{number + 1}"]))
    feed = {"v0": X, "square": np.broadcast_to(np.float32(0), (4096, 4096))}
    feed |= {f"shape{number}": np.array([3, 1]) for number in range(20)}
    with pytest.raises(UnsupportedError, match="needs an array of"):
        armnn_cl.check(model(nodes, feed, ["v20", *(f"eye{number}" for number in range(20))]).SerializeToString())


@pytest.mark.parametrize("dims", [[-1], [2], [4], [2**40]])
def test_an_initializer_must_have_the_size_of_its_shape(dims):
    proto = one_node("Add", (1,), X)
    proto.graph.initializer[0].dims[:] = dims
    refused(proto, ModelError, "is invalid")


def test_an_operator_may_be_newer_than_the_opset():
    check_model(one_node("LayerNormalization", (3,), X, X, opset=11, axis=-1), {"in0": np.float32([1, 2, 4])})


def test_a_name_need_not_be_utf8():
    contents = model([node("Neg", ["x"], ["NAME"]), node("Abs", ["NAME"], ["y"])], {"x": X}).SerializeToString()
    assert_same(Executor(contents.replace(b"NAME", b"N\xff\xfeE"), ["CpuRef"]).run(X), {"y": X})


def test_any_byte_but_zero_is_true():
    proto = model([node("Cast", ["flags"], ["y"], to=TensorProto.UINT8)], {}, constants={"flags": [True, True]})
    proto.graph.initializer[0].raw_data = bytes([2, 0])
    flags = armnn_cl.load(proto.SerializeToString()).outputs["y"].constant
    proto.graph.node[0].CopyFrom(helper.make_node("Identity", ["flags"], ["y"]))
    assert armnn_cl.load(proto.SerializeToString()).outputs["y"].constant.tobytes() == flags.tobytes() == bytes([1, 0])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_scales_whose_quotient_overflows_saturate():
    constants = {"large": np.float32(1e30), "small": np.float32(1e-30), "zero": np.int8(0), "w": np.int8([[1]])}
    product = node("QLinearMatMul", ["x", "large", "zero", "w", "large", "zero", "small", "zero"], ["y"])
    feed = {"x": np.int8([[-1], [0], [1]])}
    executor = Executor(model([product], feed, constants=constants).SerializeToString(), ["CpuRef"])
    assert executor.run(feed)["y"].ravel().tolist() == [-128, 0, 127]


def test_folding_stops_at_its_budget_and_the_rest_is_run():
    nodes = [node("ConstantOfShape", ["shape"], ["zeros"]), node("Sigmoid", ["zeros"], ["halves"])]
    nodes.append(node("ReduceMax", ["halves"], ["y"]))
    tracemalloc.start()
    report = armnn_cl.check(model(nodes, {}, constants={"shape": [HUGE, HUGE]}).SerializeToString())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [layer.type for layer in report.layers] == ["Fill", "Activation", "Reduce"] and peak < 2**26


def test_layers_on_constants_give_the_same_at_run_time(monkeypatch):
    monkeypatch.setattr("armnn_cl.passes.folding._work", lambda node: 2**40)
    nodes = [node("ConstantOfShape", ["shape"], ["zeros"]), node("Exp", ["zeros"], ["ones"])]
    proto = model([*nodes, node("Add", ["x", "ones"], ["y"])], {"x": X}, constants={"shape": [2, 3]})
    assert len(check_model(proto, {"x": X}, ["GpuAcc"]).report.layers) == 3


def test_moves_of_a_constant_that_folding_left_are_merged(monkeypatch):
    monkeypatch.setattr("armnn_cl.passes.folding._work", lambda node: 2**40)
    nodes = [node("Slice", ["w", "one", "four", "one"], ["part"]), node("Transpose", ["part"], ["turned"])]
    constants = {"w": np.arange(12, dtype=np.float32).reshape(3, 4), "one": [1], "four": [4]}
    proto = model([*nodes, node("Add", ["x", "turned"], ["y"])], {"x": X}, constants=constants)
    check_model(proto, {"x": X}, ["GpuAcc"])


def sum_with(change):
    draw = Draw()
    constant = draw.constant(np.ones(16), I8, (0.5, 0))
    change(draw, draw.graph.tensors[constant])
    return draw.finish(draw.operator("ADD", [draw.source((1,), I8), constant], [draw.result(I8)], "Add"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda draw, tensor: setattr(tensor, "shape", [17]), "has 16 bytes.* needs 17"),
        (lambda draw, tensor: setattr(tensor, "shape", [-4, -4]), "negative size"),
        (lambda draw, tensor: setattr(draw.model.buffers[1], "data", [0] * 64), "has 64 bytes.* needs 16"),
        (lambda draw, tensor: setattr(tensor, "shape", [2**30] * 3), "limit is 4294967296"),
        (lambda draw, tensor: setattr(tensor, "shape", [1] * 99), "99 axes"),
        (lambda draw, tensor: setattr(tensor, "buffer", 9), "no buffer 9"),
        (lambda draw, tensor: setattr(tensor.quantization, "scale", [np.nan]), "positive and finite"),
        (lambda draw, tensor: setattr(tensor.quantization, "scale", [1, 2]), "2 scales do not fit"),
        (lambda draw, tensor: setattr(tensor.quantization, "zeroPoint", [300]), "300 does not fit"),
        (lambda draw, tensor: setattr(draw.model, "version", 4), "version 4"),
    ],
)
def test_a_bad_tflite_tensor_is_refused(change, cause):
    refused(sum_with(change), ModelError, cause)


def test_a_tflite_converter_builds_no_vast_array():
    refused(hostile.sparse_tflite((4, 2**29)), UnsupportedError, "needs an array of")
    draw = Draw()
    steps = draw.operator("RANGE", [draw.integers(number) for number in (0, 2**30, 1)], [draw.result(I32)])
    refused(draw.finish(steps), UnsupportedError, "needs an array of")
    draw = Draw()
    state = draw.tensor((HUGE, HUGE), F32)
    draw.graph.tensors[state].isVariable = True
    refused(draw.finish(draw.operator("NEG", [state], [draw.result(F32)])), UnsupportedError, "needs an array of")


def test_nested_tflite_loops_end_at_a_limit(monkeypatch):
    refused(hostile.nested_whiles(40), ModelError, "nested more than 32 deep")
    monkeypatch.setattr(limits, "MAX_OPERATORS", 500)
    layers = armnn_cl.check(hostile.nested_whiles(12)).layers  # each body is converted once, not once for each turn
    assert [layer.operation for layer in layers].count("Neg") == 1


def test_tables_that_share_a_vector_cannot_multiply_a_file():
    builder = flatbuffers.Builder()
    name = builder.CreateString("n" * 2**16)

    def table(kind, **fields):
        getattr(schema, f"{kind}Start")(builder)
        for field, value in fields.items():
            getattr(schema, f"{kind}Add{field}")(builder, value)
        return builder.EndObject()

    def repeated(entry, count):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(entry)
        return builder.EndVector()

    subgraph = table("SubGraph", Tensors=repeated(table("Tensor", Name=name), 1000))
    builder.Finish(table("Model", Version=3, Subgraphs=repeated(subgraph, 1000)), b"TFL3")
    refused(bytes(builder.Output()), ModelError, "its tables overlap")


def test_custom_options_are_not_followed_in_depth():
    builder = flexbuffers.Builder()
    builder.Add({"deep": [[[1]], 2], "long": [0] * 1000, "text": "SAME"})
    assert read_flexbuffer(bytes(builder.Finish())) == {"deep": [None, 2], "long": None, "text": "SAME"}


def test_a_network_built_by_hand_has_the_same_limits():
    network = Network()
    with pytest.raises(ModelError, match="the limit is"):
        network.input("x", TensorInfo((2**20, 2**20), DataType.Float32))
    with pytest.raises(ModelError, match="the limit is"):
        network.add(layers.Tile(multiples=(2**40,)), network.constant(X))


def test_a_device_is_no_model():
    with pytest.raises(ModelError, match="it is a device"):
        armnn_cl.load("/dev/null")


IMAGE, FILTER = TensorInfo((1, 4, 4, 4), DataType.Float32), TensorInfo((4, 1, 1, 4), DataType.Float32)
LINE = TensorInfo((1, 1, 2**21, 1), DataType.QAsymmS8, Quantization(1))


@pytest.mark.parametrize(
    ("layer", "inputs", "cause"),
    [
        (layers.Convolution2d(stride=(2**31, 1)), [IMAGE, FILTER], "stride or dilation"),
        (layers.Convolution2d(dilation=(1, 2**30)), [IMAGE, FILTER], "stride or dilation"),
        (layers.Convolution2d(stride=(HUGE, HUGE)), [IMAGE, FILTER], "windows cover"),
        (layers.Pooling2d(window=(2**29, 1), padding=((2**29 - 1, 0), (0, 0))), [LINE], "padded input"),
        (layers.Pooling2d(window=(2**27, 1), padding=((2**27 - 1, 0), (0, 0))), [IMAGE], "windows cover"),
        (layers.TransposeConvolution2d(padding=((2**31, 0), (0, 0)), size=(4, 4)), [IMAGE, FILTER], "windows cover"),
        (layers.TransposeConvolution2d(stride=(2048, 2048), size=(4, 4)), [IMAGE, FILTER], "as a window of"),
        (layers.Resize(size=(1, 4)), [LINE], "in fixed point"),
    ],
)
def test_what_32_bits_cannot_index_is_refused_by_a_rule(layer, inputs, cause):
    assert cause in " ".join(armnn_cl.is_layer_supported("GpuAcc", layer, inputs).reasons)


def test_far_steps_and_endless_limits_reach_no_kernel_as_text():
    network, far = Network(), 2**62
    image = network.input("x", IMAGE)
    for number, layer in enumerate(
        [
            layers.StridedSlice(begin=(0, -far, 1, far), end=(far, far, far, None), stride=(1, far, 2, -far)),
            layers.StridedSlice(begin=(0, 0, 0, 0), end=(1, 1, 1, 1), stride=(far,) * 4),
            layers.Pad(padding=((0, 0), (1, 1), (0, 0), (0, 0)), value=np.nan),
            layers.Activation(operation="BoundedReLu", a=np.inf, b=np.nan),
            layers.Activation(operation="Linear", a=np.nan, b=-np.inf),
            layers.Normalization(size=far, alpha=np.inf, beta=np.nan),
            layers.Pooling2d(window=(2, 2), clamp=(np.nan, np.inf)),
            layers.Softmax(beta=np.inf),
        ]
    ):
        network.output(str(number), network.add(layer, image, name="*/ injected /*"))
    sources = damage.generate(network)
    assert len(sources) >= 6 and not any("injected" in source for source in sources)
    assert damage.unchecked_numbers("x = inf * 4294967296 + 2147483647; // nan") == ["inf", "4294967296"]


@pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])
def test_an_index_from_data_stays_within_its_tensor(backend):
    network, rights = Network(), {}
    table = np.arange(1, 13, dtype=np.float32).reshape(4, 3)
    feed = {"table": table}
    source = network.input("table", TensorInfo(table.shape, DataType.Float32))
    one, zero = network.constant(np.float32(1)), network.constant(np.float32(0))
    for dtype, kind in (np.int32, DataType.Signed32), (np.int64, DataType.Signed64):
        ends = np.iinfo(dtype)
        far = [4, -5, ends.min, ends.max, ends.min + 1, min(2**32 + 1, ends.max)]
        feed[kind.name] = np.array([1, -1, *far], dtype)[:, None]
        indices = network.input(kind.name, TensorInfo((8, 1), kind))
        picked, scattered, hot = np.zeros((8, 3), np.float32), table.copy(), np.zeros((8, 1, 4), np.float32)
        picked[:2], scattered[[1, 3]], hot[0, 0, 1] = table[[1, 3]], 0, 1
        for layer, inputs, right in [
            (layers.Gather(bounds="Padded"), [source, indices], picked[:, None]),
            (layers.GatherNd(bounds="Padded"), [source, indices], picked),
            (layers.ScatterNd(bounds="Padded"), [source, indices, network.constant(0 * picked)], scattered),
            (layers.OneHot(depth=4), [indices, one, zero], hot),
        ]:
            rights[name := f"{type(layer).__name__} by {kind}"] = right
            network.output(name, network.add(layer, *inputs))
    assert_same(Executor(network, [backend]).run(feed), rights, error=0)


@pytest.mark.parametrize("form", [*FORMS, "loop"])
def test_loading_a_chain_takes_calls_in_proportion(form):
    def calls(count):
        source = hostile.nested_loops(1, count, "And").SerializeToString() if form == "loop" else FORMS[form](count)
        profile = cProfile.Profile()
        profile.runcall(armnn_cl.check, source)
        return pstats.Stats(profile).total_calls

    calls(3)
    assert calls(300) < 10.5 * calls(30)


def test_damaged_copies_of_real_models_load_or_are_refused():
    outcomes = [damage.load(damage.damaged(seed)[1]) for seed in (*range(24), 4388)]
    assert {"loaded", "ModelError"} <= set(outcomes)


@pytest.mark.slow
def test_damaged_copies_of_every_operator_load_or_are_refused():
    outcomes = [damage.load(damage.damaged(seed, generated=True)[1]) for seed in (*range(1000), 1237)]
    assert {"loaded", "ModelError", "UnsupportedError"} <= set(outcomes)
