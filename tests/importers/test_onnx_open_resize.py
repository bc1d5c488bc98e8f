"""One plan resizes pictures of any size, and reads the places that ONNX Runtime does."""

import numpy as np
import pytest

from armnn_cl import Executor
from tests.helpers.onnx_models import node
from tests.helpers.open_sizes import later_compilations, open_model

SHAPES = (2, 3, 5, 8), (1, 3, 7, 7), (3, 3, 2, 13), (1, 3, 9, 6), (1, 3, 22, 3)
TARGETS = {
    "whole": {"scales": np.float32([1, 1, 2, 3])},
    "fractions": {"scales": np.float32([1, 1, 0.7, 1.5])},
    "sizes": {"sizes": np.int64([9, 6])},
}


def pictures(dtype=np.float32):
    random = np.random.default_rng(0)
    return [{"x": random.uniform(0, 100, shape).astype(dtype)} for shape in SHAPES]


def resize(target, feed, **options):
    inputs, axes = (["x", "", "", "sizes"], {"axes": [2, 3]}) if target == "sizes" else (["x", "", "scales"], {})
    nodes = [node("Resize", inputs, ["y"], **axes, **options)]
    return open_model(nodes, feed, constants=TARGETS[target], opset=19, fixed_axes=[1])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("transformation", ["asymmetric", "half_pixel", "align_corners", "half_pixel_symmetric"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_one_plan_serves_every_size(target, transformation, mode):
    feeds = pictures()
    proto = resize(target, feeds[0], mode=mode, coordinate_transformation_mode=transformation)
    assert later_compilations(proto, feeds) == 0


@pytest.mark.parametrize(
    ("dtype", "options"),
    [(np.uint8, {}), (np.float32, {"antialias": 1}), (np.float32, {"keep_aspect_ratio_policy": "not_smaller"})],
)
def test_integers_filters_and_kept_aspect_ratios(dtype, options):
    feeds = pictures(dtype)
    assert later_compilations(resize("sizes", feeds[0], mode="linear", **options), feeds) == 0


def test_scales_from_data():
    feeds = [feed | {"scales": np.float32([1, 1, 0.6 + n / 3, 2.5 - n / 2])} for n, feed in enumerate(pictures())]
    proto = open_model([node("Resize", ["x", "", "scales"], ["y"], mode="linear")], feeds[0])
    assert later_compilations(proto, feeds) == 0


@pytest.mark.parametrize(("target", "mode"), [("whole", "nearest"), ("whole", "linear"), ("sizes", "linear")])
def test_common_forms_are_one_layer(target, mode):
    report = Executor(resize(target, pictures()[0], mode=mode).SerializeToString(), ["CpuRef"]).report
    assert [layer.type for layer in report.layers if layer.type != "Transpose"] == ["Resize"]
