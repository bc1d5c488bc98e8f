"""Adapts random inputs to a model that refuses some data, such as a divisor of zero."""

from collections.abc import Mapping

import numpy as np

from armnn_cl.errors import InputError
from armnn_cl.ir.tensor import Array, TensorInfo
from armnn_cl.placement.policy import GPU
from armnn_cl.plans import Plans


def accepted_feed(plans: Plans, inputs: Mapping[str, TensorInfo], drawn: dict[str, Array]) -> dict[str, Array]:
    """Return the drawn feed if the model takes it, or else one with other integers."""
    plans.prepare({name: array.shape for name, array in drawn.items()})
    plan = plans.latest[0].plan
    if plan.continuation is None and not any(part.flags or part.backend != GPU for part in plan.segments):
        return drawn
    integers = {name: array for name, array in drawn.items() if array.dtype.kind in "iu"}
    divisors = {name: _without_zeros(array, inputs[name]) for name, array in integers.items()}
    indices = {name: np.zeros_like(array) for name, array in integers.items() if not inputs[name].quantization}
    feeds = [drawn, drawn | divisors, drawn | indices]
    feeds += [drawn | divisors | {name: zeros} for name, zeros in indices.items()]
    problems = []
    for feed in feeds:
        try:
            plans.run(feed, {})
        except InputError as error:
            problems.append(error)
        else:
            return feed
    raise InputError(f"the model does not take random data, so give it real inputs: {problems[0]}")


def _without_zeros(array: Array, info: TensorInfo) -> Array:
    zero = info.quantization.zero_point if info.quantization else 0
    return np.where(array == zero, array ^ array.dtype.type(1), array)
