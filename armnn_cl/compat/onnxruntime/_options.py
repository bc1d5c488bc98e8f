"""ONNX Runtime's settings. Most steer its own threads, memory and rewrites, so here they are only kept."""

import enum
import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_cl.compat._common import also
from armnn_cl.compat._fallback import ONNX_RUNTIME
from armnn_cl.errors import InputError, UnsupportedError
from armnn_cl.ir.edits import Edits

_Call = tuple[str, operator.methodcaller]


class GraphOptimizationLevel(enum.IntEnum):
    """Which rewrites ONNX Runtime applies."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Whether ONNX Runtime runs several nodes at once."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """How ONNX Runtime sorts the nodes."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _real_calls: list[_Call] = field(default_factory=list, init=False, repr=False)

    if not TYPE_CHECKING:  # or else a misspelled attribute would pass

        def __getattr__(self, name: str) -> Any:
            if not ONNX_RUNTIME.has_method(type(self).__name__, name):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return functools.partial(self._call_real, name)

    def _call_real(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Answer as the real package does, and keep the call for it: it gets the models that have these options."""
        real, call = ONNX_RUNTIME.names()[type(self).__name__](), operator.methodcaller(name, *arguments, **keywords)
        for _, earlier in self._real_calls:
            earlier(real)
        result = call(real)
        self._real_calls.append((name, call))
        return result

    def _add_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise also(InputError(f"the options have no entry {key!r}"), RuntimeError)
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class SessionOptions(_Options):
    """Settings for a session."""

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _initializers: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    _external_initializers: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    _files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _libraries: list[str] = field(default_factory=list, init=False, repr=False)
    _named_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denoted_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._entry

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fix the inputs' open sizes that have this name."""
        self._named_sizes[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, name: str, size: int, /) -> None:
        """Fix the inputs' open sizes that have this denotation, such as DATA_BATCH."""
        self._denoted_sizes[name.lower()] = operator.index(size)

    def add_initializer(self, name: str, value: Any, /) -> None:
        """Give an `OrtValue` in place of an initializer. Models may share options, so one may lack that name."""
        _add_once(self._initializers, [name], [value])

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any], /) -> None:
        """Give `OrtValue`s in place of initializers whose data lies in other files."""
        _add_once(self._external_initializers, names, values)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Give the contents of the files that hold the model's external data."""
        if len(buffers) != len(lengths):
            raise also(InputError(f"there are {len(buffers)} buffers, but {len(lengths)} lengths"), RuntimeError)
        _add_once(self._files, names, [bytes(memoryview(x))[:size] for x, size in zip(buffers, lengths, strict=True)])

    def register_custom_ops_library(self, library: str, /) -> None:
        """Keep a library for the real package, which gets the models that need it. It calls into ONNX Runtime."""
        if not ONNX_RUNTIME.names():
            raise UnsupportedError(f"cannot load {library!r}; give its operators as stand_ins in executor_options")
        self._libraries.append(library)


@dataclass(slots=True, kw_only=True)
class RunOptions(_Options):
    """Settings for a run. With `terminate`, it does not start."""

    only_execute_path_to_fetches: bool = False
    terminate: bool = False

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._entry


def refuse_real_calls(options: Any) -> None:
    """Raise UnsupportedError if a method that only the real package has was called on these options."""
    if isinstance(options, _Options) and options._real_calls:
        raise UnsupportedError(f"the program calls {type(options).__name__}.{options._real_calls[0][0]}")


def edits_of(options: Any) -> Edits:
    """Return what a session's options change in its model. ONNX Runtime's own options do not show that."""
    if not isinstance(options, SessionOptions):
        return Edits()
    values = options._initializers | options._external_initializers
    return Edits(
        initializers={name: np.array(value.numpy()) for name, value in values.items()},
        required=frozenset(options._external_initializers),
        files=dict(options._files),
        named_sizes=dict(options._named_sizes),
        denoted_sizes=dict(options._denoted_sizes),
    )


def config_entry(options: Any, key: str, default: str = "") -> str:
    """Return an entry of a session's options, which may be ONNX Runtime's own."""
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return default


def _add_once(held: dict[str, Any], names: Sequence[str], values: Sequence[Any]) -> None:
    if len(names) != len(values):
        raise also(InputError(f"there are {len(names)} names, but {len(values)} values"), RuntimeError)
    for name, value in zip(names, values, strict=True):
        if name in held:
            raise also(InputError(f"the options have a value for {name!r} already"), RuntimeError)
        if not isinstance(value, bytes) and not hasattr(value, "numpy"):
            raise also(InputError(f"the value for {name!r} is {type(value).__name__}; must be an OrtValue"), TypeError)
        held[name] = value
