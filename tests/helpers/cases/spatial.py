"""Pooling and resizing, and the end of a detector."""

import numpy as np
from flatbuffers import flexbuffers

from tests.helpers.cases.drawing import F32, I16, ODD_SIZES, U8, USUAL, case


def pool(draw, dtype, operator):
    height, width, padding = draw.size(1, 4), draw.size(1, 4), draw.pick(0, 1)
    shape = (
        draw.size(1, 2),
        height * padding + draw.size(1, 6),
        width * padding + draw.size(1, 6),
        draw.pick(*ODD_SIZES),
    )
    source = draw.source(shape, dtype)
    options = {"filterHeight": height, "filterWidth": width, "strideH": draw.size(1, 3), "strideW": draw.size(1, 3)}
    options |= {"padding": padding, "fusedActivationFunction": draw.activation()}
    return draw.operator(operator, [source], [draw.like(source)], "Pool2D", **options)


def resize(draw, dtype, operator, kind, *modes):
    source = draw.source((draw.size(1, 2), draw.size(1, 7), draw.size(1, 7), draw.pick(*ODD_SIZES)), dtype)
    size = draw.integers([draw.size(1, 13), draw.size(1, 13)])
    corners, centres = draw.pick((False, False), (True, False), (False, True), *modes)
    return draw.operator(
        operator, [source, size], [draw.like(source)], kind, alignCorners=corners, halfPixelCenters=centres
    )


@case(I16, gpu=False)
@case(*USUAL)
def max_pool(draw, dtype):
    return pool(draw, dtype, "MAX_POOL_2D")


@case(I16, gpu=False)
@case(*USUAL)
def average_pool(draw, dtype):
    return pool(draw, dtype, "AVERAGE_POOL_2D")


@case(I16, gpu=False)
@case(*USUAL)
def resize_bilinear(draw, dtype):
    return resize(draw, dtype, "RESIZE_BILINEAR", "ResizeBilinear")


@case(I16, gpu=False)
@case(*USUAL)
def resize_nearest(draw, dtype):
    return resize(draw, dtype, "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", (True, True))


@case(F32)
def l2_pool(draw, dtype):
    return pool(draw, dtype, "L2_POOL_2D")


@case(F32, U8, gpu=False)
def detection_post_process(draw, dtype):
    """Scores take few values, so that many are tied. Enough boxes survive to fill the results, which LiteRT needs."""
    boxes, classes, regular = 40, draw.size(1, 4), draw.pick(False, True)
    options = {
        "num_classes": classes,
        "max_detections": draw.size(1, 6),
        "max_classes_per_detection": 1,
        "detections_per_class": draw.pick(6, 100),
        "use_regular_nms": regular,
        "nms_score_threshold": 0.2,
        "nms_iou_threshold": draw.pick(0.2, 0.5),
    } | {f"{side}_scale": scale for side, scale in zip("yxhw", (10.0, 8.0, 5.0, 4.0), strict=True)}
    shape, step = (1, boxes, classes + draw.size(0, 1)), 1 if dtype == U8 else 1 / 256
    quantized = (1 / 256, 0) if dtype == U8 else None
    scores = draw.source(shape, dtype, quantized, draw.rng.integers(0, 6, shape) * 48 * step)
    places = np.hstack([draw.rng.integers(0, 256, (boxes, 2)), draw.rng.integers(30, 90, (boxes, 2))])
    inputs = [draw.source((1, boxes, 4), dtype), scores, draw.constant(places * step, dtype, quantized)]
    results = [draw.result(F32) for _ in range(4)]
    draw.operator("TFLite_Detection_PostProcess", inputs, results, bytes(flexbuffers.Dumps(options)))
    return results
