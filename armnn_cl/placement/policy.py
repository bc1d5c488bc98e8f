"""The backends' names, and the user's choices of where and how layers run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from armnn_cl.errors import InputError
from armnn_cl.ir.graph import Node

GPU, REFERENCE = "GpuAcc", "CpuRef"
BACKENDS = (GPU, REFERENCE)
PRECISIONS = ("fp32", "fp16")

StandIns = Mapping[str, Callable[..., Any]]


def known_backend(name: str) -> str:
    """Return the name, if there is such a backend."""
    if name not in BACKENDS:
        raise InputError(f"there is no backend {name!r}; the backends are {' and '.join(BACKENDS)}")
    return name


@dataclass(frozen=True)
class Policy:
    """The user's choices of where and how layers run."""

    backends: tuple[str, ...]
    precision: str
    overrides: Mapping[str, str]
    stand_ins: StandIns

    def __post_init__(self) -> None:
        if not self.backends:
            raise InputError(f"no backend is listed; the backends are {GPU} and {REFERENCE}")
        for backend in self.backends:
            known_backend(backend)
        if self.precision not in PRECISIONS:
            raise InputError(f"there is no precision {self.precision!r}; choose {' or '.join(PRECISIONS)}")
        for operator, function in self.stand_ins.items():
            if not callable(function):
                raise InputError(f"the stand-in for {operator!r} is {type(function).__name__}; must be a function")
        for key, value in self.overrides.items():
            if value not in (REFERENCE, "fp32"):
                raise InputError(f"the override for {key!r} is {value!r}; must be {REFERENCE} or fp32")
            if value == REFERENCE and REFERENCE not in self.backends:
                raise InputError(f"the override for {key!r} needs {REFERENCE} among the backends")

    def override(self, node: Node) -> str | None:
        """Return the override for the node's name, else for its type."""
        return next((self.overrides[key] for key in (node.name, *node.types) if key in self.overrides), None)
