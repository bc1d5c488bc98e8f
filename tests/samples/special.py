"""The layers that belong to no family."""

from armnn_cl import layers
from tests.samples.sampling import samples


@samples("DetectionPostProcess")
def detection_post_process(sample, data_type, operation):
    boxes, classes = sample.size(1, 30), sample.size(1, 4)
    layer = layers.DetectionPostProcess(classes=classes, max_detections=5, regular_suppression=sample.pick(False, True))
    inputs = [sample.source(shape, data_type) for shape in ((1, boxes, 4), (1, boxes, classes + 1))]
    sample.apply(layer, *inputs, sample.constant((boxes, 4), data_type))
