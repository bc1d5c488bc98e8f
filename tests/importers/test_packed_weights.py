"""Weights of 2, 4 and 8 bits give the right results, and stay as small as the file has them."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

import armnn_cl
from armnn_cl import Executor, ModelError
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates, in_rotation, litert, lowered
from tests.helpers.onnx_models import check_model, corrected_since, onnx_runtime
from tests.helpers.packed_models import PackedOnnx, PackedTFLite, of_each_form, wide_convolutions

pytestmark = corrected_since("lacks some widths and zero points")
SEEDS = st.integers(0, 2**32)


def stored_bytes(cache):
    return sum(file.stat().st_size for file in (cache / "weights").iterdir())


def weight_bytes(contents):
    """The size of all constants that a Mali's kernels are given."""
    lowering = lowered(contents, "mali-g610")
    launches = [launch for step in lowering.steps for launch in next(lowering.candidates(step)).launches]
    values = (parameter.value for launch in launches for parameter in launch.parameters)
    return sum(x.nbytes for x in values if isinstance(x, np.ndarray))


def check_on_reference(m):
    check_model(m.model(3), m.feed(3))


@settings(max_examples=40)
@given(SEEDS, st.integers(1, 150), st.integers(1, 9), st.sampled_from([2, 4, 8]), st.sampled_from([16, 32, 128]))
def test_matmul_n_bits(seed, depth, columns, bits, block):
    m = PackedOnnx(seed)
    m.n_bits(depth, columns, bits, block, m.pick(None, "packed", "float" if bits == 4 else None), m.pick(False, True))
    check_on_reference(m)


@settings(max_examples=25)
@given(SEEDS, st.sampled_from([5, 16, 24, 64]), st.integers(1, 9))
def test_matmul_bnb4(seed, depth, columns):
    m = PackedOnnx(seed)
    m.bnb4(depth, columns, m.pick(0, 1), m.pick(16, 64))
    check_on_reference(m)


@settings(max_examples=40)
@given(SEEDS, st.sampled_from([(5, 48), (19, 20), (3, 18, 36)]), st.sampled_from(["INT4", "UINT4", "UINT8"]))
def test_gather_block_quantized(seed, shape, kind):
    m = PackedOnnx(seed)
    bits, axes = (m.pick(2, 4, 8), (0, -1)) if kind == "UINT8" else (4, (m.pick(0, 0, 1), m.pick(0, -1, -1)))
    m.gather(shape, kind, bits, m.pick(False, True), axes)
    check_on_reference(m)


@settings(max_examples=60)
@given(SEEDS, st.integers(2, 40), st.integers(2, 20), st.sampled_from(["INT4", "UINT4", "INT8", "UINT8"]))
def test_dequantize_linear(seed, rows, columns, kind):
    m = PackedOnnx(seed)
    axis = m.pick(None, 0, 1)
    block = 0 if axis is None else m.pick(0, 3, 8, 16)
    weights = m.dequantized((rows, columns), kind, axis, block, m.pick(False, True), kept=m.pick(False, True))
    m.add("MatMul", m.source(rows), weights)
    m.add("Gemm", m.source(columns), weights, m.floats(rows), transB=1)
    m.add("Gather", weights, m.indices(rows))
    m.add("Add", m.source(rows, columns), weights)
    check_on_reference(m)


