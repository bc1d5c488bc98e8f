"""A network that is built together with the results that it must give."""

import numpy as np

import armnn_cl
from armnn_cl import Network
from armnn_cl.ir.tensor import describe
from tests.helpers.harness import assert_same


class Expectations:
    """Layers, each with its right result, that share one compiled program."""

    def __init__(self):
        self.network, self.feed, self.right = Network(), {}, {}

    def input(self, values, quantization=None):
        name, values = f"x{len(self.feed)}", np.asarray(values)
        self.feed[name] = values
        return self.network.input(name, describe(values.shape, values.dtype, quantization))

    def add(self, right, layer, *inputs):
        result, name = self.network.add(layer, *inputs), f"{len(self.right)}: {layer}"
        self.network.output(name, result)
        self.right[name] = np.asarray(right, result.dtype)
        return result

    def check(self, backend, **options):
        with armnn_cl.Executor(self.network, [backend], **options) as executor:
            assert_same(executor.run(self.feed), self.right, error=0)
