"""The interface of `onnxruntime`. docs/moving.md says what differs."""

import contextlib
import copy
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armnn_cl.api import Executor, onnx_interface
from armnn_cl.compat._common import ExecutorOptions, also, checked_options, raising
from armnn_cl.compat._providers import CPU_PROVIDER, GPU_PROVIDER, check_providers
from armnn_cl.compat._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from armnn_cl.errors import Error, InputError, ModelError, UnsupportedError
from armnn_cl.ir.interface import ModelMetadata, NodeArg
from armnn_cl.ir.tensor import Array

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
__version__ = "1.20.0"  # of the interface, for libraries that ask for a least version

_Providers = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
_ProviderOptions = Sequence[Mapping[Any, Any]] | None


class InferenceSession:
    """Runs an ONNX model, on the GPU whichever providers are named. `executor_options` are `armnn_cl.Executor`'s.

    `sess_options` and `run_options` may be ONNX Runtime's own. Like it, a session ignores unknown keywords.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: _Providers = None,
        provider_options: _ProviderOptions = None,
        *,
        executor_options: ExecutorOptions = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise also(ModelError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}"), TypeError)
        with raising(ValueError):
            # ONNX Runtime falls back on its CPU if it cannot make sense of the providers, unless it is told not to.
            check_providers(providers, provider_options, strict=not int(kwargs.get("enable_fallback", 1)))
            self._options = checked_options(executor_options)
        self._source = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes).absolute()
        self._session_options = sess_options or SessionOptions()
        for name in ("enable_profiling", "optimized_model_filepath"):
            if getattr(sess_options, name, None):
                warnings.warn(f"{name} has no effect in armnn_cl: no file is written", stacklevel=2)
        missing = isinstance(self._source, Path) and not os.access(self._source, os.R_OK)
        with _raising_theirs(*["NoSuchFile"] if missing else ["InvalidProtobuf", "InvalidGraph", "Fail"]):
            self._executor = Executor(path_or_bytes, **self._options)
            self._interface = onnx_interface(self._executor)
        self._overriding: tuple[set[str], Executor] = (set(), self._executor)

    @property
    def executor(self) -> Executor:
        """What runs the model, for its report and profile."""
        return self._executor

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Array]:
        """The named outputs, or all of them. An input may be a nested list, and None counts as left out."""
        if missing := [name for name in self._executor.inputs if name not in input_feed]:
            raise also(InputError(f"the inputs {missing} are missing from the feed {list(input_feed)}"), ValueError)
        input_feed = {name: value for name, value in input_feed.items() if value is not None}
        if isinstance(output_names, str):
            raise also(InputError(f"output_names is {output_names!r}; must be a list of names, or None"), TypeError)
        outputs = [output.name for output in self._interface.outputs]
        names = list(output_names or outputs)
        with _raising_theirs("Fail"):
            if unknown := [name for name in names if name not in outputs]:
                raise InputError(f"the model has no output {unknown[0]!r}; its outputs are {outputs}")
            if getattr(run_options, "terminate", False):
                raise Error("the run did not start, since its options say terminate")
            executor = self._executor_for(input_feed)
            results = executor.run({name: _typed(executor, name, value) for name, value in input_feed.items()})
        return [results[name] for name in names]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run needs."""
        return copy.deepcopy(self._interface.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which a run gives them."""
        return copy.deepcopy(self._interface.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that a run may leave out."""
        return copy.deepcopy(self._interface.defaults)

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, descriptions and key-value pairs."""
        return copy.deepcopy(self._interface.metadata)

    def get_session_options(self) -> Any:
        """The options that the session was given."""
        return self._session_options

    def get_providers(self) -> list[str]:
        """GpuAcc's comes first if it has a device. As in ONNX Runtime, the CPU's is always there."""
        return get_available_providers() if self._executor.report.device else [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """No provider has any."""
        return {name: {} for name in self.get_providers()}

    @raising(ValueError)
    def set_providers(self, providers: _Providers = None, provider_options: _ProviderOptions = None) -> None:
        """Only checks the arguments: the executor's options decide where the model runs."""
        check_providers(providers, provider_options, strict=True)

    def disable_fallback(self) -> None:
        """Changes nothing: a session never moves to other providers after an error."""

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty since none is written."""
        return ""

    def _executor_for(self, feed: Mapping[str, Any]) -> Executor:
        """Initializers are folded into plans, so a feed that overrides some runs a model that lacks them."""
        overridden = {default.name for default in self._interface.defaults if default.name in feed}
        if not overridden:
            return self._executor
        names, executor = self._overriding
        if names != overridden:
            from armnn_cl.importers.onnx.interface import without_defaults

            executor = Executor(without_defaults(self._source, overridden), **self._options)
            self._overriding = overridden, executor
        return executor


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


def _typed(executor: Executor, name: str, value: Any) -> Any:
    """A list gets the input's type, and a single element of any rank stands for a scalar."""
    if not isinstance(value, list | np.ndarray) or name not in executor.inputs:
        return value
    try:
        array = np.array(value, executor.inputs[name].dtype) if isinstance(value, list) else value
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {name!r} is no array of {executor.inputs[name].dtype}: {error}") from None
    return array.reshape(()) if array.size == 1 and not executor.inputs[name].shape else array


@contextlib.contextmanager
def _raising_theirs(*otherwise: str) -> Iterator[None]:
    """Make errors also of ONNX Runtime's classes. A program that catches those has imported them."""
    try:
        yield
    except Error as error:
        # ONNX Runtime reports a bad index or divisor as either of these two, depending on the operator.
        kinds = {InputError: ["InvalidArgument", "Fail"], UnsupportedError: ["NotImplemented", "Fail"]}
        names = next((names for kind, names in kinds.items() if isinstance(error, kind)), otherwise)
        theirs = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")
        raise also(error, *(getattr(theirs, name) for name in names if theirs)) from error.__cause__
