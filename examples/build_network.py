"""Build an edge detector by hand, with no model file: `python examples/build_network.py`."""

import numpy as np

from armnn_cl import DataType, Executor, Network, TensorInfo, layers

sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)

network = Network()
# Spatial layers are channels-last, and a convolution's weights are (output channel, height, width, input channel).
picture = network.input("picture", TensorInfo((1, 8, 8, 1), DataType.Float32))
weights = network.constant(np.stack([sobel, sobel.T])[..., None])
slopes = network.add(layers.Convolution2d(), picture, weights, name="slopes")
squares = network.add(layers.Multiplication(), slopes, slopes, name="squares")
network.output("edges", network.add(layers.Mean(axes=(3,)), squares, name="edges"))

square = np.zeros((1, 8, 8, 1), np.float32)
square[:, 2:6, 2:6] = 1
with Executor(network) as executor:
    edges = executor.run(square)["edges"]
    for layer in executor.report.layers:
        print(f"{layer.name} ({layer.type}) runs on {layer.backend}")
print(edges.reshape(6, 6))
