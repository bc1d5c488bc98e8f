"""ONNX Runtime's operators for encoders and CNNs, with drawn options and open sizes, against ONNX Runtime."""

import numpy as np
import pytest

import armnn_cl
from tests.helpers.fused_models import Noise, check_feeds, fused, noise_for, runs
from tests.helpers.harness import lowered
from tests.helpers.onnx_models import corrected_since

SIZES = [(2, 5), (3, 1)]  # batches and tokens


def padding_mask(noise, form, batch, queries, keys):
    """No form hides the first key, and so no query is left without any."""
    if form in ("b", "e"):
        ends = noise.integers(1, keys + 1, batch)
        return ends if form == "b" else np.concatenate([ends, noise.integers(0, ends, batch) * (queries == 1)])
    flags = noise.integers(0, 2, batch, *[queries] * (form == "bst"), keys)
    flags[..., 0] = 1
    return flags


@runs(8, slow=1)
def test_attention(seed, backend):
    noise = noise_for(seed)
    form, past = noise.pick("", "b", "e", "bt", "bst"), noise.pick(0, 0, 3)
    biased = not past and noise.pick(False, True)
    sizes = (8, 8, 8) if past else noise.pick((8, 8, 8), (12, 12, 4))
    options = {"num_heads": 2, "unidirectional": noise.pick(0, 1), "scale": noise.pick(0.0, 0.2)}
    options |= {"mask_filter_value": noise.pick(-2.0, -3e38)} | ({} if sizes[0] == 8 else {"qkv_hidden_sizes": sizes})
    feeds = []
    for batch, length in SIZES:
        feed = {"x": noise(batch, length, 6)} | ({"past": noise(2, batch, 2, past, 4)} if past else {})
        feed |= {"mask": padding_mask(noise, form, batch, length, past + length)} if form else {}
        feeds.append(feed | ({"added": noise(batch, 2, length, past + length)} if biased else {}))
    constants = {"weights": noise(6, sum(sizes)) / 2, "bias": noise(sum(sizes))}
    axes, outputs = {"x": "bs", "mask": form, "past": ".b.p", "added": "b.st"}, ["y", "present"][: 1 + bool(past)]
    proto = fused("Attention", "x weights bias mask past added", feeds[0], outputs, constants, axes, **options)
    check_feeds(proto, feeds[: 1 if backend == "GpuAcc" else None], backend)


@corrected_since("ignores some of the options")
@runs(8, slow=1)
def test_multi_head_attention(seed, backend):
    noise = noise_for(seed)
    kind, form = noise.pick("self", "cached", "cross", "split"), noise.pick("", "b", "bt", "bst")
    biased, constants = noise.pick(False, True), noise.pick({}, {"bias": noise(24)})
    options = {"num_heads": 2, "scale": noise.pick(0.0, 0.2), "mask_filter_value": noise.pick(-2.0, -3e38)}
    options["unidirectional"] = noise.pick(0, 1) if kind in ("self", "cached") else 0
    feeds = []
    for batch, length in SIZES:
        new, past = length if kind in ("self", "cached") else 7, 3 * (kind == "cached")
        shape = (batch, 2, new, 4) if kind == "split" else (batch, new, 8)
        feed = {"query": noise(batch, length, 8), "key": noise(*shape), "value": noise(*shape)}
        feed |= {name: noise(batch, 2, past, 4) for name in ("past_key", "past_value") if past}
        feed |= {"mask": padding_mask(noise, form, batch, length, past + new)} if form else {}
        feeds.append(feed | ({"added": noise(1, 2, length, past + new)} if biased else {}))
    axes = {"query": "bs", "mask": form, "added": "..st", "past_key": "b.p", "past_value": "b.p"}
    axes |= dict.fromkeys(("key", "value"), "b.k" if kind == "split" else "bk")
    outputs = (
        ["y"] if kind == "split" else noise.pick(["y", "present_key", "present_value"], ["y"] * (kind != "cached"))
    )
    inputs = "query key value bias mask added past_key past_value"
    proto = fused("MultiHeadAttention", inputs, feeds[0], outputs or ["y", "k", "v"], constants, axes, **options)
    check_feeds(proto, feeds[: 1 if backend == "GpuAcc" else None], backend)


@pytest.mark.parametrize("packed", [2, 3])
def test_packed_heads_are_like_separate_ones(packed):
    """ONNX Runtime takes these only on CUDA."""
    whole = Noise(0)(2, 5, 2, 3, 4)
    apart = {name: whole[:, :, :, role].reshape(2, 5, 8) for role, name in enumerate("qkv")}
    together = {"q": whole} if packed == 3 else {"q": apart["q"], "k": whole[:, :, :, 1:]}
    results = []
    for feed in apart, together:
        contents = fused("MultiHeadAttention", "q k v", feed, num_heads=2).SerializeToString()
        results.append(armnn_cl.Executor(contents, ["CpuRef"]).run(feed)["y"])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_attention_is_one_product_and_one_fused_kernel(target, dtype):
    noise = Noise(0, dtype)
    feed, constants = {"x": noise(2, 5, 8)}, {"weights": noise(8, 24), "bias": noise(24)}
    proto = fused("Attention", "x weights bias", feed, constants=constants, num_heads=2, unidirectional=1)
    steps = lowered(proto.SerializeToString(), target).steps
    assert [step.chain[0].type for step in steps if not step.is_view] == ["FullyConnected", "Attention"]


