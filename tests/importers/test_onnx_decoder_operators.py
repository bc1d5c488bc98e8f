"""ONNX Runtime's operators for decoders, with drawn options and open sizes, against ONNX Runtime."""

import numpy as np
import pytest

import armnn_cl
from tests.helpers.fused_models import Noise, check_feeds, fused, noise_for, runs
from tests.helpers.onnx_models import corrected_since

GROUPED = "query key value past_key past_value lasts total cosines sines positions bias sink k_scale"
CACHED = ("y", "present_key", "present_value")
AXES = dict.fromkeys(("query", "key", "value", "positions"), "bs") | {"lasts": "b", "bias": "..st"}
AXES |= dict.fromkeys(("past_key", "past_value"), "b.p")


def step(noise, heads, groups, new, past, lasts, total=None, packed=False, extras=()):
    batch, total = len(lasts), total or past + new
    feed = {"query": noise(batch, new, 16 * (heads + 2 * groups * packed))}
    feed |= {} if packed else {name: noise(batch, new, 16 * groups) for name in ("key", "value")}
    feed |= {name: noise(batch, groups, past, 16) for name in ("past_key", "past_value")}
    feed |= {"lasts": np.int32(lasts), "total": np.array(total, np.int32)}
    optional = {
        "positions": noise.integers(0, 20, batch, 1, dtype=np.int64) + np.arange(new),
        "bias": noise(1, heads, new, total),
    }
    return feed | {name: optional[name] for name in extras}


@corrected_since("has another window, and lacks inputs")
@runs(8)
def test_group_query_attention(seed, backend):
    noise = noise_for(seed)
    groups, packed, extras, constants = noise.pick(1, 2), noise.pick(False, True), [], {}
    heads = groups * noise.pick(1, 3)
    options = {"scale": noise.pick(0.0, 0.4), "softcap": noise.pick(0.0, 0.0, 1.5)}
    options |= {"local_window_size": noise.pick(-1, 3), "smooth_softmax": noise.pick(0, 0, 0, 1)}
    if noise.pick(False, True):
        options |= {"do_rotary": 1, "rotary_interleaved": noise.pick(0, 1)}
        constants = {"cosines": noise(32, 8), "sines": noise(32, 8)}
    extras += noise.pick([], ["bias"])
    constants |= noise.pick({}, {}, {"sink": noise(heads)})
    steps = [(5, 0, [4, 4]), (1, 5, [5, 5]), (1, 6, [6, 3]), (3, 4, [6]), (1, 9, [4], 5)]
    feeds = [step(noise, heads, groups, *each, packed=packed, extras=extras) for each in steps]
    options |= {"num_heads": heads, "kv_num_heads": groups}
    proto = fused("GroupQueryAttention", GROUPED, feeds[0], CACHED, constants, AXES, **options)
    check_feeds(proto, feeds[: 2 if backend == "GpuAcc" else None], backend)


@corrected_since("lacks the input")
def test_group_query_attention_with_its_own_positions():
    noise = Noise(0)
    feeds = [step(noise, 2, 1, *each, extras=["positions"]) for each in [(1, 5, [5, 5]), (3, 4, [6]), (4, 0, [3, 3])]]
    constants = {"cosines": noise(32, 8), "sines": noise(32, 8)}
    options = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    check_feeds(fused("GroupQueryAttention", GROUPED, feeds[0], CACHED, constants, AXES, **options), feeds)


@pytest.mark.parametrize("last", [-1, 6, 2**31 - 1])
def test_a_length_beyond_the_cache_is_refused(last):
    feed = step(Noise(0), 2, 1, 1, 5, [last])
    proto = fused("GroupQueryAttention", GROUPED, feed, CACHED, num_heads=2, kv_num_heads=1)
    with pytest.raises(armnn_cl.Error, match="seqlens_k"):
        armnn_cl.Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)


@pytest.mark.parametrize(
    ("named", "options", "constants"),
    [("qk_output", {"qk_output": 1}, {}), ("novel", {"novel": 1}, {}), ("k_scale", {}, {"k_scale": np.float32([1])})],
)
def test_what_is_not_understood_is_named(named, options, constants):
    feed = step(Noise(0), 2, 1, 1, 5, [5])
    proto = fused("GroupQueryAttention", GROUPED, feed, CACHED, constants, num_heads=2, kv_num_heads=1, **options)
    with pytest.raises(armnn_cl.UnsupportedError, match=named):
        armnn_cl.Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)


@runs(8)
def test_rotary_embedding(seed, backend):
    noise = noise_for(seed)
    width, split, counted = noise.pick(4, 8), noise.pick(False, True), noise.pick(False, True)
    options = {"interleaved": noise.pick(0, 1)} | ({"rotary_embedding_dim": 4, "num_heads": 3} if width == 4 else {})
    feeds = [
        {
            "x": noise(batch, 3, length, 8) if split else noise(batch, length, 24),
            "positions": noise.integers(0, 9, *((1,) if counted else (batch, length)), dtype=np.int64),
        }
        for batch, length in [(2, 5), (1, 1), (3, 2)]
    ]
    constants = {"cosines": noise(16, width // 2), "sines": noise(16, width // 2)}
    axes = {"x": "b.s" if split else "bs", "positions": "" if counted else "bs"}
    proto = fused("RotaryEmbedding", "x positions cosines sines", feeds[0], ["y"], constants, axes, **options)
    check_feeds(proto, feeds[: 1 if backend == "GpuAcc" else None], backend)


@pytest.mark.parametrize(("name", "value"), [("is_packed_batching", 1), ("scale", 2.0)])
def test_rotary_embedding_names_the_option_that_it_refuses(name, value):
    noise = Noise(0)
    feed = {"x": noise(1, 2, 8), "positions": np.int64([0])}
    constants = {"cosines": noise(4, 4), "sines": noise(4, 4)}
    proto = fused("RotaryEmbedding", "x positions cosines sines", feed, ["y"], constants, **{name: value})
    with pytest.raises(armnn_cl.UnsupportedError, match=f"it has .*{name}"):
        armnn_cl.Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)


@runs(8)
def test_simplified_layer_normalization(seed, backend):
    noise = noise_for(seed)
    axis = noise.pick(-1, 2, 3)
    feeds = [{"x": 200 * noise(batch, length, 3, 8)} for batch, length in [(2, 5), (3, 2)]]
    scale, options = {"scale": noise(*feeds[0]["x"].shape[axis:])}, {"axis": axis, "epsilon": noise.pick(1e-6, 900.0)}
    proto = fused("SimplifiedLayerNormalization", "x scale", feeds[0], ["y"], scale, {"x": "bs"}, "", **options)
    check_feeds(proto, feeds, backend)


@runs(8)
def test_skip_normalizations(seed, backend):
    noise = noise_for(seed)
    kind, vectors = noise.pick(("SkipLayer", "gamma beta bias"), ("SkipSimplifiedLayer", "gamma bias"))
    constants = {name: noise(12) for name in vectors.split() if name == "gamma" or noise.pick(False, True)}
    skip = noise.pick("bs", ".s", "s")
    feeds = [
        {"x": noise(b, s, 12), "skip": noise(*({"b": b, "s": s, ".": 1}[letter] for letter in skip), 12)}
        for b, s in [(2, 5), (3, 2)]
    ]
    outputs, axes = noise.pick(["y"], ["y", "", "", "sum"]), {"x": "bs", "skip": skip}
    proto = fused(f"{kind}Normalization", f"x skip {vectors}", feeds[0], outputs, constants, axes, epsilon=0.1)
    check_feeds(proto, feeds, backend)
