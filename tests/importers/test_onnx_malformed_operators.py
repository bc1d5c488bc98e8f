"""No definition checks ONNX Runtime's own operators, so their converters must answer any node with a clear error."""

import contextlib
import os

import numpy as np
import pytest

import armnn_cl
from tests.helpers.fused_models import Noise, fused

TOKENS, HEADS, VECTOR, TABLE = (1, 2, 8), (1, 2, 3, 4), (8,), (8, 2)
IDS = np.int32([[1, 0]])
LENGTHS = [np.int32([4]), np.array(5, np.int32)]
# A valid node of each: the shapes of its floats, or else its arrays; its number of outputs; and its attributes.
VALID = {
    "Attention": ([TOKENS, (8, 24), (24,), np.int32([2]), (2, *HEADS)], 2, {"num_heads": 2, "unidirectional": 1}),
    "MultiHeadAttention": (
        [TOKENS, TOKENS, TOKENS, (24,), np.ones((1, 5), np.int32), (1, 2, 2, 5), HEADS, HEADS], 3, {"num_heads": 2},
    ),
    "GroupQueryAttention": (
        [TOKENS, TOKENS, TOKENS, HEADS, HEADS, *LENGTHS, TABLE, TABLE, IDS, (1, 2, 2, 5), (2,)], 3,
        {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 2},
    ),
    "RotaryEmbedding": ([TOKENS, IDS, TABLE, TABLE], 1, {"num_heads": 2, "rotary_embedding_dim": 4}),
    "SkipLayerNormalization": ([TOKENS, TOKENS, VECTOR, VECTOR, VECTOR], 1, {}),
    "EmbedLayerNormalization": ([IDS, IDS, (3, 8), (3, 8), (3, 8), VECTOR, VECTOR, IDS, IDS], 3, {}),
    "BiasGelu": ([TOKENS, VECTOR], 1, {}),
    "FusedConv": ([HEADS, (2, 2, 1, 1), (2,), HEADS], 1, {"group": 1, "activation": "Relu"}),
    "FusedGemm": ([TABLE, TABLE, VECTOR], 1, {"transB": 1, "activation": "Relu"}),
    "FusedMatMul": ([HEADS, HEADS], 1, {"transB": 1, "transBatchA": 1, "transBatchB": 1}),
}  # fmt: skip


def run(kind, arrays, outputs, attributes):
    feed = {f"x{index}": array for index, array in enumerate(arrays) if array is not None}
    names = " ".join(f"x{index}" for index in range(len(arrays)))
    proto = fused(kind, names, feed, [f"y{index}" for index in range(outputs)], **attributes)
    armnn_cl.Executor(proto.SerializeToString(), ["CpuRef"]).run(feed)


def damaged(noise, array):
    shape = list(array.shape) or [1]
    shape[noise.random.integers(len(shape))] = noise.pick(0, 1, 3)
    others = np.resize(array, shape) if all(shape) else np.zeros(shape, array.dtype)
    forms = array[None], array.ravel(), array.ravel()[0], array.astype(noise.pick(np.int64, np.float16, bool))
    return noise.pick(None, others, others, *map(np.asarray, forms))


@pytest.mark.parametrize("kind", VALID)
def test_a_damaged_node_runs_or_is_refused(kind):
    (given, outputs, attributes), noise = VALID[kind], Noise(0)
    valid = [noise(*each) if isinstance(each, tuple) else each for each in given]
    run(kind, valid, outputs, attributes)
    for _ in range(12 + 20 * int(os.environ.get("FUSED_SEEDS", 0))):
        arrays, options, index = list(valid), dict(attributes), noise.random.integers(len(valid))
        if options and noise.pick(False, False, False, True):
            options[noise.pick(*options)] = noise.pick(0, -1, 3, 2**62, "text")
        else:
            arrays[index] = damaged(noise, arrays[index])
        with contextlib.suppress(armnn_cl.Error):
            run(kind, arrays, outputs, options)
