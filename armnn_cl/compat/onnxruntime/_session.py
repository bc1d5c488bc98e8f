"""ONNX Runtime's `InferenceSession`."""

import copy
import functools
import os
import threading
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_cl.api import Executor, onnx_interface
from armnn_cl.compat import _usage
from armnn_cl.compat._common import ExecutorOptions, also, checked_options, environment_options, from_text, raising
from armnn_cl.compat._fallback import ONNX_RUNTIME, is_strict
from armnn_cl.compat.onnxruntime._binding import IOBinding, OrtValue
from armnn_cl.compat.onnxruntime._errors import Fail, InvalidProtobuf, NoSuchFile, as_theirs, raising_theirs
from armnn_cl.compat.onnxruntime._executor import SessionExecutor
from armnn_cl.compat.onnxruntime._globals import get_available_providers, process_options
from armnn_cl.compat.onnxruntime._options import SessionOptions, edits_of, refuse_real_calls
from armnn_cl.compat.onnxruntime._providers import CPU_PROVIDER, GPU_PROVIDER, gpu_options
from armnn_cl.compat.onnxruntime._real import RealSession
from armnn_cl.compat.onnxruntime._saving import save_model
from armnn_cl.errors import Error, InputError, ModelError, UnsupportedError
from armnn_cl.ir.interface import ModelMetadata, NodeArg
from armnn_cl.ir.tensor import Array
from armnn_cl.model_file import ModelFile

_Providers = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
_ProviderOptions = Sequence[Mapping[Any, Any]] | None


