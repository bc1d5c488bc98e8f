"""Quotients are exact even on a device that divides as Panfrost does, by multiplying with a reciprocal."""

import re

import numpy as np
import pytest

from armnn_cl import Executor, layers
from armnn_cl.runtime.opencl import building as compiler
from tests.helpers.expectations import Expectations
from tests.helpers.harness import assert_same
from tests.helpers.onnx_models import model, node, onnx_runtime

# No prelude can redefine an operator, so each `a / b` becomes `a * above(b) / below(b)`. Integers divide as before.
OVERLOADS = """
static __attribute__((overloadable)) {0} above({0} b) {{ return {1}; }}
static __attribute__((overloadable)) {0} below({0} b) {{ return {2}; }}"""
RECIPROCAL = "as_float{0}(as_int{0}(1.0f / b) - (as_int{0}(b) & 1))"  # for every other divisor it is also a place off
PRELUDE = "".join(
    OVERLOADS.format(kind + width, *((RECIPROCAL.format(width), 1) if kind == "float" else (1, "b")))
    for kind in ("float", "int", "uint", "long", "ulong")
    for width in ("", "2", "4", "8", "16")
)
GROUP = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
DIVISION = re.compile(rf" /(=?) ((?:\(\w+\))?(?:[\w.]+(?:{GROUP}|\[\w+\])?|{GROUP}))")
DIVISORS = np.arange(1, 201, dtype=np.float32)


@pytest.fixture(autouse=True)
def _divide_by_reciprocals(monkeypatch):
    def rewritten(match):
        return f" *= above({match[2]})" if match[1] else f" * above({match[2]}) / below({match[2]})"

    def build(context, device, source, cache, original=compiler.build):
        return original(context, device, f"{PRELUDE}\n{DIVISION.sub(rewritten, source)}", cache)

    monkeypatch.setattr(compiler, "build", build)


def run(proto, feed):
    with Executor(proto.SerializeToString(), ["GpuAcc"], target="mali-g610") as executor:
        return executor.run(feed)


def test_the_prelude_spoils_a_plain_division():
    """Nothing corrects the division by a norm, whose root is inexact anyway."""
    cases = Expectations()
    cases.add(np.eye(200), layers.L2Normalization(), cases.input(np.diag(DIVISORS)))
    (ours,) = Executor(cases.network, ["GpuAcc"], target="mali-g610").run(cases.feed).values()
    assert 0 < np.abs(ours - np.eye(200)).max() < 3e-7


def test_any_quotient_is_the_nearest_float():
    rng, count = np.random.default_rng(0), 1 << 18
    exponents = rng.integers(-120, 126, (2, count))
    exponents[1] = np.clip(exponents[1], exponents[0] - 120, exponents[0] + 120)
    a, b = np.ldexp(rng.uniform(1, 2, (2, count)) * rng.choice([-1, 1], (2, count)), exponents).astype(np.float32)
    special = np.meshgrid(*[np.float32([0, -0.0, 1, -3, 2.0**127, np.inf, -np.inf, np.nan])] * 2)
    feed = {"a": np.append(a, special[0]), "b": np.append(b, special[1])}
    ours = run(model([node("Div", ["a", "b"], ["y"])], feed), feed)["y"]
    with np.errstate(all="ignore"):
        right = feed["a"] / feed["b"]
    np.testing.assert_array_equal(ours, right)
    np.testing.assert_array_equal(np.signbit(ours[right == 0]), np.signbit(right[right == 0]))


def test_what_steps_at_a_quotient_matches_onnx_runtime():
    halves = np.arange(-12, 13, dtype=np.float32)[:, None] / 2
    feed = {"a": halves * DIVISORS, "b": DIVISORS, "halves": halves, "ties": np.arange(511, dtype=np.float32) * 20.5}
    feed["flat"] = np.broadcast_to(DIVISORS[None, :, None, None], (1, 200, 2, 41)).copy()
    nodes = [
        node("Div", ["a", "b"], ["q"]),
        node("Transpose", ["q"], ["moved"]),
        *(node(name, ["moved"], [name]) for name in ("Floor", "Ceil", "Round")),
        node("Div", ["a", "b"], ["fused"]),
        node("Cast", ["fused"], ["Cast"], to=6),
        node("Equal", ["q", "halves"], ["Equal"]),
        node("Mod", ["q", "one"], ["Mod"], fmod=1),
        node("QuantizeLinear", ["ties", "scale"], ["Quantize"]),
        node("DynamicQuantizeLinear", ["ties"], ["Dynamic", "step", "zero"]),
        node("ReduceMean", ["flat"], ["Mean"], axes=[3]),
        node("AveragePool", ["flat"], ["Pool"], kernel_shape=[1, 41]),
    ]
    outputs = ["Floor", "Ceil", "Round", "Cast", "Equal", "Mod", "Quantize", "Dynamic", "step", "Mean", "Pool"]
    proto = model(nodes, feed, outputs, {"one": np.float32(1), "scale": np.float32(41)})
    means = dict.fromkeys(("Mean", "Pool"), feed["flat"][..., :1])
    assert_same(run(proto, feed), onnx_runtime(proto, feed) | means, error=0)


def test_floor_division_of_multiples_and_the_deviations_of_a_flat_line():
    cases, multiples = Expectations(), np.arange(-9, 10, dtype=np.float32)[:, None]
    operands = cases.input(multiples * DIVISORS), cases.input(DIVISORS)
    cases.add(multiples + 0 * DIVISORS, layers.ElementwiseBinary(operation="FloorDiv"), *operands)
    lines = np.broadcast_to(DIVISORS, (1, 1, 41, 200)).copy()
    cases.add(0 * lines, layers.InstanceNormalization(), cases.input(lines))
    cases.check("GpuAcc", target="mali-g610")
