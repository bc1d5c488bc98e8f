"""The options of Arm NN's delegate for LiteRT, as options for an executor."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from armnn_cl.compat._common import raising
from armnn_cl.compat._fallback import LITERT
from armnn_cl.errors import InputError, UnsupportedError
from armnn_cl.placement.policy import GPU, REFERENCE

# Arm NN's examples list CpuAcc first. As CpuRef it would take every layer there, and leave the GPU idle.
_BACKENDS = {"GpuAcc": [GPU], "CpuAcc": [GPU, REFERENCE], "CpuRef": [REFERENCE]}
_SWITCHES = {"1": True, "true": True, "0": False, "false": False}
_WITHOUT_EFFECT = {
    "allow-expanded-dims",
    "cached-network-filepath",
    "counter-capture-period",
    "debug-data",
    "dynamic-backends-path",
    "enable-external-profiling",
    "enable-fast-math",
    "enable-internal-profiling",
    "file-only-external-profiling",
    "gpu-enable-profiling",
    "gpu-kernel-profiling-enabled",
    "gpu-mlgo-tuning-file",
    "gpu-tuning-file",  # it is in the Compute Library's format, and about that library's kernels
    "gpu-tuning-level",
    "incoming-capture-file",
    "infer-output-shape",
    "internal-profiling-detail",
    "logging-severity",
    "memory-import",
    "number-of-threads",
    "outgoing-capture-file",
    "profiling-file-format",
    "reduce-fp32-to-bf16",
    "save-cached-network",
    "serialize-to-dot",
    "timeline-profiling",
}


class Delegate:
    """Stands for Arm NN's delegate. The library is known by its name, and need not exist."""

    @raising(ValueError, OSError)  # LiteRT's errors for a delegate that fails, and for one that is missing
    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> None:
        if not _is_arm_nn(library):
            raise UnsupportedError(
                f"cannot load the delegate {os.fspath(library)!r}: armnn_cl stands in only for Arm NN's "
                "(libarmnnDelegate.so). Leave it out to run on the GPU, with a model that is not compiled for it"
            )
        given = {str(name): str(value) for name, value in (options or {}).items()}
        self._options: dict[str, Any] = {}  # only what was asked for, so that the environment gives the rest
        falls_back = not _switch(given, "disable-tflite-runtime-fallback")
        if "backends" in given:  # CpuRef takes the place of LiteRT's own kernels
            self._options["backends"] = list(dict.fromkeys(_backends(given.pop("backends")) + [REFERENCE] * falls_back))
        if "reduce-fp32-to-fp16" in given:
            self._options["precision"] = "fp16" if _switch(given, "reduce-fp32-to-fp16") else "fp32"
        if unknown := sorted(given.keys() - _WITHOUT_EFFECT):
            raise InputError(f"Arm NN's delegate has no option {', '.join(map(repr, unknown))}")


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Delegate:
    """A delegate for `Interpreter`'s `experimental_delegates`. Only the real package loads a library."""
    if not _is_arm_nn(library) and (real := LITERT.names()):
        return cast(Delegate, real["load_delegate"](library, options))
    return Delegate(library, options)


def delegate_options(delegate: object) -> dict[str, Any]:
    """What a delegate asks of the executor."""
    if isinstance(delegate, LITERT.names().get("Delegate", ())):
        raise UnsupportedError("the program has given it a delegate for another device")
    if not isinstance(delegate, Delegate):
        raise InputError(f"the delegate {delegate!r} does not come from armnn_cl.compat.litert.load_delegate")
    return delegate._options


def _is_arm_nn(library: str | os.PathLike[str]) -> bool:
    return "armnn" in Path(library).name.lower()


def _backends(listed: str) -> list[str]:
    names = listed.replace(",", " ").split()
    if not names or not _BACKENDS.keys() >= set(names):
        raise InputError(f"backends is {listed!r}; must list some of {', '.join(_BACKENDS)}, with commas between")
    return [backend for name in names for backend in _BACKENDS[name]]


def _switch(given: dict[str, str], name: str) -> bool:
    value = given.pop(name, "0")
    if value.lower() not in _SWITCHES:
        raise InputError(f"{name} is {value!r}; must be one of {', '.join(_SWITCHES)}")
    return _SWITCHES[value.lower()]
