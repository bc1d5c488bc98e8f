"""Small networks, and faults planted in their kernels."""

import re
from dataclasses import replace

import numpy as np

from armnn_cl import DataType, Network, TensorInfo, layers
from armnn_cl.compiler.kernel import LOWERINGS, Candidate


def chain(gains=(1, 1, 1), bias=0.0, clamp=(-np.inf, np.inf)):
    """Dense layers named a, b, c..., no two alike, and an input for them."""
    generator, network = np.random.default_rng(0), Network()
    x = network.input("x", TensorInfo((8, 16), DataType.Float32))
    for index, gain in enumerate(gains):
        weights = gain * generator.normal(0, x.shape[1] ** -0.5, (16 * (index + 1), x.shape[1]))
        constants = (network.constant(np.float32(array)) for array in (weights, np.full(len(weights), bias)))
        x = network.add(layers.FullyConnected(clamp=clamp), x, *constants, name="abcdef"[index])
    network.output("y", x)
    return network, generator.normal(size=(8, 16)).astype(np.float32)


def plant(monkeypatch, offer):
    """Make the dense layers offer `offer(the layer's name, its default candidate)`."""
    lower = LOWERINGS[layers.FullyConnected]

    def planted(step, context):
        return iter(offer(step.nodes[0].name, next(lower(step, context))))

    monkeypatch.setitem(LOWERINGS, layers.FullyConnected, planted)


def renamed(candidate, label):
    return Candidate(label, candidate.launches)


def skewed(candidate, label, factor=1.001):
    """The same kernel with its weights a little off."""

    def change(parameter):
        value = parameter.value
        return (
            replace(parameter, value=(value * factor).astype(value.dtype)) if parameter.name == "weights" else parameter
        )

    return Candidate(label, tuple(replace(x, parameters=tuple(map(change, x.parameters))) for x in candidate.launches))


def idle(label):
    """As fast as can be: it writes nothing."""
    return Candidate(label, ())


def broken(candidate, label):
    """It does not compile."""
    launch = candidate.launches[0]
    name = f"{launch.name}_broken"
    return Candidate(label, (replace(launch, name=name, source=re.sub(launch.name, name, launch.source) + "\n@\n"),))