def test_groups_of_inputs_in_any_order():
    m = PackedOnnx()
    for groups in (np.arange(64) // 16, m.random.permutation(64) // 16):
        m.n_bits(64, 8, block=16, zeros="float", groups=groups)
    check_on_reference(m)
    m.n_bits(64, 8, block=16, groups=np.arange(64) // 32)
    assert "g_idx" in str([layer.reasons for layer in armnn_cl.check(m.model(1).SerializeToString()).layers])


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
@pytest.mark.usefixtures("kernel_checks")
def test_kernels_for_one_row_and_for_many(target):
    m = of_each_form()
    proto = m.model()
    with Executor(proto.SerializeToString(), ["GpuAcc"], target=target) as executor:
        for feed in map(m.feed, (13, 2, 1)):
            assert_same(executor.run(feed), onnx_runtime(proto, feed))


@pytest.mark.parametrize(("target", "rows"), [("cpu", None), ("mali-g610", 1)])
@pytest.mark.usefixtures("kernel_checks")
def test_bytes_are_transformed_for_winograd_in_each_run(target, rows):
    m = wide_convolutions()
    proto, feed = m.model(rows), m.feed(rows or 9)
    contents = proto.SerializeToString()
    lowering = lowered(contents, target)
    assert sum(next(lowering.candidates(step)).label.startswith("Winograd") for step in lowering.steps) == 2
    assert weight_bytes(contents) < 1.3 * len(contents)
    assert_same(Executor(contents, ["GpuAcc"], target=target).run(feed), onnx_runtime(proto, feed))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
@pytest.mark.parametrize(("dtype", "precision"), [(np.float32, "fp16"), (np.float16, "fp32")])
def test_each_tile_with_halves(monkeypatch, target, dtype, precision):
    choose_candidates(monkeypatch, in_rotation())
    m = of_each_form(dtype)
    check = Executor(m.model(7).SerializeToString(), ["GpuAcc"], target=target, precision=precision)
    assert_same(check.run(feed := m.feed(7)), onnx_runtime(m.model(7), feed), error=HALF_ERROR)


@pytest.mark.parametrize("backend", ["CpuRef", "GpuAcc"])
def test_a_stored_plan_holds_packed_weights(stored_plans, monkeypatch, backend):
    m = PackedOnnx()
    m.n_bits(512, 256, zeros="packed")
    contents, feed = m.model(2).SerializeToString(), m.feed(2)
    Executor(contents, [backend]).run(feed)
    assert stored_bytes(stored_plans) < 1.1 * len(contents)
    monkeypatch.delattr("armnn_cl.compiler.driver.Compiler.compile")
    assert_same(Executor(contents, [backend]).run(feed), onnx_runtime(m.model(2), feed))


FORMS = {
    "MatMulNBits, 2 bits": lambda m: m.n_bits(509, 131, bits=2),
    "MatMulNBits, 8 bits": lambda m: m.n_bits(509, 131, bits=8, zeros="packed"),
    "MatMulBnb4": lambda m: m.bnb4(512, 131, 0, block=64),
    "GatherBlockQuantized": lambda m: m.gather((131, 509), "INT4", zeros=True),
    "blocks before MatMul": lambda m: m.add("MatMul", m.source(509), m.dequantized((509, 131), "INT4", 0, 32)),
    "columns before MatMul": lambda m: m.add(
        "MatMul", m.source(509), m.dequantized((509, 131), "UINT4", 1, zeros=True)
    ),
    "Conv of one axis": lambda m: m.add("Conv", m.source(125, 9), m.dequantized((131, 125, 5), "INT4", 0)),
    "ConvTranspose": lambda m: m.add(
        "ConvTranspose", m.source(64, 3, 3), m.dequantized((64, 32, 4, 4), "INT8", 1), strides=[2, 2]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_as_small_in_the_kernels_arguments(form):
    FORMS[form](m := PackedOnnx())
    contents = m.model(3).SerializeToString()
    assert weight_bytes(contents) < 1.3 * len(contents)


@pytest.mark.parametrize("form", ["MatMulNBits, 2 bits", "MatMulBnb4", "GatherBlockQuantized"])
def test_an_unknown_attribute_is_refused_by_name(form):
    FORMS[form](m := PackedOnnx())
    m.nodes[-1].attribute.append(helper.make_attribute("interleaved", 1))
    with pytest.raises(armnn_cl.UnsupportedError, match="interleaved"):
        Executor(m.model(1).SerializeToString(), ["CpuRef"])


def test_a_loaded_network_shows_packed_weights_as_floats():
    m = PackedOnnx()
    m.n_bits(48, 8)
    network = armnn_cl.load(m.model(48).SerializeToString())
    weights, (right,) = (
        network.nodes[-1].inputs[1].value,
        onnx_runtime(m.model(48), {"x0": np.eye(48, dtype="f")}).values(),
    )
    assert np.array_equal(2 * weights.T, right)
    assert (weights[1, 2], abs(weights).max(), weights.dtype) == (right[2, 1] / 2, abs(right).max() / 2, np.float32)


@pytest.mark.parametrize(
    ("attributes", "problem"),
    [
        ({"K": 64}, "rows of 64"),
        ({"N": 9}, "B has the shape"),
        ({"block_size": 24}, "power of two"),
        ({"N": 0}, "positive"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(attributes, problem):
    m = PackedOnnx()
    m.n_bits(32, 8)
    for attribute in m.nodes[-1].attribute:
        attribute.i = attributes.get(attribute.name, attribute.i)
    with pytest.raises(ModelError, match=problem):
        Executor(m.model(1).SerializeToString(), ["CpuRef"])


def test_nothing_saturates_to_four_bits_as_if_they_were_eight():
    m = PackedOnnx()
    scale, zero = m.floats(), m.integers((), "INT4")
    m.add("DequantizeLinear", m.add("QuantizeLinear", m.source(4), scale, zero, kept=False), scale, zero)
    with pytest.raises(armnn_cl.UnsupportedError, match="has the type int4"):
        Executor(m.model(1).SerializeToString(), ["CpuRef"])


def tflite_layers(bits, block, as_floats=False):
    """A model with each layer that keeps its weights packed; or the same model with the floats that they stand for."""
    m = PackedTFLite()

    def weights(*shape, axis=0, block=0):
        index, floats = m.packed(shape, bits, axis, block)
        return m.constant(floats) if as_floats else index

    def product(name, source, filters, shape):
        return m.weighted(
            name, m.source(source, "f"), filters, m.constant(m.draw(shape[-1], "f")), m.tensor(shape, "f")
        )

    widened = weights(40, 96, block=block)
    if not as_floats:
        widened = m.operator("DEQUANTIZE", [widened], [m.tensor((40, 96), "f")])
    tokens = m.source((5,), np.int32)
    m.feed["x0"] = np.int32([3, 0, 49, 7, 3])
    outputs = [
        m.operator("EMBEDDING_LOOKUP", [tokens, weights(50, 64, block=block)], [m.tensor((5, 64), "f")]),
        product("FULLY_CONNECTED", (3, 128), weights(64, 128, block=block), (3, 64)),
        product("FULLY_CONNECTED", (1, 96), widened, (1, 40)),
        product("CONV_2D", (1, 24, 24, 32), weights(32, 3, 3, 32), (1, 24, 24, 32)),
        m.operator(
            "BATCH_MATMUL", [m.source((2, 3, 64), "f"), weights(64, 72, axis=None)], [m.tensor((2, 3, 72), "f")]
        ),
    ]
    return m.finish(*outputs), m.feed


@pytest.mark.parametrize(
    ("bits", "block", "backend"), [(8, 0, "GpuAcc"), (4, 32, "GpuAcc"), (4, 0, "CpuRef"), (2, 0, "CpuRef")]
)
def test_tflite_weights(stored_plans, bits, block, backend):
    contents, feed = tflite_layers(bits, block)
    rights = litert(tflite_layers(bits, block, as_floats=True)[0], feed)
    ours = Executor(contents, [backend]).run(feed)
    assert_same(dict(zip(rights, ours.values(), strict=True)), rights)
    assert stored_bytes(stored_plans) < 1.2 * len(contents)


@pytest.mark.parametrize("block", [0, 32])
def test_litert_reads_four_bits_alike(block):
    """It quantizes the input too, so it agrees only roughly."""
    m = PackedTFLite()
    inputs = m.source((2, 64), "f"), m.packed((8, 64), 4, block=block)[0], -1
    contents = m.finish(m.weighted("FULLY_CONNECTED", *inputs, m.tensor((2, 8), "f")))
    interpreter = Interpreter(model_content=contents, num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(inputs[0], m.feed["x0"])
    interpreter.invoke()
    rights = {x["name"]: interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()}
    assert_same(Executor(contents, ["CpuRef"]).run(m.feed), rights, error=0.02)
