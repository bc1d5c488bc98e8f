"""TFLite models that are written tensor by tensor, and run here and in LiteRT."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from scripts.tflite_writer import Writer

STRIDES = {"strideH": 1, "strideW": 1}


class Model(Writer):
    """A writer that draws data for its inputs."""

    def __init__(self):
        super().__init__()
        self.random, self.feed = np.random.default_rng(0), {}

    def draw(self, shape, dtype, most=None):
        if np.dtype(dtype).kind == "f":
            return self.random.normal(size=shape).astype(dtype)
        limits = np.iinfo(dtype)
        return self.random.integers(*((-most, most) if most else (limits.min, limits.max)), shape, dtype, True)

    def source(self, shape, dtype, quantized=None, most=None):
        name = f"x{len(self.feed)}"
        self.feed[name] = self.draw(shape, dtype, most)
        return self.input(shape, dtype, quantized, name)

    def composite(self, inputs, outputs, subgraph):
        self.operator("STABLEHLO_COMPOSITE", inputs, outputs)
        self.graph.operators[-1].builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
        self.graph.operators[-1].builtinOptions2 = schema.StableHLOCompositeOptionsT(
            name="example.block", decompositionSubgraphIndex=subgraph, compositeAttributes=[0, 0, 1, 0, 0, 36, 1]
        )
        return outputs

    def weighted(self, name, source, weights, bias, result):
        if name == "TRANSPOSE_CONV":
            inputs = [self.constant([1, 3, 3, 4], np.int32), weights, source, bias]
            return self.operator(name, inputs, [result], "TransposeConv", **STRIDES)
        kind = {"CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D", "FULLY_CONNECTED": "FullyConnected"}[name]
        return self.operator(name, [source, weights, bias], [result], kind, **(STRIDES if "CONV" in name else {}))
