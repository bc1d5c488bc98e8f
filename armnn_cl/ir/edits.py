"""What a session of the ONNX Runtime front changes in its model, as the file is read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from armnn_cl.ir.tensor import Array


@dataclass(frozen=True, eq=False)
class Edits:
    """Changes to an ONNX model. The default changes nothing."""

    initializers: Mapping[str, Array] = field(default_factory=dict)  # other values for these
    required: frozenset[str] = frozenset()  # those among them that the model must have
    files: Mapping[str, bytes] = field(default_factory=dict)  # external data, by its location
    named_sizes: Mapping[str, int] = field(default_factory=dict)  # for the inputs' open sizes
    denoted_sizes: Mapping[str, int] = field(default_factory=dict)  # likewise, by the denotation in lower case
    inputs: frozenset[str] = frozenset()  # initializers that become inputs
    outputs: frozenset[str] = frozenset()  # if there are any, the only outputs that stay

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def key(self) -> tuple[object, ...]:
        """Return plain values that tell these edits from any others."""
        arrays = [(name, x.shape, x.dtype.name, _digest(x.tobytes())) for name, x in self.initializers.items()]
        files = [(name, _digest(contents)) for name, contents in self.files.items()]
        sizes = self.named_sizes.items(), self.denoted_sizes.items()
        return tuple(sorted(x) for x in (arrays, self.required, files, *sizes, self.inputs, self.outputs))


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
