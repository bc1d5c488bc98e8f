"""Reductions, normalizations and pooling whose walks a GPU's work-items share, against ONNX Runtime."""

import pytest

from armnn_cl.compiler.kernel import Context
from armnn_cl.compiler.ops.walks import sharings
from armnn_cl.placement.targets import load_target, target_names
from tests.helpers.algorithm_models import Builder, check
from tests.helpers.harness import choose_candidates


def shared_walks():
    """No count of walks fills its last work-group, and no line is a whole number of turns."""
    build = Builder(0)
    build.outputs.append(build("LayerNormalization", build.input(1001, 70), build.normal(70), build.normal(70)))
    build.outputs += [build("Softmax", build.input(3, 1001)), build("Softmax", build.input(1, 90, 68), axis=1)]
    build.outputs.append(build("LogSoftmax", build.input(7, 44)))
    x = build.picture(1, 21, 30, 68)
    build.output_picture(build("GlobalMaxPool", x))
    window = {"kernel_shape": [19, 27], "strides": [19, 27], "pads": [2, 1, 0, 0]}
    build.output_picture(build("AveragePool", x, count_include_pad=1, **window))
    build.output_picture(build("MaxPool", x, kernel_shape=[7, 9], strides=[7, 9], pads=[3, 0, 3, 4]))
    return build.finish()


def test_shared_walks(monkeypatch):
    chosen = choose_candidates(monkeypatch, lambda candidates: candidates[0])
    check(*shared_walks(), target="mali-g610")
    assert sum(x.label.startswith("team") and x.label != "team of 1" for x in chosen) == 7


def test_resizing_several_vectors_to_a_work_item():
    build = Builder(0)
    scales = build.normal(4) * 0 + [1, 1, 3, 2]
    build.output_picture(build("Resize", build.picture(2, 9, 11, 35), "", scales.astype("f4"), mode="linear"))
    check(*build.finish(), target="mali-g610")


@pytest.mark.parametrize("name", [name for name in target_names() if name != "cpu"])
def test_shared_walks_fill_whole_warps_within_the_limits(name):
    target = load_target(name)
    for count in 1, 5, 257, 100_000:
        for loads in 0, 3, 9, 96, 10**6:
            for along in True, False:
                *shared, last = sharings(Context(target), count, loads, along)
                sizes = [sharing.members * sharing.walks for sharing in shared]
                assert last.members * last.walks == 1
                assert all(size % target.warp == 0 and size <= target.limits.group_size for size in sizes)
