"""Layers that only move elements."""

from armnn_cl import layers
from tests.samples.sampling import samples


@samples("Pad")
def pad(sample, data_type, operation):
    source = sample.source(sample.shape(sample.size(1, 5)), data_type)
    padding = [(sample.pick(0, 1, 4), sample.pick(0, 1, 4)) for _ in source.shape]
    sample.apply(layers.Pad(padding=padding, value=sample.pick(0.0, 1.0)), source)
