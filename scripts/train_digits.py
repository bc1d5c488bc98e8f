"""Trains the demo's digit classifier in numpy, on digits that pillow draws. Run: python -m scripts.train_digits"""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.lib.stride_tricks import sliding_window_view

from armnn_cl.cli.demo import MODEL, SIDE, draw_digit
from armnn_cl.ir.tensor import Array
from scripts.tflite_writer import Writer

SHAPES = {"edges": (16, 5, 5, 1), "strokes": (32, 3, 3, 16), "classes": (10, 5 * 5 * 32)}
STRIDE = 2
EPOCHS, BATCH, LEARNING_RATE, MOMENTUM = 6, 50, 0.02, 0.9
Layer = tuple[Array, Array]  # weights and bias


def digits(count: int, generator: np.random.Generator) -> tuple[Array, Array]:
    """Pictures with a little noise, and their labels."""
    labels = generator.integers(0, 10, count)
    pictures = np.stack([draw_digit(label, generator) for label in labels])
    return pictures + generator.normal(0, 0.05, pictures.shape).astype(np.float32), labels


def patches(values: Array, weights: Array) -> Array:
    """What each output of a layer sees, flattened along the last axis."""
    if weights.ndim == 2:
        return values.reshape(len(values), -1)
    view = np.moveaxis(sliding_window_view(values, weights.shape[1:3], (1, 2))[:, ::STRIDE, ::STRIDE], 3, -1)
    return view.reshape(*view.shape[:3], -1)


def forward(layers: list[Layer], pictures: Array) -> list[Array]:
    """The pictures, then each layer's output."""
    values = [pictures]
    for weights, bias in layers:
        sums = patches(values[-1], weights) @ weights.reshape(len(weights), -1).T + bias
        values.append(sums if weights.ndim == 2 else np.maximum(sums, 0))
    return values


def gradients(layers: list[Layer], pictures: Array, labels: Array) -> list[Layer]:
    """Of the mean cross-entropy."""
    *inputs, logits = forward(layers, pictures)
    powers = np.exp(logits - logits.max(1, keepdims=True))
    error = (powers / powers.sum(1, keepdims=True) - np.eye(10)[labels]) / len(labels)
    found = []
    for (weights, _), source in zip(reversed(layers), reversed(inputs), strict=True):
        rows = error.reshape(-1, len(weights))
        found.append(((rows.T @ patches(source, weights).reshape(len(rows), -1)).reshape(weights.shape), rows.sum(0)))
        if weights.ndim == 2:
            earlier = (error @ weights).reshape(source.shape)
        else:
            earlier, span = np.zeros_like(source), STRIDE * error.shape[1]
            for y, x in np.ndindex(weights.shape[1:3]):
                earlier[:, y : y + span : STRIDE, x : x + span : STRIDE] += error @ weights[:, y, x]
        error = earlier * (source > 0)
    return found[::-1]


def train(generator: np.random.Generator) -> list[Layer]:
    """Gradient descent with momentum, on new pictures in each epoch."""
    layers = [
        (generator.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape), np.zeros(shape[0])) for shape in SHAPES.values()
    ]
    parameters = [array for layer in layers for array in layer]
    speeds = [np.zeros_like(array) for array in parameters]
    for _ in range(EPOCHS):
        pictures, labels = digits(3000, generator)
        for start in range(0, len(labels), BATCH):
            slopes = gradients(layers, pictures[start : start + BATCH], labels[start : start + BATCH])
            for array, speed, slope in zip(parameters, speeds, (part for pair in slopes for part in pair), strict=True):
                speed[...] = MOMENTUM * speed + slope
                array -= LEARNING_RATE * speed
    return layers


def save(layers: list[Layer]) -> None:
    """Write the packaged model."""
    writer = Writer()
    tensor = writer.input((1, SIDE, SIDE, 1), np.float32, name="picture")
    outputs = forward(layers, np.zeros((1, SIDE, SIDE, 1)))[1:]
    convolution = {"padding": schema.Padding.VALID, "strideH": STRIDE, "strideW": STRIDE}
    convolution["fusedActivationFunction"] = schema.ActivationFunctionType.RELU
    for name, layer, result in zip(SHAPES, layers, outputs, strict=True):
        inputs = [tensor, *(writer.constant(array, np.float32) for array in layer)]
        tensor = writer.tensor(result.shape, np.float32, name=name)
        if result.ndim == 4:
            writer.operator("CONV_2D", inputs, [tensor], "Conv2D", **convolution)
        else:
            writer.operator("FULLY_CONNECTED", inputs, [tensor], "FullyConnected")
    probabilities = writer.tensor((1, 10), np.float32, name="probabilities")
    MODEL.write_bytes(writer.finish(writer.operator("SOFTMAX", [tensor], [probabilities], "Softmax", beta=1.0)))


def main() -> None:
    generator = np.random.default_rng(0)
    layers = train(generator)
    save(layers)
    pictures, labels = digits(1000, generator)
    accuracy = np.mean(forward(layers, pictures)[-1].argmax(1) == labels)
    print(f"{MODEL.name}: {MODEL.stat().st_size} bytes, {accuracy:.1%} right on 1,000 new drawings")


if __name__ == "__main__":
    main()
