"""Running products on the GPU, against the definition in ONNX's specification."""

import math

import numpy as np
import onnx
import pytest

from armnn_cl import Executor
from tests.helpers.onnx_models import model, node

FORMS = {"forward": (1, 0, 0), "before": (1, 1, 0), "backward": (-1, 0, 1), "after": (0, 1, 1)}


def running_product(x, axis, exclusive, reverse):
    def along(line):
        parts = (line[i + exclusive :] if reverse else line[: i + 1 - exclusive] for i in range(len(line)))
        return np.array([math.prod(part.tolist()) for part in parts])

    return np.apply_along_axis(along, axis, x).astype(x.dtype)


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 26, reason="this onnx does not define CumProd")
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_running_products_of_open_sizes_with_a_layer_behind(dtype):
    nodes, constants = [], {}
    for name, (axis, exclusive, reverse) in FORMS.items():
        constants[f"{name}_axis"] = np.array(axis)
        nodes.append(node("CumProd", ["x", f"{name}_axis"], [f"{name}_raw"], exclusive=exclusive, reverse=reverse))
        nodes.append(node("Neg", [f"{name}_raw"], [name]))
    proto = model(nodes, {"x": np.ones((2, 3, 9), dtype)}, FORMS, constants, opset=26, open_axes=(0, 1))
    generator = np.random.default_rng(0)
    with Executor(proto.SerializeToString(), ["GpuAcc"]) as executor:
        for shape in (2, 5, 9), (1, 1, 9), (3, 8, 9):
            x = generator.choice([-3, -2, -1, 1, 2, 3], shape).astype(dtype)  # so that every product is exact
            for name, ours in executor.run(x).items():
                np.testing.assert_array_equal(ours, -running_product(x, *FORMS[name]), name)
