"""TFLite's RNN and SVDF against LiteRT, over several runs."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import armnn_cl
from tests.helpers.harness import assert_same
from tests.helpers.rnn_and_svdf import BATCH, DEPTH, RELU, Recurrent, float_model
from tests.helpers.state import assert_keeps_state, invoke

BACKENDS = ["CpuRef", "GpuAcc"]


def litert_runs(contents, feeds):
    interpreter = Interpreter(model_content=contents, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    return [invoke(interpreter, feed) for feed in feeds]


@pytest.mark.parametrize("backend", BACKENDS)
def test_floats(backend):
    contents, feeds = float_model(np.float32)
    assert_keeps_state(contents, backend, feeds)


@pytest.mark.parametrize(("stored", "backend"), [(np.int8, "GpuAcc"), (np.uint8, "CpuRef")])
def test_8_bit_weights_beside_floats(stored, backend):
    """The results are those of the real weights, and near LiteRT's, which also rounds the inputs to 8 bits."""
    contents, feeds = float_model(stored)
    executor = armnn_cl.Executor(contents, [backend])
    for feed, right in zip(feeds, litert_runs(*float_model(np.float32)), strict=True):
        assert_same(executor.run(feed), right)
    contents, feeds = float_model(stored, [False])  # LiteRT crashes on the time-major bidirectional form
    executor = armnn_cl.Executor(contents, ["CpuRef"])
    for feed, near in zip(feeds, litert_runs(contents, feeds), strict=True):
        assert_same(executor.run(feed), near, error=0.03)
    assert {layer.backend for layer in armnn_cl.check(contents).layers} == {"GpuAcc"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_integer_svdf_is_exact(backend):
    model, results = Recurrent(), []
    for rank, memory, zero_point, state_scale in [(1, 4, -128, 3e-4), (2, 3, 9, 7e-5), (2, 1, 0, 1.1e-3)] * 2:
        units, jitter = 64, model.random.uniform(0.8, 1.2)
        filters = rank * units
        inputs = [
            model.source((8, DEPTH), np.int8, (0.031 * jitter, -7)),
            model.constant(model.draw((filters, DEPTH), np.int8, 127), None, (0.0057, 0)),
            model.constant(model.draw((filters, memory), np.int16, 8000), None, (1.3e-4, 0)),
            model.constant(model.draw(units, np.int32, 10**7), None, (1.3e-4 * state_scale, 0)) if zero_point else -1,
            model.state((8, filters * memory), np.int16, (state_scale, 0)),
        ]
        result = model.tensor((8, units), np.int8, (0.043 / jitter, zero_point))
        results.append(model.operator("SVDF", inputs, [result], "SVDF", rank=rank, fusedActivationFunction=RELU))
    rights = assert_keeps_state(model.finish(*results), backend, model.feeds(6))
    assert all(len(np.unique(values)) > 50 for values in rights[-1].values())


@pytest.mark.parametrize(("rank", "state", "words"), [(0, 12, "rank 0"), (3, 12, "rank 3"), (1, 11, "input 4")])
def test_an_invalid_svdf_is_refused(rank, state, words):
    model = Recurrent()
    inputs = [model.source((1, 5), "f4"), model.weights(4, 5), model.weights(4, 3), -1, model.state((1, state))]
    contents = model.finish(model.operator("SVDF", inputs, [model.tensor((1, 4), "f4")], "SVDF", rank=rank))
    with pytest.raises(armnn_cl.ModelError, match=words):
        armnn_cl.check(contents)


def test_a_long_sequence_is_one_layer():
    model = Recurrent()
    inputs = [model.input((BATCH, 2**24, DEPTH), "f4"), *model.cell()]
    result = model.operator("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, [model.tensor((1,), "f4")], "SequenceRNN")
    assert [layer.type for layer in armnn_cl.check(model.finish(result)).layers] == ["Rnn"]
