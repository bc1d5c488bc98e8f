"""Lowers a short-time Fourier transform as a strided convolution, whose filters are windowed waves."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate, Context, Launch, lowers
from armnn_cl.compiler.ops.weighted import lower_convolution
from armnn_cl.ir.graph import Node
from armnn_cl.ir.sizes import known_divisor, known_equal
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.layers import Convolution2d, Stft


@lowers(Stft)
def lower_stft(step: Step, context: Context) -> Iterator[Candidate]:
    """Neighbouring samples count as the channels of one pixel, so that the kernel reads them as vectors."""
    node = step.chain[0]
    layer, signal, spectrum = node.layer, node.inputs[0], node.output
    assert isinstance(layer, Stft)
    (batch, samples, parts), (_, frames, bins, _) = signal.shape, spectrum.shape
    run = math.gcd(layer.step, layer.length, 0 if known_equal(batch, 1) else known_divisor(samples))
    source = Tensor(signal.name, signal.resized((batch, 1, samples // run, run * parts)))
    result = Tensor(spectrum.name, spectrum.resized((batch, 1, frames, 2 * bins)))
    filters = _waves(node, layer.length).reshape(2 * bins, 1, layer.length // run, run * parts)
    weights = Tensor(node.name, signal.resized(filters.shape), filters)
    product = Node(node.name, Convolution2d(stride=(1, layer.step // run)), (source, weights), (result,))
    stored = {source: signal, result: spectrum}
    # Halves would bury a spectrum's quiet frequencies.
    halves = frozenset(alias for alias, tensor in stored.items() if tensor in context.halves)
    in_floats = replace(context, halves=halves, half_arithmetic=False)

    def launches(candidate: Candidate) -> tuple[Launch, ...]:
        def bound(launch: Launch) -> Launch:
            own = (replace(x, value=stored[x.value]) if isinstance(x.value, Tensor) else x for x in launch.parameters)
            return replace(launch, parameters=tuple(own), flops=product.layer.flops(product))

        return tuple(map(bound, candidate.launches))

    for candidate in lower_convolution(Step.of(product), in_floats):
        yield Candidate(candidate.label, functools.partial(launches, candidate))


def _waves(node: Node, length: int) -> Array:
    """Return the weights, with the axes (frequency, its part, sample, its part)."""
    turns = np.outer(np.arange(node.output.shape[2]), np.arange(length)) % length / length
    cosines, sines = (np.round(wave(2 * np.pi * turns), 15) for wave in (np.cos, np.sin))  # so that zeros are exact
    waves = np.array([[cosines, sines], [-sines, cosines]]).transpose(2, 0, 3, 1)[..., : node.inputs[0].shape[2]]
    window = node.inputs[1].constant[:, None] if node.inputs[1:] else 1
    return np.asarray(waves * window, np.float32)
