"""Random operators: their distributions, their seeds, and that nothing repeats or merges them."""

import math
import pickle

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper, parser

from armnn_cl import Executor, InputError, ModelError
from armnn_cl.layers.random import philox
from tests.helpers.onnx_models import model, node
from tests.helpers.tflite_models import Model

COUNT = 20001
BACKENDS = pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])
normal_cdf = np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)


def one_node(kind, x=None, **attributes):
    feed = {} if x is None else {"x": x}
    return model([node(kind, list(feed), ["y"], **attributes)], feed, opset=22).SerializeToString(), feed


def draws(contents, feed, backend="CpuRef", runs=2, **options):
    with Executor(contents, [backend], **options) as executor:
        return np.array([next(iter(executor.run(feed).values())) for _ in range(runs)])


def written(text):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {text}').SerializeToString()


def assert_uniform(values):
    """Kolmogorov and Smirnov's test at a level of 0.001, and no correlation between neighbours or runs."""
    ranks = np.linspace(0, 1, values.size)
    assert np.abs(np.sort(values, None) - ranks).max() < 1.95 / math.sqrt(values.size)
    pairs = [values, *((values[0, :-lag], values[0, lag:]) for lag in range(1, 5))]
    assert all(abs(np.corrcoef(*pair)[0, 1]) < 4 / math.sqrt(values.shape[1]) for pair in pairs)


def test_the_generator_gives_the_known_answers_of_random123():
    counter = np.array([[0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344]], np.uint32).T
    found = philox(counter, np.array([0xA4093822, 0x299F31D0], np.uint32))
    assert found.ravel().tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize(
    ("made", "cdf"),
    [
        (one_node("RandomNormal", shape=[COUNT], mean=3.0, scale=0.5), lambda x: normal_cdf((x - 3) / 0.5)),
        (one_node("RandomNormalLike", np.zeros(COUNT, np.int32), dtype=TensorProto.FLOAT), normal_cdf),
        (one_node("RandomUniform", shape=[COUNT]), lambda x: x),
        (one_node("RandomUniformLike", np.zeros(COUNT, np.float32), low=-1.0, high=3.0), lambda x: (x + 1) / 4),
    ],
)
def test_distributions_are_right_and_alike_on_both_backends(made, cdf):
    ours, reference = (draws(*made, backend, seed=0) for backend in ("GpuAcc", "CpuRef"))
    np.testing.assert_allclose(ours, reference, atol=1e-5)
    assert_uniform(cdf(ours))


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE])
def test_uniform_numbers_stay_below_their_bound(dtype):
    values = draws(*one_node("RandomUniform", shape=[COUNT], low=127.0, high=128.0, dtype=dtype), seed=0)
    assert values.dtype == helper.tensor_dtype_to_np_dtype(dtype)
    assert 127 <= values.min() < values.max() < 128


@BACKENDS
def test_bernoulli(backend):
    chances = np.array([0, 0.1, 0.75, 1], np.float32)
    hits = draws(*one_node("Bernoulli", np.tile(chances, (COUNT, 1)), dtype=TensorProto.BOOL), backend, seed=0)
    assert np.all(np.abs(hits.mean((0, 1)) - chances) <= 4 * np.sqrt(chances * (1 - chances) / (2 * COUNT)))


def tflite_multinomial(logits):
    writer = Model()
    inputs = [writer.input(logits.shape, np.float32, name="x"), writer.constant(COUNT, np.int32)]
    result = writer.operator("MULTINOMIAL", inputs, [writer.tensor((2, COUNT), np.int64)], "Random")
    return writer.finish(result), {"x": logits}


