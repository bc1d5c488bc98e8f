"""A GPU's short form of requantization, against the reference and against LiteRT."""

import numpy as np
import pytest

from armnn_cl import Executor
from armnn_cl.compiler.thresholds import fit_staircase
from armnn_cl.ir.rounding import rescale, round_away
from tests.helpers.harness import assert_same, choose_candidates, litert
from tests.helpers.tflite_models import Model


def climb(fitted, sums):
    """What the kernel computes, with the same 32-bit wrapping."""
    sums = sums.astype(np.int32)
    quotient = (sums.astype(np.float32) * fitted.scale).astype(np.int32)
    remainder = sums * fitted.numerator - quotient * fitted.denominator
    return quotient.astype(np.int64) + (remainder > fitted.up) - (fitted.down is not None and remainder < fitted.down)


def first_sums_to_reach(steps, right, lowest, highest):
    """Bisect the reference, which knows nothing of the fit's own formulas for thresholds."""
    low, high = np.broadcast_arrays(lowest, highest + 0 * steps)
    for _ in range(33):
        middle = (low + high) // 2
        reached = right(middle) >= steps
        low, high = np.where(reached, low, np.minimum(middle + 1, high)), np.where(reached, middle, high)
    return low


def draw_scales(random, kind, count):
    if kind == "any":
        return 2 ** random.uniform(-36, -0.001, count)
    fractions = random.integers(1, 8, count) / random.integers(8, 40, count) / 2.0 ** random.integers(0, 14, count)
    return fractions if kind == "ties" else fractions * (1 + random.choice([-1, 1], count) * 2.0**-24)


@pytest.mark.parametrize("as_float64", [False, True])
@pytest.mark.parametrize("kind", ["any", "ties", "nearly ties"])
def test_a_fit_is_exact_around_every_threshold_and_between_them(kind, as_float64):
    random, fits = np.random.default_rng(len(kind)), 0
    for _ in range(40):
        scales, zero_point = draw_scales(random, kind, 6), random.choice([-128, 127, random.integers(-128, 128)])
        steps = (-128 - zero_point, 127 - zero_point)
        bias = random.integers(-(2**30), 2**30, 6) >> random.choice([0, 10, 20], 6)
        reach = random.choice([2**12, 2**20, 2**27, 2**27, 2**32])
        if not (fitted := fit_staircase(scales, (bias - reach, bias + reach), steps, as_float64)):
            continue
        fits += 1

        def right(sums, scales=scales):
            return round_away(sums * scales) if as_float64 else rescale(sums, scales)

        lowest, highest = np.maximum(bias - reach, -(2**31)), np.minimum(bias + reach, 2**31 - 1)
        edges = first_sums_to_reach(np.arange(-258, 259)[:, None], right, lowest, highest)
        wholes = np.round(np.arange(-258, 259)[:, None] / scales).astype(np.int64)  # where the estimate can be off
        near = [places + shift for places in (edges, wholes) for shift in (-2, -1, 0, 1)]
        sums = np.clip(np.concatenate([*near, random.integers(lowest, highest, (500, 6))]), lowest, highest)
        np.testing.assert_array_equal(np.clip(climb(fitted, sums), *steps), np.clip(right(sums), *steps))
    assert fits >= 20


@pytest.mark.parametrize("as_float64", [False, True])
def test_the_usual_scales_of_a_wide_layer_all_fit(as_float64):
    scales, reach = 2 ** np.random.default_rng(0).uniform(-18, -1, 2000), np.array([2**27])
    assert fit_staircase(scales, (-reach, reach), (-130, 125), as_float64)


def test_a_scale_of_one_has_no_fit():
    assert fit_staircase(np.array([0.5, 1.0]), (np.array([-9]), np.array([9])), (-128, 127)) is None


def test_kernels_are_exact_for_every_pair_of_bytes(monkeypatch):
    """The weights 127 and 1 make every sum within 16,000 of a channel's bias."""
    model, results = Model(), []
    pairs = np.stack(np.meshgrid(*[np.arange(-128, 128, dtype=np.int8)] * 2), -1)[None]
    source = model.source(pairs.shape, np.int8, (1.0, 3))
    scales = np.array([0.5, 2**-7, 0.3, 1 / 96, 0.0071, 3e-4, 7e-6, 1e-9])
    weights = np.tile(np.int8([127, 1]), (8, 1))
    bias = model.constant(np.int32([0, 0, 5, -9, 1000, -50_000, 7_210_000, 500_000_000]), np.int32, (scales, 0))
    for name, shape, zero_point in (("CONV_2D", (8, 1, 1, 2), -128), ("CONV_2D", (8, 1, 1, 2), 9),
                                    ("FULLY_CONNECTED", (8, 2), -20)):  # fmt: skip
        result = model.tensor((1, 256, 256, 8) if len(shape) > 2 else (65536, 8), np.int8, (1.0, zero_point))
        model.weighted(name, source, model.constant(weights.reshape(shape), np.int8, (scales, 0, 0)), bias, result)
        results.append(result)
    feed = {"x0": pairs, "x1": pairs[..., ::-1].copy()}
    for name, kind, scale in (("ADD", "Add", 0.37), ("SUB", "Sub", 4.0), ("ADD", "Add", 3e-4), ("MUL", "Mul", 0.013)):
        other = model.source(pairs.shape, np.int8, (scale, -77))
        feed[f"x{len(model.feed) - 1}"] = feed["x1"]
        results.append(model.tensor(pairs.shape, np.int8, (max(scale, 1.3), 11)))
        model.operator(name, [source, other], results[-1:], kind)
    contents, chosen = model.finish(*results), choose_candidates(monkeypatch, lambda found: found[0])
    assert_same(Executor(contents, ["GpuAcc"], target="mali-g610").run(feed), litert(contents, feed))
    assert all("staircase" in candidate.launches[0].source for candidate in chosen)
