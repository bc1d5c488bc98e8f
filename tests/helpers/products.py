"""Models of independent products, for the tests of their kernels."""

import numpy as np
from onnx import helper

from tests.helpers.onnx_models import model


def products(cases, open_axes=()):
    """Return a model and a feed. A case has the operator, the shapes of its input and its weights, and attributes.

    Each product reads a sum, so that its input is stored as halves in fp16.
    """
    random, nodes, feed, constants = np.random.default_rng(0), [], {}, {}
    for n, (operator, shape, weights, attributes) in enumerate(cases):
        feed[f"x{n}"] = random.normal(size=shape).astype(np.float32)
        constants[f"w{n}"] = np.random.default_rng(n).normal(size=weights).astype(np.float32)
        operands = [f"sum{n}", f"w{n}"]
        if operator == "Conv":
            constants[f"b{n}"] = random.normal(size=weights[0]).astype(np.float32)
            operands.append(f"b{n}")
        nodes.append(helper.make_node("Add", [f"x{n}", f"x{n}"], [f"sum{n}"]))
        nodes.append(helper.make_node(operator, operands, [f"y{n}"], **attributes))
    return model(nodes, feed, [f"y{n}" for n in range(len(cases))], constants, open_axes=open_axes), feed
