"""The activation functions inside the recurrent layers. They have ONNX's names, and its parameters alpha and beta."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cl.ir.tensor import Array

# The functions that a layer may name, with the defaults of the parameters that each has.
DEFAULTS: dict[str, tuple[float, ...]] = {
    "Relu": (),
    "Tanh": (),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Elu": (1.0,),
    "LeakyRelu": (0.01,),
    "ThresholdedRelu": (1.0,),
    "Affine": (1.0, 0.0),
    "ScaledTanh": (1.0, 1.0),
    "HardSigmoid": (0.2, 0.5),
}
_FORMULAS: dict[str, Callable[..., Array]] = {
    "Relu": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x),
    "LeakyRelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "ThresholdedRelu": lambda x, alpha: np.where(x > alpha, x, 0),
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "ScaledTanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "Clamp": np.clip,  # TFLite's activations are limits
}


@dataclass(frozen=True)
class GateFunction:
    """A function with its parameters. With a `clip`, its argument is first limited to [-clip, clip]."""

    name: str
    parameters: tuple[float, ...] = ()
    clip: float | None = None

    def __call__(self, values: Array) -> Array:
        if self.clip is not None:
            values = np.clip(values, -self.clip, self.clip)
        return np.asarray(_FORMULAS[self.name](values, *self.parameters), values.dtype)


def with_parameters(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> Iterator[GateFunction]:
    """Yield the named functions. Each takes the next alpha and beta if it has one, or else its default."""
    given = iter(alphas), iter(betas)
    for name in names:
        pairs = zip(given, DEFAULTS[name], strict=False)
        yield GateFunction(name, tuple(float(next(numbers, default)) for numbers, default in pairs))