@BACKENDS
@pytest.mark.parametrize("make", [tflite_multinomial, lambda x: one_node("Multinomial", x, sample_size=COUNT)])
def test_multinomial(backend, make):
    logits = np.array([[-np.inf, 0, 1, -2], [4e6, 4e6 + 1, 4e6, 4e6 - 1]], np.float32)
    weights = np.exp(logits - logits.max(1, keepdims=True))
    chances = weights / weights.sum(1, keepdims=True)
    shares = (draws(*make(logits), backend, seed=0)[..., None] == np.arange(4)).mean((0, 2))
    assert np.all(np.abs(shares - chances) <= 4 * np.sqrt(chances * (1 - chances) / (2 * COUNT)))


@BACKENDS
@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
def test_a_seeded_tflite_operator_starts_as_in_litert(backend, name):
    writer = Model()
    shape, result = writer.constant([5, 7], np.int32), writer.tensor((5, 7), np.float32)
    contents = writer.finish(writer.operator(name, [shape], [result], "Random", seed=-87654321, seed2=-3))
    interpreter = Interpreter(model_content=contents)
    interpreter.allocate_tensors()
    interpreter.invoke()
    first, second = draws(contents, {}, backend)
    np.testing.assert_allclose(first, interpreter.get_tensor(result), atol=1e-5)
    assert not np.any(first == second)


def test_seeds():
    made, own = (one_node("RandomNormal", shape=[8], **seed) for seed in ({}, {"seed": 0.0}))
    assert np.array_equal(draws(*made, seed=1), draws(*made, seed=1))
    assert not np.any(draws(*made, seed=1) == draws(*made, seed=2))
    assert not np.any(draws(*made) == draws(*made))
    first, second = draws(*own)
    assert np.array_equal([first, second], draws(*own, seed=2))
    assert not np.any(first == second)


@pytest.mark.parametrize("seed", [-1, 0.5, "0", True])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(InputError, match="seed is"):
        Executor(one_node("RandomNormal", shape=[8])[0], ["CpuRef"], seed=seed)


def test_integers_cannot_be_normal():
    with pytest.raises(ModelError, match="must be floats"):
        draws(*one_node("RandomNormalLike", np.zeros(3, np.int32)))


def test_only_runs_advance_the_generator(kernel_checks):
    contents, feed = one_node("RandomNormal", shape=[3, 67])
    first, second = draws(contents, feed, "GpuAcc", seed=5)
    with Executor(contents, ["GpuAcc"], seed=5) as executor:  # from the stored plan
        assert np.array_equal(executor.run(feed)["y"], first)
        assert executor.verify(feed).ok
        executor.profile(feed, runs=1)
        executor.reset_state()
        assert np.array_equal(executor.run(feed)["y"], second)
        assert np.array_equal(pickle.loads(pickle.dumps(executor)).run(feed)["y"], first)


@pytest.mark.parametrize("turns", [3, 20])
@pytest.mark.parametrize("seed", ["", ", seed = 1.0"])
def test_no_two_nodes_or_turns_draw_alike(turns, seed):
    draw = f"RandomNormal<shape = [4]{seed}>()"
    contents = written(f"""g () => (float[?, 4] y) <int64 turns = {{{turns}}}, bool go = {{1}}> {{
        a = {draw}
        inner = Loop(turns, go) <body = turn (int64 i, bool c) => (bool d, float[4] b) {{ d = Identity(c) b = {draw} }}>
        e = {draw}
        both = Concat<axis = 0>(a, e)
        inners = Flatten<axis = 0>(inner)
        outers = Flatten<axis = 0>(both)
        y = Concat<axis = 1>(inners, outers)
    }}""")
    assert np.unique(draws(contents, {}, seed=0)).size == 2 * 4 * (turns + 2)


def test_open_sizes():
    contents = written("g (float[n, 3] x) => (float[n, 3] y) { noise = RandomNormalLike(x) y = Add(x, noise) }")
    ours, reference = (Executor(contents, [backend], seed=3) for backend in ("GpuAcc", "CpuRef"))
    for rows in (5, 1, 8, 5):
        x = np.ones((rows, 3), np.float32)
        np.testing.assert_allclose(ours.run(x)["y"], reference.run(x)["y"], atol=1e-5)
