"""Small TFLite models with an RNN or an SVDF."""

import numpy as np

from tests.helpers.tflite_models import Model

NONE, RELU, RELU1, RELU6, TANH = range(5)
BATCH, TIME, DEPTH, UNITS = 2, 3, 5, 4


class Recurrent(Model):
    """Its weights are multiples of one step, so that the same values can be stored as floats or as bytes."""

    def __init__(self, stored=np.float32):
        super().__init__()
        self.stored = stored

    def weights(self, *shape):
        steps = self.draw(shape, np.int8, 127)
        if self.stored == np.float32:
            return self.constant(steps / 256, np.float32)
        return self.constant(steps.view(self.stored), None, (1 / 256, 0))

    def state(self, shape, dtype=np.float32, quantized=None):
        index = self.tensor(shape, dtype, quantized)
        self.graph.tensors[index].isVariable = True
        return index

    def cell(self, depth=DEPTH):
        bias = self.constant(self.draw(UNITS, np.float32))
        return [self.weights(UNITS, depth), self.weights(UNITS, UNITS), bias, self.state((BATCH, UNITS))]

    def feeds(self, count):
        return [{name: self.draw(x.shape, x.dtype) for name, x in self.feed.items()} for _ in range(count)]


def float_model(stored, time_majors=(False, True)):
    model, results = Recurrent(stored), []

    def add(name, inputs, count, kind, activation, **options):
        outputs = [model.tensor((1,), np.float32) for _ in range(count)]
        model.operator(name, inputs, outputs, kind, fusedActivationFunction=activation, **options)
        results.extend(outputs)

    for activation in (NONE, RELU, RELU1, RELU6, TANH):
        add("RNN", [model.source((BATCH, DEPTH), "f4"), *model.cell()], 1, "RNN", activation)
    for major in time_majors:
        sides = (TIME, BATCH) if major else (BATCH, TIME)
        source, other = model.source((*sides, DEPTH), "f4"), model.source((*sides, DEPTH), "f4")
        add("UNIDIRECTIONAL_SEQUENCE_RNN", [source, *model.cell()], 1, "SequenceRNN", TANH, timeMajor=major)
        crossed = [other, model.weights(UNITS, DEPTH), model.weights(UNITS, DEPTH)]
        for merged, auxiliary in [(False, [-1] * 3), (True, crossed), (True, [other, -1, -1])]:
            inputs, options = (
                [source, *model.cell(), *model.cell(), *auxiliary],
                {"timeMajor": major, "mergeOutputs": merged},
            )
            add("BIDIRECTIONAL_SEQUENCE_RNN", inputs, 2 - merged, "BidirectionalSequenceRNN", TANH, **options)
    for rank, memory, activation in [(1, 3, RELU), (2, 4, NONE), (3, 1, TANH)]:
        filters, bias = rank * UNITS, model.constant(model.draw(UNITS, "f4")) if activation else -1
        inputs = [model.source((BATCH, DEPTH), "f4"), model.weights(filters, DEPTH), model.weights(filters, memory)]
        add("SVDF", [*inputs, bias, model.state((BATCH, filters * memory))], 1, "SVDF", activation, rank=rank)
    return model.finish(*results), model.feeds(5)