@runs(6)
def test_embed_layer_normalization(seed, backend):
    noise = noise_for(seed)
    given = ["ids", *noise.pick([], ["segments"]), *noise.pick([], ["mask"]), *noise.pick([], ["positions"])]
    feeds = []
    for batch, length in SIZES:
        feed = {name: noise.integers(0, 2 if name == "segments" else 9, batch, length) for name in given}
        if "mask" in given:
            feed["mask"] = np.int32(np.arange(length) < noise.integers(0, length + 1, batch, 1))
        feeds.append(feed)
    constants = {"words": noise(9, 8), "places": noise(9, 8), "gamma": noise(8), "beta": noise(8)}
    constants |= {"kinds": noise(2, 8)} if "segments" in given else {}
    inputs, outputs = "ids segments words places kinds gamma beta mask positions", ["y", "counts", "sum"]
    axes = dict.fromkeys(given, "bs")
    check_feeds(
        fused("EmbedLayerNormalization", inputs, feeds[0], outputs, constants, axes, epsilon=0.1), feeds, backend
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_embeddings(dtype):
    noise, limits = Noise(0), np.iinfo(dtype)
    shapes = {"words": (9, 8), "places": (7, 8), "kinds": (2, 8), "gamma": (8,), "beta": (8,)}
    constants = {name: noise.integers(limits.min, limits.max, *shape, dtype=dtype) for name, shape in shapes.items()}
    constants |= {f"{name}_scale": np.float32(noise.random.uniform(0.01, 0.03)) for name in shapes}
    constants |= {f"{name}_zero": noise.integers(100, 120, dtype=dtype) for name in shapes}
    feed = {"ids": noise.integers(0, 9, 2, 5), "segments": noise.integers(0, 2, 2, 5)}
    feed["mask"] = np.int32(np.arange(5) < [[5], [2]])
    inputs = " ".join(["ids segments", *shapes, "mask", *list(constants)[5:]])
    proto = fused("QEmbedLayerNormalization", inputs, feed, ["y", "counts"], constants, dict.fromkeys(feed, "bs"))
    check_feeds(proto, [feed])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("kind", "inputs", "options"),
    [
        ("Gelu", "x", {}),
        ("BiasGelu", "x bias", {}),
        ("FastGelu", "x", {}),
        ("FastGelu", "x bias", {}),
        ("QuickGelu", "x", {}),
        ("QuickGelu", "x", {"alpha": 1.0}),
    ],
)
def test_gelus(kind, inputs, options, dtype):
    noise = Noise(0, dtype)
    feed = {"x": 3 * noise(2, 5, 8)}
    check_feeds(fused(kind, inputs, feed, constants={"bias": noise(8)}, axes={"x": "bs"}, **options), [feed])


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_convolution(activation, parameters):
    noise = Noise(len(activation))
    group, stride = noise.pick(1, 2), noise.pick(1, 2)
    feed = {"x": noise(2, 4, 6, 6)} | noise.pick({}, {"z": noise(2, 6, 6 // stride, 6 // stride)})
    constants = {"w": noise(6, 4 // group, 3, 3) / 4} | noise.pick({}, {"b": noise(6)})
    options = {"group": group, "strides": [stride] * 2, "pads": [1] * 4, "activation": activation}
    options |= {"activation_params": list(map(float, parameters))} if parameters else {}
    check_feeds(fused("FusedConv", "x w b z", feed, ["y"], constants, {"x": "b.hw"}, **options), [feed])


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, {}) for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")),
        *((name, {"alpha": 0.3}) for name in ("LeakyRelu", "Elu", "ThresholdedRelu")),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("Selu", {"alpha": 0.3, "gamma": 0.4}),
    ],
)
def test_fused_gemm(activation, parameters):
    noise = Noise(len(activation))
    options = {"transA": noise.pick(0, 1), "transB": noise.pick(0, 1), "alpha": noise.pick(1.0, 0.5), "beta": 2.0}
    options |= {"activation": activation} | {f"activation_{name}": value for name, value in parameters.items()}
    feed = {"a": noise(4, 4)}
    check_feeds(fused("FusedGemm", "a b c", feed, ["y"], {"b": noise(4, 4), "c": noise(4)}, **options), [feed])


@runs(8)
def test_fused_matmul(seed, backend):
    noise = noise_for(seed)
    options = {name: noise.pick(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    feed = {"a": noise(3, 3, 3, 3), "b": noise(3, 3, 3, 3)}
    check_feeds(fused("FusedMatMul", "a b", feed, alpha=noise.pick(1.0, 0.3), **options), [feed], backend)


@pytest.mark.parametrize(
    ("named", "kind", "inputs", "options"),
    [
        ("Mish", "FusedGemm", "x x", {"activation": "Mish"}),
        ("activation_beta", "FusedGemm", "x x", {"activation": "Relu", "activation_beta": 1.0}),
        ("unknown input 1", "QuickGelu", "x x", {}),
        ("do_rotary", "Attention", "x x", {"num_heads": 1, "do_rotary": 1}),
        ("cache_indirection", "MultiHeadAttention", "x x x - - - - - - x", {"num_heads": 1}),
    ],
)
def test_what_is_not_understood_is_named(named, kind, inputs, options):
    feed = {"x": Noise(0)(3, 3)}
    with pytest.raises(armnn_cl.UnsupportedError, match=named):
        armnn_cl.Executor(fused(kind, inputs, feed, **options).SerializeToString(), ["CpuRef"])
