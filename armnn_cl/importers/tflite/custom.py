"""Converters for the custom operators that LiteRT itself ships."""

from armnn_cl import layers
from armnn_cl.errors import ModelError
from armnn_cl.importers.tflite.operator import Operator, Results, converts
from armnn_cl.importers.tflite.schema import read_flexbuffer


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
