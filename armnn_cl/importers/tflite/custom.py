"""Converters for the custom operators that LiteRT or MediaPipe ships."""

import struct

from armnn_cl import layers
from armnn_cl.errors import ModelError
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts
from armnn_cl.importers.tflite.schema import read_flexbuffer
from armnn_cl.importers.tflite.spatial import SAME, VALID, explicit_padding
from armnn_cl.ir.graph import require
from armnn_cl.layers.geometry import require_rank

_TRANSPOSE_OPTIONS = struct.Struct("<3i")  # padding, stride along the width, stride along the height
_RUNTIME_SAME, _RUNTIME_VALID = 1, 2  # LiteRT's C interface numbers the schemes unlike its schema


@converts("TFLite_Detection_PostProcess", custom=True)
def _detection_post_process(operator: Operator) -> Results:
    options = read_flexbuffer(operator.record.custom_options)
    try:
        y, x, height, width = (float(options[f"{side}_scale"]) for side in "yxhw")
        layer = layers.DetectionPostProcess(
            classes=int(options["num_classes"]),
            max_detections=int(options["max_detections"]),
            max_classes_per_detection=int(options["max_classes_per_detection"]),
            detections_per_class=int(options.get("detections_per_class", 100)),
            regular_suppression=bool(options.get("use_regular_nms")),
            score_threshold=float(options["nms_score_threshold"]),
            overlap_threshold=float(options["nms_iou_threshold"]),
            scales=(y, x, height, width),
        )
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"an option is missing or no number: {error}") from None
    return operator.add(layer, operator[0], operator[1], operator[2])


@converts("Convolution2DTransposeBias", custom=True)
def _transpose_convolution_with_bias(operator: Operator) -> Results:
    options, source, weights = operator.record.custom_options, operator[0], operator[1]
    require(len(options) >= _TRANSPOSE_OPTIONS.size, f"its options have {len(options)} bytes; must have 12")
    scheme, *stride = _TRANSPOSE_OPTIONS.unpack_from(options)
    stride.reverse()
    require(scheme in (_RUNTIME_SAME, _RUNTIME_VALID), f"it has the unknown padding scheme {scheme}")
    require_rank("input", source, 4)
    require_rank("weights", weights, 4)
    require(min(stride) > 0, f"stride is {stride}; must be positive")
    # MediaPipe cuts off what a convolution would pad the input with, not the result.
    cut = explicit_padding(SAME if scheme == _RUNTIME_SAME else VALID, source.shape, weights.shape[1:3], tuple(stride))
    return operator.add(layers.TransposeConvolution2d(stride=tuple(stride), padding=cut), source, weights, operator[2])


@converts("MaxPool3D", "AveragePool3D", custom=True)
def _pooling_3d(operator: Operator) -> Results:
    options = read_flexbuffer(operator.record.custom_options)
    try:
        window, stride = (tuple(map(int, options[name])) for name in ("ksize", "strides"))
        scheme, layout = {"SAME": SAME, "VALID": VALID}[options["padding"]], options["data_format"]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"an option is missing or invalid: {error}") from None
    if layout != "NDHWC" or any(len(sizes) != 5 or sizes[::4] != (1, 1) for sizes in (window, stride)):
        raise NotUnderstoodError(f"it pools {layout} by {window} and {stride}, not the spatial axes of NDHWC")
    layer = layers.Pooling3d(
        operation="Max" if operator.record.name == "MaxPool3D" else "Average",
        window=window[1:4],
        stride=stride[1:4],
        padding=explicit_padding(scheme, operator[0].shape, window[1:4], stride[1:4]),
    )
    return operator.add(layer, operator[0])