class InferenceSession:
    """Runs an ONNX model, on the GPU whichever providers are named. `executor_options` are `armnn_cl.Executor`'s.

    `sess_options` and `run_options` may be ONNX Runtime's own. Like it, a session ignores unknown keywords.
    """

    _executor: SessionExecutor | None = None
    _real_one: RealSession | None = None  # has the model in the executor's place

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
        # These have the names of ONNX Runtime's private attributes, which libraries read.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = self._sess_options_initial = sess_options or SessionOptions()
        self._enable_fallback = bool(int(kwargs.get("enable_fallback", 1)))
        with raising(ValueError):
            self._gpu_options = gpu_options(providers, provider_options, strict=not self._enable_fallback)
            self._defaults, self._arguments = environment_options() | process_options, checked_options(executor_options)
        self._usage_name, self._asked_providers = _usage.model_name(path_or_bytes), (providers, provider_options)
        try:
            self._open(path_or_bytes, sess_options)
        except Exception as error:
            if not ONNX_RUNTIME.takes_over_after(self._usage_name, error):
                raise
            source = self._model_path or self._model_bytes or b""
            self._adopt(ONNX_RUNTIME.take_over(self._usage_name, error, lambda names: self._open_real(names, source)))

    @property
    def executor(self) -> Executor | None:
        """What runs the model, for its report and profile, unless the real package does."""
        return self._executor

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Array]:
        """Compute the named outputs, or all of them. An input may be a nested list, and None counts as left out."""
        names = self._checked_request(output_names, input_feed)
        results = self._compute(names, input_feed, run_options)
        return [results[name] for name in names]

    def run_with_ort_values(
        self, output_names: Sequence[str] | None, input_dict_ort_values: Mapping[str, Any], run_options: Any = None
    ) -> list[OrtValue]:
        """Compute outputs that stay on the device."""
        names = self._checked_request(output_names, input_dict_ort_values)
        results = self._compute(names, input_dict_ort_values, run_options, keep=names)
        return [OrtValue(results[name]) for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Run on another thread, which calls `callback` with the outputs, `user_data`, and an error's text or ""."""
        names, feed = self._checked_request(output_names, input_feed), dict(input_feed)

        def work() -> None:
            outputs, problem = [], ""
            try:
                results = self._compute(names, feed, run_options)
                outputs = [results[name] for name in names]
            except Exception as error:  # whatever it is, the caller is waiting to hear
                problem = str(error) or type(error).__name__
            callback(outputs, user_data, problem)

        threading.Thread(target=work, name="armnn_cl run_async").start()

    def io_binding(self) -> IOBinding:
        """Return an empty binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        """Compute the bound outputs from the bound inputs."""
        if iobinding._session is not self:
            raise also(InputError("the binding belongs to another session"), ValueError)
        with raising(RuntimeError):
            if not iobinding._outputs:
                raise InputError("no output is bound; call bind_output first")
            iobinding._store(self._compute(iobinding._outputs, iobinding._inputs, run_options, iobinding._kept()))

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
        return self._sess_options

    def get_providers(self) -> list[str]:
        """GpuAcc's comes first if it has a device. As in ONNX Runtime, the CPU's is always there."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Return the options that GpuAcc's provider was given. The CPU's has none."""
        return copy.deepcopy(self._provider_options)

    def set_providers(self, providers: _Providers = None, provider_options: _ProviderOptions = None) -> None:
        """Load the model again if this changes the options of GpuAcc's provider."""
        with raising(ValueError):
            options = gpu_options(providers, provider_options, strict=True)
        self._asked_providers = providers, provider_options
        if self._real_one:
            self._real_one.set_providers(providers, provider_options)
            self._adopt(self._real_one)
        elif self._executor and options != self._gpu_options:
            self._load(self._executor.file, options)

    def enable_fallback(self) -> None:
        """Let the session go on without the GPU after its driver has failed in a run. That is the default."""
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        """Make a failure of the driver an error."""
        self._enable_fallback = False

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty unless the real package has written one."""
        return str(self._real_one.session.end_profiling()) if self._real_one else ""

    if not TYPE_CHECKING:  # or else a misspelled attribute would pass

        def __getattr__(self, name: str) -> Any:
            if self._real_one is not None:
                return getattr(self._real_one.session, name)
            if not ONNX_RUNTIME.has_method("InferenceSession", name):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return functools.partial(self._call_real, name)

    def _call_real(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Give the model to the real package for a method that only it has."""
        if whole := self._executor:
            self._leave_device(whole, UnsupportedError(f"the program calls {name}"))
        return getattr(self, name)(*arguments, **keywords)

    def _open(self, source: str | bytes | os.PathLike[str], options: Any) -> None:
        refuse_real_calls(options)
        if options is not None and not isinstance(options, SessionOptions):
            problem = "ONNX Runtime's own SessionOptions do not show the initializers and sizes that they were given"
            if is_strict() or ONNX_RUNTIME.names():
                raise as_theirs(UnsupportedError(problem))
            warnings.warn(f"{problem}, so those have no effect; use armnn_cl's SessionOptions", stacklevel=3)
        if getattr(options, "enable_profiling", False):
            if ONNX_RUNTIME.names():
                raise UnsupportedError("the program wants the file of enable_profiling")
            warnings.warn("enable_profiling has no effect in armnn_cl: no file is written", stacklevel=3)
        try:
            file = ModelFile(source).edited(edits_of(options))
        except ModelError as error:
            raise as_theirs(error, NoSuchFile, Fail) from None
        self._load(file, self._gpu_options)
        if getattr(options, "optimized_model_filepath", ""):
            save_model(file, options)

    def _open_real(self, names: Mapping[str, Any], source: str | bytes) -> RealSession:
        return RealSession(names, source, self._sess_options, *self._asked_providers)

    def _adopt(self, real: RealSession) -> None:
        self._real_one, self._interface, self._executor = real, real.interface, None
        self._describe(real.session.get_provider_options(), real.session.get_providers())

    def _describe(self, options: dict[str, dict[str, str]], providers: list[str]) -> None:
        self._providers, self._provider_options = providers, options
        self._inputs_meta, self._outputs_meta = self.get_inputs(), self.get_outputs()
        self._model_meta = self.get_modelmeta()

    def _load(self, file: ModelFile, options: dict[str, str], **forced: Any) -> None:
        try:
            if file.contents.read(4, 4) == b"TFL3":
                raise ModelError(f"cannot read {file.label} as an ONNX model: it is a TFLite model")
            arguments = self._defaults | from_text(options) | self._arguments | forced
            ONNX_RUNTIME.require_device(arguments)
            executor = SessionExecutor(file, **arguments)
            self._interface = onnx_interface(executor)
        except Error as error:
            # Programs delete a file for InvalidProtobuf, so only one that is no ONNX model at all gets that class.
            kinds = [InvalidProtobuf] if isinstance(error, ModelError) and not _is_onnx(file) else []
            raise as_theirs(as_theirs(error), *kinds) from error.__cause__
        self._executor, self._gpu_options = executor, options
        providers = get_available_providers() if executor.has_device else [CPU_PROVIDER]
        self._describe({name: dict(options) if name == GPU_PROVIDER else {} for name in providers}, providers)

    def _checked_request(self, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[str]:
        """Return the outputs to compute. These are the checks that ONNX Runtime makes in Python."""
        needed = (x.name for x in self._interface.inputs if not x.type.startswith("optional"))
        if missing := [name for name in needed if name not in feed]:
            raise also(InputError(f"the inputs {missing} are missing from the feed {list(feed)}"), ValueError)
        if isinstance(output_names, str):
            raise also(InputError(f"output_names is {output_names!r}; must be a list of names, or None"), TypeError)
        return list(output_names or (output.name for output in self._interface.outputs))

    def _compute(
        self, names: Collection[str], feed: Mapping[str, Any], run_options: Any, keep: Collection[str] = ()
    ) -> dict[str, Any]:
        """Make one run, in whichever way the program asked for it."""
        if (whole := self._executor) is None:
            assert self._real_one
            with _usage.counting(self._usage_name, None):
                return self._real_one.run(names, feed, run_options)
        feed = {name: value for name, value in feed.items() if value is not None}
        with raising_theirs():
            if unknown := [name for name in names if name not in whole.outputs]:
                raise InputError(f"the model has no output {unknown[0]!r}; its outputs are {list(whole.outputs)}")
            if getattr(run_options, "terminate", False):
                raise Error("the run did not start, since its options say terminate")
            try:
                refuse_real_calls(run_options)
                executor = whole.part(names, [x.name for x in self._interface.defaults if x.name in feed])
                typed = {name: _typed(executor, name, value) for name, value in feed.items()}
                with _usage.counting(self._usage_name, executor):
                    return executor.run(typed, keep=keep)
            except Exception as error:
                self._leave_device(whole, error)
        return self._compute(names, feed, run_options, keep)

    def _leave_device(self, whole: SessionExecutor, error: Exception) -> None:
        """Go on in the real package, or else on CpuRef, after a run has failed. If neither may, raise the error."""
        if self._executor is not whole:  # another thread has seen to it
            return
        if ONNX_RUNTIME.takes_over_after(self._usage_name, error):
            file = whole.file  # the program may have deleted it, or changed its folder
            source = str(file.path) if file.external and file.path else file.contents.read()
            self._adopt(ONNX_RUNTIME.take_over(self._usage_name, error, lambda names: self._open_real(names, source)))
        elif self._enable_fallback and not is_strict() and whole.can_leave_device_after(error):
            warnings.warn(f"CpuRef runs the session from now on, in numpy, since {error}", stacklevel=4)
            self._load(whole.file, self._gpu_options, backends=["CpuRef"])
        else:
            raise error


def _typed(executor: Executor, name: str, value: Any) -> Any:
    """A list gets the input's type, and a single element of any rank stands for a scalar."""
    if isinstance(value, OrtValue):
        value = value._value
    if not isinstance(value, list | np.ndarray) or name not in executor.inputs:
        return value
    try:
        array = np.array(value, executor.inputs[name].dtype) if isinstance(value, list) else value
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {name!r} is no array of {executor.inputs[name].dtype}: {error}") from None
    return array.reshape(()) if array.size == 1 and not executor.inputs[name].shape else array


def _is_onnx(file: ModelFile) -> bool:
    from armnn_cl.importers.onnx.editing import message_of

    try:
        message_of(file)
    except ModelError:
        return False
    return True
