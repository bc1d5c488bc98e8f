"""Camera frames, what OpenCV makes of them, and small models that take them."""

import cv2
import numpy as np

from armnn_cl import DataType, Network, TensorInfo
from tests.helpers.onnx_models import model, node

FORMATS, FITS = ["rgb", "bgr", "grey", "nv12"], ["stretch", "letterbox", "crop"]
CONVERSIONS = {"bgr": cv2.COLOR_BGR2RGB, "grey": cv2.COLOR_GRAY2RGB, "nv12": cv2.COLOR_YUV2RGB_NV12}


def noise(form, height, width, seed=0):
    shape = {"grey": (height, width), "nv12": (height // 2 * 3, width)}.get(form, (height, width, 3))
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def by_opencv(frame, form, fit, height, width):
    rgb = frame if form == "rgb" else cv2.cvtColor(frame, CONVERSIONS[form])
    if fit == "stretch":
        return cv2.resize(rgb, (width, height), interpolation=cv2.INTER_LINEAR)
    old = rgb.shape[:2]
    new, own = (min if fit == "letterbox" else max)((height, old[0]), (width, old[1]), key=lambda x: x[0] / x[1])
    rows, columns = (max(round(side * new / own), 1) for side in old)
    resized = cv2.resize(rgb, (columns, rows), interpolation=cv2.INTER_LINEAR)
    top, left = abs(height - rows) // 2, abs(width - columns) // 2
    if fit == "crop":
        return resized[top : top + height, left : left + width]
    sides = top, height - rows - top, left, width - columns - left
    return cv2.copyMakeBorder(resized, *sides, cv2.BORDER_CONSTANT, value=(114,) * 3)


def passing(shape, data_type=DataType.Float32, quantization=None):
    """A network whose output is its input."""
    network = Network()
    network.output("y", network.input("x", TensorInfo(shape, data_type, quantization)))
    return network


def convolving(height=24, width=32, open_axes=()):
    weights = np.random.default_rng(0).normal(0, 0.2, (4, 3, 3, 3)).astype(np.float32)
    feed = {"x": np.zeros((1, 3, height, width), np.float32)}
    nodes = [node("Conv", ["x", "w"], ["y"], strides=[2, 2], pads=[1] * 4)]
    return model(nodes, feed, ["y"], {"w": weights}, open_axes=open_axes).SerializeToString()
