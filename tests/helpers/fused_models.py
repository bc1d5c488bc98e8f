"""Models of one of ONNX Runtime's own operators."""

import os

import numpy as np
import pytest
from onnx import helper

from armnn_cl import Executor
from tests.helpers.harness import FLOAT_ERROR, HALF_ERROR, assert_same
from tests.helpers.onnx_models import model, node, onnx_runtime


class Noise:
    """Seeded random arrays of one float type, and random choices."""

    def __init__(self, seed, dtype=np.float32):
        self.random, self.dtype = np.random.default_rng(seed), dtype

    def __call__(self, *shape):
        return self.random.standard_normal(shape).astype(self.dtype)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def integers(self, low, high, *shape, dtype=np.int32):
        return self.random.integers(low, high, shape).astype(dtype)


def runs(quick, slow=0):
    """Seeds for the reference, and one for the GPU, which must compile. FUSED_SEEDS=N in the environment adds more."""
    seeds = [(seed, "CpuRef") for seed in range(quick + int(os.environ.get("FUSED_SEEDS", 0)))] + [(quick, "GpuAcc")]
    seeds += [pytest.param(quick + 1 + seed, "GpuAcc", marks=pytest.mark.slow) for seed in range(slow)]
    return pytest.mark.parametrize(("seed", "backend"), seeds)


def noise_for(seed):
    """Every fourth seed draws halves."""
    return Noise(seed, np.float16 if seed % 4 == 3 else np.float32)


def fused(kind, inputs, feed, outputs=("y",), constants=None, axes=None, domain="com.microsoft", **attributes):
    """A model of one node. Of the `inputs`, those that neither `feed` nor `constants` has are left out.

    `axes` names the open axes of each input, with a letter each or a dot for a fixed one.
    """
    names = [name if name in feed or name in (constants or {}) else "" for name in inputs.split()]
    while not names[-1]:
        names.pop()
    operator = node(kind, names, outputs, domain=domain, **attributes)
    proto = model([operator], feed, list(filter(None, outputs)), constants)
    for value in proto.graph.input:
        for size, letter in zip(value.type.tensor_type.shape.dim, (axes or {}).get(value.name, ""), strict=False):
            if letter != ".":
                size.dim_param = letter
    if not domain:  # nothing infers the type of an operator that is not the standard's
        kind = helper.np_dtype_to_tensor_dtype(next(iter(feed.values())).dtype)
        proto.graph.output[0].type.tensor_type.elem_type = kind
    return proto


def check_feeds(proto, feeds, backend="CpuRef", **options):
    """Run each feed on one executor, and compare with ONNX Runtime."""
    with Executor(proto.SerializeToString(), [backend], **options) as executor:
        for feed in feeds:
            right = onnx_runtime(proto, feed)
            halves = any(array.dtype == np.float16 for array in right.values())
            assert_same(executor.run(feed), right, error=HALF_ERROR if halves else FLOAT_ERROR)
