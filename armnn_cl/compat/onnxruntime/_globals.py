"""ONNX Runtime's functions that concern the whole process."""

from typing import Any

from armnn_cl.compat._names import VERSIONS
from armnn_cl.compat.onnxruntime._providers import CPU_PROVIDER, GPU_PROVIDER

VERSION = VERSIONS["onnxruntime"]

process_options: dict[str, Any] = {}  # for the executors of later sessions


def set_seed(seed: int, /) -> None:
    """Seed the random operators of the sessions that are made from now on."""
    process_options["seed"] = seed % 2**64


def get_version_string() -> str:
    """Return the version of ONNX Runtime whose interface this is."""
    return VERSION


def get_available_providers() -> list[str]:
    """The providers that this package has, whether or not the machine has a device for them."""
    return [GPU_PROVIDER, CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """The same as the available ones."""
    return get_available_providers()


def get_device() -> str:
    """Where a session's arrays lie. Programs take "GPU" to mean CUDA."""
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """Changes nothing: there is no log, only Python's warnings."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Changes nothing: there is no log, only Python's warnings."""


def disable_telemetry_events() -> None:
    """Changes nothing: there is no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Changes nothing: no library of CUDA's is needed."""
