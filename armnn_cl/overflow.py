"""Notices when fp16 turns finite inputs into NaNs or infinities."""

import warnings
from collections.abc import Mapping

import numpy as np

from armnn_cl.ir.tensor import Array
from armnn_cl.runtime.values import Value, on_host


class OverflowWatch:
    """Looks at one executor's results, until it has warned once. Only a bad result makes it read the inputs."""

    def __init__(self, active: bool) -> None:
        self._active = active

    def check(self, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> None:
        """Warn, in the name of the caller's caller, if an output is not finite although every input is."""
        if not self._active:
            return
        name = _first_not_finite(
            {name: x for name, x in outputs.items() if isinstance(x, np.ndarray)}
        )  # none that is kept
        if name is not None and _first_not_finite({name: on_host(x) for name, x in inputs.items()}) is None:
            self._active = False
            warnings.warn(
                f"the output {name!r} has a NaN or an infinity although the inputs are finite, so fp16 may have "
                "overflowed. executor.verify(feed), or armnn-cl verify --precision fp16, finds the layers to keep in "
                "float32.",
                stacklevel=3,
            )


def _first_not_finite(arrays: Mapping[str, Array]) -> str | None:
    return next((name for name, x in arrays.items() if x.dtype.kind in "fc" and not np.isfinite(x).all()), None)
