"""The layers that belong to no family."""

from armnn_cl import DataType, Network, TensorInfo, layers
from tests.helpers.samples.sampling import samples


@samples("DetectionPostProcess")
def detection_post_process(sample, data_type, operation):
    boxes, classes = sample.size(1, 30), sample.size(1, 4)
    layer = layers.DetectionPostProcess(classes=classes, max_detections=5, regular_suppression=sample.pick(False, True))
    inputs = [sample.source(shape, data_type) for shape in ((1, boxes, 4), (1, boxes, classes + 1))]
    sample.apply(layer, *inputs, sample.constant((boxes, 4), data_type))


@samples("MemCopy", "MemImport", "Map", "Unmap", "Debug")
def identity(sample, data_type, operation):
    sample.apply(getattr(layers, sample.layer_type)(), sample.source(sample.shape(2), data_type))


@samples("Random")
def random(sample, data_type, operation):
    seed, stream = sample.pick(None, 0, 2**64 - 3), sample.pick(0, 5, 2**63 + 1)
    layer = layers.Random(operation=operation, shape=sample.shape(2), seed=seed, stream=stream)
    sample.apply(layer, sample.source((3,), data_type))


@samples("Input", "Output", "Constant")
def boundary(sample, data_type, operation):
    """A boundary is no node: a tensor of the type passes through an identity instead."""
    make = sample.constant if sample.layer_type == "Constant" else sample.source
    sample.apply(layers.MemCopy(), make(sample.shape(2), data_type))


def passing_on(*infos, result=None):
    network = Network()
    inputs = [network.input(str(index), info) for index, info in enumerate(infos)]
    network.output("y", inputs[0] if result is None else network.constant(result))
    return network


@samples("If")
def branch(sample, data_type, operation):
    value = sample.source(sample.shape(2), data_type)
    layer = layers.If(then_branch=passing_on(value.info), else_branch=passing_on(value.info))
    sample.apply(layer, sample.source((), DataType.Boolean), value)


@samples("While")
def loop(sample, data_type, operation):
    value = sample.source(sample.shape(2), data_type)
    info = TensorInfo(value.shape, data_type, value.info.quantization)
    sample.apply(layers.While(condition=passing_on(info, result=False), body=passing_on(info)), value)
