"""ONNX Runtime's settings. They steer its own threads, memory and rewrites, so here they are only kept."""

import enum
from dataclasses import dataclass, field
from typing import NoReturn

from armnn_cl.compat._common import also
from armnn_cl.errors import InputError, UnsupportedError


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

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._entry

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """A hint that no plan needs: each is made for the sizes of a run."""

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name

    def register_custom_ops_library(self, library: str, /) -> NoReturn:
        """Refused, since such a library calls into ONNX Runtime."""
        raise UnsupportedError(f"cannot load {library!r}; give its operators as stand_ins in executor_options")


@dataclass(slots=True, kw_only=True)
class RunOptions(_Options):
    """Settings for a run. With `terminate`, it does not start."""

    only_execute_path_to_fetches: bool = False
    terminate: bool = False

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._entry
