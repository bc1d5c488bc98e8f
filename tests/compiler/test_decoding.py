"""What a decoder's token is fused into: rotary embeddings, merged products, and norms within them."""

import numpy as np
import pytest

from armnn_cl import Executor
from armnn_cl.options import Setup
from tests.helpers.decoders import Builder, empty_past, llama, step_feed
from tests.helpers.harness import HALF_ERROR, assert_same, choose_candidates, lowered
from tests.helpers.onnx_models import onnx_runtime


def templates(proto, shapes, precision="fp32"):
    """The template of each launch of a Mali's plans for these shapes."""
    setup = Setup(proto.SerializeToString(), target="mali-g610", precision=precision, use_device=False)
    return [
        plan.kernels[launch.kernel].name.rpartition("_")[0]
        for plan, numbers in setup.compiler.forecast_plans(shapes)
        for step in plan.steps
        for launch in step.launches
        if all(numbers[side] for side in launch.items)
    ]


def check(add, feed, target="mali-g610", **tolerance):
    proto = add.model()
    ours = Executor(proto.SerializeToString(), ["GpuAcc"], target=target).run(feed)
    assert_same(ours, onnx_runtime(proto, feed), **tolerance)
    return templates(proto, {name: array.shape for name, array in feed.items()})


@pytest.mark.parametrize(("grouped", "precision"), [(False, "fp32"), (False, "fp16"), (True, "fp32")])
def test_a_token_takes_seven_launches_a_layer(grouped, precision):
    counts = []
    for proto in (llama(layers, grouped) for layers in (1, 2)):
        feed = step_feed(proto, [1], empty_past(proto, length=9))
        counts.append(len(templates(proto, {name: array.shape for name, array in feed.items()}, precision)))
    assert counts[1] - counts[0] == 7


def halves(add, x, depth, order=(1, 0), negated=0):
    parts = [add("Slice", x, [n * depth // 2], [(n + 1) * depth // 2], [-1]) for n in order]
    parts[negated] = add("Neg", parts[negated])
    return add("Concat", *parts, axis=-1)


def every_other(add, x, depth):
    odd, even = (add("Slice", x, [start], [depth], [-1], [2]) for start in (1, 0))
    pairs = add("Concat", add("Unsqueeze", add("Neg", odd), [-1]), add("Unsqueeze", even, [-1]), axis=-1)
    return add("Reshape", pairs, [0, 0, 0, depth])


@pytest.mark.parametrize("target", ["cpu", "mali-g610"])
def test_rotary_embeddings_and_what_only_looks_like_one(target):
    add, feed = Builder(), {}
    rotary = [(halves, 16, {}), (halves, 6, {}), (every_other, 16, {}), (every_other, 6, {})]
    others = [(halves, 8, {"negated": 1}), (halves, 8, {"order": (0, 1)})]
    for number, (turn, depth, options) in enumerate(rotary + others):
        feed |= {f"x{number}": add.noise(2, 5, 3, depth + 3), f"cosines{number}": add.noise(5, depth)}
        wide, cosines = (add.input(name, feed[name].shape) for name in list(feed)[-2:])
        x = add("Transpose", add("Slice", wide, [1], [depth + 1], [-1]), perm=[0, 2, 1, 3])
        terms = add("Mul", add.noise(2, 1, 5, depth), turn(add, x, depth, **options)), add("Mul", x, cosines)
        add.output(f"y{number}", add("Add", *terms))
    assert check(add, feed, target).count("rotary") == len(rotary)


def normalized_products(rows, dtype=np.float32):
    add = Builder(dtype=dtype)
    normal = add.rms_norm(add.input("x", [1, rows, 64]))
    add.output("biased", add("Add", add.dense(normal, 64, 24), add.noise(24)))
    add.output("plain", add.dense(normal, 64, 40))
    add.output("rectified", add("Relu", add.dense(normal, 64, 16)))
    return add, {"x": 300 * add.noise(1, rows, 64)}


@pytest.mark.parametrize(("rows", "dtype"), [(3, np.float32), (1, np.float16)])
def test_products_are_merged_and_the_first_normalizes_a_few_rows(rows, dtype):
    tolerance = {"error": HALF_ERROR} if dtype == np.float16 else {}
    assert check(*normalized_products(rows, dtype), **tolerance) == ["matrix_vector"] * 2


def test_many_rows_are_normalized_apart():
    assert check(*normalized_products(9)) == ["normalize", "convolution", "convolution"]


def test_a_prologue_needs_no_local_memory_in_the_last_resort(monkeypatch):
    add, feed = normalized_products(1)
    lowering = lowered(add.model().SerializeToString(), "mali-g610")
    step = next(step for step in lowering.steps if step.prologue)
    assert not any(launch.fixed for launch in list(lowering.candidates(step))[-1].launches)
    choose_candidates(monkeypatch, lambda candidates: candidates[-1])
    assert "normalize" in check(add, feed)


def test_a_sliding_slice_of_a_table_leaves_one_row():
    add = Builder()
    start = add("Shape", add.input("past", [1, "past"]), start=1)
    position = add("Slice", add.noise(200, 64), start, add("Add", start, [1]), [0])
    add.output("y", add.dense(add("Add", add.input("x", [1, 64]), position), 64, 8))
    executor = Executor(add.model().SerializeToString(), target="mali-g610")  # CpuRef takes what is empty
    for length in (3, 199, 200, 4):  # at 200 the slice is empty
        feed = {"past": add.noise(1, length), "x": add.noise(1, 64)}
        assert_same(executor.run(feed), onnx_runtime(add.model(), feed))
    assert "matrix_vector" in templates(add.model(), {"past": (1, 3)})


def test_a_product_between_reshapes_takes_what_follows_it():
    """GPT-2's products are exported in this way."""
    add = Builder()
    x = add.input("x", ["batch", "new", 64])
    rows = add("Gemm", add("Reshape", x, [-1, 64]), add.noise(64, 64), add.noise(64))
    add.output("y", add("Add", x, add("Reshape", rows, add("Shape", x))))
    assert check(add, {"x": add.noise(1, 1, 64)}) == ["matrix_vector"]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [((2, 3, 8), (2, 3, 4)), ((2, 3, 8), (3, 2, 4)), ((2, 3, 8), (2, 3, 2, 2)), ((6, 2, 4), (6, 2, 2))],
)
def test_reshapes_around_a_product_keep_their_meaning(given, wanted):
    add = Builder()
    rows = add("Gemm", add("Reshape", add.input("x", given), [-1, 8]), add.noise(8, 4), add.noise(4))
    add.output("y", add("Reshape", rows, list(wanted)))
    feed = {"x": add.noise(*given)}
    assert_same(Executor(add.model().SerializeToString(), ["CpuRef"]).run(feed), onnx_runtime(add.model(), feed))
